"""A running pod as a manifest, and as the template of its successors."""

from collections.abc import Sequence
from statistics import median

from msgspec.structs import replace

from moksu.api.model import Json, to_json
from moksu.api.pod import Pod
from moksu.api.podspec import DEFAULT_SCHEDULER
from moksu.api.resources import PODS, PRIORITY_CLASSES
from moksu.providers.simulated.kubelet import READY_AFTER
from moksu.simulation.restoring.writer import Writer

_LONGEST_START_SECONDS = 240
"""A pod that turned ready later than this has more likely flapped than started slowly."""
_STUCK_SECONDS = 600
_OF_ONE_POD = ("controller.kubernetes.io/pod-deletion-cost", "moksu.sh/surge-after")


def spec_of(pod: Pod) -> Json:
    """Only one scheduler is simulated, so it stands in for all."""
    spec: Json = to_json(replace(pod.spec, scheduler_name=DEFAULT_SCHEDULER))
    return {"containers": [], **spec}


def template_of(pods: Sequence[Pod], *, without_labels: Sequence[str] = ()) -> Json:
    """From the newest pod and not from its workload, since webhooks add sidecars and change requests.

    An annotation that only some of the pods have was put on them by hand, and their successors will lack it.
    """
    newest = max(pods, key=lambda pod: pod.created_at)
    annotations = {
        key: value
        for key, value in newest.annotations.items()
        if key not in _OF_ONE_POD and all(key in pod.annotations for pod in pods)
    }
    starts = [
        seconds
        for pod in pods
        if pod.ready and pod.ready_changed and pod.start_time
        if 0 <= (seconds := (pod.ready_changed - pod.start_time).total_seconds()) <= _LONGEST_START_SECONDS
    ]
    if starts:
        annotations.setdefault(READY_AFTER, f"{median(starts):.0f}s")
    labels = {key: value for key, value in newest.labels.items() if key not in without_labels}
    return {"metadata": {"labels": labels, "annotations": annotations}, "spec": spec_of(newest)}


def put_pod(writer: Writer, pod: Pod, owners: list[Json], labels: Json, spec: Json | None = None) -> None:
    """It passes admission as its successor will, so that the two are alike. Raises ApiError if that refuses it."""
    server = writer.server
    writer.ensure_namespace(pod.namespace)
    if (name := pod.spec.priority_class_name) and server.table(PRIORITY_CLASSES).get(name) is None:
        writer.put(PRIORITY_CLASSES, {"metadata": {"name": name}, "value": pod.spec.priority or 0})
    changed = pod.ready_changed.timestamp() if pod.ready_changed else pod.created_at
    stuck = pod.node_name and not pod.ready and 0 < changed < server.clock.now() - _STUCK_SECONDS
    metadata = {
        "name": pod.name,
        "namespace": pod.namespace,
        "labels": pod.labels | labels,
        "annotations": pod.annotations | ({READY_AFTER: "Never"} if stuck else {}),
        "ownerReferences": owners,
    }
    placed = {"nodeName": pod.node_name} if pod.node_name else {}
    created = server.create(PODS, {"metadata": metadata, "spec": (spec or spec_of(pod)) | placed})
    born = to_json(pod.metadata.creation_timestamp) or writer.long_ago
    aged = created.json | {"metadata": created.metadata | {"creationTimestamp": born}}
    # Its real kubelet has admitted it, so the simulated one is not asked again.
    if pod.node_name:
        ready = {
            "type": "Ready",
            "status": str(pod.ready),
            "lastTransitionTime": to_json(pod.ready_changed) or born,
        }
        aged["status"] = {
            "phase": "Running",
            "startTime": to_json(pod.start_time) or born,
            "conditions": [ready],
        }
    server.store(PODS, created, aged)
