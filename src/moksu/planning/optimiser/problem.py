"""The packing problem as plain numbers: items to place, kinds of bin to place them in, and a packing.

Nothing here knows Kubernetes. An item is a class of interchangeable pods, or one zone's share of a class;
a kind of bin is an offering of a pool, or one existing node. Amounts are whole numbers held in floats,
which is exact below 2**53.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Prices are dollars an hour with at most six decimals; smaller differences are rounding.
TOLERANCE = 1e-9


@dataclass(frozen=True, slots=True, eq=False)
class Item:
    """`count` copies of one demand, and the rules on which bins they may share."""

    demand: tuple[float, ...]
    count: int
    # By kind of bin. Items should share one array where they can: work grows with distinct arrays.
    allowed: Mask
    max_per_bin: float = math.inf
    # Two different items never share a bin when one avoids a tag of the other.
    tags: frozenset[int] = frozenset()
    avoids: frozenset[int] = frozenset()

    @property
    def span(self) -> int:
        """The fewest bins that its cap lets it do with."""
        return max(math.ceil(self.count / self.max_per_bin), 1)

    @property
    def sociable(self) -> bool:
        """Only room and its mask decide where it can go."""
        return self.max_per_bin >= self.count and not self.tags and not self.avoids

    def with_count(self, count: int) -> Item:
        return Item(self.demand, count, self.allowed, self.max_per_bin, self.tags, self.avoids)

    def with_mask(self, allowed: Mask) -> Item:
        return Item(self.demand, self.count, allowed, self.max_per_bin, self.tags, self.avoids)

    def conflicts_with(self, other: Item) -> bool:
        return not (self.avoids.isdisjoint(other.tags) and self.tags.isdisjoint(other.avoids))


@dataclass(frozen=True, slots=True, eq=False)
class Kinds:
    """The kinds of bin, one row each."""

    # Room for items, by resource: what is left once DaemonSets and residents have had theirs.
    room: Floats
    # Paid for each bin used. May be zero or negative where supply is finite.
    price: Floats
    # How many bins of the kind exist; infinite for an offering.
    supply: Floats
    # What one bin counts against each of the problem's limits.
    usage: Floats

    def __len__(self) -> int:
        return len(self.price)

    def take(self, rows: Indexes) -> Kinds:
        return Kinds(self.room[rows], self.price[rows], self.supply[rows], self.usage[rows])


@dataclass(frozen=True, slots=True, eq=False)
class BinProblem:
    """Place as many items as the limits allow, then pay as little as possible."""

    items: Sequence[Item]
    kinds: Kinds
    # Upper bounds on the summed usage of all bins: a pool's CPUs, the cluster's dollars, a reservation.
    limits: Floats = field(default_factory=lambda: np.zeros(0))
    # By kind, the copies of items that already sit in it. Such a kind has a supply of one. Using it keeps
    # all its residents in place; they are part of their items' counts, and take none of its room.
    residents: Mapping[int, Mapping[int, int]] = field(default_factory=dict)


@dataclass(slots=True)
class Bin:
    """One bin in use, and the copies that it receives by item. Its residents are not listed."""

    kind: int
    contents: dict[int, int]


def cost_of(problem: BinProblem, bins: Sequence[Bin]) -> float:
    return float(problem.kinds.price[[one.kind for one in bins]].sum())


def bins_by_kind(problem: BinProblem, bins: Sequence[Bin]) -> Indexes:
    return np.bincount(np.array([one.kind for one in bins], dtype=np.intp), minlength=len(problem.kinds))


def within_limits(problem: BinProblem, bins: Sequence[Bin]) -> bool:
    used = bins_by_kind(problem, bins)
    supplied = (used <= problem.kinds.supply).all()
    return bool(supplied and (used @ problem.kinds.usage <= problem.limits + TOLERANCE).all())


def unplaced_by(problem: BinProblem, bins: Sequence[Bin]) -> list[int]:
    """Counts the copies of each item that the bins leave out. A count is negative where they hold too many."""
    left = [item.count for item in problem.items]
    for one in bins:
        for held in (one.contents, problem.residents.get(one.kind, {})):
            for item, copies in held.items():
                left[item] -= copies
    return left


def counts_of(problem: BinProblem) -> Floats:
    return np.array([item.count for item in problem.items], dtype=np.float64)


def demands_of(problem: BinProblem) -> Floats:
    """The items' demands, one row each."""
    shape = (len(problem.items), problem.kinds.room.shape[1])
    return np.array([item.demand for item in problem.items], dtype=np.float64).reshape(shape)


def distinct_masks(items: Sequence[Item]) -> tuple[Mask, Indexes]:
    """The different `allowed` masks, one row each, and the row of each item."""
    by_identity: dict[int, int] = {}
    by_value: dict[bytes, int] = {}
    masks: list[Mask] = []
    for item in items:
        if id(item.allowed) not in by_identity:
            row = by_value.setdefault(item.allowed.tobytes(), len(masks))
            if row == len(masks):
                masks.append(item.allowed)
            by_identity[id(item.allowed)] = row
    return np.array(masks), np.array([by_identity[id(item.allowed)] for item in items], dtype=np.intp)
