"""The catalog file: instance types and prices as JSON. docs/plan.md describes the format.

Unknown keys are ignored, so that a file from a later release still opens.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from moksu.api import labels as keys
from moksu.api.errors import InputError
from moksu.api.fields import suggestion
from moksu.api.model import Model
from moksu.api.podspec import Named
from moksu.api.quantity import PODS, Quantity, Resources, format_resources, parse_amount
from moksu.api.text import decode_text, read_text, too_large
from moksu.catalog.devices import (
    DeviceEntry,
    devices_from_entries,
    entries_from_devices,
    limited_resources,
)
from moksu.catalog.types import Catalog, InstanceType, Offering

MAX_BYTES = 64 * 2**20
MAX_OFFERINGS = 500_000
_KUBELET_DEFAULT_PODS = 110
_PARTS = "part-[0-9][0-9][0-9]"

Price = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**31)]
Rate = Annotated[float, msgspec.Meta(ge=0, le=1)]
Performance = Annotated[float, msgspec.Meta(ge=0.01, le=100)]
Name = Annotated[str, msgspec.Meta(min_length=1)]


class OfferingEntry(Model):
    zone: Name
    capacity_type: str
    price: Price
    labels: dict[str, str] = {}
    remaining: Count | None = None
    interruption_rate: Rate | None = None


class TypeEntry(Model):
    name: Name
    labels: dict[str, str] = {}
    capacity: dict[str, Quantity] = {}
    allocatable: dict[str, Quantity] | None = None
    prices: dict[str, Price | None]
    zones: tuple[Name, ...] | None = None
    offerings: tuple[OfferingEntry, ...] = ()
    volume_limits: dict[str, Count] = {}
    devices: tuple[DeviceEntry, ...] = ()
    interfaces: Count = 0
    addresses_per_interface: Count = 0
    instance_store_gb: Count = msgspec.field(default=0, name="instanceStoreGB")
    estimated: bool = False
    cpu_performance: Performance | None = None
    interruption_rate: Rate = 0.0
    """Of its spot offerings."""


class CatalogFile(Model):
    region: Name
    zones: tuple[Name, ...] = ()
    """Left out, they are those that the types name."""
    as_of: str = ""
    zone_ids: dict[str, str] = msgspec.field(default={}, name="zoneIDs")
    instance_types: tuple[msgspec.Raw, ...]


def load_catalog(path: Path | str) -> Catalog:
    text = _joined_parts(Path(path)) if any(Path(path).glob(_PARTS)) else read_text(path, MAX_BYTES)
    try:
        content = msgspec.json.decode(text, type=CatalogFile)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not a catalog file: {error}") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise _syntax_error(path, text, error) from None
    if not content.instance_types:
        raise InputError(f"{path}: instanceTypes is empty")
    zones = tuple(dict.fromkeys(content.zones))
    types: dict[str, InstanceType] = {}
    offerings = 0
    for index, raw in enumerate(content.instance_types):
        try:
            entry = msgspec.json.decode(raw, type=TypeEntry)
            if entry.name in types:
                raise InputError("is listed twice")
            if not (zones or entry.zones):
                raise InputError("has no zones, and the catalog has none either")
            if (offerings := offerings + len(entry.zones or zones) * len(entry.prices)) > MAX_OFFERINGS:
                raise InputError(f"is past the limit of {MAX_OFFERINGS:,} offerings")
            types[entry.name] = type_from_entry(entry, content.region, zones, content.zone_ids)
        except (msgspec.DecodeError, InputError) as error:
            raise InputError(f"{path}:{_describe(text, raw, index)}: {error}") from None
    extra_zones = (offering.zone for each in types.values() for offering in each.offerings)
    return Catalog(
        content.region, tuple(dict.fromkeys((*zones, *extra_zones))), content.as_of, tuple(types.values())
    )


def _joined_parts(folder: Path) -> str:
    """The chart mounts a catalog as a folder of parts, since it is too large for one ConfigMap."""
    parts = sorted(folder.glob(_PARTS))
    try:
        if sum(part.stat().st_size for part in parts) > MAX_BYTES:
            raise too_large(str(folder), MAX_BYTES)
        return decode_text(str(folder), b"".join(part.read_bytes() for part in parts))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None


def type_from_entry(
    entry: TypeEntry, region: str, zones: tuple[str, ...], zone_ids: Mapping[str, str]
) -> InstanceType:
    capacity = _resources("capacity", entry.capacity)
    allocatable = (
        dict(capacity) if entry.allocatable is None else _resources("allocatable", entry.allocatable)
    )
    allocatable.setdefault(PODS, capacity.get(PODS, _KUBELET_DEFAULT_PODS))
    devices = devices_from_entries(entry.devices)
    implied = (keys.ZONE, keys.CAPACITY_TYPE)
    labels = {key: value for key, value in entry.labels.items() if key not in implied}
    return InstanceType(
        name=entry.name,
        labels=labels | {keys.INSTANCE_TYPE: entry.name, keys.REGION: region},
        capacity=limited_resources(devices) | allocatable | capacity,
        allocatable=allocatable,
        offerings=_offerings(entry, zones if entry.zones is None else entry.zones, zone_ids),
        volume_limits=entry.volume_limits,
        devices=devices,
        estimated_prices=entry.estimated,
        interfaces=entry.interfaces,
        addresses_per_interface=entry.addresses_per_interface,
        instance_store_gb=entry.instance_store_gb,
        cpu_performance=entry.cpu_performance or 0.0,
    )


def entry_from_type(instance_type: InstanceType, zones: tuple[str, ...]) -> TypeEntry:
    """A capacity type with one price in all of the type's zones goes in `prices`; the rest in `offerings`."""
    offered = instance_type.offerings
    own_zones = tuple(dict.fromkeys(each.zone for each in offered))
    prices: dict[str, float | None] = {}
    interruption_rate = 0.0
    for capacity_type in (keys.ON_DEMAND, keys.SPOT):
        by_zone = {
            offering.zone: (offering.price, offering.interruption_rate)
            for offering in offered
            if offering.capacity_type == capacity_type
        }
        if len(by_zone) == len(own_zones) and len(set(by_zone.values())) == 1:
            prices[capacity_type], interruption_rate = by_zone[own_zones[0]]
    return TypeEntry(
        name=instance_type.name,
        labels={key: value for key, value in sorted(instance_type.labels.items()) if key != keys.REGION},
        capacity=dict(format_resources(instance_type.capacity)),
        allocatable=dict(format_resources(instance_type.allocatable)),
        prices=prices,
        zones=None if set(own_zones) == set(zones) else own_zones,
        offerings=tuple(
            OfferingEntry(
                zone=each.zone,
                capacity_type=each.capacity_type,
                price=each.price,
                labels={key: value for key, value in each.labels.items() if key != keys.ZONE_ID},
                remaining=each.remaining,
                interruption_rate=each.interruption_rate or None,
            )
            for each in offered
            if each.capacity_type not in prices
        ),
        volume_limits=dict(instance_type.volume_limits),
        devices=entries_from_devices(instance_type.devices),
        interfaces=instance_type.interfaces,
        addresses_per_interface=instance_type.addresses_per_interface,
        instance_store_gb=instance_type.instance_store_gb,
        estimated=instance_type.estimated_prices,
        cpu_performance=instance_type.cpu_performance or None,
        interruption_rate=interruption_rate,
    )


