"""Why pods have no node: what existing nodes lack, how each pool's types narrow, and what would help."""

from moksu.advice.explain.changes import Change, smallest_changes
from moksu.advice.explain.explanation import Section
from moksu.advice.explain.situation import Situation
from moksu.advice.explain.wording import (
    capped,
    choice_json,
    choice_text,
    hourly,
    money_json,
    monthly,
    new_node_json,
    nodes_text,
    step_json,
)
from moksu.api.model import Json
from moksu.api.pod import Pod
from moksu.api.text import count, listing
from moksu.planning.inspection import node_refusals
from moksu.planning.plan import Narrowing, Refusal, Unschedulable
from moksu.planning.planner import narrow_types

_MOST_NARROWINGS = 5


def refusal_sections(situation: Situation, pod: Pod, group: Unschedulable) -> list[Section]:
    pooled = any(each.pool for each in group.refusals)
    return [
        *([_change_section(situation, group)] if pooled else []),
        _existing_nodes(situation, pod),
        *pool_sections(situation, pod, group.refusals),
        Section("", facts={"refusals": [_refusal_json(each) for each in group.refusals]}),
    ]


def pool_sections(situation: Situation, pod: Pod, refusals: tuple[Refusal, ...] = ()) -> list[Section]:
    """The plan's own `refusals` outrank the narrowing's, which is made on first fit."""
    narrowings = narrow_types(situation.snapshot, pod, situation.now, situation.settings)
    by_pool = {each.pool: each.refusal for each in narrowings} | {each.pool: each for each in refusals}
    pools = situation.snapshot.pools
    rows = [
        (each.pool, str(pools[each.pool].spec.weight or 0), _outcome(each, by_pool[each.pool]))
        for each in narrowings
    ]
    facts = {"pools": [_narrowing_json(each, by_pool[each.pool]) for each in narrowings]}
    summary = Section("Pool by pool", ("Pool", "Weight", "Outcome"), capped(rows), facts=facts)
    detailed = [each for each in narrowings if each.steps][:_MOST_NARROWINGS]
    return [summary, *map(_narrowing_section, detailed)]


def _outcome(narrowing: Narrowing, refusal: Refusal | None) -> str:
    if refusal is not None or narrowing.cheapest is None:
        return refusal.message if refusal else ""
    cheapest = narrowing.cheapest
    return f"can take it; alone it would need {choice_text(cheapest)} at {hourly(cheapest.price)} an hour"


def _narrowing_section(narrowing: Narrowing) -> Section:
    """The pod's rules that take no type away are left out."""
    rows, before = [], -1
    for step in narrowing.steps:
        if step.types != before or step.rule in ("pool-requirements", "node-selector", "node-affinity"):
            rows.append((step.description, f"{step.types:,}"))
        before = step.types
    return Section(f"How the types of {narrowing.pool} narrow", ("Rule", "Types left"), rows)


def _narrowing_json(narrowing: Narrowing, refusal: Refusal | None) -> Json:
    return {
        "name": narrowing.pool,
        "steps": [step_json(each) for each in narrowing.steps],
        "refusal": _refusal_json(refusal) if refusal else None,
        "cheapest": choice_json(narrowing.cheapest) if narrowing.cheapest and not refusal else None,
    }


def _refusal_json(refusal: Refusal) -> Json:
    return {
        "nodePool": refusal.pool or None,
        "rule": refusal.rule,
        "subject": refusal.subject or None,
        "message": refusal.message,
    }


def _change_section(situation: Situation, group: Unschedulable) -> Section:
    changes = smallest_changes(situation, group)
    pods = "it" if len(group.pods) == 1 else f"all {len(group.pods):,} pods that wait for this reason"
    title, facts = f"Smallest change that would place {pods}", {"changes": list(map(_change_json, changes))}
    if not changes:
        note = (
            "None was found among the changes that moksu can try on the workload, the pools and the limits."
        )
        return Section(title, notes=[note], facts=facts)
    rows = []
    for position, change in enumerate(changes):
        for index, edit in enumerate(change.edits):
            lead = "and" if index else "or" if position else ""
            rows.append((lead, edit.object, edit.description, "" if index else _effect(change)))
    note = "Proved by planning again with the change made: no other pod loses its place."
    return Section(title, ("", "In", "Change", "Then"), rows, [note], facts)


def _effect(change: Change) -> str:
    effect = f"launches {nodes_text(change.new_nodes)}" if change.new_nodes else "needs no new node"
    if change.added_cost > 0:
        effect += f", adding {monthly(change.added_cost)}"
    return effect + (f"; {count(change.drifted, 'node')} would drift" if change.drifted else "")


def _change_json(change: Change) -> Json:
    return {
        "edits": [{"object": each.object, "description": each.description} for each in change.edits],
        "nodes": [new_node_json(node) for node in change.new_nodes],
        **money_json("AddedCost", change.added_cost),
        "driftedNodes": change.drifted,
    }


def _existing_nodes(situation: Situation, pod: Pod) -> Section:
    refusals = list(node_refusals(situation.snapshot, pod, situation.now, situation.settings))
    found = [
        {
            "rule": refusal.rule,
            "message": refusal.message,
            "count": len(refusal.nodes),
            "examples": refusal.nodes[:3],
        }
        for refusal in refusals
    ]
    rows = [(f"{len(refusal.nodes):,}", refusal.message, listing(refusal.nodes[:3])) for refusal in refusals]
    return Section("Existing nodes", ("Nodes", "Why not", "Such as"), rows, facts={"existingNodes": found})
