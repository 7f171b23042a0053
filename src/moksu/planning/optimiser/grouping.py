"""Merges items into few enough groups for a linear programme.

Items that are interchangeable merge without loss. If too many remain, items of similar size merge into
one of their mean size; a packing of such groups is only a guide, which `dealing` turns into a true one.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from moksu.planning.optimiser.problem import BinProblem, Floats, Item, demands_of, distinct_masks

# Ratios between the largest and smallest size in a group, from fine to coarse.
_SPREADS = (1.5, 1.75, 2.0, 2.5, 3.0, 4.0, 6.0, 10.0, 100.0)
# Below these, differences hardly matter: a resource's share against the item's main one, and its size in bins.
_MINOR_SHARE = 0.2
_SMALL_SIZE = 0.1


def group(problem: BinProblem, max_groups: int) -> tuple[BinProblem, list[list[int]]]:
    """The problem over groups, and the items of each. Items with different masks never merge."""
    demands = demands_of(problem)
    groups = _partition(problem, demands, max_groups)
    group_of = {item: index for index, members in enumerate(groups) for item in members}
    residents: dict[int, dict[int, int]] = {kind: {} for kind in problem.residents}
    for kind, held in problem.residents.items():
        for item, copies in held.items():
            residents[kind][group_of[item]] = residents[kind].get(group_of[item], 0) + copies
    items = [_merged([problem.items[item] for item in members], demands[members]) for members in groups]
    return replace(problem, items=items, residents=residents), groups


def with_fewer_masks(problem: BinProblem, max_groups: int) -> BinProblem:
    """An equal problem in which more items can merge, if any must.

    Many masks differ only in kinds that their items are too large for. Each gives way to the widest like it.
    """
    if len(problem.items) <= max_groups:
        return problem
    masks, mask_rows = distinct_masks(problem.items)
    demands, room = demands_of(problem), np.ascontiguousarray(problem.kinds.room.T)
    order = np.argsort(-masks.sum(axis=1), kind="stable")
    packed = np.packbits(masks, axis=1)
    widest = []
    for row, mask in enumerate(packed):
        fits = (demands[mask_rows == row].T[:, :, None] <= room[:, None, :]).all(axis=0).any(axis=0)
        differs = ((packed ^ mask) & np.packbits(fits)).any(axis=1)
        widest.append(int(order[differs[order].argmin()]))
    shared = list(masks)
    items = [
        item.with_mask(shared[widest[row]])
        for item, row in zip(problem.items, mask_rows.tolist(), strict=True)
    ]
    return replace(problem, items=items)


def interchangeable(items: Sequence[Item]) -> list[list[int]]:
    """The groups that lose nothing."""
    masks = distinct_masks(items)[1].tolist()
    return _by_key([(masks[i], item.demand) if item.sociable else i for i, item in enumerate(items)])


def _partition(problem: BinProblem, demands: Floats, max_groups: int) -> list[list[int]]:
    """The finest partition with at most `max_groups` groups, or else the coarsest."""
    items = problem.items
    masks = distinct_masks(items)[1].tolist()
    groups = interchangeable(items)
    if len(groups) <= max_groups:
        return groups

    # A capped item needs so many bins whatever its size, and merges only with others that need about as many.
    spans = np.array([item.span for item in items])
    cliques = [tuple(sorted(item.tags & item.avoids)) for item in items]
    shapes = _shapes(problem, demands)
    for spread in _SPREADS:
        cells = np.floor(shapes / math.log(spread))
        span_cells = np.ceil(np.log(spans) / math.log(max(2 * spread, 3)))
        sizes = map(tuple, np.column_stack([cells, span_cells]).tolist())
        groups = _by_key(list(zip(masks, sizes, cliques if spread < _SPREADS[-1] else masks, strict=True)))
        if len(groups) <= max_groups:
            break
    return groups


def _shapes(problem: BinProblem, demands: Floats) -> Floats:
    """Coordinates in which items that pack alike lie close: their mix of resources, and their size.

    Items that are small against a bin flow like a liquid, so only their mix tells them apart.
    """
    varying = np.flatnonzero(np.ptp(demands, axis=0) > 0)
    rooms = [room[room > 0] for room in problem.kinds.room.T[varying]]
    shares = demands[:, varying] / [np.sort(room)[len(room) // 2] if len(room) else 1 for room in rooms]
    sizes = shares.max(axis=1, initial=0)
    mixes = np.log(shares / np.maximum(sizes, 1e-12)[:, None] + _MINOR_SHARE)
    return np.column_stack([mixes, np.log(sizes + _SMALL_SIZE)])


def _by_key(keys: Sequence[Hashable]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return list(groups.values())


def _merged(members: Sequence[Item], demands: Floats) -> Item:
    if len(members) == 1:
        return members[0]
    counts = np.array([member.count for member in members])
    count = int(counts.sum())
    tags = frozenset.intersection(*(member.tags for member in members))
    avoids = frozenset.intersection(*(member.avoids for member in members))
    if tags & avoids:
        cap = min(min(member.max_per_bin, member.count) for member in members)
    else:
        # Spread over as many bins as its most demanding member needs, the group has room for every member.
        cap = count // max(member.span for member in members)
    demand = np.round(counts @ demands / count)
    return Item(tuple(demand.tolist()), count, members[0].allowed, cap, tags, avoids)
