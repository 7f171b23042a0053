"""Keeps new nodes from undoing a spread.

A spread may have run ahead because all the domains that it knew had pods. A node planned for other pods
must then not bring an empty domain, or kube-scheduler would refuse what was planned before it.
"""

from moksu.planning.capacity.existing_node import State
from moksu.planning.constraints.spread import Spread
from moksu.planning.constraints.topology import SpreadId
from moksu.planning.scheduling.schedule import Bin, Schedule


def settle_spreads(schedule: Schedule) -> set[SpreadId]:
    """Steers drafts away from such domains. Returns the spreads that a draft breaks all the same."""
    broken = set()
    for (spread_id, rule), most in _relied_on(schedule).items():
        unfilled = rule.unfilled_rows()
        if not unfilled:
            continue
        if not rule.tally.on_host:
            schedule.avoided |= unfilled
        for draft in schedule.drafts:
            if draft.number in rule.tally.counts or not draft.rows & unfilled:
                continue
            rows = draft.rows & ~unfilled
            if (row := schedule.cheapest(draft, rows)) >= 0:
                schedule.narrow(draft, rows, row)
            elif most > rule.constraint.max_skew:
                broken.add(spread_id)
    return broken


def _relied_on(schedule: Schedule) -> dict[tuple[SpreadId, Spread], int]:
    """The hard spreads that stand on a floor above zero, each with its fullest domain that awaits pods."""
    fleet = schedule.scope.fleet
    coming: list[Bin] = [
        each for each in schedule.hosts.values() if fleet.hosts[each.number].state is not State.OPEN
    ]
    found: dict[tuple[SpreadId, Spread], int] = {}
    for target in coming + schedule.drafts:
        for variant in target.pods:
            for rule in sorted(variant.spreads, key=lambda spread: spread.tally.on_host):
                if rule.floor:
                    own = [each.constraint for each in schedule.topology.ties[variant.pod_class].spreads]
                    key = ((variant.pod_class, own.index(rule.constraint)), rule)
                    count = rule.tally.counts.get(schedule.domain_of(target, rule.tally), 0)
                    found[key] = max(found.get(key, 0), count)
    return found
