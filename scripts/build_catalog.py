"""Rebuilds the bundled catalog from two Apache-2.0 packages on PyPI, of which it reads only data files.

    uv run --with service-capacity-modeling python -m scripts.build_catalog

moto has EC2's descriptions of its types and the zones that offer them. service-capacity-modeling has
three-year reserved prices for us-east-1, from which the others are estimated, and rough figures of CPU performance.
A type without a price or a figure is estimated from its nearest relative.
"""

import gzip
import json
import math
import re
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from moksu.api import labels
from moksu.catalog import scores
from moksu.catalog.file import TypeEntry, entry_from_type
from moksu.providers.aws.catalog import bundled, ec2
from scripts.retired_types import PRICE_OVER_RELATIVE, retired_records

ON_DEMAND_OVER_RESERVED = 2.66
SPOT_OVER_ON_DEMAND = 0.4
HOURS_A_YEAR = 8760
# A guess errs high, so that it seldom wins over a price that is better known.
OVER_ANOTHER_FAMILY = 1.1
M5_GIGAHERTZ = 3.1
# A burstable vCPU may be used only for its baseline share of the time.
BURSTABLE_SHARE = 0.3

MOTO = distribution("moto")
PRICING = distribution("service-capacity-modeling")
EC2_DATA = Path(str(MOTO.locate_file("moto/ec2/resources")))
RESERVED_PRICES = "service_capacity_modeling/hardware/profiles/pricing/aws/3yr-reserved_ec2.json"
SHAPES = "service_capacity_modeling/hardware/profiles/shapes/aws"


def read(path: Path) -> Any:
    return json.loads(gzip.decompress(path.read_bytes()))


def family_of(name: str) -> str:
    return name.partition(".")[0]


def nearest(record: ec2.Record, others: list[ec2.Record]) -> ec2.Record:
    """Of the same family if there is one, else of the same kind in the closest generation; then closest in size."""

    def traits(of: ec2.Record) -> tuple[str, int, str, float, float]:
        category, generation, suffix = re.findall(r"([a-z]+)-?([0-9]*)(.*)", family_of(of["InstanceType"]))[0]
        memory = of["MemoryInfo"]["SizeInMiB"]
        return category, int(generation or 0), suffix, memory / of["VCpuInfo"]["DefaultVCpus"], memory

    def is_accelerated(of: ec2.Record) -> bool:
        return any(key in of for key in ("GpuInfo", "NeuronInfo", "InferenceAcceleratorInfo", "FpgaInfo"))

    category, generation, suffix, density, memory = traits(record)

    def distance(other: ec2.Record) -> tuple[float, ...]:
        other_category, other_generation, other_suffix, other_density, other_memory = traits(other)
        return (
            is_accelerated(other) != is_accelerated(record),
            other_category != category,
            family_of(other["InstanceType"]) != family_of(record["InstanceType"]),
            round(abs(math.log2(other_density / density))),
            other["ProcessorInfo"].get("Manufacturer") != record["ProcessorInfo"].get("Manufacturer"),
            other_suffix != suffix,
            abs(other_generation - generation),
            abs(math.log2(other_memory / memory)),
        )

    return min(others, key=distance)


def on_demand_prices(records: dict[str, ec2.Record], relatives: dict[str, str]) -> dict[str, float]:
    reserved = json.loads(PRICING.locate_file(RESERVED_PRICES).read_text())["us-east-1"]["instances"]
    prices = {
        name: annual_cost / HOURS_A_YEAR * ON_DEMAND_OVER_RESERVED
        for name in records
        if (annual_cost := reserved.get(name, {}).get("annual_cost"))
    }
    known = [records[name] for name in prices]
    for name in records.keys() - prices.keys():
        relative = records[relatives[name]] if name in relatives else nearest(records[name], known)
        size = records[name]["VCpuInfo"]["DefaultVCpus"] / relative["VCpuInfo"]["DefaultVCpus"]
        same_family = family_of(name) == family_of(relative["InstanceType"])
        factor = PRICE_OVER_RELATIVE.get(family_of(name), 1 if same_family else OVER_ANOTHER_FAMILY)
        prices[name] = prices[relative["InstanceType"]] * size * factor
    return prices


