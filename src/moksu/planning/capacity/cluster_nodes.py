"""The nodes that exist or are on their way, with the room that each has left.

They are read once for a snapshot and never change, so any number of plans and what-ifs can share them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakKeyDictionary, proxy

import numpy as np
from numpy.typing import NDArray

from moksu.api import labels as keys
from moksu.api.core import Taint
from moksu.api.pod import Pod, WorkloadId
from moksu.api.podspec import PodAffinityTerm
from moksu.planning.caches import CacheKey
from moksu.planning.capacity.daemons import Daemon, daemons_of
from moksu.planning.capacity.existing_node import ExistingNode, NodeReader, NodeState
from moksu.planning.capacity.running_pods import RunningPodIndex
from moksu.planning.filters.static_volumes import DISCOVERY_SECONDS
from moksu.planning.filters.volumes import (
    ATTACHMENTS,
    LOCAL_VOLUMES,
    UNLIMITED_ATTACHMENTS,
    PodVolumes,
    Storage,
    attachment_resource,
)
from moksu.planning.model.bits import Bits, from_flags, members, to_array
from moksu.planning.model.host_ports import HostPort
from moksu.planning.model.label_index import NAME_FIELD, UNNAMED, LabelIndex
from moksu.planning.model.planned_pods import awaited_pods, replaced_claims
from moksu.planning.snapshot import Snapshot

MAX_AMOUNT = 1 << 61
"""Amounts are clipped to this before they enter an array, where sums must not overflow."""


@dataclass(slots=True)
class AntiAffinityOwners:
    """Running pods that have one required anti-affinity term in common."""

    sample: Pod
    workload: str
    term: PodAffinityTerm
    nodes: list[int] = field(default_factory=list)


class ClusterNodes(LabelIndex):
    def __init__(self, snapshot: Snapshot, nodes: Sequence[ExistingNode]) -> None:
        super().__init__(len(nodes))
        self.snapshot = snapshot
        self.nodes = nodes
        self.storage = Storage(snapshot)
        self.running_pods = RunningPodIndex(nodes)
        self.index_of = {existing.claim.name: index for index, existing in enumerate(nodes) if existing.claim}
        self.index_of |= {existing.name: index for index, existing in enumerate(nodes)}
        self.in_state = {
            state: from_flags(existing.state is state for existing in nodes) for state in NodeState
        }
        self._free: dict[str, NDArray[np.int64]] = {}
        self._volumes: dict[int, frozenset[tuple[str, str]]] = {}

    def named(self, names: Iterable[str]) -> Bits:
        """The nodes with these node or claim names."""
        return sum({1 << self.index_of[name] for name in names if name in self.index_of})

    @cached_property
    def daemons(self) -> tuple[Daemon, ...]:
        newest: dict[str, Pod] = {}
        for existing in sorted(
            self.nodes, key=lambda existing: existing.node.created_at if existing.node else 0.0
        ):
            newest |= existing.usage.daemons
        return daemons_of(self.snapshot, newest)

    @cached_property
    def awaiting_daemon(self) -> dict[Daemon, Bits]:
        """The nodes that each DaemonSet is still to put a pod on."""
        return {
            daemon: daemon.targets(self)
            & from_flags(
                daemon.key not in existing.usage.daemons and daemon.can_start(existing.allocatable)
                for existing in self.nodes
            )
            for daemon in self.daemons
        }

    @cached_property
    def awaited(self) -> dict[int, Counter[str]]:
        """For each coming node, the planned pods that have not arrived."""
        coming = ((index, self.nodes[index]) for index in members(self.in_state[NodeState.COMING]))
        return {
            index: awaited_pods(existing.claim, existing.usage.pods)
            for index, existing in coming
            if existing.claim
        }

    @cached_property
    def replacements(self) -> Bits:
        """Coming nodes whose room is kept for pods that still run on the nodes that they replace."""
        staying = self.all & ~self.in_state[NodeState.LEAVING]
        claims = ((index, self.nodes[index].claim) for index in self.awaited)
        return sum(
            1 << index for index, claim in claims if claim and self.named(replaced_claims(claim)) & staying
        )

    def free(self, resource: str) -> NDArray[np.int64]:
        """Returns each node's allocatable, less its pods and the DaemonSet pods still to come, and at least zero."""
        if resource not in self._free:
            if resource.startswith(LOCAL_VOLUMES):
                amounts = self._free_local_volumes(resource.removeprefix(ATTACHMENTS))
            elif resource.startswith(ATTACHMENTS):
                amounts = [self._free_attachments(index, resource) for index in range(self.size)]
            else:
                amounts = [
                    existing.allocatable.get(resource, 0) - existing.usage.requests.get(resource, 0)
                    for existing in self.nodes
                ]
            free = np.array([max(0, min(amount, MAX_AMOUNT)) for amount in amounts], dtype=np.int64)
            for daemon, nodes in self.awaiting_daemon.items():
                if nodes and (amount := daemon.requests.get(resource)):
                    free = np.maximum(0, free - to_array(nodes, self.size) * min(amount, MAX_AMOUNT))
            self._free[resource] = free
        return self._free[resource]

    def ports(self, index: int) -> tuple[HostPort, ...]:
        coming = (
            daemon for daemon, nodes in self.awaiting_daemon.items() if daemon.ports and nodes >> index & 1
        )
        return self.nodes[index].usage.ports + tuple(port for daemon in coming for port in daemon.ports)

    def volumes(self, index: int) -> frozenset[tuple[str, str]]:
        """What is attached to a node, as resource and claim."""
        if index not in self._volumes:
            attached: set[tuple[str, str]] = set()
            for pod in self.nodes[index].usage.with_volumes:
                volumes = self.storage.volumes_of(pod)
                attached |= volumes.claims
                attached.update(
                    (resource, f"{pod.key}#{number}") for number, resource in enumerate(volumes.private)
                )
            self._volumes[index] = frozenset(attached)
        return self._volumes[index]

    def attach_limits(self, existing: ExistingNode) -> dict[str, int]:
        """Returns the limits that the node's drivers report, or else those of its type, by resource."""
        described = existing.claim or existing.node
        instance_type = self.snapshot.instance_type_of(described) if described else None
        limits = dict(instance_type.volume_limits) if instance_type else {}
        if csi_node := self.snapshot.csi_nodes.get(existing.name):
            drivers = csi_node.spec.drivers or ()
            limits |= {
                node_driver.name: node_driver.allocatable.count
                for node_driver in drivers
                if node_driver.allocatable.count is not None
            }
        return {attachment_resource(driver): count for driver, count in limits.items()}

    @cached_property
    def seen_attach_limits(self) -> dict[str, dict[str, int]]:
        """Maps a resource and an instance type to the lowest limit that a node of that type reports."""
        seen: dict[str, dict[str, int]] = defaultdict(dict)
        for existing in self.nodes:
            if existing.name in self.snapshot.csi_nodes and (
                instance_type := existing.labels.get(keys.INSTANCE_TYPE)
            ):
                for resource, count in self.attach_limits(existing).items():
                    seen[resource][instance_type] = min(count, seen[resource].get(instance_type, count))
        return dict(seen)

    @cached_property
    def anti_affinity_owners(self) -> list[AntiAffinityOwners]:
        groups: dict[tuple[str, int, int], AntiAffinityOwners] = {}
        for index, existing in enumerate(self.nodes):
            for pod in existing.usage.anti_affinity_owners:
                for term in pod.spec.affinity.pod_anti_affinity.required:
                    by_labels = id(pod.labels) if term.match_label_keys or term.mismatch_label_keys else 0
                    key = (pod.metadata.namespace, id(term), by_labels)
                    if key not in groups:
                        groups[key] = AntiAffinityOwners(pod, pod.workload, term)
                    groups[key].nodes.append(index)
        return list(groups.values())

    def nodes_of(self, workload: WorkloadId) -> list[int]:
        """Lists the node of each of a workload's active pods."""
        return self._by_workload.get(workload, [])

    @cached_property
    def _by_workload(self) -> dict[WorkloadId, list[int]]:
        found: dict[WorkloadId, list[int]] = defaultdict(list)
        for index, existing in enumerate(self.nodes):
            for workload in existing.usage.workloads:
                found[workload].append(index)
        return dict(found)

    @cached_property
    def namespaces(self) -> list[str]:
        return sorted({pod.metadata.namespace for existing in self.nodes for pod in existing.usage.pods})

    def without_local_volumes(self, volumes: PodVolumes, now: float) -> Bits:
        """The nodes that have none of a class of local volumes that the pod needs, and are too old to get any."""
        lacking = 0
        for resource in (*volumes.private, *(resource for resource, _ in volumes.claims)):
            if resource.startswith(LOCAL_VOLUMES):
                lacking |= self.all & ~self._discovered(resource.removeprefix(ATTACHMENTS))
        if not lacking:
            return 0
        since = now - DISCOVERY_SECONDS
        return lacking & self.masks.get(
            ("older", since),
            lambda: from_flags(
                bool(existing.node and existing.node.created_at < since) for existing in self.nodes
            ),
        )

    def _discovered(self, driver: str) -> Bits:
        return self.masks.get(driver, lambda: self.storage.static.discovered_on(self, driver))

    def _free_local_volumes(self, driver: str) -> list[int]:
        free, discovered = self.storage.static.free_on(self, driver), self._discovered(driver)
        return [
            free[index] if discovered >> index & 1 else UNLIMITED_ATTACHMENTS for index in range(self.size)
        ]

    def _free_attachments(self, index: int, resource: str) -> int:
        existing = self.nodes[index]
        limit = self.attach_limits(existing).get(resource)
        if limit is None:
            limit = self.seen_attach_limits.get(resource, {}).get(existing.labels.get(keys.INSTANCE_TYPE, ""))
        if limit is None:
            return UNLIMITED_ATTACHMENTS
        return limit - sum(attached == resource for attached, _ in self.volumes(index))

    def _read_label(self, key: str) -> Sequence[str | None]:
        if key == NAME_FIELD:
            return [existing.name if existing.node else UNNAMED for existing in self.nodes]
        if key == keys.HOSTNAME:
            return [
                existing.labels.get(key, existing.name) if existing.node else UNNAMED
                for existing in self.nodes
            ]
        current = keys.ALIASES.get(key, key)
        return [existing.labels.get(key, existing.labels.get(current)) for existing in self.nodes]

    def _read_taints(self) -> Iterable[tuple[tuple[Taint, ...], Bits]]:
        groups: dict[tuple[Taint, ...], Bits] = defaultdict(int)
        for index, existing in enumerate(self.nodes):
            groups[existing.taints] |= 1 << index
        return groups.items()


_READER = CacheKey(NodeReader)
_BY_SNAPSHOT: CacheKey[WeakKeyDictionary[Snapshot, ClusterNodes]] = CacheKey(WeakKeyDictionary)


def cluster_nodes(snapshot: Snapshot) -> ClusterNodes:
    """The result lives as long as its snapshot, which it refers to only weakly."""
    known = snapshot.caches[_BY_SNAPSHOT]
    if (cluster := known.get(snapshot)) is None:
        cluster = known[snapshot] = ClusterNodes(proxy(snapshot), snapshot.caches[_READER].read(snapshot))
    return cluster


def share_nodes(snapshot: Snapshot, part: Snapshot) -> None:
    """`part` differs only in its pools, and must not be used once `snapshot` has gone."""
    part.caches[_BY_SNAPSHOT][part] = cluster_nodes(snapshot)
