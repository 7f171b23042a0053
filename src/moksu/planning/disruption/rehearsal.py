"""Plays out where kube-scheduler would put the pods of nodes that are drained.

moksu closes no running node, so kube-scheduler places every evicted pod, its own way: on the emptiest node, away
from the pod's twins and from `PreferNoSchedule` taints. A packing that exists may not be the one that it finds,
so a move is rehearsed before it is made, in more than one order.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, zip_longest

import numpy as np
from numpy.typing import NDArray

from moksu.api.core import PREFER_NO_SCHEDULE
from moksu.api.labels import ZONE
from moksu.api.pod import Pod, WorkloadId
from moksu.api.quantity import CPU, MEMORY
from moksu.api.settings import Settings
from moksu.planning.capacity.cluster_nodes import cluster_nodes
from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.concentration import concentrated
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.preferences import variants_of
from moksu.planning.constraints.replica_spread import replica_caps
from moksu.planning.model.bits import indexes, to_array
from moksu.planning.model.buffers import is_stand_in, is_virtual
from moksu.planning.model.expected_node import expected_node
from moksu.planning.model.headroom import missing_share
from moksu.planning.model.pod_size import eviction_order
from moksu.planning.model.records import UNWANTED
from moksu.planning.model.spreading import Spreading, is_replicated
from moksu.planning.plan import NewNode, Plan
from moksu.planning.planner import prepare
from moksu.planning.scheduling.first_fit import put_on_existing
from moksu.planning.scheduling.schedule import Schedule
from moksu.planning.snapshot import Snapshot
from moksu.planning.verifier import verify

# The weights of kube-scheduler's default profile, where those for room and balance are one.
_SPREAD_WEIGHT = 2
_TAINT_WEIGHT = 3
# Its default spread constraints allow a skew of 3 over nodes and 5 over zones, and add each less one.
_SPREAD_OFFSET = 6
# A move may use up this share of the headroom, which is less than would buy it back.
_HEADROOM_SLACK = 0.25


@dataclass(frozen=True)
class Landing:
    plan: Plan
    """Where the pods go in the likeliest order."""
    stranded: tuple[Pod, ...] = ()
    """The pods that some order leaves without a node, or else those that it crowds with their twins."""


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    snapshot: Snapshot
    now: float
    settings: Settings
    closed: Collection[str] = ()
    """The nodes whose room must not be counted on."""
    unwanted: Collection[str] | None = None
    """The nodes that will have moksu's `PreferNoSchedule` taint. By default, those that have it."""
    virtual: Sequence[Pod] = ()
    """The buffers' pods and the headroom, which must still have room afterwards."""

    orders: int = 2
    """How many orders to play: the likeliest, then one near it, then unlikely ones."""

    def play(self, gone: Collection[str], pods: Sequence[Pod], new_nodes: Sequence[NewNode] = ()) -> Landing:
        names = [f"(replacement {number})" for number in range(len(new_nodes))]
        snapshot = self.snapshot
        if new_nodes:
            joined = {
                name: expected_node(name, node, snapshot.pools[node.pool], self.now)
                for name, node in zip(names, new_nodes, strict=True)
            }
            snapshot = replace(snapshot, nodes={**snapshot.nodes, **joined})
        cluster = cluster_nodes(snapshot)
        closed = cluster.named(self.closed) | cluster.in_state[NodeState.COMING]
        scope, classes = prepare(
            snapshot, [*pods, *self.virtual], self.now, self.settings, gone=cluster.named(gone), closed=closed
        )
        scores = _Scores(scope, self.unwanted)
        caps = replica_caps(scope, classes, Spreading(zone_share=1, as_at_present=True))
        placements, stranded = [], list[Pod]()
        for order in islice(_orders(pods), self.orders):
            placed, stranded = _place(
                scope, classes, [*order, *sorted(self.virtual, key=eviction_order)], scores
            )
            placements.append(placed)
            if not stranded:
                crowded = set(concentrated(scope, _of_real_pods(placed), caps))
                stranded = list({pod.workload_id: pod for pod in pods if pod.workload_id in crowded}.values())
            if stranded:
                break
        placed = placements[0]
        if not stranded and verify(scope, _of_real_pods(placed)):
            stranded = list(pods)
        # A replacement takes only its planned pods. Were a buffer's not among them, a node would be bought for those.
        filled = tuple(
            replace(node, pods=tuple(placed.pop(name, ())))
            for name, node in zip(names, new_nodes, strict=True)
        )
        return Landing(replace(_of_real_pods(placed), new_nodes=filled), tuple(stranded))


def _of_real_pods(placed: Mapping[str, Sequence[Pod]]) -> Plan:
    real = {name: tuple(pod for pod in pods if not is_virtual(pod)) for name, pods in placed.items()}
    return Plan(on_nodes={name: pods for name, pods in real.items() if pods})


def _orders(pods: Sequence[Pod]) -> Iterator[list[Pod]]:
    """Each drain evicts its largest pods first. Drains run side by side, and PDBs hold some pods back."""
    by_node: dict[str, list[Pod]] = {}
    for pod in sorted(pods, key=eviction_order):
        by_node.setdefault(pod.node_name, []).append(pod)
    together = [pod for turn in zip_longest(*by_node.values()) for pod in turn if pod]
    yield together
    if len(together) > 2:
        random = np.random.default_rng(0)
        delays = random.uniform(0, len(together) / 4, len(together))
        yield [together[index] for index in np.argsort(np.arange(len(together)) + delays).tolist()]
        yield sorted(pods, key=eviction_order, reverse=True)
        while True:
            yield [together[index] for index in random.permutation(len(together)).tolist()]


