"""What the cluster can buy now: its sizes, prices and images, less the offerings that have just failed.

All of it is a cache of what Azure would say again, so a restart may forget it.
"""

import logging
import re
from dataclasses import replace
from typing import NamedTuple

from moksu.api import labels
from moksu.api.quantity import CPU
from moksu.catalog.types import Catalog, InstanceType, Offering
from moksu.providers.azure.gateway import AzureError, AzureGateway
from moksu.providers.azure.nodeclass import AKSNodeClass
from moksu.providers.azure.records import ManagedCluster
from moksu.providers.azure.sizes import Prices, VmSize, class_types, current_prices, vm_sizes
from moksu.providers.base import CloudError, ProviderContext

log = logging.getLogger(__name__)

_MINUTE = 60.0
_HOUR = 3600.0
_LINUX_GALLERIES = ("AKSUbuntu", "AKSAzureLinux")


class OfferingBlock(NamedTuple):
    """Rules out the offerings that match it. An empty field matches any."""

    size: str = ""
    quota_family: str = ""
    zone: str = ""
    capacity_type: str = ""
    least_cpu: int = 0

    def covers(self, size: InstanceType, offering: Offering) -> bool:
        return (
            self.size in ("", size.name)
            and self.quota_family in ("", _quota_family(size))
            and self.zone in ("", offering.zone)
            and self.capacity_type in ("", offering.capacity_type)
            and size.capacity[CPU] >= self.least_cpu
        )


def block_for(
    error: AzureError, size: InstanceType, offering: Offering
) -> tuple[OfferingBlock, float] | None:
    """What a failed creation says cannot be had, and for how many seconds. None if it is not about capacity."""
    capacity_type = offering.capacity_type
    if "quota" in f"{error.code} {error.detail}".lower() and re.search("(?i)cores|vcpu", error.detail):
        # A quota counts vCPUs, so a smaller size may still fit. Only on-demand quotas go by family.
        by_family = capacity_type == labels.ON_DEMAND and "family" in error.detail.lower()
        none_at_all = bool(re.search(r"Current Limit: 0\b", error.detail))
        block = OfferingBlock(
            quota_family=_quota_family(size) if by_family else "",
            capacity_type=capacity_type,
            least_cpu=0 if none_at_all else size.capacity[CPU],
        )
        return block, _HOUR if none_at_all else 10 * _MINUTE
    match error.code:
        case "ZonalAllocationFailed" | "OverconstrainedZonalAllocationRequest":
            return OfferingBlock(size.name, zone=offering.zone, capacity_type=capacity_type), _HOUR
        case "AllocationFailed" | "OverconstrainedAllocationRequest" | "SkuNotAvailable":
            return OfferingBlock(size.name, capacity_type=capacity_type), _HOUR
    # AKS has several codes for a size that it will not run, and each message names the size.
    if error.code == "VMSizeNotSupported" or (
        error.status == 400 and size.name.lower() in error.detail.lower()
    ):
        return OfferingBlock(size.name), _HOUR
    return None


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


def _quota_family(size: InstanceType) -> str:
    return (size.quota_family if isinstance(size, VmSize) else "") or size.name


class AzureMarket:
    def __init__(self, context: ProviderContext, gateway: AzureGateway) -> None:
        self._context = context
        self._gateway = gateway
        self._prices: Prices = {}
        self._sizes_read_at = 0.0
        self._blocked_until: dict[OfferingBlock, float] = {}
        self._types: dict[str, tuple[InstanceType, ...]] = {}
        self.cluster: ManagedCluster | None = None
        self.sizes: tuple[InstanceType, ...] = ()
        self.newest_images: dict[str, str] = {}
        """The newest version of each image, by a name such as `AKSUbuntu-2404gen2containerd`."""

    @property
    def region(self) -> str:
        return self.cluster.location if self.cluster else ""

    @property
    def kubernetes_version(self) -> str:
        return self.cluster.properties.current_kubernetes_version if self.cluster else ""

    async def refresh(self) -> None:
        """What fails to be read stays as it was."""
        cluster = await self._gateway.cluster()
        # Nodes may not run ahead of a control plane whose upgrade is still under way.
        if cluster != self.cluster and (
            not self.cluster or cluster.properties.provisioning_state == "Succeeded"
        ):
            self.cluster = cluster
            self._changed()
        if not self.sizes or self._context.clock.now() - self._sizes_read_at >= _HOUR:
            await self._read_sizes()

    def types_of(self, node_class: AKSNodeClass) -> tuple[InstanceType, ...]:
        if self.cluster is None:
            return ()
        if (key := node_class.spec.hash) not in self._types:
            types = class_types(
                self.sizes,
                node_class.spec,
                default_max_pods=self.cluster.default_max_pods,
                memory_overhead=self._context.settings.aws.vm_memory_overhead_percent,
                cluster_labels=self.cluster.node_labels,
            )
            self._types[key] = tuple(map(self._with_blocks, types))
        return self._types[key]

    def block(self, block: OfferingBlock, seconds: float) -> None:
        is_new = block not in self._blocked_until
        self._blocked_until[block] = self._context.clock.now() + seconds
        if is_new:
            self._changed()

    def lift_old_blocks(self) -> None:
        now = self._context.clock.now()
        kept = {block: until for block, until in self._blocked_until.items() if until > now}
        if kept != self._blocked_until:
            self._blocked_until = kept
            self._changed()

    async def _read_sizes(self) -> None:
        now = self._context.clock.now()
        images = sorted(
            await self._gateway.node_images(self.region), key=lambda image: version_key(image.version)
        )
        skus = await self._gateway.skus(self.region)
        catalog = self._context.catalog
        try:
            prices = (
                _prices_in(catalog)
                if catalog
                else current_prices(await self._gateway.meters(self.region), now)
            )
        except CloudError as error:
            if not self._prices:
                raise CloudError(f"{error}; --catalog can supply the prices", "NoPrices") from error
            log.warning("keeping the earlier prices", extra={"error": str(error)})
            prices = {}
        # The price list has been known to lose sizes for a while, and a size without a price is not offered.
        self._prices = {**self._prices, **prices}
        self.sizes = vm_sizes(skus, self._prices, self.region)
        self.newest_images = {
            f"{image.os}-{image.sku}": image.version for image in images if image.os in _LINUX_GALLERIES
        }
        self._sizes_read_at = now
        self._changed()
        if not self.sizes:
            raise CloudError(
                f"no VM size in {self.region} is open to this subscription and has a price", "NoSizes"
            )

    def _with_blocks(self, size: InstanceType) -> InstanceType:
        offerings = tuple(
            replace(offering, available=False)
            if any(block.covers(size, offering) for block in self._blocked_until)
            else offering
            for offering in size.offerings
        )
        return replace(size, offerings=offerings)

    def _changed(self) -> None:
        self._types.clear()
        self._context.offerings_changed()


def _prices_in(catalog: Catalog) -> Prices:
    return {
        (size.name.lower(), offering.capacity_type): offering.price
        for size in catalog.instance_types
        for offering in size.offerings
    }
