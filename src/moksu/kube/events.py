"""Kubernetes events: deduplicated, sent in the background, and dropped rather than allowed to pile up."""

import asyncio
import hashlib
import logging
from collections import OrderedDict
from collections.abc import Callable

from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.relative_prices import without_dollars
from moksu.api.resources import EVENTS, resource_of
from moksu.api.timestamps import format_timestamp
from moksu.kube.client import Client
from moksu.kube.clock import Clock
from moksu.kube.errors import KubeError
from moksu.kube.rate_limit import RateLimit

log = logging.getLogger(__name__)

SOURCE = "karpenter"  # existing alerts and exporters select on it

_QUIET_SECONDS = 120.0
_REMEMBERED = 20_000
_BACKLOG = 2_000
_MAX_MESSAGE = 1024
_PER_SECOND = 20
_BURST = 50


class EventRecorder:
    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self.prices_are_relative: Callable[[], bool] = lambda: False
        self._sent_at: OrderedDict[bytes, float] = OrderedDict()
        # Pods and routine events have lanes of their own, so that a burst cannot crowd out news of nodes.
        self._lanes: dict[str, asyncio.Queue[Json]] = {
            name: asyncio.Queue(_BACKLOG) for name in ("news", "Pod", "routine")
        }

    def normal(
        self, about: Object, reason: str, message: str, *, quiet_seconds: float = _QUIET_SECONDS
    ) -> None:
        self._record(about, "Normal", reason, message, quiet_seconds)

    def warning(
        self, about: Object, reason: str, message: str, *, quiet_seconds: float = _QUIET_SECONDS
    ) -> None:
        self._record(about, "Warning", reason, message, quiet_seconds)

    def routine(self, about: Object, reason: str, message: str) -> None:
        """A normal event of a kind that every node brings several of."""
        self._record(about, "Normal", reason, message, _QUIET_SECONDS, "routine")

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for lane in self._lanes.values():
                tasks.create_task(self._send(lane))

    def _record(
        self,
        about: Object,
        type: str,
        reason: str,
        message: str,
        quiet_seconds: float,
        lane_name: str = "news",
    ) -> None:
        resource, now = resource_of(about), self._clock.now()
        lane = self._lanes["Pod" if resource.kind == "Pod" else lane_name]
        identity = hashlib.blake2b(f"{about.uid} {reason} {message}".encode(), digest_size=8).digest()
        if lane.full() or now - self._sent_at.get(identity, -quiet_seconds) < quiet_seconds:
            return
        self._sent_at[identity] = now
        self._sent_at.move_to_end(identity)
        if len(self._sent_at) > _REMEMBERED:
            self._sent_at.popitem(last=False)
        if "$" in message and self.prices_are_relative():
            message = without_dollars(message)
        involved = {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "name": about.name,
            "uid": about.uid,
        }
        lane.put_nowait(
            {
                "metadata": {
                    "name": f"{about.name[:200].rstrip('.-')}.{int(now * 1000):x}{identity[:3].hex()}",
                    "namespace": about.namespace or "default",
                },
                "involvedObject": involved | ({"namespace": about.namespace} if about.namespace else {}),
                "type": type,
                "reason": reason,
                "message": message[:_MAX_MESSAGE],
                "source": {"component": SOURCE},
                "reportingComponent": SOURCE,
                "firstTimestamp": format_timestamp(now),
                "lastTimestamp": format_timestamp(now),
                "count": 1,
            }
        )

    async def _send(self, lane: asyncio.Queue[Json]) -> None:
        rate_limit = RateLimit(_PER_SECOND, _BURST)
        while True:
            event = await lane.get()
            await rate_limit.wait()
            try:
                await self._client.create(EVENTS, event)
            except KubeError as error:
                log.debug("dropped an event", extra={"reason": event["reason"], "error": str(error)})
