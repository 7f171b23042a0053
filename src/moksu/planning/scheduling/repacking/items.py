"""The pods to repack, in groups whose members may swap places freely."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.preferences import Variant
from moksu.planning.model.bits import Bits, union
from moksu.planning.scheduling.repacking.destinations import Seats, domain_tallies


class Part(NamedTuple):
    """An item's seats in one domain, and how many of its pods may take them."""

    seats: Bits
    least: int
    most: int
    planned: int


@dataclass(frozen=True, slots=True)
class Item:
    pods: Mapping[Variant, int]
    """What one copy stands for: a pod, or a bundle of pods that must share their node."""
    seats: Bits
    count: int
    parts: tuple[Part, ...] = ()
    together: bool = False

    @property
    def classes(self) -> list[PodClass]:
        return list(dict.fromkeys(variant.pod_class for variant in self.pods))


def items_of(seats: Seats) -> tuple[list[Item], list[dict[int, int]]]:
    """The items, and for each movable bin its counts by item."""
    cells: dict[Variant, Counter[Bits]] = defaultdict(Counter)
    sample: dict[Bits, int] = {}
    items: list[Item] = []
    held = []
    bundled: list[dict[int, int]] = []
    for target, seat in seats.movable.items():
        pods = target.pods
        bundled.append({})
        for bundle in _bundles(target.pods):
            pods = Counter(pods) - Counter(bundle)
            bundled[-1][len(items)] = 1
            own_seats = (1 << seats.first_host) - 1
            for variant in bundle:
                own_seats &= seats.alike(variant, seat) & seats.flexible(variant)
            items.append(Item(bundle, own_seats, 1))
        own = [(variant, seats.alike(variant, seat), count) for variant, count in pods.items()]
        held.append(own)
        for variant, cell, count in own:
            cells[variant][cell] += count
            sample.setdefault(cell, seat)
    index_of: dict[tuple[Variant, Bits], int] = {}
    variants_of_class = Counter(variant.pod_class for variant in cells)
    for variant, counts in cells.items():
        by_seat = {sample[cell]: count for cell, count in counts.items()}
        loose = _with_slack(seats, variant, by_seat) if variants_of_class[variant.pod_class] == 1 else None
        for cell, count in counts.items():
            index_of[variant, cell] = len(items)
            if loose is None:
                items.append(Item({variant: 1}, cell & seats.flexible(variant), count))
        if loose is not None:
            items.append(loose)
    return items, [
        bundles | {index_of[variant, cell]: count for variant, cell, count in own}
        for bundles, own in zip(bundled, held, strict=True)
    ]


def _bundles(pods: Mapping[Variant, int]) -> list[dict[Variant, int]]:
    """On one node, the pods that have an affinity to it, each with a pod that it came for."""
    bundles: list[dict[Variant, int]] = []
    for variant, count in pods.items():
        rules = [rule for rule in variant.host_rules if rule.gathers]
        if not rules:
            continue
        bundle = {variant: count}
        for rule in rules:
            anchors = [each for each in pods if each.pod_class in rule.tally.members]
            # Pods that count for their own rule may have come for one another.
            for anchor in anchors if rule.counts_itself else anchors[:1]:
                bundle.setdefault(anchor, 1)
        for other in [each for each in bundles if not each.keys().isdisjoint(bundle)]:
            bundles.remove(other)
            bundle |= {each: max(number, bundle.get(each, 0)) for each, number in other.items()}
        bundles.append(bundle)
    return bundles


def _with_slack(seats: Seats, variant: Variant, by_seat: dict[int, int]) -> Item | None:
    """One item for all domains, if nothing but the class's own rules on one key depends on where it goes."""
    tallies, rules, pod_class = list(domain_tallies(variant)), variant.domain_rules, variant.pod_class
    if len({tally.key for tally in tallies}) != 1:
        return None
    read = {rule.tally for rule in rules}
    if not all(
        tally in read and tally.is_private_to(pod_class) for tally in tallies if pod_class in tally.members
    ):
        return None
    reach, *other_weights = {seats.open_to(variant, seat) for seat in by_seat}
    if other_weights:
        return None
    key, count = tallies[0].key, sum(by_seat.values())
    planned: Counter[str | None] = Counter()
    for seat, number in by_seat.items():
        planned[seats.value(key, seat)] += number
    first = rules[0]
    is_first_of_its_kind = first.counts_itself and sum(first.tally.counts.values()) == count
    together = len(rules) == 1 and first.gathers and is_first_of_its_kind
    parts = []
    for value in first.tally.scope.domains(key):
        here = planned[value]
        bounds = [(0, count if value else 0)] if together else [rule.slack(value, here) for rule in rules]
        least = min(here, max(low for low, _ in bounds))
        most = max(here, min(count, *(high for _, high in bounds)))
        if most and (own := seats.in_domain(key, value) & reach & seats.flexible(variant)):
            parts.append(Part(own, least, most, here))
    return Item({variant: 1}, union(part.seats for part in parts), count, tuple(parts), together)
