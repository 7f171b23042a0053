"""The machine that a claim asks AKS for. AKS chooses its image and disk type, and boots it."""

import math
from collections.abc import Mapping

from moksu.api import labels
from moksu.api.core import UNREGISTERED, Taint
from moksu.api.model import Json, without_nulls
from moksu.api.nodeclaim import NodeClaim
from moksu.api.quantity import PODS, parse_quantity
from moksu.catalog.types import Choice
from moksu.providers.azure import names
from moksu.providers.azure.nodeclass import AKSNodeClassSpec, KubeletConfiguration
from moksu.providers.azure.sizes import NVIDIA_GPU

_RESERVED_DOMAINS = ("kubernetes.io", "k8s.io", names.AKS_DOMAIN, f"topology.{names.DISK_DRIVER}")
_RESERVED_LABELS = ("agentpool", "storageprofile", "storagetier", "accelerator")


def machine_request(
    claim: NodeClaim, spec: AKSNodeClassSpec, choice: Choice, kubernetes_version: str, tags: Mapping[str, str]
) -> Json:
    size, zone = choice.instance_type, choice.offering.zone
    required = {
        requirement.key: requirement.values[0]
        for requirement in claim.spec.requirements
        if requirement.operator == "In" and len(requirement.values) == 1
    }
    node_labels = {**required, **claim.labels, **choice.labels}
    # AKS puts `nodeTaints` back when they are removed, so all go in as initialisation taints.
    taints = (*(claim.spec.taints or ()), *(claim.spec.startup_taints or ()), UNREGISTERED)
    driver = {"driver": "Install" if spec.gpu.mode == "Driver" else "None"}
    properties = {
        "mode": "System" if node_labels.get(names.MODE) == "system" else "User",
        "priority": "Spot" if choice.offering.capacity_type == labels.SPOT else "Regular",
        "hardware": {"vmSize": size.name, "gpuProfile": driver if NVIDIA_GPU in size.capacity else None},
        "network": {"vnetSubnetID": spec.vnet_subnet_id},
        "operatingSystem": {
            "osType": "Linux",
            "osSKU": spec.image_family,
            "osDiskSizeGB": spec.os_disk_size_gb,
        },
        "kubernetes": {
            "orchestratorVersion": kubernetes_version,
            "maxPods": size.capacity[PODS],
            "nodeLabels": {key: value for key, value in node_labels.items() if not _is_reserved(key)}
            | {labels.DO_NOT_SYNC_TAINTS: "true"},
            "nodeInitializationTaints": list(dict.fromkeys(map(_taint_text, taints))),
            "kubeletConfig": _kubelet_config(spec.kubelet) if spec.kubelet else None,
        },
        "security": {
            "enableEncryptionAtHost": spec.security.encryption_at_host,
            "enableVTPM": spec.security.trusted_launch.vtpm,
            "enableSecureBoot": spec.security.trusted_launch.secure_boot,
        },
        "tags": _tags({**spec.tags, "compute.aks.billing": "linux", **tags}),
    }
    zones = [] if zone == names.NO_ZONE else [zone.rpartition("-")[2]]
    return {"zones": zones, "properties": without_nulls(properties)}


def _is_reserved(key: str) -> bool:
    """AKS or kubelet would refuse it. The node gets it from its claim when it registers."""
    domain = f".{key.rpartition('/')[0]}"
    return key in _RESERVED_LABELS or domain.endswith(tuple(f".{reserved}" for reserved in _RESERVED_DOMAINS))


def _taint_text(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"


def _tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Azure allows no slash in a key, and does not tell keys apart by case. Of two alike, the later wins."""
    spelt = ((key.replace("/", "_"), value) for key, value in tags.items())
    return dict({key.lower(): (key, value) for key, value in spelt}.values())


def _kubelet_config(kubelet: KubeletConfiguration) -> Json:
    log_bytes = parse_quantity(kubelet.container_log_max_size.replace("K", "k").replace("ki", "Ki"))
    pids = kubelet.pod_pids_limit
    return {
        "cpuManagerPolicy": kubelet.cpu_manager_policy,
        "cpuCfsQuota": kubelet.cpu_cfs_quota,
        "cpuCfsQuotaPeriod": kubelet.cpu_cfs_quota_period,
        "imageGcHighThreshold": kubelet.image_gc_high_threshold_percent,
        "imageGcLowThreshold": kubelet.image_gc_low_threshold_percent,
        "topologyManagerPolicy": kubelet.topology_manager_policy,
        "allowedUnsafeSysctls": list(kubelet.allowed_unsafe_sysctls) or None,
        "containerLogMaxSizeMB": math.ceil(log_bytes / 2**20),
        "containerLogMaxFiles": kubelet.container_log_max_files,
        "podMaxPids": None if pids is None else max(-1, min(pids, 2**31 - 1)),
        "failSwapOn": kubelet.fail_swap_on,
    }
