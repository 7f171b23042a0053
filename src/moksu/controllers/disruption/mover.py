"""Carries out the moves that the cluster's annotations describe, and clears up after those that ended.

It keeps nothing that it needs in memory, so a new process continues a move, or rolls it back, exactly
as the old one would have. It alone taints and deletes, a pass at a time, which is what keeps budgets.
"""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Sequence
from functools import partial

import msgspec

from moksu.api.core import DISRUPTED, Node
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.nodeclaim import INITIALIZED, NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.resources import NODES, PDBS, PODS
from moksu.controllers.claims import delete_claim
from moksu.controllers.concurrency import run_all
from moksu.controllers.context import Context
from moksu.controllers.disruption import marks, metrics
from moksu.controllers.disruption.forceful import expire
from moksu.controllers.disruption.observations import Observations
from moksu.controllers.disruption.tidying import has_marks, tidy
from moksu.kube.patches import set_annotations
from moksu.kube.queue import WorkQueue
from moksu.planning.disruption.steps import (
    MoveActions,
    Objection,
    Ongoing,
    Stepper,
    last_objection,
    ongoing_moves,
    with_fresh,
)
from moksu.planning.model.budgets import recent_disruptions
from moksu.planning.model.policy import policy_of
from moksu.planning.model.records import (
    BACK_OFF,
    RECENT_DISRUPTIONS,
    MoveRecord,
    Pause,
    encode,
    next_pause,
    read,
)

log = logging.getLogger(__name__)

_KEY = "moves"
_RECHECK_SECONDS = 10.0
_STALL_SECONDS = 600.0


