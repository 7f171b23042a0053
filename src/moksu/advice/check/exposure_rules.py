"""Rules on where a service's replicas really run. They need pods, from a cluster or a dump."""

from collections.abc import Iterator

from moksu.advice.check.availability_rules import spread_fix
from moksu.advice.check.finding import Fault, rule
from moksu.advice.check.fixes import Fix
from moksu.advice.check.placement_rules import demanded
from moksu.advice.check.subject import Subject
from moksu.api import labels
from moksu.api.exposure import ExposedService
from moksu.api.pod import Pod
from moksu.api.requirements import Requirement
from moksu.manifests.document import Document
from moksu.manifests.source import Source


@rule(
    "replicas-on-one-node",
    "warning",
    "All of a service's ready replicas run on one node",
    why="One spot interruption or hardware fault takes the whole service down. No PDB prevents that.",
    remedy="Add topology spread constraints, then restart the workload: running pods stay where they are.",
    details="A cluster of one node and no pools is left alone.",
)
def replicas_on_one_node(subject: Subject) -> Iterator[Fault]:
    if subject.snapshot.pools or len(subject.snapshot.nodes) > 1:
        for service in subject.exposure.on_one_node:
            yield _fault(subject, service, f"on node {service.node}")


@rule(
    "replicas-in-one-zone",
    "warning",
    "All of a service's ready replicas run in one zone",
    why="An outage of that zone takes the whole service down.",
    remedy="Let its pool use several zones, add topology spread constraints, then restart the workload.",
    details="A service that is on one node, or that asks for one zone, is left alone.",
)
def replicas_in_one_zone(subject: Subject) -> Iterator[Fault]:
    for service in subject.exposure.in_one_zone:
        pod, _ = subject.sample_pods[service.workload]
        if not service.node and not demanded(pod.spec, _names_one_zone):
            yield _fault(subject, service, f"in zone {service.zone}")


def _names_one_zone(requirement: Requirement) -> bool:
    key = labels.ALIASES.get(requirement.key, requirement.key)
    return (
        key in (labels.ZONE, labels.ZONE_ID) and requirement.operator == "In" and len(requirement.values) == 1
    )


def _fault(subject: Subject, service: ExposedService, where: str) -> Fault:
    pod, owner = subject.sample_pods[service.workload]
    message = f"all of its {service.replicas} replicas are {where}"
    if service.serving < service.replicas:
        message = f"{service.serving} of its {service.replicas} replicas can serve, and only {where}"
    if isinstance(owner, str):
        return Fault(_owner_of(pod), (), message, Fix("Have its operator spread the replicas."))
    if owner.spec.topology_spread_constraints:
        return Fault(owner.document, (), message, Fix("Restart it once there are nodes to spread over."))
    # The same patch comes with `no-spread`, so this one is only for review.
    return Fault(owner.document, (), message, spread_fix(owner, safe=False))


def _owner_of(pod: Pod) -> Document:
    """Stands for an operator's object, which is not among the inputs."""
    owner = pod.controller
    assert owner is not None
    metadata = {"name": owner.name, "namespace": pod.namespace}
    return Document({"apiVersion": owner.api_version, "kind": owner.kind, "metadata": metadata}, Source(""))
