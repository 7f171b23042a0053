"""Measures how long each service had no ready replica."""

from collections import Counter
from typing import Any

from moksu.api.pod import Pod
from moksu.api.resources import DEPLOYMENTS, PODS, REPLICA_SETS, STATEFUL_SETS, Resource
from moksu.simulation.cluster import SimulatedCluster

_SCALED: tuple[Resource[Any], ...] = (DEPLOYMENTS, STATEFUL_SETS, REPLICA_SETS)


class Downtime:
    """A service is any workload whose pods run until they are stopped. One that is scaled to zero is not down."""

    def __init__(self, cluster: SimulatedCluster) -> None:
        self._cluster = cluster
        self._pods: Counter[str] = Counter()
        self._ready: Counter[str] = Counter()
        self._down_since: dict[str, float] = {}
        self._seconds: dict[str, float] = {}
        self._workloads: dict[str, str] = {}
        """By uid, since a surged pod loses its controller and still serves."""
        cluster.on_change(PODS, self._pod_changed)

    def reset(self) -> None:
        self._seconds = {}
        self._down_since = dict.fromkeys(self._down_since, self._cluster.elapsed)

    def down_now(self) -> set[str]:
        return set(self._down_since)

    def minutes_down(self) -> dict[str, float]:
        """By workload, the longest first. Those that were never down are left out."""
        seconds = dict(self._seconds)
        for workload, since in self._down_since.items():
            seconds[workload] = seconds.get(workload, 0) + self._cluster.elapsed - since
        ranked = sorted(seconds.items(), key=lambda entry: (-entry[1], entry[0]))
        return {workload: minutes for workload, total in ranked if (minutes := round(total / 60, 2))}

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is not None and _is_service(new):
            self._workloads.setdefault(new.uid, new.workload)
        pod = new or old
        workload = self._workloads.get(pod.uid) if pod else None
        if pod is None or workload is None:
            return
        if new is None:
            del self._workloads[pod.uid]
        self._pods[workload] += _exists(new) - _exists(old)
        self._ready[workload] += _serves(new) - _serves(old)
        if not self._ready[workload] and self._pods[workload] and self._is_wanted(workload):
            self._down_since.setdefault(workload, self._cluster.elapsed)
        elif (since := self._down_since.pop(workload, None)) is not None:
            self._seconds[workload] = self._seconds.get(workload, 0) + self._cluster.elapsed - since

    def _is_wanted(self, workload: str) -> bool:
        owners = [owner for resource in _SCALED if (owner := self._cluster.get(resource, workload))]
        return not owners or any(owner.spec.replicas for owner in owners)


def _is_service(pod: Pod) -> bool:
    owner = pod.controller
    runs_on = pod.spec.restart_policy == "Always" and not (pod.is_daemon or pod.is_static)
    return runs_on and owner is not None and owner.kind != "Job"


def _exists(pod: Pod | None) -> bool:
    return pod is not None and not pod.terminal


def _serves(pod: Pod | None) -> bool:
    return pod is not None and pod.ready and pod.active
