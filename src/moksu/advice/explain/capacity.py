"""What bounds and shapes a pool's capacity: limits, reservations, commitments, overlays and buffers."""

from collections import Counter
from dataclasses import dataclass

from moksu.advice.explain.explanation import Section
from moksu.advice.explain.situation import Situation
from moksu.advice.explain.wording import capped, hourly
from moksu.api import labels
from moksu.api.errors import InputError
from moksu.api.meta import Object
from moksu.api.nodepool import NodePool
from moksu.api.quantity import CPU, MEMORY, NODES, amount_text, parse_resources
from moksu.api.text import count, listing
from moksu.catalog.overlays import OverlayCache
from moksu.planning.inspection import CountedNode, limits_on, rules_of_pool, usable_commitments
from moksu.planning.model.buffers import buffer_key, is_virtual
from moksu.planning.model.commitments import Commitment, apply_commitments, commitments_of
from moksu.planning.model.limits import CLUSTER_LIMIT, DOLLARS, POOL_LIMIT, RESERVATION, amount_of


@dataclass(frozen=True)
class _Use:
    scope: str
    resource: str
    used: float
    limit: float | None

    def text(self, amount: float) -> str:
        return f"{amount:.4g}" if self.resource == DOLLARS else amount_text(self.resource, round(amount))


def staying_nodes(situation: Situation) -> list[CountedNode]:
    return [each for each in situation.counted_nodes if not each.leaving]


def held_back(situation: Situation, pool: NodePool) -> Counter[str]:
    """The pods that no pool can take and that this one would, but for a limit; by the limit's message."""
    found: Counter[str] = Counter()
    for group in situation.launches.unschedulable:
        for refusal in group.refusals:
            if refusal.pool == pool.name and refusal.rule in (POOL_LIMIT, CLUSTER_LIMIT):
                found[refusal.message] += len(group.pods)
    return found


def limits_section(situation: Situation, pool: NodePool) -> Section:
    own = [each for each in staying_nodes(situation) if each.pool == pool.name]
    try:
        limits = parse_resources(pool.spec.limits)
    except InputError as error:
        return Section(
            "Use against limits", notes=[f"Its limits cannot be read, so it launches nothing: {error}."]
        )
    uses = [
        _Use("pool", name, sum(amount_of(each.capacity, name) for each in own), limits.get(name))
        for name in dict.fromkeys((CPU, MEMORY, NODES, *sorted(limits)))
    ]
    notes = []
    for each in limits_on(pool.name, situation.snapshot, situation.now, situation.settings):
        if each.rule == CLUSTER_LIMIT:
            uses.append(_Use("cluster", each.resource, each.used, each.limit))
        elif each.rule == RESERVATION:
            holder = "The node group" if "/" in each.resource else "The reservation"
            notes.append(
                f"{holder} {each.resource} has room for {count(int(each.limit - each.used), 'node')}."
            )
    held = held_back(situation, pool)
    notes += [f"Holding back {count(number, 'pod')}: {message}." for message, number in held.most_common(3)]
    table = [
        (
            each.scope,
            each.resource,
            each.text(each.used),
            "none" if each.limit is None else each.text(each.limit),
            f"{each.used / each.limit:.0%}" if each.limit else "",
        )
        for each in uses
    ]
    facts = [
        {
            "scope": each.scope,
            "resource": "hourlyCost" if each.resource == DOLLARS else each.resource,
            "used": each.text(each.used),
            "limit": None if each.limit is None else each.text(each.limit),
        }
        for each in uses
    ]
    columns = ("Of", "Resource", "Used", "Limit", "Share")
    return Section(
        "Use against limits", columns, table, notes, {"limits": facts, "podsHeldBack": held.total()}
    )


