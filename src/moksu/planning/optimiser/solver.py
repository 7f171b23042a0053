"""Packs a problem of any size: build a packing, then repack its most wasteful bins a few at a time.

The result always keeps every rule and limit, and is never worse than the packing that it was started
from. Work is bounded by counts of rounds and passes, and the only randomness has a fixed seed.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import default_rng

from moksu.planning.optimiser.dealing import deal
from moksu.planning.optimiser.diving import Dive
from moksu.planning.optimiser.exact import solve_exactly
from moksu.planning.optimiser.grouping import group, interchangeable, with_fewer_masks
from moksu.planning.optimiser.loading import Loading, in_order
from moksu.planning.optimiser.problem import (
    TOLERANCE,
    Bin,
    BinProblem,
    Floats,
    Indexes,
    bins_by_kind,
    cost_of,
    counts_of,
    demands_of,
    distinct_masks,
    unplaced_by,
)
from moksu.planning.optimiser.pruning import prune, without_useless

# The linear programme's time grows with about the square of its rows.
_MAX_GROUPS = 130
_MAX_FREE_BINS = 100
_MASKS_PER_BATCH = 20
_ROUNDS_PER_BATCH = 6
# What a first round leaves over is a small part of the cost.
_LEFTOVER_EFFORT = 0.3
# Repacking stops within this share of the fractional cost, or after this many attempts or pricing passes.
_GOOD_ENOUGH = 0.015
_REPACKS = 12
_REPACKS_ABOVE_CEILING = 2
_REPACK_PASSES = 40
_MAX_REPACKED_BINS = 8


@dataclass
class _Attempt:
    bins: list[Bin]
    # By item, what one copy costs in a packing without waste.
    values: Floats
    passes: int = 0
    optimal: bool = False


def solve(
    problem: BinProblem, effort: float = 1.0, start: Sequence[Bin] | None = None, *, ceiling: float = math.inf
) -> list[Bin]:
    """The best packing found. `effort` scales the work; `start` is a valid packing to beat.

    A packing that costs more than `ceiling` is of no use to the caller, so little work goes into improving one.
    """
    if not problem.items:
        return []
    random = default_rng(0)
    problem = without_useless(with_fewer_masks(problem, _MAX_GROUPS))
    attempt = _build(problem, random, effort)
    bins = attempt.bins
    if start is not None and not _is_better(problem, bins, start):
        bins = list(start)
    if attempt.optimal:
        return bins
    return _repack(problem, bins, attempt.values, random, effort, ceiling)


def remainder(
    problem: BinProblem, bins: Sequence[Bin], among: Sequence[int] | None = None
) -> tuple[BinProblem, list[int]]:
    """What is left to pack beside the bins, and the index that each of its items had before."""
    left = unplaced_by(problem, bins)
    indexes = [index for index in among or range(len(left)) if left[index] > 0]
    position = {old: new for new, old in enumerate(indexes)}
    used = bins_by_kind(problem, bins)
    supply = problem.kinds.supply - used
    residents = {}
    for kind, held in problem.residents.items():
        if not used[kind] and all(item in position and copies <= left[item] for item, copies in held.items()):
            residents[kind] = {position[item]: copies for item, copies in held.items()}
        else:
            supply[kind] = 0
    items = [problem.items[index].with_count(left[index]) for index in indexes]
    limits = problem.limits - used @ problem.kinds.usage
    return BinProblem(items, replace(problem.kinds, supply=supply), limits, residents), indexes


def _build(problem: BinProblem, random: np.random.Generator, effort: float) -> _Attempt:
    """Packs in rounds, each taking what the last left over, so that groups get finer as items run out."""
    built = _Attempt(_fill_surplus_bins(problem), np.zeros(len(problem.items)))
    batches = _batches(problem)
    for batch in batches:
        for round_number in range(_ROUNDS_PER_BATCH):
            rest, items = remainder(problem, built.bins, batch)
            if not items:
                break
            rest, kinds = prune(_without_surplus_bins(rest))
            share = _LEFTOVER_EFFORT if round_number else 1
            found = _pack_once(rest, random, effort * share / math.sqrt(len(batches)))
            if round_number == 0:
                built.values[items] = found.values
            built.optimal = found.optimal and not built.bins and len(batches) == 1
            built.passes += found.passes
            built.bins += renumbered(found.bins, kinds.tolist(), items)
            if not found.bins:
                break
    _send_residents_home(problem, built.bins)
    built.bins = [one for one in built.bins if one.contents or one.kind in problem.residents]
    return built


def _surplus_kinds(problem: BinProblem) -> Indexes:
    """Each bin of finite supply is a row of the linear programme, so only the roomiest free ones get in."""
    kinds = problem.kinds
    is_free = (kinds.supply == 1) & (kinds.price == 0) & ~kinds.usage.any(axis=1)
    is_free[list(problem.residents)] = False
    free = np.flatnonzero(is_free)
    if len(free) <= _MAX_FREE_BINS:
        return free[:0]
    demands = demands_of(problem)
    needed = counts_of(problem) @ demands
    # The geometric mean is low for a bin that has run out of any one resource.
    roominess = np.log(kinds.room[free][:, needed > 0] / needed[needed > 0] + 1e-6).sum(axis=1)
    return free[np.argsort(roominess, kind="stable")[:-_MAX_FREE_BINS]]


def _without_surplus_bins(problem: BinProblem) -> BinProblem:
    supply = problem.kinds.supply.copy()
    supply[_surplus_kinds(problem)] = 0
    return replace(problem, kinds=replace(problem.kinds, supply=supply))


def _fill_surplus_bins(problem: BinProblem) -> list[Bin]:
    """First fit, largest first. Not beside residents, which should stay unless their bin is given up."""
    if problem.residents or not len(surplus := _surplus_kinds(problem)):
        return []
    loading = Loading(problem, surplus.tolist())
    everywhere = np.arange(len(surplus))
    sizes = (loading.demands / (loading.room.max(axis=0) + 1)).sum(axis=1)
    for item in np.argsort(-sizes, kind="stable").tolist():
        copies = in_order(problem.items[item].count, loading.places(item, everywhere))
        loading.put(item, np.flatnonzero(copies), copies[copies > 0])
    return [one for one in loading.bins if one.contents]


def _batches(problem: BinProblem) -> list[list[int]]:
    """Items are packed all at once or, if too many masks keep them from merging, a few similar masks at a time."""
    everything = list(range(len(problem.items)))
    if len(everything) <= _MAX_GROUPS or problem.residents:
        return [everything]
    masks, mask_rows = distinct_masks(problem.items)
    if len(masks) <= _MASKS_PER_BATCH or len(interchangeable(problem.items)) <= _MAX_GROUPS:
        return [everything]
    order = sorted(range(len(masks)), key=lambda row: masks[row].tobytes())
    parts = np.array_split(order, math.ceil(len(masks) / _MASKS_PER_BATCH))
    return [np.flatnonzero(np.isin(mask_rows, part)).tolist() for part in parts]


def _pack_once(problem: BinProblem, random: np.random.Generator, effort: float) -> _Attempt:
    values = np.zeros(len(problem.items))
    if not len(problem.kinds):
        return _Attempt([], values)
    if (bins := solve_exactly(problem)) is not None:
        return _Attempt(bins, values, optimal=True)
    grouped, groups = group(problem, round(_MAX_GROUPS * math.sqrt(effort)))
    dive = Dive(grouped, random, effort)
    guide = dive.run()
    bins = deal(problem, grouped, groups, guide)
    for members, value in zip(groups, dive.values, strict=True):
        values[members] = value
    values *= dive.fractional_cost / max(float(values @ counts_of(problem)), TOLERANCE)
    return _Attempt(
        [one for one in bins if one.contents or one.kind in problem.residents], values, dive.passes
    )


def renumbered(
    bins: Sequence[Bin], kinds: Sequence[int], items: Sequence[int] | Mapping[int, int]
) -> list[Bin]:
    return [
        Bin(kinds[one.kind], {items[item]: copies for item, copies in one.contents.items()}) for one in bins
    ]


def _send_residents_home(problem: BinProblem, bins: Sequence[Bin]) -> None:
    """Takes back copies that were packed elsewhere before a later round chose to keep their bin."""
    if not problem.residents:
        return
    left = unplaced_by(problem, bins)
    for one in reversed(bins):
        for item in [item for item in one.contents if left[item] < 0]:
            surplus = min(-left[item], one.contents[item])
            left[item] += surplus
            one.contents[item] -= surplus
            if not one.contents[item]:
                del one.contents[item]


def _is_better(problem: BinProblem, bins: Sequence[Bin], than: Sequence[Bin]) -> bool:
    left, left_before = unplaced_by(problem, bins), unplaced_by(problem, than)
    if min(left, default=0) < 0 or sum(left) != sum(left_before):
        return min(left, default=0) >= 0 and sum(left) < sum(left_before)
    return cost_of(problem, bins) < cost_of(problem, than) - TOLERANCE


def _repack(
    problem: BinProblem,
    bins: list[Bin],
    values: Floats,
    random: np.random.Generator,
    effort: float,
    ceiling: float,
) -> list[Bin]:
    fractional_cost = float(values @ counts_of(problem))
    passes = 0
    for done in range(round(_REPACKS * effort)):
        cost = cost_of(problem, bins)
        near = cost - fractional_cost <= _GOOD_ENOUGH / effort * abs(fractional_cost)
        hopeless = cost > ceiling and (fractional_cost > ceiling or done >= _REPACKS_ABOVE_CEILING)
        if near or hopeless or passes >= _REPACK_PASSES * effort or not bins:
            break
        kept = _without_wasteful(problem, bins, values, random)
        rest, items = remainder(problem, kept)
        attempt = _build(rest, random, effort)
        passes += attempt.passes
        candidate = kept + renumbered(attempt.bins, range(len(problem.kinds)), items)
        if _is_better(problem, candidate, bins):
            bins = candidate
    return bins


def _without_wasteful(
    problem: BinProblem, bins: Sequence[Bin], values: Floats, random: np.random.Generator
) -> list[Bin]:
    """The bins, less a few chosen by lot, with more tickets for those that cost most above their contents."""
    worth = values.tolist()
    contents = [(*one.contents.items(), *problem.residents.get(one.kind, {}).items()) for one in bins]
    prices = problem.kinds.price[[one.kind for one in bins]]
    waste = prices - [sum(worth[item] * copies for item, copies in held) for held in contents]
    tickets = np.maximum(waste, 0) + 0.01 * np.abs(prices).mean() + TOLERANCE
    count = min(len(bins), int(random.integers(3, _MAX_REPACKED_BINS + 1)))
    chosen = set(random.choice(len(bins), count, replace=False, p=tickets / tickets.sum()).tolist())
    return [one for index, one in enumerate(bins) if index not in chosen]
