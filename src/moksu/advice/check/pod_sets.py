"""The pods that one object stands for, whatever its kind."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from moksu.advice.check.fixes import Fix, patch
from moksu.advice.check.runtime import Runtime, runtime_of
from moksu.api.errors import InputError
from moksu.api.fields import FieldPath, lookup
from moksu.api.meta import Object, ObjectMeta
from moksu.api.model import Json, without_nulls
from moksu.api.pod import Pod
from moksu.api.podspec import PodSpec
from moksu.api.requirements import LabelSelector
from moksu.api.workloads import PodTemplateSpec, Workload
from moksu.manifests.document import Document
from moksu.manifests.loading import Manifests
from moksu.planning.model.admission import admit, is_admitted
from moksu.planning.snapshot import Snapshot

_TEMPLATE = ("spec", "template")
_TEMPLATES: dict[tuple[str, str], tuple[str, ...]] = {
    ("apps", "Deployment"): _TEMPLATE,
    ("apps", "StatefulSet"): _TEMPLATE,
    ("apps", "ReplicaSet"): _TEMPLATE,
    ("apps", "DaemonSet"): _TEMPLATE,
    ("", "ReplicationController"): _TEMPLATE,
    ("argoproj.io", "Rollout"): _TEMPLATE,
    ("batch", "Job"): _TEMPLATE,
    ("batch", "CronJob"): ("spec", "jobTemplate", *_TEMPLATE),
    ("", "Pod"): (),
}
_REPLICATED = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Rollout")
_NAME_LABELS = ("app.kubernetes.io/name", "k8s-app", "app")
_HOOKS = ("helm.sh/hook", "argocd.argoproj.io/hook")
_SCALERS = {"HorizontalPodAutoscaler": "minReplicas", "ScaledObject": "minReplicaCount"}

Name = tuple[str, str, str]
"""Kind, namespace and name."""


@dataclass(eq=False, kw_only=True)
class PodSet:
    document: Document
    kind: str
    namespace: str
    template: tuple[str, ...]
    """The path to the pods' `metadata` and `spec`."""
    labels: Mapping[str, str]
    selector: LabelSelector
    annotations: Mapping[str, str]
    spec: PodSpec
    """As the API server would admit it."""
    runtime: Runtime
    replicas: int
    fewest: int
    """The fewest replicas that it runs with, if it runs at all."""
    autoscaled: bool
    pods: list[Pod] = field(default_factory=list)
    """Those that a cluster has made."""

    @property
    def replicated(self) -> bool:
        return self.kind in _REPLICATED

    @property
    def is_job(self) -> bool:
        return self.kind in ("Job", "CronJob")

    @property
    def is_placeholder(self) -> bool:
        """Pods of negative priority hold room for others, and are meant to be thrown out."""
        return (self.spec.priority or 0) < 0

    @cached_property
    def programs(self) -> set[str]:
        """What it calls itself, and the last parts of its images' names."""
        images = (each.repository.rpartition("/")[2] for each in self.runtime.containers)
        return {*images, *(self.labels.get(key, "") for key in _NAME_LABELS)}

    @cached_property
    def is_hook(self) -> bool:
        """It runs for a moment, during an install or a test."""
        return any(lookup(self.document.body, "metadata", "annotations", key) for key in _HOOKS)

    def path(self, *steps: str | int) -> FieldPath:
        """To a field of the pods' spec."""
        return (*self.template, "spec", *steps)

    def written(self, *keys: str) -> Any:
        return lookup(self.document.body, *self.template, "spec", *keys)

    def patch_spec(self, value: Json, advice: str, *, safe: bool = False) -> Fix:
        # A Job's template, and most of a pod, cannot change; kustomize would replace a Rollout's lists whole.
        frozen = self.kind == "Rollout" or (self.kind in ("Job", "Pod") and self.document.stored)
        return patch(self.document, self.path(), value, advice, safe=safe and not frozen)

    def annotate(self, key: str, value: str, advice: str, *, safe: bool = False) -> Fix:
        frozen = self.kind == "Job" and self.document.stored
        path = (*self.template, "metadata", "annotations")
        return patch(self.document, path, {key: value}, advice, safe=safe and not frozen)


def namespace_of(document: Document) -> str:
    """For a namespaced kind, typed or not."""
    return document.namespace or "default"


def pod_sets(manifests: Manifests, snapshot: Snapshot) -> tuple[list[PodSet], list[Pod]]:
    """Also the pods that belong to nothing which has a template here, such as an operator's."""
    documents = {
        _name(each): each
        for each in manifests.documents
        if (each.group, each.kind) in _TEMPLATES and each.name and _template_of(each)
    }
    parents = {name: parent for name, each in documents.items() if (parent := _parent(each)) is not None}
    minimums = dict(_autoscaler_minimums(manifests.documents))
    sets = {
        name: _pod_set(each, manifests.objects.get(each), minimums.get(name), snapshot)
        for name, each in documents.items()
        if parents.get(name) not in documents
        and not (name in parents and each.kind == "Pod")
        and not _is_over(each, owned=name in parents)
    }
    foreign: list[Pod] = []
    for pod in snapshot.pods():
        if is_admitted(pod) and pod.active:
            owner = _owner(pod, sets, parents)
            (sets[owner].pods if owner in sets else foreign).append(pod)
    return list(sets.values()), foreign


