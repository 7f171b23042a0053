"""The management cluster: this cluster's MachineDeployments, MachineSets and Machines."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from moksu.api.errors import InputError, MoksuError
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.resources import NODES, Resource, untyped
from moksu.api.settings import Settings
from moksu.kube.client import Client
from moksu.kube.errors import Expired, Forbidden, NotFound
from moksu.kube.reflector import Reflector
from moksu.kube.store import Index, Store
from moksu.kube.transport import Transport
from moksu.providers.cluster_api import objects
from moksu.providers.cluster_api.ledger import LEDGER
from moksu.providers.cluster_api.objects import (
    Family,
    Machine,
    MachineDeployment,
    MachineSet,
    Owner,
    Reference,
    ServedKinds,
)
from moksu.providers.cluster_api.offers import TemplateStatus, template_status
from moksu.providers.cluster_api.settings import ClusterApiSettings

T = TypeVar("T", bound=Object)


@dataclass(frozen=True)
class ClusterScope:
    """Where this cluster's objects are. An empty name or namespace is not known."""

    kinds: ServedKinds
    cluster: str
    namespace: str


@asynccontextmanager
async def management_transport(own: Transport, settings: Settings) -> AsyncIterator[Transport]:
    kubeconfig = settings.of(ClusterApiSettings).cluster_api_kubeconfig
    if not kubeconfig:
        yield own
        return
    from moksu.kube.http import connect

    try:
        transport = await connect(kubeconfig)
    except MoksuError as error:
        raise InputError(f"--cluster-api-kubeconfig: {error}") from None
    try:
        yield transport
    finally:
        await transport.close()


async def find_scope(workload: Client, management: Client, settings: Settings) -> ClusterScope:
    """Raises InputError, saying what to install or grant."""
    cluster, namespace = settings.aws.cluster_name, settings.of(ClusterApiSettings).cluster_api_namespace
    if not (cluster and namespace):
        named = (node.annotations for node in await workload.list(NODES))
        own = next((annotations for annotations in named if objects.CLUSTER_NAME in annotations), {})
        if cluster in ("", own.get(objects.CLUSTER_NAME)):
            cluster = own.get(objects.CLUSTER_NAME, "")
            namespace = namespace or own.get(objects.CLUSTER_NAMESPACE, "")
    server = management.transport.server
    for version in objects.VERSIONS:
        kinds = objects.kinds_at(version)
        try:
            for resource in (kinds.deployments, kinds.machines):
                await management.request("GET", resource.collection_path(namespace), query={"limit": "1"})
            # Without sight of the MachineSets, a rollout would go unnoticed and the wrong Machine could be removed.
            with suppress(NotFound):
                await management.request("GET", kinds.sets.collection_path(namespace), query={"limit": "1"})
        except NotFound:
            continue
        except Forbidden as error:
            raise InputError(
                f"the management cluster {server} refused: {error.message}. Grant the Role in "
                "docs/cluster-api.md, and name its namespace with --cluster-api-namespace"
            ) from None
        return ClusterScope(kinds, cluster, namespace)
    raise InputError(
        f"{server} does not serve Cluster API's MachineDeployments and Machines. Install Cluster API there, "
        "or name the management cluster with --cluster-api-kubeconfig"
    )