class Mover:
    def __init__(self, context: Context, seen: Observations) -> None:
        self._context = context
        self._seen = seen
        self._queue = WorkQueue("disruption.moves", self._pass, workers=1, longest_retry=5)
        self._busy = False
        self._progress: dict[str, tuple[int, float]] = {}
        """By move: the nodes that it has left, and since when."""
        self._running_since = context.clock.now()
        seen.on_forgiving = self.wake
        cache = context.cache
        cache.claims.subscribe(self._changed)
        cache.nodes.subscribe(self._changed)
        cache.pools.subscribe(self._changed)
        cache.store(PDBS).subscribe(self._changed)

    async def run(self) -> None:
        await self._queue.run()

    def wake(self) -> None:
        self._queue.add(_KEY, 0.05 + len(self._context.cache.claims) / 5000)

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if self._busy or (new is not None and has_marks(new)):
            self.wake()

    async def _pass(self, _: str) -> float | None:
        context = self._context
        snapshot, now, starting = context.snapshot(), context.clock.now(), set(self._seen.starting)
        moves = [each for each in ongoing_moves(snapshot) if each.record.id not in starting]
        self._note_progress(moves, now)
        stepper = Stepper(snapshot, now, context.settings, self._seen.drifts)
        steps = [(move, stepper.step(move)) for move in moves if move.remaining]
        forgiven, self._seen.forgiven = self._seen.forgiven, set()
        chores = tidy(context, snapshot, starting, forgiven)
        await run_all(chores)
        await run_all(partial(self._advance, move, step) for move, step in steps)
        self._busy = bool(moves or chores)
        if not self._busy:
            return None
        soonest = min((step.look_again_at for _, step in steps), default=math.inf)
        return min(_RECHECK_SECONDS, soonest - context.clock.now())

    def _note_progress(self, moves: Sequence[Ongoing], now: float) -> None:
        before, self._progress = self._progress, {}
        for move in moves:
            left, since = before.get(move.record.id, (-1, now))
            moving = left != len(move.remaining) or not move.replacements_ready
            self._progress[move.record.id] = (len(move.remaining), now if moving else since)

    async def _advance(self, move: Ongoing, step: MoveActions) -> None:
        context, record = self._context, move.record
        objection = step.objection
        if objection is None:
            await run_all(partial(marks.take, context, claim, record) for claim in step.taint)
            for claim in move.starting_replacements:
                context.events.normal(
                    claim, "DisruptionWaitingReadiness", "Waiting on readiness to continue disruption"
                )
            if step.delete and not record.forced:
                objection = await self._last_check(move, step.delete)
            if step.delete and objection is None:
                await self._delete(move, step.delete)
                return
        if context.clock.now() >= self._progress[record.id][1] + _STALL_SECONDS:
            cause = objection.message if objection else "its turn did not come"
            await self._roll_back(move, Objection(f"it has stalled: {cause}", passing=True))
        elif objection is not None and not objection.passing:
            await self._roll_back(move, objection)

    async def _last_check(self, move: Ongoing, claims: Sequence[NodeClaim]) -> Objection | None:
        context = self._context
        readings = await asyncio.gather(*(self._read(claim) for claim in claims), return_exceptions=True)
        fresh = [each for each in readings if isinstance(each, tuple)]
        if len(fresh) < len(claims):
            return Objection("its nodes could not be read again", passing=True)
        snapshot = with_fresh(context.snapshot(), fresh)
        check = partial(last_objection, move, claims, snapshot, context.clock.now(), context.settings)
        return await context.clock.offload(check)

    async def _read(self, claim: NodeClaim) -> tuple[Node, list[Pod]] | None:
        """From the API server itself. None unless the node is there and still tainted."""
        client, name = self._context.client, claim.status.node_name
        node = await client.get(NODES, name)
        if node is None or not node.has_taint(DISRUPTED):
            return None
        return node, await client.list(PODS, fields=f"spec.nodeName={name}")

    async def _delete(self, move: Ongoing, claims: Sequence[NodeClaim]) -> None:
        record = move.record
        if not record.forced:
            for pool_name, nodes in Counter(claim.pool_name for claim in claims).items():
                await self._count_against_hour(pool_name, nodes)
        done = await marks.all_succeed([partial(self._terminate, claim, record) for claim in claims])
        if done and len(claims) == len(move.remaining):
            metrics.SAVINGS.labels(record.reason.lower()).inc(max(record.saving, 0))
        if record.reason.traits.tests_replacements and record.launches:
            self._seen.rollout_went_on({claim.pool_name for claim in move.claims})

    async def _terminate(self, claim: NodeClaim, record: MoveRecord) -> None:
        context = self._context
        node = context.cache.node_of(claim)
        await (
            expire(context, claim)
            if record.forced
            else delete_claim(context, claim, reason=record.reason.lower())
        )
        for each in filter(None, (claim, node)):
            context.events.normal(
                each, "DisruptionTerminating", f"Disrupting {type(each).__name__}: {record.reason}"
            )

    async def _count_against_hour(self, pool_name: str, nodes: int) -> None:
        """Before the deletion, so that a crash can only count too many."""
        context = self._context
        pool, now = context.cache.pools.get(pool_name), context.clock.now()
        if pool is None or policy_of(pool, context.settings).nodes_per_hour is None:
            return

        def recorded(current: NodePool) -> Json | None:
            moments = [*recent_disruptions(current, now), *[math.ceil(now)] * nodes]
            return set_annotations(current, {RECENT_DISRUPTIONS: msgspec.json.encode(moments).decode()})

        await context.client.update(pool, recorded)

    async def _back_off(self, claim: NodeClaim, now: float) -> None:
        pause = next_pause(read(claim, BACK_OFF, Pause), now)
        await marks.annotate(self._context, claim, {BACK_OFF: encode(pause)})

    async def _roll_back(self, move: Ongoing, objection: Objection) -> None:
        context, record, seen = self._context, move.record, self._seen
        now, names = context.clock.now(), [claim.name for claim in move.remaining]
        # A move that a killed process left half written is no fault of its nodes or their pool.
        blameless = record.started < self._running_since and len(move.replacements) < record.launches
        if not blameless and not (objection.overtaken and record.reason.traits.necessary):
            await run_all(partial(self._back_off, claim, now) for claim in move.remaining)
            if objection.launch_failed and record.reason.traits.tests_replacements:
                seen.rollout_failed({claim.pool_name for claim in move.claims}, objection.message)
        draining = len(move.remaining) < len(move.claims)
        # Where the nodes still have to go, the next move uses the replacements that have booted.
        still_needed = record.reason.traits.necessary and (
            objection.overtaken or objection.passing or objection.launch_failed
        )
        for claim in move.replacements:
            useful = draining or (
                still_needed and claim.is_true(INITIALIZED) and not _is_static(context, claim)
            )
            if not useful and not any(pod.movable for pod in marks.pods_of(context, claim.name)):
                await delete_claim(context, claim, reason="rolled_back")
        await run_all(partial(marks.undo, context, claim) for claim in move.remaining)
        metrics.FAILURES.labels(*metrics.decision_labels(record)).inc()
        message = f"{record.reason}: leaving {', '.join(names)} in place, since {objection.message}"
        for pool_name in sorted({claim.pool_name for claim in move.claims}):
            if pool := context.cache.pools.get(pool_name):
                context.events.warning(pool, "DisruptionCancelled", message)
        log.warning(
            "rolled a move back", extra={"move": record.id, "claims": names, "reason": objection.message}
        )
        seen.changed.set()


def _is_static(context: Context, claim: NodeClaim) -> bool:
    pool = context.cache.pools.get(claim.pool_name)
    return pool is not None and pool.is_static
