"""Drops the kinds of bin that a cheapest packing never needs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from moksu.planning.optimiser.problem import BinProblem, Indexes, Mask, counts_of, demands_of, distinct_masks

# The cheapest few kinds beat most of the others, so the first rounds are small.
_FIRST_JUDGES = 4
_MOST_JUDGES = 64


def prune(problem: BinProblem) -> tuple[BinProblem, Indexes]:
    """The problem over its useful kinds, cheapest first, and the index that each had before."""
    masks, mask_rows = distinct_masks(problem.items)
    kept = _useful_kinds(problem, masks.copy(), mask_rows)
    narrowed = list(masks[:, kept])
    items = [
        item.with_mask(narrowed[row]) for item, row in zip(problem.items, mask_rows.tolist(), strict=True)
    ]
    residents = {
        new: problem.residents[old] for new, old in enumerate(kept.tolist()) if old in problem.residents
    }
    return BinProblem(items, problem.kinds.take(kept), problem.limits, residents), kept


def without_useless(problem: BinProblem) -> BinProblem:
    """The same kinds, with no supply of the useless ones, so that each later pruning has little to do."""
    masks, mask_rows = distinct_masks(problem.items)
    kept = _useful_kinds(problem, masks.copy(), mask_rows)
    supply = np.zeros(len(problem.kinds))
    supply[kept] = problem.kinds.supply[kept]
    return replace(problem, kinds=replace(problem.kinds, supply=supply))


def _useful_kinds(problem: BinProblem, masks: Mask, mask_rows: Indexes) -> Indexes:
    """A kind is useless if it fits nothing, or if an unlimited kind is at least as good in every way."""
    kinds, demands = problem.kinds, demands_of(problem)
    smallest = np.full((len(masks), demands.shape[1]), np.inf)
    np.minimum.at(smallest, mask_rows, demands)
    for amounts, room in zip(smallest.T, kinds.room.T, strict=True):
        masks &= amounts[:, None] <= room
    inhabited = np.zeros(len(kinds), dtype=bool)
    inhabited[list(problem.residents)] = True
    affordable = (kinds.supply >= 1) & (kinds.usage <= problem.limits).all(axis=1)

    # Room beyond the whole demand is worth nothing, which leaves few kinds to a small problem.
    total = counts_of(problem) @ demands
    merits = np.hstack([np.minimum(kinds.room, total), -kinds.usage]).T
    welcomes = np.packbits(masks, axis=0)

    rest = np.flatnonzero(affordable & masks.any(axis=0) & ~inhabited)
    rest = rest[np.argsort(kinds.price[rest], kind="stable")]
    kept = np.flatnonzero(affordable & inhabited).tolist()
    at_once = _FIRST_JUDGES
    while len(rest):
        # A kind that is beaten itself may still judge the others: whatever it beats, its better does too.
        judges, at_once = rest[:at_once], min(2 * at_once, _MOST_JUDGES)
        beats = np.isinf(kinds.supply[judges, None]) & (
            np.arange(len(judges))[:, None] < np.arange(len(rest))
        )
        for merit in merits:
            beats &= merit[judges, None] >= merit[rest]
        for welcome in welcomes:
            beats &= (~welcome[judges, None] & welcome[rest]) == 0
        useful = ~np.logical_or.reduce(beats)
        kept += judges[useful[: len(judges)]].tolist()
        rest = rest[len(judges) :][useful[len(judges) :]]
    order = np.array(kept, dtype=np.intp)
    return order[np.argsort(kinds.price[order], kind="stable")]