class Management:
    def __init__(self, client: Client, scope: ClusterScope) -> None:
        self.client = client
        self.kinds = kinds = scope.kinds
        self._scope = scope
        self._identity: tuple[str, str] | None = None

        def watch(resource: Resource[Any], optional: bool = False) -> Reflector[Any]:
            def is_in_scope(obj: Any) -> bool:
                return scope.cluster in ("", obj.spec.cluster_name)

            return Reflector(client, resource, namespace=scope.namespace, optional=optional, keep=is_in_scope)

        self._watches: dict[Resource[Any], Reflector[Any]] = {
            kinds.deployments: watch(kinds.deployments),
            kinds.sets: watch(kinds.sets, optional=True),
            kinds.machines: watch(kinds.machines),
        }
        self.deployments: Store[MachineDeployment] = self._watches[kinds.deployments].store
        self.sets: Store[MachineSet] = self._watches[kinds.sets].store
        self.machines: Store[Machine] = self._watches[kinds.machines].store
        self.by_provider_id = Index(self.machines, lambda machine: machine.spec.provider_id or None)
        self.by_claim_uid = Index(
            self.machines, lambda machine: machine.owner and (machine.owner.uid or None)
        )
        self._by_deployment = Index(self.machines, lambda machine: machine.deployment_key)
        self._sets_by_deployment = Index(self.sets, lambda machine_set: machine_set.deployment_key)
        client.on_write(lambda resource, obj: self._watches[resource].store.observe(obj))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in self._watches.values():
                tasks.create_task(watch.run())

    async def wait_until_synced(self) -> None:
        for watch in self._watches.values():
            await watch.synced.wait()

    @property
    def synced(self) -> bool:
        return all(watch.synced.is_set() for watch in self._watches.values())

    @property
    def outage(self) -> str:
        """Why what is known of the management cluster may be behind."""
        for resource, watch in self._watches.items():
            if watch.error and not isinstance(watch.error, Expired):
                return f"the management cluster's {resource.plural} cannot be watched: {watch.error}"
        return "" if self.synced else "the management cluster is being read"

    def clusters(self) -> list[tuple[str, str]]:
        """The namespace and name of each Cluster that this may be. Once there is just one, it is settled."""
        if self._identity is None:
            candidates = (
                deployment
                for deployment in self.deployments.values()
                if deployment.opted_in or LEDGER in deployment.annotations
            )
            found = sorted(
                {(deployment.namespace, deployment.spec.cluster_name) for deployment in candidates}
            )
            if len(found) != 1 or not self.synced:
                return found
            self._identity = found[0]
        return [self._identity]

    def is_ours(self, obj: Machine | MachineDeployment) -> bool:
        return self.clusters() == [(obj.namespace, obj.spec.cluster_name)]

    def family(self, key: str) -> Family | None:
        deployment = self.deployments.get(key)
        if deployment is None or not self.is_ours(deployment):
            return None
        return Family(deployment, self._sets_by_deployment.get(key), self._by_deployment.get(key))

    async def read_family(self, key: str) -> Family | None:
        """From the API server, since a watch may lag behind a write whose answer was lost."""
        namespace, _, name = key.partition("/")
        if (deployment := await self.client.get(self.kinds.deployments, key)) is None:
            return None
        self.deployments.observe(deployment)
        selector = f"{objects.DEPLOYMENT_LABEL}={name}"
        sets = await self.client.list(self.kinds.sets, namespace, labels=selector) if self.sets else []
        machines = await self.client.list(self.kinds.machines, namespace, labels=selector)
        for machine in machines:
            self.machines.observe(machine)
        return Family(deployment, sets, machines)

    async def read_machines(self) -> list[Machine]:
        selector = f"{objects.CLUSTER_NAME}={self._scope.cluster}" if self._scope.cluster else ""
        listed = await self.client.list(self.kinds.machines, self._scope.namespace, labels=selector)
        return [machine for machine in listed if self.is_ours(machine)]

    async def patch(self, resource: Resource[T], obj: T, patch: Json) -> T:
        """Raises Conflict unless `obj` is the latest version."""
        metadata = {**patch.get("metadata", {}), "resourceVersion": obj.metadata.resource_version}
        return await self.client.patch(resource, obj.key, {**patch, "metadata": metadata})

    async def mark(self, machine: Machine, pool: str = "") -> None:
        """Says that the Machine is to go. The scaler then takes its replica back."""
        annotations = {
            objects.DELETE_MACHINE: objects.BY_MOKSU,
            objects.OWNER: str(machine.owner or Owner(pool)),
        }
        with suppress(NotFound):
            await self.client.patch(
                self.kinds.machines,
                machine.key,
                {"metadata": {"uid": machine.uid, "annotations": annotations}},
            )


async def read_template(client: Client, namespace: str, reference: Reference) -> TemplateStatus:
    """Empty if there is none. Cluster API's contract fixes the plural."""
    try:
        version = reference.api_version
        if not version:
            group = msgspec.json.decode(
                await client.request("GET", f"/apis/{quote(reference.group, safe='')}")
            )
            version = group["preferredVersion"]["groupVersion"]
    except NotFound:
        return TemplateStatus()
    resource = untyped(version, reference.kind, f"{reference.kind.lower()}s", namespaced=True)
    return template_status(await client.get_raw(resource, f"{namespace}/{reference.name}") or {})
