"""The bridge to the optimiser: states a schedule as a packing problem, and adopts a better packing.

Any packing of the problem keeps the rules: each class keeps its pool weight, the preferences that it met, and
its count in every domain that a rule reads, or stays within the slack that its own rules leave. Rules about
single nodes become caps, conflicts and bundles. A node whose rules do not fit that form stays as it is.
"""

from collections.abc import Collection
from functools import cached_property

import numpy as np

from moksu.planning.capacity.min_values import attainable
from moksu.planning.model.bits import indexes, lowest, union
from moksu.planning.optimiser.packing import (
    PackedNode,
    Packing,
    PackingProblem,
)
from moksu.planning.scheduling.repacking.destinations import Destinations
from moksu.planning.scheduling.repacking.items import items_of
from moksu.planning.scheduling.repacking.problem import build_problem
from moksu.planning.scheduling.schedule import PlannedNode, Schedule


class Repacking:
    def __init__(self, schedule: Schedule, only: Collection[PlannedNode] | None = None) -> None:
        self._schedule = schedule
        self._table = schedule.table
        self._destinations = Destinations(schedule, only)
        self._new_nodes = [planned for planned in self._destinations.movable if planned.is_new]
        self.items, self._incumbent = items_of(self._destinations)
        self.destinations = indexes(union(item.destinations for item in self.items))
        """The destination behind each offering of the problem: offerings first, then nodes."""
        self._offerings = self.destinations[self.destinations < self._destinations.first_node]
        self._nodes = self.destinations[len(self._offerings) :] - self._destinations.first_node
        self.cost = sum(self._table.offerings[new_node.offering].cost for new_node in self._new_nodes)
        """The cost of the new nodes that the problem is about."""

    @property
    def is_whole(self) -> bool:
        """Whether the problem keeps none of first fit's choices, so that its bound holds for any plan."""
        classes = [pod_class for item in self.items for pod_class in item.classes]
        return (
            self._destinations.covers_all
            and not self._destinations.limits.tied
            and len(classes) == len(set(classes))
            and self._destinations.limits.classes.issubset(classes)
            and all(
                item.parts or not any(variant.domain_rules for variant in item.pods) for item in self.items
            )
        )

    @cached_property
    def problem(self) -> PackingProblem:
        positions = np.searchsorted(self.destinations, list(self._destinations.movable.values())).tolist()
        return build_problem(
            self._schedule,
            self.items,
            self._destinations.limits,
            self._offerings,
            dict.fromkeys(self._nodes.tolist(), 0.0),
            incumbent=map(PackedNode, positions, self._incumbent),
            replanned=[new_node.offering for new_node in self._new_nodes],
        )

    def adopt(self, packing: Packing, *, keep_headroom: bool = False) -> bool:
        """Returns False, leaving the schedule spoilt, if a node misses a pool's strict `minValues`."""
        schedule = self._schedule
        schedule.dissolve(self._destinations.movable)
        first = len(schedule.new_nodes)
        for node in packing.nodes:
            self._add(node, keep_headroom)
        for new_node in schedule.new_nodes[first:]:
            affordable = schedule.limit_usage.affordable(new_node.offerings, new_node.offering)
            usable, new_node.minimums = attainable(schedule.minimums, self._table, affordable)
            if not usable:
                return False
            schedule.narrow(new_node, new_node.offerings, lowest(usable))
        return True

    def _add(self, node: PackedNode, keep_headroom: bool) -> None:
        schedule, destination = self._schedule, int(self.destinations[node.offering])
        pods = [
            (variant, copies * count)
            for index, copies in node.pods.items()
            if copies
            for variant, count in self.items[index].pods.items()
        ]
        if destination >= self._destinations.first_node:
            for variant, count in pods:
                schedule.put(schedule.existing(destination - self._destinations.first_node), variant, count)
        elif pods:
            new_node = schedule.blank(self._table.all)
            for variant, count in pods:
                schedule.put(
                    new_node,
                    variant,
                    count,
                    new_node.offerings & self._destinations.alike(variant, destination),
                    destination,
                )
            size = (
                [int(levels.amounts[destination]) for levels in schedule.levels]
                if keep_headroom
                else new_node.used
            )
            schedule.narrow(new_node, new_node.offerings & schedule.holding(size), destination)
