"""The bridge to the optimiser: states a schedule as a packing problem, and adopts a better packing.

Why any packing of the problem keeps the rules: each class keeps its pool weight, the preferences that it
met, and its count in every domain that a rule reads, or stays within the slack that its own rules leave.
Rules about single hosts become caps, conflicts and bundles. A bin whose rules do not fit that form stays as it is.
"""

from functools import cached_property

import numpy as np

from moksu.planning.capacity.min_values import attainable
from moksu.planning.model.bits import indexes, lowest, union
from moksu.planning.optimiser.packing import (
    PackedNode,
    Packing,
    PackingProblem,
)
from moksu.planning.scheduling.repacking.destinations import Seats
from moksu.planning.scheduling.repacking.items import items_of
from moksu.planning.scheduling.repacking.problem import build_problem
from moksu.planning.scheduling.schedule import Schedule


class Repacking:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._offerings = schedule.offerings
        self._seats = Seats(schedule)
        self._drafts = [each for each in self._seats.movable if each.is_draft]
        self.items, self._incumbent = items_of(self._seats)
        self.seats = indexes(union(item.seats for item in self.items))
        """The seat behind each offering of the problem: rows first, then hosts."""
        self._rows = self.seats[self.seats < self._seats.first_host]
        self._hosts = self.seats[len(self._rows) :] - self._seats.first_host
        self.cost = sum(self._offerings.rows[draft.row].cost for draft in self._drafts)
        """Of the drafts that the problem is about."""

    @property
    def is_whole(self) -> bool:
        """Whether the problem keeps none of the simple path's choices, so that its bound holds for any plan."""
        classes = [pod_class for item in self.items for pod_class in item.classes]
        return (
            self._seats.covers_all
            and not self._seats.limits.tied
            and len(classes) == len(set(classes))
            and self._seats.limits.classes.issubset(classes)
            and all(item.parts or not any(each.domain_rules for each in item.pods) for item in self.items)
        )

    @cached_property
    def problem(self) -> PackingProblem:
        positions = np.searchsorted(self.seats, list(self._seats.movable.values())).tolist()
        return build_problem(
            self._schedule,
            self.items,
            self._seats.limits,
            self._rows,
            dict.fromkeys(self._hosts.tolist(), 0.0),
            incumbent=map(PackedNode, positions, self._incumbent),
            replanned=[draft.row for draft in self._drafts],
        )

    def adopt(self, packing: Packing, *, keep_headroom: bool = False) -> bool:
        """Returns False, leaving the schedule spoilt, if a node misses a pool's strict `minValues`."""
        schedule = self._schedule
        schedule.dissolve(self._seats.movable)
        first = len(schedule.drafts)
        for node in packing.nodes:
            self._add(node, keep_headroom)
        for draft in schedule.drafts[first:]:
            affordable = schedule.ledger.affordable(draft.rows, draft.row)
            usable, draft.minimums = attainable(schedule.minimums, self._offerings, affordable)
            if not usable:
                return False
            schedule.narrow(draft, draft.rows, lowest(usable))
        return True

    def _add(self, node: PackedNode, keep_headroom: bool) -> None:
        schedule, seat = self._schedule, int(self.seats[node.offering])
        pods = [
            (variant, copies * count)
            for index, copies in node.pods.items()
            if copies
            for variant, count in self.items[index].pods.items()
        ]
        if seat >= self._seats.first_host:
            for variant, count in pods:
                schedule.put(schedule.host(seat - self._seats.first_host), variant, count)
        elif pods:
            draft = schedule.blank(self._offerings.all)
            for variant, count in pods:
                schedule.put(draft, variant, count, draft.rows & self._seats.alike(variant, seat), seat)
            size = [int(levels.amounts[seat]) for levels in schedule.levels] if keep_headroom else draft.used
            schedule.narrow(draft, draft.rows & schedule.holding(size), seat)
