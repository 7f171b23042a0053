"""Whatever can run out: pool and cluster limits, capacity reservations, and declared commitments.

Each is a `Limit` that every new node draws on. Usage is read from the claims and nodes themselves, never from a
pool's status, and a claim that has not launched is charged as the largest thing it may become.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from moksu.api import labels as keys
from moksu.api.errors import InputError
from moksu.api.quantity import NODES, Resources, format_amount, largest, parse_resources
from moksu.planning.caches import CacheKey
from moksu.planning.capacity.cluster_nodes import ClusterNodes
from moksu.planning.capacity.existing_node import ExistingNode, NodeState
from moksu.planning.capacity.scope import Scope
from moksu.planning.model.bits import Bits, Levels, indexes, lowest, members, to_array
from moksu.planning.model.commitments import apply_commitments, commitments_of
from moksu.planning.model.limits import CLUSTER_LIMIT, COMMITMENT, DOLLARS, POOL_LIMIT, RESERVATION, amount_of
from moksu.planning.snapshot import Snapshot

_ROUNDING = 1e-9


@dataclass(eq=False)
class Limit:
    rule: str
    resource: str
    limit: float
    used: float
    """What the existing nodes and claims use."""
    usage: NDArray[np.float64]
    """What one node of each offering uses."""

    @cached_property
    def by_offering(self) -> list[float]:
        return list(self.usage.tolist())

    @cached_property
    def peak(self) -> float:
        return float(self.usage.max(initial=0.0))

    def within(self, amount: float) -> Bits:
        """Returns the offerings that use no more than this. Those that use nothing pass even an overdrawn limit."""
        return self._negated.at_least(-max(amount, 0.0) - _ROUNDING)

    def format(self, amount: float) -> str:
        return f"${amount:.4g}" if self.resource == DOLLARS else format_amount(self.resource, round(amount))

    @cached_property
    def _negated(self) -> Levels:
        return Levels(-self.usage)


class LimitUsage:
    """Tracks what each limit has left, as a schedule's nodes come, grow and go."""

    def __init__(self, limits: Iterable[Limit]) -> None:
        self.left = {limit: limit.limit - limit.used for limit in limits}

    def affordable(self, offerings: Bits, instead_of: int = -1) -> Bits:
        for cap, left in self.left.items():
            if instead_of >= 0:
                left += cap.by_offering[instead_of]
            if left < cap.peak:
                offerings &= cap.within(left)
        return offerings

    def charge_most(self, offerings: Bits, sign: int = 1) -> None:
        """A claim is charged the most that any of its offerings could use of each limit."""
        if self.left and offerings:
            listed = indexes(offerings)
            for cap in self.left:
                self.left[cap] -= sign * float(cap.usage[listed].max())

    def move(self, old_offering: int, new_offering: int) -> None:
        """Either may be -1, for no node."""
        if old_offering != new_offering:
            for cap in self.left:
                usage = cap.by_offering
                self.left[cap] += (usage[old_offering] if old_offering >= 0 else 0) - (
                    usage[new_offering] if new_offering >= 0 else 0
                )


@dataclass(frozen=True, slots=True)
class CountedNode:
    """What one of the pools' nodes counts for."""

    index: int
    existing: ExistingNode
    pool: str
    capacity: Resources
    price: float
    labels: Mapping[str, str]

    @property
    def leaving(self) -> bool:
        return self.existing.state is NodeState.LEAVING


def limits_of(scope: Scope) -> list[Limit]:
    reader = _LimitReader(scope)
    return [*reader.pool_limits(), *reader.cluster_limits(), *reader.reservations(), *reader.commitments()]


_Size = tuple[Resources, float, Mapping[str, str]]

_COUNTED: CacheKey[WeakKeyDictionary[ClusterNodes, list[CountedNode]]] = CacheKey(WeakKeyDictionary)
_SIZES: CacheKey[WeakKeyDictionary[ExistingNode, tuple[object, _Size]]] = CacheKey(
    WeakKeyDictionary, whole_cluster=True
)
"""A size is kept with the instance types that it was read from. Successive snapshots share their unchanged nodes."""


def counted_nodes_of(scope: Scope) -> list[CountedNode]:
    known = scope.snapshot.caches[_COUNTED]
    if scope.cluster not in known:
        known[scope.cluster] = [
            CountedNode(
                index, existing, existing.labels.get(keys.NODE_POOL, ""), *_size_of(scope, index, existing)
            )
            for index, existing in enumerate(scope.cluster.nodes)
            if existing.claim or keys.NODE_POOL in existing.labels
        ]
    return known[scope.cluster]


