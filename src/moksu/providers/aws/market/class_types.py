"""The instance types that a resolved class can launch, with an offering for each way to buy them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from moksu.api import labels
from moksu.api.nodeclass import CapacityReservation
from moksu.api.settings.aws import AwsSettings
from moksu.catalog.types import InstanceType, Offering
from moksu.providers.aws.catalog.class_capacity import (
    placements,
    reserved_offering,
)
from moksu.providers.aws.catalog.node_settings import types_under
from moksu.providers.aws.catalog.tenancy import with_tenancies
from moksu.providers.aws.classes.resolved import ResolvedClass
from moksu.providers.aws.gateway import Record
from moksu.providers.aws.market.observed import ObservedCapacity
from moksu.providers.aws.market.prices import from_dollars


def class_types(
    resolved: ResolvedClass,
    region_types: Sequence[InstanceType],
    records: Mapping[str, Record],
    *,
    observed: ObservedCapacity,
    settings: AwsSettings,
    dedicated: bool,
) -> tuple[InstanceType, ...]:
    """Every offering is shown as available. With `dedicated`, they come in both tenancies."""
    images = {each.name: resolved.image_for(each.labels) for each in region_types}
    suitable = [
        each
        for each in region_types
        if images[each.name] and _has_hardware(resolved, records.get(each.name, {}))
    ]
    memory = {name: size for (name, image), size in observed.memory.items() if images.get(name) == image}
    fitted = types_under(
        suitable,
        resolved.spec,
        reserved_enis=settings.reserved_enis,
        count_disks=settings.count_disks,
        observed_memory=memory,
        observed_pod_enis=observed.pod_enis,
    )
    zone_ids = {subnet.zone: subnet.zone_id for subnet in resolved.subnets}
    places = {
        zone: [
            {labels.ZONE_ID: zone_id, **each} if zone_id else each
            for each in placements(resolved.placement_group)
        ]
        for zone, zone_id in zone_ids.items()
    }
    types = []
    for each in fitted:
        offerings = tuple(
            replace(offering, labels={**place, **offering.labels} if offering.labels else place)
            for offering in _ways_to_buy(each, resolved.reservations)
            for place in places.get(offering.zone, ())
        )
        if offerings:
            disk_price = from_dollars(each.disk_price, each.labels[labels.REGION])
            types.append(replace(each, offerings=offerings, disk_price=disk_price))
    return with_tenancies(types) if dedicated else tuple(types)


def _ways_to_buy(
    instance_type: InstanceType, reservations: Sequence[CapacityReservation]
) -> Iterator[Offering]:
    yield from instance_type.offerings
    for reservation in reservations:
        if reservation.instance_type == instance_type.name:
            yield reserved_offering(instance_type, reservation)


def _has_hardware(resolved: ResolvedClass, record: Record) -> bool:
    """What the class asks of a type that its labels do not show."""
    spec, group = resolved.spec, resolved.placement_group
    if group and group.strategy not in record.get("PlacementGroupInfo", {}).get("SupportedStrategies", ()):
        return False
    nested = spec.cpu_options is not None and spec.cpu_options.nested_virtualization == "enabled"
    if nested and "nested-virtualization" not in record.get("ProcessorInfo", {}).get("SupportedFeatures", ()):
        return False
    if not spec.network_interfaces:
        return True
    network = record.get("NetworkInfo", {})
    slots = {
        card["NetworkCardIndex"]: card["MaximumNetworkInterfaces"] for card in network.get("NetworkCards", ())
    }
    efa_only = sum(each.interface_type == "efa-only" for each in spec.network_interfaces)
    return (
        network.get("EnaSupport") != "unsupported"
        and efa_only <= network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0)
        and all(each.device_index < slots.get(each.network_card_index, 0) for each in spec.network_interfaces)
    )
