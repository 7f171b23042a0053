"""Brings taints and reservations in line with the moves in progress, whoever left them otherwise."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from functools import partial

from moksu.api.core import DISRUPTED, Node
from moksu.api.meta import Object
from moksu.api.nodeclaim import DISRUPTION_REASON, NodeClaim
from moksu.api.quantity import fits, total
from moksu.controllers.context import Context
from moksu.controllers.disruption import marks
from moksu.planning.disruption.steps import Ongoing
from moksu.planning.model.budgets import is_tainted
from moksu.planning.model.decisions import Reason
from moksu.planning.model.planned_pods import REPLACES, is_held, replaced_claims
from moksu.planning.model.records import MOVE, RETIRING, move_of
from moksu.planning.snapshot import Snapshot

Chore = Callable[[], Awaitable[object]]

# Room is not kept for the pods of a drain that takes longer than this.
_DRAIN_SECONDS = 1200.0
_MAX_FENCED = 200


def has_marks(obj: Object) -> bool:
    if isinstance(obj, Node):
        return obj.has_taint(RETIRING) or obj.has_taint(DISRUPTED)
    return MOVE in obj.annotations or REPLACES in obj.annotations or obj.is_true(DISRUPTION_REASON)


def tidy(
    context: Context,
    snapshot: Snapshot,
    moves: Sequence[Ongoing],
    starting: Collection[str],
    drifted: Collection[str],
) -> list[Chore]:
    """`starting` names the moves whose marks are still being written."""
    now, chores = context.clock.now(), list[Chore]()
    fenced = set(_fenced(snapshot, moves, drifted, now))
    for claim in snapshot.claims.values():
        node, record = snapshot.node_of(claim), move_of(claim)
        if claim.deleting or (node is not None and node.deleting) or (record and record.id in starting):
            continue
        if record is None and (MOVE in claim.annotations or is_tainted(claim, node)):
            chores.append(partial(marks.release, context, claim))
        elif node is not None and not is_tainted(claim, node):
            wanted = record is not None or claim.name in fenced
            if wanted != node.has_taint(RETIRING):
                chores.append(partial(marks.set_taint, context, node, RETIRING if wanted else None))
        if replaced := replaced_claims(claim):
            coming = tuple(name for name in replaced if _sends_pods(snapshot.claims.get(name), now))
            abandoned = any(name in snapshot.claims and name not in coming for name in replaced)
            if abandoned or not (coming or (node is not None and is_held(node))):
                chores.append(partial(marks.annotate, context, claim, {REPLACES: ",".join(coming) or None}))
    return chores


def _sends_pods(claim: NodeClaim | None, now: float) -> bool:
    if claim is None:
        return False
    return move_of(claim) is not None if claim.deleted_at is None else now < claim.deleted_at + _DRAIN_SECONDS


def _fenced(
    snapshot: Snapshot, moves: Sequence[Ongoing], drifted: Collection[str], now: float
) -> Iterator[str]:
    """Drifted nodes with room, where kube-scheduler would put the pods of one that is being replaced."""
    leaving = [
        claim
        for move in moves
        if move.record.reason is Reason.DRIFTED and move.replacements_ready and move.record.pods
        for claim in move.claims
        if _sends_pods(claim, now)
    ]
    pools = {claim.pool_name for claim in leaving}
    claims = (snapshot.claims.get(name) for name in sorted(drifted) if pools)
    nodes = [
        (claim, node)
        for claim in claims
        if claim and claim.pool_name in pools and (node := snapshot.node_of(claim))
    ]
    going = filter(None, map(snapshot.node_of, leaving))
    sizes = {
        pod.spec.digest: pod.requests for node in going for pod in snapshot.pods_on(node) if not pod.is_daemon
    }
    # A fence stays up until the move is over, since evicted pods are recreated a moment later.
    fenced = [claim.name for claim, node in nodes if node.has_taint(RETIRING)]
    yield from fenced
    for claim, node in nodes[:_MAX_FENCED]:
        used, allocatable = total(pod.requests for pod in snapshot.pods_on(node)), node.allocatable
        room = {name: amount - used.get(name, 0) for name, amount in allocatable.items()}
        if not is_held(node) and any(fits(size, room) for size in sizes.values()):
            yield claim.name
