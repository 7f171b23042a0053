"""Taints and tolerations. Startup taints are left out by whoever lists a site's taints."""

from moksu.api.core import Toleration, untolerated
from moksu.planning.model.bits import Bits, union
from moksu.planning.model.label_index import Sites


def tolerated(sites: Sites, tolerations: tuple[Toleration, ...], *, soft: bool = False) -> Bits:
    def compute() -> Bits:
        groups = sites.taint_groups
        return union(group for taints, group in groups if not untolerated(taints, tolerations, soft=soft))

    return sites.masks.get(("tolerated", tolerations, soft), compute)
