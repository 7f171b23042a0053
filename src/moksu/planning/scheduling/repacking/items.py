"""The pods to repack, in groups whose members may swap places freely."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.preferences import ClassVariant
from moksu.planning.model.bits import Bits, union
from moksu.planning.scheduling.repacking.destinations import Destinations, domain_counts_of


class DomainShare(NamedTuple):
    """An item's destinations in one domain, and how many of its pods may take them."""

    destinations: Bits
    least: int
    most: int
    planned: int


@dataclass(frozen=True, slots=True)
class PodGroup:
    pods: Mapping[ClassVariant, int]
    """What one copy stands for: a pod, or a bundle of pods that must share their node."""
    destinations: Bits
    count: int
    parts: tuple[DomainShare, ...] = ()
    together: bool = False

    @property
    def classes(self) -> list[PodClass]:
        return list(dict.fromkeys(variant.pod_class for variant in self.pods))


def items_of(destinations: Destinations) -> tuple[list[PodGroup], list[dict[int, int]]]:
    """Returns the groups of pods, and each movable node's counts by group."""
    cells: dict[ClassVariant, Counter[Bits]] = defaultdict(Counter)
    sample: dict[Bits, int] = {}
    items: list[PodGroup] = []
    held = []
    bundled: list[dict[int, int]] = []
    for target, destination in destinations.movable.items():
        pods = target.pods
        bundled.append({})
        for bundle in _bundles(target.pods):
            pods = Counter(pods) - Counter(bundle)
            bundled[-1][len(items)] = 1
            own_destinations = (1 << destinations.first_node) - 1
            for variant in bundle:
                own_destinations &= destinations.alike(variant, destination) & destinations.flexible(variant)
            items.append(PodGroup(bundle, own_destinations, 1))
        own = [(variant, destinations.alike(variant, destination), count) for variant, count in pods.items()]
        held.append(own)
        for variant, cell, count in own:
            cells[variant][cell] += count
            sample.setdefault(cell, destination)
    index_of: dict[tuple[ClassVariant, Bits], int] = {}
    variants_of_class = Counter(variant.pod_class for variant in cells)
    for variant, by_domain in cells.items():
        by_destination = {sample[cell]: count for cell, count in by_domain.items()}
        loose = (
            _with_slack(destinations, variant, by_destination)
            if variants_of_class[variant.pod_class] == 1
            else None
        )
        for cell, count in by_domain.items():
            index_of[variant, cell] = len(items)
            if loose is None:
                items.append(PodGroup({variant: 1}, cell & destinations.flexible(variant), count))
        if loose is not None:
            items.append(loose)
    return items, [
        bundles | {index_of[variant, cell]: count for variant, cell, count in own}
        for bundles, own in zip(bundled, held, strict=True)
    ]


def _bundles(pods: Mapping[ClassVariant, int]) -> list[dict[ClassVariant, int]]:
    """Bundles each pod that has an affinity to its node with a pod that it came for."""
    bundles: list[dict[ClassVariant, int]] = []
    for variant, count in pods.items():
        rules = [rule for rule in variant.node_rules if rule.gathers]
        if not rules:
            continue
        bundle = {variant: count}
        for rule in rules:
            anchors = [variant for variant in pods if variant.pod_class in rule.counts.members]
            # Pods that count for their own rule may have come for one another.
            for anchor in anchors if rule.counts_itself else anchors[:1]:
                bundle.setdefault(anchor, 1)
        for other in [earlier for earlier in bundles if not earlier.keys().isdisjoint(bundle)]:
            bundles.remove(other)
            bundle |= {variant: max(number, bundle.get(variant, 0)) for variant, number in other.items()}
        bundles.append(bundle)
    return bundles


def _with_slack(
    destinations: Destinations, variant: ClassVariant, by_destination: dict[int, int]
) -> PodGroup | None:
    """One group serves all domains, if nothing but the class's own rules on one key depends on where it goes."""
    all_counts, rules, pod_class = list(domain_counts_of(variant)), variant.domain_rules, variant.pod_class
    if len({counts.key for counts in all_counts}) != 1:
        return None
    read = {rule.counts for rule in rules}
    if not all(
        counts in read and counts.is_private_to(pod_class)
        for counts in all_counts
        if pod_class in counts.members
    ):
        return None
    reach, *other_weights = {destinations.open_to(variant, destination) for destination in by_destination}
    if other_weights:
        return None
    key, count = all_counts[0].key, sum(by_destination.values())
    planned: Counter[str | None] = Counter()
    for destination, number in by_destination.items():
        planned[destinations.value(key, destination)] += number
    first = rules[0]
    is_first_of_its_kind = first.counts_itself and sum(first.counts.by_domain.values()) == count
    together = len(rules) == 1 and first.gathers and is_first_of_its_kind
    parts = []
    for value in first.counts.scope.domains(key):
        here = planned[value]
        bounds = [(0, count if value else 0)] if together else [rule.slack(value, here) for rule in rules]
        least = min(here, max(low for low, _ in bounds))
        most = max(here, min(count, *(high for _, high in bounds)))
        if most and (own := destinations.in_domain(key, value) & reach & destinations.flexible(variant)):
            parts.append(DomainShare(own, least, most, here))
    return PodGroup({variant: 1}, union(part.destinations for part in parts), count, tuple(parts), together)
