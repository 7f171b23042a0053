"""Gives each claim exactly one instance, however often it is asked and wherever the process is killed."""

import asyncio
import itertools
import logging
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from weakref import WeakValueDictionary

from moksu.api import labels
from moksu.api.model import Json
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodeclass import Subnet
from moksu.api.quantity import PODS
from moksu.catalog.types import Choice, InstanceType
from moksu.kube.patches import set_annotations
from moksu.providers.aws import names
from moksu.providers.aws.batching import BatchWindow, CallBatcher
from moksu.providers.aws.catalog.class_capacity import PARTITION, PLACEMENT_GROUP_ID
from moksu.providers.aws.catalog.tenancy import TENANCY
from moksu.providers.aws.classes import hashing
from moksu.providers.aws.classes.resolved import ResolvedClass
from moksu.providers.aws.launch.attempts import LAUNCH_ATTEMPT, Attempt, pending_token, saved_attempt
from moksu.providers.aws.launch.order import Order, in_one_place, order_for, shortlist
from moksu.providers.aws.launch.outcomes import Launched, LaunchOutcome, Outcomes
from moksu.providers.aws.launch.request import RequestWriter, template_names
from moksu.providers.aws.launch.templates import Templates
from moksu.providers.aws.market.availability import Availability
from moksu.providers.aws.userdata import UserDataError
from moksu.providers.base import CloudError, InsufficientCapacity, ProviderContext, launch_choices
from moksu.providers.ranking import Ranking, record_launched_price

log = logging.getLogger(__name__)

Stock = Callable[[NodeClaim], Awaitable[tuple[ResolvedClass, tuple[InstanceType, ...]]]]
"""A claim's class, ready to launch, and its types."""

_WINDOW = BatchWindow(idle_seconds=0.05, max_seconds=1, max_size=50)
_MAX_ATTEMPTS = 8
_SHORTLISTS_KEPT = 256
_SHARED_LABELS = (PLACEMENT_GROUP_ID, PARTITION, TENANCY)


