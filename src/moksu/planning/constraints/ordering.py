"""The order in which classes get room: by priority, then those that others wait for, then the large ones."""

from collections.abc import Collection, Iterator

from moksu.api.quantity import CPU, MEMORY
from moksu.planning.constraints.domain_counts import DomainCounts, TopologyRule
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.topology import Topology


def rules_of(pod_class: PodClass, topology: Topology) -> list[TopologyRule]:
    class_rules = topology.class_rules[pod_class]
    conditions = (
        class_rules.required
        + class_rules.preferred_affinity
        + class_rules.preferred_anti_affinity
        + class_rules.preferred_spreads
    )
    return [*class_rules.spreads, *(rule for condition in conditions for rule in condition.rules)]


def is_entangled(pod_class: PodClass, topology: Topology) -> bool:
    """Whether the class's place depends on another's, or all its pods need one node."""
    rules = rules_of(pod_class, topology)
    all_counts = [*topology.class_rules[pod_class].counted_in, *(rule.counts for rule in rules)]
    return not all(counts.is_private_to(pod_class) for counts in all_counts) or any(
        rule.gathers and rule.counts.on_node for rule in rules
    )


def in_order(topology: Topology, promoted: Collection[PodClass] = ()) -> list[PodClass]:
    """`promoted` classes go first within their priority."""

    def rank(pod_class: PodClass) -> tuple[int, ...]:
        requests = pod_class.requests
        entangled = is_entangled(pod_class, topology)
        devices = sum(amount for name, amount in requests.items() if "/" in name)
        size = (-devices, -requests.get(CPU, 0), -requests.get(MEMORY, 0))
        choice = _choice(pod_class, topology) if entangled else 0
        return pod_class.virtual, -pod_class.priority, pod_class not in promoted, not entangled, choice, *size

    ordered: dict[PodClass, None] = {}
    entered: set[PodClass] = set()
    followed: set[tuple[DomainCounts, int]] = set()
    for first in sorted(topology.class_rules, key=rank):
        path = [] if first in entered else [(first, _awaited(first, topology, followed))]
        entered.add(first)
        while path:
            awaited = next((pod_class for pod_class in path[-1][1] if pod_class not in entered), None)
            if awaited is None:
                ordered[path.pop()[0]] = None
            else:
                entered.add(awaited)
                path.append((awaited, _awaited(awaited, topology, followed)))
    return list(ordered)


def _choice(pod_class: PodClass, topology: Topology) -> int:
    """Counts the domains that the class could be in. The classes with least choice must pick first."""
    all_counts = [
        *topology.class_rules[pod_class].counted_in,
        *(rule.counts for rule in rules_of(pod_class, topology)),
    ]
    keys = {counts.key for counts in all_counts if not counts.on_node}
    return sum(
        bool(offerings & pod_class.offerings or nodes & pod_class.nodes)
        for key in keys
        for offerings, nodes in topology.scope.domains(key).values()
    )


def _awaited(
    pod_class: PodClass, topology: Topology, followed: set[tuple[DomainCounts, int]]
) -> Iterator[PodClass]:
    """The classes of its priority that its affinities look for, or that its spreads must balance around."""
    for rule in rules_of(pod_class, topology):
        counts = rule.counts
        if rule.depends_on_order and (counts, pod_class.priority) not in followed:
            followed.add((counts, pod_class.priority))
            for other in counts.members:
                if other not in counts.readers and (other.priority, other.virtual) == (
                    pod_class.priority,
                    pod_class.virtual,
                ):
                    yield other
