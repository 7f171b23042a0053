"""What kubelet keeps from pods on an EKS-optimised image, by default."""

import math
from fractions import Fraction

from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources

MIB = 2**20
GIB = 2**30
DEFAULT_DISK = 20 * GIB
KUBE_STORAGE = GIB
EVICTION_MEMORY = 100 * MIB
EVICTION_STORAGE_SHARE = "0.1"

# (first millicore, last millicore, hundredths of a percent reserved)
_CPU_TIERS = ((0, 1000, 600), (1000, 2000, 100), (2000, 4000, 50), (4000, 2**31, 25))


def share(amount: int, fraction: str | Fraction) -> int:
    """Exactly, and rounded up."""
    return math.ceil(amount * Fraction(fraction))


def kube_cpu(millicores: int) -> int:
    return sum(max(min(millicores, end) - start, 0) * rate // 10_000 for start, end, rate in _CPU_TIERS)


def kube_memory(pods: int) -> int:
    return (255 + 11 * pods) * MIB


def filesystem_size(disk: int) -> int:
    """What kubelet sees of a disk, after the boot partitions and XFS's log, rounded down to tens of MiB."""
    return max(disk // MIB - 80 - disk // MIB // 2000, 0) // 10 * 10 * MIB


def default_allocatable(capacity: Resources) -> Resources:
    """From the capacity that a node reports, whose memory is less than the nominal size."""
    disk = filesystem_size(capacity[EPHEMERAL_STORAGE])
    return {
        **capacity,
        CPU: capacity[CPU] - kube_cpu(capacity[CPU]),
        MEMORY: max(capacity[MEMORY] - kube_memory(capacity[PODS]) - EVICTION_MEMORY, 0),
        EPHEMERAL_STORAGE: disk - KUBE_STORAGE - share(disk, EVICTION_STORAGE_SHARE),
    }
