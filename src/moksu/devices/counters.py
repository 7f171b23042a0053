"""Restates claims as sums, so that a packer which knows only requests and capacities can place their pods.

The sums are sound in any order. If the pods on a node keep within every counter, and no two are rivals, then
kube-scheduler finds devices for each, whichever comes first. They are exact unless selectors overlap in part.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations

from moksu.api.devices import NodeDevice
from moksu.devices.allocator import Pick, allocate, candidates
from moksu.devices.demands import Demand
from moksu.devices.selectors import DeviceProblem
from moksu.devices.slices import Devices

UNLIMITED = 1 << 30

Demands = tuple[Demand, ...]
"""Those of one pod's claims."""


@dataclass(frozen=True)
class DeviceInventory:
    """The devices of one node, and the positions of those that claims have already."""

    devices: Devices = field(default=(), compare=False)
    taken: frozenset[int] = frozenset()
    _described: tuple[tuple[str, bytes], ...] = field(init=False)

    def __post_init__(self) -> None:
        described = tuple((found.driver, found.device.digest) for found in self.devices)
        object.__setattr__(self, "_described", described)

    def after(self, demands: Demands) -> "DeviceInventory | None":
        """What is left once a pod has its devices; None if it cannot have them."""
        picks = self.picks(demands)
        if picks is None:
            return None
        return DeviceInventory(self.devices, self.taken.union(*(pick.devices for pick in picks)))

    def picks(self, demands: Demands) -> tuple[Pick, ...] | None:
        try:
            return allocate(demands, self.devices, self.taken)
        except DeviceProblem:
            return None


@dataclass(frozen=True)
class CounterUsage:
    """What each of any number of like pods takes from one inventory."""

    takes: dict[frozenset[int], int]
    """How many devices of each set. Its sets have no device in common, and any of their devices will do."""
    most_pods: int | None
    """Set where it matters which devices a pod gets. `takes` then has one set: all that it might get."""
    rank: int
    """Zero if every request gets its first alternative."""
    drivers: frozenset[str]


@dataclass
class DeviceCounter:
    amounts: dict[int, int] = field(default_factory=dict)
    """By the position of a pod's demands."""
    capacities: dict[int, int] = field(default_factory=dict)
    """By the position of an inventory."""


@dataclass(frozen=True)
class Counting:
    usages: list[list[CounterUsage | None]]
    """By demands, then inventory. None where such a pod cannot run, whatever the counters say."""
    counters: list[DeviceCounter]
    rivals: set[tuple[int, int]]
    """Pairs of demands whose pods must not share a node, since the first to come could spoil it for the other."""


def count_devices(all_demands: Sequence[Demands], inventories: Sequence[DeviceInventory]) -> Counting:
    usages = [[usage_of(demands, inventory) for inventory in inventories] for demands in all_demands]
    counters: list[DeviceCounter] = []
    rivals: set[tuple[int, int]] = set()
    for place in range(len(inventories)):
        here = {number: usage for number, own in enumerate(usages) if (usage := own[place])}
        rivals.update(pair for pair in combinations(here, 2) if _interfere(here[pair[0]], here[pair[1]]))
        for amounts, capacity in _sums(here):
            counter = next((known for known in counters if _can_state(known, amounts, place)), None)
            if counter is None:
                counters.append(counter := DeviceCounter())
            counter.amounts |= amounts
            counter.capacities[place] = capacity
    for counter in counters:
        users = [usages[number] for number, amount in counter.amounts.items() if amount]
        for place in range(len(inventories)):
            if place not in counter.capacities:
                counter.capacities[place] = UNLIMITED if any(own[place] for own in users) else 0
    return Counting(usages, counters, rivals)


@lru_cache(maxsize=32_768)
def usage_of(demands: Demands, inventory: DeviceInventory) -> CounterUsage | None:
    if (picks := inventory.picks(demands)) is None:
        return None
    devices = inventory.devices
    rank = sum(pick.rank for pick in picks)
    drivers = frozenset(devices[position].driver for pick in picks for position in pick.devices)
    choices = [frozenset(candidates(pick.need, devices, inventory.taken)) for pick in picks]
    takes = dict.fromkeys(choices, 0)
    for pick, own in zip(picks, choices, strict=True):
        takes[own] += len(pick.devices)
    apart = all(one.isdisjoint(other) for one, other in combinations(takes, 2))
    if apart and _any_device_matches(picks, choices, devices):
        return CounterUsage(takes, None, rank, drivers)
    most_pods, left = 0, inventory.after(demands)
    while left is not None:
        most_pods, left = most_pods + 1, left.after(demands)
    needs = (need for demand in demands for alternatives in demand for need in alternatives)
    reach = frozenset(position for need in needs for position in candidates(need, devices, inventory.taken))
    return CounterUsage({reach: 1}, most_pods, rank, drivers)


def _any_device_matches(
    picks: Sequence[Pick], choices: Sequence[frozenset[int]], devices: Sequence[NodeDevice]
) -> bool:
    """Whether each `matchAttribute` holds whichever of the candidates are chosen."""
    values: dict[tuple[int, int], set[object]] = {}
    for pick, own in zip(picks, choices, strict=True):
        for constraint, name in pick.need.matching:
            seen = values.setdefault((pick.claim, constraint), set())
            seen.update(devices[position].attribute(name) for position in own)
    return all(len(seen) == 1 for seen in values.values())


def _interfere(one: CounterUsage, other: CounterUsage) -> bool:
    counted_alike = one.most_pods is None and other.most_pods is None
    return any(
        not own.isdisjoint(theirs) and not (counted_alike and own == theirs)
        for own in one.takes
        for theirs in other.takes
    )


def _sums(usages: dict[int, CounterUsage]) -> list[tuple[dict[int, int], int]]:
    """For one inventory: what each kind of pod adds to a sum, and the most that the sum may be."""
    counted = {number: usage for number, usage in usages.items() if usage.most_pods is None}
    nothing = dict.fromkeys(usages, 0)
    sums = [
        (nothing | {number: usage.takes.get(own, 0) for number, usage in counted.items()}, len(own))
        for own in dict.fromkeys(own for usage in counted.values() for own in usage.takes)
    ]
    return sums + [
        (nothing | {number: 1}, usage.most_pods) for number, usage in usages.items() if usage.most_pods
    ]


def _can_state(counter: DeviceCounter, amounts: dict[int, int], place: int) -> bool:
    """Inventories share a counter where they can, so that plain GPUs need just one."""
    return place not in counter.capacities and all(
        counter.amounts.get(number, amount) == amount for number, amount in amounts.items()
    )
