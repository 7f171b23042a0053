"""The watched kinds of one cluster, with the indexes that every reader needs."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from moksu.api import resources
from moksu.api.class_kinds import DEFAULT_KIND, NodeClassKind
from moksu.api.core import Node
from moksu.api.meta import Object
from moksu.api.nodeclaim import NodeClaim
from moksu.api.resources import Resource
from moksu.kube.client import Client
from moksu.kube.errors import KubeError
from moksu.kube.reflector import Reflector
from moksu.kube.store import Index, Store

T = TypeVar("T", bound=Object)


class Cache:
    """Reads see this process's own writes at once. A kind that is not watched reads as empty."""

    def __init__(
        self,
        client: Client,
        watched: Iterable[Resource[Any]],
        *,
        optional: Collection[Resource[Any]] = (),
        keep: Callable[[Object], bool] = lambda obj: True,
        class_kind: NodeClassKind = DEFAULT_KIND,
    ) -> None:
        """`keep` must give one answer over an object's whole life."""
        self._reflectors: dict[Resource[Any], Reflector[Any]] = {
            resource: Reflector(client, resource, optional=resource in optional, keep=keep)
            for resource in watched
        }
        self._stores = {resource: reflector.store for resource, reflector in self._reflectors.items()}
        client.on_write(self._written)
        self.pods = self.store(resources.PODS)
        self.nodes = self.store(resources.NODES)
        self.claims = self.store(resources.NODE_CLAIMS)
        self.pools = self.store(resources.NODE_POOLS)
        self.class_kind = class_kind
        self.node_classes = self.store(class_kind.resource)
        self.pods_by_node = Index(self.pods, lambda pod: None if pod.terminal else pod.node_name)
        self.nodes_by_provider_id = Index(self.nodes, lambda node: node.provider_id or None)
        self.claims_by_provider_id = Index(self.claims, lambda claim: claim.provider_id or None)
        self.slices_by_node = Index(
            self.store(resources.RESOURCE_SLICES), lambda own: own.spec.node_name or None
        )
        self.claims_by_pool = Index(self.claims, lambda claim: claim.pool_name)

    def store(self, resource: Resource[T]) -> Store[T]:
        if resource not in self._stores:
            self._stores[resource] = Store()
        return self._stores[resource]

    def node_of(self, claim: NodeClaim) -> Node | None:
        return self.nodes_by_provider_id.first(claim.provider_id)

    def claim_of(self, node: Node) -> NodeClaim | None:
        return self.claims_by_provider_id.first(node.provider_id)

    @property
    def reads_devices(self) -> bool:
        """With any kind of `resource.k8s.io` unread, the others would mislead."""
        reflectors = map(self._reflectors.get, resources.DEVICE_KINDS)
        return all(reflector and not reflector.absent for reflector in reflectors)

    def frozen(self, resource: Resource[T]) -> dict[str, T]:
        """What decisions may rely on."""
        return (
            {}
            if resource in resources.DEVICE_KINDS and not self.reads_devices
            else self.store(resource).frozen()
        )

    @property
    def synced(self) -> bool:
        return all(reflector.synced.is_set() for reflector in self._reflectors.values())

    @property
    def errors(self) -> dict[str, KubeError]:
        """By kind, why its store may be behind."""
        return {resource.kind: each.error for resource, each in self._reflectors.items() if each.error}

    async def wait_until_synced(self) -> None:
        for reflector in self._reflectors.values():
            await reflector.synced.wait()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for resource, reflector in self._reflectors.items():
                tasks.create_task(reflector.run(), name=f"watch {resource.plural}")

    def _written(self, resource: Resource[T], obj: T) -> None:
        if resource in self._reflectors:
            self._stores[resource].observe(obj)
