"""The AWS provider alone, between the test bed and the in-memory API server."""

import asyncio
import random
import time

from moksu.api import labels as keys
from moksu.api.quantity import format_resources
from moksu.api.resources import (
    EVENTS,
    NODE_CLAIMS,
    NODE_CLASSES,
    NODE_OVERLAYS,
    NODE_POOLS,
    NODES,
    resource_for,
)
from moksu.api.settings import parse_settings
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import SystemClock
from moksu.kube.conditions import set_status, true
from moksu.kube.events import EventRecorder
from moksu.kube.transport import Response
from moksu.providers.aws import create
from moksu.providers.base import ProviderContext
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.transport import MemoryTransport
from tests.builders import requirement
from tests.e2e.harness import eventually
from tests.providers.contract import claim_manifest

ON_DEMAND = requirement(keys.CAPACITY_TYPE, "In", keys.ON_DEMAND)
SPOT = requirement(keys.CAPACITY_TYPE, "In", keys.SPOT)


def types(*names):
    return requirement(keys.INSTANCE_TYPE, "In", *names)


class SkippingClock(SystemClock):
    """Real time, since the bed is reached over real sockets, plus what a test has skipped."""

    skipped = 0.0

    def now(self):
        return time.time() + self.skipped


class _RefusingTransport(MemoryTransport):
    def __init__(self, rig):
        super().__init__(rig.api, random.Random(0))
        self._rig = rig

    async def request(self, method, path, **options):
        if method == self._rig.refuse:
            return Response(403, b"{}")
        return await super().request(method, path, **options)


class Rig:
    factory = staticmethod(create)

    def __init__(self, bed):
        self.bed = bed
        self.clock = SkippingClock()
        self.api = ApiServer(self.clock, random.Random(0))
        self.client = Client(MemoryTransport(self.api, random.Random(0)))
        self.replans = 0
        self.may_write = True
        self.refuse = None
        """The HTTP method that the API server refuses the provider."""
        self._tasks = []

    async def start(self, node_class=None, *, catalog=None, **flags):
        """Returns once the class has been resolved, for better or worse."""
        self.settings = parse_settings({"cluster_name": self.bed.cluster_name, **flags})
        self.catalog = catalog
        if await self.client.get(NODE_CLASSES, "default") is None:
            await self.client.create(NODE_CLASSES, node_class or self.bed.node_class())
        await self.restart()

    async def restart(self):
        await self.stop()
        client = Client(_RefusingTransport(self), may_write=lambda: self.may_write)
        self.cache = Cache(client, (NODES, NODE_CLAIMS, NODE_POOLS, NODE_CLASSES, NODE_OVERLAYS))
        context = ProviderContext(
            client=client,
            cache=self.cache,
            clock=self.clock,
            events=EventRecorder(client, self.clock),
            settings=self.settings,
            catalog=self.catalog,
            may_write=lambda: self.may_write,
            offerings_changed=self._count_replan,
        )
        self.provider = await create(context)
        self._tasks = [asyncio.create_task(self.cache.run()), asyncio.create_task(context.events.run())]
        await self.cache.wait_until_synced()
        self._tasks.append(asyncio.create_task(self.provider.run()))
        await self.resolved()

    async def stop(self):
        for task in self._tasks:
            assert task.cancel(), task.exception()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks = []

    async def resolved(self):
        def is_resolved():
            node_class = self.node_class
            ready = node_class.condition("Ready")
            is_written = ready and ready.observed_generation == node_class.metadata.generation
            return self.problem != "it is being resolved" and (is_written or not self.may_write)

        await eventually(is_resolved, "the class to be resolved")

    @property
    def node_class(self):
        return self.cache.node_classes.get("default")

    @property
    def problem(self):
        return self.provider.class_problem(self.node_class)

    @property
    def types(self):
        return {each.name: each for each in self.provider.instance_types(self.node_class)}

    def offerings(self, type_name, capacity_type):
        return [each for each in self.types[type_name].offerings if each.capacity_type == capacity_type]

    async def patch(self, resource, name, patch, subresource=""):
        return await self._seen(resource, await self.client.patch(resource, name, patch, subresource))

    async def edit_class(self, **spec):
        await self.patch(NODE_CLASSES, "default", {"spec": spec})
        await self.resolved()

    async def create(self, manifest):
        resource = resource_for(manifest["apiVersion"], manifest["kind"])
        return await self._seen(resource, await self.client.create(resource, manifest))

    async def claim(self, *requirements, name="claim", **spec):
        return await self.create(claim_manifest(name, *requirements, **spec))

    async def launch(self, *requirements, name="claim", **spec):
        """Launches a claim and records it, as the lifecycle controller does. Returns it with the bed's instance."""
        claim = await self.claim(*requirements, name=name, **spec)
        instance = await self.provider.launch(claim)
        return await self.record(claim, instance), self.bed.instances.by_id[
            instance.provider_id.rpartition("/")[2]
        ]

    async def record(self, claim, instance):
        metadata = {
            "labels": instance.labels,
            "annotations": instance.annotations,
            "finalizers": [keys.TERMINATION_FINALIZER],
        }
        claim = await self.client.patch(NODE_CLAIMS, claim.name, {"metadata": metadata})
        fields = {
            "providerID": instance.provider_id,
            "imageID": instance.image_id,
            "capacity": format_resources(instance.capacity),
        }
        claim = await set_status(self.client, claim, self.clock.now(), [true("Launched")], fields=fields)
        return await self._seen(NODE_CLAIMS, claim)

    def latest(self, claim):
        return self.cache.claims.get(claim.name)

    async def events(self, reason):
        return [event for event in await self.client.list(EVENTS) if event.reason == reason]

    async def sell_out(self, type_name):
        self.bed.fleet.exhaust(instance_type=type_name)

    async def _seen(self, resource, obj):
        self.cache.store(resource).observe(obj)
        return obj

    def _count_replan(self):
        self.replans += 1
