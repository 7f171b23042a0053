"""Pods, decoded so that replicas share their labels, owners and spec.

Sharing is what keeps 150,000 pods in about 100 MB. It is an economy and not a promise:
equal specs are usually, but not always, the same object. Compare `spec.digest`.
"""

from datetime import datetime
from functools import lru_cache
from sys import intern

import msgspec
from msgspec.structs import replace

from moksu.api.annotations import declare
from moksu.api.labels import POD_TEMPLATE_HASH
from moksu.api.meta import Condition, Model, Object, ObjectMeta, OwnerReference, find_condition
from moksu.api.pod_fields import has_unknown_fields
from moksu.api.podspec import Container, PodSpec, ResourceRequirements
from moksu.api.quantity import Quantity, Resources, format_resources, largest, parse_resources

SURGING = declare(
    "moksu.sh/surging",
    "Pod",
    "The pod has been set aside so that its Deployment starts a replacement before it is evicted.",
    set_by_moksu=True,
)

WorkloadId = tuple[str, str]

_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_SHARED_VALUES = 16384


class Pod(Object):
    """`spec.node_name` is always empty, so that the spec can be shared: read `node_name`."""

    spec: PodSpec = msgspec.field(default_factory=PodSpec)
    node_name: str = ""
    phase: str = "Pending"
    ready: bool = False
    unschedulable: bool = False
    """kube-scheduler has tried the pod and found no node."""
    has_unknown_fields: bool = False
    nominated_node_name: str = ""
    start_time: datetime | None = None
    ready_changed: datetime | None = None
    deletion_grace_seconds: int = 0
    resize_deferred: bool = False
    """Kubelet is waiting for room to grow the pod. The spec holds the size that is wanted."""

    @property
    def requests(self) -> Resources:
        return self.spec.requests

    @property
    def terminal(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        return not self.terminal and not self.deleting

    @property
    def is_daemon(self) -> bool:
        return any(owner.kind == "DaemonSet" for owner in self.metadata.owner_references)

    @property
    def is_static(self) -> bool:
        """Run by kubelet from a file; the API holds only its mirror."""
        return any(owner.kind == "Node" for owner in self.metadata.owner_references)

    @property
    def movable(self) -> bool:
        """Whether the pod needs room elsewhere when its node goes."""
        if self.terminal or self.is_daemon or self.is_static or SURGING in self.metadata.annotations:
            return False
        # Other controllers replace a pod as it starts to terminate; a StatefulSet waits for it to end.
        return not self.deleting or any(
            owner.kind == "StatefulSet" for owner in self.metadata.owner_references
        )

    @property
    def critical(self) -> bool:
        return self.spec.priority_class_name in _CRITICAL_CLASSES

    @property
    def workload(self) -> str:
        """`namespace/name` of what the user deployed: a Deployment, not its ReplicaSet; else the pod."""
        owner = self.controller
        if owner is None:
            return self.key
        name = owner.name
        if owner.kind == "ReplicaSet" and (revision := self.labels.get(POD_TEMPLATE_HASH)):
            name = name.removesuffix(f"-{revision}")
        return f"{self.namespace}/{name}"

    @property
    def workload_id(self) -> WorkloadId:
        """The kind and `workload`, since workloads of different kinds may share a name."""
        owner = self.controller
        deployed = owner and owner.kind == "ReplicaSet" and POD_TEMPLATE_HASH in self.labels
        return "Deployment" if deployed else owner.kind if owner else "Pod", self.workload


class _WireMeta(Model):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0
    labels: msgspec.Raw = msgspec.Raw(b"{}")
    annotations: msgspec.Raw = msgspec.Raw(b"{}")
    owner_references: msgspec.Raw = msgspec.Raw(b"[]")
    finalizers: tuple[str, ...] = ()


class _ContainerStatus(Model):
    name: str = ""
    allocated_resources: dict[str, Quantity] = {}
    resources: ResourceRequirements = ResourceRequirements()


class _WireStatus(Model):
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()
    nominated_node_name: str = ""
    start_time: datetime | None = None
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()


class _WirePod(Model):
    metadata: _WireMeta
    spec: PodSpec
    status: _WireStatus = _WireStatus()


_wire_decoder = msgspec.json.Decoder(_WirePod)


def decode_pod(data: bytes | msgspec.Raw) -> Pod:
    wire = _wire_decoder.decode(data)
    meta, status = wire.metadata, wire.status
    ready = find_condition(status.conditions, "Ready")
    resize = find_condition(status.conditions, "PodResizePending")
    scheduled = None if wire.spec.node_name else find_condition(status.conditions, "PodScheduled")
    return Pod(
        metadata=ObjectMeta(
            name=meta.name,
            namespace=intern(meta.namespace),
            uid=meta.uid,
            resource_version=meta.resource_version,
            generation=meta.generation,
            creation_timestamp=meta.creation_timestamp,
            deletion_timestamp=meta.deletion_timestamp,
            labels=_shared_map(bytes(meta.labels)),
            annotations=_shared_map(bytes(meta.annotations)),
            owner_references=_shared_owners(bytes(meta.owner_references)),
            finalizers=meta.finalizers,
        ),
        spec=shared_spec(_with_resizes(wire.spec, status)),
        node_name=intern(wire.spec.node_name),
        phase=intern(status.phase),
        ready=ready is not None and ready.status == "True",
        unschedulable=scheduled is not None and scheduled.reason == "Unschedulable",
        has_unknown_fields=has_unknown_fields(data),
        nominated_node_name=status.nominated_node_name,
        start_time=status.start_time,
        ready_changed=ready.last_transition_time if ready else None,
        deletion_grace_seconds=meta.deletion_grace_period_seconds,
        resize_deferred=resize is not None and resize.reason == "Deferred",
    )


def shared_spec(spec: PodSpec) -> PodSpec:
    """The spec without what differs between replicas. Raises InputError for a bad quantity."""
    volumes = tuple(volume for volume in spec.volumes if volume.ties_to_node)
    return _decode_spec(msgspec.json.encode(replace(spec, node_name="", volumes=volumes)))


@lru_cache(maxsize=_SHARED_VALUES)
def _decode_spec(encoded: bytes) -> PodSpec:
    spec = msgspec.json.decode(encoded, type=PodSpec)
    _ = spec.requests, spec.limits
    return spec


@lru_cache(maxsize=_SHARED_VALUES)
def _shared_map(encoded: bytes) -> dict[str, str]:
    entries = msgspec.json.decode(encoded, type=dict[str, str] | None) or {}
    entries.pop(_LAST_APPLIED, None)  # it repeats the whole pod, environment included
    return entries


@lru_cache(maxsize=_SHARED_VALUES)
def _shared_owners(encoded: bytes) -> tuple[OwnerReference, ...]:
    return msgspec.json.decode(encoded, type=tuple[OwnerReference, ...] | None) or ()


def _with_resizes(spec: PodSpec, status: _WireStatus) -> PodSpec:
    """While a container is being resized, it holds the largest of what it asks for, was granted and has."""
    reports = {
        report.name: report
        for report in status.container_statuses + status.init_container_statuses
        if report.resources.requests
    }
    if not reports:
        return spec
    pending = find_condition(status.conditions, "PodResizePending")
    refused = pending is not None and pending.reason == "Infeasible"

    def resized(container: Container) -> Container:
        report, asked = reports.get(container.name), container.resources.requests
        if report is None or (
            report.resources.requests == asked and report.allocated_resources in ({}, asked)
        ):
            return container
        sizes = (report.resources.requests, report.allocated_resources, {} if refused else asked)
        held = format_resources(largest(map(parse_resources, sizes)))
        return replace(container, resources=replace(container.resources, requests=held))

    return replace(
        spec,
        containers=tuple(map(resized, spec.containers)),
        init_containers=tuple(map(resized, spec.init_containers)),
    )
