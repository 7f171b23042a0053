"""The migration's plan: equivalent pools, the proof that they hold every pod, the gaps and the bill.

It is pure: `Survey` is all that was read.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from moksu.advice.check.pod_sets import pod_sets
from moksu.advice.snapshots import SnapshotBuilder
from moksu.api import labels as keys
from moksu.api.core import Node
from moksu.api.errors import InputError
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.nodeclass import EC2NodeClass
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.resources import NODE_CLASSES, NODE_POOLS, Resource
from moksu.api.validation import object_problems
from moksu.api.workloads import DaemonSet, Deployment
from moksu.catalog.types import Catalog
from moksu.manifests.loading import Manifests
from moksu.migration.autoscaler import Autoscaler, read_autoscaler
from moksu.migration.groups import Group, choose_kept, find_groups
from moksu.migration.node_class import class_spec
from moksu.migration.node_traits import selected_keys
from moksu.migration.notes import Notes
from moksu.migration.pool import pool_spec, type_names
from moksu.migration.protections import note_protections
from moksu.planning.plan import Plan
from moksu.planning.planner import plan_placement
from moksu.planning.snapshot import Snapshot
from moksu.providers.aws.groups.model import Account

_LONGEST_NAME = 57  # leaves a NodeClaim's name its suffix


@dataclass(frozen=True, kw_only=True)
class GroupSurvey:
    objects: Sequence[Object]
    manifests: Manifests
    priority_maps: Sequence[Json] = ()
    account: Account | None
    now: float


@dataclass(frozen=True, kw_only=True)
class MigrationChoices:
    keep: Collection[str] = ()
    wide: bool = False
    cluster_name: str = ""
    manifests: Sequence[Json] | None = None
    """The user's own pools and classes, in place of those that would be written."""


@dataclass(frozen=True, kw_only=True)
class Proposal:
    groups: Sequence[Group]
    autoscaler: Autoscaler
    manifests: Sequence[Json]
    """Classes and pools. One whose name the cluster has already is not created, and the cluster's counts."""
    pool_names: dict[str, str]
    """By group; empty with the user's own pools."""
    snapshot: Snapshot
    """The cluster as it is, with the new pools."""
    pods: Sequence[Pod]
    """Those that have to move."""
    plan: Plan
    prices: dict[str, float | None]
    """Dollars an hour by old node; None for one that the catalog does not list."""
    notes: Notes

    @property
    def moving(self) -> list[Group]:
        return [group for group in self.groups if not group.kept]

    @property
    def is_sound(self) -> bool:
        return not (self.plan.unschedulable or self.notes.obstacles)

    def cost_of(self, groups: Iterable[Group]) -> float:
        return sum(self.prices[node.name] or 0.0 for group in groups for node in group.nodes)


def propose(survey: GroupSurvey, choices: MigrationChoices, builder: SnapshotBuilder) -> Proposal:
    notes, objects = Notes(), survey.objects
    nodes = [each for each in objects if isinstance(each, Node)]
    pods = [each for each in objects if isinstance(each, Pod) and not each.terminal]
    found = find_groups(nodes, survey.account, notes)
    if not found:
        raise InputError("there is no Node that could belong to a node group: a dump must include the nodes")
    workloads, _ = pod_sets(survey.manifests, Snapshot.of(objects, {}))
    autoscaler = read_autoscaler(workloads, survey.priority_maps, notes.about("Cluster Autoscaler"))
    groups = choose_kept(found, workloads, autoscaler, choices.keep, notes)
    moving = [group for group in groups if not group.kept]
    _note_blind_spots(survey, groups, pods, notes)
    names = _pool_names(moving) if choices.manifests is None else {}
    daemons = [each.spec.template.spec for each in objects if isinstance(each, DaemonSet)]
    selected = selected_keys([*(pod.spec for pod in pods), *daemons])
    manifests = choices.manifests or [
        manifest
        for group in moving
        for manifest in _translate(
            group, names[group.name], autoscaler, selected, choices, builder.catalog, notes
        )
    ]
    snapshot = builder.from_cluster([*objects, *_new_objects(manifests, objects, notes)])
    old = {node.name: group for group in moving for node in group.nodes}
    on_old = (pod for pod in pods if pod.node_name in old and pod.movable)
    leaving = [pod for pod in on_old if pod.workload not in autoscaler.replicas]
    plan = plan_placement(snapshot, leaving, survey.now, builder.settings, without_nodes=old)
    note_protections(leaving, snapshot, autoscaler, builder.settings, survey.now, notes)
    _note_moves_to_spot(plan, old, snapshot, notes)
    return Proposal(
        groups=groups,
        autoscaler=autoscaler,
        manifests=manifests,
        pool_names=names,
        snapshot=snapshot,
        pods=leaving,
        plan=plan,
        prices=_prices(groups, builder.catalog, notes),
        notes=notes,
    )


