"""OpenAPI schemas for CRDs, generated from a typed object and a table of constraints by path.

In a table's paths, `[]` stands for a list's items and `{}` for a map's values. Each rule is stated twice,
side by side: in CEL for the API server, and in Python for files. A test holds the two together.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import inspect

from moksu.api.model import Json

INT_OR_STRING = "x-kubernetes-int-or-string"
_SCALARS = {inspect.StrType: "string", inspect.IntType: "integer", inspect.BoolType: "boolean"}


@dataclass(frozen=True)
class Rule:
    """A rule over a value that already has the right shape."""

    cel: str
    message: str
    # A rule that compares with the stored object has nothing to say about a file.
    holds: Callable[[Any], bool] = lambda _: True


class Field:
    """A field's description, rules and OpenAPI keywords. `expected` puts its pattern into words."""

    def __init__(self, description: str = "", *rules: Rule, **keywords: Any) -> None:
        self.keywords: Json = dict(keywords)
        if description:
            self.keywords["description"] = description
        if rules:
            self.keywords["rules"] = rules


def generate(model: type, fields: Mapping[str, Field]) -> Json:
    """The schema of a kind, with the `rules` and `expected` keys that `publish` removes."""
    unused = dict(fields)
    schema = _schema(inspect.type_info(model), "", unused)
    if unused:
        raise LookupError(f"{model.__name__} has no {', '.join(unused)}")
    return schema


def publish(schema: Json) -> Json:
    """The schema as the API server takes it."""
    published = {key: value for key, value in schema.items() if key not in ("rules", "expected")}
    if "properties" in schema:
        published["properties"] = {name: publish(child) for name, child in schema["properties"].items()}
    for key in ("items", "additionalProperties"):
        if key in schema:
            published[key] = publish(schema[key])
    if "rules" in schema:
        published["x-kubernetes-validations"] = [
            {"rule": rule.cel, "message": rule.message} for rule in schema["rules"]
        ]
    return published


def _schema(kind: inspect.Type, path: str, fields: dict[str, Field]) -> Json:
    keywords = fields.pop(path, Field()).keywords
    if "type" in keywords or INT_OR_STRING in keywords:
        return dict(keywords)
    return {**_shape(kind, path, fields), **keywords}


def _shape(kind: inspect.Type, path: str, fields: dict[str, Field]) -> Json:
    match kind:
        case inspect.Metadata():
            return _shape(kind.type, path, fields)
        case inspect.UnionType():
            (present,) = (each for each in kind.types if not isinstance(each, inspect.NoneType))
            return _shape(present, path, fields)
        case inspect.StructType():
            return _object(kind, path, fields)
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _schema(kind.value_type, path + "{}", fields)}
        case inspect.CollectionType():
            return {"type": "array", "items": _schema(kind.item_type, path + "[]", fields)}
        case inspect.DateTimeType():
            return {"type": "string", "format": "date-time"}
    return {"type": _SCALARS[type(kind)]}


def _object(struct: inspect.StructType, path: str, fields: dict[str, Field]) -> Json:
    # The API server owns the schema of an object's own metadata.
    own = {} if path else {"apiVersion": "string", "kind": "string", "metadata": "object"}
    left_out = () if path else (*own, "unreadable")  # that one exists only in memory
    members = [member for member in struct.fields if member.encode_name not in left_out]
    properties = {name: {"type": kind} for name, kind in own.items()}
    for member in members:
        member_path = f"{path}.{member.encode_name}".removeprefix(".")
        properties[member.encode_name] = _schema(member.type, member_path, fields)
    required = [member.encode_name for member in members if member.required]
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}
