"""A simulated cluster as a scenario drives it: Kubernetes, a cloud, and the real controllers.

Reads and writes are immediate. Virtual time passes, and everything else runs, only while the scenario
awaits. The same seed and scenario give the same run.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

from msgspec.structs import replace

from moksu.api import labels as keys
from moksu.api import resources as kinds
from moksu.api.core import Event, Node
from moksu.api.errors import InputError
from moksu.api.meta import Object
from moksu.api.model import Json, without_nulls
from moksu.api.nodeclaim import NodeClaim
from moksu.api.pod import Pod
from moksu.api.resources import Resource
from moksu.api.settings import Settings
from moksu.catalog.types import Catalog
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import LoopClock
from moksu.kube.errors import NotFound
from moksu.providers.simulated.cloud import SimulatedCloud
from moksu.providers.simulated.instances import SimulatedInstance
from moksu.providers.simulated.provider import SimulatedProvider
from moksu.simulation.apiserver.selectors import selector
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.storage import Record, key_of, merge
from moksu.simulation.apiserver.transport import MemoryTransport
from moksu.simulation.journal import Journal
from moksu.simulation.kubernetes import start_kubernetes
from moksu.simulation.process import USER_PREFIX, ProviderMaker, SimulatedProcess
from moksu.simulation.virtual_time import START, run_on_virtual_time

T = TypeVar("T", bound=Object)
R = TypeVar("R")

_UNLIMITED = 1_000_000
_DESCRIBED_LINES = 40


class SimulatedCluster:
    def __init__(
        self,
        tasks: asyncio.TaskGroup,
        *,
        seed: int,
        catalog: Catalog,
        settings: Settings,
        start: float,
        events_kept: int,
    ) -> None:
        self.catalog = catalog
        self.settings = settings
        self.clock = LoopClock(start)
        self.journal = Journal()
        self._seed = seed
        self.server = ApiServer(self.clock, self.random("names"), events_kept=events_kept)
        start_kubernetes(self.server, self.random("scheduler"))
        self.client = Client(MemoryTransport(self.server, self.random("admin"), "admin"))
        """An administrator's, for code that wants a Client."""
        cloud_client = Client(MemoryTransport(self.server, self.random("cloud"), "cloud"), qps=_UNLIMITED)
        self._cloud_cache = Cache(cloud_client, (kinds.PODS, kinds.NODES))
        boot_delay = settings.simulated.simulated_boot_delay
        self.cloud = SimulatedCloud(
            cloud_client, self._cloud_cache, self.clock, boot_delay=boot_delay, leases=False, seed=seed
        )
        self.processes: list[SimulatedProcess] = []
        self.provider: ProviderMaker = SimulatedProvider
        self.pricing: Callable[[dict[str, str]], float | None] | None = None
        """Prices a node from its labels, in place of the catalog."""
        self._numbers = count(1)
        self._types = {instance_type.name: instance_type for instance_type in catalog.instance_types}
        self._tasks = tasks
        self._background: dict[asyncio.Task[object], None] = {}

    def start_cloud(self) -> None:
        self.spawn(self._cloud_cache.run())
        self.spawn(self.cloud.run())

    def random(self, purpose: str) -> random.Random:
        """A stream of its own for each purpose, so that a change to one part does not reshuffle the others."""
        return random.Random(f"{self._seed} {purpose}")

    @property
    def elapsed(self) -> float:
        return asyncio.get_running_loop().time()

    # The controller

    @property
    def controller(self) -> SimulatedProcess:
        """The one started last."""
        return self.processes[-1]

    @property
    def controller_is_writing(self) -> bool:
        """For a listener: whether the change comes from moksu."""
        return self.server.call is not None and self.server.call.user.startswith(USER_PREFIX)

    def start_controller(self, settings: Settings | None = None, *, elect: bool = False) -> SimulatedProcess:
        """Without `elect` it acts at once and holds no lease, which spares a write every two seconds."""
        name = f"{USER_PREFIX}{next(self._numbers)}"
        process = SimulatedProcess(
            name,
            self.server,
            self.cloud,
            settings=settings or self.settings,
            catalog=self.catalog,
            rng=self.random(name),
            provider=self.provider,
        )
        self.processes = [*(each for each in self.processes if each.alive), process]
        process.start(self._tasks, elect=elect)
        return process

    def kill_controller(self) -> None:
        for process in self.processes:
            process.kill()

    def restart_controller(self, settings: Settings | None = None) -> SimulatedProcess:
        self.kill_controller()
        return self.start_controller(settings)

    # Writes

    def apply(self, *manifests: Json | Iterable[Json]) -> None:
        """Creates each object, and its namespace if need be; or replaces its spec and adds to its metadata."""
        for manifest in manifests:
            if isinstance(manifest, dict):
                self._apply(without_nulls(manifest))
            else:
                self.apply(*manifest)

    def patch(self, resource: Resource[T], key: str, patch: Json, subresource: str = "") -> T:
        return self.server.patch(resource, _in_default(resource, key), patch, subresource).view

    def delete(self, resource: Resource[Any], key: str) -> None:
        self.server.delete(resource, _in_default(resource, key))

    def scale(self, key: str, replicas: int, resource: Resource[Any] = kinds.DEPLOYMENTS) -> None:
        self.patch(resource, key, {"spec": {"replicas": replicas}})

    def set_faults(self, **faults: Any) -> None:
        """Changes these fields of the cloud's `Faults`, and keeps the rest."""
        self.cloud.faults = replace(self.cloud.faults, **faults)

    def interrupt(self, instance_name: str, notice_seconds: float) -> None:
        async def give_notice() -> None:
            with suppress(NotFound):
                await self.cloud.interrupt(instance_name, notice_seconds)

        self.spawn(give_notice())

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        """Runs `work` beside the scenario, until either ends."""
        task = self._tasks.create_task(work)
        self._background[task] = None
        task.add_done_callback(self._background.pop)

    # Reads

    def get(self, resource: Resource[T], key: str) -> T | None:
        record = self.server.table(resource).get(_in_default(resource, key))
        return record.view if record else None

    def raw(self, resource: Resource[Any], key: str) -> Json:
        """The stored object itself: do not change it."""
        return self.server.get(resource, _in_default(resource, key)).json

    def objects(self, resource: Resource[T], labels: str = "") -> list[T]:
        """Oldest first. `labels` is a selector, such as `app=web`."""
        return [
            each.view for each in filter(selector(resource.kind, labels=labels), self.server.table(resource))
        ]

    def nodes(self, labels: str = "") -> list[Node]:
        return self.objects(kinds.NODES, labels)

    def claims(self, labels: str = "") -> list[NodeClaim]:
        return self.objects(kinds.NODE_CLAIMS, labels)

    def pods(self, labels: str = "") -> list[Pod]:
        return self.objects(kinds.PODS, labels)

    def ready_pods(self, labels: str = "") -> list[Pod]:
        return [pod for pod in self.pods(labels) if pod.ready and pod.active]

    def events(self, reason: str = "") -> list[Event]:
        return [event for event in self.objects(kinds.EVENTS) if reason in ("", event.reason)]

    def logs(self, text: str = "") -> list[str]:
        return [line for line in map(str, self.journal.entries) if text in line]

    def price_of(self, instance: SimulatedInstance) -> float:
        """Dollars an hour. A reservation that the catalog does not list is paid for elsewhere."""
        if self.pricing:
            return self.pricing(instance.machine.labels) or 0.0
        offering = self._types[instance.cloud_labels[keys.INSTANCE_TYPE]].offering_of(instance.cloud_labels)
        return offering.price if offering else 0.0

    def hourly_cost(self) -> float:
        return sum(map(self.price_of, self.cloud.instances()))

    def on_change(self, resource: Resource[T], listener: Callable[[T | None, T | None], None]) -> None:
        """Calls `listener(old, new)` for each object now here, and inside each later write. It must not write."""

        def changed(old: Record[T] | None, new: Record[T] | None) -> None:
            try:
                listener(old.view if old else None, new.view if new else None)
            except Exception as error:  # raised here, it would fail the writer rather than the scenario
                self.journal.first_bug = self.journal.first_bug or error

        self.server.table(resource).listen(changed)

    # Time

    async def advance(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        if self.journal.first_bug:
            raise self.journal.first_bug

    async def until(self, condition: Callable[[], R | None], timeout: float = 600, what: str = "") -> R:
        """Returns the condition's first true value. It is asked every 50 ms at first, and later every second."""
        started = self.elapsed
        while not (value := condition()):
            waited = self.elapsed - started
            if waited >= timeout:
                raise TimeoutError(f"waited {timeout:g} virtual seconds for {what or 'a condition'}")
            await self.advance(min(max(waited / 100, 0.05), 1))
        return value

    async def until_ready(self, count: int, labels: str = "", timeout: float = 600) -> list[Pod]:
        """Waits until exactly `count` such pods are ready and not terminating."""
        await self.until(
            lambda: len(self.ready_pods(labels)) == count, timeout, f"{count} ready pods {labels}"
        )
        return self.ready_pods(labels)

    async def settle(self, quiet: float = 600, timeout: float = 4 * 3600) -> float:
        """Waits until no pod, node or claim has changed for `quiet` seconds. Returns the time until the last did."""
        watched: tuple[Resource[Any], ...] = (kinds.PODS, kinds.NODES, kinds.NODE_CLAIMS)
        tables = [self.server.table(each).history for each in watched]
        started = changed_at = self.elapsed
        seen = self.server.revision

        def is_quiet() -> bool:
            nonlocal seen, changed_at
            if any(history and history[-1].revision > seen for history in tables):
                seen, changed_at = self.server.revision, self.elapsed
            return self.elapsed - changed_at >= quiet

        await self.until(is_quiet, timeout, "the cluster to go quiet")
        return changed_at - started

    def describe(self) -> str:
        claims = [
            f"claim {claim.name} on {claim.status.node_name or '-'}: {claim.labels.get(keys.INSTANCE_TYPE, '-')} "
            f"{'deleting ' * claim.deleting}{[each.type for each in claim.conditions if each.status == 'True']}"
            for claim in self.claims()
        ]
        nodes = [
            f"node {node.name}: {list(map(str, node.spec.taints))}"
            for node in self.nodes()
            if node.spec.taints
        ]
        waiting = [
            f"pod {pod.key}: {pod.phase} on {pod.node_name or '-'}" for pod in self.pods() if not pod.ready
        ]
        events = [
            f"event {each.involved_object.name} {each.reason}: {each.message}" for each in self.events()
        ]
        parts = (claims, nodes, waiting, events, self.logs())
        lines = [line[:300] for part in parts for line in part[-_DESCRIBED_LINES:]]
        return "\n".join([f"seed {self._seed}, after {self.elapsed:.1f} virtual seconds:", *lines])

    def stop(self) -> None:
        self.kill_controller()
        for task in self._background:
            task.cancel()

    def _apply(self, manifest: Json) -> None:
        table = self.server.table_of_kind(manifest["apiVersion"], manifest["kind"])
        if table is None:
            raise InputError(f"the simulated cluster has no kind {manifest['kind']}")
        resource, metadata = table.resource, dict(manifest["metadata"])
        namespace = metadata.pop("namespace", "") or "default"
        if resource.namespaced:
            metadata["namespace"] = namespace
            if self.get(kinds.NAMESPACES, namespace) is None:
                self.server.create(kinds.NAMESPACES, {"metadata": {"name": namespace}})
        if "name" in metadata and (old := table.get(key_of(metadata))):
            self.server.replace(resource, old.key, {**manifest, "metadata": merge(old.metadata, metadata)})
        else:
            self.server.create(resource, {**manifest, "metadata": metadata})


def _in_default(resource: Resource[Any], key: str) -> str:
    return f"default/{key}" if resource.namespaced and "/" not in key else key


def simulate(
    scenario: Callable[[SimulatedCluster], Awaitable[R]],
    *,
    catalog: Catalog,
    settings: Settings | None = None,
    seed: int = 0,
    start_controller: bool = True,
    start: float = START,
    events_kept: int = 20_000,
) -> R:
    """Runs `scenario` on a new cluster. An unexpected exception anywhere, even a logged one, ends it."""

    async def main() -> R:
        tasks = asyncio.TaskGroup()
        cluster = SimulatedCluster(
            tasks,
            seed=seed,
            catalog=catalog,
            settings=settings or Settings(),
            start=start,
            events_kept=events_kept,
        )
        try:
            with cluster.journal.listening():
                async with tasks:
                    cluster.start_cloud()
                    if start_controller:
                        cluster.start_controller()
                    result = await scenario(cluster)
                    await cluster.advance(0)
                    cluster.stop()
        except BaseExceptionGroup as group:
            error: BaseException = group
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
        else:
            return result
        error.add_note(cluster.describe())
        raise error

    return run_on_virtual_time(main())
