"""What etcd does for a real API server: versioned objects, and a bounded history of their changes.

A stored object is never mutated. Each write stores a new one, which may share parts with the old.
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import msgspec

from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.resources import Resource

T = TypeVar("T", bound=Object)

_HISTORY = 2_000

# Sorted keys, as Go writes maps, so that nothing can come to rely on the order of a write.
_encode = msgspec.json.Encoder(order="deterministic").encode


class Record(Generic[T]):
    """One version of one object."""

    def __init__(self, resource: Resource[T], json: Json) -> None:
        self.resource = resource
        self.json = json
        self.metadata: Json = json["metadata"]
        self.key = key_of(self.metadata)

    @cached_property
    def encoded(self) -> bytes:
        return _encode(self.json)

    @cached_property
    def view(self) -> T:
        return self.resource.read(self.encoded)

    @property
    def uid(self) -> str:
        return str(self.metadata["uid"])

    @property
    def spec(self) -> Json:
        return self.json.get("spec") or {}

    @property
    def status(self) -> Json:
        return self.json.get("status") or {}


class StoredChange(NamedTuple, Generic[T]):
    revision: int
    old: Record[T] | None
    new: Record[T] | None


Listener = Callable[[Record[T] | None, Record[T] | None], None]


def key_of(metadata: Json) -> str:
    namespace = metadata.get("namespace")
    return f"{namespace}/{metadata['name']}" if namespace else str(metadata["name"])


class Table(Generic[T]):
    """The objects of one kind."""

    def __init__(self, resource: Resource[T]) -> None:
        self.resource = resource
        self.records: dict[str, Record[T]] = {}
        self.history: deque[StoredChange[T]] = deque()
        self.forgotten_through = 0
        """A watch can resume from this revision or a later one."""
        self.watches: dict[Callable[[StoredChange[T]], None], None] = {}
        self._listeners: list[Listener[T]] = []

    def __iter__(self) -> Iterator[Record[T]]:
        return iter(self.records.values())

    def __len__(self) -> int:
        return len(self.records)

    def get(self, key: str) -> Record[T] | None:
        return self.records.get(key)

    def listen(self, listener: Listener[T]) -> None:
        """Calls `listener(old, new)` for each object now here, and inside each later write. It must not write."""
        self._listeners.append(listener)
        for record in self:
            listener(None, record)

    def commit(self, change: StoredChange[T]) -> None:
        if change.new is not None:
            self.records[change.new.key] = change.new
        elif change.old is not None:
            del self.records[change.old.key]
        self.history.append(change)
        if len(self.history) > _HISTORY:
            self.forgotten_through = self.history.popleft().revision
        for listener in self._listeners:
            listener(change.old, change.new)
        for watch in self.watches:
            watch(change)

    def compact(self, revision: int) -> None:
        self.history.clear()
        self.forgotten_through = revision


class Groups(Generic[T]):
    """A table's objects in groups. `group_of` returns None for an object that belongs in none."""

    def __init__(self, table: Table[T], group_of: Callable[[Record[T]], str | None]) -> None:
        self._group_of = group_of
        self._groups: dict[str, dict[str, Record[T]]] = {}
        table.listen(self._changed)

    def __getitem__(self, group: str) -> list[Record[T]]:
        return list(self._groups.get(group, {}).values())

    def _changed(self, old: Record[T] | None, new: Record[T] | None) -> None:
        before = None if old is None else self._group_of(old)
        after = None if new is None else self._group_of(new)
        if old is not None and before is not None and before != after:
            del self._groups[before][old.key]
            if not self._groups[before]:
                del self._groups[before]
        if new is not None and after is not None:
            self._groups.setdefault(after, {})[new.key] = new


def merge(target: Json, patch: Json) -> Json:
    """A JSON merge patch (RFC 7386), leaving `target` as it is."""
    merged = dict(target)
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict):
            current = merged.get(key)
            merged[key] = merge(current if isinstance(current, dict) else {}, value)
        else:
            merged[key] = value
    return merged
