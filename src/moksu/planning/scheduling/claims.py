"""From a planned node to a NodeClaim that lists every type and zone which would serve as well.

A claim's requirements describe a product of types, zones and capacity types, and the cloud may pick any member
of it. So a type is listed only if none of its offerings in that product would break a rule, and the room left
under each limit is shared out between the new nodes before their lists are made.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from moksu.api import labels as keys
from moksu.api.pod import Pod
from moksu.api.quantity import Resources
from moksu.api.requirements import Requirement
from moksu.catalog.scores import generation_of
from moksu.catalog.types import Choice
from moksu.planning.model.bits import Bits, from_array, indexes, to_array, union
from moksu.planning.model.limits import COMMITMENT
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.model.pool_rules import PoolRules
from moksu.planning.model.selectors import mentioned
from moksu.planning.plan import NewNode
from moksu.planning.scheduling.schedule import PlannedNode, Schedule

MAX_TYPES = 600
"""The list has to fit in an object, so it is cut where Karpenter cuts it."""


@dataclass(frozen=True)
class _Listing:
    offerings: Bits
    choices: tuple[Choice, ...]
    requirements: tuple[Requirement, ...]
    relaxed: bool
    least_for_daemons: Resources
    for_daemons: Resources
    """What DaemonSets take on the planned offering."""
    score: float


class ClaimBuilder:
    """Turns the new nodes of a finished schedule into claims. It spends what the schedule's limits have left."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._table = schedule.table
        self._listings: dict[tuple[Bits, int, tuple[str, ...]], _Listing] = {}
        self._type_of_offering = schedule.table.type_numbers

    def new_nodes(self, pods: Sequence[tuple[Pod, ...]]) -> list[NewNode]:
        """`pods` are those of each new node."""
        new_nodes = self._schedule.new_nodes
        needed = [self._reserve_minimums(new_node) for new_node in new_nodes]
        nodes = []
        for position, new_node in enumerate(new_nodes):
            offerings = self._within_share(new_node, needed[position], len(new_nodes) - position)
            key = (offerings, new_node.offering, self._pinned_keys(new_node))
            if key not in self._listings:
                self._listings[key] = self._listing(*key)
            listing = self._listings[key]
            self._charge(needed[position], listing.offerings)
            nodes.append(self._new_node(new_node, listing, pods[position]))
        return nodes

    def _new_node(self, new_node: PlannedNode, listing: _Listing, pods: tuple[Pod, ...]) -> NewNode:
        offering, requests = self._table.offerings[new_node.offering], dict(listing.least_for_daemons)
        for variant, count in new_node.pods.items():
            for name, amount in variant.pod_class.spec.requests.items():
                requests[name] = requests.get(name, 0) + amount * count
        return NewNode(
            pool=offering.pool.name,
            choices=listing.choices,
            requirements=listing.requirements,
            labels=offering.custom,
            pods=pods,
            requests=requests,
            daemon_requests=listing.for_daemons,
            drivers=frozenset().union(
                *(own.drivers for variant in new_node.pods if (own := variant.pod_class.devices))
            ),
            min_values_relaxed=listing.relaxed,
            score=listing.score,
            committed=offering.commitment is not None,
        )

    def _siblings(self, offering: int) -> Bits:
        """The offerings that one claim could list beside this one."""
        table, chosen = self._table, self._table.offerings[offering]
        offerings = table.of_pool(chosen.pool.name) & table.by_commitment[chosen.commitment]
        offerings &= table.by_type_taints[chosen.instance_type.taints]
        if not table.last_resort >> offering & 1:
            offerings &= ~table.last_resort
        for key in chosen.pool.open_labels:
            offerings &= table.having(key, chosen.custom.get(key))
        return offerings

    def _reserve_minimums(self, new_node: PlannedNode) -> Bits:
        """Before any new node gets a share of a limit, each is charged for the offerings that its minimums need."""
        offerings = 1 << new_node.offering
        limit_usage = self._schedule.limit_usage
        if limit_usage.left and new_node.minimums:
            affordable = limit_usage.affordable(
                new_node.offerings & self._siblings(new_node.offering), new_node.offering
            )
            for minimum in new_node.minimums:
                if minimum.offerings >> new_node.offering & 1:
                    offerings |= union(
                        1 << offering for offering in minimum.first_values(self._table, affordable)
                    )
            self._charge(1 << new_node.offering, offerings)
        return offerings

    def _within_share(self, new_node: PlannedNode, charged: Bits, sharers: int) -> Bits:
        offerings = new_node.offerings & self._siblings(new_node.offering)
        if self._schedule.limit_usage.left:
            own = indexes(charged)
            for limit, left in self._schedule.limit_usage.left.items():
                share = 0.0 if limit.rule == COMMITMENT else max(left, 0.0) / sharers
                offerings &= limit.within(float(limit.usage[own].max()) + share)
        return offerings

    def _charge(self, before: Bits, after: Bits) -> None:
        if before != after:
            self._schedule.limit_usage.charge_most(before, -1)
            self._schedule.limit_usage.charge_most(after)

    def _pinned_keys(self, new_node: PlannedNode) -> tuple[str, ...]:
        all_counts = (
            counts for variant in new_node.pods for counts in variant.counted_in if not counts.on_node
        )
        return tuple(sorted({canonical_key(counts.key) for counts in all_counts}))

    def _whole_types(self, offerings: Bits) -> Bits:
        """Every offering of the types that these offerings have."""
        hit = np.zeros(self._table.size, dtype=np.bool_)
        hit[self._type_of_offering[to_array(offerings, self._table.size)]] = True
        return from_array(hit[self._type_of_offering])

    def _listing(self, good: Bits, offering: int, pinned: tuple[str, ...]) -> _Listing:
        table, pool = self._table, self._table.offerings[offering].pool
        product, values = self._product(good, offering, pinned)
        unfit = product & ~good & ~self._harmless(good)
        offerings = product & good & ~self._whole_types(unfit)
        listed, planned = indexes(offerings), table.offerings[offering]
        if planned.fallback_cost:
            listed = listed[np.argsort(table.own_scores[listed], kind="stable")]
            spot = table.having(keys.CAPACITY_TYPE, keys.SPOT)
            offering = next(index for index in listed.tolist() if spot >> index & 1)
        _, firsts = np.unique(self._type_of_offering[listed], return_index=True)
        cheapest = listed[np.sort(firsts)]
        offering = self._newest_near(offering, cheapest)
        others = cheapest[self._type_of_offering[cheapest] != self._type_of_offering[offering]]
        chosen = [offering, *others.tolist()][:MAX_TYPES]
        if len(chosen) < len(cheapest):
            offerings &= self._whole_types(union(1 << index for index in chosen))
        names = table.column(keys.INSTANCE_TYPE)
        values[keys.INSTANCE_TYPE] = [str(names[index]) for index in chosen]
        for key, value in table.offerings[offering].custom.items():
            values[key] = [value]
        requirements, relaxed = self._requirements(pool, values, offerings)
        choices, daemons = tuple(map(table.choice, chosen)), self._schedule.scope.room.daemon_requests
        return _Listing(
            offerings,
            choices,
            requirements,
            relaxed,
            daemons(offerings),
            daemons(1 << offering),
            max(planned.cost, float(table.own_scores[offering])),
        )

    def _newest_near(self, offering: int, listed: NDArray[np.intp]) -> int:
        """The packing goes by score, and then a newer generation takes its place if it costs little more."""
        table, chosen = self._table, self._table.offerings[offering]
        within = self._schedule.scope.settings.planning.prefer_newer_within
        if not within or chosen.offering.remaining is not None:
            return offering
        most = 1 + within
        is_near = (table.own_scores[listed] <= table.own_scores[offering] * most) & (
            table.prices[listed] <= chosen.offering.price * most
        )
        near = listed[is_near].tolist()
        alike = [
            index
            for index in near
            if table.offerings[index].offering.capacity_type == chosen.offering.capacity_type
        ]
        candidates: list[int] = [offering, *alike]
        return max(candidates, key=lambda index: generation_of(table.offerings[index].instance_type.labels))

    def _harmless(self, good: Bits) -> Bits:
        """The unavailable offerings of good types would serve if they came back, so they keep their type listed."""
        unavailable = self._table.all & ~self._table.available
        return unavailable & self._whole_types(good) if unavailable and not self._judges_offerings else 0

    @cached_property
    def _judges_offerings(self) -> bool:
        """Whether anything could allow a type in one of the listed zones or capacity types and not in another."""
        schedule = self._schedule
        selectors = [pod_class.spec.affinity.node_affinity.required for pod_class in schedule.classes]
        selectors += [selector for pod_class in schedule.classes for selector in pod_class.volumes.topology]
        by_daemons = {
            canonical_key(requirement.key)
            for daemon in schedule.scope.cluster.daemons
            for requirement in mentioned(daemon.spec)
        }
        return (
            any(selector and len(selector.node_selector_terms) > 1 for selector in selectors)
            or any(by_daemons & pool.offering_keys for pool in self._table.pools.values())
            or schedule.scope.settings.planning.max_hourly_cost is not None
        )

    def _product(
        self, good: Bits, offering: int, pinned: tuple[str, ...]
    ) -> tuple[Bits, dict[str, list[str]]]:
        """The offerings within the zones, capacity types and pinned labels to list, and those values by key."""
        table, chosen = self._table, self._table.offerings[offering]
        product = self._siblings(offering)
        values: dict[str, list[str]] = {}
        reserved = chosen.offering.remaining is not None
        for key in sorted({*pinned, *(chosen.offering.labels if reserved else ())}):
            if (value := table.column(key)[offering]) is not None and key not in chosen.pool.labels:
                values[key] = [value]
                product &= table.having(key, value)
        # A launch tries spot before on-demand, so only a spot node can fall back without changing the plan.
        capacity_type = chosen.offering.capacity_type
        fallbacks = [keys.ON_DEMAND] if capacity_type == keys.SPOT else []
        own_type = table.having(keys.INSTANCE_TYPE, chosen.instance_type.name)
        unfit = own_type & ~good & ~self._harmless(good)
        more_keys = sorted(chosen.pool.offering_keys - {keys.ZONE, keys.CAPACITY_TYPE})
        steps = [
            (keys.ZONE, product & table.having(keys.CAPACITY_TYPE, capacity_type)),
            (keys.CAPACITY_TYPE, -1),
        ]
        for key, judged in [*((key, steps[0][1]) for key in more_keys if not keys.names_zone(key)), *steps]:
            domains, own = table.domains(key), table.column(key)[offering]
            candidates = (
                [capacity_type, *fallbacks] if key == keys.CAPACITY_TYPE else sorted(filter(None, domains))
            )
            kept = [
                value
                for value in candidates
                if value == own
                or ((within := domains.get(value, 0) & product & judged) & good and not within & unfit)
            ]
            if own is not None:
                values[key] = kept
                product &= union(domains[value] for value in kept)
        return product, values

    def _requirements(
        self, pool: PoolRules, values: dict[str, list[str]], offerings: Bits
    ) -> tuple[tuple[Requirement, ...], bool]:
        """The pool's own requirements, where no list replaces them, and the lists."""
        wanted: dict[str, int] = {}
        for requirement in pool.requirements:
            wanted[requirement.key] = max(wanted.get(requirement.key, 0), requirement.min_values or 0)
        met = {
            key: min(count, len(values[key]) if key in values else self._values_among(key, offerings))
            for key, count in wanted.items()
            if count
        }
        kept = [
            replace(requirement, min_values=min(requirement.min_values, met[requirement.key]) or None)
            if requirement.min_values
            else requirement
            for requirement in pool.requirements
            if requirement.key not in values
        ]
        kept += [
            requirement for key, own in pool.open_labels.items() if key not in values for requirement in own
        ]
        listed = [
            Requirement(key=key, operator="In", values=tuple(allowed), min_values=met.get(key))
            for key, allowed in sorted(values.items())
        ]
        return (*kept, *listed), any(count < wanted[key] for key, count in met.items())

    def _values_among(self, key: str, offerings: Bits) -> int:
        return sum(
            1 for value, own in self._table.domains(key).items() if value is not None and own & offerings
        )
