"""What one planning pass works on: the existing nodes that count, and the offerings that could be launched."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy

import numpy as np
from numpy.typing import NDArray

from moksu.api import labels as keys
from moksu.api.nodeclaim import NodeClaim
from moksu.api.pod import WorkloadId
from moksu.api.podspec import PodSpec
from moksu.api.quantity import MEMORY
from moksu.api.settings import Settings
from moksu.planning.capacity.cluster_nodes import ClusterNodes, cluster_nodes
from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.capacity.offerings import OfferingTable, offering_table
from moksu.planning.capacity.room import room_of
from moksu.planning.model.bits import Bits, members, union
from moksu.planning.model.open_labels import LabelDemands
from moksu.planning.model.spreading import ReplicaCaps
from moksu.planning.snapshot import Snapshot

Domains = dict[str | None, tuple[Bits, Bits]]
"""For each value of a label, the offerings and the nodes that have it."""


class Scope:
    def __init__(
        self,
        snapshot: Snapshot,
        now: float,
        settings: Settings,
        specs: Iterable[PodSpec] = (),
        *,
        present: Bits | None = None,
        closed: Bits = 0,
    ) -> None:
        """`specs` are those of the pods to place. `present` defaults to the nodes that are not leaving.

        The pods on a `closed` node count, but it is given no more.
        """
        self.snapshot = snapshot
        self.now = now
        self.settings = settings
        self.cluster = cluster = cluster_nodes(snapshot)
        self.present = cluster.all & ~cluster.in_state[NodeState.LEAVING] if present is None else present
        self.usable = (
            self.present & (cluster.in_state[NodeState.OPEN] | cluster.in_state[NodeState.COMING]) & ~closed
        )
        stalled = sum(1 << index for index in cluster.awaited if cluster.nodes[index].is_stalled(now))
        self.reserved = cluster.replacements | stalled
        """The nodes that take only the pods that they were bought for."""
        specs = list(specs)
        self.table = table = offering_table(snapshot, settings, _label_demands(specs, cluster))
        requests = {spec.requests.get(MEMORY, 0) for spec in specs}
        self.room = room_of(table, cluster, requests if settings.planning.guard_launch_price else None)
        self.tiers = self._tiers()
        """The offerings of the pools that launch for pods, by descending weight."""
        self.obtainable = table.available & self.room.for_daemons
        if not settings.gates.reserved_capacity:
            self.obtainable &= ~table.having(keys.CAPACITY_TYPE, keys.RESERVED)
        self.launchable = self.obtainable & union(self.tiers)
        self.options = {
            index: offerings
            for index in members(cluster.in_state[NodeState.COMING])
            if (existing := cluster.nodes[index]).unlaunched
            and existing.claim
            and (offerings := _options(table, existing.claim))
        }
        """For each claim that has not launched, the offerings that it may become."""
        self._free: dict[str, NDArray[np.int64]] = {}
        self.replica_caps: Mapping[WorkloadId, ReplicaCaps] = {}
        """The default spreading that this pass tries to keep, by workload."""
        self._domains: dict[str, Domains] = {}
        self._within: dict[Bits, Bits] = {}
        self.undecided = sum(1 << index for index in self.options)

    def add_resource(self, name: str, by_offering: NDArray[np.int64], by_node: NDArray[np.int64]) -> None:
        """Adds a resource that only this pass knows, with how much of it each offering and node has free."""
        self.room = self.room.with_resource(name, by_offering)
        self._free[name] = by_node

    def free(self, resource: str) -> NDArray[np.int64]:
        return self._free[resource] if resource in self._free else self.cluster.free(resource)

    def with_caps(self, replica_caps: Mapping[WorkloadId, ReplicaCaps]) -> "Scope":
        scope = copy(self)
        scope.replica_caps = replica_caps
        return scope

    def nodes_like(self, offerings: Bits, nodes: Bits) -> Bits:
        """Corrects `nodes`, found by label, for claims whose labels are still open: all their options must do."""
        if not self.options:
            return nodes
        if offerings not in self._within:
            self._within[offerings] = sum(
                1 << index for index, options in self.options.items() if not options & ~offerings
            )
        return nodes & ~self.undecided | self._within[offerings]

    def domains(self, key: str) -> Domains:
        if key not in self._domains:
            offerings, nodes = self.table.domains(key), self.cluster.domains(key)
            self._domains[key] = {
                value: (offerings.get(value, 0), nodes.get(value, 0)) for value in {**offerings, **nodes}
            }
        return self._domains[key]

    def pool_refusal(self, pool_name: str) -> str:
        """Why a pool launches nothing for pods; empty if it does."""
        pool = self.snapshot.pools[pool_name]
        if pool.deleting:
            return "the pool is being deleted"
        if pool.is_static:
            return "the pool is static (it sets replicas), so it never launches for pods"
        return self.snapshot.pool_problems.get(pool_name, "")

    def _tiers(self) -> list[Bits]:
        by_weight: dict[int, Bits] = defaultdict(int)
        for name, pool in self.snapshot.pools.items():
            if not self.pool_refusal(name):
                by_weight[pool.spec.weight or 0] |= self.table.of_pool(name)
        return [by_weight[weight] for weight in sorted(by_weight, reverse=True)]


def _label_demands(specs: Sequence[PodSpec], cluster: ClusterNodes) -> LabelDemands:
    coming = (cluster.nodes[index] for index in members(cluster.in_state[NodeState.COMING]))
    other_keys = {owners.term.topology_key for owners in cluster.anti_affinity_owners}
    if any(spec.volumes for spec in specs):
        other_keys |= cluster.storage.topology_keys
    return LabelDemands(
        pods=specs,
        daemons=[daemon.spec for daemon in cluster.daemons],
        claims=[
            existing.claim.spec.requirements for existing in coming if existing.claim and existing.unlaunched
        ],
        other_keys=other_keys,
    )


def _options(table: OfferingTable, claim: NodeClaim) -> Bits:
    pool = table.pools.get(claim.pool_name)
    if pool is None:
        return 0
    offerings = table.of_pool(pool.name)
    for requirement in claim.spec.requirements:
        narrowed = offerings & table.matching([requirement])
        # An open label that no pod mentions has offerings for one of its values only.
        if narrowed or requirement.key not in pool.open_labels:
            offerings = narrowed
    return offerings
