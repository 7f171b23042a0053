"""What the labels of a node say about it when no NodePool launched it."""

from collections.abc import Mapping

from moksu.api import labels
from moksu.api.meta import Object
from moksu.catalog.types import InstanceType
from moksu.planning.snapshot import Snapshot

AUTOSCALER_DRAIN = "ToBeDeletedByClusterAutoscaler"
AUTOSCALER_CANDIDATE = "DeletionCandidateOfClusterAutoscaler"

_GROUP_LABELS = (
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "kops.k8s.io/instancegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
)
# How node groups and other clouds say spot.
_SPOT_LABELS = (
    ("eks.amazonaws.com/capacityType", "spot"),
    ("node.kubernetes.io/lifecycle", "spot"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
    ("cloud.google.com/gke-spot", "true"),
)


def group_of(own: Mapping[str, str]) -> str:
    return next(filter(None, map(own.get, _GROUP_LABELS)), "")


def capacity_type_of(own: Mapping[str, str]) -> str:
    """Empty for a machine that no cloud has labelled."""
    if labels.CAPACITY_TYPE in own:
        return own[labels.CAPACITY_TYPE]
    if any(own.get(key, "").lower() == value for key, value in _SPOT_LABELS):
        return labels.SPOT
    return labels.ON_DEMAND if labels.INSTANCE_TYPE in own else ""


def node_price(
    node_or_claim: Object, snapshot: Snapshot, types_by_name: Mapping[str, InstanceType]
) -> float | None:
    """Dollars an hour. A pool's own price comes first, since overlays may have changed it."""
    price = snapshot.price_of(node_or_claim)
    return listed_price(node_or_claim.labels, types_by_name) if price is None else price


def listed_price(own: Mapping[str, str], types_by_name: Mapping[str, InstanceType]) -> float | None:
    """Dollars an hour: in the node's zone, or else in any."""
    instance_type, kind = types_by_name.get(own.get(labels.INSTANCE_TYPE, "")), capacity_type_of(own)
    offered = (
        [each for each in instance_type.offerings if each.capacity_type == kind] if instance_type else []
    )
    in_zone = [each for each in offered if each.zone == own.get(labels.ZONE)]
    return next((each.price for each in in_zone or offered), None)
