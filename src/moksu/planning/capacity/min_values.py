"""Flexibility: a NodeClaim must leave the cloud enough to choose from.

A pool asks for that with `minValues`. Spot asks for it always, because a request for few types is
soon interrupted or refused; that gives way wherever the pool has too few types for a pod.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from moksu.api import labels as keys
from moksu.planning.capacity.offerings import Offerings
from moksu.planning.capacity.scope import Scope
from moksu.planning.model.bits import Bits, lowest

SPOT_TYPES = 15


@dataclass(frozen=True, eq=False)
class Minimum:
    pool: str
    rows: Bits
    """A node planned on one of these rows needs `count` values of `key` among them."""
    key: str
    count: int
    strict: bool
    """Whether a pod that cannot meet it is refused."""

    def first_values(self, offerings: Offerings, rows: Bits) -> list[int]:
        """The cheapest row of each different value, up to `count` of them."""
        column, domains = offerings.column(self.key), offerings.domains(self.key)
        rows &= self.rows & ~domains.get(None, 0)
        found: list[int] = []
        while rows and len(found) < self.count:
            found.append(lowest(rows))
            rows &= ~domains[column[found[-1]]]
        return found

    def is_met(self, offerings: Offerings, rows: Bits) -> bool:
        return len(self.first_values(offerings, rows)) >= self.count


def stated_minimums(scope: Scope) -> list[Minimum]:
    offerings = scope.offerings
    strict = scope.settings.planning.min_values_policy == "Strict"
    return [
        Minimum(name, offerings.of_pool(name), each.key, each.min_values, strict)
        for name, pool in offerings.pools.items()
        for each in pool.requirements
        if each.min_values
    ]


def minimums_of(scope: Scope) -> list[Minimum]:
    """Those that a node must keep as it fills.

    One on zones or capacity types is only checked for a pod alone, since a spread has to pin its node to one.
    """
    offerings = scope.offerings
    minimums = [
        each for each in stated_minimums(scope) if each.key not in offerings.pools[each.pool].offering_keys
    ]
    for name in offerings.pools:
        rows = offerings.of_pool(name)
        spot = Minimum(
            name,
            rows & offerings.having(keys.CAPACITY_TYPE, keys.SPOT),
            keys.INSTANCE_TYPE,
            SPOT_TYPES,
            False,
        )
        if spot.is_met(offerings, spot.rows):
            minimums.append(spot)
    return minimums


def attainable(
    minimums: Sequence[Minimum], offerings: Offerings, rows: Bits
) -> tuple[Bits, tuple[Minimum, ...]]:
    """For a node's first pod: the rows that no strict minimum rules out, and the minimums to keep from then on."""
    kept = []
    for minimum in minimums:
        if rows & minimum.rows:
            if minimum.is_met(offerings, rows):
                kept.append(minimum)
            elif minimum.strict:
                rows &= ~minimum.rows
    return rows, tuple(kept)
