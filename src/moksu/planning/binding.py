"""Which pending pods to bind to which held nodes now, and which holds have done their job.

Every binding is one that kube-scheduler would accept at that moment: it is checked against the cluster as
it is, the node's real allocatable and the DaemonSet pods still to come, not against the plan.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from moksu.api.nodeclaim import INITIALIZED
from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.planning.capacity.cluster_nodes import ClusterNodes, cluster_nodes
from moksu.planning.capacity.existing_node import ExistingNode, NodeState
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.binding_doubts import bindable_now
from moksu.planning.constraints.domain_counts import DomainCounts
from moksu.planning.constraints.late_daemons import late_daemons
from moksu.planning.constraints.ordering import in_order, rules_of
from moksu.planning.constraints.pod_classes import PodClass, classify, group_replicas
from moksu.planning.model.binding_rules import can_bind
from moksu.planning.model.bits import Bits, from_flags, union
from moksu.planning.model.planned_pods import class_key, is_held
from moksu.planning.scheduling.first_fit import fill_planned
from moksu.planning.scheduling.schedule import Schedule
from moksu.planning.snapshot import Snapshot

PATIENCE_SECONDS = 10.0
"""How long a ready node waits for a sibling that has not joined."""
_CONTESTED_DAEMON_SECONDS = 30.0
"""The wait for DaemonSet pods while a pending pod could take their room, which would cost the node."""
_DAEMON_SECONDS = 5.0
"""The wait for DaemonSet pods while no other pod could take their room."""

Binding = tuple[Pod, str]
"""A pod, and the name of its node."""


@dataclass(frozen=True)
class Bindings:
    sequences: tuple[tuple[Binding, ...], ...] = ()
    """The sequences are independent. Each must be carried out in order, and stop at its first failure."""
    finished: tuple[str, ...] = ()
    """The nodes whose hold can be lifted. None of them has a binding above."""
    recheck_after: float | None = None
    """Seconds until the answer may change although no object has."""


def plan_bindings(snapshot: Snapshot, now: float, settings: Settings) -> Bindings:
    cluster = cluster_nodes(snapshot)
    waited = {
        index: now - since
        for index in cluster.awaited
        if (since := _ready_since(cluster.nodes[index])) is not None
    }
    if not waited:
        return Bindings()
    ready = union(1 << index for index in waited)
    daemons = list(late_daemons(cluster, ready, now)) if _is_contested(snapshot) else []
    # A DaemonSet pod may be larger than its template, so it has a round before the other pods for its node.
    ready &= ~cluster.named(node_name for _, node_name in daemons)
    groups = group_replicas(_candidates(snapshot, cluster, waited), snapshot, settings)
    # A sibling that is about to join counts already: its zone could appear between two bindings.
    present = from_flags(existing.node for existing in cluster.nodes)
    if max(waited.values()) < PATIENCE_SECONDS:
        present |= cluster.in_state[NodeState.COMING]
    scope = Scope(snapshot, now, settings, (group.spec for group in groups), present=present)
    classes = bindable_now(classify(groups, scope), scope, ready)
    schedule = Schedule(scope, classes)
    fill_planned(schedule, in_order(schedule.topology), ready)
    idle = ready & ~union(1 << index for index, target in schedule.nodes.items() if target.pods)
    finished = [
        index
        for index, seconds in waited.items()
        if idle >> index & 1 and _is_finished(schedule, index, seconds, ready, patient=bool(daemons))
    ]
    timers = (
        limit - waited[index]
        for index in waited.keys() - finished
        for limit in (_DAEMON_SECONDS, PATIENCE_SECONDS, _CONTESTED_DAEMON_SECONDS)
    )
    return Bindings(
        sequences=(*((binding,) for binding in daemons), *_sequences(schedule)),
        finished=tuple(cluster.nodes[index].name for index in finished),
        recheck_after=min((seconds for seconds in timers if seconds > 0), default=None),
    )


def _ready_since(existing: ExistingNode) -> float | None:
    """Before its claim is initialised, kubelet would fail for good a pod whose GPU is not registered yet."""
    initialised = existing.claim.condition(INITIALIZED) if existing.claim else None
    if (
        existing.node is None
        or not is_held(existing.node)
        or initialised is None
        or initialised.status != "True"
    ):
        return None
    return initialised.since


def _candidates(snapshot: Snapshot, cluster: ClusterNodes, ready: Iterable[int]) -> list[Pod]:
    """kube-scheduler gets the first try at a pod."""
    awaited = {key for index in ready for key in cluster.awaited[index]}
    return [
        pod
        for pod in (snapshot.unbound_pods if awaited else ())
        if pod.active
        and can_bind(pod)
        and not (pod.nominated_node_name or snapshot.promised_node(pod))
        and class_key(pod) in awaited
        and pod.unschedulable
    ]


def _is_contested(snapshot: Snapshot) -> bool:
    """Whether a pending pod could take a DaemonSet pod's room."""
    return any(not pod.is_daemon for pod in snapshot.unbound_pods)


def _is_finished(schedule: Schedule, index: int, waited: float, ready: Bits, *, patient: bool) -> bool:
    """It is `patient` in a round that other nodes sit out, since their pods may free its own."""
    cluster = schedule.scope.cluster
    awaited = cluster.awaited[index]
    if any(nodes >> index & 1 for nodes in cluster.awaiting_daemon.values()):
        contested = _is_contested(schedule.scope.snapshot)
        if waited < (_CONTESTED_DAEMON_SECONDS if contested else _DAEMON_SECONDS):
            return False
    if waited >= PATIENCE_SECONDS and not patient:
        return True
    # Pods that only a spread or an affinity holds back may yet be freed by the pods of another node.
    others_coming = any(pods and not ready >> other & 1 for other, pods in cluster.awaited.items())
    if not others_coming and not schedule.mark():
        return True
    return not any(
        left
        and pod_class.key in awaited
        and pod_class.nodes >> index & 1
        and schedule.spare_for(schedule.existing(index), pod_class, 1)
        and _ordered_by(schedule, pod_class)
        for pod_class, left in schedule.left.items()
    )


def _ordered_by(schedule: Schedule, pod_class: PodClass) -> list[DomainCounts]:
    return [rule.counts for rule in rules_of(pod_class, schedule.topology) if rule.depends_on_order]


def _sequences(schedule: Schedule) -> tuple[tuple[Binding, ...], ...]:
    """Classes that a spread or an affinity ties together share a sequence. Any other pod has its own."""
    leader: dict[PodClass, PodClass] = {}

    def find(pod_class: PodClass) -> PodClass:
        while (parent := leader.setdefault(pod_class, pod_class)) is not pod_class:
            leader[pod_class] = leader[parent]
            pod_class = parent
        return pod_class

    for counts in dict.fromkeys(
        counts for pod_class in schedule.classes for counts in _ordered_by(schedule, pod_class)
    ):
        first, *others = (*counts.readers, *counts.members)
        root = find(first)
        for other in others:
            leader[find(other)] = root
    sequences: dict[object, list[Binding]] = defaultdict(list)
    taken: Counter[PodClass] = Counter()
    for target, variant, count in schedule.placements():
        pod_class = variant.pod_class
        node_name = schedule.scope.cluster.nodes[target.number].name
        for pod in pod_class.pods[taken[pod_class] : taken[pod_class] + count]:
            sequences[find(pod_class) if pod_class in leader else pod.key].append((pod, node_name))
        taken[pod_class] += count
    return tuple(map(tuple, sequences.values()))
