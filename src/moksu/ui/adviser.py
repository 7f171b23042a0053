"""Runs the planner for the viewers: off the event loop, and only when something has changed."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial

from moksu.advice.explain import Explainer
from moksu.api.exposure import Exposure, running_exposure
from moksu.api.model import Json
from moksu.planning.disruption.planner import plan_disruption
from moksu.planning.model.decisions import DisruptionPlan
from moksu.planning.planner import plan_provisioning
from moksu.planning.projection import BlockerCosts, blocker_costs
from moksu.planning.snapshot import Snapshot
from moksu.ui.audience import Audience
from moksu.ui.cluster import WatchedCluster
from moksu.ui.pending import Verdict, verdicts_of, waiting_pods
from moksu.ui.savings import Savings, savings_of
from moksu.ui.worker import Worker

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.1
_SAVINGS_REST_SECONDS = 1.0
_BLOCKERS_REST_SECONDS = 2.0
_EXPOSURE_REST_SECONDS = 1.0
# After each plan its loop rests three times as long, so a busy cluster cannot keep a core busy.
_REST_FACTOR = 3


class Adviser:
    def __init__(self, cluster: WatchedCluster, audience: Audience) -> None:
        self.verdicts: dict[str, Verdict] = {}
        self.exposure: Exposure | None = None
        self.failures: dict[str, str] = {}
        self.plans_made = 0
        self._cluster = cluster
        self._audience = audience
        self._answered: set[str] = set()
        self._searched: tuple[Snapshot, DisruptionPlan] | None = None
        self._searched_at = 0.0
        self._costs: BlockerCosts | None = None
        self._launching, self._saving, self._pricing, self._explaining = (
            Worker(),
            Worker(),
            Worker(),
            Worker(),
        )

    @property
    def has_answered(self) -> bool:
        return self._answered == {"pending pods", "savings", "blockers", "availability"}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_planning("pending pods", self._plan_launches, _LOOK_SECONDS))
            tasks.create_task(self._keep_planning("savings", self._plan_savings, _SAVINGS_REST_SECONDS))
            tasks.create_task(self._keep_planning("blockers", self._price_blockers, _BLOCKERS_REST_SECONDS))
            tasks.create_task(
                self._keep_planning("availability", self._find_exposure, _EXPOSURE_REST_SECONDS)
            )

    def savings(self, snapshot: Snapshot) -> Savings | None:
        """None before the first plan, and in a cluster without NodeClaims."""
        return self._searched and savings_of(self._searched[1], self._costs, snapshot, self._searched_at)

    async def explain(self, subject: str) -> Json:
        """Raises MoksuError for an object that is not there."""
        snapshot, plan = await self._cluster.snapshot(), None
        if self._searched and _is_unchanged(subject, self._searched[0], snapshot):
            snapshot, plan = self._searched
        cluster = self._cluster
        explainer = Explainer(
            snapshot,
            time.time(),
            cluster.settings,
            disruption=plan,
            catalog=cluster.prices.catalog,
            overlays=cluster.overlays,
        )
        return await self._explaining.run(lambda: explainer.explain(subject).to_json())

    async def _keep_planning(
        self, topic: str, plan: Callable[[Snapshot], Awaitable[float]], least_rest: float
    ) -> None:
        """`plan` returns when time alone may next change its answer."""
        planned, due = -1, math.inf
        while True:
            await self._audience.present.wait()
            rest = _LOOK_SECONDS
            if self._cluster.complete and (self._cluster.changes != planned or time.time() >= due):
                planned, due, started = self._cluster.changes, math.inf, time.monotonic()
                try:
                    due = await plan(await self._cluster.snapshot())
                    self.failures.pop(topic, None)
                except Exception as error:
                    log.exception("could not plan", extra={"topic": topic})
                    self.failures[topic] = f"Planning for {topic} failed: {error}"
                self._answered.add(topic)
                self.plans_made += 1
                rest = max(least_rest, _REST_FACTOR * (time.monotonic() - started))
            await asyncio.sleep(rest)

    async def _plan_launches(self, snapshot: Snapshot) -> float:
        def plan() -> dict[str, Verdict]:
            return verdicts_of(
                plan_provisioning(snapshot, time.time(), self._cluster.settings, optimise=False),
                snapshot.pools,
            )

        # Without pools, the planner could only say that there are none, and another autoscaler knows better.
        self.verdicts = await self._launching.run(plan) if snapshot.pools and waiting_pods(snapshot) else {}
        return math.inf

    async def _find_exposure(self, snapshot: Snapshot) -> float:
        self.exposure = await self._launching.run(lambda: running_exposure(snapshot.pods(), snapshot.nodes))
        return math.inf

    async def _plan_savings(self, snapshot: Snapshot) -> float:
        if not snapshot.claims:
            self._searched = None
            return math.inf
        now = time.time()
        plan = await self._saving.run(lambda: plan_disruption(snapshot, now, self._cluster.settings))
        self._searched, self._searched_at = (snapshot, plan), now
        return min(plan.next_look, plan.next_search)

    async def _price_blockers(self, snapshot: Snapshot) -> float:
        """This takes many searches, so it has a loop of its own, which the moves do not wait for."""
        work = partial(blocker_costs, snapshot, time.time(), self._cluster.settings)
        self._costs = await self._pricing.run(work) if snapshot.claims else None
        return self._searched[1].next_search if self._searched else math.inf


def _is_unchanged(subject: str, then: Snapshot, now: Snapshot) -> bool:
    """Whether the last search still speaks for this node. A new one takes seconds in a large cluster."""
    kind, _, name = subject.partition("/")
    claim = now.claims.get(name) if kind == "nodeclaim" else None
    if claim is None or then.claims.get(name) is not claim:
        return then is now
    node = now.node_of(claim)
    return node is None or (then.node_of(claim) is node and then.pods_on(node) is now.pods_on(node))
