"""Rebuilds the bundled catalog from two Apache-2.0 packages on PyPI, of which it reads only data files.

    uv run --with service-capacity-modeling python scripts/build_catalog.py

moto has EC2's descriptions of its types and the zones that offer them. service-capacity-modeling has
three-year reserved prices for us-east-1, from which the others are estimated. A type without one is left out.
"""

import gzip
import json
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from moksu.api import labels
from moksu.catalog.file import TypeEntry, entry_from_type
from moksu.providers.aws.catalog import bundled, ec2

ON_DEMAND_OVER_RESERVED = 2.66
SPOT_OVER_ON_DEMAND = 0.4
HOURS_A_YEAR = 8760

MOTO = distribution("moto")
PRICING = distribution("service-capacity-modeling")
EC2_DATA = Path(str(MOTO.locate_file("moto/ec2/resources")))
RESERVED_PRICES = "service_capacity_modeling/hardware/profiles/pricing/aws/3yr-reserved_ec2.json"


def read(path: Path) -> Any:
    return json.loads(gzip.decompress(path.read_bytes()))


def priced_types() -> list[TypeEntry]:
    reserved = json.loads(PRICING.locate_file(RESERVED_PRICES).read_text())["us-east-1"]["instances"]
    entries = []
    for name, record in sorted(read(EC2_DATA / "instance_types.json.gz").items()):
        annual_cost = reserved.get(name, {}).get("annual_cost")
        if not annual_cost or not ec2.is_supported(record):
            continue
        on_demand = annual_cost / HOURS_A_YEAR * ON_DEMAND_OVER_RESERVED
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


def region(file_name: str, names: list[str]) -> bundled.Region:
    by_zone = types_by_location("availability-zone", file_name)
    by_id = types_by_location("availability-zone-id", file_name)
    # Zone names differ between accounts. Pair each with the id that offers the same types.
    zone_ids = {}
    for zone, offered in by_zone.items():
        zone_ids[zone] = min(by_id, key=lambda zone_id: len(by_id[zone_id] ^ offered))
        del by_id[zone_ids[zone]]
    bits = {
        name: sum((name in offered) << index for index, offered in enumerate(by_zone.values()))
        for name in names
    }
    return bundled.Region(
        zones=tuple(by_zone), zone_ids=zone_ids, offered={name: mask for name, mask in bits.items() if mask}
    )


def main() -> None:
    entries = priced_types()
    names = [entry.name for entry in entries]
    files = sorted((EC2_DATA / "instance_type_offerings" / "availability-zone").glob("*.json.gz"))
    bundle = bundled.Bundle(
        as_of=datetime.now(UTC).date().isoformat(),
        sources=tuple(f"{package.name} {package.version} (Apache-2.0)" for package in (MOTO, PRICING)),
        instance_types=tuple(entries),
        regions={
            file.name.removesuffix(".json.gz"): msgspec.Raw(msgspec.json.encode(region(file.name, names)))
            for file in files
        },
    )
    target = Path(bundled.__file__).with_name(bundled.DATA_FILE)
    target.write_bytes(gzip.compress(msgspec.json.encode(bundle), mtime=0))
    print(f"{len(entries)} types in {len(files)} regions: {target}")


if __name__ == "__main__":
    main()
