"""Flexibility: a NodeClaim must leave the cloud enough to choose from.

A pool asks for that with `minValues`. Spot asks for it always, because a request for few types is
soon interrupted or refused; that gives way wherever the pool has too few types for a pod.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from moksu.api import labels as keys
from moksu.planning.capacity.offerings import OfferingTable
from moksu.planning.capacity.scope import Scope
from moksu.planning.capacity.spot_fallbacks import SPOT_TYPES
from moksu.planning.model.bits import Bits, lowest


@dataclass(frozen=True, eq=False)
class Minimum:
    pool: str
    offerings: Bits
    """A node planned on one of these offerings needs `count` values of `key` among them."""
    key: str
    count: int
    strict: bool
    """Whether a pod that cannot meet it is refused."""

    def first_values(self, table: OfferingTable, offerings: Bits) -> list[int]:
        """The cheapest offering of each different value, up to `count` of them."""
        column, domains = table.column(self.key), table.domains(self.key)
        offerings &= self.offerings & ~domains.get(None, 0)
        found: list[int] = []
        while offerings and len(found) < self.count:
            found.append(lowest(offerings))
            offerings &= ~domains[column[found[-1]]]
        return found

    def is_met(self, table: OfferingTable, offerings: Bits) -> bool:
        return len(self.first_values(table, offerings)) >= self.count


def stated_minimums(scope: Scope) -> list[Minimum]:
    table = scope.table
    strict = scope.settings.planning.min_values_policy == "Strict"
    return [
        Minimum(name, table.of_pool(name), requirement.key, requirement.min_values, strict)
        for name, pool in table.pools.items()
        for requirement in pool.requirements
        if requirement.min_values
    ]


def minimums_of(scope: Scope) -> list[Minimum]:
    """Returns the minimums that a node must keep as it fills.

    A minimum on zones or capacity types is checked only for a pod alone, since a spread pins its node to one.
    """
    table = scope.table
    minimums = [
        minimum
        for minimum in stated_minimums(scope)
        if minimum.key not in table.pools[minimum.pool].offering_keys
    ]
    for name in table.pools:
        offerings = table.of_pool(name)
        spot = Minimum(
            name,
            offerings & table.having(keys.CAPACITY_TYPE, keys.SPOT),
            keys.INSTANCE_TYPE,
            SPOT_TYPES,
            False,
        )
        if spot.is_met(table, spot.offerings):
            minimums.append(spot)
    return minimums


def attainable(
    minimums: Sequence[Minimum], table: OfferingTable, offerings: Bits
) -> tuple[Bits, tuple[Minimum, ...]]:
    """Returns the offerings that no strict minimum rules out for a node's first pod, and the minimums to keep."""
    kept = []
    for minimum in minimums:
        if offerings & minimum.offerings:
            if minimum.is_met(table, offerings):
                kept.append(minimum)
            elif minimum.strict:
                offerings &= ~minimum.offerings
    return offerings, tuple(kept)
