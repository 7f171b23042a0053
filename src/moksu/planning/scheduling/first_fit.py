"""The simple path: class by class, each pod goes to the first place where every rule holds.

In order of preference, that is the claim that was bought for it, a host with room, a draft with room,
a new draft, and a draft grown past its best size. All but the hosts are tried one pool weight at a time.
This path knows every rule; the optimiser only rearranges what it has placed.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from moksu.planning.capacity.existing_node import State
from moksu.planning.constraints.ordering import in_order, rules_of
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.preferences import Variant, as_scheduler_sees_it, variants_of
from moksu.planning.model.bits import Bits, indexes, lowest, union
from moksu.planning.scheduling.schedule import Bin, Schedule

# A draft may grow to the largest type whose price for each pod is this close to the best.
_NEAR_BEST = 1.1


@dataclass(frozen=True)
class Strategy:
    pending: bool
    """The pods wait for a node, so any place that kube-scheduler accepts is better than none."""
    promoted: Collection[PodClass] = ()
    """Classes that an earlier attempt left out. They go first, and those that they follow make room for them."""


def place_all(schedule: Schedule, strategy: Strategy) -> None:
    ordered = [each for each in in_order(schedule.topology, strategy.promoted) if not each.problem]
    # A buffer's pods come last, so that no real pod's place can depend on one.
    for virtual in (False, True):
        classes = [each for each in ordered if each.virtual is virtual]
        fill_planned(schedule, classes, schedule.scope.usable)
        _until_stuck(schedule, classes, lambda each: _place(schedule, each, strategy))


def place_rest(schedule: Schedule, strategy: Strategy) -> None:
    """Tries again with the pods that were left out. No pod's place may depend on a buffer's, so those end it."""
    if not any(each.virtual for each in schedule.classes):
        classes = [each for each in in_order(schedule.topology) if not each.problem]
        _until_stuck(schedule, classes, lambda each: _place(schedule, each, strategy))


def fill_planned(schedule: Schedule, classes: Sequence[PodClass], hosts: Bits) -> None:
    """Gives pods the places that earlier plans bought for their class on these hosts."""
    slots: dict[str, dict[int, int]] = defaultdict(dict)
    for index, awaited in schedule.scope.fleet.awaited.items():
        if hosts >> index & 1:
            for key, count in awaited.items():
                slots[key][index] = count
    if not slots:
        return
    variants = {each: as_scheduler_sees_it(each, schedule.topology) for each in classes if each.key in slots}

    def fill(pod_class: PodClass) -> None:
        variant, own = variants[pod_class], slots[pod_class.key]
        candidates = sum(1 << index for index, count in own.items() if count)
        while schedule.left[pod_class] and (index := lowest(candidates & variant.open_sites()[1])) >= 0:
            count = put_on_host(schedule, variant, index, min(own[index], schedule.left[pod_class]))
            own[index] -= count
            if not count or not own[index]:
                candidates &= ~(1 << index)

    _until_stuck(schedule, list(variants), fill)


def put_on_host(schedule: Schedule, variant: Variant, index: int, wanted: int) -> int:
    """Places as many of the wanted pods as the host can take now."""
    host = schedule.host(index)
    count = schedule.spare_for(host, variant.pod_class, schedule.tolerance(host, variant, wanted))
    for rule in variant.domain_rules:
        count = min(count, rule.allowance(rule.tally.domain_of_host(index)))
    if count:
        schedule.put(host, variant, count)
    return count


def put_on_draft(
    schedule: Schedule, variant: Variant, draft: Bin, rows: Bits, wanted: int, max_cost: float
) -> int:
    """Places as many of the wanted pods as the draft can take on one of `rows`, at no more than `max_cost`."""
    pod_class, listed = variant.pod_class, schedule.offerings.rows

    def attempt(count: int) -> tuple[int, Bits, int] | None:
        fitting = rows & schedule.holding(schedule.used_with(draft, pod_class, count))
        row = schedule.cheapest(draft, fitting)
        return (count, fitting, row) if row >= 0 and listed[row].cost <= max_cost else None

    wanted = schedule.tolerance(draft, variant, wanted)
    best = attempt(1) if wanted else None
    if best is None:
        return 0
    for rule in variant.domain_rules:
        wanted = min(wanted, rule.allowance(rule.tally.domain_of_row(best[2])))
        rows &= rule.tally.cell(best[2])
    count = wanted
    while count > best[0]:
        if found := attempt(count):
            best = found
        else:
            wanted = count - 1
        count = (best[0] + wanted + 1) // 2
    schedule.put(draft, variant, *best)
    return best[0]


def _until_stuck(schedule: Schedule, classes: Sequence[PodClass], place: Callable[[PodClass], None]) -> None:
    """One class's pods can open the way for another's, through an affinity or a spread."""
    while classes:
        mark = schedule.mark()
        for each in classes:
            if schedule.left[each]:
                place(each)
        if schedule.mark() == mark:
            return
        classes = [each for each in classes if schedule.left[each] and rules_of(each, schedule.topology)]


def _place(schedule: Schedule, pod_class: PodClass, strategy: Strategy) -> None:
    topology = schedule.topology
    variants = list(variants_of(pod_class, topology))
    lenient = strategy.pending and bool(len(variants) > 1 or topology.ties[pod_class].spreads)
    if lenient and _fits_as_things_are(schedule, pod_class):
        return
    if strategy.promoted:
        _make_way(schedule, variants[0], strategy.promoted)
    for variant in variants:
        if schedule.left[pod_class]:
            _Filler(schedule, variant).run()
    if lenient and schedule.left[pod_class] and topology.ties[pod_class].spreads:
        _until_stuck(
            schedule, [pod_class], lambda each: _Filler(schedule, as_scheduler_sees_it(each, topology)).run()
        )


def _fits_as_things_are(schedule: Schedule, pod_class: PodClass) -> bool:
    """If kube-scheduler can place the whole class on open nodes, it will, and a launch would be wasted."""
    scope = schedule.scope
    hosts = pod_class.hosts & scope.fleet.in_state[State.OPEN]
    if not hosts or pod_class.virtual or pod_class.displaced:
        return False
    plain = as_scheduler_sees_it(pod_class, schedule.topology)
    variant, mark = replace(plain, rows=0, hosts=plain.hosts & hosts), schedule.mark()
    _until_stuck(schedule, [pod_class], lambda _: _Filler(schedule, variant).run())
    if schedule.left[pod_class]:
        schedule.undo_to(mark)
    return not schedule.left[pod_class]


def _make_way(schedule: Schedule, variant: Variant, followers: Collection[PodClass]) -> None:
    """Puts pods that others have an affinity to where those others can join them."""
    pod_class = variant.pod_class
    for follower in followers:
        for rule in rules_of(follower, schedule.topology):
            if not rule.gathers or pod_class not in rule.tally.members:
                continue
            if rule.tally.on_host:
                # Each gets a new node of its own, which can then grow to hold the followers.
                rows = variant.rows & follower.rows
                for _ in range(
                    1 if follower is pod_class else min(schedule.left[pod_class], len(follower.pods))
                ):
                    _Filler(schedule, variant).open_draft(
                        rows & variant.open_sites()[0], min(1, schedule.left[pod_class])
                    )
            else:
                domains = schedule.scope.domains(rule.tally.key).values()
                shared = [
                    (rows, hosts) for rows, hosts in domains if rows & follower.rows or hosts & follower.hosts
                ]
                rows, hosts = union(rows for rows, _ in shared), union(hosts for _, hosts in shared)
                if not any(rule.allowance(value) for value in rule.tally.counts):
                    _Filler(
                        schedule, replace(variant, rows=variant.rows & rows, hosts=variant.hosts & hosts)
                    ).step()


class _Filler:
    """Places one variant's pods. It never goes back to a bin that had no room for them."""

    def __init__(self, schedule: Schedule, variant: Variant) -> None:
        self._schedule = schedule
        self._variant = variant
        self._class = variant.pod_class
        self._hosts = variant.hosts and schedule.hosts_with_room(self._class) & ~schedule.scope.reserved
        roomy = schedule.drafts_with_room(self._class) if variant.rows else []
        self._drafts = [each for each in roomy if each.rows & variant.rows]
        self._targets: dict[Bits, int] = {}

    def run(self) -> None:
        while self.step():
            pass

    def step(self) -> bool:
        schedule, variant = self._schedule, self._variant
        if not (wanted := schedule.left[self._class]):
            return False
        rows, hosts = variant.open_sites()
        if hosts and self._use_host(hosts, wanted):
            return True
        for tier in schedule.scope.tiers:
            in_tier = rows & tier
            if in_tier and (
                self._use_draft(in_tier, wanted)
                or self.open_draft(in_tier, wanted)
                or self._stretch(in_tier, wanted)
            ):
                return True
        return False

    def open_draft(self, rows: Bits, wanted: int) -> bool:
        schedule = self._schedule
        rows = next((rows & tier for tier in schedule.scope.tiers if rows & tier), 0)
        draft = schedule.blank_within(rows)
        usable = schedule.ledger.affordable(draft.rows)
        if not usable or not schedule.tolerance(draft, self._variant, wanted):
            return False
        if usable not in self._targets:
            self._targets[usable] = self._best_size(usable)
        target = self._targets[usable]
        draft.size = [int(levels.amounts[target]) for levels in schedule.levels]
        draft.max_cost = schedule.offerings.rows[target].cost
        wanted = schedule.spare_for(draft, self._class, wanted)
        if not put_on_draft(schedule, self._variant, draft, draft.rows, wanted, draft.max_cost):
            return False
        self._drafts.append(draft)
        return True

    def _use_host(self, allowed: Bits, wanted: int) -> bool:
        """Open nodes come first, since a pod can start there at once."""
        is_open = self._schedule.scope.fleet.in_state[State.OPEN]
        while candidates := self._hosts & allowed:
            index = lowest(candidates & is_open or candidates)
            if put_on_host(self._schedule, self._variant, index, wanted):
                return True
            self._hosts &= ~(1 << index)
        return False

    def _use_draft(self, allowed: Bits, wanted: int) -> bool:
        schedule, drafts, position = self._schedule, self._drafts, 0
        while position < len(drafts):
            draft = drafts[position]
            if not (rows := draft.rows & allowed):
                position += 1
                continue
            count = schedule.tolerance(draft, self._variant, wanted)
            count = count and schedule.spare_for(draft, self._class, count)
            if count and put_on_draft(schedule, self._variant, draft, rows, count, draft.max_cost):
                return True
            del drafts[position]
        return False

    def _stretch(self, allowed: Bits, wanted: int) -> bool:
        return any(
            put_on_draft(self._schedule, self._variant, draft, draft.rows & allowed, wanted, np.inf)
            for draft in reversed(self._schedule.drafts)
            if draft.rows & allowed
        )

    def _best_size(self, rows: Bits) -> int:
        """Among the rows that are good value for this class, the one that holds most of it."""
        schedule, candidates = self._schedule, indexes(rows)
        wanted = zip(schedule.levels, self._class.vector, strict=True)
        held = np.minimum.reduce(
            [levels.amounts[candidates] // amount for levels, amount in wanted if amount]
        )
        each = schedule.offerings.cost[candidates] / held
        return int(candidates[np.argmax(np.where(each <= each.min() * _NEAR_BEST, held, 0))])
