"""When to plan: after a pause in arriving pods, at once when capacity changes, and now and then to retry."""

import asyncio
import math

from moksu.api.nodeclaim import INITIALIZED
from moksu.api.pod import Pod
from moksu.controllers.context import Context
from moksu.kube.queue import wait_for

# Lets the writes of one change, such as several failed launches, land before the plan that answers them.
_SETTLE_SECONDS = 0.05
# Pods that are planned together pack better. Batches follow each other closely when a release applies one workload
# after another. From the third on, while nodes are booting, they wait for a pause of this many idle durations.
_WIDENING = 3


class Batcher:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._opened_at: float | None = None
        self._last_arrival = 0.0
        self._closed_at = -math.inf
        self._in_a_row = 0
        context.cache.pods.subscribe(self._pod_changed)

    async def next(self, retry_after: float | None) -> None:
        """Returns when it is time to plan; without any change, after `retry_after` seconds."""
        context, core = self._context, self._context.settings.core
        await wait_for(context.replan, retry_after)
        await asyncio.sleep(_SETTLE_SECONDS if self._opened_at is None else 0)
        while self._opened_at is not None:
            closes_at = min(self._last_arrival + self._idle(), self._opened_at + core.batch_max_duration)
            if (remaining := closes_at - context.clock.now()) < 0.001:
                self._closed_at = context.clock.now()
                break
            await asyncio.sleep(remaining)
        self._opened_at = None
        context.replan.clear()

    def _idle(self) -> float:
        core = self._context.settings.core
        claims = self._context.cache.claims.values()
        widens = (
            core.widen_batches
            and self._in_a_row > 2
            and not all(claim.is_true(INITIALIZED) for claim in claims)
        )
        return core.batch_idle_duration * (_WIDENING if widens else 1)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None or new.node_name or new.is_daemon or not new.active:
            return
        is_new = old is None or old.uid != new.uid
        refused = new.unschedulable and (is_new or old is None or not old.unschedulable)
        # A pod that kube-scheduler has yet to try opens no batch, but shows that an open one is still filling.
        if refused or (is_new and self._opened_at is not None):
            self._last_arrival = self._context.clock.now()
            if self._opened_at is None:
                self._opened_at = self._last_arrival
                pause = _WIDENING * self._context.settings.core.batch_idle_duration
                self._in_a_row = self._in_a_row + 1 if self._opened_at <= self._closed_at + pause else 1
                self._context.replan.set()
