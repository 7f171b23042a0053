"""A schedule in the making: which pods are on which hosts and drafts, with every count kept in step.

A draft is a node that is only planned. It holds the set of rows that could still carry its pods, and is
charged for the cheapest affordable one. Every change goes through `put`, and can be undone.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from moksu.planning.capacity.cluster_nodes import MAX_AMOUNT
from moksu.planning.capacity.limits import Ledger, allowances_of
from moksu.planning.capacity.min_values import Minimum, attainable, minimums_of
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.domain_counts import Domain, Tally
from moksu.planning.constraints.pod_classes import PodClass, needs_alone
from moksu.planning.constraints.preferences import Variant
from moksu.planning.constraints.topology import SpreadId, Topology
from moksu.planning.filters.host_ports import clash
from moksu.planning.model.bits import Bits, from_array, indexes, lowest
from moksu.planning.model.host_ports import HostPort


@dataclass(slots=True, eq=False)
class Bin:
    """A host that is given pods, or a draft. Drafts are numbered on from the hosts."""

    number: int
    is_draft: bool
    size: list[int]
    """A host's free room. For a draft, how far it should grow while another could be opened."""
    used: list[int]
    ports: tuple[HostPort, ...] = ()
    volumes: frozenset[tuple[str, str]] = frozenset()
    pods: dict[Variant, int] = field(default_factory=dict)
    rows: Bits = 0
    row: int = -1
    max_cost: float = 0.0
    """The cost that goes with `size`."""
    minimums: tuple[Minimum, ...] = ()


_Change = tuple[Bin, Variant, int, list[int], tuple[HostPort, ...], frozenset[tuple[str, str]], Bits, int]


