"""How a setting is declared. Each field of a settings group becomes a flag and a variable."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from moksu.api.duration import parse_duration
from moksu.api.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Setting:
    name: str
    default: str
    parse: Callable[[str], Any]
    help: str
    karpenter: bool

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return self.name.upper() if self.karpenter else f"MOKSU_{self.name.upper()}"


def setting(default: str, parse: Callable[[str], T], help: str, *, karpenter: bool = False) -> T:
    """`parse` raises InputError. Karpenter's settings keep its variable names; ours start with `MOKSU_`."""
    return field(default=parse(default), metadata={"setting": (default, parse, help, karpenter)})


def settings_of(group: Any) -> list[Setting]:
    return [Setting(each.name, *each.metadata["setting"]) for each in fields(group)]


def boolean(text: str) -> bool:
    """Go's spellings, which Karpenter's users already have in their manifests."""
    if text.lower() in ("true", "t", "1"):
        return True
    if text.lower() in ("false", "f", "0"):
        return False
    raise InputError(f"{text!r} is neither true nor false")


def seconds(text: str) -> float:
    value = parse_duration(text)
    if value < 0:
        raise InputError(f"{text!r} is negative")
    return value


def integer(least: int = 0, most: float = math.inf) -> Callable[[str], int]:
    return _bounded(int, "a whole number", least, most)


def number(least: float = 0, most: float = math.inf) -> Callable[[str], float]:
    return _bounded(float, "a number", least, most)


def one_of(*allowed: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in allowed:
            raise InputError(f"{text!r} is not one of {', '.join(allowed)}")
        return text

    return parse


def _bounded(convert: Callable[[str], Any], noun: str, least: float, most: float) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = convert(text)
        except ValueError:
            value = math.nan
        if not least <= value <= most or value == math.inf:
            bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
            raise InputError(f"{text!r} is not {noun} {bounds}")
        return value

    return parse


def percentage(text: str) -> float:
    """`3%` is 0.03."""
    if not text.endswith("%") and text != "0":
        raise InputError(f"{text[:64]!r} is not a percentage: write it like 3%")
    return number(0, 100)(text.removesuffix("%")) / 100
