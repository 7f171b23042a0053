"""Buys nodes for the pods that have nowhere to run.

Each pass plans from a fresh snapshot, in which claims still in flight count as capacity, so
nothing is bought twice and a stuck launch holds up no other.
"""

import asyncio
import logging
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

from moksu.api import resources
from moksu.api.core import Node
from moksu.api.errors import MoksuError
from moksu.api.meta import Object
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.controllers import buffers
from moksu.controllers.batching import Batcher
from moksu.controllers.claims import create_claim, delete_claim, describe
from moksu.controllers.concurrency import run_all
from moksu.controllers.context import Context
from moksu.controllers.launch_backoff import LaunchBackoff
from moksu.kube.patches import set_annotations
from moksu.kube.queue import Passes
from moksu.planning.launches import plan_launches, surplus_claims
from moksu.planning.model import planned_pods as planned
from moksu.planning.model.buffers import is_virtual
from moksu.planning.model.pool_size import wanted_nodes
from moksu.planning.plan import NewNode, Plan
from moksu.planning.snapshot import Snapshot

log = logging.getLogger(__name__)

SOLVE_SECONDS = Histogram(
    "karpenter_scheduler_scheduling_duration_seconds",
    "Time taken to make a plan.",
    ("controller",),
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
).labels("provisioner")
QUEUE_DEPTH = Gauge(
    "karpenter_scheduler_queue_depth",
    "Pods waiting for the plan in progress.",
    ("controller", "scheduling_id"),
).labels("provisioner", "")
UNSCHEDULABLE = Gauge(
    "karpenter_scheduler_unschedulable_pods_count",
    "Pods that the last plan could not place.",
    ("controller",),
).labels("provisioner")
VERIFIER_FAILURES = Counter(
    "moksu_plan_verifier_failures_total",
    "Plans that the verifier rejected, so that the simple plan was used.",
)
PLANNED_COST = Gauge("moksu_planned_hourly_cost_dollars", "The price of the new nodes in the last plan.")

_RETRY_SECONDS = 10.0
_LONGEST_LAUNCH_PAUSE = 10.0
_REPLAN_ON_ANY_CHANGE: tuple[resources.Resource[Any], ...] = (
    resources.NODE_OVERLAYS,
    resources.CAPACITY_BUFFERS,
    resources.DEVICE_CLASSES,
    resources.RESOURCE_CLAIM_TEMPLATES,
    resources.POD_TEMPLATES,
)


async def run(context: Context) -> None:
    await Provisioner(context).run()


