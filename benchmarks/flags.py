"""`--set FLAG=VALUE`: moksu's settings, for a benchmark to pass on."""

import argparse
from collections.abc import Mapping

from moksu.api.errors import InputError
from moksu.api.settings import Settings, parse_settings

PRICE_ALONE = {"spread-replicas": "false", "prefer-newer-within": "0%"}
"""The settings under which a plan is as cheap as the planner can make it."""


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_flag_and_value,
        metavar="FLAG=VALUE",
        help="a setting of moksu's, such as bind-pods=false",
    )


def settings(changed: Mapping[str, str]) -> Settings:
    return parse_settings({name.replace("-", "_"): value for name, value in changed.items()})


def command_line(changed: Mapping[str, str]) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in changed.items()]


def _flag_and_value(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    try:
        settings({name: value})
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return name, value
