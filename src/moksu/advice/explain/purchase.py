"""What a node was bought for and what else would have done, as its claim records them."""

from collections import Counter

from moksu.advice.explain.explanation import Section
from moksu.advice.explain.situation import Situation
from moksu.advice.explain.wording import capped, choice_json, hourly, resources_text
from moksu.api import labels
from moksu.api.core import Node
from moksu.api.nodeclaim import NodeClaim
from moksu.api.quantity import CPU, MEMORY, amount_text, format_resources
from moksu.api.requirements import satisfies
from moksu.api.text import count, listing
from moksu.catalog.overlays import CAPACITY_APPLIED, PRICE_APPLIED
from moksu.catalog.types import Choice
from moksu.planning.model.buffers import is_virtual
from moksu.planning.model.planned_pods import BOUGHT_FOR, HEADROOM, PLANNED_PODS, bought_for, replaced_claims
from moksu.planning.model.records import replacement_of

_MOST_ALTERNATIVES = 6
_MARKS = {
    PRICE_APPLIED: "A NodeOverlay set some of the prices that it was chosen by.",
    CAPACITY_APPLIED: "A NodeOverlay added to the capacity of some of these types.",
    labels.MIN_VALUES_RELAXED: "It was launched with fewer choices than the pool's minValues asks for.",
}


def pods_section(situation: Situation, node: Node | None, claim: NodeClaim | None) -> Section:
    planned = bought_for(claim) if claim else Counter[str]()
    present = Counter(
        pod.workload for pod in (situation.snapshot.pods_on(node) if node else ()) if pod.movable
    )
    if node is not None and situation.settings.gates.capacity_buffer:
        present.update(pod.workload for pod in situation.survey.outlook.pods_on(node) if is_virtual(pod))
    names = sorted({*planned, *present}, key=lambda name: (-planned[name], -present[name], name))
    recorded = claim is not None and PLANNED_PODS in claim.annotations
    facts = {
        "boughtFor": dict(sorted(planned.items())) if recorded else None,
        "runs": dict(sorted(present.items())),
        "replaces": list(replaced_claims(claim)) if claim else [],
    }
    notes = _origin(situation, claim, bool(planned)) if claim else []
    if node is not None and not present:
        notes.append("It runs no pods that would need another node.")
    if claim and recorded and BOUGHT_FOR not in claim.annotations:
        notes.append("An older release bought it, and recorded only the pods that were last planned onto it.")
    if HEADROOM in planned:
        notes.append(
            "Headroom is room for the next pods, kept because pods were arriving: see --max-headroom."
        )
    if not recorded:
        rows = [(name, str(present[name])) for name in names]
        return Section("What it runs", ("Workload", "Pods"), capped(rows), notes, facts)
    compared = [(name, str(planned[name]), str(present[name])) for name in names]
    return Section("What it was bought for", ("Workload", "Planned", "Now"), capped(compared), notes, facts)


def alternatives_section(situation: Situation, claim: NodeClaim) -> Section:
    """A claim lists every type that would have held its pods."""
    listed = _listed(claim, labels.INSTANCE_TYPE)
    choices = _priced(situation, claim, set(listed))
    launched = claim.labels.get(labels.INSTANCE_TYPE)
    shown = [
        each
        for position, each in enumerate(choices)
        if position < _MOST_ALTERNATIVES or each.instance_type.name == launched
    ]
    zones, capacity_types = _listed(claim, labels.ZONE), _listed(claim, labels.CAPACITY_TYPE)
    facts = {
        "types": len(listed),
        "zones": zones,
        "capacityTypes": capacity_types,
        "requests": format_resources(claim.requests),
        "cheapest": [choice_json(each) for each in shown],
    }
    if not listed:
        return Section("", facts={"considered": facts})
    places = "".join(
        f", {word} {listing(values)}" for word, values in (("as", capacity_types), ("in", zones)) if values
    )
    notes = [
        f"The claim allowed {count(len(listed), 'type')}{places}. Each is shown at its lowest price today."
    ]
    if launched and launched != listed[0] and PLANNED_PODS in claim.annotations:
        notes.append(f"The plan's first choice was {listed[0]}; the cloud launched {launched}.")
    notes += [text for key, text in _MARKS.items() if claim.annotations.get(key) == "true"]
    rows = [
        (
            each.instance_type.name,
            *(amount_text(name, each.instance_type.capacity.get(name, 0)) for name in (CPU, MEMORY)),
            each.offering.capacity_type,
            hourly(each.price),
            "launched" if each.instance_type.name == launched else "",
        )
        for each in shown
    ]
    columns = ("Type", "CPU", "Memory", "Capacity", "An hour", "")
    return Section("What else was considered", columns, rows, notes, {"considered": facts})


def _origin(situation: Situation, claim: NodeClaim, for_pods: bool) -> list[str]:
    pool, record = situation.snapshot.pools.get(claim.pool_name), replacement_of(claim)
    # A later move that sends pods to a running node lists the nodes that they come from, too.
    if (replaced := replaced_claims(claim)) and (record or BOUGHT_FOR not in claim.annotations):
        return [f"It was bought to replace {listing(replaced)}{f' ({record.reason})' if record else ''}."]
    if record is not None:
        return [f"It was bought to replace other nodes ({record.reason})."]
    if pool is not None and pool.is_static:
        return ["It was bought as one of its static pool's replicas."]
    if PLANNED_PODS not in claim.annotations:
        return [
            f"moksu did not make its claim, which names no pods. It asked for {resources_text(claim.requests)}."
        ]
    return [] if for_pods else ["It was bought for no pod, as a node for a pool's minimum count is."]


def _listed(claim: NodeClaim, key: str) -> list[str]:
    lists = (each.values for each in claim.spec.requirements if each.key == key and each.operator == "In")
    return list(next(lists, ()))


def _priced(situation: Situation, claim: NodeClaim, names: set[str]) -> list[Choice]:
    """Each type's cheapest offering that the claim allows, cheapest first."""
    wanted = [each for each in claim.spec.requirements if each.key in (labels.ZONE, labels.CAPACITY_TYPE)]
    choices = []
    for instance_type in situation.snapshot.instance_types.get(claim.pool_name, ()):
        if instance_type.name in names:
            allowed = [
                each for each in instance_type.offerings if satisfies(instance_type.node_labels(each), wanted)
            ]
            if allowed:
                choices.append(Choice(instance_type, min(allowed, key=lambda each: each.price)))
    return sorted(choices, key=lambda each: (each.price, each.instance_type.name))
