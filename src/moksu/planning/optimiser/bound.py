"""A cost that no packing can undercut: the cheapest fractional packing with enough room in total.

It ignores how items split between bins, so it is near the optimum where items are small against bins
and loose where one item nearly fills a bin.
"""

from __future__ import annotations

import highspy
import numpy as np

from moksu.planning.optimiser.problem import BinProblem, Floats, counts_of, demands_of, distinct_masks
from moksu.planning.optimiser.pruning import prune
from moksu.planning.optimiser.relaxation import add_columns, add_empty_rows, new_highs
from moksu.planning.optimiser.table import copies_that_fit

# Dropping a requirement only lowers the bound, so these trade tightness for time and nothing else.
_MAX_MASKS = 64
_MAX_ITEMS = 64


def lower_bound(problem: BinProblem) -> float | None:
    """Bounds the cost of placing every item of a problem without residents, or returns None if nothing was proved."""
    if not problem.items:
        return 0.0
    problem, _ = prune(problem)
    kinds = problem.kinds
    if not len(kinds):
        return None
    # Each row is scaled so that it must reach one.
    cover = np.vstack([_room_rows(problem), _item_rows(problem)])
    scale = np.maximum(kinds.usage.max(axis=0), 1e-9)
    highs = new_highs()
    add_empty_rows(highs, np.ones(len(cover)), np.full(len(cover), np.inf))
    add_empty_rows(highs, np.full(len(scale), -np.inf), problem.limits / scale)
    # HiGHS reads a tiny entry as zero, which would raise the bound; rounding up can only lower it.
    cover = np.where(cover > 0, np.maximum(cover, 1e-8), 0)
    add_columns(highs, kinds.price, np.hstack([cover.T, kinds.usage / scale]), kinds.supply)
    highs.run()
    solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return float(highs.getObjectiveValue()) if solved else None


def _room_rows(problem: BinProblem) -> Floats:
    """The kinds in a mask must have room for all the items that are confined to that mask."""
    masks, mask_rows = distinct_masks(problem.items)
    counts = counts_of(problem)
    totals = np.zeros((len(masks), problem.kinds.room.shape[1]))
    np.add.at(totals, mask_rows, counts[:, None] * demands_of(problem))
    busiest = np.argsort(-np.bincount(mask_rows, weights=counts), kind="stable")[:_MAX_MASKS]
    rows = [np.zeros((0, len(problem.kinds)))]
    for mask in (masks.any(axis=0), *masks[busiest]):
        needed = totals[~(masks & ~mask).any(axis=1)].sum(axis=0)
        shares = np.maximum(problem.kinds.room[:, needed > 0], 0) / needed[needed > 0]
        rows.append(np.minimum(shares.T, 1) * mask)
    return np.vstack(rows)


def _item_rows(problem: BinProblem) -> Floats:
    """The bins must have enough whole places for each of the items that need most bins, and the largest."""
    items, demands = problem.items, demands_of(problem)
    sizes = (demands / (np.abs(problem.kinds.room).max(axis=0) + 1)).max(axis=1)
    by_need = np.argsort(
        [-max(item.span - 1, size * item.count) for item, size in zip(items, sizes, strict=True)],
        kind="stable",
    )
    chosen = sorted({int(sizes.argmax()), *by_need[:_MAX_ITEMS].tolist()})
    rows = []
    for index in chosen:
        item = items[index]
        places = np.minimum(
            copies_that_fit(problem.kinds.room, demands[index]), min(item.max_per_bin, item.count)
        )
        rows.append(places * item.allowed / item.count)
    return np.array(rows)
