"""What cannot be had just now: offerings that failed, full quotas, subnets and reservations, shifted zones.

All of it is a cache of what EC2 would say again, so a restart may forget it.
"""

import asyncio
import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from moksu.api import labels
from moksu.api.nodeclass import Subnet
from moksu.providers.aws.market.quotas import ExceededQuota, quota_name

BLOCK_SECONDS = 180.0
RECLAIM_MEMORY_SECONDS = 24 * 3600.0
# EC2 takes many instances of a pool at once, and that is one sign of its state, not many.
_ONE_WAVE_SECONDS = 600.0
_RATE_FOR_EACH_WAVE = 0.15
ANY = ""


class Block(NamedTuple):
    """Rules out the offerings that match it. `scope` confines it to a placement group, or one of its partitions."""

    instance_type: str = ANY
    zone: str = ANY
    capacity_type: str = ANY
    scope: str = ANY


def scope_of(placement_group_id: str, partition: str) -> str:
    return f"{placement_group_id}/{partition}" if partition else placement_group_id


class Availability:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._timers: dict[Block | ExceededQuota | str, asyncio.TimerHandle] = {}
        self._free_addresses: dict[str, int] = {}
        self._unused_reserved: dict[str, int] = {}
        self._reclaims: dict[tuple[str, str], list[float]] = {}
        self.shifted_zone_ids: frozenset[str] = frozenset()
        self.version = 0

    def block(self, what: Block | ExceededQuota | str) -> None:
        """A string is a subnet's or a reservation's id."""
        if earlier := self._timers.get(what):
            earlier.cancel()
        self._timers[what] = asyncio.get_running_loop().call_later(BLOCK_SECONDS, self._unblock, what)
        if not earlier:
            self._changed()

    def is_blocked(self, instance_type: str, zone: str, capacity_type: str, scope: str) -> bool:
        blocks = self._timers
        return bool(blocks) and (
            (instance_type, zone, capacity_type, ANY) in blocks
            or (instance_type, zone, capacity_type, scope) in blocks
            or (ANY, zone, ANY, scope) in blocks
            or (ANY, ANY, capacity_type, ANY) in blocks
        )

    def note_reclaim(self, instance_type: str, zone: str, now: float) -> None:
        waves = self._reclaims.setdefault((instance_type, zone), [])
        if not waves or now >= waves[-1] + _ONE_WAVE_SECONDS:
            waves.append(now)
            asyncio.get_running_loop().call_later(RECLAIM_MEMORY_SECONDS, self._forget_reclaim, waves)
            self._changed()

    def learnt_interruption_rate(self, instance_type: str, zone: str) -> float:
        """What the cluster's own spot interruptions add to the catalog's rate."""
        return _RATE_FOR_EACH_WAVE * len(self._reclaims.get((instance_type, zone), ()))

    def quota_check(self) -> Callable[[str, int, str], bool]:
        """Tells whether a type with so many vCPUs is over its quota for a capacity type, as things stand now."""
        exceeded = sorted((what for what in self._timers if isinstance(what, ExceededQuota)), reverse=True)
        least_refused = dict(exceeded)

        def is_over_quota(instance_type: str, vcpus: int, capacity_type: str) -> bool:
            if not least_refused or capacity_type == labels.RESERVED:
                return False
            return vcpus >= least_refused.get(quota_name(instance_type, capacity_type), math.inf)

        return is_over_quota

    def usable_subnets(self, subnets: Iterable[Subnet]) -> dict[str, Subnet]:
        """By zone, the one with the most free addresses."""
        best: dict[str, Subnet] = {}
        for subnet in self.roomiest_first(subnets):
            if subnet.id not in self._timers and subnet.zone_id not in self.shifted_zone_ids:
                best.setdefault(subnet.zone, subnet)
        return best

    def roomiest_first(self, subnets: Iterable[Subnet]) -> list[Subnet]:
        return sorted(subnets, key=lambda subnet: (-self._free_addresses.get(subnet.id, 0), subnet.id))

    def count_addresses(self, free: Mapping[Subnet, int]) -> None:
        self._free_addresses.update({subnet.id: count for subnet, count in free.items()})

    def take_addresses(self, subnet_id: str, count: int) -> None:
        """A negative count gives them back."""
        self._free_addresses[subnet_id] = self._free_addresses.get(subnet_id, 0) - count

    def unused(self, reservation_id: str) -> int:
        return 0 if reservation_id in self._timers else self._unused_reserved.get(reservation_id, 0)

    def count_unused(self, unused: Mapping[str, int]) -> None:
        if not unused.items() <= self._unused_reserved.items():
            self._unused_reserved.update(unused)
            self._changed()

    def take_reserved(self, reservation_id: str) -> None:
        self.count_unused({reservation_id: max(self.unused(reservation_id) - 1, 0)})

    def shift_away_from(self, zone_ids: frozenset[str]) -> None:
        if zone_ids != self.shifted_zone_ids:
            self.shifted_zone_ids = zone_ids
            self._changed()

    def _unblock(self, what: Block | ExceededQuota | str) -> None:
        del self._timers[what]
        self._changed()

    def _forget_reclaim(self, waves: list[float]) -> None:
        del waves[0]
        self._changed()

    def _changed(self) -> None:
        self.version += 1
        self._on_change()
