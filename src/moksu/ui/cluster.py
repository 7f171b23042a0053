"""A cluster under watch, as snapshots. Its client refuses every write."""

import asyncio
import time
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from moksu.api import resources
from moksu.api.capacity import NodeOverlay
from moksu.api.core import Event
from moksu.api.errors import InputError, MoksuError
from moksu.api.load import LoadTrend
from moksu.api.meta import Object
from moksu.api.model import Model
from moksu.api.quantity import Quantity, Resources, parse_resources
from moksu.api.resources import Resource
from moksu.api.settings import Settings
from moksu.api.settings.sharing import over_controllers
from moksu.catalog.types import Catalog
from moksu.controllers.manager import watched_resources
from moksu.controllers.published import Published, read_published
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.errors import Forbidden, KubeError
from moksu.kube.reflector import Reflector
from moksu.kube.transport import Transport
from moksu.planning.caches import Caches
from moksu.planning.snapshot import FIELDS, Snapshot
from moksu.ui.node_classes import WatchedClasses
from moksu.ui.prices import Prices, region_named_by, work_out_prices
from moksu.ui.timeline import is_of_interest
from moksu.ui.worker import Worker

NODE_METRICS = resources.untyped("metrics.k8s.io/v1beta1", "NodeMetrics", "nodes", namespaced=False)

_PROBE_SECONDS = 10
_PUBLISHED_SECONDS = 15
_NODES_FOR_REGION = 5


class _NodeUsage(Object):
    usage: dict[str, Quantity] = {}


class _UsageList(Model):
    items: tuple[_NodeUsage, ...] | None = None


def planned_resources(settings: Settings) -> list[Resource[Any]]:
    """But for the node classes, whose kind the pools decide."""
    apart = (resources.VOLUME_ATTACHMENTS, resources.NODE_CLASSES)
    return [resource for resource in watched_resources(settings) if resource not in apart]


class WatchedCluster:
    def __init__(
        self,
        transport: Transport,
        settings: Settings,
        catalog: Catalog | None,
        published: Published | None = None,
    ) -> None:
        """Without a catalog, prices are the controller's, or else the bundled ones of the cluster's region."""
        self.server = transport.server
        self._own_settings, self._published = settings, published
        self.settings = self._planning_settings()
        self.prices = Prices()
        self.usage: dict[str, Resources] = {}
        """By node name; empty without metrics-server."""
        self.outage = ""
        """Why the API server cannot be read just now."""
        self.changes = 0
        """Counts the changes to anything that a plan depends on."""
        self._client = Client(transport, may_write=lambda: False)
        kinds = planned_resources(self.settings)
        # A cluster of Cluster Autoscaler's serves none of Karpenter's kinds.
        self._cache = Cache(self._client, kinds, optional=kinds)
        self._classes = WatchedClasses(self._client, self._cache.pools, self._changed)
        self._events: Reflector[Event] = Reflector(self._client, resources.EVENTS, keep=is_of_interest)
        self.events = self._events.store
        self.claims = self._cache.claims
        self._catalog = catalog
        self._priced_for: object = None
        self._pricing = Worker()
        self._planner_caches = Caches()
        self._snapshot: Snapshot | None = None
        for kind in kinds:
            self._cache.store(kind).subscribe(self._changed)

    @property
    def complete(self) -> bool:
        """Whether every kind that a plan depends on has been read."""
        return self._cache.synced and self._classes.synced

    @property
    def showable(self) -> bool:
        """Nodes and pods are worth showing even to an account that may read nothing else."""
        listed = bool(self._cache.nodes.version and self._cache.pods.version)
        return self.complete or (listed and bool(self._cache.errors or self._classes.errors))

    @property
    def forbidden(self) -> list[str]:
        errors = {**self._cache.errors, **self._classes.errors, resources.EVENTS.kind: self._events.error}
        return [kind for kind, error in errors.items() if isinstance(error, Forbidden)]

    @property
    def overlays(self) -> tuple[NodeOverlay, ...]:
        return tuple(self._cache.store(resources.NODE_OVERLAYS).values())

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._cache.run())
            tasks.create_task(self._classes.run())
            tasks.create_task(self._events.run())
            tasks.create_task(self._follow_controller())

    async def _follow_controller(self) -> None:
        while True:
            with suppress(KubeError):
                earlier = self._published
                self._published = await read_published(self._client, time.time(), lambda _: None, earlier)
                if self._published != earlier:
                    self.settings = self._planning_settings()
                    self._changed(None, None)
            await asyncio.sleep(_PUBLISHED_SECONDS)

    def _planning_settings(self) -> Settings:
        flags = self._published.settings if self._published else {}
        return over_controllers(self._own_settings, flags, lambda _: None)

    async def snapshot(self) -> Snapshot:
        """The same object for as long as nothing changes."""
        await self._reprice()
        if self._snapshot is None:
            stores: dict[str, Any] = {name: self._cache.frozen(kind) for kind, name in FIELDS.items()}
            stores["node_classes"] = self._classes.frozen()
            self._snapshot = Snapshot(
                instance_types=self.prices.offer.instance_types,
                pool_problems=self.prices.offer.pool_problems,
                pods_by_node=self._cache.pods_by_node.frozen(),
                caches=self._planner_caches,
                load=self._published.load if self._published else LoadTrend(),
                **stores,
            )
        return self._snapshot

    async def probe(self) -> None:
        """A watch that has gone quiet looks like a quiet cluster, so the server is asked."""
        try:
            async with asyncio.timeout(_PROBE_SECONDS):
                await self._client.request("GET", resources.NODES.collection_path(), query={"limit": "1"})
            self.outage = ""
        except Forbidden:
            self.outage = ""
        except TimeoutError:
            self.outage = f"the API server at {self.server} does not answer"
        except MoksuError as error:
            self.outage = str(error)

    async def read_usage(self) -> None:
        try:
            body = await self._client.request("GET", NODE_METRICS.collection_path(), attempts=1)
            items = msgspec.json.decode(body, type=_UsageList).items or ()
            self.usage = {each.name: parse_resources(each.usage) for each in items}
        except (KubeError, InputError, msgspec.DecodeError):
            self.usage = {}

    async def _reprice(self) -> None:
        """The planner remembers what it has worked out about instance types for as long as they are the same."""
        cache = self._cache
        pools = list(cache.pools.values())
        others = [*self._classes.values(), *self.overlays]
        places = [*islice(cache.nodes.values(), _NODES_FOR_REGION), *pools, *others]
        catalog = self._catalog or (self._published and self._published.catalog) or region_named_by(places)
        # A pool's status changes with every node, and has no bearing on prices.
        basis = (catalog, self.settings, [(each.name, each.spec, each.annotations) for each in pools], others)
        if basis != self._priced_for:
            self.prices = await self._pricing.run(
                lambda: work_out_prices([*pools, *others], catalog, self.settings)
            )
            self._priced_for, self._snapshot = basis, None

    def _changed(self, old: Object | None, new: Object | None) -> None:
        self.changes += 1
        self._snapshot = None
