"""Azure's sizes for the commands that call no cloud: a catalog file, and what a class makes of it."""

import re
import time
from collections.abc import Mapping
from contextlib import aclosing

from moksu.api.errors import InputError
from moksu.api.nodepool import NodePool
from moksu.api.timestamps import to_datetime
from moksu.catalog.types import Catalog
from moksu.providers.azure import names
from moksu.providers.azure.nodeclass import AKSNodeClass
from moksu.providers.azure.sizes import class_types, current_prices, vm_sizes
from moksu.providers.declaration import Offline, Sources, Types

_HOW_TO_SAVE = "save one with `moksu catalog refresh --provider azure --region REGION`"


async def fetch_catalog(region: str, environment: Mapping[str, str]) -> Catalog:
    from moksu.providers.azure import gateway

    if not re.fullmatch("[a-z]+[0-9]?[a-z]*", region):
        raise InputError(f"--region: {region!r} is not the name of an Azure region, such as westeurope")
    if not (subscription := environment.get("AZURE_SUBSCRIPTION_ID")):
        raise InputError("set AZURE_SUBSCRIPTION_ID: the sizes on sale differ by subscription")
    now = time.time()
    async with aclosing(gateway.AzureGateway(gateway.connect(), subscription)) as azure:
        sizes = vm_sizes(await azure.skus(region), current_prices(await azure.meters(region), now), region)
    if not sizes:
        raise InputError(f"--region: Azure sells this subscription no VM size in {region!r}")
    zones = sorted({offering.zone for size in sizes for offering in size.offerings})
    return Catalog(region, tuple(zones), to_datetime(now).date().isoformat(), sizes)


def default_catalog(sources: Sources) -> Catalog:
    raise InputError(f"AKS pools need --catalog, since moksu has no Azure prices built in: {_HOW_TO_SAVE}")


def offline_types(node_class: AKSNodeClass, offline: Offline) -> Types:
    for name in node_class.spec.unsupported:
        offline.note(node_class, ("spec", name), "is not supported, so the class would launch nothing")
    return () if node_class.spec.unsupported else _types(node_class, offline)


def types_without_class(pool: NodePool, offline: Offline) -> Types:
    return _types(AKSNodeClass(), offline)


def _types(node_class: AKSNodeClass, offline: Offline) -> Types:
    sizes = offline.catalog.instance_types
    if not any(f"{names.GROUP}/sku-name" in size.labels for size in sizes):
        return sizes  # a catalog of the user's own making, whose allocatable stands
    overhead = offline.settings.aws.vm_memory_overhead_percent
    return class_types(sizes, node_class.spec, memory_overhead=overhead)
