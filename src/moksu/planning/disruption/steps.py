"""Carrying a move out: which of its nodes may be tainted or deleted now, and when to give it up.

A move's nodes get Karpenter's `disrupted` taint. Once every replacement is initialised, each is checked
again and deleted. `Phase` in `model/records.py` names the stages.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from moksu.api.core import DISRUPTED, Node
from moksu.api.duration import format_duration
from moksu.api.nodeclaim import DISRUPTION_REASON, DRIFTED, INITIALIZED, NodeClaim
from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.planning.disruption.pricing import NodePrices
from moksu.planning.disruption.survey import disruption_cost
from moksu.planning.disruption.what_if import still_fit
from moksu.planning.model.blockers import lingering_pods, node_blocker, pod_blocker, promise_blocker
from moksu.planning.model.budgets import Allowance, allowance_of, is_down, usage_by_pool
from moksu.planning.model.decisions import Reason
from moksu.planning.model.drift import grace_period
from moksu.planning.model.pdbs import Pdbs
from moksu.planning.model.records import MoveRecord, is_tainted, move_of, replacement_of
from moksu.planning.snapshot import Snapshot

JOIN_SECONDS = 600.0
# kube-scheduler may still bind a pod that it placed just before the taint. Conditions count whole seconds.
_SETTLE_SECONDS = 2.0


@dataclass
class Ongoing:
    record: MoveRecord
    claims: list[NodeClaim] = field(default_factory=list)
    """Those that still exist."""
    replacements: list[NodeClaim] = field(default_factory=list)

    @property
    def remaining(self) -> list[NodeClaim]:
        return [claim for claim in self.claims if not claim.deleting]

    @property
    def begun(self) -> bool:
        return len(self.remaining) < self.record.nodes

    @property
    def starting_replacements(self) -> list[NodeClaim]:
        return [claim for claim in self.replacements if not claim.is_true(INITIALIZED)]

    @property
    def replacements_ready(self) -> bool:
        return len(self.replacements) >= self.record.launches and not self.starting_replacements


@dataclass(frozen=True)
class Objection:
    message: str
    passing: bool = False
    """Worth waiting out, rather than rolling back for."""
    launch_failed: bool = False
    overtaken: bool = False
    """Other pods took the room, which is no fault of the move's nodes. Its replacements are still of use."""


@dataclass(frozen=True)
class MoveActions:
    taint: tuple[NodeClaim, ...] = ()
    delete: tuple[NodeClaim, ...] = ()
    """Once `last_objection` has none."""
    objection: Objection | None = None
    look_again_at: float = math.inf


def ongoing_moves(snapshot: Snapshot) -> list[Ongoing]:
    moves: dict[str, Ongoing] = {}
    for claim in snapshot.claims.values():
        if record := move_of(claim):
            moves.setdefault(record.id, Ongoing(record)).claims.append(claim)
    for claim in snapshot.claims.values() if moves else ():
        if not claim.deleting and (bought := replacement_of(claim)) and bought.move in moves:
            moves[bought.move].replacements.append(claim)
    return sorted(moves.values(), key=lambda move: (move.record.started, move.record.id))


