"""A node or its claim: what it is, where in its life it stands, and why."""

import math

from moksu.advice.explain.explanation import Section, Verdict
from moksu.advice.explain.lifecycle import drain_sections, launch_section, launch_stage
from moksu.advice.explain.purchase import alternatives_section, pods_section
from moksu.advice.explain.situation import Situation
from moksu.advice.explain.staying import explain_staying, protections, removal_section, stays_section
from moksu.advice.explain.wording import (
    capped,
    cost,
    moment,
    moment_json,
    money_json,
    monthly,
    rounded,
    sentence,
)
from moksu.advice.node_groups import (
    AUTOSCALER_CANDIDATE,
    AUTOSCALER_DRAIN,
    capacity_type_of,
    group_of,
    listed_price,
)
from moksu.api import labels
from moksu.api.core import Node
from moksu.api.meta import Object
from moksu.api.nodeclaim import DISRUPTION_REASON, INITIALIZED, NodeClaim
from moksu.api.quantity import CPU, MEMORY, format_resources, total
from moksu.api.text import count
from moksu.planning.model.drift import drift_of, expires_at
from moksu.planning.model.planned_pods import is_held, replaced_claims
from moksu.planning.model.records import is_tainted, move_of

_AUTOSCALER_TAINTS = {
    AUTOSCALER_DRAIN: "Cluster Autoscaler is removing it",
    AUTOSCALER_CANDIDATE: "Cluster Autoscaler has marked it as unneeded",
}


def explain_node(
    situation: Situation, node: Node | None, claim: NodeClaim | None
) -> tuple[Verdict, list[Section]]:
    subject = claim or node
    assert subject is not None
    price = _price(situation, subject)
    if any(each.deleting for each in (node, claim) if each):
        verdict, reasons = _draining(situation, node, claim)
    elif claim is not None:
        verdict, reasons = _managed(situation, node, claim)
    else:
        assert node is not None
        verdict, reasons = _unmanaged(situation, node, price)
    return verdict, [
        _summary(situation, subject, node, claim, price),
        *([_drift(situation, claim)] if claim else []),
        *reasons,
        pods_section(situation, node, claim),
        *([alternatives_section(situation, claim)] if claim else []),
    ]


def _draining(
    situation: Situation, node: Node | None, claim: NodeClaim | None
) -> tuple[Verdict, list[Section]]:
    waiting, sections = drain_sections(situation, node, claim)
    held = bool(sections[0].facts["drain"]["heldBy"])
    headline = f"It is being deleted{_why_disrupted(claim)}. {sentence(waiting)}"
    return Verdict("draining", "warning" if held else "info", headline), sections


def _why_disrupted(claim: NodeClaim | None) -> str:
    record, stated = (move_of(claim), claim.condition(DISRUPTION_REASON)) if claim else (None, None)
    reason = record.reason if record else stated.reason if stated and stated.status == "True" else ""
    return f" ({reason})" if reason else ""


def _managed(situation: Situation, node: Node | None, claim: NodeClaim) -> tuple[Verdict, list[Section]]:
    if node is None and claim.is_true(INITIALIZED):
        return Verdict("missing", "warning", "Its node has gone, or is not among the inputs."), []
    if node is None or not claim.is_true(INITIALIZED) or is_held(node):
        headline = sentence(launch_stage(situation, claim))
        return Verdict("starting", "info", headline), [launch_section(situation, claim)]
    record = move_of(claim)
    if record is None and not is_tainted(claim, node):
        return explain_staying(situation, node, claim)
    headline = f"It is being taken away{_why_disrupted(claim)}."
    if record is not None:
        effect = f"{'saves' if record.saving >= 0 else 'adds'} {monthly(abs(record.saving))}"
        headline += f" The move replaces {count(record.nodes, 'node')} with {record.launches}, and {effect}."
    coming = [
        each for _, each in sorted(situation.snapshot.claims.items()) if claim.name in replaced_claims(each)
    ]
    rows = [(each.name, launch_stage(situation, each)) for each in coming]
    facts = {"replacements": [each.name for each in coming]}
    if any(not each.is_true(INITIALIZED) for each in coming):
        headline += " Its drain waits for the replacements."
    elif not is_tainted(claim, node):
        headline += " It waits for its turn within the pool's budgets."
    replacements = Section("Replacements", ("NodeClaim", "State"), capped(rows), facts=facts)
    return Verdict("leaving", "info", headline), [
        replacements,
        stays_section(situation, protections(situation, node)),
    ]


