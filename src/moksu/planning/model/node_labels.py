"""Labels that a node carries under a second name."""

from collections.abc import Mapping

from moksu.api import labels as keys


def canonical_key(key: str) -> str:
    """The name under which instance types know this label."""
    for mirror, prefix in keys.MIRRORED_PREFIXES.items():
        if key.startswith(mirror):
            return prefix + key.removeprefix(mirror)
    return keys.ALIASES.get(key, key)


def mirrored_labels(labels: Mapping[str, str]) -> dict[str, str]:
    """The second names that moksu itself sets. The planner counts on every new node getting them."""
    return {
        mirror + key.removeprefix(prefix): value
        for mirror, prefix in keys.MIRRORED_PREFIXES.items()
        for key, value in labels.items()
        if key.startswith(prefix)
    }


def with_aliases(labels: Mapping[str, str]) -> dict[str, str]:
    """Returns all that a new node will carry once kubelet, the storage driver and moksu have labelled it."""
    known = {keys.OS: "linux", **labels}
    deprecated = {alias: known[key] for alias, key in keys.ALIASES.items() if key in known}
    return deprecated | mirrored_labels(known) | known
