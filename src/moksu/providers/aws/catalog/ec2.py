"""An instance type from EC2's description of it, with Karpenter's labels and default allocatable."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from moksu.api import labels as keys
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources
from moksu.catalog.types import InstanceType, Offering
from moksu.providers.aws.catalog import overhead
from moksu.providers.aws.catalog.branch_interfaces import branch_interfaces
from moksu.providers.aws.catalog.overhead import MIB

Record = Mapping[str, Any]
"""One entry of DescribeInstanceTypes' `InstanceTypes`."""

EBS_DRIVER = "ebs.csi.aws.com"
EFA = "vpc.amazonaws.com/efa"
POD_ENI = "vpc.amazonaws.com/pod-eni"
DEFAULT_MEMORY_OVERHEAD = 0.075

_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_GPU_RESOURCES = {"NVIDIA": "nvidia.com/gpu", "AMD": "amd.com/gpu", "Habana": "habana.ai/gaudi"}
_CATEGORY_AND_GENERATION = re.compile(r"([a-z]+)(?:-[0-9]+tb)?([0-9]+)")
_GRAVITON_RESERVED_MIB = 64


def aws_label(name: str) -> str:
    return f"{keys.AWS_GROUP}/instance-{name}"


def is_supported(record: Record) -> bool:
    """Whether a Kubernetes node can run on it: Macs, 32-bit and paravirtual types cannot."""
    return bool(_architecture(record)) and "hvm" in record.get("SupportedVirtualizationTypes", ("hvm",))


def interface_pods(interfaces: int, addresses_per_interface: int) -> int:
    """Each interface keeps one address, and two pods share the host's network."""
    return interfaces * (addresses_per_interface - 1) + 2 if interfaces > 0 else 0


def instance_type(
    record: Record,
    region: str,
    offerings: Iterable[Offering],
    *,
    memory_overhead: float = DEFAULT_MEMORY_OVERHEAD,
    estimated_prices: bool = False,
    cpu_performance: float = 0.0,
) -> InstanceType:
    """Under default node settings. `capacity` has the nominal memory; overhead comes off `allocatable`."""
    network = record["NetworkInfo"]
    cards = {card["NetworkCardIndex"]: card for card in network.get("NetworkCards", ())}
    interfaces = (cards.get(network.get("DefaultNetworkCardIndex", 0)) or network)["MaximumNetworkInterfaces"]
    addresses = network["Ipv4AddressesPerInterface"]
    memory_mib = record["MemoryInfo"]["SizeInMiB"]
    capacity = {
        CPU: record["VCpuInfo"]["DefaultVCpus"] * 1000,
        MEMORY: memory_mib * MIB,
        PODS: interface_pods(interfaces, addresses),
        EPHEMERAL_STORAGE: overhead.DEFAULT_DISK,
        **_extended_resources(record),
    }
    if _architecture(record) == "arm64":
        memory_mib -= _GRAVITON_RESERVED_MIB
    usable_memory = (memory_mib - overhead.share(memory_mib, str(memory_overhead))) * MIB
    return InstanceType(
        name=record["InstanceType"],
        labels={**_labels(record), keys.REGION: region},
        capacity=capacity,
        allocatable=overhead.default_allocatable({**capacity, MEMORY: usable_memory}),
        offerings=tuple(offerings),
        volume_limits=_volume_limits(record),
        estimated_prices=estimated_prices,
        cpu_performance=cpu_performance,
        interfaces=interfaces,
        addresses_per_interface=addresses,
        instance_store_gb=record.get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0),
    )


def _architecture(record: Record) -> str:
    supported = record["ProcessorInfo"]["SupportedArchitectures"]
    return next((_ARCHITECTURES[name] for name in supported if name in _ARCHITECTURES), "")


