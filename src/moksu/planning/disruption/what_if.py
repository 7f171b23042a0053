"""Questions to the planner about a cluster without some of its nodes."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from moksu.api.core import Node
from moksu.api.labels import NODE_POOL, SPOT
from moksu.api.nodeclaim import INITIALIZED
from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.catalog.types import InstanceType
from moksu.planning.caches import CacheKey, RecentMemo
from moksu.planning.model.buffers import is_virtual
from moksu.planning.plan import Plan
from moksu.planning.planner import plan_placement, plan_provisioning
from moksu.planning.snapshot import Snapshot


@dataclass(frozen=True)
class Outlook:
    """The cluster once pending pods and buffers have taken the room that they count on."""

    snapshot: Snapshot
    nominated: frozenset[str] = frozenset()
    """The nodes that real pods are about to land on."""

    def pods_on(self, node: Node) -> list[Pod]:
        """Lists the pods that need room elsewhere when the node goes, a buffer's included."""
        return [pod for pod in self.snapshot.pods_on(node) if pod.movable]


def outlook_of(snapshot: Snapshot, now: float, settings: Settings) -> Outlook:
    landing = plan_provisioning(snapshot, now, settings, optimise=False).on_nodes
    if not landing:
        return Outlook(snapshot)
    pods_by_node = dict(snapshot.pods_by_node)
    for name, pods in landing.items():
        pods_by_node[name] = (
            *pods_by_node.get(name, ()),
            *(structs.replace(pod, node_name=name) for pod in pods),
        )
    nominated = frozenset(name for name, pods in landing.items() if not all(map(is_virtual, pods)))
    return Outlook(replace(snapshot, pods_by_node=pods_by_node), nominated)


def place(
    snapshot: Snapshot,
    nodes: Sequence[Node],
    closed: Collection[str],
    now: float,
    settings: Settings,
    *,
    leave_out: Collection[str] = (),
    optimise: bool = True,
    ceiling: float = math.inf,
) -> Plan:
    """Where the nodes' pods would go: to nodes that are open now and not `closed`, or to new ones."""
    pods, names = _pods_of(snapshot, nodes, leave_out), [node.name for node in nodes]
    return plan_placement(
        snapshot,
        pods,
        now,
        settings,
        without_nodes=names,
        closed_nodes=closed,
        use_held=False,
        optimise=optimise,
        ceiling=ceiling,
    )


def still_fit(
    snapshot: Snapshot,
    nodes: Sequence[Node],
    now: float,
    settings: Settings,
    *,
    leave_out: Collection[str] = (),
) -> bool:
    """Whether initialised nodes, held ones included, have room for the nodes' pods."""
    pods, names = _pods_of(snapshot, nodes, leave_out), [node.name for node in nodes]
    starting = [name for name, claim in snapshot.claims.items() if not claim.is_true(INITIALIZED)]
    # Preferences were weighed for the finished move, and need not hold halfway through it.
    lenient = replace(settings, planning=replace(settings.planning, preference_policy="Ignore"))
    plan = plan_placement(
        snapshot, pods, now, lenient, without_nodes=names, closed_nodes=starting, optimise=False
    )
    return not plan.new_nodes and not plan.unschedulable


def restricted(snapshot: Snapshot, *, least_weight: int = 0, spot: bool = True) -> Snapshot:
    """The snapshot in which pools of lower weight, and perhaps spot, have nothing to launch."""
    lighter = [name for name, pool in snapshot.pools.items() if (pool.spec.weight or 0) < least_weight]
    if lighter:
        problems = dict.fromkeys(lighter, "consolidation never moves pods to a pool of lower weight")
        snapshot = replace(snapshot, pool_problems={**problems, **snapshot.pool_problems})
    if not spot:
        types = {
            name: _without_spot(snapshot, pool.node_class_name, snapshot.instance_types[name])
            for name, pool in snapshot.pools.items()
            if name in snapshot.instance_types
        }
        snapshot = replace(snapshot, instance_types=types)
    return snapshot


_WITHOUT_SPOT = CacheKey(RecentMemo[tuple[InstanceType, ...]])


def _without_spot(
    snapshot: Snapshot, node_class: str, types: tuple[InstanceType, ...]
) -> tuple[InstanceType, ...]:
    def sold_out(instance_type: InstanceType) -> InstanceType:
        offerings = (
            replace(offering, available=False) if offering.capacity_type == SPOT else offering
            for offering in instance_type.offerings
        )
        return replace(instance_type, offerings=tuple(offerings))

    return snapshot.caches[_WITHOUT_SPOT].get(
        node_class, id(types), lambda: tuple(map(sold_out, types)), keep_alive=types
    )


def _pods_of(snapshot: Snapshot, nodes: Iterable[Node], leave_out: Collection[str]) -> list[Pod]:
    return [
        pod for node in nodes for pod in snapshot.pods_on(node) if pod.movable and pod.key not in leave_out
    ]


def plan_removal(
    snapshot: Snapshot, node: Node, closed: Collection[str], now: float, settings: Settings
) -> Plan:
    """Finds where a node's pods would go if it alone were removed, whatever protects them."""
    if pool := snapshot.pools.get(node.labels.get(NODE_POOL, "")):
        snapshot = restricted(snapshot, least_weight=pool.spec.weight or 0)
    return place(snapshot, [node], closed, now, settings)
