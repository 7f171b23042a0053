"""A schedule in the making: which pods are on which existing and new nodes, with every count kept in step.

A new node holds the set of offerings that could still carry its pods, and is charged for the cheapest
affordable one. Every change goes through `put`, and can be undone.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from moksu.planning.capacity.cluster_nodes import MAX_AMOUNT
from moksu.planning.capacity.limits import LimitUsage, limits_of
from moksu.planning.capacity.min_values import Minimum, attainable, minimums_of
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.domain_counts import Domain, DomainCounts
from moksu.planning.constraints.pod_classes import PodClass, needs_alone
from moksu.planning.constraints.preferences import ClassVariant
from moksu.planning.constraints.topology import SpreadId, Topology
from moksu.planning.filters.host_ports import clash
from moksu.planning.model.bits import Bits, from_array, indexes, lowest
from moksu.planning.model.host_ports import HostPort


@dataclass(slots=True, eq=False)
class PlannedNode:
    """An existing node that is given pods, or a new one. New nodes are numbered on from the existing ones."""

    number: int
    is_new: bool
    size: list[int]
    """An existing node's free room, or how far a new node should grow while another could be opened."""
    used: list[int]
    ports: tuple[HostPort, ...] = ()
    volumes: frozenset[tuple[str, str]] = frozenset()
    pods: dict[ClassVariant, int] = field(default_factory=dict)
    offerings: Bits = 0
    offering: int = -1
    max_cost: float = 0.0
    """The cost that goes with `size`."""
    minimums: tuple[Minimum, ...] = ()


_Change = tuple[
    PlannedNode, ClassVariant, int, list[int], tuple[HostPort, ...], frozenset[tuple[str, str]], Bits, int
]


