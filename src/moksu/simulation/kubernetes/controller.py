"""What the stand-in controllers share: a queue of keys, and the making and finding of owned objects."""

import asyncio
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import msgspec

from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.pod import Pod
from moksu.api.resources import PODS, Resource
from moksu.api.workloads import Workload
from moksu.kube.errors import Forbidden
from moksu.simulation.apiserver.server import NAME_ALPHABET, ApiServer
from moksu.simulation.apiserver.storage import Groups, Record, Table

T = TypeVar("T", bound=Object)
W = TypeVar("W", bound=Workload)

REVISION_LABEL = "controller-revision-hash"

_REACTION_SECONDS = 0.01
_REFUSED_RETRY_SECONDS = 60.0


class Controller(ABC):
    """Reacts a moment after a change, as a real one does, so that others can see the state in between."""

    def __init__(self, server: ApiServer) -> None:
        self.server = server
        self._loop = asyncio.get_running_loop()
        self._due: dict[str, None] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}

    @abstractmethod
    def reconcile(self, key: str) -> None: ...

    def add(self, key: str) -> None:
        if not self._due:
            self._loop.call_later(_REACTION_SECONDS, self._drain)
        self._due[key] = None

    def add_at(self, key: str, moment: float) -> None:
        """Replaces the key's earlier appointment."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        self._timers[key] = self._loop.call_later(moment - self.server.clock.now(), self._wake, key)

    def follow(
        self, table: Table[T], keys_of: Callable[[Record[T]], Iterable[str]] = lambda record: (record.key,)
    ) -> None:
        def changed(old: Record[T] | None, new: Record[T] | None) -> None:
            for record in (old, new):
                if record is not None:
                    for key in keys_of(record):
                        self.add(key)

        table.listen(changed)

    def _wake(self, key: str) -> None:
        del self._timers[key]
        self.add(key)

    def _drain(self) -> None:
        due, self._due = self._due, {}
        for key in due:
            try:
                self.reconcile(key)
            except Forbidden:
                self.add_at(key, self.server.clock.now() + _REFUSED_RETRY_SECONDS)


class WorkloadController(Controller, Generic[W, T]):
    """Keeps the objects that one kind of workload controls."""

    def __init__(self, server: ApiServer, resource: Resource[W], children: Resource[T]) -> None:
        super().__init__(server)
        self.workloads = server.table(resource)
        self._children = Groups(server.table(children), self._controller_uid)
        self.follow(self.workloads)
        server.table(children).listen(self._child_changed)

    @abstractmethod
    def sync(self, owner: Record[W], children: list[Record[T]]) -> Json:
        """Takes one step towards the spec, and returns the status as it was before the step."""

    def reconcile(self, key: str) -> None:
        owner = self.workloads.get(key)
        if owner is not None and not owner.view.deleting:
            status = self.sync(owner, self._children[owner.uid])
            status["observedGeneration"] = owner.metadata["generation"]
            if not status.items() <= owner.status.items():
                self.server.patch(owner.resource, key, {"status": status}, "status")

    def create_pod(
        self, owner: Record[W], *, name: str = "", labels: Json | None = None, **spec: Any
    ) -> None:
        template = owner.spec["template"]
        given = template.get("metadata", {})
        metadata = {
            "name": name,
            "generateName": f"{owner.metadata['name']}-",
            "namespace": owner.metadata["namespace"],
            "labels": {**given.get("labels", {}), **(labels or {})},
            "annotations": given.get("annotations", {}),
            "ownerReferences": [controller_reference(owner)],
        }
        self.server.create(PODS, {"metadata": metadata, "spec": template["spec"] | spec})

    def count_available(self, owner: Record[W], pods: Iterable[Pod]) -> int:
        ready = [pod for pod in pods if pod.ready]
        wait = owner.view.spec.min_ready_seconds
        if not wait:
            return len(ready)
        moments = [pod.ready_changed.timestamp() + wait for pod in ready if pod.ready_changed]
        later = [moment for moment in moments if moment > self.server.clock.now()]
        if later:
            self.add_at(owner.key, min(later))
        return len(ready) - len(later)

    def _controller_uid(self, child: Record[T]) -> str | None:
        owner = controller_of(child)
        return owner["uid"] if owner and owner["kind"] == self.workloads.resource.kind else None

    def _child_changed(self, old: Record[T] | None, new: Record[T] | None) -> None:
        for child in (old, new):
            if child and (owner := controller_of(child)) and owner["kind"] == self.workloads.resource.kind:
                self.add(f"{child.metadata['namespace']}/{owner['name']}")


def controller_of(record: Record[Any]) -> Json | None:
    owners: Iterable[Json] = record.metadata.get("ownerReferences", ())
    for owner in owners:
        if owner.get("controller"):
            return owner
    return None


def controller_reference(owner: Record[Any]) -> Json:
    identity = {"apiVersion": owner.resource.api_version, "kind": owner.resource.kind}
    return identity | {
        "name": owner.metadata["name"],
        "uid": owner.uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


def template_hash(owner: Record[Any]) -> str:
    digest = hashlib.blake2b(
        msgspec.json.encode(owner.spec["template"], order="sorted"), digest_size=10
    ).digest()
    return "".join(NAME_ALPHABET[byte % len(NAME_ALPHABET)] for byte in digest)


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    """A count, or a percentage of `total`."""
    if isinstance(amount, int):
        return amount
    share = int(amount.removesuffix("%")) * total / 100
    return math.ceil(share) if round_up else math.floor(share)
