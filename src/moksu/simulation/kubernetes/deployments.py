"""Deployments: one ReplicaSet for each template, and rollouts between them."""

from moksu.api.labels import POD_TEMPLATE_HASH
from moksu.api.model import Json
from moksu.api.resources import DEPLOYMENTS, REPLICA_SETS
from moksu.api.workloads import Deployment, ReplicaSet
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.storage import Record, merge
from moksu.simulation.kubernetes.controller import (
    WorkloadController,
    controller_reference,
    scaled,
    template_hash,
)

_REVISION = "deployment.kubernetes.io/revision"
_DESIRED = "deployment.kubernetes.io/desired-replicas"
_MAX = "deployment.kubernetes.io/max-replicas"
_HISTORY = 10


class Deployments(WorkloadController[Deployment, ReplicaSet]):
    def __init__(self, server: ApiServer) -> None:
        super().__init__(server, DEPLOYMENTS, REPLICA_SETS)

    def sync(self, owner: Record[Deployment], children: list[Record[ReplicaSet]]) -> Json:
        revision = template_hash(owner)
        sets = sorted((child.view for child in children), key=_revision)
        new = next((each for each in sets if each.labels.get(POD_TEMPLATE_HASH) == revision), None)
        old = [each for each in sets if each is not new]
        running = [replica_set for replica_set in sets if replica_set.spec.replicas]
        wanted = str(owner.view.spec.replicas)
        rescaled = any(replica_set.annotations.get(_DESIRED, wanted) != wanted for replica_set in running)
        if owner.view.spec.paused or rescaled:
            self._share_out(owner, running or sets[-1:])
        else:
            new = new or self._create(owner, revision)
            self._number(owner, new, old)
            self._roll(owner, new, old)
        return {
            "replicas": sum(each.status.replicas for each in sets),
            "updatedReplicas": new.status.replicas if new else 0,
            "readyReplicas": sum(each.status.ready_replicas for each in sets),
            "availableReplicas": sum(each.status.available_replicas for each in sets),
        }

    def _create(self, owner: Record[Deployment], revision: str) -> ReplicaSet:
        label = {POD_TEMPLATE_HASH: revision}
        template = merge(owner.spec["template"], {"metadata": {"labels": label}})
        metadata = {
            "name": f"{owner.metadata['name']}-{revision}",
            "namespace": owner.metadata["namespace"],
            "labels": template["metadata"]["labels"],
            "ownerReferences": [controller_reference(owner)],
        }
        spec = {
            "replicas": 0,
            "minReadySeconds": owner.view.spec.min_ready_seconds,
            "selector": merge(owner.spec["selector"], {"matchLabels": label}),
            "template": template,
        }
        if leftover := self.server.table(REPLICA_SETS).get(f"{metadata['namespace']}/{metadata['name']}"):
            return self.server.patch(REPLICA_SETS, leftover.key, {"metadata": metadata}).view
        return self.server.create(REPLICA_SETS, {"metadata": metadata, "spec": spec}).view

    def _number(self, owner: Record[Deployment], new: ReplicaSet, old: list[ReplicaSet]) -> None:
        number = max(_revision(new), max(map(_revision, old), default=0) + 1)
        patch = {"metadata": {"annotations": {_REVISION: str(number)}}}
        if _revision(new) != number:
            self.server.patch(REPLICA_SETS, new.key, patch)
        if owner.view.annotations.get(_REVISION) != str(number):
            self.server.patch(DEPLOYMENTS, owner.key, patch)

    def _roll(self, owner: Record[Deployment], new: ReplicaSet, old: list[ReplicaSet]) -> None:
        wanted = owner.view.spec.replicas
        if not any(each.spec.replicas or each.status.replicas for each in old):
            self._scale(owner, new, wanted)
            for each in old[:-_HISTORY]:
                self.server.delete(REPLICA_SETS, each.key)
            return
        if owner.view.spec.strategy.type == "Recreate":
            for each in old:
                self._scale(owner, each, 0)
            return
        surge = _limit(owner, "maxSurge")
        unavailable = min(wanted, _limit(owner, "maxUnavailable") or int(not surge))
        total = new.spec.replicas + sum(each.spec.replicas for each in old)
        grown = min(wanted, new.spec.replicas + max(0, wanted + surge - total))
        if grown != new.spec.replicas:
            self._scale(owner, new, grown)
            return
        spare = total - (wanted - unavailable) - max(0, new.spec.replicas - new.status.available_replicas)
        # Replicas that are not available go first, from whichever ReplicaSet has them.
        sizes = [replica_set.spec.replicas for replica_set in old]
        for floors in ([replica_set.status.available_replicas for replica_set in old], [0] * len(old)):
            for index, floor in enumerate(floors):
                removed = max(0, min(spare, sizes[index] - floor))
                sizes[index] -= removed
                spare -= removed
        for replica_set, size in zip(old, sizes, strict=True):
            if size != replica_set.spec.replicas:
                self._scale(owner, replica_set, size)

    def _share_out(self, owner: Record[Deployment], running: list[ReplicaSet]) -> None:
        """A change of scale in the middle of a rollout keeps the ReplicaSets' proportions."""
        wanted = owner.view.spec.replicas
        if len(running) == 1:
            self._scale(owner, running[0], wanted)
            return
        most = wanted and wanted + _limit(owner, "maxSurge")
        left = most - sum(replica_set.spec.replicas for replica_set in running)
        nearer_zero = min if left > 0 else max
        newest_first = running[::-1] if left > 0 else running
        ranked = sorted(newest_first, key=lambda replica_set: -replica_set.spec.replicas)
        sizes = []
        for replica_set in ranked:
            size = replica_set.spec.replicas
            most_before = int(replica_set.annotations.get(_MAX, 0)) or size
            change = left and nearer_zero(int(size * most / most_before + 0.5) - size, left)
            sizes.append(size + change)
            left -= change
        for replica_set, size in zip(ranked, sizes, strict=True):
            self._scale(owner, replica_set, max(0, size + left))
            left = 0  # what rounding left over goes to the largest

    def _scale(self, owner: Record[Deployment], replica_set: ReplicaSet, replicas: int) -> None:
        wanted = owner.view.spec.replicas
        notes = {_DESIRED: str(wanted), _MAX: str(wanted + _limit(owner, "maxSurge"))}
        if replica_set.spec.replicas != replicas or not notes.items() <= replica_set.annotations.items():
            patch = {"metadata": {"annotations": notes}, "spec": {"replicas": replicas}}
            self.server.patch(REPLICA_SETS, replica_set.key, patch)


def _limit(owner: Record[Deployment], name: str) -> int:
    if owner.view.spec.strategy.type == "Recreate":
        return 0
    amount = owner.spec.get("strategy", {}).get("rollingUpdate", {}).get(name, "25%")
    return scaled(amount, owner.view.spec.replicas, round_up=name == "maxSurge")


def _revision(replica_set: ReplicaSet) -> int:
    return int(replica_set.annotations.get(_REVISION, 0))
