"""The devices that ResourceSlices publish."""

from collections import defaultdict
from collections.abc import Iterable

from moksu.api.devices import NodeDevice, ResourceSlice, ResourceSliceSpec

Devices = tuple[NodeDevice, ...]


def slices_by_node(slices: Iterable[ResourceSlice]) -> dict[str, list[ResourceSlice]]:
    """Those that several nodes can reach are under the empty name."""
    by_node = defaultdict(list)
    for resource_slice in slices:
        by_node[resource_slice.spec.node_name].append(resource_slice)
    return dict(by_node)


def published_devices(slices: Iterable[ResourceSlice]) -> Devices:
    """A pool counts once all the slices of its latest generation exist, and only if its names are unique."""
    pools: dict[tuple[str, str], list[ResourceSliceSpec]] = defaultdict(list)
    for resource_slice in sorted(slices, key=lambda resource_slice: resource_slice.name):
        pools[resource_slice.spec.driver, resource_slice.spec.pool.name].append(resource_slice.spec)
    found: list[NodeDevice] = []
    for (driver, pool), specs in sorted(pools.items()):
        latest = max(spec.pool.generation for spec in specs)
        current = [spec for spec in specs if spec.pool.generation == latest]
        devices = [device for spec in current for device in spec.devices or ()]
        is_complete = len(current) == current[0].pool.resource_slice_count
        if is_complete and len({device.name for device in devices}) == len(devices):
            found += (NodeDevice(driver=driver, pool=pool, device=device) for device in devices)
    return tuple(found)


def drivers_of(devices: Iterable[NodeDevice]) -> set[str]:
    return {device.driver for device in devices}


def filled_in(known: Devices, *fallbacks: Devices) -> Devices:
    """Each driver's devices come from the first of these that has any."""
    for fallback in fallbacks:
        covered = drivers_of(known)
        known += tuple(device for device in fallback if device.driver not in covered)
    return known
