"""What the disruption controllers know that the cluster does not show, or does not show yet.

Losing it in a restart is safe: at worst something is tried again sooner.
"""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from moksu.api.nodeclaim import NodeClaim
from moksu.planning.model.drift import Drift

_FIRST_PAUSE_SECONDS = 30.0
_LONGEST_PAUSE_SECONDS = 3600.0


class Backoff:
    """Each failure of a key doubles its pause. A key that has long been left alone starts afresh."""

    def __init__(self) -> None:
        self._pauses: dict[str, tuple[float, float]] = {}

    def fail(self, keys: Iterable[str], now: float) -> None:
        self._pauses = {
            key: (until, pause)
            for key, (until, pause) in self._pauses.items()
            if now < until + _LONGEST_PAUSE_SECONDS
        }
        for key in keys:
            pause = (
                min(2 * self._pauses[key][1], _LONGEST_PAUSE_SECONDS)
                if key in self._pauses
                else _FIRST_PAUSE_SECONDS
            )
            self._pauses[key] = (now + pause, pause)

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._pauses.pop(key, None)

    def paused(self, now: float) -> dict[str, float]:
        """By key, when each running pause ends."""
        return {key: until for key, (until, _) in self._pauses.items() if now < until}


@dataclass
class Observations:
    pod_events: dict[str, float] = field(default_factory=dict)
    """By node name, when a pod last came or went. The claim's status follows a little later."""
    drifts: dict[str, Drift] = field(default_factory=dict)
    """By claim name. A dry run writes no Drifted condition."""
    failed_claims: Backoff = field(default_factory=Backoff)
    """Claims whose last move was rolled back."""
    failed_pools: Backoff = field(default_factory=Backoff)
    rollout_failures: dict[str, str | None] = field(default_factory=dict)
    """By pool: why its last replacement for a drifted node never joined, or None once one has."""
    starting: set[str] = field(default_factory=set)
    """Moves whose records are still being written."""
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set it when a decision may now come out differently."""

    def rollout_failed(self, pool_names: Collection[str], message: str, now: float) -> None:
        self.failed_pools.fail(pool_names, now)
        self.rollout_failures.update(dict.fromkeys(pool_names, message))
        self.changed.set()

    def retry_now(self, claims: Collection[NodeClaim]) -> None:
        """Their pool or its class has changed, which may have mended what made their moves fail."""
        self.failed_claims.forget(claim.name for claim in claims)
        self.failed_pools.forget(claim.pool_name for claim in claims)
        self.changed.set()

    def rollout_went_on(self, pool_names: Collection[str]) -> None:
        self.failed_pools.forget(pool_names)
        self.rollout_failures.update(dict.fromkeys(pool_names))
        self.changed.set()
