"""Tells the owners of objects that moksu could read only in part."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from prometheus_client import Gauge

from moksu.api.meta import Object
from moksu.api.pod import Pod
from moksu.api.resources import ALL, Resource
from moksu.controllers.context import Context
from moksu.kube.queue import WorkQueue
from moksu.kube.store import Index

UNREADABLE = Gauge("moksu_unreadable_objects", "Objects with a field that moksu cannot read.", ("kind",))

# The API server forgets an event after an hour.
_REPEAT_SECONDS = 1800.0
_GROUP = "unreadable"


async def run(context: Context) -> None:
    indexes: dict[str, Index[Any]] = {}

    async def report(kind: str) -> float | None:
        objects = indexes[kind].get(_GROUP)
        UNREADABLE.labels(kind).set(len(objects))
        for obj in objects:
            message = f"{kind} {obj.key} cannot be read in full: {obj.unreadable}. {_consequence(obj)}"
            context.events.warning(obj, "Unreadable", message, quiet_seconds=_REPEAT_SECONDS / 2)
        return _REPEAT_SECONDS if objects else None

    queue = WorkQueue("unreadable", report)
    for resource in ALL:
        store = context.cache.store(resource)
        indexes[resource.kind] = Index(store, lambda obj: _GROUP if obj.unreadable else None)
        queue.follow(store, partial(_kind_if_unreadable, resource), present=False)
        queue.add(resource.kind)
    await queue.run()


def _kind_if_unreadable(resource: Resource[Any], obj: Object) -> Iterable[str]:
    return (resource.kind,) if obj.unreadable else ()


def _consequence(obj: Object) -> str:
    if not isinstance(obj, Pod) or obj.is_daemon:
        return "moksu goes on without that field"
    return "Its node is kept" if obj.node_name else "No node is launched for it"