def commitments_section(situation: Situation, pool: NodePool) -> Section:
    commitments = commitments_of(situation.settings.planning)
    _, left = apply_commitments(commitments, ((each.labels, each.price) for each in staying_nodes(situation)))
    usable = usable_commitments(pool.name, situation.snapshot, situation.now, situation.settings)
    rows = [
        (
            _commitment_name(each),
            _committed(each, each.amount - left[each]),
            _committed(each, each.amount),
            "yes" if each in usable else "no",
        )
        for each in commitments
    ]
    facts = [
        {
            "name": _commitment_name(each),
            "used": round(each.amount - left[each], 8),
            "declared": each.amount,
            "usable": each in usable,
        }
        for each in commitments
    ]
    columns = ("Commitment", "Used by all pools", "Declared", "This pool can use it")
    return Section("Commitments", columns, capped(rows), facts={"commitments": facts})


def _commitment_name(commitment: Commitment) -> str:
    if commitment.instance_type:
        return f"Reserved {commitment.instance_type}{f' in {commitment.zone}' if commitment.zone else ''}"
    return f"Savings Plan for {commitment.family or 'compute'}"


def _committed(commitment: Commitment, amount: float) -> str:
    return f"{amount:g}" if commitment.instance_type else f"{hourly(amount)} an hour"


def overlays_section(situation: Situation, pool: NodePool) -> Section:
    """Which types an overlay matches depends on labels alone, so the overlaid types serve to find them."""
    snapshot = situation.snapshot
    if not situation.settings.gates.node_overlay:
        return Section("", facts={"overlays": []})
    rejected = OverlayCache().apply(situation.overlays, snapshot.pools, snapshot.instance_types).rejected
    allowed = {each: None for each, _ in rules_of_pool(pool, snapshot).allowed}
    rows, facts = [], []
    for overlay in sorted(
        situation.overlays, key=lambda each: (each.spec.weight or 0, each.name), reverse=True
    ):
        changes = OverlayCache().apply([overlay], snapshot.pools, {pool.name: tuple(allowed)}).changes
        spec, rejection = overlay.spec, rejected.get(overlay.name)
        if not changes and rejection is None:
            continue
        effects = [
            *([f"price {spec.price}"] if spec.price is not None else []),
            *([f"price adjusted by {spec.price_adjustment}"] if spec.price_adjustment is not None else []),
            *(f"{name} {amount}" for name, amount in sorted(spec.capacity.items())),
        ]
        effect = f"not applied: {rejection.message}" if rejection else listing(effects)
        rows.append((overlay.name, str(spec.weight or 0), str(len(changes)), effect))
        facts.append(
            {"name": overlay.name, "types": len(changes), "applied": rejection is None, "effect": effect}
        )
    return Section(
        "Overlays", ("Overlay", "Weight", "Types", "Effect"), capped(rows), facts={"overlays": facts}
    )


def buffers_section(situation: Situation, pool: NodePool) -> Section:
    plan, snapshot = situation.launches, situation.snapshot
    kept = [
        *(pods for name, pods in plan.on_nodes.items() if _is_in(snapshot.nodes.get(name), pool)),
        *(pods for name, pods in plan.on_claims.items() if _is_in(snapshot.claims.get(name), pool)),
    ]
    warm = Counter(pod.workload for pods in kept for pod in pods if is_virtual(pod))
    new = (pod for node in plan.new_nodes if node.pool == pool.name for pod in node.pods)
    wanted = Counter(pod.workload for pod in new if is_virtual(pod))
    names = sorted({*warm, *wanted})
    counts = [(buffer_key(name), warm[name], wanted[name]) for name in names]
    facts = [{"name": name, "warm": room, "toLaunch": short} for name, room, short in counts]
    rows = [(name, str(room), str(short)) for name, room, short in counts]
    columns = ("Buffer", "Pods with room", "Pods that need a node")
    return Section("Capacity buffers", columns, capped(rows), facts={"buffers": facts})


def _is_in(member: Object | None, pool: NodePool) -> bool:
    return member is not None and member.labels.get(labels.NODE_POOL) == pool.name
