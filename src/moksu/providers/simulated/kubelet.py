"""Plays kubelet for any number of Nodes: keeps them Ready, and admits, starts and ends their pods.

It works from the cluster's state alone, so it can be killed and restarted, and it takes on Nodes that
others created. It acts only on changes and timers: without Leases, a quiet cluster costs nothing.
"""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from moksu.api.annotations import declare
from moksu.api.core import Node
from moksu.api.duration import parse_duration_or_never
from moksu.api.errors import InputError
from moksu.api.model import Json, to_json
from moksu.api.pod import Pod
from moksu.api.resources import LEASES, NODES, PODS, owner_reference
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import Clock
from moksu.kube.errors import Conflict, NotFound
from moksu.kube.queue import WorkQueue
from moksu.providers.simulated import pod_status
from moksu.providers.simulated.admission import KubeletRejection, rejection_of
from moksu.providers.simulated.faults import Faults, any_match
from moksu.providers.simulated.machine import IMAGE, SILENT_KUBELET, ready_condition

log = logging.getLogger(__name__)

READY_AFTER = declare(
    "moksu.sh/simulated-ready-after", "Pod", "On a simulated node: the time from start to Ready, or `Never`."
)
RUN_FOR = declare(
    "moksu.sh/simulated-run-for",
    "Pod",
    "On a simulated node: the time after which the pod succeeds, as a Job's does.",
)
STOP_AFTER = declare(
    "moksu.sh/simulated-stop-after",
    "Pod",
    "On a simulated node: the time from deletion to exit. The grace period cuts it short.",
)

LEASE_NAMESPACE = "kube-node-lease"
LEASE_SECONDS = 40
RENEW_SECONDS = 10
_WORKERS = 32


class SimulatedKubelet:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        clock: Clock,
        *,
        runs: Callable[[Node], bool] = lambda node: True,
        leases: bool = True,
    ) -> None:
        """`cache` watches Pods and Nodes, and sees `client`'s writes. `runs` picks the nodes to play."""
        self._client = client
        self._cache = cache
        self._clock = clock
        self._runs = runs
        self._leases = leases
        self._faults = Faults()
        self._nodes = WorkQueue("simulated-kubelet.nodes", self._reconcile_node, workers=_WORKERS)
        self._pods = WorkQueue("simulated-kubelet.pods", self._reconcile_pod, workers=_WORKERS)
        self._heartbeats = WorkQueue(
            "simulated-kubelet.leases", self._renew_lease, longest_retry=RENEW_SECONDS
        )
        self._played: set[str] = set()
        self._starting: set[str] = set()  # by uid: admitted, though not yet Running in the cache
        self._stops_at: dict[str, float | None] = {}  # by uid; None once stopped

    @property
    def faults(self) -> Faults:
        return self._faults

    @faults.setter
    def faults(self, faults: Faults) -> None:
        self._faults = faults
        for node in self._cache.nodes.values():
            self._nodes.add(node.name)

    async def run(self) -> None:
        """Call once."""
        self._cache.nodes.subscribe(self._node_changed)
        self._cache.pods.subscribe(self._pod_changed)
        async with asyncio.TaskGroup() as tasks:
            for queue in (self._nodes, self._pods, self._heartbeats):
                tasks.create_task(queue.run())

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        if node and (old is None or new is None or old.condition("Ready") != new.condition("Ready")):
            self._nodes.add(node.name)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and (new is None or new.uid != old.uid):
            self._stops_at.pop(old.uid, None)
        if new is not None and new.node_name:
            self._attend(new)

    def _attend(self, pod: Pod) -> None:
        if pod.deleting or not (pod.terminal or (pod.ready and RUN_FOR not in pod.annotations)):
            self._pods.add(pod.key)

    def _is_alive(self, node: Node) -> bool:
        return self._runs(node) and not any_match(self._faults.dead_nodes, node.labels, _image(node))

    async def _reconcile_node(self, name: str) -> None:
        node = self._cache.nodes.get(name)
        if node is None:
            if name in self._played:
                # Kubernetes' pod collector does the same, but only after a minute.
                for pod in self._cache.pods_by_node.get(name):
                    await self._remove(pod)
                self._played.discard(name)
        elif self._runs(node):
            self._played.add(name)
            await report_readiness(self._client, node, self._clock.now(), alive=self._is_alive(node))
            if self._leases:
                self._heartbeats.add(name)
            for pod in self._cache.pods_by_node.get(name):
                self._attend(pod)

    async def _renew_lease(self, name: str) -> float | None:
        node = self._cache.nodes.get(name)
        if node is None or not self._is_alive(node):
            return None
        now = datetime.fromtimestamp(self._clock.now(), UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now}
        try:
            await self._client.patch(LEASES, f"{LEASE_NAMESPACE}/{name}", {"spec": spec})
        except NotFound:
            metadata = {
                "name": name,
                "namespace": LEASE_NAMESPACE,
                "ownerReferences": [owner_reference(node)],
            }
            with suppress(Conflict):
                await self._client.create(LEASES, {"metadata": metadata, "spec": spec})
        return RENEW_SECONDS

    async def _reconcile_pod(self, key: str) -> float | None:
        pod = self._cache.pods.get(key)
        node = self._cache.nodes.get(pod.node_name) if pod else None
        if pod is None or node is None or not node.ready or not self._is_alive(node):
            return None
        if pod.deleting:
            return await self._stop(pod)
        if pod.terminal:
            return None
        if pod.phase == "Running":
            return await self._progress(pod, node)
        if self._rejection(pod, node):
            # The scheduler may have seen a change to the node that the cache has yet to show.
            node = await self._client.get(NODES, node.name) or node
            if rejection := self._rejection(pod, node):
                log.warning(
                    "kubelet rejected a pod", extra={"pod": key, "node": node.name, **_fields(rejection)}
                )
                await self._report(pod, pod_status.rejected(rejection))
                return None
        self._starting.add(pod.uid)
        try:
            return await self._progress(pod, node)
        finally:
            self._starting.discard(pod.uid)

    def _rejection(self, pod: Pod, node: Node) -> KubeletRejection | None:
        neighbours = self._cache.pods_by_node.get(node.name)
        running = [other for other in neighbours if other.phase == "Running" or other.uid in self._starting]
        return rejection_of(pod, node, [other for other in running if other.uid != pod.uid])

    async def _progress(self, pod: Pod, node: Node) -> float | None:
        """Takes an admitted pod to Running, Ready and Succeeded. Returns the time until its next step."""
        now = self._clock.now()
        age = now - pod.start_time.timestamp() if pod.start_time else 0.0
        until_ready = 0.0 if pod.ready else self._ready_after(pod, node) - age
        until_done = _duration(pod, RUN_FOR, math.inf) - age
        if until_done <= 0 and pod.phase == "Running":
            await self._report(pod, pod_status.succeeded(pod, now))
            return None
        if pod.phase != "Running" or (until_ready <= 0 and not pod.ready):
            await self._report(pod, pod_status.running(pod, now, ready=until_ready <= 0))
        wait = min(until_done, until_ready if until_ready > 0 else math.inf)
        return None if math.isinf(wait) else wait

    def _ready_after(self, pod: Pod, node: Node) -> float:
        faults = self._faults
        if pod.workload in faults.unready_workloads or any_match(
            faults.unready_pods_on, node.labels, _image(node)
        ):
            return math.inf
        return _duration(pod, READY_AFTER, faults.pod_ready_seconds)

    async def _stop(self, pod: Pod) -> float | None:
        now = self._clock.now()
        takes = _duration(pod, STOP_AFTER, self._faults.pod_stop_seconds) if pod.phase == "Running" else 0
        stops_at = self._stops_at.setdefault(pod.uid, now + takes)
        if stops_at is None:
            return None
        if (wait := min(stops_at, pod.deleted_at or now) - now) > 0:
            return wait
        await self._remove(pod)
        if pod.uid in self._stops_at:
            self._stops_at[pod.uid] = None
        return None

    async def _remove(self, pod: Pod) -> None:
        if pod.metadata.finalizers and not pod.terminal:
            await self._client.update(pod, lambda _: pod_status.stopped(), "status")
        await self._client.delete(pod, grace_seconds=0)

    async def _report(self, pod: Pod, patch: Json) -> None:
        await self._client.update(pod, lambda latest: patch if latest.active else None, "status")


