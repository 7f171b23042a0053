"""What became of an attempt. It is learnt once and shared by the attempt's claims.

An outcome is final. Whenever that is in doubt, as after a time-out or while EC2 may not list the
instances yet, an error is raised instead and the same token is tried again later.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client import Counter

from moksu.api import labels
from moksu.providers.aws import operations
from moksu.providers.aws.catalog.class_capacity import PARTITION, PLACEMENT_GROUP_ID
from moksu.providers.aws.gateway import AwsError, Gateway, Record
from moksu.providers.aws.instances import Ec2Instance, Instances
from moksu.providers.aws.launch.attempts import Attempt
from moksu.providers.aws.launch.request import overrides_of
from moksu.providers.aws.market import quotas
from moksu.providers.aws.market.availability import Availability, Block, scope_of
from moksu.providers.base import CloudError, ProviderContext

log = logging.getLogger(__name__)

SETTLED_SECONDS = 120.0
"""After a call, how long until EC2's listing is trusted to hold all that it launched."""
_REMEMBERED_SECONDS = 900.0

_FULL_SUBNET = "InsufficientFreeAddressesInSubnet"
_NO_SPOT_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
_SHORTAGES = frozenset(
    {
        "InsufficientInstanceCapacity",
        "MaxFleetCountExceeded",
        "ReservationCapacityExceeded",
        "SpotMaxPriceTooLow",
        "UnfulfillableCapacity",
        "Unsupported",
    }
)

LAUNCH_FAILURES = Counter(
    "karpenter_cloudprovider_instance_launch_failures_total",
    "Offerings that CreateFleet could not launch.",
    ("zone", "zone_id", "capacity_type", "reason"),
)


@dataclass(frozen=True, order=True)
class Launched:
    id: str
    type: str
    zone: str
    image_id: str
    ended: bool = False


@dataclass(frozen=True)
class LaunchOutcome:
    instances: tuple[Launched, ...] = ()
    shortage: str = ""
    """The codes with which EC2 said that it lacked capacity."""
    error: AwsError | None = None
    """Why instances are missing, if not for lack of capacity."""
    exceeded_quotas: tuple[str, ...] = ()

    def instance_for(self, attempt: Attempt, claim_uid: str) -> Launched | None:
        slot = attempt.claims.index(claim_uid)
        return self.instances[slot] if slot < len(self.instances) and not self.instances[slot].ended else None


