"""Questions to the planner about a cluster without some of its nodes."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from moksu.api.core import Node
from moksu.api.labels import NODE_POOL, SPOT, ZONE
from moksu.api.nodeclaim import INITIALIZED
from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.api.timestamps import to_datetime
from moksu.catalog.types import InstanceType
from moksu.planning.caches import CacheKey, RecentMemo
from moksu.planning.disruption.rehearsal import Landing, Rehearsal
from moksu.planning.model.buffers import is_virtual, stand_in
from moksu.planning.model.expected_node import with_claims_for
from moksu.planning.model.records import MOVE
from moksu.planning.model.selectors import affinity_terms
from moksu.planning.plan import Plan
from moksu.planning.planner import plan_placement, plan_provisioning
from moksu.planning.snapshot import Snapshot

_ATTEMPTS = 5
# A whole batch of nodes is drained at once, which leaves the order of its pods to chance.
_ORDERS_OF_A_BATCH = 8


@dataclass(frozen=True)
class Outlook:
    """The cluster once pending pods, those of moves under way, buffers and headroom have taken their room."""

    snapshot: Snapshot
    real: Snapshot
    """The same, without the pods that exist only in plans."""
    virtual: tuple[Pod, ...] = ()
    """The pods that exist only in plans and have room on an existing node."""
    nominated: frozenset[str] = frozenset()
    """The nodes that real pods are about to land on."""
    awaiting_nodes: tuple[Pod, ...] = ()
    """The pending pods whose nodes are still to come."""

    def pods_on(self, node: Node) -> list[Pod]:
        """Lists the pods that need room elsewhere when the node goes, a buffer's included."""
        return [pod for pod in self.snapshot.pods_on(node) if pod.movable]


def outlook_of(snapshot: Snapshot, now: float, settings: Settings) -> Outlook:
    moving = {
        name: structs.replace(
            claim, metadata=structs.replace(claim.metadata, deletion_timestamp=to_datetime(now))
        )
        for name, claim in snapshot.claims.items()
        if MOVE in claim.annotations and not claim.deleting
    }
    as_if_draining = replace(snapshot, claims={**snapshot.claims, **moving}) if moving else snapshot
    plan = plan_provisioning(as_if_draining, now, settings, optimise=False)
    landing = plan.on_nodes
    real = {
        name: own for name, pods in landing.items() if (own := [pod for pod in pods if not is_virtual(pod)])
    }
    virtual = tuple(pod for pods in landing.values() for pod in pods if is_virtual(pod))
    coming = (*plan.on_claims.values(), *(node.pods for node in plan.new_nodes))
    without_virtual = _with_pods(snapshot, real)
    return Outlook(
        _with_pods(snapshot, landing) if virtual else without_virtual,
        without_virtual,
        virtual,
        frozenset(real),
        tuple(pod for pods in coming for pod in pods if not (pod.node_name or is_virtual(pod))),
    )


def _with_pods(snapshot: Snapshot, landing: Mapping[str, Sequence[Pod]]) -> Snapshot:
    landed = {
        name: (*snapshot.pods_by_node.get(name, ()), *(structs.replace(pod, node_name=name) for pod in pods))
        for name, pods in landing.items()
    }
    return replace(snapshot, pods_by_node={**snapshot.pods_by_node, **landed}) if landed else snapshot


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


def place_for_scheduler(
    snapshot: Snapshot,
    nodes: Sequence[Node],
    rehearsal: Rehearsal,
    *,
    leave_out: Collection[str] = (),
    ceiling: float = math.inf,
    first: Plan | None = None,
) -> Landing:
    """Plans as `place` does, then adds room until kube-scheduler's own placement strands no pod.

    `first` is the plan of `place`, if the caller has it. If room does not help, the stranded pods come with it.
    """
    names, pods = [node.name for node in nodes], _pods_of(rehearsal.snapshot, nodes, leave_out)
    now, settings = rehearsal.now, rehearsal.settings
    tight = first or place(
        snapshot, nodes, rehearsal.closed, now, settings, leave_out=leave_out, ceiling=ceiling
    )
    if tight.unschedulable or tight.uncovered_cost > ceiling:
        return Landing(tight)
    # Adding to a packing keeps what worked in it, where packing anew would strand other pods. Other pods
    # take part of what is added, so each attempt adds more.
    zones = _zones_of_spread_pods(tight, snapshot)
    more, spare = Plan(), list[Pod]()
    for attempt in range(_ATTEMPTS):
        landing = rehearsal.play(names, pods, (*tight.new_nodes, *more.new_nodes))
        if not landing.stranded:
            return landing
        if attempt == _ATTEMPTS - 1:
            break
        spare += [
            stand_in(pod, -number - 1, zones.get(pod.key, ""))
            for number, pod in enumerate(landing.stranded * 2**attempt, len(spare))
        ]
        bought = with_claims_for(snapshot, tight.new_nodes)
        more = plan_placement(bought, spare, now, settings, closed_nodes=[*bought.nodes, *bought.claims])
        if more.unschedulable or tight.uncovered_cost + more.uncovered_cost > ceiling:
            break
    return Landing(tight, landing.stranded)


def _zones_of_spread_pods(plan: Plan, snapshot: Snapshot) -> dict[str, str]:
    """Room for a pod with a topology spread or an affinity helps only in the zone that the plan has for it."""
    places = [(node.choice.offering.zone, node.pods) for node in plan.new_nodes]
    places += [(snapshot.nodes[name].labels.get(ZONE, ""), pods) for name, pods in plan.on_nodes.items()]
    return {
        pod.key: zone
        for zone, pods in places
        for pod in pods
        if pod.spec.topology_spread_constraints or pod.spec.volumes or any(affinity_terms(pod.spec))
    }


def plan_drain(
    snapshot: Snapshot,
    pods: Sequence[Pod],
    now: float,
    settings: Settings,
    *,
    nodes: Collection[str],
    closed_nodes: Collection[str] = (),
) -> Plan:
    """Finds room for these pods of the nodes, as kube-scheduler will place them once they are evicted."""
    drained = [snapshot.nodes[name] for name in nodes if name in snapshot.nodes]
    others = {pod.key for pod in _pods_of(snapshot, drained, ())} - {pod.key for pod in pods}
    rehearsal = Rehearsal(
        snapshot=snapshot, now=now, settings=settings, closed=closed_nodes, orders=_ORDERS_OF_A_BATCH
    )
    return place_for_scheduler(snapshot, drained, rehearsal, leave_out=others).plan


def still_fit(
    snapshot: Snapshot,
    nodes: Sequence[Node],
    now: float,
    settings: Settings,
    *,
    leave_out: Collection[str] = (),
    necessary: bool = False,
) -> bool:
    """Whether kube-scheduler would find the nodes' pods room. A `necessary` move needs only that there is room."""
    pods, names = _pods_of(snapshot, nodes, leave_out), [node.name for node in nodes]
    if not Rehearsal(snapshot=snapshot, now=now, settings=settings, orders=1).play(names, pods).stranded:
        return True
    if not necessary:
        return False
    starting = [name for name, claim in snapshot.claims.items() if not claim.is_true(INITIALIZED)]
    # Preferences were weighed for the finished move, and need not hold halfway through it.
    lenient = replace(
        settings, planning=replace(settings.planning, preference_policy="Ignore", spread_replicas=False)
    )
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
