"""A machine as its kubelet would describe it to the API server."""

from moksu.api import labels as keys
from moksu.api.annotations import declare
from moksu.api.core import Taint
from moksu.api.devices import NodeDevice
from moksu.api.model import Json, Model, to_json
from moksu.api.quantity import Resources, format_resources
from moksu.api.timestamps import format_timestamp

IMAGE = declare(
    "moksu.sh/simulated-image", "Node", "The image that a simulated node booted.", set_by_moksu=True
)
KUBELET_VERSION = "v1.34.3-simulated"
SILENT_KUBELET = "NodeStatusUnknown"  # Kubernetes' reason when heartbeats stop


class SimulatedMachine(Model):
    name: str
    provider_id: str
    capacity: Resources
    allocatable: Resources
    labels: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    image: str = ""
    devices: tuple[NodeDevice, ...] = ()

    @property
    def node_labels(self) -> dict[str, str]:
        return {**self.labels, keys.HOSTNAME: self.name}

    def node_manifest(self, now: float, *, ready: bool = True, devices: bool = True) -> Json:
        """The Node has no address, so that nothing, `kubectl logs` included, ever dials it."""
        return {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": self.name,
                "labels": self.node_labels,
                "annotations": {IMAGE: self.image} if self.image else {},
            },
            "spec": {"providerID": self.provider_id, "taints": to_json(self.taints)},
            "status": {
                **self.resources(devices=devices),
                "conditions": [ready_condition(now)] if ready else [],
                "nodeInfo": {"kubeletVersion": KUBELET_VERSION},
            },
        }

    def resources(self, *, devices: bool = True) -> Json:
        """Without `devices`: before any device plugin has registered, GPUs' among them."""
        return {
            field: format_resources(
                {name: amount for name, amount in amounts.items() if devices or "/" not in name}
            )
            for field, amounts in (("capacity", self.capacity), ("allocatable", self.allocatable))
        }


def ready_condition(now: float, *, alive: bool = True) -> Json:
    status, reason = ("True", "KubeletReady") if alive else ("Unknown", SILENT_KUBELET)
    moment = format_timestamp(now)
    return {
        "type": "Ready",
        "status": status,
        "reason": reason,
        "lastHeartbeatTime": moment,
        "lastTransitionTime": moment,
    }
