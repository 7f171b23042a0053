"""Label, annotation, taint and finalizer names that Kubernetes and Karpenter define."""

from collections.abc import Iterable, Mapping

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
WINDOWS_BUILD = "node.kubernetes.io/windows-build"
EXCLUDE_FROM_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"
POD_TEMPLATE_HASH = "pod-template-hash"

NODE_POOL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
REGISTERED = "karpenter.sh/registered"
INITIALIZED = "karpenter.sh/initialized"
DO_NOT_SYNC_TAINTS = "karpenter.sh/do-not-sync-taints"

AWS_GROUP = "karpenter.k8s.aws"
NODE_CLASS = f"{AWS_GROUP}/ec2nodeclass"
ZONE_ID = "topology.k8s.aws/zone-id"
RESERVATION_ID = f"{AWS_GROUP}/capacity-reservation-id"
INSTANCE_FAMILY = f"{AWS_GROUP}/instance-family"
MIRRORED_PREFIXES = {"eks.amazonaws.com/instance-": f"{AWS_GROUP}/instance-"}
"""Nodes get their instance labels under EKS Auto Mode's names too."""
AWS_CLOUD_LABELS = (f"{AWS_GROUP}/", ZONE_ID)
AWS_ALIASES = {"topology.ebs.csi.aws.com/zone": ZONE}

RESERVED = "reserved"
SPOT = "spot"
ON_DEMAND = "on-demand"
CAPACITY_TYPES = (RESERVED, SPOT, ON_DEMAND)  # in the order that a launch tries them

DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
POOL_HASH = "karpenter.sh/nodepool-hash"
POOL_HASH_VERSION = "karpenter.sh/nodepool-hash-version"
TERMINATION_TIMESTAMP = "karpenter.sh/nodeclaim-termination-timestamp"
MIN_VALUES_RELAXED = "karpenter.sh/nodeclaim-min-values-relaxed"

UNREGISTERED_TAINT = "karpenter.sh/unregistered"
DISRUPTED_TAINT = "karpenter.sh/disrupted"
UNSCHEDULABLE_TAINT = "node.kubernetes.io/unschedulable"

TERMINATION_FINALIZER = "karpenter.sh/termination"

# Deprecated spellings, which kubelet and the cloud controller still set beside the current ones.
# Node class kinds add their own, and those of the default kind are known from the start.
ALIASES = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    **AWS_ALIASES,
}

_FROM_CLOUD = {ZONE, REGION, ARCH, OS, INSTANCE_TYPE, WINDOWS_BUILD, CAPACITY_TYPE, *AWS_CLOUD_LABELS}
_CLASS_LABELS = {NODE_CLASS}


def declare_cloud_labels(keys: Iterable[str], aliases: Mapping[str, str], *, class_label: str) -> None:
    _FROM_CLOUD.update(keys)
    ALIASES.update(aliases)
    _CLASS_LABELS.add(class_label)


def names_zone(key: str) -> bool:
    """Whether the label's value follows from the zone alone."""
    return ALIASES.get(key, key) in (ZONE, ZONE_ID)


def is_class_label(key: str) -> bool:
    return key in _CLASS_LABELS


def is_set_by_cloud(key: str) -> bool:
    """Whether the instance decides this label's value, so that a pool or pod can only select it."""
    if ALIASES.get(key, key) in _FROM_CLOUD:
        return True
    return key[: key.find("/") + 1] in _FROM_CLOUD and key not in _CLASS_LABELS
