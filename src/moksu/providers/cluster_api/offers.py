"""What one MachineDeployment offers: the node that another replica would be, and its price."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TypeVar

import msgspec

from moksu.api import labels as keys
from moksu.api.annotations import declare
from moksu.api.core import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint
from moksu.api.errors import InputError
from moksu.api.meta import Model, Object
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Quantity, Resources, parse_amount
from moksu.api.settings.fields import integer, number
from moksu.api.validation import is_label_key, is_label_value
from moksu.providers.cluster_api.objects import GROUP, MachineDeployment

T = TypeVar("T")

HOURLY_PRICE = declare(
    "moksu.sh/hourly-price",
    "MachineDeployment",
    "What one of its Machines costs, in dollars an hour. It outranks `--catalog`.",
)
MAX_SIZE = f"{GROUP}/cluster-api-autoscaler-node-group-max-size"

_AUTOSCALER = "capacity.cluster-autoscaler.kubernetes.io/"
_RESOURCE_ANNOTATIONS = {"cpu": CPU, "memory": MEMORY, "ephemeral-disk": EPHEMERAL_STORAGE, "maxPods": PODS}
_SYNCED_DOMAINS = ("node-restriction.kubernetes.io", "node.cluster.x-k8s.io")
_NODE_ROLE = "node-role.kubernetes.io"
# kubelet's defaults, which kubeadm keeps: nothing is reserved but the eviction margins.
_DEFAULT_PODS = 110
_EVICTION_MEMORY = 100 * 2**20
_EVICTION_STORAGE_SHARE = 0.1


class _NodeInfo(Model):
    architecture: str = ""
    operating_system: str = ""


class TemplateStatus(Model):
    capacity: dict[str, Quantity] = {}
    node_info: _NodeInfo = _NodeInfo()


class InfrastructureTemplate(Object):
    status: TemplateStatus = TemplateStatus()


class Offer(Model):
    deployment: str
    """Its key."""
    labels: dict[str, str]
    capacity: Resources
    allocatable: Resources
    taints: tuple[Taint, ...] = ()
    volume_limits: dict[str, int] = {}
    price: float | None = None
    relative: bool = False
    remaining: int | None = None
    unavailable: str = ""
    """Why it can launch nothing now, its maximum size aside."""

    @property
    def zone(self) -> str:
        return self.labels.get(keys.ZONE, "")

    @property
    def capacity_type(self) -> str:
        return self.labels[keys.CAPACITY_TYPE]


def offer_of(deployment: MachineDeployment, template: TemplateStatus, memory_overhead: float) -> Offer:
    """Annotations outrank the template's status, as in Cluster Autoscaler. Raises InputError."""
    capacity = _capacity(deployment, template)
    allocatable = {
        **capacity,
        MEMORY: max(int(capacity[MEMORY] * (1 - memory_overhead)) - _EVICTION_MEMORY, 0),
    }
    if EPHEMERAL_STORAGE in capacity:
        allocatable[EPHEMERAL_STORAGE] = int(capacity[EPHEMERAL_STORAGE] * (1 - _EVICTION_STORAGE_SHARE))
    most = max_size(deployment)
    return Offer(
        deployment=deployment.key,
        labels=_labels(deployment, template),
        capacity=capacity,
        allocatable=allocatable,
        taints=_taints(deployment),
        volume_limits=_read(deployment, _AUTOSCALER + "csi-driver", _volume_limits) or {},
        price=_read(deployment, HOURLY_PRICE, lambda text: float(number(0, 1e9)(text.removeprefix("$")))),
        remaining=None if most is None else max(most - deployment.spec.replicas, 0),
    )


def max_size(deployment: MachineDeployment) -> int | None:
    return _read(deployment, MAX_SIZE, integer(0))


def template_status(manifest: Mapping[str, object]) -> TemplateStatus:
    try:
        return msgspec.convert(manifest, InfrastructureTemplate).status
    except msgspec.ValidationError as error:
        raise InputError(f"its infrastructure template cannot be read: {error}") from None


def _read(deployment: MachineDeployment, annotation: str, parse: Callable[[str], T]) -> T | None:
    text = deployment.annotations.get(annotation, "").strip()
    try:
        return parse(text) if text else None
    except InputError as error:
        raise InputError(f"{annotation}: {error}") from None


