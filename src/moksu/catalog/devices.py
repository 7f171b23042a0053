"""The devices that a node of a type is expected to publish, until one has been seen."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby
from typing import Annotated

import msgspec
from semver import Version

from moksu.api.devices import Device, DeviceAttribute, DeviceCapacity, NodeDevice
from moksu.api.errors import InputError
from moksu.api.model import Model
from moksu.api.quantity import parse_quantity
from moksu.catalog.types import InstanceType

NVIDIA_DRIVER = "gpu.nvidia.com"
NVIDIA_GPU = "nvidia.com/gpu"
MAX_DEVICES_OF_TYPE = 1024

# By the model's name in a type's labels: the product's name as NVML gives it, architecture, compute capability.
_NVIDIA_MODELS = {
    "v100": ("Tesla V100-SXM2-{gb}GB", "Volta", "7.0.0"),
    "t4": ("Tesla T4", "Turing", "7.5.0"),
    "t4g": ("NVIDIA T4G", "Turing", "7.5.0"),
    "a100": ("NVIDIA A100-SXM4-{gb}GB", "Ampere", "8.0.0"),
    "a10g": ("NVIDIA A10G", "Ampere", "8.6.0"),
    "l4": ("NVIDIA L4", "Ada Lovelace", "8.9.0"),
    "l40s": ("NVIDIA L40S", "Ada Lovelace", "8.9.0"),
    "h100": ("NVIDIA H100 80GB HBM3", "Hopper", "9.0.0"),
    "h200": ("NVIDIA H200", "Hopper", "9.0.0"),
    "b200": ("NVIDIA B200", "Blackwell", "10.0.0"),
    "b300": ("NVIDIA B300 SXM6 AC", "Blackwell", "10.3.0"),
    "rtx-pro-server-6000": ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "Blackwell", "12.0.0"),
}


class DeviceEntry(Model):
    """Identical devices in a catalog file. Attributes and capacity are written as in a ResourceSlice."""

    driver: Annotated[str, msgspec.Meta(min_length=1)]
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_DEVICES_OF_TYPE)] = 1
    attributes: dict[str, DeviceAttribute] = {}
    capacity: dict[str, DeviceCapacity] = {}


def devices_from_entries(entries: Iterable[DeviceEntry]) -> tuple[NodeDevice, ...]:
    devices: list[NodeDevice] = []
    for index, entry in enumerate(entries):
        try:
            _check(entry)
        except InputError as error:
            raise InputError(f"devices[{index}]: {error}") from None
        if len(devices) + entry.count > MAX_DEVICES_OF_TYPE:
            raise InputError(f"devices: a type may have at most {MAX_DEVICES_OF_TYPE}")
        prefix = entry.driver.partition(".")[0]
        for number in range(len(devices), len(devices) + entry.count):
            device = Device(name=f"{prefix}-{number}", attributes=entry.attributes, capacity=entry.capacity)
            devices.append(NodeDevice(driver=entry.driver, device=device))
    return tuple(devices)


def entries_from_devices(devices: Iterable[NodeDevice]) -> tuple[DeviceEntry, ...]:
    runs = groupby(devices, lambda found: (found.driver, found.device.attributes, found.device.capacity))
    return tuple(
        DeviceEntry(driver=driver, count=len(list(run)), attributes=attributes, capacity=capacity)
        for (driver, attributes, capacity), run in runs
    )


def limited_resources(devices: Iterable[NodeDevice]) -> dict[str, int]:
    """The names under which limits count the devices. They are capacity, and never allocatable."""
    names = (NVIDIA_GPU if found.driver == NVIDIA_DRIVER else f"{found.driver}/devices" for found in devices)
    return dict(Counter(names))


def expected_devices(instance_type: InstanceType) -> tuple[NodeDevice, ...]:
    """Those that the catalog states, and what NVIDIA's driver would publish if it states none of those."""
    stated, count = instance_type.devices, instance_type.capacity.get(NVIDIA_GPU, 0)
    if not count or any(device.driver == NVIDIA_DRIVER for device in stated):
        return stated
    # Each cloud has its own domain for these labels.
    facts = {
        key.rpartition("-gpu-")[2]: value for key, value in instance_type.labels.items() if "-gpu-" in key
    }
    # An overlay can multiply the resource for time-slicing, which makes no more devices.
    if facts.get("count", "").isdecimal():
        count = min(count, int(facts["count"]) or count)
    return stated + _nvidia_gpus(
        min(count, MAX_DEVICES_OF_TYPE), facts.get("name", ""), facts.get("memory", "")
    )


@lru_cache(maxsize=256)
def _nvidia_gpus(count: int, model: str, memory_mib: str) -> tuple[NodeDevice, ...]:
    attributes = {"type": DeviceAttribute(string="gpu")}
    mebibytes = int(memory_mib) if memory_mib.isdecimal() and len(memory_mib) < 10 else 0
    if known := _NVIDIA_MODELS.get(model.lower()):
        product, architecture, compute_capability = known
        attributes |= {
            "productName": DeviceAttribute(string=product.format(gb=mebibytes // 1024)),
            "architecture": DeviceAttribute(string=architecture),
            "cudaComputeCapability": DeviceAttribute(version=compute_capability),
        }
    elif model:
        attributes["productName"] = DeviceAttribute(string=f"NVIDIA {model.upper().replace('-', ' ')}")
    capacity = {"memory": DeviceCapacity(value=f"{mebibytes}Mi")} if mebibytes else {}
    return devices_from_entries(
        [DeviceEntry(driver=NVIDIA_DRIVER, count=count, attributes=attributes, capacity=capacity)]
    )


def _check(entry: DeviceEntry) -> None:
    for name, attribute in entry.attributes.items():
        if sum(value is not None for value in msgspec.structs.astuple(attribute)) != 1:
            raise InputError(f"attributes.{name} needs exactly one of int, bool, string and version")
        if attribute.version is not None and not Version.is_valid(attribute.version):
            raise InputError(f"attributes.{name}: {attribute.version[:64]!r} is not a version such as 8.6.0")
    for amount in entry.capacity.values():
        parse_quantity(amount.value)
