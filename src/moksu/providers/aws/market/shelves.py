"""Each class's instance types as the planner sees them, rebuilt only as far as something changed.

Fitting the region's types to a class is slow and rare. Marking what is sold out is quick and
frequent, and keeps the identity of every type that it does not touch.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from moksu.api import labels
from moksu.api.nodeclass import Subnet
from moksu.api.quantity import CPU
from moksu.catalog.types import InstanceType, Offering
from moksu.kube.store import Index
from moksu.providers.aws.catalog.class_capacity import ACTIVE, PARTITION, PLACEMENT_GROUP_ID
from moksu.providers.aws.catalog.tenancy import TenancyDemand
from moksu.providers.aws.classes.resolved import ResolvedClass
from moksu.providers.aws.market.availability import Availability, scope_of
from moksu.providers.aws.market.class_types import class_types
from moksu.providers.aws.market.feed import MarketFeed
from moksu.providers.aws.market.observed import ObservedCapacity
from moksu.providers.base import ProviderContext

_Stock = tuple[bool, int | None, float]
"""Whether an offering is available, how many remain, and its rate of interruption."""


@dataclass
class _Shelf:
    fitted_for: object
    fitted: tuple[InstanceType, ...]
    marked_for: object = None
    marked: tuple[InstanceType, ...] = ()
    by_name: dict[str, InstanceType] = field(default_factory=dict)


class Shelves:
    def __init__(self, context: ProviderContext, feed: MarketFeed, availability: Availability) -> None:
        self._context = context
        self._feed = feed
        self._availability = availability
        self._shelves: dict[str, _Shelf] = {}
        self._claims_by_group = Index(
            context.cache.claims, lambda claim: claim.labels.get(PLACEMENT_GROUP_ID)
        )
        self.observed = ObservedCapacity(context.cache, context.offerings_changed)
        self._wants_tenancy = TenancyDemand(context.cache, context.offerings_changed)

    def types_of(self, resolved: ResolvedClass) -> tuple[InstanceType, ...]:
        shelf = self._fitted(resolved)
        only_zone = self._zone_of_cluster_group(resolved)
        if shelf.marked_for != (key := (self._availability.version, only_zone)):
            subnets = self._availability.usable_subnets(resolved.subnets)
            open_zones = {zone: each for zone, each in subnets.items() if only_zone in (None, zone)}
            stock = self._stock_taker(resolved, open_zones)
            marked = tuple(
                _marked(fitted, shelf.by_name.get(fitted.name, fitted), stock) for fitted in shelf.fitted
            )
            if marked != shelf.marked:
                shelf.marked, shelf.by_name = marked, {each.name: each for each in marked}
            shelf.marked_for = key
        return shelf.marked

    def all_types(self) -> list[InstanceType]:
        """As last asked for, across classes."""
        return [each for shelf in list(self._shelves.values()) for each in shelf.marked]

    def discard(self, class_name: str) -> None:
        self._shelves.pop(class_name, None)

    def _fitted(self, resolved: ResolvedClass) -> _Shelf:
        name = resolved.node_class.name
        dedicated = bool(self._wants_tenancy)
        parts = (
            resolved.spec,
            resolved.amis,
            resolved.subnets,
            resolved.reservations,
            resolved.placement_group,
        )
        key = (parts, self._feed.instance_types, self.observed.version, dedicated)
        if name not in self._shelves or self._shelves[name].fitted_for != key:
            fitted = class_types(
                resolved,
                self._feed.instance_types,
                self._feed.inventory.records,
                observed=self.observed,
                settings=self._context.settings.aws,
                dedicated=dedicated,
            )
            self._shelves[name] = _Shelf(key, fitted)
        return self._shelves[name]

    def _zone_of_cluster_group(self, resolved: ResolvedClass) -> str | None:
        """A cluster placement group lives in the zone of its first instance."""
        group = resolved.placement_group
        members = self._claims_by_group.get(group.id) if group and group.strategy == "cluster" else ()
        return next((claim.labels.get(labels.ZONE) for claim in members if claim.provider_id), None)

    def _stock_taker(
        self, resolved: ResolvedClass, open_zones: dict[str, Subnet]
    ) -> Callable[[InstanceType, Offering], _Stock]:
        availability = self._availability
        is_over_quota = availability.quota_check()
        unused = {
            each.id: availability.unused(each.id) if each.state == ACTIVE else 0
            for each in resolved.reservations
        }

        def stock(instance_type: InstanceType, offering: Offering) -> _Stock:
            name, own = instance_type.name, offering.labels
            scope = scope_of(own.get(PLACEMENT_GROUP_ID, ""), own.get(PARTITION, ""))
            remaining = unused.get(own.get(labels.RESERVATION_ID, ""))
            blocked = availability.is_blocked(name, offering.zone, offering.capacity_type, scope)
            blocked |= is_over_quota(name, instance_type.capacity[CPU] // 1000, offering.capacity_type)
            rate = offering.interruption_rate
            if offering.capacity_type == labels.SPOT:
                rate += availability.learnt_interruption_rate(name, offering.zone)
            return offering.zone in open_zones and not blocked and remaining != 0, remaining, rate

        return stock


def _marked(
    fitted: InstanceType, earlier: InstanceType, stock: Callable[[InstanceType, Offering], _Stock]
) -> InstanceType:
    levels = [stock(fitted, offering) for offering in fitted.offerings]
    if levels == [
        (offering.available, offering.remaining, offering.interruption_rate) for offering in earlier.offerings
    ]:
        return earlier
    offerings = tuple(
        replace(offering, available=available, remaining=remaining, interruption_rate=rate)
        for offering, (available, remaining, rate) in zip(fitted.offerings, levels, strict=True)
    )
    return replace(fitted, offerings=offerings)
