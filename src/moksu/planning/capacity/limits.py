"""Whatever can run out: pool and cluster limits, capacity reservations, and declared commitments.

Each is an `Allowance` that every new node draws on. Usage is read from the claims and nodes themselves,
never from a pool's status, and a claim that has not launched is charged as the largest thing it may become.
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
from moksu.planning.capacity.cluster_nodes import Fleet
from moksu.planning.capacity.existing_node import Host, State
from moksu.planning.capacity.scope import Scope
from moksu.planning.model.bits import Bits, Levels, indexes, lowest, members, to_array
from moksu.planning.model.commitments import apply_commitments, commitments_of
from moksu.planning.model.limits import CLUSTER_LIMIT, COMMITMENT, DOLLARS, POOL_LIMIT, RESERVATION, amount_of
from moksu.planning.snapshot import Snapshot

_ROUNDING = 1e-9


@dataclass(eq=False)
class Allowance:
    rule: str
    resource: str
    limit: float
    used: float
    """By what exists already."""
    usage: NDArray[np.float64]
    """By row."""

    @cached_property
    def by_row(self) -> list[float]:
        return list(self.usage.tolist())

    @cached_property
    def peak(self) -> float:
        return float(self.usage.max(initial=0.0))

    def within(self, amount: float) -> Bits:
        """The rows that draw no more than this. Those that draw nothing pass even an overdrawn allowance."""
        return self._negated.at_least(-max(amount, 0.0) - _ROUNDING)

    def format(self, amount: float) -> str:
        return f"${amount:.4g}" if self.resource == DOLLARS else format_amount(self.resource, round(amount))

    @cached_property
    def _negated(self) -> Levels:
        return Levels(-self.usage)


class Ledger:
    """What each allowance has left, as a schedule's nodes come, grow and go."""

    def __init__(self, allowances: Iterable[Allowance]) -> None:
        self.left = {each: each.limit - each.used for each in allowances}

    def affordable(self, rows: Bits, instead_of: int = -1) -> Bits:
        for allowance, left in self.left.items():
            if instead_of >= 0:
                left += allowance.by_row[instead_of]
            if left < allowance.peak:
                rows &= allowance.within(left)
        return rows

    def charge_most(self, rows: Bits, sign: int = 1) -> None:
        """A claim costs each allowance the most that any of its rows could."""
        if self.left and rows:
            listed = indexes(rows)
            for allowance in self.left:
                self.left[allowance] -= sign * float(allowance.usage[listed].max())

    def move(self, old_row: int, new_row: int) -> None:
        """Either may be -1, for no node."""
        if old_row != new_row:
            for allowance in self.left:
                usage = allowance.by_row
                self.left[allowance] += (usage[old_row] if old_row >= 0 else 0) - (
                    usage[new_row] if new_row >= 0 else 0
                )


@dataclass(frozen=True, slots=True)
class Holding:
    """What one of the pools' nodes counts for."""

    index: int
    host: Host
    pool: str
    capacity: Resources
    price: float
    labels: Mapping[str, str]

    @property
    def leaving(self) -> bool:
        return self.host.state is State.LEAVING


def allowances_of(scope: Scope) -> list[Allowance]:
    book = _Book(scope)
    return [*book.pool_limits(), *book.cluster_limits(), *book.reservations(), *book.commitments()]


_Size = tuple[Resources, float, Mapping[str, str]]

_COUNTED: CacheKey[WeakKeyDictionary[Fleet, list[Holding]]] = CacheKey(WeakKeyDictionary)
_SIZES: CacheKey[WeakKeyDictionary[Host, tuple[object, _Size]]] = CacheKey(WeakKeyDictionary)
"""Each with the instance types that it was read from. Successive snapshots share their unchanged hosts."""


def holdings_of(scope: Scope) -> list[Holding]:
    known = scope.snapshot.caches[_COUNTED]
    if scope.fleet not in known:
        known[scope.fleet] = [
            Holding(index, host, host.labels.get(keys.NODE_POOL, ""), *_size_of(scope, index, host))
            for index, host in enumerate(scope.fleet.hosts)
            if host.claim or keys.NODE_POOL in host.labels
        ]
    return known[scope.fleet]


