"""Why a node that could be taken away is still there, and what that costs."""

from collections.abc import Iterator
from dataclasses import replace

from moksu.advice.explain.explanation import Section, Verdict
from moksu.advice.explain.situation import Situation
from moksu.advice.explain.wording import (
    capped,
    cost,
    moment,
    money_json,
    monthly,
    new_node_json,
    nodes_text,
    sentence,
    stay_json,
)
from moksu.api.core import Node
from moksu.api.nodeclaim import NodeClaim
from moksu.api.text import count, listing
from moksu.planning.disruption.planner import Circumstances, plan_disruption, plan_removal
from moksu.planning.launches import surplus_claims
from moksu.planning.model.blockers import node_blocker, pod_blocker
from moksu.planning.model.buffers import is_stand_in
from moksu.planning.model.decisions import BLOCKING, Cause, Move, Reason, Stay
from moksu.planning.projection import BlockerCost, blocker_costs


def explain_staying(
    situation: Situation, node: Node | None, claim: NodeClaim
) -> tuple[Verdict, list[Section]]:
    if claim in surplus_claims(situation.snapshot, situation.now, situation.settings):
        return Verdict(
            "removable", "info", "It is due to go: its static pool has more nodes than replicas."
        ), []
    decision = _decision(situation, claim)
    if isinstance(decision, Move):
        headline = f"It is due to go ({decision.reason}): the plan is to {decision.summary}."
        return Verdict("removable", "info", headline), [_move_section(situation, decision)]
    blocker = _priced_blocker(situation, claim, decision)
    blocked = blocker.hourly or 0.0 if blocker else 0.0
    headline = sentence(f"it stays because {decision.message}")
    if blocker and round(blocked, 5):
        shared = f", over the {len(blocker.claims):,} nodes that it keeps" if len(blocker.claims) > 1 else ""
        headline += f" That costs about {monthly(blocked)}{shared}."
    elif blocker:
        headline += " Lifting that alone would save nothing."
    if node is not None and situation.snapshot.load.headroom and decision.cause not in BLOCKING:
        kept = sum(map(is_stand_in, situation.survey.outlook.pods_on(node)))
        if kept:
            headline += (
                f" It has headroom for {count(kept, 'pod')}, since pods keep arriving: see --max-headroom."
            )
    others = [*protections(situation, node), *_pool_stays(situation, claim)] if node else []
    stays = list({each.message: each for each in (decision, *others)}.values())
    facts = {"stay": stay_json(decision), **money_json("BlockedSaving", blocked)}
    notes = ["The cost is what a plan without that blocker saves, beyond what one with it does."]
    section = stays_section(situation, stays)
    sections = [replace(section, notes=notes if round(blocked, 5) else [], facts=section.facts | facts)]
    if node is not None:
        sections.append(removal_section(situation, node, situation.survey.prices.uncovered.get(claim.name)))
    if decision.cause in BLOCKING:
        return Verdict("blocked", "warning", headline), sections
    return Verdict("staying", "ok", headline), sections


def _priced_blocker(situation: Situation, claim: NodeClaim, stay: Stay) -> BlockerCost | None:
    """None for what only sets the pace, such as a budget that is in use."""
    if stay.cause not in BLOCKING:
        return None
    costs = blocker_costs(situation.snapshot, situation.now, situation.settings, claims=[claim.name])
    blocker = costs.of(claim.name)
    return blocker if blocker and blocker.cause is stay.cause and blocker.hourly is not None else None


def protections(situation: Situation, node: Node) -> list[Stay]:
    """Every annotation and PDB in the way, where the planner stops at the first. A PDB is named once."""
    snapshot, pdbs = situation.snapshot, situation.survey.pdbs
    stays = [node_blocker(node, situation.settings)]
    stays += [
        pod_blocker([pod], pdbs, snapshot, situation.now, situation.settings)
        for pod in snapshot.pods_on(node)
    ]
    by_blocker: dict[str, Stay] = {}
    for stay in filter(None, stays):
        by_blocker.setdefault(stay.blocker, stay)
    return list(by_blocker.values())


