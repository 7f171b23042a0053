"""Plans disruption round after round, carrying out each round's moves at once, until none is left.

What only sets the pace is taken away: budgets that allow something, schedules, `consolidateAfter`, a scale-up and
recent restarts. What would hold for ever stays.
Every pod lands where it is planned, so this is where the controller aims, not how it gets there.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from moksu.api.core import Node
from moksu.api.meta import Condition, ObjectMeta, OwnerReference
from moksu.api.nodeclaim import READY_DEPENDS_ON, NodeClaim, NodeClaimSpec, NodeClaimStatus
from moksu.api.nodepool import Budget, NodePool
from moksu.api.pod import Pod
from moksu.api.podspec import Container, PodSpec, ResourceRequirements
from moksu.api.quantity import PODS, format_resources
from moksu.api.settings import Settings
from moksu.planning.disruption.planner import Circumstances, plan_disruption
from moksu.planning.model.decisions import BLOCKING, Cause, DisruptionPlan, Move, Stay
from moksu.planning.model.expected_node import expected_labels, expected_node
from moksu.planning.model.policy import NODES_PER_HOUR, WINDOWS, policy_of
from moksu.planning.plan import NewNode
from moksu.planning.projection.edits import annotated, with_disruption, with_pools
from moksu.planning.snapshot import Snapshot

_MOST_ROUNDS = 20
_MOST_CLAIM_ROUNDS = 6000
"""Bounds the work in a large cluster."""
_LONGEST_WAIT_SECONDS = 3 * 3600
_AGE_SECONDS = 3000
"""Of a node that a round adds: past any patience with new nodes, and too young for its type to be checked."""


@dataclass(frozen=True, kw_only=True)
class Projection:
    snapshot: Snapshot
    """Once the moves are done, with its pools' pace still taken away."""
    now: float
    plan: DisruptionPlan
    """The last round's, which says why each node stays."""
    removed: tuple[NodeClaim, ...]
    """The first snapshot's claims that go."""
    launched: tuple[NodeClaim, ...]
    """The claims that take their place."""
    pods_moved: int
    """Each counts once. On the way there, some may restart again."""
    saving: float
    """Dollars an hour."""

    @property
    def complete(self) -> bool:
        """False if moves were left after the last round, or the cluster is too large for one search."""
        return not self.plan.moves and all(
            stay.cause is not Cause.NOT_SEARCHED for stay in self.plan.stays.values()
        )


