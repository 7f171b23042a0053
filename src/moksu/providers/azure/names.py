"""The labels, annotations and tags of AKS nodes, as Azure's Karpenter provider spells them."""

from moksu.api.annotations import declare

GROUP = "karpenter.azure.com"
AKS_DOMAIN = "kubernetes.azure.com"

PLACEMENT_SCOPE = f"{GROUP}/placement-scope"

CLUSTER = f"{AKS_DOMAIN}/cluster"
DATAPLANE = f"{AKS_DOMAIN}/ebpf-dataplane"
MODE = f"{AKS_DOMAIN}/mode"
OS_SKU = f"{AKS_DOMAIN}/os-sku"
PRIORITY_LABELS = (f"{AKS_DOMAIN}/priority", f"{AKS_DOMAIN}/scalesetpriority")

NO_ZONE = "0"
"""The zone label of a node that is in no availability zone."""
DISK_DRIVER = "disk.csi.azure.com"
DISK_ZONE = f"topology.{DISK_DRIVER}/zone"

CLASS_FINALIZER = f"{GROUP}/termination"
MACHINE_ID = f"{GROUP}/aks-machine-resource-id"
CLASS_HASH = declare(
    "moksu.sh/aks-class-hash",
    "NodeClaim",
    "The hash of the AKSNodeClass that the machine was created from.",
    set_by_moksu=True,
)

CLUSTER_TAG = f"{GROUP}_cluster"
CLAIM_TAG = f"{GROUP}_aksmachine_nodeclaim"
POOL_TAG = "karpenter.sh_nodepool"
CLASS_HASH_TAG = "moksu.sh_class-hash"
NEWEST_IMAGE_TAG = "moksu.sh_newest-image"