class Outcomes:
    def __init__(
        self,
        context: ProviderContext,
        gateway: Gateway,
        instances: Instances,
        availability: Availability,
        vcpus_of: Callable[[str], int],
    ) -> None:
        self._vcpus_of = vcpus_of
        self._context = context
        self._gateway = gateway
        self._instances = instances
        self._availability = availability
        self._tasks: dict[str, asyncio.Task[LaunchOutcome]] = {}
        self._sent_at: dict[str, float] = {}
        self.zone_ids: dict[str, str] = {}

    async def send(self, attempt: Attempt) -> LaunchOutcome:
        """For an attempt that has just been saved."""
        return await self._once(attempt, self._send)

    async def resume(self, attempt: Attempt) -> LaunchOutcome:
        """For one that may or may not have reached EC2."""
        return await self._once(attempt, self._resume)

    async def peek(self, attempt: Attempt) -> LaunchOutcome | None:
        """Without launching anything. None while it cannot be told."""
        if attempt.token in self._tasks:
            return await self.resume(attempt)
        return self._conclusive(attempt, await self._instances.launched_by(attempt.token))

    async def _once(
        self, attempt: Attempt, learn: Callable[[Attempt], Coroutine[Any, Any, LaunchOutcome]]
    ) -> LaunchOutcome:
        def done(task: asyncio.Task[LaunchOutcome]) -> None:
            if task.cancelled() or task.exception():
                del self._tasks[attempt.token]
            else:
                task.get_loop().call_later(_REMEMBERED_SECONDS, self._tasks.pop, attempt.token)

        if attempt.token not in self._tasks:
            self._tasks[attempt.token] = asyncio.create_task(learn(attempt))
            self._tasks[attempt.token].add_done_callback(done)
        return await asyncio.shield(self._tasks[attempt.token])

    async def _resume(self, attempt: Attempt) -> LaunchOutcome:
        found = await self._instances.launched_by(attempt.token)
        if outcome := self._conclusive(attempt, found):
            return outcome
        outcome = await self._send(attempt)
        if len(outcome.instances) < len(found):
            raise outcome.error or CloudError("EC2's answer leaves out instances that it lists")
        return outcome

    def _conclusive(self, attempt: Attempt, found: Sequence[Ec2Instance]) -> LaunchOutcome | None:
        sent_at = self._sent_at.get(attempt.token, attempt.started_at)
        if len(found) < len(attempt.claims) and self._context.clock.now() < sent_at + SETTLED_SECONDS:
            return None
        return LaunchOutcome(
            tuple(sorted(Launched(i.id, i.type, i.zone, i.image_id, i.ending) for i in found))
        )

    async def _send(self, attempt: Attempt) -> LaunchOutcome:
        now = self._context.clock.now()
        self._sent_at = {token: at for token, at in self._sent_at.items() if now < at + SETTLED_SECONDS}
        try:
            answer = await self._gateway.call(operations.CREATE_FLEET, **attempt.request)
        except AwsError as error:
            if not error.refused:
                self._sent_at[attempt.token] = self._context.clock.now()
                raise
            answer = {"Errors": [{"ErrorCode": error.code, "ErrorMessage": error.detail}]}
        if not answer.get("Instances") and not answer.get("Errors"):
            raise CloudError("CreateFleet reported neither instances nor errors")
        return self._read(attempt, answer)

    def _read(self, attempt: Attempt, answer: Record) -> LaunchOutcome:
        overrides = {(each["InstanceType"], each["SubnetId"]): each for each in overrides_of(attempt.request)}

        def override_of(entry: Record) -> Record:
            echoed = entry.get("LaunchTemplateAndOverrides", {}).get("Overrides", {})
            return overrides.get((echoed.get("InstanceType"), echoed.get("SubnetId")), echoed)

        launched = []
        for entry in answer.get("Instances", ()):
            override = override_of(entry)
            place = (entry["InstanceType"], override["AvailabilityZone"])
            for instance_id in entry["InstanceIds"]:
                launched.append(Launched(instance_id, *place, override["ImageId"]))
                self._instances.note_launch(instance_id)
                if reservation_id := attempt.reservation_for(*place):
                    self._availability.take_reserved(reservation_id)
        errors = answer.get("Errors", ())
        others = [each for each in errors if not self._block(attempt, each, override_of(each))]
        shortage = ", ".join(sorted({each["ErrorCode"] for each in errors if each not in others}))
        if shortage:
            log.info("EC2 lacks capacity", extra={"codes": shortage, "offerings": len(errors) - len(others)})
        # Where some offerings were sold out, another attempt goes ahead and meets any other error on its own.
        error = None
        if others and not shortage:
            error = AwsError(
                operations.CREATE_FLEET, others[0]["ErrorCode"], others[0].get("ErrorMessage", ""), 400
            )
        exceeded = {
            quotas.quota_name(offered["InstanceType"], attempt.capacity_type)
            for entry in errors
            if entry["ErrorCode"] in quotas.ERROR_CODES
            for offered in _concerned(attempt, override_of(entry))
        }
        return LaunchOutcome(tuple(sorted(launched)), shortage, error, tuple(sorted(exceeded)))

    def _block(self, attempt: Attempt, error: Record, override: Record) -> bool:
        """Rules out what an error shows to be unavailable. False if it is not about capacity."""
        code, zone = error["ErrorCode"], override.get("AvailabilityZone", "")
        LAUNCH_FAILURES.labels(zone, self.zone_ids.get(zone, ""), attempt.capacity_type, code).inc()
        scope = scope_of(attempt.labels.get(PLACEMENT_GROUP_ID, ""), attempt.labels.get(PARTITION, ""))
        block = self._availability.block
        if code == _NO_SPOT_ROLE:
            log.warning("spot needs a service-linked role: create the one for spot.amazonaws.com")
            block(Block(capacity_type=labels.SPOT))
        elif code == _FULL_SUBNET and zone:
            block(override["SubnetId"])
        elif (
            scope
            and zone
            and "placement group" in error.get("ErrorMessage", "").lower()
            and code != "InsufficientInstanceCapacity"
        ):
            block(Block(zone=zone, scope=scope))
        elif code in quotas.ERROR_CODES and not attempt.reservations:
            for name in {offered["InstanceType"] for offered in _concerned(attempt, override)}:
                block(
                    quotas.ExceededQuota(quotas.quota_name(name, attempt.capacity_type), self._vcpus_of(name))
                )
        elif code in _SHORTAGES | quotas.ERROR_CODES:
            for offered in _concerned(attempt, override):
                place = (offered["InstanceType"], offered["AvailabilityZone"])
                block(attempt.reservation_for(*place) or Block(*place, attempt.capacity_type, scope))
        else:
            return False
        return True


def _concerned(attempt: Attempt, override: Record) -> list[Record]:
    """An error that names no offering is about all of the request's."""
    return [override] if override.get("AvailabilityZone") else overrides_of(attempt.request)
