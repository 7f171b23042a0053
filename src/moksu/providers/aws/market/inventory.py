"""A region's instance types with their prices: the last good answer from AWS, or else the bundled estimates."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from moksu.api import labels
from moksu.catalog.types import Catalog, InstanceType, Offering
from moksu.providers.aws import operations
from moksu.providers.aws.catalog import ec2
from moksu.providers.aws.catalog.bundled import estimated_prices
from moksu.providers.aws.gateway import Gateway, Record, filters
from moksu.providers.aws.market.prices import OnDemandPrices, SpotPrices, from_dollars
from moksu.providers.base import CloudError


@dataclass(frozen=True, eq=False, kw_only=True)
class Inventory:
    records: Mapping[str, Record] = field(default_factory=dict)
    """DescribeInstanceTypes' records, by name."""
    zones: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By type, the zones that offer it."""
    on_demand: OnDemandPrices | None = None
    spot: SpotPrices | None = None
    """None until real prices have been had."""
    interruption_rates: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """By type and zone. These and the next come only from a catalog file."""
    cpu_performance: Mapping[str, float] = field(default_factory=dict)

    def priced_by(self, catalog: Catalog) -> "Inventory":
        """Only the file's types, at the file's prices."""
        on_demand: OnDemandPrices = {}
        spot: SpotPrices = {}
        rates = {}
        for instance_type in catalog.instance_types:
            for offering in instance_type.offerings:
                if offering.capacity_type == labels.ON_DEMAND:
                    on_demand[instance_type.name] = offering.price
                elif offering.capacity_type == labels.SPOT:
                    spot[instance_type.name, offering.zone] = offering.price
                    rates[instance_type.name, offering.zone] = offering.interruption_rate
        listed = {
            instance_type.name: instance_type.cpu_performance for instance_type in catalog.instance_types
        }
        records = {name: record for name, record in self.records.items() if name in listed}
        return replace(
            self,
            records=records,
            on_demand=on_demand,
            spot=spot,
            interruption_rates=rates,
            cpu_performance=listed,
        )

    def instance_types(self, region: str, memory_overhead: float) -> tuple[InstanceType, ...]:
        """A type without a price has no offerings. It stays, since it may be reserved, or running."""
        estimated = self.on_demand is None or self.spot is None
        return tuple(
            ec2.instance_type(
                record,
                region,
                self._offerings(record, region),
                memory_overhead=memory_overhead,
                estimated_prices=estimated,
                cpu_performance=self.cpu_performance.get(name, 0.0),
            )
            for name, record in sorted(self.records.items())
            if name in self.zones
        )

    def _offerings(self, record: Record, region: str) -> list[Offering]:
        name = record["InstanceType"]
        sold_as = record.get("SupportedUsageClasses", ())
        offerings = []
        for zone in self.zones[name]:
            for capacity_type in (labels.ON_DEMAND, labels.SPOT):
                if capacity_type in sold_as and (price := self._price(name, region, zone, capacity_type)):
                    rate = (
                        self.interruption_rates.get((name, zone), 0.0)
                        if capacity_type == labels.SPOT
                        else 0.0
                    )
                    offerings.append(Offering(zone, capacity_type, price, interruption_rate=rate))
        return offerings

    def _price(self, name: str, region: str, zone: str, capacity_type: str) -> float | None:
        if capacity_type == labels.ON_DEMAND and self.on_demand is not None:
            return self.on_demand.get(name)
        if capacity_type == labels.SPOT and self.spot is not None:
            return self.spot.get((name, zone))
        return from_dollars(estimated_prices().get(name, {}).get(capacity_type, 0), region)


async def fetch_types(gateway: Gateway) -> Inventory:
    """Without prices."""
    bootable = {
        "supported-virtualization-type": ["hvm"],
        "processor-info.supported-architecture": ["x86_64", "arm64"],
    }
    records, offerings = await asyncio.gather(
        gateway.list_all(operations.DESCRIBE_INSTANCE_TYPES, Filters=filters(bootable)),
        gateway.list_all(operations.DESCRIBE_INSTANCE_TYPE_OFFERINGS, LocationType="availability-zone"),
    )
    if not records or not offerings:
        raise CloudError(f"EC2 lists no instance types in {gateway.region}")
    zones: dict[str, list[str]] = {}
    for offering in offerings:
        zones.setdefault(offering["InstanceType"], []).append(offering["Location"])
    return Inventory(
        records={record["InstanceType"]: record for record in records if ec2.is_supported(record)},
        zones={name: tuple(sorted(offered)) for name, offered in zones.items()},
    )
