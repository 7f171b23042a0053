"""The facts that every method of disruption starts from, and the plan that they build up together."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from moksu.api import labels as keys
from moksu.api.core import Node
from moksu.api.nodeclaim import DRIFTED, INITIALIZED, NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.api.timestamps import format_timestamp
from moksu.planning.disruption.pricing import NodePrices
from moksu.planning.disruption.rehearsal import Rehearsal
from moksu.planning.disruption.what_if import Outlook, outlook_of
from moksu.planning.model import blockers
from moksu.planning.model.budgets import Allowance, allowance_of, invalid_settings, usage_by_pool
from moksu.planning.model.decisions import Cause, Move, Reason, Stay
from moksu.planning.model.deletion_costs import DELETION_COST
from moksu.planning.model.drift import Drift, crowding_of, drift_of, expires_at, target_node
from moksu.planning.model.pdbs import Pdbs
from moksu.planning.model.policy import Policy, consolidatable_at, policy_of
from moksu.planning.model.records import BACK_OFF, MOVE, Pause, read
from moksu.planning.model.rollouts import Trial, trials_of
from moksu.planning.snapshot import Snapshot


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """What a running controller knows beyond the snapshot."""

    nominated: Collection[str] = ()
    """Nodes that pending pods count on."""
    pod_events: Mapping[str, float] = field(default_factory=dict)
    """By node name, when a pod last came or went."""
    drifts: Mapping[str, Drift] | None = None
    """By claim name. None works drift out from the snapshot."""
    backing_off: Mapping[str, float] = field(default_factory=dict)
    """By claim name, when a move may be tried again, beyond what the claims themselves say."""
    retrying_pools: Collection[str] = ()
    """Pools whose paused drift may try one more replacement."""
    known_stays: Mapping[str, Stay] = field(default_factory=dict)
    """By claim name: nodes that are not worth another look yet."""
    surcharges: Mapping[str, float] = field(default_factory=dict)
    """By pool: dollars an hour that earlier plans promised and did not save, beyond what the pools say."""
    patient: bool = True
    """Whether to wait for the target's nodes to leave `consolidateAfter`, which a busy node never does."""
    round: int = 0
    """A cluster too large for one search is searched a part at a time."""


@dataclass(eq=False)
class Candidate:
    claim: NodeClaim
    node: Node
    pool: NodePool
    policy: Policy
    pods: tuple[Pod, ...]

    @property
    def name(self) -> str:
        return self.claim.name

    @property
    def is_spot(self) -> bool:
        return self.claim.labels.get(keys.CAPACITY_TYPE) == keys.SPOT

    @cached_property
    def movable(self) -> tuple[Pod, ...]:
        return tuple(pod for pod in self.pods if pod.movable)

    @cached_property
    def disruption_cost(self) -> float:
        """How much its pods mind a restart: about one for each."""
        return sum(map(disruption_cost, self.movable))

    @property
    def is_empty(self) -> bool:
        return not any(pod.movable and disruption_cost(pod) for pod in self.pods)


def disruption_cost(pod: Pod) -> float:
    """Karpenter's scale, from the pod's deletion cost and priority. Zero for a pod that does not count."""
    try:
        deletion_cost = int(pod.metadata.annotations.get(DELETION_COST, 0)) / 2**27
    except (ValueError, OverflowError):
        deletion_cost = 0.0
    return max(0.0, min(10.0, 1 + deletion_cost + (pod.spec.priority or 0) / 2**25))


