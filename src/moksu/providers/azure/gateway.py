"""The one place that talks to Azure. The SDK signs, pages, and waits as long as a throttled answer asks.

A listing is whole or raises; no caller ever sees part of one.
"""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from moksu.api.errors import InputError
from moksu.api.model import Json, without_nulls
from moksu.api.settings import Settings
from moksu.providers.azure.records import (
    AksMachine,
    ManagedCluster,
    NodeImage,
    RetailPrice,
    RetailPricePage,
    Sku,
    SkuPage,
)
from moksu.providers.azure.settings import AzureSettings
from moksu.providers.base import CloudError

try:
    from azure.core import AsyncPipelineClient
    from azure.core import exceptions as sdk_errors
    from azure.core.pipeline.policies import AsyncRetryPolicy
    from azure.core.rest import HttpRequest
    from azure.identity.aio import AzureCliCredential, WorkloadIdentityCredential
    from azure.mgmt.containerservice.aio import ContainerServiceClient
except ImportError:
    raise InputError(
        "Azure's SDK is not installed: install moksu with its extra, as in pip install '.[azure]'"
    ) from None

T = TypeVar("T")

_CLUSTERS = "Microsoft.ContainerService/managedClusters"
_MACHINES = f"{_CLUSTERS}/agentPools/machines"
_TOKEN_FILE = "AZURE_FEDERATED_TOKEN_FILE"
_TIMEOUTS = {"connection_timeout": 10, "read_timeout": 60}


@dataclass(frozen=True)
class Connection:
    credential: Any
    management_url: str = "https://management.azure.com"
    prices_url: str = "https://prices.azure.com"
    trusted_certificates: str | bool = True


def connect() -> Connection:
    """Workload identity in a pod, and `az login` elsewhere. The node's own identity is never tried."""
    if "KUBERNETES_SERVICE_HOST" not in os.environ and _TOKEN_FILE not in os.environ:
        return Connection(AzureCliCredential())
    needed = ("AZURE_CLIENT_ID", "AZURE_TENANT_ID", _TOKEN_FILE)
    if missing := [name for name in needed if not os.environ.get(name)]:
        raise InputError(
            f"workload identity has not set {', '.join(missing)}: give the pod the label "
            "azure.workload.identity/use=true, and its service account the annotation azure.workload.identity/client-id"
        )
    return Connection(WorkloadIdentityCredential())


class AzureError(CloudError):
    """A failed call or creation. `status` is the HTTP status, or 0 when there is none."""

    def __init__(self, action: str, code: str, detail: str, status: int = 0) -> None:
        self.code, self.detail, self.status = code, detail, status
        if code == "AuthorizationFailed":
            super().__init__(f"grant moksu's identity {action}: {detail}", "Unauthorized")
        else:
            super().__init__(f"{action} failed: {code}: {detail}", re.sub(r"\W", "", code) or "AzureError")


@contextmanager
def _calling(action: str) -> Iterator[None]:
    try:
        yield
    except sdk_errors.HttpResponseError as error:
        code, detail = (
            (error.error.code, error.error.message) if error.error else (type(error).__name__, error)
        )
        raise AzureError(action, code or "", str(detail), error.status_code or 0) from error
    except (sdk_errors.AzureError, msgspec.DecodeError, OSError) as error:
        raise AzureError(action, type(error).__name__, str(error)) from error


def _read(record: Any, type: type[T]) -> T:
    return msgspec.convert(without_nulls(record.as_dict()), type)


