"""The parts of Azure's answers that moksu reads."""

import re
from datetime import datetime

from msgspec import field

from moksu.api import labels
from moksu.api.model import Model
from moksu.providers.azure import names


class NetworkProfile(Model):
    network_plugin: str = "kubenet"
    network_plugin_mode: str = ""
    network_dataplane: str = ""


class ClusterProperties(Model):
    current_kubernetes_version: str
    provisioning_state: str = ""
    node_resource_group: str = ""
    network_profile: NetworkProfile = NetworkProfile()


class ManagedCluster(Model):
    location: str
    properties: ClusterProperties

    @property
    def default_max_pods(self) -> int:
        network = self.properties.network_profile
        if network.network_plugin == "azure" and network.network_plugin_mode != "overlay":
            return 30
        return 110 if network.network_plugin == "kubenet" else 250

    @property
    def node_labels(self) -> dict[str, str]:
        """AKS's own DaemonSets select nodes by these."""
        group = re.sub("[()]", "-", self.properties.node_resource_group)[:63]
        own = {names.CLUSTER: group if group[-1:].isalnum() else f"{group[:62]}z"}
        has_cilium = self.properties.network_profile.network_dataplane == "cilium"
        return own | ({names.DATAPLANE: "cilium"} if has_cilium else {})


class ErrorDetail(Model):
    code: str = ""
    message: str = ""
    details: tuple["ErrorDetail", ...] = ()


class MachineStatus(Model):
    creation_timestamp: datetime | None = None
    provisioning_error: ErrorDetail = ErrorDetail(message="AKS gave no reason")
    drift_action: str = ""
    drift_reason: str = ""
    vm_state: str = ""


class Hardware(Model):
    vm_size: str = ""


class KubernetesProfile(Model):
    orchestrator_version: str = ""
    current_orchestrator_version: str = ""


class MachineProperties(Model):
    resource_id: str = ""
    provisioning_state: str = ""
    priority: str = "Regular"
    node_image_version: str = ""
    tags: dict[str, str] = {}
    hardware: Hardware = Hardware()
    kubernetes: KubernetesProfile = KubernetesProfile()
    status: MachineStatus = MachineStatus()


class AksMachine(Model):
    id: str
    name: str
    zones: tuple[str, ...] = ()
    properties: MachineProperties = MachineProperties()

    @property
    def state(self) -> str:
        return self.properties.provisioning_state

    @property
    def size(self) -> str:
        return self.properties.hardware.vm_size

    @property
    def capacity_type(self) -> str:
        return labels.SPOT if self.properties.priority == "Spot" else labels.ON_DEMAND

    @property
    def evicted(self) -> bool:
        """A machine outlives its VM, which Azure deletes when it takes spot capacity back."""
        return self.properties.status.vm_state == "Deleted" and self.state != "Creating"

    @property
    def provider_id(self) -> str:
        """As the node will report it: the VM's id, with the resource group in lower case."""
        resource_id = self.properties.resource_id or self.id
        return "azure://" + re.sub(
            "(?i)(?<=/resourceGroups/)[^/]+", lambda group: group[0].lower(), resource_id
        )

    def zone(self, region: str) -> str:
        return f"{region}-{self.zones[0]}" if self.zones else names.NO_ZONE


class NodeImage(Model):
    os: str = ""
    sku: str = ""
    version: str = ""


class Capability(Model):
    name: str
    value: str


class SkuLocation(Model):
    zones: tuple[str, ...] | None = None


class Restriction(Model):
    type: str
    restriction_info: SkuLocation = SkuLocation()


class Sku(Model):
    resource_type: str = ""
    name: str = ""
    family: str = ""
    location_info: tuple[SkuLocation, ...] = ()
    capabilities: tuple[Capability, ...] = ()
    restrictions: tuple[Restriction, ...] = ()


class SkuPage(Model):
    value: tuple[Sku, ...]
    next_link: str | None = None


class RetailPrice(Model):
    arm_sku_name: str = ""
    sku_name: str = ""
    product_name: str = ""
    retail_price: float = 0
    effective_start_date: datetime
    effective_end_date: datetime | None = None


class RetailPricePage(Model):
    items: tuple[RetailPrice, ...] = field(name="Items")
    next_link: str | None = field(default=None, name="NextPageLink")
