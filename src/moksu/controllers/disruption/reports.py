"""Turns disruption's decisions into events, logs and metrics."""

import logging
from collections import defaultdict
from itertools import islice

from moksu.api.labels import DO_NOT_DISRUPT
from moksu.api.pod import Pod
from moksu.api.timestamps import format_timestamp
from moksu.controllers.claims import describe
from moksu.controllers.context import Context
from moksu.controllers.disruption import metrics
from moksu.planning.model.budgets import allowance_of, usage_by_pool
from moksu.planning.model.decisions import BLOCKING, BUDGET_REASONS, Cause, DisruptionPlan, Move, Reason, Stay
from moksu.planning.model.pod_protection import protected_seconds
from moksu.planning.model.records import MoveRecord
from moksu.planning.snapshot import Snapshot

log = logging.getLogger(__name__)

# Events last an hour. The cap keeps a large cluster's reasons from crowding out its decisions.
_REPEAT_SECONDS = 3000.0
_NODES_PER_PASS = 100
_UNCONSOLIDATABLE = frozenset(
    {
        Cause.POLICY,
        Cause.MIN_NODES,
        Cause.COMMITTED,
        Cause.UNKNOWN_PRICE,
        Cause.SPOT_TO_SPOT,
        Cause.SAVING_TOO_SMALL,
        Cause.NO_CHEAPER_FLEET,
    }
)
_REPORTED = BLOCKING | _UNCONSOLIDATABLE | {Cause.NO_ROOM}


class Reporter:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._told: dict[str, tuple[Cause, str, float]] = {}
        self._would_move: set[frozenset[str]] = set()
        self._sends_events = not context.settings.core.dry_run
        context.cache.pods.subscribe(self._pod_changed)

    def begun(self, move: Move, record: MoveRecord) -> None:
        events = self._context.events
        metrics.DECISIONS.labels(*metrics.decision_labels(record)).inc()
        log.info("began a move", extra={"move": record.id, **_fields(move)})
        message = f"{move.reason}: {move.summary} ({', '.join(claim.name for claim in move.claims)})"
        # One event a decision, so that a timeline can add their savings up.
        if pool := self._context.cache.pools.get(move.claims[0].pool_name):
            events.normal(pool, "DisruptionDecided", message)
            if move.reason is Reason.UNDERUTILIZED:
                events.normal(pool, "ConsolidationApproved", move.summary)
        for claim in move.claims if move.reason is Reason.UNDERUTILIZED else ():
            events.normal(claim, "ConsolidationCandidate", f"Part of a plan to {move.summary}")

    def would_begin(self, plan: DisruptionPlan, *, complete: bool) -> None:
        """For a dry run. A move is logged once for as long as it is planned."""
        planned = {frozenset(claim.name for claim in move.claims): move for move in plan.moves}
        for names, move in planned.items():
            if names not in self._would_move:
                log.info("dry run: would begin a move", extra=_fields(move))
        claims = self._context.cache.claims
        earlier = () if complete else [names for names in self._would_move if all(map(claims.get, names))]
        self._would_move = {*planned, *earlier}

    def planned(self, plan: DisruptionPlan, snapshot: Snapshot, *, searched: bool) -> None:
        for reason, nodes in plan.eligible.items():
            metrics.ELIGIBLE.labels(reason.lower()).set(nodes)
        self._export_budgets(snapshot)
        if searched:
            self._export_savings(plan, snapshot)
            if any(stay.cause is Cause.NOT_SEARCHED for stay in plan.stays.values()) and not plan.moves:
                metrics.PARTIAL_SEARCHES.inc()
        if self._sends_events:
            self._told = {name: told for name, told in self._told.items() if name in snapshot.claims}
            news = ((name, stay) for name, stay in plan.stays.items() if self._is_news(name, stay))
            for name, stay in list(islice(news, _NODES_PER_PASS)):
                self._tell(snapshot, name, stay)

    def _is_news(self, name: str, stay: Stay) -> bool:
        if stay.cause not in _REPORTED:
            return False
        cause, blocker, when = self._told.get(name, (None, "", 0.0))
        return (cause, blocker) != (
            stay.cause,
            stay.blocker,
        ) or self._context.clock.now() >= when + _REPEAT_SECONDS

    def _tell(self, snapshot: Snapshot, name: str, stay: Stay) -> None:
        events, claim = self._context.events, snapshot.claims[name]
        self._told[name] = (stay.cause, stay.blocker, self._context.clock.now())
        reason = "Unconsolidatable" if stay.cause in _UNCONSOLIDATABLE else "DisruptionBlocked"
        for each in filter(None, (claim, snapshot.node_of(claim))):
            events.normal(each, reason, f"The node stays, since {stay.message}")
        if stay.cause is Cause.SAVING_TOO_SMALL:
            events.normal(claim, "ConsolidationRejected", stay.message)
        elif stay.cause is Cause.BUDGET and (pool := snapshot.pools.get(claim.pool_name)):
            events.normal(pool, "DisruptionBlocked", f"Nodes wait, since {stay.message}")
        elif stay.until and (pod := self._context.cache.pods.get(stay.blocker.removeprefix("Pod/"))):
            events.normal(pod, "DoNotDisruptUntil", f"Not disruptable until {format_timestamp(stay.until)}")

    def _export_budgets(self, snapshot: Snapshot) -> None:
        now, settings = self._context.clock.now(), self._context.settings
        usages = usage_by_pool(snapshot, now)
        metrics.ALLOWED.clear()
        for name, pool in snapshot.pools.items():
            for reason in BUDGET_REASONS:
                metrics.ALLOWED.labels(name, reason).set(
                    allowance_of(pool, usages[name], reason, now, settings).nodes
                )

    def _export_savings(self, plan: DisruptionPlan, snapshot: Snapshot) -> None:
        metrics.PLANNED_SAVINGS.set(plan.saving)
        for gauge in (metrics.LOWER_BOUND, metrics.LOWER_BOUND_GAP):
            gauge.clear()
        prices: dict[str, float] = defaultdict(float)
        for claim in snapshot.claims.values():
            prices[claim.pool_name] += 0.0 if claim.deleting else snapshot.price_of(claim) or 0.0
        for name, bound in plan.lower_bounds.items():
            metrics.LOWER_BOUND.labels(name).set(bound)
            if bound > 0:
                metrics.LOWER_BOUND_GAP.labels(name).set(max(0.0, prices[name] / bound - 1))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None or not self._sends_events or (value := new.annotations.get(DO_NOT_DISRUPT)) is None:
            return
        if (old is None or old.annotations.get(DO_NOT_DISRUPT) != value) and protected_seconds(new) is None:
            message = (
                f"{DO_NOT_DISRUPT} is ignored, as {value[:64]!r} is neither true nor a duration like 90m"
            )
            self._context.events.warning(new, "InvalidDoNotDisruptAnnotation", message)


def _fields(move: Move) -> dict[str, object]:
    return {
        "reason": str(move.reason),
        "claims": [claim.name for claim in move.claims],
        "replacements": [describe(node) for node in move.new_nodes],
        "podsMoved": len(move.pods),
        "hourlySaving": round(move.saving, 6),
    }
