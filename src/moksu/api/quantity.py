"""Kubernetes quantities, read exactly, and arithmetic on maps of them.

Amounts are integers in the units that kube-scheduler compares: millicores for CPU and
whole units for everything else, both rounded up.
"""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache

from moksu.api.errors import InputError

Quantity = str | int | float
Resources = dict[str, int]

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
NODES = "nodes"
EPHEMERAL_STORAGE = "ephemeral-storage"

OUT_OF_RANGE = "is out of range"
"""In the message about a quantity that an API server would accept."""

_MAX_LENGTH = 64
_MAX_EXPONENT = 100
_MAX_VALUE = 2**63 - 1
_BINARY = {suffix: 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(r"([+-]?(?:\d+(?:\.\d*)?|\.\d+))(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]?))", re.ASCII)


@lru_cache(maxsize=8192, typed=True)
def parse_quantity(quantity: Quantity) -> Fraction:
    """The exact value, capped like Kubernetes' own at the largest 64-bit integer."""
    text = str(quantity).strip()
    if len(text) > _MAX_LENGTH and _QUANTITY.fullmatch(text):
        raise InputError(
            f"{text[:_MAX_LENGTH]!r} {OUT_OF_RANGE}: it may have at most {_MAX_LENGTH} characters"
        )
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise InputError(
            f"{text[:_MAX_LENGTH]!r} is not a quantity: write a number with an optional suffix, "
            "such as 500m, 2, 512Mi or 4G"
        )
    number, exponent, suffix = match.groups()
    if suffix in _BINARY:
        value = Fraction(number) * _BINARY[suffix]
    else:
        power = int(exponent) if exponent else _DECIMAL[suffix]
        if abs(power) > _MAX_EXPONENT:
            raise InputError(f"{text!r} {OUT_OF_RANGE}: the exponent may be at most {_MAX_EXPONENT}")
        value = Fraction(number) * Fraction(10) ** power
    return max(Fraction(-_MAX_VALUE), min(value, Fraction(_MAX_VALUE)))


@lru_cache(maxsize=8192, typed=True)
def parse_amount(resource: str, quantity: Quantity) -> int:
    value = parse_quantity(quantity)
    return math.ceil(value * 1000 if resource == CPU else value)


def parse_resources(quantities: Mapping[str, Quantity] | None) -> Resources:
    return {name: parse_amount(name, quantity) for name, quantity in (quantities or {}).items()}


def format_amount(resource: str, amount: int) -> str:
    """The shortest spelling that reads back as exactly this amount."""
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and (resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith("hugepages-")):
        for suffix, size in reversed(_BINARY.items()):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def format_resources(resources: Mapping[str, int]) -> dict[str, str]:
    return {name: format_amount(name, amount) for name, amount in sorted(resources.items())}


def total(parts: Iterable[Mapping[str, int]]) -> Resources:
    result: Resources = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def largest(parts: Iterable[Mapping[str, int]]) -> Resources:
    result: Resources = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = max(result.get(name, 0), amount)
    return result


def fits(requests: Mapping[str, int], room: Mapping[str, int]) -> bool:
    return all(amount <= room.get(name, 0) for name, amount in requests.items() if amount > 0)


def amount_text(resource: str, amount: int) -> str:
    if resource == CPU:
        return f"{amount / 1000:.10g}"
    if resource == MEMORY and amount > 1 << 20 and amount % (1 << 20):
        return f"{amount >> 20}Mi"
    return format_amount(resource, amount)
