"""Exports what each blocker costs. That takes many searches, so it is done seldom, and apart from any decision."""

import asyncio
import logging
from functools import partial

from moksu.controllers.context import Context
from moksu.controllers.disruption.metrics import BLOCKED_SAVINGS
from moksu.planning.projection import blocker_costs
from moksu.planning.snapshot import Snapshot

log = logging.getLogger(__name__)

MOST_CLAIMS = 1000
"""In a larger cluster the searches would slow those that decide."""

_SHORTEST_REST_SECONDS = 10.0
_REST_FACTOR = 50
"""It rests this many times as long as it worked."""


async def run(context: Context) -> None:
    await context.cache.wait_until_synced()
    rest = _SHORTEST_REST_SECONDS
    try:
        while True:
            await asyncio.sleep(rest)
            snapshot, started = context.snapshot(), context.clock.now()
            try:
                costs = await context.clock.offload(partial(_costs, snapshot, started, context))
            except Exception:  # a gauge must not stop the controller
                log.exception("could not work out what blockers cost")
                costs = {}
            BLOCKED_SAVINGS.clear()
            for labels, hourly in costs.items():
                BLOCKED_SAVINGS.labels(*labels).set(hourly)
            rest = max(_SHORTEST_REST_SECONDS, _REST_FACTOR * (context.clock.now() - started))
    finally:
        BLOCKED_SAVINGS.clear()


def _costs(snapshot: Snapshot, now: float, context: Context) -> dict[tuple[str, str], float]:
    """By pool and cause."""
    by_labels: dict[tuple[str, str], float] = {}
    if 0 < len(snapshot.claims) <= MOST_CLAIMS:
        costs = blocker_costs(snapshot, now, context.settings)
        for blocker in costs.blockers:
            if blocker.hourly is None:
                continue
            for name in blocker.claims:
                labels = (snapshot.claims[name].pool_name, str(blocker.cause))
                by_labels[labels] = by_labels.get(labels, 0.0) + costs.shares.get(name, 0.0)
    return by_labels
