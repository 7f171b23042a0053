"""The nodes that exist or are on their way, with the room that each has left.

A fleet is worked out once for a snapshot and never changes, so any number of plans and what-ifs can share it.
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
from moksu.api.pod import Pod
from moksu.api.podspec import PodAffinityTerm
from moksu.planning.caches import CacheKey
from moksu.planning.capacity.daemons import Daemon, daemons_of
from moksu.planning.capacity.existing_node import Host, HostReader, State
from moksu.planning.capacity.running_pods import ResidentIndex
from moksu.planning.filters.volumes import ATTACHMENTS, UNLIMITED_ATTACHMENTS, Storage, attachment_resource
from moksu.planning.model.bits import Bits, from_flags, members, to_array
from moksu.planning.model.host_ports import HostPort
from moksu.planning.model.label_index import NAME_FIELD, UNNAMED, Sites
from moksu.planning.model.planned_pods import awaited_pods, replaced_claims
from moksu.planning.snapshot import Snapshot

MAX_AMOUNT = 1 << 61
"""Amounts are clipped to this before they enter an array, where sums must not overflow."""


@dataclass(slots=True)
class Repellers:
    """Running pods that have one required anti-affinity term in common."""

    sample: Pod
    workload: str
    term: PodAffinityTerm
    hosts: list[int] = field(default_factory=list)


class Fleet(Sites):
    def __init__(self, snapshot: Snapshot, hosts: Sequence[Host]) -> None:
        super().__init__(len(hosts))
        self.snapshot = snapshot
        self.hosts = hosts
        self.storage = Storage(snapshot)
        self.residents = ResidentIndex(hosts)
        self.index_of = {host.claim.name: index for index, host in enumerate(hosts) if host.claim}
        self.index_of |= {host.name: index for index, host in enumerate(hosts)}
        self.in_state = {state: from_flags(host.state is state for host in hosts) for state in State}
        self._free: dict[str, NDArray[np.int64]] = {}
        self._workloads: dict[str, dict[str, list[int]]] = {}
        self._volumes: dict[int, frozenset[tuple[str, str]]] = {}

    def named(self, names: Iterable[str]) -> Bits:
        """The hosts with these node or claim names."""
        return sum({1 << self.index_of[name] for name in names if name in self.index_of})

    @cached_property
    def daemons(self) -> tuple[Daemon, ...]:
        newest: dict[str, Pod] = {}
        for host in sorted(self.hosts, key=lambda host: host.node.created_at if host.node else 0.0):
            newest |= host.load.daemons
        return daemons_of(self.snapshot, newest)

    @cached_property
    def awaiting_daemon(self) -> dict[Daemon, Bits]:
        """The hosts that each DaemonSet is still to put a pod on."""
        return {
            daemon: daemon.targets(self)
            & from_flags(
                daemon.key not in host.load.daemons and daemon.can_start(host.allocatable)
                for host in self.hosts
            )
            for daemon in self.daemons
        }

    @cached_property
    def awaited(self) -> dict[int, Counter[str]]:
        """For each coming host, the planned pods that have not arrived."""
        coming = ((index, self.hosts[index]) for index in members(self.in_state[State.COMING]))
        return {index: awaited_pods(host.claim, host.load.pods) for index, host in coming if host.claim}

    @cached_property
    def replacements(self) -> Bits:
        """Coming hosts whose room is kept for pods that still run on the nodes that they replace."""
        staying = self.all & ~self.in_state[State.LEAVING]
        claims = ((index, self.hosts[index].claim) for index in self.awaited)
        return sum(
            1 << index for index, claim in claims if claim and self.named(replaced_claims(claim)) & staying
        )

    def free(self, resource: str) -> NDArray[np.int64]:
        """By host: allocatable, less its pods and the DaemonSet pods still to come. Never negative."""
        if resource not in self._free:
            if resource.startswith(ATTACHMENTS):
                amounts = [self._free_attachments(index, resource) for index in range(self.size)]
            else:
                amounts = [
                    host.allocatable.get(resource, 0) - host.load.requests.get(resource, 0)
                    for host in self.hosts
                ]
            free = np.array([max(0, min(amount, MAX_AMOUNT)) for amount in amounts], dtype=np.int64)
            for daemon, hosts in self.awaiting_daemon.items():
                if hosts and (amount := daemon.requests.get(resource)):
                    free = np.maximum(0, free - to_array(hosts, self.size) * min(amount, MAX_AMOUNT))
            self._free[resource] = free
        return self._free[resource]

    def ports(self, index: int) -> tuple[HostPort, ...]:
        coming = (
            daemon for daemon, hosts in self.awaiting_daemon.items() if daemon.ports and hosts >> index & 1
        )
        return self.hosts[index].load.ports + tuple(port for daemon in coming for port in daemon.ports)

    def volumes(self, index: int) -> frozenset[tuple[str, str]]:
        """What is attached to a host, as resource and claim."""
        if index not in self._volumes:
            attached: set[tuple[str, str]] = set()
            for pod in self.hosts[index].load.with_volumes:
                volumes = self.storage.volumes_of(pod)
                attached |= volumes.claims
                attached.update(
                    (resource, f"{pod.key}#{number}") for number, resource in enumerate(volumes.private)
                )
            self._volumes[index] = frozenset(attached)
        return self._volumes[index]

    def attach_limits(self, host: Host) -> dict[str, int]:
        """By resource: what the node's drivers report, else what its type is known for."""
        described = host.claim or host.node
        instance_type = self.snapshot.instance_type_of(described) if described else None
        limits = dict(instance_type.volume_limits) if instance_type else {}
        if csi_node := self.snapshot.csi_nodes.get(host.name):
            drivers = csi_node.spec.drivers or ()
            limits |= {
                each.name: each.allocatable.count for each in drivers if each.allocatable.count is not None
            }
        return {attachment_resource(driver): count for driver, count in limits.items()}

    @cached_property
    def seen_attach_limits(self) -> dict[str, dict[str, int]]:
        """By resource, then instance type: the lowest limit that a node of that type reports."""
        seen: dict[str, dict[str, int]] = defaultdict(dict)
        for host in self.hosts:
            if host.name in self.snapshot.csi_nodes and (
                instance_type := host.labels.get(keys.INSTANCE_TYPE)
            ):
                for resource, count in self.attach_limits(host).items():
                    seen[resource][instance_type] = min(count, seen[resource].get(instance_type, count))
        return dict(seen)

    @cached_property
    def repellers(self) -> list[Repellers]:
        groups: dict[tuple[str, int, int], Repellers] = {}
        for index, host in enumerate(self.hosts):
            for pod in host.load.repellers:
                for term in pod.spec.affinity.pod_anti_affinity.required:
                    by_labels = id(pod.labels) if term.match_label_keys or term.mismatch_label_keys else 0
                    key = (pod.metadata.namespace, id(term), by_labels)
                    if key not in groups:
                        groups[key] = Repellers(pod, pod.workload, term)
                    groups[key].hosts.append(index)
        return list(groups.values())

    def hosts_of(self, workload: str) -> list[int]:
        """The host of each of a workload's active pods."""
        namespace = workload.partition("/")[0]
        if namespace not in self._workloads:
            found = defaultdict(list)
            for index, host in enumerate(self.hosts):
                for pod in host.load.pods:
                    if pod.metadata.namespace == namespace and pod.active:
                        found[pod.workload].append(index)
            self._workloads[namespace] = dict(found)
        return self._workloads[namespace].get(workload, [])

    @cached_property
    def namespaces(self) -> list[str]:
        return sorted({pod.metadata.namespace for host in self.hosts for pod in host.load.pods})

    def _free_attachments(self, index: int, resource: str) -> int:
        host = self.hosts[index]
        limit = self.attach_limits(host).get(resource)
        if limit is None:
            limit = self.seen_attach_limits.get(resource, {}).get(host.labels.get(keys.INSTANCE_TYPE, ""))
        if limit is None:
            return UNLIMITED_ATTACHMENTS
        return limit - sum(attached == resource for attached, _ in self.volumes(index))

    def _read_label(self, key: str) -> Sequence[str | None]:
        if key == NAME_FIELD:
            return [host.name if host.node else UNNAMED for host in self.hosts]
        if key == keys.HOSTNAME:
            return [host.labels.get(key, host.name) if host.node else UNNAMED for host in self.hosts]
        current = keys.ALIASES.get(key, key)
        return [host.labels.get(key, host.labels.get(current)) for host in self.hosts]

    def _read_taints(self) -> Iterable[tuple[tuple[Taint, ...], Bits]]:
        groups: dict[tuple[Taint, ...], Bits] = defaultdict(int)
        for index, host in enumerate(self.hosts):
            groups[host.taints] |= 1 << index
        return groups.items()


_READER = CacheKey(HostReader)
_BY_SNAPSHOT: CacheKey[WeakKeyDictionary[Snapshot, Fleet]] = CacheKey(WeakKeyDictionary)


def fleet_of(snapshot: Snapshot) -> Fleet:
    """The fleet lives as long as its snapshot, which it refers to only weakly."""
    known = snapshot.caches[_BY_SNAPSHOT]
    if (fleet := known.get(snapshot)) is None:
        fleet = known[snapshot] = Fleet(proxy(snapshot), snapshot.caches[_READER].read(snapshot))
    return fleet
