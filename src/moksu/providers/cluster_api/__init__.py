"""The Cluster API provider: Machines of opted-in MachineDeployments. docs/cluster-api.md describes it."""

from moksu.kube.client import Client
from moksu.providers.base import CloudProvider, ProviderContext
from moksu.providers.cluster_api import checks, offline
from moksu.providers.cluster_api.management import find_scope, management_transport
from moksu.providers.cluster_api.node_class import KIND
from moksu.providers.cluster_api.settings import ClusterApiSettings
from moksu.providers.declaration import Provider


async def create(context: ProviderContext) -> CloudProvider:
    """Holds no connection or task until `run`."""
    from moksu.providers.cluster_api.provider import ClusterApiProvider

    async with management_transport(context.client.transport, context.settings) as transport:
        scope = await find_scope(context.client, Client(transport), context.settings)
    return ClusterApiProvider(context, scope)


PROVIDER = Provider(
    name="cluster-api",
    node_class=KIND,
    create=create,
    default_catalog=offline.default_catalog,
    offline_types=offline.class_types,
    settings=ClusterApiSettings,
    checks={"machines": checks.machine_deployments},
    rights=checks.rights,
)