class Provisioner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._batcher = Batcher(context)
        self._backoff = LaunchBackoff(context)
        self._barren_passes = 0
        """Passes that created claims since one last launched. Slows a loop of buying what cannot be had."""
        self._last_dry_run: list[dict[str, object]] = []
        cache = context.cache
        cache.claims.subscribe(self._claim_changed)
        cache.nodes.subscribe(self._node_changed)
        cache.pools.subscribe(self._pool_changed)
        cache.node_classes.listen(self._class_changed)
        for resource in (cache.class_kind.resource, *_REPLAN_ON_ANY_CHANGE):
            cache.store(resource).subscribe(lambda old, new: context.replan.set())

    async def run(self) -> None:
        retry_after: float | None = 0
        passes = Passes("provisioner")
        while True:
            await self._batcher.next(retry_after)
            retry_after = _RETRY_SECONDS
            with passes.attempt():
                retry_after = _RETRY_SECONDS if await self._provision() else None
            if self._barren_passes > 3:
                await asyncio.sleep(min(0.25 * (self._barren_passes - 3), _LONGEST_LAUNCH_PAUSE))

    async def _provision(self) -> bool:
        """Returns whether anything may still need a node."""
        context = self._context
        async with context.buying:
            await self._shrink_static_pools()
            snapshot = context.snapshot()
            needed = _may_need_nodes(snapshot)
            plan = Plan()
            keeps_nodes = any(wanted_nodes(pool, context.settings) for pool in snapshot.pools.values())
            if needed or keeps_nodes or snapshot.load.headroom:
                plan = await self._plan(self._backoff.without_waiting_pods(snapshot))
            UNSCHEDULABLE.set(sum(len(group.pods) for group in plan.unschedulable))
            PLANNED_COST.set(plan.hourly_cost)
            new_nodes = self._backoff.allowed(plan)
            if context.settings.core.dry_run:
                self._log_dry_run(new_nodes)
                return needed
            self._nominate(snapshot, plan)
            self._barren_passes += bool(new_nodes)
            await run_all(
                [partial(self._buy, node) for node in new_nodes]
                + [
                    partial(self._reassign, snapshot.claims[name], pods)
                    for name, pods in plan.on_claims.items()
                ]
            )
        self._tell_pods(plan)
        await buffers.report(context, snapshot, plan)
        return needed or bool(plan.new_nodes)

    async def _shrink_static_pools(self) -> None:
        context = self._context
        if context.settings.core.dry_run or not context.settings.gates.static_capacity:
            return
        surplus = surplus_claims(context.snapshot(), context.clock.now(), context.settings)
        await run_all(partial(delete_claim, context, claim, reason="static_scale_down") for claim in surplus)

    def _tell_pods(self, plan: Plan) -> None:
        events = self._context.events
        for group in plan.unschedulable:
            message = f"No node can be launched: {group.advice}"
            for pod in _real(group.pods):
                events.warning(pod, "FailedScheduling", message)
        for pod, message in plan.warnings:
            if not is_virtual(pod):
                events.warning(pod, "InvalidAnnotation", message)

    async def _plan(self, snapshot: Snapshot) -> Plan:
        context = self._context
        QUEUE_DEPTH.set(len(snapshot.unbound_pods))
        started = time.perf_counter()
        try:
            plan = await context.clock.offload(
                partial(plan_launches, snapshot, context.clock.now(), context.settings)
            )
        finally:
            QUEUE_DEPTH.set(0)
        SOLVE_SECONDS.observe(time.perf_counter() - started)
        if plan.verifier_failures:
            VERIFIER_FAILURES.inc()
            log.warning("the verifier rejected a plan", extra={"failures": list(plan.verifier_failures[:5])})
        return plan

    async def _buy(self, node: NewNode) -> None:
        context = self._context
        try:
            claim = await create_claim(context, node, reason="provisioned")
        except MoksuError as error:
            if pool := context.cache.pools.get(node.pool):
                context.events.warning(pool, "FailedCreatingNodeClaim", str(error))
            raise
        self._backoff.bought(claim.name, node)
        for pod in _real(node.pods):
            context.events.normal(pod, "Nominated", f"Pod should schedule on: nodeclaim/{claim.name}")

    async def _reassign(self, claim: NodeClaim, pods: Sequence[Pod]) -> None:
        """Records that a node which is still coming now waits for pods that it was not bought for."""
        cache = self._context.cache
        node = cache.node_of(claim)
        present = (
            [pod for pod in cache.pods_by_node.get(node.name) if pod.active and pod.movable] if node else []
        )
        wanted = planned.count_classes([*pods, *present])
        if planned.count_classes(pods) <= planned.awaited_pods(claim, present):
            return
        if any(cache.claims.get(name) for name in planned.replaced_claims(claim)):
            wanted |= planned.planned_pods(claim)  # its planned pods are not pending yet, but will be
        annotation = {planned.PLANNED_PODS: planned.encode_planned(wanted)}
        await self._context.client.update(claim, lambda current: set_annotations(current, annotation))

    def _nominate(self, snapshot: Snapshot, plan: Plan) -> None:
        context = self._context
        now, nominated = context.clock.now(), context.nominated_until
        for name in [name for name, until in nominated.items() if until <= now]:
            del nominated[name]
        coming = (
            snapshot.node_of(snapshot.claims[name]) for name, pods in plan.on_claims.items() if _real(pods)
        )
        names = [name for name, pods in plan.on_nodes.items() if _real(pods)]
        until = now + max(2 * context.settings.core.batch_max_duration, 2 * _RETRY_SECONDS)
        nominated.update(dict.fromkeys(names + [node.name for node in coming if node], until))

    def _log_dry_run(self, new_nodes: Sequence[NewNode]) -> None:
        nodes = [describe(node) for node in new_nodes]
        if nodes != self._last_dry_run:
            self._last_dry_run = nodes
            for node in nodes:
                log.info("dry run: would launch a node", extra=node)

    def _claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if old is None:
            return
        launched = new is not None and new.provider_id != old.provider_id
        if launched:
            self._barren_passes = 0
        # A launch frees the part of a limit that was kept for the claim's largest choice.
        if new is None or new.deleting != old.deleting or launched:
            self._context.replan.set()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is not None and (new is None or new.deleting != old.deleting):
            self._context.replan.set()

    def _pool_changed(self, old: NodePool | None, new: NodePool | None) -> None:
        if old is None or new is None or (old.spec, old.annotations) != (new.spec, new.annotations):
            self._context.replan.set()
        if old is not None and (new is None or old.spec != new.spec):
            self._backoff.forget([old.name])

    def _class_changed(self, old: Object | None, new: Object | None) -> None:
        if old and new and old.metadata.generation != new.metadata.generation:
            pools = self._context.cache.pools.values()
            self._backoff.forget([pool.name for pool in pools if pool.node_class_name == new.name])


def _real(pods: Iterable[Pod]) -> list[Pod]:
    return [pod for pod in pods if not is_virtual(pod)]


def _may_need_nodes(snapshot: Snapshot) -> bool:
    return (
        bool(snapshot.buffers)
        or any(pod.unschedulable and not pod.is_daemon for pod in snapshot.unbound_pods)
        or any(claim.deleting for claim in snapshot.claims.values())
        or any(node.deleting for node in snapshot.nodes.values())
    )
