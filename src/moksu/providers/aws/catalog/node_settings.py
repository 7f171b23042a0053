"""What an instance type offers under a node class: its AMI family, disks and kubelet settings.

A type's allocatable under default settings is authoritative, so each resource changes only when a
setting bears on it, and types from any catalog can be adjusted, not only EC2's.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction

from moksu.api import labels as keys
from moksu.api.nodeclass import CUSTOM_FAMILY, EC2NodeClassSpec, Kubelet
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, parse_amount
from moksu.catalog.types import InstanceType
from moksu.providers.aws.catalog import overhead
from moksu.providers.aws.catalog.disks import hourly_disk_price
from moksu.providers.aws.catalog.ec2 import EFA, POD_ENI, aws_label, interface_pods

WINDOWS_BUILDS = {"Windows2019": "10.0.17763", "Windows2022": "10.0.20348", "Windows2025": "10.0.26100"}
WINDOWS_ADDRESSES = "vpc.amazonaws.com/PrivateIPv4Address"

_BOTTLEROCKET = "Bottlerocket"
_WINDOWS_PODS = 110
_WINDOWS_DISK = 50 * overhead.GIB


def types_under(
    types: Iterable[InstanceType],
    spec: EC2NodeClassSpec,
    *,
    reserved_enis: int = 0,
    count_disks: bool = True,
    observed_memory: Mapping[str, int] | None = None,
    observed_pod_enis: Mapping[str, int] | None = None,
) -> tuple[InstanceType, ...]:
    """The types that the class can boot. What is observed is real nodes' capacity, by type name."""
    memory, pod_enis = observed_memory or {}, observed_pod_enis or {}
    disk_price = hourly_disk_price(spec) if count_disks else 0.0
    return tuple(
        _adjusted(each, spec, reserved_enis, memory.get(each.name), pod_enis.get(each.name), disk_price)
        for each in types
        if _can_boot(each, spec)
    )


def _can_boot(instance_type: InstanceType, spec: EC2NodeClassSpec) -> bool:
    labels = instance_type.labels
    if spec.family in WINDOWS_BUILDS and labels.get(keys.ARCH, "amd64") != "amd64":
        return False
    if spec.family == "AL2023" and labels.get(aws_label("family")) == "a1":
        return False
    # Connection tracking needs Nitro. Metal types have its cards, though they report no hypervisor.
    return spec.connection_tracking is None or labels.get(aws_label("hypervisor")) != "xen"


def _adjusted(
    base: InstanceType,
    spec: EC2NodeClassSpec,
    reserved_enis: int,
    observed_memory: int | None,
    pod_enis: int | None,
    disk_price: float,
) -> InstanceType:
    capacity, allocatable, labels = dict(base.capacity), dict(base.allocatable), base.labels
    pods = _pods(base, spec, reserved_enis)
    if pods != base.allocatable.get(PODS):
        capacity[PODS] = allocatable[PODS] = pods
    if CPU in allocatable:
        allocatable[CPU] = _cpu(base, spec.kubelet)
    learnt_memory = 0
    if MEMORY in allocatable:
        allocatable[MEMORY] = _memory(base, spec, pods, observed_memory)
        if observed_memory:
            learnt_memory = max(allocatable[MEMORY] - _memory(base, spec, pods, None), 0)
    if pod_enis:
        capacity[POD_ENI] = allocatable[POD_ENI] = pod_enis
    if (disk := _disk(base, spec)) is not None:
        capacity[EPHEMERAL_STORAGE], allocatable[EPHEMERAL_STORAGE] = disk, _storage(disk, spec.kubelet)
    if spec.network_interfaces and EFA in capacity:
        efa = sum(each.interface_type == "efa-only" for each in spec.network_interfaces)
        capacity[EFA] = allocatable[EFA] = efa
    if spec.family in WINDOWS_BUILDS:
        labels = {**labels, keys.OS: "windows", keys.WINDOWS_BUILD: WINDOWS_BUILDS[spec.family]}
        if base.addresses_per_interface:
            capacity[WINDOWS_ADDRESSES] = allocatable[WINDOWS_ADDRESSES] = base.addresses_per_interface - 1
    disks = len(spec.block_device_mappings) or (2 if spec.family == _BOTTLEROCKET else 1)
    limits = {driver: max(limit - (disks - 1), 0) for driver, limit in base.volume_limits.items()}
    return replace(
        base,
        capacity=capacity,
        allocatable=allocatable,
        labels=labels,
        volume_limits=limits,
        disk_price=disk_price,
        learnt_memory=learnt_memory,
    )


def _network_pods(base: InstanceType, spec: EC2NodeClassSpec, reserved_enis: int) -> int:
    taken = reserved_enis + sum(
        each.network_card_index == 0 and each.interface_type == "efa-only" for each in spec.network_interfaces
    )
    if taken and base.interfaces:
        return interface_pods(base.interfaces - taken, base.addresses_per_interface)
    return base.allocatable.get(PODS, 0)


