"""The one place where pods, offerings and nodes become the solver's problem, for provisioning and consolidation."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from moksu.planning.capacity.cluster_nodes import MAX_AMOUNT
from moksu.planning.constraints.domain_counts import UNLIMITED
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.model.bits import Bits, to_array, union
from moksu.planning.optimiser.packing import Demand, NodeCap, PackedNode, PackingLimit, PackingProblem, Share
from moksu.planning.scheduling.repacking.items import PodGroup
from moksu.planning.scheduling.repacking.node_limits import NodeLimits
from moksu.planning.scheduling.schedule import Schedule


def build_problem(
    schedule: Schedule,
    items: Sequence[PodGroup],
    limits: NodeLimits,
    offerings: NDArray[np.intp],
    node_prices: Mapping[int, float],
    *,
    incumbent: Iterable[PackedNode] = (),
    replanned: Sequence[int] = (),
) -> PackingProblem:
    """The problem's offerings are `offerings`, and then the existing nodes in `node_prices`.

    `replanned` has the offering of each new node that the solver may replace, whose share of a limit is free again.
    """
    nodes = np.array(list(node_prices), dtype=np.intp)
    first_node = schedule.table.size
    destinations, width = (
        np.concatenate([offerings, nodes + first_node]),
        first_node + schedule.scope.cluster.size,
    )
    rules = _NodeRules(items, limits)
    per_node, node_caps = rules.caps()
    masks: dict[Bits, int] = {}
    demands = tuple(
        Demand(
            item.count,
            masks.setdefault(item.destinations, len(masks)),
            min(item.count, per_node.get(index, UNLIMITED)),
            tuple(Share(masks.setdefault(own, len(masks)), *numbers) for own, *numbers in item.parts),
            item.together,
        )
        for index, item in enumerate(items)
    )
    requests = [[min(amount, MAX_AMOUNT) for amount in schedule.stated_size(item.pods)] for item in items]
    on_offerings = np.array([levels.amounts[offerings] for levels in schedule.levels], dtype=np.int64)
    budgets = [
        PackingLimit(
            np.concatenate([limit.usage[offerings], np.zeros(len(nodes))]),
            max(0.0, left + sum(limit.by_offering[offering] for offering in replanned)),
        )
        for limit, left in schedule.limit_usage.left.items()
        if limit.usage[offerings].any()
    ]
    return PackingProblem(
        cost=np.concatenate([schedule.table.cost[offerings], list(node_prices.values())]),
        room=np.hstack([on_offerings, schedule.free[:, nodes]]).T,
        requests=np.array(requests, dtype=np.int64).reshape(len(items), len(schedule.resources)),
        masks=np.array([to_array(mask, width)[destinations] for mask in masks], dtype=np.bool_),
        demands=demands,
        node_caps=tuple(node_caps),
        conflicts=tuple(sorted(set(rules.conflicts()))),
        budgets=tuple(budgets),
        incumbent=tuple(incumbent),
        supply=np.concatenate([np.full(len(offerings), np.inf), np.ones(len(nodes))]),
    )


class _NodeRules:
    """Restates the caps and conflicts between classes as caps and conflicts between items."""

    def __init__(self, items: Sequence[PodGroup], limits: NodeLimits) -> None:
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
            # Items with no destination in common cannot meet on a node.
            destinations = [self._items[index].destinations for index in capped]
            if sum(own.bit_count() for own in destinations) > union(destinations).bit_count():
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
                    sum(
                        count
                        for variant, count in self._items[own].pods.items()
                        if variant.pod_class in classes
                    )
                    > 1
                ):
                    yield from ((min(own, index), max(own, index)) for index in capped if index != own)

    def _items_among(self, classes: Iterable[PodClass]) -> list[int]:
        return list(dict.fromkeys(index for pod_class in classes for index in self._items_of[pod_class]))
