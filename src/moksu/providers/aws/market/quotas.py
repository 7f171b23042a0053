"""EC2's vCPU quotas. Each covers a group of families in a whole region, for spot and on-demand apart."""

import re
from typing import NamedTuple

from moksu.api import labels

ERROR_CODES = frozenset({"MaxSpotInstanceCountExceeded", "VcpuLimitExceeded"})

_STANDARD = "Standard (A, C, D, H, I, M, R, T, Z)"
_GROUPS = {
    "dl": "DL",
    "f": "F",
    "g": "G and VT",
    "gr": "G and VT",
    "hpc": "HPC",
    "inf": "Inf",
    "p": "P",
    "trn": "Trn",
    "u": "High Memory",
    "vt": "G and VT",
    "x": "X",
}


class ExceededQuota(NamedTuple):
    """A quota without room for an instance of `vcpus`, nor therefore for any larger one."""

    name: str
    vcpus: int


def quota_name(instance_type: str, capacity_type: str) -> str:
    """As Service Quotas lists it."""
    group = _GROUPS.get(re.split(r"[^a-z]", instance_type)[0], _STANDARD)
    if capacity_type == labels.SPOT:
        return f"All {group} Spot Instance Requests"
    return f"Running On-Demand {group} instances"
