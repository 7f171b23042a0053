"""The order in which classes get room: by priority, then those that others wait for, then the large ones."""

from collections.abc import Collection, Iterator

from moksu.api.quantity import CPU, MEMORY
from moksu.planning.constraints.domain_counts import Rule, Tally
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.topology import Topology


def rules_of(pod_class: PodClass, topology: Topology) -> list[Rule]:
    ties = topology.ties[pod_class]
    conditions = (
        ties.required + ties.preferred_affinity + ties.preferred_anti_affinity + ties.preferred_spreads
    )
    return [*ties.spreads, *(rule for condition in conditions for rule in condition.rules)]


def is_entangled(pod_class: PodClass, topology: Topology) -> bool:
    """Whether the class's place depends on another's, or all its pods need one node."""
    rules = rules_of(pod_class, topology)
    tallies = [*topology.ties[pod_class].counted_in, *(rule.tally for rule in rules)]
    return not all(tally.is_private_to(pod_class) for tally in tallies) or any(
        rule.gathers and rule.tally.on_host for rule in rules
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
    followed: set[tuple[Tally, int]] = set()
    for first in sorted(topology.ties, key=rank):
        path = [] if first in entered else [(first, _awaited(first, topology, followed))]
        entered.add(first)
        while path:
            awaited = next((each for each in path[-1][1] if each not in entered), None)
            if awaited is None:
                ordered[path.pop()[0]] = None
            else:
                entered.add(awaited)
                path.append((awaited, _awaited(awaited, topology, followed)))
    return list(ordered)


def _choice(pod_class: PodClass, topology: Topology) -> int:
    """In how many domains the class could be. Those with least choice must pick first."""
    tallies = [*topology.ties[pod_class].counted_in, *(rule.tally for rule in rules_of(pod_class, topology))]
    keys = {tally.key for tally in tallies if not tally.on_host}
    return sum(
        bool(rows & pod_class.rows or hosts & pod_class.hosts)
        for key in keys
        for rows, hosts in topology.scope.domains(key).values()
    )


def _awaited(pod_class: PodClass, topology: Topology, followed: set[tuple[Tally, int]]) -> Iterator[PodClass]:
    """The classes of its priority that its affinities look for, or that its spreads must balance around."""
    for rule in rules_of(pod_class, topology):
        tally = rule.tally
        if rule.depends_on_order and (tally, pod_class.priority) not in followed:
            followed.add((tally, pod_class.priority))
            for other in tally.members:
                if other not in tally.readers and (other.priority, other.virtual) == (
                    pod_class.priority,
                    pod_class.virtual,
                ):
                    yield other
