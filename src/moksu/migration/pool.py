"""A group as a NodePool. Live nodes outrank declarations, since tags and templates go stale."""

import re
from collections.abc import Collection, Mapping, Sequence

from moksu.api import labels as keys
from moksu.api.core import Taint
from moksu.api.model import Json, to_json
from moksu.api.quantity import CPU, MEMORY, format_resources, largest
from moksu.api.resources import NODE_CLASSES
from moksu.catalog.types import InstanceType
from moksu.migration.autoscaler import Autoscaler
from moksu.migration.groups import Group
from moksu.migration.node_traits import own_labels, own_taints
from moksu.migration.notes import Notebook
from moksu.migration.user_data import parse_taint
from moksu.planning.model.pool_size import MIN_NODES
from moksu.providers.aws.catalog.ec2 import aws_label

_TEMPLATE_TAG = "k8s.io/cluster-autoscaler/node-template/"
_UNNEEDED_TIME = "scaledownunneededtime"
_GENERAL_CATEGORIES = ("c", "m", "r")
_DURATION = re.compile(r"([0-9]+[smh])+")


def type_names(group: Group) -> list[str]:
    declared = group.aws.instance_types if group.aws else ()
    return sorted(declared or {name for node in group.nodes if (name := node.labels.get(keys.INSTANCE_TYPE))})


def pool_spec(
    group: Group,
    class_name: str,
    types: Sequence[InstanceType],
    autoscaler: Autoscaler,
    selected: Collection[str],
    notes: Notebook,
    *,
    wide: bool,
) -> Json:
    """`types` are those of the group's that the catalog knows, and `selected` the labels that pods ask about."""
    taints, startup_taints = _taints(group, autoscaler)
    node_spec = {
        "nodeClassRef": {"group": NODE_CLASSES.group, "kind": NODE_CLASSES.kind, "name": class_name},
        "requirements": _requirements(group, types, notes, wide=wide),
        **({"taints": to_json(taints)} if taints else {}),
        **({"startupTaints": to_json(startup_taints)} if startup_taints else {}),
        "expireAfter": "Never",
    }
    labels, weight = _labels(group, selected, notes), autoscaler.weight_of(group.aws_name)
    limits = _limits(group, types, autoscaler, notes)
    if autoscaler.priorities and group.aws is None:
        notes.unknown("The Auto Scaling group's name, so weights come from matching the node group's")
    return {
        **({"weight": weight} if weight else {}),
        **({"limits": limits} if limits else {}),
        "disruption": {
            "consolidationPolicy": "WhenEmptyOrUnderutilized",
            "consolidateAfter": _consolidate_after(group, autoscaler, notes),
        },
        "template": {**({"metadata": {"labels": labels}} if labels else {}), "spec": node_spec},
    }


def _tagged(group: Group, kind: str) -> dict[str, str]:
    prefix = f"{_TEMPLATE_TAG}{kind}/"
    tags = group.aws.tags if group.aws else {}
    return {key.removeprefix(prefix): value for key, value in tags.items() if key.startswith(prefix)}


def _labels(group: Group, selected: Collection[str], notes: Notebook) -> dict[str, str]:
    managed = group.aws.managed if group.aws else None
    declared = {**group.bootstrap.labels, **(managed.labels if managed else {})}
    if group.nodes:
        first, *others = (node.labels for node in group.nodes)
        known = {key: value for key, value in first.items() if all(each.get(key) == value for each in others)}
        known = declared | known
    else:
        known = _tagged(group, "label") | declared
    everywhere = {key for node in group.nodes for key in node.labels}
    for key in sorted((everywhere - known.keys()) & set(selected)):
        if _may_be_set(key):
            notes.not_carried(f"The label {key}, which pods select, since the group's nodes differ in it")
    wanted = own_labels(known).keys() | (managed.labels if managed else {}).keys()
    labels = {key: known[key] for key in sorted(known) if _may_be_set(key) and key in wanted | set(selected)}
    for key in labels.keys() - wanted:
        notes.not_carried(
            f"Nothing sets {key} on moksu's nodes, and pods select it, so the pool copies it. "
            "Select a label of your own in its place"
        )
    return labels


def _may_be_set(key: str) -> bool:
    return not (keys.is_set_by_cloud(key) or key == keys.HOSTNAME or key.startswith("karpenter."))


def _taints(group: Group, autoscaler: Autoscaler) -> tuple[list[Taint], list[Taint]]:
    """A taint that nodes boot with and some have lost is one that an add-on removes when it is ready."""
    at_boot = group.bootstrap.taints
    managed = group.aws.managed.taints if group.aws and group.aws.managed else ()
    on_nodes = [own_taints(node) for node in group.nodes]
    if on_nodes:
        lasting = [taint for taint in on_nodes[0] if all(taint in each for each in on_nodes)]
    else:
        lasting = [*managed, *at_boot]
        lasting += [parse_taint(f"{key}={value}") for key, value in _tagged(group, "taint").items()]
    unique = {(taint.key, taint.effect): taint for taint in reversed([*lasting, *managed, *at_boot])}
    ordered = sorted(unique.values(), key=str)
    stays = [each for each in ordered if each in lasting and not autoscaler.is_startup_taint(each.key)]
    return stays, [each for each in ordered if each not in stays]


