"""Moves a node's pods off it, one tier at a time, through the Eviction API.

Ordinary pods leave before the daemons that serve them, and both before the critical ones. Only a
termination deadline overrides a disruption budget or `do-not-disrupt`, and even then each pod
is deleted early enough to get its whole grace period.
"""

import asyncio
import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from moksu.api.core import DISRUPTED, Node, tolerates
from moksu.api.pod import Pod
from moksu.api.resources import PDBS
from moksu.api.timestamps import format_timestamp
from moksu.controllers.context import Context
from moksu.controllers.disruption.surge import ready_to_evict
from moksu.kube.errors import ApiError, Unreachable
from moksu.planning.model.pod_protection import protection_of
from moksu.planning.model.pod_size import eviction_order

log = logging.getLogger(__name__)

_STUCK_SECONDS = 60.0
_OVERTIME_SECONDS = 2.0
_RETRY_SECONDS = 10.0
_SURGE_POLL_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 60.0


@dataclass(frozen=True)
class Progress:
    """A drain that is not over, or one pod's part in it."""

    message: str
    look_again_in: float
    blocked: bool = False


def is_drainable(pod: Pod, now: float) -> bool:
    """Evicting a pod that tolerates the taint would only bring it back; one stuck terminating has had its chance."""
    stuck = pod.deleted_at is not None and now >= pod.deleted_at + _STUCK_SECONDS
    return not (pod.terminal or pod.is_static or stuck or tolerates(pod.spec.tolerations, DISRUPTED))


class Drainer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._asked: dict[str, tuple[float, str]] = {}
        """By pod uid: when to ask the API server again, and why it refused, if it did."""

    def retry_now(self, pods: Iterable[Pod]) -> bool:
        """Forgets refusals of these pods' evictions. Returns whether there were any."""
        refused = [pod.uid for pod in pods if self._asked.get(pod.uid, (0, ""))[1]]
        for uid in refused:
            del self._asked[uid]
        return bool(refused)

    async def drain(self, node: Node, pods: Sequence[Pod], deadline: float) -> Progress | None:
        """Does all that can be done now. None once no pod is left to wait for."""
        now = self._context.clock.now()
        self._asked = {uid: asked for uid, asked in self._asked.items() if asked[0] > now}
        remaining = sorted((pod for pod in pods if is_drainable(pod, now)), key=eviction_order)
        if now >= deadline:
            # Past the deadline a pod gets one second, and neither a finalizer nor a webhook can add to it.
            late = [pod for pod in remaining if _outlasts(pod, now)]
            await asyncio.gather(*(self._delete(pod, deadline) for pod in late))
            last_chance = max(deadline, node.deleted_at or 0) + _OVERTIME_SECONDS - now
            return (
                Progress("Waiting for pods to stop", last_chance) if remaining and last_chance > 0 else None
            )
        if not remaining:
            return None
        tier = min(map(_tier, remaining))
        steps = await asyncio.gather(*(self._advance(pod, _tier(pod) == tier, deadline) for pod in remaining))
        look_again_in = min(_LONGEST_WAIT_SECONDS, *(step.look_again_in for step in steps))
        blockers = [step.message for step in steps if step.blocked]
        if not blockers:
            return Progress("Waiting for pods to stop", look_again_in)
        message = blockers[0] + (f" (and {len(blockers) - 1} more)" if len(blockers) > 1 else "")
        self._context.events.warning(node, "FailedDraining", message)
        return Progress(message, look_again_in, blocked=True)

    async def _advance(self, pod: Pod, its_turn: bool, deadline: float) -> Progress:
        now = self._context.clock.now()
        if pod.deleted_at is not None:
            if _outlasts(pod, deadline):
                await self._delete(pod, deadline)
            return Progress("", min(pod.deleted_at + _STUCK_SECONDS, deadline) - now)
        until_forced = deadline - pod.spec.termination_grace_period_seconds - now
        if until_forced <= 0:
            await self._delete(pod, deadline)
            return Progress("", 1)
        step = await self._evict(pod) if its_turn else Progress("", math.inf)
        return Progress(step.message, min(step.look_again_in, until_forced), step.blocked)

    async def _evict(self, pod: Pod) -> Progress:
        context = self._context
        now = context.clock.now()
        # A field that cannot be read keeps a pod from being moved, but not on a node that has to go.
        if protection := protection_of(replace(pod, unreadable=""), now, context.settings):
            ends = f" until {format_timestamp(protection.until)}" if protection.until < math.inf else ""
            return Progress(
                f"Pod {pod.key} has {protection.annotation}{ends}", protection.until - now, blocked=True
            )
        if pod.uid not in self._asked:
            if not await ready_to_evict(context, pod):
                return Progress(
                    f"Pod {pod.key} waits for its replacement to be Ready", _SURGE_POLL_SECONDS, True
                )
            refusal = await self._request_eviction(pod)
            self._asked[pod.uid] = (now + _RETRY_SECONDS, refusal)
        retry_at, refusal = self._asked[pod.uid]
        return Progress(f"Pod {pod.key} cannot be evicted: {refusal}", retry_at - now, blocked=bool(refusal))

    async def _request_eviction(self, pod: Pod) -> str:
        """Returns why it was refused, or nothing."""
        context = self._context
        try:
            await context.client.evict(pod)
        except (ApiError, Unreachable) as error:
            budgets = [each.name for each in context.cache.store(PDBS).values() if each.covers(pod)]
            named = f" (PodDisruptionBudget {', '.join(budgets)})" if budgets else ""
            return (error.message if isinstance(error, ApiError) else str(error)).rstrip(".") + named
        context.events.normal(pod, "Evicted", f"Evicted pod from {pod.node_name}")
        return ""

    async def _delete(self, pod: Pod, deadline: float) -> None:
        context = self._context
        # The server counts a shortened grace period from the first deletion.
        since = context.clock.now() if pod.deleted_at is None else pod.deleted_at - pod.deletion_grace_seconds
        allowed = pod.deletion_grace_seconds or pod.spec.termination_grace_period_seconds
        grace = max(1, min(round(deadline - since), allowed))
        try:
            await context.client.delete(pod, grace_seconds=grace)
        except (ApiError, Unreachable) as error:
            log.warning("could not delete a pod", extra={"pod": pod.key, "error": str(error)})
            return
        message = f"Deleted pod with {grace} s of grace, as its node ends at {format_timestamp(deadline)}"
        context.events.normal(pod, "Disrupted", message)


def _outlasts(pod: Pod, deadline: float) -> bool:
    """Timestamps are whole seconds, so one second over is no overrun."""
    return pod.deleted_at is None or pod.deleted_at > deadline + 1


def _tier(pod: Pod) -> tuple[bool, bool]:
    return pod.critical, pod.is_daemon
