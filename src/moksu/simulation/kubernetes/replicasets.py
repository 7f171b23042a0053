"""ReplicaSets: they adopt and release pods by label, and remove the least useful ones first."""

from collections import Counter

from moksu.api.model import Json
from moksu.api.pod import Pod
from moksu.api.resources import PODS, REPLICA_SETS
from moksu.api.workloads import ReplicaSet
from moksu.simulation.apiserver.admission import DELETION_COST
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.storage import Groups, Record
from moksu.simulation.kubernetes.controller import WorkloadController, controller_of, controller_reference


class ReplicaSets(WorkloadController[ReplicaSet, Pod]):
    def __init__(self, server: ApiServer) -> None:
        super().__init__(server, REPLICA_SETS, PODS)
        pods = server.table(PODS)
        self._orphans = Groups(pods, lambda pod: None if controller_of(pod) else pod.metadata["namespace"])
        self.follow(pods, self._possible_adopters)

    def sync(self, owner: Record[ReplicaSet], children: list[Record[Pod]]) -> Json:
        pods = self._claim(owner, children)
        missing = owner.view.spec.replicas - len(pods)
        for _ in range(missing):
            self.create_pod(owner)
        if missing < 0:
            for pod in _in_deletion_order(pods, self._crowding(owner), self.server.clock.now())[:-missing]:
                self.server.delete(PODS, pod.key)
        return {
            "replicas": len(pods),
            "readyReplicas": sum(pod.ready for pod in pods),
            "availableReplicas": self.count_available(owner, pods),
        }

    def _crowding(self, owner: Record[ReplicaSet]) -> Counter[str]:
        """By node, the pods of all ReplicaSets of the same Deployment. One that has no owner counts none."""
        controller = controller_of(owner)
        return Counter(
            pod.view.node_name
            for sibling in self.workloads
            if controller and controller_of(sibling) == controller
            for pod in self._children[sibling.uid]
            if pod.view.active
        )

    def _claim(self, owner: Record[ReplicaSet], children: list[Record[Pod]]) -> list[Pod]:
        pods = []
        selected = None
        for child in children:
            pod = child.view
            if not pod.active:
                continue
            # Replicas share their labels, so one match serves for most.
            if pod.labels is selected or _selects(owner.view, pod):
                selected = pod.labels
                pods.append(pod)
            else:
                self._set_controller(child, owner, [])
        for orphan in self._orphans[owner.metadata["namespace"]]:
            if orphan.view.active and _selects(owner.view, orphan.view):
                pods.append(self._set_controller(orphan, owner, [controller_reference(owner)]))
        return pods

    def _set_controller(self, pod: Record[Pod], owner: Record[ReplicaSet], references: list[Json]) -> Pod:
        others = [each for each in pod.metadata.get("ownerReferences", ()) if each["uid"] != owner.uid]
        return self.server.patch(PODS, pod.key, {"metadata": {"ownerReferences": others + references}}).view

    def _possible_adopters(self, pod: Record[Pod]) -> list[str]:
        if controller_of(pod):
            return []
        return [each.key for each in self.workloads if _selects(each.view, pod.view)]


def _selects(owner: ReplicaSet, pod: Pod) -> bool:
    selector = owner.spec.selector
    return selector is not None and selector.matches(pod.labels) and owner.namespace == pod.namespace


def _in_deletion_order(pods: list[Pod], crowding: Counter[str], now: float) -> list[Pod]:
    """Unplaced, unready, cheap, crowded and young pods go first. Ages within a factor of two count as equal."""

    def rank(pod: Pod) -> tuple[bool, bool, bool, int, int, int, str]:
        since = pod.ready_changed.timestamp() if pod.ready and pod.ready_changed else pod.created_at
        age = int((now - since) * 1e9).bit_length()
        cost = int(pod.annotations.get(DELETION_COST, 0))
        return (
            bool(pod.node_name),
            pod.phase == "Running",
            pod.ready,
            cost,
            -crowding[pod.node_name],
            age,
            pod.uid,
        )

    return sorted(pods, key=rank)