def _capacity(deployment: MachineDeployment, template: TemplateStatus) -> Resources:
    annotated = dict(_RESOURCE_ANNOTATIONS)
    if gpu := deployment.annotations.get(_AUTOSCALER + "gpu-type"):
        annotated["gpu-count"] = gpu
    capacity = {PODS: _DEFAULT_PODS} | {
        name: parse_amount(name, text) for name, text in template.capacity.items()
    }
    for suffix, resource in annotated.items():
        if (amount := _read(deployment, _AUTOSCALER + suffix, partial(parse_amount, resource))) is not None:
            capacity[resource] = amount
    capacity = {resource: amount for resource, amount in capacity.items() if amount > 0}
    if missing := [resource for resource in (CPU, MEMORY, PODS) if resource not in capacity]:
        suffix = next(suffix for suffix, resource in annotated.items() if resource == missing[0])
        raise InputError(
            f"its {missing[0]} is unknown: annotate it with {_AUTOSCALER}{suffix}, "
            "or use an infrastructure template that reports status.capacity"
        )
    return capacity


def _labels(deployment: MachineDeployment, template: TemplateStatus) -> dict[str, str]:
    machine = deployment.spec.template
    annotated = _read(deployment, _AUTOSCALER + "labels", _node_labels) or {}
    labels = {
        keys.ARCH: template.node_info.architecture or "amd64",
        keys.OS: template.node_info.operating_system or "linux",
        keys.CAPACITY_TYPE: keys.ON_DEMAND,
        **({keys.ZONE: machine.spec.failure_domain} if machine.spec.failure_domain else {}),
        **{key: value for key, value in machine.metadata.labels.items() if _reaches_node(key)},
        **{keys.ALIASES.get(key, key): value for key, value in annotated.items()},
    }
    if labels[keys.CAPACITY_TYPE] not in keys.CAPACITY_TYPES:
        raise InputError(f"{keys.CAPACITY_TYPE} must be one of {', '.join(keys.CAPACITY_TYPES)}")
    if not is_label_value(labels.get(keys.ZONE, "")):
        raise InputError(f"its failure domain is no label value: give {keys.ZONE} in {_AUTOSCALER}labels")
    return labels


def _reaches_node(key: str) -> bool:
    """Cluster API copies only these labels from a Machine to its Node."""
    domain = key.partition("/")[0]
    return domain == _NODE_ROLE or any(f".{domain}".endswith(f".{synced}") for synced in _SYNCED_DOMAINS)


def _taints(deployment: MachineDeployment) -> tuple[Taint, ...]:
    """Those that stay. One that is set only at initialisation is for something on the node to remove."""
    declared = [
        Taint(key=taint.key, value=taint.value, effect=taint.effect)
        for taint in deployment.spec.template.spec.taints
        if taint.propagation == "Always"
    ]
    annotated = _read(deployment, _AUTOSCALER + "taints", _parse_taints) or []
    by_identity = {(taint.key, taint.effect): taint for taint in (*declared, *annotated)}
    return tuple(taint for _, taint in sorted(by_identity.items()) if not taint.ephemeral)


def _entries(text: str) -> Iterator[str]:
    return filter(None, map(str.strip, text.split(",")))


def _pair(entry: str) -> tuple[str, str]:
    key, _, value = entry.partition("=")
    if not (is_label_key(key) and is_label_value(value)):
        raise InputError(f"{entry!r} is not a valid key=value")
    return key, value


def _node_labels(text: str) -> dict[str, str]:
    return dict(map(_pair, _entries(text)))


def _volume_limits(text: str) -> dict[str, int]:
    return {driver: integer(0)(limit) for driver, limit in _node_labels(text).items()}


def _parse_taints(text: str) -> list[Taint]:
    taints = []
    for entry in _entries(text):
        pair, _, effect = entry.rpartition(":")
        if effect not in (NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE):
            raise InputError(f"{entry!r} is not key=value:Effect")
        key, value = _pair(pair)
        taints.append(Taint(key=key, value=value, effect=effect))
    return taints


def growth_limit(deployment: MachineDeployment) -> int | None:
    """One that has opted out, or whose maximum cannot be read, does not grow."""
    try:
        return max_size(deployment) if deployment.opted_in else 0
    except InputError:
        return 0
