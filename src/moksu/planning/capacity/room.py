"""The room that each offering has for pods: its allocatable, less the DaemonSet pods that would run on it."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from moksu.api.quantity import Resources, total
from moksu.planning.caches import CacheKey, Memo
from moksu.planning.capacity.cluster_nodes import MAX_AMOUNT, Fleet
from moksu.planning.capacity.daemons import Daemon
from moksu.planning.capacity.offerings import Offerings
from moksu.planning.filters.host_ports import clash
from moksu.planning.filters.volumes import ATTACHMENTS, UNLIMITED_ATTACHMENTS
from moksu.planning.model.bits import Bits, Levels, from_flags, to_array, union
from moksu.planning.model.host_ports import HostPort


class Room:
    def __init__(
        self, offerings: Offerings, daemons: Sequence[Daemon], attach_limits: Mapping[str, Mapping[str, int]]
    ) -> None:
        self.offerings = offerings
        self.running = {daemon: self._rows_running(daemon) for daemon in daemons}
        self._attach_limits = attach_limits
        self._levels: dict[str, Levels] = {}
        self._allocatable: dict[str, NDArray[np.int64]] = {}
        self.for_daemons = self.holding({name: 0 for daemon in daemons for name in daemon.requests})
        """The rows on which the DaemonSet pods themselves fit."""

    def of(self, resource: str) -> Levels:
        if resource not in self._levels:
            room = self.allocatable(resource)
            for daemon, rows in self.running.items():
                if amount := daemon.requests.get(resource):
                    room = np.maximum(
                        -1, room - to_array(rows, self.offerings.size) * min(amount, MAX_AMOUNT)
                    )
            self._levels[resource] = Levels(room)
        return self._levels[resource]

    def allocatable(self, resource: str) -> NDArray[np.int64]:
        if resource not in self._allocatable:
            types = [row.instance_type for row in self.offerings.rows]
            if resource.startswith(ATTACHMENTS):
                driver, seen = resource.removeprefix(ATTACHMENTS), self._attach_limits.get(resource, {})
                amounts = [
                    seen.get(each.name, each.volume_limits.get(driver, UNLIMITED_ATTACHMENTS))
                    for each in types
                ]
            else:
                amounts = [min(each.allocatable.get(resource, 0), MAX_AMOUNT) for each in types]
            self._allocatable[resource] = np.array(amounts, dtype=np.int64)
        return self._allocatable[resource]

    def holding(self, requests: Mapping[str, int]) -> Bits:
        rows = self.offerings.all
        for resource, amount in requests.items():
            rows &= self.of(resource).at_least(amount)
        return rows

    def clashing(self, ports: Iterable[HostPort]) -> Bits:
        """The rows on which a DaemonSet holds one of these ports."""
        return union(rows for daemon, rows in self.running.items() if clash(ports, daemon.ports))

    def daemon_requests(self, rows: Bits) -> Resources:
        """What is taken by the DaemonSets that run on every one of these rows."""
        return total(daemon.requests for daemon, running in self.running.items() if not rows & ~running)

    def _rows_running(self, daemon: Daemon) -> Bits:
        rows = daemon.targets(self.offerings)
        if not daemon.can_start({}):
            rows &= from_flags(daemon.can_start(row.instance_type.allocatable) for row in self.offerings.rows)
        return rows


_ROOMS = CacheKey(lambda: Memo[Room](4))


def room_of(offerings: Offerings, fleet: Fleet) -> Room:
    daemons, limits = fleet.daemons, fleet.seen_attach_limits
    described = [(each.key, each.labels, each.spec, each.requests) for each in daemons]
    key = (id(offerings), msgspec.json.encode((described, limits)))
    return fleet.snapshot.caches[_ROOMS].get(key, lambda: Room(offerings, daemons, limits))
