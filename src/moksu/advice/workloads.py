"""What Argo Rollouts and pod autoscalers mean for a plan or a simulation, which know only the built-in kinds.

Replica counts come from the same reading as `check`'s.
"""

from collections.abc import Iterator, Sequence

from moksu.api.fields import FieldPath, lookup
from moksu.api.model import Json
from moksu.api.pod import Pod
from moksu.api.requirements import LabelSelector
from moksu.api.resources import DEPLOYMENTS
from moksu.api.workloads import ReplicaSet
from moksu.manifests.document import Document, Warn
from moksu.manifests.loading import Manifests, decode_all
from moksu.planning.snapshot import Snapshot

ROLLOUT = ("argoproj.io", "Rollout")
CRON_JOB = ("batch", "CronJob")
AUTOSCALERS = (("autoscaling", "HorizontalPodAutoscaler"), ("keda.sh", "ScaledObject"))

_LIKE_DEPLOYMENTS = (ROLLOUT, ("", "ReplicationController"))
# Kinds that run pods which nothing in the object spells out as a pod template.
_OTHER_WORKLOADS = (
    "HelmRelease",
    "SparkApplication",
    "ScheduledSparkApplication",
    "FlinkDeployment",
    "Workflow",
    "CronWorkflow",
    "InferenceService",
    "Kafka",
    "KafkaNodePool",
)
_SIGNS_OF_PODS = ("containers", "image", "imageName", "instances", "podTemplate")
# Kinds that speak of pods and images without running any.
_ABOUT_WORKLOADS = ("CustomResourceDefinition", "ClusterPolicy", "Policy", "ImageRepository")
_DEEPEST_TEMPLATE = 8
_TEMPLATE = ("spec", "template")


def kind_of(document: Document) -> tuple[str, str]:
    return document.group, document.kind


def with_running_replicas(manifests: Manifests, warn: Warn) -> Manifests:
    """Each Rollout becomes a Deployment, and each autoscaled workload has at least its minimum."""
    return scaled_manifests(manifests, warn)[0]


def scaled_manifests(manifests: Manifests, warn: Warn) -> tuple[Manifests, dict[str, int]]:
    """As `with_running_replicas`, and each minimum above one, by the label of the resulting document."""
    if not any(kind_of(document) in (*_LIKE_DEPLOYMENTS, *AUTOSCALERS) for document in manifests.documents):
        return manifests, {}
    # The import brings every rule of `check`, which most plans do not need.
    from moksu.advice.check.pod_sets import pod_sets

    documents = _with_referenced_templates(manifests.documents, warn)
    workloads, _ = pod_sets(Manifests(documents, manifests.objects), Snapshot())
    changed: dict[Document, Document] = {}
    for workload in workloads:
        document = workload.document
        if kind_of(document) in _LIKE_DEPLOYMENTS:
            if not _has_made_pods(document, workload.selector, manifests):
                changed[document] = _as_deployment(document, workload.replicas, workload.selector)
        elif workload.replicated and workload.autoscaled:
            spec = document.body["spec"] | {"replicas": workload.replicas}
            changed[document] = document.converted(document.body | {"spec": spec})
    typed = decode_all(changed.values(), lambda _: None).objects
    result = tuple(changed.get(document, document) for document in documents)
    known = manifests.objects | typed
    minimums = {
        changed.get(workload.document, workload.document).label: workload.fewest
        for workload in workloads
        if workload.autoscaled and workload.fewest > 1
    }
    return Manifests(
        result, {document: known[document] for document in result if document in known}
    ), minimums


def left_out(manifests: Manifests) -> Iterator[Document]:
    """The objects that would run pods, but whose pods cannot be worked out from them."""
    for document in manifests.documents:
        known = document in manifests.objects or kind_of(document) in _LIKE_DEPLOYMENTS
        if not known and runs_pods(document):
            yield document


def runs_pods(document: Document) -> bool:
    spec = document.body.get("spec")
    if document.kind in _ABOUT_WORKLOADS or lookup(spec, "suspend") is True:
        return False
    return document.kind in _OTHER_WORKLOADS or _has_pod_spec(spec)


def _namespace(document: Document) -> str:
    return document.namespace or "default"


def _has_pod_spec(value: object, depth: int = 0) -> bool:
    if depth > _DEEPEST_TEMPLATE or not isinstance(value, dict | list):
        return False
    if isinstance(value, dict) and any(value.get(key) for key in _SIGNS_OF_PODS):
        return True
    children = value.values() if isinstance(value, dict) else value
    return any(_has_pod_spec(child, depth + 1) for child in children)


def _with_referenced_templates(documents: Sequence[Document], warn: Warn) -> tuple[Document, ...]:
    """A Rollout with a `workloadRef` takes the template of a Deployment, and takes over from it."""
    by_name = {(document.kind, _namespace(document), document.name): document for document in documents}
    result = dict(zip(documents, documents, strict=True))
    for rollout in documents:
        reference = lookup(rollout.body, "spec", "workloadRef")
        if kind_of(rollout) != ROLLOUT or not isinstance(reference, dict):
            continue
        source = by_name.get((str(reference.get("kind")), _namespace(rollout), str(reference.get("name"))))
        if source is None:
            warn(
                rollout.describe(("spec", "workloadRef"), "is not among the inputs, so its pods are left out")
            )
            continue
        spec = rollout.body["spec"] | {"template": lookup(source.body, *_TEMPLATE)}
        origins: dict[FieldPath, tuple[Document, FieldPath]] = {
            (): (rollout, ()),
            _TEMPLATE: (source, _TEMPLATE),
        }
        result[rollout] = Document(rollout.body | {"spec": spec}, rollout.source, rollout.prefix, origins)
        if not source.stored:
            result.pop(source, None)
    return tuple(result.values())


def _has_made_pods(document: Document, selector: LabelSelector, manifests: Manifests) -> bool:
    """In a dump, its ReplicaSets or pods speak for it."""
    return document.stored and any(
        isinstance(obj, Pod | ReplicaSet)
        and obj.namespace == _namespace(document)
        and selector.matches(obj.labels)
        for obj in manifests.objects.values()
    )


def _as_deployment(document: Document, replicas: int, selector: LabelSelector) -> Document:
    written = document.body["spec"]
    spec: Json = {
        "replicas": replicas,
        "selector": {"matchLabels": dict(selector.match_labels)},
        "template": written["template"],
    }
    # A blue-green rollout starts a whole second set before it stops the first.
    if lookup(written, "strategy", "blueGreen") is not None:
        spec["strategy"] = {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}
    elif isinstance(canary := lookup(written, "strategy", "canary"), dict):
        limits = {key: canary[key] for key in ("maxSurge", "maxUnavailable") if key in canary}
        spec["strategy"] = {"rollingUpdate": limits}
    identity = {"apiVersion": DEPLOYMENTS.api_version, "kind": DEPLOYMENTS.kind}
    return document.converted(identity | {"metadata": document.body["metadata"], "spec": spec})
