"""The provider and the stand-in on the in-memory API server: alone for the contract, or under the controllers."""

import asyncio
import functools
import inspect
import random

import msgspec

from moksu.api.resources import NODE_CLAIMS, NODE_POOLS, NODES, resource_for
from moksu.api.settings import parse_settings
from moksu.controllers.manager import build_context, run_controllers
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import LoopClock
from moksu.kube.events import EventRecorder
from moksu.kube.transport import Response
from moksu.providers.base import ProviderContext
from moksu.providers.cluster_api import PROVIDER
from moksu.providers.cluster_api.node_class import KIND
from moksu.providers.simulated.kubelet import SimulatedKubelet
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.transport import MemoryTransport
from moksu.simulation.cluster import simulate
from moksu.simulation.link import Link
from moksu.simulation.virtual_time import START
from tests import builders
from tests.e2e.harness import eventually
from tests.providers.cluster_api import stand_in
from tests.providers.cluster_api.stand_in import CLASS_REF, DEPLOYMENTS, MACHINES, NAMESPACE, StandIn


class DiscoveringTransport(MemoryTransport):
    async def request(self, method, path, **options):
        if path == f"/apis/{stand_in.INFRASTRUCTURE}":
            preferred = {"preferredVersion": {"groupVersion": stand_in.TEMPLATES.api_version}}
            return Response(200, msgspec.json.encode(preferred))
        return await super().request(method, path, **options)


def install(api):
    for resource in (*stand_in.RESOURCES, KIND.resource):
        api.serve(resource)
    api.create(resource_for("v1", "Namespace"), {"metadata": {"name": NAMESPACE}})
    api.create(KIND.resource, stand_in.node_class())


def client_of(api):
    return Client(DiscoveringTransport(api, random.Random(0)), qps=1e6, burst=10**6)


class ContractRig:
    factory, catalog = PROVIDER, None
    settings = parse_settings({"cluster_name": stand_in.CLUSTER})

    def __init__(self):
        self.clock = LoopClock(START)
        self.api = ApiServer(self.clock, random.Random(0))
        install(self.api)
        for name, cpu, zone in (("small", 2, "a"), ("large", 8, "b")):
            self.api.create(DEPLOYMENTS, stand_in.machine_deployment(name, cpu, f"{4 * cpu}Gi", zone=zone))
        self.cluster_api = StandIn(client_of(self.api), client_of(self.api), self.clock)
        self._tasks = []

    @property
    def node_class(self):
        return self._cache.node_classes.get("default")

    async def create(self, manifest):
        return await self._client.create(NODE_CLAIMS, manifest)

    async def sell_out(self, type_name):
        self.cluster_api.failing.add(type_name)

    async def restart(self):
        await self.stop()
        self._client = client = client_of(self.api)
        self._cache = cache = Cache(client, (NODES, NODE_CLAIMS, NODE_POOLS, KIND.resource), class_kind=KIND)
        events = EventRecorder(client, self.clock)
        context = ProviderContext(
            client=client, cache=cache, clock=self.clock, events=events, settings=self.settings
        )
        self.provider = await PROVIDER(context)
        self._tasks = [asyncio.create_task(cache.run())]
        await cache.wait_until_synced()
        self._tasks.append(asyncio.create_task(self.provider.run()))
        await eventually(lambda: self.provider.class_problem(self.node_class) is None)

    async def stop(self):
        for task in self._tasks:
            assert task.cancel(), task.exception()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks = []


class World:
    """A simulated cluster that manages itself, with the real controllers."""

    def __init__(self, sim):
        self.sim = sim
        install(sim.server)
        self.cluster_api = StandIn(client_of(sim.server), client_of(sim.server), sim.clock, boot_seconds=40)
        sim.spawn(self.cluster_api.run())
        sim.spawn(self._play_kubelet())
        self.link = self._running = None

    async def _play_kubelet(self):
        client = client_of(self.sim.server)
        cache = Cache(client, (NODES, resource_for("v1", "Pod")))
        self.sim.spawn(cache.run())
        await cache.wait_until_synced()
        await SimulatedKubelet(client, cache, self.sim.clock, runs=lambda node: True, leases=False).run()

    def start(self):
        """Ends any earlier controller, as `kill -9` would."""
        self.kill()
        rng = self.sim.random(f"controller {self.sim.elapsed}")
        self.link = link = Link(DiscoveringTransport(self.sim.server, rng, "moksu-1"), rng)

        async def lead():
            self._running = asyncio.current_task()
            await run_controllers(await build_context(link, self.sim.clock, self.sim.settings, PROVIDER))

        self.sim.spawn(lead())

    def kill(self):
        if self._running:
            self.link.cut()
            self._running.cancel()
            self._running = None

    def add(self, *arguments, **options):
        self.sim.server.create(DEPLOYMENTS, stand_in.machine_deployment(*arguments, **options))

    def pool(self, name="default", *, template=None, **spec):
        self.sim.apply(builders.pool(name, template={"nodeClassRef": CLASS_REF, **(template or {})}, **spec))

    def edit(self, name, patch):
        self.sim.server.patch(DEPLOYMENTS, f"{NAMESPACE}/{name}", patch)

    def upgrade(self, name, version="v1.35.0"):
        self.edit(name, {"spec": {"template": {"spec": {"version": version}}}})

    def replicas(self):
        records = self.sim.server.table(DEPLOYMENTS).records.values()
        return {
            record.metadata["name"]: record.spec["replicas"] for record in records if record.spec["replicas"]
        }

    def machines(self):
        return {
            record.metadata["name"]: record for record in self.sim.server.table(MACHINES).records.values()
        }

    def claimed(self):
        return {claim.status.node_name for claim in self.sim.claims()}


def in_world(test=None, **flags):
    if test is None:
        return functools.partial(in_world, **flags)

    def run_test(**arguments):
        simulate(
            lambda sim: test(World(sim), sim, **arguments),
            catalog=builders.catalog(),
            settings=parse_settings({"cluster_name": stand_in.CLUSTER, **flags}),
            start_controller=False,
        )

    functools.update_wrapper(run_test, test)
    del run_test.__wrapped__
    run_test.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[2:])
    return run_test
