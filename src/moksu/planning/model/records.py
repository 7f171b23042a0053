"""Disruption as the cluster remembers it, so that a restart carries on where the last process stopped.

A damaged record reads as absent, which rolls its move back.
"""

from contextlib import suppress
from typing import TypeVar

import msgspec

from moksu.api.annotations import declare
from moksu.api.core import NO_SCHEDULE, Taint
from moksu.api.meta import Object
from moksu.api.model import Model
from moksu.api.nodeclaim import NodeClaim
from moksu.planning.model.decisions import Reason

T = TypeVar("T")

MOVE = declare(
    "moksu.sh/move",
    "NodeClaim",
    "The node is being removed or replaced: why, since when, and the saving of the whole move, as JSON.",
    set_by_moksu=True,
)
REPLACEMENT = declare(
    "moksu.sh/replacement",
    "NodeClaim",
    "The move that bought this node, and the workloads that are still to become Ready on it, as JSON.",
    set_by_moksu=True,
)
RECENT_DISRUPTIONS = declare(
    "moksu.sh/recent-disruptions",
    "NodePool",
    "When the nodes that count against `moksu.sh/nodes-per-hour` were disrupted.",
    set_by_moksu=True,
)

RETIRING = Taint(key="moksu.sh/retiring", effect=NO_SCHEDULE)
"""Keeps evicted pods off a node whose own turn is coming, so that no pod restarts twice."""

DRIFT_PAUSED = "DriftPaused"
SETTINGS_VALID = "DisruptionSettingsValid"


class MoveRecord(Model):
    id: str
    reason: Reason
    started: float
    nodes: int
    """How many nodes the move takes away."""
    launches: int
    pods: int = 0
    saving: float = 0.0
    forced: bool = False


class Replacement(Model):
    move: str
    reason: Reason
    unproven: tuple[str, ...] = ()
    """Workloads that were Ready on the drifted nodes. Emptied once they are Ready here."""


def encode(record: Model) -> str:
    return msgspec.json.encode(record).decode()


def move_of(claim: NodeClaim) -> MoveRecord | None:
    return read(claim, MOVE, MoveRecord)


def replacement_of(claim: NodeClaim) -> Replacement | None:
    return read(claim, REPLACEMENT, Replacement)


def read(obj: Object, key: str, type: type[T]) -> T | None:
    if text := obj.metadata.annotations.get(key):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text, type=type)
    return None
