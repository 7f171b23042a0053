"""Instance types and the ways to buy them.

They compare by identity: whoever supplies them returns the same objects until something
changes, so that the planner can keep what it has worked out about them.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from moksu.api import labels as keys
from moksu.api.core import Taint
from moksu.api.devices import NodeDevice
from moksu.api.quantity import Resources

HOURS_A_MONTH = 730


@dataclass(frozen=True, slots=True)
class Offering:
    zone: str
    """Empty where it is not known, or there are none."""
    capacity_type: str
    price: float
    """Dollars an hour."""
    available: bool = True
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Beyond zone and capacity type, such as the zone's id or the reservation's."""
    remaining: int | None = None
    """How many more can be launched, for a reservation; None is unbounded."""
    source: str = ""
    """What launches it and has `remaining`, where no label says so, such as a MachineDeployment."""
    interruption_rate: float = 0.0
    """The share of its instances that the cloud reclaims in a month."""

    @property
    def reservation_id(self) -> str:
        return self.labels.get(keys.RESERVATION_ID, self.source)

    @property
    def node_labels(self) -> dict[str, str]:
        zone = {keys.ZONE: self.zone} if self.zone else {}
        return {**self.labels, **zone, keys.CAPACITY_TYPE: self.capacity_type}


@dataclass(frozen=True, eq=False, slots=True)
class InstanceType:
    name: str
    labels: Mapping[str, str]
    """Those that hold wherever it is launched, the region and its own name included."""
    capacity: Resources
    allocatable: Resources
    offerings: tuple[Offering, ...]
    volume_limits: Mapping[str, int] = field(default_factory=dict)
    """The most volumes that each CSI driver can attach, where known."""
    estimated_prices: bool = False
    relative_prices: bool = False
    """Its prices only rank it against other types, and must never be shown as dollars."""
    interfaces: int = 0
    """On the default network card. This and the next two are 0 where they are not known."""
    addresses_per_interface: int = 0
    instance_store_gb: int = 0
    cpu_performance: float = 0.0
    """The work that one vCPU does, where an m5's is 1. It is 0 where the catalog does not say."""
    disk_price: float = 0.0
    """What a node's own disks add to its price each hour, by estimate. It is part of its score only."""
    learnt_memory: int = 0
    """The part of its allocatable memory that only its own nodes have shown, and that its twins may lack."""
    devices: tuple[NodeDevice, ...] = ()
    """Those that the catalog states for resource claims."""
    taints: tuple[Taint, ...] = ()
    """Those that its nodes boot with and keep, beside the pool's."""

    def node_labels(self, offering: Offering) -> dict[str, str]:
        return {**self.labels, **offering.node_labels, keys.INSTANCE_TYPE: self.name}

    def offering_of(self, node_labels: Mapping[str, str]) -> Offering | None:
        """The offering that a node or claim with these labels was launched from."""
        wanted = (
            node_labels.get(keys.ZONE),
            node_labels.get(keys.CAPACITY_TYPE, keys.ON_DEMAND),
            node_labels.get(keys.RESERVATION_ID),
        )
        alike = [
            offering
            for offering in self.offerings
            if (offering.zone, offering.capacity_type, offering.labels.get(keys.RESERVATION_ID)) == wanted
        ]
        if alike:
            # Offerings in one place may still differ in a label, such as their tenancy.
            return max(alike, key=lambda offering: len(offering.labels.items() & node_labels.items()))
        return next(
            (
                offering
                for offering in self.offerings
                if not offering.zone and offering.capacity_type == wanted[1]
            ),
            None,
        )


@dataclass(frozen=True, slots=True)
class Choice:
    """One thing that can be launched."""

    instance_type: InstanceType
    offering: Offering

    @property
    def price(self) -> float:
        return self.offering.price

    @property
    def labels(self) -> dict[str, str]:
        return self.instance_type.node_labels(self.offering)


@dataclass(frozen=True, eq=False)
class Catalog:
    region: str
    zones: tuple[str, ...]
    as_of: str
    instance_types: tuple[InstanceType, ...]
    types_by_pool: Mapping[str, tuple[InstanceType, ...]] = field(default_factory=dict)
    """What a running controller has found each pool's class to offer, before overlays."""
    pool_problems: Mapping[str, str] = field(default_factory=dict)
    """Why, by that controller, some of those pools can launch nothing."""

    @property
    def relative(self) -> bool:
        return any(instance_type.relative_prices for instance_type in self.instance_types)

    @property
    def estimated(self) -> bool:
        """Every output that shows estimated prices says so."""
        return any(instance_type.estimated_prices for instance_type in self.instance_types)


def are_relative(lists: Iterable[Sequence[InstanceType]]) -> bool:
    """A provider's prices are all relative or none are, so the first type of each list tells."""
    return any(types[0].relative_prices for types in lists if types)
