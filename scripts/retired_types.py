"""Families that EC2 still runs and moto no longer describes, each as its differences from a relative.

The figures are those of AWS's instance type specifications. A type is taken to be offered where its relative is.
"""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

PRICE_OVER_RELATIVE = {"a1": 0.75, "g4ad": 0.75}

# By size: GPUs, instance store in GB, interfaces, addresses for each, and baseline Gbps.
_G4AD = {
    "xlarge": (1, 150, 2, 4, 2.0),
    "2xlarge": (1, 300, 2, 4, 4.167),
    "4xlarge": (1, 600, 3, 10, 8.333),
    "8xlarge": (2, 1200, 4, 15, 15.0),
    "16xlarge": (4, 2400, 8, 30, 25.0),
}
_A1_SIZES = ("medium", "large", "xlarge", "2xlarge", "4xlarge", "metal")


def retired_records(records: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each with the name of its relative."""
    for size in _A1_SIZES:
        relative = "c6g.4xlarge" if size == "metal" else f"c6g.{size}"
        record = deepcopy(records[relative]) | {"InstanceType": f"a1.{size}"}
        record["ProcessorInfo"]["SustainedClockSpeedInGhz"] = 2.3
        record["EbsInfo"]["EbsOptimizedInfo"]["MaximumBandwidthInMbps"] = 3500
        if size == "metal":
            del record["Hypervisor"]
        yield record, relative
    for size, (gpus, storage, interfaces, addresses, gigabits) in _G4AD.items():
        relative = f"g4dn.{size}"
        record = deepcopy(records[relative]) | {"InstanceType": f"g4ad.{size}"}
        record["ProcessorInfo"] |= {"Manufacturer": "AMD", "SustainedClockSpeedInGhz": 3.0}
        gpu = {
            "Name": "Radeon Pro V520",
            "Manufacturer": "AMD",
            "Count": gpus,
            "MemoryInfo": {"SizeInMiB": 8192},
        }
        record["GpuInfo"] = {"Gpus": [gpu]}
        record["InstanceStorageInfo"]["TotalSizeInGB"] = storage
        record["EbsInfo"]["EbsOptimizedInfo"]["MaximumBandwidthInMbps"] = 6300 if gpus == 4 else 3170
        card = {
            "NetworkCardIndex": 0,
            "MaximumNetworkInterfaces": interfaces,
            "BaselineBandwidthInGbps": gigabits,
        }
        record["NetworkInfo"] |= {
            "MaximumNetworkInterfaces": interfaces,
            "Ipv4AddressesPerInterface": addresses,
            "NetworkCards": [card],
            "EfaInfo": {},
        }
        yield record, relative