def _place(
    scope: Scope, classes: Sequence[PodClass], order: Sequence[Pod], scores: "_Scores"
) -> tuple[dict[str, list[Pod]], list[Pod]]:
    """A pod keeps the preferences that it enjoys, so those count as requirements."""
    schedule = Schedule(scope, classes)
    variants = {pod_class: next(variants_of(pod_class, schedule.topology)) for pod_class in classes}
    class_of = {pod.key: pod_class for pod_class in classes for pod in pod_class.pods}
    placed: dict[str, list[Pod]] = {}
    scores.reset()

    def place(pod: Pod) -> bool:
        pod_class = class_of[pod.key]
        variant = variants[pod_class]
        fitting = variant.open_places()[1] & schedule.nodes_with_room(pod_class) & ~scope.reserved
        if not fitting:
            return False
        for index in scores.ranked(pod_class, indexes(fitting)):
            if put_on_existing(schedule, variant, index, 1):
                scores.add(pod_class, index)
                placed.setdefault(scope.cluster.nodes[index].name, []).append(pod)
                return True
        return False

    # kube-scheduler tries a pod again once others have been placed.
    waiting = list(order)
    while len(left := [pod for pod in waiting if not place(pod)]) < len(waiting):
        waiting = left
    if missing_share(filter(is_stand_in, waiting), filter(is_stand_in, order)) <= _HEADROOM_SLACK:
        waiting = [pod for pod in waiting if not is_stand_in(pod)]
    return placed, waiting


class _Scores:
    """Ranks nodes as kube-scheduler's default profile does."""

    def __init__(self, scope: Scope, unwanted: Collection[str] | None) -> None:
        self._scope, cluster = scope, scope.cluster
        sizes = [[node.allocatable.get(name) or 1 for node in cluster.nodes] for name in (CPU, MEMORY)]
        self._sizes = np.array(sizes, dtype=np.float64)
        self._zones = np.unique([zone or "" for zone in cluster.column(ZONE)], return_inverse=True)[1]
        avoided = 0 if unwanted is None else cluster.named(unwanted)
        for taints, nodes in cluster.taint_groups:
            soft = (taint for taint in taints if taint.effect == PREFER_NO_SCHEDULE)
            if any(unwanted is None or not taint.same_as(UNWANTED) for taint in soft):
                avoided |= nodes
        self._avoided = to_array(avoided, cluster.size)
        self.reset()

    def reset(self) -> None:
        self._free = np.array([self._scope.cluster.free(name) for name in (CPU, MEMORY)], dtype=np.float64)
        self._twins: dict[WorkloadId, list[int]] = {}

    def add(self, pod_class: PodClass, index: int) -> None:
        self._free[:, index] -= _requests(pod_class)
        self._twins_of(pod_class).append(index)

    def ranked(self, pod_class: PodClass, nodes: NDArray[np.intp]) -> Iterator[int]:
        """The best node nearly always takes the pod, so the others are sorted only if it does not."""
        scores = self._scores(pod_class, nodes) if len(nodes) > 1 else np.zeros(1)
        yield int(nodes[scores.argmax()])
        yield from nodes[np.argsort(-scores, kind="stable")[1:]].tolist()

    def _scores(self, pod_class: PodClass, nodes: NDArray[np.intp]) -> NDArray[np.float64]:
        cpu, memory = (
            (free.take(nodes) - wanted) / sizes.take(nodes)
            for free, sizes, wanted in zip(self._free, self._sizes, _requests(pod_class), strict=True)
        )
        if pod_class.virtual:
            # These only test for room, which the tightest fit finds best.
            tightness: NDArray[np.float64] = -(cpu + memory)
            return tightness
        least_allocated, balance = (cpu + memory) / 2, 1 - np.abs(cpu - memory) / 2
        scores: NDArray[np.float64] = least_allocated + balance - _TAINT_WEIGHT * self._avoided[nodes]
        if is_replicated(pod_class.pods[0]) and not pod_class.spec.topology_spread_constraints:
            twins = np.array(self._twins_of(pod_class), dtype=np.intp)
            on_node = np.bincount(twins, minlength=len(self._zones))[nodes]
            zone_of = self._zones.take(nodes)
            in_zone = np.bincount(self._zones[twins], minlength=len(self._zones)).take(zone_of)
            zones = np.count_nonzero(np.bincount(zone_of))
            crowding = on_node * math.log(len(nodes) + 2) + in_zone * math.log(zones + 2) + _SPREAD_OFFSET
            scores -= _SPREAD_WEIGHT * crowding / crowding.max()
        return scores

    def _twins_of(self, pod_class: PodClass) -> list[int]:
        workload, scope = pod_class.pods[0].workload_id, self._scope
        if workload not in self._twins:
            self._twins[workload] = [
                index for index in scope.cluster.nodes_of(workload) if scope.present >> index & 1
            ]
        return self._twins[workload]


def _requests(pod_class: PodClass) -> NDArray[np.float64]:
    return np.array([pod_class.requests.get(name, 0) for name in (CPU, MEMORY)], dtype=np.float64)
