"""Plays the real controllers on a copy of a cluster until they have nothing left to do."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median

from moksu.api.core import ConfigMap
from moksu.api.nodeclaim import DISRUPTION_REASON, INITIALIZED, NodeClaim
from moksu.api.pod import Pod
from moksu.api.resources import CONFIG_MAPS, NODE_CLAIMS, NODE_POOLS, PODS
from moksu.api.settings import Settings
from moksu.catalog.types import Catalog
from moksu.manifests.document import Warn
from moksu.planning.disruption.planner import plan_disruption
from moksu.planning.model.planned_pods import replaced_claims
from moksu.planning.snapshot import Snapshot
from moksu.providers.simulated.instances import instance_in
from moksu.savings.takeover import NODE_GROUP
from moksu.simulation.availability import Downtime
from moksu.simulation.cluster import SimulatedCluster, simulate
from moksu.simulation.restoring import restore

PENDING_PODS, UNDER_WAY = "PendingPods", "UnderWay"
"""Causes beside the reasons for disruption: nodes bought for pods that wait now, and nodes that are going anyway."""

QUIET_SECONDS = 900
"""Longer than the controller rests between two steps."""
HORIZON_SECONDS = 8 * 86_400
"""Long enough for a weekly disruption window to come round."""

_TICK_SECONDS = 30
_MOST_PLAYED_SECONDS = 48 * 3600
_MOST_IDLE_WAITS = 6
_POD_SECONDS = 5
_USUAL_BOOT_SECONDS = 45
_LONGEST_BOOT_SECONDS = 600
_EVENTS_KEPT = 200


@dataclass(frozen=True, kw_only=True)
class Settled:
    snapshot: Snapshot
    now: float
    quiet: bool
    """False if the play was cut short."""
    seconds: float
    """Until the last node or pod changed."""
    pods_restarted: int
    saving_by_cause: Mapping[str, float]
    bill: tuple[tuple[float, float], ...]
    """Each change of the bill: the seconds since the start, and the new dollars an hour."""
    minutes_down: Mapping[str, float]
    """Of the services that were up at the start."""


Progress = Callable[[float], None]
"""Is told the virtual seconds so far."""


def settle(
    snapshot: Snapshot, now: float, settings: Settings, catalog: Catalog, warn: Warn, progress: Progress
) -> Settled:
    async def play(cluster: SimulatedCluster) -> Settled:
        cluster.cloud.boot_delay = _boot_seconds(snapshot)
        cluster.set_faults(
            pod_ready_seconds=_POD_SECONDS, pod_stop_seconds=_POD_SECONDS, startup_taint_seconds=_POD_SECONDS
        )
        restore(cluster, snapshot, warn)
        for name in snapshot.pools:
            cluster.patch(NODE_POOLS, name, {"spec": {"template": {"spec": {"expireAfter": "Never"}}}})
        ledger, availability = _Ledger(cluster, snapshot), Downtime(cluster)
        down_before = availability.down_now()
        cluster.start_controller()
        quiet = await _until_quiet(cluster, ledger, progress)
        return Settled(
            snapshot=_snapshot(cluster),
            now=cluster.clock.now(),
            quiet=quiet,
            seconds=ledger.changed_at,
            pods_restarted=ledger.evictions,
            saving_by_cause=ledger.saving_by_cause(),
            bill=tuple(ledger.bill),
            minutes_down={
                workload: minutes
                for workload, minutes in availability.minutes_down().items()
                if workload not in down_before
            },
        )

    return simulate(
        play, catalog=catalog, settings=settings, start=now, start_controller=False, events_kept=_EVENTS_KEPT
    )


async def _until_quiet(cluster: SimulatedCluster, ledger: "_Ledger", progress: Progress) -> bool:
    """A long wait, as for a disruption window, passes with the controller stopped: its state is in the cluster."""
    woken_at, idle_waits = 0.0, 0
    for _ in range(_MOST_PLAYED_SECONDS // _TICK_SECONDS):
        await cluster.advance(_TICK_SECONDS)
        cluster.server.compact()
        progress(cluster.elapsed)
        if cluster.elapsed < max(ledger.changed_at, woken_at) + QUIET_SECONDS:
            continue
        idle_waits = 0 if ledger.changed_at > woken_at else idle_waits + 1
        plan = plan_disruption(_snapshot(cluster), cluster.clock.now(), cluster.settings)
        ends = (stay.until for stay in plan.stays.values() if stay.until)
        wait = 0.0 if plan.moves else min(ends, default=math.inf) - cluster.clock.now()
        # A fresh search may find a small move for which the controller, with nothing changing, never looks.
        rests = idle_waits >= (2 if plan.moves else _MOST_IDLE_WAITS)
        if rests or cluster.elapsed + wait > HORIZON_SECONDS:
            return rests or not plan.moves
        if wait > QUIET_SECONDS:
            cluster.kill_controller()
            await cluster.advance(wait)
            cluster.start_controller()
        woken_at = cluster.elapsed
    return False


def _snapshot(cluster: SimulatedCluster) -> Snapshot:
    context = cluster.controller.context
    assert context is not None, "the controller has been running for a while"
    return context.snapshot()


def _boot_seconds(snapshot: Snapshot) -> float:
    """As long as the cluster's own nodes took."""
    boots = [
        seconds
        for claim in snapshot.claims.values()
        if (condition := claim.condition(INITIALIZED)) and claim.is_true(INITIALIZED)
        if 0 < (seconds := condition.since - claim.created_at) < _LONGEST_BOOT_SECONDS
    ]
    return median(boots) if boots else _USUAL_BOOT_SECONDS


