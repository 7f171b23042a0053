"""The one place where pods, offerings and nodes become the solver's problem, for provisioning and consolidation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from moksu.planning.constraints.domain_counts import UNLIMITED
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.model.bits import Bits, to_array, union
from moksu.planning.optimiser.packing import Budget, Demand, NodeCap, PackedNode, PackingProblem, Share
from moksu.planning.scheduling.repacking.items import Item
from moksu.planning.scheduling.repacking.node_limits import HostLimits
from moksu.planning.scheduling.schedule import Schedule


def build_problem(
    schedule: Schedule,
    items: Sequence[Item],
    limits: HostLimits,
    rows: NDArray[np.intp],
    host_prices: Mapping[int, float],
    *,
    incumbent: Iterable[PackedNode] = (),
    replanned: Sequence[int] = (),
) -> PackingProblem:
    """The problem's offerings are `rows`, and then the existing nodes in `host_prices`.

    `replanned` has the offering of each new node that the solver may replace, whose share of a limit is free again.
    """
    hosts = np.array(list(host_prices), dtype=np.intp)
    first_host = schedule.offerings.size
    seats, width = np.concatenate([rows, hosts + first_host]), first_host + schedule.scope.fleet.size
    rules = _NodeRules(items, limits)
    per_node, node_caps = rules.caps()
    masks: dict[Bits, int] = {}
    demands = tuple(
        Demand(
            item.count,
            masks.setdefault(item.seats, len(masks)),
            min(item.count, per_node.get(index, UNLIMITED)),
            tuple(Share(masks.setdefault(own, len(masks)), *numbers) for own, *numbers in item.parts),
            item.together,
        )
        for index, item in enumerate(items)
    )
    requests = [schedule.stated_size(item.pods) for item in items]
    on_rows = np.array([levels.amounts[rows] for levels in schedule.levels], dtype=np.int64)
    budgets = [
        Budget(
            np.concatenate([allowance.usage[rows], np.zeros(len(hosts))]),
            max(0.0, left + sum(allowance.by_row[row] for row in replanned)),
        )
        for allowance, left in schedule.ledger.left.items()
        if allowance.usage[rows].any()
    ]
    return PackingProblem(
        cost=np.concatenate([schedule.offerings.cost[rows], list(host_prices.values())]),
        room=np.hstack([on_rows, schedule.free[:, hosts]]).T,
        requests=np.array(requests, dtype=np.int64).reshape(len(items), len(schedule.resources)),
        masks=np.array([to_array(mask, width)[seats] for mask in masks], dtype=np.bool_),
        demands=demands,
        node_caps=tuple(node_caps),
        conflicts=tuple(sorted(set(rules.conflicts()))),
        budgets=tuple(budgets),
        incumbent=tuple(incumbent),
        supply=np.concatenate([np.full(len(rows), np.inf), np.ones(len(hosts))]),
    )


class _NodeRules:
    """Restates the caps and conflicts between classes as caps and conflicts between items."""

    def __init__(self, items: Sequence[Item], limits: HostLimits) -> None:
        self._items = items
        self._limits = limits
        self._items_of: dict[PodClass, list[int]] = defaultdict(list)
        for index, item in enumerate(items):
            for pod_class in item.classes:
                self._items_of[pod_class].append(index)

    def caps(self) -> tuple[dict[int, int], list[NodeCap]]:
        per_node: dict[int, int] = {}
        node_caps = []
        for classes, most in self._limits.caps.items():
            capped = self._items_among(classes)
            for index in capped:
                per_node[index] = min(most, per_node.get(index, most))
            # Items with no seat in common cannot meet on a node.
            seats = [self._items[index].seats for index in capped]
            if sum(each.bit_count() for each in seats) > union(seats).bit_count():
                node_caps.append(NodeCap(tuple(capped), most))
        return per_node, node_caps

    def conflicts(self) -> Iterator[tuple[int, int]]:
        for one, others in self._limits.apart.items():
            theirs = self._items_among(others)
            yield from ((min(own, index), max(own, index)) for own in self._items_of[one] for index in theirs)
        # A cap counts copies, so a bundle that takes several of its places has the node to itself.
        if not self._limits.tied:
            return
        for classes in self._limits.caps:
            capped = self._items_among(classes)
            for own in capped:
                if (
                    sum(count for each, count in self._items[own].pods.items() if each.pod_class in classes)
                    > 1
                ):
                    yield from ((min(own, index), max(own, index)) for index in capped if index != own)

    def _items_among(self, classes: Iterable[PodClass]) -> list[int]:
        return list(dict.fromkeys(index for each in classes for index in self._items_of[each]))