def _labels(record: Record) -> dict[str, str]:
    name, processor, network = record["InstanceType"], record["ProcessorInfo"], record["NetworkInfo"]
    family, _, size = name.partition(".")
    scheme = _CATEGORY_AND_GENERATION.match(family)
    storage, ebs = record.get("InstanceStorageInfo", {}), record.get("EbsInfo", {})
    ebs_by_default = ebs.get("EbsOptimizedInfo", {}) if ebs.get("EbsOptimizedSupport") == "default" else {}
    facts = {
        "family": family,
        "size": size,
        "category": scheme[1] if scheme else None,
        "generation": scheme[2] if scheme else None,
        "capability-flex": "-flex" in family,
        "cpu": record["VCpuInfo"]["DefaultVCpus"],
        "cpu-manufacturer": processor.get("Manufacturer"),
        "cpu-sustained-clock-speed-mhz": round(processor.get("SustainedClockSpeedInGhz", 0) * 1000),
        "memory": record["MemoryInfo"]["SizeInMiB"],
        "hypervisor": record.get("Hypervisor", ""),
        "tenancy": "default",
        "encryption-in-transit-supported": network.get("EncryptionInTransitSupported", False),
        "network-bandwidth": _megabits(network) or None,
        "ebs-bandwidth": ebs_by_default.get("MaximumBandwidthInMbps"),
        "local-nvme": None if storage.get("NvmeSupport") == "unsupported" else storage.get("TotalSizeInGB"),
        **_device_facts(record),
    }
    return {
        keys.INSTANCE_TYPE: name,
        keys.ARCH: _architecture(record),
        keys.OS: "linux",
        **{
            aws_label(fact): str(value).lower().replace(" ", "-")
            for fact, value in facts.items()
            if value is not None
        },
    }


def _device_facts(record: Record) -> dict[str, Any]:
    """Only a type with one model of GPU or accelerator gets labels for it."""
    facts: dict[str, Any] = {}
    gpus = record.get("GpuInfo", {}).get("Gpus", ())
    if len(gpus) == 1:
        facts |= {f"gpu-{key.lower()}": gpus[0].get(key) for key in ("Name", "Manufacturer", "Count")}
        facts["gpu-memory"] = gpus[0].get("MemoryInfo", {}).get("SizeInMiB")
    if "NeuronInfo" in record:
        devices = [{**each, "Manufacturer": "aws"} for each in record["NeuronInfo"].get("NeuronDevices", ())]
    else:
        devices = record.get("InferenceAcceleratorInfo", {}).get("Accelerators", [])
    if len(devices) == 1:
        facts |= {
            f"accelerator-{key.lower()}": devices[0].get(key) for key in ("Name", "Manufacturer", "Count")
        }
    return facts


def _extended_resources(record: Record) -> Resources:
    gpus = record.get("GpuInfo", {}).get("Gpus", ())
    neurons = record.get("NeuronInfo", {}).get("NeuronDevices", ())
    counts = {
        **{
            resource: sum(gpu.get("Count", 0) for gpu in gpus if gpu.get("Manufacturer") == maker)
            for maker, resource in _GPU_RESOURCES.items()
        },
        "aws.amazon.com/neuron": sum(device["Count"] for device in neurons),
        "aws.amazon.com/neuroncore": sum(
            device["Count"] * device.get("CoreInfo", {}).get("Count", 0) for device in neurons
        ),
        EFA: record["NetworkInfo"].get("EfaInfo", {}).get("MaximumEfaInterfaces", 0),
        POD_ENI: branch_interfaces(record),
    }
    return {resource: count for resource, count in counts.items() if count}


def _megabits(network: Record) -> int:
    """The baseline. Several cards share the instance's limit, which is less than the sum of theirs."""
    cards = network.get("NetworkCards", ())
    stated = re.fullmatch(r"([0-9.]+) Gigabit", network.get("NetworkPerformance", ""))
    if len(cards) > 1 and stated:
        return round(float(stated[1]) * 1000)
    return round(sum(float(card.get("BaselineBandwidthInGbps", 0)) for card in cards) * 1000)


def _volume_limits(record: Record) -> dict[str, int]:
    ebs = record.get("EbsInfo", {})
    if "MaximumEbsAttachments" not in ebs:
        return {}
    # The root disk takes a slot; where slots are shared, so does the spare interface that the CNI attaches.
    taken = 2 if ebs.get("AttachmentLimitType") == "shared" else 1
    return {EBS_DRIVER: max(ebs["MaximumEbsAttachments"] - taken, 0)}
