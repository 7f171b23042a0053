"""Nodes, taints and the small core kinds, cut down to the fields that moksu reads."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from moksu.api import labels
from moksu.api.meta import Condition, Model, Object
from moksu.api.quantity import Quantity, Resources, parse_resources

NO_SCHEDULE = "NoSchedule"
PREFER_NO_SCHEDULE = "PreferNoSchedule"
NO_EXECUTE = "NoExecute"

_EPHEMERAL_TAINTS = frozenset(
    {
        ("node.kubernetes.io/not-ready", NO_SCHEDULE),
        ("node.kubernetes.io/not-ready", NO_EXECUTE),
        ("node.kubernetes.io/unreachable", NO_SCHEDULE),
        ("node.cloudprovider.kubernetes.io/uninitialized", NO_SCHEDULE),
        ("node.cluster.x-k8s.io/uninitialized", NO_SCHEDULE),
        (labels.UNREGISTERED_TAINT, NO_EXECUTE),
    }
)


class Taint(Model):
    key: str
    value: str = ""
    effect: str
    time_added: datetime | None = None

    def same_as(self, other: "Taint") -> bool:
        """A node holds one taint for each key and effect."""
        return self.key == other.key and self.effect == other.effect

    @property
    def ephemeral(self) -> bool:
        """Whether a booting node loses this taint by itself."""
        return (self.key, self.effect) in _EPHEMERAL_TAINTS or self.key.startswith("readiness.k8s.io/")

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


DISRUPTED = Taint(key=labels.DISRUPTED_TAINT, effect=NO_SCHEDULE)
UNREGISTERED = Taint(key=labels.UNREGISTERED_TAINT, effect=NO_EXECUTE)


class Toleration(Model):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if (self.effect and self.effect != taint.effect) or (self.key and self.key != taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("Equal", "") and self.value == taint.value)


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in tolerations)


class NodeSpec(Model):
    provider_id: str = msgspec.field(default="", name="providerID")
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class NodeInfo(Model):
    kubelet_version: str = ""
    os_image: str = ""


class NodeStatus(Model):
    capacity: dict[str, Quantity] = {}
    allocatable: dict[str, Quantity] = {}
    conditions: tuple[Condition, ...] = ()
    node_info: NodeInfo = NodeInfo()


class Node(Object):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def provider_id(self) -> str:
        return self.spec.provider_id

    @property
    def ready(self) -> bool:
        return self.is_true("Ready")

    @property
    def capacity(self) -> Resources:
        return parse_resources(self.status.capacity)

    @property
    def allocatable(self) -> Resources:
        return parse_resources(self.status.allocatable)

    def has_taint(self, taint: Taint) -> bool:
        return any(taint.same_as(own) for own in self.spec.taints)


class Namespace(Object):
    pass


class ConfigMap(Object):
    data: dict[str, str] = {}


class ServiceSpec(Model):
    selector: dict[str, str] = {}


class Service(Object):
    spec: ServiceSpec = ServiceSpec()


class LimitRangeItem(Model):
    type: str = ""
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}


class LimitRangeSpec(Model):
    limits: tuple[LimitRangeItem, ...] | None = None


class LimitRange(Object):
    spec: LimitRangeSpec = LimitRangeSpec()


class RuntimeOverhead(Model):
    pod_fixed: dict[str, Quantity] = {}


class RuntimeScheduling(Model):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object):
    overhead: RuntimeOverhead = RuntimeOverhead()
    scheduling: RuntimeScheduling = RuntimeScheduling()


class PriorityClass(Object):
    value: int = 0
    global_default: bool = False


class LeaseSpec(Model):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    acquire_time: datetime | None = None
    renew_time: datetime | None = None
    lease_transitions: int | None = None
    strategy: str | None = None
    preferred_holder: str | None = None


class Lease(Object):
    spec: LeaseSpec = LeaseSpec()


class ObjectReference(Model):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class EventSource(Model):
    component: str = ""


class Event(Object):
    involved_object: ObjectReference = ObjectReference()
    type: str = "Normal"
    reason: str = ""
    message: str = ""
    count: int = 1
    source: EventSource = EventSource()
    last_timestamp: datetime | None = None
    event_time: datetime | None = None


def untolerated(
    taints: Iterable[Taint], tolerations: tuple[Toleration, ...], *, soft: bool = False
) -> list[Taint]:
    """`soft` counts `PreferNoSchedule` too."""
    return [
        taint
        for taint in taints
        if (soft or taint.effect != PREFER_NO_SCHEDULE) and not tolerates(tolerations, taint)
    ]
