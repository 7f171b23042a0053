"""What could be saved now and after waiting, what blocks more, and the moves that are under way."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from moksu.api.model import Model
from moksu.api.nodeclaim import NodeClaim
from moksu.api.text import count
from moksu.catalog.types import HOURS_A_MONTH
from moksu.planning.model.decisions import Cause, DisruptionPlan, Move
from moksu.planning.model.records import MOVE, MoveRecord, move_of, replacement_of
from moksu.planning.projection import BlockerCost, BlockerCosts, Projection
from moksu.planning.snapshot import Snapshot

_MOST_ROWS = 30
_LEAST_HOURLY = 0.5 / HOURS_A_MONTH  # what rounds to a dollar a month


class Saving(Model):
    title: str
    detail: str
    hourly: float | None
    """None for a blocker whose cost has not been worked out."""
    nodes: tuple[str, ...]
    """Cards' ids."""


class BlockedSaving(Model):
    hourly: float | None
    """What lifting the blocker saves, on all the nodes that it keeps."""
    nodes: int
    reason: str


class Savings(Model):
    possible: float
    blocked: float
    """What lifting the dearest blocker saves. Blockers' costs overlap, so they are not added up."""
    moves: tuple[Saving, ...]
    settled: Saving | None
    """All that comes by itself, the moves above included, where waiting brings more than they do."""
    blockers: tuple[Saving, ...]
    blocks: dict[str, BlockedSaving]
    """By card id."""
    other_causes: tuple[tuple[str, int], ...]
    """How many nodes stay for each cause that blocks no saving."""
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


def savings_of(
    plan: DisruptionPlan, costs: BlockerCosts | None, snapshot: Snapshot, planned_at: float
) -> Savings:
    """The plan and the costs may be older than the snapshot. What has begun since then is no longer offered."""
    moves = [move for move in plan.moves if move.saving > 0 and _are_untouched(move.claims, snapshot)]
    possible = sum(move.saving for move in moves)
    blockers = [
        blocker
        for blocker in (costs.blockers if costs else ())
        if (blocker.hourly is None or blocker.hourly >= _LEAST_HOURLY)
        and all(name in snapshot.claims for name in blocker.claims)
    ]
    blocks = {
        name: BlockedSaving(hourly=blocker.hourly, nodes=len(blocker.claims), reason=blocker.stay.message)
        for blocker in blockers
        for name in blocker.claims
    }
    others = Counter(str(stay.cause) for name, stay in plan.stays.items() if name not in blocks)
    waits = costs and costs.settled.saving >= possible + _LEAST_HOURLY
    return Savings(
        possible=possible,
        blocked=max((blocker.hourly or 0.0 for blocker in blockers), default=0.0),
        moves=tuple(map(_saving, sorted(moves, key=lambda move: -move.saving)[:_MOST_ROWS])),
        settled=_settled(costs.settled, plan, snapshot) if costs and waits else None,
        blockers=tuple(map(_blocker, blockers[:_MOST_ROWS])),
        blocks=blocks,
        other_causes=tuple(others.most_common()),
        planned_at=planned_at,
    )


def _are_untouched(claims: Iterable[NodeClaim], snapshot: Snapshot) -> bool:
    latest = (snapshot.claims.get(claim.name) for claim in claims)
    return all(claim and not claim.deleting and MOVE not in claim.annotations for claim in latest)


def _blocker(blocker: BlockerCost) -> Saving:
    return Saving(
        title=str(blocker.cause), detail=blocker.stay.message, hourly=blocker.hourly, nodes=blocker.claims
    )


def _settled(settled: Projection, plan: DisruptionPlan, snapshot: Snapshot) -> Saving | None:
    if not settled.removed or not _are_untouched(settled.removed, snapshot):
        return None
    waits = {name: stay for name, stay in plan.stays.items() if stay.until or stay.cause is Cause.BUDGET}
    # The nodes that wait come first, so that the row opens one of them.
    names = sorted((claim.name for claim in settled.removed), key=lambda name: name not in waits)
    nodes = count(len(names), "node")
    action = f"replace {nodes} with {len(settled.launched)}" if settled.launched else f"remove {nodes}"
    wait = waits.get(names[0])
    return Saving(
        title=f"In time, {action}" + " in all" * bool(plan.moves),
        detail=f"{names[0]} waits, since {wait.message}"
        if wait
        else "Later moves lead there if the load stays as it is",
        hourly=settled.saving,
        nodes=tuple(names),
    )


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
