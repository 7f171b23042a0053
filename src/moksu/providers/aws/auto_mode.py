"""The node class and instance types of auto mode, which follow EKS Auto Mode's."""

from typing import Protocol

from moksu.api import labels
from moksu.api.duration import format_duration
from moksu.api.model import Json
from moksu.api.settings import Settings
from moksu.providers.declaration import AutoMode

_AMI_SOAK_TIME = "moksu.sh/ami-soak-time"


class _Discovering(Protocol):
    async def default_node_class(self, role: str) -> Json:
        """The `role` and the subnet and security group selectors of a class that suits the cluster."""


async def _first_class_spec(provider: _Discovering, settings: Settings) -> Json:
    return await provider.default_node_class(settings.auto.auto_node_role) | _disks()


def _kept_class_fields(settings: Settings) -> Json:
    spec: Json = {"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}
    if settings.auto.auto_node_role:
        spec |= {"role": settings.auto.auto_node_role, "instanceProfile": None}
    annotations = {_AMI_SOAK_TIME: format_duration(settings.auto.auto_ami_soak_time)}
    return {"metadata": {"annotations": annotations}, "spec": spec}


def _disks() -> Json:
    """Bottlerocket's system disk, and a data disk as large as EKS Auto Mode's."""
    return {
        "blockDeviceMappings": [
            {"deviceName": device, "ebs": {"volumeSize": size, "volumeType": "gp3", "encrypted": True}}
            for device, size in (("/dev/xvda", "4Gi"), ("/dev/xvdb", "80Gi"))
        ]
    }


AUTO_MODE = AutoMode(
    first_class_spec=_first_class_spec,
    kept_class_fields=_kept_class_fields,
    requirements=(
        {"key": f"{labels.AWS_GROUP}/instance-category", "operator": "In", "values": ["c", "m", "r"]},
        {"key": f"{labels.AWS_GROUP}/instance-generation", "operator": "Gt", "values": ["4"]},
    ),
)
