"""The Azure provider alone, between the test bed and the in-memory API server."""

import asyncio
import random

from moksu.api import labels as keys
from moksu.api.resources import NODE_CLAIMS, NODE_OVERLAYS, NODE_POOLS, NODES
from moksu.api.settings import parse_settings
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.events import EventRecorder
from moksu.providers.azure import AKS, PROVIDER
from moksu.providers.base import ProviderContext
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.transport import MemoryTransport
from tests.e2e.harness import eventually
from tests.providers.aws.rig import SkippingClock
from tests.providers.azure.bed import CLUSTER, GROUP, SUBSCRIPTION
from tests.providers.contract import claim_manifest

FLAGS = {"cluster_name": CLUSTER, "azure_subscription_id": SUBSCRIPTION, "arm_resource_group": GROUP}
CLASS_REF = {"group": "karpenter.azure.com", "kind": "AKSNodeClass", "name": "default"}


def node_class(**spec):
    header = {"apiVersion": "karpenter.azure.com/v1beta1", "kind": "AKSNodeClass"}
    return {**header, "metadata": {"name": "default"}, "spec": spec}


def size_of(machine):
    return machine["properties"]["hardware"]["vmSize"]


class Rig:
    factory = PROVIDER

    def __init__(self, bed):
        self.bed = bed
        self.clock = SkippingClock()
        self.api = ApiServer(self.clock, random.Random(0))
        self.client = Client(MemoryTransport(self.api, random.Random(0)))
        self.api.serve(AKS.resource)
        self.may_write = True
        self._tasks = []

    async def start(self, spec=None, *, catalog=None, **flags):
        self.settings, self.catalog = parse_settings(FLAGS | flags), catalog
        await self.client.create(AKS.resource, node_class(**spec or {}))
        await self.restart()
        await eventually(lambda: self.node_class.metadata.finalizers)

    async def restart(self):
        await self.stop()
        client = Client(MemoryTransport(self.api, random.Random(0)))
        self.cache = Cache(
            client, (NODES, NODE_CLAIMS, NODE_POOLS, NODE_OVERLAYS, AKS.resource), class_kind=AKS
        )
        context = ProviderContext(
            client=client,
            cache=self.cache,
            clock=self.clock,
            events=EventRecorder(client, self.clock),
            settings=self.settings,
            catalog=self.catalog,
            may_write=lambda: self.may_write,
        )
        self.provider = await PROVIDER(context)
        self._tasks = [asyncio.create_task(self.cache.run()), asyncio.create_task(context.events.run())]
        await self.cache.wait_until_synced()
        self._tasks.append(asyncio.create_task(self.provider.run()))

    async def stop(self):
        for task in self._tasks:
            assert task.cancel(), task.exception()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks = []

    @property
    def node_class(self):
        return self.cache.node_classes.get("default")

    @property
    def types(self):
        return {size.name: size for size in self.provider.instance_types(self.node_class)}

    def available(self, capacity_type):
        return {
            name.removeprefix("Standard_"): zones
            for name, size in self.types.items()
            if (
                zones := [
                    offering.zone[-1]
                    for offering in size.offerings
                    if offering.available and offering.capacity_type == capacity_type
                ]
            )
        }

    async def create(self, manifest):
        claim = await self.client.create(NODE_CLAIMS, manifest)
        self.cache.claims.observe(claim)
        return claim

    async def claim(self, *requirements, name="claim", **spec):
        return await self.create(claim_manifest(name, *requirements, class_ref=CLASS_REF, **spec))

    async def launch(self, *requirements, name="claim", **spec):
        """Launches a claim and records it, as the lifecycle controller does. Returns it with the bed's machine."""
        instance = await self.provider.launch(await self.claim(*requirements, name=name, **spec))
        metadata = {
            "labels": instance.labels,
            "annotations": instance.annotations,
            "finalizers": [keys.TERMINATION_FINALIZER],
        }
        await self.client.patch(NODE_CLAIMS, name, {"metadata": metadata})
        status = {"providerID": instance.provider_id}
        claim = await self.client.patch(NODE_CLAIMS, name, {"status": status}, "status")
        self.cache.claims.observe(claim)
        machine_id = instance.annotations["karpenter.azure.com/aks-machine-resource-id"]
        return claim, self.bed.machines[machine_id.rpartition("/")[2]]

    async def edit_class(self, **spec):
        self.cache.node_classes.observe(await self.client.patch(AKS.resource, "default", {"spec": spec}))

    async def refreshed(self):
        """Waits until the provider has read the cluster and its machines again."""
        for _ in range(2):
            self.bed.requests.clear()
            await eventually(lambda: any(path.endswith(CLUSTER) for _, path in self.bed.requests))

    async def sell_out(self, type_name):
        self.bed.failure = lambda machine: (
            size_of(machine) == type_name and ("AllocationFailed", "No capacity.")
        )
