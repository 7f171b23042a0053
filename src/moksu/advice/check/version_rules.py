"""Rules on names and versions that Karpenter v1, and so moksu, no longer reads."""

import re
import shlex
from collections.abc import Iterator

from moksu.advice.check.finding import Fault, rule
from moksu.advice.check.fixes import Fix, patch
from moksu.advice.check.subject import Subject
from moksu.api.core import Node
from moksu.api.fields import FieldPath, lookup
from moksu.api.labels import DO_NOT_DISRUPT
from moksu.api.nodeclass import KUBELET_ANNOTATION
from moksu.api.nodepool import NodePool
from moksu.api.resources import resource_for
from moksu.manifests.conversion import auto_mode
from moksu.manifests.conversion.workloads import RENAMED
from moksu.manifests.document import Document
from moksu.planning.model.pod_protection import SAFE_TO_EVICT, SCALE_DOWN_DISABLED
from moksu.planning.model.selectors import mentioned

_OLD_CRON_JOBS = ("batch/v1beta1", "CronJob")


@rule(
    "old-api-version",
    "warning",
    "An object is written in an API version that is no longer served",
    why="A current cluster refuses it, and some defaults have changed since.",
    remedy="Run `moksu convert`, which keeps the meaning of Karpenter's objects.",
)
def old_api_version(subject: Subject) -> Iterator[Fault]:
    seen: set[Document] = set()
    for document in subject.manifests.documents:
        old = document.original
        resource = resource_for(document.api_version, document.kind)
        current = (
            "batch/v1" if (old.api_version, old.kind) == _OLD_CRON_JOBS else resource and resource.api_version
        )
        if not current or current == old.api_version or old.group == auto_mode.GROUP or old in seen:
            continue
        seen.add(old)
        if old.api_version == document.api_version:
            fix = Fix("Change the version.", code=f"apiVersion: {current}")
        else:
            fix = Fix("Convert it.", code=_convert(old))
        yield Fault(old, ("apiVersion",), f"{old.api_version} has been replaced by {current}", fix)


def _convert(document: Document) -> str:
    return shlex.join(["moksu", "convert", "-f", re.sub("^(<stdin>|cluster)$", "-", document.source.name)])


@rule(
    "old-annotation",
    "warning",
    "An annotation or label has been renamed",
    why="The old name is silently ignored, so a protection is gone, or a selector matches no node.",
    remedy="Use the new name. `moksu convert` rewrites them all.",
    details="Cluster Autoscaler's `safe-to-evict` and `scale-down-disabled` count only with "
    "`--honor-cluster-autoscaler-annotations=false`.",
)
def old_annotation(subject: Subject) -> Iterator[Fault]:
    ignored = {(key, "true") for key, new in RENAMED.items() if new == DO_NOT_DISRUPT}
    if not subject.settings.disruption.honor_cluster_autoscaler_annotations:
        ignored |= {(SAFE_TO_EVICT, "false"), (SCALE_DOWN_DISABLED, "true")}
    for each in subject.pod_sets:
        yield from _old_protections(each.document.original, (*each.template, "metadata"), ignored)
        for key in {requirement.key for requirement in mentioned(each.spec)} & RENAMED.keys():
            fix = Fix("Rename the label.", code=_convert(each.document))
            yield Fault(each.document, each.path(), f"selects on {key}, which is now {RENAMED[key]}", fix)
    for document, _ in subject.written(Node):
        yield from _old_protections(document, ("metadata",), ignored)
    for document, _ in subject.written(NodePool):
        yield from _old_protections(document.original, ("spec", "template", "metadata"), ignored)
        if lookup(document.original.body, "metadata", "annotations", KUBELET_ANNOTATION):
            fix = Fix("Move the settings to the node class.", code=_convert(document))
            path = ("metadata", "annotations", KUBELET_ANNOTATION)
            yield Fault(document, path, f"the kubelet settings in {KUBELET_ANNOTATION} are ignored", fix)


def _old_protections(
    document: Document, metadata: tuple[str, ...], ignored: set[tuple[str, str]]
) -> Iterator[Fault]:
    annotations = lookup(document.body, *metadata, "annotations")
    if not isinstance(annotations, dict) or DO_NOT_DISRUPT in annotations:
        return
    path: FieldPath = (*metadata, "annotations")
    for key, value in sorted(ignored):
        if annotations.get(key) == value:
            fix = patch(document, path, {DO_NOT_DISRUPT: "true"}, "Add the annotation's new name.", safe=True)
            yield Fault(document, (*path, key), f"{key} is ignored: it is now {DO_NOT_DISRUPT}", fix)
            return