class Survey:
    def __init__(self, snapshot: Snapshot, now: float, settings: Settings, known: Circumstances) -> None:
        self.snapshot = snapshot
        self.now = now
        self.settings = settings
        self.known = known
        self.pdbs = Pdbs(snapshot)
        self.moves: list[Move] = []
        self.stays: dict[str, Stay] = {}
        """The first reason that a node is given stands."""
        self.unwanted: set[str] = set()
        """The claims that pods should be steered away from."""
        self.eligible: Counter[Reason] = Counter()
        self.closed = {name for name, claim in snapshot.claims.items() if MOVE in claim.annotations}
        """Nodes and claims that a move has a use for, so that no other may take them or their room."""
        self._policies = {name: policy_of(pool, settings) for name, pool in snapshot.pools.items()}
        self._usages = usage_by_pool(snapshot, now)
        self._allowances: dict[tuple[str, Reason], Allowance] = {}
        self._taken: Counter[str] = Counter()
        self._pool_sizes = Counter(
            claim.pool_name
            for claim in snapshot.claims.values()
            if not claim.deleting and claim.name not in self.closed and claim.is_true(INITIALIZED)
        )
        self._candidates = [
            candidate for _, claim in sorted(snapshot.claims.items()) if (candidate := self._candidate(claim))
        ]

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for candidate in self._candidates if candidate.name not in self.closed]

    @cached_property
    def outlook(self) -> Outlook:
        return outlook_of(self.snapshot, self.now, self.settings)

    @cached_property
    def prices(self) -> NodePrices:
        return NodePrices(self.snapshot, self.settings)

    @cached_property
    def drifts(self) -> Mapping[str, Drift]:
        if self.known.drifts is not None:
            return self.known.drifts
        waiting: dict[str | None, list[Pod]] = {}
        for pod in self.snapshot.unbound_pods:
            waiting.setdefault(target_node(pod), []).append(pod)
        found = {}
        for name, claim in self.snapshot.claims.items():
            stated = claim.condition(DRIFTED)
            if stated is not None and stated.status == "True":
                found[name] = Drift(stated.reason, stated.message)
            elif drift := drift_of(claim, self.snapshot, self.now) or crowding_of(
                claim, waiting.get(claim.status.node_name, ()), self.snapshot, self.now
            ):
                found[name] = drift
        return found

    @cached_property
    def trials(self) -> dict[str, list[Trial]]:
        """The replacements that are on trial, by pool."""
        by_pool: dict[str, list[Trial]] = {}
        for trial in trials_of(self.snapshot, self.drifts, self.now, self.settings):
            by_pool.setdefault(trial.claim.pool_name, []).append(trial)
        return by_pool

    @cached_property
    def doomed(self) -> set[str]:
        """Claims that are about to be replaced. A pod that moved onto one would restart twice."""
        return {
            candidate.name
            for candidate in self._candidates
            if expires_at(candidate.claim) <= self.now
            or (candidate.name in self.drifts and self.allowance(candidate.pool, Reason.DRIFTED).at_once)
        }

    def rehearsal(self, *, closed: Collection[str] = ()) -> Rehearsal:
        outlook, unwanted = self.outlook, self.unwanted if self.settings.disruption.nudge_pods else ()
        return Rehearsal(
            snapshot=outlook.real,
            now=self.now,
            settings=self.settings,
            closed={*self.closed, *self.doomed, *closed},
            unwanted=frozenset(unwanted),
            virtual=outlook.virtual,
        )

    def allowance(self, pool: NodePool, reason: Reason) -> Allowance:
        key = (pool.name, reason.budgeted_as)
        if key not in self._allowances:
            self._allowances[key] = allowance_of(
                pool, self._usages[pool.name], reason, self.now, self.settings
            )
        return self._allowances[key]

    def free_turns(self, pool: NodePool, reason: Reason) -> int:
        """How many more of the pool's nodes could start to go now. Only empty nodes jump the queue."""
        allowance = self.allowance(pool, reason)
        queued = 0 if reason is Reason.EMPTY else allowance.usage.queued
        return max(0, allowance.nodes - queued - self._taken[pool.name])

    def spare_nodes(self, pool: NodePool) -> float:
        """How many nodes the pool has above its minimum."""
        least = self._policies[pool.name].min_nodes
        return self._pool_sizes[pool.name] - least if least else math.inf

    def keep(self, candidates: Iterable[Candidate], stay: Stay) -> None:
        for candidate in candidates:
            self.stays.setdefault(candidate.name, stay)

    def passes(self, candidate: Candidate, stay: Stay | None) -> bool:
        """Records the reason, if there is one."""
        if stay is not None:
            self.stays.setdefault(candidate.name, stay)
        return stay is None

    def add(self, move: Move) -> None:
        self.moves.append(move)
        self.closed.update(claim.name for claim in move.claims)
        self._taken.update(claim.pool_name for claim in move.claims if not move.forced)
        self._pool_sizes.subtract(claim.pool_name for claim in move.claims)
        self._pool_sizes.update(node.pool for node in move.new_nodes)
        for name in move.on_nodes:
            claim = self.snapshot.claim_of(self.snapshot.nodes[name])
            self.closed.add(claim.name if claim else name)
            if claim is not None:
                self.stays[claim.name] = Stay(Cause.EXPECTING_PODS, "it takes pods from nodes that are to go")

    def node_stay(self, candidate: Candidate) -> Stay | None:
        """What keeps the node from every voluntary disruption."""
        if candidate.policy.problems:
            return invalid_settings(candidate.pool, candidate.policy)
        if stay := blockers.node_blocker(candidate.node, self.settings):
            return stay
        pause = read(candidate.claim, BACK_OFF, Pause)
        until = max(pause.until if pause else 0, self.known.backing_off.get(candidate.name, 0))
        if until > self.now:
            message = (
                f"its last move was rolled back, and is not tried again before {format_timestamp(until)}"
            )
            return Stay(Cause.BACKING_OFF, message, until=until)
        return self.known.known_stays.get(candidate.name)

    def pod_stay(self, candidate: Candidate) -> Stay | None:
        return blockers.pod_blocker(candidate.pods, self.pdbs, self.snapshot, self.now, self.settings)

    def timing_stay(self, candidate: Candidate) -> Stay | None:
        """What `consolidateAfter` says."""
        pool, blocker = candidate.pool, f"NodePool/{candidate.pool.name}"
        if pool.is_static:
            return Stay(Cause.POLICY, f"its pool is static, with {pool.spec.replicas} replicas", blocker)
        if candidate.policy.consolidate_after == math.inf:
            return Stay(Cause.POLICY, "its pool's consolidateAfter is Never", blocker)
        event = self.known.pod_events.get(candidate.node.name, 0.0)
        due = consolidatable_at(candidate.claim, candidate.policy, event)
        if due <= self.now:
            return None
        message = f"its pods have changed within consolidateAfter ({pool.spec.disruption.consolidate_after})"
        return Stay(Cause.CONSOLIDATE_AFTER, message, blocker, due)

    def expectation_stay(self, candidate: Candidate) -> Stay | None:
        """Ask this last, since the first answer takes a plan for the pending pods."""
        return blockers.EXPECTING_PODS if candidate.node.name in self.outlook.nominated else None

    def min_nodes_stay(self, pool: NodePool) -> Stay:
        message = f"its pool keeps a minimum of {self._policies[pool.name].min_nodes} nodes"
        return Stay(Cause.MIN_NODES, message, f"NodePool/{pool.name}")

    def _candidate(self, claim: NodeClaim) -> Candidate | None:
        snapshot = self.snapshot
        node, pool = snapshot.node_of(claim), snapshot.pools.get(claim.pool_name)
        stay = blockers.state_blocker(claim, node, snapshot, self.now)
        if stay is None and node is not None and node.name in self.known.nominated:
            stay = blockers.EXPECTING_PODS
        if stay is not None:
            self.stays[claim.name] = stay
        if stay is not None or node is None or pool is None:
            return None
        return Candidate(claim, node, pool, self._policies[pool.name], snapshot.pods_on(node))
