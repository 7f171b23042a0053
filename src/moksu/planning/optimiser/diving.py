"""Column generation with a dive: solve the fractional problem, take its surest bins, and repeat.

Patterns never hold more copies than remain, so the fractional cost stays honest about the last, part-filled
bins. Every round takes a share of the remaining cost or rules bins out, and makes a bounded number of pricing passes.
"""

from __future__ import annotations

import math

import numpy as np

from moksu.planning.optimiser.pricing import Pricer, distinct
from moksu.planning.optimiser.problem import TOLERANCE, Bin, BinProblem, Floats, Indexes
from moksu.planning.optimiser.relaxation import Relaxation
from moksu.planning.optimiser.table import DenseProblem, as_bin

# These hold at an effort of one.
_FIRST_PASSES = 36
_LATER_PASSES = 3
_FEW_ITEMS = 4
_SPARSE_PATIENCE = 3
_SHARE_PER_ROUND = 0.35
# Passes stop once three in a row gain less than this share. Whole bins are taken all at once and for good,
# whereas fractional ones get more passes in later rounds.
_STALL_IF_WHOLE = 0.0002
_STALL_IF_FRACTIONAL = 0.002
_WORTH_KEEPING = 0.7
# An amount this near a whole number is that number.
_WHOLE = 1e-6


