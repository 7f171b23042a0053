"""The rights that the controller needs in the cluster. A test holds the chart's RBAC to exactly these."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from moksu.api import resources
from moksu.api.resources import Resource
from moksu.api.settings import Settings
from moksu.controllers import auto
from moksu.controllers.manager import watched_resources


@dataclass(frozen=True, order=True)
class Right:
    group: str
    resource: str
    """With its subresource, as in `pods/binding`."""
    verb: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        plural, slash, subresource = self.resource.partition("/")
        text = f"{self.verb} {plural}{'.' if self.group else ''}{self.group}{slash}{subresource}"
        return (
            text
            + (f" {self.name}" if self.name else "")
            + (f" in {self.namespace}" if self.namespace else "")
        )


def needed_rights(settings: Settings, lease_namespace: str) -> list[Right]:
    rights = [right for each in watched_resources(settings) for right in _on(each, "get list watch")]
    if settings.core.dry_run:
        return rights
    rights += _acting()
    if not settings.core.disable_leader_election:
        lease = settings.core.leader_election_name
        rights += _on(resources.LEASES, "get update patch", namespace=lease_namespace, name=lease)
        rights += _on(resources.LEASES, "create", namespace=lease_namespace)
    if settings.gates.node_overlay:
        rights += _on(resources.NODE_OVERLAYS, "patch", "status")
    if settings.gates.capacity_buffer:
        rights += _on(resources.CAPACITY_BUFFERS, "patch", "status")
    if settings.planning.bind_pods:
        rights += _on(resources.PODS, "create", "binding")
    if settings.disruption.surge:
        rights += _on(resources.PODS, "patch")
    if settings.auto.auto:
        rights += _auto_mode(lease_namespace)
    return rights


def _acting() -> Iterator[Right]:
    for resource in (resources.NODE_POOLS, resources.NODE_CLAIMS, resources.NODE_CLASSES):
        yield from _on(resource, "patch") + _on(resource, "patch", "status")
    for owner in (resources.NODE_POOLS, resources.NODE_CLAIMS):
        yield from _on(owner, "update", "finalizers")
    yield from _on(resources.NODE_CLAIMS, "create delete")
    yield from _on(resources.NODES, "patch delete")
    yield from _on(resources.PODS, "delete") + _on(resources.PODS, "create", "eviction")
    yield from _on(resources.EVENTS, "create")


def _auto_mode(namespace: str) -> Iterator[Right]:
    yield from _on(resources.NODE_POOLS, "create") + _on(resources.NODE_CLASSES, "create")
    for name in (auto.GENERAL_PURPOSE, auto.SYSTEM):
        yield from _on(resources.NODE_POOLS, "delete", name=name)
    yield from _on(resources.CONFIG_MAPS, "get", namespace=namespace, name=auto.TEARDOWN_MARKER)


def _on(resource: Resource[Any], verbs: str, subresource: str = "", **scope: str) -> list[Right]:
    path = f"{resource.plural}/{subresource}" if subresource else resource.plural
    return [Right(resource.group, path, verb, **scope) for verb in verbs.split()]
