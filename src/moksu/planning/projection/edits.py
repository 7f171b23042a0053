"""Copies of a snapshot with one thing changed, to plan on."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from msgspec import structs

from moksu.api.meta import Object
from moksu.api.nodepool import NodePool
from moksu.planning.snapshot import Snapshot

T = TypeVar("T", bound=Object)


def annotated(obj: T, changes: Mapping[str, str] | None = None, *, without: Collection[str] = ()) -> T:
    kept = {key: value for key, value in obj.annotations.items() if key not in without}
    return structs.replace(
        obj, metadata=structs.replace(obj.metadata, annotations={**kept, **(changes or {})})
    )


def with_disruption(pool: NodePool, **changes: Any) -> NodePool:
    disruption = structs.replace(pool.spec.disruption, **changes)
    return structs.replace(pool, spec=structs.replace(pool.spec, disruption=disruption))


def with_pools(snapshot: Snapshot, *pools: NodePool) -> Snapshot:
    return replace(snapshot, pools={**snapshot.pools, **{pool.name: pool for pool in pools}})
