"""The parts of a pod's spec that decide where it can run and how it leaves.

Environment, arguments and images are never decoded, so they cannot leak into any output.
"""

import hashlib
from functools import cached_property

import msgspec

from moksu.api.core import Toleration
from moksu.api.model import Model
from moksu.api.quantity import CPU, MEMORY, PODS, Quantity, Resources, largest, parse_resources, total
from moksu.api.requirements import LabelSelector, NodeSelector, NodeSelectorTerm

DEFAULT_SCHEDULER = "default-scheduler"

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

EBS_DRIVER = "ebs.csi.aws.com"


class ResourceRequirements(Model):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class ContainerPort(Model):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Model):
    name: str = ""
    resources: ResourceRequirements = ResourceRequirements()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        """Meaningful for an init container: it keeps running beside the others."""
        return self.restart_policy == "Always"

    @property
    def requests(self) -> Resources:
        """A limit stands in for a missing request, as the API server defaults it."""
        return parse_resources(self.resources.limits | self.resources.requests)


class PreferredNodeTerm(Model):
    weight: int = 1
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinity(Model):
    required: NodeSelector | None = msgspec.field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = msgspec.field(default=(), name=_PREFERRED)


class PodAffinityTerm(Model):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedPodAffinityTerm(Model):
    weight: int = 1
    pod_affinity_term: PodAffinityTerm


class PodAffinityTerms(Model):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(default=(), name=_REQUIRED)
    preferred: tuple[WeightedPodAffinityTerm, ...] = msgspec.field(default=(), name=_PREFERRED)


class Affinity(Model):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinityTerms = PodAffinityTerms()
    pod_anti_affinity: PodAffinityTerms = PodAffinityTerms()


class TopologySpreadConstraint(Model):
    max_skew: int
    topology_key: str
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class ClaimSource(Model):
    claim_name: str


class VolumeClaimSpec(Model):
    access_modes: tuple[str, ...] = ()
    storage_class_name: str | None = None
    volume_name: str = ""
    resources: ResourceRequirements = ResourceRequirements()


class VolumeClaimTemplate(Model):
    spec: VolumeClaimSpec = VolumeClaimSpec()


class EphemeralSource(Model):
    volume_claim_template: VolumeClaimTemplate = VolumeClaimTemplate()


class Present(Model):
    """A field that matters only by being there."""


class Volume(Model):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    aws_elastic_block_store: Present | None = None
    empty_dir: Present | None = None
    host_path: Present | None = None

    @property
    def in_tree_driver(self) -> str:
        """The CSI driver that attaches it, for a disk that is named in the pod itself."""
        return EBS_DRIVER if self.aws_elastic_block_store is not None else ""

    @property
    def ties_to_node(self) -> bool:
        """False for Secrets, ConfigMaps, tokens and the like, which follow the pod anywhere."""
        return (
            self.persistent_volume_claim
            or self.ephemeral
            or self.aws_elastic_block_store
            or self.empty_dir
            or self.host_path
        ) is not None


class Named(Model):
    name: str = ""


class PodResourceClaim(Model):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Model, dict=True, gc=True):
    node_name: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements = ResourceRequirements()
    overhead: dict[str, Quantity] = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    host_network: bool = False
    priority: int | None = None
    priority_class_name: str = ""
    runtime_class_name: str = ""
    scheduler_name: str = DEFAULT_SCHEDULER
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    restart_policy: str = "Always"
    termination_grace_period_seconds: int = 30

    @cached_property
    def requests(self) -> Resources:
        """What the pod takes from a node, its pod slot included. Zero amounts are left out."""
        sidecars: Resources = {}
        start_up_peaks = []
        for container in self.init_containers:
            start_up_peaks.append(total((sidecars, container.requests)))
            if container.is_sidecar:
                sidecars = start_up_peaks[-1]
        running = total((sidecars, *(container.requests for container in self.containers)))
        peak = largest((running, *start_up_peaks))
        # A pod-level limit defaults the request only where no container asks for the resource.
        pod_level = parse_resources(self.resources.limits).items()
        peak |= {name: amount for name, amount in pod_level if _is_pod_level(name) and name not in peak}
        pod_level = parse_resources(self.resources.requests).items()
        peak |= {name: amount for name, amount in pod_level if _is_pod_level(name)}
        needs = total((peak, parse_resources(self.overhead), {PODS: 1}))
        return {name: amount for name, amount in sorted(needs.items()) if amount > 0}

    @cached_property
    def limits(self) -> Resources:
        """The sum of the limits that are set, with the pod's slot. A pod-level limit outranks its containers'."""
        running = (*self.containers, *(each for each in self.init_containers if each.is_sidecar))
        summed = total(parse_resources(each.resources.limits) for each in running)
        peak = largest((summed, *(parse_resources(each.resources.limits) for each in self.init_containers)))
        return peak | parse_resources(self.resources.limits) | {PODS: 1}

    @cached_property
    def digest(self) -> str:
        """Equal for equal specs, in every process."""
        return hashlib.blake2b(msgspec.json.encode(self, order="deterministic"), digest_size=6).hexdigest()


def _is_pod_level(resource: str) -> bool:
    return resource in (CPU, MEMORY) or resource.startswith("hugepages-")
