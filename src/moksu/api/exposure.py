"""Which replicated services would go down with one node, or with one zone.

A service is a workload with several replicas that a controller keeps running. Pods that run to completion,
DaemonSets, static pods and bare pods are not services, and one replica cannot be spread, so none is counted.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from moksu.api import labels
from moksu.api.core import Node
from moksu.api.pod import Pod

_NOT_SERVICES = ("Job", "DaemonSet", "Node")


class Location(NamedTuple):
    node: str
    """Any name that no other node has, for a node that is only planned."""
    zone: str
    """Empty where it is not known."""


@dataclass(frozen=True, kw_only=True)
class ExposedService:
    workload: str
    """As `Pod.workload`."""
    replicas: int
    serving: int
    """The replicas that have a location. The others wait for a node or are not ready."""
    node: str
    """The node that holds all that serve; empty if they are on several."""
    zone: str
    """The zone that holds all that serve; empty if they are in several, or a zone is not known."""


@dataclass(frozen=True, kw_only=True)
class Exposure:
    services: int = 0
    """How many services have a replica that serves."""
    on_one_node: tuple[ExposedService, ...] = ()
    in_one_zone: tuple[ExposedService, ...] = ()
    """This includes those on one node. Both lists are in the order of the workloads' names."""


@dataclass
class _Replicas:
    count: int = 0
    ready: list[Location] = field(default_factory=list)
    unready: list[Location] = field(default_factory=list)


class ReplicaCounter:
    """Takes pods one at a time, for a caller that has to pause between them."""

    def __init__(self) -> None:
        # A Deployment and a StatefulSet may share a name, so the key has the owner's kind too.
        self._services: dict[tuple[str, str], _Replicas] = defaultdict(_Replicas)

    def add(self, pod: Pod, location: Location | None, *, ready: bool = True) -> None:
        owner = pod.controller
        if owner and owner.kind not in _NOT_SERVICES and pod.active and pod.spec.restart_policy == "Always":
            replicas = self._services[pod.workload, owner.kind]
            replicas.count += 1
            if location:
                (replicas.ready if ready else replicas.unready).append(location)

    def add_running(self, pod: Pod, nodes: Mapping[str, Node]) -> None:
        node = nodes.get(pod.node_name)
        location = Location(pod.node_name, node.labels.get(labels.ZONE, "") if node else "")
        self.add(pod, location if pod.node_name else None, ready=pod.ready)

    def exposure(self) -> Exposure:
        """Only ready replicas serve. Where none is ready, those that have a node stand in for them."""
        services = [
            ExposedService(
                workload=workload,
                replicas=replicas.count,
                serving=len(serving),
                node=_only({location.node for location in serving}),
                zone=_only({location.zone for location in serving}),
            )
            for (workload, _), replicas in sorted(self._services.items())
            if replicas.count > 1 and (serving := replicas.ready or replicas.unready)
        ]
        return Exposure(
            services=len(services),
            on_one_node=tuple(service for service in services if service.node),
            in_one_zone=tuple(service for service in services if service.zone),
        )


def exposure_of(placements: Iterable[tuple[Pod, Location | None]]) -> Exposure:
    """For a plan: every pod serves at its location, and one without a location serves nothing."""
    counter = ReplicaCounter()
    for pod, location in placements:
        counter.add(pod, location)
    return counter.exposure()


def running_exposure(pods: Iterable[Pod], nodes: Mapping[str, Node]) -> Exposure:
    counter = ReplicaCounter()
    for pod in pods:
        counter.add_running(pod, nodes)
    return counter.exposure()


def _only(names: set[str]) -> str:
    return next(iter(names)) if len(names) == 1 else ""
