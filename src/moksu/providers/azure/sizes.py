"""VM sizes as instance types: from Azure's SKUs and retail prices, and then as a class makes them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from moksu.api import labels
from moksu.api.quantity import CPU, MEMORY, PODS, Resources
from moksu.catalog.types import InstanceType, Offering
from moksu.providers.azure import names
from moksu.providers.azure.nodeclass import AKSNodeClassSpec
from moksu.providers.azure.records import RetailPrice, Sku

Prices = Mapping[tuple[str, str], float]
"""Dollars an hour, by size in lower case and capacity type."""

OVERLAY_MAX_PODS = 250
DEFAULT_MEMORY_OVERHEAD = 0.075
NVIDIA_GPU = "nvidia.com/gpu"

_MIB = 2**20
_STORAGE = "ephemeral-storage"
# Sizes with constrained CPUs, such as Standard_E4-2s_v5, do not match.
_NAME = re.compile(
    r"Standard_(?P<family>[A-Z]+)\d+(?P<features>[a-z]*)"
    r"(_(xl_)?(?P<accelerator>[A-Z]+\d+[A-Z]*))?(_v(?P<version>\d+))?"
)
# Confidential VMs, FPGAs and AMD's GPUs need images or drivers that a machine does not get by default.
_UNSUPPORTED = re.compile(r"Standard_(DC|EC|NCC|NP|NG|NM|NV\d+as_v4|.*_(V710|MI\d+X)_)")
_NOT_LINUX_VM = re.compile(r"Windows|Cloud ?Services|Dedicated ?Host|Low Priority")


@dataclass(frozen=True, eq=False, slots=True)
class VmSize(InstanceType):
    """With what a catalog file does not keep."""

    quota_family: str = ""
    encrypts_at_host: bool = True
    has_trusted_launch: bool = True


def current_prices(meters: Iterable[RetailPrice], now: float) -> Prices:
    """Azure also lists prices that are over or yet to begin, and prices of zero for sizes not on sale."""
    prices = {}
    for meter in sorted(meters, key=lambda meter: meter.effective_start_date):
        over = meter.effective_end_date and meter.effective_end_date.timestamp() < now
        in_force = meter.effective_start_date.timestamp() <= now and not over
        if (
            in_force
            and meter.retail_price
            and not _NOT_LINUX_VM.search(f"{meter.product_name} {meter.sku_name}")
        ):
            capacity_type = labels.SPOT if meter.sku_name.endswith(" Spot") else labels.ON_DEMAND
            prices[meter.arm_sku_name.lower(), capacity_type] = meter.retail_price
    return prices


def vm_sizes(skus: Iterable[Sku], prices: Prices, region: str) -> tuple[InstanceType, ...]:
    """The sizes that this subscription may buy, that AKS can run and that have a price."""
    sizes = (_vm_size(sku, prices, region) for sku in skus if sku.resource_type == "virtualMachines")
    return tuple(sorted((size for size in sizes if size and size.offerings), key=lambda size: size.name))


def _vm_size(sku: Sku, prices: Prices, region: str) -> VmSize | None:
    name = _NAME.fullmatch(sku.name)
    stated = {capability.name: capability.value for capability in sku.capabilities}
    cpus, gpus = int(stated.get("vCPUs", 0)), int(float(stated.get("GPUs", 0)))
    memory_mib = int(float(stated.get("MemoryGB", 0)) * 1024)
    restricted = any(restriction.type == "Location" for restriction in sku.restrictions)
    if not name or _UNSUPPORTED.match(sku.name) or restricted or cpus < 2 or memory_mib < 3.5 * 1024:
        return None
    sku_labels = {
        "name": sku.name,
        "family": name["family"][0],
        "series": name["family"] + name["features"] + (f"_v{name['version']}" if name["version"] else ""),
        "version": name["version"] or "1",
        "cpu": cpus,
        "memory": memory_mib,
        "networking-accelerated": stated.get("AcceleratedNetworkingEnabled", "False").lower(),
        "storage-premium-capable": stated.get("PremiumIO", "False").lower(),
        "storage-ephemeralos-maxsize": _ephemeral_disk_gb(stated) or None,
        "storage-ultra-ssd": "false",
        "gpu-count": gpus,
        "gpu-manufacturer": "nvidia" if gpus else None,
        "gpu-name": name["accelerator"] if gpus else None,
    }
    capacity = {CPU: cpus * 1000, MEMORY: memory_mib * _MIB, **({NVIDIA_GPU: gpus} if gpus else {})}
    on_sale = (
        (labels.ON_DEMAND, labels.SPOT) if stated.get("LowPriorityCapable") == "True" else (labels.ON_DEMAND,)
    )
    return VmSize(
        name=sku.name,
        labels={
            labels.INSTANCE_TYPE: sku.name,
            labels.REGION: region,
            labels.OS: "linux",
            labels.ARCH: "arm64" if stated.get("CpuArchitectureType") == "Arm64" else "amd64",
            f"{names.AKS_DOMAIN}/sku-cpu": str(cpus),
            f"{names.AKS_DOMAIN}/sku-memory": str(memory_mib),
            **{
                f"{names.GROUP}/sku-{key}": str(value)
                for key, value in sku_labels.items()
                if value is not None
            },
        },
        capacity=capacity,
        allocatable=_resources(capacity, AKSNodeClassSpec(), OVERLAY_MAX_PODS, DEFAULT_MEMORY_OVERHEAD)[1],
        offerings=tuple(
            Offering(zone, capacity_type, price)
            for zone in _zones(sku, region)
            for capacity_type in on_sale
            if (price := prices.get((sku.name.lower(), capacity_type)))
        ),
        volume_limits={names.DISK_DRIVER: int(disks)} if (disks := stated.get("MaxDataDiskCount")) else {},
        quota_family=sku.family,
        encrypts_at_host=stated.get("EncryptionAtHostSupported") == "True",
        has_trusted_launch="V2" in stated.get("HyperVGenerations", "")
        and stated.get("TrustedLaunchDisabled") != "True"
        and stated.get("CpuArchitectureType") != "Arm64",
    )


def _zones(sku: Sku, region: str) -> list[str]:
    closed = {zone for restriction in sku.restrictions for zone in restriction.restriction_info.zones or ()}
    zones = {zone for placement in sku.location_info for zone in placement.zones or ()} - closed
    return [f"{region}-{zone}" for zone in sorted(zones)] or [names.NO_ZONE]


def _ephemeral_disk_gb(stated: Mapping[str, str]) -> int:
    if stated.get("EphemeralOSDiskSupported") != "True":
        return 0
    on_nvme = "NvmeDisk" in stated.get("SupportedEphemeralOSDiskPlacements", "")
    nvme = int(stated.get("NvmeDiskSizeInMiB", 0)) * _MIB if on_nvme else 0
    temporary = int(stated.get("MaxResourceVolumeMB", 0)) * _MIB
    return (nvme or int(stated.get("CachedDiskBytes", 0)) or temporary) // 10**9


def class_types(
    sizes: Iterable[InstanceType],
    spec: AKSNodeClassSpec,
    *,
    default_max_pods: int = OVERLAY_MAX_PODS,
    memory_overhead: float = DEFAULT_MEMORY_OVERHEAD,
    cluster_labels: Mapping[str, str] | None = None,
) -> tuple[InstanceType, ...]:
    """The sizes that can have the class's security settings, with its labels, disk and pod limit."""
    os_sku = {names.OS_SKU: spec.image_family.rstrip("0123456789")}
    types = []
    for size in sizes:
        if _suits(size, spec):
            max_pods = spec.max_pods or default_max_pods
            capacity, allocatable = _resources(size.capacity, spec, max_pods, memory_overhead)
            offerings = tuple(
                replace(offering, labels=offering_labels(offering.zone, offering.capacity_type))
                for offering in size.offerings
            )
            own_labels = {**size.labels, **os_sku, **(cluster_labels or {})}
            types.append(
                replace(
                    size, labels=own_labels, capacity=capacity, allocatable=allocatable, offerings=offerings
                )
            )
    return tuple(types)


