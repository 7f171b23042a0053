"""A pool: the types that it allows, its nodes, and whether it can launch more."""

from collections import Counter, defaultdict

from moksu.advice.explain import capacity
from moksu.advice.explain.budgets import budgets_section
from moksu.advice.explain.explanation import Section, Verdict
from moksu.advice.explain.situation import Situation
from moksu.advice.explain.wording import (
    capped,
    choice_json,
    choice_text,
    cost,
    hourly,
    money_json,
    monthly,
    new_node_json,
    nodes_text,
    sentence,
    step_json,
)
from moksu.api import labels
from moksu.api.duration import NEVER
from moksu.api.nodepool import NodePool
from moksu.api.quantity import CPU, MEMORY, amount_text
from moksu.api.text import count, listing
from moksu.catalog.types import Choice
from moksu.planning.inspection import pool_steps, rules_of_pool
from moksu.planning.launches import surplus_claims
from moksu.planning.model.decisions import BLOCKING, DisruptionPlan
from moksu.planning.model.policy import policy_of
from moksu.planning.model.pool_size import wanted_nodes
from moksu.planning.model.records import DRIFT_PAUSED
from moksu.planning.projection import blocker_costs


def explain_pool(situation: Situation, pool: NodePool) -> tuple[Verdict, list[Section]]:
    rules = rules_of_pool(pool, situation.snapshot)
    steps, refusal = pool_steps(rules)
    choices = sorted(
        (Choice(*each) for each in rules.allowed), key=lambda each: (each.price, each.instance_type.name)
    )
    prices = [each.price for each in capacity.staying_nodes(situation) if each.pool == pool.name]
    narrowing = Section(
        "How its types narrow",
        ("Rule", "Types left"),
        [(each.description, f"{each.types:,}") for each in steps],
        facts={"steps": [step_json(each) for each in steps]},
    )
    sections = [
        _summary(situation, pool, prices),
        narrowing,
        _types(choices),
        capacity.limits_section(situation, pool),
        budgets_section(situation, pool),
        _stays(situation, pool),
        capacity.commitments_section(situation, pool),
        capacity.overlays_section(situation, pool),
        capacity.buffers_section(situation, pool),
    ]
    standing = f"It has {count(len(prices), 'node')}{f' at {monthly(sum(prices))}' if prices else ''}"
    standing += f", and allows {count(len({each.instance_type for each in choices}), 'instance type')}."
    return _verdict(situation, pool, refusal.message if refusal else "", standing), sections


def _verdict(situation: Situation, pool: NodePool, refusal: str, standing: str) -> Verdict:
    problem = (
        "it is being deleted" if pool.deleting else situation.snapshot.pool_problems.get(pool.name, refusal)
    )
    if problem:
        return Verdict("unusable", "error", sentence(f"it can launch nothing: {problem}"))
    if pool.is_static and not situation.settings.gates.static_capacity:
        headline = "It sets replicas, and launches nothing without --feature-gates StaticCapacity=true."
        return Verdict("inactive", "warning", headline)
    if held := capacity.held_back(situation, pool).total():
        return Verdict("at-limit", "warning", f"A limit holds back {count(held, 'pod')}. {standing}")
    if problems := policy_of(pool, situation.settings).problems:
        headline = f"It gives up no node, as its settings cannot be read: {'; '.join(problems)}. {standing}"
        return Verdict("invalid-settings", "warning", headline)
    return Verdict("ready", "ok", standing)