class Dive:
    """One run over a problem of at most a few hundred items."""

    def __init__(self, problem: BinProblem, random: np.random.Generator, effort: float) -> None:
        self._table = table = DenseProblem(problem)
        table.left *= (table.most > 0).any(axis=0) | table.residents.any(axis=0)
        self._pricer = Pricer(table, random)
        self._effort = effort
        # Dearer than any bin, so that an item is left out only when no bin can be had for it.
        self._penalty = 10 * float(np.abs(table.kinds.price).max(initial=0)) + 1
        self.passes = 0
        # Both are set by the first round, which sees the whole problem.
        self.values: Floats = self._pricer.mean_values
        self.fractional_cost = 0.0

    def run(self) -> list[Bin]:
        table = self._table
        bins: list[Bin] = []
        spent, shortcut_cost, shortcut = 0.0, math.inf, bins
        kinds, patterns = _plain_patterns(table)
        while table.left.any() and table.available().any():
            # Finishing with one bin is sometimes cheaper than where the dive ends up.
            for kind in table.holders(table.left)[:1].tolist():
                if spent + table.kinds.price[kind] < shortcut_cost:
                    shortcut_cost = spent + table.kinds.price[kind]
                    shortcut = [*bins, as_bin(kind, table.left)]
            first = not self.passes
            relaxation = self._relax(kinds, patterns, _FIRST_PASSES if first else _LATER_PASSES)
            if first:
                self.values = self._pricer.mean_values
                self.fractional_cost = float(table.kinds.price[relaxation.kinds] @ relaxation.amounts)
            if shortcut_cost <= spent + relaxation.objective + TOLERANCE:
                return shortcut
            if not self._give_up_doubtful(relaxation):
                if not (taken := self._take_surest(relaxation)):
                    break
                bins += taken
                spent += sum(table.kinds.price[one.kind] for one in taken)
            kinds, patterns = self._carry_over(relaxation)
        return shortcut if shortcut_cost < spent + self._penalty * table.left.sum() else bins

    def _relax(self, kinds: Indexes, patterns: Floats, passes: int) -> Relaxation:
        """Adds patterns until the cost stops falling, or the passes are used up."""
        relaxation = Relaxation(self._table, self._penalty)
        relaxation.add(kinds, patterns)
        relaxation.solve()
        costs = [relaxation.objective]
        while len(costs) <= math.ceil(passes * self._effort * self._patience(relaxation)):
            self.passes += 1
            kinds, patterns = self._pricer.improving(relaxation)
            if len(kinds):
                relaxation.add(kinds, patterns)
                relaxation.solve()
            costs.append(relaxation.objective)
            amounts = relaxation.amounts
            stall = _STALL_IF_WHOLE if np.floor(amounts).sum() > amounts.sum() / 2 else _STALL_IF_FRACTIONAL
            if len(costs) > 3 and costs[-4] - costs[-1] <= stall * abs(costs[-1]) / self._effort:
                break
        return relaxation

    def _patience(self, relaxation: Relaxation) -> int:
        """With few items to a bin, passes are quick and each finds little, so the first round gets more."""
        used = relaxation.patterns[relaxation.amounts > 0]
        is_sparse = np.count_nonzero(used) <= _FEW_ITEMS * len(used)
        return _SPARSE_PATIENCE if is_sparse and not self.fractional_cost else 1

    def _give_up_doubtful(self, relaxation: Relaxation) -> bool:
        """Rules out the inhabited bins of which only a part is wanted. New bins come in any size; they do not."""
        table = self._table
        wanted = np.bincount(relaxation.kinds, relaxation.amounts, minlength=len(table.kinds))
        doubtful = table.residents.any(axis=1) & (wanted > _WHOLE) & (wanted < _WORTH_KEEPING)
        table.supply[doubtful] = 0
        return bool(doubtful.any())

    def _take_surest(self, relaxation: Relaxation) -> list[Bin]:
        """Takes the whole part of each amount, then the costliest fractions until the round's share is spent.

        Bins that exist go first, then large ones, because small new ones fit the odds and ends best.
        """
        table, amounts = self._table, relaxation.amounts
        # A free bin weighs as much as its contents are worth.
        weights = np.maximum(
            table.kinds.price[relaxation.kinds], relaxation.patterns @ self._pricer.mean_values
        )
        unlimited = np.isinf(table.supply[relaxation.kinds])
        budget = _SHARE_PER_ROUND / max(self._effort, 0.5) * float(weights @ amounts)
        wholes = np.floor(amounts + _WHOLE)
        order = np.lexsort((-amounts * weights, unlimited, -wholes))
        bins: list[Bin] = []
        for column in order[amounts[order] > _WHOLE].tolist():
            kind, pattern, times = (
                int(relaxation.kinds[column]),
                relaxation.patterns[column],
                int(wholes[column]),
            )
            if bins and not times:
                if weights[column] > budget:
                    break
                if (pattern > table.left).any():
                    continue
            bins += self._take(kind, pattern, max(times, 1))
            budget -= max(times, 1) * weights[column]
        return bins

    def _take(self, kind: int, pattern: Floats, times: int) -> list[Bin]:
        """Takes up to `times` bins of the pattern, within the limits, and none that would add nothing."""
        table = self._table
        if not table.available()[kind]:
            return []
        if times > 1:
            usage, present = table.kinds.usage[kind], pattern > 0
            allowed = ((table.headroom[usage > 0] + TOLERANCE) // usage[usage > 0]).min(
                initial=table.supply[kind]
            )
            needed = np.ceil(table.left[present] / pattern[present]).max(initial=0)
            return table.take(kind, pattern, int(min(times, allowed, needed)))
        pattern = self._pricer.topped_up(kind, np.minimum(pattern, table.left))
        useful = pattern.any() or table.residents[kind] @ table.left > 0 or table.kinds.price[kind] < 0
        return table.take(kind, pattern) if useful else []

    def _carry_over(self, relaxation: Relaxation) -> tuple[Indexes, Floats]:
        """The patterns that start the next round, cut down to what remains."""
        table = self._table
        kinds, patterns = relaxation.promising(2 * int((table.left > 0).sum()) + 20)
        usable = table.available()[kinds]
        plain_kinds, plain_patterns = _plain_patterns(table)
        return distinct(
            np.concatenate([kinds[usable], plain_kinds]),
            np.vstack([np.minimum(patterns[usable], table.left), plain_patterns]),
        )


def _plain_patterns(table: DenseProblem) -> tuple[Indexes, Floats]:
    """Lists the cheapest way to pack each item by itself, and each inhabited kind as it stands."""
    available = table.available()
    most = np.minimum(table.most, table.left) * (available & np.isinf(table.supply))[:, None]
    unit_costs = np.where(most > 0, table.kinds.price[:, None] / np.maximum(most, 1), np.inf)
    items = np.flatnonzero(most.any(axis=0))
    kinds = unit_costs[:, items].argmin(axis=0)
    inhabited = np.flatnonzero(available & table.residents.any(axis=1))
    patterns = np.zeros((len(items) + len(inhabited), len(table.left)))
    patterns[np.arange(len(items)), items] = most[kinds, items]
    return np.concatenate([kinds, inhabited]), patterns
