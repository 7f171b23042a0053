"""What the planner remembers from one snapshot to the next.

The caller owns a `Caches` and hands it over in each snapshot. It holds only the results of pure functions,
so neither an eviction nor a race between threads can change a decision.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from threading import Lock
from typing import Any, Generic, TypeVar, cast

from cachetools import FIFOCache

T = TypeVar("T")

_OWNERS = 512
_RESULTS_PER_OWNER = 4


@dataclass(frozen=True, eq=False)
class CacheKey(Generic[T]):
    """Names one cache, and says how to make it. The module that fills the cache declares its key."""

    create: Callable[[], T]
    whole_cluster: bool = False
    """Plans for a few of the pools use it too, in place of one of their own."""


class Caches:
    def __init__(self, whole: "Caches | None" = None) -> None:
        self._by_key: dict[CacheKey[Any], Any] = {}
        self._whole = whole

    def for_part(self) -> "Caches":
        return Caches(self)

    def __getitem__(self, key: CacheKey[T]) -> T:
        if key.whole_cluster and self._whole is not None:
            return self._whole[key]
        if key not in self._by_key:
            self._by_key.setdefault(key, key.create())
        return cast(T, self._by_key[key])


class Memo(Generic[T]):
    """A memo keeps up to `size` results, and drops the oldest first."""

    def __init__(self, size: int) -> None:
        # Reading a FIFO cache changes nothing, so only writes need the lock.
        self._entries: FIFOCache[Hashable, tuple[T, object]] = FIFOCache(size)
        self._writing = Lock()

    def get(self, key: Hashable, compute: Callable[[], T], keep_alive: Any = None) -> T:
        """Where the key holds the `id` of objects, pass them as `keep_alive`, so that no id is reused."""
        try:
            return self._entries[key][0]
        except KeyError:
            pass
        result = compute()
        with self._writing:
            self._entries[key] = (result, keep_alive)
        return result


class RecentMemo(Generic[T]):
    """This memo keeps only the last few results of each owner, for results that are too large to pile up."""

    def __init__(self) -> None:
        self._by_owner: Memo[Memo[T]] = Memo(_OWNERS)

    def get(self, owner: str, key: Hashable, compute: Callable[[], T], keep_alive: Any = None) -> T:
        return self._by_owner.get(owner, lambda: Memo(_RESULTS_PER_OWNER)).get(key, compute, keep_alive)
