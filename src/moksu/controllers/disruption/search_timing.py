"""When a consolidation search is worth its CPU.

Never while nothing has changed, and not in the middle of a change, whose first half would be paid for
with restarts. Churn that frees no room is searched ever less often.
"""

import math
from typing import Any

from moksu.api import resources
from moksu.api.core import Node
from moksu.api.meta import Object
from moksu.api.nodeclaim import NodeClaim
from moksu.api.pod import Pod
from moksu.api.workloads import Deployment, PodDisruptionBudget
from moksu.controllers.context import Context
from moksu.controllers.disruption.observations import Observations
from moksu.planning.model.deletion_costs import NUDGED
from moksu.planning.model.records import UNWANTED, move_of

_QUIET_SECONDS = 10.0
_LONGEST_DEFERRAL_SECONDS = 60.0
_LONGEST_PAUSE_SECONDS = 900.0
# Once this share of the pods has gone, a saving is likely enough to end the pause.
_SHRINKAGE = 0.02
_WATCHED: tuple[resources.Resource[Any], ...] = (
    resources.NODE_POOLS,
    resources.CAPACITY_BUFFERS,
    resources.DAEMON_SETS,
    resources.DEPLOYMENTS,
)


class SearchTiming:
    def __init__(self, context: Context, seen: Observations) -> None:
        self._context = context
        self._seen = seen
        self._first_change = self._last_change = context.clock.now()
        self._last_search = -math.inf
        self._pause = 0.0
        self._departures = 0
        """How many fewer pods run than at their peak since the last search."""
        self._eager_until = 0.0
        """While nodes that a promising change touched are still within `consolidateAfter`."""
        self._was_eager = False
        self._stopping: set[str] = set()
        """Pods that have begun to terminate since the last search, and still take up their room."""
        self._offerings: list[object] = []
        cache = context.cache
        cache.pods.listen(self._pod_changed)
        cache.claims.subscribe(self._claim_changed)
        cache.nodes.subscribe(self._node_changed)
        cache.store(resources.PDBS).subscribe(self._pdb_changed)
        for resource in _WATCHED:
            cache.store(resource).subscribe(self._object_changed)

    @property
    def due_at(self) -> float:
        if self._first_change == math.inf:
            return math.inf
        trend = self._context.load.trend
        # Pods that keep coming and going are never still, and the planner itself waits out a scale-up.
        deferral = _QUIET_SECONDS if trend.churning else _LONGEST_DEFERRAL_SECONDS
        quiet = math.inf if self._stopping else self._last_change + _QUIET_SECONDS
        settled = min(quiet, self._first_change + deferral)
        eager = self._has_shrunk or self._first_change <= self._eager_until
        pause = min(self._pause, trend.horizon / 2) if trend.churning else self._pause
        return settled if eager else max(settled, self._last_search + pause)

    @property
    def _has_shrunk(self) -> bool:
        return self._departures >= max(1, _SHRINKAGE * len(self._context.cache.pods))

    def note(self, *, promising: bool) -> None:
        """Something has changed. If it is `promising`, the pause ends."""
        self._last_change = self._context.clock.now()
        self._first_change = min(self._first_change, self._last_change)
        if promising:
            self._pause = 0.0
        self._seen.changed.set()

    def check_offerings(self) -> None:
        """Nothing announces new prices, or that sold-out capacity is back."""
        offerings = self._context.offerings
        current: list[object] = [*offerings.overlaid().instance_types.values(), offerings.problems()]
        if current != self._offerings:
            self._offerings = current
            self.note(promising=False)
            self._pause = min(self._pause, _LONGEST_DEFERRAL_SECONDS)

    def searching(self) -> None:
        """Call as the snapshot is taken, so that changes during the search count towards the next."""
        self._was_eager = self._has_shrunk or not self._pause
        self._first_change, self._departures = math.inf, 0
        self._stopping.clear()
        self._last_search = self._context.clock.now()
        self._pause = min(max(2 * self._pause, _QUIET_SECONDS), _LONGEST_PAUSE_SECONDS)

    def searched(self, ripe_at: float) -> None:
        """`ripe_at` is when the last node that the search had to skip leaves `consolidateAfter`."""
        if self._was_eager:
            self._eager_until = ripe_at + _QUIET_SECONDS

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        before, after = _is_running(old), _is_running(new)
        self._departures = max(0, self._departures + before - after)
        if old is not None and (new is None or new.terminal):
            self._stopping.discard(old.key)
        elif new is not None and before and not after and not new.is_daemon:
            self._stopping.add(new.key)
        if old is None or new is None or before != after or old.spec is not new.spec:
            self.note(promising=False)
        elif old.annotations != new.annotations and (NUDGED in old.annotations) == (
            NUDGED in new.annotations
        ):
            self.note(promising=True)
        elif old.ready != new.ready:
            self._seen.changed.set()

    def _claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if old is not None and move_of(old) and (new is None or not move_of(new)):
            self.note(promising=True)  # a turn of the budget is free
        elif old is None or new is None:
            self.note(promising=False)
        self._seen.changed.set()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if old is None or new is None or _openness(old) != _openness(new):
            self.note(promising=False)
        elif old.annotations != new.annotations:
            self.note(promising=True)

    def _pdb_changed(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
        if old is None or new is None or old.spec != new.spec:
            self.note(promising=True)
        elif _allows(new) and not _allows(old):
            self.note(promising=False)

    def _object_changed(self, old: Object | None, new: Object | None) -> None:
        if old is None or new is None or _own_annotations(old) != _own_annotations(new):
            self.note(promising=True)
        elif old.metadata.generation != new.metadata.generation:
            self.note(promising=not isinstance(new, Deployment))


def _is_running(pod: Pod | None) -> bool:
    return pod is not None and bool(pod.node_name) and pod.active


def _allows(pdb: PodDisruptionBudget) -> bool:
    return pdb.status is not None and pdb.status.disruptions_allowed > 0


def _openness(node: Node) -> tuple[object, ...]:
    """moksu's own soft taint is left out, or each search would call for the next."""
    taints = [taint for taint in node.spec.taints if not taint.same_as(UNWANTED)]
    return taints, node.spec.unschedulable, node.ready, node.labels


def _own_annotations(obj: Object) -> dict[str, str]:
    """Every rollout changes a Deployment's revision, and frees no room."""
    return {
        key: value
        for key, value in obj.annotations.items()
        if not key.startswith("deployment.kubernetes.io/")
    }