def _summary(situation: Situation, pool: NodePool, prices: list[float]) -> Section:
    template = pool.spec.template.spec
    least = 0 if pool.is_static else wanted_nodes(pool, situation.settings)
    new_nodes = [node for node in situation.launches.new_nodes if node.pool == pool.name]
    failing = [each for each in pool.conditions if each.status == "False" and each.type != DRIFT_PAUSED]
    rows = {
        "Node class": pool.node_class_name,
        "Weight": str(pool.spec.weight or 0),
        "Static": f"{count(pool.spec.replicas or 0, 'replica')}; it never launches for pods"
        if pool.is_static
        else "",
        "Minimum": count(least, "node") if least else "",
        "Taints": listing(map(str, template.taints or ())),
        "Nodes": f"{len(prices):,}, {cost(sum(prices))}" if prices else "0",
        "To launch": f"{nodes_text(new_nodes)}, {cost(sum(each.price for each in new_nodes))}"
        if new_nodes
        else "",
        "Nodes expire": f"after {template.expire_after}" if template.expire_after != NEVER else "never",
        **{f"Not {each.type}": each.message or each.reason for each in failing},
    }
    facts = {
        "nodeClass": pool.node_class_name,
        "weight": pool.spec.weight or 0,
        "replicas": pool.spec.replicas,
        "minNodes": least,
        "nodes": len(prices),
        **money_json("Cost", sum(prices)),
        "newNodes": [new_node_json(node) for node in new_nodes],
    }
    return Section("Pool", rows=[row for row in rows.items() if row[1]], facts=facts)


def _types(choices: list[Choice]) -> Section:
    """`choices` are sorted by price."""
    types = list(dict.fromkeys(each.instance_type for each in choices))
    zones = sorted({each.offering.zone for each in choices})
    kinds = sorted({each.offering.capacity_type for each in choices})
    facts = {
        "instanceTypes": [each.name for each in types],
        "zones": zones,
        "capacityTypes": kinds,
        "cheapest": choice_json(choices[0]) if choices else None,
    }
    if not choices:
        return Section("", facts=facts)

    def extent(resource: str) -> str:
        amounts = [each.capacity.get(resource, 0) for each in types]
        return " to ".join(dict.fromkeys(amount_text(resource, pick(amounts)) for pick in (min, max)))

    families = dict.fromkeys(each.name.partition(".")[0] for each in types)
    rows = [
        ("Families", listing(sorted(families), 14)),
        ("Architectures", listing(sorted({each.labels.get(labels.ARCH, "") for each in types} - {""}))),
        ("Capacity types", listing(kinds)),
        ("Zones", listing(zones)),
        ("CPU", extent(CPU)),
        ("Memory", extent(MEMORY)),
        ("Cheapest", f"{choice_text(choices[0])} at {hourly(choices[0].price)} an hour"),
        ("Dearest", f"{choice_text(choices[-1])} at {hourly(choices[-1].price)} an hour"),
    ]
    return Section("The types that it allows", rows=[row for row in rows if row[1]], facts=facts)


def _stays(situation: Situation, pool: NodePool) -> Section:
    snapshot = situation.snapshot
    own = {name for name, claim in snapshot.claims.items() if claim.pool_name == pool.name}
    plan = situation.disruption if own else DisruptionPlan()
    surplus = own & {each.name for each in surplus_claims(snapshot, situation.now, situation.settings)}
    by_cause: dict[str, list[str]] = defaultdict(list)
    for name, stay in plan.stays.items():
        if name in own and name not in surplus:
            by_cause[str(stay.cause)].append(name)
    shares = {}
    if any(plan.stays[name].cause in BLOCKING for names in by_cause.values() for name in names):
        shares = blocker_costs(snapshot, situation.now, situation.settings, claims=own).shares_in(plan)
    blocked = {cause: sum(shares.get(name, 0.0) for name in names) for cause, names in by_cause.items()}
    causes = sorted(by_cause, key=lambda cause: (-blocked[cause], cause))
    rows = [
        (
            f"{len(by_cause[cause]):,}",
            cause,
            f"about {monthly(blocked[cause])}" if blocked[cause] else "",
            f"{by_cause[cause][0]}: {plan.stays[by_cause[cause][0]].message}",
        )
        for cause in causes
    ]
    due = Counter(str(move.reason) for move in plan.moves for claim in move.claims if claim.name in own)
    due += Counter(Surplus=len(surplus))
    notes = [f"Due to go ({reason}): {count(number, 'node')}." for reason, number in sorted(due.items())]
    facts = {
        "staying": [
            {"cause": cause, "nodes": len(by_cause[cause]), **money_json("BlockedSaving", blocked[cause])}
            for cause in causes
        ],
        "dueToGo": dict(due),
    }
    return Section("Why its nodes stay", ("Nodes", "Cause", "Costs", "Such as"), capped(rows), notes, facts)
