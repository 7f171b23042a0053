"""How many pods on a type can have security groups of their own. EC2's API does not report it.

Branch interfaces and ordinary ones share a number of slots that goes by size. Where that is in doubt the
estimate errs low: too many strands pods on a node without room, and too few only buys a node more.
"""

import re
from collections.abc import Mapping
from typing import Any

# By the least vCPUs that have them.
_SLOTS = {0: 6, 2: 12, 4: 22, 8: 42, 16: 62, 64: 122}
_SLOTS_SINCE_6 = {**_SLOTS, 32: 92, 48: 122}
_SLOTS_OF_SMALLER_SIZE = {0: 0, 2: 6, 4: 8, 8: 21, 12: 31, 16: 42, 24: 62, 64: 122}

# The first pattern that matches the whole of a type's name decides.
_FAMILIES: tuple[tuple[str, Mapping[int, int]], ...] = (
    (r"(c9g|hpc|u-).*|i4i\.large|[cmr]8(g[bn]|id?[bn])\.metal.*", {0: 0}),
    (r"g4ad\..*", {0: 14}),
    (r".*-flex\..*", {**_SLOTS_OF_SMALLER_SIZE, 4: 12, 8: 22}),
    (r"(g5|trn1|x2iedn|i3en)\..*", _SLOTS_OF_SMALLER_SIZE),
    (r"i4i\..*", {0: 10, 8: 30, 16: 60, 32: 120}),
    (r"(i7ie|i8ge|m8azn)\..*", {**_SLOTS_OF_SMALLER_SIZE, 2: 12, 4: 22, 8: 31}),
    (r"[cmr]8g[bn]\..*|[cmr]9g.*|i7i\..*", _SLOTS),
    (r"([cmrx][6-9](i|a)|g[6-9]).*", _SLOTS_SINCE_6),
)
_PATTERNS = [(re.compile(pattern), slots) for pattern, slots in _FAMILIES]


def branch_interfaces(record: Mapping[str, Any]) -> int:
    """From one entry of DescribeInstanceTypes."""
    if record.get("Hypervisor") == "xen" or record.get("BurstablePerformanceSupported"):
        return 0
    by_size = next(
        (slots for pattern, slots in _PATTERNS if pattern.fullmatch(record["InstanceType"])), _SLOTS
    )
    slots = by_size[max(least for least in by_size if least <= record["VCpuInfo"]["DefaultVCpus"])]
    network = record["NetworkInfo"]
    interfaces: int = sum(
        card["MaximumNetworkInterfaces"] for card in network.get("NetworkCards") or [network]
    )
    return max(slots - interfaces, 0)