def _size_of(scope: Scope, index: int, host: Host) -> _Size:
    offerings, snapshot = scope.offerings, scope.snapshot
    if options := scope.options.get(index):
        types = {offerings.rows[row].instance_type: None for row in members(options)}
        dearest = float(offerings.prices[indexes(options)].max())
        return (
            largest(each.capacity for each in types),
            dearest,
            offerings.rows[lowest(options)].choice.labels,
        )
    types_now = snapshot.instance_types.get(host.labels.get(keys.NODE_POOL, ""))
    known = snapshot.caches[_SIZES].get(host)
    if known is None or known[0] is not types_now:
        known = snapshot.caches[_SIZES][host] = (types_now, _launched_size(snapshot, host))
    return known[1]


def _launched_size(snapshot: Snapshot, host: Host) -> _Size:
    described = [each for each in (host.claim, host.node) if each]
    listed = next(filter(None, map(snapshot.instance_type_of, described)), None)
    # A node reports a little less memory than its type is listed with, and its GPUs only once they register.
    capacity = largest([*(each.capacity for each in described), listed.capacity if listed else {}])
    price = next((each for each in map(snapshot.price_of, described) if each is not None), None)
    if price is None and listed:
        price = max((each.price for each in listed.offerings), default=0.0)
    return capacity or (host.claim.requests if host.claim else host.allocatable), price or 0.0, host.labels


class _Book:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._offerings = scope.offerings

    @cached_property
    def _holdings(self) -> list[Holding]:
        return holdings_of(self._scope)

    @cached_property
    def _staying_by_pool(self) -> dict[str, list[Holding]]:
        by_pool = defaultdict(list)
        for holding in self._holdings:
            if not holding.leaving:
                by_pool[holding.pool].append(holding)
        return by_pool

    def pool_limits(self) -> Iterator[Allowance]:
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
                counted = [each for each in self._holdings if each.pool == name]
            for resource, limit in sorted(limits.items()):
                used = sum(amount_of(each.capacity, resource) for each in counted)
                usage = self._capacities(resource) * self._flags(self._offerings.of_pool(name))
                yield Allowance(POOL_LIMIT, resource, limit, used, usage)

    def cluster_limits(self) -> Iterator[Allowance]:
        """A node counts for as long as it exists, since it is billed that long."""
        planning = self._scope.settings.planning
        for resource, limit in planning.cluster_limits:
            used = sum(amount_of(each.capacity, resource) for each in self._holdings)
            yield Allowance(CLUSTER_LIMIT, resource, limit, used, self._capacities(resource))
        if planning.max_hourly_cost is not None:
            spent = sum(each.price for each in self._holdings)
            yield Allowance(CLUSTER_LIMIT, DOLLARS, planning.max_hourly_cost, spent, self._offerings.prices)

    def reservations(self) -> Iterator[Allowance]:
        """The cloud's count leaves out launched nodes already."""
        for name, (rows, remaining) in self._offerings.reservations.items():
            awaited = sum(1 for options in self._scope.options.values() if options & rows)
            yield Allowance(RESERVATION, name, remaining, awaited, self._flags(rows))

    def commitments(self) -> Iterator[Allowance]:
        commitments = commitments_of(self._scope.settings.planning)
        if not commitments:
            return
        staying = (each for each in self._holdings if self._scope.present >> each.index & 1)
        _, left = apply_commitments(commitments, ((each.labels, each.price) for each in staying))
        for commitment, rows in self._offerings.by_commitment.items():
            if commitment is not None:
                usage = self._flags(rows) * (1.0 if commitment.instance_type else self._offerings.prices)
                yield Allowance(COMMITMENT, "", left[commitment], 0, usage)

    def _flags(self, rows: Bits) -> NDArray[np.float64]:
        return to_array(rows, self._offerings.size).astype(np.float64)

    def _capacities(self, resource: str) -> NDArray[np.float64]:
        def compute() -> NDArray[np.float64]:
            amounts = [amount_of(row.instance_type.capacity, resource) for row in self._offerings.rows]
            return np.array(amounts, dtype=np.float64)

        return self._offerings.arrays.get(("capacity", resource), compute)
