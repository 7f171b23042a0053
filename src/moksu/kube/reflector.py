"""Keeps one store in step with the API server: list, watch, and list again when the watch falls behind."""

import asyncio
import logging
import random
from collections.abc import Callable
from contextlib import aclosing
from typing import Generic, TypeVar

import msgspec

from moksu.api.meta import Object
from moksu.api.resources import DISPENSABLE, Resource
from moksu.kube.client import Client, WatchEvent, decode_metadata, decode_or_skip
from moksu.kube.errors import ApiError, Expired, Forbidden, KubeError, NotFound
from moksu.kube.store import Store, version_of

T = TypeVar("T", bound=Object)

log = logging.getLogger(__name__)

_FIRST_RETRY = 0.1
_LAST_RETRY = 5.0
_MISSING_KIND_RETRY = 30.0
_LONGEST_RETRY_AFTER = 60.0
_EVENTS_PER_TURN = 200


class Reflector(Generic[T]):
    def __init__(
        self,
        client: Client,
        resource: Resource[T],
        *,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        optional: bool = False,
        keep: Callable[[T], bool] = lambda obj: True,
    ) -> None:
        """An `optional` kind whose CRD is not installed counts as synced and empty."""
        self.store: Store[T] = Store()
        self.synced = asyncio.Event()
        self.error: KubeError | None = None
        """Why the store may be behind; None while the watch is healthy."""
        self.absent = False
        """The kind is optional, and the cluster does not serve it or forbids it."""
        self._client = client
        self._resource = resource
        self._namespace = namespace
        self._selectors = {"labels": labels, "fields": fields}
        self._optional = optional
        self._keep = keep

    async def run(self) -> None:
        listed, delay = False, _FIRST_RETRY
        while True:
            try:
                if not listed:
                    await self._list()
                    listed = True
                await self._watch()
                delay = _FIRST_RETRY
            except KubeError as error:
                if self._does_without(error):
                    listed, self.absent = False, True
                    self.store.relisted({}, self.store.version)
                    self.synced.set()
                    await asyncio.sleep(_MISSING_KIND_RETRY)
                    continue
                delay = _FIRST_RETRY if self.error is None else min(delay * 2, _LAST_RETRY)
                listed = listed and not _needs_relist(error)
                self._report(error)
            asked = self.error.retry_after if isinstance(self.error, ApiError) else 0
            await asyncio.sleep(self._jittered(max(delay, min(asked, _LONGEST_RETRY_AFTER))))

    def _does_without(self, error: KubeError) -> bool:
        if self._resource not in DISPENSABLE:
            return self._optional and isinstance(error, NotFound)
        if isinstance(error, Forbidden) and not self.absent:
            log.warning("doing without a kind that moksu may not read", extra={"kind": self._resource.kind})
        return isinstance(error, NotFound | Forbidden)

    def _jittered(self, delay: float) -> float:
        """Up to half as long again, so that watches which broke together do not return together.

        The seed differs between real processes, and repeats on virtual time.
        """
        seed = f"{self._resource.kind} {asyncio.get_running_loop().time()}"
        return delay * random.Random(seed).uniform(1, 1.5)

    async def _list(self) -> None:
        objects: dict[str, T] = {}
        version = 0
        async for page in self._client.pages(self._resource, self._namespace, **self._selectors):
            version = int(page.metadata.resource_version or 0)
            for item in page.items or ():
                if (obj := self._decode(item)) is not None:
                    if not self.synced.is_set():
                        self.store.observe(obj)  # a page at a time, or a large cluster would stall the loop
                    known = self.store.get(key := obj.key)
                    # Keeping the known object stops a relist from doubling memory.
                    objects[key] = known if known and version_of(known) == version_of(obj) else obj
        self.store.relisted(objects, version)
        self.absent = False
        self.error = None
        self.synced.set()

    async def _watch(self) -> None:
        since = str(self.store.version)
        watch = self._client.watch(self._resource, since, self._namespace, **self._selectors)
        count = 0
        async with aclosing(watch) as events:
            async for event in events:
                self.error = None
                self._apply(event)
                count += 1
                if count % _EVENTS_PER_TURN == 0:
                    await asyncio.sleep(0)  # a full socket buffer never makes the stream yield
        self.error = None

    def _apply(self, event: WatchEvent) -> None:
        if event.type == "DELETED":
            self.store.watched_deletion(decode_metadata(event.object))
        elif event.type != "BOOKMARK" and (obj := self._decode(event.object)) is not None:
            self.store.watched(obj)
        else:
            self.store.version = version_of(decode_metadata(event.object))

    def _decode(self, item: msgspec.Raw) -> T | None:
        obj = decode_or_skip(self._resource, item)
        return obj if obj is not None and self._keep(obj) else None

    def _report(self, error: KubeError) -> None:
        level = logging.DEBUG if isinstance(error, Expired) or self.error else logging.WARNING
        log.log(level, "lost a watch", extra={"kind": self._resource.kind, "error": str(error)})
        self.error = error


def _needs_relist(error: KubeError) -> bool:
    """410 means that our version is too old, and 504 that the server has never reached it."""
    return isinstance(error, ApiError) and error.status in (404, 410, 504)
