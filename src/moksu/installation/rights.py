"""The rights that the controller needs in the cluster. A test holds the chart's RBAC to exactly these."""

from collections.abc import Iterator
from typing import Any

from moksu.api import resources
from moksu.api.resources import Resource
from moksu.api.settings import Settings
from moksu.controllers import auto, published
from moksu.controllers.manager import watched_resources
from moksu.kube.rights import Right, rights_on
from moksu.providers.declaration import Provider
from moksu.providers.registry import DEFAULT_PROVIDER


def needed_rights(
    settings: Settings, lease_namespace: str, provider: Provider = DEFAULT_PROVIDER
) -> list[Right]:
    classes = provider.node_class.resource
    rights = [
        right for each in watched_resources(settings, classes) for right in rights_on(each, "get list watch")
    ]
    rights += provider.rights(settings)
    if settings.core.dry_run:
        return rights
    rights += _acting(classes)
    rights += rights_on(resources.CONFIG_MAPS, "patch", namespace=lease_namespace, name=published.NAME)
    if not settings.core.disable_leader_election:
        lease = settings.core.leader_election_name
        rights += rights_on(resources.LEASES, "get update patch", namespace=lease_namespace, name=lease)
        rights += rights_on(resources.LEASES, "create", namespace=lease_namespace)
        rights += rights_on(resources.LEASES, "list", name=lease)
    if settings.gates.node_overlay:
        rights += rights_on(resources.NODE_OVERLAYS, "patch", "status")
    if settings.gates.capacity_buffer:
        rights += rights_on(resources.CAPACITY_BUFFERS, "patch", "status")
    if settings.planning.bind_pods:
        rights += rights_on(resources.PODS, "create", "binding")
    if settings.disruption.surge or settings.disruption.nudge_pods:
        rights += rights_on(resources.PODS, "patch")
    if settings.auto.auto:
        rights += _auto_mode(classes, lease_namespace)
    return rights


def _acting(classes: Resource[Any]) -> Iterator[Right]:
    for resource in (resources.NODE_POOLS, resources.NODE_CLAIMS, classes):
        yield from rights_on(resource, "patch") + rights_on(resource, "patch", "status")
    for owner in (resources.NODE_POOLS, resources.NODE_CLAIMS):
        yield from rights_on(owner, "update", "finalizers")
    yield from rights_on(resources.NODE_CLAIMS, "create delete")
    yield from rights_on(resources.NODES, "patch delete")
    yield from rights_on(resources.PODS, "delete") + rights_on(resources.PODS, "create", "eviction")
    yield from rights_on(resources.EVENTS, "create")


def _auto_mode(classes: Resource[Any], namespace: str) -> Iterator[Right]:
    yield from rights_on(resources.NODE_POOLS, "create") + rights_on(classes, "create")
    for name in (auto.GENERAL_PURPOSE, auto.SYSTEM):
        yield from rights_on(resources.NODE_POOLS, "delete", name=name)
    yield from rights_on(resources.CONFIG_MAPS, "get", namespace=namespace, name=auto.TEARDOWN_MARKER)
