"""Settings of auto mode."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from moksu.api.errors import InputError
from moksu.api.settings.fields import boolean, seconds, setting


def _ids(prefix: str) -> Callable[[str], tuple[str, ...]]:
    def parse(text: str) -> tuple[str, ...]:
        ids = sorted(set(filter(None, map(str.strip, text.split(",")))))
        for given in ids:
            if not re.fullmatch(f"{prefix}-[0-9a-f]+", given):
                raise InputError(f"{given!r} is not an id such as {prefix}-0123abcd")
        return tuple(ids)

    return parse


@dataclass(frozen=True, kw_only=True)
class AutoSettings:
    auto: bool = setting("false", boolean, "Keep a default node class and the built-in pools.")
    auto_general_purpose_pool: bool = setting(
        "true", boolean, "In auto mode, keep the `general-purpose` pool. Switching it off removes its nodes."
    )
    auto_system_pool: bool = setting(
        "true", boolean, "In auto mode, keep the `system` pool. Switching it off removes its nodes."
    )
    auto_node_role: str = setting(
        "", str, "The name of the default class's IAM role. By default: that of a managed node group."
    )
    auto_subnet_ids: tuple[str, ...] = setting(
        "",
        _ids("subnet"),
        "The subnets that the default class starts with, comma-separated. By default: discovered.",
    )
    auto_security_group_ids: tuple[str, ...] = setting(
        "", _ids("sg"), "The security groups that the default class starts with. By default: discovered."
    )
    auto_ami_soak_time: float = setting(
        "72h", seconds, "How old a new image must be before the default class's nodes move to it."
    )
