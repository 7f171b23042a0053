"""What is for sale: moto's instance types, paged, at made-up prices in AWS's formats."""

import json
from datetime import UTC, datetime

from moto.ec2.models.instance_types import INSTANCE_TYPES

from moksu.providers.simulated.spot import spot_share
from tests.awsbed.listing import filtered, page

FEW_FAMILIES = ("a1", "c5", "c6g", "g4dn", "inf2", "m5", "m5d", "m6g", "p4d", "r5", "t3")
# Parsing the list of types is much of each test's time, so a bed of few families leaves these out.
MIDDLE_SIZES = tuple(f".{size}xlarge" for size in (8, 9, 12, 16, 18, 48))


class Market:
    def __init__(self, zones, families):
        self.zones = zones
        self.types = {
            name: record
            for name, record in sorted(INSTANCE_TYPES.items())
            if families is None or (name.partition(".")[0] in families and not name.endswith(MIDDLE_SIZES))
        }
        self.on_demand = {name: _made_up_price(record) for name, record in self.types.items()}
        self.spot = {
            (name, zone): round(price * spot_share(name, zone), 5)
            for name, price in self.on_demand.items()
            for zone in zones
            if "spot" in self.types[name]["SupportedUsageClasses"]
        }

    def handlers(self):
        return {
            "ec2:DescribeInstanceTypes": self._describe_types,
            "ec2:DescribeInstanceTypeOfferings": self._describe_offerings,
            "ec2:DescribeSpotPriceHistory": self._spot_prices,
            "pricing:GetProducts": self._products,
        }

    def _describe_types(self, parameters):
        fields = {
            "supported-virtualization-type": lambda record: record["SupportedVirtualizationTypes"],
            "processor-info.supported-architecture": lambda r: r["ProcessorInfo"]["SupportedArchitectures"],
        }
        return page(parameters, "InstanceTypes", filtered(parameters, self.types.values(), fields))

    def _describe_offerings(self, parameters):
        offerings = [
            {"InstanceType": name, "LocationType": "availability-zone", "Location": zone}
            for name in self.types
            for zone in self.zones
        ]
        return page(parameters, "InstanceTypeOfferings", offerings)

    def _spot_prices(self, parameters):
        """The price in force comes with an older one, in no promised order, as from EC2."""
        rows = [
            {
                "InstanceType": name,
                "AvailabilityZone": zone,
                "SpotPrice": f"{figure:.6f}",
                "Timestamp": moment,
            }
            for (name, zone), price in self.spot.items()
            for figure, moment in ((price, _day(2)), (price * 9, _day(1)))
        ]
        return page(parameters, "SpotPriceHistory", rows)

    def _products(self, parameters):
        wanted = {each["Field"]: each["Value"] for each in parameters.get("Filters", ())}
        metal = "bare metal" in wanted.get("productFamily", "")
        names = [name for name in self.on_demand if (".metal" in name) == metal]
        result = page(parameters, "PriceList", names)
        return {**result, "PriceList": [_product(name, self.on_demand[name]) for name in result["PriceList"]]}


def _day(number):
    return datetime(2026, 1, number, tzinfo=UTC)


def _product(name, price):
    dimension = {"unit": "Hrs", "pricePerUnit": {"USD": f"{price:.10f}"}}
    terms = {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": dimension}}}}
    return json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": terms})


def _made_up_price(record):
    gpus = sum(gpu.get("Count", 1) for gpu in record.get("GpuInfo", {}).get("Gpus", []))
    price = 0.034 * record["VCpuInfo"]["DefaultVCpus"] + 0.0035 * record["MemoryInfo"]["SizeInMiB"] / 1024
    price += 0.0002 * record.get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0) + 0.4 * gpus
    arm = "arm64" in record["ProcessorInfo"]["SupportedArchitectures"]
    return round(price * (0.8 if arm else 1), 5)
