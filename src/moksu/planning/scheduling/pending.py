"""Which pods a provisioning pass finds room for."""

from collections.abc import Sequence

from moksu.api.labels import DO_NOT_DISRUPT
from moksu.api.pod import Pod
from moksu.api.workloads import PodDisruptionBudget
from moksu.planning.capacity.cluster_nodes import cluster_nodes
from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.model.bits import members
from moksu.planning.model.planned_pods import is_provisionable
from moksu.planning.snapshot import Snapshot


def pods_to_place(snapshot: Snapshot) -> list[Pod]:
    """Lists the pods that kube-scheduler has found no node for, and those that a drain is about to evict."""
    cluster = cluster_nodes(snapshot)
    pods = [pod for pod in snapshot.unbound_pods if is_provisionable(pod) and not snapshot.promised_node(pod)]
    budgets = list(snapshot.pdbs.values())
    for index in members(cluster.in_state[NodeState.LEAVING]):
        existing = cluster.nodes[index]
        forced = existing.claim is not None and existing.claim.spec.termination_grace_period is not None
        pods += [
            pod for pod in existing.usage.pods if pod.movable and (forced or not _is_pinned(pod, budgets))
        ]
    return pods


def _is_pinned(pod: Pod, budgets: Sequence[PodDisruptionBudget]) -> bool:
    """Whether the drain could wait on the pod for ever, so that a node bought for it would stand empty."""
    if pod.deleting:
        return False
    covering = [pdb.spec for pdb in budgets if pdb.covers(pod)]
    return (
        pod.annotations.get(DO_NOT_DISRUPT) == "true"
        or len(covering) > 1
        or any(
            disruption_budget_spec.max_unavailable in (0, "0", "0%")
            or disruption_budget_spec.min_available == "100%"
            for disruption_budget_spec in covering
        )
    )
