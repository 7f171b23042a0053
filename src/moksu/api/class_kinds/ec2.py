"""EC2NodeClass, and the labels and volumes of the nodes that it describes."""

from collections.abc import Iterator

from moksu.api import labels
from moksu.api.class_kinds.kind import NodeClassKind
from moksu.api.crds.nodeclass import EC2_NODE_CLASS
from moksu.api.duration import parse_duration
from moksu.api.fields import Problem
from moksu.api.nodeclass import EC2NodeClass
from moksu.api.podspec import EBS_DRIVER
from moksu.api.value_problems import amount_problems, unreadable

_METRIC_LABELS = """
    capacity-reservation-id capacity-reservation-interruptible capacity-reservation-type instance-accelerator-count
    instance-accelerator-manufacturer instance-accelerator-name instance-capability-flex instance-category
    instance-cpu instance-cpu-manufacturer instance-cpu-sustained-clock-speed-mhz instance-ebs-bandwidth
    instance-encryption-in-transit-supported instance-family instance-generation instance-gpu-count
    instance-gpu-manufacturer instance-gpu-memory instance-gpu-name instance-hypervisor instance-local-nvme
    instance-memory instance-network-bandwidth instance-size instance-tenancy nitro-sandbox placement-group-id
    placement-group-partition
"""


def _problems(node_class: EC2NodeClass) -> Iterator[Problem]:
    kubelet, path = node_class.spec.kubelet, ("spec", "kubelet")
    yield from amount_problems((*path, "kubeReserved"), kubelet.kube_reserved)
    yield from amount_problems((*path, "systemReserved"), kubelet.system_reserved)
    for field, signals in (("evictionHard", kubelet.eviction_hard), ("evictionSoft", kubelet.eviction_soft)):
        yield from amount_problems(
            (*path, field), {key: value.removesuffix("%") for key, value in signals.items()}
        )
    for signal, period in kubelet.eviction_soft_grace_period.items():
        yield from unreadable((*path, "evictionSoftGracePeriod", signal), parse_duration, period)


EC2 = NodeClassKind(
    definition=EC2_NODE_CLASS,
    problems=_problems,
    launch_settings=lambda node_class: (node_class.spec, node_class.status.amis),
    cloud_labels=labels.AWS_CLOUD_LABELS,
    label_aliases=labels.AWS_ALIASES,
    metric_labels=(labels.ZONE_ID, *(f"{labels.AWS_GROUP}/{name}" for name in _METRIC_LABELS.split())),
    zonal_volume_drivers=(EBS_DRIVER,),
    billed_schemes=("aws",),
)