def catalog_head(catalog: Catalog) -> dict[str, object]:
    """The file's keys other than `instanceTypes`."""
    offerings = (offering for each in catalog.instance_types for offering in each.offerings)
    zone_ids = {each.zone: each.labels[keys.ZONE_ID] for each in offerings if keys.ZONE_ID in each.labels}
    return {"region": catalog.region, "zones": catalog.zones, "asOf": catalog.as_of, "zoneIDs": zone_ids}


def format_catalog(catalog: Catalog) -> str:
    """One type a line, so that two files can be compared."""
    head = catalog_head(catalog)
    entries = (msgspec.json.encode(entry_from_type(each, catalog.zones)) for each in catalog.instance_types)
    lines = b",\n".join(entries).decode()
    return f'{json.dumps(head).removesuffix("}")}, "instanceTypes": [\n{lines}\n]}}\n'


def save_catalog(catalog: Catalog, path: Path | str) -> None:
    """A failed write leaves any earlier file as it was."""
    target = Path(path)
    draft = target.parent / f".{target.name}.partial"
    try:
        draft.write_text(format_catalog(catalog), encoding="utf-8")
        draft.replace(target)
    except OSError as error:
        if draft.is_file():
            draft.unlink()
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _offerings(entry: TypeEntry, zones: tuple[str, ...], zone_ids: Mapping[str, str]) -> tuple[Offering, ...]:
    for capacity_type in (*entry.prices, *(each.capacity_type for each in entry.offerings)):
        if capacity_type not in keys.CAPACITY_TYPES:
            raise InputError(
                f"prices: {capacity_type!r} is not one of {', '.join(keys.CAPACITY_TYPES)}"
                + suggestion(capacity_type, keys.CAPACITY_TYPES)
            )
    zone_labels = {zone: {keys.ZONE_ID: zone_id} for zone, zone_id in zone_ids.items()}
    rates = {keys.SPOT: entry.interruption_rate}
    offerings = {
        (zone, capacity_type, ""): Offering(
            zone,
            capacity_type,
            price,
            labels=zone_labels.get(zone, {}),
            interruption_rate=rates.get(capacity_type, 0.0),
        )
        for zone in zones
        for capacity_type, price in entry.prices.items()
        if price is not None
    }
    for each in entry.offerings:
        offerings[each.zone, each.capacity_type, each.labels.get(keys.RESERVATION_ID, "")] = Offering(
            each.zone,
            each.capacity_type,
            each.price,
            available=each.remaining != 0,
            labels=zone_labels.get(each.zone, {}) | each.labels,
            remaining=each.remaining,
            interruption_rate=rates.get(each.capacity_type, 0.0)
            if each.interruption_rate is None
            else each.interruption_rate,
        )
    return tuple(offerings.values())


def _resources(field: str, quantities: Mapping[str, Quantity]) -> Resources:
    resources = {}
    for name, quantity in quantities.items():
        try:
            resources[name] = parse_amount(name, quantity)
        except InputError as error:
            raise InputError(f"{field}.{name}: {error}") from None
        if resources[name] < 0:
            raise InputError(f"{field}.{name}: cannot be negative")
    return resources


def _describe(text: str, raw: msgspec.Raw, index: int) -> str:
    """An entry's line and name."""
    source = bytes(raw).decode()
    line = text.count("\n", 0, text.rfind(source)) + 1
    try:
        name = f" ({msgspec.json.decode(source, type=Named).name or 'no name'})"
    except msgspec.DecodeError:
        name = ""
    return f"{line}: instanceTypes[{index}]{name}"


def _syntax_error(path: Path | str, text: str, error: Exception) -> InputError:
    # The standard library's slower parser knows the line.
    try:
        json.loads(text)
    except json.JSONDecodeError as located:
        return InputError(f"{path}:{located.lineno}: a catalog file must be JSON: {located.msg}")
    except (ValueError, RecursionError):
        pass
    return InputError(f"{path}: a catalog file must be JSON: {error}")
