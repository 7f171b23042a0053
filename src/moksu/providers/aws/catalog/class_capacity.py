"""The offerings that a node class's capacity reservations and placement group add to a type.

The AWS provider works them out from EC2's answers. Commands that only read the cluster work them out
from the class, so the controller leaves on it what the status has no field for.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import msgspec

from moksu.api import labels
from moksu.api.annotations import declare
from moksu.api.errors import InputError
from moksu.api.model import Model
from moksu.api.nodeclass import AMI, CapacityReservation, EC2NodeClass
from moksu.api.requirements import Requirement, satisfies
from moksu.catalog.types import InstanceType, Offering

RESERVATION_TYPE = f"{labels.AWS_GROUP}/capacity-reservation-type"
RESERVATION_INTERRUPTIBLE = f"{labels.AWS_GROUP}/capacity-reservation-interruptible"
PLACEMENT_GROUP_ID = f"{labels.AWS_GROUP}/placement-group-id"
PARTITION = f"{labels.AWS_GROUP}/placement-group-partition"
ACTIVE = "active"
EXPIRING = "expiring"
# A reservation is paid for whether it is used or not. The remnant of a price keeps small ones first.
RESERVED_PRICE_SHARE = 1e-7
_MAX_PARTITIONS = 7

RESOLVED_CAPACITY = declare(
    "moksu.sh/resolved-capacity",
    "EC2NodeClass",
    "How many instances each of its reservations can still take, and its placement group, for `plan` and `explain`.",
    set_by_moksu=True,
)


class PlacementGroup(Model):
    id: str
    strategy: str
    partitions: int = 0


class ResolvedCapacity(Model):
    unused: dict[str, int] = {}
    """By reservation id."""
    placement_group: PlacementGroup | None = None

    def encode(self) -> str | None:
        return msgspec.json.encode(self).decode() if self.unused or self.placement_group else None


def resolved_capacity(node_class: EC2NodeClass) -> ResolvedCapacity:
    try:
        found = msgspec.json.decode(
            node_class.annotations.get(RESOLVED_CAPACITY, "{}"), type=ResolvedCapacity
        )
    except msgspec.DecodeError as error:
        raise InputError(f"{RESOLVED_CAPACITY} cannot be read: {error}") from None
    if found.placement_group and not 0 <= found.placement_group.partitions <= _MAX_PARTITIONS:
        raise InputError(f"{RESOLVED_CAPACITY}: a placement group has at most {_MAX_PARTITIONS} partitions")
    return found


def image_for(images: Iterable[AMI], type_labels: Mapping[str, str]) -> str | None:
    """The id of the first that suits a type."""
    for image in images:
        wanted = (Requirement(key=r.key, operator=r.operator, values=r.values) for r in image.requirements)
        if satisfies(type_labels, wanted):
            return image.id
    return None


def reserved_offering(instance_type: InstanceType, reservation: CapacityReservation) -> Offering:
    listed = (each.price for each in instance_type.offerings if each.capacity_type == labels.ON_DEMAND)
    identity = {
        labels.RESERVATION_ID: reservation.id,
        RESERVATION_TYPE: reservation.reservation_type,
        RESERVATION_INTERRUPTIBLE: str(reservation.interruptible).lower(),
    }
    price = next(listed, 1) * RESERVED_PRICE_SHARE
    return Offering(reservation.availability_zone, labels.RESERVED, price, labels=identity)


def placements(group: PlacementGroup | None) -> list[dict[str, str]]:
    """The labels of each place in a zone where an instance can go."""
    if group is None:
        return [{}]
    if not group.partitions:
        return [{PLACEMENT_GROUP_ID: group.id}]
    return [{PLACEMENT_GROUP_ID: group.id, PARTITION: str(n)} for n in range(1, group.partitions + 1)]


def with_class_capacity(
    types: tuple[InstanceType, ...], reservations: Iterable[CapacityReservation], known: ResolvedCapacity
) -> tuple[InstanceType, ...]:
    """A reservation of unknown size is shown as full, which still prices the nodes that run in it."""
    by_type: dict[str, list[CapacityReservation]] = {}
    for reservation in reservations:
        by_type.setdefault(reservation.instance_type, []).append(reservation)
    places = placements(known.placement_group)

    def extended(instance_type: InstanceType) -> InstanceType:
        if instance_type.name not in by_type and known.placement_group is None:
            return instance_type
        offerings = list(instance_type.offerings)
        in_catalog = {each.labels.get(labels.RESERVATION_ID) for each in offerings}
        zone_labels = {o.zone: o.labels for o in offerings if o.capacity_type == labels.ON_DEMAND}
        for each in by_type.get(instance_type.name, ()):
            if each.id not in in_catalog:
                left = max(known.unused.get(each.id, 0), 0) if each.state == ACTIVE else 0
                offering = reserved_offering(instance_type, each)
                own = {**zone_labels.get(offering.zone, {}), **offering.labels}
                offerings.append(replace(offering, labels=own, remaining=left, available=left > 0))
        placed = (replace(each, labels={**each.labels, **place}) for each in offerings for place in places)
        return replace(instance_type, offerings=tuple(placed))

    return tuple(map(extended, types))
