"""This cluster's EC2 instances: described and terminated in batches, and allowed for while EC2 catches up.

EC2 may not know of an instance for minutes after launching it, but lists a terminated one for about an
hour. So an instance is gone if EC2 says that it is terminated, or if it is unlisted and no longer new.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from prometheus_client import Counter

from moksu.api import labels
from moksu.api.nodeclaim import LAUNCHED
from moksu.kube.store import Index
from moksu.providers.aws import names, operations
from moksu.providers.aws.batching import BatchWindow, CallBatcher
from moksu.providers.aws.gateway import AwsError, Gateway, Record, filters, tags_of
from moksu.providers.base import ProviderContext

log = logging.getLogger(__name__)

VISIBILITY_SECONDS = 300.0
_WINDOW = BatchWindow(idle_seconds=0.05, max_seconds=1, max_size=200)  # EC2 takes 200 filter values

TERMINATION_FAILURES = Counter(
    "karpenter_cloudprovider_instance_termination_failures_total",
    "Instances that EC2 refused to terminate.",
    ("zone", "zone_id"),
)


@dataclass(frozen=True, kw_only=True)
class Ec2Instance:
    id: str
    state: str
    type: str
    zone: str
    zone_id: str
    subnet_id: str
    security_group_ids: frozenset[str]
    image_id: str
    capacity_type: str
    reservation_id: str
    launched_at: float
    tags: Mapping[str, str]

    @property
    def provider_id(self) -> str:
        return names.provider_id(self.zone, self.id)

    @property
    def ending(self) -> bool:
        return self.state in ("shutting-down", "terminated")


class Instances:
    def __init__(self, context: ProviderContext, gateway: Gateway) -> None:
        self._context = context
        self._gateway = gateway
        self._describing = CallBatcher("describe_instances", _WINDOW, self._describe_batch)
        self._terminating = CallBatcher("terminate_instances", _WINDOW, self._terminate_batch)
        self._launched_at: dict[str, float] = {}
        self.claims = Index(context.cache.claims, lambda claim: names.instance_id(claim.provider_id))
        self.last_listed: dict[str, Ec2Instance] = {}

    def note_launch(self, instance_id: str) -> None:
        self._launched_at[instance_id] = self._context.clock.now()

    def may_be_invisible(self, instance_id: str) -> bool:
        claim = self.claims.first(instance_id)
        launched = claim.condition(LAUNCHED) if claim else None
        launched_at = self._launched_at.get(instance_id) or (launched.since if launched else 0.0)
        return self._context.clock.now() < launched_at + VISIBILITY_SECONDS

    async def describe(self, instance_id: str) -> Ec2Instance | None:
        return await self._describing.submit(instance_id, None)

    async def launched_by(self, token: str) -> list[Ec2Instance]:
        return await self._find({f"tag:{names.TOKEN_TAG}": [token]})

    async def list_all(self) -> dict[str, Ec2Instance]:
        """Terminated ones too. Ownership is checked here and not left to the filter, since it leads to deletion."""
        cluster_name = self._context.settings.aws.cluster_name
        found = await self._find({f"tag:{names.CLUSTER_TAG}": [cluster_name], "tag-key": [labels.NODE_CLASS]})
        self.last_listed = {
            each.id: each
            for each in found
            if each.tags.get(names.CLUSTER_TAG) == cluster_name
            and {labels.NODE_POOL, labels.NODE_CLASS} <= each.tags.keys()
        }
        self._launched_at = {key: at for key, at in self._launched_at.items() if self.may_be_invisible(key)}
        return self.last_listed

    async def terminate(self, instance_id: str) -> bool:
        """True once it is gone. Call again until then."""
        instance = await self.describe(instance_id)
        if instance is None:
            return not self.may_be_invisible(instance_id)
        if not instance.ending:
            await self._terminating.submit(instance, None)
        return instance.state == "terminated"

    async def _find(self, wanted: Mapping[str, Sequence[str]]) -> list[Ec2Instance]:
        reservations = await self._gateway.list_all(operations.DESCRIBE_INSTANCES, Filters=filters(wanted))
        return [_read(record) for reservation in reservations for record in reservation["Instances"]]

    async def _describe_batch(self, _: None, instance_ids: list[str]) -> list[Ec2Instance | None]:
        # As a filter, an unknown id is simply absent; as a parameter it would fail the whole call.
        found = {each.id: each for each in await self._find({"instance-id": sorted(set(instance_ids))})}
        return [found.get(instance_id) for instance_id in instance_ids]

    async def _terminate_batch(self, _: None, instances: list[Ec2Instance]) -> list[AwsError | None]:
        instance_ids = sorted({each.id for each in instances})
        try:
            await self._gateway.call(operations.TERMINATE_INSTANCES, InstanceIds=instance_ids)
        except AwsError as error:
            if error.refused and len(instance_ids) > 1:
                # One instance fails the whole call. Halving finds it without a call for each of the others.
                middle = len(instances) // 2
                first = await self._terminate_batch(None, instances[:middle])
                return first + await self._terminate_batch(None, instances[middle:])
            for each in instances:
                TERMINATION_FAILURES.labels(each.zone, each.zone_id).inc()
            return [None if error.not_found else error] * len(instances)
        log.info("terminating instances", extra={"instances": instance_ids})
        return [None] * len(instances)


def _read(record: Record) -> Ec2Instance:
    preference = record.get("CapacityReservationSpecification", {}).get("CapacityReservationPreference")
    # An on-demand instance that happened to match an open reservation has its id too.
    reservation_id = (
        record.get("CapacityReservationId", "") if preference == "capacity-reservations-only" else ""
    )
    is_spot = record.get("InstanceLifecycle") == labels.SPOT
    return Ec2Instance(
        id=record["InstanceId"],
        state=record["State"]["Name"],
        type=record["InstanceType"],
        zone=record["Placement"]["AvailabilityZone"],
        zone_id=record["Placement"].get("AvailabilityZoneId", ""),
        subnet_id=record.get("SubnetId", ""),
        security_group_ids=frozenset(group["GroupId"] for group in record.get("SecurityGroups", ())),
        image_id=record.get("ImageId", ""),
        capacity_type=labels.SPOT if is_spot else labels.RESERVED if reservation_id else labels.ON_DEMAND,
        reservation_id=reservation_id,
        launched_at=record["LaunchTime"].timestamp(),
        tags=tags_of(record),
    )
