"""Capacity reservations and placement groups, which moto lacks or gets wrong."""

from tests.awsbed.images import ACCOUNT
from tests.awsbed.listing import as_tags, filtered, page
from tests.awsbed.wire import Refusal

SPREAD_LIMIT = 7


class Capacity:
    def __init__(self, instances):
        self.reservations = {}
        self.placement_groups = {}
        self._instances = instances

    def handlers(self):
        return {
            "ec2:DescribeCapacityReservations": self._describe_reservations,
            "ec2:DescribePlacementGroups": self._describe_groups,
        }

    def reserve(self, instance_type, zone, count, *, tags=None, **fields):
        """`fields` are further keys of the reservation's record, such as ReservationType and EndDate."""
        reservation_id = f"cr-{len(self.reservations) + 1:017x}"
        self.reservations[reservation_id] = {
            "CapacityReservationId": reservation_id,
            "InstanceType": instance_type,
            "InstancePlatform": "Linux/UNIX",
            "AvailabilityZone": zone,
            "Tenancy": "default",
            "TotalInstanceCount": count,
            "OwnerId": ACCOUNT,
            "State": "active",
            "InstanceMatchCriteria": "targeted",
            "ReservationType": "default",
            "Tags": as_tags(tags or {}),
            **fields,
        }
        return reservation_id

    def cancel(self, reservation_id):
        """Its instances run on as on-demand ones."""
        self.reservations[reservation_id]["State"] = "cancelled"
        for instance in self._instances.running:
            if instance.reservation_id == reservation_id:
                instance.reservation_id = ""

    def unused(self, reservation_id):
        reservation = self.reservations[reservation_id]
        used = sum(instance.reservation_id == reservation_id for instance in self._instances.running)
        return reservation["TotalInstanceCount"] - used if reservation["State"] == "active" else 0

    def add_placement_group(self, name, strategy, partitions=None):
        group_id = f"pg-{len(self.placement_groups) + 1:017x}"
        self.placement_groups[group_id] = {
            "GroupId": group_id,
            "GroupName": name,
            "Strategy": strategy,
            "PartitionCount": partitions,
            "State": "available",
        }
        return group_id

    def placement_refusal(self, placement, zone):
        """The error code and message with which a group turns down one more instance in a zone."""
        group = self.placement_groups.get(placement.get("GroupId"))
        if group is None:
            return None
        zones = [
            instance.zone
            for instance in self._instances.running
            if instance.template.get("Placement", {}).get("GroupId") == group["GroupId"]
        ]
        if group["Strategy"] == "spread" and zones.count(zone) >= SPREAD_LIMIT:
            return (
                "UnfulfillableCapacity",
                "You've reached the limit of instances in this spread placement group.",
            )
        if group["Strategy"] == "cluster" and zones and zone not in zones:
            return "InvalidParameterValue", "A cluster placement group cannot span Availability Zones."
        return None

    def _describe_reservations(self, parameters):
        ids = parameters.get("CapacityReservationIds") or self.reservations
        if unknown := [id for id in ids if id not in self.reservations]:
            raise Refusal("InvalidCapacityReservationId.NotFound", f"{unknown[0]} does not exist")
        records = [{**self.reservations[id], "AvailableInstanceCount": self.unused(id)} for id in ids]
        fields = {
            "state": lambda record: [record["State"]],
            "owner-id": lambda record: [record["OwnerId"]],
            "instance-match-criteria": lambda record: [record["InstanceMatchCriteria"]],
        }
        return page(parameters, "CapacityReservations", filtered(parameters, records, fields))

    def _describe_groups(self, parameters):
        ids = parameters.get("GroupIds") or self.placement_groups
        records = [self.placement_groups[id] for id in ids if id in self.placement_groups]
        fields = {"group-name": lambda group: [group["GroupName"]], "state": lambda group: [group["State"]]}
        return {"PlacementGroups": filtered(parameters, records, fields)}
