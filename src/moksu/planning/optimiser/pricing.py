"""Finds patterns that would lower the fractional cost, and remembers what it learns from pass to pass."""

from __future__ import annotations

from functools import reduce

import numpy as np

from moksu.planning.optimiser.filling import fill
from moksu.planning.optimiser.problem import Floats, Indexes
from moksu.planning.optimiser.relaxation import Relaxation
from moksu.planning.optimiser.table import DenseProblem

_KINDS_PER_PASS = 36
_UNTRIED_KINDS_PER_PASS = 300
_PATTERNS_PER_PASS = 120
# Without noise, every kind would be filled with the same few items.
_NOISE = (0.02, 0.3)
# An item that is worth nothing at the margin still takes room that nothing else wants.
_LEAST_VALUE = 1e-7


class Pricer:
    def __init__(self, table: DenseProblem, random: np.random.Generator) -> None:
        self._table = table
        self._random = random
        # By kind and resource. A resource that a kind's fills leave spare counts little towards a size.
        self._weights = np.ones_like(table.kinds.room)
        # By kind, how near its last pattern came to being of use. Untried kinds go first.
        self._promise = np.full(len(table.kinds), np.inf)
        # The relaxation's values swing from pass to pass. Filling by their running mean converges sooner.
        self.mean_values: Floats = _standalone_costs(table)

    def improving(self, relaxation: Relaxation) -> tuple[Indexes, Floats]:
        """Makes one pass, and returns the kinds and patterns that are worth most above their price."""
        table = self._table
        kinds = self._kinds_to_try()
        # The clamp keeps a penalty, which says nothing of an item's size, out of the mean.
        self.mean_values = 0.7 * self.mean_values + 0.3 * np.minimum(
            relaxation.values, 3 * self.mean_values + 1e-4
        )
        levels = self._random.uniform(*_NOISE, (len(kinds), 1))
        noise = np.exp(levels * self._random.standard_normal((len(kinds), len(table.left))))
        views = np.broadcast_arrays(
            relaxation.values, self.mean_values, noise * (relaxation.values + self.mean_values)
        )
        lanes = np.tile(kinds, len(views))
        patterns = self._fill(
            lanes, table.kinds.room[lanes], np.minimum(table.most[lanes], table.left), np.vstack(views)
        )
        self._learn_weights(kinds, patterns.reshape(len(views), len(kinds), -1).mean(axis=0))

        gains = patterns @ relaxation.values - relaxation.hurdles[lanes]
        gains /= np.abs(table.kinds.price[lanes]) + 1e-3
        # Waiting earns promise too, so that every kind gets another turn as the values move.
        self._promise += 0.01
        self._promise[kinds] = gains.reshape(len(views), -1).max(axis=0)
        best = np.argsort(-gains, kind="stable")[:_PATTERNS_PER_PASS]
        best = best[gains[best] > 1e-5]
        return distinct(lanes[best], patterns[best])

    def topped_up(self, kind: int, pattern: Floats) -> Floats:
        """The pattern with whatever else remains and fits, since that room is paid for anyway."""
        table = self._table
        room = table.kinds.room[kind] - pattern @ table.demand
        most = np.maximum(np.minimum(table.most[kind], table.left - table.residents[kind]) - pattern, 0)
        most *= (table.demand <= room).all(axis=1)
        if table.conflicts is not None:
            most *= ~table.conflicts[pattern > 0].any(axis=0)
        if not most.any():
            return pattern
        extra: Floats = self._fill(np.array([kind]), room[None], most[None], self.mean_values[None])[0]
        return pattern + extra

    def _fill(self, kinds: Indexes, room: Floats, most: Floats, values: Floats) -> Floats:
        table = self._table
        live = np.flatnonzero(table.left)
        patterns = np.zeros_like(most)
        patterns[:, live] = fill(
            table.demand[live],
            None if table.conflicts is None else table.conflicts[np.ix_(live, live)],
            room=room,
            most=most[:, live],
            values=values[:, live] + _LEAST_VALUE,
            weights=self._weights[kinds],
        )
        return patterns

    def _kinds_to_try(self) -> Indexes:
        available = np.flatnonzero(self._table.available())
        untried = int(np.isinf(self._promise[available]).sum())
        count = max(_KINDS_PER_PASS, min(untried, _UNTRIED_KINDS_PER_PASS))
        return available[np.argsort(-self._promise[available], kind="stable")[:count]]

    def _learn_weights(self, kinds: Indexes, patterns: Floats) -> None:
        used = patterns @ self._table.demand / (self._table.kinds.room[kinds] + 1)
        weights = self._weights[kinds] * np.exp(2 * used)
        self._weights[kinds] = np.maximum(weights / weights.max(axis=1, keepdims=True), 0.05)


def distinct(kinds: Indexes, patterns: Floats) -> tuple[Indexes, Floats]:
    first: dict[tuple[int, bytes], int] = {}
    for row, kind in enumerate(kinds.tolist()):
        first.setdefault((kind, patterns[row].tobytes()), row)
    rows = list(first.values())
    return kinds[rows], patterns[rows]


def _standalone_costs(table: DenseProblem) -> Floats:
    """Guesses each item's value, as its share of the price of the offering that suits it best."""
    by_resource = zip(table.demand.T, table.kinds.room.T, strict=True)
    shares = reduce(np.maximum, (amounts / (room[:, None] + 1) for amounts, room in by_resource))
    offered = (table.most > 0) & np.isinf(table.supply)[:, None]
    costs: Floats = np.where(offered, shares * table.kinds.price[:, None], np.inf).min(axis=0, initial=np.inf)
    unoffered = np.isinf(costs)
    costs[unoffered] = shares.min(axis=0, initial=1)[unoffered]
    return costs
