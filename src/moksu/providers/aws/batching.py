"""Merges requests that arrive close together into one call, as EC2's rate limits demand."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from prometheus_client import Histogram

Key = TypeVar("Key", bound=Hashable)
Request = TypeVar("Request")
Result = TypeVar("Result")

BATCH_SECONDS = Histogram(
    "karpenter_cloudprovider_batcher_batch_time_seconds", "How long a batch stayed open.", ["batcher"]
)
BATCH_SIZE = Histogram(
    "karpenter_cloudprovider_batcher_batch_size",
    "Requests merged into one AWS call.",
    ["batcher"],
    buckets=(1, 2, 5, 10, 20, 50, 100, 200, 500),
)


@dataclass(frozen=True)
class BatchWindow:
    """A batch closes after `idle_seconds` without a request, after `max_seconds`, or when it is full."""

    idle_seconds: float
    max_seconds: float
    max_size: int


@dataclass
class _Batch(Generic[Request, Result]):
    requests: list[Request] = field(default_factory=list)
    waiters: list[asyncio.Future[Result]] = field(default_factory=list)


class CallBatcher(Generic[Key, Request, Result]):
    """`send` gets a key with its requests, and answers each, in order, with a result or an exception."""

    def __init__(
        self,
        name: str,
        window: BatchWindow,
        send: Callable[[Key, list[Request]], Awaitable[Sequence[Result | Exception]]],
    ) -> None:
        self._name = name
        self._window = window
        self._send = send
        self._open: dict[Key, _Batch[Request, Result]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def submit(self, request: Request, key: Key) -> Result:
        batch = self._open.get(key)
        if batch is None or len(batch.requests) >= self._window.max_size:
            batch = self._open[key] = _Batch()
            task = asyncio.create_task(self._run(key, batch))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        waiter: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        batch.requests.append(request)
        batch.waiters.append(waiter)
        return await waiter

    async def _run(self, key: Key, batch: _Batch[Request, Result]) -> None:
        await self._gather(batch)
        if self._open.get(key) is batch:
            del self._open[key]
        # Nothing is sent for callers that were cancelled, as all are when leadership is lost.
        wanted = [pair for pair in zip(batch.requests, batch.waiters, strict=True) if not pair[1].done()]
        if not wanted:
            return
        BATCH_SIZE.labels(self._name).observe(len(wanted))
        try:
            outcomes = await self._send(key, [request for request, _ in wanted])
        except Exception as error:
            outcomes = [error] * len(wanted)
        for (_, waiter), outcome in zip(wanted, outcomes, strict=True):
            if waiter.done():
                continue
            if isinstance(outcome, Exception):
                waiter.set_exception(outcome)
            else:
                waiter.set_result(outcome)

    async def _gather(self, batch: _Batch[Request, Result]) -> None:
        loop = asyncio.get_running_loop()
        opened = loop.time()
        seen = 0
        while seen < len(batch.requests) < self._window.max_size:
            seen = len(batch.requests)
            await asyncio.sleep(self._window.idle_seconds)
            if loop.time() - opened >= self._window.max_seconds:
                break
        BATCH_SECONDS.labels(self._name).observe(loop.time() - opened)
