"""Keeps each claim's Drifted and Consolidatable conditions, and its `lastPodEventTime`."""

import asyncio
import math
from collections.abc import Iterable
from typing import Any

from moksu.api.core import Node
from moksu.api.meta import Condition
from moksu.api.nodeclaim import CONSOLIDATABLE, DRIFTED, LAUNCHED, NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.timestamps import format_timestamp
from moksu.controllers.context import Context
from moksu.controllers.disruption.observations import Observations
from moksu.kube import conditions
from moksu.kube.queue import WorkQueue
from moksu.kube.store import Index
from moksu.planning.model.deletion_costs import NUDGED
from moksu.planning.model.drift import DAEMON_PATIENCE, Drift, crowding_of, drift_of, target_node
from moksu.planning.model.policy import consolidatable_at, policy_of
from moksu.planning.snapshot import Snapshot

_STAMP_SECONDS = 10.0
_SWEEP_SECONDS = 60.0


class ClaimConditions:
    def __init__(self, context: Context, seen: Observations) -> None:
        self._context = context
        self._seen = seen
        self._queue = WorkQueue("nodeclaim.disruption", self._reconcile)
        self._waiting_daemons = Index(context.cache.pods, target_node)
        self._surroundings: Snapshot | None = None
        cache = context.cache
        self._queue.follow(cache.claims)
        cache.pools.subscribe(self._pool_changed)
        cache.node_classes.subscribe(self._class_changed)
        cache.pods.listen(self._pod_changed)
        cache.nodes.subscribe(self._node_changed)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run())
            while True:
                # The provider's drift, and the list of types, can change without any object changing.
                await asyncio.sleep(_SWEEP_SECONDS)
                self._surroundings = None
                for claim in self._context.cache.claims.frozen().values():
                    if self._drift(claim) != self._seen.drifts.get(claim.name):
                        self._queue.add(claim.name)

    async def _reconcile(self, name: str) -> float | None:
        context, seen = self._context, self._seen
        claim, now = context.cache.claims.get(name), context.clock.now()
        if claim is None or claim.deleting:
            seen.drifts.pop(name, None)
            return None
        drift = self._drift(claim)
        if drift != seen.drifts.get(name):
            seen.drifts.pop(name, None)
            seen.drifts.update({name: drift} if drift else {})
            seen.changed.set()
        pool = context.cache.pools.get(claim.pool_name)
        event = seen.pod_events.get(claim.status.node_name, 0.0)
        due = (
            consolidatable_at(claim, policy_of(pool, context.settings), event)
            if pool and not pool.is_static
            else math.inf
        )
        stamped = claim.status.last_pod_event_time.timestamp() if claim.status.last_pod_event_time else 0.0
        stamp_at = stamped + _STAMP_SECONDS if int(event) > stamped else math.inf
        if not context.settings.core.dry_run:
            await self._write(
                claim, drift, consolidatable=due <= now, event=event if stamp_at <= now else None
            )
        patience = (
            pod.created_at + DAEMON_PATIENCE for pod in self._waiting_daemons.get(claim.status.node_name)
        )
        next_look = min((moment for moment in (due, stamp_at, *patience) if moment > now), default=math.inf)
        return next_look - now if next_look < math.inf else None

    async def _write(
        self, claim: NodeClaim, drift: Drift | None, *, consolidatable: bool, event: float | None
    ) -> None:
        context = self._context
        wanted: dict[str, Condition | None] = {
            DRIFTED: conditions.true(DRIFTED, drift.reason, drift.message) if drift else None,
            CONSOLIDATABLE: conditions.true(CONSOLIDATABLE) if consolidatable else None,
        }
        await conditions.set_status(
            context.client,
            claim,
            context.clock.now(),
            filter(None, wanted.values()),
            remove=[type for type, condition in wanted.items() if condition is None],
            fields={"lastPodEventTime": format_timestamp(event)} if event else None,
        )
        if drift and not claim.is_true(DRIFTED):
            context.events.normal(claim, DRIFTED, f"{drift.reason}: {drift.message}")

    def _drift(self, claim: NodeClaim) -> Drift | None:
        context = self._context
        if claim.deleting or not claim.is_true(LAUNCHED) or context.cache.pools.get(claim.pool_name) is None:
            return None
        now = context.clock.now()
        # Only its pools and types are read, so one snapshot serves until they change.
        self._surroundings = self._surroundings or context.snapshot()
        if drift := drift_of(claim, self._surroundings, now):
            return drift
        if found := context.provider.drift_reason(claim):
            return Drift(*found)
        waiting = self._waiting_daemons.get(claim.status.node_name)
        overdue = [pod for pod in waiting if now >= pod.created_at + DAEMON_PATIENCE]
        return crowding_of(claim, overdue, context.snapshot(), now) if overdue else None

    def _pool_changed(self, old: NodePool | None, new: NodePool | None) -> None:
        pool = new or old
        if pool and (
            old is None or new is None or (old.spec, old.annotations) != (new.spec, new.annotations)
        ):
            claims = self._context.cache.claims_by_pool.get(pool.name)
            self._look_at(claims)
            if old and new and old.spec.template != new.spec.template:
                self._seen.retry_now(claims)

    def _class_changed(self, old: Any, new: Any) -> None:
        names = {each.name for each in (old, new) if each}
        claims = [
            each for each in self._context.cache.claims.values() if each.spec.node_class_ref.name in names
        ]
        self._look_at(claims)
        launches_as = self._context.cache.class_kind.launch_settings
        if old and new and launches_as(old) != launches_as(new):
            self._seen.retry_now(claims)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is not None and new is None:
            self._seen.pod_events.pop(old.name, None)

    def _look_at(self, claims: Iterable[NodeClaim]) -> None:
        self._surroundings = None
        for claim in claims:
            self._queue.add(claim.name)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None:
            return
        if pod.is_daemon:
            if old is not None and not old.node_name and (new is None or new.node_name):
                self._add_node(target_node(old))
            elif pod.unschedulable:
                self._add_node(target_node(pod))
        elif (before := _running_on(old)) != (after := _running_on(new)) and not self._was_nudged_off(
            old, new
        ):
            for node_name in filter(None, (before, after)):
                if self._add_node(node_name):
                    self._seen.pod_events[node_name] = self._context.clock.now()

    def _was_nudged_off(self, old: Pod | None, new: Pod | None) -> bool:
        """moksu itself steers scale-ins to an unwanted node, so they must not keep putting off its removal."""
        if old is None or NUDGED not in old.annotations or _running_on(new):
            return False
        return any(pod.movable and pod.active for pod in self._context.cache.pods_by_node.get(old.node_name))

    def _add_node(self, name: str | None) -> bool:
        cache = self._context.cache
        node = cache.nodes.get(name or "")
        claim = cache.claim_of(node) if node else None
        if claim is not None:
            self._queue.add(claim.name)
        return claim is not None


def _running_on(pod: Pod | None) -> str:
    return pod.node_name if pod is not None and pod.active else ""