def _typed(manifest: Json) -> NodePool | EC2NodeClass:
    is_pool = manifest["kind"] == NODE_POOLS.kind
    return NODE_POOLS.from_json(manifest) if is_pool else NODE_CLASSES.from_json(manifest)


def _pool_names(groups: Sequence[Group]) -> dict[str, str]:
    """A name that had to be cut, or that two groups would share, ends in a digest of the group's."""
    plain = {group.name: re.sub("[^a-z0-9]+", "-", group.name.lower()).strip("-") for group in groups}
    uses = Counter(plain.values())
    return {
        name: text
        if text and len(text) <= _LONGEST_NAME and (uses[text] == 1 or text == name)
        else f"{text[: _LONGEST_NAME - 7].rstrip('-') or 'group'}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
        for name, text in plain.items()
    }


def _translate(
    group: Group,
    name: str,
    autoscaler: Autoscaler,
    selected: Collection[str],
    choices: MigrationChoices,
    catalog: Catalog,
    notes: Notes,
) -> list[Json]:
    wanted, about = type_names(group), notes.about(group.name)
    types = [each for each in catalog.instance_types if each.name in wanted]
    specs: dict[Resource[Any], Json] = {
        NODE_CLASSES: class_spec(group, types, choices.cluster_name, about, wide=choices.wide),
        NODE_POOLS: pool_spec(group, name, types, autoscaler, selected, about, wide=choices.wide),
    }
    return [
        {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}, "spec": spec}
        for resource, spec in specs.items()
    ]


def _new_objects(manifests: Iterable[Json], existing: Sequence[Object], notes: Notes) -> list[Object]:
    taken = {
        (type(each).__name__, each.name) for each in existing if isinstance(each, NodePool | EC2NodeClass)
    }
    new: list[Object] = []
    for manifest in manifests:
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        about = notes.about(f"{kind}/{name}")
        if (kind, name) in taken:
            about.not_carried("The cluster has one of this name, which is used as it is")
            continue
        try:
            new.append(obj := _typed(manifest))
            problems = list(map(str, object_problems(obj)))
        except msgspec.ValidationError as error:
            problems = [str(error)]
        for problem in problems:
            about.obstacle(f"It is invalid, so correct it and pass it with --pools: {problem}")
    return new


def _note_blind_spots(
    survey: GroupSurvey, groups: Sequence[Group], pods: Sequence[Pod], notes: Notes
) -> None:
    about = notes.about("The cluster")
    if survey.account is None:
        about.unknown("Groups that have no node now, and which groups Cluster Autoscaler scales")
    if not any(isinstance(each, Deployment) for each in survey.objects):
        about.unknown("Its Deployments, and so where the controller and CoreDNS run")
    if not any(pod.node_name for pod in pods):
        about.unknown("Its pods: none was found on a node, so the plan proves nothing")
    listed = {each.name for each in survey.objects if isinstance(each, Node)}
    for name in sorted({pod.node_name for pod in pods} - listed - {""}):
        notes.about(name).unknown("The Node itself, so the pods on it are left out")
    if any(pod.is_daemon for pod in pods) and not any(isinstance(each, DaemonSet) for each in survey.objects):
        about.unknown("Its DaemonSets, so new nodes are planned without room for them")
    for group in groups:
        if group.kept and group.aws and group.aws.size.minimum < group.aws.size.maximum:
            notes.about(group.name).not_carried(
                "A group that stays keeps its size: nothing scales it afterwards"
            )


def _note_moves_to_spot(plan: Plan, old: dict[str, Group], snapshot: Snapshot, notes: Notes) -> None:
    on_spot = (
        pod for node in plan.new_nodes if node.choice.offering.capacity_type == keys.SPOT for pod in node.pods
    )
    for pod in on_spot:
        if old[pod.node_name].capacity_type_of(snapshot.nodes[pod.node_name]) != keys.SPOT:
            notes.about(pod.workload).not_carried(
                "Runs on on-demand nodes now, but nothing keeps it off spot, where the plan puts it. "
                f"To prevent that, select {keys.CAPACITY_TYPE} or a label of its group"
            )


def _prices(groups: Iterable[Group], catalog: Catalog, notes: Notes) -> dict[str, float | None]:
    types = {each.name: each for each in catalog.instance_types}
    prices = {}
    for group in groups:
        for node in group.nodes:
            known = types.get(node.labels.get(keys.INSTANCE_TYPE, ""))
            where = {
                keys.ZONE: node.labels.get(keys.ZONE, ""),
                keys.CAPACITY_TYPE: group.capacity_type_of(node),
            }
            offering = known.offering_of(where) if known else None
            prices[node.name] = offering.price if offering else None
            if offering is None:
                notes.about(group.name).unknown("The price of some nodes, which the bill leaves out")
    return prices
