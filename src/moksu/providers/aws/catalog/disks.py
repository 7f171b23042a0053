"""The EBS volumes that a class gives each node, and roughly what they cost."""

from moksu.api.nodeclass import BlockDevice, BlockDeviceMapping, EC2NodeClassSpec
from moksu.api.quantity import EPHEMERAL_STORAGE, parse_amount
from moksu.catalog.types import HOURS_A_MONTH
from moksu.providers.aws.catalog.overhead import DEFAULT_DISK, GIB

_DEFAULT_DISKS = {
    "AL2": {"/dev/xvda": 20},
    "AL2023": {"/dev/xvda": 20},
    "Bottlerocket": {"/dev/xvda": 4, "/dev/xvdb": 20},
    "Windows": {"/dev/sda1": 50},
}
# Dollars a month in us-east-1: for each GiB, and for each provisioned IOPS and MiB/s beyond those included.
_PER_GIB = {
    "gp3": 0.08,
    "gp2": 0.10,
    "io1": 0.125,
    "io2": 0.125,
    "st1": 0.045,
    "sc1": 0.015,
    "standard": 0.05,
}
_PER_IOPS = {"gp3": 0.005, "io1": 0.065, "io2": 0.065}
_PER_THROUGHPUT = 0.04
_GP3_IOPS, _GP3_THROUGHPUT = 3000, 125


def disks_of(spec: EC2NodeClassSpec) -> tuple[BlockDeviceMapping, ...]:
    sizes = _DEFAULT_DISKS.get("Windows" if spec.family.startswith("Windows") else spec.family, {})
    return spec.block_device_mappings or tuple(
        BlockDeviceMapping(
            device_name=device, ebs=BlockDevice(volume_size=f"{size}Gi", volume_type="gp3", encrypted=True)
        )
        for device, size in sizes.items()
    )


def hourly_disk_price(spec: EC2NodeClassSpec) -> float:
    return sum(_monthly_price(disk.ebs) for disk in disks_of(spec) if disk.ebs) / HOURS_A_MONTH


def _monthly_price(volume: BlockDevice) -> float:
    kind = volume.volume_type or "gp3"
    size = parse_amount(EPHEMERAL_STORAGE, volume.volume_size) if volume.volume_size else DEFAULT_DISK
    iops = max((volume.iops or 0) - (_GP3_IOPS if kind == "gp3" else 0), 0)
    throughput = max((volume.throughput or 0) - _GP3_THROUGHPUT, 0)
    return size / GIB * _PER_GIB.get(kind, 0) + iops * _PER_IOPS.get(kind, 0) + throughput * _PER_THROUGHPUT