class Stepper:
    """One pass over all moves, which share the budgets."""

    def __init__(self, snapshot: Snapshot, now: float, settings: Settings, drifted: Collection[str]) -> None:
        self._snapshot = snapshot
        self._now = now
        self._settings = settings
        self._drifted = drifted
        self._pdbs = Pdbs(snapshot)
        self._usages = usage_by_pool(snapshot, now)
        self._tainting: Counter[str] = Counter()
        self._deleting: Counter[str] = Counter()
        self._evictions: dict[str, int] = defaultdict(int)
        """By PDB: the pods on nodes that are draining, or about to."""
        for claim in snapshot.claims.values() if snapshot.pdbs else ():
            node = snapshot.node_of(claim)
            if node is not None and is_tainted(claim, node):
                self._reserve_evictions(node, always=True)

    def step(self, move: Ongoing) -> MoveActions:
        if objection := self._objection(move):
            return MoveActions(objection=objection)
        taint, delete, look_again_at = [], [], math.inf
        if not move.replacements_ready:
            look_again_at = move.record.started + JOIN_SECONDS
        for claim, node in self._nodes(move):
            marked = claim.condition(DISRUPTION_REASON)
            if marked is None or not node.has_taint(DISRUPTED):
                if is_tainted(claim, node) or self._may_taint(move.record, claim, node):
                    taint.append(claim)
            elif self._now < marked.since + _SETTLE_SECONDS:
                look_again_at = min(look_again_at, marked.since + _SETTLE_SECONDS)
            elif move.replacements_ready and self._may_delete(move.record, claim, node):
                delete.append(claim)
        return MoveActions(tuple(taint), tuple(delete), None, look_again_at)

    def _objection(self, move: Ongoing) -> Objection | None:
        record, snapshot = move.record, self._snapshot
        if len(move.replacements) < record.launches:
            return Objection("a replacement could not be launched, or has gone", launch_failed=True)
        if (late := move.starting_replacements) and self._now >= record.started + JOIN_SECONDS:
            message = f"replacement {late[0].name} did not join within {format_duration(JOIN_SECONDS)}"
            return Objection(message, launch_failed=True)
        for claim in () if record.forced else move.remaining:
            node, allowance = snapshot.node_of(claim), self._allowance(record, claim)
            if node is None or allowance is None:
                return Objection(f"{claim.name} has lost its node or its pool")
            if not allowance.at_once:
                return Objection(allowance.stay.message)
            if stay := node_blocker(node, self._settings):
                return Objection(f"{node.name} must stay: {stay.message}")
            if record.reason is Reason.DRIFTED and not (
                claim.name in self._drifted or claim.is_true(DRIFTED)
            ):
                return Objection(f"{node.name} is no longer drifted")
        return None

    def _nodes(self, move: Ongoing) -> Iterator[tuple[NodeClaim, Node]]:
        for claim in sorted(move.remaining, key=lambda claim: claim.name):
            if node := self._snapshot.node_of(claim):
                yield claim, node

    def _allowance(self, record: MoveRecord, claim: NodeClaim) -> Allowance | None:
        pool = self._snapshot.pools.get(claim.pool_name)
        if pool is None:
            return None
        return allowance_of(pool, self._usages[pool.name], record.reason, self._now, self._settings)

    def _may_taint(self, record: MoveRecord, claim: NodeClaim, node: Node) -> bool:
        if record.forced:
            return True
        allowance = self._allowance(record, claim)
        if allowance is None:
            return False
        if self._tainting[claim.pool_name] >= allowance.nodes and not allowance.needs_no_turn(
            claim, record.reason
        ):
            return False
        # Only consolidation can afford to wait for a PDB that another drain is using.
        if not self._reserve_evictions(node, always=not record.reason.traits.must_save):
            return False
        self._tainting[claim.pool_name] += 1
        return True

    def _may_delete(self, record: MoveRecord, claim: NodeClaim, node: Node) -> bool:
        if record.forced:
            return True
        allowance = self._allowance(record, claim)
        if allowance is None or self._deleting[claim.pool_name] >= allowance.this_hour:
            return False
        harmless = is_down(claim, node) or allowance.needs_no_turn(claim, record.reason)
        if self._deleting[claim.pool_name] >= allowance.deletions and not harmless:
            return False
        self._deleting[claim.pool_name] += 1
        return True

    def _reserve_evictions(self, node: Node, *, always: bool) -> bool:
        """A PDB that no other drain needs lets any one node go, a pod at a time."""
        pods = (pod for pod in self._snapshot.pods_on(node) if not pod.is_daemon)
        needed = Counter(pdb.key for pod in pods for pdb in self._pdbs.guarding(pod))
        for key, evictions in needed.items():
            allowed = self._pdbs.status(self._snapshot.pdbs[key]).disruptions_allowed
            if not always and self._evictions[key] and self._evictions[key] + evictions > allowed:
                return False
        for key, evictions in needed.items():
            self._evictions[key] += evictions
        return True


def with_fresh(snapshot: Snapshot, readings: Sequence[tuple[Node, Sequence[Pod]]]) -> Snapshot:
    """The snapshot with these nodes and their pods as they have just been read, since a watch may lag."""
    return replace(
        snapshot,
        nodes={**snapshot.nodes, **{node.name: node for node, _ in readings}},
        pods_by_node={
            **snapshot.pods_by_node,
            **{node.name: tuple(pod for pod in pods if not pod.terminal) for node, pods in readings},
        },
    )


def last_objection(
    move: Ongoing, claims: Sequence[NodeClaim], snapshot: Snapshot, now: float, settings: Settings
) -> Objection | None:
    """The check before the point of no return. The nodes are tainted, so no more pods can join them."""
    record, pdbs = move.record, Pdbs(snapshot)
    nodes = {claim.name: node for claim in claims if (node := snapshot.node_of(claim))}
    necessary = record.reason.traits.necessary
    lingering: set[str] = set()
    for name, node in nodes.items():
        pods = snapshot.pods_on(node)
        stay = node_blocker(node, settings) or promise_blocker(node, snapshot)
        if necessary and grace_period(snapshot.claims.get(name, claims[0])) < math.inf:
            lingering |= {
                pod.key
                for pod in lingering_pods(snapshot.claims.get(name), pods, pdbs, snapshot, now, settings)
            }
        else:
            stay = stay or pod_blocker(pods, pdbs, snapshot, now, settings)
        if stay is not None:
            return Objection(f"{node.name} must stay: {stay.message}", stay.passing)
        if record.reason is Reason.EMPTY and any(pod.movable and disruption_cost(pod) for pod in pods):
            return Objection(f"{node.name} is no longer empty")
    unpriced = record.reason.traits.must_save and move.replacements and not (move.begun or record.leads_on)
    if unpriced and NodePrices(snapshot, settings).saving(move.claims, (), bought=move.replacements) <= 0:
        return Objection("the replacements that were launched cost no less")
    pool = snapshot.pools.get(claims[0].pool_name)
    if pool is not None and pool.is_static:
        return None
    draining = [node for claim in move.claims if claim.deleting and (node := snapshot.node_of(claim))]
    if not still_fit(
        snapshot, [*nodes.values(), *draining], now, settings, leave_out=lingering, necessary=necessary
    ):
        return Objection(
            "the cluster has changed, and the pods no longer fit", passing=bool(draining), overtaken=True
        )
    return None