def stays_section(situation: Situation, stays: list[Stay]) -> Section:
    rows = [
        (each.message, each.blocker, moment(each.until, situation.now) if each.until else "")
        for each in stays
    ]
    facts = {"keptBy": [stay_json(each) for each in stays]}
    if not any(each.blocker or each.until for each in stays):
        return Section("", facts=facts)
    return Section("What keeps it", ("Reason", "Object", "Until"), capped(rows), facts=facts)


def removal_section(situation: Situation, node: Node, price: float | None) -> Section:
    """Where its pods would go if it alone were removed, whatever protects them."""
    survey, snapshot = situation.survey, situation.survey.outlook.snapshot
    plan = plan_removal(snapshot, node, survey.closed, situation.now, situation.settings)
    stuck = sum(len(group.pods) for group in plan.unschedulable)
    saving = None if price is None or stuck else price - sum(each.uncovered_price for each in plan.new_nodes)
    rows = []
    if plan.on_nodes:
        moved = count(sum(map(len, plan.on_nodes.values())), "pod")
        rows.append(("On existing nodes", f"{moved}, on {listing(sorted(plan.on_nodes), 3)}"))
    if plan.new_nodes:
        moved = count(sum(len(each.pods) for each in plan.new_nodes), "pod")
        rows.append(("On new nodes", f"{moved}, on {nodes_text(plan.new_nodes)}"))
    for group in plan.unschedulable[:3]:
        rows.append(("Nowhere", f"{len(group.pods)} × {group.pods[0].workload}: {group.reason}"))
    if saving is not None:
        effect = (
            f"{'falls' if saving > 0 else 'rises'} by {cost(abs(saving))}"
            if round(saving, 8)
            else "stays the same"
        )
        rows.append(("The bill", effect))
    facts = {
        "onNodes": {name: len(pods) for name, pods in sorted(plan.on_nodes.items())},
        "newNodes": [new_node_json(each) for each in plan.new_nodes],
        "unschedulable": stuck,
        **money_json("Saving", saving),
    }
    return Section("If it alone were removed", rows=rows, facts={"ifRemoved": facts})


def _decision(situation: Situation, claim: NodeClaim) -> Move | Stay:
    """A search that did not reach the node is made again, for this node alone."""
    plan = situation.disruption
    stay = plan.stays.get(claim.name)
    moves = [move for move in plan.moves if any(each.name == claim.name for each in move.claims)]
    if not moves and (stay is None or stay.cause is Cause.NOT_SEARCHED):
        aside = Stay(Cause.NOT_SEARCHED, "another node is being explained")
        known = Circumstances(
            known_stays={name: aside for name in situation.snapshot.claims if name != claim.name}
        )
        plan = plan_disruption(situation.snapshot, situation.now, situation.settings, known)
        moves = [move for move in plan.moves if any(each.name == claim.name for each in move.claims)]
    return moves[0] if moves else plan.stays[claim.name]


def _pool_stays(situation: Situation, claim: NodeClaim) -> Iterator[Stay]:
    """What the node would meet next, once its first reason was lifted."""
    survey = situation.survey
    candidate = next((each for each in survey.candidates if each.name == claim.name), None)
    if candidate is None:
        return
    if claim.name in survey.drifts:
        reason = Reason.DRIFTED
    else:
        reason = Reason.EMPTY if candidate.is_empty else Reason.UNDERUTILIZED
        yield from filter(None, [survey.timing_stay(candidate)])
        if survey.spare_nodes(candidate.pool) < 1:
            yield survey.min_nodes_stay(candidate.pool)
    if not survey.free_turns(candidate.pool, reason):
        yield survey.allowance(candidate.pool, reason).stay


def _move_section(situation: Situation, move: Move) -> Section:
    nodes = ((situation.snapshot.node_of(claim), claim) for claim in move.claims)
    names = [(node or claim).name for node, claim in nodes]
    rows = [
        ("Removes", listing(names)),
        ("Launches", nodes_text(move.new_nodes) or "nothing"),
        ("Restarts", count(len(move.pods), "pod")),
        ("Saves" if move.saving >= 0 else "Adds", cost(abs(move.saving))),
    ]
    facts = {
        "reason": str(move.reason),
        "remove": names,
        "launch": [new_node_json(node) for node in move.new_nodes],
        "pods": len(move.pods),
        **money_json("Saving", move.saving),
    }
    return Section("The move", rows=rows, facts={"move": facts})
