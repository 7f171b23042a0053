"""Where each kind lives in the API, and how its JSON becomes a typed object."""

from collections.abc import Callable
from dataclasses import dataclass
from sys import intern
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from moksu.api import capacity, core, devices, salvage, storage, vertical, workloads
from moksu.api.meta import Object
from moksu.api.model import Json, without_nulls
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodeclass import EC2NodeClass
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod, decode_pod

T = TypeVar("T", bound=Object)


@dataclass(frozen=True, eq=False)
class Resource(Generic[T]):
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    type: type[T]
    decode: Callable[[bytes | msgspec.Raw], T]
    """Raises msgspec.ValidationError or InputError for an object that cannot be read."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def read(self, data: bytes | msgspec.Raw) -> T:
        """For what comes from an API server: a field that cannot be read is left out, and `unreadable` names it."""
        return salvage.read(self.decode, data)

    def from_json(self, manifest: Json) -> T:
        return self.decode(msgspec.json.encode(without_nulls(manifest)))

    def collection_path(self, namespace: str = "") -> str:
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.api_version}"
        scope = f"/namespaces/{quote(namespace, safe='')}" if self.namespaced and namespace else ""
        return f"{root}{scope}/{self.plural}"

    def path(self, key: str, subresource: str = "") -> str:
        namespace, _, name = key.rpartition("/")
        path = f"{self.collection_path(namespace)}/{quote(name, safe=':')}"
        return f"{path}/{subresource}" if subresource else path


def untyped(api_version: str, kind: str, plural: str, *, namespaced: bool) -> Resource[Object]:
    """For a kind of which only metadata is typed; read the rest with the client's raw calls."""
    return Resource(api_version, kind, plural, namespaced, Object, msgspec.json.Decoder(Object).decode)


_BY_TYPE: dict[type[Object], Resource[Any]] = {}
_BY_KIND: dict[tuple[str, str], Resource[Any]] = {}


def typed(
    api_version: str,
    type: type[T],
    plural: str,
    *,
    namespaced: bool = False,
    decode: Callable[[bytes | msgspec.Raw], T] | None = None,
) -> Resource[T]:
    """Files of this kind are read from now on, and its objects can be written back."""
    decode = decode or msgspec.json.Decoder(type).decode
    resource = _BY_TYPE[type] = Resource(api_version, type.__name__, plural, namespaced, type, decode)
    _BY_KIND[resource.group, resource.kind] = resource
    return resource


def _sharing_labels(type: type[T]) -> Callable[[bytes | msgspec.Raw], T]:
    """Nodes and claims each carry some thirty long labels, nearly all of which others have too."""
    decoder = msgspec.json.Decoder(type)

    def decode(data: bytes | msgspec.Raw) -> T:
        obj = decoder.decode(data)
        labels = {intern(key): intern(value) for key, value in obj.labels.items()}
        return replace(obj, metadata=replace(obj.metadata, labels=labels))

    return decode


NODE_POOLS = typed("karpenter.sh/v1", NodePool, "nodepools")
NODE_CLAIMS = typed("karpenter.sh/v1", NodeClaim, "nodeclaims", decode=_sharing_labels(NodeClaim))
NODE_CLASSES = typed("karpenter.k8s.aws/v1", EC2NodeClass, "ec2nodeclasses")
NODE_OVERLAYS = typed("karpenter.sh/v1alpha1", capacity.NodeOverlay, "nodeoverlays")
CAPACITY_BUFFERS = typed(
    "autoscaling.x-k8s.io/v1beta1", capacity.CapacityBuffer, "capacitybuffers", namespaced=True
)

