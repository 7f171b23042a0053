"""CapacityBuffers, as pods that exist only in plans and so keep room warm for real ones."""

import math
from dataclasses import dataclass

from msgspec.structs import replace

from moksu.api.capacity import ACTIVE_CAPACITY, CapacityBuffer
from moksu.api.errors import InputError
from moksu.api.labels import ZONE
from moksu.api.meta import ObjectMeta, OwnerReference
from moksu.api.pod import Pod, shared_spec
from moksu.api.podspec import Affinity
from moksu.api.quantity import parse_resources
from moksu.api.settings import Settings
from moksu.api.workloads import PodTemplateSpec, Workload
from moksu.planning.model.admission import admit
from moksu.planning.snapshot import Snapshot

MAX_BUFFER_PODS = 20_000

_PREFIX = "buffer:"
_HEADROOM = f"{_PREFIX}headroom:"
_KIND = "CapacityBuffer"


@dataclass(frozen=True)
class Buffer:
    pods: tuple[Pod, ...] = ()
    problem: str = ""
    """Why the buffer stands for no pods."""


def is_virtual(pod: Pod) -> bool:
    """A buffer's pod is in no cluster: it gets no event and is never bound."""
    owners = pod.metadata.owner_references
    return bool(owners) and owners[0].kind == _KIND


def is_buffer(workload: str) -> bool:
    return workload.partition("/")[2].startswith(_PREFIX)


def buffer_key(workload: str) -> str:
    """The `namespace/name` of the buffer that this workload stands for."""
    return workload.replace(f"/{_PREFIX}", "/")


def buffer_pods(snapshot: Snapshot, settings: Settings) -> list[Pod]:
    if not settings.gates.capacity_buffer:
        return []
    buffers = (
        capacity_buffer
        for _, capacity_buffer in sorted(snapshot.buffers.items())
        if not capacity_buffer.deleting
    )
    return [pod for buffer in buffers for pod in resolve_buffer(buffer, snapshot).pods]


def resolve_buffer(buffer: CapacityBuffer, snapshot: Snapshot) -> Buffer:
    try:
        template, replicas = _source(buffer, snapshot)
        # Nothing will ever claim a volume for these pods.
        spec = shared_spec(replace(template.spec, volumes=()))
        count = _size(buffer, admit(spec, buffer.namespace, snapshot).requests, replicas)
    except InputError as error:
        return Buffer(problem=str(error))
    owners = (OwnerReference(kind=_KIND, name=f"{_PREFIX}{buffer.name}", uid=buffer.uid, controller=True),)
    shared = ObjectMeta(
        namespace=buffer.namespace,
        labels=template.metadata.labels,
        annotations=template.metadata.annotations,
        owner_references=owners,
    )
    names = (f"{_PREFIX}{buffer.name}-{index}" for index in range(count))
    return Buffer(
        tuple(Pod(metadata=replace(shared, name=name), spec=spec, unschedulable=True) for name in names)
    )


def _source(buffer: CapacityBuffer, snapshot: Snapshot) -> tuple[PodTemplateSpec, int | None]:
    """The pods' template, and the replicas of the workload that it came from."""
    spec = buffer.spec
    if spec.provisioning_strategy != ACTIVE_CAPACITY:
        raise InputError(
            f"provisioningStrategy {spec.provisioning_strategy} is not supported: use {ACTIVE_CAPACITY}"
        )
    if spec.pod_template_ref is not None and spec.scalable_ref is None:
        template = snapshot.pod_templates.get(f"{buffer.namespace}/{spec.pod_template_ref.name}")
        if template is None:
            raise InputError(f"the PodTemplate {spec.pod_template_ref.name} does not exist")
        return template.template, None
    if spec.scalable_ref is None or spec.pod_template_ref is not None:
        raise InputError("set exactly one of podTemplateRef and scalableRef")
    kind, key = spec.scalable_ref.kind, f"{buffer.namespace}/{spec.scalable_ref.name}"
    found: dict[str, Workload | None] = {
        "Deployment": snapshot.deployments.get(key),
        "StatefulSet": snapshot.stateful_sets.get(key),
        "ReplicaSet": snapshot.replica_sets.get(key),
    }
    if kind not in found:
        raise InputError(f"scalableRef.kind is {kind}, and must be one of {', '.join(found)}")
    if (workload := found[kind]) is None:
        raise InputError(f"the {kind} {spec.scalable_ref.name} does not exist")
    return workload.spec.template, workload.spec.replicas


def _size(buffer: CapacityBuffer, requests: dict[str, int], workload_replicas: int | None) -> int:
    spec = buffer.spec
    wanted = [] if spec.replicas is None else [spec.replicas]
    if spec.percentage is not None and workload_replicas is not None:
        wanted.append(math.ceil(workload_replicas * spec.percentage / 100))
    caps = [
        limit // requests[name] for name, limit in parse_resources(spec.limits).items() if name in requests
    ]
    if not wanted and not caps:
        raise InputError(
            "nothing sets its size: give replicas, a percentage of a scalableRef, or limits on what its pods request"
        )
    count = min([max(wanted), *caps] if wanted else caps)
    if min([*wanted, *caps]) < 0 or count > MAX_BUFFER_PODS:
        raise InputError(f"its size must be from 0 to {MAX_BUFFER_PODS} pods, and no field may be negative")
    return count


def stand_in(pod: Pod, number: int, zone: str = "") -> Pod:
    """Makes a pod that exists only in plans, and takes the same room as this one on the same kind of node."""
    spec = replace(
        pod.spec,
        affinity=Affinity(node_affinity=pod.spec.affinity.node_affinity),
        topology_spread_constraints=(),
        node_selector=pod.spec.node_selector | ({ZONE: zone} if zone else {}),
        volumes=(),
        scheduling_gates=(),
    )
    name = f"{_HEADROOM}{pod.workload.partition('/')[2]}"
    meta = ObjectMeta(
        name=f"{name}-{number}",
        namespace=pod.namespace,
        resource_version=pod.metadata.resource_version,
        owner_references=(OwnerReference(kind=_KIND, name=name, controller=True),),
    )
    return Pod(metadata=meta, spec=shared_spec(spec), unschedulable=True)


def is_stand_in(pod: Pod) -> bool:
    return is_virtual(pod) and pod.name.startswith(_HEADROOM)
