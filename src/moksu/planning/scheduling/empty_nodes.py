"""Nodes that are launched without pods, for a static pool or a minimum count."""

from collections.abc import Iterable

from moksu.api.settings import Settings
from moksu.planning.capacity.scope import Scope
from moksu.planning.plan import NewNode
from moksu.planning.scheduling.claims import ClaimBuilder
from moksu.planning.scheduling.schedule import Schedule
from moksu.planning.snapshot import Snapshot


def empty_nodes(
    snapshot: Snapshot,
    now: float,
    settings: Settings,
    pool_names: Iterable[str],
    *,
    planned: Iterable[NewNode] = (),
) -> list[NewNode]:
    """Plans one more node, the cheapest, for each mention of a pool. Those that a limit forbids are left out."""
    scope = Scope(snapshot, now, settings)
    schedule, table = Schedule(scope, []), scope.table
    for node in planned:
        schedule.limit_usage.charge_most(table.of_pool(node.pool) & table.matching(node.requirements))
    for name in pool_names:
        if name in snapshot.pool_problems or snapshot.pools[name].deleting:
            continue
        new_node = schedule.blank_within(table.of_pool(name) & scope.obtainable)
        if (offering := schedule.cheapest(new_node, new_node.offerings)) >= 0:
            schedule.add_empty(new_node, offering)
    return ClaimBuilder(schedule).new_nodes([()] * len(schedule.new_nodes))