class AzureGateway:
    def __init__(
        self,
        connection: Connection,
        subscription: str,
        pool_path: tuple[str, str, str] = ("", "", ""),
        may_write: Callable[[], bool] = lambda: True,
    ) -> None:
        """`pool_path` is the resource group, the cluster and the agent pool that holds the machines."""
        logging.getLogger("azure").setLevel(logging.WARNING)  # the SDK logs every request's headers
        options = {"connection_verify": connection.trusted_certificates, **_TIMEOUTS}
        self._connection = connection
        self._subscription = subscription
        self._pool = pool_path
        self._pool_seen = False
        self._may_write = may_write
        self._aks = ContainerServiceClient(
            connection.credential, subscription, connection.management_url, **options
        )
        # Prices are public, so their host is sent no token.
        self._retail = AsyncPipelineClient(connection.prices_url, policies=[AsyncRetryPolicy()], **options)

    async def aclose(self) -> None:
        for client in (self._aks, self._retail, self._connection.credential):
            await client.close()

    def machine_id(self, name: str) -> str:
        group, cluster, pool = self._pool
        scope = f"/subscriptions/{self._subscription}/resourceGroups/{group}"
        return f"{scope}/providers/{_CLUSTERS}/{cluster}/agentPools/{pool}/machines/{name}"

    async def cluster(self) -> ManagedCluster:
        with _calling(f"{_CLUSTERS}/read"):
            return _read(await self._aks.managed_clusters.get(*self._pool[:2]), ManagedCluster)

    async def require_pool(self) -> None:
        if not self._pool_seen:
            with _calling(f"{_CLUSTERS}/agentPools/read"), suppress(sdk_errors.ResourceNotFoundError):
                self._pool_seen = (await self._aks.agent_pools.get(*self._pool)).properties.mode == "Machines"
        if not self._pool_seen:
            _, cluster, pool = self._pool
            message = f"cluster {cluster} needs an agent pool named {pool} with the mode Machines"
            raise CloudError(message, "MachinesPoolMissing")

    async def node_images(self, region: str) -> list[NodeImage]:
        with _calling("Microsoft.ContainerService/locations/nodeimageversions/read"):
            images = self._aks.container_service.list_node_image_versions(region)
            return [_read(image, NodeImage) async for image in images]

    async def machines(self) -> list[AksMachine]:
        with _calling(f"{_MACHINES}/read"):
            return [_read(machine, AksMachine) async for machine in self._aks.machines.list(*self._pool)]

    async def machine(self, name: str) -> AksMachine | None:
        # A mistyped pool or cluster is not found either, and must not pass for a machine that has gone.
        await self.require_pool()
        with _calling(f"{_MACHINES}/read"), suppress(sdk_errors.ResourceNotFoundError):
            return _read(await self._aks.machines.get(*self._pool, name), AksMachine)
        return None

    async def create_machine(self, name: str, machine: Json) -> AksMachine:
        """Returns once AKS has accepted the machine, which may still fail."""
        with _calling(f"{_MACHINES}/write"):
            accepted = await self._aks.machines.begin_create_or_update(
                *self._pool,
                name,
                machine,
                polling=False,
                raw_request_hook=self._check_lease,
                # Not in the specification, but Azure's provider needs it for a system node on spot.
                headers={"AllowSpotVMSystemNode": "true"},
            )
            return _read(await accepted.result(), AksMachine)

    async def delete_machine(self, name: str) -> None:
        """Returns once AKS has accepted the deletion. A machine that has gone is no error."""
        try:
            with _calling(f"{_CLUSTERS}/agentPools/deleteMachines/action"):
                await self._aks.agent_pools.begin_delete_machines(
                    *self._pool, {"machineNames": [name]}, polling=False, raw_request_hook=self._check_lease
                )
        except AzureError as error:
            if "Cannot find any valid machines" not in error.detail:
                raise

    async def skus(self, region: str) -> list[Sku]:
        """This one listing is not worth installing the whole of Azure's compute library for."""
        path = f"/subscriptions/{self._subscription}/providers/Microsoft.Compute/skus"
        query = quote(f"location eq '{region}'")
        with _calling("Microsoft.Compute/skus/read"):
            pages = await _pages(self._aks, f"{path}?api-version=2021-07-01&$filter={query}", SkuPage)
        return [sku for page in pages for sku in page.value]

    async def meters(self, region: str) -> list[RetailPrice]:
        query = quote(
            f"serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '{region}'"
        )
        url = (
            f"{self._connection.prices_url}/api/retail/prices?api-version=2023-01-01-preview&$filter={query}"
        )
        with _calling("reading Azure's retail prices"):
            pages = await _pages(self._retail, url, RetailPricePage)
        return [meter for page in pages for meter in page.items]

    def _check_lease(self, _: object) -> None:
        """Runs before each attempt, since a throttled write may wait longer than the lease lasts."""
        if not self._may_write():
            raise CloudError("this process may not change Azure now", "NotLeader")


def cluster_gateway(settings: Settings, may_write: Callable[[], bool] = lambda: False) -> AzureGateway:
    own = settings.of(AzureSettings)
    needed = {
        "AZURE_SUBSCRIPTION_ID": own.azure_subscription_id,
        "ARM_RESOURCE_GROUP": own.arm_resource_group,
        "CLUSTER_NAME": settings.aws.cluster_name,
    }
    if missing := [
        f"--{name.lower().replace('_', '-')} or {name}" for name, value in needed.items() if not value
    ]:
        raise InputError(f"the Azure provider needs {', and '.join(missing)}")
    pool_path = (own.arm_resource_group, settings.aws.cluster_name, own.aks_machines_pool_name)
    return AzureGateway(connect(), own.azure_subscription_id, pool_path, may_write)


async def _pages(client: Any, url: str | None, page_type: type[T]) -> list[T]:
    pages = []
    while url:
        response = await client.send_request(HttpRequest("GET", url))
        response.raise_for_status()
        page: Any = msgspec.json.decode(response.content, type=page_type)
        pages.append(page)
        url = page.next_link
    return pages
