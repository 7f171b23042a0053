"""Whether a node still matches its class. A part of the class that is unresolved drifts nothing."""

from collections.abc import Iterator, Mapping, Sequence

from moksu.api import labels
from moksu.api.nodeclaim import NodeClaim
from moksu.providers.aws import names
from moksu.providers.aws.catalog.class_capacity import PLACEMENT_GROUP_ID
from moksu.providers.aws.classes import hashing
from moksu.providers.aws.classes import resolved as parts
from moksu.providers.aws.classes.resolved import ResolvedClass
from moksu.providers.aws.instances import Ec2Instance

_TYPE_CHECK_AGE_SECONDS = 3600.0  # a new type may take a while to be listed everywhere


def drift_reasons(
    claim: NodeClaim, resolved: ResolvedClass, instance: Ec2Instance | None
) -> Iterator[tuple[str, str]]:
    """Each reason with its message, in Karpenter's order of precedence."""
    name = f"EC2NodeClass {resolved.node_class.name}"
    stamped_by_us = claim.annotations.get(names.CLASS_HASH_VERSION) == hashing.VERSION
    if stamped_by_us and resolved.hash and claim.annotations.get(names.CLASS_HASH) != resolved.hash:
        yield hashing.NODE_CLASS_DRIFT, f"{name} has changed since the launch"
    image_id = claim.status.image_id
    if (
        resolved.knows(parts.AMIS_READY)
        and image_id
        and image_id != (wanted := resolved.image_for(claim.labels))
    ):
        yield (
            "AMIDrift",
            f"the node runs {image_id}, and {name} now selects {wanted or 'no image for its type'}",
        )
    if instance is not None and not instance.ending:
        yield from _instance_drift(instance, resolved, name)
    group_id = resolved.placement_group.id if resolved.placement_group else None
    if resolved.knows(parts.PLACEMENT_GROUP_READY) and claim.labels.get(PLACEMENT_GROUP_ID) != group_id:
        yield "PlacementGroupDrift", f"{name} now selects {group_id or 'no placement group'}"


def withdrawn_type(
    claim: NodeClaim, zones_by_type: Mapping[str, Sequence[str]], now: float
) -> tuple[str, str] | None:
    """By EC2's own list, which is empty until it has been read."""
    name, zone = claim.labels.get(labels.INSTANCE_TYPE), claim.labels.get(labels.ZONE)
    if not (zones_by_type and name and zone) or now < claim.created_at + _TYPE_CHECK_AGE_SECONDS:
        return None
    return (
        None
        if zone in zones_by_type.get(name, ())
        else ("InstanceTypeNotFound", f"EC2 no longer offers {name} in {zone}")
    )


def _instance_drift(instance: Ec2Instance, resolved: ResolvedClass, name: str) -> Iterator[tuple[str, str]]:
    groups = {group.id for group in resolved.security_groups}
    if resolved.knows(parts.SECURITY_GROUPS_READY) and instance.security_group_ids not in (groups, set()):
        has, wants = (", ".join(sorted(each)) for each in (instance.security_group_ids, groups))
        yield "SecurityGroupDrift", f"the node has {has}, and {name} now selects {wants}"
    subnets = {subnet.id for subnet in resolved.subnets}
    if resolved.knows(parts.SUBNETS_READY) and instance.subnet_id and instance.subnet_id not in subnets:
        yield "SubnetDrift", f"{name} no longer selects {instance.subnet_id}"
    reservations = {reservation.id for reservation in resolved.reservations}
    is_reserved = instance.capacity_type == labels.RESERVED
    if (
        resolved.knows(parts.RESERVATIONS_READY)
        and is_reserved
        and instance.reservation_id not in reservations
    ):
        yield "CapacityReservationDrift", f"{name} no longer selects {instance.reservation_id}"
