"""The half of `moksu plan` that is about existing nodes: as JSON, and that JSON as tables."""

from collections import Counter, defaultdict

from rich.console import Console
from rich.table import Column, Table

from moksu.api import labels
from moksu.api.exposure import running_exposure
from moksu.api.model import Json
from moksu.api.nodeclaim import NodeClaim
from moksu.api.settings import Settings
from moksu.api.text import count
from moksu.api.timestamps import format_timestamp
from moksu.catalog.types import HOURS_A_MONTH
from moksu.cli.plan_exposure import exposure_json, print_exposure
from moksu.planning.disruption.planner import plan_disruption
from moksu.planning.model.decisions import Move, Stay
from moksu.planning.projection import Projection, blocker_costs
from moksu.planning.snapshot import Snapshot

_MOST_NAMES = 3


def disruption_json(snapshot: Snapshot, now: float, settings: Settings) -> Json:
    plan = plan_disruption(snapshot, now, settings)
    costs = blocker_costs(snapshot, now, settings)
    shares = costs.shares_in(plan)
    return {
        "moves": [_move_json(move, snapshot) for move in plan.moves],
        "hourlySaving": round(plan.saving, 8),
        "monthlySaving": round(plan.saving * HOURS_A_MONTH, 2),
        "podsMoved": sum(len(move.pods) for move in plan.moves),
        "staying": [
            _stay_json(snapshot.claims[name], stay, shares.get(name, 0.0), snapshot)
            for name, stay in plan.stays.items()
        ],
        "leadsTo": _projection_json(costs.settled),
    }


def _projection_json(settled: Projection) -> Json:
    return {
        "complete": settled.complete,
        "nodesRemoved": len(settled.removed),
        "nodesLaunched": len(settled.launched),
        "podsMoved": settled.pods_moved,
        "hourlySaving": round(settled.saving, 8),
        "monthlySaving": round(settled.saving * HOURS_A_MONTH, 2),
        "exposure": exposure_json(running_exposure(settled.snapshot.pods(), settled.snapshot.nodes)),
    }


def _move_json(move: Move, snapshot: Snapshot) -> Json:
    return {
        "reason": str(move.reason),
        "remove": [_node_json(claim, snapshot) for claim in move.claims],
        "launch": [
            {
                "nodePool": node.pool,
                "instanceType": node.choice.instance_type.name,
                "zone": node.choice.offering.zone,
                "capacityType": node.choice.offering.capacity_type,
                "hourlyPrice": node.price,
            }
            for node in move.new_nodes
        ],
        "pods": dict(sorted(Counter(pod.workload for pod in move.pods).items())),
        "hourlySaving": round(move.saving, 8),
    }


def _stay_json(claim: NodeClaim, stay: Stay, blocked_saving: float, snapshot: Snapshot) -> Json:
    return _node_json(claim, snapshot) | {
        "cause": str(stay.cause),
        "message": stay.message,
        "blocker": stay.blocker or None,
        "until": format_timestamp(stay.until) if stay.until else None,
        "blockedHourlySaving": round(blocked_saving, 8),
    }


def _node_json(claim: NodeClaim, snapshot: Snapshot) -> Json:
    node = snapshot.node_of(claim)
    return {
        "node": node.name if node else None,
        "nodeClaim": claim.name,
        "nodePool": claim.pool_name,
        "instanceType": claim.labels.get(labels.INSTANCE_TYPE),
        "hourlyPrice": snapshot.price_of(claim),
    }


def print_disruption(console: Console, report: Json) -> None:
    console.print()
    moves, end = report["moves"], report["leadsTo"]
    removed, launched = (sum(len(move[part]) for move in moves) for part in ("remove", "launch"))
    if moves:
        console.print(_move_table(moves))
        console.print(f"\n{_outcome(removed, launched, report)}", soft_wrap=True)
    else:
        console.print(f"No nodes to remove or replace{' yet' if end['nodesRemoved'] else ''}.")
    if end["nodesRemoved"] > removed:
        reach = "In the end" if end["complete"] else "As far as was worked out"
        outcome = _outcome(end["nodesRemoved"], end["nodesLaunched"], end)
        console.print(
            f"{reach}, as budgets and timers allow: {outcome[0].lower()}{outcome[1:]}", soft_wrap=True
        )
    if end["nodesRemoved"]:
        print_exposure(console, end["exposure"], "After that")
    if staying := report["staying"]:
        console.print()
        console.print(_stay_table(staying))


def _outcome(removed: int, launched: int, figures: Json) -> str:
    nodes, saving = count(removed, "node"), figures["hourlySaving"]
    action = f"Replace {nodes} with {launched:,}" if launched else f"Remove {nodes}"
    effect = f"${abs(saving):,.4f} an hour, ${abs(figures['monthlySaving']):,.2f} a month"
    return f"{action}, moving {count(figures['podsMoved'], 'pod')}: {'saves' if saving >= 0 else 'adds'} {effect}."


def _move_table(moves: list[Json]) -> Table:
    names = (Column(title, overflow="fold") for title in ("REASON", "REMOVE", "LAUNCH"))
    figures = (Column(title, justify="right", no_wrap=True) for title in ("PODS MOVED", "SAVES $/HOUR"))
    table = Table(*names, *figures, box=None, pad_edge=False)
    for move in moves:
        launched = Counter(f"{node['instanceType']} ({node['capacityType']})" for node in move["launch"])
        table.add_row(
            move["reason"],
            "\n".join(f"{_name(node)} ({node['instanceType']})" for node in move["remove"]),
            "\n".join(f"{number} × {kind}" for kind, number in launched.items()) or "nothing",
            str(sum(move["pods"].values())),
            f"{move['hourlySaving']:,.4f}",
        )
    return table


def _stay_table(staying: list[Json]) -> Table:
    """Nodes that stay for the same reason share a row. What blocks the most money comes first."""
    by_message: dict[str, list[Json]] = defaultdict(list)
    for node in staying:
        by_message[node["message"]].append(node)
    blocked = {
        message: sum(node["blockedHourlySaving"] for node in nodes) for message, nodes in by_message.items()
    }
    names = (Column(title, overflow="fold") for title in ("STAYS", "BECAUSE"))
    table = Table(*names, Column("BLOCKS $/HOUR", justify="right", no_wrap=True), box=None, pad_edge=False)
    for message, nodes in sorted(by_message.items(), key=lambda row: -blocked[row[0]]):
        more = [f"and {len(nodes) - _MOST_NAMES} more"] if len(nodes) > _MOST_NAMES else []
        listed = "\n".join([*map(_name, nodes[:_MOST_NAMES]), *more])
        table.add_row(listed, message, f"~{blocked[message]:,.4f}" if blocked[message] else "")
    return table


def _name(node: Json) -> str:
    return str(node["node"] or node["nodeClaim"])
