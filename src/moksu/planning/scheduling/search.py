"""An exhaustive search over the placements of a handful of pods.

The optimiser keeps the simple path's choices wherever one workload's place depends on another's. With few
pods those choices can all be tried. The search visits a bounded number of states, and keeps each pod's
pool weight and preferences.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from moksu.planning.constraints.ordering import is_entangled
from moksu.planning.constraints.preferences import Variant, variants_of
from moksu.planning.model.bits import Bits, lowest, members, union
from moksu.planning.scheduling.first_fit import put_on_draft, put_on_host
from moksu.planning.scheduling.schedule import Schedule

MAX_PODS = 14
_MAX_MOVES = 6000
_MAX_HOSTS = 8
_MAX_CELLS = 6
_ROUNDING = 1e-9

Score = tuple[list[int], float]
"""The shortfall, then the cost."""


@dataclass(frozen=True, slots=True)
class _Pod:
    variant: Variant
    tier: Bits
    optional: bool = False
    """The simple path left it out."""


@dataclass(frozen=True, slots=True)
class _Move:
    pod: _Pod
    number: int
    """A host, a draft, or the next draft."""
    rows: Bits = 0


def is_worth_searching(schedule: Schedule) -> bool:
    """Whether there are few pods, and a choice that the optimiser cannot make."""
    placed = [(variant, count) for _, variant, count in schedule.placements() if not variant.settled]
    left = {each: count for each, count in schedule.left.items() if count and each.rows | each.hosts}
    if sum(count for _, count in placed) + sum(left.values()) > MAX_PODS or not (left or schedule.drafts):
        return False
    tangled = any(
        is_entangled(variant.pod_class, schedule.topology)
        or len({rule.tally.key for rule in variant.domain_rules}) > 1
        or variant.pod_class.volumes.claims
        for variant, _ in placed
    )
    return bool(left) or tangled or any(each.strict for each in schedule.minimums)


def search(schedule: Schedule, to_beat: Score) -> bool:
    """Rearranges the simple path's schedule, and returns whether it now places more, or as many for less."""
    placements, tiers = schedule.placements(), schedule.scope.tiers
    settled = [
        (each.number, variant, count)
        for each, variant, count in placements
        if variant.settled and not each.is_draft
    ]
    pods = []
    for target, variant, count in placements:
        if target.is_draft or not variant.settled:
            wanted = 1 << target.row if target.is_draft else variant.rows
            pods += [_Pod(variant, next((tier for tier in tiers if tier & wanted), 0))] * count
    for pod_class, count in sorted(
        schedule.left.items(), key=lambda each: (each[0].virtual, -each[0].priority)
    ):
        if count and pod_class.rows | pod_class.hosts:
            *_, variant = variants_of(pod_class, schedule.topology)
            pods += [_Pod(variant, union(tiers), optional=True)] * count
    state = _Search(schedule, pods, (to_beat[0], to_beat[1] - _ROUNDING))
    schedule.undo_to(0)
    for index, variant, count in settled:
        schedule.put(schedule.host(index), variant, count)
    state.explore(0, [])
    return bool(state.best_moves) and all(map(state.make, state.best_moves))


@dataclass
class _Search:
    schedule: Schedule
    pods: list[_Pod]
    best: Score
    best_moves: list[_Move] = field(default_factory=list)
    moves_made: int = 0
    seen: set[object] = field(default_factory=set)

    def explore(self, position: int, moves: list[_Move]) -> None:
        schedule = self.schedule
        # Adding a pod never lowers the cost, so this is the best that the branch could reach.
        to_come = Counter(pod.variant.pod_class for pod in self.pods[position:])
        hope = (schedule.shortfall(to_come), schedule.cost)
        if hope >= self.best or not self._is_new(position):
            return
        if position == len(self.pods):
            self.best, self.best_moves = (hope[0], hope[1] - _ROUNDING), list(moves)
            return
        for move in list(self._moves(self.pods[position])):
            self.moves_made += 1
            mark = schedule.mark()
            if self.moves_made <= _MAX_MOVES and self.make(move):
                self.explore(position + 1, [*moves, move])
                schedule.undo_to(mark)
        if self.pods[position].optional:
            self.explore(position + 1, moves)

    def make(self, move: _Move) -> bool:
        schedule, variant = self.schedule, move.pod.variant
        position = move.number - schedule.scope.fleet.size
        if position < 0:
            return put_on_host(schedule, variant, move.number, 1) > 0
        draft = (
            schedule.drafts[position] if position < len(schedule.drafts) else schedule.blank_within(move.rows)
        )
        return put_on_draft(schedule, variant, draft, draft.rows & move.rows, 1, np.inf) > 0

    def _moves(self, pod: _Pod) -> Iterator[_Move]:
        schedule, variant = self.schedule, pod.variant
        rows, hosts = variant.open_sites()
        hosts &= schedule.hosts_with_room(variant.pod_class) & ~schedule.scope.reserved
        yield from (_Move(pod, index) for index in list(members(hosts))[:_MAX_HOSTS])
        for draft in [*schedule.drafts, schedule.blank(rows)]:
            fitting = (
                draft.rows
                & rows
                & pod.tier
                & schedule.holding(schedule.used_with(draft, variant.pod_class, 1))
            )
            for _ in range(_MAX_CELLS):
                if not fitting:
                    break
                cell = fitting
                for tally in (*variant.counted_in, *(rule.tally for rule in variant.domain_rules)):
                    cell &= tally.cell(lowest(fitting))
                yield _Move(pod, draft.number, cell)
                fitting &= ~cell

    def _is_new(self, position: int) -> bool:
        """Pods of one class can reach the same state in many orders."""
        schedule = self.schedule
        hosts = frozenset(
            (index, frozenset(host.pods.items())) for index, host in schedule.hosts.items() if host.pods
        )
        drafts = Counter((draft.rows, frozenset(draft.pods.items())) for draft in schedule.drafts)
        state = (position, hosts, frozenset(drafts.items()))
        is_new = state not in self.seen
        self.seen.add(state)
        return is_new
