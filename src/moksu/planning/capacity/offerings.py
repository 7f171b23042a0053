"""Everything that the pools could launch: one offering for each pool, type, zone and capacity type.

The table is sorted by cost, so the lowest bit of any set of offerings is its cheapest. It lists unavailable
offerings too, because a NodeClaim must be right even if one of them comes back.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from moksu.api import labels as keys
from moksu.api.core import Taint
from moksu.api.meta import Object
from moksu.api.nodepool import NodePool
from moksu.api.quantity import CPU, MEMORY
from moksu.api.settings import Settings
from moksu.catalog.scores import Scoring, is_last_resort, is_on_request, scoring_of
from moksu.catalog.types import Choice, InstanceType, Offering
from moksu.planning.caches import CacheKey, Memo, RecentMemo
from moksu.planning.capacity.spot_fallbacks import likely_scores
from moksu.planning.model.bits import Bits, from_flags
from moksu.planning.model.commitments import COMMITTED_SHARE, Commitment, commitments_of
from moksu.planning.model.label_index import NAME_FIELD, UNNAMED, LabelIndex
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.model.open_labels import Combination, LabelDemands
from moksu.planning.model.pool_rules import PoolRules, pool_rules
from moksu.planning.snapshot import Snapshot

_LAUNCH_ORDER = {capacity_type: rank for rank, capacity_type in enumerate(keys.CAPACITY_TYPES)}
# A pool that allows both gets spot, as with Karpenter, however dear a type's fallbacks are.
_SPOT_FIRST = 0.99


@dataclass(slots=True, eq=False)
class PoolOffering:
    pool: PoolRules
    instance_type: InstanceType
    offering: Offering
    custom: Mapping[str, str]
    """The values of the labels that the pool leaves open."""
    labels: Mapping[str, str]
    """The labels that do not come from the instance type. Offerings share one mapping."""
    cost: float
    """What choosing the offering adds to the plan: its score, unless it is already paid for."""
    commitment: Commitment | None = None
    fallback_cost: float = 0.0
    """The part of `cost` that stands for a spot launch landing on a dearer type."""

    @property
    def choice(self) -> Choice:
        return Choice(self.instance_type, self.offering)


class OfferingTable(LabelIndex):
    def __init__(
        self,
        pools: Sequence[PoolRules],
        scorings: Sequence[Scoring],
        asked: Mapping[str, Sequence[Combination]],
        commitments: Sequence[Commitment],
        *,
        count_fallbacks: bool,
    ) -> None:
        offerings = [
            offering
            for pool, scoring in zip(pools, scorings, strict=True)
            for offering in _offerings_of(pool, scoring, asked[pool.name])
        ]
        if count_fallbacks:
            _count_spot_fallbacks(offerings)
        offerings += [
            _committed(offering, commitment)
            for commitment in commitments
            for offering in offerings
            if commitment.covers(offering.choice.labels)
        ]
        offerings.sort(key=_preference)
        super().__init__(len(offerings))
        self.pools = {pool.name: pool for pool in pools}
        self.offerings = offerings
        self.cost: NDArray[np.float64] = np.array([offering.cost for offering in offerings], dtype=np.float64)
        self._choices: dict[int, Choice] = {}
        self.arrays: Memo[NDArray[np.float64]] = Memo(64)
        self.available = from_flags(
            offering.offering.available and offering.offering.remaining != 0 for offering in offerings
        )

    def of_pool(self, name: str) -> Bits:
        return self.having(keys.NODE_POOL, name)

    @cached_property
    def by_commitment(self) -> dict[Commitment | None, Bits]:
        present = dict.fromkeys(offering.commitment for offering in self.offerings)
        return {
            commitment: from_flags(offering.commitment is commitment for offering in self.offerings)
            for commitment in present
        }

    @cached_property
    def reservations(self) -> dict[str, tuple[Bits, int]]:
        """The offerings of each reservation, which pools may share, and how many more it can launch."""
        found: dict[str, tuple[Bits, int]] = {}
        for index, offering in enumerate(self.offerings):
            if (remaining := offering.offering.remaining) is not None:
                place = f"{offering.instance_type.name} {offering.offering.zone} {offering.offering.capacity_type}"
                name = offering.offering.reservation_id or place
                offerings, fewest = found.get(name, (0, remaining))
                found[name] = (offerings | 1 << index, min(fewest, remaining))
        return found

    @cached_property
    def last_resort(self) -> Bits:
        """Metal and accelerated offerings, unless they are paid for anyway or a pool's `minValues` may need them."""
        types = {
            listed
            for listed in {offering.instance_type for offering in self.offerings}
            if is_last_resort(listed)
        }
        pools = {
            name
            for name, pool in self.pools.items()
            if not any(wanted.min_values for wanted in pool.requirements)
        }
        return from_flags(
            offering.instance_type in types
            and offering.pool.name in pools
            and offering.commitment is None
            and offering.offering.capacity_type != keys.RESERVED
            for offering in self.offerings
        )

    @cached_property
    def memory_beyond_twins(self) -> NDArray[np.int64]:
        """How much more memory has been learnt for each than for some other type of its size in its pool."""
        learnt = np.array(
            [offering.instance_type.learnt_memory for offering in self.offerings], dtype=np.int64
        )
        if not learnt.any():
            return learnt
        sizes = [
            (offering.pool.name, *map(offering.instance_type.capacity.get, (CPU, MEMORY)))
            for offering in self.offerings
        ]
        least: dict[object, int] = {}
        for size, amount in zip(sizes, learnt.tolist(), strict=True):
            least[size] = min(amount, least.get(size, amount))
        return learnt - np.array([least[size] for size in sizes], dtype=np.int64)

    @cached_property
    def on_request(self) -> Bits:
        return from_flags(is_on_request(offering.offering) for offering in self.offerings)

    @cached_property
    def types(self) -> list[InstanceType]:
        return list(dict.fromkeys(offering.instance_type for offering in self.offerings))

    @cached_property
    def type_numbers(self) -> NDArray[np.intp]:
        """The position of each offering's instance type in `types`."""
        numbers = {instance_type: number for number, instance_type in enumerate(self.types)}
        return np.array([numbers[offering.instance_type] for offering in self.offerings], np.intp)

    def choice(self, offering: int) -> Choice:
        """Every claim that lists an offering shares one object for it."""
        if offering not in self._choices:
            self._choices[offering] = self.offerings[offering].choice
        return self._choices[offering]

    @cached_property
    def own_scores(self) -> NDArray[np.float64]:
        """The costs without fallbacks, by which a claim's own choices are ranked."""
        return self.cost - np.array([offering.fallback_cost for offering in self.offerings], dtype=np.float64)

    @cached_property
    def prices(self) -> NDArray[np.float64]:
        return np.array([offering.offering.price for offering in self.offerings], dtype=np.float64)

    def _read_label(self, key: str) -> Sequence[str | None]:
        if key in (keys.HOSTNAME, NAME_FIELD):
            return [UNNAMED] * self.size
        key = canonical_key(key)
        if key == keys.INSTANCE_TYPE:
            return [offering.instance_type.name for offering in self.offerings]
        default = "linux" if key == keys.OS else None
        return [
            offering.labels[key]
            if key in offering.labels
            else offering.instance_type.labels.get(key, default)
            for offering in self.offerings
        ]

    def _read_taints(self) -> Iterable[tuple[tuple[Taint, ...], Bits]]:
        return [
            (pool.taints_with(own), offerings)
            for name, pool in self.pools.items()
            for own, alike in self.by_type_taints.items()
            if (offerings := self.of_pool(name) & alike)
        ]

    @cached_property
    def node_groups(self) -> set[str]:
        """The names among `reservations` that are a group's maximum size."""
        return {offering.offering.source for offering in self.offerings} - {""}

    @cached_property
    def by_type_taints(self) -> dict[tuple[Taint, ...], Bits]:
        taints = [offering.instance_type.taints for offering in self.offerings]
        return {own: from_flags(other == own for other in taints) for own in dict.fromkeys(taints)}


