"""One pod: why it waits, which node is coming for it, or where it runs."""

from collections import Counter
from collections.abc import Sequence

from moksu.advice.explain.explanation import Section, Verdict
from moksu.advice.explain.lifecycle import launch_section, launch_stage
from moksu.advice.explain.refusals import pool_sections, refusal_sections
from moksu.advice.explain.relevance import relevant_refusals
from moksu.advice.explain.situation import Placement, Situation
from moksu.advice.explain.wording import (
    choice_text,
    cost,
    new_node_json,
    resources_text,
    sentence,
    span,
    stay_json,
)
from moksu.api import labels
from moksu.api.pod import Pod
from moksu.api.quantity import format_resources
from moksu.api.text import count, listing
from moksu.planning.model.admission import admitted_spec
from moksu.planning.model.blockers import pod_blocker
from moksu.planning.model.drift import target_node
from moksu.planning.model.spot_share import MAX_SPOT_SHARE, declared_share, share_problem, spot_cap
from moksu.planning.plan import NewNode, Unschedulable

UNSCHEDULABLE = "unschedulable"

_OVERDUE_SECONDS = 60.0


def explain_pod(situation: Situation, pod: Pod) -> tuple[Verdict, list[Section]]:
    sections = [_summary(situation, pod), *placement_sections(situation, pod), spot_section(situation, pod)]
    return verdict_of(situation, pod), sections


def placement_of(situation: Situation, pod: Pod) -> Placement | None:
    """A pod that runs on a node which stays needs no plan to be made."""
    node = situation.snapshot.nodes.get(pod.node_name)
    claim = situation.snapshot.claim_of(node) if node else None
    if pod.node_name and not any(each.deleting for each in (node, claim) if each):
        return None
    return situation.placements.get(pod.key)


def verdict_of(situation: Situation, pod: Pod) -> Verdict:
    placement = placement_of(situation, pod)
    if placement is None:
        return _bound(pod) if pod.node_name else _not_planned(situation, pod)
    lead = f"its node {pod.node_name} is going, and " if pod.node_name else ""
    if placement.refused:
        return Verdict(UNSCHEDULABLE, "error", sentence(lead + _refused(situation, pod, placement.refused)))
    if node := placement.new_node:
        text = f"a new {choice_text(node.choice)} in the pool {node.pool} would take it"
        return Verdict("needs-node", "info", sentence(lead + text))
    if placement.claim:
        stage = launch_stage(situation, situation.snapshot.claims[placement.claim])
        text = f"the NodeClaim {placement.claim} is coming for it: {stage}"
        return Verdict("node-coming", "info", sentence(lead + text))
    text = f"it fits on the existing node {placement.node}, so no node is bought for it"
    return Verdict("fits", "info", sentence(lead + text))


def placement_sections(situation: Situation, pod: Pod) -> list[Section]:
    placement = placement_of(situation, pod)
    if placement is None:
        return []
    if placement.refused:
        return [*refusal_sections(situation, pod, placement.refused), _without_pools(situation)]
    if placement.new_node:
        return [_new_node(situation, pod, placement.new_node), *pool_sections(situation, pod)]
    if placement.claim:
        claim = situation.snapshot.claims[placement.claim]
        return [launch_section(situation, claim), Section("", facts={"nodeClaim": claim.name})]
    return [Section("", facts={"fitsOn": placement.node})]


def spot_section(situation: Situation, pod: Pod) -> Section:
    snapshot, workload = situation.snapshot, pod.workload_id
    share = declared_share(pod, snapshot)
    if share is None:
        return Section("")
    replicas = [each for each in snapshot.pods() if each.active and each.workload_id == workload]
    nodes = (snapshot.nodes.get(each.node_name) for each in replicas)
    on_spot = sum(node.labels.get(labels.CAPACITY_TYPE) == labels.SPOT for node in nodes if node)
    cap = spot_cap(share, pod, len(replicas), snapshot)
    note = share_problem(share) or (
        f"{MAX_SPOT_SHARE} is {share}: at most {count(cap, 'replica')} may be put on spot. Running there now: {on_spot}"
    )
    facts = {"spotShare": {"value": share, "allowed": cap, "onSpot": on_spot}}
    return Section("Spot share", notes=[f"{note}."], facts=facts)


def _refused(situation: Situation, pod: Pod, group: Unschedulable) -> str:
    refusals = group.refusals
    if refusals[0].rule == "no-pool":
        return "no existing node can take it, and there is no NodePool to launch one"
    if not refusals[0].pool:
        return f"no node can take it: {group.reason}"
    if len({each.message for each in refusals}) == 1:
        return f"no pool can launch a node for it: {refusals[0].message}"
    if len(relevant := relevant_refusals(pod, refusals, situation.snapshot.pools)) == 1:
        return f"no pool can launch a node for it. The nearest is {relevant[0].pool}: {relevant[0].message}"
    return f"none of the {len(refusals)} pools can launch a node for it, each for the reason below"


