"""A snapshot's pods, each under a controller that brings it back as it was.

Workloads are rebuilt around their pods, at the revision that the simulated controllers would give them, so that
nothing rolls out or scales merely because it was restored.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from moksu.api import labels as keys
from moksu.api.meta import OwnerReference
from moksu.api.model import Json, to_json
from moksu.api.pod import Pod
from moksu.api.resources import DAEMON_SETS, DEPLOYMENTS, NODES, PDBS, REPLICA_SETS, STATEFUL_SETS, Resource
from moksu.api.workloads import DaemonSet, Deployment, PodDisruptionBudget, StatefulSet, Workload
from moksu.kube.errors import ApiError
from moksu.manifests.document import Warn
from moksu.planning.snapshot import Snapshot
from moksu.simulation.apiserver.storage import Record, merge
from moksu.simulation.kubernetes.controller import REVISION_LABEL, controller_reference, scaled, template_hash
from moksu.simulation.restoring.other_controllers import OtherControllers
from moksu.simulation.restoring.pods import put_pod, spec_of, template_of
from moksu.simulation.restoring.writer import Writer, plain_metadata

_OF_ONE_ORDINAL = (REVISION_LABEL, "apps.kubernetes.io/pod-index", "statefulset.kubernetes.io/pod-name")
_NOT_SIMULATED = "simulated.moksu.sh/v1"
"""An owner of this version is of no kind that the garbage collector could find missing."""

Owner = tuple[str, str]
"""A kind and a key."""


def restore_workloads(writer: Writer, snapshot: Snapshot, warn: Warn) -> None:
    by_owner: dict[Owner, list[Pod]] = defaultdict(list)
    for pod in snapshot.pods():
        stays = pod.active and (pod.movable or pod.is_daemon or pod.is_static)
        if stays and (not pod.node_name or pod.node_name in snapshot.nodes):
            by_owner[_owner_of(pod, snapshot)].append(pod)
    restorer = _Restorer(writer, snapshot, warn)
    for key, deployment in snapshot.deployments.items():
        restorer.deployment(deployment, by_owner.pop((DEPLOYMENTS.kind, key), []))
    for key, daemon_set in snapshot.daemon_sets.items():
        restorer.daemon_set(daemon_set, by_owner.pop((DAEMON_SETS.kind, key), []))
    for key, stateful_set in snapshot.stateful_sets.items():
        names = {f"{stateful_set.name}-{index}" for index in range(stateful_set.spec.replicas)}
        if all(pod.name in names for pod in by_owner.get((STATEFUL_SETS.kind, key), ())):
            restorer.stateful_set(stateful_set, by_owner.pop((STATEFUL_SETS.kind, key), []))
    for (kind, key), pods in by_owner.items():
        if kind == REPLICA_SETS.kind:
            restorer.replica_set(key, pods)
        elif kind == DAEMON_SETS.kind:
            restorer.missing_daemon_set(key, pods)
        else:
            for pod in pods:
                restorer.other_pod(pod)
    for budget in snapshot.pdbs.values():
        restorer.budget(budget)


def _owner_of(pod: Pod, snapshot: Snapshot) -> Owner:
    owner = pod.controller
    if owner is None:
        return "", ""
    key = f"{pod.namespace}/{owner.name}"
    has_revision = owner.kind == REPLICA_SETS.kind and keys.POD_TEMPLATE_HASH in pod.labels
    if has_revision and pod.workload in snapshot.deployments:
        return DEPLOYMENTS.kind, pod.workload
    return owner.kind, key


class _Restorer:
    def __init__(self, writer: Writer, snapshot: Snapshot, warn: Warn) -> None:
        self._writer = writer
        self._snapshot = snapshot
        self._warn = warn
        self._others = OtherControllers(writer.server)
        self._unscaled: list[Pod] = []
        """The pods whose controller has no scale in the simulation."""

    def deployment(self, deployment: Deployment, pods: Sequence[Pod]) -> None:
        replicas = min(deployment.spec.replicas, len(pods))
        changes: Json = {"replicas": replicas}
        if pods:
            changes["template"] = template_of(pods, without_labels=[keys.POD_TEMPLATE_HASH])
        owner = self._put_workload(DEPLOYMENTS, deployment, changes)
        label = {keys.POD_TEMPLATE_HASH: template_hash(owner)}
        template = merge(owner.spec["template"], {"metadata": {"labels": label}})
        metadata = {
            "name": f"{deployment.name}-{label[keys.POD_TEMPLATE_HASH]}",
            "namespace": deployment.namespace,
            "labels": template["metadata"]["labels"],
            "ownerReferences": [controller_reference(owner)],
        }
        spec = {
            "replicas": replicas,
            "minReadySeconds": deployment.spec.min_ready_seconds,
            "selector": merge(owner.spec["selector"], {"matchLabels": label}),
            "template": template,
        }
        self._put_pods(pods, self._writer.put(REPLICA_SETS, {"metadata": metadata, "spec": spec}), label)

    def replica_set(self, key: str, pods: Sequence[Pod]) -> None:
        """One of a Rollout, of another controller, or of a Deployment that the dump leaves out."""
        namespace, _, name = key.partition("/")
        known = self._snapshot.replica_sets.get(key)
        shared = dict(set.intersection(*(set(pod.labels.items()) for pod in pods)))
        label = {REVISION_LABEL: "restored"} if not shared else {}
        template = merge(template_of(pods), {"metadata": {"labels": label}})
        metadata: Json = plain_metadata(known) if known else {"name": name, "namespace": namespace}
        if known and known.controller:
            metadata["ownerReferences"] = [_not_simulated(known.controller)]
        spec = {"replicas": len(pods), "selector": {"matchLabels": shared | label}, "template": template}
        self._put_pods(pods, self._writer.put(REPLICA_SETS, {"metadata": metadata, "spec": spec}), label)

    def stateful_set(self, stateful_set: StatefulSet, pods: Sequence[Pod]) -> None:
        claimed = [claim.name for claim in stateful_set.spec.volume_claim_templates]
        changes: Json = {
            "replicas": stateful_set.spec.replicas,
            "podManagementPolicy": "Parallel",
            "volumeClaimTemplates": [
                {"spec": {}} | claim for claim in to_json(stateful_set.spec.volume_claim_templates)
            ],
        }
        if pods:
            template = changes["template"] = template_of(pods, without_labels=_OF_ONE_ORDINAL)
            volumes = template["spec"].get("volumes", ())
            template["spec"]["volumes"] = [volume for volume in volumes if volume.get("name") not in claimed]
        owner = self._put_workload(STATEFUL_SETS, stateful_set, changes)
        for pod in pods:
            # The simulated controller lists the claims last, and a successor must be its pod's twin.
            spec = spec_of(pod)
            ordered = sorted(spec.get("volumes", ()), key=lambda volume: _rank(volume.get("name"), claimed))
            labels = {REVISION_LABEL: template_hash(owner)}
            self._put_pod(pod, [controller_reference(owner)], labels, spec | {"volumes": ordered})

    def daemon_set(self, daemon_set: DaemonSet, pods: Sequence[Pod]) -> None:
        owner = self._put_workload(DAEMON_SETS, daemon_set, {})
        self._put_pods(pods, owner, {REVISION_LABEL: template_hash(owner)})

    def missing_daemon_set(self, key: str, pods: Sequence[Pod]) -> None:
        """Its pods' affinity names only their own node, so it is taken to cover the pools that they are in."""
        namespace, _, name = key.partition("/")
        nodes = [self._snapshot.nodes[pod.node_name] for pod in pods if pod.node_name]
        pools = {node.labels.get(keys.NODE_POOL, "") for node in nodes}
        terms = [{"key": keys.NODE_POOL, "operator": "In", "values": [pool]} for pool in sorted(pools - {""})]
        if "" in pools or not pools:
            terms.append({"key": keys.NODE_POOL, "operator": "DoesNotExist"})
        required = {"nodeSelectorTerms": [{"matchExpressions": [term]} for term in terms]}
        template = template_of(pods, without_labels=[REVISION_LABEL])
        template["spec"]["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}
        }
        body = {"metadata": {"name": name, "namespace": namespace}, "spec": {"template": template}}
        owner = self._writer.put(DAEMON_SETS, body)
        self._put_pods(pods, owner, {REVISION_LABEL: template_hash(owner)})

    def other_pod(self, pod: Pod) -> None:
        if pod.is_static:
            if node := self._writer.server.table(NODES).get(pod.node_name):
                self._put_pod(pod, [controller_reference(node)], {})
            return
        owner = pod.controller
        owners = [_not_simulated(owner)] if owner else []
        self._put_pod(pod, owners, {})
        self._unscaled.append(pod)
        has_volume = any(volume.persistent_volume_claim for volume in pod.spec.volumes)
        keeps_name = owner is None or owner.kind == STATEFUL_SETS.kind or has_volume
        name = {"name": pod.name} if keeps_name or owner is None else {"generateName": f"{owner.name}-"}
        metadata = name | {"namespace": pod.namespace, "ownerReferences": owners}
        self._others.keep(pod.key, merge(template_of([pod]), {"metadata": metadata}))

    def budget(self, budget: PodDisruptionBudget) -> None:
        """One that is relative to a scale which is not simulated keeps the number of pods that it wants now."""
        spec, status = to_json(budget.spec), budget.status
        # The real controller expects no pods where it cannot find their scale either, and allows nothing.
        if any(map(budget.covers, self._unscaled)) and (status is None or status.expected_pods):
            covered = sum(pod.active and budget.covers(pod) for pod in self._snapshot.pods())
            if status is not None:
                wanted = status.desired_healthy
            elif (spare := spec.get("maxUnavailable")) is not None:
                wanted = max(covered - scaled(spare, covered, round_up=True), 0)
            else:
                wanted = scaled(spec.get("minAvailable", 0), covered, round_up=True)
            spec = merge(spec, {"maxUnavailable": None, "minAvailable": wanted})
        self._writer.put(PDBS, {"metadata": plain_metadata(budget), "spec": spec})

    def _put_workload(self, resource: Resource[Any], workload: Workload, changes: Json) -> Record[Any]:
        spec = {"selector": {}, "template": {}} | to_json(workload.spec) | changes
        spec["template"] = {"spec": {"containers": []}} | spec["template"]
        return self._writer.put(resource, {"metadata": plain_metadata(workload), "spec": spec})

    def _put_pods(self, pods: Sequence[Pod], owner: Record[Any], labels: Json) -> None:
        for pod in pods:
            self._put_pod(pod, [controller_reference(owner)], labels)

    def _put_pod(self, pod: Pod, owners: list[Json], labels: Json, spec: Json | None = None) -> None:
        try:
            put_pod(self._writer, pod, owners, labels, spec)
        except ApiError as error:
            self._warn(f"Pod/{pod.key} is left out: {error.message}")


def _not_simulated(owner: OwnerReference) -> Json:
    return {"uid": f"{owner.kind}/{owner.name}"} | dict(to_json(owner)) | {"apiVersion": _NOT_SIMULATED}


def _rank(name: str, claimed: Sequence[str]) -> int:
    return claimed.index(name) if name in claimed else -1
