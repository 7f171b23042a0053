"""The in-memory API server behind the Transport seam: URLs and bytes in, statuses and bytes out."""

import asyncio
import random
import re
from collections.abc import AsyncGenerator, Mapping
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from moksu.api.model import Json
from moksu.kube.errors import ApiError, Expired, NotFound
from moksu.kube.transport import JSON, MERGE_PATCH, Response
from moksu.simulation.apiserver import pods
from moksu.simulation.apiserver.refusals import bad_request
from moksu.simulation.apiserver.selectors import Selector, selector
from moksu.simulation.apiserver.server import ApiServer, Call
from moksu.simulation.apiserver.storage import Record, Table
from moksu.simulation.apiserver.watches import watch

# A call that took no time would let a busy loop stop the virtual clock for good.
_LATENCY_MILLISECONDS = (1, 5)
_OPEN_LISTS = 32
_PATH = re.compile(
    r"/(?:api/(v1)|apis/([^/]+/[^/]+))(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+)(?:/([^/]+))?)?"
)
_OF_ONE_NODE = re.compile(r"spec\.nodeName=([^=,]*)")
_SUCCESS = b'{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Success"}'
_VERSION = b'{"major":"1","minor":"34","gitVersion":"v1.34.0"}'

_decode = msgspec.json.Decoder(Json).decode


class _Target(NamedTuple):
    table: Table[Any]
    namespace: str
    name: str
    subresource: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def selector(self, query: Mapping[str, str]) -> Selector:
        kind = self.table.resource.kind
        return selector(kind, self.namespace, query.get("labelSelector", ""), query.get("fieldSelector", ""))


def refusal(error: ApiError, retry_after: float | None = None) -> Response:
    status = {"kind": "Status", "status": "Failure", "code": error.status}
    body = msgspec.json.encode(status | {"reason": error.reason, "message": error.message})
    return Response(error.status, body, retry_after)


class MemoryTransport:
    server = "http://127.0.0.1:0"

    def __init__(self, api: ApiServer, rng: random.Random, user: str = "") -> None:
        self._api = api
        self._user = user
        self._rng = rng
        self._open_lists: dict[str, tuple[int, list[Record[Any]]]] = {}
        self._tokens = count(1)

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
        content_type: str = JSON,
    ) -> Response:
        await asyncio.sleep(self._rng.randint(*_LATENCY_MILLISECONDS) / 1000)
        try:
            response = self._answer(method, path, query or {}, _decode(body) if body else {}, content_type)
        except ApiError as error:
            return refusal(error)
        finally:
            self._api.call = None
        # As on a network, the watch may bring the news of a write before its answer does.
        if method != "GET" and self._rng.random() < 0.5:
            await asyncio.sleep(0)
        return response

    def stream(self, path: str, query: Mapping[str, str]) -> AsyncGenerator[bytes, None]:
        target = self._target(path)
        return watch(self._api, target.table, target.selector(query), query)

    async def close(self) -> None:
        self._open_lists.clear()

    def _target(self, path: str) -> _Target:
        if match := _PATH.fullmatch(path):
            core, group, namespace, plural, name, subresource = match.groups("")
            if (table := self._api.tables.get((core or group, plural))) is not None:
                return _Target(table, namespace, unquote(name), subresource)
        raise NotFound(404, "NotFound", "the server could not find the requested resource")

    def _answer(
        self, method: str, path: str, query: Mapping[str, str], body: Json, content_type: str
    ) -> Response:
        if path == "/version":
            return Response(200, _VERSION)
        if "dryRun" in query or (method == "PATCH" and content_type != MERGE_PATCH):
            raise bad_request("dry runs, and patches other than merge patches, are not simulated")
        target = self._target(path)
        api, resource, key = self._api, target.table.resource, target.key
        api.call = Call(self._user, method, target.subresource)
        match method, bool(target.name), target.subresource:
            case "GET", False, _:
                return Response(200, self._page(target, query))
            case "GET", True, "" | "status":
                return Response(200, api.get(resource, key).encoded)
            case "POST", False, _:
                metadata = {**body.get("metadata", {}), "namespace": target.namespace}
                return Response(201, api.create(resource, {**body, "metadata": metadata}).encoded)
            case "PATCH", True, "" | "status":
                return Response(200, api.patch(resource, key, body, target.subresource).encoded)
            case "PUT", True, "" | "status":
                return Response(200, api.replace(resource, key, body, target.subresource).encoded)
            case "DELETE", True, "":
                last = api.delete(resource, key, body)
                return Response(200, _SUCCESS if last is None else last.encoded)
            case "POST", True, "binding":
                pods.bind(api, key, body["target"]["name"], body["metadata"].get("uid", ""))
                return Response(201, _SUCCESS)
            case "POST", True, "eviction":
                pods.evict(api, key, body.get("deleteOptions", {}))
                return Response(201, _SUCCESS)
        raise ApiError(405, "MethodNotAllowed", f"{method} {path} is not simulated")

    def _page(self, target: _Target, query: Mapping[str, str]) -> bytes:
        """All pages of a list show the moment of the first."""
        if token := query.get("continue"):
            revision, records = self._open_lists.pop(token, (-1, []))
            if revision < target.table.forgotten_through:
                raise Expired(410, "Expired", "the continue token is too old")
        else:
            revision = self._api.revision
            of_node = _OF_ONE_NODE.fullmatch(query.get("fieldSelector", ""))
            candidates = self._api.pods_by_node[of_node[1]] if of_node else target.table
            records = sorted(filter(target.selector(query), candidates), key=lambda record: record.key)
        metadata = {"resourceVersion": str(revision)}
        limit = int(query.get("limit", 0)) or len(records)
        if len(records) > limit:
            token = metadata["continue"] = str(next(self._tokens))
            self._open_lists[token] = revision, records[limit:]
            if len(self._open_lists) > _OPEN_LISTS:
                del self._open_lists[next(iter(self._open_lists))]
        items = b",".join(record.encoded for record in records[:limit])
        return b'{"metadata":%b,"items":[%b]}' % (msgspec.json.encode(metadata), items)