PODS = typed("v1", Pod, "pods", namespaced=True, decode=decode_pod)
NODES = typed("v1", core.Node, "nodes", decode=_sharing_labels(core.Node))
NAMESPACES = typed("v1", core.Namespace, "namespaces")
CONFIG_MAPS = typed("v1", core.ConfigMap, "configmaps", namespaced=True)
SERVICES = typed("v1", core.Service, "services", namespaced=True)
EVENTS = typed("v1", core.Event, "events", namespaced=True)
LIMIT_RANGES = typed("v1", core.LimitRange, "limitranges", namespaced=True)
LEASES = typed("coordination.k8s.io/v1", core.Lease, "leases", namespaced=True)
RUNTIME_CLASSES = typed("node.k8s.io/v1", core.RuntimeClass, "runtimeclasses")
PRIORITY_CLASSES = typed("scheduling.k8s.io/v1", core.PriorityClass, "priorityclasses")

POD_TEMPLATES = typed("v1", workloads.PodTemplate, "podtemplates", namespaced=True)
DEPLOYMENTS = typed("apps/v1", workloads.Deployment, "deployments", namespaced=True)
REPLICA_SETS = typed("apps/v1", workloads.ReplicaSet, "replicasets", namespaced=True)
STATEFUL_SETS = typed("apps/v1", workloads.StatefulSet, "statefulsets", namespaced=True)
DAEMON_SETS = typed("apps/v1", workloads.DaemonSet, "daemonsets", namespaced=True)
JOBS = typed("batch/v1", workloads.Job, "jobs", namespaced=True)
PDBS = typed("policy/v1", workloads.PodDisruptionBudget, "poddisruptionbudgets", namespaced=True)

VOLUME_CLAIMS = typed("v1", storage.PersistentVolumeClaim, "persistentvolumeclaims", namespaced=True)
VOLUMES = typed("v1", storage.PersistentVolume, "persistentvolumes")
STORAGE_CLASSES = typed("storage.k8s.io/v1", storage.StorageClass, "storageclasses")
CSI_NODES = typed("storage.k8s.io/v1", storage.CSINode, "csinodes")
VOLUME_ATTACHMENTS = typed("storage.k8s.io/v1", storage.VolumeAttachment, "volumeattachments")

DEVICE_CLASSES = typed("resource.k8s.io/v1", devices.DeviceClass, "deviceclasses")
RESOURCE_SLICES = typed("resource.k8s.io/v1", devices.ResourceSlice, "resourceslices")
RESOURCE_CLAIMS = typed("resource.k8s.io/v1", devices.ResourceClaim, "resourceclaims", namespaced=True)
RESOURCE_CLAIM_TEMPLATES = typed(
    "resource.k8s.io/v1", devices.ResourceClaimTemplate, "resourceclaimtemplates", namespaced=True
)
VERTICAL_AUTOSCALERS = typed(
    "autoscaling.k8s.io/v1", vertical.VerticalPodAutoscaler, "verticalpodautoscalers", namespaced=True
)

DEVICE_KINDS: tuple[Resource[Any], ...] = (
    DEVICE_CLASSES,
    RESOURCE_SLICES,
    RESOURCE_CLAIMS,
    RESOURCE_CLAIM_TEMPLATES,
)
DISPENSABLE: tuple[Resource[Any], ...] = (*DEVICE_KINDS, VERTICAL_AUTOSCALERS)
"""Kinds that moksu does without where the cluster does not serve them, or it may not read them."""

ALL: tuple[Resource[Any], ...] = tuple(_BY_TYPE.values())
"""But for the node classes that providers declare."""


def resource_of(obj: T) -> Resource[T]:
    return _BY_TYPE[type(obj)]


def resource_for(api_version: str, kind: str) -> Resource[Any] | None:
    """The typed resource of that group and kind, whatever the version."""
    return _BY_KIND.get((api_version.rpartition("/")[0], kind))


def owner_reference(owner: Object) -> Json:
    """A reference that blocks the owner's deletion without claiming to control the object."""
    resource = resource_of(owner)
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "name": owner.name,
        "uid": owner.uid,
        "blockOwnerDeletion": True,
    }
