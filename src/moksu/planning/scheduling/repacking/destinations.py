"""The places between which the optimiser may move pods, and which pods it may move.

A seat is a row, for a node to launch, or an existing host. Sets of seats are bits like any other, with the
hosts numbered on from the rows.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from moksu.planning.constraints.domain_counts import Tally
from moksu.planning.constraints.preferences import Variant
from moksu.planning.filters.host_ports import clash
from moksu.planning.model.bits import Bits, indexes, lowest, members, union
from moksu.planning.scheduling.repacking.node_limits import HostLimits
from moksu.planning.scheduling.schedule import Bin, Schedule

# Each host is a column of the optimiser's problem.
_MAX_FILLED_HOSTS = 300
_MAX_OTHER_HOSTS = 100


def domain_tallies(variant: Variant) -> Iterator[Tally]:
    yield from (tally for tally in variant.counted_in if not tally.on_host)
    yield from (rule.tally for rule in variant.domain_rules)


class Seats:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._scope = schedule.scope
        self._offerings = schedule.offerings
        self.first_host = schedule.offerings.size
        self._flexible: dict[Bits, Bits] = {}
        self._alike: dict[tuple[Variant, int], Bits] = {}
        self._open_to: dict[Variant, Bits] = {}
        filled = [host for _, host in sorted(schedule.hosts.items()) if host.pods]
        variants = list(dict.fromkeys(variant for each in filled + schedule.drafts for variant in each.pods))
        self.limits = HostLimits(variants)
        self.hosts: Bits = 0
        """Those on offer, numbered as in the fleet."""
        self.movable: dict[Bin, int] = {}
        """The bins to repack, each with the seat that stands for it in the incumbent."""
        if filled:
            self._offer_hosts(filled, variants)
        for draft in schedule.drafts:
            if (row := self._stated_row(draft)) >= 0:
                self.movable[draft] = row
        self.covers_all = len(self.movable) == len(filled) + len(schedule.drafts)

    def open_to(self, variant: Variant, seat: int) -> Bits:
        """All the seats that the variant could have at the pool weight that goes with this one."""
        rows = variant.rows & self._tier(variant, seat) & ~self._schedule.avoided
        return rows | (self._hosts_for(variant) & self.hosts) << self.first_host if self.hosts else rows

    def alike(self, variant: Variant, seat: int) -> Bits:
        """Those among them on which no count by domain would differ."""
        if (seats := self._alike.get((variant, seat))) is None:
            seats = self.open_to(variant, seat)
            for tally in dict.fromkeys(domain_tallies(variant)):
                counted = tally.rows | tally.hosts << self.first_host
                seats &= counted if counted >> seat & 1 else ~counted
                seats &= self.in_domain(tally.key, self.value(tally.key, seat))
            self._alike[variant, seat] = seats
        return seats

    def value(self, key: str, seat: int) -> str | None:
        if seat < self.first_host:
            return self._offerings.column(key)[seat]
        return self._scope.fleet.column(key)[seat - self.first_host]

    def in_domain(self, key: str, value: str | None) -> Bits:
        rows, hosts = self._scope.domains(key)[value]
        return rows | hosts << self.first_host if self.hosts else rows

    def flexible(self, variant: Variant) -> Bits:
        """The seats that could be filled to the brim and still leave as many choices as their minimums ask."""
        schedule = self._schedule
        if not schedule.minimums:
            return -1
        # Whether a larger type exists does not depend on the pod's size, so classes can share the answer.
        suited = variant.pod_class.suiting(self._offerings) & self._scope.launchable
        if suited not in self._flexible:
            self._flexible[suited] = ~union(self._too_rare(suited))
        flexible = self._flexible[suited]
        soft = (each.rows for each in schedule.minimums if not each.strict)
        return flexible | union(rows for rows in soft if not variant.rows & rows & flexible)

    def _too_rare(self, suited: Bits) -> Iterator[Bits]:
        schedule = self._schedule
        for minimum in schedule.minimums:
            within = suited & minimum.rows
            listed = indexes(within)
            sizes = np.array([levels.amounts[listed] for levels in schedule.levels]).T.tolist()
            verdicts: dict[tuple[int, ...], bool] = {}
            for row, size in zip(listed.tolist(), map(tuple, sizes), strict=True):
                if size not in verdicts:
                    verdicts[size] = minimum.is_met(self._offerings, within & schedule.holding(size))
                if not verdicts[size]:
                    yield 1 << row

    def _tier(self, variant: Variant, seat: int) -> Bits:
        """A pod on a host has no pool yet, and would get the heaviest that suits it."""
        wanted = 1 << seat if seat < self.first_host else variant.rows
        return next((tier for tier in self._scope.tiers if tier & wanted), 0)

    def _stated_row(self, draft: Bin) -> int:
        """-1 if the draft has to stay as it is."""
        schedule = self._schedule
        if not self.limits.admits_bundled(draft.pods) or schedule.avoided >> draft.row & 1:
            return -1
        rows = (
            draft.rows & schedule.holding(self._schedule.stated_size(draft.pods))
            if draft.volumes
            else draft.rows
        )
        if schedule.minimums:
            for variant in draft.pods:
                rows &= self.alike(variant, draft.row) & self.flexible(variant)
        if rows >> draft.row & 1:
            return draft.row
        return -1 if schedule.ledger.left else lowest(rows)

    def _offer_hosts(self, filled: list[Bin], variants: list[Variant]) -> None:
        schedule, scope = self._schedule, self._scope
        candidates = scope.usable & ~scope.reserved & ~scope.undecided
        for host in filled:
            if (
                len(self.movable) < _MAX_FILLED_HOSTS
                and candidates >> host.number & 1
                and self._can_move(host)
            ):
                self.movable[host] = self.first_host + host.number
        useful = union(self._hosts_for(each) & schedule.hosts_with_room(each.pod_class) for each in variants)
        others = indexes(candidates & useful & ~union(1 << host.number for host in filled))
        roomiest = others[np.argsort(-scope.fleet.free("cpu")[others], kind="stable")[:_MAX_OTHER_HOSTS]]
        self.hosts = union(
            1 << index for index in (*roomiest.tolist(), *(host.number for host in self.movable))
        )

    def _can_move(self, host: Bin) -> bool:
        return (
            self.limits.admits(host.pods)
            and all(not each.settled and self._hosts_for(each) >> host.number & 1 for each in host.pods)
            and all(
                needed <= size
                for needed, size in zip(self._schedule.stated_size(host.pods), host.size, strict=True)
            )
        )

    def _hosts_for(self, variant: Variant) -> Bits:
        """The hosts that are as free for the variant as a new node: nothing running there is in its way."""
        if variant not in self._open_to:
            schedule, fleet, hosts = self._schedule, self._scope.fleet, variant.hosts
            for rule in variant.host_rules:
                running = Counter(rule.tally.counts)
                for index in filter(running.__contains__, schedule.hosts):
                    placed = schedule.hosts[index].pods.items()
                    running[index] -= sum(
                        count for each, count in placed if each.pod_class in rule.tally.members
                    )
                hosts &= ~union(1 << index for index in +running if isinstance(index, int))
            if ports := variant.pod_class.ports:
                hosts &= ~union(1 << index for index in members(hosts) if clash(ports, fleet.ports(index)))
            self._open_to[variant] = hosts
        return self._open_to[variant]
