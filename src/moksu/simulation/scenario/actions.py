"""What a timeline can do to a cluster."""

from dataclasses import dataclass
from typing import Any, Protocol

from moksu.api import labels as keys
from moksu.api.model import Json
from moksu.api.resources import JOBS, Resource
from moksu.providers.simulated.faults import Offerings
from moksu.providers.simulated.kubelet import RUN_FOR
from moksu.simulation.apiserver.storage import merge
from moksu.simulation.cluster import SimulatedCluster


class Action(Protocol):
    async def perform(self, cluster: SimulatedCluster) -> None: ...


@dataclass(frozen=True)
class SetReplicas:
    resource: Resource[Any]
    key: str
    replicas: int

    async def perform(self, cluster: SimulatedCluster) -> None:
        cluster.scale(self.key, self.replicas, self.resource)


@dataclass(frozen=True)
class RollOut:
    """As `kubectl rollout restart`."""

    resource: Resource[Any]
    key: str

    async def perform(self, cluster: SimulatedCluster) -> None:
        annotations = {"kubectl.kubernetes.io/restartedAt": cluster.server.timestamp()}
        cluster.patch(
            self.resource, self.key, {"spec": {"template": {"metadata": {"annotations": annotations}}}}
        )


@dataclass(frozen=True)
class StartJob:
    manifest: Json
    pods: int
    seconds: float

    async def perform(self, cluster: SimulatedCluster) -> None:
        given = self.manifest["metadata"]
        metadata = {"generateName": f"{given['name']}-", "namespace": given.get("namespace")}
        changes = {
            "parallelism": self.pods,
            "completions": self.pods,
            "suspend": None,
            "ttlSecondsAfterFinished": 0,
            "template": {"metadata": {"annotations": {RUN_FOR: f"{self.seconds:f}s"}}},
        }
        spec = merge(self.manifest["spec"], changes)
        cluster.apply({"apiVersion": JOBS.api_version, "kind": JOBS.kind, "metadata": metadata, "spec": spec})


@dataclass(frozen=True)
class InterruptSpot:
    share: float
    zone: str
    notice_seconds: float

    async def perform(self, cluster: SimulatedCluster) -> None:
        """Each instance takes its own chance, so that few large nodes and many small ones run the same risk."""
        rng = cluster.random(f"interruptions at {cluster.elapsed}")
        for instance in cluster.cloud.instances():
            labels = instance.cloud_labels
            exposed = labels[keys.CAPACITY_TYPE] == keys.SPOT and self.zone in ("", labels[keys.ZONE])
            if exposed and rng.random() < self.share:
                cluster.interrupt(instance.name, self.notice_seconds)


@dataclass(frozen=True)
class SellOut:
    offerings: Offerings
    seconds: float
    ends_instances: bool = False

    async def perform(self, cluster: SimulatedCluster) -> None:
        cluster.set_faults(sold_out=(*cluster.cloud.faults.sold_out, self.offerings))
        if self.ends_instances:
            for instance in cluster.cloud.instances():
                if instance.cloud_labels[keys.ZONE] == self.offerings.zone:
                    cluster.spawn(cluster.cloud.end(instance.name))
        await cluster.advance(self.seconds)
        sold_out = list(cluster.cloud.faults.sold_out)
        sold_out.remove(self.offerings)
        cluster.set_faults(sold_out=tuple(sold_out))


@dataclass(frozen=True)
class ReleaseImage:
    async def perform(self, cluster: SimulatedCluster) -> None:
        cluster.set_faults(image=str(int(cluster.cloud.faults.image) + 1))
