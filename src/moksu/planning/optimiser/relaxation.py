"""The linear programme over known patterns: how many bins of each, if bins could be fractions.

Rows are the items to cover, then the limits, then the kinds of finite supply. Each item also has a
column that leaves it out at a penalty, so the programme is always feasible.
"""

from __future__ import annotations

import highspy
import numpy as np

from moksu.planning.optimiser.problem import TOLERANCE, Floats, Indexes
from moksu.planning.optimiser.table import DenseProblem

_PRIMAL_SIMPLEX = 4
_MAX_PIVOTS = 20_000
_PATTERNS_PER_ITEM = 2
_SPARE_PATTERNS = 60


def new_highs() -> highspy.Highs:
    """A silent solver on one thread whose work is bounded by a count of pivots."""
    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 1)
    highs.setOptionValue("solver", "simplex")
    highs.setOptionValue("presolve", "off")
    highs.setOptionValue("simplex_iteration_limit", _MAX_PIVOTS)
    return highs


def add_columns(highs: highspy.Highs, costs: Floats, matrix: Floats, most: Floats | float = np.inf) -> None:
    """Adds a non-negative variable for each row of the dense `matrix`."""
    columns, rows = np.nonzero(matrix)
    starts = np.searchsorted(columns, np.arange(len(costs))).astype(np.int32)
    lower, upper = np.zeros(len(costs)), np.full(len(costs), most)
    highs.addCols(
        len(costs), costs, lower, upper, len(rows), starts, rows.astype(np.int32), matrix[columns, rows]
    )


def add_empty_rows(highs: highspy.Highs, lower: Floats, upper: Floats) -> None:
    none = np.zeros(0, dtype=np.int32)
    highs.addRows(len(lower), lower, upper, 0, np.zeros(len(lower), dtype=np.int32), none, np.zeros(0))


class Relaxation:
    """Solved again from its last basis after each change."""

    def __init__(self, table: DenseProblem, penalty: float) -> None:
        self._table = table
        self._items = len(table.left)
        self._scarce = np.flatnonzero(np.isfinite(table.supply))
        # Limits range from a few dollars to terabytes, so each row is scaled to its largest entry.
        self._scale = np.maximum(table.kinds.usage.max(axis=0, initial=0), 1e-9)
        self._highs = new_highs()
        self._highs.setOptionValue("simplex_strategy", _PRIMAL_SIMPLEX)
        lower, upper = self._row_bounds()
        add_empty_rows(self._highs, lower, upper)
        add_columns(self._highs, np.full(self._items, penalty), np.eye(self._items))

        self.kinds: Indexes = np.zeros(0, dtype=np.intp)
        self.patterns: Floats = np.zeros((0, self._items))
        self.amounts: Floats = np.zeros(0)
        self.objective = np.inf
        # What covering one more copy of each item would cost.
        self.values: Floats = np.zeros(self._items)
        # By kind, the value that a pattern must beat to be of use.
        self.hurdles: Floats = table.kinds.price
        self._reduced_costs: Floats = np.zeros(0)

    def add(self, kinds: Indexes, patterns: Floats) -> None:
        table = self._table
        self._drop_stale()
        covered = patterns + np.minimum(table.residents[kinds], table.left)
        matrix = np.hstack([covered, table.kinds.usage[kinds] / self._scale, kinds[:, None] == self._scarce])
        add_columns(self._highs, table.kinds.price[kinds], matrix)
        self.kinds = np.concatenate([self.kinds, kinds])
        self.patterns = np.vstack([self.patterns, patterns])

    def solve(self) -> None:
        table = self._table
        self._highs.run()
        solution = self._highs.getSolution()
        self.objective = self._highs.getObjectiveValue()
        self.amounts = np.array(solution.col_value[self._items :])
        self._reduced_costs = np.array(solution.col_dual[self._items :])
        values, limits, supplies = np.split(
            np.array(solution.row_dual), [self._items, self._items + len(self._scale)]
        )
        self.values = np.maximum(values, 0) * (table.left > 0)
        self.hurdles = table.kinds.price - table.kinds.usage @ (limits / self._scale)
        self.hurdles[self._scarce] -= supplies
        self.hurdles -= np.minimum(table.residents, table.left) @ self.values

    def promising(self, count: int) -> tuple[Indexes, Floats]:
        """The kinds and patterns in use, and those nearest to being so: about `count` in all."""
        order = np.lexsort((self._reduced_costs, self.amounts <= 0))
        best = order[: max(count, int((self.amounts > 0).sum()))]
        return self.kinds[best], self.patterns[best]

    def _drop_stale(self) -> None:
        """Each pivot reads every pattern, so those furthest from use make way for new ones."""
        most = _PATTERNS_PER_ITEM * self._items + _SPARE_PATTERNS
        if len(self._reduced_costs) > most:
            stale = np.sort(np.argsort(self._reduced_costs, kind="stable")[most:])
            # A pattern in the basis costs nothing extra, and must stay for the next solve to start from it.
            stale = stale[self._reduced_costs[stale] > TOLERANCE]
            self._highs.deleteCols(len(stale), (stale + self._items).astype(np.int32))
            self.kinds, self.patterns = np.delete(self.kinds, stale), np.delete(self.patterns, stale, axis=0)

    def _row_bounds(self) -> tuple[Floats, Floats]:
        table = self._table
        ceilings = np.concatenate([np.maximum(table.headroom, 0) / self._scale, table.supply[self._scarce]])
        lower = np.concatenate([table.left, np.full(len(ceilings), -np.inf)])
        return lower, np.concatenate([np.full(self._items, np.inf), ceilings])
