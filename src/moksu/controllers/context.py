"""What every controller is handed: its cluster, cloud, clock and settings."""

import asyncio
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from moksu.api.load import LoadTrend
from moksu.api.settings import Settings
from moksu.catalog.types import InstanceType
from moksu.controllers.offerings import PoolOfferings
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import Clock
from moksu.kube.events import EventRecorder
from moksu.planning.caches import Caches
from moksu.planning.snapshot import FIELDS, Snapshot
from moksu.providers.base import CloudProvider
from moksu.providers.declaration import AutoMode


@dataclass
class ObservedLoad:
    trend: LoadTrend = field(default_factory=LoadTrend)
    eased: asyncio.Event = field(default_factory=asyncio.Event)
    """It is set when time alone has made the cluster count as quieter."""


@dataclass(frozen=True, kw_only=True)
class Context:
    client: Client
    cache: Cache
    provider: CloudProvider
    offerings: PoolOfferings
    clock: Clock
    events: EventRecorder
    settings: Settings
    replan: asyncio.Event
    """Set it when something other than a pod may have changed what should be bought."""
    auto_mode: AutoMode | None = None
    buying: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held from a snapshot until its claims exist, so that two buyers cannot share one limit's room."""
    nominated_until: dict[str, float] = field(default_factory=dict)
    """By name, the nodes that pending pods are counting on. Disruption leaves them alone until then."""
    load: ObservedLoad = field(default_factory=ObservedLoad)
    planner_caches: Caches = field(default_factory=Caches)
    serial_numbers: Iterator[int] = field(default_factory=itertools.count)

    def snapshot(self) -> Snapshot:
        return snapshot_of(
            self.cache,
            self.offerings.overlaid().instance_types,
            self.offerings.problems(),
            self.planner_caches,
            self.load.trend,
        )


def snapshot_of(
    cache: Cache,
    instance_types: Mapping[str, tuple[InstanceType, ...]],
    pool_problems: Mapping[str, str],
    caches: Caches | None = None,
    load: LoadTrend | None = None,
) -> Snapshot:
    """Cheap: only the kinds and nodes that changed since the last one are copied."""
    stores: dict[str, Any] = {name: cache.frozen(resource) for resource, name in FIELDS.items()}
    stores["node_classes"] = cache.node_classes.frozen()
    return Snapshot(
        instance_types=instance_types,
        pool_problems=pool_problems,
        caches=caches or Caches(),
        load=load or LoadTrend(),
        pods_by_node=cache.pods_by_node.frozen(),
        **stores,
    )
