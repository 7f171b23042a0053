"""The Azure provider: AKS machines, which AKS boots itself. docs/azure.md describes it."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from moksu.api.class_kinds import NodeClassKind, declare_kind
from moksu.api.errors import MoksuError
from moksu.providers import findings
from moksu.providers.azure import names, offline
from moksu.providers.azure.crd import DEFINITION
from moksu.providers.azure.settings import AzureSettings
from moksu.providers.base import CloudProvider, ProviderContext
from moksu.providers.declaration import Installation, Provider

_SKU_LABELS = ("name", "family", "series", "version", "cpu", "memory", "gpu-name", "gpu-count")

AKS = declare_kind(
    NodeClassKind(
        definition=DEFINITION,
        # The disk driver's zone is no alias of the node's: where there are no zones, one is "" and the other "0".
        cloud_labels=(f"{names.GROUP}/", *names.PRIORITY_LABELS, names.OS_SKU, names.DISK_ZONE),
        metric_labels=tuple(f"{names.GROUP}/sku-{name}" for name in _SKU_LABELS),
        zonal_volume_drivers=(names.DISK_DRIVER,),
        billed_schemes=("azure",),
    )
)


async def create(context: ProviderContext) -> CloudProvider:
    from moksu.providers.azure.gateway import cluster_gateway
    from moksu.providers.azure.provider import AzureProvider

    return AzureProvider(context, cluster_gateway(context.settings, context.may_write))


async def check_cluster(installation: Installation) -> AsyncIterator[findings.Finding]:
    """With the user's own credentials. What the controller's identity lacks shows on its classes."""
    try:
        from moksu.providers.azure.gateway import cluster_gateway

        async with aclosing(cluster_gateway(installation.settings)) as azure:
            await azure.require_pool()
    except MoksuError as error:
        if getattr(error, "reason", "") == "MachinesPoolMissing":
            yield findings.failed(str(error), "Add the pool, as docs/azure.md shows")
        else:
            yield findings.skipped(f"the AKS cluster could not be read: {error}")
    else:
        yield findings.ok("the AKS cluster has its pool of machines")


PROVIDER = Provider(
    name="azure",
    node_class=AKS,
    create=create,
    default_catalog=offline.default_catalog,
    offline_types=offline.offline_types,
    types_without_class=offline.types_without_class,
    settings=AzureSettings,
    checks={"aks-machines-pool": check_cluster},
)
