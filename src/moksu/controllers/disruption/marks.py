"""The writes by which a move begins, takes a node, and lets one go again.

Each sequence is ordered so that whatever prefix of it a killed process leaves is rolled back.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from moksu.api.core import DISRUPTED, Node, Taint
from moksu.api.model import Json, to_json
from moksu.api.nodeclaim import DISRUPTION_REASON, NodeClaim
from moksu.api.pod import Pod
from moksu.controllers.claims import create_claim
from moksu.controllers.concurrency import run_all
from moksu.controllers.context import Context
from moksu.controllers.holds import start_hold
from moksu.kube import conditions
from moksu.kube.patches import set_annotations
from moksu.planning.model import planned_pods as planned
from moksu.planning.model.decisions import Move, Reason
from moksu.planning.model.records import MOVE, REPLACEMENT, RETIRING, MoveRecord, Replacement, encode
from moksu.planning.plan import NewNode


async def begin(context: Context, move: Move, record: MoveRecord) -> bool:
    """Hold `context.buying`. False if a write failed, which leaves the move to be rolled back."""
    names = ",".join(claim.name for claim in move.claims)
    return (
        await all_succeed(
            [partial(annotate, context, claim, {MOVE: encode(record)}) for claim in move.claims]
        )
        and await all_succeed(
            [partial(_reserve, context, name, pods, names) for name, pods in move.on_nodes.items()]
        )
        and await all_succeed([partial(_launch, context, node, record, names) for node in move.new_nodes])
    )


async def all_succeed(writes: Sequence[Callable[[], Awaitable[object]]]) -> bool:
    results = []

    async def attempt(write: Callable[[], Awaitable[object]]) -> None:
        results.append(await write())

    await run_all(partial(attempt, write) for write in writes)
    return len(results) == len(writes)


async def annotate(context: Context, claim: NodeClaim, annotations: dict[str, str | None]) -> None:
    latest = context.cache.claims.get(claim.name) or claim
    await context.client.update(latest, lambda current: set_annotations(current, annotations))


async def take(context: Context, claim: NodeClaim, record: MoveRecord) -> None:
    """The taint comes first, since the pause before the last check counts from the condition."""
    if node := context.cache.node_of(claim):
        await set_taint(context, node, DISRUPTED)
    reason = conditions.true(DISRUPTION_REASON, record.reason)
    await conditions.set_status(context.client, claim, context.clock.now(), [reason])


async def release(context: Context, claim: NodeClaim) -> None:
    """Undoes all that a move has written on a claim and its node."""
    await annotate(context, claim, {MOVE: None})
    if node := context.cache.node_of(claim):
        await set_taint(context, node, None)
    latest = context.cache.claims.get(claim.name) or claim
    await conditions.set_status(context.client, latest, context.clock.now(), remove=[DISRUPTION_REASON])


async def set_taint(context: Context, node: Node, taint: Taint | None) -> None:
    await context.client.update(node, lambda current: taint_patch(current, taint))


def taint_patch(node: Node, taint: Taint | None) -> Json | None:
    """Leaves the node with this one of disruption's two taints, or neither. Termination's taint stays."""
    present = [each for each in (DISRUPTED, RETIRING) if node.has_taint(each)]
    if node.deleting or present == ([taint] if taint else []):
        return None
    others = [each for each in node.spec.taints if not (each.same_as(DISRUPTED) or each.same_as(RETIRING))]
    return {"spec": {"taints": to_json([*others, taint] if taint else others)}}


async def _reserve(context: Context, node_name: str, pods: Sequence[Pod], replaced: str) -> None:
    """Holds an existing node, so that its spare room goes to the planned pods."""
    node = context.cache.nodes.get(node_name)
    claim = context.cache.claim_of(node) if node else None
    if node is None or claim is None:
        return
    present = [pod for pod in context.cache.pods_by_node.get(node_name) if pod.active and pod.movable]
    totals = planned.encode_planned(planned.count_classes([*present, *pods]))
    await annotate(context, claim, {planned.REPLACES: replaced, planned.PLANNED_PODS: totals})
    if context.settings.planning.bind_pods:
        until = context.clock.now() + context.settings.core.hold_duration
        await context.client.update(node, lambda current: start_hold(current, until))


async def _launch(context: Context, node: NewNode, record: MoveRecord, replaced: str) -> None:
    on_trial = record.reason is Reason.DRIFTED and context.settings.disruption.drift_ready_timeout > 0
    pods = node.pods or [pod for name in replaced.split(",") for pod in pods_of(context, name)]
    unproven = sorted({pod.workload for pod in pods if pod.ready and pod.movable}) if on_trial else []
    bought = Replacement(move=record.id, reason=record.reason, unproven=tuple(unproven))
    annotations = {planned.REPLACES: replaced, REPLACEMENT: encode(bought)}
    claim = await create_claim(context, node, reason=record.reason.lower(), annotations=annotations)
    context.events.normal(claim, "DisruptionLaunching", f"Launching NodeClaim: {record.reason}")


def pods_of(context: Context, claim_name: str) -> tuple[Pod, ...]:
    claim = context.cache.claims.get(claim_name)
    node = context.cache.node_of(claim) if claim else None
    return context.cache.pods_by_node.get(node.name) if node else ()
