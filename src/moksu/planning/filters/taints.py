"""Taints and tolerations. Whoever lists a node's taints leaves its startup taints out."""

from moksu.api.core import Toleration, untolerated
from moksu.planning.model.bits import Bits, union
from moksu.planning.model.label_index import LabelIndex


def tolerated(labelled: LabelIndex, tolerations: tuple[Toleration, ...], *, soft: bool = False) -> Bits:
    def compute() -> Bits:
        groups = labelled.taint_groups
        return union(group for taints, group in groups if not untolerated(taints, tolerations, soft=soft))

    return labelled.masks.get(("tolerated", tolerations, soft), compute)
