"""The settings that change a plan, as they pass from the running controller to the commands that plan beside it."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from moksu.api.errors import InputError
from moksu.api.settings import GROUPS, Settings
from moksu.api.settings.fields import settings_of

PLANNING_GROUPS = ("features", "planning", "disruption")


def planning_flags(settings: Settings) -> dict[str, str]:
    """Defaults too, since a reader of another release may have others."""
    declared = (setting for group in PLANNING_GROUPS for setting in settings_of(GROUPS[group]))
    return {setting.name: settings.given.get(setting.name, setting.default) for setting in declared}


def over_controllers(own: Settings, flags: Mapping[str, str], warn: Callable[[str], None]) -> Settings:
    """The controller's `flags`, for every setting that the user has not given. Feature gates count one by one."""
    groups = {}
    for group in PLANNING_GROUPS:
        values, changes = getattr(own, group), {}
        for setting in settings_of(values):
            text = flags.get(setting.name)
            if text is not None and setting.name == "feature_gates" and setting.name in own.given:
                text += f",{own.given[setting.name]}"
            elif setting.name in own.given or getattr(values, setting.name) != setting.parse(setting.default):
                continue
            try:
                if text is not None:
                    changes[setting.name] = setting.parse(text)
            except InputError as error:
                warn(f"the controller's {setting.flag} is not used: {error}")
        groups[group] = replace(values, **changes)
    return replace(own, **groups)