_TABLES = CacheKey(lambda: Memo[OfferingTable](4))


def offering_table(snapshot: Snapshot, settings: Settings, demands: LabelDemands) -> OfferingTable:
    pools = [rules_of_pool(pool, snapshot) for _, pool in sorted(snapshot.pools.items())]
    relevant = {pool.name: demands.combinations(pool) for pool in pools}
    commitments = commitments_of(settings.planning)
    scorings = tuple(scoring_of(snapshot.pools[pool.name]) for pool in pools)
    guarded = settings.planning.guard_launch_price
    key = (tuple(map(id, pools)), scorings, guarded, tuple(relevant.items()), commitments)
    return snapshot.caches[_TABLES].get(
        key,
        lambda: OfferingTable(pools, scorings, relevant, commitments, count_fallbacks=guarded),
        keep_alive=pools,
    )


def score_of(snapshot: Snapshot, node_or_claim: Object) -> float | None:
    """On the scale of `PoolOffering.cost`. Its rate of interruption is left out, so that none is replaced for that."""
    instance_type = snapshot.instance_type_of(node_or_claim)
    offering = instance_type.offering_of(node_or_claim.labels) if instance_type else None
    if instance_type is None or offering is None:
        return None
    scoring = scoring_of(snapshot.pools.get(node_or_claim.labels.get(keys.NODE_POOL, "")))
    return scoring.score(instance_type, replace(offering, interruption_rate=0.0))


