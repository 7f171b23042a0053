"""Pods without a node, grouped by workload and by why they wait."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from moksu.advice.explain.relevance import main_reason
from moksu.api.core import Event
from moksu.api.model import Model
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.planning.plan import Plan
from moksu.planning.snapshot import Snapshot
from moksu.ui.launch_failures import LaunchFailure
from moksu.ui.timeline import AUTOSCALER, time_of

Verdict = tuple[str, str]
"""`blocked`, `coming` or `waiting`, and the reason."""

_ORDER = ("blocked", "waiting", "coming")


class Waiting(Model):
    workload: str
    count: int
    state: str
    reason: str
    since: float
    subject: str
    """The pod that has waited longest."""
    pods: tuple[str, ...]


def verdicts_of(plan: Plan, pools: Mapping[str, NodePool]) -> dict[str, Verdict]:
    """By pod uid."""
    groups: list[tuple[Iterable[Pod], Verdict]] = [
        *((node.pods, ("coming", f"needs a new node from pool {node.pool}")) for node in plan.new_nodes),
        *((pods, ("coming", "its node is starting")) for pods in plan.on_claims.values()),
        *((pods, ("coming", "fits a node that is already there")) for pods in plan.on_nodes.values()),
        *(
            (group.pods, ("blocked", main_reason(group.pods[0], group.refusals, pools)))
            for group in plan.unschedulable
        ),
    ]
    return {pod.uid: verdict for pods, verdict in groups for pod in pods}


def waiting_pods(snapshot: Snapshot) -> list[Pod]:
    return [pod for pod in snapshot.unbound_pods if pod.active]


def waiting_groups(
    pods: Iterable[Pod],
    verdicts: Mapping[str, Verdict],
    events: Iterable[Event],
    failures: Mapping[str, LaunchFailure],
) -> tuple[Waiting, ...]:
    """Where the planner has no verdict, the autoscaler's last word stands in, or else the scheduler's."""
    about_pods = (event for event in events if event.involved_object.kind == "Pod")
    in_order = sorted(about_pods, key=lambda event: (event.source.component == AUTOSCALER, time_of(event)))
    last_words = {event.involved_object.uid: event for event in in_order}
    groups: dict[tuple[str, Verdict], list[Pod]] = defaultdict(list)
    for pod in pods:
        groups[pod.workload, verdicts.get(pod.uid) or _unplanned(pod, last_words.get(pod.uid))].append(pod)
    rows = [
        _row(workload, _with_failure(verdict, failures.get(workload)), members)
        for (workload, verdict), members in groups.items()
    ]
    rows.sort(key=lambda row: (_ORDER.index(row.state), -row.count, row.workload))
    return tuple(rows)


def _with_failure(verdict: Verdict, failure: LaunchFailure | None) -> Verdict:
    return (verdict[0], f"{verdict[1]}. Its last launch failed: {failure.message}") if failure else verdict


def _unplanned(pod: Pod, event: Event | None) -> Verdict:
    if pod.spec.scheduling_gates:
        return "waiting", "a scheduling gate holds it"
    if pod.nominated_node_name:
        return "coming", f"waits for the pods that it has preempted on {pod.nominated_node_name}"
    if not pod.unschedulable:
        return "waiting", "the scheduler has not placed it yet"
    if event is None:
        return "waiting", "no node has room for it"
    states = {"TriggeredScaleUp": "coming", "NotTriggerScaleUp": "blocked"}
    return states.get(event.reason, "waiting"), event.message


def _row(workload: str, verdict: Verdict, pods: list[Pod]) -> Waiting:
    oldest = min(pods, key=lambda pod: (pod.created_at, pod.name))
    return Waiting(
        workload=workload,
        count=len(pods),
        state=verdict[0],
        reason=verdict[1],
        since=oldest.created_at,
        subject=f"pod/{oldest.key}",
        pods=tuple(sorted(pod.name for pod in pods)),
    )
