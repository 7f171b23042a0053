"""Turns groups of settings into a command's flags."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from cyclopts import Parameter

from moksu.api.settings import GROUPS, parse_settings
from moksu.api.settings.fields import Setting, boolean, settings_of
from moksu.api.settings.sharing import PLANNING_GROUPS

T = TypeVar("T")

__all__ = ["PLANNING_GROUPS", "with_settings"]


def with_settings(*groups: str) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Replaces a command's `settings` parameter with the flags of these groups. The command must not be async."""
    declared = {each.name: (group, each) for group in groups for each in settings_of(GROUPS[group])}

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        @functools.wraps(command)
        def wrapper(*arguments: Any, **options: Any) -> T:
            given = {name: options.pop(name, None) for name in declared}
            flags = {name: str(value) for name, value in given.items() if value is not None}
            names = [each.variable for _, each in declared.values()]
            variables = {name: os.environ[name] for name in names if name in os.environ}
            return command(*arguments, settings=parse_settings(flags, variables), **options)

        signature = inspect.signature(command, eval_str=True)
        parameters = [each for each in signature.parameters.values() if each.name != "settings"]
        parameters += [_parameter(group, each) for group, each in declared.values()]
        wrapper.__dict__["__signature__"] = signature.replace(parameters=parameters)
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate


def _parameter(group: str, setting: Setting) -> inspect.Parameter:
    default = f"default: {setting.default}; " if setting.default else ""
    details = Parameter(
        help=f"{setting.help} ({default}variable: `{setting.variable}`)",
        group=f"Settings: {group}",
        negative=(),
    )
    kind = bool | None if setting.parse is boolean else str | None
    return inspect.Parameter(
        setting.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, details]
    )
