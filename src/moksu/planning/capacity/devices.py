"""The devices that each node has free for resource claims, and those that each offering would bring."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from weakref import WeakKeyDictionary, proxy

from moksu.api.devices import requested_drivers
from moksu.api.labels import NODE_POOL
from moksu.api.meta import Object
from moksu.api.nodeclaim import INITIALIZED
from moksu.catalog.types import InstanceType
from moksu.devices.counters import Demands, DeviceInventory
from moksu.devices.memory import TypeDevices
from moksu.devices.selectors import DeviceProblem
from moksu.devices.slices import Devices, filled_in, published_devices, slices_by_node
from moksu.planning.caches import CacheKey
from moksu.planning.capacity.cluster_nodes import ClusterNodes
from moksu.planning.capacity.daemons import Daemon
from moksu.planning.capacity.room import Room
from moksu.planning.model.bits import members
from moksu.planning.model.expected_node import expected_drivers
from moksu.planning.model.resource_claims import ClaimReader


class Inventories:
    """Worked out once for a snapshot, and only if a pod to place has claims."""

    def __init__(self, cluster: ClusterNodes) -> None:
        self._cluster = cluster
        snapshot = cluster.snapshot
        self._slices = slices_by_node(snapshot.resource_slices.values())
        self.types = TypeDevices(snapshot.pools.values(), snapshot.nodes, self._slices)
        self._taken = {device for claim in snapshot.resource_claims.values() for device in claim.device_ids}
        self._reader = ClaimReader(snapshot, ())
        self._of_types: dict[tuple[str, InstanceType, tuple[Daemon, ...]], DeviceInventory] = {}

    @cached_property
    def of_nodes(self) -> list[DeviceInventory]:
        return [self._of_node(index) for index in range(self._cluster.size)]

    def of_offerings(self, room: Room) -> list[DeviceInventory]:
        daemons: dict[int, tuple[Daemon, ...]] = defaultdict(tuple)
        for daemon in self._daemon_demands:
            for offering in members(room.running[daemon]):
                daemons[offering] += (daemon,)
        return [
            self.of_type(offering.pool.name, offering.instance_type, daemons.get(number, ()))
            for number, offering in enumerate(room.table.offerings)
        ]

    def of_type(
        self, pool_name: str, instance_type: InstanceType, daemons: tuple[Daemon, ...]
    ) -> DeviceInventory:
        key = (pool_name, instance_type, daemons)
        if (inventory := self._of_types.get(key)) is None:
            empty = DeviceInventory(self.types.of(pool_name, instance_type))
            inventory = self._of_types[key] = self._after(daemons, empty)
        return inventory

    def _of_node(self, index: int) -> DeviceInventory:
        """A starting node counts on a driver only if it will not be initialised without that driver's slices."""
        cluster, existing = self._cluster, self._cluster.nodes[index]
        devices = published_devices(self._slices.get(existing.name, ()))
        if existing.claim and not existing.claim.is_true(INITIALIZED):
            devices = filled_in(devices, self._expected(existing.claim, requested_drivers(existing.claim)))
        elif existing.node:
            devices = filled_in(devices, self._expected(existing.node, expected_drivers(existing.node)))
        taken = frozenset(position for position, device in enumerate(devices) if device.id in self._taken)
        coming = (daemon for daemon in self._daemon_demands if cluster.awaiting_daemon[daemon] >> index & 1)
        inventory = DeviceInventory(devices, taken)
        if devices and existing.node:
            for demand in self._reader.unrecorded(existing.usage.pods, existing.node):
                inventory = inventory.after((demand,)) or inventory
        return self._after(coming, inventory)

    def _expected(self, node_or_claim: Object, drivers: frozenset[str]) -> Devices:
        instance_type = self._cluster.snapshot.instance_type_of(node_or_claim) if drivers else None
        if instance_type is None:
            return ()
        devices = self.types.of(node_or_claim.labels[NODE_POOL], instance_type)
        return tuple(device for device in devices if device.driver in drivers)

    def _after(self, daemons: Iterable[Daemon], inventory: DeviceInventory) -> DeviceInventory:
        for daemon in daemons:
            inventory = inventory.after(self._daemon_demands.get(daemon, ())) or inventory
        return inventory

    @cached_property
    def _daemon_demands(self) -> dict[Daemon, Demands]:
        """A monitor's claim for admin access cannot be read as a demand, and takes nothing."""
        snapshot = self._cluster.snapshot
        found: dict[Daemon, Demands] = {}
        for daemon in self._cluster.daemons:
            for entry in daemon.spec.resource_claims:
                key = f"{daemon.namespace}/{entry.resource_claim_template_name}"
                if template := snapshot.resource_claim_templates.get(key):
                    with suppress(DeviceProblem):
                        found[daemon] = (*found.get(daemon, ()), self._reader.demand(template.spec.spec))
        return found


_BY_CLUSTER: CacheKey[WeakKeyDictionary[ClusterNodes, Inventories]] = CacheKey(WeakKeyDictionary)


def inventories_of(cluster: ClusterNodes) -> Inventories:
    known = cluster.snapshot.caches[_BY_CLUSTER]
    if (inventories := known.get(cluster)) is None:
        inventories = known[cluster] = Inventories(proxy(cluster))
    return inventories