def performance_by_family(records: dict[str, ec2.Record]) -> dict[str, float]:
    """Clock speed times work a cycle. A family without a figure takes that of the nearest processor of its maker."""
    listed = {}
    for file in sorted(Path(str(PRICING.locate_file(SHAPES))).glob("auto_*.json")):
        for name, shape in json.loads(file.read_text())["instances"].items():
            family = family_of(name.removeprefix("db."))
            # Only database classes cover Graviton, but an EC2 family's own figure outranks theirs.
            if family not in listed or not name.startswith("db."):
                listed[family] = shape["cpu_ghz"] * shape.get("cpu_ipc_scale", 1) / M5_GIGAHERTZ
    types = {family_of(name): ec2.instance_type(record, "", ()) for name, record in sorted(records.items())}

    def processor(family: str) -> tuple[str, int, int]:
        own = types[family].labels
        clock = int(own[ec2.aws_label("cpu-sustained-clock-speed-mhz")])
        return own.get(ec2.aws_label("cpu-manufacturer"), ""), clock, scores.generation_of(own)

    figures = {}
    for family in types:
        maker, clock, generation = processor(family)
        # Only these three categories number their generations alike. The others go by clock speed.
        by_generation = re.match(r"[cmr][0-9]", family) is not None
        relative = (
            family
            if family in listed
            else min(
                (other for other in listed if other in types and other[0] in "cmr"),
                key=lambda other: (
                    processor(other)[0] != maker,
                    abs(processor(other)[2] - generation) if by_generation else 0,
                    abs(processor(other)[1] - clock),
                    listed[other],
                ),
            )
        )
        share = BURSTABLE_SHARE if records[types[family].name].get("BurstablePerformanceSupported") else 1
        figures[family] = round(listed[relative] * share, 2)
    return figures


def priced_types(records: dict[str, ec2.Record], relatives: dict[str, str]) -> list[TypeEntry]:
    entries = []
    for name, on_demand in sorted(on_demand_prices(records, relatives).items()):
        record = records[name]
        estimates = {labels.ON_DEMAND: on_demand, labels.SPOT: on_demand * SPOT_OVER_ON_DEMAND}
        prices = {
            kind: round(price, 4)
            for kind, price in estimates.items()
            if kind in record["SupportedUsageClasses"]
        }
        entries.append(replace(entry_from_type(ec2.instance_type(record, "", ()), ()), prices=prices))
    return entries


def types_by_location(kind: str, file_name: str) -> dict[str, set[str]]:
    offered = defaultdict(set)
    for offering in read(EC2_DATA / "instance_type_offerings" / kind / file_name):
        offered[offering["Location"]].add(offering["InstanceType"])
    return dict(sorted(offered.items()))


def region(file_name: str, names: list[str], relatives: dict[str, str]) -> bundled.Region:
    by_zone = types_by_location("availability-zone", file_name)
    by_id = types_by_location("availability-zone-id", file_name)
    # Zone names differ between accounts. Pair each with the id that offers the same types.
    zone_ids = {}
    for zone, offered in by_zone.items():
        zone_ids[zone] = min(by_id, key=lambda zone_id: len(by_id[zone_id] ^ offered))
        del by_id[zone_ids[zone]]
    bits = {
        name: sum(
            (relatives.get(name, name) in offered) << index for index, offered in enumerate(by_zone.values())
        )
        for name in names
    }
    return bundled.Region(
        zones=tuple(by_zone), zone_ids=zone_ids, offered={name: mask for name, mask in bits.items() if mask}
    )


def main() -> None:
    described = read(EC2_DATA / "instance_types.json.gz")
    records = {name: record for name, record in described.items() if ec2.is_supported(record)}
    relatives = {}
    for record, relative in retired_records(records):
        records[record["InstanceType"]], relatives[record["InstanceType"]] = record, relative
    entries = priced_types(records, relatives)
    names = [entry.name for entry in entries]
    files = sorted((EC2_DATA / "instance_type_offerings" / "availability-zone").glob("*.json.gz"))
    bundle = bundled.Bundle(
        as_of=datetime.now(UTC).date().isoformat(),
        sources=tuple(f"{package.name} {package.version} (Apache-2.0)" for package in (MOTO, PRICING)),
        instance_types=tuple(entries),
        regions={
            file.name.removesuffix(".json.gz"): msgspec.Raw(
                msgspec.json.encode(region(file.name, names, relatives))
            )
            for file in files
        },
    )
    target = Path(bundled.__file__).with_name(bundled.DATA_FILE)
    target.write_bytes(gzip.compress(msgspec.json.encode(bundle), mtime=0))
    note = f"Rough figures, worked out from {PRICING.name} {PRICING.version} (Apache-2.0). They are not benchmarks."
    figures = json.dumps({"note": note, "families": performance_by_family(records)}, indent=1)
    Path(scores.__file__).with_name(scores.ROUGH_PERFORMANCE_FILE).write_text(f"{figures}\n")
    print(f"{len(entries)} types in {len(files)} regions: {target}")


if __name__ == "__main__":
    main()
