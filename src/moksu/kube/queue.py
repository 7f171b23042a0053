"""Work queues: a key is never reconciled twice at once, and a failing key holds up no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from moksu.api.errors import MoksuError
from moksu.api.meta import Object
from moksu.kube.errors import Conflict
from moksu.kube.queue_metrics import QueueMetrics
from moksu.kube.store import Store

T = TypeVar("T", bound=Object)

log = logging.getLogger(__name__)

_FIRST_RETRY = 0.25


class WorkQueue:
    """`reconcile(key)` returns the seconds after which to look again, or None. An error backs off."""

    def __init__(
        self,
        name: str,
        reconcile: Callable[[str], Awaitable[float | None]],
        *,
        workers: int = 10,
        longest_retry: float = 30.0,
    ) -> None:
        self._name = name
        self._reconcile = reconcile
        self._workers = workers
        self._longest_retry = longest_retry
        self._due: dict[str, float] = {}  # since when
        self._started: dict[str, float] = {}
        self._running: dict[str, bool] = {}  # whether the key was added again meanwhile
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: dict[str, int] = {}
        self._wake = asyncio.Event()
        self._metrics = QueueMetrics(name, workers)

    def add(self, key: str, delay: float = 0) -> None:
        """Of several requests for a key, the earliest stands."""
        timer = self._timers.get(key)
        if delay > 0:
            loop = asyncio.get_running_loop()
            if timer is None or loop.time() + delay < timer.when():
                self._cancel_timer(key)
                self._timers[key] = loop.call_later(delay, self.add, key)
            return
        self._cancel_timer(key)
        if key in self._running:
            self._running[key] = True
        elif key not in self._due:
            self._due[key] = asyncio.get_running_loop().time()
            self._metrics.adds.inc()
            self._wake.set()

    def follow(
        self,
        store: Store[T],
        keys_of: Callable[[T], Iterable[str]] = lambda obj: (obj.key,),
        *,
        present: bool = True,
    ) -> None:
        """Adds the keys that an object leads to, before and after each change; with `present`, now as well."""

        def changed(old: T | None, new: T | None) -> None:
            for obj in (old, new):
                if obj is not None:
                    for key in keys_of(obj):
                        self.add(key)

        (store.subscribe if present else store.listen)(changed)

    async def run(self) -> None:
        now = asyncio.get_running_loop().time
        self._metrics.show(self._due, lambda: [now() - each for each in self._started.values()])
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    await self._wake.wait()
                    self._wake.clear()
                    while self._due and len(self._running) < self._workers:
                        key = next(iter(self._due))
                        self._metrics.wait.observe(now() - self._due.pop(key))
                        self._running[key] = False
                        tasks.create_task(self._work(key), name=f"{self._name} {key}")
        finally:
            self._metrics.show()
            for key in list(self._timers):
                self._cancel_timer(key)

    async def _work(self, key: str) -> None:
        loop = asyncio.get_running_loop()
        self._started[key] = loop.time()
        try:
            again_after = await self._reconcile(key)
            self._failures.pop(key, None)
            result = "success" if again_after is None else "requeue_after"
        except Exception as error:
            failures = self._failures[key] = self._failures.get(key, 0) + 1
            again_after = min(_FIRST_RETRY * 2 ** min(failures - 1, 20), self._longest_retry)
            result = "error"
            _report(self._metrics, {"controller": self._name, "key": key}, error)
        self._metrics.reconciled(result, loop.time() - self._started.pop(key))
        if self._running.pop(key):
            self.add(key)
        elif again_after is not None:
            self.add(key, max(again_after, 0.001))
        if self._due:
            self._wake.set()

    def _cancel_timer(self, key: str) -> None:
        if timer := self._timers.pop(key, None):
            timer.cancel()


class Passes:
    """For a controller that works on the whole cluster at once: counts its passes as a queue does its keys."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._metrics = QueueMetrics(name, workers=1)
        self.failed = False
        """Whether the last pass raised."""

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Logs and counts an error in place of raising it."""
        now = asyncio.get_running_loop().time
        started, self.failed = now(), False
        try:
            yield
        except Exception as error:
            self.failed = True
            _report(self._metrics, {"controller": self._name}, error)
        self._metrics.reconciled("error" if self.failed else "success", now() - started)


def _report(metrics: QueueMetrics, details: dict[str, str], error: Exception) -> None:
    details = {**details, "error": str(error)}
    if isinstance(error, MoksuError):
        log.log(
            logging.DEBUG if isinstance(error, Conflict) else logging.WARNING, "will retry", extra=details
        )
    else:
        (metrics.timeouts if isinstance(error, TimeoutError) else metrics.panics).inc()
        log.error("reconcile failed unexpectedly", extra=details, exc_info=error)


async def wait_for(event: asyncio.Event, timeout: float | None) -> bool:
    """Waits for the event and clears it. False if the time ran out first."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()
    fired = event.is_set()
    event.clear()
    return fired
