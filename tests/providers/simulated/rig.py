"""The simulated provider on the in-memory API server, with no controllers and no scheduler."""

import asyncio
import functools
import inspect
import random
from contextlib import asynccontextmanager

from moksu.api.resources import NODE_CLAIMS, NODE_CLASSES, NODE_POOLS, NODES, PODS, resource_for
from moksu.api.settings import parse_settings
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import LoopClock
from moksu.kube.events import EventRecorder
from moksu.providers.base import ProviderContext
from moksu.providers.simulated import create
from moksu.providers.simulated.faults import Faults, Offerings, faults_manifest
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.transport import MemoryTransport
from moksu.simulation.virtual_time import START, run_on_virtual_time
from tests import builders
from tests.e2e.harness import eventually
from tests.providers.contract import claim_manifest

GPU = builders.instance_type("gpu", 8, "32Gi", 1.0, extra={"nvidia.com/gpu": 1})
SPOT = builders.instance_type("xl", 16, "64Gi", 0.8, spot=0.3)
CATALOG = builders.catalog(builders.S, builders.M, builders.L, SPOT, GPU)


class Rig:
    factory = staticmethod(create)

    def __init__(self, catalog, flags):
        self.clock = LoopClock(START)
        self.api = ApiServer(self.clock, random.Random(0))
        self.transport = MemoryTransport(self.api, random.Random(0))
        self.client = Client(self.transport)
        self.replans = 0
        self.catalog = catalog
        self.settings = parse_settings(flags)
        self._tasks = []

    @property
    def cloud(self):
        return self.provider.cloud

    @property
    def node_class(self):
        return self.cache.node_classes.get("default")

    async def create(self, manifest):
        created = await self.client.create(resource_for(manifest["apiVersion"], manifest["kind"]), manifest)
        await asyncio.sleep(0.05)
        return created

    async def restart(self):
        await self.stop()
        client = Client(self.transport)
        self.cache = Cache(client, (PODS, NODES, NODE_CLAIMS, NODE_POOLS, NODE_CLASSES))
        context = ProviderContext(
            client=client,
            cache=self.cache,
            clock=self.clock,
            events=EventRecorder(client, self.clock),
            settings=self.settings,
            catalog=self.catalog,
            offerings_changed=self._count_replan,
        )
        self.provider = await create(context)
        self._tasks = [asyncio.create_task(self.cache.run()), asyncio.create_task(context.events.run())]
        await self.cache.wait_until_synced()
        self._tasks.append(asyncio.create_task(self.provider.run()))
        await self.cloud.synced.wait()
        await asyncio.sleep(0.05)

    async def stop(self):
        for task in self._tasks:
            assert task.cancel(), task.exception()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks = []

    async def sell_out(self, type_name):
        faults = Faults(sold_out=(Offerings(instance_type=type_name),))
        await self.create(faults_manifest(faults))
        await eventually(lambda: self.cloud.faults == faults)

    async def launch(self, name="claim", *requirements, **spec):
        return await self.provider.launch(await self.create(claim_manifest(name, *requirements, **spec)))

    async def node(self, name="claim", *requirements, **spec):
        """Launches a node, and lifts its taints as registration would."""
        instance = await self.launch(name, *requirements, **spec)
        node = await eventually(lambda: self.node_of(instance))
        return await self.client.patch(NODES, node.name, {"spec": {"taints": None}})

    def node_of(self, instance):
        return self.cache.nodes_by_provider_id.first(instance.provider_id)

    def pod(self, name):
        return self.cache.pods.get(f"default/{name}")

    def _count_replan(self):
        self.replans += 1


@asynccontextmanager
async def running_rig(catalog=CATALOG, **flags):
    rig = Rig(catalog, flags)
    await rig.create(builders.node_class())
    await rig.restart()
    try:
        yield rig
    finally:
        await rig.stop()


def on_virtual_time(catalog=CATALOG, **flags):
    """Runs an async test on virtual time, passing a rig with these settings as its first argument."""

    def decorate(test):
        async def main(**parameters):
            async with running_rig(catalog, **flags) as rig:
                await test(rig, **parameters)

        @functools.wraps(test)
        def run(**parameters):
            run_on_virtual_time(main(**parameters))

        signature = inspect.signature(test)
        run.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
        del run.__wrapped__
        return run

    return decorate
