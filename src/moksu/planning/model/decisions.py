"""What disruption decides: the moves to make, and a reason for each node that stays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from moksu.api.nodeclaim import NodeClaim
from moksu.api.pod import Pod
from moksu.api.text import count
from moksu.planning.plan import NewNode


class Reason(StrEnum):
    EMPTY = "Empty"
    UNDERUTILIZED = "Underutilized"
    DRIFTED = "Drifted"
    EXPIRED = "Expired"
    RETURNING = "Returning"
    """Pods go back to spot, or to a pool of higher weight."""

    @property
    def traits(self) -> "Traits":
        return _TRAITS[self]

    @property
    def budgeted_as(self) -> "Reason":
        return self.traits.budgeted_as


@dataclass(frozen=True)
class Traits:
    """How the moves of one reason differ from the others."""

    budgeted_as: Reason
    """Budgets know only three reasons."""
    necessary: bool = False
    """The node has to go whatever that costs, so a termination grace period overrides what protects its pods."""
    must_save: bool = False
    """The move is pointless if its replacements turn out to cost as much."""
    tests_replacements: bool = False
    """The new nodes differ from the old, so their failure pauses the pool."""


_TRAITS = {
    Reason.EMPTY: Traits(Reason.EMPTY),
    Reason.UNDERUTILIZED: Traits(Reason.UNDERUTILIZED, must_save=True),
    Reason.RETURNING: Traits(Reason.UNDERUTILIZED),
    Reason.DRIFTED: Traits(Reason.DRIFTED, necessary=True, tests_replacements=True),
    Reason.EXPIRED: Traits(Reason.DRIFTED, necessary=True),
}


BUDGET_REASONS = (Reason.EMPTY, Reason.UNDERUTILIZED, Reason.DRIFTED)


class Cause(StrEnum):
    """Why a node stays. The values are public: they appear in JSON and as a metric's label."""

    NO_POOL = "no-pool"
    STARTING = "starting"
    LEAVING = "leaving"
    EXPECTING_PODS = "expecting-pods"
    NODE_ANNOTATION = "node-annotation"
    POD_ANNOTATION = "pod-annotation"
    PDB = "pdb"
    INVALID_SETTINGS = "invalid-settings"
    BUDGET = "budget"
    DRIFT_PAUSED = "drift-paused"
    BACKING_OFF = "backing-off"
    POLICY = "policy"
    CONSOLIDATE_AFTER = "consolidate-after"
    MIN_NODES = "min-nodes"
    COMMITTED = "committed"
    UNKNOWN_PRICE = "unknown-price"
    FRESH_REPLACEMENT = "fresh-replacement"
    GENTLER_PLAN = "gentler-plan"
    SCALING_UP = "scaling-up"
    NO_ROOM = "no-room"
    SPOT_TO_SPOT = "spot-to-spot"
    SAVING_TOO_SMALL = "saving-too-small"
    NO_CHEAPER_FLEET = "no-cheaper-fleet"
    NOT_SEARCHED = "not-searched"


BLOCKING = frozenset(
    {
        Cause.NODE_ANNOTATION,
        Cause.POD_ANNOTATION,
        Cause.PDB,
        Cause.INVALID_SETTINGS,
        Cause.BUDGET,
        Cause.DRIFT_PAUSED,
        Cause.POLICY,
        Cause.MIN_NODES,
        Cause.SPOT_TO_SPOT,
    }
)
"""The causes that a user could lift."""


@dataclass(frozen=True)
class Stay:
    cause: Cause
    message: str
    blocker: str = ""
    """The object responsible, as `Kind/namespace/name` or `Kind/name`."""
    until: float | None = None
    """When this cause ends by itself, if that is known."""
    passing: bool = False
    """The cause should end within minutes, as when a PDB waits for a pod to become Ready."""


@dataclass(frozen=True, kw_only=True)
class Move:
    """Nodes that go together, and where their pods go. It fits the budgets, and is safe to stop after."""

    reason: Reason
    claims: tuple[NodeClaim, ...]
    pods: tuple[Pod, ...] = ()
    """The pods that restart elsewhere."""
    new_nodes: tuple[NewNode, ...] = ()
    on_nodes: Mapping[str, tuple[Pod, ...]] = field(default_factory=dict)
    """The pods that go to existing nodes, by node name."""
    saving: float = 0.0
    """The saving in dollars an hour. Drift and expiry may cost money."""
    leads_on: bool = False
    """The new nodes have room for the pods of later moves, which bring the saving."""
    forced: bool = False
    """Expiry that no budget or annotation holds back."""

    @property
    def summary(self) -> str:
        nodes = count(len(self.claims), "node")
        action = f"replace {nodes} with {len(self.new_nodes)}" if self.new_nodes else f"remove {nodes}"
        effect = f"saving {dollars(self.saving)}" if self.saving >= 0 else f"adding {dollars(-self.saving)}"
        return f"{action}, moving {count(len(self.pods), 'pod')} and {effect}"


@dataclass(frozen=True, kw_only=True)
class DisruptionPlan:
    moves: tuple[Move, ...] = ()
    stays: Mapping[str, Stay] = field(default_factory=dict)
    """Why each claim stays. After a full search, every claim is here or in a move."""
    blocked_savings: Mapping[str, float] = field(default_factory=dict)
    """By claim name: estimated dollars an hour that lifting the node's cause could save."""
    lower_bounds: Mapping[str, float] = field(default_factory=dict)
    """The dollars an hour that no set of a pool's types could undercut for its pods, by pool."""
    eligible: Mapping[Reason, int] = field(default_factory=dict)
    """The nodes that only a budget, or the lack of anything cheaper, keeps."""
    unwanted: frozenset[str] = frozenset()
    """The claims that are to go sooner or later, so that pods should be steered away from them."""
    next_look: float = math.inf
    """When time alone may next let an empty, drifted or expired node go."""
    next_search: float = math.inf
    """When time alone may next change what a search finds, `consolidateAfter` aside."""

    @property
    def saving(self) -> float:
        return sum(move.saving for move in self.moves)


def dollars(hourly: float) -> str:
    return f"${hourly:,.3f}/h"
