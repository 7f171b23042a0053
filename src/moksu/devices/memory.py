"""The devices that real nodes of each instance type have published, which a pool keeps in an annotation."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from moksu.api import labels as keys
from moksu.api.annotations import declare
from moksu.api.core import Node
from moksu.api.devices import DeviceAttribute, NodeDevice, ResourceSlice
from moksu.api.model import Model
from moksu.api.nodepool import NodePool
from moksu.catalog.devices import expected_devices
from moksu.catalog.types import InstanceType
from moksu.devices.slices import Devices, drivers_of, filled_in, published_devices

SEEN_DEVICES = declare(
    "moksu.sh/seen-devices",
    "NodePool",
    "The devices that the pool's nodes have published, by instance type. Remove it to forget them.",
    set_by_moksu=True,
)
MAX_BYTES = 96 * 1024
"""All of an object's annotations may take 256 KiB."""

_IDENTIFIER = re.compile(r"(uuid|serial|serialnumber|^mac|/mac)$", re.IGNORECASE)


class Sighting(Model):
    """What one driver published on one node."""

    instance_type: str
    node_created: float
    devices: tuple[NodeDevice, ...]

    @property
    def key(self) -> tuple[str, str]:
        return self.instance_type, self.devices[0].driver


class TypeDevices:
    """A type's devices in a pool: as seen there, else as seen elsewhere, else as the catalog expects."""

    def __init__(
        self,
        pools: Iterable[NodePool],
        nodes: Mapping[str, Node],
        slices: Mapping[str, Sequence[ResourceSlice]],
    ) -> None:
        """`slices` are by node name."""
        seen = defaultdict(list, {pool.name: list(remembered(pool)) for pool in pools})
        for name, own in slices.items():
            if node := nodes.get(name):
                seen[node.labels.get(keys.NODE_POOL, "")] += _sightings_of(node, own)
        self.by_pool = {name: _latest(sightings) for name, sightings in seen.items()}
        self._own = {name: _by_type(sightings) for name, sightings in self.by_pool.items()}
        self._anywhere = _by_type(_latest(sighting for own in self.by_pool.values() for sighting in own))

    def of(self, pool_name: str, instance_type: InstanceType) -> Devices:
        name = instance_type.name
        own = self._own.get(pool_name, {}).get(name, ())
        return filled_in(own, self._anywhere.get(name, ()), expected_devices(instance_type))

    def was_seen(self, instance_type: InstanceType) -> bool:
        return instance_type.name in self._anywhere


def remembered(pool: NodePool) -> tuple[Sighting, ...]:
    """Empty if the annotation is damaged, since the next node will teach it again."""
    return _decode(pool.annotations.get(SEEN_DEVICES, "[]"))


def encode(sightings: Iterable[Sighting]) -> str:
    """The newest that fit."""
    kept, size = [], 0
    for sighting in sorted(sightings, key=lambda sighting: (-sighting.node_created, sighting.key)):
        own_size = len(msgspec.json.encode(sighting)) + 1
        if size + own_size <= MAX_BYTES:
            kept.append(sighting)
            size += own_size
    return msgspec.json.encode(
        sorted(kept, key=lambda sighting: sighting.key), order="deterministic"
    ).decode()


@lru_cache(maxsize=256)
def _decode(text: str) -> tuple[Sighting, ...]:
    try:
        return tuple(
            sighting for sighting in msgspec.json.decode(text, type=list[Sighting]) if sighting.devices
        )
    except msgspec.DecodeError:
        return ()


def _sightings_of(node: Node, slices: Sequence[ResourceSlice]) -> list[Sighting]:
    instance_type, devices = node.labels.get(keys.INSTANCE_TYPE), published_devices(slices)
    return [
        Sighting(
            instance_type=instance_type,
            node_created=node.created_at,
            devices=tuple(device for device in devices if device.driver == driver),
        )
        for driver in sorted(drivers_of(devices))
        if instance_type
    ]


def _latest(sightings: Iterable[Sighting]) -> list[Sighting]:
    """The newest node speaks for its type, unless it only lacks devices that an older one had: those have failed."""
    best: dict[tuple[str, str], Sighting] = {}
    for sighting in sorted(sightings, key=lambda sighting: sighting.node_created):
        older = best.get(sighting.key)
        if older is None or not _names(sighting) < _names(older):
            best[sighting.key] = sighting
    return [replace(sighting, devices=_typical(sighting.devices)) for _, sighting in sorted(best.items())]


def _names(sighting: Sighting) -> set[str]:
    return {found.device.name for found in sighting.devices}


def _typical(devices: Devices) -> Devices:
    """Without what is true of one node only. Identifiers are numbered, so that equal ones stay equal."""
    numbers: dict[DeviceAttribute, DeviceAttribute] = {}

    def typical(name: str, value: DeviceAttribute) -> DeviceAttribute:
        if not _IDENTIFIER.search(name):
            return value
        return numbers.setdefault(value, DeviceAttribute(string=f"id-{len(numbers)}"))

    return tuple(
        NodeDevice(
            driver=found.driver,
            device=replace(
                found.device,
                attributes={
                    name: typical(name, value) for name, value in sorted(found.device.attributes.items())
                },
                taints=(),
            ),
        )
        for found in devices
    )


def _by_type(sightings: Iterable[Sighting]) -> dict[str, Devices]:
    by_type: dict[str, Devices] = {}
    for sighting in sightings:
        by_type[sighting.instance_type] = by_type.get(sighting.instance_type, ()) + sighting.devices
    return by_type