def _size_of(scope: Scope, index: int, existing: ExistingNode) -> _Size:
    table, snapshot = scope.table, scope.snapshot
    if options := scope.options.get(index):
        types = {table.offerings[offering].instance_type: None for offering in members(options)}
        dearest = float(table.prices[indexes(options)].max())
        return (
            largest(instance_type.capacity for instance_type in types),
            dearest,
            table.offerings[lowest(options)].choice.labels,
        )
    types_now = snapshot.instance_types.get(existing.labels.get(keys.NODE_POOL, ""))
    known = snapshot.caches[_SIZES].get(existing)
    if known is None or known[0] is not types_now:
        known = snapshot.caches[_SIZES][existing] = (types_now, _launched_size(snapshot, existing))
    return known[1]


def _launched_size(snapshot: Snapshot, existing: ExistingNode) -> _Size:
    described = [obj for obj in (existing.claim, existing.node) if obj]
    listed = next(filter(None, map(snapshot.instance_type_of, described)), None)
    # A node reports a little less memory than its type is listed with, and its GPUs only once they register.
    capacity = largest([*(obj.capacity for obj in described), listed.capacity if listed else {}])
    price = next((known for known in map(snapshot.price_of, described) if known is not None), None)
    if price is None and listed:
        price = max((offering.price for offering in listed.offerings), default=0.0)
    return (
        capacity or (existing.claim.requests if existing.claim else existing.allocatable),
        price or 0.0,
        existing.labels,
    )


class _LimitReader:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._table = scope.table

    @cached_property
    def _counted(self) -> list[CountedNode]:
        return counted_nodes_of(self._scope)

    @cached_property
    def _staying_by_pool(self) -> dict[str, list[CountedNode]]:
        by_pool = defaultdict(list)
        for counted_node in self._counted:
            if not counted_node.leaving:
                by_pool[counted_node.pool].append(counted_node)
        return by_pool

    def pool_limits(self) -> Iterator[Limit]:
        """As in Karpenter, a node that is being deleted makes way for its successor, except in a static pool."""
        for name, pool in sorted(self._scope.snapshot.pools.items()):
            try:
                limits = parse_resources(pool.spec.limits)
            except InputError:
                limits = {NODES: 0}
            if not limits:
                continue
            counted = self._staying_by_pool[name]
            if pool.is_static:
                counted = [counted for counted in self._counted if counted.pool == name]
            for resource, limit in sorted(limits.items()):
                used = sum(amount_of(counted_node.capacity, resource) for counted_node in counted)
                usage = self._capacities(resource) * self._flags(self._table.of_pool(name))
                yield Limit(POOL_LIMIT, resource, limit, used, usage)

    def cluster_limits(self) -> Iterator[Limit]:
        """A node counts for as long as it exists, since it is billed that long."""
        planning = self._scope.settings.planning
        for resource, limit in planning.cluster_limits:
            used = sum(amount_of(counted.capacity, resource) for counted in self._counted)
            yield Limit(CLUSTER_LIMIT, resource, limit, used, self._capacities(resource))
        if planning.max_hourly_cost is not None:
            spent = sum(counted.price for counted in self._counted)
            yield Limit(CLUSTER_LIMIT, DOLLARS, planning.max_hourly_cost, spent, self._table.prices)

    def reservations(self) -> Iterator[Limit]:
        """The cloud's count leaves out launched nodes already."""
        for name, (offerings, remaining) in self._table.reservations.items():
            awaited = sum(1 for options in self._scope.options.values() if options & offerings)
            yield Limit(RESERVATION, name, remaining, awaited, self._flags(offerings))

    def commitments(self) -> Iterator[Limit]:
        commitments = commitments_of(self._scope.settings.planning)
        if not commitments:
            return
        staying = (counted for counted in self._counted if self._scope.present >> counted.index & 1)
        _, left = apply_commitments(commitments, ((counted.labels, counted.price) for counted in staying))
        for commitment, offerings in self._table.by_commitment.items():
            if commitment is not None:
                usage = self._flags(offerings) * (1.0 if commitment.instance_type else self._table.prices)
                yield Limit(COMMITMENT, "", left[commitment], 0, usage)

    def _flags(self, offerings: Bits) -> NDArray[np.float64]:
        return to_array(offerings, self._table.size).astype(np.float64)

    def _capacities(self, resource: str) -> NDArray[np.float64]:
        def compute() -> NDArray[np.float64]:
            amounts = [
                amount_of(offering.instance_type.capacity, resource) for offering in self._table.offerings
            ]
            return np.array(amounts, dtype=np.float64)

        return self._table.arrays.get(("capacity", resource), compute)
