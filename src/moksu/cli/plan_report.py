"""A plan as JSON, and that JSON as tables."""

from collections import Counter
from collections.abc import Iterable, Mapping

from rich.console import Console
from rich.table import Column, Table

from moksu.api.model import Json
from moksu.api.quantity import EPHEMERAL_STORAGE, PODS, Resources, total
from moksu.catalog.types import HOURS_A_MONTH, Catalog
from moksu.cli.options import ESTIMATE_NOTE
from moksu.planning.model.admission import admitted_spec
from moksu.planning.model.buffers import is_stand_in
from moksu.planning.plan import NewNode, Plan
from moksu.planning.snapshot import Snapshot

_WIDE = 110
_MOST_ROWS = 40
_MOST_WORKLOADS = 3
_WIDEST_GAP = 1.25
_RESOURCE_NAMES = {"cpu": "CPU"}


def plan_json(plan: Plan, snapshot: Snapshot, catalog: Catalog, solve_seconds: float) -> Json:
    requested = [_requested(node, snapshot) for node in plan.new_nodes]
    allocatable = total(node.choice.instance_type.allocatable for node in plan.new_nodes)
    unschedulable: Counter[tuple[str, str]] = Counter()
    for group in plan.unschedulable:
        reason = group.advice
        unschedulable.update((pod.workload, reason) for pod in group.pods)
    on_existing = Counter(
        pod.workload
        for placed in (plan.on_nodes, plan.on_claims)
        for pods in placed.values()
        for pod in pods
        if not is_stand_in(pod)
    )
    cost = round(plan.hourly_cost, 8)
    return {
        "nodes": [_node_json(node, used) for node, used in zip(plan.new_nodes, requested, strict=True)],
        "hourlyCost": float(cost),
        "monthlyCost": round(cost * HOURS_A_MONTH, 2),
        "lowerBound": _telling_bound(plan.lower_bound, cost),
        "utilisation": _shares(total(requested), allocatable),
        "podsOnExistingNodes": dict(sorted(on_existing.items())),
        "unschedulable": [
            {"workload": workload, "count": count, "reason": reason}
            for (workload, reason), count in sorted(unschedulable.items())
        ],
        "region": catalog.region,
        "pricesAsOf": catalog.as_of,
        "pricesEstimated": catalog.estimated,
        "pricesRelative": snapshot.relative_prices,
        "solveSeconds": round(solve_seconds, 6),
    }


def _telling_bound(bound: float | None, cost: float) -> float | None:
    """A bound far below the cost shows only that it leaves out rules and whole nodes, not that money is wasted."""
    return round(min(bound, cost), 8) if bound is not None and cost <= bound * _WIDEST_GAP else None


def _node_json(node: NewNode, requested: Resources) -> Json:
    instance_type, offering = node.choice.instance_type, node.choice.offering
    return {
        "nodePool": node.pool,
        "instanceType": instance_type.name,
        "zone": offering.zone,
        "capacityType": offering.capacity_type,
        "hourlyPrice": offering.price,
        "pods": dict(sorted(Counter(pod.workload for pod in node.pods).items())),
        "utilisation": _shares(requested, instance_type.allocatable),
    }


def _requested(node: NewNode, snapshot: Snapshot) -> Resources:
    return total((node.daemon_requests, *(admitted_spec(pod, snapshot).requests for pod in node.pods)))


def _shares(requested: Resources, allocatable: Resources) -> dict[str, float]:
    """Requests over allocatable, for each resource that is asked for."""
    return {
        name: round(requested.get(name, 0) / amount, 4)
        for name, amount in sorted(allocatable.items())
        if amount and (name in requested or name in ("cpu", "memory"))
    }


def print_plan(console: Console, report: Json) -> None:
    if nodes := report["nodes"]:
        console.print(_node_table(nodes, name_workloads=console.width >= _WIDE))
        console.print()
        for line in _summary(report):
            console.print(line, soft_wrap=True)
    else:
        console.print("No nodes to launch.")
    if on_existing := sum(report["podsOnExistingNodes"].values()):
        console.print(f"Existing nodes have room for {_count(on_existing, 'waiting pod')}.")
    if unplaced := report["unschedulable"]:
        console.print(
            f"\n{_count(sum(each['count'] for each in unplaced), 'pod')} cannot be placed:", style="bold red"
        )
        for each in unplaced:
            console.print(f"  {each['workload']} ({each['count']}): {each['reason']}", soft_wrap=True)


def _node_table(nodes: list[Json], name_workloads: bool) -> Table:
    """A row a node while they are few; else a row for each kind of node, the dearest first."""
    kinds: dict[object, list[Json]] = {}
    for node in nodes:
        kind = (node["nodePool"], node["instanceType"], node["capacityType"])
        detail = (node["zone"], *node["pods"].items()) if len(nodes) <= _MOST_ROWS else ()
        kinds.setdefault((kind, detail), []).append(node)
    figures = (Column(title, justify="right", no_wrap=True) for title in ("$/HOUR", "CPU", "MEMORY"))
    names = (Column(title, overflow="fold") for title in ("POOL", "TYPE", "ZONE", "CAPACITY"))
    count, pods = Column("NODES", justify="right", no_wrap=True), Column("PODS", overflow="fold")
    table = Table(count, *names, *figures, pods, box=None, pad_edge=False)
    for same in sorted(kinds.values(), key=lambda group: -sum(node["hourlyPrice"] for node in group)):
        first, zones = same[0], {node["zone"] for node in same}
        counts = total(node["pods"] for node in same)
        table.add_row(
            str(len(same)),
            first["nodePool"],
            first["instanceType"],
            first["zone"] if len(zones) == 1 else f"{len(zones)} zones",
            first["capacityType"],
            f"{sum(node['hourlyPrice'] for node in same):,.4f}",
            *(
                f"{sum(node['utilisation'].get(name, 0) for node in same) / len(same):.0%}"
                for name in ("cpu", "memory")
            ),
            _workloads(counts) if name_workloads else f"{sum(counts.values()):,}",
        )
    return table


def _workloads(pods: Mapping[str, int]) -> str:
    if len(pods) > _MOST_WORKLOADS:
        return f"{sum(pods.values()):,} from {len(pods):,} workloads"
    return ", ".join(f"{count} {workload}" for workload, count in pods.items()) or "none"


def _summary(report: Json) -> Iterable[str]:
    nodes, cost, bound = report["nodes"], report["hourlyCost"], report["lowerBound"]
    pods = sum(sum(node["pods"].values()) for node in nodes)
    yield (
        f"Launch {_count(len(nodes), 'node')} in {report['region']} for {_count(pods, 'pod')}: "
        f"${cost:,.4f} an hour, ${report['monthlyCost']:,.2f} a month."
    )
    shares = (
        f"{_RESOURCE_NAMES.get(name, name)} {share:.0%}"
        for name, share in report["utilisation"].items()
        if name not in (PODS, EPHEMERAL_STORAGE)
    )
    yield f"Utilisation, DaemonSets included: {', '.join(shares)}."
    if bound:
        gap = cost / bound - 1
        yield f"Lower bound, with fractions of nodes: ${bound:,.4f} an hour. The plan costs {gap:.1%} more."


def print_price_note(console: Console, report: Json) -> None:
    if report["pricesEstimated"] and (report["nodes"] or "disruption" in report):
        console.print(ESTIMATE_NOTE, style="dim", soft_wrap=True)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
