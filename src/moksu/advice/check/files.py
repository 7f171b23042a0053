"""The inputs of a check, from folders as people keep them, with an account of all that was left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from moksu.advice.check.pod_sets import is_workload, template_error
from moksu.advice.check.terraform import TerraformBlock, read_blocks
from moksu.advice.check.variants import key_of, variants_of
from moksu.advice.descheduler import holds_policy
from moksu.advice.workloads import runs_pods
from moksu.api.errors import InputError
from moksu.api.fields import lookup
from moksu.api.resources import NODE_CLASSES
from moksu.manifests.conversion import auto_mode
from moksu.manifests.document import Document, Warn
from moksu.manifests.hcl import TerraformSource
from moksu.manifests.loading import Manifests
from moksu.manifests.repository import Repository, Skipped, SkipReason, read_repository
from moksu.manifests.tolerant import Loader

MOST_VARIANTS = 100

# These make workloads out of something that is not here.
_RELEASES = {
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("helm.cattle.io", "HelmChart"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
}
_NODE_GROUPS = re.compile(r"aws_eks_node_group|managed_node_groups|managed-node-group")
# No rule reads these, but for the descheduler's policy, so two definitions of one do not make two variants.
_UNREAD_KINDS = ("ConfigMap", "Secret", "Kustomization", "Component")
_UNCERTAIN = (
    SkipReason.CHART_TEMPLATE,
    SkipReason.RELEASE,
    SkipReason.UNKNOWN_WORKLOAD,
    SkipReason.NEEDS_VALUES,
)


@dataclass(frozen=True)
class Reading:
    repository: Repository
    variants: list[tuple[Manifests, frozenset[str]]]
    """Each with the files that another variant reports on."""
    terraform: list[TerraformBlock]

    @cached_property
    def has_unread_workloads(self) -> bool:
        found = self.repository
        return bool(found.errors) or any(skipped.reason in _UNCERTAIN for skipped in found.skipped)

    @cached_property
    def node_group_definitions(self) -> str:
        found = self.repository
        eksctl = (str(document.body) for document in found.documents if document.group == "eksctl.io")
        return "\n".join([*filter(_NODE_GROUPS.search, found.terraform.values()), *eksctl])


def read_files(paths: Sequence[str], excluded: Sequence[str], warn: Warn) -> Reading:
    found = read_repository(paths, excluded, warn)
    blocks = []
    for path, text in found.terraform.items():
        try:
            blocks += read_blocks(path, text)
        except InputError as error:
            found.errors.append(str(error))
    documents = [document for document in _not_replaced(found, warn) if _is_checkable(document, found)]
    variants = list(islice(variants_of(documents), MOST_VARIANTS + 1))
    if len(variants) > MOST_VARIANTS:
        raise InputError(
            f"objects are defined in more than {MOST_VARIANTS} different ways: check the folders one by one"
        )
    loader = Loader(warn)
    loaded = []
    for variant in variants:
        converted = loader.convert(_without_auto_mode_twins(variant.documents, warn))
        loaded.append((_with_sound_templates(loader.decode(converted), loader), variant.borrowed_files))
    found.errors = list(dict.fromkeys([*found.errors, *loader.errors]))
    found.skipped += dict.fromkeys(
        Skipped.of(SkipReason.NEEDS_VALUES, document) for document in loader.computed
    )
    found.has_unread_pools |= any(
        key_of(document)[0] == "NodePool" for document in (*loader.wrong, *loader.computed)
    )
    return Reading(found, loaded, blocks)


def _not_replaced(found: Repository, warn: Warn) -> Iterator[Document]:
    """A path that is given later replaces an earlier one's objects, as when a change follows a dump."""
    last = {
        (document.group, document.label): (index, document)
        for index, documents in enumerate(found.by_path)
        for document in documents
    }
    for index, documents in enumerate(found.by_path):
        for document in documents:
            last_index, latest = last[document.group, document.label]
            if last_index == index or not lookup(document.body, "metadata", "name"):
                yield document
            elif latest.body != document.body:
                warn(latest.describe((), f"replaces the one at {document.place()}"))
                found.skipped.append(Skipped.of(SkipReason.REPLACED, document))


def _is_checkable(document: Document, found: Repository) -> bool:
    if (document.group, document.kind) in _RELEASES:
        found.skipped.append(Skipped.of(SkipReason.RELEASE, document))
    elif _is_spark_template(document):
        found.skipped.append(Skipped.of(SkipReason.UNKNOWN_WORKLOAD, document))
        return False
    elif "." in document.group and not is_workload(document) and runs_pods(document):
        found.skipped.append(Skipped.of(SkipReason.UNKNOWN_WORKLOAD, document))
    return document.kind not in _UNREAD_KINDS or holds_policy(document.body)


def _is_spark_template(document: Document) -> bool:
    """Spark takes its pod templates in the form of Pods, and fills in their owners and requests itself."""
    containers = lookup(document.body, "spec", "containers") if document.kind == "Pod" else None
    return (
        isinstance(containers, list)
        and not document.stored
        and any(str(lookup(container, "name")).startswith("spark-kubernetes-") for container in containers)
    )


def _with_sound_templates(manifests: Manifests, loader: Loader) -> Manifests:
    """Rules read fields, such as probes, that the typed objects leave out."""
    unsound = set()
    for document in manifests.documents:
        if error := template_error(document, typed=document in manifests.objects):
            unsound.add(document)
            if isinstance(document.source, TerraformSource) and "${" in str(document.body.get("spec")):
                loader.computed.append(document)
            else:
                loader.errors.append(error)
    return Manifests(
        tuple(document for document in manifests.documents if document not in unsound),
        {document: obj for document, obj in manifests.objects.items() if document not in unsound},
    )


def _without_auto_mode_twins(documents: list[Document], warn: Warn) -> Iterator[Document]:
    """A file may hold one class in both forms, which would clash once converted."""
    classes = {document.name for document in documents if document.kind == NODE_CLASSES.kind}
    for document in documents:
        if document.group == auto_mode.GROUP and document.kind == "NodeClass" and document.name in classes:
            warn(document.describe((), f"skipped: there is an {NODE_CLASSES.kind} of the same name"))
        else:
            yield document
