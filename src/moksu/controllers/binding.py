"""Binds planned pods to the nodes that are held for them, and ends each hold.

Only a new node is ever held. Holds end by their deadline whatever else fails, so the worst that a fault here
can do is leave the pods to kube-scheduler.
"""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace
from prometheus_client import Counter

from moksu.api.core import Node
from moksu.api.errors import MoksuError
from moksu.api.meta import Object
from moksu.api.nodeclaim import INITIALIZED
from moksu.api.pod import Pod
from moksu.api.resources import PODS
from moksu.controllers.concurrency import run_all
from moksu.controllers.context import Context
from moksu.controllers.holds import end_hold
from moksu.kube.errors import Conflict, NotFound
from moksu.kube.queue import Passes, wait_for
from moksu.kube.store import Index
from moksu.planning.binding import plan_bindings
from moksu.planning.model.planned_pods import hold_deadline, is_held, replaced_claims

log = logging.getLogger(__name__)

BINDINGS = Counter("moksu_pod_bindings_total", "Attempts to bind a planned pod.", ("result",))
HOLDS_ENDED = Counter("moksu_holds_ended_total", "Holds that have ended.", ("reason",))

_RECHECK_SECONDS = 5.0
_PAUSE_SECONDS = 0.02
# Other controllers read the cordon of a node with pods as a drain.
_IN_USE_SECONDS = 25.0
# A node that is not initialised by then may never be, and can still run other pods.
_STARTING_SECONDS = 900.0


async def run(context: Context) -> None:
    await Binder(context).run()


class Binder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._changed = asyncio.Event()
        self._held = Index(context.cache.nodes, lambda node: "held" if is_held(node) else None)
        self._in_use_since: dict[str, float] = {}
        self._recheck_after = _RECHECK_SECONDS
        self._unsure: set[str] = set()
        """Pods that may be on a node before the watch shows it, as when a binding's answer was lost."""
        context.cache.pods.listen(self._pod_changed)
        context.cache.nodes.subscribe(self._wake)
        context.cache.claims.subscribe(self._wake)

    async def run(self) -> None:
        loop, passes = asyncio.get_running_loop(), Passes("binding")
        while True:
            await wait_for(self._changed, self._next_check())
            started = loop.time()
            finished = frozenset[str]()
            with passes.attempt():
                finished = await self._bind()
            await run_all(
                partial(self._review, node, node.name in finished) for node in self._held.get("held")
            )
            # Changes arrive in floods during a scale-up. Pausing for as long as a round took halves its cost.
            await asyncio.sleep(min(max(loop.time() - started, _PAUSE_SECONDS), 0.5))

    def _next_check(self) -> float | None:
        held, now = self._held.get("held"), self._context.clock.now()
        self._in_use_since = {
            node.name: self._in_use_since[node.name] for node in held if node.name in self._in_use_since
        }
        if not held:
            return None
        return max(
            1.0, min(_RECHECK_SECONDS, self._recheck_after, *(self._deadline(node) - now for node in held))
        )

    async def _bind(self) -> frozenset[str]:
        """Returns the names of the nodes that have nothing left to wait for."""
        context = self._context
        claims = map(context.cache.claim_of, self._held.get("held"))
        if not context.settings.planning.bind_pods or not any(
            each and each.is_true(INITIALIZED) for each in claims
        ):
            return frozenset()
        if not await self._catch_up():
            return frozenset()
        snapshot = context.snapshot()
        plan = await context.clock.offload(
            partial(plan_bindings, snapshot, context.clock.now(), context.settings)
        )
        await run_all(partial(self._bind_in_order, sequence) for sequence in plan.sequences)
        self._recheck_after = plan.recheck_after or _RECHECK_SECONDS
        return frozenset(plan.finished)

    async def _catch_up(self) -> bool:
        """Reads what a lagging watch could hide, and so overfill a node. False if a read failed."""
        await run_all(partial(self._look_up, key) for key in sorted(self._unsure))
        return not self._unsure

    async def _look_up(self, key: str) -> None:
        if pod := await self._context.client.get(PODS, key):
            self._context.cache.pods.observe(pod)
        self._unsure.discard(key)

    async def _bind_in_order(self, sequence: Sequence[tuple[Pod, str]]) -> None:
        """Each binding may rely on those before it, for a spread or an affinity, so a failure ends the rest."""
        context = self._context
        for planned, node_name in sequence:
            pod, node = context.cache.pods.get(planned.key), context.cache.nodes.get(node_name)
            still_pending = pod is not None and pod.uid == planned.uid and pod.active and not pod.node_name
            if not (still_pending and node is not None and is_held(node) and not node.deleting):
                return
            try:
                await context.client.bind(planned, node_name)
            except (Conflict, NotFound):
                BINDINGS.labels("overtaken").inc()
                self._unsure.add(planned.key)
                return
            except MoksuError:
                BINDINGS.labels("failed").inc()
                self._unsure.add(planned.key)
                raise
            BINDINGS.labels("bound").inc()
            context.events.normal(planned, "Scheduled", f"Successfully assigned {planned.key} to {node_name}")
            if (pod := context.cache.pods.get(planned.key)) and pod.uid == planned.uid:
                context.cache.pods.assume(replace(pod, node_name=node_name, unschedulable=False))

    async def _review(self, node: Node, finished: bool) -> None:
        context = self._context
        now, claim = context.clock.now(), context.cache.claim_of(node)
        if node.deleting:
            return
        if not node.spec.unschedulable:
            reason = "uncordoned"
        elif not context.settings.planning.bind_pods:
            reason = "binding_off"
        elif claim is not None and replaced_claims(claim):
            reason = "finished"  # only an earlier release held a node for the pods of a move
        elif finished:
            reason = "finished"
        elif self._deadline(node) <= now:
            reason = "deadline"
        else:
            return
        deadline = hold_deadline(node)
        # A hold that was renewed meanwhile is a new one, for other pods.
        await context.client.update(
            node, lambda each: end_hold(each) if hold_deadline(each) == deadline else None
        )
        HOLDS_ENDED.labels(reason).inc()
        log.debug("ended a hold", extra={"node": node.name, "reason": reason})

    def _deadline(self, node: Node) -> float:
        """A hold's clock starts when its node is initialised, and runs out soon after its first ordinary pod."""
        cache = self._context.cache
        claim = cache.claim_of(node)
        starting = claim is not None and not claim.deleting and not claim.is_true(INITIALIZED)
        deadline = hold_deadline(node) + starting * _STARTING_SECONDS
        if any(pod.movable for pod in cache.pods_by_node.get(node.name)):
            since = self._in_use_since.setdefault(node.name, self._context.clock.now())
            deadline = min(deadline, since + _IN_USE_SECONDS)
        return deadline

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Only where pods are matters here, and not whether they are ready."""
        if old and new and old.uid == new.uid and old.node_name and not new.node_name:
            self._unsure.add(new.key)  # a late event from before its binding has undone what was assumed
        if old is None or new is None or _placement(old) != _placement(new):
            self._wake(old, new)

    def _wake(self, old: Object | None, new: Object | None) -> None:
        if self._held.first("held"):
            self._changed.set()


def _placement(pod: Pod) -> tuple[str, bool, bool]:
    return pod.node_name, pod.unschedulable, pod.active
