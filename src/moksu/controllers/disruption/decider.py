"""Decides which moves to begin. It sleeps until the cluster changes or a time that matters comes."""

import asyncio
import math
import time
from collections.abc import Callable, Container, Sequence
from functools import partial

from moksu.api.nodeclaim import DRIFTED
from moksu.api.settings import Settings
from moksu.controllers.concurrency import run_all
from moksu.controllers.context import Context
from moksu.controllers.disruption import marks, metrics
from moksu.controllers.disruption.backfires import Backfires
from moksu.controllers.disruption.nudging import mark_pods, taint_unwanted
from moksu.controllers.disruption.observations import Observations
from moksu.controllers.disruption.pool_status import update_pools
from moksu.controllers.disruption.reports import Reporter
from moksu.controllers.disruption.search_timing import SearchTiming
from moksu.kube.queue import Passes, wait_for
from moksu.planning.disruption.planner import Circumstances, plan_disruption
from moksu.planning.model.decisions import Cause, DisruptionPlan, Move, Reason, Stay
from moksu.planning.model.records import BACK_OFF, DRIFT_PAUSED, MoveRecord, Pause, read
from moksu.planning.snapshot import Snapshot

_OFFERINGS_SECONDS = 60.0
_RETRY_SECONDS = 10.0


class Decider:
    def __init__(self, context: Context, seen: Observations, wake_mover: Callable[[], None]) -> None:
        self._context = context
        self._seen = seen
        self._wake_mover = wake_mover
        self._timing = SearchTiming(context, seen)
        self._reporter = Reporter(context)
        self._backfires = Backfires(context)
        self._next_look = 0.0
        self._next_search = math.inf
        """When something that the last search waited for ends."""
        self._next_ripe = math.inf
        self._patient_until = math.inf
        self._round = 0
        self._unsearched: set[str] | None = None
        """In a large cluster, the claims that no search has reached since the last one that found a move."""
        self._no_room: dict[str, Stay] = {}

    async def run(self) -> None:
        clock, passes = self._context.clock, Passes("disruption")
        while True:
            wake_at = min(self._next_look, self._next_search, self._next_ripe, self._timing.due_at)
            changed = await wait_for(
                self._seen.changed, min(max(wake_at - clock.now(), 0), _OFFERINGS_SECONDS)
            )
            self._timing.check_offerings()
            if self._context.load.eased.is_set():
                self._context.load.eased.clear()
                self._timing.note(promising=True)
            if not changed and clock.now() < wake_at:
                continue
            # Changes come in bursts, and a look at a large cluster is not free.
            await asyncio.sleep(1 + len(self._context.cache.claims) / 1000)
            self._seen.changed.clear()
            with passes.attempt():
                await self._decide()
            if passes.failed:
                self._next_look = clock.now() + _RETRY_SECONDS

    async def _decide(self) -> None:
        context, now = self._context, self._context.clock.now()
        dry_run = context.settings.core.dry_run
        if now >= self._next_search:
            self._next_search = math.inf
            self._timing.note(promising=True)
        if now >= self._next_ripe:
            self._next_ripe = math.inf
            self._timing.note(promising=False)
        await self._backfires.record()
        trials_change = math.inf if dry_run else await update_pools(context, context.snapshot(), self._seen)
        if search := now >= self._timing.due_at:
            self._timing.searching()
        snapshot, started = context.snapshot(), time.perf_counter()
        resting = _resting_pools(snapshot, context.clock.now())
        known = self._circumstances(snapshot, search, resting)
        plan = await context.clock.offload(
            partial(
                plan_disruption, snapshot, now, context.settings, known, search=search, first_only=not dry_run
            )
        )
        labels = ("underutilized", "multi") if search else ("empty", "empty")
        metrics.EVALUATION_SECONDS.labels(*labels).observe(time.perf_counter() - started)
        self._reporter.planned(plan, snapshot, searched=search)
        nominations = (context.nominated_until.get(name, 0) for name in known.nominated)
        look_again_at = min([trials_change, *nominations])
        self._next_look = min(plan.next_look, look_again_at, *resting.values())
        self._remember(plan, search, look_again_at)
        if dry_run:
            self._reporter.would_begin(plan, complete=search and not _is_scaling_up(plan))
            return
        # The taints come first, since the moves were rehearsed with them.
        await taint_unwanted(context, plan.unwanted)
        if plan.moves:
            await self._begin(plan.moves, snapshot)
        if search:
            await mark_pods(context)

    def _circumstances(self, snapshot: Snapshot, search: bool, resting: Container[str]) -> Circumstances:
        context, seen, now = self._context, self._seen, self._context.clock.now()
        paused = [name for name, pool in snapshot.pools.items() if pool.is_true(DRIFT_PAUSED)]
        return Circumstances(
            nominated={name for name, until in context.nominated_until.items() if until > now},
            pod_events=dict(seen.pod_events),
            drifts=dict(seen.drifts),
            retrying_pools=[name for name in paused if name not in resting],
            known_stays={} if search else self._no_room,
            patient=now < self._patient_until,
            round=self._round,
        )

    def _remember(self, plan: DisruptionPlan, searched: bool, look_again_at: float) -> None:
        now = self._context.clock.now()
        self._no_room = {name: stay for name, stay in plan.stays.items() if stay.cause is Cause.NO_ROOM}
        if not searched:
            return
        ripening = [stay.until or 0 for stay in plan.stays.values() if stay.cause is Cause.CONSOLIDATE_AFTER]
        waits = [stay.until or 0 for stay in plan.stays.values() if stay.cause is Cause.GENTLER_PLAN]
        if not _is_scaling_up(plan):
            self._patient_until = min(self._patient_until, *waits) if waits else math.inf
        self._timing.searched(max(ripening, default=0))
        self._next_search = min(
            plan.next_search, self._patient_until if self._patient_until > now else math.inf
        )
        self._next_ripe = min([look_again_at, *ripening])
        left = {name for name, stay in plan.stays.items() if stay.cause is Cause.NOT_SEARCHED}
        if plan.moves and not self._context.settings.core.dry_run:
            self._round, self._unsearched = 0, None
            self._timing.note(promising=True)
            return
        self._round += 1
        progressed = self._unsearched is None or not self._unsearched <= left
        self._unsearched = (
            (left if self._unsearched is None else self._unsearched & left) if progressed else None
        )
        if self._unsearched:
            self._timing.note(promising=False)
        else:
            self._unsearched = None

    async def _begin(self, moves: Sequence[Move], planned_from: Snapshot) -> None:
        """Every move without pods, and the first with. The others are planned afresh from what that leaves."""
        context = self._context
        simple = [move for move in moves if not (move.on_nodes or move.new_nodes)]
        await run_all(partial(self._begin_one, move) for move in simple)
        if move := next((each for each in moves if each.on_nodes or each.new_nodes), None):
            async with context.buying:
                if not (
                    move.new_nodes
                    and _room_may_have_shrunk(planned_from, context.snapshot(), context.settings)
                ):
                    await self._begin_one(move)
                    if move.reason is Reason.UNDERUTILIZED:
                        self._backfires.watch(move, planned_from)
        self._seen.changed.set()

    async def _begin_one(self, move: Move) -> None:
        context, now = self._context, self._context.clock.now()
        current = [context.cache.claims.get(claim.name) for claim in move.claims]
        if any(claim is None or claim.deleting for claim in current):
            return
        record = MoveRecord(
            id=f"{move.claims[0].name}-{int(now)}",
            reason=move.reason,
            started=now,
            nodes=len(move.claims),
            launches=len(move.new_nodes),
            pods=len(move.pods),
            saving=round(move.saving, 6),
            forced=move.forced,
            leads_on=move.leads_on,
        )
        self._seen.starting.add(record.id)
        try:
            if await marks.begin(context, move, record):
                self._reporter.begun(move, record)
                self._backfires.follow_leads(move, record.id)
        finally:
            self._seen.starting.discard(record.id)
            self._wake_mover()


def _resting_pools(snapshot: Snapshot, now: float) -> dict[str, float]:
    """By pool, when the last back-off of its drifted nodes ends. Paused drift tries no other node before then."""
    ends: dict[str, float] = {}
    for claim in snapshot.claims.values():
        pause = read(claim, BACK_OFF, Pause)
        if pause is not None and pause.until > ends.get(claim.pool_name, now) and claim.is_true(DRIFTED):
            ends[claim.pool_name] = pause.until
    return ends


def _is_scaling_up(plan: DisruptionPlan) -> bool:
    """Such a plan has not looked for savings."""
    return any(stay.cause is Cause.SCALING_UP for stay in plan.stays.values())


def _room_may_have_shrunk(before: Snapshot, after: Snapshot, settings: Settings) -> bool:
    """A search is too slow to hold `context.buying` through, so another buyer may have used a limit meanwhile."""
    if any(
        name not in before.pools or before.pools[name].spec != pool.spec for name, pool in after.pools.items()
    ):
        return True
    everywhere = settings.planning.has_cluster_limit
    bought = {claim.pool_name for name, claim in after.claims.items() if name not in before.claims}
    return any(everywhere or (name in after.pools and after.pools[name].spec.limits) for name in bought)
