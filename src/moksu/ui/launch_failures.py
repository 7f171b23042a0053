"""Why the cloud has lately given no node for a workload. Only events say so, and their claims are soon gone."""

from dataclasses import dataclass

from moksu.api.core import Event
from moksu.api.nodeclaim import LAUNCHED, NodeClaim
from moksu.planning.model.planned_pods import bought_for, planned_pods, workload_of
from moksu.ui.timeline import time_of

_RECENT_SECONDS = 900.0
_MOST_CLAIMS = 2000
_REFUSED = "cannot be launched: "


@dataclass(frozen=True)
class LaunchFailure:
    time: float
    claim: str
    message: str


class LaunchFailures:
    def __init__(self) -> None:
        self._unlaunched: dict[str, frozenset[str]] = {}
        """The workloads of each claim that has no instance, or went without one."""
        self._failures: dict[str, LaunchFailure] = {}

    def claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if new is None:
            return
        if new.provider_id or new.is_true(LAUNCHED):
            self._unlaunched.pop(new.name, None)
            self._failures.pop(new.name, None)
        else:
            self._unlaunched[new.name] = frozenset({*bought_for(new), *map(workload_of, planned_pods(new))})
            if len(self._unlaunched) > _MOST_CLAIMS:
                del self._unlaunched[next(iter(self._unlaunched))]

    def event_changed(self, old: Event | None, new: Event | None) -> None:
        if new is None or new.type != "Warning" or new.involved_object.kind != "NodeClaim":
            return
        name = new.involved_object.name
        if name in self._unlaunched or _REFUSED in new.message:
            self._failures[name] = LaunchFailure(time_of(new), name, new.message.rpartition(_REFUSED)[2])
            if len(self._failures) > _MOST_CLAIMS:
                del self._failures[next(iter(self._failures))]

    def by_workload(self, now: float) -> dict[str, LaunchFailure]:
        """The latest for each."""
        return {
            workload: failure
            for failure in self._recent(now)
            for workload in self._unlaunched.get(failure.claim, ())
        }

    def unattributed(self, now: float) -> list[LaunchFailure]:
        """Those whose claims went before the dashboard started."""
        return [failure for failure in self._recent(now) if failure.claim not in self._unlaunched]

    def _recent(self, now: float) -> list[LaunchFailure]:
        recent = (failure for failure in self._failures.values() if now - failure.time < _RECENT_SECONDS)
        return sorted(recent, key=lambda failure: failure.time)
