"""Everything that the pools could launch, one row for each pool, type, zone and capacity type.

Rows are sorted by cost, so the lowest bit of any set of rows is its cheapest. Unavailable offerings
have rows too, because a NodeClaim must be right even if one of them comes back.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from moksu.api import labels as keys
from moksu.api.core import Taint
from moksu.api.nodepool import NodePool
from moksu.api.settings import Settings
from moksu.catalog.types import Choice, InstanceType, Offering
from moksu.planning.caches import CacheKey, Memo, RecentMemo
from moksu.planning.model.bits import Bits, from_flags
from moksu.planning.model.commitments import COMMITTED_SHARE, Commitment, commitments_of
from moksu.planning.model.label_index import NAME_FIELD, UNNAMED, Sites
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.model.pool_rules import Asked, PoolRules, pool_rules
from moksu.planning.snapshot import Snapshot

_LAUNCH_ORDER = {capacity_type: rank for rank, capacity_type in enumerate(keys.CAPACITY_TYPES)}


@dataclass(slots=True, eq=False)
class Row:
    pool: PoolRules
    instance_type: InstanceType
    offering: Offering
    custom: Mapping[str, str]
    """The values of the labels that the pool leaves open."""
    labels: Mapping[str, str]
    """Those that do not come from the instance type. Rows share them."""
    cost: float
    """What choosing the row adds to the bill: its price, unless that is already paid for."""
    commitment: Commitment | None = None

    @property
    def choice(self) -> Choice:
        return Choice(self.instance_type, self.offering)


class Offerings(Sites):
    def __init__(self, pools: Sequence[PoolRules], asked: Asked, commitments: Sequence[Commitment]) -> None:
        rows = [row for pool in pools for row in _rows_of(pool, asked)]
        rows += [
            _committed(row, each) for each in commitments for row in rows if each.covers(row.choice.labels)
        ]
        rows.sort(key=_preference)
        super().__init__(len(rows))
        self.pools = {pool.name: pool for pool in pools}
        self.rows = rows
        self.cost: NDArray[np.float64] = np.array([row.cost for row in rows], dtype=np.float64)
        self._choices: dict[int, Choice] = {}
        self.arrays: Memo[NDArray[np.float64]] = Memo(64)
        self.available = from_flags(row.offering.available and row.offering.remaining != 0 for row in rows)

    def of_pool(self, name: str) -> Bits:
        return self.having(keys.NODE_POOL, name)

    @cached_property
    def by_commitment(self) -> dict[Commitment | None, Bits]:
        present = dict.fromkeys(row.commitment for row in self.rows)
        return {each: from_flags(row.commitment is each for row in self.rows) for each in present}

    @cached_property
    def reservations(self) -> dict[str, tuple[Bits, int]]:
        """The rows of each reservation, which pools may share, and how many more it can launch."""
        found: dict[str, tuple[Bits, int]] = {}
        for index, row in enumerate(self.rows):
            if (remaining := row.offering.remaining) is not None:
                place = f"{row.instance_type.name} {row.offering.zone} {row.offering.capacity_type}"
                name = row.offering.labels.get(keys.RESERVATION_ID, place)
                rows, fewest = found.get(name, (0, remaining))
                found[name] = (rows | 1 << index, min(fewest, remaining))
        return found

    @cached_property
    def type_numbers(self) -> NDArray[np.intp]:
        """By row. Rows of one instance type share a number."""
        numbers: dict[InstanceType, int] = {}
        return np.array([numbers.setdefault(row.instance_type, len(numbers)) for row in self.rows], np.intp)

    def choice(self, row: int) -> Choice:
        """One object for every claim that lists it."""
        if row not in self._choices:
            self._choices[row] = self.rows[row].choice
        return self._choices[row]

    @cached_property
    def prices(self) -> NDArray[np.float64]:
        return np.array([row.offering.price for row in self.rows], dtype=np.float64)

    def _read_label(self, key: str) -> Sequence[str | None]:
        if key in (keys.HOSTNAME, NAME_FIELD):
            return [UNNAMED] * self.size
        key = canonical_key(key)
        if key == keys.INSTANCE_TYPE:
            return [row.instance_type.name for row in self.rows]
        default = "linux" if key == keys.OS else None
        return [
            row.labels[key] if key in row.labels else row.instance_type.labels.get(key, default)
            for row in self.rows
        ]

    def _read_taints(self) -> Iterable[tuple[tuple[Taint, ...], Bits]]:
        return [(pool.taints, self.of_pool(name)) for name, pool in self.pools.items()]


_TABLES = CacheKey(lambda: Memo[Offerings](4))


def offerings_of(snapshot: Snapshot, settings: Settings, asked: Asked) -> Offerings:
    """`asked` holds the labels that pods mention, which decides how many variants a pool's rows need."""
    pools = [rules_of_pool(pool, snapshot) for _, pool in sorted(snapshot.pools.items())]
    open_keys = sorted({key for pool in pools for key in pool.open_labels if key in asked})
    relevant = {key: asked[key] for key in open_keys}
    commitments = commitments_of(settings.planning)
    key = (tuple(map(id, pools)), tuple(relevant.items()), commitments)
    return snapshot.caches[_TABLES].get(
        key, lambda: Offerings(pools, relevant, commitments), keep_alive=pools
    )


_POOL_RULES = CacheKey(RecentMemo[PoolRules])


def rules_of_pool(pool: NodePool, snapshot: Snapshot) -> PoolRules:
    """The same object for as long as the template and the types stay, whatever happens to the status."""
    types = snapshot.instance_types.get(pool.name, ())
    key = (msgspec.json.encode(pool.spec.template), id(types))
    return snapshot.caches[_POOL_RULES].get(pool.name, key, lambda: pool_rules(pool, types), keep_alive=types)


def _rows_of(pool: PoolRules, asked: Asked) -> Iterable[Row]:
    for custom in pool.variants(asked):
        shared: dict[object, Mapping[str, str]] = {}
        for instance_type, offering in pool.allowed:
            place = (offering.zone, offering.capacity_type, *offering.labels.items())
            if place not in shared:
                own = {keys.ZONE: offering.zone, keys.CAPACITY_TYPE: offering.capacity_type}
                shared[place] = {**pool.labels, **custom, **offering.labels, **own}
            yield Row(pool, instance_type, offering, custom, shared[place], offering.price)


def _committed(row: Row, commitment: Commitment) -> Row:
    cost = row.cost * COMMITTED_SHARE * commitment.breadth
    return Row(row.pool, row.instance_type, row.offering, row.custom, row.labels, cost, commitment)


def _preference(row: Row) -> tuple[float, int, int, int, str, str]:
    """At one price: the capacity type that a launch tries first, then the roomier type."""
    room = row.instance_type.allocatable
    rank = _LAUNCH_ORDER.get(row.offering.capacity_type, len(_LAUNCH_ORDER))
    return (
        row.cost,
        rank,
        -room.get("cpu", 0),
        -room.get("memory", 0),
        row.instance_type.name,
        row.offering.zone,
    )