def _unmanaged(situation: Situation, node: Node, price: float | None) -> tuple[Verdict, list[Section]]:
    group = group_of(node.labels)
    owner = f"belongs to the node group {group}" if group else "has no NodeClaim"
    headline = f"It {owner}, so moksu never removes it."
    marks = [
        text for key, text in _AUTOSCALER_TAINTS.items() if any(each.key == key for each in node.spec.taints)
    ]
    stays = protections(situation, node)
    if marks:
        headline += f" {marks[0]}."
    elif stays:
        headline += f" It is protected: {stays[0].message}."
    sections = [stays_section(situation, stays), removal_section(situation, node, price)]
    return Verdict("unmanaged", "info", headline), sections


def _price(situation: Situation, subject: Object) -> float | None:
    """A node that no pool lists is priced from the catalog."""
    if (price := situation.snapshot.price_of(subject)) is not None or situation.catalog is None:
        return price
    return listed_price(subject.labels, {each.name: each for each in situation.catalog.instance_types})


def _summary(
    situation: Situation, subject: Object, node: Node | None, claim: NodeClaim | None, price: float | None
) -> Section:
    now, own = situation.now, subject.labels
    kind = [own.get(labels.INSTANCE_TYPE), capacity_type_of(own), own.get(labels.ZONE)]
    expiry = expires_at(claim) if claim else math.inf
    covered = _covered(situation, claim)
    requested = total(pod.requests for pod in situation.snapshot.pods_on(node)) if node else {}
    allocatable = (node.allocatable or node.capacity) if node else {}
    use = (
        f"{name} {rounded(name, requested.get(name, 0))} of {rounded(name, room)}"
        for name, room in allocatable.items()
        if room and (name in requested or name in (CPU, MEMORY))
    )
    ready = node.condition("Ready") if node else None
    rows = {
        "Node": node.name if node else "",
        "NodeClaim": claim.name if claim else "",
        "Pool": own.get(labels.NODE_POOL, ""),
        "Type": ", ".join(filter(None, kind)),
        "Price": cost(price) if price is not None else "unknown" if kind[0] else "",
        "Paid for": f"{monthly(covered)}, by a Reserved Instance or Savings Plan" if covered else "",
        "Requested": ", ".join(use),
        "Not Ready": (ready.message or ready.reason or "yes") if ready and ready.status != "True" else "",
        "Cordoned": "yes" if node and node.spec.unschedulable and not is_held(node) else "",
        "Created": moment(subject.created_at, now) if subject.created_at else "",
        "Expires": moment(expiry, now) if expiry < math.inf else "",
    }
    facts = {
        "node": node.name if node else None,
        "nodeClaim": claim.name if claim else None,
        "nodePool": own.get(labels.NODE_POOL),
        "nodeGroup": group_of(own) or None,
        "instanceType": kind[0],
        "capacityType": kind[1] or None,
        "zone": kind[2],
        **money_json("Price", price),
        **money_json("Committed", covered),
        "requested": format_resources(requested),
        "allocatable": format_resources(allocatable),
        "expires": moment_json(expiry),
    }
    return Section("Node", rows=[row for row in rows.items() if row[1]], facts=facts)


def _covered(situation: Situation, claim: NodeClaim | None) -> float:
    prices = situation.survey.prices
    if claim is None or claim.name not in prices.listed:
        return 0.0
    return prices.listed[claim.name] - prices.uncovered[claim.name]


def _drift(situation: Situation, claim: NodeClaim) -> Section:
    """A condition that Karpenter wrote names no field, so that is worked out from the pool."""
    drift = situation.survey.drifts.get(claim.name)
    if drift is None:
        return Section("", facts={"drift": None})
    if drift.message in ("", drift.reason):
        drift = drift_of(claim, situation.snapshot, situation.now) or drift
    facts = {"drift": {"reason": drift.reason, "message": drift.message}}
    return Section("Drift", rows=[(drift.reason, drift.message)], facts=facts)
