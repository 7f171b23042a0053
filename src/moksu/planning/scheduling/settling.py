"""Keeps new nodes from undoing a spread.

A spread may have run ahead because all the domains that it knew had pods. A node planned for other pods
must then not bring an empty domain, or kube-scheduler would refuse what was planned before it.
"""

from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.constraints.spread import Spread
from moksu.planning.constraints.topology import SpreadId
from moksu.planning.scheduling.schedule import PlannedNode, Schedule


def settle_spreads(schedule: Schedule) -> set[SpreadId]:
    """Steers new nodes away from such domains. Returns the spreads that a new node breaks all the same."""
    broken = set()
    for (spread_id, rule), most in _relied_on(schedule).items():
        unfilled = rule.unfilled_offerings()
        if not unfilled:
            continue
        if not rule.counts.on_node:
            schedule.avoided |= unfilled
        for new_node in schedule.new_nodes:
            if new_node.number in rule.counts.by_domain or not new_node.offerings & unfilled:
                continue
            offerings = new_node.offerings & ~unfilled
            if (offering := schedule.cheapest(new_node, offerings)) >= 0:
                schedule.narrow(new_node, offerings, offering)
            elif most > rule.constraint.max_skew:
                broken.add(spread_id)
    return broken


def _relied_on(schedule: Schedule) -> dict[tuple[SpreadId, Spread], int]:
    """The hard spreads that stand on a floor above zero, each with its fullest domain that awaits pods."""
    cluster = schedule.scope.cluster
    coming: list[PlannedNode] = [
        planned
        for planned in schedule.nodes.values()
        if cluster.nodes[planned.number].state is not NodeState.OPEN
    ]
    found: dict[tuple[SpreadId, Spread], int] = {}
    for target in coming + schedule.new_nodes:
        for variant in target.pods:
            for rule in sorted(variant.spreads, key=lambda spread: spread.counts.on_node):
                if rule.floor:
                    own = [
                        spread.constraint
                        for spread in schedule.topology.class_rules[variant.pod_class].spreads
                    ]
                    key = ((variant.pod_class, own.index(rule.constraint)), rule)
                    count = rule.counts.by_domain.get(schedule.domain_of(target, rule.counts), 0)
                    found[key] = max(found.get(key, 0), count)
    return found