def _bound(pod: Pod) -> Verdict:
    if pod.deleting:
        return Verdict("terminating", "info", f"It is stopping on {pod.node_name}.")
    if pod.phase == "Pending":
        headline = f"It has its node, {pod.node_name}. It waits for kubelet to start it, not for capacity."
        return Verdict("starting", "info", headline)
    if not pod.ready:
        return Verdict("running", "warning", f"It runs on {pod.node_name}, and is not Ready.")
    return Verdict("running", "ok", f"It runs on {pod.node_name}.")


def _not_planned(situation: Situation, pod: Pod) -> Verdict:
    """The reasons for which a provisioning pass leaves a pod out."""
    if pod.deleting:
        return Verdict("terminating", "info", "It is being deleted.")
    if gates := pod.spec.scheduling_gates:
        names = listing(each.name for each in gates)
        return Verdict(
            "gated", "warning", f"No node is bought for it until its scheduling gates go: {names}."
        )
    if pod.nominated_node_name:
        headline = (
            f"kube-scheduler is making room for it on {pod.nominated_node_name} by preempting other pods."
        )
        return Verdict("preempting", "info", headline)
    if pod.is_daemon or pod.is_static:
        return _daemon(situation, pod)
    headline = f"Its scheduler, {pod.spec.scheduler_name}, has not marked it unschedulable, so no node is bought yet."
    return Verdict("awaiting-scheduler", "info", headline)


def _daemon(situation: Situation, pod: Pod) -> Verdict:
    name, snapshot = target_node(pod), situation.snapshot
    headline = f"It can run only on {name or 'its own node'}, so no node is bought for it."
    node = snapshot.nodes.get(name or "")
    claim = snapshot.claim_of(node) if node else None
    if claim and (drift := situation.survey.drifts.get(claim.name)):
        headline += f" That node has drifted, and is due to be replaced: {drift.message}."
    return Verdict("daemon", "warning" if pod.unschedulable else "info", headline)


def _summary(situation: Situation, pod: Pod) -> Section:
    snapshot, now = situation.snapshot, situation.now
    requests = admitted_spec(pod, snapshot).requests
    rows = [("Workload", pod.workload)] if pod.controller else []
    rows.append(("Requests", resources_text(requests)))
    if pod.created_at and not pod.node_name:
        rows.append(("Waiting for", span(now - pod.created_at)))
    blocker = (
        pod_blocker([pod], situation.survey.pdbs, snapshot, now, situation.settings)
        if pod.node_name
        else None
    )
    if blocker:
        rows.append(("Keeps its node", blocker.message))
    facts = {
        "workload": pod.workload,
        "requests": format_resources(requests),
        "node": pod.node_name or None,
        "keepsNode": stay_json(blocker) if blocker else None,
    }
    return Section("Pod", rows=rows, facts=facts)


def _new_node(situation: Situation, pod: Pod, node: NewNode) -> Section:
    paid = "; a Reserved Instance or Savings Plan has paid for it" if node.committed else ""
    others = [each.instance_type.name for each in node.choices[1:]]
    rows = [
        ("Pool", node.pool),
        ("Type", choice_text(node.choice)),
        ("Price", cost(node.price) + paid),
        ("Pods", _workloads_text(node.pods)),
        ("Fallbacks", listing(others, 4) or "none"),
    ]
    notes = []
    waited = situation.now - pod.created_at if pod.created_at and not pod.node_name else 0.0
    if waited > _OVERDUE_SECONDS:
        notes.append(
            f"It has waited {span(waited)}, yet no NodeClaim is on its way. The controller may be down, have "
            "other settings than this command, or know that the cloud is sold out: see the pod's events."
        )
    return Section(
        "The node that it would get", rows=rows, notes=notes, facts={"newNode": new_node_json(node)}
    )


def _workloads_text(pods: Sequence[Pod]) -> str:
    counts = Counter(pod.workload for pod in pods)
    return listing((f"{number} × {workload}" for workload, number in counts.most_common()), 4)


def _without_pools(situation: Situation) -> Section:
    if situation.snapshot.pools or not situation.snapshot.nodes:
        return Section("")
    note = (
        "If Cluster Autoscaler runs this cluster, the pod's events say whether a node group will grow. "
        "`moksu migrate` turns node groups into NodePools."
    )
    return Section("Node groups", notes=[note])
