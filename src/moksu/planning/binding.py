"""Which pending pods to bind to which held nodes now, and which holds have done their job.

Every binding is one that kube-scheduler would accept at that moment: it is checked against the cluster as
it is, the node's real allocatable and the DaemonSet pods still to come, not against the plan.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from moksu.api.nodeclaim import INITIALIZED
from moksu.api.pod import Pod
from moksu.api.podspec import DEFAULT_SCHEDULER
from moksu.api.settings import Settings
from moksu.planning.capacity.cluster_nodes import Fleet, fleet_of
from moksu.planning.capacity.existing_node import Host, State
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.domain_counts import Tally
from moksu.planning.constraints.ordering import in_order, rules_of
from moksu.planning.constraints.pod_classes import PodClass, classify, group_replicas
from moksu.planning.model.bits import Bits, from_flags, union
from moksu.planning.model.planned_pods import class_key, is_held, replaced_claims
from moksu.planning.scheduling.first_fit import fill_planned
from moksu.planning.scheduling.schedule import Schedule
from moksu.planning.snapshot import Snapshot

PATIENCE_SECONDS = 30.0
"""How long a ready node waits for a sibling that has not joined, or for its DaemonSet pods."""
_DAEMON_SECONDS = 5.0
"""The wait for DaemonSet pods while no other pod could take their room."""

Binding = tuple[Pod, str]
"""A pod, and the name of its node."""


@dataclass(frozen=True)
class Bindings:
    sequences: tuple[tuple[Binding, ...], ...] = ()
    """Independent of one another. Each must be carried out in order, and stop at its first failure."""
    finished: tuple[str, ...] = ()
    """The nodes whose hold can be lifted. None of them has a binding above."""
    recheck_after: float | None = None
    """Seconds until the answer may change although no object has."""


def plan_bindings(snapshot: Snapshot, now: float, settings: Settings) -> Bindings:
    fleet = fleet_of(snapshot)
    waited = {
        index: now - since
        for index in fleet.awaited
        if (since := _ready_since(fleet.hosts[index])) is not None
    }
    if not waited:
        return Bindings()
    ready = union(1 << index for index in waited)
    groups = group_replicas(_candidates(snapshot, fleet, waited), snapshot)
    # A sibling that is about to join counts already: its zone could appear between two bindings.
    present = from_flags(host.node for host in fleet.hosts)
    if max(waited.values()) < PATIENCE_SECONDS:
        present |= fleet.in_state[State.COMING]
    scope = Scope(snapshot, now, settings, (group.spec for group in groups), present=present)
    classes = [each for each in classify(groups, scope) if not each.problem and not each.volumes.unbound]
    schedule = Schedule(scope, classes)
    fill_planned(schedule, in_order(schedule.topology), ready)
    finished = [index for index, seconds in waited.items() if _is_finished(schedule, index, seconds, ready)]
    timers = (
        limit - waited[index]
        for index in waited.keys() - finished
        for limit in (_DAEMON_SECONDS, PATIENCE_SECONDS)
    )
    return Bindings(
        sequences=_sequences(schedule),
        finished=tuple(fleet.hosts[index].name for index in finished),
        recheck_after=min((seconds for seconds in timers if seconds > 0), default=None),
    )


def _ready_since(host: Host) -> float | None:
    """Before its claim is initialised, kubelet would fail for good a pod whose GPU is not registered yet."""
    initialised = host.claim.condition(INITIALIZED) if host.claim else None
    if host.node is None or not is_held(host.node) or initialised is None or initialised.status != "True":
        return None
    return initialised.since


def _candidates(snapshot: Snapshot, fleet: Fleet, ready: Iterable[int]) -> list[Pod]:
    """kube-scheduler gets the first try at a pod, unless the pod's twin was evicted in favour of a held node."""
    awaited: dict[str, bool] = defaultdict(bool)
    for index in ready:
        claim = fleet.hosts[index].claim
        for key in fleet.awaited[index]:
            awaited[key] |= bool(claim and replaced_claims(claim))
    return [
        pod
        for pod in (snapshot.unbound_pods if awaited else ())
        if pod.active
        and pod.spec.scheduler_name == DEFAULT_SCHEDULER
        and not (pod.spec.scheduling_gates or pod.nominated_node_name)
        and (key := class_key(pod)) in awaited
        and (pod.unschedulable or awaited[key])
    ]


def _is_finished(schedule: Schedule, index: int, waited: float, ready: Bits) -> bool:
    fleet = schedule.scope.fleet
    if index in schedule.hosts and schedule.hosts[index].pods:
        return False
    awaited, claim = fleet.awaited[index], fleet.hosts[index].claim
    if awaited and claim and fleet.named(replaced_claims(claim)):
        return False
    if any(hosts >> index & 1 for hosts in fleet.awaiting_daemon.values()):
        contested = any(not pod.is_daemon for pod in schedule.scope.snapshot.unbound_pods)
        if waited < (PATIENCE_SECONDS if contested else _DAEMON_SECONDS):
            return False
    # Pods that only a spread or an affinity holds back may yet be freed by the pods of another node.
    others_coming = any(pods and not ready >> other & 1 for other, pods in fleet.awaited.items())
    if not others_coming and not schedule.mark():
        return True
    return not any(
        left
        and each.key in awaited
        and each.hosts >> index & 1
        and schedule.spare_for(schedule.host(index), each, 1)
        and _ordered_by(schedule, each)
        for each, left in schedule.left.items()
    )


def _ordered_by(schedule: Schedule, pod_class: PodClass) -> list[Tally]:
    return [rule.tally for rule in rules_of(pod_class, schedule.topology) if rule.depends_on_order]


def _sequences(schedule: Schedule) -> tuple[tuple[Binding, ...], ...]:
    """Classes that a spread or an affinity ties together share a sequence. Any other pod has its own."""
    leader: dict[PodClass, PodClass] = {}

    def find(pod_class: PodClass) -> PodClass:
        while (parent := leader.setdefault(pod_class, pod_class)) is not pod_class:
            leader[pod_class] = leader[parent]
            pod_class = parent
        return pod_class

    for tally in dict.fromkeys(tally for each in schedule.classes for tally in _ordered_by(schedule, each)):
        first, *others = (*tally.readers, *tally.members)
        root = find(first)
        for other in others:
            leader[find(other)] = root
    sequences: dict[object, list[Binding]] = defaultdict(list)
    taken: Counter[PodClass] = Counter()
    for target, variant, count in schedule.placements():
        pod_class = variant.pod_class
        node_name = schedule.scope.fleet.hosts[target.number].name
        for pod in pod_class.pods[taken[pod_class] : taken[pod_class] + count]:
            sequences[find(pod_class) if pod_class in leader else pod.key].append((pod, node_name))
        taken[pod_class] += count
    return tuple(map(tuple, sequences.values()))
