"""A fresh sandbox with one autoscaler in it, and a watch on what happens there."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.cases import Case
from benchmarks.contenders import Contender, Running
from moksu.api import labels
from moksu.api.core import Node
from moksu.api.crds import all_crds
from moksu.api.pod import Pod
from moksu.api.resources import NODE_CLAIMS, NODES, PODS
from moksu.catalog.file import load_catalog
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.http import connect
from moksu.sandbox.control_plane import ControlPlane

_POLL_SECONDS = 0.2


class Arena:
    def __init__(
        self, plane: ControlPlane, controller: Running, client: Client, cache: Cache, catalog: Path
    ) -> None:
        self.plane = plane
        self.controller = controller
        self.client = client
        self.cache = cache
        # Workload pods that had a node and then went: evicted, preempted or scaled away.
        self.pods_removed = 0
        self.nodes_removed = 0
        # When a node or a placed pod last came or went, by `time.monotonic`.
        self.last_change = time.monotonic()
        self._case = Case("", [])
        self._types = {each.name: each for each in load_catalog(catalog).instance_types}
        cache.pods.subscribe(self._pod_changed)
        cache.nodes.subscribe(self._node_changed)

    async def apply(self, case: Case) -> None:
        """Creates or changes the case's DaemonSets, then its Deployments, one after another as kubectl does."""
        self._case = case
        for manifest in (*case.of_kind("DaemonSet"), *case.of_kind("Deployment")):
            await asyncio.to_thread(self.plane.admin.apply, manifest)

    def hourly_cost(self) -> float:
        """Of every claim that has been launched, whether or not its node has joined or is leaving."""
        total = 0.0
        for claim in self.cache.claims.values():
            if instance_type := self._types.get(claim.labels.get(labels.INSTANCE_TYPE, "")):
                offering = instance_type.offering_of(claim.labels)
                assert offering, f"{claim.name} is not an offering in the catalog"
                total += offering.price
        return total

    def running(self, *, daemons: bool = False) -> int:
        pods = self.cache.pods.values()
        return sum(pod.is_daemon == daemons and pod.phase == "Running" and not pod.deleting for pod in pods)

    def daemons_missing(self) -> int:
        """Assumes, as every case does, that each DaemonSet runs on each node."""
        nodes = len(self.cache.nodes)
        return nodes * len(self._case.of_kind("DaemonSet")) - self.running(daemons=True)

    def all_running(self) -> bool:
        return self.running() == self._case.pods and self.daemons_missing() == 0

    async def until(self, is_done: Callable[[], bool], timeout: float) -> bool:
        """False if the time ran out."""
        deadline = time.monotonic() + timeout
        while not is_done():
            self.plane.check_alive()
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_POLL_SECONDS)
        return True

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if _is_placed(old) != _is_placed(new):
            self.last_change = time.monotonic()
            self.pods_removed += _is_placed(old)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is None or new is None:
            self.last_change = time.monotonic()
            self.nodes_removed += new is None


def _is_placed(pod: Pod | None) -> bool:
    return pod is not None and bool(pod.node_name) and not (pod.is_daemon or pod.deleting or pod.terminal)


@asynccontextmanager
async def open_arena(contender: Contender, case: Case, catalog: Path) -> AsyncIterator[Arena]:
    """The controller is ready and has the case's pools. Its workloads are for the caller to apply."""
    with ControlPlane(all_crds()) as plane:
        controller = contender.start(plane, case, catalog)
        transport = await connect(plane.kubeconfig)
        client = Client(transport)
        cache = Cache(client, (PODS, NODES, NODE_CLAIMS))
        watching = asyncio.create_task(cache.run())
        try:
            await cache.wait_until_synced()
            yield Arena(plane, controller, client, cache, catalog)
        finally:
            watching.cancel()
            await asyncio.gather(watching, return_exceptions=True)
            await transport.close()
