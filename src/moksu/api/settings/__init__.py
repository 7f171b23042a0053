"""Every setting, in groups. A name is unique across groups, since all share one command line."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

from moksu.api.errors import InputError
from moksu.api.settings.auto import AutoSettings
from moksu.api.settings.aws import AwsSettings
from moksu.api.settings.core import CoreSettings, FeatureGates, GateSettings, InertSettings
from moksu.api.settings.disruption import DisruptionSettings
from moksu.api.settings.fields import settings_of
from moksu.api.settings.planning import PlanningSettings
from moksu.api.settings.simulated import SimulatedSettings

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Settings:
    core: CoreSettings = field(default_factory=CoreSettings)
    features: GateSettings = field(default_factory=GateSettings)
    planning: PlanningSettings = field(default_factory=PlanningSettings)
    disruption: DisruptionSettings = field(default_factory=DisruptionSettings)
    auto: AutoSettings = field(default_factory=AutoSettings)
    aws: AwsSettings = field(default_factory=AwsSettings)
    simulated: SimulatedSettings = field(default_factory=SimulatedSettings)
    inert: InertSettings = field(default_factory=InertSettings)
    declared: tuple[object, ...] = ()
    """The groups that providers declare, where they differ from their defaults."""
    given: Mapping[str, str] = field(default_factory=dict, compare=False)
    """By field name, the text of each setting that a flag or a variable gave."""

    def of(self, group: type[T]) -> T:
        return next((values for values in self.declared if isinstance(values, group)), None) or group()

    @property
    def gates(self) -> FeatureGates:
        return self.features.feature_gates


_BUILT_IN = {
    name: group for name, group in get_type_hints(Settings).items() if name not in ("declared", "given")
}
GROUPS: dict[str, Any] = dict(_BUILT_IN)


def declare_group(name: str, group: type) -> None:
    """Adds a provider's settings."""
    if group in GROUPS.values():
        return
    taken = {setting.name for other in GROUPS.values() for setting in settings_of(other)}
    if name in GROUPS or not taken.isdisjoint(setting.name for setting in settings_of(group)):
        raise InputError(f"the settings of the provider {name} reuse a name that is taken")
    GROUPS[name] = group


def parse_settings(flags: Mapping[str, str], environment: Mapping[str, str] | None = None) -> Settings:
    """`flags` are keyed by field name and outrank variables. An empty variable counts as unset."""
    variables = environment or {}
    unknown = set(flags) - {each.name for group in GROUPS.values() for each in settings_of(group)}
    if unknown:
        raise InputError(f"there is no setting named {min(unknown).replace('_', '-')!r}")
    groups, given = {}, {}
    for group_name, group in GROUPS.items():
        values = {}
        for each in settings_of(group):
            if each.name in flags:
                source, text = each.flag, flags[each.name]
            elif variables.get(each.variable):
                source, text = each.variable, variables[each.variable]
            else:
                continue
            given[each.name] = text.strip()
            try:
                values[each.name] = each.parse(text.strip())
            except InputError as error:
                raise InputError(f"{source}: {error}") from None
        groups[group_name] = group(**values)
    built_in = {name: groups.pop(name) for name in _BUILT_IN}
    changed = (values for values in groups.values() if values != type(values)())
    return Settings(**built_in, declared=tuple(changed), given=given)
