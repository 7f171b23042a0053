"""The CustomResourceDefinitions, generated from the typed objects."""

from moksu.api.crds.capacity import CAPACITY_BUFFER, NODE_OVERLAY
from moksu.api.crds.common import Definition
from moksu.api.crds.nodeclass import EC2_NODE_CLASS
from moksu.api.crds.nodepool import NODE_CLAIM, NODE_POOL
from moksu.api.model import Json

DEFINITIONS = {
    each.kind: each for each in (NODE_POOL, NODE_CLAIM, EC2_NODE_CLASS, NODE_OVERLAY, CAPACITY_BUFFER)
}
"""By kind. Providers add their node classes."""


def all_crds(*node_classes: Definition) -> list[Json]:
    """With these kinds of node class, or else EC2NodeClass."""
    wanted = (NODE_POOL, NODE_CLAIM, *(node_classes or [EC2_NODE_CLASS]), NODE_OVERLAY, CAPACITY_BUFFER)
    return [definition.manifest() for definition in wanted]
