"""The API server's verbs, on plain dicts. Each takes effect at once, or raises what a client would."""

import random
import uuid
from typing import Any, NamedTuple, TypeVar

from moksu.api import resources
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.resources import (
    EVENTS,
    LIMIT_RANGES,
    NAMESPACES,
    NODES,
    POD_TEMPLATES,
    PODS,
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    Resource,
    untyped,
)
from moksu.api.timestamps import format_timestamp, parse_timestamp
from moksu.kube.clock import Clock
from moksu.kube.errors import Conflict, Forbidden
from moksu.simulation.apiserver import admission
from moksu.simulation.apiserver.refusals import bad_request, conflict, not_found
from moksu.simulation.apiserver.storage import Groups, Record, StoredChange, Table, key_of, merge

T = TypeVar("T", bound=Object)

NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"

_UNTYPED = (
    untyped("v1", "Secret", "secrets", namespaced=True),
    untyped("v1", "ServiceAccount", "serviceaccounts", namespaced=True),
)
_SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease")
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_SERVER_METADATA = (
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
)
_MAX_NAME_PREFIX = 58


class Call(NamedTuple):
    user: str
    method: str
    subresource: str


class ApiServer:
    def __init__(self, clock: Clock, rng: random.Random, *, events_kept: int = 20_000) -> None:
        self.clock = clock
        self.revision = 0
        self.call: Call | None = None
        """For listeners: the request behind the current write. None if Kubernetes or the scenario made it."""
        self.tables: dict[tuple[str, str], Table[Any]] = {
            (resource.api_version, resource.plural): Table(resource)
            for resource in (*resources.ALL, *_UNTYPED)
        }
        self.pods_by_node = Groups(self.table(PODS), lambda pod: pod.spec.get("nodeName", ""))
        """As the watch cache's index, so that listing one node's pods does not read them all."""
        self._rng = rng
        self._events_kept = events_kept
        for name in _SYSTEM_NAMESPACES:
            self.create(NAMESPACES, {"metadata": {"name": name}})
        for name, value in _SYSTEM_PRIORITIES.items():
            self.create(PRIORITY_CLASSES, {"metadata": {"name": name}, "value": value})

    def serve(self, resource: Resource[Any]) -> None:
        """As if its CRD had been installed."""
        self.tables.setdefault((resource.api_version, resource.plural), Table(resource))

    def table(self, resource: Resource[T]) -> Table[T]:
        return self.tables[resource.api_version, resource.plural]

    def table_of_kind(self, api_version: str, kind: str) -> Table[Any] | None:
        if resource := resources.resource_for(api_version, kind):
            return self.tables.get((resource.api_version, resource.plural))
        return next((self.table(each) for each in _UNTYPED if each.kind == kind), None)

    def timestamp(self, delay: float = 0) -> str:
        return format_timestamp(self.clock.now() + delay)

    def get(self, resource: Resource[T], key: str) -> Record[T]:
        record = self.table(resource).get(key)
        if record is None:
            raise not_found(resource, key)
        return record

    def create(self, resource: Resource[T], manifest: Json) -> Record[T]:
        metadata = self._new_metadata(resource, manifest.get("metadata", {}))
        body = {**manifest, "apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata}
        if resource.kind == NODES.kind:
            body = admission.new_node(body)
        elif resource.kind == PODS.kind:
            body = admission.new_pod(body, self._pod_spec(metadata["namespace"], body["spec"]))
        else:
            body.pop("status", None)
        body = admission.admit(resource, None, body)
        table = self.table(resource)
        if table.get(key_of(metadata)):
            raise Conflict(409, "AlreadyExists", f'{resource.plural} "{metadata["name"]}" already exists')
        if resource.kind == EVENTS.kind and len(table) >= self._events_kept:
            self._remove(next(iter(table)))
        return self.store(resource, None, body)

    def patch(self, resource: Resource[T], key: str, patch: Json, subresource: str = "") -> Record[T]:
        return self.replace(resource, key, merge(self.get(resource, key).json, patch), subresource)

    def replace(self, resource: Resource[T], key: str, manifest: Json, subresource: str = "") -> Record[T]:
        old = self.get(resource, key)
        asked = manifest.get("metadata", {})
        self._check_preconditions(old, asked)
        if asked.get("name") != old.metadata["name"]:
            raise bad_request("the name in the body does not match the name in the URL")
        metadata = {name: value for name, value in asked.items() if name not in _SERVER_METADATA}
        metadata |= {name: old.metadata[name] for name in _SERVER_METADATA if name in old.metadata}
        if subresource == "status":
            # Pods and nodes take metadata along with their status.
            body = {**old.json, "metadata": old.metadata if resource.group else metadata}
            status = manifest.get("status")
        else:
            body = {
                **manifest,
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "metadata": metadata,
            }
            status = old.json.get("status")
        body.pop("status", None)
        body = admission.admit(resource, old.json, body if status is None else {**body, "status": status})
        if body == old.json:
            return old
        wanted = "template" if resource.kind == POD_TEMPLATES.kind else "spec"
        if "generation" in old.metadata and body.get(wanted) != old.json.get(wanted):
            body["metadata"]["generation"] += 1
        if old.metadata.get("deletionGracePeriodSeconds") == 0 and "finalizers" not in body["metadata"]:
            self._remove(old)
            return Record(resource, body)
        return self.store(resource, old, body)

    def delete(self, resource: Resource[T], key: str, options: Json | None = None) -> Record[T] | None:
        """Returns the object's last state, or None where a real server answers with a bare status."""
        options = options or {}
        if options.get("propagationPolicy", "Background") != "Background":
            raise bad_request("only background deletion is simulated")
        record = self.get(resource, key)
        self._check_preconditions(record, options.get("preconditions", {}))
        is_pod, finalizers = resource.kind == PODS.kind, record.metadata.get("finalizers")
        grace = _grace_seconds(record, options.get("gracePeriodSeconds")) if is_pod else 0
        if is_pod or finalizers:
            record = self._mark_deleted(record, grace)
        if grace or finalizers:
            return record
        self._remove(record)
        return Record(resource, self.stamped(record.json)) if is_pod else None

    def store(self, resource: Resource[T], old: Record[T] | None, body: Json) -> Record[T]:
        """Writes without admission."""
        self.revision += 1
        record = Record(resource, self.stamped(body))
        self.table(resource).commit(StoredChange(self.revision, old, record))
        return record

    def stamped(self, body: Json, revision: int | None = None) -> Json:
        return {**body, "metadata": {**body["metadata"], "resourceVersion": str(revision or self.revision)}}

    def compact(self) -> None:
        """Forgets all history, so that a watch which is behind must list again."""
        for table in self.tables.values():
            table.compact(self.revision)

    def _remove(self, record: Record[Any]) -> None:
        self.revision += 1
        self.table(record.resource).commit(StoredChange(self.revision, record, None))

    def _mark_deleted(self, record: Record[T], grace: int) -> Record[T]:
        """A second deletion can only bring the deadline forward."""
        metadata = dict(record.metadata)
        earlier = metadata.get("deletionGracePeriodSeconds")
        if earlier is None:
            metadata["deletionTimestamp"] = self.timestamp(grace)
            if "generation" in metadata:
                metadata["generation"] += 1
        elif grace < earlier:
            deadline = parse_timestamp(metadata["deletionTimestamp"]) - earlier + grace
            metadata["deletionTimestamp"] = format_timestamp(max(deadline, self.clock.now()))
        else:
            return record
        metadata["deletionGracePeriodSeconds"] = grace
        return self.store(record.resource, record, {**record.json, "metadata": metadata})

    def _check_preconditions(self, record: Record[Any], wanted: Json) -> None:
        for name in ("resourceVersion", "uid"):
            if wanted.get(name) and wanted[name] != record.metadata[name]:
                raise conflict(
                    record.resource, record.key, f"the object has been modified: its {name} differs"
                )

    def _new_metadata(self, resource: Resource[Any], asked: Json) -> Json:
        metadata = {name: value for name, value in asked.items() if name not in _SERVER_METADATA}
        metadata["name"] = asked.get("name", "")
        if not metadata["name"] and asked.get("generateName"):
            suffix = "".join(self._rng.choices(NAME_ALPHABET, k=5))
            metadata["name"] = asked["generateName"][:_MAX_NAME_PREFIX] + suffix
        if resource.namespaced:
            metadata["namespace"] = self.get(NAMESPACES, asked.get("namespace") or "default").key
        if resource.kind == NAMESPACES.kind:
            metadata["labels"] = {**asked.get("labels", {}), "kubernetes.io/metadata.name": metadata["name"]}
        if resource.kind in (PODS.kind, POD_TEMPLATES.kind) or (resource.group and resource.kind != "Lease"):
            metadata["generation"] = 1
        metadata["uid"] = str(uuid.UUID(int=self._rng.getrandbits(128), version=4))
        metadata["creationTimestamp"] = self.timestamp()
        return metadata

    def _pod_spec(self, namespace: str, spec: Json) -> Json:
        for each in self.table(LIMIT_RANGES):
            if each.view.namespace == namespace:
                spec = admission.with_default_requests(spec, each.view)
        if runtime := self.table(RUNTIME_CLASSES).get(spec.get("runtimeClassName", "")):
            spec = admission.with_runtime(spec, runtime.json)
        return {**spec, "priority": self._priority(spec.get("priorityClassName"))}

    def _priority(self, class_name: str | None) -> int:
        classes = self.table(PRIORITY_CLASSES)
        if not class_name:
            return next((each.view.value for each in classes if each.view.global_default), 0)
        if found := classes.get(class_name):
            return found.view.value
        raise Forbidden(403, "Forbidden", f"no PriorityClass with name {class_name} was found")


def _grace_seconds(pod: Record[Any], asked: int | None) -> int:
    """No kubelet has to be waited for if the pod never started or has ended."""
    if not pod.spec.get("nodeName") or pod.status.get("phase") in ("Succeeded", "Failed"):
        return 0
    own: int = pod.spec["terminationGracePeriodSeconds"]
    return int(pod.metadata.get("deletionGracePeriodSeconds", own)) if asked is None else asked
