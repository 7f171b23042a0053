"""Binds planned pods to the nodes that are held for them, and ends each hold.

Holds end by their deadline whatever else fails, so the worst that a fault here can do is leave
the pods to kube-scheduler.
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
from moksu.controllers.holds import end_hold, start_hold
from moksu.kube.errors import Conflict, NotFound
from moksu.kube.queue import Passes, wait_for
from moksu.kube.store import Index
from moksu.planning.binding import plan_bindings
from moksu.planning.model.planned_pods import awaited_pods, hold_deadline, is_held, replaced_claims

log = logging.getLogger(__name__)

BINDINGS = Counter("moksu_pod_bindings_total", "Attempts to bind a planned pod.", ("result",))
HOLDS_ENDED = Counter("moksu_holds_ended_total", "Holds that have ended.", ("reason",))

_RECHECK_SECONDS = 5.0
_PAUSE_SECONDS = 0.02
# A StatefulSet recreates a pod only after the old one has gone, which may be with its node.
_LINGER_SECONDS = 5.0


async def run(context: Context) -> None:
    await Binder(context).run()


class Binder:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._changed = asyncio.Event()
        self._held = Index(context.cache.nodes, lambda node: "held" if is_held(node) else None)
        self._awaiting_until: dict[str, float] = {}
        """By name, the nodes whose pods are still being drained from the nodes that they replace."""
        self._recheck_after = _RECHECK_SECONDS
        self._unsure: set[str] = set()
        """Pods that may be on a node before the watch shows it, as when a binding's answer was lost."""
        self._read: set[str] = set()
        """The held nodes whose pods have been read from the API server since their hold began."""
        context.cache.pods.listen(self._pod_changed)
        context.cache.nodes.subscribe(self._node_changed)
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
        self._awaiting_until = {name: until for name, until in self._awaiting_until.items() if until > now}
        if not held:
            return None
        return max(
            1.0, min(_RECHECK_SECONDS, self._recheck_after, *(hold_deadline(node) - now for node in held))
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
        cache = self._context.cache
        claims = ((node.name, cache.claim_of(node)) for node in self._held.get("held"))
        # Only a node that takes the pods of others can have been open to kube-scheduler before its hold.
        takers = {name for name, claim in claims if claim and replaced_claims(claim)}
        await run_all(
            [partial(self._look_up, key) for key in sorted(self._unsure)]
            + [partial(self._read_pods, name) for name in sorted(takers - self._read)]
        )
        return not self._unsure and takers <= self._read

    async def _read_pods(self, node_name: str) -> None:
        for pod in await self._context.client.list(PODS, fields=f"spec.nodeName={node_name}"):
            self._context.cache.pods.observe(pod)
        self._read.add(node_name)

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
        now = context.clock.now()
        if node.deleting:
            return
        if not node.spec.unschedulable:
            reason = "uncordoned"
        elif not context.settings.planning.bind_pods:
            reason = "binding_off"
        elif self._awaits_drained_pods(node):
            if hold_deadline(node) < now + 2 * _RECHECK_SECONDS:
                until = now + context.settings.core.hold_duration
                await context.client.update(
                    node, lambda each: start_hold(each, until) if is_held(each) else None
                )
            return
        elif finished:
            reason = "finished"
        elif hold_deadline(node) <= now:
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

    def _awaits_drained_pods(self, node: Node) -> bool:
        cache, now = self._context.cache, self._context.clock.now()
        claim = cache.claim_of(node)
        replaced = replaced_claims(claim) if claim else ()
        if claim is None or not replaced or not awaited_pods(claim, cache.pods_by_node.get(node.name)):
            return False
        if any(cache.claims.get(name) for name in replaced):
            self._awaiting_until[node.name] = now + _RECHECK_SECONDS + _LINGER_SECONDS
        return self._awaiting_until.get(node.name, 0) > now

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """Only where pods are matters here, and not whether they are ready."""
        if old and new and old.uid == new.uid and old.node_name and not new.node_name:
            self._unsure.add(new.key)  # a late event from before its binding has undone what was assumed
        if old is None or new is None or _placement(old) != _placement(new):
            self._wake(old, new)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is not None and not (new and is_held(old) and is_held(new)):
            self._read.discard(old.name)
        self._wake(old, new)

    def _wake(self, old: Object | None, new: Object | None) -> None:
        if self._held.first("held"):
            self._changed.set()


def _placement(pod: Pod) -> tuple[str, bool, bool]:
    return pod.node_name, pod.unschedulable, pod.active
