"""Whether a pod's replacement should start before the pod is evicted, and whether that is safe.

A surge takes the `pod-template-hash` label off the pod. Its ReplicaSet then makes another, while
Services and PDBs, which select on the other labels, still count both.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from moksu.api.annotations import declare
from moksu.api.errors import InputError
from moksu.api.labels import NODE_POOL, POD_TEMPLATE_HASH
from moksu.api.model import Json, Model, to_json
from moksu.api.pod import SURGING, Pod
from moksu.api.settings import Settings
from moksu.api.settings.fields import boolean
from moksu.api.timestamps import format_timestamp, parse_timestamp
from moksu.api.workloads import Deployment
from moksu.planning.caches import CacheKey, Memo
from moksu.planning.model.pdbs import scaled
from moksu.planning.model.policy import SURGE
from moksu.planning.model.records import encode, read
from moksu.planning.model.spreading import is_replicated
from moksu.planning.snapshot import Snapshot

SURGE_AFTER = declare(
    "moksu.sh/surge-after",
    "Pod",
    "A surge was undone, and is not tried again before this time.",
    set_by_moksu=True,
)

_SHARED_ACCESS = frozenset({"ReadWriteMany", "ReadOnlyMany"})


class SurgeRecord(Model):
    hash: str
    deployment: str
    generation: int
    replica_set: str
    started: float


@dataclass(frozen=True)
class SurgeVerdict:
    deployment: Deployment | None
    refusal: str = ""
    """Why two copies would be unsafe, so that the pod is evicted like any other."""
    wait: str = ""
    """Why the surge cannot start yet."""
    by_pool: bool = False
    """Only its pool asks for the surge, and not the workload's owner."""


def surge_of(pod: Pod) -> SurgeRecord | None:
    return read(pod, SURGING, SurgeRecord)


_ASKED = CacheKey(lambda: Memo[bool](4))


def is_asked_for(snapshot: Snapshot) -> bool:
    """Whether any pool or Deployment mentions surge. If not, only a pod that does itself needs a verdict."""
    owners = (snapshot.pools, snapshot.deployments)
    return snapshot.caches[_ASKED].get(
        tuple(map(id, owners)),
        lambda: any(SURGE in owner.annotations for kind in owners for owner in kind.values()),
        keep_alive=owners,
    )


def surge_verdict(pod: Pod, snapshot: Snapshot, now: float, settings: Settings) -> SurgeVerdict | None:
    """Returns None unless the pod is Ready, has been opted in, and is its workload's only replica."""
    if not settings.disruption.surge or not pod.ready or not is_replicated(pod):
        return None
    workload = snapshot.workload_of(pod)
    if workload is not None and workload.spec.replicas != 1:
        return None
    node = snapshot.nodes.get(pod.node_name)
    pool = snapshot.pools.get(node.labels.get(NODE_POOL, "")) if node else None
    asker = next((source for source in (pod, workload, pool) if source and SURGE in source.annotations), None)
    deployment = workload if isinstance(workload, Deployment) and POD_TEMPLATE_HASH in pod.labels else None
    try:
        if asker is None or not boolean(asker.annotations[SURGE].strip()):
            return None
    except InputError as error:
        return SurgeVerdict(deployment, wait=f"{SURGE}: {error}") if deployment else None
    if deployment is None:
        owner = (workload and workload.controller) or pod.controller
        refusal = f"it belongs to a {owner.kind if owner else 'pod'}, and only a Deployment can surge"
        return SurgeVerdict(None, refusal=refusal) if workload else None
    if refusal := _refusal(pod, deployment, snapshot):
        return SurgeVerdict(deployment, refusal=refusal)
    if now < _retry_time(pod):
        return SurgeVerdict(deployment, wait="its last surge was undone")
    status = deployment.status
    rolling = status.replicas > 1 or status.observed_generation < deployment.metadata.generation
    return SurgeVerdict(
        deployment, wait="its Deployment is rolling out" if rolling else "", by_pool=asker is pool
    )


def start_patch(pod: Pod, deployment: Deployment, now: float) -> Json | None:
    """The ReplicaSet stays an owner, so that deleting the Deployment still deletes the pod."""
    owner = pod.controller
    if owner is None or POD_TEMPLATE_HASH not in pod.labels or not pod.active:
        return None
    record = SurgeRecord(
        hash=pod.labels[POD_TEMPLATE_HASH],
        deployment=deployment.key,
        generation=deployment.metadata.generation,
        replica_set=owner.name,
        started=now,
    )
    owners = [
        to_json(reference) | ({"controller": False} if reference is owner else {})
        for reference in pod.metadata.owner_references
    ]
    changes = {
        "labels": {POD_TEMPLATE_HASH: None},
        "annotations": {SURGING: encode(record), SURGE_AFTER: None},
    }
    return {"metadata": {**changes, "ownerReferences": owners}}


def undo_patch(pod: Pod, retry_at: float | None = None) -> Json | None:
    """Gives the pod back to its ReplicaSet, which then removes the spare: the unready one first."""
    if SURGING not in pod.annotations:
        return None
    record = surge_of(pod)
    replica_set = next(
        (reference for reference in pod.metadata.owner_references if reference.kind == "ReplicaSet"), None
    )
    # A ReplicaSet's name ends with its hash, so even a damaged record can be undone.
    revision = record.hash if record else replica_set.name.rpartition("-")[2] if replica_set else None
    adopt = pod.controller is None
    owners = [
        to_json(reference) | ({"controller": True} if adopt and reference is replica_set else {})
        for reference in pod.metadata.owner_references
    ]
    annotations = {SURGING: None, SURGE_AFTER: format_timestamp(retry_at) if retry_at else None}
    changes = {"labels": {POD_TEMPLATE_HASH: revision}, "annotations": annotations}
    return {"metadata": {**changes, "ownerReferences": owners}}


def _retry_time(pod: Pod) -> float:
    try:
        return parse_timestamp(pod.annotations.get(SURGE_AFTER, ""))
    except InputError:
        return 0.0


def _refusal(pod: Pod, deployment: Deployment, snapshot: Snapshot) -> str:
    if deployment.spec.strategy.type == "Recreate":
        return "its Deployment's strategy is Recreate"
    if (rolling := deployment.spec.strategy.rolling_update) and not scaled(
        rolling.max_surge, 1, unreadable=0
    ):
        return "its Deployment's maxSurge is 0"
    for volume in pod.spec.volumes:
        if volume.in_tree_driver:
            return f"its volume {volume.name} has a single writer"
        if source := volume.persistent_volume_claim:
            claim = snapshot.volume_claims.get(f"{pod.namespace}/{source.claim_name}")
            if claim is None or _SHARED_ACCESS.isdisjoint(claim.spec.access_modes):
                return f"its PersistentVolumeClaim {source.claim_name} has a single writer"
    for entry in pod.spec.resource_claims:
        if entry.resource_claim_name:
            return f"its ResourceClaim {entry.resource_claim_name} ties a second copy to the same node"
    for _, service in sorted(snapshot.services.items()):
        if service.namespace == pod.namespace and _selects_on_hash(service.spec.selector, pod):
            return f"Service {service.name} selects on {POD_TEMPLATE_HASH}, so it would drop the pod"
    return ""


def _selects_on_hash(selector: Mapping[str, str], pod: Pod) -> bool:
    return POD_TEMPLATE_HASH in selector and selector.items() <= pod.labels.items()