_POOL_RULES = CacheKey(RecentMemo[PoolRules], whole_cluster=True)


def rules_of_pool(pool: NodePool, snapshot: Snapshot) -> PoolRules:
    """The same object for as long as the template and the types stay, whatever happens to the status."""
    types = snapshot.instance_types.get(pool.name, ())
    key = (msgspec.json.encode(pool.spec.template), id(types))
    return snapshot.caches[_POOL_RULES].get(pool.name, key, lambda: pool_rules(pool, types), keep_alive=types)


def _offerings_of(pool: PoolRules, scoring: Scoring, asked: Sequence[Combination]) -> Iterable[PoolOffering]:
    for custom in map(dict, asked):
        shared: dict[object, Mapping[str, str]] = {}
        for instance_type, offering in pool.allowed:
            place = (offering.zone, offering.capacity_type, *offering.labels.items())
            if place not in shared:
                shared[place] = {**pool.labels, **custom, **offering.node_labels}
            yield PoolOffering(
                pool, instance_type, offering, custom, shared[place], scoring.score(instance_type, offering)
            )


def _count_spot_fallbacks(offerings: Iterable[PoolOffering]) -> None:
    """Estimated spot prices are all one share of on-demand, and say nothing of the market."""
    groups: dict[tuple[int, str | None, bool], list[PoolOffering]] = defaultdict(list)
    on_demand: dict[tuple[str, str], float] = {}
    for offering in offerings:
        listed, offer = offering.instance_type, offering.offering
        if offer.capacity_type == keys.ON_DEMAND:
            on_demand[offering.pool.name, listed.name] = offering.cost
        elif offer.capacity_type == keys.SPOT and offer.available and not listed.estimated_prices:
            groups[id(offering.labels), listed.labels.get(keys.ARCH), is_last_resort(listed)].append(offering)
    for (_, _, last_resort), alike in groups.items():
        if not last_resort:
            scores = np.array([offering.cost for offering in alike])
            likely = likely_scores([offering.instance_type for offering in alike], scores)
            for offering, score in zip(alike, likely.tolist(), strict=True):
                twin = on_demand.get((offering.pool.name, offering.instance_type.name), math.inf)
                cost = max(offering.cost, min(score, _SPOT_FIRST * twin))
                offering.cost, offering.fallback_cost = cost, cost - offering.cost


def _committed(offering: PoolOffering, commitment: Commitment) -> PoolOffering:
    cost = offering.cost * COMMITTED_SHARE * commitment.breadth
    return PoolOffering(
        offering.pool,
        offering.instance_type,
        offering.offering,
        offering.custom,
        offering.labels,
        cost,
        commitment,
    )


def _preference(offering: PoolOffering) -> tuple[float, int, int, int, str, str]:
    """At one price: the capacity type that a launch tries first, then the roomier type."""
    room = offering.instance_type.allocatable
    rank = _LAUNCH_ORDER.get(offering.offering.capacity_type, len(_LAUNCH_ORDER))
    return (
        offering.cost,
        rank,
        -room.get("cpu", 0),
        -room.get("memory", 0),
        offering.instance_type.name,
        offering.offering.zone,
    )
