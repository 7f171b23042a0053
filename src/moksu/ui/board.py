"""Keeps one picture of a cluster current, for any number of viewers."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from moksu.advice.explain.explanation import Section
from moksu.api import relative_prices
from moksu.api.exposure import Exposure
from moksu.api.model import Json, Model
from moksu.api.settings import Settings
from moksu.api.timestamps import format_timestamp
from moksu.catalog.types import Catalog
from moksu.controllers.published import Published
from moksu.kube.transport import Transport
from moksu.ui.adviser import Adviser
from moksu.ui.audience import Audience
from moksu.ui.cards import Card, Deck
from moksu.ui.cluster import WatchedCluster
from moksu.ui.launch_failures import LaunchFailures
from moksu.ui.pending import Waiting, waiting_groups, waiting_pods
from moksu.ui.savings import MoveUnderWay, Savings, moves_under_way
from moksu.ui.timeline import BillChange, DecisionTimeline, Happening
from moksu.ui.totals import History, Sample, Totals, cost_by_namespace, totals_of

_FRAME_SECONDS = 0.15
_QUIET_FRAME_SECONDS = 2.0
# Unwatched, the picture is still taken now and then, for the charts and the timeline.
_UNWATCHED_FRAME_SECONDS = 10.0
_PROBE_SECONDS = 3.0
_USAGE_SECONDS = 15.0
_MOST_FAILURES = 3


class Status(Model):
    cluster: str
    loaded: bool
    advised: bool
    """The planner has had its first say, or never will."""
    estimated_prices: bool
    outage: str
    notices: tuple[str, ...]
    relative_prices: bool = False


@dataclass(frozen=True)
class Picture:
    status: Status
    cards: Mapping[str, Card] = field(default_factory=dict)
    totals: Totals = field(default_factory=lambda: totals_of((), 0))
    namespaces: tuple[tuple[str, float], ...] = ()
    pending: tuple[Waiting, ...] = ()
    savings: Savings | None = None
    moves: tuple[MoveUnderWay, ...] = ()
    timeline: tuple[Happening, ...] = ()
    history: tuple[Sample, ...] = ()
    bill: BillChange | None = None
    exposure: Exposure | None = None


class Board:
    def __init__(
        self,
        transport: Transport,
        settings: Settings,
        catalog: Catalog | None,
        name: str = "",
        published: Published | None = None,
    ) -> None:
        self.audience = Audience()
        self._cluster = WatchedCluster(transport, settings, catalog, published)
        self.adviser = Adviser(self._cluster, self.audience)
        self._name = name or transport.server
        self._deck, self._history, self._timeline = Deck(), History(), DecisionTimeline()
        self._failures = LaunchFailures()
        for follower in (self._timeline, self._failures):
            self._cluster.claims.subscribe(follower.claim_changed)
            self._cluster.events.subscribe(follower.event_changed)
        self._listeners: list[Callable[[Picture], None]] = []
        self.picture = Picture(self._status())

    def subscribe(self, listener: Callable[[Picture], None]) -> None:
        """Calls `listener` with this picture and each later one. It must not block."""
        self._listeners.append(listener)
        listener(self.picture)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._cluster.run())
            tasks.create_task(self.adviser.run())
            tasks.create_task(self._while_watched(self._cluster.probe, _PROBE_SECONDS))
            tasks.create_task(self._while_watched(self._cluster.read_usage, _USAGE_SECONDS))
            tasks.create_task(self._keep_current())

    async def explain(self, subject: str) -> Json:
        """Raises MoksuError for something that is not there and that the timeline does not remember."""
        if past := self._timeline.explain(subject):
            return past.to_json()
        explained = await self.adviser.explain(subject)
        if failures := self._failed_launches(subject):
            explained["sections"].insert(0, failures.to_json())
        return explained

    def _failed_launches(self, subject: str) -> Section | None:
        namespace, _, name = subject.removeprefix("pod/").partition("/")
        groups = (group for group in self.picture.pending if group.workload.startswith(f"{namespace}/"))
        group = next((group for group in groups if name in group.pods), None)
        if group is None:
            return None
        own = self._failures.by_workload(now := time.time()).get(group.workload)
        failures = [own] if own else self._failures.unattributed(now)[-_MOST_FAILURES:]
        rows = [(format_timestamp(failure.time), failure.claim, failure.message) for failure in failures]
        title = "Its last launch failed" if own else "Launches that failed lately, perhaps for other pods"
        return Section(title, ("When", "NodeClaim", "The cloud said"), rows) if rows else None

    async def _while_watched(self, poll: Callable[[], Awaitable[None]], seconds: float) -> None:
        while True:
            await self.audience.present.wait()
            await poll()
            await asyncio.sleep(seconds)

    async def _keep_current(self) -> None:
        cluster, seen, taken_at = self._cluster, None, 0.0
        while True:
            news = (
                cluster.changes,
                cluster.events.version,
                cluster.usage,
                self.adviser.plans_made,
                self._status(),
            )
            if news != seen or time.monotonic() - taken_at >= _QUIET_FRAME_SECONDS:
                seen, taken_at = news, time.monotonic()
                self.picture = await self._take()
                for listener in self._listeners:
                    listener(self.picture)
            await asyncio.sleep(_FRAME_SECONDS)
            if self.picture.status.loaded:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_UNWATCHED_FRAME_SECONDS):
                        await self.audience.present.wait()

    async def _take(self) -> Picture:
        cluster = self._cluster
        if not cluster.showable:
            return Picture(self._status())
        snapshot, now = await cluster.snapshot(), time.time()
        entries = self._deck.update(snapshot, cluster.prices, cluster.usage)
        waiting = waiting_pods(snapshot)
        totals = totals_of(entries.values(), len(waiting))
        self._history.record(now, totals)
        self._timeline.nodes_seen(entries, cluster.prices, now)
        return Picture(
            status=self._status(),
            cards={key: entry.card for key, entry in entries.items()},
            totals=totals,
            namespaces=cost_by_namespace(entries.values()),
            pending=waiting_groups(
                waiting,
                self.adviser.verdicts,
                cluster.events.values() if waiting else (),
                self._failures.by_workload(now),
            ),
            savings=self.adviser.savings(snapshot),
            moves=moves_under_way(snapshot),
            timeline=self._timeline.rows,
            history=self._history.samples,
            bill=self._timeline.bill,
            exposure=self.adviser.exposure,
        )

    def _status(self) -> Status:
        cluster, notices = self._cluster, list(self.adviser.failures.values())
        outage, forbidden = cluster.outage, cluster.forbidden
        if {"Node", "Pod"} & set(forbidden):
            outage = "this account may not list and watch nodes and pods across the cluster"
        elif forbidden:
            effect = "" if cluster.complete else " Reasons and savings need them all."
            notices.append(
                f"This account may not list and watch these kinds: {', '.join(forbidden)}.{effect}"
            )
        if relative := cluster.prices.offer.relative_prices:
            notices.append(relative_prices.NOTE)
        return Status(
            relative_prices=relative,
            cluster=self._name,
            loaded=cluster.showable,
            advised=self.adviser.has_answered or (bool(set(forbidden) - {"Event"}) and not cluster.complete),
            estimated_prices=cluster.prices.estimated,
            outage=outage,
            notices=tuple(notices),
        )
