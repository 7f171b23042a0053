"""Whether a pool's drift is going well, judged by the pods on its new nodes."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from moksu.api.nodeclaim import NodeClaim
from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.planning.model.planned_pods import replaced_claims
from moksu.planning.model.records import REPLACEMENT, replacement_of
from moksu.planning.snapshot import Snapshot

PODS_NOT_READY = "PodsNotReady"
REPLACEMENTS_FAILING = "ReplacementsFailing"

# A pod without a readiness probe is Ready for a moment between crashes.
_STEADY_SECONDS = 60.0


class TrialOutcome(Enum):
    OPEN = auto()
    """Its pods have not come yet, or have only just become Ready."""
    WAITING = auto()
    FAILED = auto()
    PASSED = auto()


@dataclass(frozen=True)
class Trial:
    """A drifted node's replacement, until the pods that were Ready before are Ready on it."""

    claim: NodeClaim
    outcome: TrialOutcome
    pod: Pod | None = None
    """A pod that is not Ready."""
    changes_at: float = math.inf


def trials_of(
    snapshot: Snapshot, drifted: Collection[str], now: float, settings: Settings
) -> Iterator[Trial]:
    """A replacement that has itself drifted says nothing about the pool as it is now."""
    for name, claim in snapshot.claims.items():
        if REPLACEMENT in claim.annotations and name not in drifted and not claim.deleting:
            record = replacement_of(claim)
            if record is not None and record.unproven:
                yield _trial(claim, record.unproven, snapshot, now, settings.disruption.drift_ready_timeout)


def _trial(
    claim: NodeClaim, workloads: Collection[str], snapshot: Snapshot, now: float, timeout: float
) -> Trial:
    node = snapshot.node_of(claim)
    pods = [
        pod for pod in (snapshot.pods_on(node) if node else ()) if pod.active and pod.workload in workloads
    ]
    unsteady = sorted((pod for pod in pods if now < _steady_at(pod)), key=lambda pod: (_start(pod), pod.key))
    changes = [
        moment for pod in unsteady for moment in (_steady_at(pod), _start(pod) + timeout) if moment > now
    ]
    changes_at = min(changes, default=math.inf)
    for pod in unsteady:
        deadline = _start(pod) + timeout
        if now >= deadline and _steady_at(pod) - _STEADY_SECONDS >= deadline:
            return Trial(claim, TrialOutcome.FAILED, pod, changes_at)
    if unready := next((pod for pod in unsteady if not pod.ready), None):
        return Trial(claim, TrialOutcome.WAITING, unready, changes_at)
    more_to_come = any(name in snapshot.claims for name in replaced_claims(claim))
    return Trial(
        claim, TrialOutcome.OPEN if unsteady or more_to_come else TrialOutcome.PASSED, None, changes_at
    )


def _start(pod: Pod) -> float:
    return pod.start_time.timestamp() if pod.start_time else pod.created_at


def _steady_at(pod: Pod) -> float:
    if not pod.ready:
        return math.inf
    return pod.ready_changed.timestamp() + _STEADY_SECONDS if pod.ready_changed else 0.0
