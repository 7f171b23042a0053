"""A scenario that starts from a real cluster's nodes and pods, and not from an empty cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moksu.advice.snapshots import SnapshotBuilder
from moksu.api.fields import lookup
from moksu.api.meta import Object
from moksu.api.pod import Pod
from moksu.api.resources import DEPLOYMENTS, STATEFUL_SETS, resource_of
from moksu.api.workloads import Job
from moksu.manifests.document import Document, Warn
from moksu.manifests.loading import Manifests
from moksu.planning.snapshot import Snapshot
from moksu.simulation.cluster import SimulatedCluster
from moksu.simulation.restoring import restore

_ROLLOUT_FIELDS = ("strategy", "updateStrategy", "podManagementPolicy")


@dataclass(frozen=True, kw_only=True)
class LiveCluster:
    """One reading of a cluster."""

    documents: Sequence[Document]
    undocumented: Sequence[Object]
    """The objects that are only typed, such as nodes and the pods of workloads."""
    controller_settings: Mapping[str, str]
    now: float


@dataclass(frozen=True, kw_only=True)
class RealStart:
    snapshot: Snapshot
    now: float
    manifests: Manifests

    def restore(self, cluster: SimulatedCluster, warn: Warn) -> list[Document]:
        """Returns the workloads that were written by hand over running ones, which are yet to be applied."""
        restore(cluster, self.snapshot, warn)
        running = {pod.workload for pod in self.snapshot.pods() if pod.node_name}
        edited = []
        for document, obj in self.manifests.objects.items():
            resource = resource_of(obj)
            if resource not in (DEPLOYMENTS, STATEFUL_SETS) or cluster.get(resource, obj.key) is None:
                continue
            if not document.stored and obj.key in running:
                edited.append(document)
            pace = {
                field: value for field in _ROLLOUT_FIELDS if (value := lookup(document.body, "spec", field))
            }
            cluster.patch(resource, obj.key, {"spec": pace})
        return edited


def snapshot_at_start(objects: Sequence[Object], builder: SnapshotBuilder) -> Snapshot:
    """The runs that CronJobs have begun are left out, since nothing says when they would end."""
    scheduled = {
        obj.key
        for obj in objects
        if isinstance(obj, Job) and obj.controller and obj.controller.kind == "CronJob"
    }

    def is_scheduled(obj: Object) -> bool:
        if isinstance(obj, Pod):
            return obj.controller is not None and obj.controller.kind == "Job" and obj.workload in scheduled
        return isinstance(obj, Job) and obj.key in scheduled

    return builder.from_files([obj for obj in objects if not is_scheduled(obj)])
