"""The catalog that ships with moksu: real EC2 types and zones, with estimated prices.

scripts/build_catalog.py writes the data. Every region gets the same prices.
"""

import gzip
import re
from functools import cache
from importlib.resources import files

import msgspec
from msgspec.structs import replace

from moksu.api import labels
from moksu.api.errors import InputError
from moksu.api.fields import suggestion
from moksu.api.model import Model
from moksu.catalog.file import TypeEntry, type_from_entry
from moksu.catalog.types import Catalog

DEFAULT_REGION = "us-east-1"
DATA_FILE = "bundled.json.gz"

_REGION_NAME = re.compile(r"[a-z]{2}-[a-z]+-[0-9]+")


class Region(Model):
    zones: tuple[str, ...]
    zone_ids: dict[str, str]
    offered: dict[str, int]
    """By type name, a bit for each of `zones` that offers it."""


class Bundle(Model):
    as_of: str
    sources: tuple[str, ...]
    instance_types: tuple[TypeEntry, ...]
    regions: dict[str, msgspec.Raw]


@cache
def bundled_catalog(region: str = DEFAULT_REGION) -> Catalog:
    bundle = _read()
    if region not in bundle.regions:
        hint = suggestion(region, bundle.regions) or ";"
        raise InputError(
            f"the bundled catalog has no region {region!r}{hint} "
            "`moksu catalog refresh` saves any region's types to a file for --catalog"
        )
    place = msgspec.json.decode(bundle.regions[region], type=Region)
    types = []
    for entry in bundle.instance_types:
        if bits := place.offered.get(entry.name):
            zones = tuple(zone for index, zone in enumerate(place.zones) if bits >> index & 1)
            types.append(type_from_entry(replace(entry, estimated=True), region, zones, place.zone_ids))
    return Catalog(region, place.zones, bundle.as_of, tuple(types))


@cache
def _regions_by_place() -> dict[str, str]:
    places: dict[str, str] = {}
    for name, raw in _read().regions.items():
        places |= dict.fromkeys((name, *msgspec.json.decode(raw, type=Region).zone_ids.values()), name)
    return places


def region_of(place: str) -> str | None:
    """The bundled region of a zone, a local zone, a zone's id or a region's own name."""
    start = _REGION_NAME.match(place)
    return _regions_by_place().get(start[0] if start else place)


@cache
def estimated_prices() -> dict[str, dict[str, float]]:
    """Dollars an hour by type name and capacity type, for any region."""
    return {
        entry.name: {kind: price for kind in labels.CAPACITY_TYPES if (price := entry.prices.get(kind))}
        for entry in _read().instance_types
    }


def _read() -> Bundle:
    return msgspec.json.decode(gzip.decompress((files(__package__) / DATA_FILE).read_bytes()), type=Bundle)
