"""The status of PodDisruptionBudgets, which the Eviction API spends."""

from typing import Any

from moksu.api.model import Json
from moksu.api.pod import Pod
from moksu.api.resources import DEPLOYMENTS, PDBS, PODS, REPLICA_SETS, STATEFUL_SETS, Resource
from moksu.api.workloads import PodDisruptionBudget, Workload
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.storage import Record
from moksu.simulation.kubernetes.controller import Controller, scaled

_MOST_LABEL_SETS = 20_000
_SCALABLE: dict[str, Resource[Any]] = {
    resource.kind: resource for resource in (DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS)
}


class DisruptionBudgets(Controller):
    def __init__(self, server: ApiServer) -> None:
        super().__init__(server)
        self._budgets = server.table(PDBS)
        self._pods = server.table(PODS)
        self._covered: dict[str, dict[str, Pod]] = {}
        self._by_labels: dict[tuple[object, ...], list[str]] = {}
        """By a namespace and labels, the budgets that cover such a pod."""
        self._budgets.listen(self._budget_changed)
        self._pods.listen(self._pod_changed)

    def reconcile(self, key: str) -> None:
        record = self._budgets.get(key)
        if record is None:
            return
        pods = list(self._covered[key].values())
        healthy = sum(pod.ready and not pod.deleting for pod in pods)
        status: Json = {"disruptionsAllowed": 0, "disruptedPods": None}
        if (sizes := self._expected_and_desired(record.view, pods)) is not None:
            expected, desired = sizes
            status |= {
                "observedGeneration": record.metadata["generation"],
                "expectedPods": expected,
                "desiredHealthy": desired,
                "currentHealthy": healthy,
                "disruptionsAllowed": max(0, healthy - desired) if expected else 0,
            }
        self.server.patch(PDBS, key, {"status": status}, "status")

    def _expected_and_desired(self, budget: PodDisruptionBudget, pods: list[Pod]) -> tuple[int, int] | None:
        """None if the budget is relative to a scale that some pod's controller does not have."""
        spec = budget.spec
        if isinstance(spec.min_available, int):
            return len(pods), spec.min_available
        scales = {}
        for pod in {owner.uid: pod for pod in pods if (owner := pod.controller)}.values():
            workload = self._controller_of(pod)
            if workload is None:
                return None
            workload = self._controller_of(workload) or workload
            scales[workload.uid] = workload.spec.replicas
        expected = sum(scales.values())
        if spec.max_unavailable is not None:
            return expected, max(0, expected - scaled(spec.max_unavailable, expected, round_up=True))
        if spec.min_available is not None:
            return expected, scaled(spec.min_available, expected, round_up=True)
        return 0, 0

    def _controller_of(self, child: Pod | Workload) -> Workload | None:
        owner = child.controller
        if owner is None or owner.kind not in _SCALABLE:
            return None
        record = self.server.table(_SCALABLE[owner.kind]).get(f"{child.namespace}/{owner.name}")
        return record.view if record and record.uid == owner.uid else None

    def _budget_changed(
        self, old: Record[PodDisruptionBudget] | None, new: Record[PodDisruptionBudget] | None
    ) -> None:
        if new is not None:
            if old is None or old.spec != new.spec:
                self._by_labels.clear()
                self._covered[new.key] = {
                    pod.key: pod.view for pod in self._pods if new.view.covers(pod.view)
                }
                self.add(new.key)
        elif old is not None:
            self._by_labels.clear()
            del self._covered[old.key]

    def _pod_changed(self, old: Record[Pod] | None, new: Record[Pod] | None) -> None:
        for key in self._covering(old):
            if old is not None and self._covered[key].pop(old.key, None) is not None:
                self.add(key)
        for key in self._covering(new):
            if new is not None:
                self._covered[key][new.key] = new.view
                self.add(key)

    def _covering(self, record: Record[Pod] | None) -> list[str]:
        if record is None:
            return []
        pod = record.view
        identity = (pod.namespace, *pod.labels.items())
        if identity not in self._by_labels:
            if len(self._by_labels) >= _MOST_LABEL_SETS:
                self._by_labels.clear()
            self._by_labels[identity] = [budget.key for budget in self._budgets if budget.view.covers(pod)]
        return self._by_labels[identity]
