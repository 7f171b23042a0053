"""The tags, labels, annotations and ids that Karpenter's AWS provider defines, and moksu's own tag."""

from moksu.api import labels
from moksu.api.nodeclass import EC2NodeClass

CLUSTER_TAG = "eks:eks-cluster-name"
CLAIM_TAG = "karpenter.sh/nodeclaim"
TOKEN_TAG = "moksu.sh/launch-token"
DISCOVERY_TAG = "karpenter.sh/discovery"

GPU_COUNT = f"{labels.AWS_GROUP}/instance-gpu-count"
ACCELERATOR_COUNT = f"{labels.AWS_GROUP}/instance-accelerator-count"
CAPACITY_BLOCK = "capacity-block"

CLASS_HASH = f"{labels.AWS_GROUP}/ec2nodeclass-hash"
CLASS_HASH_VERSION = f"{labels.AWS_GROUP}/ec2nodeclass-hash-version"
PROFILE_NAME = f"{labels.AWS_GROUP}/instance-profile-name"
TAGGED = f"{labels.AWS_GROUP}/tagged"
CLUSTER_NAME_TAGGED = f"compatibility.{labels.AWS_GROUP}/cluster-name-tagged"

CLASS_FINALIZER = f"{labels.AWS_GROUP}/termination"


def owner_tags(cluster_name: str, node_class: EC2NodeClass) -> dict[str, str]:
    """On all that is made for a class. The IAM policy grants nothing over a resource without them."""
    return {
        **node_class.spec.tags,
        f"kubernetes.io/cluster/{cluster_name}": "owned",
        CLUSTER_TAG: cluster_name,
        labels.NODE_CLASS: node_class.name,
    }


def provider_id(zone: str, instance_id: str) -> str:
    return f"aws:///{zone}/{instance_id}"


def instance_id(provider_id: str) -> str | None:
    """None for a node that is not an EC2 instance, such as a Fargate task."""
    last = provider_id.rpartition("/")[2]
    return last if provider_id.startswith("aws://") and last.startswith("i-") else None
