"""The base of every typed value that is read from JSON."""

from typing import Any, dataclass_transform

import msgspec

Json = dict[str, Any]


class _KeywordOnly(msgspec.StructMeta):
    """msgspec does not pass `kw_only` on to subclasses, as it does its other options."""

    def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> Any:
        return super().__new__(cls, name, bases, namespace, **{"kw_only": True, **options})


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(msgspec.field,))
class Model(
    msgspec.Struct, metaclass=_KeywordOnly, frozen=True, rename="camel", omit_defaults=True, gc=False
):
    """Frozen, and shared freely between threads and snapshots: never mutate a map inside one.

    Instances hold no cycles, so they are hidden from the garbage collector, whose pauses
    would otherwise grow with the cluster.
    """


def to_json(value: object) -> Any:
    """Plain dicts and lists, with the API's field names and without defaults."""
    return msgspec.json.decode(msgspec.json.encode(value))


def without_nulls(value: Any) -> Any:
    """Kubernetes reads a null field as an absent one."""
    if isinstance(value, dict):
        return {
            key: item if type(item) is str else without_nulls(item)
            for key, item in value.items()
            if item is not None
        }
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value


def without_defaults(value: Any) -> Any:
    """msgspec's own omission goes by identity, so it keeps a default that a manifest spells out."""
    if isinstance(value, tuple):
        return [without_defaults(item) for item in value]
    if not isinstance(value, Model):
        return value
    own = ((field, getattr(value, field.name)) for field in msgspec.structs.fields(value))
    kept = {field.encode_name: without_defaults(item) for field, item in own if item != field.default}
    return {name: item for name, item in kept.items() if item not in ("", [], {})}
