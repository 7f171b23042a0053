"""Labels that a node carries under a second name."""

from collections.abc import Mapping

from moksu.api import labels as keys

_AUTO_MODE_PREFIX = "eks.amazonaws.com/instance-"
_KARPENTER_PREFIX = f"{keys.AWS_GROUP}/instance-"


def canonical_key(key: str) -> str:
    """The name under which instance types know this label."""
    if key.startswith(_AUTO_MODE_PREFIX):
        return _KARPENTER_PREFIX + key.removeprefix(_AUTO_MODE_PREFIX)
    return keys.ALIASES.get(key, key)


def auto_mode_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """EKS Auto Mode's names for a node's instance labels. The planner counts on every new node getting them."""
    return {
        _AUTO_MODE_PREFIX + key.removeprefix(_KARPENTER_PREFIX): value
        for key, value in labels.items()
        if key.startswith(_KARPENTER_PREFIX)
    }


def with_aliases(labels: Mapping[str, str]) -> dict[str, str]:
    """Returns all that a new node will carry once kubelet, the storage driver and moksu have labelled it."""
    known = {keys.OS: "linux", **labels}
    deprecated = {alias: known[key] for alias, key in keys.ALIASES.items() if key in known}
    return deprecated | auto_mode_labels(known) | known