def is_workload(document: Document) -> bool:
    return (document.group, document.kind) in _TEMPLATES


def template_error(document: Document, *, typed: bool) -> str:
    """Why `pod_sets` would refuse the object, or nothing."""
    try:
        if document.kind in _SCALERS:
            list(_autoscaler_minimums((document,)))
        elif is_workload(document) and document.name and _template_of(document):
            _read_template(document, typed=typed)
            _count(document, "replicas")
    except InputError as error:
        return str(error)
    return ""


def _name(document: Document) -> Name:
    return document.kind, namespace_of(document), document.name


def _template_of(document: Document) -> Any:
    return lookup(document.body, *_TEMPLATES[document.group, document.kind])


def _parent(document: Document) -> Name | None:
    owners = lookup(document.body, "metadata", "ownerReferences")
    for owner in owners if isinstance(owners, list) else ():
        if lookup(owner, "controller"):
            return str(owner.get("kind")), namespace_of(document), str(owner.get("name"))
    return None


def _owner(pod: Pod, sets: Mapping[Name, PodSet], parents: Mapping[Name, Name]) -> Name:
    controller = pod.controller
    if controller is None:
        return "Pod", pod.namespace, pod.name
    name = (controller.kind, pod.namespace, controller.name)
    if name in sets:
        return name
    deployment = ("Deployment", pod.namespace, pod.workload.partition("/")[2])
    return parents.get(name, deployment if controller.kind == "ReplicaSet" else name)


def _is_over(document: Document, *, owned: bool) -> bool:
    """Finished, being deleted, or an old revision."""
    body = document.body
    conditions = lookup(body, "status", "conditions")
    return (
        bool(lookup(body, "metadata", "deletionTimestamp"))
        or lookup(body, "status", "phase") in ("Succeeded", "Failed")
        or (owned and document.kind == "ReplicaSet" and lookup(body, "spec", "replicas") == 0)
        or any(
            lookup(each, "type") in ("Complete", "Failed") and lookup(each, "status") == "True"
            for each in (conditions if isinstance(conditions, list) else ())
        )
    )


def _autoscaler_minimums(documents: tuple[Document, ...]) -> Iterator[tuple[Name, int]]:
    for each in documents:
        if each.kind in _SCALERS and isinstance(target := lookup(each.body, "spec", "scaleTargetRef"), dict):
            name = (str(target.get("kind", "Deployment")), namespace_of(each), str(target.get("name")))
            yield name, max(_count(each, _SCALERS[each.kind]), 1)


def _count(document: Document, key: str) -> int:
    value = lookup(document.body, "spec", key)
    if value is not None and (not isinstance(value, int) or value < 0):
        raise document.error(("spec", key), "must be a whole number")
    return 1 if value is None else value


def _read_template(document: Document, *, typed: bool) -> tuple[PodTemplateSpec, Runtime]:
    try:
        written = without_nulls(_template_of(document))
        template = msgspec.convert(written, PodTemplateSpec)
        _ = typed or template.spec.requests  # the reader has checked the amounts of typed kinds
        return template, runtime_of(written.get("spec", {}))
    except (msgspec.ValidationError, InputError) as error:
        path = _TEMPLATES[document.group, document.kind]
        raise document.error(path, str(error).replace("`$.", "`")) from None


def _pod_set(document: Document, typed: Object | None, minimum: int | None, snapshot: Snapshot) -> PodSet:
    kind, namespace, name = _name(document)
    path = _TEMPLATES[document.group, kind]
    template, runtime = _read_template(document, typed=typed is not None)
    spec = admit(template.spec, namespace, snapshot)
    selector = typed.spec.selector if isinstance(typed, Workload) else None
    replicas = _count(document, "replicas") if kind in _REPLICATED else 1
    if minimum and not document.stored:
        replicas = max(replicas, minimum)
    return PodSet(
        document=document,
        kind=kind,
        namespace=namespace,
        template=path,
        labels=_labels(template.metadata, kind, name),
        selector=selector or LabelSelector(match_labels=template.metadata.labels),
        annotations=template.metadata.annotations,
        spec=spec,
        runtime=runtime,
        replicas=replicas,
        fewest=minimum or max(replicas, 1),
        autoscaled=minimum is not None,
    )


def _labels(metadata: ObjectMeta, kind: str, name: str) -> Mapping[str, str]:
    if kind != "Job":
        return metadata.labels
    return metadata.labels | {"job-name": name, "batch.kubernetes.io/job-name": name}
