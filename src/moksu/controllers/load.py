"""Follows what the cluster's pods request, so that plans can allow for what is likely to come."""

import asyncio
import heapq
import math
import zlib
from collections import Counter, defaultdict, deque
from dataclasses import replace

from moksu.api.labels import ZONE
from moksu.api.load import HOUR, LoadTrend
from moksu.api.pod import Pod, WorkloadId
from moksu.api.resources import DEPLOYMENTS
from moksu.controllers.context import Context
from moksu.kube.queue import wait_for
from moksu.planning.model.headroom import ChangingDeployment
from moksu.planning.model.load_history import HEADROOM_SECONDS, SAMPLE_SECONDS, LoadHistory
from moksu.planning.model.pod_size import size_of
from moksu.planning.model.spreading import is_replicated

_REFRESH_SECONDS = 60.0
_SAMPLE_PODS = 100
_PODS_AT_ONCE = 2000
# A StatefulSet replaces an evicted pod only once that has ended.
_REPLACED_WITHIN_SECONDS = 120.0


async def run(context: Context) -> None:
    await _Follower(context).run()


class _Follower:
    """The history is kept in memory. After a restart the cluster counts as quiet until it shows otherwise."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._history = LoadHistory()
        self._changed = asyncio.Event()
        self._level = 0.0
        self._running = 0.0
        self._replicas = Counter[str]()
        self._sizes: dict[str, float] = {}
        """A pod's size, for each Deployment that has changed lately or has a surge."""
        self._latest: dict[str, tuple[float, Pod]] = {}
        """When each Deployment last gained or lost a pod, and that pod."""
        self._arrivals: list[Pod] = []
        self._sampled: list[Pod] = []
        self._sampled_at = -math.inf
        self._evicted: dict[WorkloadId, deque[tuple[float, float]]] = defaultdict(deque)
        """When each evicted pod that has no successor yet went, and its size."""
        self._moved: dict[str, float] = {}

    async def _follow_pods(self) -> None:
        """The sums do not depend on order, so a large cluster's pods are counted without stalling the event loop."""
        pods = self._context.cache.pods
        pods.listen(self._pod_changed)
        for number, pod in enumerate(list(pods.values()), 1):
            self._pod_changed(None, pod)
            if not number % _PODS_AT_ONCE:
                await asyncio.sleep(0)
        self._latest.clear()

    async def run(self) -> None:
        context = self._context
        await self._follow_pods()
        while True:
            now, before = context.clock.now(), context.load.trend
            # moksu's own evictions are no fall, and their successors no rise.
            owed = sum(size for evictions in self._evicted.values() for _, size in evictions)
            rose = self._history.record(now, self._level + owed, self._surge(), self._arrivals)
            self._arrivals = []
            self._moved = {key: since for key, since in self._moved.items() if now < since + HOUR}
            self._evicted = defaultdict(
                deque,
                {
                    key: times
                    for key, times in self._evicted.items()
                    if times and now < times[-1][0] + _REPLACED_WITHIN_SECONDS
                },
            )
            zones = sorted({claim.labels.get(ZONE, "") for claim in context.cache.claims.values()} - {""})
            most = self._running * context.settings.planning.max_headroom
            trend = self._history.trend(now, most, zones, self._sample(now), self._changing(now))
            context.load.trend = replace(trend, moved=dict(self._moved))
            if rose and trend.headroom:
                context.replan.set()
            if _has_eased(before, trend):
                context.load.eased.set()
            await wait_for(self._changed, _REFRESH_SECONDS if trend.churning or owed else None)
            await asyncio.sleep(SAMPLE_SECONDS)
            self._changed.clear()

    def _sample(self, now: float) -> list[Pod]:
        """Names are random enough, so the first by their hash make a fair sample that changes little."""
        if self._context.load.trend.churning and now >= self._sampled_at + _REFRESH_SECONDS:
            replicas = (
                pod for pod in self._context.cache.pods.values() if pod.node_name and is_replicated(pod)
            )
            self._sampled = heapq.nsmallest(
                _SAMPLE_PODS, replicas, key=lambda pod: zlib.crc32(pod.name.encode())
            )
            self._sampled_at = now
        return self._sampled

    def _changing(self, now: float) -> list[ChangingDeployment]:
        self._latest = {key: last for key, last in self._latest.items() if now < last[0] + HEADROOM_SECONDS}
        return [ChangingDeployment(pod, self._replicas[key]) for key, (_, pod) in self._latest.items()]

    def _surge(self) -> float:
        """Adds up the pods that Deployments have beyond their replicas, as in a rollout."""
        deployments, total = self._context.cache.store(DEPLOYMENTS), 0.0
        for key, size in list(self._sizes.items()):
            deployment = deployments.get(key)
            if deployment is not None and (extra := self._replicas[key] - deployment.spec.replicas) > 0:
                total += extra * size
                continue
            del self._sizes[key]
            if not self._replicas[key]:
                del self._replicas[key]
        return total

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        (before, ran), (after, runs) = _measure(old), _measure(new)
        self._running += after * runs - before * ran
        if before == after:
            return
        self._level += after - before
        now = self._context.clock.now()
        if (pod := new or old) and pod.workload_id[0] == "Deployment":
            self._replicas[pod.workload] += bool(after) - bool(before)
            self._sizes[pod.workload] = after or before
            self._latest[pod.workload] = now, pod
        self._changed.set()
        if old is not None and ran and not after and self._is_draining(old.node_name):
            self._evicted[old.workload_id].append((now, before))
        elif new is not None and not before:
            if evictions := self._evicted.get(new.workload_id):
                evictions.popleft()
                self._moved[new.key] = now
            else:
                self._arrivals.append(new)

    def _is_draining(self, node_name: str) -> bool:
        node = self._context.cache.nodes.get(node_name)
        return node is not None and node.deleting


def _measure(pod: Pod | None) -> tuple[float, bool]:
    """Returns what the pod adds to the load, and whether it has a node."""
    return (size_of(pod), bool(pod.node_name)) if pod is not None and pod.movable else (0.0, False)


def _has_eased(before: LoadTrend, after: LoadTrend) -> bool:
    """Whether a saving may now be worth making that was not, although no pod has changed."""
    doubled = math.floor(math.log2(after.horizon)) > math.floor(math.log2(before.horizon))
    return (
        doubled or (bool(before.headroom) and not after.headroom) or (before.churning and not after.churning)
    )
