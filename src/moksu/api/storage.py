"""Volumes and their drivers, cut down to what ties a pod to a zone or a node."""

from moksu.api.core import ObjectReference
from moksu.api.meta import Model, Object
from moksu.api.podspec import EBS_DRIVER, Present, VolumeClaimSpec
from moksu.api.quantity import Quantity
from moksu.api.requirements import NodeSelector

MIGRATED_PROVISIONERS = {
    "kubernetes.io/aws-ebs": EBS_DRIVER,
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
}
"""The CSI driver to which Kubernetes hands each in-tree provisioner's volumes."""
SELECTED_NODE = "volume.kubernetes.io/selected-node"
"""kube-scheduler sets it on a claim to have the volume made for that node. It stays once the claim is bound."""


class VolumeClaimStatus(Model):
    phase: str = "Pending"


class PersistentVolumeClaim(Object):
    spec: VolumeClaimSpec = VolumeClaimSpec()
    status: VolumeClaimStatus = VolumeClaimStatus()


class VolumeNodeAffinity(Model):
    required: NodeSelector | None = None


class CsiSource(Model):
    driver: str = ""
    volume_handle: str = ""


class PersistentVolumeSpec(Model):
    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    csi: CsiSource | None = None
    aws_elastic_block_store: Present | None = None
    capacity: dict[str, Quantity] = {}
    claim_ref: ObjectReference | None = None
    local: Present | None = None
    host_path: Present | None = None

    @property
    def driver(self) -> str:
        return self.csi.driver if self.csi else EBS_DRIVER if self.aws_elastic_block_store is not None else ""


class PersistentVolumeStatus(Model):
    phase: str = ""


class PersistentVolume(Object):
    spec: PersistentVolumeSpec = PersistentVolumeSpec()
    status: PersistentVolumeStatus = PersistentVolumeStatus()


class TopologyValues(Model):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Model):
    match_label_expressions: tuple[TopologyValues, ...] = ()


class StorageClass(Object):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class DriverAllocatable(Model):
    count: int | None = None


class NodeDriver(Model):
    name: str
    allocatable: DriverAllocatable = DriverAllocatable()


class CSINodeSpec(Model):
    drivers: tuple[NodeDriver, ...] | None = None


class CSINode(Object):
    spec: CSINodeSpec = CSINodeSpec()


class AttachmentSource(Model):
    persistent_volume_name: str = ""


class VolumeAttachmentSpec(Model):
    node_name: str = ""
    source: AttachmentSource = AttachmentSource()


class VolumeAttachment(Object):
    spec: VolumeAttachmentSpec = VolumeAttachmentSpec()