class Launcher:
    def __init__(
        self,
        context: ProviderContext,
        stock: Stock,
        templates: Templates,
        outcomes: Outcomes,
        availability: Availability,
    ) -> None:
        self._context = context
        self._stock = stock
        self._templates = templates
        self._outcomes = outcomes
        self._availability = availability
        self._writer = RequestWriter(templates, use_reservations=context.settings.gates.reserved_capacity)
        self._batcher = CallBatcher("create_fleet", _WINDOW, self._send_batch)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._shortlists: dict[object, list[Choice]] = {}
        self._inherited: dict[str, Attempt] | None = None
        self._turns = itertools.count()

    async def launch(self, claim: NodeClaim) -> tuple[Attempt, Launched]:
        async with self._locks.setdefault(claim.uid, asyncio.Lock()):
            if attempt := await self._earlier_attempt(claim):
                outcome = await self._outcomes.resume(attempt)
                if launched := self._unclaimed(outcome, attempt, claim):
                    return attempt, launched
            return await self._try_until_sold_out(claim)

    async def unrecorded_instance(self, claim: NodeClaim) -> tuple[bool, Launched | None]:
        """Whether it is known yet what an unlaunched claim's attempt gave it, and that instance."""
        async with self._locks.setdefault(claim.uid, asyncio.Lock()):
            attempt = _readable_attempt(self._latest(claim))
            if attempt is None:
                return True, None
            outcome = await self._outcomes.peek(attempt)
            return (True, self._unclaimed(outcome, attempt, claim)) if outcome else (False, None)

    def _latest(self, claim: NodeClaim) -> NodeClaim:
        cached = self._context.cache.claims.get(claim.name)
        return cached if cached and cached.uid == claim.uid else claim

    def _unclaimed(self, outcome: LaunchOutcome, attempt: Attempt, claim: NodeClaim) -> Launched | None:
        """Slots shift once EC2 has forgotten a long-dead instance, so one may point at another claim's."""
        launched = outcome.instance_for(attempt, claim.uid)
        owner = launched and self._context.cache.claims_by_provider_id.first(
            names.provider_id(launched.zone, launched.id)
        )
        return None if owner and owner.uid != claim.uid else launched

    async def _earlier_attempt(self, claim: NodeClaim) -> Attempt | None:
        """A process killed while saving an attempt leaves it on only some of its claims. The others join it."""
        if self._inherited is None:
            waiting = [each for each in self._context.cache.claims.values() if pending_token(each)]
            attempts = filter(None, map(_readable_attempt, waiting))
            self._inherited = {uid: attempt for attempt in attempts for uid in attempt.claims}
        claim = self._latest(claim)
        if own := saved_attempt(claim):
            return own
        if (joined := self._inherited.get(claim.uid)) and not await self._save(claim, joined.encode()):
            raise _overtaken(claim)
        return joined

    async def _try_until_sold_out(self, claim: NodeClaim) -> tuple[Attempt, Launched]:
        """Each shortage blocks its offerings, so that the next attempt falls back to others."""
        shortage, shortages, planned = "", 0, None
        for attempts_left in reversed(range(_MAX_ATTEMPTS)):
            try:
                order = await self._order(claim, shortages)
            except InsufficientCapacity as error:
                raise InsufficientCapacity(
                    f"{error} (EC2 reported {shortage})" if shortage else str(error)
                ) from None
            planned = planned or order.choices[0]
            attempt, outcome = await self._batcher.submit(self._latest(claim), order)
            if attempt and (launched := outcome.instance_for(attempt, claim.uid)):
                for choice in order.choices:
                    if (choice.instance_type.name, choice.offering.zone) == (launched.type, launched.zone):
                        record_launched_price(planned, choice)
                return attempt, launched
            shortage, shortages = outcome.shortage or shortage, shortages + bool(outcome.shortage)
            if outcome.exceeded_quotas:
                shortage += f": raise the vCPU quota {' or '.join(map(repr, outcome.exceeded_quotas))}"
                # Spot has on-demand to fall back on. Past that, only ever dearer types are left.
                if order.capacity_type == labels.ON_DEMAND:
                    raise InsufficientCapacity(f"EC2 reported {shortage}")
                log.warning("a vCPU quota is used up", extra={"quotas": outcome.exceeded_quotas})
            if attempt and outcome.error:
                if "LaunchTemplate" not in outcome.error.code or attempts_left < _MAX_ATTEMPTS - 1:
                    raise outcome.error
                self._templates.forget(template_names(attempt.request))
        raise InsufficientCapacity(f"{_MAX_ATTEMPTS} attempts found no capacity (EC2 reported {shortage})")

    async def _order(self, claim: NodeClaim, shortages: int) -> Order:
        resolved, types = await self._stock(claim)
        ranking = Ranking.of(claim, self._context)
        key = (
            types,
            ranking,
            shortages,
            claim.spec.requirements,
            *(tuple(sorted(each.items())) for each in (claim.requests, claim.labels)),
        )
        if key not in self._shortlists:
            if len(self._shortlists) >= _SHORTLISTS_KEPT:
                self._shortlists.clear()
            self._shortlists[key] = shortlist(claim, launch_choices(claim, types), ranking, shortages)
        return order_for(
            claim, resolved, in_one_place(self._shortlists[key], resolved, next(self._turns)), ranking
        )

    async def _send_batch(
        self, order: Order, claims: list[NodeClaim]
    ) -> list[tuple[Attempt | None, LaunchOutcome] | Exception]:
        """No attempt means that the order went stale before it was sent."""
        subnets = self._availability.usable_subnets(order.resolved.subnets)
        if any(choice.offering.zone not in subnets for choice in order.choices):
            return [(None, LaunchOutcome())] * len(claims)
        self._outcomes.zone_ids.update({zone: subnet.zone_id for zone, subnet in subnets.items()})
        # Any zone may get all the instances, so each is charged for them until the answer comes.
        pods = {choice.instance_type.name: choice.instance_type.capacity[PODS] for choice in order.choices}
        charged = Counter(
            {subnets[choice.offering.zone].id: len(claims) * min(pods.values()) for choice in order.choices}
        )
        for subnet_id, addresses in charged.items():
            self._availability.take_addresses(subnet_id, addresses)
        try:
            attempt, failures = await self._save_attempt(order, claims, subnets)
            outcome = await self._outcomes.send(attempt) if attempt else LaunchOutcome()
        finally:
            for subnet_id, addresses in charged.items():
                self._availability.take_addresses(subnet_id, -addresses)
        for launched in outcome.instances:
            self._availability.take_addresses(subnets[launched.zone].id, pods[launched.type])
        return [failures.get(claim.uid) or (attempt, outcome) for claim in claims]

    async def _save_attempt(
        self, order: Order, claims: Sequence[NodeClaim], subnets: dict[str, Subnet]
    ) -> tuple[Attempt | None, dict[str, Exception]]:
        """A claim that cannot be written to drops out, and the rest save a new attempt without it."""
        failures: dict[str, Exception] = {}
        while claims:
            attempt = await self._write_attempt(order, claims, subnets)
            text = attempt.encode()
            saved = await asyncio.gather(
                *(self._save(claim, text) for claim in claims), return_exceptions=True
            )
            for claim, result in zip(claims, saved, strict=True):
                if not isinstance(result, NodeClaim):
                    failures[claim.uid] = result if isinstance(result, Exception) else _overtaken(claim)
            if all(isinstance(result, NodeClaim) for result in saved):
                return attempt, failures
            claims = [result for result in saved if isinstance(result, NodeClaim)]
        return None, failures

    async def _write_attempt(
        self, order: Order, claims: Sequence[NodeClaim], subnets: dict[str, Subnet]
    ) -> Attempt:
        token = str(uuid.uuid4())
        try:
            request = await self._writer.write(order, subnets, len(claims), token)
        except UserDataError as error:
            raise CloudError(str(error), error.reason) from error
        return Attempt(
            token=token,
            started_at=self._context.clock.now(),
            claims=tuple(claim.uid for claim in claims),
            request=request,
            capacity_type=order.capacity_type,
            labels={key: order.label(key) for key in _SHARED_LABELS if order.label(key)},
            reservations={
                f"{choice.instance_type.name}/{choice.offering.zone}": choice.offering.labels[
                    labels.RESERVATION_ID
                ]
                for choice in order.choices
                if order.capacity_type == labels.RESERVED
            },
            annotations={
                **hashing.stamp(order.resolved.hash),
                names.PROFILE_NAME: order.resolved.instance_profile,
            },
        )

    async def _save(self, claim: NodeClaim, text: str) -> NodeClaim | None:
        """None if the claim is going, or if someone else launched it or began to since `claim` was read."""

        def change(current: NodeClaim) -> Json | None:
            undisturbed = current.annotations.get(LAUNCH_ATTEMPT) == claim.annotations.get(LAUNCH_ATTEMPT)
            wanted = undisturbed and not current.provider_id and not current.deleting
            return set_annotations(current, {LAUNCH_ATTEMPT: text}) if wanted else None

        saved = await self._context.client.update(claim, change)
        return saved if saved and saved.annotations.get(LAUNCH_ATTEMPT) == text else None


def _readable_attempt(claim: NodeClaim) -> Attempt | None:
    """What an unreadable one launched is left to garbage collection."""
    try:
        return saved_attempt(claim)
    except CloudError:
        return None


def _overtaken(claim: NodeClaim) -> CloudError:
    return CloudError(f"NodeClaim {claim.name} changed while its launch was being prepared")