class Schedule:
    def __init__(
        self, scope: Scope, classes: Sequence[PodClass], empty_domains: Collection[SpreadId] = ()
    ) -> None:
        self.scope = scope
        self.offerings = scope.offerings
        self.classes = classes
        self.topology = Topology(scope, classes, empty_domains)
        self.ledger = Ledger(allowances_of(scope))
        self.minimums = minimums_of(scope)
        self.resources = _resources_of(classes)
        self.levels = [scope.room.of(name) for name in self.resources]
        self.left = {each: len(each.pods) for each in classes}
        self.hosts: dict[int, Bin] = {}
        self.drafts: list[Bin] = []
        self.avoided: Bits = 0
        """Rows that would upset a finished spread."""
        self.free = self._free_room()
        """By resource and existing node, the room that it had before this schedule."""
        self._host_spare = self.free.copy()
        self._draft_spare = np.zeros((len(self.resources), 64), dtype=np.int64)
        self._changes: list[_Change] = []
        for each in classes:
            each.vector = [min(each.requests.get(name, 0), MAX_AMOUNT + 1) for name in self.resources]

    @property
    def cost(self) -> float:
        return sum(self.offerings.rows[draft.row].cost for draft in self.drafts)

    def shortfall(self, to_come: Mapping[PodClass, int] | None = None) -> list[int]:
        """The pods left out at each priority, highest first, so that less is better. Buffers' pods come last."""
        left: dict[tuple[bool, int], int] = defaultdict(int)
        for pod_class, count in self.left.items():
            left[pod_class.virtual, -pod_class.priority] += count - (to_come or {}).get(pod_class, 0)
        return [count for _, count in sorted(left.items())]

    def host(self, index: int) -> Bin:
        if index not in self.hosts:
            fleet, free = self.scope.fleet, self._host_spare[:, index].tolist()
            self.hosts[index] = Bin(
                index, False, free, [0] * len(free), fleet.ports(index), fleet.volumes(index)
            )
        return self.hosts[index]

    def blank(self, rows: Bits, minimums: tuple[Minimum, ...] = ()) -> Bin:
        """An empty draft. It joins the schedule with its first pod."""
        number, nothing = self.scope.fleet.size + len(self.drafts), [0] * len(self.resources)
        return Bin(number, True, nothing, nothing, rows=rows, minimums=minimums)

    def blank_within(self, rows: Bits) -> Bin:
        """One that keeps the minimums which these rows can meet, and leaves out pools whose strict ones they cannot."""
        affordable = self.ledger.affordable(rows)
        usable, minimums = attainable(self.minimums, self.offerings, affordable)
        return self.blank(rows & ~(affordable & ~usable), minimums)

    def hosts_with_room(self, pod_class: PodClass) -> Bits:
        return from_array(_with_room(self._host_spare, pod_class.vector)) if self.scope.usable else 0

    def drafts_with_room(self, pod_class: PodClass) -> list[Bin]:
        drafts = self.drafts
        found = _with_room(self._draft_spare[:, : len(drafts)], pod_class.vector).nonzero()[0]
        return [drafts[index] for index in found.tolist()]

    def holding(self, used: Sequence[int]) -> Bits:
        rows = self.offerings.all
        for levels, amount in zip(self.levels, used, strict=True):
            if amount:
                rows &= levels.at_least(amount)
        return rows

    def used_with(self, target: Bin, pod_class: PodClass, count: int) -> list[int]:
        used = [now + count * each for now, each in zip(target.used, pod_class.vector, strict=True)]
        if pod_class.volumes.claims:
            for resource, _ in pod_class.volumes.claims - target.volumes:
                used[self.resources.index(resource)] += 1
        return used

    def stated_size(self, pods: Mapping[Variant, int]) -> list[int]:
        """The problem counts a shared volume once for each pod."""
        size = [0] * len(self.resources)
        for variant, count in pods.items():
            needs = needs_alone(variant.pod_class)
            for position, name in enumerate(self.resources):
                size[position] += needs.get(name, 0) * count
        return size

    def tolerance(self, target: Bin, variant: Variant, wanted: int) -> int:
        """How many of the wanted pods can join, going by host rules and ports alone."""
        for rule in variant.host_rules:
            wanted = min(wanted, rule.allowance(target.number))
        if ports := variant.pod_class.ports:
            return 0 if clash(ports, target.ports) else min(wanted, 1)
        return wanted

    def spare_for(self, target: Bin, pod_class: PodClass, wanted: int) -> int:
        """How many of the wanted pods fit within the bin's size."""
        used = self.used_with(target, pod_class, 0) if pod_class.volumes.claims else target.used
        for size, now, before, each in zip(target.size, used, target.used, pod_class.vector, strict=True):
            if now > size and now > before:
                return 0
            if each and size - now < wanted * each:
                wanted = (size - now) // each
        return max(wanted, 0)

    def cheapest(self, draft: Bin, rows: Bits) -> int:
        """The row that a draft narrowed to these would be charged for, or -1 if it cannot be."""
        rows = self.ledger.affordable(rows, draft.row)
        row = lowest(rows)
        for minimum in draft.minimums:
            if row >= 0 and minimum.rows >> row & 1 and not minimum.is_met(self.offerings, rows):
                return -1
        return row

    def put(self, target: Bin, variant: Variant, count: int, rows: Bits = 0, row: int = -1) -> None:
        """Checks nothing. A draft narrows to `rows`, and is charged for `row`, which is one of them."""
        pod_class = variant.pod_class
        self._changes.append(
            (target, variant, count, target.used, target.ports, target.volumes, target.rows, target.row)
        )
        target.used = self.used_with(target, pod_class, count)
        target.ports += pod_class.ports
        if pod_class.volumes.claims:
            target.volumes |= pod_class.volumes.claims
        if target.is_draft:
            if not target.pods:
                self._append(target)
            for tally in variant.counted_in:
                rows &= tally.cell(row)
            self.narrow(target, rows, row)
        target.pods[variant] = target.pods.get(variant, 0) + count
        self._count(target, variant, count)
        self._note_spare(target)

    def add_empty(self, draft: Bin, row: int) -> None:
        """For a node that is wanted for its own sake."""
        self._append(draft)
        self.narrow(draft, draft.rows, row)

    def placements(self) -> list[tuple[Bin, Variant, int]]:
        """In the order in which they were made, which keeps every rule at every step."""
        return [(target, variant, count) for target, variant, count, *_ in self._changes]

    def narrow(self, draft: Bin, rows: Bits, row: int) -> None:
        self.ledger.move(draft.row, row)
        draft.rows, draft.row = rows, row

    def mark(self) -> int:
        return len(self._changes)

    def undo_to(self, mark: int) -> None:
        while len(self._changes) > mark:
            target, variant, count, used, ports, volumes, rows, row = self._changes.pop()
            target.used, target.ports, target.volumes = used, ports, volumes
            self._count(target, variant, -count)
            target.pods[variant] -= count
            if not target.pods[variant]:
                del target.pods[variant]
            self._note_spare(target)
            if target.is_draft:
                self.narrow(target, rows, row)
                if not target.pods:
                    self.drafts.pop()

    def dissolve(self, bins: Collection[Bin]) -> None:
        """Takes the pods off these bins, and the drafts among them out. Nothing before this can be undone."""
        kept = [each for each in self.drafts if each not in bins]
        hosts = [each for each in bins if not each.is_draft]
        for target in hosts + self.drafts:
            for variant, count in target.pods.items():
                self._count(target, variant, -count)
            self.ledger.move(target.row, -1)
        for host in hosts:
            self._host_spare[:, host.number] = host.size
            del self.hosts[host.number]
        self.drafts = []
        for old in kept:
            draft = self.blank(old.rows, old.minimums)
            for variant, count in old.pods.items():
                self.put(draft, variant, count, old.rows, old.row)
        self._changes = []

    def domain_of(self, target: Bin, tally: Tally) -> Domain:
        """None where the tally does not count the bin's pods."""
        if not target.is_draft:
            return tally.domain_of_host(target.number) if tally.hosts >> target.number & 1 else None
        if not tally.rows >> target.row & 1:
            return None
        return target.number if tally.on_host else tally.domain_of_row(target.row)

    def _count(self, target: Bin, variant: Variant, count: int) -> None:
        self.left[variant.pod_class] -= count
        for tally in variant.counted_in:
            tally.add(self.domain_of(target, tally), count)

    def _append(self, draft: Bin) -> None:
        if len(self.drafts) == self._draft_spare.shape[1]:
            self._draft_spare = np.hstack([self._draft_spare, np.zeros_like(self._draft_spare)])
        self.drafts.append(draft)

    def _note_spare(self, target: Bin) -> None:
        spare = [size - used for size, used in zip(target.size, target.used, strict=True)]
        if target.is_draft:
            self._draft_spare[:, target.number - self.scope.fleet.size] = spare
        else:
            self._host_spare[:, target.number] = spare

    def _free_room(self) -> NDArray[np.int64]:
        """A claim that has not launched has the room of the smallest thing that it may become."""
        scope = self.scope
        shape = (len(self.resources), scope.fleet.size)
        free = np.array([scope.fleet.free(name) for name in self.resources], dtype=np.int64).reshape(shape)
        for index, options in scope.options.items():
            rows = indexes(options)
            free[:, index] = [max(0, levels.amounts[rows].min()) for levels in self.levels]
        return free


def _resources_of(classes: Sequence[PodClass]) -> list[str]:
    names = {name for each in classes for name in each.requests}
    return sorted(names.union(resource for each in classes for resource, _ in each.volumes.claims))


def _with_room(spare: NDArray[np.int64], vector: Sequence[int]) -> NDArray[np.bool_]:
    fits = np.ones(spare.shape[1], dtype=np.bool_)
    for amounts, amount in zip(spare, vector, strict=True):
        if amount:
            fits &= amounts >= amount
    return fits
