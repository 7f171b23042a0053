"""The room that each offering has for pods: its allocatable, less the DaemonSet pods that would run on it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy

import msgspec
import numpy as np
from numpy.typing import NDArray

from moksu.api.quantity import MEMORY, Resources, total
from moksu.planning.caches import CacheKey, Memo
from moksu.planning.capacity.cluster_nodes import MAX_AMOUNT, ClusterNodes
from moksu.planning.capacity.daemons import Daemon
from moksu.planning.capacity.offerings import OfferingTable
from moksu.planning.filters.host_ports import clash
from moksu.planning.filters.volumes import ATTACHMENTS, UNLIMITED_ATTACHMENTS
from moksu.planning.model.bits import Bits, Levels, from_flags, to_array, union
from moksu.planning.model.host_ports import HostPort


class Room:
    def __init__(
        self,
        table: OfferingTable,
        daemons: Sequence[Daemon],
        attach_limits: Mapping[str, Mapping[str, int]],
        unused_memory: NDArray[np.int64] | None = None,
    ) -> None:
        self.table = table
        self._unused_memory = unused_memory
        self.running = {daemon: self._offerings_running(daemon) for daemon in daemons}
        self._attach_limits = attach_limits
        self._levels: dict[str, Levels] = {}
        self._allocatable: dict[str, NDArray[np.int64]] = {}
        self.for_daemons = self.holding({name: 0 for daemon in daemons for name in daemon.requests})
        """The offerings on which the DaemonSet pods themselves fit."""

    def of(self, resource: str) -> Levels:
        if resource not in self._levels:
            room = self.allocatable(resource)
            for daemon, offerings in self.running.items():
                if amount := daemon.requests.get(resource):
                    room = np.maximum(
                        -1, room - to_array(offerings, self.table.size) * min(amount, MAX_AMOUNT)
                    )
            self._levels[resource] = Levels(room)
        return self._levels[resource]

    def allocatable(self, resource: str) -> NDArray[np.int64]:
        if resource not in self._allocatable:
            types = self.table.types
            if resource.startswith(ATTACHMENTS):
                driver, seen = resource.removeprefix(ATTACHMENTS), self._attach_limits.get(resource, {})
                amounts = [
                    seen.get(
                        instance_type.name, instance_type.volume_limits.get(driver, UNLIMITED_ATTACHMENTS)
                    )
                    for instance_type in types
                ]
            else:
                amounts = [
                    min(instance_type.allocatable.get(resource, 0), MAX_AMOUNT) for instance_type in types
                ]
            self._allocatable[resource] = np.array(amounts, dtype=np.int64)[self.table.type_numbers]
            if resource == MEMORY and self._unused_memory is not None:
                self._allocatable[resource] -= self._unused_memory
        return self._allocatable[resource]

    def with_resource(self, resource: str, amounts: NDArray[np.int64]) -> "Room":
        """A copy, since passes share this one."""
        extended = copy(self)
        extended._levels = {**self._levels, resource: Levels(amounts)}
        extended._allocatable = {**self._allocatable, resource: amounts}
        return extended

    def holding(self, requests: Mapping[str, int]) -> Bits:
        offerings = self.table.all
        for resource, amount in requests.items():
            offerings &= self.of(resource).at_least(amount)
        return offerings

    def clashing(self, ports: Iterable[HostPort]) -> Bits:
        """The offerings on which a DaemonSet holds one of these ports."""
        return union(offerings for daemon, offerings in self.running.items() if clash(ports, daemon.ports))

    def daemon_requests(self, offerings: Bits) -> Resources:
        """What is taken by the DaemonSets that run on every one of these offerings."""
        return total(daemon.requests for daemon, running in self.running.items() if not offerings & ~running)

    def _offerings_running(self, daemon: Daemon) -> Bits:
        offerings = daemon.targets(self.table)
        if not daemon.can_start({}):
            offerings &= from_flags(
                daemon.can_start(offering.instance_type.allocatable) for offering in self.table.offerings
            )
        return offerings


_ROOMS = CacheKey(lambda: Memo[Room](8))


def room_of(
    table: OfferingTable, cluster: ClusterNodes, memory_requests: Collection[int] | None = None
) -> Room:
    """Memory that a type's twins may lack goes unused, so that they stay fallbacks, unless a pod fits only with it.

    Without `memory_requests`, all of it is used.
    """
    daemons, limits = cluster.daemons, cluster.seen_attach_limits
    described = [(daemon.key, daemon.labels, daemon.spec, daemon.requests) for daemon in daemons]
    key = (id(table), msgspec.json.encode((described, limits)))
    rooms = cluster.snapshot.caches[_ROOMS]
    whole = rooms.get(key, lambda: Room(table, daemons, limits))
    if memory_requests is None or not (beyond := table.memory_beyond_twins).any():
        return whole
    requests, most = (
        np.sort(np.minimum(np.fromiter(memory_requests, float), MAX_AMOUNT)),
        whole.of(MEMORY).amounts,
    )
    needed = np.searchsorted(requests, most, "right") > np.searchsorted(requests, most - beyond, "right")
    unused = np.where(needed, 0, beyond)
    return rooms.get((*key, unused.tobytes()), lambda: Room(table, daemons, limits, unused))
