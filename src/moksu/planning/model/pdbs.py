"""PodDisruptionBudgets, read as the Eviction API reads them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from moksu.api.core import DISRUPTED, tolerates
from moksu.api.pod import Pod
from moksu.api.workloads import DisruptionBudgetSpec, DisruptionBudgetStatus, PodDisruptionBudget
from moksu.planning.snapshot import Snapshot

_ANY_LABELS = ("", "")


def is_evicted_by_drain(pod: Pod) -> bool:
    return pod.active and not pod.is_static and not tolerates(pod.spec.tolerations, DISRUPTED)


class Pdbs:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._by_label: dict[tuple[str, tuple[str, str]], list[PodDisruptionBudget]] = defaultdict(list)
        for _, pdb in sorted(snapshot.pdbs.items()):
            if selector := pdb.spec.selector:
                label = max(selector.match_labels.items(), default=_ANY_LABELS)
                self._by_label[pdb.namespace, label].append(pdb)
        self._covering: dict[tuple[str, int], tuple[Mapping[str, str], list[PodDisruptionBudget]]] = {}
        self._worked_out: dict[str, DisruptionBudgetStatus] = {}

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        if not self._by_label:
            return []
        namespace, labels = pod.metadata.namespace, pod.metadata.labels
        key = (namespace, id(labels))  # replicas share their labels
        if key not in self._covering:
            lists = (self._by_label.get((namespace, label), ()) for label in (_ANY_LABELS, *labels.items()))
            self._covering[key] = (labels, [pdb for listed in lists for pdb in listed if pdb.covers(pod)])
        return self._covering[key][1]

    def guarding(self, pod: Pod) -> list[PodDisruptionBudget]:
        """The budgets that the pod's eviction must pass. With more than one, it never does."""
        pdbs = self.covering(pod)
        if not pdbs or pod.phase == "Pending" or not is_evicted_by_drain(pod):
            return []
        if len(pdbs) == 1 and not pod.ready:
            status = self.status(pdbs[0])
            healthy = status.current_healthy >= status.desired_healthy > 0
            if healthy or pdbs[0].spec.unhealthy_pod_eviction_policy == "AlwaysAllow":
                return []
        return pdbs

    def status(self, pdb: PodDisruptionBudget) -> DisruptionBudgetStatus:
        """The status of a manifest that no cluster has seen is worked out from the pods."""
        if pdb.status is not None:
            return pdb.status
        if pdb.key not in self._worked_out:
            self._worked_out[pdb.key] = _status_from(pdb, filter(pdb.covers, self._snapshot.pods()))
        return self._worked_out[pdb.key]


def _status_from(pdb: PodDisruptionBudget, pods: Iterable[Pod]) -> DisruptionBudgetStatus:
    active = [pod for pod in pods if pod.active]
    healthy = sum(pod.ready for pod in active)
    if pdb.spec.max_unavailable is not None:
        desired = len(active) - scaled(pdb.spec.max_unavailable, len(active), unreadable=0)
    else:
        desired = scaled(pdb.spec.min_available or 0, len(active), unreadable=len(active))
    return DisruptionBudgetStatus(
        disruptions_allowed=max(0, healthy - max(0, desired)),
        current_healthy=healthy,
        desired_healthy=max(0, desired),
        expected_pods=len(active),
    )


def scaled(amount: int | str, total: int, *, unreadable: int) -> int:
    if isinstance(amount, int):
        return amount
    percent = amount.removesuffix("%")
    return math.ceil(int(percent) * total / 100) if percent != amount and percent.isdecimal() else unreadable


def ever_allows(spec: DisruptionBudgetSpec, replicas: int) -> bool:
    """Whether the budget lets a pod go when all of so many replicas are Ready."""
    if spec.max_unavailable is not None:
        return scaled(spec.max_unavailable, replicas, unreadable=0) > 0
    return (
        spec.min_available is not None
        and scaled(spec.min_available, replicas, unreadable=replicas) < replicas
    )
