"""Which pods a provisioning pass finds room for."""

from collections.abc import Sequence

from moksu.api.labels import DO_NOT_DISRUPT
from moksu.api.pod import Pod
from moksu.api.workloads import PodDisruptionBudget
from moksu.planning.capacity.cluster_nodes import fleet_of
from moksu.planning.capacity.existing_node import State
from moksu.planning.model.bits import members
from moksu.planning.model.planned_pods import is_provisionable
from moksu.planning.snapshot import Snapshot


def pods_to_place(snapshot: Snapshot) -> list[Pod]:
    """Those that kube-scheduler has found no node for, and those that a drain is about to evict."""
    fleet = fleet_of(snapshot)
    pods = [pod for pod in snapshot.unbound_pods if is_provisionable(pod)]
    budgets = list(snapshot.pdbs.values())
    for index in members(fleet.in_state[State.LEAVING]):
        host = fleet.hosts[index]
        forced = host.claim is not None and host.claim.spec.termination_grace_period is not None
        pods += [pod for pod in host.load.pods if pod.movable and (forced or not _is_pinned(pod, budgets))]
    return pods


def _is_pinned(pod: Pod, budgets: Sequence[PodDisruptionBudget]) -> bool:
    """Whether the drain could wait on the pod for ever, so that a node bought for it would stand empty."""
    if pod.deleting:
        return False
    covering = [each.spec for each in budgets if each.covers(pod)]
    return (
        pod.annotations.get(DO_NOT_DISRUPT) == "true"
        or len(covering) > 1
        or any(each.max_unavailable in (0, "0", "0%") or each.min_available == "100%" for each in covering)
    )
