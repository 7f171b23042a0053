"""Resource claims: the controller that makes and releases them, and the scheduler's allocation of local devices."""

from collections.abc import Iterator
from dataclasses import dataclass

from moksu.api.core import Node
from moksu.api.devices import POD_CLAIM_NAME, ResourceClaim
from moksu.api.model import Json
from moksu.api.pod import Pod
from moksu.api.podspec import PodResourceClaim
from moksu.api.resources import (
    DEVICE_CLASSES,
    PODS,
    RESOURCE_CLAIM_TEMPLATES,
    RESOURCE_CLAIMS,
    RESOURCE_SLICES,
)
from moksu.devices.allocator import allocate
from moksu.devices.demands import demand_of
from moksu.devices.selectors import DeviceProblem
from moksu.devices.slices import published_devices
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.storage import Groups, Record
from moksu.simulation.kubernetes.controller import Controller, controller_reference


class ResourceClaims(Controller):
    """Its keys are those of pods. A claim is deallocated when the last pod that has reserved it ends."""

    def __init__(self, server: ApiServer) -> None:
        super().__init__(server)
        self._reserved: dict[str, set[str]] = {}
        self._lacking_template: set[str] = set()
        self.follow(server.table(PODS), lambda pod: [pod.key] if pod.view.spec.resource_claims else [])
        self.follow(server.table(RESOURCE_CLAIM_TEMPLATES), lambda _: sorted(self._lacking_template))
        server.table(RESOURCE_CLAIMS).listen(self._claim_changed)

    def reconcile(self, key: str) -> None:
        self._lacking_template.discard(key)
        pod = self.server.table(PODS).get(key)
        live_uid = pod.uid if pod and not pod.view.terminal else None
        for claim_key in sorted(self._reserved.pop(key, ())):
            self._release(claim_key, key, live_uid)
        if pod and pod.view.active:
            for entry in pod.view.spec.resource_claims:
                if entry.resource_claim_template_name and claim_for(self.server, pod.view, entry) is None:
                    self._create(pod, entry)

    def _claim_changed(self, old: Record[ResourceClaim] | None, new: Record[ResourceClaim] | None) -> None:
        if new is not None:
            for consumer in new.view.status.reserved_for:
                self._reserved.setdefault(f"{new.view.namespace}/{consumer.name}", set()).add(new.key)

    def _release(self, claim_key: str, pod_key: str, live_uid: str | None) -> None:
        if (claim := self.server.table(RESOURCE_CLAIMS).get(claim_key)) is None:
            return
        consumers, name = claim.status.get("reservedFor", []), pod_key.partition("/")[2]
        kept = [consumer for consumer in consumers if consumer["name"] != name or consumer["uid"] == live_uid]
        if kept == consumers:
            self._claim_changed(claim, claim)
        else:
            status = {"reservedFor": kept} if kept else {"reservedFor": None, "allocation": None}
            self.server.patch(RESOURCE_CLAIMS, claim_key, {"status": status}, "status")

    def _create(self, pod: Record[Pod], entry: PodResourceClaim) -> None:
        namespace = pod.view.namespace
        template = self.server.table(RESOURCE_CLAIM_TEMPLATES).get(
            f"{namespace}/{entry.resource_claim_template_name}"
        )
        if template is None:
            self._lacking_template.add(pod.key)
            return
        metadata = {
            "name": generated_name(pod.view, entry.name),
            "namespace": namespace,
            "annotations": {POD_CLAIM_NAME: entry.name},
            "ownerReferences": [controller_reference(pod)],
        }
        self.server.create(RESOURCE_CLAIMS, {"metadata": metadata, "spec": template.spec.get("spec", {})})


@dataclass(frozen=True)
class ClaimReservation:
    """The allocation that each of a pod's claims would have on one node."""

    node: Node
    allocations: dict[str, Json]


class Allocator:
    def __init__(self, server: ApiServer) -> None:
        self._server = server
        self._slices = Groups(server.table(RESOURCE_SLICES), lambda record: record.view.spec.node_name)
        self._taken: set[tuple[str, str, str]] = set()
        server.table(RESOURCE_CLAIMS).listen(self._claim_changed)

    def claims_of(self, pod: Pod) -> list[Record[ResourceClaim]] | None:
        """None while one is missing, which keeps the pod out of the queue."""
        claims = [claim_for(self._server, pod, entry) for entry in pod.spec.resource_claims]
        return None if None in claims else list({claim.key: claim for claim in claims if claim}.values())

    def reservations(self, pod: Pod, nodes: list[Node]) -> list[ClaimReservation]:
        """An error on any one node fails the whole attempt."""
        try:
            return list(self._reservations(self.claims_of(pod) or [], nodes))
        except DeviceProblem:
            return []

    def reserve(self, pod: Pod, reservation: ClaimReservation) -> None:
        for claim in self.claims_of(pod) or ():
            consumer = {"resource": "pods", "name": pod.name, "uid": pod.uid}
            status = {
                "allocation": reservation.allocations.get(claim.key) or claim.status["allocation"],
                "reservedFor": [*claim.status.get("reservedFor", ()), consumer],
            }
            self._server.patch(RESOURCE_CLAIMS, claim.key, {"status": status}, "status")

    def _reservations(
        self, claims: list[Record[ResourceClaim]], nodes: list[Node]
    ) -> Iterator[ClaimReservation]:
        classes = {record.key: record.view for record in self._server.table(DEVICE_CLASSES)}
        allocations = [claim.view.status.allocation for claim in claims]
        selectors = [allocation.node_selector for allocation in allocations if allocation]
        waiting = [claim for claim in claims if claim.view.status.allocation is None]
        demands = [demand_of(claim.view.spec, classes) for claim in waiting]
        for node in nodes:
            if not all(
                selector is None or selector.matches(node.labels, node.name) for selector in selectors
            ):
                continue
            devices = published_devices(record.view for record in self._slices[node.name])
            taken = {position for position, device in enumerate(devices) if device.id in self._taken}
            if (picks := allocate(demands, devices, taken)) is None:
                continue
            results: dict[str, list[Json]] = {claim.key: [] for claim in waiting}
            for pick in picks:
                results[waiting[pick.claim].key] += [
                    {"request": pick.need.name, "driver": driver, "pool": pool, "device": name}
                    for driver, pool, name in (devices[position].id for position in pick.devices)
                ]
            yield ClaimReservation(node, {key: _allocation(own, node) for key, own in results.items()})

    def _claim_changed(self, old: Record[ResourceClaim] | None, new: Record[ResourceClaim] | None) -> None:
        self._taken.difference_update(old.view.device_ids if old else ())
        self._taken.update(new.view.device_ids if new else ())


def claim_for(server: ApiServer, pod: Pod, entry: PodResourceClaim) -> Record[ResourceClaim] | None:
    name = entry.resource_claim_name or generated_name(pod, entry.name)
    return server.table(RESOURCE_CLAIMS).get(f"{pod.namespace}/{name}")


def generated_name(pod: Pod, entry_name: str) -> str:
    return f"{pod.name}-{entry_name}-{pod.uid[-5:]}"


def _allocation(results: list[Json], node: Node) -> Json:
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]}
    return {
        "devices": {"results": results},
        **({"nodeSelector": {"nodeSelectorTerms": [on_node]}} if results else {}),
    }
