"""What each pool can launch now: its class's instance types under the overlays, or why there are none."""

from dataclasses import dataclass

from moksu.api import resources
from moksu.api.meta import Object
from moksu.api.nodepool import NodePool
from moksu.api.validation import pool_problems
from moksu.catalog.overlays import Overlaid, OverlayCache
from moksu.catalog.types import InstanceType, are_relative
from moksu.kube.cache import Cache
from moksu.kube.conditions import READY
from moksu.providers.base import CloudProvider


@dataclass(frozen=True)
class ClassProblem:
    reason: str
    message: str


def failed_readiness(node_class: Object) -> ClassProblem | None:
    """A class whose Ready condition is False launches nothing, whoever set it."""
    ready = node_class.condition(READY)
    if ready is None or ready.status != "False":
        return None
    return ClassProblem(ready.reason, ready.message or "its Ready condition is False")


class PoolOfferings:
    """Needs no condition to be True, since a dry run cannot write them."""

    def __init__(self, cache: Cache, provider: CloudProvider) -> None:
        self._cache = cache
        self._provider = provider
        self._overlays = OverlayCache()
        self._validated: dict[str, str | None] = {}
        cache.pools.subscribe(self._forget)

    def overlaid(self) -> Overlaid:
        overlays = self._cache.store(resources.NODE_OVERLAYS).values()
        return self._overlays.apply(overlays, self._cache.pools.frozen(), self.by_pool())

    def prices_are_relative(self) -> bool:
        return are_relative(self.by_pool().values())

    def by_pool(self) -> dict[str, tuple[InstanceType, ...]]:
        """A pool whose class is unready keeps its types, since its nodes still have prices."""
        return {
            name: self._provider.instance_types(node_class)
            for name, pool in self._cache.pools.frozen().items()
            if (node_class := self._cache.node_classes.get(pool.node_class_name))
        }

    def problems(self) -> dict[str, str]:
        """By name, the pools that can launch nothing."""
        found = {}
        for pool in self._cache.pools.values():
            if invalid := self.validation_problem(pool):
                found[pool.name] = f"the pool is invalid: {invalid}"
            elif unready := self.class_problem(pool):
                found[pool.name] = unready.message
        return found

    def validation_problem(self, pool: NodePool) -> str | None:
        if pool.name not in self._validated:
            self._validated[pool.name] = pool.unreadable or "; ".join(pool_problems(pool)) or None
        return self._validated[pool.name]

    def class_problem(self, pool: NodePool) -> ClassProblem | None:
        name = f"{self._cache.class_kind.name} {pool.node_class_name}"
        node_class = self._cache.node_classes.get(pool.node_class_name)
        if node_class is None:
            return ClassProblem("NodeClassNotFound", f"{name} does not exist")
        if node_class.deleting:
            return ClassProblem("NodeClassTerminating", f"{name} is being deleted")
        refusal = failed_readiness(node_class)
        problem = self._provider.class_problem(node_class) or (refusal and refusal.message)
        if not problem:
            return None
        reason = refusal.reason if refusal else "NodeClassReadinessUnknown"
        return ClassProblem(reason, f"{name} is not ready: {problem}")

    def _forget(self, old: NodePool | None, new: NodePool | None) -> None:
        if old is not None:
            self._validated.pop(old.name, None)
