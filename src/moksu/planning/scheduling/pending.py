"""Which pods a provisioning pass finds room for."""

from collections.abc import Iterator
from dataclasses import replace

from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.planning.capacity.cluster_nodes import cluster_nodes
from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.model.bits import Bits, members
from moksu.planning.model.blockers import lingering_pods
from moksu.planning.model.pdbs import Pdbs
from moksu.planning.model.planned_pods import is_provisionable
from moksu.planning.snapshot import Snapshot

_JOIN_SECONDS = 31.0


def pods_to_place(snapshot: Snapshot, now: float, settings: Settings) -> list[Pod]:
    """Lists the pods that kube-scheduler has found no node for, and those that a drain is about to evict."""
    pods = [pod for pod in snapshot.unbound_pods if is_provisionable(pod) and not snapshot.promised_node(pod)]
    return pods + [pod for _, evictable in _drains(snapshot, now, settings) for pod in evictable]


def held_up_nodes(snapshot: Snapshot, now: float, settings: Settings) -> Bits:
    """Finds the nodes whose drain has come to a stop. kube-scheduler still counts them and their pods."""
    cluster = cluster_nodes(snapshot)
    if not cluster.in_state[NodeState.LEAVING]:
        return 0

    def find() -> Bits:
        return sum(1 << index for index, evictable in _drains(snapshot, now, settings) if not evictable)

    return cluster.masks.get(("held up", now, id(settings)), find, keep_alive=settings)


def _drains(snapshot: Snapshot, now: float, settings: Settings) -> Iterator[tuple[int, list[Pod]]]:
    """Yields the index of each leaving node that still has pods to move, and those that it can evict now."""
    cluster, pdbs = cluster_nodes(snapshot), Pdbs(snapshot)
    for index in members(cluster.in_state[NodeState.LEAVING]):
        existing = cluster.nodes[index]
        if movable := [pod for pod in existing.usage.pods if pod.movable]:
            lingering = {
                pod.key for pod in lingering_pods(existing.claim, movable, pdbs, snapshot, now, settings)
            }
            yield index, [pod for pod in movable if pod.key not in lingering]


def without_ending_pods(snapshot: Snapshot, now: float) -> Snapshot:
    """Frees the room of pods that will have stopped before a new node could join, as the old ones of a rollout do."""

    def is_ending(pod: Pod) -> bool:
        return pod.deleted_at is not None and now <= pod.deleted_at <= now + _JOIN_SECONDS and not pod.movable

    freed = {
        name: tuple(pod for pod in pods if pod.is_daemon or not is_ending(pod))
        for name, pods in snapshot.pods_by_node.items()
        if any(pod.metadata.deletion_timestamp for pod in pods)
    }
    return replace(snapshot, pods_by_node={**snapshot.pods_by_node, **freed}) if freed else snapshot
