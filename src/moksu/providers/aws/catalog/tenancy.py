"""Dedicated offerings. They double the planner's work, so they exist only once something names their label."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from moksu.api import labels
from moksu.api.core import Node
from moksu.api.meta import Object
from moksu.api.nodeclaim import NodeClaim
from moksu.catalog.types import InstanceType
from moksu.kube.cache import Cache
from moksu.providers.aws.catalog.regions import named_labels

TENANCY = f"{labels.AWS_GROUP}/instance-tenancy"
SHARED = "default"
DEDICATED = "dedicated"
# EC2's premium for Dedicated Instances is 6 to 10%. Its fee for each region is no node's, and is left out.
_PREMIUM = 1.1


def names_tenancy(obj: Object) -> bool:
    """Every node and launched claim has the label, so those count only when they are dedicated."""
    if isinstance(obj, NodeClaim):
        asked = (wanted for wanted in obj.spec.requirements if wanted.key == TENANCY)
        return obj.labels.get(TENANCY) == DEDICATED or any(not wanted.admits(SHARED) for wanted in asked)
    if isinstance(obj, Node):
        return obj.labels.get(TENANCY) == DEDICATED
    return any(labels.ALIASES.get(key, key) == TENANCY for key, _ in named_labels(obj))


class TenancyDemand:
    """True while any pool, pod or claim names the label."""

    def __init__(self, cache: Cache, on_change: Callable[[], None]) -> None:
        self._on_change: Callable[[], None] = lambda: None
        self._count = 0
        cache.pools.subscribe(self._changed)
        cache.pods.subscribe(self._changed)
        cache.claims.subscribe(self._changed)
        self._on_change = on_change  # not for what is there already

    def __bool__(self) -> bool:
        return self._count > 0

    def _changed(self, old: Object | None, new: Object | None) -> None:
        before = bool(self)
        self._count += (new is not None and names_tenancy(new)) - (old is not None and names_tenancy(old))
        if bool(self) != before:
            self._on_change()


def with_tenancies(types: Iterable[InstanceType]) -> tuple[InstanceType, ...]:
    """Shared offerings come first. A reservation is taken to be a shared one."""

    def extended(listed: InstanceType) -> InstanceType:
        shared = (
            replace(offering, labels={**offering.labels, TENANCY: SHARED}) for offering in listed.offerings
        )
        dedicated = (
            replace(
                offering,
                price=round(offering.price * _PREMIUM, 6),
                labels={**offering.labels, TENANCY: DEDICATED},
            )
            for offering in listed.offerings
            if _can_be_dedicated(listed.name, offering.capacity_type)
        )
        return replace(listed, labels={TENANCY: SHARED, **listed.labels}, offerings=(*shared, *dedicated))

    return tuple(map(extended, types))


def _can_be_dedicated(type_name: str, capacity_type: str) -> bool:
    """Of the burstable families only T3 can, and not as spot. No flex type can."""
    family = type_name.partition(".")[0]
    if family[:1] == "t" and family[1:2].isdecimal():
        return family == "t3" and capacity_type == labels.ON_DEMAND
    return capacity_type != labels.RESERVED and not family.endswith("-flex")