class _Ledger:
    """Books every instance that starts or ends to a cause, so that the causes add up to the bill's change."""

    def __init__(self, cluster: SimulatedCluster, snapshot: Snapshot) -> None:
        self._cluster = cluster
        self.evictions = 0
        self.changed_at = 0.0
        self.bill: list[tuple[float, float]] = []
        self._entries: list[tuple[str, bool, float, str]] = []
        """A claim's name, whether its instance started, the price, and the latest reason at that time."""
        self._latest_reason = PENDING_PODS
        self._replaces: dict[str, tuple[str, ...]] = {}
        self._reasons: dict[str, str] = {}
        self._fixed_reasons = {
            name: UNDER_WAY if claim.deleting else NODE_GROUP
            for name, claim in snapshot.claims.items()
            if claim.deleting or any(condition.reason == NODE_GROUP for condition in claim.conditions)
        }
        self._hourly = 0.0
        cluster.on_change(CONFIG_MAPS, self._instance_changed)
        self._entries.clear()  # it has just been told of every instance that there is
        self.bill = [(0.0, self._hourly)]
        cluster.on_change(NODE_CLAIMS, self._claim_changed)
        cluster.on_change(PODS, self._pod_changed)

    def saving_by_cause(self) -> dict[str, float]:
        reasons = self._reasons | self._fixed_reasons
        savings: dict[str, float] = defaultdict(float)
        for claim, started, price, latest in self._entries:
            concerned = self._replaces.get(claim, ()) if started else (claim,)
            cause = next((reasons[name] for name in concerned if name in reasons), latest)
            savings[cause] += -price if started else price
        return dict(savings)

    def _instance_changed(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        instance = instance_in(new or old)
        if instance is not None and not (old and new):
            price, self.changed_at = self._cluster.price_of(instance), self._cluster.elapsed
            self._hourly += price if new else -price
            self._entries.append((instance.claim_name, new is not None, price, self._latest_reason))
            self.bill.append((self.changed_at, self._hourly))

    def _claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if new is not None and replaced_claims(new):
            self._replaces.setdefault(new.name, replaced_claims(new))
        if new is not None and (condition := new.condition(DISRUPTION_REASON)):
            self._reasons[new.name] = condition.reason
            self._latest_reason = self._fixed_reasons.get(new.name, condition.reason)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        stopped = old is not None and old.active and not (new and new.active)
        if old is not None and stopped and old.node_name and not (old.is_daemon or old.is_static):
            self.changed_at = self._cluster.elapsed
            self.evictions += self._cluster.controller_is_writing
