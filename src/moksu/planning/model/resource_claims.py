"""What a pod's resource claims ask of the node that it goes to."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from moksu.api.core import Node
from moksu.api.devices import POD_CLAIM_NAME, NodeDevice, ResourceClaim, ResourceClaimSpec
from moksu.api.pod import Pod
from moksu.api.podspec import PodResourceClaim
from moksu.api.requirements import NodeSelector
from moksu.devices.counters import Demands
from moksu.devices.demands import Demand, demand_of
from moksu.devices.selectors import DeviceProblem
from moksu.planning.snapshot import Snapshot

NO_CLASSES = (
    "no DeviceClass is known: none exists, the cluster does not serve resource.k8s.io/v1, "
    "or moksu may not read that group"
)


@dataclass(frozen=True)
class PodClaims:
    problem: str = ""
    """Why moksu can place the pod nowhere."""
    own: Demands = ()
    """The claims that are still to be allocated, and that no other pod can name."""
    shared: tuple[tuple[str, Demand], ...] = ()
    """The named claims that are still to be allocated, by key. The first pod to be placed takes the devices."""
    topology: tuple[NodeSelector, ...] = ()
    """Where the claims that stay allocated can be used."""


class ClaimReader:
    def __init__(self, snapshot: Snapshot, moving: Collection[str]) -> None:
        """`moving` has the keys of the running pods that are to be evicted, and so give up their claims."""
        self._snapshot = snapshot
        self._moving = moving
        self._demands: dict[ResourceClaimSpec, Demand] = {}

    def claims_of(self, pod: Pod) -> PodClaims:
        """For a pod that has a node, they are those of the pod that will replace it."""
        own: list[Demand] = []
        shared: dict[str, Demand] = {}
        topology: list[NodeSelector] = []
        for entry in pod.spec.resource_claims:
            try:
                claim, spec = self._read(pod, entry)
                if claim and claim.status.allocation and self._stays_allocated(claim):
                    topology += filter(None, [claim.status.allocation.node_selector])
                elif claim and entry.resource_claim_name:
                    shared[claim.key] = self.demand(spec)
                else:
                    own.append(self.demand(spec))
            except DeviceProblem as problem:
                return PodClaims(problem=f"its resource claim {entry.name} cannot be planned for: {problem}")
        return PodClaims("", tuple(own), tuple(shared.items()), tuple(topology))

    def unrecorded(self, pods: Iterable[Pod], node: Node) -> Iterator[Demand]:
        """The claims of a node's pods that show no allocation there, though the pods must have devices.

        The watch of claims may lag, a what-if may have put the pod there, or files may leave claims out.
        """
        counted: set[str] = set()
        for pod in pods:
            for entry in pod.spec.resource_claims:
                with suppress(DeviceProblem):
                    claim = self._claim_for(pod, entry)
                    if claim is None:
                        yield self.demand(self._template_for(pod, entry))
                    elif claim.key not in counted and not _is_allocated_on(claim, node):
                        counted.add(claim.key)
                        yield self.demand(claim.spec)

    def demand(self, spec: ResourceClaimSpec) -> Demand:
        if (demand := self._demands.get(spec)) is None:
            demand = self._demands[spec] = demand_of(spec, self._snapshot.device_classes)
        return demand

    def _read(self, pod: Pod, entry: PodResourceClaim) -> tuple[ResourceClaim | None, ResourceClaimSpec]:
        """The claim that the pod will use, if it exists yet, and its spec."""
        if not self._snapshot.device_classes:
            raise DeviceProblem(NO_CLASSES)
        claim = self._claim_for(pod, entry)
        if claim and claim.deleting and entry.resource_claim_name:
            raise DeviceProblem(f"the ResourceClaim {claim.name} is being deleted")
        if claim and pod.node_name:
            self._check_allocated(claim)
        if claim and (entry.resource_claim_name or not pod.node_name):
            return claim, claim.spec
        return None, self._template_for(pod, entry)

    def _claim_for(self, pod: Pod, entry: PodResourceClaim) -> ResourceClaim | None:
        """None while it is still to be made from a template."""
        if not (name := entry.resource_claim_name):
            return self._generated.get((pod.namespace, pod.uid, entry.name))
        if (claim := self._snapshot.resource_claims.get(f"{pod.namespace}/{name}")) is None:
            raise DeviceProblem(f"the ResourceClaim {name} does not exist")
        return claim

    def _template_for(self, pod: Pod, entry: PodResourceClaim) -> ResourceClaimSpec:
        name = entry.resource_claim_template_name
        if (template := self._snapshot.resource_claim_templates.get(f"{pod.namespace}/{name}")) is None:
            raise DeviceProblem(f"the ResourceClaimTemplate {name} does not exist")
        return template.spec.spec

    def _check_allocated(self, claim: ResourceClaim) -> None:
        """Other devices might serve a running pod as well, but that would be a guess."""
        for device_id in claim.device_ids:
            if kind := self._unsupported.get(device_id):
                raise DeviceProblem(f"moksu does not support its device {device_id[2]}, which is {kind}")

    def _stays_allocated(self, claim: ResourceClaim) -> bool:
        """Kubernetes deallocates a claim that no pod has reserved."""
        return any(
            consumer.resource != "pods" or f"{claim.namespace}/{consumer.name}" in self._staying
            for consumer in claim.status.reserved_for
        )

    @cached_property
    def _staying(self) -> set[str]:
        users = (pod for pod in self._snapshot.pods() if pod.spec.resource_claims and pod.active)
        return {pod.key for pod in users if pod.key not in self._moving}

    @cached_property
    def _generated(self) -> dict[tuple[str, str, str], ResourceClaim]:
        return {
            (claim.namespace, owner.uid, claim.annotations[POD_CLAIM_NAME]): claim
            for claim in self._snapshot.resource_claims.values()
            if POD_CLAIM_NAME in claim.annotations and (owner := claim.controller)
        }

    @cached_property
    def _unsupported(self) -> dict[tuple[str, str, str], str]:
        return {found.id: kind for found, kind in unsupported_devices(self._snapshot)}


def _is_allocated_on(claim: ResourceClaim, node: Node) -> bool:
    if (allocation := claim.status.allocation) is None:
        return False
    return allocation.node_selector is None or allocation.node_selector.matches(node.labels, node.name)


def unsupported_devices(snapshot: Snapshot) -> list[tuple[NodeDevice, str]]:
    """The published devices that moksu cannot plan for, each with what it is."""
    found = []
    for resource_slice in snapshot.resource_slices.values():
        spec = resource_slice.spec
        for device in spec.devices or ():
            if kind := device.unsupported or ("" if spec.node_name else "not local to one node"):
                found.append((NodeDevice(driver=spec.driver, pool=spec.pool.name, device=device), kind))
    return found


def shared_claim_of(pod: Pod, snapshot: Snapshot) -> ResourceClaim | None:
    """A claim that stays on the pod's node after its eviction, because other pods have reserved it too."""
    for entry in pod.spec.resource_claims:
        claim = snapshot.resource_claims.get(f"{pod.namespace}/{entry.resource_claim_name}")
        if (
            claim
            and len(claim.status.reserved_for) > 1
            and claim.status.allocation
            and claim.status.allocation.node_selector
        ):
            return claim
    return None
