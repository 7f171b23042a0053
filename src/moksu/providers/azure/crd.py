"""The schema of AKSNodeClass. It keeps the fields that moksu does not support, so that they can be reported."""

import re
from typing import Any

from moksu.api.crds.common import CONDITIONS, STATUS_READY, Column, Definition, under
from moksu.api.crds.schema import Field, Rule
from moksu.providers.azure.nodeclass import AKS_NODE_CLASSES

_KEPT: dict[str, Any] = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_HIGH, _LOW = "imageGCHighThresholdPercent", "imageGCLowThresholdPercent"

_KUBELET = {
    "": Field(
        "Settings of each node's kubelet.",
        Rule(
            f"!has(self.{_HIGH}) || !has(self.{_LOW}) || self.{_HIGH} > self.{_LOW}",
            f"{_HIGH} must be greater than {_LOW}",
            lambda kubelet: kubelet.get(_HIGH, 101) > kubelet.get(_LOW, -1),
        ),
    ),
    _HIGH: Field(minimum=0, maximum=100),
    _LOW: Field(minimum=0, maximum=100),
    "cpuManagerPolicy": Field(enum=["none", "static"]),
    "topologyManagerPolicy": Field(enum=["none", "best-effort", "restricted", "single-numa-node"]),
    "containerLogMaxSize": Field(pattern="^[0-9]{1,9}[KMGTPE]i?$", expected="a size, such as 50Mi"),
    "containerLogMaxFiles": Field(minimum=2),
}

_SPEC = {
    "vnetSubnetID": Field(
        "The nodes' subnet. By default, the cluster's.",
        pattern=r"(?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Network"
        "/virtualNetworks/[^/]+/subnets/[^/]+$",
        expected="the resource id of a subnet",
    ),
    "osDiskSizeGB": Field(minimum=30, maximum=2048, default=128),
    "imageFamily": Field(enum=["Ubuntu", "Ubuntu2204", "Ubuntu2404", "AzureLinux"], default="Ubuntu"),
    "maxPods": Field("By default, AKS's number for the cluster's network plugin.", minimum=10, maximum=250),
    "tags": Field(
        "Tags for new machines.",
        Rule(
            "self.all(key, size(key) <= 512 && !key.matches(r'[<>%&?\\\\]'))",
            "a tag key has at most 512 characters, and none of < > % & ? \\",
            lambda tags: all(len(key) <= 512 and not re.search(r"[<>%&?\\]", key) for key in tags),
        ),
    ),
    "tags{}": Field(maxLength=256),
    **under("kubelet", _KUBELET),
    "gpu.mode": Field("Whether AKS installs the GPU driver.", enum=["Driver", "None"]),
    "fipsMode": Field("FIPS is not supported.", enum=["FIPS", "Disabled"]),
    "artifactStreaming": Field("Not supported."),
    "localDNS": Field("Not supported.", **_KEPT),
    "linuxOSConfig": Field("Not supported.", **_KEPT),
}

DEFINITION = Definition(
    resource=AKS_NODE_CLASSES,
    short_names=("aksnc", "aksncs"),
    fields={
        "": Field("How the AKS machines of a NodePool are configured."),
        **under("spec", _SPEC),
        **CONDITIONS,
    },
    columns=(*STATUS_READY, Column("ImageFamily", ".spec.imageFamily", wide=True)),
)
