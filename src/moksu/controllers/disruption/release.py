"""Undoes all that only a running moksu would undo: holds, surges, and moves that have not finished."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import TypeVar

from moksu.api import resources
from moksu.api.core import DISRUPTED, Node
from moksu.api.labels import POD_TEMPLATE_HASH
from moksu.api.meta import Object
from moksu.api.model import Json, to_json
from moksu.api.nodeclaim import DISRUPTION_REASON, NodeClaim
from moksu.controllers.disruption.marks import taint_patch
from moksu.controllers.holds import end_hold
from moksu.kube.client import Client
from moksu.kube.errors import KubeError, NotFound
from moksu.kube.patches import set_annotations
from moksu.planning.model.planned_pods import REPLACES
from moksu.planning.model.records import MOVE
from moksu.planning.model.surge import undo_patch

T = TypeVar("T", bound=Object)


@dataclass(frozen=True)
class Release:
    object: str
    action: str
    error: str = ""


async def release_all(client: Client, *, dry_run: bool = False) -> AsyncIterator[Release]:
    """Only moksu's own marks go: Karpenter may be at work. One object's failure stops no other."""
    try:
        claims = [claim for claim in await client.list(resources.NODE_CLAIMS) if not claim.deleting]
    except NotFound:
        claims = []
    moving = {claim.provider_id for claim in claims if MOVE in claim.annotations}

    async def undo(
        obj: T, action: str, change: Callable[[T], Json | None], subresource: str = ""
    ) -> list[Release]:
        name = f"{type(obj).__name__}/{obj.key}"
        if not change(obj):
            return []
        try:
            if not dry_run:
                await client.update(obj, change, subresource)
        except KubeError as error:
            return [Release(name, action, str(error))]
        return [Release(name, action)]

    def untaint(node: Node) -> Json | None:
        theirs = node.has_taint(DISRUPTED) and node.provider_id not in moving
        return taint_patch(node, DISRUPTED if theirs else None)

    for pod in await client.list(resources.PODS, labels=f"!{POD_TEMPLATE_HASH}"):
        for each in await undo(pod, "undo its surge", lambda pod: None if pod.deleting else undo_patch(pod)):
            yield each
    for node in await client.list(resources.NODES):
        for each in await undo(node, "lift its hold", end_hold) + await undo(
            node, "remove its taint", untaint
        ):
            yield each
    for claim in claims:
        done = await undo(claim, "clear its DisruptionReason", _without_reason, "status")
        for each in done + await undo(claim, "take it out of its move", _without_move):
            yield each


def _without_reason(claim: NodeClaim) -> Json | None:
    if MOVE not in claim.annotations or not claim.condition(DISRUPTION_REASON):
        return None
    kept = [{"message": "", **to_json(each)} for each in claim.conditions if each.type != DISRUPTION_REASON]
    return {"status": {"conditions": kept}}


def _without_move(claim: NodeClaim) -> Json | None:
    return set_annotations(claim, {MOVE: None, REPLACES: None})
