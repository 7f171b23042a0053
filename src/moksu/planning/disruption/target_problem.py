"""States "keep these nodes or replace them" as a packing problem.

A candidate is a bin with a price, and its pods are its residents. Other nodes are free bins. A pod that has
a rule on domains stays in its own, except that a skewed spread is first evened out, as moving would do.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from moksu.planning.constraints.domain_counts import Rule
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.preferences import Variant, variants_of
from moksu.planning.filters.host_ports import clash
from moksu.planning.model.bits import Bits, indexes, members, union
from moksu.planning.optimiser.packing import PackingProblem
from moksu.planning.optimiser.problem import Bin, Problem
from moksu.planning.optimiser.translation import Translator
from moksu.planning.scheduling.repacking.items import Item
from moksu.planning.scheduling.repacking.node_limits import HostLimits
from moksu.planning.scheduling.repacking.problem import build_problem
from moksu.planning.scheduling.schedule import Schedule

_Place = tuple[str | None, ...]
"""A domain for each of a variant's domain rules."""


@dataclass(frozen=True)
class _Part:
    """The pods of one class that belong in one place."""

    variant: Variant
    rows: Bits
    hosts: Bits
    homes: list[int]
    """For each pod, the host that it runs on."""


class FleetModel:
    def __init__(self, schedule: Schedule, keep_prices: Mapping[int, float], closed: Bits) -> None:
        """`schedule` is empty, and has the candidates' pods as its classes and the candidates as gone."""
        self._schedule = schedule
        self._keep_prices = keep_prices
        self._open_candidates = sum(1 << host for host in keep_prices) & ~closed
        variants = [self._strictest_variant(each) for each in schedule.classes]
        self._limits = HostLimits(variants)
        self._parts = [part for variant in variants for part in self._parts_of(variant)]
        self._rows = indexes(union(part.rows for part in self._parts))
        self._hosts = [
            *keep_prices,
            *members(union(part.hosts for part in self._parts) & schedule.scope.usable),
        ]
        # Kinds are the offerings, then the candidates, then the other hosts.
        kind_of = {host: kind for kind, host in enumerate(keep_prices, len(self._rows))}
        residents: dict[int, Counter[int]] = {kind: Counter() for kind in kind_of.values()}
        for item, part in enumerate(self._parts):
            for host in part.homes:
                residents[kind_of[host]][item] += 1
        self.problem: Problem = replace(Translator(self._state()).as_planned().problem, residents=residents)

    def as_it_stands(self) -> list[Bin]:
        return [Bin(kind, {}) for kind in self.problem.residents]

    def hosts_used(self, bins: Sequence[Bin]) -> set[int]:
        return {self._hosts[one.kind - len(self._rows)] for one in bins if one.kind >= len(self._rows)}

    def _strictest_variant(self, pod_class: PodClass) -> Variant:
        variants = list(variants_of(pod_class, self._schedule.topology))
        return next((each for each in variants if each.rows), variants[-1])

    def _parts_of(self, variant: Variant) -> list[_Part]:
        scope, pod_class = self._schedule.scope, variant.pod_class
        affordable = self._schedule.ledger.affordable(variant.rows)
        hosts = variant.hosts
        if not pod_class.problem:
            hosts |= self._open_candidates & pod_class.suiting(scope.fleet)
        for rule in variant.host_rules:
            hosts &= ~sum(1 << host for host in rule.tally.occupied_hosts() if not rule.allowance(host))
        if pod_class.ports:
            others = members(hosts & scope.usable)
            hosts &= ~sum(1 << host for host in others if clash(pod_class.ports, scope.fleet.ports(host)))

        parts = []
        for place, homes in self._places(variant, hosts).items():
            own_rows, own_hosts = affordable, hosts
            for rule, domain in zip(variant.domain_rules, place, strict=True):
                rows_there, hosts_there = scope.domains(rule.tally.key)[domain]
                own_rows, own_hosts = own_rows & rows_there, own_hosts & hosts_there
            heaviest = next((own_rows & tier for tier in scope.tiers if own_rows & tier), 0)
            parts.append(_Part(variant, heaviest, own_hosts, homes))
        return parts

    def _places(self, variant: Variant, hosts: Bits) -> dict[_Place, list[int]]:
        """Where the pods belong, each given as the host that it runs on now."""
        scope, rules = self._schedule.scope, variant.domain_rules
        places: dict[_Place, list[int]] = defaultdict(list)
        for pod in variant.pod_class.pods:
            host = scope.fleet.index_of[pod.node_name]
            places[tuple(scope.fleet.column(rule.tally.key)[host] for rule in rules)].append(host)
        if len(rules) == 1 and (spread := rules[0]).max_skew is not None and spread.counts_itself:
            domains = scope.domains(spread.tally.key).items()
            reachable = [
                value for value, (rows, there) in domains if value and (rows & variant.rows or there & hosts)
            ]
            _even_out(places, reachable, spread)
        return {place: homes for place, homes in places.items() if homes}

    def _state(self) -> PackingProblem:
        first_host = self._schedule.offerings.size
        items = [
            Item({part.variant: 1}, part.rows | part.hosts << first_host, len(part.homes))
            for part in self._parts
        ]
        prices = {host: self._keep_prices.get(host, 0.0) for host in self._hosts}
        return build_problem(self._schedule, items, self._limits, self._rows, prices)


def _even_out(places: dict[_Place, list[int]], domains: Sequence[str], spread: Rule) -> None:
    """Reassigns pods from the fullest domain to the emptiest until the skew is allowed."""

    def count(domain: str) -> int:
        return spread.tally.counts.get(domain, 0) + len(places[domain,])

    while occupied := [domain for domain in domains if places[domain,]]:
        fullest, emptiest = max(occupied, key=count), min(domains, key=count)
        if count(fullest) - count(emptiest) <= max(spread.max_skew or 0, 1):
            return
        places[emptiest,].append(places[fullest,].pop())
