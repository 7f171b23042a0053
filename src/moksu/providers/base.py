"""What moksu needs from a cloud.

A provider is found through the `moksu.providers` entry point, which names its declaration, or just an
async function from a ProviderContext to a CloudProvider. The process may be killed between any two calls, so
a provider keeps what it must remember in the cluster or the cloud.
"""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from moksu.api import labels
from moksu.api.errors import MoksuError
from moksu.api.nodeclaim import NodeClaim
from moksu.api.quantity import Resources, fits
from moksu.api.resources import NODE_OVERLAYS
from moksu.api.settings import Settings
from moksu.catalog.overlays import CAPACITY_APPLIED, PRICE_APPLIED, OverlayCache
from moksu.catalog.types import Catalog, Choice, InstanceType
from moksu.kube.cache import Cache
from moksu.kube.claim_deletion import disrupt_claim
from moksu.kube.client import Client
from moksu.kube.clock import Clock
from moksu.kube.events import EventRecorder


class CloudError(MoksuError):
    """A call failed and may be tried again. `reason` is one CamelCase word, for conditions and metrics."""

    def __init__(self, message: str, reason: str = "LaunchFailed") -> None:
        super().__init__(message)
        self.reason = reason


class InsufficientCapacity(CloudError):
    """Nothing that the claim allows can be had, and no instance was started.

    The offerings that failed already show as unavailable, so the next plan avoids them.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message, "InsufficientCapacityError")


class NodeClassNotReady(CloudError):
    def __init__(self, message: str) -> None:
        super().__init__(message, "NodeClassNotReady")


@dataclass(frozen=True, kw_only=True)
class Instance:
    provider_id: str
    claim_name: str = ""
    """The claim that it was launched for, as far as the cloud knows."""
    launched_at: float
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    """For the claim, such as the node class's hash."""
    capacity: Resources = field(default_factory=dict)
    allocatable: Resources = field(default_factory=dict)
    image_id: str = ""
    launch_pending: bool = False
    """A claim that has not recorded its instance yet may own this one, so garbage collection spares it."""


@dataclass(frozen=True)
class RepairPolicy:
    """A node whose condition has had this status for this long is replaced."""

    condition: str
    status: str
    toleration_seconds: float


@dataclass(frozen=True, kw_only=True)
class ProviderContext:
    client: Client
    cache: Cache
    """Synced before any method of the provider is called, though not yet when it is created."""
    clock: Clock
    events: EventRecorder
    settings: Settings
    catalog: Catalog | None = None
    """From `--catalog`."""
    may_write: Callable[[], bool] = lambda: True
    """Ask just before each call that changes the cloud."""
    offerings_changed: Callable[[], None] = lambda: None
    """Call when types, prices, availability or a class's readiness change, so that pods are planned again."""

    async def disrupt(self, claim: NodeClaim, reason: str, *, deadline: float = math.inf) -> bool:
        """Has the core drain and end the claim's node, whatever the budgets say. Safe to repeat.

        `reason` is a metric label in snake case. Pods still there at `deadline` are deleted.
        Returns False if the claim was being deleted already.
        """
        return await disrupt_claim(self.client, claim, reason, deadline)


class CloudProvider(Protocol):
    """Each `node_class` is of the kind that the provider declares."""

    name: str
    repair_policies: Sequence[RepairPolicy]

    async def run(self) -> None:
        """Background work while this process leads, or in a dry run, when it must write nothing."""

    def class_problem(self, node_class: Any) -> str | None:
        """Why the class cannot launch now, or None."""

    def instance_types(self, node_class: Any) -> tuple[InstanceType, ...]:
        """Without I/O. The same tuple until something changes. Sold-out offerings stay, as unavailable."""

    async def launch(self, claim: NodeClaim) -> Instance:
        """Idempotent: however often it is called, and across restarts, a claim gets one instance."""

    async def get(self, provider_id: str) -> Instance | None:
        """None only if the instance is certainly gone: a new one that is not visible yet raises CloudError."""

    async def list_instances(self) -> Sequence[Instance]:
        """All live instances of this cluster, or CloudError: never a part of them."""

    async def terminate(self, claim: NodeClaim) -> bool:
        """Ends the claim's instance, also one that it never recorded. True once none is left."""

    async def terminate_orphan(self, instance: Instance) -> None: ...

    def drift_reason(self, claim: NodeClaim) -> tuple[str, str] | None:
        """Without I/O: a reason such as `AMIDrift` and a message naming the difference, or None."""


ProviderFactory = Callable[[ProviderContext], Awaitable[CloudProvider]]


class ClaimTypes:
    """A claim's instance types as the planner saw them: with the prices and resources of NodeOverlays."""

    def __init__(self, cache: Cache, types_of: Callable[[Any], tuple[InstanceType, ...]]) -> None:
        self._cache = cache
        self._types_of = types_of
        self._overlays = OverlayCache()

    def of(self, claim: NodeClaim, node_class: Any) -> tuple[InstanceType, ...]:
        if claim.annotations.keys().isdisjoint((PRICE_APPLIED, CAPACITY_APPLIED)):
            return self._types_of(node_class)
        pools = self._cache.pools.frozen()
        by_pool = {
            name: self._types_of(own_class)
            for name, pool in pools.items()
            if (own_class := self._cache.node_classes.get(pool.node_class_name))
        }
        overlaid = self._overlays.apply(self._cache.store(NODE_OVERLAYS).values(), pools, by_pool)
        return overlaid.instance_types.get(claim.pool_name) or self._types_of(node_class)


def launch_choices(claim: NodeClaim, instance_types: Sequence[InstanceType]) -> list[Choice]:
    """The available offerings that meet the claim: reserved, then spot, then on-demand; cheapest first."""
    offered_keys = set[str]().union(*(instance_type.labels for instance_type in instance_types))
    wanted = [
        (labels.ALIASES.get(requirement.key, requirement.key), requirement)
        for requirement in claim.spec.requirements
        if labels.is_set_by_cloud(requirement.key) or requirement.key in offered_keys
    ]
    # A claim lists hundreds of types, whose thousands of offerings come in a few places.
    lists = [each for key, each in wanted if key == labels.INSTANCE_TYPE and each.operator == "In"]
    named = [frozenset(each.values) for each in lists]
    wanted = [(key, each) for key, each in wanted if each not in lists]
    verdicts: dict[tuple[object, ...], bool] = {}
    requests, choices = claim.requests, []
    for instance_type in instance_types:
        if all(instance_type.name in names for names in named) and fits(requests, instance_type.allocatable):
            type_labels = {**claim.labels, **instance_type.labels, labels.INSTANCE_TYPE: instance_type.name}
            by_type = tuple(each.admits(type_labels.get(key)) for key, each in wanted)
            for offering in instance_type.offerings:
                case = (by_type, offering.zone, offering.capacity_type, *offering.labels.items())
                if case not in verdicts:
                    node_labels = {**claim.labels, **instance_type.node_labels(offering)}
                    verdicts[case] = all(each.admits(node_labels.get(key)) for key, each in wanted)
                if offering.available and verdicts[case]:
                    choices.append(Choice(instance_type, offering))
    rank = {capacity_type: index for index, capacity_type in enumerate(labels.CAPACITY_TYPES)}
    return sorted(choices, key=lambda each: (rank.get(each.offering.capacity_type, len(rank)), each.price))
