"""What a migration will not evict, and what Cluster Autoscaler spared that moksu will not."""

from collections.abc import Iterable

from moksu.api.core import Node
from moksu.api.labels import DO_NOT_DISRUPT
from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.migration.autoscaler import Autoscaler
from moksu.migration.notes import Notes
from moksu.planning.model.pdbs import Pdbs
from moksu.planning.model.pod_protection import SAFE_TO_EVICT, node_protection, protection_of
from moksu.planning.snapshot import Snapshot

_LOCAL_VOLUMES = f"{SAFE_TO_EVICT}-local-volumes"
_SPARED = "Cluster Autoscaler never evicted {}, and consolidation will: add {}"


def pod_obstacle(pod: Pod, now: float, settings: Settings) -> str:
    """Why the pod is not evicted whatever its budget allows, or nothing."""
    if protection := protection_of(pod, now, settings):
        return f"has {protection.annotation}"
    orphan = pod.active and pod.movable and not pod.metadata.owner_references
    if orphan and pod.annotations.get(SAFE_TO_EVICT) != "true":
        return f"has no controller to recreate it: delete it, or annotate it {SAFE_TO_EVICT}=true"
    return ""


def node_obstacle(node: Node, pods: Iterable[Pod], now: float, settings: Settings) -> str:
    if annotation := node_protection(node, settings):
        return f"Node {node.name} has {annotation}"
    found = ((pod, pod_obstacle(pod, now, settings)) for pod in sorted(pods, key=lambda pod: pod.key))
    return next((f"Pod {pod.key} on {node.name} {obstacle}" for pod, obstacle in found if obstacle), "")


def note_protections(
    pods: Iterable[Pod],
    snapshot: Snapshot,
    autoscaler: Autoscaler,
    settings: Settings,
    now: float,
    notes: Notes,
) -> None:
    budgets, spares_system_pods = Pdbs(snapshot), autoscaler.is_on("skip-nodes-with-system-pods")
    for pod in pods:
        about = notes.about(pod.workload)
        if annotation := node_protection(snapshot.nodes[pod.node_name], settings):
            notes.about(pod.node_name).not_carried(
                f"The migration will pause at a node that has {annotation}"
            )
        if obstacle := pod_obstacle(pod, now, settings):
            about.not_carried(f"The migration will pause at a pod that {obstacle}")
        elif pod.annotations.get(SAFE_TO_EVICT) == "false":
            about.not_carried(f"moksu is set to ignore {SAFE_TO_EVICT}: add {DO_NOT_DISRUPT}")
        elif pod.annotations.get(SAFE_TO_EVICT) == "true":
            continue
        elif autoscaler.is_on("skip-nodes-with-local-storage") and _has_local_storage(pod):
            about.not_carried(
                _SPARED.format("pods with local storage", f"{DO_NOT_DISRUPT} if the data matters")
            )
        elif spares_system_pods and pod.namespace == "kube-system" and not budgets.covering(pod):
            about.not_carried(_SPARED.format("kube-system's pods that have no PDB", "a PDB"))


def _has_local_storage(pod: Pod) -> bool:
    exempt = pod.annotations.get(_LOCAL_VOLUMES, "").split(",")
    local = (each for each in pod.spec.volumes if each.empty_dir is not None or each.host_path is not None)
    return any(each.name not in exempt for each in local)
