"""The `pod-deletion-cost` by which a scale-in takes its pods from unwanted nodes first."""

from collections.abc import Iterator

from moksu.api.annotations import declare
from moksu.api.labels import ZONE
from moksu.api.model import Json
from moksu.api.pod import Pod, WorkloadId
from moksu.planning.model.records import UNWANTED
from moksu.planning.snapshot import Snapshot

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
NUDGED = declare(
    "moksu.sh/nudged",
    "Pod",
    "moksu gave the pod its `pod-deletion-cost`, since its node is to go, and takes that off again.",
    set_by_moksu=True,
)
_LOW_COST = "-100"


def changed_costs(snapshot: Snapshot, *, wanted: bool) -> Iterator[tuple[Pod, bool]]:
    """Yields each pod that should get a low cost or lose it, and which. Without `wanted`, all lose it."""
    unwanted = {name for name, node in snapshot.nodes.items() if wanted and node.has_taint(UNWANTED)}
    leaving = [
        pod for name in sorted(unwanted) for pod in snapshot.pods_by_node.get(name, ()) if _is_scaled(pod)
    ]
    staying: dict[WorkloadId, list[Pod]] = {pod.workload_id: [] for pod in leaving}
    namespaces = {pod.namespace for pod in leaving}
    marked, own_order = [], set()
    for pod in snapshot.pods():
        annotations = pod.metadata.annotations
        if NUDGED in annotations and pod.active:
            marked.append(pod)
        if pod.metadata.namespace in namespaces and pod.active and pod.workload_id in staying:
            if DELETION_COST in annotations and not _is_ours(pod):
                own_order.add(pod.workload_id)
            if pod.node_name and pod.node_name not in unwanted:
                staying[pod.workload_id].append(pod)
    zones = {name: node.labels.get(ZONE) for name, node in snapshot.nodes.items()}
    # A scale-in removes the marked pods first, so those that it leaves must be spread by themselves.
    low = {
        pod.key: pod
        for pod in leaving
        if pod.workload_id not in own_order
        and len({twin.node_name for twin in staying[pod.workload_id]}) > 1
        and len(left := {zones.get(twin.node_name) for twin in staying[pod.workload_id]})
        >= min(2, len(left | {zones[pod.node_name]}))
    }
    yield from ((pod, False) for pod in marked if pod.key not in low)
    yield from ((pod, True) for pod in low.values() if NUDGED not in pod.annotations)


def cost_patch(pod: Pod, low: bool) -> Json | None:
    """A cost that somebody else has set, before moksu's or over it, is never touched."""
    if low:
        taken = DELETION_COST in pod.annotations
        return None if taken else {"metadata": {"annotations": {DELETION_COST: _LOW_COST, NUDGED: "true"}}}
    if NUDGED not in pod.annotations:
        return None
    return {
        "metadata": {"annotations": dict.fromkeys([NUDGED, DELETION_COST] if _is_ours(pod) else [NUDGED])}
    }


def _is_ours(pod: Pod) -> bool:
    return NUDGED in pod.annotations and pod.annotations.get(DELETION_COST) == _LOW_COST


def _is_scaled(pod: Pod) -> bool:
    """Only a ReplicaSet reads the cost."""
    return pod.active and (owner := pod.controller) is not None and owner.kind == "ReplicaSet"
