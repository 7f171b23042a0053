"""Serves /healthz, /readyz and /metrics.

Liveness reports on this process alone, never on the API server: a restart cures a dead task, but not an
outage. Readiness does not depend on leading, so that a standby does not hold up a rollout.
"""

import asyncio
import logging
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

from aiohttp import web
from prometheus_client import REGISTRY, Metric, disable_created_metrics, generate_latest

from moksu.api.errors import MoksuError
from moksu.kube.location import in_pod

log = logging.getLogger(__name__)

METRICS_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_PIECES_AT_ONCE = 100
_GZIP = 16 + zlib.MAX_WBITS


class TaskStopped(RuntimeError):
    """A task that should have run for as long as the process has returned."""


class Health:
    def __init__(self) -> None:
        self._dead: list[str] = []
        self._readiness: dict[str, Callable[[], bool]] = {}
        self.more_metrics: Callable[[], Iterable[str]] = tuple
        """Text that follows the registry's in each scrape. It is read a little at a time."""
        self.prices_are_relative: Callable[[], bool] = lambda: False

    def ready_when(self, name: str, check: Callable[[], bool]) -> None:
        """Adds a readiness check, or replaces the one of that name. With none, the process is not ready."""
        self._readiness[name] = check

    async def supervise(self, name: str, work: Awaitable[object]) -> None:
        """Awaits work that should never end. If it does, logs why, fails /healthz for good and raises."""
        try:
            await work
            raise TaskStopped(f"{name} stopped by itself")
        except Exception as error:
            self._dead.append(f"{name} died: {error!r}")
            log.error("a background task died", extra={"task": name}, exc_info=True)
            raise

    def liveness_problems(self) -> list[str]:
        return list(self._dead)

    def readiness_problems(self) -> list[str]:
        if not self._readiness:
            return ["starting"]
        return [
            *self._dead,
            *(f"waiting for {name}" for name, check in self._readiness.items() if not check()),
        ]


@asynccontextmanager
async def serve_health(
    health: Health, *, health_port: int, metrics_port: int, address: str = ""
) -> AsyncIterator[None]:
    """With no `address`: every address inside a pod, where kubelet must reach it, and loopback elsewhere."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    host = address or (None if in_pod() else "127.0.0.1")
    routes = {
        health_port: [
            _probe("/healthz", health.liveness_problems),
            _probe("/readyz", health.readiness_problems),
        ]
    }
    routes.setdefault(metrics_port, []).append(web.get("/metrics", partial(_metrics, health)))
    async with AsyncExitStack() as stack:
        for port, port_routes in routes.items():
            app = web.Application()
            app.add_routes(port_routes)
            runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            try:
                await web.TCPSite(runner, host, port).start()
            except (OSError, OverflowError) as error:
                flag = "--health-probe-port" if port == health_port else "--metrics-port"
                raise MoksuError(
                    f"cannot listen on port {port}: {error}. Choose another with {flag}."
                ) from error
        yield


def _probe(path: str, problems: Callable[[], list[str]]) -> web.RouteDef:
    async def answer(_: web.Request) -> web.Response:
        found = problems()
        return web.Response(status=500 if found else 200, text="\n".join(found) or "ok")

    return web.get(path, answer)


@dataclass(frozen=True)
class _Collected:
    metrics: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


async def _metrics(health: Health, request: web.Request) -> web.StreamResponse:
    """Streamed, since a large cluster's text runs to a hundred megabytes."""
    # Collectors read state that belongs to the event loop. Formatting is the slow part, and needs none.
    relative = health.prices_are_relative()
    collected = _Collected(
        [metric for metric in REGISTRY.collect() if not (relative and "_dollars" in metric.name)]
    )
    body = await asyncio.to_thread(generate_latest, collected)
    response = web.StreamResponse(headers={"Content-Type": METRICS_CONTENT_TYPE})
    packer = None
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        # aiohttp's own compression has no fast level.
        packer = zlib.compressobj(1, wbits=_GZIP)
        response.headers["Content-Encoding"] = "gzip"
        body = await asyncio.to_thread(packer.compress, body)
    with suppress(ConnectionError):  # the scraper has given up
        await response.prepare(request)
        await response.write(body)
        pieces = iter(health.more_metrics())
        while some := list(islice(pieces, _PIECES_AT_ONCE)):
            text = "".join(some).encode()
            if packed := packer.compress(text) if packer else text:
                await response.write(packed)
            await asyncio.sleep(0)
        await response.write_eof(packer.flush() if packer else b"")
    return response
