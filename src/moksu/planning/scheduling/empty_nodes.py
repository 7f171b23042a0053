"""Nodes that are launched without pods, for a static pool or a minimum count."""

from collections.abc import Iterable

from moksu.api.settings import Settings
from moksu.planning.capacity.scope import Scope
from moksu.planning.plan import NewNode
from moksu.planning.scheduling.claims import Widener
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
    """One more node, the cheapest, for each mention of a pool. Those that a limit forbids are left out."""
    scope = Scope(snapshot, now, settings)
    schedule, offerings = Schedule(scope, []), scope.offerings
    for node in planned:
        schedule.ledger.charge_most(offerings.of_pool(node.pool) & offerings.matching(node.requirements))
    for name in pool_names:
        if name in snapshot.pool_problems or snapshot.pools[name].deleting:
            continue
        draft = schedule.blank_within(offerings.of_pool(name) & scope.obtainable)
        if (row := schedule.cheapest(draft, draft.rows)) >= 0:
            schedule.add_empty(draft, row)
    return Widener(schedule).new_nodes([()] * len(schedule.drafts))
