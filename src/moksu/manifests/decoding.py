"""A document to its typed object, or to everything that is wrong with it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from moksu.api import resources
from moksu.api.crds import DEFINITIONS, conformance
from moksu.api.crds.conformance import UNKNOWN_FIELD
from moksu.api.errors import InputError
from moksu.api.fields import FieldPath, Problem, lookup, nearest, shown, suggestion
from moksu.api.meta import Object
from moksu.api.model import Json, without_nulls
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, NODES, OUT_OF_RANGE, PODS
from moksu.api.resources import Resource
from moksu.api.schedule import parse_schedule
from moksu.api.validation import problems_beyond_schema
from moksu.api.value_problems import unreadable
from moksu.manifests.builtin_kinds import builtin_problems
from moksu.manifests.document import Document
from moksu.manifests.variables import unexpanded

# Typed for the controller's sake, but of no use to a command that reads files.
_IRRELEVANT = (resources.CONFIG_MAPS, resources.EVENTS, resources.LEASES)
_RELEVANT = {each.kind: each for each in resources.ALL if each not in _IRRELEVANT}
_KARPENTER_GROUPS = ("karpenter.sh", "karpenter.k8s.aws")
_OTHER_DEVICE_SCHEMAS = tuple(f"resource.k8s.io/v1{level}" for level in ("alpha2", "alpha3", "beta1"))
_LOOKALIKE_KINDS = ("PodPreset", "CronJob")
_COMMON_LIMITS = (CPU, MEMORY, PODS, NODES, EPHEMERAL_STORAGE)

_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")
_STEP = re.compile(r"\.([^.\[]+)|\[(\d+|\.\.\.)\]")
_TYPE_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "object": "a mapping",
    "array": "a list",
    "datetime": "a timestamp",
}
_PYTHON_TYPES = {"object": "dict", "array": "list"}


@dataclass(frozen=True)
class Decoded:
    """With no errors and no object, the kind does not matter."""

    object: Object | None = None
    errors: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()


def decode(document: Document) -> Decoded:
    resource = resources.resource_for(document.api_version, document.kind)
    if resource is None or resource in _IRRELEVANT:
        return Decoded(errors=tuple(_mistaken_kind(document)))
    if resource in resources.DEVICE_KINDS and document.api_version in _OTHER_DEVICE_SCHEMAS:
        return Decoded(
            warnings=(Problem(("apiVersion",), f"is left out: moksu reads {resource.api_version}"),)
        )
    if not document.name:
        return Decoded(errors=(_missing_name(document.body),))
    errors, warnings = _check(document, resource)
    if not _NAME.fullmatch(document.name) and not any(unexpanded(document.name)):
        message = (
            f"Kubernetes would refuse {shown(document.name)}: use lower-case letters, digits, '-' and '.'"
        )
        (warnings if document.name.isprintable() else errors).append(Problem(("metadata", "name"), message))
    written = document.source.may_hold_variables and not document.stored
    variables = list(unexpanded(document.body)) if written else []
    obj = None
    if not (errors := _explained(errors, variables)):
        try:
            obj = _typed(document, resource)
        except msgspec.ValidationError as error:
            errors = _explained([_located(str(error), document.body)], variables)
        except InputError as error:
            errors = [Problem((), str(error))]
    if obj is not None:
        unusable = [*problems_beyond_schema(obj), *_bad_schedules(obj)]
        if document.stored:
            # The cluster lives with it, so it must not keep the rest of a dump from being read.
            warnings += unusable + ([Problem((), f"ignored: {obj.unreadable}")] if obj.unreadable else [])
        else:
            errors = _explained(unusable, variables)
        warnings += _doubtful_limits(obj)
    return Decoded(None if errors else obj, tuple(errors), (*warnings, *variables))


def _mistaken_kind(document: Document) -> Iterator[Problem]:
    """An object that was meant to matter must not be skipped for a slip in its kind or group."""
    kind, group = document.kind, document.group
    if meant := _RELEVANT.get(kind):
        if "." not in group or group in _KARPENTER_GROUPS or nearest(group, [meant.group], 0.9):
            yield Problem(("apiVersion",), f"must be {meant.api_version}, not {shown(document.api_version)}")
        return
    siblings = [name for name, each in _RELEVANT.items() if each.group == group]
    if group in _KARPENTER_GROUPS or (kind not in _LOOKALIKE_KINDS and nearest(kind, siblings, 0.82)):
        yield Problem(("kind",), f"{document.api_version} has no such kind{suggestion(kind, siblings)}")


def _missing_name(body: Json) -> Problem:
    metadata = body.get("metadata")
    if "name" in body and not metadata:
        return Problem(("metadata",), "is empty, and name is beside it: the indentation was probably lost")
    if near := nearest("metadata", body.keys() - {"metadata"}):
        return Problem((near,), f"{UNKNOWN_FIELD}; did you mean 'metadata'?")
    if isinstance(metadata, dict) and (near := nearest("name", metadata.keys() - {"name"})):
        return Problem(("metadata", near), f"{UNKNOWN_FIELD}; did you mean 'name'?")
    return Problem(("metadata", "name"), "is required")


def _check(document: Document, resource: Resource[Any]) -> tuple[list[Problem], list[Problem]]:
    """Errors and warnings."""
    body, definition = document.body, DEFINITIONS.get(resource.kind)
    if definition:
        written = {key: value for key, value in body.items() if key != "status"}
        found = conformance.problems(written, definition.schema)
        found += builtin_problems("Namespace", {"metadata": body.get("metadata")})
    else:
        found = builtin_problems(resource.kind, body)
    errors, warnings = [], []
    for each in found:
        # A newer release may have a field that an API server accepted, or that resembles no built-in one.
        forgiven = each.message.startswith(UNKNOWN_FIELD) and (
            document.stored or (definition is None and each.message == UNKNOWN_FIELD)
        )
        if forgiven:
            warnings.append(Problem(each.path, f"ignored: {each.message}"))
        elif not (document.stored and OUT_OF_RANGE in each.message):
            errors.append(each)
    if document.api_version != resource.api_version:
        if (
            re.fullmatch(r"v[12](alpha|beta)[1-3]", document.api_version.rpartition("/")[2])
            and not definition
        ):
            warnings.append(Problem(("apiVersion",), f"is no longer served; read as {resource.api_version}"))
        else:
            errors = [
                Problem(("apiVersion",), f"must be {resource.api_version}, not {shown(document.api_version)}")
            ]
    return errors, warnings


def _explained(errors: list[Problem], variables: list[Problem]) -> list[Problem]:
    """A name that is invalid only for holding a variable is left to the warning; an amount cannot be."""
    holding = {each.path: each.message for each in variables}
    return [
        Problem(each.path, holding.get(each.path, each.message))
        for each in errors
        if each.path not in holding or not _only_names_something(each.path)
    ]


def _only_names_something(path: FieldPath) -> bool:
    return (
        any(
            step in ("name", "labels", "values", "taints", "startupTaints")
            or str(step).endswith("SelectorTerms")
            for step in path
        )
        and path[-1] != "effect"
    )


def _typed(document: Document, resource: Resource[Any]) -> Object:
    body = without_nulls(document.body)
    msgspec.convert({"metadata": body["metadata"]}, Object)  # a pod's decoder cannot say where these go wrong
    body["metadata"].setdefault("name", document.name)
    body["metadata"]["namespace"] = document.namespace
    encoded = msgspec.json.encode(body)
    obj: Object = _salvaged(resource, encoded) if document.stored else resource.decode(encoded)
    if isinstance(obj, NodeClaim):
        _ = obj.capacity, obj.allocatable
    return obj


def _salvaged(resource: Resource[Object], encoded: bytes) -> Object:
    """What the controller would make of it. A wrong type in its spec, though, is a slip in editing the dump."""
    try:
        obj = resource.read(encoded)
    except InputError:
        obj = resource.decode(encoded)  # raises with the field's path
    if obj.unreadable.startswith("spec"):
        with suppress(InputError):
            resource.decode(encoded)
    return obj


def _located(message: str, body: Json) -> Problem:
    """msgspec's complaint in the user's terms. It hides map keys, so the entry at fault is looked up."""
    complaint, _, place = message.partition(" - at `$")
    mismatch = re.fullmatch(r"Expected `(.+)`, got `(\w+)`", complaint)
    got = _PYTHON_TYPES.get(mismatch[2], mismatch[2]) if mismatch else ""
    path: list[str | int] = []
    value: Any = body
    for name, index in _STEP.findall(place.removesuffix("`")):
        if index == "...":
            name = next((key for key, child in value.items() if type(child).__name__ == got), "")
        path.append(int(index) if index.isdecimal() else name)
        value = value[int(index)] if index.isdecimal() else lookup(value, name)
    if missing := re.fullmatch(r"Object missing required field `(.+)`", complaint):
        return Problem((*path, missing[1]), "is required")
    if not mismatch:
        return Problem(tuple(path), complaint)
    expected = [_TYPE_WORDS[each] for each in mismatch[1].split(" | ") if each in _TYPE_WORDS]
    quote = "; put it in quotes" if expected == ["text"] and isinstance(value, int | float) else ""
    return Problem(tuple(path), f"must be {' or '.join(expected)}, not {shown(value)}{quote}")


def _bad_schedules(obj: Object) -> Iterator[Problem]:
    for index, budget in enumerate(obj.spec.disruption.budgets if isinstance(obj, NodePool) else ()):
        yield from unreadable(
            ("spec", "disruption", "budgets", index, "schedule"), parse_schedule, budget.schedule
        )


def _doubtful_limits(obj: Object) -> Iterator[Problem]:
    for name in obj.spec.limits if isinstance(obj, NodePool) else ():
        if name not in _COMMON_LIMITS and "/" not in name and not name.startswith("hugepages-"):
            message = f"no node has this resource, so it limits nothing{suggestion(name, _COMMON_LIMITS)}"
            yield Problem(("spec", "limits", name), message)
