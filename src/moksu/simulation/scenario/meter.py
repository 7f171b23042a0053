"""Measures a run from the cluster's and the cloud's own changes, in memory that does not grow with time."""

import math
from collections import Counter

from moksu.api import labels as keys
from moksu.api.core import ConfigMap
from moksu.api.model import Model
from moksu.api.nodeclaim import DISRUPTION_REASON, NodeClaim
from moksu.api.pod import Pod
from moksu.api.quantity import CPU, MEMORY
from moksu.api.resources import CONFIG_MAPS, NODE_CLAIMS, PODS
from moksu.providers.simulated.instances import instance_in
from moksu.simulation.availability import Downtime
from moksu.simulation.cluster import SimulatedCluster

_PRICE, _NODES, _SPOT, _PODS = "price", "nodes", "spot nodes", "pods"
_OTHER_REASON = "Other"


class Point(Model, omit_defaults=False):
    """One interval of a run: means over it, but for the peak of pending pods and the count of evictions."""

    seconds: float
    hourly_cost: float
    nodes: float
    pods: float
    cpu_utilisation: float
    pending_pods: int
    evictions: int


class Waits(Model, omit_defaults=False):
    pods: int
    median: float
    p99: float
    max: float


class Result(Model, omit_defaults=False):
    name: str
    cost: float
    cpu_utilisation: float
    memory_utilisation: float
    wait_seconds: Waits
    pending_at_end: int
    evictions: int
    pods_lost: int
    nodes_launched: int
    nodes_removed: int
    removals_by_reason: dict[str, int]
    mean_nodes: float
    peak_nodes: int
    spot_share: float
    series: list[Point]
    minutes_down: dict[str, float] = {}


