"""AKSNodeClass (karpenter.azure.com/v1beta1): how a pool's machines are configured."""

import hashlib

import msgspec
from msgspec import field
from msgspec.structs import replace

from moksu.api.meta import Condition, Model, Object
from moksu.api.model import Json, without_defaults
from moksu.api.resources import typed


class KubeletConfiguration(Model):
    cpu_manager_policy: str = "none"
    cpu_cfs_quota: bool = field(default=True, name="cpuCFSQuota")
    cpu_cfs_quota_period: str = field(default="100ms", name="cpuCFSQuotaPeriod")
    image_gc_high_threshold_percent: int | None = field(default=None, name="imageGCHighThresholdPercent")
    image_gc_low_threshold_percent: int | None = field(default=None, name="imageGCLowThresholdPercent")
    topology_manager_policy: str = "none"
    allowed_unsafe_sysctls: tuple[str, ...] = ()
    container_log_max_size: str = "50Mi"
    container_log_max_files: int = 5
    pod_pids_limit: int | None = None
    fail_swap_on: bool | None = None


class TrustedLaunch(Model):
    vtpm: bool = False
    secure_boot: bool = False


class Security(Model):
    encryption_at_host: bool = False
    trusted_launch: TrustedLaunch = TrustedLaunch()


class GPU(Model):
    mode: str = "Driver"


class ArtifactStreaming(Model):
    enabled: bool = False


class AKSNodeClassSpec(Model):
    vnet_subnet_id: str | None = field(default=None, name="vnetSubnetID")
    os_disk_size_gb: int = field(default=128, name="osDiskSizeGB")
    image_family: str = "Ubuntu"
    max_pods: int | None = None
    tags: dict[str, str] = {}
    kubelet: KubeletConfiguration | None = None
    security: Security = Security()
    gpu: GPU = GPU()
    fips_mode: str = "Disabled"
    artifact_streaming: ArtifactStreaming = ArtifactStreaming()
    local_dns: Json | None = field(default=None, name="localDNS")
    linux_os_config: Json | None = field(default=None, name="linuxOSConfig")

    @property
    def unsupported(self) -> list[str]:
        """The fields that ask for something which moksu cannot give a machine."""
        asked = {
            "fipsMode": self.fips_mode != "Disabled",
            "artifactStreaming": self.artifact_streaming.enabled,
            "localDNS": self.local_dns and self.local_dns.get("mode") != "Disabled",
            "linuxOSConfig": self.linux_os_config,
        }
        return [name for name, is_asked in asked.items() if is_asked]

    @property
    def hash(self) -> str:
        """Tags drift nothing. Defaults are left out, so a field added in a later release changes no hash."""
        hashed = without_defaults(replace(self, tags={}, local_dns=None, linux_os_config=None))
        return hashlib.sha256(msgspec.json.encode(hashed, order="sorted")).hexdigest()[:16]


class AKSNodeClassStatus(Model):
    kubernetes_version: str = ""
    conditions: tuple[Condition, ...] = ()


class AKSNodeClass(Object):
    spec: AKSNodeClassSpec = AKSNodeClassSpec()
    status: AKSNodeClassStatus = AKSNodeClassStatus()


AKS_NODE_CLASSES = typed("karpenter.azure.com/v1beta1", AKSNodeClass, "aksnodeclasses")
