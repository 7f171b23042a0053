"""On-demand and spot prices from AWS. An empty answer counts as a failure, so it never replaces good prices."""

import asyncio
from datetime import UTC, datetime

import msgspec

from moksu.providers.aws import operations
from moksu.providers.aws.gateway import Gateway, Record
from moksu.providers.base import CloudError

OnDemandPrices = dict[str, float]
SpotPrices = dict[tuple[str, str], float]
"""By type and zone."""

_TENANCY_BY_PRODUCT = {"Compute Instance": "Shared", "Compute Instance (bare metal)": "Dedicated"}


_YUAN_A_DOLLAR = 7.0


def currency(region: str) -> str:
    """What AWS quotes the region's prices in, spot prices too."""
    return "CNY" if region.startswith("cn-") else "USD"


def from_dollars(amount: float, region: str) -> float:
    """An estimate in the region's currency, so that it can stand beside AWS's prices."""
    return amount * _YUAN_A_DOLLAR if currency(region) == "CNY" else amount


def has_price_list(region: str) -> bool:
    return not region.startswith(("us-gov-", "us-iso"))


async def fetch_on_demand(gateway: Gateway) -> OnDemandPrices:
    listings = await asyncio.gather(*(_products(gateway, *pair) for pair in _TENANCY_BY_PRODUCT.items()))
    prices = {}
    for listing in listings:
        for text in listing:
            product = msgspec.json.decode(text)
            if price := _hourly_price(product, currency(gateway.region)):
                prices[product["product"]["attributes"]["instanceType"]] = price
    if not prices:
        raise CloudError(f"the Price List API has no on-demand prices for {gateway.region}")
    return prices


async def fetch_spot(gateway: Gateway, now: float) -> SpotPrices:
    rows = await gateway.list_all(
        operations.DESCRIBE_SPOT_PRICE_HISTORY,
        ProductDescriptions=["Linux/UNIX", "Linux/UNIX (Amazon VPC)"],
        StartTime=datetime.fromtimestamp(now, UTC),
    )
    rows.sort(key=lambda row: row["Timestamp"])
    prices = {(row["InstanceType"], row["AvailabilityZone"]): float(row["SpotPrice"]) for row in rows}
    if not prices:
        raise CloudError(f"EC2 has no spot prices for {gateway.region}")
    return prices


async def _products(gateway: Gateway, product_family: str, tenancy: str) -> list[str]:
    wanted = {
        "regionCode": gateway.region,
        "productFamily": product_family,
        "tenancy": tenancy,
        "operatingSystem": "Linux",
        "preInstalledSw": "NA",
        "capacitystatus": "Used",
        "marketoption": "OnDemand",
    }
    terms = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
    return await gateway.list_all(operations.GET_PRODUCTS, ServiceCode="AmazonEC2", Filters=terms)


def _hourly_price(product: Record, unit: str) -> float:
    """Zero for a product that is listed but not sold."""
    for term in product.get("terms", {}).get("OnDemand", {}).values():
        for dimension in term["priceDimensions"].values():
            if price := float(dimension["pricePerUnit"].get(unit) or 0):
                return price
    return 0.0
