"""Brings taints and reservations in line with the moves in progress, whoever left them otherwise."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial

from moksu.api.core import DISRUPTED, Node
from moksu.api.meta import Object
from moksu.api.nodeclaim import DISRUPTION_REASON, NodeClaim
from moksu.controllers.context import Context
from moksu.controllers.disruption import marks
from moksu.planning.model.planned_pods import REPLACES, replaced_claims
from moksu.planning.model.records import BACK_OFF, MOVE, RETIRING, move_of, phase_of
from moksu.planning.snapshot import Snapshot

Chore = Callable[[], Awaitable[object]]

# Room is not kept for the pods of a drain that takes longer than this.
_DRAIN_SECONDS = 1200.0


def has_marks(obj: Object) -> bool:
    if isinstance(obj, Node):
        return obj.has_taint(RETIRING) or obj.has_taint(DISRUPTED)
    return MOVE in obj.annotations or REPLACES in obj.annotations or obj.is_true(DISRUPTION_REASON)


def tidy(
    context: Context, snapshot: Snapshot, starting: Collection[str], forgiven: Collection[str]
) -> list[Chore]:
    """`starting` names the moves whose marks are still being written, and `forgiven` the claims whose back-off ends."""
    now, chores = context.clock.now(), list[Chore]()
    for claim in snapshot.claims.values():
        node, record = snapshot.node_of(claim), move_of(claim)
        if claim.deleting or (node is not None and node.deleting) or (record and record.id in starting):
            continue
        phase = phase_of(claim, node)
        if (has_marks(claim) or (node and has_marks(node))) and marks.undoings(claim, node, phase):
            chores.append(partial(marks.undo, context, claim, phase))
        if claim.name in forgiven and BACK_OFF in claim.annotations:
            chores.append(partial(marks.annotate, context, claim, {BACK_OFF: None}))
        if replaced := replaced_claims(claim):
            coming = tuple(name for name in replaced if _sends_pods(snapshot.claims.get(name), now))
            if not coming or any(name in snapshot.claims and name not in coming for name in replaced):
                chores.append(partial(marks.annotate, context, claim, {REPLACES: ",".join(coming) or None}))
    return chores


def _sends_pods(claim: NodeClaim | None, now: float) -> bool:
    if claim is None:
        return False
    return move_of(claim) is not None if claim.deleted_at is None else now < claim.deleted_at + _DRAIN_SECONDS
