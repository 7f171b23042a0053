"""Runs first fit to its end, and tries again where a first attempt shows how to do better."""

from collections.abc import Sequence

from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.ordering import is_entangled
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.topology import SpreadId
from moksu.planning.scheduling.first_fit import FitStrategy, place_all
from moksu.planning.scheduling.schedule import Schedule
from moksu.planning.scheduling.settling import settle_spreads


def simple_schedule(scope: Scope, classes: Sequence[PodClass], *, pending: bool) -> Schedule:
    schedule = _attempt(scope, classes, FitStrategy(pending))
    stuck = [
        pod_class
        for pod_class, left in schedule.left.items()
        if left and _could_gain_by_going_first(pod_class, schedule)
    ]
    if stuck:
        second = _attempt(scope, classes, FitStrategy(pending, promoted=dict.fromkeys(stuck)))
        return min(schedule, second, key=Schedule.shortfall)
    return schedule


def _could_gain_by_going_first(pod_class: PodClass, schedule: Schedule) -> bool:
    """A class gains if its place depends on other classes', or they have taken room on nodes that it could use."""
    return is_entangled(pod_class, schedule.topology) or (
        not pod_class.problem
        and any(
            pod_class.nodes >> index & 1
            and any(variant.pod_class is not pod_class for variant in existing.pods)
            for index, existing in schedule.nodes.items()
        )
    )


def _attempt(scope: Scope, classes: Sequence[PodClass], strategy: FitStrategy) -> Schedule:
    """Starts again for as long as it learns of a spread that gets an empty domain."""
    empty_domains: set[SpreadId] = set()
    while True:
        schedule = Schedule(scope, classes, frozenset(empty_domains))
        place_all(schedule, strategy)
        learnt = settle_spreads(schedule) - empty_domains
        if not learnt:
            return schedule
        empty_domains |= learnt
