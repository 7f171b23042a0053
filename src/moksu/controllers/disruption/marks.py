"""The marks that each phase of a move has, and the writes that put them on and take them off.

Each sequence is ordered so that whatever prefix of it a killed process leaves is rolled back.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from moksu.api.core import DISRUPTED, Node
from moksu.api.model import Json, to_json
from moksu.api.nodeclaim import DISRUPTION_REASON, NodeClaim
from moksu.api.pod import Pod
from moksu.controllers.claims import create_claim
from moksu.controllers.concurrency import run_all
from moksu.controllers.context import Context
from moksu.kube import conditions
from moksu.kube.patches import set_annotations
from moksu.planning.model import planned_pods as planned
from moksu.planning.model.buffers import is_virtual
from moksu.planning.model.decisions import Move
from moksu.planning.model.records import MOVE, REPLACEMENT, RETIRING, MoveRecord, Phase, Replacement, encode
from moksu.planning.plan import NewNode


@dataclass(frozen=True)
class Marks:
    record: bool = False
    """The claim has the `moksu.sh/move` annotation."""
    taint: bool = False
    """The node has the `karpenter.sh/disrupted` taint, and the claim the `DisruptionReason` condition."""


MARKS = {
    Phase.IDLE: Marks(),
    Phase.PLANNED: Marks(record=True),
    Phase.TAINTED: Marks(record=True, taint=True),
}


async def begin(context: Context, move: Move, record: MoveRecord) -> bool:
    """Hold `context.buying`. False if a write failed, which leaves the move to be rolled back."""
    names = ",".join(claim.name for claim in move.claims)
    return await all_succeed(
        [partial(annotate, context, claim, {MOVE: encode(record)}) for claim in move.claims]
    ) and await all_succeed([partial(_launch, context, node, record, names) for node in move.new_nodes])


async def take(context: Context, claim: NodeClaim, record: MoveRecord) -> None:
    """The taint comes first, since the pause before the last check counts from the condition."""
    if node := context.cache.node_of(claim):
        await context.client.update(node, partial(taint_patch, phase=Phase.TAINTED))
    reason = conditions.true(DISRUPTION_REASON, record.reason)
    await conditions.set_status(context.client, claim, context.clock.now(), [reason])


@dataclass(frozen=True)
class Undoing:
    """One write that takes a mark off."""

    obj: Any
    action: str
    change: Callable[[Any], Json | None]
    subresource: str = ""


def undoings(claim: NodeClaim, node: Node | None, phase: Phase = Phase.IDLE) -> list[Undoing]:
    """Lists the writes that take off the marks which the phase does not have. There is no other way to undo one."""
    marks = MARKS[phase]
    writes = []
    if not marks.record:
        writes.append(
            Undoing(claim, "take it out of its move", lambda own: set_annotations(own, {MOVE: None}))
        )
    if node is not None and (node.has_taint(RETIRING) or not marks.taint):
        writes.append(Undoing(node, "remove its taint", partial(taint_patch, phase=phase)))
    if not marks.taint:
        writes.append(Undoing(claim, "clear its DisruptionReason", _without_reason, "status"))
    return [write for write in writes if write.change(write.obj)]


async def undo(context: Context, claim: NodeClaim, phase: Phase = Phase.IDLE) -> None:
    latest = context.cache.claims.get(claim.name) or claim
    for write in undoings(latest, context.cache.node_of(latest), phase):
        await context.client.update(write.obj, write.change, write.subresource)


def taint_patch(node: Node, phase: Phase) -> Json | None:
    """Gives the node the taint of its phase. Once it is being deleted, the taint is termination's."""
    wanted = MARKS[phase].taint
    if node.deleting or (node.has_taint(DISRUPTED) == wanted and not node.has_taint(RETIRING)):
        return None
    others = [
        taint for taint in node.spec.taints if not (taint.same_as(DISRUPTED) or taint.same_as(RETIRING))
    ]
    return {"spec": {"taints": to_json([*others, DISRUPTED] if wanted else others)}}


def _without_reason(claim: NodeClaim) -> Json | None:
    if not claim.condition(DISRUPTION_REASON):
        return None
    kept = [{"message": "", **to_json(own)} for own in claim.conditions if own.type != DISRUPTION_REASON]
    return {"status": {"conditions": kept}}


async def all_succeed(writes: Sequence[Callable[[], Awaitable[object]]]) -> bool:
    results = []

    async def attempt(write: Callable[[], Awaitable[object]]) -> None:
        results.append(await write())

    await run_all(partial(attempt, write) for write in writes)
    return len(results) == len(writes)


async def annotate(context: Context, claim: NodeClaim, annotations: dict[str, str | None]) -> None:
    latest = context.cache.claims.get(claim.name) or claim
    await context.client.update(latest, lambda current: set_annotations(current, annotations))


async def _launch(context: Context, node: NewNode, record: MoveRecord, replaced: str) -> None:
    on_trial = record.reason.traits.tests_replacements and context.settings.disruption.drift_ready_timeout > 0
    pods = [pod for pod in node.pods if not is_virtual(pod)]
    pods = pods or [pod for name in replaced.split(",") for pod in pods_of(context, name)]
    unproven = sorted({pod.workload for pod in pods if pod.ready and pod.movable}) if on_trial else []
    bought = Replacement(
        move=record.id, reason=record.reason, unproven=tuple(unproven), leads_on=record.leads_on
    )
    annotations = {planned.REPLACES: replaced, REPLACEMENT: encode(bought)}
    claim = await create_claim(context, node, reason=record.reason.lower(), annotations=annotations)
    context.events.normal(claim, "DisruptionLaunching", f"Launching NodeClaim: {record.reason}")


def pods_of(context: Context, claim_name: str) -> tuple[Pod, ...]:
    claim = context.cache.claims.get(claim_name)
    node = context.cache.node_of(claim) if claim else None
    return context.cache.pods_by_node.get(node.name) if node else ()
