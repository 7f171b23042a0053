"""States "keep these nodes or replace them" as a packing problem.

A candidate is a bin with a price, and its pods are its residents. Other nodes are free bins. A pod that has
a rule on domains stays in its own, except that a skewed spread is first evened out, as moving would do.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from moksu.planning.constraints.domain_counts import TopologyRule
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.preferences import ClassVariant, variants_of
from moksu.planning.filters.host_ports import clash
from moksu.planning.model.bits import Bits, indexes, members, union
from moksu.planning.optimiser.packing import PackingProblem
from moksu.planning.optimiser.problem import Bin, BinProblem
from moksu.planning.optimiser.translation import Translator
from moksu.planning.scheduling.repacking.items import PodGroup
from moksu.planning.scheduling.repacking.node_limits import NodeLimits
from moksu.planning.scheduling.repacking.problem import build_problem
from moksu.planning.scheduling.schedule import Schedule

_Place = tuple[str | None, ...]
"""A domain for each of a variant's domain rules."""


@dataclass(frozen=True)
class _Part:
    """The pods of one class that belong in one place."""

    variant: ClassVariant
    offerings: Bits
    nodes: Bits
    homes: list[int]
    """For each pod, the node that it runs on."""


class TargetProblem:
    def __init__(self, schedule: Schedule, keep_prices: Mapping[int, float], closed: Bits) -> None:
        """`schedule` is empty, and has the candidates' pods as its classes and the candidates as gone."""
        self._schedule = schedule
        self._keep_prices = keep_prices
        self._open_candidates = sum(1 << existing for existing in keep_prices) & ~closed
        variants = [self._strictest_variant(pod_class) for pod_class in schedule.classes]
        self._limits = NodeLimits(variants)
        self._parts = [part for variant in variants for part in self._parts_of(variant)]
        self._offerings = indexes(union(part.offerings for part in self._parts))
        self._nodes = [
            *keep_prices,
            *members(union(part.nodes for part in self._parts) & schedule.scope.usable),
        ]
        # Kinds are the offerings, then the candidates, then the other nodes.
        kind_of = {existing: kind for kind, existing in enumerate(keep_prices, len(self._offerings))}
        residents: dict[int, Counter[int]] = {kind: Counter() for kind in kind_of.values()}
        for item, part in enumerate(self._parts):
            for existing in part.homes:
                residents[kind_of[existing]][item] += 1
        self.problem: BinProblem = replace(
            Translator(self._state()).as_planned().problem, residents=residents
        )

    def as_it_stands(self) -> list[Bin]:
        return [Bin(kind, {}) for kind in self.problem.residents]

    def nodes_used(self, bins: Sequence[Bin]) -> set[int]:
        return {
            self._nodes[one.kind - len(self._offerings)] for one in bins if one.kind >= len(self._offerings)
        }

    def _strictest_variant(self, pod_class: PodClass) -> ClassVariant:
        variants = list(variants_of(pod_class, self._schedule.topology))
        return next((variant for variant in variants if variant.offerings), variants[-1])

    def _parts_of(self, variant: ClassVariant) -> list[_Part]:
        scope, pod_class = self._schedule.scope, variant.pod_class
        affordable = self._schedule.limit_usage.affordable(variant.offerings)
        nodes = variant.nodes
        if not pod_class.problem:
            nodes |= self._open_candidates & pod_class.suiting(scope.cluster)
        for rule in variant.node_rules:
            nodes &= ~sum(
                1 << existing for existing in rule.counts.occupied_nodes() if not rule.allowance(existing)
            )
        if pod_class.ports:
            others = members(nodes & scope.usable)
            nodes &= ~sum(
                1 << existing for existing in others if clash(pod_class.ports, scope.cluster.ports(existing))
            )

        parts = []
        for place, homes in self._places(variant, nodes).items():
            own_offerings, own_nodes = affordable, nodes
            for rule, domain in zip(variant.domain_rules, place, strict=True):
                offerings_there, nodes_there = scope.domains(rule.counts.key)[domain]
                own_offerings, own_nodes = own_offerings & offerings_there, own_nodes & nodes_there
            heaviest = next((own_offerings & tier for tier in scope.tiers if own_offerings & tier), 0)
            parts.append(_Part(variant, heaviest, own_nodes, homes))
        return parts

    def _places(self, variant: ClassVariant, nodes: Bits) -> dict[_Place, list[int]]:
        """Where the pods belong, each given as the node that it runs on now."""
        scope, rules = self._schedule.scope, variant.domain_rules
        places: dict[_Place, list[int]] = defaultdict(list)
        for pod in variant.pod_class.pods:
            existing = scope.cluster.index_of[pod.node_name]
            places[tuple(scope.cluster.column(rule.counts.key)[existing] for rule in rules)].append(existing)
        if len(rules) == 1 and (spread := rules[0]).max_skew is not None and spread.counts_itself:
            domains = scope.domains(spread.counts.key).items()
            reachable = [
                value
                for value, (offerings, there) in domains
                if value and (offerings & variant.offerings or there & nodes)
            ]
            _even_out(places, reachable, spread)
        return {place: homes for place, homes in places.items() if homes}

    def _state(self) -> PackingProblem:
        first_node = self._schedule.table.size
        items = [
            PodGroup({part.variant: 1}, part.offerings | part.nodes << first_node, len(part.homes))
            for part in self._parts
        ]
        prices = {existing: self._keep_prices.get(existing, 0.0) for existing in self._nodes}
        return build_problem(self._schedule, items, self._limits, self._offerings, prices)


def _even_out(places: dict[_Place, list[int]], domains: Sequence[str], spread: TopologyRule) -> None:
    """Reassigns pods from the fullest domain to the emptiest until the skew is allowed."""

    def count(domain: str) -> int:
        return spread.counts.by_domain.get(domain, 0) + len(places[domain,])

    while occupied := [domain for domain in domains if places[domain,]]:
        fullest, emptiest = max(occupied, key=count), min(domains, key=count)
        if count(fullest) - count(emptiest) <= max(spread.max_skew or 0, 1):
            return
        places[emptiest,].append(places[fullest,].pop())