class Schedule:
    def __init__(
        self, scope: Scope, classes: Sequence[PodClass], empty_domains: Collection[SpreadId] = ()
    ) -> None:
        self.scope = scope
        self.table = scope.table
        self.classes = classes
        self.topology = Topology(scope, classes, empty_domains)
        self.limit_usage = LimitUsage(limits_of(scope))
        self.minimums = minimums_of(scope)
        self.resources = _resources_of(classes)
        self.levels = [scope.room.of(name) for name in self.resources]
        self.left = {pod_class: len(pod_class.pods) for pod_class in classes}
        self.nodes: dict[int, PlannedNode] = {}
        self.new_nodes: list[PlannedNode] = []
        self.avoided: Bits = 0
        """Offerings that would upset a finished spread."""
        self.free = self._free_room()
        """The room that each existing node had before this schedule, by resource."""
        self._node_spare = self.free.copy()
        self._new_node_spare = np.zeros((len(self.resources), 64), dtype=np.int64)
        self._changes: list[_Change] = []
        for pod_class in classes:
            pod_class.vector = [
                min(pod_class.requests.get(name, 0), MAX_AMOUNT + 1) for name in self.resources
            ]

    @property
    def cost(self) -> float:
        return sum(self.table.offerings[new_node.offering].cost for new_node in self.new_nodes)

    def shortfall(self, to_come: Mapping[PodClass, int] | None = None) -> list[int]:
        """The pods left out at each priority, highest first, so that less is better. Buffers' pods come last."""
        left: dict[tuple[bool, int], int] = defaultdict(int)
        for pod_class, count in self.left.items():
            left[pod_class.virtual, -pod_class.priority] += count - (to_come or {}).get(pod_class, 0)
        return [count for _, count in sorted(left.items())]

    def existing(self, index: int) -> PlannedNode:
        if index not in self.nodes:
            cluster, free = self.scope.cluster, self._node_spare[:, index].tolist()
            self.nodes[index] = PlannedNode(
                index, False, free, [0] * len(free), cluster.ports(index), cluster.volumes(index)
            )
        return self.nodes[index]

    def blank(self, offerings: Bits, minimums: tuple[Minimum, ...] = ()) -> PlannedNode:
        """An empty new node. It joins the schedule with its first pod."""
        number, nothing = self.scope.cluster.size + len(self.new_nodes), [0] * len(self.resources)
        return PlannedNode(number, True, nothing, nothing, offerings=offerings, minimums=minimums)

    def blank_within(self, offerings: Bits) -> PlannedNode:
        """Starts a new node that keeps the minimums which it can meet, and avoids pools whose strict ones it cannot."""
        affordable = self.limit_usage.affordable(offerings)
        usable, minimums = attainable(self.minimums, self.table, affordable)
        return self.blank(offerings & ~(affordable & ~usable), minimums)

    def nodes_with_room(self, pod_class: PodClass) -> Bits:
        return from_array(_with_room(self._node_spare, pod_class.vector)) if self.scope.usable else 0

    def new_nodes_with_room(self, pod_class: PodClass) -> list[PlannedNode]:
        new_nodes = self.new_nodes
        found = _with_room(self._new_node_spare[:, : len(new_nodes)], pod_class.vector).nonzero()[0]
        return [new_nodes[index] for index in found.tolist()]

    def holding(self, used: Sequence[int]) -> Bits:
        offerings = self.table.all
        for levels, amount in zip(self.levels, used, strict=True):
            if amount:
                offerings &= levels.at_least(amount)
        return offerings

    def used_with(self, target: PlannedNode, pod_class: PodClass, count: int) -> list[int]:
        used = [now + count * request for now, request in zip(target.used, pod_class.vector, strict=True)]
        if pod_class.volumes.claims:
            for resource, _ in pod_class.volumes.claims - target.volumes:
                used[self.resources.index(resource)] += 1
        return used

    def stated_size(self, pods: Mapping[ClassVariant, int]) -> list[int]:
        """The problem counts a shared volume once for each pod."""
        size = [0] * len(self.resources)
        for variant, count in pods.items():
            needs = needs_alone(variant.pod_class)
            for position, name in enumerate(self.resources):
                size[position] += needs.get(name, 0) * count
        return size

    def allowed_by_node_rules(self, target: PlannedNode, variant: ClassVariant, wanted: int) -> int:
        """How many of the wanted pods can join, going by node rules and ports alone."""
        for rule in variant.node_rules:
            wanted = min(wanted, rule.allowance(target.number))
        if ports := variant.pod_class.ports:
            return 0 if clash(ports, target.ports) else min(wanted, 1)
        return wanted

    def spare_for(self, target: PlannedNode, pod_class: PodClass, wanted: int) -> int:
        """Counts how many of the wanted pods fit within the node's size."""
        used = self.used_with(target, pod_class, 0) if pod_class.volumes.claims else target.used
        for size, now, before, request in zip(target.size, used, target.used, pod_class.vector, strict=True):
            if now > size and now > before:
                return 0
            if request and size - now < wanted * request:
                wanted = (size - now) // request
        return max(wanted, 0)

    def cheapest(self, new_node: PlannedNode, offerings: Bits) -> int:
        """The offering that a new node narrowed to these would be charged for, or -1 if it cannot be."""
        offerings = self.limit_usage.affordable(offerings, new_node.offering)
        offering = lowest(offerings)
        for minimum in new_node.minimums:
            if (
                offering >= 0
                and minimum.offerings >> offering & 1
                and not minimum.is_met(self.table, offerings)
            ):
                return -1
        return offering

    def cheapest_for(self, new_node: PlannedNode, variant: ClassVariant, offerings: Bits) -> int:
        """A counted pod pins its node to one domain, and a strict minimum must hold within that."""
        strict = [minimum for minimum in new_node.minimums if minimum.strict]
        while (offering := self.cheapest(new_node, offerings)) >= 0 and strict:
            pinned = offerings
            for counts in variant.counted_in:
                pinned &= counts.cell(offering)
            if all(
                minimum.is_met(self.table, pinned) for minimum in strict if minimum.offerings >> offering & 1
            ):
                break
            offerings &= ~pinned
        return offering

    def put(
        self, target: PlannedNode, variant: ClassVariant, count: int, offerings: Bits = 0, offering: int = -1
    ) -> None:
        """Checks nothing. A new node narrows to `offerings`, and is charged for `offering`, which is one of them."""
        pod_class = variant.pod_class
        self._changes.append(
            (
                target,
                variant,
                count,
                target.used,
                target.ports,
                target.volumes,
                target.offerings,
                target.offering,
            )
        )
        target.used = self.used_with(target, pod_class, count)
        target.ports += pod_class.ports
        if pod_class.volumes.claims:
            target.volumes |= pod_class.volumes.claims
        if target.is_new:
            if not target.pods:
                self._append(target)
            for counts in variant.counted_in:
                offerings &= counts.cell(offering)
            self.narrow(target, offerings, offering)
        target.pods[variant] = target.pods.get(variant, 0) + count
        self._count(target, variant, count)
        self._note_spare(target)

    def add_empty(self, new_node: PlannedNode, offering: int) -> None:
        """Adds a node that is wanted for its own sake."""
        self._append(new_node)
        self.narrow(new_node, new_node.offerings, offering)

    def placements(self) -> list[tuple[PlannedNode, ClassVariant, int]]:
        """Lists the placements in the order in which they were made, which keeps every rule at every step."""
        return [(target, variant, count) for target, variant, count, *_ in self._changes]

    def narrow(self, new_node: PlannedNode, offerings: Bits, offering: int) -> None:
        self.limit_usage.move(new_node.offering, offering)
        new_node.offerings, new_node.offering = offerings, offering

    def mark(self) -> int:
        return len(self._changes)

    def undo_to(self, mark: int) -> None:
        while len(self._changes) > mark:
            target, variant, count, used, ports, volumes, offerings, offering = self._changes.pop()
            target.used, target.ports, target.volumes = used, ports, volumes
            self._count(target, variant, -count)
            target.pods[variant] -= count
            if not target.pods[variant]:
                del target.pods[variant]
            self._note_spare(target)
            if target.is_new:
                self.narrow(target, offerings, offering)
                if not target.pods:
                    self.new_nodes.pop()

    def dissolve(self, targets: Collection[PlannedNode]) -> None:
        """Takes the pods off these nodes, and drops the new ones among them. Nothing before this can be undone."""
        kept = [planned for planned in self.new_nodes if planned not in targets]
        nodes = [planned for planned in targets if not planned.is_new]
        for target in nodes + self.new_nodes:
            for variant, count in target.pods.items():
                self._count(target, variant, -count)
            self.limit_usage.move(target.offering, -1)
        for existing in nodes:
            self._node_spare[:, existing.number] = existing.size
            del self.nodes[existing.number]
        self.new_nodes = []
        for old in kept:
            new_node = self.blank(old.offerings, old.minimums)
            for variant, count in old.pods.items():
                self.put(new_node, variant, count, old.offerings, old.offering)
        self._changes = []

    def domain_of(self, target: PlannedNode, counts: DomainCounts) -> Domain:
        """Returns None where the node's pods are not counted."""
        if not target.is_new:
            return counts.domain_of_node(target.number) if counts.nodes >> target.number & 1 else None
        if not counts.offerings >> target.offering & 1:
            return None
        return target.number if counts.on_node else counts.domain_of_offering(target.offering)

    def _count(self, target: PlannedNode, variant: ClassVariant, count: int) -> None:
        self.left[variant.pod_class] -= count
        for counts in variant.counted_in:
            counts.add(self.domain_of(target, counts), count)

    def _append(self, new_node: PlannedNode) -> None:
        if len(self.new_nodes) == self._new_node_spare.shape[1]:
            self._new_node_spare = np.hstack([self._new_node_spare, np.zeros_like(self._new_node_spare)])
        self.new_nodes.append(new_node)

    def _note_spare(self, target: PlannedNode) -> None:
        spare = [size - used for size, used in zip(target.size, target.used, strict=True)]
        if target.is_new:
            self._new_node_spare[:, target.number - self.scope.cluster.size] = spare
        else:
            self._node_spare[:, target.number] = spare

    def _free_room(self) -> NDArray[np.int64]:
        """A claim that has not launched has the room of the smallest thing that it may become."""
        scope = self.scope
        shape = (len(self.resources), scope.cluster.size)
        free = np.array([scope.free(name) for name in self.resources], dtype=np.int64).reshape(shape)
        for index, options in scope.options.items():
            offerings = indexes(options)
            free[:, index] = [max(0, levels.amounts[offerings].min()) for levels in self.levels]
        return free


def _resources_of(classes: Sequence[PodClass]) -> list[str]:
    names = {name for pod_class in classes for name in pod_class.requests}
    return sorted(names.union(resource for pod_class in classes for resource, _ in pod_class.volumes.claims))


def _with_room(spare: NDArray[np.int64], vector: Sequence[int]) -> NDArray[np.bool_]:
    fits = np.ones(spare.shape[1], dtype=np.bool_)
    for amounts, amount in zip(spare, vector, strict=True):
        if amount:
            fits &= amounts >= amount
    return fits