async def run_kubelet(client: Client, clock: Clock, runs: Callable[[Node], bool] = lambda node: True) -> None:
    """A kubelet with watches of its own, for Nodes that something other than the simulated cloud creates."""
    cache = Cache(client, (PODS, NODES))
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(cache.run())
        await cache.wait_until_synced()
        await SimulatedKubelet(client, cache, clock, runs=runs).run()


async def report_readiness(client: Client, node: Node, now: float, *, alive: bool) -> None:
    """A Ready condition that someone else set to another reason stands, so that a test can break a node."""

    def change(latest: Node) -> Json | None:
        ready = latest.condition("Ready")
        was_silent = ready is not None and ready.reason == SILENT_KUBELET
        if (alive and ready is not None and not was_silent) or (not alive and was_silent):
            return None
        others = [to_json(condition) for condition in latest.conditions if condition.type != "Ready"]
        # Kubernetes turns the pressure conditions Unknown along with Ready.
        kept = [condition for condition in others if condition.get("reason") not in _SET_ON_SILENCE]
        return {"status": {"conditions": [*kept, ready_condition(now, alive=alive)]}}

    await client.update(node, change, "status")


_SET_ON_SILENCE = (SILENT_KUBELET, "NodeStatusNeverUpdated")


def _image(node: Node) -> str:
    return node.annotations.get(IMAGE, "")


def _fields(rejection: KubeletRejection) -> dict[str, str]:
    return {"reason": rejection.reason, "error": rejection.message}


def _duration(pod: Pod, annotation: str, default: float) -> float:
    text = pod.annotations.get(annotation)
    try:
        return default if text is None else parse_duration_or_never(text)
    except InputError as error:
        log.warning(
            "ignored an annotation", extra={"pod": pod.key, "annotation": annotation, "error": str(error)}
        )
        return default
