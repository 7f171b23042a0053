"""What could be saved now, what blocks more, and the moves that are under way."""

from collections import Counter, defaultdict

from moksu.api.model import Model
from moksu.api.text import count
from moksu.planning.model.decisions import BLOCKING, DisruptionPlan, Move
from moksu.planning.model.records import MoveRecord, move_of, replacement_of
from moksu.planning.snapshot import Snapshot

_MOST_ROWS = 30


class Saving(Model):
    title: str
    detail: str
    hourly: float
    nodes: tuple[str, ...]
    """Cards' ids."""


class Block(Model):
    hourly: float
    reason: str


class Savings(Model):
    possible: float
    blocked: float
    moves: tuple[Saving, ...]
    blockers: tuple[Saving, ...]
    blocks: dict[str, Block]
    """By card id."""
    other_causes: tuple[tuple[str, int], ...]
    """How many nodes stay for each cause that no user could lift."""
    planned_at: float


class MoveUnderWay(Model):
    reason: str
    leaving: tuple[str, ...]
    arriving: tuple[str, ...]
    nodes: int
    """How many it takes away in all. `leaving` shrinks as they go."""
    launches: int
    pods: int
    saving: float


def savings_of(plan: DisruptionPlan, now: float) -> Savings:
    by_blocker: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name in sorted(plan.blocked_savings, key=lambda name: -plan.blocked_savings[name]):
        stay = plan.stays[name]
        by_blocker[stay.cause, stay.blocker or stay.message].append(name)
    blockers = [
        Saving(
            title=str(cause),
            detail=plan.stays[names[0]].message,
            hourly=sum(plan.blocked_savings[name] for name in names),
            nodes=tuple(names),
        )
        for (cause, _), names in by_blocker.items()
    ]
    others = Counter(str(stay.cause) for stay in plan.stays.values() if stay.cause not in BLOCKING)
    return Savings(
        possible=sum(max(0.0, move.saving) for move in plan.moves),
        blocked=sum(plan.blocked_savings.values()),
        moves=_largest([_saving(move) for move in plan.moves if move.saving > 0]),
        blockers=_largest(blockers),
        blocks={
            name: Block(hourly=hourly, reason=plan.stays[name].message)
            for name, hourly in plan.blocked_savings.items()
        },
        other_causes=tuple(others.most_common()),
        planned_at=now,
    )


def _largest(rows: list[Saving]) -> tuple[Saving, ...]:
    return tuple(sorted(rows, key=lambda row: -row.hourly)[:_MOST_ROWS])


def _saving(move: Move) -> Saving:
    nodes = count(len(move.claims), "node")
    types = Counter(node.choice.instance_type.name for node in move.new_nodes)
    new = ", ".join(f"{number} × {name}" for name, number in types.most_common())
    return Saving(
        title=f"Replace {nodes} with {new}" if new else f"Remove {nodes}",
        detail=f"{move.reason}, moving {count(len(move.pods), 'pod')}",
        hourly=move.saving,
        nodes=tuple(claim.name for claim in move.claims),
    )


def moves_under_way(snapshot: Snapshot) -> tuple[MoveUnderWay, ...]:
    records: dict[str, MoveRecord] = {}
    leaving: dict[str, list[str]] = defaultdict(list)
    arriving: dict[str, list[str]] = defaultdict(list)
    for name, claim in snapshot.claims.items():
        if record := move_of(claim):
            records[record.id] = record
            leaving[record.id].append(name)
        elif replacement := replacement_of(claim):
            arriving[replacement.move].append(name)
    return tuple(
        MoveUnderWay(
            reason=str(record.reason),
            leaving=tuple(leaving[key]),
            arriving=tuple(arriving[key]),
            nodes=record.nodes,
            launches=record.launches,
            pods=record.pods,
            saving=record.saving,
        )
        for key, record in sorted(records.items())
    )
