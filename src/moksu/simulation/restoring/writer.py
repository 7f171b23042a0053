"""Stores objects with their age and status, which no client of an API server could."""

from typing import Any, TypeVar

from moksu.api.meta import Object
from moksu.api.model import Json, to_json
from moksu.api.resources import NAMESPACES, Resource, resource_of
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.storage import Record, key_of

T = TypeVar("T", bound=Object)

_UNKNOWN_AGE_SECONDS = 1800
_KEPT_METADATA = ("name", "namespace", "labels", "annotations", "generation", "creationTimestamp")


class Writer:
    def __init__(self, server: ApiServer) -> None:
        self.server = server
        self.long_ago = server.timestamp(-_UNKNOWN_AGE_SECONDS)
        """For the times that a handwritten object leaves out."""

    def copy(self, obj: Object) -> None:
        """Without owners and finalizers, whose controllers do not run here."""
        body = to_json(obj)
        self.put(resource_of(obj), body | {"metadata": plain_metadata(obj)})

    def put(self, resource: Resource[T], body: Json) -> Record[T]:
        key = key_of(body["metadata"])
        if resource.namespaced:
            self.ensure_namespace(body["metadata"]["namespace"])
        defaults = {"uid": f"{resource.kind}/{key}", "generation": 1, "creationTimestamp": self.long_ago}
        metadata = defaults | body["metadata"]
        if resource is NAMESPACES:
            metadata["labels"] = metadata.get("labels", {}) | {"kubernetes.io/metadata.name": key}
        stored = body | {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
        if conditions := body.get("status", {}).get("conditions"):
            stored["status"] = body["status"] | {"conditions": list(map(self._complete, conditions))}
        return self.server.store(resource, self.server.table(resource).get(key), stored)

    def ensure_namespace(self, name: str) -> None:
        if self.server.table(NAMESPACES).get(name) is None:
            self.put(NAMESPACES, {"metadata": {"name": name}})

    def _complete(self, condition: Json) -> Json:
        return {"reason": condition["type"], "message": "", "lastTransitionTime": self.long_ago} | condition


def plain_metadata(obj: Object) -> Json:
    written: dict[str, Any] = to_json(obj.metadata)
    return {key: written[key] for key in _KEPT_METADATA if key in written}
