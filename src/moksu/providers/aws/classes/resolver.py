"""Looks up each part of a class, and gives each its condition.

One part's failure leaves the others be. A lookup that merely failed, as in an AWS outage, keeps the
last answer for the same spec; one that was denied or found nothing makes its condition false.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from moksu.api.meta import Condition, find_condition
from moksu.api.nodeclass import EC2NodeClass
from moksu.kube import conditions
from moksu.providers.aws.classes import capacity, images, network, soak
from moksu.providers.aws.classes import resolved as parts
from moksu.providers.aws.classes.hashing import class_hash
from moksu.providers.aws.classes.profiles import Profiles
from moksu.providers.aws.classes.resolved import ResolvedClass, Unresolved
from moksu.providers.aws.classes.validation import Validator, check_fields
from moksu.providers.aws.cluster import ClusterLookup
from moksu.providers.aws.gateway import AwsError, Gateway
from moksu.providers.aws.market.availability import Availability
from moksu.providers.aws.market.feed import MarketFeed
from moksu.providers.aws.market.shelves import Shelves
from moksu.providers.base import CloudError, ProviderContext

log = logging.getLogger(__name__)

Fields = dict[str, Any]
_Lookup = Callable[[ResolvedClass], Awaitable[Fields]]

REFRESH_SECONDS = 60.0
_PROFILE_REFRESH_SECONDS = 15 * 60.0


class Resolver:
    def __init__(
        self,
        context: ProviderContext,
        gateway: Gateway,
        *,
        cluster: ClusterLookup,
        profiles: Profiles,
        validator: Validator,
        feed: MarketFeed,
        shelves: Shelves,
        availability: Availability,
    ) -> None:
        self._context = context
        self._gateway = gateway
        self._cluster = cluster
        self._profiles = profiles
        self._validator = validator
        self._feed = feed
        self._shelves = shelves
        self._availability = availability
        self._fresh_until: dict[str, dict[str, float]] = {}
        settings = context.settings.aws
        self.interval = min(REFRESH_SECONDS, settings.ami_refresh_interval, settings.subnet_refresh_interval)
        self._parts: dict[str, tuple[_Lookup, float]] = {
            parts.AMIS_READY: (self._images, settings.ami_refresh_interval),
            parts.SUBNETS_READY: (self._subnets, settings.subnet_refresh_interval),
            parts.SECURITY_GROUPS_READY: (self._security_groups, self.interval),
            parts.INSTANCE_PROFILE_READY: (self._instance_profile, _PROFILE_REFRESH_SECONDS),
            parts.PLACEMENT_GROUP_READY: (self._placement_group, self.interval),
        }
        if context.settings.gates.reserved_capacity:
            self._parts[parts.RESERVATIONS_READY] = (self._reservations, self.interval)

    def forget(self, class_name: str) -> None:
        """Its next resolution asks AWS about everything."""
        self._fresh_until.pop(class_name, None)
        self._validator.forget(class_name)

    async def resolve(self, node_class: EC2NodeClass, earlier: ResolvedClass | None) -> ResolvedClass:
        known = _carried_over(node_class, earlier)
        if (
            earlier is None
            or not earlier.describes(node_class)
            or _soak_changed(earlier.node_class, node_class)
        ):
            self._fresh_until.pop(node_class.name, None)
        try:
            check_fields(node_class)
        except Unresolved as error:
            # Without images the class has no types, so its unusable settings are never applied to any.
            return self._halted(replace(known, amis=()), error)
        try:
            cluster = await self._cluster.get()
        except CloudError as error:
            return self._halted(known, error)
        known = replace(known, cluster=cluster, hash=class_hash(node_class, cluster.ca_bundle))
        results = await asyncio.gather(
            *(self._refresh(known, part, *how) for part, how in self._parts.items())
        )
        found = {name: value for fields, _ in results for name, value in fields.items()}
        resolved = replace(known, **found, conditions=tuple(condition for _, condition in results))
        if unmet := [condition.type for condition in resolved.conditions if condition.status != "True"]:
            validated = conditions.false(
                parts.VALIDATION_SUCCEEDED, "DependenciesNotReady", f"needs {', '.join(unmet)}"
            )
        else:
            _, validated = await self._refresh(
                replace(resolved, conditions=known.conditions), parts.VALIDATION_SUCCEEDED, self._validate, 0
            )
        return replace(resolved, conditions=(*resolved.conditions, validated))

    def _halted(self, known: ResolvedClass, error: CloudError) -> ResolvedClass:
        waiting = [conditions.unknown(part, "DependenciesNotReady") for part in self._parts]
        return replace(known, conditions=(*waiting, _failure(parts.VALIDATION_SUCCEEDED, error)))

    async def _refresh(
        self, known: ResolvedClass, part: str, look_up: _Lookup, stands: float
    ) -> tuple[Fields, Condition]:
        fresh_until = self._fresh_until.setdefault(known.node_class.name, {})
        now = self._context.clock.now()
        if known.knows(part) and now < fresh_until.get(part, 0):
            return {}, conditions.true(part)
        try:
            fields = await look_up(known)
        except CloudError as error:
            if (
                isinstance(error, Unresolved)
                or (isinstance(error, AwsError) and error.refused)
                or not known.knows(part)
            ):
                return {}, _failure(part, error)
            log.warning(
                "keeping the last answer", extra={"node_class": known.node_class.name, "error": str(error)}
            )
            return {}, conditions.true(part)
        fresh_until[part] = now + stands
        return fields, conditions.true(part)

    async def _images(self, known: ResolvedClass) -> Fields:
        node_class, now = known.node_class, self._context.clock.now()
        version, _ = soak.followed_version(node_class, known.require_cluster().version, now)
        query = images.ImageQuery(
            spec=known.spec,
            kubernetes=version,
            now=now,
            soak_seconds=soak.soak_seconds(node_class),
            in_use=known.amis,
        )
        return {"amis": await images.find_images(self._gateway, query)}

    async def _subnets(self, known: ResolvedClass) -> Fields:
        free_addresses = await network.find_subnets(self._gateway, known.spec)
        self._availability.count_addresses(free_addresses)
        return {"subnets": tuple(free_addresses)}

    async def _security_groups(self, known: ResolvedClass) -> Fields:
        return {"security_groups": await network.find_security_groups(self._gateway, known.spec)}

    async def _instance_profile(self, known: ResolvedClass) -> Fields:
        if known.spec.instance_profile:
            return {"instance_profile": known.spec.instance_profile}
        if self._context.settings.core.dry_run:
            return {"instance_profile": self._profiles.name_for(known.node_class)}
        return {"instance_profile": await self._profiles.ensure(known.node_class)}

    async def _placement_group(self, known: ResolvedClass) -> Fields:
        return {"placement_group": await capacity.find_placement_group(self._gateway, known.spec)}

    async def _reservations(self, known: ResolvedClass) -> Fields:
        unused = await capacity.find_reservations(self._gateway, known.spec, self._context.clock.now())
        self._availability.count_unused({reservation.id: count for reservation, count in unused.items()})
        return {"reservations": tuple(unused)}

    async def _validate(self, resolved: ResolvedClass) -> Fields:
        await self._feed.wait_for_first_try()
        if not self._feed.instance_types and (error := self._feed.error):
            raise Unresolved(str(error), error.reason)
        await self._validator.check(resolved, self._shelves.types_of(resolved))
        return {}


def _failure(condition_type: str, error: CloudError) -> Condition:
    return conditions.false(condition_type, error.reason, str(error))


def _soak_changed(before: EC2NodeClass, after: EC2NodeClass) -> bool:
    return before.annotations.get(soak.SOAK_TIME) != after.annotations.get(soak.SOAK_TIME)


def _carried_over(node_class: EC2NodeClass, earlier: ResolvedClass | None) -> ResolvedClass:
    """What is known before asking: from this process, or else from the status. An edit voids the conditions."""
    if earlier is not None and earlier.node_class.uid == node_class.uid:
        kept = earlier.conditions if earlier.describes(node_class) else ()
        return replace(earlier, node_class=node_class, conditions=kept)
    status = node_class.status
    in_status = (
        parts.AMIS_READY,
        parts.SUBNETS_READY,
        parts.SECURITY_GROUPS_READY,
        parts.INSTANCE_PROFILE_READY,
    )
    stated = filter(None, (find_condition(status.conditions, part) for part in in_status))
    return ResolvedClass(
        node_class=node_class,
        amis=status.amis,
        subnets=tuple(sorted(status.subnets, key=lambda subnet: subnet.id)),
        security_groups=status.security_groups,
        instance_profile=status.instance_profile,
        conditions=tuple(
            each for each in stated if each.observed_generation == node_class.metadata.generation
        ),
    )
