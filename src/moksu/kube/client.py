"""The Kubernetes client: typed reads, and writes as plain dicts.

Writes are merge patches, so fields that moksu's slim types leave out are never lost.
Objects are addressed by `Object.key`.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from typing import Any, TypeVar

import msgspec

from moksu.api.errors import InputError
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.pod import Pod
from moksu.api.resources import PODS, Resource, resource_of
from moksu.kube.errors import Conflict, NotFound, Unreachable, WriteRefused, error_for
from moksu.kube.rate_limit import RateLimit
from moksu.kube.transport import JSON, MERGE_PATCH, Response, Transport

T = TypeVar("T", bound=Object)

log = logging.getLogger(__name__)

_PAGE_SIZE = 500
_ATTEMPTS = 4
_CONFLICT_ATTEMPTS = 8
_MAX_RETRY_AFTER = 10.0
_WATCH_SECONDS = 300


class ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: ListMeta
    items: list[msgspec.Raw] | None = None


class WatchEvent(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Failure(msgspec.Struct):
    code: int = 500


_decode_page = msgspec.json.Decoder(Page).decode
_decode_event = msgspec.json.Decoder(WatchEvent).decode
decode_metadata = msgspec.json.Decoder(Object).decode


def decode_or_skip(resource: Resource[T], item: msgspec.Raw) -> T | None:
    """One unreadable object must not hide the others of its kind."""
    try:
        return resource.read(item)
    except InputError as error:
        name = f"{resource.kind}/{decode_metadata(item).key}"
        log.error("skipped an object that cannot be read", extra={"object": name, "error": str(error)})
        return None


class Client:
    def __init__(
        self,
        transport: Transport,
        *,
        qps: float = 200,
        burst: int = 300,
        may_write: Callable[[], bool] = lambda: True,
    ) -> None:
        """`may_write` is asked just before each write is sent, so a deposed leader stops at once."""
        self.transport = transport
        self._rate_limit = RateLimit(qps, burst)
        self._may_write = may_write
        self._write_observers: list[Callable[[Resource[Any], Any], None]] = []

    def on_write(self, observer: Callable[[Resource[Any], Any], None]) -> None:
        """Reports each object that a write returns, so that caches need not wait for the watch."""
        self._write_observers.append(observer)

    async def get(self, resource: Resource[T], key: str) -> T | None:
        try:
            return resource.read(await self.request("GET", resource.path(key)))
        except NotFound:
            return None

    async def get_raw(self, resource: Resource[Any], key: str) -> Json | None:
        try:
            return msgspec.json.decode(await self.request("GET", resource.path(key)), type=Json)
        except NotFound:
            return None

    async def pages(
        self, resource: Resource[Any], namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> AsyncGenerator[Page, None]:
        """`labels` and `fields` are selectors. All pages show one moment; Expired means start again."""
        query = {"limit": str(_PAGE_SIZE), **_selectors(labels, fields)}
        while True:
            page = _decode_page(await self.request("GET", resource.collection_path(namespace), query=query))
            yield page
            if not page.metadata.next_page:
                return
            query = {**query, "continue": page.metadata.next_page}

    async def list_raw(
        self, resource: Resource[Any], namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> list[Json]:
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [
            kind | msgspec.json.decode(item, type=Json)
            async for page in self.pages(resource, namespace, labels=labels, fields=fields)
            for item in page.items or ()
        ]

    async def list(
        self, resource: Resource[T], namespace: str = "", *, labels: str = "", fields: str = ""
    ) -> list[T]:
        return [
            obj
            async for page in self.pages(resource, namespace, labels=labels, fields=fields)
            for item in page.items or ()
            if (obj := decode_or_skip(resource, item)) is not None
        ]

    async def watch(
        self,
        resource: Resource[Any],
        version: str,
        namespace: str = "",
        *,
        labels: str = "",
        fields: str = "",
    ) -> AsyncGenerator[WatchEvent, None]:
        """Changes and bookmarks after `version`, until the server ends the stream."""
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(_WATCH_SECONDS),
            **_selectors(labels, fields),
        }
        await self._rate_limit.wait()
        async with aclosing(self.transport.stream(resource.collection_path(namespace), query)) as lines:
            async for line in lines:
                try:
                    event = _decode_event(line)
                except msgspec.DecodeError:
                    raise Unreachable(f"the watch of {resource.plural} broke off inside an event") from None
                if event.type == "ERROR":
                    status = msgspec.json.decode(event.object, type=_Failure).code
                    raise error_for(Response(status, bytes(event.object)))
                yield event

    async def create(self, resource: Resource[T], manifest: Json) -> T:
        path = resource.collection_path(manifest["metadata"].get("namespace", ""))
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **manifest}
        return self._written(resource, await self.request("POST", path, body=body))

    async def patch(self, resource: Resource[T], key: str, patch: Json, subresource: str = "") -> T:
        """A merge patch: None removes a key, and a list replaces the whole list."""
        path = resource.path(key, subresource)
        return self._written(
            resource, await self.request("PATCH", path, body=patch, content_type=MERGE_PATCH)
        )

    async def replace(self, resource: Resource[T], key: str, manifest: Json) -> T:
        """A PUT, which drops every field that `manifest` lacks."""
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **manifest}
        return self._written(resource, await self.request("PUT", resource.path(key), body=body))

    async def update(self, obj: T, change: Callable[[T], Json | None], subresource: str = "") -> T | None:
        """Applies the patch that `change` makes of the latest version of `obj`; None or {} leaves it be.

        On a conflict the object is read again and `change` is asked again. Returns None if the
        object is gone, or if another has taken its name.
        """
        resource, current = resource_of(obj), obj
        for attempts_left in reversed(range(_CONFLICT_ATTEMPTS)):
            patch = change(current)
            if not patch:
                return current
            metadata = {**patch.get("metadata", {}), "resourceVersion": current.metadata.resource_version}
            try:
                return await self.patch(resource, obj.key, {**patch, "metadata": metadata}, subresource)
            except NotFound:
                return None
            except Conflict:
                if not attempts_left:
                    raise
            latest = await self.get(resource, obj.key)
            if latest is None or latest.uid != obj.uid:
                break
            # The conflict may be with a write of our own whose answer was lost.
            current = self._announce(resource, latest)
        return None

    async def delete(
        self, obj: Object, *, grace_seconds: int | None = None, resource: Resource[Any] | None = None
    ) -> None:
        """Deletes this very object, never a namesake. One that is already gone is no error."""
        resource = resource or resource_of(obj)
        options: Json = {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": obj.uid}}
        if grace_seconds is not None:
            options["gracePeriodSeconds"] = grace_seconds
        try:
            answer = await self.request("DELETE", resource.path(obj.key), body=options)
        except (NotFound, Conflict):
            return
        if decode_metadata(answer).deleting:
            self._written(resource, answer)

    async def evict(self, pod: Pod) -> None:
        """Raises TooManyRequests while a disruption budget forbids it. A pod that is gone is no error."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            await self.request("POST", PODS.path(pod.key, "eviction"), body=eviction, attempts=1)
        except NotFound:
            return
        except Conflict:
            # The server also answers 409 when it loses a race for the pod's or its budget's status.
            latest = await self.get(PODS, pod.key)
            if latest is not None and latest.uid == pod.uid and not latest.deleting:
                raise

    async def bind(self, pod: Pod, node_name: str) -> None:
        """Raises Conflict if the pod already has a node, and NotFound if it is gone."""
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid},
            "target": {"apiVersion": "v1", "kind": "Node", "name": node_name},
        }
        await self.request("POST", PODS.path(pod.key, "binding"), body=binding)

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: Json | None = None,
        content_type: str = JSON,
        attempts: int = _ATTEMPTS,
    ) -> bytes:
        """Retries throttled calls, and reads that the server failed. A write that may have landed is not resent."""
        encoded = None if body is None else msgspec.json.encode(body)
        attempt = 0
        while True:
            attempt += 1
            await self._rate_limit.wait()
            if method != "GET" and not self._may_write():
                raise WriteRefused(f"{method} {path} was not sent: this process may not write")
            response = await self.transport.request(
                method, path, query=query, body=encoded, content_type=content_type
            )
            if response.status < 300:
                return response.body
            transient = response.status == 429 or (method == "GET" and response.status >= 500)
            if not transient or attempt >= attempts:
                raise error_for(response)
            await asyncio.sleep(min(response.retry_after or 0.1 * 2**attempt, _MAX_RETRY_AFTER))

    def _written(self, resource: Resource[T], answer: bytes) -> T:
        return self._announce(resource, resource.read(answer))

    def _announce(self, resource: Resource[T], obj: T) -> T:
        for observer in self._write_observers:
            observer(resource, obj)
        return obj


def _selectors(labels: str, fields: str) -> dict[str, str]:
    return {name: value for name, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}
