"""The hash of a class's static fields, and how it passes between moksu and Karpenter.

moksu's hash has a version of its own. Karpenter restamps every claim when it finds a class at a
version that it does not know, and moksu does the same, so neither sees drift in the other's nodes.
The class is stamped last: until then, its annotation tells which claims were up to date.
"""

import hashlib
import json

from moksu.api.model import Json, without_defaults
from moksu.api.nodeclaim import DRIFTED, NodeClaim
from moksu.api.nodeclass import EC2NodeClass
from moksu.kube.patches import set_annotations
from moksu.providers.aws.names import CLASS_HASH, CLASS_HASH_VERSION

VERSION = "moksu-1"
NODE_CLASS_DRIFT = "NodeClassDrift"

# Selectors drift by what they resolve to; the prefix count only concerns the launch.
_NOT_HASHED = (
    "subnetSelectorTerms",
    "securityGroupSelectorTerms",
    "amiSelectorTerms",
    "capacityReservationSelectorTerms",
    "ipPrefixCount",
)


def class_hash(node_class: EC2NodeClass, ca_bundle: str) -> str:
    """Defaults are left out, so a field added in a later release changes no hash."""
    spec = {key: value for key, value in without_defaults(node_class.spec).items() if key not in _NOT_HASHED}
    for unordered in ("blockDeviceMappings", "networkInterfaces"):
        if unordered in spec:
            spec[unordered].sort(key=_canonical)
    text = _canonical({**spec, "amiFamily": node_class.spec.family, "ca": ca_bundle})
    return str(int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]))


def stamp(hash: str) -> dict[str, str]:
    return {CLASS_HASH: hash, CLASS_HASH_VERSION: VERSION}


def restamp(claim: NodeClaim, node_class: EC2NodeClass, hash: str) -> Json | None:
    """The patch that brings another controller's claim to our version. One that was behind stays behind."""
    version = claim.annotations.get(CLASS_HASH_VERSION)
    if version in (None, VERSION):
        return None
    if version == node_class.annotations.get(CLASS_HASH_VERSION):
        behind = claim.annotations.get(CLASS_HASH) != node_class.annotations.get(CLASS_HASH)
    else:
        drifted = claim.condition(DRIFTED)
        behind = drifted is not None and drifted.reason == NODE_CLASS_DRIFT
    return set_annotations(claim, {CLASS_HASH_VERSION: VERSION} if behind else stamp(hash))


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)
