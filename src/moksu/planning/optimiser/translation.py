"""Restates the planner's packing problem as items and kinds of bin.

Every packing of the items keeps the planner's constraints. The reverse need not hold: a demand's split
over its zones is mostly chosen here, ahead of the solver.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from moksu.planning.optimiser.packing import Demand, PackedNode, PackingProblem, Share
from moksu.planning.optimiser.problem import Bin, BinProblem, Item, Kinds, Mask

# A cap that several demands share is exact as one more resource, but each resource slows the solver.
_MAX_CAPS_AS_RESOURCES = 6
# Leaving the solver a choice of some zones adds masks, which a large problem cannot afford and hardly needs.
_MAX_DEMANDS_WITH_CHOICE = 40

# Each demand that keeps part of its pods free of any zone takes one more item, so only the largest do.
_MOST_PARTLY_FREE = 12


class _Part(NamedTuple):
    mask: Mask
    pods: int
    per_node: float = math.inf


@dataclass(frozen=True)
class Translation:
    problem: BinProblem
    # By item, the index of its demand.
    demands: list[int]

    def nodes(self, bins: Iterable[Bin]) -> tuple[PackedNode, ...]:
        nodes = []
        for one in bins:
            pods: dict[int, int] = defaultdict(int)
            for item, copies in one.contents.items():
                pods[self.demands[item]] += copies
            nodes.append(PackedNode(one.kind, dict(sorted(pods.items()))))
        return tuple(nodes)

    def bins(self, nodes: Iterable[PackedNode]) -> list[Bin]:
        """The nodes as bins, for a translation made by `as_planned`, where each pod has one item."""
        items: dict[int, list[int]] = defaultdict(list)
        for item, demand in enumerate(self.demands):
            items[demand].append(item)
        return [
            Bin(
                node.offering,
                {
                    item: copies
                    for demand, copies in node.pods.items()
                    for item in items[demand]
                    if self.problem.items[item].allowed[node.offering]
                },
            )
            for node in nodes
        ]


class Translator:
    def __init__(self, source: PackingProblem) -> None:
        self._source = source
        self._masks: list[Mask] = list(source.masks)
        self._supply = np.full(len(source.cost), np.inf) if source.supply is None else source.supply
        self._caps = [demand.per_node for demand in source.demands]
        self._tags: dict[int, set[int]] = defaultdict(set)
        self._avoids: dict[int, set[int]] = defaultdict(set)
        for one, other in source.conflicts:
            self._avoids[one].add(other)
            self._tags[other].add(other)
        asked = source.requests.sum(axis=0) > 0
        # The solver needs a resource even if no pod asks for any.
        asked[:1] = True
        self._requests = source.requests[:, asked].astype(np.float64)
        self._room = source.room[:, asked].astype(np.float64)
        self._add_node_caps()
        self._unit_costs: dict[tuple[int, bytes], float] = {}

    def best_split(self) -> Translation:
        """Each demand leans to its cheapest zones, and among equals to those that are busy anyway."""
        load: dict[bytes, float] = defaultdict(float)
        for demand in self._source.demands:
            for mask, count in [(share.mask, share.least) for share in demand.shares] or [
                (demand.mask, demand.count)
            ]:
                load[self._masks[mask].tobytes()] += count

        # Where nodes exist, the incumbent knows which zones have free room.
        has_nodes = bool(np.isfinite(self._supply).any())

        counts = np.array([demand.count for demand in self._source.demands])
        totals = self._requests * counts[:, None]
        sizes = (totals / np.maximum(totals.sum(axis=0), 1)).max(axis=1)
        capped = [
            index
            for index in np.argsort(-sizes, kind="stable").tolist()
            if _only_caps(self._source.demands[index])
        ]
        largest = set(capped[:_MOST_PARTLY_FREE])

        def split(index: int, demand: Demand) -> list[_Part]:
            shares = sorted(
                (share for share in demand.shares if share.most > 0),
                key=lambda share: (
                    self._unit_cost(index, share.mask),
                    -share.planned * has_nodes,
                    -load[self._masks[share.mask].tobytes()],
                ),
            )
            if demand.together:
                return self._together(demand, shares)
            partly_free = self._partly_free(index, demand, shares) if index in largest else None
            return partly_free or self._apart(index, demand, shares)

        return self._translate(
            split(index, demand) if demand.shares else None
            for index, demand in enumerate(self._source.demands)
        )

    def as_planned(self) -> Translation:
        """The split that the incumbent uses."""
        return self._translate(
            [_Part(self._masks[share.mask], share.planned) for share in demand.shares] or None
            for demand in self._source.demands
        )

    def relaxed(self) -> BinProblem:
        """A problem that costs no more than the planner's: only what every split has in common."""

        def split(demand: Demand) -> list[_Part]:
            fixed = [
                _Part(self._masks[share.mask], 0 if demand.together else share.least)
                for share in demand.shares
            ]
            return [*fixed, _Part(self._masks[demand.mask], demand.count - sum(part.pods for part in fixed))]

        return self._translate(map(split, self._source.demands)).problem

    def _add_node_caps(self) -> None:
        source = self._source
        as_resources = 0
        for index, cap in enumerate(source.node_caps):
            if sum(source.demands[demand].count for demand in cap.demands) <= cap.most:
                continue
            if len(cap.demands) == 1:
                self._caps[cap.demands[0]] = min(self._caps[cap.demands[0]], cap.most)
                continue
            if cap.most > 1 and as_resources < _MAX_CAPS_AS_RESOURCES:
                as_resources += 1
                members = np.isin(np.arange(len(source.demands)), cap.demands)
                self._requests = np.column_stack([self._requests, members])
                self._room = np.column_stack([self._room, np.full(len(self._room), cap.most)])
                continue
            for demand in cap.demands:
                self._caps[demand] = min(self._caps[demand], cap.most)
                self._tags[demand].add(len(source.demands) + index)
                self._avoids[demand].add(len(source.demands) + index)

    def _unit_cost(self, demand: int, mask: int) -> float:
        """A pod's share of the price of the offering in the mask that suits it best."""
        request = self._requests[demand]
        key = (mask, request.tobytes())
        if key not in self._unit_costs:
            offerings = np.flatnonzero(self._masks[mask] & np.isinf(self._supply))
            shares = (request / np.maximum(self._room[offerings], 1e-9)).max(axis=1)
            costs = (shares * self._source.cost[offerings])[shares <= 1]
            self._unit_costs[key] = float(costs.min(initial=np.inf))
        return self._unit_costs[key]

    def _together(self, demand: Demand, shares: Sequence[Share]) -> list[_Part]:
        share = next(share for share in shares if share.most >= demand.count)
        return [_Part(self._masks[share.mask], demand.count)]

    def _partly_free(self, index: int, demand: Demand, shares: Sequence[Share]) -> list[_Part] | None:
        """With enough pods in each of two shares, no share can pass its cap, wherever the rest go."""
        pinned = demand.count - min(share.most for share in shares)
        free, cap = demand.count - 2 * pinned, self._caps[index]
        # The free pods may meet the pinned ones on a node, so the two divide the node's cap.
        free_cap = cap - pinned
        if free < 1 or free_cap < 1 or len(shares) < len(demand.shares):
            return None
        first, second = (_Part(self._masks[share.mask], pinned) for share in shares[:2])
        return [first, second, _Part(self._masks[demand.mask], free, free_cap)]

    def _apart(self, index: int, demand: Demand, shares: Sequence[Share]) -> list[_Part]:
        """Gives each share its least, then the rest in order of share, until all that remains could go to any."""
        counts = [share.least for share in shares]
        extra = demand.count - sum(counts)
        choice: list[_Part] = []
        for first, share in enumerate(shares):
            others = shares[first:]
            whole = first == 0 and len(shares) == len(demand.shares)
            wanted = len(others) > 1 and (whole or len(self._source.demands) <= _MAX_DEMANDS_WITH_CHOICE)
            # Two items of one demand could meet on a node, where nothing would hold their sum to its cap.
            safe = self._caps[index] >= demand.count or not any(other.least for other in others)
            if extra and wanted and safe and all(other.most - other.least >= extra for other in others):
                union = np.logical_or.reduce(self._source.masks[[other.mask for other in others]])
                choice = [_Part(self._masks[demand.mask] if whole else union, extra)]
                break
            added = min(extra, share.most - share.least)
            counts[first] += added
            extra -= added
        return [
            _Part(self._masks[share.mask], count) for share, count in zip(shares, counts, strict=True)
        ] + choice

    def _translate(self, splits: Iterable[list[_Part] | None]) -> Translation:
        source = self._source
        items, demands = [], []
        for index, (request, parts) in enumerate(zip(self._requests.tolist(), splits, strict=True)):
            demand = source.demands[index]
            tags, avoids = frozenset(self._tags.get(index, ())), frozenset(self._avoids.get(index, ()))
            for mask, count, per_node in parts or [_Part(self._masks[demand.mask], demand.count)]:
                if count > 0:
                    items.append(
                        Item(tuple(request), count, mask, min(self._caps[index], per_node), tags, avoids)
                    )
                    demands.append(index)
        budgets = [budget for budget in source.budgets if np.isfinite(budget.remaining)]
        usage = np.array([budget.usage for budget in budgets]).reshape(len(budgets), len(source.cost)).T
        kinds = Kinds(self._room, source.cost, self._supply, usage)
        limits = np.array([max(budget.remaining, 0) for budget in budgets], dtype=np.float64)
        return Translation(BinProblem(items, kinds, limits), demands)


def _only_caps(demand: Demand) -> bool:
    """Whether the demand's shares ask only that none of them takes all its pods."""
    return len(demand.shares) > 1 and all(
        not share.least and share.most < demand.count for share in demand.shares
    )
