"""From a draft to a NodeClaim that lists every type and zone which would serve as well.

A claim's requirements describe a product of types, zones and capacity types, and the cloud may pick any
member of it. So a type is listed only if none of its offerings in that product would break a rule, and
the room left under each limit is shared out between the drafts before their lists are made.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from moksu.api import labels as keys
from moksu.api.pod import Pod
from moksu.api.quantity import Resources
from moksu.api.requirements import Requirement
from moksu.catalog.types import Choice
from moksu.planning.model.bits import Bits, from_array, indexes, to_array, union
from moksu.planning.model.limits import COMMITMENT
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.model.pool_rules import PoolRules
from moksu.planning.model.selectors import mentioned
from moksu.planning.plan import NewNode
from moksu.planning.scheduling.schedule import Bin, Schedule

MAX_TYPES = 600
"""As in Karpenter: the list has to fit in an object."""


@dataclass(frozen=True)
class _Listing:
    rows: Bits
    choices: tuple[Choice, ...]
    requirements: tuple[Requirement, ...]
    relaxed: bool
    least_for_daemons: Resources
    for_daemons: Resources
    """On the planned row."""


class Widener:
    """Turns the drafts of a finished schedule into new nodes. It spends the schedule's ledger."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._offerings = schedule.offerings
        self._listings: dict[tuple[Bits, int, tuple[str, ...]], _Listing] = {}
        self._type_of_row = schedule.offerings.type_numbers

    def new_nodes(self, pods: Sequence[tuple[Pod, ...]]) -> list[NewNode]:
        """`pods` are those of each draft."""
        drafts = self._schedule.drafts
        needed = [self._reserve_minimums(draft) for draft in drafts]
        nodes = []
        for position, draft in enumerate(drafts):
            rows = self._within_share(draft, needed[position], len(drafts) - position)
            key = (rows, draft.row, self._pinned_keys(draft))
            if key not in self._listings:
                self._listings[key] = self._listing(*key)
            listing = self._listings[key]
            self._charge(needed[position], listing.rows)
            nodes.append(self._new_node(draft, listing, pods[position]))
        return nodes

    def _new_node(self, draft: Bin, listing: _Listing, pods: tuple[Pod, ...]) -> NewNode:
        row, requests = self._offerings.rows[draft.row], dict(listing.least_for_daemons)
        for variant, count in draft.pods.items():
            for name, amount in variant.pod_class.spec.requests.items():
                requests[name] = requests.get(name, 0) + amount * count
        return NewNode(
            pool=row.pool.name,
            choices=listing.choices,
            requirements=listing.requirements,
            labels=row.custom,
            pods=pods,
            requests=requests,
            daemon_requests=listing.for_daemons,
            min_values_relaxed=listing.relaxed,
            committed=row.commitment is not None,
        )

    def _siblings(self, row: int) -> Bits:
        """The rows that one claim could list beside this one."""
        offerings, chosen = self._offerings, self._offerings.rows[row]
        rows = offerings.of_pool(chosen.pool.name) & offerings.by_commitment[chosen.commitment]
        for key in chosen.pool.open_labels:
            rows &= offerings.having(key, chosen.custom.get(key))
        return rows

    def _reserve_minimums(self, draft: Bin) -> Bits:
        """Before any draft gets a share of a limit, each is charged for the rows that its minimums need."""
        rows = 1 << draft.row
        ledger = self._schedule.ledger
        if ledger.left and draft.minimums:
            affordable = ledger.affordable(draft.rows & self._siblings(draft.row), draft.row)
            for minimum in draft.minimums:
                if minimum.rows >> draft.row & 1:
                    rows |= union(1 << row for row in minimum.first_values(self._offerings, affordable))
            self._charge(1 << draft.row, rows)
        return rows

    def _within_share(self, draft: Bin, charged: Bits, sharers: int) -> Bits:
        rows = draft.rows & self._siblings(draft.row)
        if self._schedule.ledger.left:
            own = indexes(charged)
            for allowance, left in self._schedule.ledger.left.items():
                share = 0.0 if allowance.rule == COMMITMENT else max(left, 0.0) / sharers
                rows &= allowance.within(float(allowance.usage[own].max()) + share)
        return rows

    def _charge(self, before: Bits, after: Bits) -> None:
        if before != after:
            self._schedule.ledger.charge_most(before, -1)
            self._schedule.ledger.charge_most(after)

    def _pinned_keys(self, draft: Bin) -> tuple[str, ...]:
        tallies = (tally for variant in draft.pods for tally in variant.counted_in if not tally.on_host)
        return tuple(sorted({canonical_key(tally.key) for tally in tallies}))

    def _whole_types(self, rows: Bits) -> Bits:
        """Every row of the types that these rows have."""
        hit = np.zeros(self._offerings.size, dtype=np.bool_)
        hit[self._type_of_row[to_array(rows, self._offerings.size)]] = True
        return from_array(hit[self._type_of_row])

    def _listing(self, good: Bits, row: int, pinned: tuple[str, ...]) -> _Listing:
        offerings, pool = self._offerings, self._offerings.rows[row].pool
        product, values = self._product(good, row, pinned)
        unfit = product & ~good & ~self._harmless(good)
        rows = product & good & ~self._whole_types(unfit)
        listed = indexes(rows)
        _, firsts = np.unique(self._type_of_row[listed], return_index=True)
        cheapest = listed[np.sort(firsts)]
        others = cheapest[self._type_of_row[cheapest] != self._type_of_row[row]]
        chosen = [row, *others.tolist()][:MAX_TYPES]
        if len(chosen) < len(cheapest):
            rows &= self._whole_types(union(1 << each for each in chosen))
        names = offerings.column(keys.INSTANCE_TYPE)
        values[keys.INSTANCE_TYPE] = [str(names[each]) for each in chosen]
        for key, value in offerings.rows[row].custom.items():
            values[key] = [value]
        requirements, relaxed = self._requirements(pool, values, rows)
        choices, daemons = tuple(map(offerings.choice, chosen)), self._schedule.scope.room.daemon_requests
        return _Listing(rows, choices, requirements, relaxed, daemons(rows), daemons(1 << row))

    def _harmless(self, good: Bits) -> Bits:
        """The unavailable rows of good types. Should one come back, it would serve, so it keeps its type listed."""
        unavailable = self._offerings.all & ~self._offerings.available
        return unavailable & self._whole_types(good) if unavailable and not self._judges_offerings else 0

    @cached_property
    def _judges_offerings(self) -> bool:
        """Whether anything could allow a type in one of the listed zones or capacity types and not in another."""
        schedule = self._schedule
        selectors = [each.spec.affinity.node_affinity.required for each in schedule.classes]
        selectors += [selector for each in schedule.classes for selector in each.volumes.topology]
        by_daemons = {
            canonical_key(each.key)
            for daemon in schedule.scope.fleet.daemons
            for each in mentioned(daemon.spec)
        }
        return (
            any(selector and len(selector.node_selector_terms) > 1 for selector in selectors)
            or any(by_daemons & pool.offering_keys for pool in self._offerings.pools.values())
            or schedule.scope.settings.planning.max_hourly_cost is not None
        )

    def _product(self, good: Bits, row: int, pinned: tuple[str, ...]) -> tuple[Bits, dict[str, list[str]]]:
        """The rows within the zones, capacity types and pinned labels to list, and those values by key."""
        offerings, chosen = self._offerings, self._offerings.rows[row]
        product = self._siblings(row)
        values: dict[str, list[str]] = {}
        reserved = chosen.offering.remaining is not None
        for key in sorted({*pinned, *(chosen.offering.labels if reserved else ())}):
            if (value := offerings.column(key)[row]) is not None and key not in chosen.pool.labels:
                values[key] = [value]
                product &= offerings.having(key, value)
        # A launch tries spot before on-demand, so only a spot node can fall back without changing the plan.
        capacity_type = chosen.offering.capacity_type
        fallbacks = [keys.ON_DEMAND] if capacity_type == keys.SPOT else []
        own_type = offerings.having(keys.INSTANCE_TYPE, chosen.instance_type.name)
        unfit = own_type & ~good & ~self._harmless(good)
        more_keys = sorted(chosen.pool.offering_keys - {keys.ZONE, keys.CAPACITY_TYPE})
        steps = [
            (keys.ZONE, product & offerings.having(keys.CAPACITY_TYPE, capacity_type)),
            (keys.CAPACITY_TYPE, -1),
        ]
        for key, judged in [*((key, steps[0][1]) for key in more_keys if key != keys.ZONE_ID), *steps]:
            domains, own = offerings.domains(key), offerings.column(key)[row]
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
        self, pool: PoolRules, values: dict[str, list[str]], rows: Bits
    ) -> tuple[tuple[Requirement, ...], bool]:
        """The pool's own requirements, where no list replaces them, and the lists."""
        wanted: dict[str, int] = {}
        for each in pool.requirements:
            wanted[each.key] = max(wanted.get(each.key, 0), each.min_values or 0)
        met = {
            key: min(count, len(values[key]) if key in values else self._values_among(key, rows))
            for key, count in wanted.items()
            if count
        }
        kept = [
            replace(each, min_values=min(each.min_values, met[each.key]) or None) if each.min_values else each
            for each in pool.requirements
            if each.key not in values
        ]
        kept += [each for key, own in pool.open_labels.items() if key not in values for each in own]
        listed = [
            Requirement(key=key, operator="In", values=tuple(allowed), min_values=met.get(key))
            for key, allowed in sorted(values.items())
        ]
        return (*kept, *listed), any(count < wanted[key] for key, count in met.items())

    def _values_among(self, key: str, rows: Bits) -> int:
        return sum(
            1 for value, own in self._offerings.domains(key).items() if value is not None and own & rows
        )
