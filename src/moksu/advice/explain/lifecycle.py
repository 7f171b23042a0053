"""How far a node has come on its way in, and what holds it on its way out."""

from collections import defaultdict
from contextlib import suppress

from moksu.advice.explain.explanation import Section
from moksu.advice.explain.situation import Situation
from moksu.advice.explain.wording import capped, moment, moment_json, span, stay_json
from moksu.api import labels
from moksu.api.core import Node
from moksu.api.errors import InputError
from moksu.api.meta import Condition
from moksu.api.model import Json
from moksu.api.nodeclaim import (
    DRAINED,
    INITIALIZED,
    INSTANCE_TERMINATING,
    LAUNCHED,
    READY_DEPENDS_ON,
    REGISTERED,
    VOLUMES_DETACHED,
    NodeClaim,
)
from moksu.api.pod import SURGING, Pod
from moksu.api.text import count
from moksu.api.timestamps import parse_timestamp
from moksu.planning.model.blockers import pod_blocker
from moksu.planning.model.decisions import Cause, Stay
from moksu.planning.model.pdbs import is_evicted_by_drain
from moksu.planning.model.planned_pods import hold_deadline, is_held

_AWAITING = {
    LAUNCHED: "it has not launched yet",
    REGISTERED: "its instance has launched, and has not joined the cluster yet",
    INITIALIZED: "its node has joined, and is not initialised yet",
}
_ENDING = (DRAINED, VOLUMES_DETACHED, INSTANCE_TERMINATING)


def launch_stage(situation: Situation, claim: NodeClaim) -> str:
    for stage, text in _AWAITING.items():
        if not claim.is_true(stage):
            detail = _detail(claim.condition(stage))
            return f"{text} ({detail})" if detail else text
    node = situation.snapshot.node_of(claim)
    if node is not None and is_held(node):
        return (
            f"it is held while its pods are bound, until {moment(hold_deadline(node), situation.now)} at most"
        )
    return "it is ready" if node else "its node has gone"


def launch_section(situation: Situation, claim: NodeClaim) -> Section:
    rows, conditions = _conditions(situation, claim, READY_DEPENDS_ON)
    if claim.created_at:
        rows.insert(0, ("Created", moment(claim.created_at, situation.now)))
    if kind := claim.labels.get(labels.INSTANCE_TYPE):
        rows.append(("Type", kind))
    return Section(f"Launch of {claim.name}", rows=rows, facts={"launch": conditions})


def drain_sections(
    situation: Situation, node: Node | None, claim: NodeClaim | None
) -> tuple[str, list[Section]]:
    """What the end of the node waits for, in a clause, and in full."""
    pods = situation.snapshot.pods_on(node) if node else ()
    waiting = [pod for pod in pods if not pod.is_static and (pod.deleting or is_evicted_by_drain(pod))]
    holds = [(pod, _hold(situation, pod)) for pod in sorted(waiting, key=lambda each: each.key)]
    holds.sort(key=lambda pair: pair[1] is None)
    held = [(pod, stay) for pod, stay in holds if stay]
    rows, conditions = _conditions(situation, claim, _ENDING) if claim else ([], {})
    deadline = _deadline(claim)
    if deadline is not None:
        rows.append(
            ("Deadline", f"{moment(deadline, situation.now)}; by then every pod is deleted, protected or not")
        )
    elif held:
        rows.append(("Deadline", "none, as it has no terminationGracePeriod: the drain can wait for ever"))
    facts = {
        "conditions": conditions,
        "deadline": moment_json(deadline),
        "podsLeft": len(waiting),
        "heldBy": [{"pod": pod.key, **stay_json(stay)} for pod, stay in held],
    }
    sections = [
        Section("Drain", rows=rows, facts={"drain": facts}),
        _pods_left(situation, holds),
    ]
    if held:
        more = f" (and {len(held) - 1} more)" if len(held) > 1 else ""
        return f"its drain is held: {held[0][1].message}{more}", sections
    if waiting and not (claim and claim.is_true(DRAINED)):
        return f"it is draining, with {count(len(waiting), 'pod')} left", sections
    volumes = claim.condition(VOLUMES_DETACHED) if claim else None
    if volumes is not None and volumes.status == "Unknown":
        return f"it is drained: {_detail(volumes) or 'its volumes are detaching'}", sections
    return "it is drained, and waits for its instance to end", sections


def _pods_left(situation: Situation, holds: list[tuple[Pod, Stay | None]]) -> Section:
    """A workload's pods that wait for the same thing share a row."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for pod, stay in holds:
        reason = stay.message if stay else _turn(situation, pod)
        groups[pod.workload, stay.blocker if stay else reason].append(reason)
    rows = [(workload, str(len(reasons)), reasons[0]) for (workload, _), reasons in groups.items()]
    return Section("Pods still on it", ("Workload", "Pods", "Why"), capped(rows))


def _hold(situation: Situation, pod: Pod) -> Stay | None:
    if pod.deleting:
        return None
    blocker = pod_blocker([pod], situation.survey.pdbs, situation.snapshot, situation.now, situation.settings)
    if blocker is None and SURGING in pod.annotations:
        message = f"pod {pod.key} waits for its replacement to be Ready"
        return Stay(Cause.POD_ANNOTATION, message, f"Pod/{pod.key}")
    return blocker


def _turn(situation: Situation, pod: Pod) -> str:
    if pod.deleted_at is None:
        last = pod.is_daemon or pod.critical
        return "DaemonSet and critical pods are evicted last" if last else "nothing holds its eviction"
    left = pod.deleted_at - situation.now
    if left >= 0:
        return f"it is stopping, with {span(left)} of its grace period left"
    finalizers = (
        f", and has the finalizers {', '.join(pod.metadata.finalizers)}" if pod.metadata.finalizers else ""
    )
    return f"it is {span(left)} past its grace period{finalizers}"


def _deadline(claim: NodeClaim | None) -> float | None:
    with suppress(InputError):
        return parse_timestamp(claim.annotations.get(labels.TERMINATION_TIMESTAMP, "") if claim else "")
    return None


def _detail(condition: Condition | None) -> str:
    if condition is None or condition.reason in ("AwaitingReconciliation", condition.type):
        return ""
    return (condition.message or condition.reason).rstrip(".")


def _conditions(
    situation: Situation, claim: NodeClaim, types: tuple[str, ...]
) -> tuple[list[tuple[str, str]], Json]:
    rows, facts = [], {}
    for name in types:
        condition = claim.condition(name)
        if condition is not None and condition.status == "True":
            rows.append((name, moment(condition.since, situation.now) if condition.since else "yes"))
        else:
            rows.append((name, ": ".join(filter(None, ("not yet", _detail(condition))))))
        facts[name] = {"done": claim.is_true(name), "message": _detail(condition) or None}
    return rows, facts