def _requirements(group: Group, types: Sequence[InstanceType], notes: Notebook, *, wide: bool) -> list[Json]:
    names = type_names(group)
    if group.aws:
        zones, capacity_types = list(group.aws.zones), list(group.aws.capacity_types)
        if not group.aws.instance_types:
            notes.not_carried("InstanceRequirements: the pool has the types that run now; widen it yourself")
    else:
        notes.unknown("Instance types and zones that have no node now")
        zones = sorted({zone for node in group.nodes if (zone := node.labels.get(keys.ZONE))})
        capacity_types = sorted({group.capacity_type_of(node) for node in group.nodes})
    if len(capacity_types) > 1:
        notes.not_carried(
            "The share of on-demand nodes: the pool prefers spot. Annotate workloads with moksu.sh/max-spot-share"
        )
    if not names:
        notes.obstacle("No instance type of the group is known: write its pool yourself and pass --pools")
    by_type = (
        _like(types) if wide and len(types) == len(names) and types else [_any(keys.INSTANCE_TYPE, names)]
    )
    wanted = [_any(keys.CAPACITY_TYPE, capacity_types), _any(keys.ZONE, zones), *by_type]
    return [each for each in wanted if each.get("values") != []]


def _any(key: str, values: Collection[str]) -> Json:
    return {"key": key, "operator": "In", "values": sorted(values)}


def _like(types: Sequence[InstanceType]) -> list[Json]:
    """Types that run the same images and devices, and are no older."""

    def values(key: str) -> set[str]:
        return {each.labels[key] for each in types if key in each.labels}

    devices = [aws_label(each) for each in ("gpu-name", "accelerator-name") if values(aws_label(each))]
    category, generation, disks = map(aws_label, ("category", "generation", "local-nvme"))
    if not values(category):
        return [_any(keys.INSTANCE_TYPE, [each.name for each in types])]
    kinds = (
        _any(devices[0], values(devices[0]))
        if devices
        else _any(category, {*_GENERAL_CATEGORIES, *values(category)})
    )
    requirements = [_any(keys.ARCH, values(keys.ARCH)), kinds]
    if oldest := min((int(each) for each in values(generation) if each.isdecimal()), default=0):
        requirements.append({"key": generation, "operator": "Gt", "values": [str(oldest - 1)]})
    if all(disks in each.labels for each in types):
        requirements.append({"key": disks, "operator": "Exists"})
    return requirements


def _limits(
    group: Group, types: Sequence[InstanceType], autoscaler: Autoscaler, notes: Notebook
) -> Mapping[str, str]:
    """What the group could hold at its maximum, as resources, so that the size of nodes is free to change."""
    named = (bounds for name, bounds in autoscaler.bounds().items() if _names(group, name))
    bounds = next(named, (group.aws.size.minimum, group.aws.size.maximum) if group.aws else None)
    if bounds is None:
        notes.unknown("The maximum size, so the pool has no limits: set them")
        return {}
    minimum, maximum = bounds
    if minimum:
        notes.not_carried(f"The minimum size: to keep idle nodes, annotate the pool with {MIN_NODES}")
    most = largest(each.capacity for each in types)
    counted = {name: most[name] * maximum for name in (CPU, MEMORY, "nvidia.com/gpu") if most.get(name)}
    return format_resources(counted) or {"nodes": str(maximum)}


def _names(group: Group, name: str) -> bool:
    guessed = group.aws is None and re.fullmatch(rf"{re.escape(group.aws_name)}[0-9a-f-]{{36}}", name)
    return name == group.aws_name or bool(guessed)


def _consolidate_after(group: Group, autoscaler: Autoscaler, notes: Notebook) -> str:
    options = _tagged(group, "autoscaling-options")
    for name in sorted(options.keys() - {_UNNEEDED_TIME}):
        notes.not_carried(f"The autoscaling option {name} has no counterpart")
    for name in _tagged(group, "resources"):
        if "/" in name and name != "nvidia.com/gpu":
            notes.not_carried(f"The tagged resource {name}: declare it in a NodeOverlay")
    if not autoscaler.is_on("scale-down-enabled"):
        return "Never"
    wait = options.get(_UNNEEDED_TIME) or autoscaler.flag("scale-down-unneeded-time", "10m")
    if not _DURATION.fullmatch(wait):
        notes.not_carried(
            f"The unneeded time {wait!r} is not in whole hours, minutes and seconds: 10m is used"
        )
        return "10m"
    return wait
