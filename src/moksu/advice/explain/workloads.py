"""A workload or a capacity buffer: what becomes of its pods, and in full for those that fare worst."""

from collections import defaultdict
from collections.abc import Sequence

from moksu.advice.explain.explanation import Section, Verdict
from moksu.advice.explain.pods import (
    UNSCHEDULABLE,
    placement_of,
    placement_sections,
    spot_section,
    verdict_of,
)
from moksu.advice.explain.situation import Situation
from moksu.advice.explain.targets import BUFFER, DAEMON_SET, Target, pods_of
from moksu.advice.explain.wording import capped, cost, new_node_json, nodes_text, resources_text, sentence
from moksu.api.pod import Pod
from moksu.api.text import count
from moksu.planning.model.admission import admitted_spec
from moksu.planning.model.buffers import resolve_buffer

_WORST_FIRST = {
    UNSCHEDULABLE: "cannot be placed",
    "gated": "gated",
    "daemon": "waiting for room on its own node",
    "needs-node": "would get a new node",
    "node-coming": "waiting for a node on its way",
    "preempting": "preempting other pods",
    "awaiting-scheduler": "not yet tried by the scheduler",
    "fits": "can go on an existing node",
    "starting": "starting",
    "running": "running",
    "terminating": "stopping",
}


def explain_workload(situation: Situation, target: Target) -> tuple[Verdict, list[Section]]:
    snapshot = situation.snapshot
    if target.kind != BUFFER:
        pods = pods_of(target, snapshot)
    elif not situation.settings.gates.capacity_buffer:
        return Verdict(
            "inactive", "warning", "It has no effect without --feature-gates CapacityBuffer=true."
        ), []
    elif (buffer := resolve_buffer(snapshot.buffers[target.key], snapshot)).problem:
        return Verdict("inactive", "error", sentence(f"it keeps no room: {buffer.problem}")), []
    else:
        pods = [pod for pod in buffer.pods if pod.key in situation.placements]
    if not pods:
        more = " Every new node that suits it is sized to hold one." if target.kind == DAEMON_SET else ""
        return Verdict("no-pods", "info", f"It has no pods.{more}"), []
    by_state: dict[str, list[tuple[Pod, Verdict]]] = defaultdict(list)
    for pod in sorted(pods, key=lambda each: (len(each.name), each.name)):
        verdict = verdict_of(situation, pod)
        by_state[verdict.state].append((pod, verdict))
    ordered = {state: by_state[state] for state in _WORST_FIRST if state in by_state}
    sample, worst = next(iter(ordered.values()))[0]
    tally = ", ".join(f"{len(each):,} {_WORST_FIRST[state]}" for state, each in ordered.items())
    headline = f"Of {count(len(pods), 'buffer pod' if target.kind == BUFFER else 'pod')}: {tally}."
    if worst.state == UNSCHEDULABLE:
        headline += f" {worst.headline}"
    sections = [
        _outcomes(situation, ordered),
        _launches(situation, pods),
        *(each for each in placement_sections(situation, sample) if "newNode" not in each.facts),
        spot_section(situation, sample),
    ]
    return Verdict(worst.state, worst.tone, headline), sections


def _outcomes(situation: Situation, by_state: dict[str, list[tuple[Pod, Verdict]]]) -> Section:
    """Pods of one state share a row, unless they cannot be placed for different reasons."""
    groups: dict[tuple[str, int], list[Pod]] = defaultdict(list)
    for state, members in by_state.items():
        for pod, _ in members:
            groups[state, id(placement_of(situation, pod)) if state == UNSCHEDULABLE else 0].append(pod)
    rows = [
        (
            f"{len(pods):,}",
            _WORST_FIRST[state],
            resources_text(admitted_spec(pods[0], situation.snapshot).requests),
            pods[0].name,
        )
        for (state, _), pods in groups.items()
    ]
    facts = {
        "pods": {state: len(members) for state, members in by_state.items()},
        "example": next(iter(groups.values()))[0].key,
    }
    return Section("Pods", ("Pods", "State", "Each requests", "Such as"), capped(rows), facts=facts)


def _launches(situation: Situation, pods: Sequence[Pod]) -> Section:
    placements = filter(None, (placement_of(situation, pod) for pod in pods))
    nodes = list({id(each): each.new_node for each in placements if each.new_node}.values())
    facts = {"newNodes": [new_node_json(node) for node in nodes]}
    if not nodes:
        return Section("", facts=facts)
    own = {pod.key for pod in pods}
    shared = sum(pod.key not in own for node in nodes for pod in node.pods)
    rows = [
        ("Pool", ", ".join(sorted({node.pool for node in nodes}))),
        ("Types", nodes_text(nodes)),
        ("Price", cost(sum(node.price for node in nodes))),
    ]
    if committed := sum(node.committed for node in nodes):
        rows.append(("Paid for", f"{count(committed, 'node')}, by Reserved Instances or Savings Plans"))
    if shared:
        rows.append(("Shared with", count(shared, "other pod")))
    return Section("The nodes that they would get", rows=rows, facts=facts)
