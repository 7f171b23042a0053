"""A region's real instance types and prices as a catalog, for use without AWS."""

import asyncio
from dataclasses import replace

from moksu.api import labels
from moksu.api.errors import InputError
from moksu.api.timestamps import format_timestamp
from moksu.catalog.types import Catalog
from moksu.providers.aws import operations
from moksu.providers.aws.catalog.ec2 import DEFAULT_MEMORY_OVERHEAD
from moksu.providers.aws.gateway import Gateway
from moksu.providers.aws.market import prices
from moksu.providers.aws.market.inventory import fetch_types

# Only this command calls it, under a person's credentials, so the controller's policy does not grant it.
_DESCRIBE_ZONES = operations.Operation("ec2", "DescribeAvailabilityZones")


async def fetch_catalog(gateway: Gateway, now: float) -> Catalog:
    """Nothing in it is an estimate: if any call fails, so does this."""
    if not prices.has_price_list(gateway.region):
        raise InputError(f"AWS has no Price List API for {gateway.region}")
    # Alone first, so that bad credentials or a mistyped region fail once, and quickly.
    described = (await gateway.call(_DESCRIBE_ZONES))["AvailabilityZones"]
    zone_labels = {zone["ZoneName"]: {labels.ZONE_ID: zone["ZoneId"]} for zone in described}
    inventory, on_demand, spot = await asyncio.gather(
        fetch_types(gateway), prices.fetch_on_demand(gateway), prices.fetch_spot(gateway, now)
    )
    priced = replace(inventory, on_demand=on_demand, spot=spot)
    types = tuple(
        replace(each, offerings=tuple(replace(o, labels=zone_labels.get(o.zone, {})) for o in each.offerings))
        for each in priced.instance_types(gateway.region, DEFAULT_MEMORY_OVERHEAD)
        if each.offerings
    )
    zones = sorted({offering.zone for each in types for offering in each.offerings})
    return Catalog(gateway.region, tuple(zones), format_timestamp(now)[:10], types)
