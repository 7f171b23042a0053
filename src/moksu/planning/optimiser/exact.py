"""The true optimum of a tiny problem, by dynamic programming over every subset of its copies."""

from __future__ import annotations

import math

import numpy as np

from moksu.planning.optimiser.problem import TOLERANCE, Bin, BinProblem, Floats, Indexes, within_limits
from moksu.planning.optimiser.table import DenseProblem, as_bin

_MAX_SUBSETS = 1024
# Of two packings at one price, the one with fewer bins wins.
_PER_BIN = 10 * TOLERANCE


def solve_exactly(problem: BinProblem) -> list[Bin] | None:
    """Returns None if the problem is not tiny, or if its optimum without limits and supplies breaks one."""
    shape = tuple(item.count + 1 for item in problem.items)
    if math.prod(shape) > _MAX_SUBSETS or problem.residents or not len(problem.kinds):
        return None
    subsets = np.indices(shape).reshape(len(shape), -1).T
    kinds, prices = _cheapest_holders(DenseProblem(problem), subsets)
    in_one_bin = (prices + _PER_BIN).reshape(shape)
    in_one_bin.flat[0] = np.inf
    best = np.zeros(shape)

    def splits(subset: list[int]) -> Floats:
        """Prices each way to put part of the subset in one bin and the rest elsewhere."""
        ascending = tuple(slice(count + 1) for count in subset)
        descending = tuple(slice(count, None, -1) for count in subset)
        return in_one_bin[ascending] + best[descending]

    for index, subset in enumerate(subsets[1:].tolist(), start=1):
        best.flat[index] = splits(subset).min()
    if np.isinf(best.flat[-1]):
        return None

    bins, left = [], subsets[-1]
    while left.any():
        costs = splits(left.tolist())
        pattern = np.array(np.unravel_index(costs.argmin(), costs.shape))
        bins.append(as_bin(int(kinds.reshape(shape)[tuple(pattern)]), pattern.astype(np.float64)))
        left = left - pattern
    return bins if within_limits(problem, bins) else None


def _cheapest_holders(table: DenseProblem, subsets: Indexes) -> tuple[Indexes, Floats]:
    """Finds the cheapest kind that holds each subset whole, and that kind's price or infinity."""
    holds = np.ones((len(subsets), len(table.kinds)), dtype=bool)
    for used, room in zip((subsets @ table.demand).T, table.kinds.room.T, strict=True):
        holds &= used[:, None] <= room
    for copies, most in zip(subsets.T, table.most.T, strict=True):
        holds &= copies[:, None] <= most
    if table.conflicts is not None:
        present = subsets > 0
        holds[((present @ table.conflicts) & present).any(axis=1)] = False
    prices = np.where(holds, table.kinds.price, np.inf)
    return prices.argmin(axis=1), prices.min(axis=1)
