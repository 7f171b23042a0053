"""Reads what an API server has accepted and moksu's types cannot hold, by leaving out the fields at fault.

An object that vanished instead would mislead: a node whose pod is skipped looks empty.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from moksu.api.core import LimitRange, Node, RuntimeClass
from moksu.api.duration import NEVER, parse_duration, parse_duration_or_never
from moksu.api.errors import InputError
from moksu.api.fields import FieldPath, Problem
from moksu.api.meta import Object
from moksu.api.model import Json, without_nulls
from moksu.api.nodeclaim import NodeClaim
from moksu.api.pod import Pod
from moksu.api.quantity import Quantity, parse_quantity
from moksu.api.workloads import PodTemplate, Workload

T = TypeVar("T", bound=Object)

_QUANTITY_MAPS = frozenset(
    {
        *("requests", "limits", "overhead", "podFixed", "allocatedResources", "capacity", "allocatable"),
        *("default", "defaultRequest", "min", "max", "minAllowed", "maxAllowed", "target"),
    }
)
_FREE_FORM = frozenset({"labels", "annotations", "managedFields", "nodeSelector", "matchLabels"})
_PARSERS: dict[str, Callable[[str], object]] = {
    "expireAfter": parse_duration_or_never,
    "terminationGracePeriod": parse_duration,
    "quantity": parse_quantity,
}
_STEP = re.compile(r"\.([^.\[]+)|\[(\d+)\]")
# After this many single fields, whole sections go, so that a long list of faults costs little.
_SINGLE_FIELDS = 16
_ATTEMPTS = 48


def read(decode: Callable[[bytes | msgspec.Raw], T], data: bytes | msgspec.Raw) -> T:
    """The object, with `unreadable` set if a part was left out. InputError if a required part is at fault."""
    try:
        return _checked(decode(data))
    except (msgspec.ValidationError, InputError):
        body = without_nulls(msgspec.json.decode(data, type=Json))
    problems = list(_bad_values(body, ()))
    for problem in problems:
        _remove(body, problem.path)
        if problem.path == ("spec", "expireAfter"):
            body["spec"]["expireAfter"] = NEVER  # the default would end a node that was meant to last
    for attempt in range(_ATTEMPTS):
        try:
            obj = _checked(decode(msgspec.json.encode(body)))
        except msgspec.ValidationError as error:
            complaint, _, place = str(error).partition(" - at `$")
            path = tuple(
                name or int(index) for name, index in _STEP.findall(place[:-1].partition("[...]")[0])
            )
            problems.append(Problem(path, complaint))
            if not _remove(body, path if attempt < _SINGLE_FIELDS else path[:2]):
                break
        else:
            return _marked(obj, problems[0]) if problems else obj
    raise InputError(str(problems[0]))


def _marked(obj: T, problem: Problem) -> T:
    obj = replace(obj, unreadable=str(problem))
    # What was left out may be the very thing that keeps it off a node, so none is bought for it.
    return replace(obj, unschedulable=False) if isinstance(obj, Pod) else obj


def _checked(obj: T) -> T:
    """Parses now what the types parse on demand, so that nothing fails later, in the midst of a plan."""
    for amounts in _amounts(obj):
        for quantity in amounts.values():
            parse_quantity(quantity)
    if isinstance(obj, NodeClaim):
        parse_duration_or_never(obj.spec.expire_after)
        parse_duration(obj.spec.termination_grace_period or "0")
    return obj


def _amounts(obj: Object) -> Iterator[Mapping[str, Quantity]]:
    """A pod's are parsed as it is decoded, and those of pools, classes, overlays and buffers by their validation."""
    match obj:
        case Node():
            yield from (obj.status.capacity, obj.status.allocatable)
        case NodeClaim():
            yield from (obj.status.capacity, obj.status.allocatable, obj.spec.resources.requests)
        case Workload() | PodTemplate():
            spec = (obj.spec.template if isinstance(obj, Workload) else obj.template).spec
            yield from (spec.overhead, spec.resources.requests, spec.resources.limits)
            for container in spec.containers + spec.init_containers:
                yield from (container.resources.requests, container.resources.limits)
        case LimitRange():
            for item in obj.spec.limits or ():
                yield from (item.default, item.default_request, item.min, item.max)
        case RuntimeClass():
            yield obj.overhead.pod_fixed


def _bad_values(value: Any, path: FieldPath) -> Iterator[Problem]:
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            if step not in _FREE_FORM:
                yield from _bad_values(child, (*path, step))
        return
    is_amount = len(path) > 1 and path[-2] in _QUANTITY_MAPS and isinstance(path[-1], str)
    try:
        if parse := parse_quantity if is_amount else _PARSERS.get(str(path[-1])):
            parse(str(value))
    except InputError as error:
        yield Problem(path, str(error))


def _remove(body: Json, path: FieldPath) -> bool:
    parent: Any = body
    try:
        for step in path[:-1]:
            parent = parent[step]
        del parent[path[-1]]
    except (LookupError, TypeError):
        return False
    return True
