"""Whether the descheduler would evict pods because of a taint that moksu puts on for a moment.

Its RemovePodsViolatingNodeTaints plugin, which its chart enables, evicts every pod that does not tolerate a
NoSchedule taint of its node. It does not spare cordoned nodes, and can be set to act on PreferNoSchedule too.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from moksu.api.core import DISRUPTED, NO_SCHEDULE, Taint
from moksu.api.errors import InputError
from moksu.api.fields import lookup
from moksu.api.labels import UNSCHEDULABLE_TAINT
from moksu.api.model import Json
from moksu.api.resources import CONFIG_MAPS
from moksu.api.settings import Settings
from moksu.kube.client import Client
from moksu.kube.errors import Forbidden, NotFound
from moksu.manifests.yaml_reader import read_yaml
from moksu.planning.model.records import UNWANTED

PLUGIN = "RemovePodsViolatingNodeTaints"

_POLICY_KIND = "DeschedulerPolicy"
_IMAGE = re.compile(r"(^|/)descheduler(-\w+)?([:@][^/]*)?$")


@dataclass(frozen=True)
class TaintRisk:
    taint: Taint
    harm: str
    """The pods that the descheduler would evict."""
    flag: str = ""
    """The flag with which moksu does without the taint."""


@dataclass(frozen=True)
class DeschedulerConflict:
    risks: tuple[TaintRisk, ...]
    policy_known: bool
    """If not, its chart's default is assumed."""

    @property
    def message(self) -> str:
        harms = ", and ".join(risk.harm for risk in self.risks)
        return (
            f"evicts {harms}"
            if self.policy_known
            else f"by default evicts {harms}; its policy could not be read"
        )

    @property
    def remedy(self) -> str:
        keys = ", ".join(risk.taint.key for risk in self.risks)
        flags = " ".join(risk.flag for risk in self.risks if risk.flag)
        otherwise = f". Where its policy cannot change, run moksu with {flags}" if flags else ""
        return f"add {keys} to the excludedTaints of {PLUGIN}{otherwise}"


def conflict_with(
    workload: Json, config_maps: Iterable[Json], settings: Settings
) -> DeschedulerConflict | None:
    """None for a workload that is no running descheduler, or whose policy leaves moksu's taints alone."""
    if not _is_descheduler(workload):
        return None
    mounted = _mounted_config_maps(workload)
    policies = [
        policy
        for config_map in config_maps
        if _key(config_map) in mounted
        for policy in _policies(config_map)
    ]
    uses = [arguments for policy in policies for arguments in _plugin_arguments(policy)] if policies else [{}]
    risks = tuple(
        risk for risk in _risks(settings) if any(_acts_on(arguments, risk.taint) for arguments in uses)
    )
    return DeschedulerConflict(risks, bool(policies)) if risks else None


def holds_policy(config_map: Json) -> bool:
    return _POLICY_KIND in str(config_map.get("data"))


async def read_policies(client: Client, workloads: Iterable[Json]) -> list[Json]:
    """The ConfigMaps that deschedulers mount, as far as this account may read them. No others are asked for."""
    found = []
    deschedulers = filter(_is_descheduler, workloads)
    for namespace, name in sorted(
        {key for workload in deschedulers for key in _mounted_config_maps(workload)}
    ):
        try:
            body = await client.request("GET", f"{CONFIG_MAPS.collection_path(namespace)}/{name}")
        except (Forbidden, NotFound):
            continue
        found.append(msgspec.json.decode(body))
    return found


def _risks(settings: Settings) -> Iterator[TaintRisk]:
    if settings.planning.bind_pods:
        cordon = Taint(key=UNSCHEDULABLE_TAINT, effect=NO_SCHEDULE)
        yield TaintRisk(cordon, "the pods that moksu has just bound to a new, held node", "--bind-pods=false")
    if settings.disruption.nudge_pods:
        yield TaintRisk(UNWANTED, "the pods of a node that moksu only hopes to remove", "--nudge-pods=false")
    yield TaintRisk(DISRUPTED, "the pods of a node that is to go, before its replacement is ready")


def _acts_on(arguments: Any, taint: Taint) -> bool:
    included, excluded = lookup(arguments, "includedTaints"), lookup(arguments, "excludedTaints")
    return (
        (taint.effect == NO_SCHEDULE or lookup(arguments, "includePreferNoSchedule") is True)
        and (included is None or taint.key in _items(included))
        and taint.key not in _items(excluded)
    )


def _plugin_arguments(policy: Any) -> Iterator[Any]:
    """For each profile that enables the plugin. v1alpha1 has strategies instead."""
    if lookup(policy, "strategies", PLUGIN, "enabled") is True:
        yield lookup(policy, "strategies", PLUGIN, "params")
    for profile in _items(lookup(policy, "profiles")):
        if PLUGIN in _items(lookup(profile, "plugins", "deschedule", "enabled")):
            configs = _items(lookup(profile, "pluginConfig"))
            yield next(
                (lookup(config, "args") for config in configs if lookup(config, "name") == PLUGIN), None
            )


def _policies(config_map: Json) -> list[Any]:
    data = config_map.get("data")
    texts = [text for text in data.values() if _POLICY_KIND in str(text)] if isinstance(data, dict) else []
    try:
        return [value for text in texts for value, _ in read_yaml("policy", str(text), lambda _: None)]
    except InputError:
        return []


def _pod_spec(workload: Json) -> Any:
    if workload.get("kind") == "Pod":
        return workload.get("spec")
    owner = lookup(workload, "spec", "jobTemplate") or workload
    return lookup(owner, "spec", "template", "spec")


def _is_descheduler(workload: Json) -> bool:
    if lookup(workload, "spec", "replicas") == 0 or lookup(workload, "spec", "suspend") is True:
        return False
    return any(
        _IMAGE.search(str(lookup(container, "image")))
        and not any(word in ("--dry-run", "--dry-run=true") for word in _items(lookup(container, "args")))
        for container in _items(lookup(_pod_spec(workload), "containers"))
    )


def _mounted_config_maps(workload: Json) -> set[tuple[str, str]]:
    names = (lookup(volume, "configMap", "name") for volume in _items(lookup(_pod_spec(workload), "volumes")))
    return {(_key(workload)[0], name) for name in names if isinstance(name, str)}


def _key(manifest: Json) -> tuple[str, str]:
    return str(lookup(manifest, "metadata", "namespace") or "default"), str(
        lookup(manifest, "metadata", "name")
    )


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
