"""Packings for pods that kube-scheduler will place in its own way.

No affordable packing survives every order: pods that may go anywhere can crowd out those that may not. So
packings with more and more room to spare are rehearsed against awkward orders, and the first to survive wins.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from moksu.planning.optimiser.loading import Loading, in_order
from moksu.planning.optimiser.problem import (
    Bin,
    BinProblem,
    Floats,
    Indexes,
    cost_of,
    counts_of,
    demands_of,
    unplaced_by,
)
from moksu.planning.optimiser.solver import remainder, renumbered, solve

_SPARE_SHARES = (0.05, 0.1, 0.2, 0.3)
_SHUFFLES = 2
# A stranded pod waits for a second launch, onto a node that is poorly filled.
_STRANDING_FACTOR = 4


def survivable(problem: BinProblem, tight: Sequence[Bin], effort: float) -> Sequence[Bin]:
    """The tightest packing that strands nothing or, if all do, the one that promises the lowest final bill."""
    best, best_bill = tight, np.inf
    for spare in (0.0, *_SPARE_SHARES):
        bins = _with_room_to_spare(problem, spare, effort / 2) if spare else tight
        if bins is None:
            break
        cost = cost_of(problem, bins)
        # Past this share the packing has lost to the best so far, whatever other orders would strand.
        losing = max((best_bill / cost - 1) / _STRANDING_FACTOR, 0.0) if cost else np.inf
        stranded = stranded_share(problem, bins, enough=losing)
        if stranded == 0:
            return bins
        bill = cost * (1 + _STRANDING_FACTOR * stranded)
        if bill < best_bill:
            best, best_bill = bins, bill
    return best


def stranded_share(problem: BinProblem, bins: Sequence[Bin], enough: float = np.inf) -> float:
    """The worst share of the demand that finds no place, over orders of items and ways to choose a bin.

    The rehearsals end at the first share above `enough`.
    """
    random = np.random.default_rng(0)
    demands = demands_of(problem)
    counts = counts_of(problem)
    shares = (demands / np.maximum(counts @ demands, 1)).max(axis=1) + 1e-9
    orders = [np.argsort(shares, kind="stable"), *(random.permutation(len(shares)) for _ in range(_SHUFFLES))]
    kinds = [bins[index].kind for index in random.permutation(len(bins))]
    worst = 0.0
    for order, together in product(orders, (True, False)):
        worst = max(worst, float(_rehearse(problem, kinds, order, together=together) @ shares))
        if worst > enough:
            break
    return worst


def _rehearse(problem: BinProblem, kinds: Sequence[int], order: Indexes, *, together: bool) -> Floats:
    """Counts each item's stranded copies when nodes become ready all together, or else one after another."""
    loading = Loading(problem, kinds)
    everywhere = np.arange(len(kinds))
    stranded = np.zeros(len(problem.items))
    scale = loading.room + 1
    for item in order.tolist():
        wanted = problem.items[item].count
        places = loading.places(item, everywhere)
        copies = (
            _emptiest_first(wanted, places, (loading.room / scale).mean(axis=1))
            if together
            else in_order(wanted, places)
        )
        loading.put(item, np.flatnonzero(copies), copies[copies > 0])
        stranded[item] = wanted - copies.sum()
    return stranded


def _emptiest_first(wanted: int, places: Floats, emptiness: Floats) -> Floats:
    """Spreads the copies so that bins fill in step, as kube-scheduler's scoring does."""
    if wanted >= places.sum():
        return places
    copies: Floats = np.floor(places * wanted / places.sum())
    order = np.argsort(-emptiness, kind="stable")
    copies[order] += in_order(wanted - int(copies.sum()), np.minimum(places - copies, 1)[order])
    return copies


def _with_room_to_spare(problem: BinProblem, spare: float, effort: float) -> list[Bin] | None:
    """Returns None if the limits cannot pay for the room. Items too large to leave such room are packed without."""
    shrunk = replace(problem.kinds, room=np.ceil(problem.kinds.room * (1 - spare)))
    bins = solve(replace(problem, kinds=shrunk), effort)
    rest, items = remainder(problem, bins)
    if items:
        bins += renumbered(solve(rest, effort), range(len(problem.kinds)), items)
    return None if any(unplaced_by(problem, bins)) else bins
