"""Keeps the region's instance types and prices current. A failed refresh changes nothing."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

from prometheus_client import Gauge

from moksu.api import labels
from moksu.api.errors import InputError
from moksu.catalog.types import InstanceType
from moksu.providers.aws.gateway import Gateway
from moksu.providers.aws.market import prices
from moksu.providers.aws.market.inventory import Inventory, fetch_types
from moksu.providers.aws.periodic import every
from moksu.providers.base import CloudError, ProviderContext

log = logging.getLogger(__name__)

_HOUR = 3600
_PRICE_PATIENCE_SECONDS = 30

ESTIMATED = Gauge(
    "moksu_aws_prices_estimated", "1 while bundled estimates stand in for AWS's prices.", ["capacity_type"]
)


class MarketFeed:
    def __init__(self, context: ProviderContext, gateway: Gateway) -> None:
        if context.catalog and context.catalog.region != gateway.region:
            raise InputError(
                f"--catalog is for {context.catalog.region}, and the AWS region is {gateway.region}"
            )
        self._context = context
        self._gateway = gateway
        self._building = asyncio.Lock()
        self._prices_awaited = False
        self._loaded = asyncio.Event()
        self.inventory = Inventory()
        self.instance_types: tuple[InstanceType, ...] = ()
        self.error: CloudError | None = None
        """Why there are no instance types."""

    async def wait_for_first_try(self) -> None:
        await self._loaded.wait()

    def vcpus_of(self, type_name: str) -> int:
        """A type that is not known counts as larger than any."""
        record = self.inventory.records.get(type_name)
        return int(record["VCpuInfo"]["DefaultVCpus"]) if record else sys.maxsize

    async def run(self) -> None:
        jobs = {"instancetype": (12 * _HOUR, self.refresh_types)}
        if self._context.catalog is None:
            jobs["pricing.spot"] = (_HOUR, self.refresh_spot)
            if prices.has_price_list(self._gateway.region) and not self._context.settings.aws.isolated_vpc:
                jobs["pricing.ondemand"] = (12 * _HOUR, self.refresh_on_demand)
        tried = {name: asyncio.Event() for name in jobs}
        async with asyncio.TaskGroup() as tasks:
            for name, (seconds, work) in jobs.items():
                tasks.create_task(every(seconds, f"providers.{name}", _then_set(work, tried[name])))
            # Nothing is bought on estimates merely because real prices are a moment behind.
            await tried["instancetype"].wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(_PRICE_PATIENCE_SECONDS):
                    for event in tried.values():
                        await event.wait()
            self._prices_awaited = True
            await self._publish()
            self._loaded.set()

    async def refresh_types(self) -> None:
        try:
            fetched = await fetch_types(self._gateway)
        except CloudError as error:
            self.error = error
            raise
        self.inventory = replace(self.inventory, records=fetched.records, zones=fetched.zones)
        if self._context.catalog:
            self.inventory = self.inventory.priced_by(self._context.catalog)
        await self._publish()

    async def refresh_on_demand(self) -> None:
        fetched = await prices.fetch_on_demand(self._gateway)
        self.inventory = replace(self.inventory, on_demand=fetched)
        await self._publish()

    async def refresh_spot(self) -> None:
        fetched = await prices.fetch_spot(self._gateway, self._context.clock.now())
        self.inventory = replace(self.inventory, spot=fetched)
        await self._publish()

    async def _publish(self) -> None:
        if not self._prices_awaited:
            return
        async with self._building:
            inventory, overhead = self.inventory, self._context.settings.aws.vm_memory_overhead_percent
            self.instance_types = await self._context.clock.offload(
                lambda: inventory.instance_types(self._gateway.region, overhead)
            )
        for capacity_type, real in ((labels.ON_DEMAND, inventory.on_demand), (labels.SPOT, inventory.spot)):
            ESTIMATED.labels(capacity_type).set(real is None)
            if real is None:
                log.warning("using bundled price estimates", extra={"capacity_type": capacity_type})
        self._context.offerings_changed()


def _then_set(work: Callable[[], Awaitable[None]], tried: asyncio.Event) -> Callable[[], Awaitable[None]]:
    async def run() -> None:
        try:
            await work()
        finally:
            tried.set()

    return run
