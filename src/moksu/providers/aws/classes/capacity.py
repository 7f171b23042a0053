"""Capacity reservations and placement groups from their selectors."""

from moksu.api.nodeclass import CapacityReservation, CapacityReservationSelectorTerm, EC2NodeClassSpec
from moksu.api.timestamps import format_timestamp
from moksu.providers.aws import names, operations
from moksu.providers.aws.catalog.class_capacity import ACTIVE, EXPIRING, PlacementGroup
from moksu.providers.aws.classes.resolved import Unresolved
from moksu.providers.aws.classes.selectors import term_filters
from moksu.providers.aws.gateway import AwsError, Gateway, Record, filters

# EC2 starts to terminate a block's instances 30 minutes before its end; that leaves 10 to drain them.
_BLOCK_NOTICE_SECONDS = 40 * 60


async def find_reservations(
    gateway: Gateway, spec: EC2NodeClassSpec, now: float
) -> dict[CapacityReservation, int]:
    """The active ones, with how many instances each can still take."""
    records = [
        each for term in spec.capacity_reservation_selector_terms for each in await _describe(gateway, term)
    ]
    records.sort(key=lambda each: each["CapacityReservationId"])
    return {_reservation(each, now): each["AvailableInstanceCount"] for each in records}


async def find_placement_group(gateway: Gateway, spec: EC2NodeClassSpec) -> PlacementGroup | None:
    selector = spec.placement_group_selector
    if selector is None:
        return None
    query = (
        {"GroupIds": [selector.id]} if selector.id else {"Filters": filters({"group-name": [selector.name]})}
    )
    try:
        groups = (await gateway.call(operations.DESCRIBE_PLACEMENT_GROUPS, **query))["PlacementGroups"]
    except AwsError as error:
        if not error.code.startswith("InvalidPlacementGroup"):
            raise
        groups = []
    for group in groups:
        if group["State"] == "available":
            partitions = group.get("PartitionCount", 0) if group["Strategy"] == "partition" else 0
            return PlacementGroup(id=group["GroupId"], strategy=group["Strategy"], partitions=partitions)
    raise Unresolved(f"there is no placement group {selector.id or selector.name}", "PlacementGroupNotFound")


async def _describe(gateway: Gateway, term: CapacityReservationSelectorTerm) -> list[Record]:
    fields = {
        "state": ACTIVE,
        "owner-id": term.owner_id,
        "instance-match-criteria": term.instance_match_criteria,
    }
    by_id = {"CapacityReservationIds": [term.id]} if term.id else {}
    try:
        return await gateway.list_all(
            operations.DESCRIBE_CAPACITY_RESERVATIONS, Filters=term_filters(term.tags, fields), **by_id
        )
    except AwsError as error:
        if error.not_found:  # a reservation disappears some time after it ends
            return []
        raise


def _reservation(record: Record, now: float) -> CapacityReservation:
    kind = record.get("ReservationType", "default")
    ends_at = record["EndDate"].timestamp() if record.get("EndDate") else None
    expiring = kind == names.CAPACITY_BLOCK and ends_at is not None and now >= ends_at - _BLOCK_NOTICE_SECONDS
    return CapacityReservation(
        id=record["CapacityReservationId"],
        availability_zone=record["AvailabilityZone"],
        instance_type=record["InstanceType"],
        instance_match_criteria=record.get("InstanceMatchCriteria", "open"),
        owner_id=record["OwnerId"],
        end_time=None if ends_at is None else format_timestamp(ends_at),
        interruptible=record.get("Interruptible", False),
        reservation_type=kind,
        state=EXPIRING if expiring else ACTIVE,
    )