def offering_labels(zone: str, capacity_type: str) -> dict[str, str]:
    zonal = zone != names.NO_ZONE
    return {
        names.PLACEMENT_SCOPE: "zonal" if zonal else "regional",
        names.DISK_ZONE: zone if zonal else "",
        **dict.fromkeys(names.PRIORITY_LABELS, "spot" if capacity_type == labels.SPOT else "regular"),
    }


def _suits(size: InstanceType, spec: AKSNodeClassSpec) -> bool:
    if not isinstance(size, VmSize):
        return True
    security = spec.security
    wants_trusted_launch = security.trusted_launch.vtpm or security.trusted_launch.secure_boot
    return (size.encrypts_at_host or not security.encryption_at_host) and (
        size.has_trusted_launch or not wants_trusted_launch
    )


def _resources(
    nominal: Resources, spec: AKSNodeClassSpec, max_pods: int, memory_overhead: float
) -> tuple[Resources, Resources]:
    """Capacity and allocatable, by the reservations that AKS has made since Kubernetes 1.29."""
    cpu, memory, disk = nominal.get(CPU, 0), nominal.get(MEMORY, 0), spec.os_disk_size_gb * 10**9
    capacity = {**nominal, MEMORY: int(memory * (1 - memory_overhead)), PODS: max_pods, _STORAGE: disk}
    reserved = {
        CPU: 100 if cpu <= 2000 else 100 + cpu // 100,
        MEMORY: min((20 * max_pods + 50) * _MIB, memory // 4) + 100 * _MIB,
        _STORAGE: disk // 10,
    }
    return capacity, {name: max(amount - reserved.get(name, 0), 0) for name, amount in capacity.items()}
