"""Dynamic resource allocation (`resource.k8s.io/v1`), cut down to what decides where a pod can run."""

import hashlib
from functools import cached_property
from typing import Annotated

import msgspec

from moksu.api.core import Taint, Toleration
from moksu.api.meta import Object
from moksu.api.model import Model
from moksu.api.podspec import Present
from moksu.api.quantity import Quantity
from moksu.api.requirements import NodeSelector

POD_CLAIM_NAME = "resource.kubernetes.io/pod-claim-name"
"""On a claim that was made from a template: the entry of its pod's `resourceClaims` that it is for."""
REQUESTED_DRIVERS = "karpenter.sh/requested-dra-drivers"
"""On a NodeClaim: the drivers, separated by commas, whose slices its pods need."""
EXACT_COUNT = "ExactCount"
ALL = "All"


def requested_drivers(node_claim: Object) -> frozenset[str]:
    return frozenset(
        filter(None, map(str.strip, node_claim.annotations.get(REQUESTED_DRIVERS, "").split(",")))
    )


class DeviceAttribute(Model):
    """One field is set, or none for a kind of value that moksu does not know."""

    integer: int | None = msgspec.field(default=None, name="int")
    boolean: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class DeviceCapacity(Model):
    value: Quantity


class Device(Model, dict=True, gc=True):
    name: str = ""
    attributes: dict[str, DeviceAttribute] = {}
    capacity: dict[str, DeviceCapacity] = {}
    taints: tuple[Taint, ...] = ()
    consumes_counters: tuple[Present, ...] = ()
    allow_multiple_allocations: bool = False
    binding_conditions: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> bytes:
        return hashlib.blake2b(msgspec.json.encode(self, order="deterministic"), digest_size=12).digest()

    @property
    def unsupported(self) -> str:
        """What the device is, if moksu cannot plan for it."""
        if self.consumes_counters:
            return "partitionable (consumesCounters)"
        if self.allow_multiple_allocations:
            return "consumable (allowMultipleAllocations)"
        return "attached on demand (bindingConditions)" if self.binding_conditions else ""


class NodeDevice(Model):
    """A device of a node or of an instance type. Only one that has been published has a pool."""

    driver: str
    pool: str = ""
    device: Device

    @property
    def id(self) -> tuple[str, str, str]:
        return self.driver, self.pool, self.device.name

    def attribute(self, qualified_name: str) -> DeviceAttribute | None:
        """A name without a domain is in that of the driver."""
        attributes = self.device.attributes
        return attributes.get(qualified_name) or attributes.get(
            qualified_name.removeprefix(f"{self.driver}/")
        )


class ResourcePool(Model):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class ResourceSliceSpec(Model):
    driver: str
    pool: ResourcePool = ResourcePool()
    node_name: str = ""
    """Empty for devices that several nodes can reach."""
    devices: tuple[Device, ...] | None = None


class ResourceSlice(Object):
    spec: ResourceSliceSpec


class CelSelector(Model):
    expression: str = ""


class DeviceSelector(Model):
    cel: CelSelector | None = None


class DeviceClassSpec(Model):
    selectors: tuple[DeviceSelector, ...] = ()


class DeviceClass(Object):
    spec: DeviceClassSpec = DeviceClassSpec()


class DeviceAlternative(Model):
    """A request's `exactly`, or one of its `firstAvailable`."""

    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = EXACT_COUNT
    count: Annotated[int, msgspec.Meta(ge=0)] = 0
    """Zero stands for the default, which is one."""
    tolerations: tuple[Toleration, ...] = ()
    admin_access: bool = False
    capacity: Present | None = None


class DeviceRequest(Model):
    name: str = ""
    exactly: DeviceAlternative | None = None
    first_available: tuple[DeviceAlternative, ...] = ()


class DeviceConstraint(Model):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Model):
    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()


class ResourceClaimSpec(Model):
    devices: DeviceClaim = DeviceClaim()


class AllocatedDevice(Model):
    request: str = ""
    driver: str
    pool: str
    device: str
    admin_access: bool | None = None


class AllocatedDevices(Model):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(Model):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None


class Consumer(Model):
    resource: str = "pods"
    name: str = ""
    uid: str = ""


class ResourceClaimStatus(Model):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ResourceClaim(Object):
    spec: ResourceClaimSpec = ResourceClaimSpec()
    status: ResourceClaimStatus = ResourceClaimStatus()

    @property
    def device_ids(self) -> list[tuple[str, str, str]]:
        """The devices that no other claim can have. Admin access takes none."""
        results = self.status.allocation.devices.results if self.status.allocation else ()
        return [(result.driver, result.pool, result.device) for result in results if not result.admin_access]


class ResourceClaimTemplateSpec(Model):
    spec: ResourceClaimSpec = ResourceClaimSpec()


class ResourceClaimTemplate(Object):
    spec: ResourceClaimTemplateSpec = ResourceClaimTemplateSpec()
