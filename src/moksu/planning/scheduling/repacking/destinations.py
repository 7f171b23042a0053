"""The places between which the optimiser may move pods, and which pods it may move.

A destination is an offering to launch, or an existing node. Sets of destinations are bits like any other, with
the nodes numbered on from the offerings.
"""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from moksu.planning.constraints.domain_counts import DomainCounts
from moksu.planning.constraints.preferences import ClassVariant
from moksu.planning.filters.host_ports import clash
from moksu.planning.model.bits import Bits, indexes, lowest, members, union
from moksu.planning.scheduling.repacking.node_limits import NodeLimits
from moksu.planning.scheduling.schedule import PlannedNode, Schedule

# Each node is a column of the optimiser's problem.
_MAX_FILLED_NODES = 300
_MAX_OTHER_NODES = 100


def domain_counts_of(variant: ClassVariant) -> Iterator[DomainCounts]:
    yield from (counts for counts in variant.counted_in if not counts.on_node)
    yield from (rule.counts for rule in variant.domain_rules)


class Destinations:
    def __init__(self, schedule: Schedule, only: Collection[PlannedNode] | None = None) -> None:
        """With `only`, every other node stays as it is."""
        self._schedule = schedule
        self._scope = schedule.scope
        self._table = schedule.table
        self.first_node = schedule.table.size
        self._flexible: dict[Bits, Bits] = {}
        self._alike: dict[tuple[ClassVariant, int], Bits] = {}
        self._open_to: dict[ClassVariant, Bits] = {}
        filled = [existing for _, existing in sorted(schedule.nodes.items()) if existing.pods]
        variants = list(
            dict.fromkeys(variant for planned in filled + schedule.new_nodes for variant in planned.pods)
        )
        self.limits = NodeLimits(variants)
        self.nodes: Bits = 0
        """The existing nodes that the optimiser may use."""
        self.movable: dict[PlannedNode, int] = {}
        """The nodes to repack, each with the destination that stands for it in the incumbent."""
        if filled and only is None:
            self._offer_nodes(filled, variants)
        for new_node in schedule.new_nodes:
            if (only is None or new_node in only) and (offering := self._stated_offering(new_node)) >= 0:
                self.movable[new_node] = offering
        self.covers_all = len(self.movable) == len(filled) + len(schedule.new_nodes)

    def open_to(self, variant: ClassVariant, destination: int) -> Bits:
        """All the destinations that the variant could have at the pool weight that goes with this one."""
        offerings = variant.offerings & self._tier(variant, destination) & ~self._schedule.avoided
        return (
            offerings | (self._nodes_for(variant) & self.nodes) << self.first_node
            if self.nodes
            else offerings
        )

    def alike(self, variant: ClassVariant, destination: int) -> Bits:
        """Returns the open destinations on which no count by domain would differ from this one's."""
        if (destinations := self._alike.get((variant, destination))) is None:
            destinations = self.open_to(variant, destination)
            for counts in dict.fromkeys(domain_counts_of(variant)):
                counted = counts.offerings | counts.nodes << self.first_node
                destinations &= counted if counted >> destination & 1 else ~counted
                destinations &= self.in_domain(counts.key, self.value(counts.key, destination))
            self._alike[variant, destination] = destinations
        return destinations

    def value(self, key: str, destination: int) -> str | None:
        if destination < self.first_node:
            return self._table.column(key)[destination]
        return self._scope.cluster.column(key)[destination - self.first_node]

    def in_domain(self, key: str, value: str | None) -> Bits:
        offerings, nodes = self._scope.domains(key)[value]
        return offerings | nodes << self.first_node if self.nodes else offerings

    def flexible(self, variant: ClassVariant) -> Bits:
        """The destinations that could be filled to the brim and still leave as many choices as their minimums ask."""
        schedule = self._schedule
        if not schedule.minimums:
            return -1
        # Whether a larger type exists does not depend on the pod's size, so classes can share the answer.
        suited = variant.pod_class.suiting(self._table) & self._scope.launchable
        if suited not in self._flexible:
            self._flexible[suited] = ~union(self._too_rare(suited))
        flexible = self._flexible[suited]
        soft = (minimum.offerings for minimum in schedule.minimums if not minimum.strict)
        return flexible | union(
            offerings for offerings in soft if not variant.offerings & offerings & flexible
        )

    def _too_rare(self, suited: Bits) -> Iterator[Bits]:
        schedule = self._schedule
        for minimum in schedule.minimums:
            within = suited & minimum.offerings
            listed = indexes(within)
            sizes = np.array([levels.amounts[listed] for levels in schedule.levels]).T.tolist()
            verdicts: dict[tuple[int, ...], bool] = {}
            for offering, size in zip(listed.tolist(), map(tuple, sizes), strict=True):
                if size not in verdicts:
                    verdicts[size] = minimum.is_met(self._table, within & schedule.holding(size))
                if not verdicts[size]:
                    yield 1 << offering

    def _tier(self, variant: ClassVariant, destination: int) -> Bits:
        """A pod on a node has no pool yet, and would get the heaviest that suits it."""
        wanted = 1 << destination if destination < self.first_node else variant.offerings
        return next((tier for tier in self._scope.tiers if tier & wanted), 0)

    def _stated_offering(self, new_node: PlannedNode) -> int:
        """Returns the offering that stands for a new node in the problem, or -1 if the node has to stay as it is."""
        schedule = self._schedule
        if not self.limits.admits_bundled(new_node.pods) or schedule.avoided >> new_node.offering & 1:
            return -1
        offerings = (
            new_node.offerings & schedule.holding(self._schedule.stated_size(new_node.pods))
            if new_node.volumes
            else new_node.offerings
        )
        if schedule.minimums:
            for variant in new_node.pods:
                offerings &= self.alike(variant, new_node.offering) & self.flexible(variant)
        if offerings >> new_node.offering & 1:
            return new_node.offering
        return -1 if schedule.limit_usage.left else lowest(offerings)

    def _offer_nodes(self, filled: list[PlannedNode], variants: list[ClassVariant]) -> None:
        schedule, scope = self._schedule, self._scope
        candidates = scope.usable & ~scope.reserved & ~scope.undecided
        for existing in filled:
            if (
                len(self.movable) < _MAX_FILLED_NODES
                and candidates >> existing.number & 1
                and self._can_move(existing)
            ):
                self.movable[existing] = self.first_node + existing.number
        useful = union(
            self._nodes_for(variant) & schedule.nodes_with_room(variant.pod_class) for variant in variants
        )
        others = indexes(candidates & useful & ~union(1 << existing.number for existing in filled))
        roomiest = others[np.argsort(-scope.cluster.free("cpu")[others], kind="stable")[:_MAX_OTHER_NODES]]
        self.nodes = union(
            1 << index for index in (*roomiest.tolist(), *(existing.number for existing in self.movable))
        )

    def _can_move(self, existing: PlannedNode) -> bool:
        return (
            self.limits.admits(existing.pods)
            and all(
                not variant.settled and self._nodes_for(variant) >> existing.number & 1
                for variant in existing.pods
            )
            and all(
                needed <= size
                for needed, size in zip(self._schedule.stated_size(existing.pods), existing.size, strict=True)
            )
        )

    def _nodes_for(self, variant: ClassVariant) -> Bits:
        """The nodes that are as free for the variant as a new node: nothing running there is in its way."""
        if variant not in self._open_to:
            schedule, cluster, nodes = self._schedule, self._scope.cluster, variant.nodes
            for rule in variant.node_rules:
                running = Counter(rule.counts.by_domain)
                for index in filter(running.__contains__, schedule.nodes):
                    placed = schedule.nodes[index].pods.items()
                    running[index] -= sum(
                        count for variant, count in placed if variant.pod_class in rule.counts.members
                    )
                nodes &= ~union(1 << index for index in +running if isinstance(index, int))
            if ports := variant.pod_class.ports:
                nodes &= ~union(1 << index for index in members(nodes) if clash(ports, cluster.ports(index)))
            self._open_to[variant] = nodes
        return self._open_to[variant]
