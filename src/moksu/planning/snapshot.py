"""Everything that a decision may depend on, frozen at one moment.

Maps are keyed by `Object.key`. Nothing in a snapshot is ever mutated, so it can be read off
the event loop; successive snapshots share the objects and per-node pod tuples that did not change.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from moksu.api import labels, resources
from moksu.api.capacity import CapacityBuffer
from moksu.api.class_kinds import kind_of
from moksu.api.core import LimitRange, Namespace, Node, PriorityClass, RuntimeClass, Service
from moksu.api.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from moksu.api.load import LoadTrend
from moksu.api.meta import Object
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod, WorkloadId
from moksu.api.storage import SELECTED_NODE, CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass
from moksu.api.vertical import VerticalPodAutoscaler
from moksu.api.workloads import (
    DaemonSet,
    Deployment,
    PodDisruptionBudget,
    PodTemplate,
    ReplicaSet,
    StatefulSet,
    Workload,
)
from moksu.catalog.types import InstanceType, are_relative
from moksu.planning.caches import Caches

# The field that holds each kind, pods and node classes aside.
FIELDS: dict[resources.Resource[Any], str] = {
    resources.NODE_POOLS: "pools",
    resources.NODE_CLAIMS: "claims",
    resources.NODES: "nodes",
    resources.DAEMON_SETS: "daemon_sets",
    resources.DEPLOYMENTS: "deployments",
    resources.REPLICA_SETS: "replica_sets",
    resources.STATEFUL_SETS: "stateful_sets",
    resources.POD_TEMPLATES: "pod_templates",
    resources.CAPACITY_BUFFERS: "buffers",
    resources.PDBS: "pdbs",
    resources.SERVICES: "services",
    resources.NAMESPACES: "namespaces",
    resources.LIMIT_RANGES: "limit_ranges",
    resources.RUNTIME_CLASSES: "runtime_classes",
    resources.PRIORITY_CLASSES: "priority_classes",
    resources.VOLUME_CLAIMS: "volume_claims",
    resources.VOLUMES: "volumes",
    resources.STORAGE_CLASSES: "storage_classes",
    resources.CSI_NODES: "csi_nodes",
    resources.DEVICE_CLASSES: "device_classes",
    resources.RESOURCE_SLICES: "resource_slices",
    resources.RESOURCE_CLAIMS: "resource_claims",
    resources.RESOURCE_CLAIM_TEMPLATES: "resource_claim_templates",
    resources.VERTICAL_AUTOSCALERS: "vertical_autoscalers",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot:
    instance_types: Mapping[str, tuple[InstanceType, ...]] = field(default_factory=dict)
    """Every type that each pool's node class offers, before the pool's own requirements."""
    pool_problems: Mapping[str, str] = field(default_factory=dict)
    """Why a pool can launch nothing now: it is invalid, or its class is missing or not ready."""
    load: LoadTrend = field(default_factory=LoadTrend)
    caches: Caches = field(default_factory=Caches, repr=False)
    """A caller that plans again and again passes the same one each time."""
    pods_by_node: Mapping[str, tuple[Pod, ...]] = field(default_factory=dict)
    """Pods that have not finished, by node name. Those without a node are under the empty name."""
    pools: Mapping[str, NodePool] = field(default_factory=dict)
    node_classes: Mapping[str, Any] = field(default_factory=dict)
    """Of the provider's kind."""
    claims: Mapping[str, NodeClaim] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    daemon_sets: Mapping[str, DaemonSet] = field(default_factory=dict)
    deployments: Mapping[str, Deployment] = field(default_factory=dict)
    replica_sets: Mapping[str, ReplicaSet] = field(default_factory=dict)
    stateful_sets: Mapping[str, StatefulSet] = field(default_factory=dict)
    pod_templates: Mapping[str, PodTemplate] = field(default_factory=dict)
    buffers: Mapping[str, CapacityBuffer] = field(default_factory=dict)
    pdbs: Mapping[str, PodDisruptionBudget] = field(default_factory=dict)
    services: Mapping[str, Service] = field(default_factory=dict)
    namespaces: Mapping[str, Namespace] = field(default_factory=dict)
    limit_ranges: Mapping[str, LimitRange] = field(default_factory=dict)
    runtime_classes: Mapping[str, RuntimeClass] = field(default_factory=dict)
    priority_classes: Mapping[str, PriorityClass] = field(default_factory=dict)
    volume_claims: Mapping[str, PersistentVolumeClaim] = field(default_factory=dict)
    volumes: Mapping[str, PersistentVolume] = field(default_factory=dict)
    storage_classes: Mapping[str, StorageClass] = field(default_factory=dict)
    csi_nodes: Mapping[str, CSINode] = field(default_factory=dict)
    device_classes: Mapping[str, DeviceClass] = field(default_factory=dict)
    resource_slices: Mapping[str, ResourceSlice] = field(default_factory=dict)
    resource_claims: Mapping[str, ResourceClaim] = field(default_factory=dict)
    resource_claim_templates: Mapping[str, ResourceClaimTemplate] = field(default_factory=dict)
    vertical_autoscalers: Mapping[str, VerticalPodAutoscaler] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        objects: Iterable[Object],
        instance_types: Mapping[str, tuple[InstanceType, ...]],
        pool_problems: Mapping[str, str] | None = None,
    ) -> "Snapshot":
        """Sorts objects of any kinds into a snapshot, leaving out the kinds that it does not hold."""
        by_field: dict[str, Any] = defaultdict(dict)
        pods: dict[str, list[Pod]] = defaultdict(list)
        for obj in objects:
            if isinstance(obj, Pod):
                if not obj.terminal:
                    pods[obj.node_name].append(obj)
            elif kind_of(obj):
                by_field["node_classes"][obj.key] = obj
            elif name := FIELDS.get(resources.resource_of(obj)):
                by_field[name][obj.key] = obj
        return cls(
            instance_types=instance_types,
            pool_problems=pool_problems or {},
            pods_by_node={node_name: tuple(on_node) for node_name, on_node in pods.items()},
            **by_field,
        )

    @property
    def unbound_pods(self) -> tuple[Pod, ...]:
        return self.pods_by_node.get("", ())

    @cached_property
    def promised_pods(self) -> Mapping[str, tuple[Pod, ...]]:
        """By node name, the unbound pods that kube-scheduler keeps room for there.

        Each waits for the pods that it has preempted to end, or for its volume to be made.
        """
        promised: dict[str, list[Pod]] = defaultdict(list)
        for pod in self.unbound_pods:
            if name := self.promised_node(pod):
                promised[name].append(pod)
        return {name: tuple(pods) for name, pods in promised.items()}

    def promised_node(self, pod: Pod) -> str:
        """Empty where there is none."""
        name = pod.nominated_node_name or (self._selected_node(pod) if pod.spec.volumes else "")
        return name if name in self.nodes and pod.active and not pod.node_name else ""

    def _selected_node(self, pod: Pod) -> str:
        for volume in pod.spec.volumes:
            source = volume.persistent_volume_claim
            name = source.claim_name if source else f"{pod.name}-{volume.name}" if volume.ephemeral else ""
            claim = self.volume_claims.get(f"{pod.namespace}/{name}")
            if claim is None or SELECTED_NODE not in claim.annotations:
                continue
            # kube-scheduler takes a moment to see that the volume is there. An older volume was another pod's.
            made = self.volumes.get(claim.spec.volume_name)
            if not claim.spec.volume_name or (
                made and made.created_at > pod.created_at and not pod.unschedulable
            ):
                return claim.annotations[SELECTED_NODE]
        return ""

    def pods(self) -> Iterator[Pod]:
        for on_node in self.pods_by_node.values():
            yield from on_node

    @cached_property
    def newest_pods(self) -> Mapping[WorkloadId, float]:
        """When each workload's newest pod was created."""
        newest: dict[WorkloadId, float] = {}
        for pod in self.pods():
            newest[pod.workload_id] = max(pod.created_at, newest.get(pod.workload_id, 0))
        return newest

    def pods_on(self, node: Node) -> tuple[Pod, ...]:
        return self.pods_by_node.get(node.name, ())

    def node_of(self, claim: NodeClaim) -> Node | None:
        return self._nodes_by_provider_id.get(claim.provider_id)

    def claim_of(self, node: Node) -> NodeClaim | None:
        return self._claims_by_provider_id.get(node.provider_id)

    def workload_of(self, pod: Pod) -> Workload | None:
        kind, key = pod.workload_id
        if kind == "StatefulSet":
            return self.stateful_sets.get(key)
        if kind in ("Deployment", "ReplicaSet"):
            return self.deployments.get(key) or self.replica_sets.get(key)
        return None

    def instance_type_of(self, node_or_claim: Object) -> InstanceType | None:
        pool_name = node_or_claim.labels.get(labels.NODE_POOL, "")
        return self._types_by_name.get(pool_name, {}).get(node_or_claim.labels.get(labels.INSTANCE_TYPE, ""))

    @property
    def relative_prices(self) -> bool:
        return are_relative(self.instance_types.values())

    def price_of(self, node_or_claim: Object) -> float | None:
        """Returns dollars an hour, or None where the pool does not list that type, zone and capacity type."""
        instance_type = self.instance_type_of(node_or_claim)
        offering = instance_type.offering_of(node_or_claim.labels) if instance_type else None
        return offering.price if offering else None

    @cached_property
    def _nodes_by_provider_id(self) -> dict[str, Node]:
        return {node.provider_id: node for node in self.nodes.values() if node.provider_id}

    @cached_property
    def _claims_by_provider_id(self) -> dict[str, NodeClaim]:
        return {claim.provider_id: claim for claim in self.claims.values() if claim.provider_id}

    @cached_property
    def _types_by_name(self) -> dict[str, dict[str, InstanceType]]:
        return {
            pool: {instance_type.name: instance_type for instance_type in types}
            for pool, types in self.instance_types.items()
        }
