"""Disruption as the cluster remembers it, so that a restart carries on where the last process stopped.

A damaged record reads as absent, which rolls its move back.
"""

from contextlib import suppress
from enum import Enum, auto
from typing import TypeVar

import msgspec

from moksu.api.annotations import declare
from moksu.api.core import DISRUPTED, NO_SCHEDULE, PREFER_NO_SCHEDULE, Node, Taint
from moksu.api.meta import Object
from moksu.api.model import Model
from moksu.api.nodeclaim import DISRUPTION_REASON, NodeClaim
from moksu.api.nodepool import NodePool
from moksu.planning.model.decisions import Reason
from moksu.planning.snapshot import Snapshot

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

BACK_OFF = declare(
    "moksu.sh/back-off",
    "NodeClaim",
    "The node's last move was rolled back: until when it is left alone, and for how long, as JSON.",
    set_by_moksu=True,
)
SURCHARGES = declare(
    "moksu.sh/surcharges",
    "NodePool",
    "Savings that moves promised and did not bring, which the pool's next plans must save besides, as JSON.",
    set_by_moksu=True,
)

UNWANTED = Taint(key="moksu.sh/scale-down-candidate", effect=PREFER_NO_SCHEDULE)
"""Steers new pods away from a node that is to go, without keeping any pod waiting."""
RETIRING = Taint(key="moksu.sh/retiring", effect=NO_SCHEDULE)
"""Only earlier releases set this taint. It is removed wherever it is found."""

_FIRST_PAUSE_SECONDS = 30.0
LONGEST_PAUSE_SECONDS = 3600.0
# A surcharge lasts this long, and beyond that for as long as the number of pods is the same.
_SURCHARGE_SECONDS = 3600.0

DRIFT_PAUSED = "DriftPaused"
SETTINGS_VALID = "DisruptionSettingsValid"


class Phase(Enum):
    """Where a node stands in a move. Once its claim is deleted, termination takes over and nothing is undone."""

    IDLE = auto()
    PLANNED = auto()
    """Its move is recorded, and it waits for a turn of the budget or of a PDB."""
    TAINTED = auto()
    """It takes no more pods, and is deleted once the replacements are ready."""


def phase_of(claim: NodeClaim, node: Node | None) -> Phase:
    """Marks without a readable record are what a killed process left behind."""
    if move_of(claim) is None:
        return Phase.IDLE
    return Phase.TAINTED if is_tainted(claim, node) else Phase.PLANNED


def is_tainted(claim: NodeClaim, node: Node | None) -> bool:
    return claim.is_true(DISRUPTION_REASON) or (node is not None and node.has_taint(DISRUPTED))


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
    leads_on: bool = False


class Replacement(Model):
    move: str
    reason: Reason
    unproven: tuple[str, ...] = ()
    """Workloads that were Ready on the drifted nodes. Emptied once they are Ready here."""
    leads_on: bool = False
    """The node was bought for the pods of later moves too."""


class Pause(Model):
    until: float
    seconds: float


class Surcharge(Model):
    hourly: float
    cluster_pods: int
    since: float


def next_pause(last: Pause | None, now: float) -> Pause:
    """Each failure doubles the pause. Whatever has long been left alone starts afresh."""
    seconds = _FIRST_PAUSE_SECONDS
    if last is not None and now < last.until + LONGEST_PAUSE_SECONDS:
        seconds = min(2 * last.seconds, LONGEST_PAUSE_SECONDS)
    return Pause(until=now + seconds, seconds=seconds)


def surcharges_of(pool: NodePool, snapshot: Snapshot, now: float) -> list[Surcharge]:
    stated = read(pool, SURCHARGES, list[Surcharge]) or []
    pods = movable_pods(snapshot) if stated else 0
    return [entry for entry in stated if now < entry.since + _SURCHARGE_SECONDS or entry.cluster_pods == pods]


def movable_pods(snapshot: Snapshot) -> int:
    return sum(pod.movable for pod in snapshot.pods())


def encode(record: Model | list[Surcharge]) -> str:
    return msgspec.json.encode(record).decode()


def move_of(claim: NodeClaim) -> MoveRecord | None:
    return read(claim, MOVE, MoveRecord)


def replacement_of(claim: NodeClaim) -> Replacement | None:
    return read(claim, REPLACEMENT, Replacement)


def is_unused_replacement(claim: NodeClaim) -> bool:
    """A move bought the node, and no pod has ever run on it, so giving it back disrupts nothing."""
    return REPLACEMENT in claim.annotations and claim.status.last_pod_event_time is None


def read(obj: Object, key: str, type: type[T]) -> T | None:
    if text := obj.metadata.annotations.get(key):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text, type=type)
    return None
