"""DaemonSet pods that wait behind a burst in kube-scheduler's queue, and that moksu can bind in its place.

If a hold ended first, the pods ahead of them would take their room, and the node would have to be replaced.
Only a pod that needs no more than its node's labels, taints, room and ports is bound.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from moksu.api.core import Node, untolerated
from moksu.api.pod import Pod
from moksu.api.quantity import fits, total
from moksu.planning.capacity.cluster_nodes import ClusterNodes
from moksu.planning.capacity.existing_node import ExistingNode
from moksu.planning.constraints.spread import is_hard
from moksu.planning.filters.host_ports import clash
from moksu.planning.filters.volumes import NO_VOLUMES
from moksu.planning.model.binding_rules import can_bind
from moksu.planning.model.bits import Bits, members
from moksu.planning.model.drift import target_node
from moksu.planning.model.host_ports import host_ports
from moksu.planning.model.pod_index import namespace_labels, term_query

_LATE_SECONDS = 5.0


def late_daemons(cluster: ClusterNodes, nodes: Bits, now: float) -> Iterator[tuple[Pod, str]]:
    """Each pod that kube-scheduler has not tried yet, with the name of its node among `nodes`."""
    waiting: dict[str | None, list[Pod]] = defaultdict(list)
    for pod in cluster.snapshot.unbound_pods:
        if pod.is_daemon and pod.active and not cluster.snapshot.promised_node(pod):
            waiting[target_node(pod)].append(pod)
    for existing in (cluster.nodes[index] for index in members(nodes)):
        pods = waiting.get(existing.name, [])
        # kube-scheduler may be placing any of the others at this moment.
        if existing.node is None or not _all_fit(pods, existing):
            continue
        for pod in pods:
            late = not pod.unschedulable and now >= pod.created_at + _LATE_SECONDS
            if late and _suits(pod, existing.node) and _needs_only_its_node(pod, cluster):
                yield pod, existing.name


def _all_fit(pods: Sequence[Pod], existing: ExistingNode) -> bool:
    taken = existing.usage.ports
    for pod in pods:
        if clash(wanted := host_ports(pod.spec), taken):
            return False
        taken += wanted
    return fits(total([existing.usage.requests, *(pod.requests for pod in pods)]), existing.allocatable)


def _suits(pod: Pod, node: Node) -> bool:
    required = pod.spec.affinity.node_affinity.required
    return (
        pod.spec.node_selector.items() <= node.labels.items()
        and (required is None or required.matches(node.labels, node.name))
        and not untolerated(node.spec.taints, pod.spec.tolerations)
    )


def _needs_only_its_node(pod: Pod, cluster: ClusterNodes) -> bool:
    spec, namespaces = pod.spec, namespace_labels(cluster.snapshot, [pod.namespace])
    shunned = (term_query(owners.term, owners.sample, namespaces) for owners in cluster.anti_affinity_owners)
    return (
        can_bind(pod)
        and cluster.storage.volumes_of(pod) == NO_VOLUMES
        and not any(volume.persistent_volume_claim for volume in spec.volumes)
        and not (spec.affinity.pod_affinity.required or spec.affinity.pod_anti_affinity.required)
        and not any(map(is_hard, spec.topology_spread_constraints))
        and not any(query.matches(pod) for query in shunned)
    )