class Meter:
    def __init__(self, cluster: SimulatedCluster) -> None:
        self._cluster = cluster
        self._levels: dict[str, float] = {}
        self._areas: dict[str, float] = {}
        """Each level's integral over time, up to `_integrated_to`."""
        self._integrated_to = cluster.elapsed
        self._pending_since: dict[str, float] = {}
        self._reasons: dict[str, str] = {}
        self._availability = Downtime(cluster)
        self.reset()
        cluster.on_change(PODS, self._pod_changed)
        cluster.on_change(CONFIG_MAPS, self._instance_changed)
        cluster.on_change(NODE_CLAIMS, self._claim_changed)

    def reset(self) -> None:
        """Forgets all that has happened so far, but not what now exists."""
        self._integrate()
        self._availability.reset()
        self._areas = {}
        self._started = self._cluster.elapsed
        self._last_point = (self._started, dict(self._areas), 0)
        self._waits: Counter[float] = Counter()
        self._removals: Counter[str] = Counter()
        self._series: list[Point] = []
        self._evictions = self._lost = self._launched = 0
        self._peak_nodes = self._levels.get(_NODES, 0)
        self._peak_pending = len(self._pending_since)

    def close_interval(self) -> None:
        self._integrate()
        since, before, evictions = self._last_point
        areas = {name: area - before.get(name, 0) for name, area in self._areas.items()}
        length = self._integrated_to - since
        point = Point(
            seconds=round(self._integrated_to - self._started, 1),
            hourly_cost=_ratio(areas.get(_PRICE, 0), length),
            nodes=_ratio(areas.get(_NODES, 0), length),
            pods=_ratio(areas.get(_PODS, 0), length),
            cpu_utilisation=_utilisation(areas, CPU),
            pending_pods=self._peak_pending,
            evictions=self._evictions - evictions,
        )
        self._series.append(point)
        self._last_point = (self._integrated_to, dict(self._areas), self._evictions)
        self._peak_pending = len(self._pending_since)

    def result(self, name: str) -> Result:
        self._integrate()
        areas, now = self._areas, self._cluster.elapsed
        waits = self._waits + Counter(round(now - since, 1) for since in self._pending_since.values())
        return Result(
            name=name,
            cost=_ratio(areas.get(_PRICE, 0), 3600),
            cpu_utilisation=_utilisation(areas, CPU),
            memory_utilisation=_utilisation(areas, MEMORY),
            wait_seconds=Waits(
                pods=waits.total(),
                median=_quantile(waits, 0.5),
                p99=_quantile(waits, 0.99),
                max=_quantile(waits, 1),
            ),
            pending_at_end=len(self._pending_since),
            evictions=self._evictions,
            pods_lost=self._lost,
            nodes_launched=self._launched,
            nodes_removed=self._removals.total(),
            removals_by_reason=dict(sorted(self._removals.items())),
            mean_nodes=_ratio(areas.get(_NODES, 0), now - self._started),
            peak_nodes=round(self._peak_nodes),
            spot_share=_ratio(areas.get(_SPOT, 0), areas.get(_NODES, 0)),
            series=self._series,
            minutes_down=self._availability.minutes_down(),
        )

    def _integrate(self) -> None:
        if length := self._cluster.elapsed - self._integrated_to:
            for name, level in self._levels.items():
                self._areas[name] = self._areas.get(name, 0) + level * length
            self._integrated_to = self._cluster.elapsed

    def _add(self, sign: int, amounts: dict[str, float]) -> None:
        self._integrate()
        for name, amount in amounts.items():
            self._levels[name] = self._levels.get(name, 0) + sign * amount

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None:
            return
        if change := _holds_room(new) - _holds_room(old):
            self._add(change, {f"requested {name}": pod.requests.get(name, 0) for name in (CPU, MEMORY)})
        if pod.is_daemon:
            return
        was_active, is_active = old is not None and old.active, new is not None and new.active
        if was_active != is_active:
            self._add(1 if is_active else -1, {_PODS: 1})
        if is_active and not pod.node_name:
            self._pending_since.setdefault(pod.uid, self._cluster.elapsed)
            if pod.unschedulable:
                self._peak_pending = max(self._peak_pending, len(self._pending_since))
        elif (since := self._pending_since.pop(pod.uid, None)) is not None:
            self._waits[round(self._cluster.elapsed - since, 1)] += 1
        if was_active and not is_active and pod.node_name:
            if self._cluster.cloud.instance(pod.node_name) is None:
                self._lost += 1
            elif self._cluster.controller_is_writing:
                self._evictions += 1

    def _instance_changed(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        instance = instance_in(new or old)
        if instance is None or (old and new):
            return
        amounts: dict[str, float] = {
            _PRICE: self._cluster.price_of(instance),
            _NODES: 1,
            _SPOT: instance.cloud_labels[keys.CAPACITY_TYPE] == keys.SPOT,
            **{f"allocatable {name}": instance.machine.allocatable.get(name, 0) for name in (CPU, MEMORY)},
        }
        self._add(1 if new else -1, amounts)
        if new:
            self._launched += 1
            self._peak_nodes = max(self._peak_nodes, self._levels[_NODES])
        elif instance.ends_at is not None:
            self._removals["Interrupted"] += 1
        else:
            self._removals[self._reasons.get(instance.claim_name, _OTHER_REASON)] += 1

    def _claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        if new is not None and new.deleting and (condition := new.condition(DISRUPTION_REASON)):
            self._reasons[new.name] = condition.reason
        elif old is not None and new is None:
            self._reasons.pop(old.name, None)


def _holds_room(pod: Pod | None) -> int:
    return int(pod is not None and bool(pod.node_name) and not pod.terminal)


def _ratio(part: float, whole: float) -> float:
    return round(max(part, 0) / whole, 4) if whole > 0 else 0.0


def _utilisation(areas: dict[str, float], resource: str) -> float:
    return _ratio(areas.get(f"requested {resource}", 0), areas.get(f"allocatable {resource}", 0))


def _quantile(counts: Counter[float], share: float) -> float:
    """By nearest rank."""
    rank = math.ceil(share * counts.total())
    for value in sorted(counts):
        rank -= counts[value]
        if rank <= 0:
            return value
    return 0.0
