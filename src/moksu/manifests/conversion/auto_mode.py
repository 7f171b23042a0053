"""NodePool and EC2NodeClass from EKS Auto Mode's NodePool and NodeClass."""

from collections.abc import Iterator, Sequence

import tomli_w

from moksu.api import labels
from moksu.api.fields import FieldPath, lookup
from moksu.api.model import Json
from moksu.api.resources import NODE_CLASSES, NODE_POOLS
from moksu.manifests.conversion.common import (
    COUNT,
    MAPPING,
    MAPPINGS,
    ROLE_PLACEHOLDER,
    TEXT,
    TEXTS,
    checked_spec,
    class_reference,
    encrypted_gp3,
    fields,
    manifest,
    requirement,
    some_fields,
)
from moksu.manifests.document import Document, Warn

GROUP = "eks.amazonaws.com"
COMPUTE_TYPE = f"{GROUP}/compute-type"

_RENAMED_PREFIXES = (f"{GROUP}/instance-", f"{GROUP}/capacity-reservation-")
_AWS = f"{labels.AWS_GROUP}/instance-"
_SAME_FIELDS = ("role", "instanceProfile", "subnetSelectorTerms", "securityGroupSelectorTerms", "tags")
_BUILT_IN_POOLS = ("general-purpose", "system")
_ELB_KINDS = ("IngressClassParams", "TargetGroupBinding")
_LOAD_BALANCERS = "install the AWS Load Balancer Controller"
_CNI = "configure the VPC CNI add-on instead"
# Fields without a counterpart: the value that needs none, and what to do otherwise.
_NO_COUNTERPART = {
    "podSubnetSelectorTerms": ([], _CNI),
    "podSecurityGroupSelectorTerms": ([], _CNI),
    "snatPolicy": ("Random", _CNI),
    "networkPolicy": ("DefaultAllow", _CNI),
    "networkPolicyEventLogs": ("Disabled", _CNI),
    "ipv4PrefixSize": ("32", _CNI),
    "advancedSecurity": ({}, "for FIPS, select Bottlerocket's FIPS images in amiSelectorTerms"),
}

_POOL = fields(
    "template",
    template=fields(
        "spec",
        metadata=MAPPING,
        spec=fields(
            nodeClassRef=fields("name", name=TEXT, kind=TEXT, group=TEXT),
            requirements=MAPPINGS,
            taints=MAPPINGS,
            startupTaints=MAPPINGS,
            expireAfter=TEXT,
            terminationGracePeriod=TEXT,
        ),
    ),
    disruption=MAPPING,
    limits=MAPPING,
    weight=COUNT,
    replicas=COUNT,
)
_CLASS = some_fields(
    capacityReservationSelectorTerms=MAPPINGS,
    ephemeralStorage=fields(size=TEXT, iops=COUNT, throughput=COUNT, kmsKeyID=TEXT),
    advancedNetworking=some_fields(httpsProxy=TEXT, noProxy=TEXTS),
    certificateBundles={"type": "array", "items": fields("name", "data", name=TEXT, data=TEXT)},
)


def is_auto_pool(document: Document) -> bool:
    reference = lookup(document.body, "spec", "template", "spec", "nodeClassRef")
    return document.kind == NODE_POOLS.kind and lookup(reference, "group") == GROUP


def renamed_label(key: str) -> str:
    return labels.AWS_GROUP + key.removeprefix(GROUP) if key.startswith(_RENAMED_PREFIXES) else key


def convert_pool(document: Document, warn: Warn) -> list[Document]:
    spec = checked_spec(document, _POOL)
    node = spec["template"]["spec"]
    node["nodeClassRef"] = class_reference(node["nodeClassRef"]["name"])
    node.setdefault("expireAfter", "336h")
    node.setdefault("terminationGracePeriod", "24h")
    path: FieldPath = ("spec", "template", "spec", "requirements")
    kept: list[Json] = []
    moved = {}
    for index, each in enumerate(node.get("requirements", ())):
        key = renamed_label(str(each.get("key", "")))
        if key.startswith(f"{GROUP}/"):
            warn(document.describe((*path, index), f"dropped: only Auto Mode's nodes have the label {key}"))
        else:
            moved[(*path, len(kept))] = (*path, index)
            kept.append({**each, "key": key} if key else each)
    # Auto Mode never launches the smallest types, whatever a pool allows.
    floors = (
        requirement(f"{_AWS}cpu", "Gt", "1"),
        requirement(f"{_AWS}size", "NotIn", "nano", "micro", "small"),
    )
    node["requirements"] = [*kept, *floors]
    body = manifest(NODE_POOLS, document, spec)
    if lookup(body, "metadata", "labels", "app.kubernetes.io/managed-by") == "eks":
        del body["metadata"]["labels"]["app.kubernetes.io/managed-by"]
    message = "a pool's class kind cannot change: where the Auto Mode pool still exists, apply this under a new name"
    warn(document.describe(("spec", "template", "spec", "nodeClassRef"), message))
    return [document.converted(body, moved)]


