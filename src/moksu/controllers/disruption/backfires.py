"""Notices when a consolidation did not go as planned, so that a node was bought in vain or after all.

kube-scheduler may place pods otherwise than was rehearsed. The same plan would then be found, and fail, for ever.
So would one that buys a node at a loss for later moves which never come. The price of either node is added to
what the pool's next plan must save.
"""

import logging
import math
from dataclasses import dataclass
from functools import partial

from moksu.api.nodeclaim import NodeClaim
from moksu.controllers.context import Context
from moksu.kube.patches import set_annotations
from moksu.planning.model.buffers import is_buffer
from moksu.planning.model.decisions import Move
from moksu.planning.model.planned_pods import planned_pods, workload_of
from moksu.planning.model.records import (
    REPLACEMENT,
    SURCHARGES,
    Surcharge,
    encode,
    movable_pods,
    replacement_of,
    surcharges_of,
)
from moksu.planning.snapshot import Snapshot

log = logging.getLogger(__name__)

# A stranded pod has its node launched this soon after the last drain ends.
_AFTERMATH_SECONDS = 60.0
_MOST_SURCHARGES = 20


@dataclass
class _Watched:
    claims: frozenset[str]
    pools: frozenset[str]
    workloads: frozenset[str]
    cluster_pods: int
    saving_left: float
    drained_at: float = -math.inf
    """When one of its nodes last went."""


@dataclass(frozen=True)
class _Lead:
    """A move that bought a node for the pods of later moves."""

    pools: frozenset[str]
    cluster_pods: int


class Backfires:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._watched: list[_Watched] = []
        self._leads: dict[str, _Lead] = {}
        """By move, those whose node no later move has used yet."""
        self._surcharges: list[tuple[str, Surcharge]] = []
        context.cache.claims.subscribe(self._claim_changed)

    def watch(self, move: Move, snapshot: Snapshot) -> None:
        """A node that is in a new move has left its earlier one."""
        names, now = frozenset(claim.name for claim in move.claims), self._context.clock.now()
        self._watched = [
            each
            for each in self._watched
            if each.claims.isdisjoint(names)
            and (now < each.drained_at + _AFTERMATH_SECONDS or not each.claims.isdisjoint(snapshot.claims))
        ]
        pools = frozenset(claim.pool_name for claim in move.claims)
        workloads = frozenset(pod.workload for pod in move.pods)
        self._watched.append(_Watched(names, pools, workloads, movable_pods(snapshot), move.saving))

    def follow_leads(self, move: Move, move_id: str) -> None:
        """Call it for every move that begins."""
        if not (self._leads or move.leads_on):
            return
        snapshot, going = self._context.snapshot(), {claim.name for claim in move.claims}
        waiting, self._leads = self._leads, {}
        for claim in snapshot.claims.values():
            bought = replacement_of(claim)
            if bought is None or (lead := waiting.get(bought.move)) is None:
                continue
            if claim.name not in going:
                if move.saving <= 0 or claim.status.node_name not in move.on_nodes:
                    self._leads[bought.move] = lead
            elif not move.reason.traits.necessary and movable_pods(snapshot) == lead.cluster_pods:
                self._surcharge(lead.pools, lead.cluster_pods, claim, snapshot.price_of(claim) or 0.0)
        if move.leads_on:
            pools = frozenset(claim.pool_name for claim in move.claims)
            self._leads[move_id] = _Lead(pools, movable_pods(snapshot))

    async def record(self) -> None:
        """Writes the new surcharges on their pools, where plans read them."""
        context = self._context
        while self._surcharges:
            pool_name, surcharge = self._surcharges[0]
            if pool := context.cache.pools.get(pool_name):
                standing = surcharges_of(pool, context.snapshot(), context.clock.now())
                text = encode([*standing[-_MOST_SURCHARGES:], surcharge])
                await context.client.update(pool, partial(set_annotations, annotations={SURCHARGES: text}))
            del self._surcharges[0]

    def _claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if old is not None and new is None:
            for each in self._watched:
                if old.name in each.claims:
                    each.drained_at = self._context.clock.now()
        elif new and new.provider_id and not (old and old.provider_id) and REPLACEMENT not in new.annotations:
            workloads = set(map(workload_of, planned_pods(new)))
            # A moved pod may also take the room of a buffer, which then needs the node.
            for_buffer = any(map(is_buffer, workloads))
            culprits = (
                each
                for each in self._watched
                if (for_buffer or each.workloads & workloads) and self._is_draining(each)
            )
            if culprit := next(culprits, None):
                self._charge(culprit, new)

    def _is_draining(self, move: _Watched) -> bool:
        claims = filter(None, map(self._context.cache.claims.get, move.claims))
        recent = self._context.clock.now() < move.drained_at + _AFTERMATH_SECONDS
        return recent or any(claim.deleting for claim in claims)

    def _charge(self, move: _Watched, bought: NodeClaim) -> None:
        snapshot = self._context.snapshot()
        hourly = min(snapshot.price_of(bought) or 0.0, move.saving_left)
        # With more pods than before, or pods that come and go, the node may have been needed anyway.
        if hourly > 0 and movable_pods(snapshot) <= move.cluster_pods and not snapshot.load.churning:
            move.saving_left -= hourly
            self._surcharge(move.pools, move.cluster_pods, bought, hourly)

    def _surcharge(self, pools: frozenset[str], cluster_pods: int, bought: NodeClaim, hourly: float) -> None:
        surcharge = Surcharge(hourly=hourly, cluster_pods=cluster_pods, since=self._context.clock.now())
        self._surcharges += [(name, surcharge) for name in sorted(pools)]
        details = {"claim": bought.name, "pools": sorted(pools), "hourlyPrice": hourly}
        log.warning(
            "a consolidation cost a node that it did not save, so the next plan must save more", extra=details
        )
