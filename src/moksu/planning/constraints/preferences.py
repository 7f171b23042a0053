"""Preferences, and the order in which a class gives them up.

A class first tries to meet everything that it prefers. Whenever that leaves pods over, it drops one
preference, in Karpenter's order, and tries again with those pods.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from moksu.planning.constraints.domain_counts import Rule, Tally
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.spread import Spread
from moksu.planning.constraints.topology import Condition, Topology
from moksu.planning.filters.node_affinity import matching_term
from moksu.planning.filters.taints import tolerated
from moksu.planning.model.bits import Bits


@dataclass(slots=True, eq=False)
class Variant:
    """A class with some of its preferences treated as requirements."""

    pod_class: PodClass
    rows: Bits
    hosts: Bits
    domain_rules: tuple[Rule, ...]
    host_rules: tuple[Rule, ...]
    counted_in: Sequence[Tally]
    spreads: Sequence[Spread]
    """The hard topology spreads among its rules."""
    settled: bool = False
    """An earlier plan or kube-scheduler decides where these pods go, so nothing may rearrange them."""

    def open_sites(self) -> tuple[Bits, Bits]:
        """The rows and hosts in domains that can take one more pod now."""
        rows, hosts = self.rows, self.hosts
        for rule in self.domain_rules:
            for value, (own_rows, own_hosts) in rule.tally.scope.domains(rule.tally.key).items():
                if not rule.allowance(value):
                    rows &= ~own_rows
                    hosts &= ~own_hosts
        return rows, hosts


def variants_of(pod_class: PodClass, topology: Topology) -> Iterator[Variant]:
    """From the strictest to the one with requirements alone."""
    ties = topology.ties[pod_class]
    soft_taints = _soft_taints(pod_class, topology)
    groups = [
        list(ties.preferred_affinity),
        list(ties.preferred_anti_affinity),
        _preferred_nodes(pod_class, topology),
        list(ties.preferred_spreads),
        [soft_taints] if soft_taints else [],
    ]
    affinity, anti_affinity, nodes, spreads, taints = groups
    while True:
        # Preferred node terms are alternatives, so only the heaviest applies.
        preferred = [*affinity, *anti_affinity, *nodes[:1], *spreads, *taints]
        variant = _variant(pod_class, topology, ties.spreads, preferred)
        if topology.scope.undecided:
            for tally in (*ties.counted_in, *(rule.tally for rule in variant.domain_rules)):
                # A claim that could still launch in several domains cannot be counted in one.
                if not tally.on_host:
                    variant.hosts &= ~(
                        topology.scope.undecided & topology.scope.fleet.having(tally.key, None)
                    )
        yield variant
        if not preferred:
            return
        next(group for group in groups if group).pop(0)


def as_scheduler_sees_it(pod_class: PodClass, topology: Topology) -> Variant:
    """Only what kube-scheduler itself insists on."""
    return replace(_variant(pod_class, topology, topology.spreads_as_they_are(pod_class), []), settled=True)


def _variant(
    pod_class: PodClass, topology: Topology, spreads: Sequence[Spread], preferred: list[Condition]
) -> Variant:
    ties = topology.ties[pod_class]
    rows, hosts = pod_class.rows, pod_class.hosts
    rules: list[Rule] = list(spreads)
    for condition in ties.required + preferred:
        rows &= condition.rows
        hosts &= condition.hosts
        rules += condition.rules
    on_domain = tuple(rule for rule in rules if not rule.tally.on_host)
    on_host = tuple(rule for rule in rules if rule.tally.on_host)
    return Variant(pod_class, rows, hosts, on_domain, on_host, ties.counted_in, spreads)


def _preferred_nodes(pod_class: PodClass, topology: Topology) -> list[Condition]:
    scope = topology.scope
    if scope.settings.planning.preference_policy != "Respect":
        return []
    conditions = []
    for term in sorted(pod_class.spec.affinity.node_affinity.preferred, key=lambda each: -each.weight):
        rows = matching_term(scope.offerings, term.preference)
        conditions.append(
            Condition(rows, scope.hosts_like(rows, matching_term(scope.fleet, term.preference)))
        )
    return conditions


def _soft_taints(pod_class: PodClass, topology: Topology) -> Condition | None:
    """A node that exists takes pods in spite of `PreferNoSchedule`, so only launches avoid it."""
    rows = tolerated(topology.scope.offerings, pod_class.spec.tolerations, soft=True)
    return Condition(rows) if pod_class.rows & ~rows else None
