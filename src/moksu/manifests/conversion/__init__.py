"""Older Karpenter objects, and EKS Auto Mode's, as v1.

A conversion keeps the meaning, so it writes out each default that has since changed. What cannot
be kept gets a warning. Converted documents still point at the lines that the user wrote.
"""

from collections.abc import Callable, Iterable

from moksu.api.errors import InputError
from moksu.api.resources import NODE_CLASSES, NODE_POOLS
from moksu.manifests.conversion import auto_mode, kubelet, v1alpha5, v1beta1
from moksu.manifests.conversion.workloads import convert_workload
from moksu.manifests.document import Document, Warn, raise_all

Converter = Callable[[Document, Warn], list[Document]]


def _drop_claim(document: Document, warn: Warn) -> list[Document]:
    warn(document.describe((), "left out: only the controller writes these, one for each node"))
    return []


_CONVERTERS: dict[tuple[str, str], Converter] = {
    ("karpenter.sh/v1beta1", "NodePool"): v1beta1.convert_pool,
    ("karpenter.sh/v1beta1", "NodeClaim"): _drop_claim,
    ("karpenter.k8s.aws/v1beta1", "EC2NodeClass"): v1beta1.convert_class,
    ("karpenter.sh/v1alpha5", "Provisioner"): v1alpha5.convert_provisioner,
    ("karpenter.sh/v1alpha5", "Machine"): _drop_claim,
    ("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate"): v1alpha5.convert_template,
    (f"{auto_mode.GROUP}/v1", "NodeClass"): auto_mode.convert_class,
}


def to_v1(documents: Iterable[Document], warn: Warn, *, leftovers: bool = False) -> list[Document]:
    """`leftovers` also mends what v1 accepts but ignores: old names in any object, and parked kubelet settings.

    Workloads are mended anyway when they come with the old pools that they were written for.
    """
    converted: list[Document] = []
    errors = []
    old_pools = False
    for document in documents:
        converter = _CONVERTERS.get((document.api_version, document.kind))
        if document.api_version == NODE_POOLS.api_version and auto_mode.is_auto_pool(document):
            converter = auto_mode.convert_pool
        old_pools |= converter in (auto_mode.convert_pool, v1alpha5.convert_provisioner, v1beta1.convert_pool)
        try:
            if converter and document.name:
                converted += converter(document, warn)
            elif converter:
                raise document.error(("metadata", "name"), "is required; check the indentation")
            elif leftovers and document.api_version == NODE_POOLS.api_version:
                converted.append(kubelet.unpark(document))
            else:
                converted.append(document)
        except InputError as error:
            errors.append(str(error))
    raise_all(errors)
    _refuse_namesakes(converted)
    if leftovers:
        auto_mode.warn_of_dependents(converted, warn)
    if leftovers or old_pools:
        # Mending a pool that is v1 already would change its hash, and so drift its nodes in a plan.
        converted = [
            convert_workload(document, warn)
            if leftovers or document.origins or document.kind != "NodePool"
            else document
            for document in converted
        ]
    return kubelet.move_to_classes(converted, warn)


def _refuse_namesakes(documents: list[Document]) -> None:
    """Objects of different old kinds can become the same v1 object."""
    seen: dict[str, Document] = {}
    for document in documents:
        if document.group in (NODE_POOLS.group, NODE_CLASSES.group) and document.name:
            first = seen.setdefault(document.label, document)
            if first is not document and (first.origins or document.origins):
                raise document.error(
                    (), f"becomes {document.label}, as the object at {first.place()} does: rename one"
                )
