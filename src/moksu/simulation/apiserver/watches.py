"""Watches: the changes after a resource version, as lines of JSON."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Mapping
from typing import Any

import msgspec

from moksu.simulation.apiserver.selectors import Selector
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.storage import StoredChange, Table

_DEFAULT_SECONDS = 1800


async def watch(
    server: ApiServer, table: Table[Any], selects: Selector, query: Mapping[str, str]
) -> AsyncGenerator[bytes, None]:
    since = int(query.get("resourceVersion") or 0)
    if 0 < since < table.forgotten_through:
        status = {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old resource version"}
        yield _line(b"ERROR", msgspec.json.encode(status))
        return
    backlog = _backlog(table, since)
    wake = asyncio.Event()
    timed_out = False

    def changed(change: StoredChange[Any]) -> None:
        backlog.append(change)
        wake.set()

    def time_out() -> None:
        nonlocal timed_out
        timed_out = True
        wake.set()

    timer = asyncio.get_running_loop().call_later(
        int(query.get("timeoutSeconds", _DEFAULT_SECONDS)), time_out
    )
    table.watches[changed] = None
    try:
        while backlog or not timed_out:
            if not backlog:
                wake.clear()
                await wake.wait()
            elif line := _event(server, backlog.popleft(), selects):
                yield line
        if query.get("allowWatchBookmarks") == "true":
            yield _line(b"BOOKMARK", msgspec.json.encode(server.stamped({"metadata": {}})))
    finally:
        timer.cancel()
        del table.watches[changed]


def _backlog(table: Table[Any], since: int) -> deque[StoredChange[Any]]:
    if not since:
        return deque(StoredChange(0, None, record) for record in table)
    missed: deque[StoredChange[Any]] = deque()
    for change in reversed(table.history):
        if change.revision <= since:
            break
        missed.appendleft(change)
    return missed


def _event(server: ApiServer, change: StoredChange[Any], selects: Selector) -> bytes | None:
    """An object that enters or leaves the selection is added or deleted, as far as the watcher can tell."""
    old = change.old if change.old is not None and selects(change.old) else None
    if change.new is not None and selects(change.new):
        return _line(b"ADDED" if old is None else b"MODIFIED", change.new.encoded)
    if old is not None:
        return _line(b"DELETED", msgspec.json.encode(server.stamped(old.json, change.revision)))
    return None


def _line(type: bytes, encoded: bytes) -> bytes:
    return b'{"type":"%b","object":%b}' % (type, encoded)