def project(snapshot: Snapshot, now: float, settings: Settings) -> Projection:
    current = with_pools(snapshot, *(_unpaced(pool, settings) for pool in snapshot.pools.values()))
    current = replace(current, load=replace(snapshot.load, rising_until=0.0, moved={}))
    moved: set[str] = set()
    saving, plan = 0.0, plan_disruption(current, now, settings)
    for number in range(1, min(_MOST_ROUNDS, _MOST_CLAIM_ROUNDS // (len(snapshot.claims) or 1)) + 1):
        searched: dict[str, Stay] = {}
        if plan.moves:
            current = _after(current, plan.moves, now)
            moved.update(pod.key for move in plan.moves for pod in move.pods)
            saving += plan.saving
        elif (passing := _end_of_waits(plan, now)) is not None:
            now = passing
        elif len(searched := _searched(plan)) == len(plan.stays):
            break
        # A large cluster is searched a part at a time, and what was found holds until something moves.
        plan = plan_disruption(current, now, settings, Circumstances(round=number))
        if searched and not plan.moves:
            plan = replace(plan, stays={**plan.stays, **searched})
    return Projection(
        snapshot=current,
        now=now,
        plan=plan,
        removed=tuple(claim for name, claim in snapshot.claims.items() if name not in current.claims),
        launched=tuple(claim for name, claim in current.claims.items() if name not in snapshot.claims),
        pods_moved=len(moved),
        saving=saving,
    )


def _unpaced(pool: NodePool, settings: Settings) -> NodePool:
    policy = policy_of(pool, settings)
    if policy.problems:
        return pool
    stops = [
        budget for budget in pool.spec.disruption.budgets if budget.allows_nothing and not budget.schedule
    ]
    after = "0s" if policy.consolidate_after < math.inf else pool.spec.disruption.consolidate_after
    pacing = (WINDOWS,) if policy.nodes_per_hour == 0 else (WINDOWS, NODES_PER_HOUR)
    return with_disruption(
        annotated(pool, without=pacing), budgets=(*stops, Budget(nodes="100%")), consolidate_after=after
    )


def _searched(plan: DisruptionPlan) -> dict[str, Stay]:
    return {name: stay for name, stay in plan.stays.items() if stay.cause is not Cause.NOT_SEARCHED}


def _end_of_waits(plan: DisruptionPlan, now: float) -> float | None:
    ends = (stay.until for stay in plan.stays.values() if stay.until and stay.cause not in BLOCKING)
    return max((end for end in ends if now < end <= now + _LONGEST_WAIT_SECONDS), default=None)


def _after(snapshot: Snapshot, moves: Sequence[Move], now: float) -> Snapshot:
    claims, nodes, pods = dict(snapshot.claims), dict(snapshot.nodes), dict(snapshot.pods_by_node)
    for move in moves:
        for claim in move.claims:
            del claims[claim.name]
            if node := snapshot.node_of(claim):
                del nodes[node.name]
                pods.pop(node.name, None)
        arrivals = dict(move.on_nodes)
        for index, new_node in enumerate(move.new_nodes):
            name = _unused_name(f"new-{index}-for-{move.claims[0].name}", snapshot)
            claims[name], nodes[name] = _running(name, new_node, snapshot.pools[new_node.pool], now)
            pods[name], arrivals[name] = (_daemons(name, new_node),), new_node.pods
        real = {pod.key for pod in move.pods}
        for name, arriving in arrivals.items():
            placed = (structs.replace(pod, node_name=name) for pod in arriving if pod.key in real)
            pods[name] = (*pods.get(name, ()), *placed)
    return replace(snapshot, claims=claims, nodes=nodes, pods_by_node=pods)


def _unused_name(name: str, snapshot: Snapshot) -> str:
    while name in snapshot.claims or name in snapshot.nodes:
        name += "+"
    return name


def _running(name: str, new_node: NewNode, pool: NodePool, now: float) -> tuple[NodeClaim, Node]:
    node, template = expected_node(name, new_node, pool, now - _AGE_SECONDS), pool.spec.template.spec
    born = node.metadata.creation_timestamp
    claim = NodeClaim(
        metadata=ObjectMeta(
            name=name, uid=name, labels=expected_labels(new_node, pool), creation_timestamp=born
        ),
        spec=NodeClaimSpec(
            node_class_ref=template.node_class_ref,
            requirements=(),
            taints=template.taints,
            expire_after="Never",
        ),
        status=NodeClaimStatus(
            node_name=name,
            provider_id=node.provider_id,
            capacity=node.status.capacity,
            allocatable=node.status.allocatable,
            conditions=tuple(
                Condition(type=kind, status="True", last_transition_time=born) for kind in READY_DEPENDS_ON
            ),
        ),
    )
    return claim, node


def _daemons(name: str, new_node: NewNode) -> Pod:
    """One pod that takes what all of the node's DaemonSets would. It fills one pod slot by itself."""
    requests = dict(new_node.daemon_requests)
    slots = requests.pop(PODS, 0)
    resources = ResourceRequirements(requests=dict(format_resources(requests)))
    owner = OwnerReference(kind="DaemonSet", name=name, controller=True)
    return Pod(
        metadata=ObjectMeta(name=name, namespace="kube-system", uid=name, owner_references=(owner,)),
        spec=PodSpec(containers=(Container(resources=resources),), overhead={PODS: slots - 1}),
        node_name=name,
        phase="Running",
        ready=True,
    )
