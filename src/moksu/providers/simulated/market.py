"""What the provider believes to be on sale: the catalog, less recent shortages, plus reservations.

As with a real cloud, a shortage is learnt only from a launch that fails, and is forgotten after a while.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from moksu.api import labels as keys
from moksu.api.nodeclass import EC2NodeClass, EC2NodeClassSpec
from moksu.catalog.scores import is_on_request
from moksu.catalog.types import Catalog, InstanceType, Offering
from moksu.providers.aws.catalog.class_capacity import RESERVED_PRICE_SHARE
from moksu.providers.aws.catalog.node_settings import types_under
from moksu.providers.aws.catalog.tenancy import with_tenancies
from moksu.providers.simulated.faults import Offerings, Reservation
from moksu.providers.simulated.spot import with_uneven_spot

SHORTAGE_MEMORY_SECONDS = 180.0


@dataclass
class _ClassTypes:
    spec: EC2NodeClassSpec
    configured: tuple[InstanceType, ...]
    offered: tuple[InstanceType, ...] | None = None


class Market:
    def __init__(
        self,
        catalog: Catalog,
        reserved_in: Callable[[str], int],
        *,
        use_reservations: bool,
        count_disks: bool = True,
    ) -> None:
        self.catalog = catalog
        self.shortages: dict[Offerings, float] = {}
        """Until when each is remembered."""
        self.reservations: tuple[Reservation, ...] = ()
        self.fixed_types: Mapping[str, tuple[InstanceType, ...]] = {}
        """By class name, types that stand in for those which its spec would give."""
        self._reserved_in = reserved_in
        self._count_disks = count_disks
        self._tenancies = False
        self._uneven_spot = False
        self._use_reservations = use_reservations
        self._by_class: dict[str, _ClassTypes] = {}

    def offer_tenancies(self, wanted: bool) -> None:
        self._tenancies = wanted
        self._by_class.clear()

    def make_spot_uneven(self, wanted: bool) -> None:
        if wanted != self._uneven_spot:
            self._uneven_spot = wanted
            self._by_class.clear()

    def use_catalog(self, catalog: Catalog) -> None:
        if catalog is not self.catalog:
            self.catalog = catalog
            self._by_class.clear()

    def forget_class(self, name: str) -> None:
        self._by_class.pop(name, None)

    def refresh(self) -> None:
        """Call after a change to shortages, reservations or their use."""
        for types in self._by_class.values():
            types.offered = None

    def instance_types(self, node_class: EC2NodeClass) -> tuple[InstanceType, ...]:
        types = self._by_class.get(node_class.name)
        if types is None or (types.spec is not node_class.spec and types.spec != node_class.spec):
            configured = self.fixed_types.get(node_class.name)
            if configured is None:
                configured = types_under(
                    self.catalog.instance_types, node_class.spec, count_disks=self._count_disks
                )
                if self._tenancies:
                    configured = with_tenancies(configured)
            if self._uneven_spot:
                configured = tuple(map(with_uneven_spot, configured))
            types = self._by_class[node_class.name] = _ClassTypes(node_class.spec, configured)
        if types.offered is None:
            types.offered = tuple(map(self._as_offered, types.configured))
        return types.offered

    def _as_offered(self, base: InstanceType) -> InstanceType:
        """An unaffected type keeps its identity, and with it all that the planner has worked out."""
        shortages = [each for each in self.shortages if each.instance_type in ("", base.name)]
        offerings = []
        for offering in (*base.offerings, *self._reserved_offerings(base)):
            if offering.capacity_type == keys.RESERVED and not self._use_reservations:
                continue
            if offering.remaining is not None:
                used = self._reserved_in(offering.labels.get(keys.RESERVATION_ID, ""))
                left = max(offering.remaining - used, 0)
                offering = replace(offering, remaining=left, available=offering.available and left > 0)
            if any(each.covers(base.name, offering.zone, offering.capacity_type) for each in shortages):
                offering = replace(offering, available=False)
            offerings.append(offering)
        return base if tuple(offerings) == base.offerings else replace(base, offerings=tuple(offerings))

    def _reserved_offerings(self, base: InstanceType) -> list[Offering]:
        return [
            Offering(
                reservation.zone,
                keys.RESERVED,
                listed.price * RESERVED_PRICE_SHARE,
                labels={**listed.labels, keys.RESERVATION_ID: reservation.id},
                remaining=reservation.count,
            )
            for reservation in self.reservations
            if reservation.instance_type == base.name
            for listed in base.offerings
            if (listed.zone, listed.capacity_type) == (reservation.zone, keys.ON_DEMAND)
            and not is_on_request(listed)
        ]