def _pods(base: InstanceType, spec: EC2NodeClassSpec, reserved_enis: int) -> int:
    pods = spec.kubelet.max_pods
    if pods is None:
        pods = _WINDOWS_PODS if spec.family in WINDOWS_BUILDS else _network_pods(base, spec, reserved_enis)
    if spec.kubelet.pods_per_core and CPU in base.capacity:
        pods = min(pods, spec.kubelet.pods_per_core * base.capacity[CPU] // 1000)
    return pods


def _reserved(kubelet: Kubelet, resource: str, kube_default: int) -> int:
    kube = parse_amount(resource, kubelet.kube_reserved.get(resource, 0))
    system = parse_amount(resource, kubelet.system_reserved.get(resource, 0))
    return system + (kube if resource in kubelet.kube_reserved else kube_default)


def _eviction(kubelet: Kubelet, signal: str, capacity: int, default: int) -> int:
    threshold = kubelet.eviction_hard.get(signal)
    if threshold is None:
        return default
    if not threshold.endswith("%"):
        return parse_amount(MEMORY, threshold)
    fraction = Fraction(threshold.removesuffix("%")) / 100
    return 0 if fraction == 1 else overhead.share(capacity, fraction)  # kubelet reads 100% as "off"


def _cpu(base: InstanceType, kubelet: Kubelet) -> int:
    capacity = base.capacity[CPU]
    return max(capacity - _reserved(kubelet, CPU, capacity - base.allocatable[CPU]), 0)


def _memory(base: InstanceType, spec: EC2NodeClassSpec, pods: int, observed: int | None) -> int:
    # Split what the catalog holds back into kubelet's share and the eviction margin; the rest is the VM's.
    default_pods = base.allocatable.get(PODS, 0)
    held_back = max(base.capacity[MEMORY] - base.allocatable[MEMORY], 0)
    kube = min(overhead.kube_memory(default_pods), held_back)
    eviction = min(overhead.EVICTION_MEMORY, held_back - kube)
    usable = observed or base.allocatable[MEMORY] + kube + eviction
    # Amazon Linux sizes its reservation by the network's pod count, whatever maxPods says.
    follows_pods = spec.family == _BOTTLEROCKET or spec.family in WINDOWS_BUILDS
    reserved_for = pods if follows_pods else _network_pods(base, spec, 0)
    kube = max(kube + overhead.kube_memory(reserved_for) - overhead.kube_memory(default_pods), 0)
    eviction = _eviction(spec.kubelet, "memory.available", usable, eviction)
    return max(usable - _reserved(spec.kubelet, MEMORY, kube) - eviction, 0)


def _disk(base: InstanceType, spec: EC2NodeClassSpec) -> int | None:
    """The size of the disk that holds ephemeral storage; None where the type's own figures stand."""
    if spec.instance_store_policy == "RAID0" and (gigabytes := _instance_store_gb(base)):
        return gigabytes * 10**9
    windows = spec.family in WINDOWS_BUILDS
    data_device = "/dev/sda1" if windows else "/dev/xvdb" if spec.family == _BOTTLEROCKET else "/dev/xvda"
    disks = spec.block_device_mappings
    # Bottlerocket keeps pods' files on its data volume, whichever disk is marked as the root.
    candidates = [disk for disk in disks if disk.root_volume and spec.family != _BOTTLEROCKET]
    if spec.family == CUSTOM_FAMILY:
        candidates += disks[-1:]
    else:
        candidates += [disk for disk in disks if disk.device_name == data_device]
    for disk in candidates:
        if disk.ebs and disk.ebs.volume_size:
            return parse_amount(EPHEMERAL_STORAGE, disk.ebs.volume_size)
    if windows:
        return _WINDOWS_DISK
    kubelet = spec.kubelet
    if {EPHEMERAL_STORAGE, "nodefs.available"} & {
        *kubelet.kube_reserved,
        *kubelet.system_reserved,
        *kubelet.eviction_hard,
    }:
        return max(base.capacity.get(EPHEMERAL_STORAGE, 0), overhead.DEFAULT_DISK)
    return None


def _instance_store_gb(base: InstanceType) -> int:
    if base.instance_store_gb:
        return base.instance_store_gb
    label = base.labels.get(aws_label("local-nvme"), "")
    return int(label) if label.isdecimal() else 0


def _storage(disk: int, kubelet: Kubelet) -> int:
    disk = overhead.filesystem_size(disk)
    eviction = _eviction(
        kubelet, "nodefs.available", disk, overhead.share(disk, overhead.EVICTION_STORAGE_SHARE)
    )
    return max(disk - _reserved(kubelet, EPHEMERAL_STORAGE, overhead.KUBE_STORAGE) - eviction, 0)
