"""A problem with few items as dense arrays, and what remains of it while bins are chosen."""

from __future__ import annotations

from functools import reduce

import numpy as np

from moksu.planning.optimiser.problem import (
    TOLERANCE,
    Bin,
    BinProblem,
    Floats,
    Indexes,
    Mask,
    counts_of,
    demands_of,
)


class DenseProblem:
    """A pattern is a row of copies by item. `left`, `supply` and `headroom` shrink as bins are taken."""

    def __init__(self, problem: BinProblem) -> None:
        items, kinds = problem.items, problem.kinds
        self.kinds = kinds
        self.demand = demands_of(problem)
        self.left = counts_of(problem)
        self.supply = kinds.supply.copy()
        self.headroom = problem.limits.copy()
        self.conflicts = _conflicts(problem)
        self.residents = np.zeros((len(kinds), len(items)))
        for kind, held in problem.residents.items():
            self.residents[kind, list(held)] = list(held.values())

        # By kind and item, the most copies that one bin can receive.
        caps = np.array([item.max_per_bin for item in items]) - self.residents
        self.most = np.minimum(copies_that_fit(kinds.room[:, None, :], self.demand), np.maximum(caps, 0))
        self.most = np.minimum(self.most, self.left)
        self.most[~np.array([item.allowed for item in items]).T] = 0
        if self.conflicts is not None and problem.residents:
            self.most[(self.residents > 0) @ self.conflicts] = 0

    def available(self) -> Mask:
        """The kinds of which one more bin can be had."""
        return (self.supply >= 1) & (self.kinds.usage <= self.headroom + TOLERANCE).all(axis=1)

    def take(self, kind: int, pattern: Floats, times: int = 1) -> list[Bin]:
        self.left = np.maximum(self.left - times * (pattern + self.residents[kind]), 0)
        self.supply[kind] -= times
        self.headroom -= times * self.kinds.usage[kind]
        return [as_bin(kind, pattern) for _ in range(times)]

    def holders(self, pattern: Floats) -> Indexes:
        """The available kinds without residents that can hold the pattern, in order of kind."""
        present = pattern > 0
        if self.conflicts is not None and self.conflicts[np.ix_(present, present)].any():
            return np.zeros(0, dtype=np.intp)
        holds = self.available() & (self.kinds.room >= pattern @ self.demand).all(axis=1)
        found = np.flatnonzero(holds)
        fitting: Mask = (self.most[found] >= pattern).all(axis=1) & ~self.residents[found].any(axis=1)
        return found[fitting]


def as_bin(kind: int, pattern: Floats) -> Bin:
    return Bin(kind, {int(item): int(pattern[item]) for item in np.flatnonzero(pattern)})


def copies_that_fit(room: Floats, demand: Floats) -> Floats:
    """Whole copies of each demand in each room; the last axis of both is the resource."""
    # Half a unit of slack makes 0 / 0 read as "no limit" without changing any whole quotient.
    room, demand = room + 0.5, np.maximum(demand, 1e-30)
    # NumPy is slow to reduce a short axis.
    quotients = (room[..., resource] / demand[..., resource] for resource in range(room.shape[-1]))
    copies: Floats = np.maximum(np.floor(reduce(np.minimum, quotients)), 0)
    return copies


def _conflicts(problem: BinProblem) -> Mask | None:
    """Flags each pair of different items that must stay apart, or returns None if no pair must."""
    tagged = [(index, item) for index, item in enumerate(problem.items) if item.tags]
    wary = [(index, item) for index, item in enumerate(problem.items) if item.avoids]
    pairs = [(a, b) for a, one in wary for b, other in tagged if a != b and one.conflicts_with(other)]
    if not pairs:
        return None
    conflicts = np.zeros((len(problem.items),) * 2, dtype=bool)
    conflicts[tuple(np.array(pairs).T)] = True
    return conflicts | conflicts.T
