"""What the disruption controllers know that the cluster does not show, or does not show yet.

Losing it in a restart is safe: at worst something is tried again sooner.
"""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from moksu.api.nodeclaim import NodeClaim
from moksu.planning.model.drift import Drift
from moksu.planning.model.records import BACK_OFF


@dataclass
class Observations:
    pod_events: dict[str, float] = field(default_factory=dict)
    """By node name, when a pod last came or went. The claim's status follows a little later."""
    drifts: dict[str, Drift] = field(default_factory=dict)
    """By claim name. A dry run writes no Drifted condition."""
    forgiven: set[str] = field(default_factory=set)
    """The claims whose back-off is to be taken off."""
    on_forgiving: Callable[[], None] = lambda: None
    rollout_failures: dict[str, str | None] = field(default_factory=dict)
    """By pool: why its last replacement for a drifted node never joined, or None once one has."""
    starting: set[str] = field(default_factory=set)
    """Moves whose records are still being written."""
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set it when a decision may now come out differently."""

    def rollout_failed(self, pool_names: Collection[str], message: str) -> None:
        self.rollout_failures.update(dict.fromkeys(pool_names, message))
        self.changed.set()

    def retry_now(self, claims: Collection[NodeClaim]) -> None:
        """Their pool or its class has changed, which may have mended what made their moves fail."""
        self.forgiven.update(claim.name for claim in claims if BACK_OFF in claim.annotations)
        self.on_forgiving()
        self.changed.set()

    def rollout_went_on(self, pool_names: Collection[str]) -> None:
        self.rollout_failures.update(dict.fromkeys(pool_names))
        self.changed.set()
