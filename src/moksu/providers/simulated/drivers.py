"""Plays the drivers that publish a simulated node's devices as ResourceSlices."""

import logging
from contextlib import suppress
from uuid import NAMESPACE_URL, uuid5

from moksu.api.core import Node
from moksu.api.devices import NodeDevice
from moksu.api.model import Json, to_json
from moksu.api.resources import RESOURCE_SLICES, owner_reference
from moksu.catalog.devices import NVIDIA_DRIVER
from moksu.devices.slices import Devices, drivers_of
from moksu.kube.client import Client
from moksu.kube.errors import Conflict, Forbidden, NotFound

log = logging.getLogger(__name__)

_DEVICES_PER_SLICE = 128


async def publish_devices(client: Client, node: Node, devices: Devices) -> None:
    """The Node owns the slices, so they go with it."""
    try:
        for manifest in slice_manifests(node, devices):
            with suppress(Conflict):
                await client.create(RESOURCE_SLICES, manifest)
    except (NotFound, Forbidden) as error:
        log.info("a simulated node publishes no devices", extra={"node": node.name, "error": str(error)})


def slice_manifests(node: Node, devices: Devices) -> list[Json]:
    manifests = []
    for driver in sorted(drivers_of(devices)):
        own = [_published(node, device) for device in devices if device.driver == driver]
        parts = [own[start : start + _DEVICES_PER_SLICE] for start in range(0, len(own), _DEVICES_PER_SLICE)]
        pool = {"name": node.name, "generation": 1, "resourceSliceCount": len(parts)}
        manifests += [
            {
                "metadata": {
                    "name": f"{node.name}-{driver}-{number}",
                    "ownerReferences": [owner_reference(node)],
                },
                "spec": {"driver": driver, "nodeName": node.name, "pool": pool, "devices": part},
            }
            for number, part in enumerate(parts)
        ]
    return manifests


def _published(node: Node, found: NodeDevice) -> Json:
    """As on real nodes, no two GPUs are quite alike."""
    device: Json = to_json(found.device)
    if found.driver == NVIDIA_DRIVER:
        identity = {"string": f"GPU-{uuid5(NAMESPACE_URL, f'{node.name}/{found.device.name}')}"}
        device["attributes"] = {"uuid": identity, **device.get("attributes", {})}
    return device
