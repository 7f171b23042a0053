"""Mistakes in Kubernetes' own kinds that the API server would refuse, and that would skew a plan.

A field that resembles no known one is only doubted, since a newer Kubernetes may have it.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from moksu.api.crds.conformance import UNKNOWN_FIELD
from moksu.api.fields import FieldPath, Problem, lookup, shown, suggestion
from moksu.api.model import Json
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY
from moksu.api.value_problems import quantity_problems

FIELDS_FILE = "builtin_fields.json"

_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_CHOICES = {
    ("NodeSelectorRequirement", "operator"): (*_SET_OPERATORS, "Gt", "Lt"),
    ("LabelSelectorRequirement", "operator"): _SET_OPERATORS,
    ("Toleration", "operator"): ("Equal", "Exists", "Gt", "Lt"),
    ("Toleration", "effect"): _EFFECTS,
    ("Taint", "effect"): _EFFECTS,
    ("TopologySpreadConstraint", "whenUnsatisfiable"): ("DoNotSchedule", "ScheduleAnyway"),
    ("TopologySpreadConstraint", "nodeAffinityPolicy"): ("Honor", "Ignore"),
    ("TopologySpreadConstraint", "nodeTaintsPolicy"): ("Honor", "Ignore"),
    ("ContainerPort", "protocol"): ("TCP", "UDP", "SCTP"),
    ("StorageClass", "volumeBindingMode"): ("Immediate", "WaitForFirstConsumer"),
}
_RANGES = {
    "replicas": (0, 2**31 - 1),
    "parallelism": (0, 2**31 - 1),
    "completions": (0, 2**31 - 1),
    "maxSkew": (1, 2**31 - 1),
    "minDomains": (1, 2**31 - 1),
    "hostPort": (0, 65535),
    "priority": (-(2**31), 2**31 - 1),
}
_QUANTITY_MAPS = {
    "ResourceRequirements": ("requests", "limits"),
    "VolumeResourceRequirements": ("requests", "limits"),
    "PodSpec": ("overhead",),
    "Overhead": ("podFixed",),
    "LimitRangeItem": ("default", "defaultRequest", "min", "max"),
    "NodeStatus": ("capacity", "allocatable"),
}
_PLAIN_RESOURCES = (CPU, MEMORY, EPHEMERAL_STORAGE)
_POD_SPEC_AT = {
    "Pod": ("spec",),
    "PodTemplate": ("template", "spec"),
    **dict.fromkeys(
        ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"), ("spec", "template", "spec")
    ),
}


def builtin_problems(kind: str, body: Json) -> list[Problem]:
    """Problems whose message is exactly UNKNOWN_FIELD are the doubtful ones."""
    found = list(_walk(body, kind, (), ())) if kind in _fields() else []
    path = _POD_SPEC_AT.get(kind)
    if (
        path
        and not lookup(body, *path, "containers")
        and all(each.message == UNKNOWN_FIELD for each in found)
    ):
        found.append(Problem((*path, "containers"), "is required"))
    return found


@cache
def _fields() -> dict[str, dict[str, str]]:
    """By type and field, the type of the field's value or items; "" where there is nothing to check."""
    table: dict[str, dict[str, str]] = json.loads((files(__package__) / FIELDS_FILE).read_bytes())
    return table


def _walk(value: Any, type_name: str, path: FieldPath, parents: tuple[str, ...]) -> Iterator[Problem]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(item, type_name, (*path, index), parents)
    if not isinstance(value, dict):
        return
    known = _fields()[type_name]
    for key, child in value.items():
        if key not in known:
            yield Problem((*path, key), UNKNOWN_FIELD + _hint(key, type_name, parents))
        elif child is None:
            continue
        elif known[key]:
            yield from _walk(child, known[key], (*path, key), (type_name, *parents))
        elif key in _QUANTITY_MAPS.get(type_name, ()) and isinstance(child, dict):
            yield from _quantities(child, (*path, key), in_container=type_name == "ResourceRequirements")
        elif message := _bad_value(type_name, key, child):
            yield Problem((*path, key), message)


def _hint(key: str, type_name: str, parents: tuple[str, ...]) -> str:
    table = _fields()
    for name, child in table[type_name].items():
        if child and key in table[child]:
            return f"; it belongs under {name}, so check the indentation"
    pod_level = "template" in table[type_name] and key in table["PodSpec"]
    if pod_level or any(key in table[parent] for parent in parents):
        return "; it belongs at another level, so check the indentation"
    otherwise = "; resources go under requests or limits" if type_name == "ResourceRequirements" else ""
    return suggestion(key, table[type_name]) or otherwise


def _quantities(amounts: Json, path: FieldPath, in_container: bool) -> Iterator[Problem]:
    for name, quantity in amounts.items():
        if (
            in_container
            and "/" not in name
            and name not in _PLAIN_RESOURCES
            and not name.startswith("hugepages-")
        ):
            hint = (
                suggestion(name, _PLAIN_RESOURCES) or "; an extended one has a domain, as in nvidia.com/gpu"
            )
            yield Problem((*path, name), f"unknown resource{hint}")
        elif isinstance(quantity, dict | list):
            yield Problem((*path, name), f"must be a quantity, not {shown(quantity)}")
        elif quantity is not None:
            yield from quantity_problems((*path, name), quantity)


def _bad_value(type_name: str, key: str, value: Any) -> str:
    choices = _CHOICES.get((type_name, key))
    if choices and value not in choices and (value != "" or type_name.endswith("Requirement")):
        return f"must be one of {', '.join(choices)}, not {shown(value)}"
    if key in _RANGES and isinstance(value, int) and not _RANGES[key][0] <= value <= _RANGES[key][1]:
        return f"must be from {_RANGES[key][0]} to {_RANGES[key][1]}, not {shown(value)}"
    if type_name == "PodDisruptionBudgetSpec" and key in ("minAvailable", "maxUnavailable"):
        is_count = type(value) is int and 0 <= value < 2**31
        if not (is_count or re.fullmatch("0*(100|[0-9]{1,2})%", str(value))):
            return f"must be a whole number without quotes, or a percentage, not {shown(value)}"
    return ""
