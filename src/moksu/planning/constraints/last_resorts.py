"""Keeps pods off the offerings that are for those which need them. It never leaves a class with none."""

from collections.abc import Iterable

from moksu.planning.capacity.offerings import OfferingTable
from moksu.planning.model.bits import Bits, union


def without_unasked(table: OfferingTable, offerings: Bits, suiting: Bits) -> Bits:
    """Drops dedicated offerings in each pool where a shared one would suit the pod, even if that is sold out."""
    if not offerings & table.on_request:
        return offerings
    pools = map(table.of_pool, table.pools)
    return offerings & ~union(pool & table.on_request for pool in pools if pool & suiting & ~table.on_request)


def spared(table: OfferingTable, offerings_by_class: Iterable[Bits]) -> Bits:
    """The metal and accelerated offerings that no class needs. Any pod may fill a node that another one needs."""
    if not table.last_resort:
        return 0
    pools = [table.of_pool(name) for name in table.pools]
    needed = union(
        offerings & pool
        for offerings in set(offerings_by_class)
        for pool in pools
        if not offerings & pool & ~table.last_resort
    )
    return table.last_resort & ~needed
