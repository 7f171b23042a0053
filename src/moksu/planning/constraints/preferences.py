"""Preferences, and the order in which a class gives them up.

A class first tries to meet everything that it prefers. Whenever that leaves pods over, it drops one
preference, and tries again with those pods. The order is Karpenter's. At each stage the default
spreading gives way first, over zones and then over nodes.
A running pod that is moved need keep only the preferences that it enjoys now.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from moksu.planning.constraints.domain_counts import DomainCounts, TopologyRule
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.spread import Spread
from moksu.planning.constraints.topology import PlacementCondition, Topology
from moksu.planning.filters.node_affinity import matching_term
from moksu.planning.filters.taints import tolerated
from moksu.planning.model.bits import Bits


@dataclass(slots=True, eq=False)
class ClassVariant:
    """A class with some of its preferences treated as requirements."""

    pod_class: PodClass
    offerings: Bits
    nodes: Bits
    domain_rules: tuple[TopologyRule, ...]
    node_rules: tuple[TopologyRule, ...]
    counted_in: Sequence[DomainCounts]
    spreads: Sequence[Spread]
    """The hard topology spreads among its rules."""
    settled: bool = False
    """An earlier plan or kube-scheduler decides where these pods go, so nothing may rearrange them."""

    def open_places(self) -> tuple[Bits, Bits]:
        """The offerings and nodes in domains that can take one more pod now."""
        offerings, nodes = self.offerings, self.nodes
        for rule in self.domain_rules:
            for value, (own_offerings, own_nodes) in rule.counts.scope.domains(rule.counts.key).items():
                if not rule.allowance(value):
                    offerings &= ~own_offerings
                    nodes &= ~own_nodes
        return offerings, nodes


def variants_of(pod_class: PodClass, topology: Topology) -> Iterator[ClassVariant]:
    """Yields the class's variants, from the strictest to the one with requirements alone."""
    class_rules = topology.class_rules[pod_class]
    soft_taints = _soft_taints(pod_class, topology)
    groups = [
        list(class_rules.preferred_affinity),
        list(class_rules.preferred_anti_affinity),
        _preferred_nodes(pod_class, topology),
        list(class_rules.preferred_spreads),
        [soft_taints] if soft_taints else [],
        _preferred_devices(pod_class, topology),
    ]
    affinity, anti_affinity, nodes, spreads, taints, devices = groups
    while True:
        # Preferred node terms are alternatives, so only the heaviest applies.
        preferred = [*affinity, *anti_affinity, *nodes[:1], *spreads, *taints, *devices[:1]]
        for dropped in range(len(class_rules.replica_caps) + 1):
            variant = _variant(
                pod_class, topology, class_rules.spreads, class_rules.replica_caps[dropped:] + preferred
            )
            if topology.scope.undecided:
                for counts in (*class_rules.counted_in, *(rule.counts for rule in variant.domain_rules)):
                    # A claim that could still launch in several domains cannot be counted in one.
                    if not counts.on_node:
                        variant.nodes &= ~(
                            topology.scope.undecided & topology.scope.cluster.having(counts.key, None)
                        )
            yield variant
        if not preferred:
            return
        next(group for group in groups if group).pop(0)


def as_scheduler_sees_it(pod_class: PodClass, topology: Topology) -> ClassVariant:
    """Returns the variant that has only what kube-scheduler itself insists on."""
    return replace(_variant(pod_class, topology, topology.spreads_as_they_are(pod_class), []), settled=True)


def _variant(
    pod_class: PodClass, topology: Topology, spreads: Sequence[Spread], preferred: list[PlacementCondition]
) -> ClassVariant:
    class_rules = topology.class_rules[pod_class]
    offerings, nodes = pod_class.offerings, pod_class.nodes
    rules: list[TopologyRule] = list(spreads)
    for condition in class_rules.required + preferred:
        offerings &= condition.offerings
        nodes &= condition.nodes
        rules += condition.rules
    on_domain = tuple(rule for rule in rules if not rule.counts.on_node)
    on_node = tuple(rule for rule in rules if rule.counts.on_node)
    return ClassVariant(pod_class, offerings, nodes, on_domain, on_node, class_rules.counted_in, spreads)


def _preferred_nodes(pod_class: PodClass, topology: Topology) -> list[PlacementCondition]:
    scope = topology.scope
    if scope.settings.planning.preference_policy != "Respect":
        return []
    conditions, homes = [], topology.homes[pod_class]
    for term in sorted(
        pod_class.spec.affinity.node_affinity.preferred, key=lambda preferred: -preferred.weight
    ):
        offerings, nodes = (
            matching_term(scope.table, term.preference),
            matching_term(scope.cluster, term.preference),
        )
        if not homes or any(nodes >> index & 1 for index in homes):
            conditions.append(PlacementCondition(offerings, scope.nodes_like(offerings, nodes)))
    return conditions


def _preferred_devices(pod_class: PodClass, topology: Topology) -> list[PlacementCondition]:
    """A claim's first alternative is bought where it can be, though a later one is cheaper."""
    scope = topology.scope
    if pod_class.devices is None or scope.settings.planning.preference_policy != "Respect":
        return []
    return [
        PlacementCondition(offerings, scope.nodes_like(offerings, nodes))
        for offerings, nodes in pod_class.devices.preferred
    ]


def _soft_taints(pod_class: PodClass, topology: Topology) -> PlacementCondition | None:
    """A node that exists takes pods in spite of `PreferNoSchedule`, so only launches avoid it."""
    offerings = tolerated(topology.scope.table, pod_class.spec.tolerations, soft=True)
    return PlacementCondition(offerings) if pod_class.offerings & ~offerings else None