def convert_class(document: Document, warn: Warn) -> list[Document]:
    old = checked_spec(document, _CLASS)
    spec = {key: old.pop(key) for key in (*_SAME_FIELDS, "placementGroupSelector") if key in old}
    if "role" in spec or "instanceProfile" in spec:
        message = (
            "the node role needs the worker node and CNI policies, and an access entry of type EC2_LINUX"
        )
    else:
        spec["role"], message = ROLE_PLACEHOLDER, "is missing: fill in the role that was written"
    warn(document.describe(("spec", "role" if "role" in spec else "instanceProfile"), message))
    spec["amiSelectorTerms"] = [{"alias": "bottlerocket@latest"}]
    spec["blockDeviceMappings"] = _disks(old.pop("ephemeralStorage", {}))
    if terms := old.pop("capacityReservationSelectorTerms", None):
        spec["capacityReservationSelectorTerms"] = [
            {"ownerID" if key == "owner" else key: value for key, value in term.items()} for term in terms
        ]
    network = old.pop("advancedNetworking", {})
    if "associatePublicIPAddress" in network:
        spec["associatePublicIPAddress"] = network.pop("associatePublicIPAddress")
    if settings := _bottlerocket_settings(network, old.pop("certificateBundles", [])):
        spec["userData"] = tomli_w.dumps({"settings": settings})
    for prefix, left_over in ((("spec",), old), (("spec", "advancedNetworking"), network)):
        for key, value in left_over.items():
            needs_none, advice = _NO_COUNTERPART.get(key, (None, "an EC2NodeClass has no such field"))
            if value != needs_none:
                warn(document.describe((*prefix, key), f"dropped: {advice}"))
    size: FieldPath = ("spec", "blockDeviceMappings", 1, "ebs", "volumeSize")
    moved: dict[FieldPath, FieldPath] = {size: ("spec", "ephemeralStorage", "size")}
    return [document.converted(manifest(NODE_CLASSES, document, spec), moved)]


def warn_of_dependents(documents: Sequence[Document], warn: Warn) -> None:
    """Objects that rely on Auto Mode without using one of its labels or drivers."""
    from_auto_mode = any(is_auto_pool(document.original) for document in documents)
    missing = set(_BUILT_IN_POOLS) - {pool.name for pool in documents if pool.kind == NODE_POOLS.kind}
    for document in documents:
        spec = document.body.get("spec")
        if document.group == GROUP or lookup(spec, "nodeClassRef", "group") == GROUP:
            advice = (
                f": {_LOAD_BALANCERS}, and use elbv2.k8s.aws/v1beta1" if document.kind in _ELB_KINDS else ""
            )
            warn(document.describe(("apiVersion",), f"only Auto Mode acts on this object{advice}"))
        elif (
            from_auto_mode
            and lookup(spec, "type") == "LoadBalancer"
            and not lookup(spec, "loadBalancerClass")
        ):
            warn(
                document.describe(("spec", "type"), f"Auto Mode makes this load balancer: {_LOAD_BALANCERS}")
            )
        elif from_auto_mode and document.kind not in ("Node", "NodeClaim"):
            for path, name in _selected_pools(spec, ("spec",)):
                if name in missing:
                    warn(
                        document.describe(
                            path, f"{name} is Auto Mode's own pool: convert it too, or select another"
                        )
                    )


def _selected_pools(value: object, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if isinstance(value, dict):
        if labels.NODE_POOL in value:
            yield (*path, labels.NODE_POOL), str(value[labels.NODE_POOL])
        if (value.get("key"), value.get("operator")) == (labels.NODE_POOL, "In") and isinstance(
            value.get("values"), list
        ):
            yield from ((path, str(name)) for name in value["values"])
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _selected_pools(child, (*path, step))


def _disks(storage: Json) -> list[Json]:
    data = {**encrypted_gp3(storage.pop("size", "80Gi")), "iops": 3000, "throughput": 125, **storage}
    key = {"kmsKeyID": storage["kmsKeyID"]} if "kmsKeyID" in storage else {}
    return [
        {"deviceName": "/dev/xvda", "ebs": encrypted_gp3("4Gi") | key},
        {"deviceName": "/dev/xvdb", "ebs": data},
    ]


def _bottlerocket_settings(network: Json, bundles: list[Json]) -> Json:
    """Takes the proxy's fields out of `network`."""
    proxy = {"https-proxy": network.pop("httpsProxy", None), "no-proxy": network.pop("noProxy", None)}
    settings = {
        "network": {key: value for key, value in proxy.items() if value},
        "pki": {bundle["name"]: {"data": bundle["data"], "trusted": True} for bundle in bundles},
    }
    return {key: value for key, value in settings.items() if value}
