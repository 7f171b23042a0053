"""NodeClaim (`karpenter.sh/v1`): the request for one node, and the record of what became of it."""

import math
from datetime import datetime

import msgspec

from moksu.api import labels
from moksu.api.annotations import declare
from moksu.api.core import Taint
from moksu.api.errors import InputError
from moksu.api.meta import Condition, Model, Object
from moksu.api.quantity import Quantity, Resources, parse_resources
from moksu.api.requirements import Requirement
from moksu.api.timestamps import parse_timestamp

LAUNCHED = "Launched"
REGISTERED = "Registered"
INITIALIZED = "Initialized"
CONSOLIDATABLE = "Consolidatable"
DRIFTED = "Drifted"
DISRUPTION_REASON = "DisruptionReason"
DRAINED = "Drained"
VOLUMES_DETACHED = "VolumesDetached"
INSTANCE_TERMINATING = "InstanceTerminating"
CONSISTENT_STATE_FOUND = "ConsistentStateFound"
READY_DEPENDS_ON = (LAUNCHED, REGISTERED, INITIALIZED)

DISRUPTION_PAUSED = declare(
    "moksu.sh/disruption-paused",
    "NodeClaim",
    "Why its provider asks that it be neither consolidated nor replaced for drift just now.",
    set_by_moksu=True,
)


class NodeClassReference(Model):
    group: str
    kind: str
    name: str

    @property
    def label(self) -> str:
        """The key under which claims and nodes name their class."""
        return f"{self.group}/{self.kind.lower()}"


class NodeClaimTemplateSpec(Model):
    node_class_ref: NodeClassReference
    requirements: tuple[Requirement, ...]
    taints: tuple[Taint, ...] | None = None
    startup_taints: tuple[Taint, ...] | None = None
    """None and empty differ in the pool's hash."""
    expire_after: str = "720h"
    termination_grace_period: str | None = None

    def taints_with(self, from_boot: tuple[Taint, ...]) -> tuple[Taint, ...]:
        """The taints that stay on a node which boots with those."""
        named = (*(self.taints or ()), *(self.startup_taints or ()))
        return (*(self.taints or ()), *(taint for taint in from_boot if not any(map(taint.same_as, named))))


class ClaimResources(Model):
    requests: dict[str, Quantity] = {}


class NodeClaimSpec(NodeClaimTemplateSpec):
    resources: ClaimResources = ClaimResources()


class NodeClaimStatus(Model):
    node_name: str = ""
    provider_id: str = msgspec.field(default="", name="providerID")
    image_id: str = msgspec.field(default="", name="imageID")
    capacity: dict[str, Quantity] = {}
    allocatable: dict[str, Quantity] = {}
    last_pod_event_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()


class NodeClaim(Object):
    spec: NodeClaimSpec
    status: NodeClaimStatus = NodeClaimStatus()

    @property
    def pool_name(self) -> str:
        """Empty for a claim that was made by hand."""
        return self.labels.get(labels.NODE_POOL, "")

    @property
    def provider_id(self) -> str:
        return self.status.provider_id

    @property
    def termination_deadline(self) -> float:
        """When the drain of its node ends, whatever is left. Infinite until one is stamped."""
        try:
            return parse_timestamp(self.annotations.get(labels.TERMINATION_TIMESTAMP, ""))
        except InputError:
            return math.inf

    @property
    def requests(self) -> Resources:
        return parse_resources(self.spec.resources.requests)

    @property
    def capacity(self) -> Resources:
        return parse_resources(self.status.capacity)

    @property
    def allocatable(self) -> Resources:
        return parse_resources(self.status.allocatable)
