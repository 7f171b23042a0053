"""First fit: class by class, each pod goes to the first place where every rule holds.

In order of preference, that is the claim that was bought for it, an existing node with room, a new node with
room, a further new node, and a new node grown past its best size. New nodes are tried one pool weight at a
time. First fit knows every rule; the optimiser only rearranges what it has placed.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.constraints.ordering import in_order, rules_of
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.preferences import ClassVariant, as_scheduler_sees_it, variants_of
from moksu.planning.model.bits import Bits, indexes, lowest, union
from moksu.planning.scheduling.schedule import PlannedNode, Schedule

# A new node may grow to the largest type whose price for each pod is this close to the best.
_NEAR_BEST = 1.1


@dataclass(frozen=True)
class FitStrategy:
    pending: bool
    """The pods wait for a node, so any place that kube-scheduler accepts is better than none."""
    promoted: Collection[PodClass] = ()
    """Classes that an earlier attempt left out. They go first, and those that they follow make room for them."""


def place_all(schedule: Schedule, strategy: FitStrategy) -> None:
    ordered = [
        pod_class for pod_class in in_order(schedule.topology, strategy.promoted) if not pod_class.problem
    ]
    # A buffer's pods come last, so that no real pod's place can depend on one.
    for virtual in (False, True):
        classes = [pod_class for pod_class in ordered if pod_class.virtual is virtual]
        fill_planned(schedule, classes, schedule.scope.usable)
        _until_stuck(schedule, classes, lambda pod_class: _place(schedule, pod_class, strategy))


def place_rest(schedule: Schedule, strategy: FitStrategy) -> None:
    """Tries again with the pods that were left out. No pod's place may depend on a buffer's, so those end it."""
    if not any(pod_class.virtual for pod_class in schedule.classes):
        classes = [pod_class for pod_class in in_order(schedule.topology) if not pod_class.problem]
        _until_stuck(schedule, classes, lambda pod_class: _place(schedule, pod_class, strategy))


def fill_planned(schedule: Schedule, classes: Sequence[PodClass], nodes: Bits) -> None:
    """Gives pods the places that earlier plans bought for their class on these nodes."""
    slots: dict[str, dict[int, int]] = defaultdict(dict)
    for index, awaited in schedule.scope.cluster.awaited.items():
        if nodes >> index & 1:
            for key, count in awaited.items():
                slots[key][index] = count
    if not slots:
        return
    variants = {
        pod_class: as_scheduler_sees_it(pod_class, schedule.topology)
        # Namesakes of two kinds can share slots, and one with a cap on spot cannot use them all.
        for pod_class in sorted(classes, key=lambda pod_class: pod_class.spot_share is None)
        if pod_class.key in slots
    }

    def fill(pod_class: PodClass) -> None:
        variant, own = variants[pod_class], slots[pod_class.key]
        candidates = sum(1 << index for index, count in own.items() if count)
        while schedule.left[pod_class] and (index := lowest(candidates & variant.open_places()[1])) >= 0:
            count = put_on_existing(schedule, variant, index, min(own[index], schedule.left[pod_class]))
            own[index] -= count
            if not count or not own[index]:
                candidates &= ~(1 << index)

    _until_stuck(schedule, list(variants), fill)


def put_on_existing(schedule: Schedule, variant: ClassVariant, index: int, wanted: int) -> int:
    """Places as many of the wanted pods as the node can take now."""
    existing = schedule.existing(index)
    count = schedule.spare_for(
        existing, variant.pod_class, schedule.allowed_by_node_rules(existing, variant, wanted)
    )
    for rule in variant.domain_rules:
        count = min(count, rule.allowance(rule.counts.domain_of_node(index)))
    if count:
        schedule.put(existing, variant, count)
    return count


def put_on_new_node(
    schedule: Schedule,
    variant: ClassVariant,
    new_node: PlannedNode,
    offerings: Bits,
    wanted: int,
    max_cost: float,
) -> int:
    """Places as many of the wanted pods as the new node can take on one of `offerings`, at no more than `max_cost`."""
    pod_class, listed = variant.pod_class, schedule.table.offerings

    def attempt(count: int) -> tuple[int, Bits, int] | None:
        fitting = offerings & schedule.holding(schedule.used_with(new_node, pod_class, count))
        offering = schedule.cheapest_for(new_node, variant, fitting)
        return (count, fitting, offering) if offering >= 0 and listed[offering].cost <= max_cost else None

    wanted = schedule.allowed_by_node_rules(new_node, variant, wanted)
    best = attempt(1) if wanted else None
    if best is None:
        return 0
    for rule in variant.domain_rules:
        wanted = min(wanted, rule.allowance(rule.counts.domain_of_offering(best[2])))
        offerings &= rule.counts.cell(best[2])
    count = wanted
    while count > best[0]:
        if found := attempt(count):
            best = found
        else:
            wanted = count - 1
        count = (best[0] + wanted + 1) // 2
    schedule.put(new_node, variant, *best)
    return best[0]


def _until_stuck(schedule: Schedule, classes: Sequence[PodClass], place: Callable[[PodClass], None]) -> None:
    """One class's pods can open the way for another's, through an affinity or a spread."""
    while classes:
        mark = schedule.mark()
        for pod_class in classes:
            if schedule.left[pod_class]:
                place(pod_class)
        if schedule.mark() == mark:
            return
        classes = [
            pod_class
            for pod_class in classes
            if schedule.left[pod_class] and rules_of(pod_class, schedule.topology)
        ]


def _place(schedule: Schedule, pod_class: PodClass, strategy: FitStrategy) -> None:
    topology = schedule.topology
    variants = list(variants_of(pod_class, topology))
    lenient = strategy.pending and bool(len(variants) > 1 or topology.class_rules[pod_class].spreads)
    if lenient and _fits_as_things_are(schedule, pod_class):
        return
    if strategy.promoted:
        _make_way(schedule, variants[0], strategy.promoted)
    for variant in variants:
        if schedule.left[pod_class]:
            _Filler(schedule, variant).run()
    if lenient and schedule.left[pod_class] and topology.class_rules[pod_class].spreads:
        _until_stuck(
            schedule,
            [pod_class],
            lambda pod_class: _Filler(schedule, as_scheduler_sees_it(pod_class, topology)).run(),
        )


def _fits_as_things_are(schedule: Schedule, pod_class: PodClass) -> bool:
    """If kube-scheduler can place the whole class on open nodes, it will, and a launch would be wasted."""
    scope = schedule.scope
    nodes = pod_class.nodes & scope.cluster.in_state[NodeState.OPEN]
    if not nodes or pod_class.virtual or pod_class.displaced:
        return False
    plain = as_scheduler_sees_it(pod_class, schedule.topology)
    variant, mark = replace(plain, offerings=0, nodes=plain.nodes & nodes), schedule.mark()
    _until_stuck(schedule, [pod_class], lambda _: _Filler(schedule, variant).run())
    if schedule.left[pod_class]:
        schedule.undo_to(mark)
    return not schedule.left[pod_class]


def _make_way(schedule: Schedule, variant: ClassVariant, followers: Collection[PodClass]) -> None:
    """Puts pods that others have an affinity to where those others can join them."""
    pod_class = variant.pod_class
    for follower in followers:
        for rule in rules_of(follower, schedule.topology):
            if not rule.gathers or pod_class not in rule.counts.members:
                continue
            if rule.counts.on_node:
                # Each gets a new node of its own, which can then grow to hold the followers.
                offerings = variant.offerings & follower.offerings
                for _ in range(
                    1 if follower is pod_class else min(schedule.left[pod_class], len(follower.pods))
                ):
                    _Filler(schedule, variant).open_new_node(
                        offerings & variant.open_places()[0], min(1, schedule.left[pod_class])
                    )
            else:
                domains = schedule.scope.domains(rule.counts.key).values()
                shared = [
                    (offerings, nodes)
                    for offerings, nodes in domains
                    if offerings & follower.offerings or nodes & follower.nodes
                ]
                offerings, nodes = (
                    union(offerings for offerings, _ in shared),
                    union(nodes for _, nodes in shared),
                )
                if not any(rule.allowance(value) for value in rule.counts.by_domain):
                    _Filler(
                        schedule,
                        replace(
                            variant, offerings=variant.offerings & offerings, nodes=variant.nodes & nodes
                        ),
                    ).step()


class _Filler:
    """Places one variant's pods. It never goes back to a node that had no room for them."""

    def __init__(self, schedule: Schedule, variant: ClassVariant) -> None:
        self._schedule = schedule
        self._variant = variant
        self._class = variant.pod_class
        self._nodes = variant.nodes and schedule.nodes_with_room(self._class) & ~schedule.scope.reserved
        roomy = schedule.new_nodes_with_room(self._class) if variant.offerings else []
        self._new_nodes = [planned for planned in roomy if planned.offerings & variant.offerings]
        self._targets: dict[Bits, int] = {}

    def run(self) -> None:
        while self.step():
            pass

    def step(self) -> bool:
        schedule, variant = self._schedule, self._variant
        if not (wanted := schedule.left[self._class]):
            return False
        offerings, nodes = variant.open_places()
        if nodes and self._use_existing(nodes, wanted):
            return True
        for tier in schedule.scope.tiers:
            in_tier = offerings & tier
            if in_tier and (
                self._use_new_node(in_tier, wanted)
                or self.open_new_node(in_tier, wanted)
                or self._stretch(in_tier, wanted)
            ):
                return True
        return False

    def open_new_node(self, offerings: Bits, wanted: int) -> bool:
        schedule = self._schedule
        offerings = next((offerings & tier for tier in schedule.scope.tiers if offerings & tier), 0)
        new_node = schedule.blank_within(offerings)
        usable = schedule.limit_usage.affordable(new_node.offerings)
        if not usable or not schedule.allowed_by_node_rules(new_node, self._variant, wanted):
            return False
        if usable not in self._targets:
            self._targets[usable] = self._best_size(usable)
        target = self._targets[usable]
        new_node.size = [int(levels.amounts[target]) for levels in schedule.levels]
        new_node.max_cost = schedule.table.offerings[target].cost
        wanted = schedule.spare_for(new_node, self._class, wanted)
        if not put_on_new_node(
            schedule, self._variant, new_node, new_node.offerings, wanted, new_node.max_cost
        ):
            return False
        self._new_nodes.append(new_node)
        return True

    def _use_existing(self, allowed: Bits, wanted: int) -> bool:
        """Open nodes come first, since a pod can start there at once."""
        is_open = self._schedule.scope.cluster.in_state[NodeState.OPEN]
        while candidates := self._nodes & allowed:
            index = lowest(candidates & is_open or candidates)
            if put_on_existing(self._schedule, self._variant, index, wanted):
                return True
            self._nodes &= ~(1 << index)
        return False

    def _use_new_node(self, allowed: Bits, wanted: int) -> bool:
        schedule, new_nodes, position = self._schedule, self._new_nodes, 0
        while position < len(new_nodes):
            new_node = new_nodes[position]
            if not (offerings := new_node.offerings & allowed):
                position += 1
                continue
            count = schedule.allowed_by_node_rules(new_node, self._variant, wanted)
            count = count and schedule.spare_for(new_node, self._class, count)
            if count and put_on_new_node(
                schedule, self._variant, new_node, offerings, count, new_node.max_cost
            ):
                return True
            del new_nodes[position]
        return False

    def _stretch(self, allowed: Bits, wanted: int) -> bool:
        return any(
            put_on_new_node(
                self._schedule, self._variant, new_node, new_node.offerings & allowed, wanted, np.inf
            )
            for new_node in reversed(self._schedule.new_nodes)
            if new_node.offerings & allowed
        )

    def _best_size(self, offerings: Bits) -> int:
        """Picks the offering that holds most of the class, among those that are good value for it."""
        schedule, candidates = self._schedule, indexes(offerings)
        wanted = zip(schedule.levels, self._class.vector, strict=True)
        held = np.minimum.reduce(
            [levels.amounts[candidates] // amount for levels, amount in wanted if amount]
        )
        per_pod = schedule.table.cost[candidates] / held
        return int(candidates[np.argmax(np.where(per_pod <= per_pod.min() * _NEAR_BEST, held, 0))])
