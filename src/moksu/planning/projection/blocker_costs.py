"""What lifting each blocker would save: the bill once settled, less the bill once settled without it.

A node that two blockers keep is freed by neither, so the costs need not add up to that of all together.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from moksu.api.labels import DO_NOT_DISRUPT
from moksu.api.nodepool import WHEN_EMPTY_OR_UNDERUTILIZED, Budget, NodePool
from moksu.api.settings import Settings
from moksu.planning.model.decisions import BLOCKING, Cause, DisruptionPlan, Stay
from moksu.planning.model.pod_protection import SAFE_TO_EVICT, SCALE_DOWN_DISABLED
from moksu.planning.model.policy import NODES_PER_HOUR, policy_of
from moksu.planning.model.pool_size import MIN_NODES
from moksu.planning.projection.edits import annotated, with_disruption, with_pools
from moksu.planning.projection.rounds import Projection, project
from moksu.planning.snapshot import Snapshot

MOST_BLOCKERS = 8
"""Each takes several searches, so only those that keep the dearest nodes are priced."""

_POD_ANNOTATIONS = (DO_NOT_DISRUPT, SAFE_TO_EVICT)
_NODE_ANNOTATIONS = (DO_NOT_DISRUPT, SCALE_DOWN_DISABLED)
_OF_POOLS = (Cause.BUDGET, Cause.POLICY, Cause.MIN_NODES)
_LIFTABLE = (*_OF_POOLS, Cause.NODE_ANNOTATION, Cause.POD_ANNOTATION, Cause.PDB, Cause.SPOT_TO_SPOT)


@dataclass(frozen=True, kw_only=True)
class BlockerCost:
    cause: Cause
    subject: str
    """What a user would change: the key of a node, a workload, a PDB or a pool. Empty for a feature gate."""
    stay: Stay
    """That of its first node."""
    claims: tuple[str, ...]
    hourly: float | None = None
    """Dollars. None where it has not been worked out."""
    pods_moved: int = 0


@dataclass(frozen=True)
class BlockerCosts:
    settled: Projection
    """With every blocker in place."""
    blockers: tuple[BlockerCost, ...] = ()
    """The dearest first."""
    shares: dict[str, float] = field(default_factory=dict)
    """By claim name: its blocker's cost, shared evenly among the nodes that it keeps."""

    def shares_in(self, plan: DisruptionPlan) -> dict[str, float]:
        """Only those of the nodes that `plan` keeps for the same cause, so that a figure stands beside its reason."""
        return {
            name: self.shares[name]
            for blocker in self.blockers
            for name in blocker.claims
            if name in self.shares and name in plan.stays and plan.stays[name].cause is blocker.cause
        }

    def of(self, claim_name: str) -> BlockerCost | None:
        return next((blocker for blocker in self.blockers if claim_name in blocker.claims), None)


def blocker_costs(
    snapshot: Snapshot,
    now: float,
    settings: Settings,
    *,
    claims: Collection[str] | None = None,
    most: int = MOST_BLOCKERS,
) -> BlockerCosts:
    """With `claims`, only the blockers that keep one of them are priced."""
    settled = project(snapshot, now, settings)
    found = sorted(_blockers(settled, snapshot), key=lambda blocker: -_bill(blocker, settled.snapshot))
    wanted = [
        blocker
        for blocker in found
        if blocker.cause in _LIFTABLE and (claims is None or any(name in claims for name in blocker.claims))
    ]
    # What further rounds would save anyway must not be credited to a blocker.
    priced = wanted[:most] if settled.complete else []
    costs = [_priced(blocker, settled, settings) if blocker in priced else blocker for blocker in found]
    costs.sort(key=lambda blocker: -(blocker.hourly or 0))
    shares = {
        name: blocker.hourly / len(blocker.claims)
        for blocker in costs
        if blocker.hourly
        for name in blocker.claims
    }
    return BlockerCosts(settled, tuple(costs), shares)


def _blockers(settled: Projection, before: Snapshot) -> Iterable[BlockerCost]:
    """One annotation on a workload's pods is one blocker. Only nodes that exist already are named."""
    stays = {name: stay for name, stay in settled.plan.stays.items() if name in before.claims}
    by_subject: dict[tuple[Cause, str], list[str]] = defaultdict(list)
    for name, stay in stays.items():
        if stay.cause in BLOCKING and not stay.passing:
            by_subject[stay.cause, _subject(name, stay, settled.snapshot)].append(name)
    return [
        BlockerCost(cause=cause, subject=subject, stay=stays[names[0]], claims=tuple(names))
        for (cause, subject), names in by_subject.items()
    ]


def _subject(claim_name: str, stay: Stay, snapshot: Snapshot) -> str:
    claim, key = snapshot.claims[claim_name], stay.blocker.partition("/")[2]
    if stay.cause in _OF_POOLS:
        return claim.pool_name
    if stay.cause is Cause.POD_ANNOTATION and (node := snapshot.node_of(claim)):
        return next((pod.workload for pod in snapshot.pods_on(node) if pod.key == key), key)
    return "" if stay.cause is Cause.SPOT_TO_SPOT else key


def _bill(blocker: BlockerCost, snapshot: Snapshot) -> float:
    return sum(snapshot.price_of(snapshot.claims[name]) or 0.0 for name in blocker.claims)


def _priced(blocker: BlockerCost, settled: Projection, settings: Settings) -> BlockerCost:
    if blocker.cause is Cause.SPOT_TO_SPOT:
        gates = replace(settings.gates, spot_to_spot_consolidation=True)
        settings = replace(settings, features=replace(settings.features, feature_gates=gates))
    lifted = project(_without(blocker, settled.snapshot, settings), settled.now, settings)
    if not lifted.complete:
        return blocker
    return replace(blocker, hourly=max(round(lifted.saving, 8), 0.0), pods_moved=lifted.pods_moved)


def _without(blocker: BlockerCost, snapshot: Snapshot, settings: Settings) -> Snapshot:
    subject = blocker.subject
    if blocker.cause in _OF_POOLS:
        return with_pools(snapshot, _lifted_pool(blocker.cause, snapshot.pools[subject], settings))
    if blocker.cause is Cause.PDB:
        return replace(snapshot, pdbs={key: pdb for key, pdb in snapshot.pdbs.items() if key != subject})
    if blocker.cause is Cause.NODE_ANNOTATION:
        freed = annotated(snapshot.nodes[subject], without=_NODE_ANNOTATIONS)
        return replace(snapshot, nodes={**snapshot.nodes, subject: freed})
    if blocker.cause is Cause.POD_ANNOTATION:
        changed = {
            name: tuple(
                annotated(pod, without=_POD_ANNOTATIONS) if pod.workload == subject else pod for pod in pods
            )
            for name, pods in snapshot.pods_by_node.items()
            if any(pod.workload == subject for pod in pods)
        }
        return replace(snapshot, pods_by_node={**snapshot.pods_by_node, **changed})
    return snapshot


def _lifted_pool(cause: Cause, pool: NodePool, settings: Settings) -> NodePool:
    if cause is Cause.BUDGET:
        return with_disruption(annotated(pool, without=(NODES_PER_HOUR,)), budgets=(Budget(),))
    if cause is Cause.MIN_NODES:
        return annotated(pool, without=(MIN_NODES,))
    never = policy_of(pool, settings).consolidate_after == math.inf
    after = "0s" if never else pool.spec.disruption.consolidate_after
    return with_disruption(pool, consolidation_policy=WHEN_EMPTY_OR_UNDERUTILIZED, consolidate_after=after)
