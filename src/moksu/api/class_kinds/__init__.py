"""The node class kinds that providers have declared.

EC2NodeClass is always among them: a provider that declares no kind is given that one.
"""

from moksu.api import labels
from moksu.api.class_kinds.ec2 import EC2
from moksu.api.class_kinds.kind import NodeClassKind
from moksu.api.crds import DEFINITIONS

__all__ = ["DEFAULT_KIND", "NodeClassKind", "declare_kind", "is_billed", "is_zonal_driver", "kind_of"]

_KINDS: dict[type, NodeClassKind] = {}


def declare_kind(kind: NodeClassKind) -> NodeClassKind:
    """From now on files of this kind are read and validated, and the planner knows its labels and drivers."""
    _KINDS[kind.resource.type] = kind
    DEFINITIONS[kind.name] = kind.definition
    labels.declare_cloud_labels(kind.cloud_labels, kind.label_aliases, class_label=kind.label)
    return kind


DEFAULT_KIND = declare_kind(EC2)


def kind_of(obj: object) -> NodeClassKind | None:
    """None for anything but a node class."""
    return _KINDS.get(type(obj))


def is_zonal_driver(driver: str) -> bool:
    return any(driver in kind.zonal_volume_drivers for kind in _KINDS.values())


def is_billed(provider_id: str) -> bool:
    return any(provider_id.partition("://")[0] in kind.billed_schemes for kind in _KINDS.values())
