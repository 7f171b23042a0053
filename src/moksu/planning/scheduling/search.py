"""An exhaustive search over the placements of a handful of pods.

The optimiser keeps first fit's choices wherever one workload's place depends on another's. With few pods those
choices can all be tried. The search visits a bounded number of states, and keeps each pod's pool weight and
preferences.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from moksu.planning.constraints.ordering import is_entangled
from moksu.planning.constraints.preferences import ClassVariant, variants_of
from moksu.planning.model.bits import Bits, lowest, members, union
from moksu.planning.scheduling.first_fit import put_on_existing, put_on_new_node
from moksu.planning.scheduling.schedule import Schedule

MAX_PODS = 14
_MAX_MOVES = 6000
_MAX_NODES = 8
_MAX_CELLS = 6
_ROUNDING = 1e-9

Score = tuple[list[int], float]
"""The shortfall, then the cost."""


@dataclass(frozen=True, slots=True)
class _Pod:
    variant: ClassVariant
    tier: Bits
    optional: bool = False
    """First fit left the pod out."""


@dataclass(frozen=True, slots=True)
class _Move:
    pod: _Pod
    number: int
    """A node, a new node, or the next new node."""
    offerings: Bits = 0


def is_worth_searching(schedule: Schedule) -> bool:
    """Whether there are few pods, and a choice that the optimiser cannot make."""
    placed = [(variant, count) for _, variant, count in schedule.placements() if not variant.settled]
    left = {
        pod_class: count
        for pod_class, count in schedule.left.items()
        if count and pod_class.offerings | pod_class.nodes
    }
    if sum(count for _, count in placed) + sum(left.values()) > MAX_PODS or not (left or schedule.new_nodes):
        return False
    tangled = any(
        is_entangled(variant.pod_class, schedule.topology)
        or len({rule.counts.key for rule in variant.domain_rules}) > 1
        or variant.pod_class.volumes.claims
        for variant, _ in placed
    )
    return bool(left) or tangled or any(minimum.strict for minimum in schedule.minimums)


def search(schedule: Schedule, to_beat: Score) -> bool:
    """Rearranges first fit's schedule, and returns whether it now places more, or as many for less."""
    placements, tiers = schedule.placements(), schedule.scope.tiers
    settled = [
        (planned.number, variant, count)
        for planned, variant, count in placements
        if variant.settled and not planned.is_new
    ]
    pods = []
    for target, variant, count in placements:
        if target.is_new or not variant.settled:
            wanted = 1 << target.offering if target.is_new else variant.offerings
            pods += [_Pod(variant, next((tier for tier in tiers if tier & wanted), 0))] * count
    for pod_class, count in sorted(
        schedule.left.items(), key=lambda entry: (entry[0].virtual, -entry[0].priority)
    ):
        if count and pod_class.offerings | pod_class.nodes:
            *_, variant = variants_of(pod_class, schedule.topology)
            pods += [_Pod(variant, union(tiers), optional=True)] * count
    state = _Search(schedule, pods, (to_beat[0], to_beat[1] - _ROUNDING))
    schedule.undo_to(0)
    for index, variant, count in settled:
        schedule.put(schedule.existing(index), variant, count)
    # A pod that is stuck for good would have every placement of the others tried, at each retry.
    state.pods = [pod for pod in pods if not pod.optional or state.may_fit(pod)]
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

    def may_fit(self, pod: _Pod) -> bool:
        """Other pods only take room away, unless a rule ties this one to them."""
        mark = self.schedule.mark()
        fits = any(map(self.make, list(self._moves(pod))))
        self.schedule.undo_to(mark)
        return fits or is_entangled(pod.variant.pod_class, self.schedule.topology)

    def make(self, move: _Move) -> bool:
        schedule, variant = self.schedule, move.pod.variant
        position = move.number - schedule.scope.cluster.size
        if position < 0:
            return put_on_existing(schedule, variant, move.number, 1) > 0
        new_node = (
            schedule.new_nodes[position]
            if position < len(schedule.new_nodes)
            else schedule.blank_within(move.offerings)
        )
        return (
            put_on_new_node(schedule, variant, new_node, new_node.offerings & move.offerings, 1, np.inf) > 0
        )

    def _moves(self, pod: _Pod) -> Iterator[_Move]:
        schedule, variant = self.schedule, pod.variant
        offerings, nodes = variant.open_places()
        nodes &= schedule.nodes_with_room(variant.pod_class) & ~schedule.scope.reserved
        yield from (_Move(pod, index) for index in list(members(nodes))[:_MAX_NODES])
        for new_node in [*schedule.new_nodes, schedule.blank(offerings)]:
            fitting = (
                new_node.offerings
                & offerings
                & pod.tier
                & schedule.holding(schedule.used_with(new_node, variant.pod_class, 1))
            )
            for _ in range(_MAX_CELLS):
                if not fitting:
                    break
                cell = fitting
                for counts in (*variant.counted_in, *(rule.counts for rule in variant.domain_rules)):
                    cell &= counts.cell(lowest(fitting))
                yield _Move(pod, new_node.number, cell)
                fitting &= ~cell

    def _is_new(self, position: int) -> bool:
        """Pods of one class can reach the same state in many orders."""
        schedule = self.schedule
        nodes = frozenset(
            (index, frozenset(existing.pods.items()))
            for index, existing in schedule.nodes.items()
            if existing.pods
        )
        new_nodes = Counter(
            (new_node.offerings, frozenset(new_node.pods.items())) for new_node in schedule.new_nodes
        )
        state = (position, nodes, frozenset(new_nodes.items()))
        is_new = state not in self.seen
        self.seen.add(state)
        return is_new
