"""Undoes all that only a running moksu would undo: holds, surges, nudges, and moves that have not finished."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from moksu.api import resources
from moksu.api.core import DISRUPTED
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.controllers.disruption.marks import taint_patch, undoings
from moksu.controllers.disruption.nudging import soft_taint_patch
from moksu.controllers.holds import end_hold
from moksu.kube.client import Client
from moksu.kube.errors import KubeError, NotFound
from moksu.kube.patches import set_annotations
from moksu.planning.model.deletion_costs import cost_patch
from moksu.planning.model.planned_pods import REPLACES
from moksu.planning.model.records import MOVE, Phase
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

    for pod in await client.list(resources.PODS):
        done = await undo(pod, "undo its surge", lambda pod: None if pod.deleting else undo_patch(pod))
        for release in done + await undo(pod, "remove its pod-deletion-cost", partial(cost_patch, low=False)):
            yield release
    nodes = await client.list(resources.NODES)
    for node in nodes:
        # Karpenter's own `disrupted` taint stays.
        phase = Phase.TAINTED if node.has_taint(DISRUPTED) else Phase.IDLE
        done = await undo(node, "lift its hold", end_hold)
        done += await undo(node, "remove its taint", partial(taint_patch, phase=phase))
        done += await undo(
            node, "remove its PreferNoSchedule taint", partial(soft_taint_patch, unwanted=False)
        )
        for release in done:
            yield release
    by_provider_id = {node.provider_id: node for node in nodes if node.provider_id}
    for claim in claims:
        writes = undoings(claim, by_provider_id.get(claim.provider_id)) if MOVE in claim.annotations else []
        # The record goes last here, so that a second run still knows that the other marks are moksu's.
        done = [
            release
            for write in reversed(writes)
            for release in await undo(write.obj, write.action, write.change, write.subresource)
        ]
        done += await undo(
            claim, "take it out of its move", lambda own: set_annotations(own, {REPLACES: None})
        )
        for release in done:
            yield release
