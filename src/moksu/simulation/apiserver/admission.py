"""What the API server fills in, drops and refuses before it stores an object."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from moksu.api.core import LimitRange
from moksu.api.crds import DEFINITIONS, conformance
from moksu.api.model import Json
from moksu.api.resources import Resource
from moksu.simulation.apiserver.refusals import invalid

NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"({_NAME.pattern}/)?{_WORD}")
_VALUE = re.compile(f"({_WORD})?")
_INTEGER = re.compile(r"0|[1-9][0-9]*|-[0-9]+")
_MAX_NAME = 253
_MAX_ANNOTATION_BYTES = 256 * 1024
_DEFAULT_TOLERATION_SECONDS = 300
_MUTABLE_IN_POD = ("containers", "initContainers", "tolerations", "activeDeadlineSeconds", "schedulingGates")
_SCALED_KINDS = ("Deployment", "ReplicaSet", "StatefulSet")


def admit(resource: Resource[Any], old: Json | None, new: Json) -> Json:
    """The object as it will be stored. Only the parts that differ from `old` are looked at."""
    metadata = {key: value for key, value in new["metadata"].items() if value not in ("", [], {}, None)}
    new = {**new, "metadata": metadata}
    if resource.kind in DEFINITIONS:
        new = _with_schema(resource, old or {}, new)
    elif resource.kind == "Node":
        new["spec"] = {key: value for key, value in new.get("spec", {}).items() if value}
    elif resource.kind in _SCALED_KINDS and "replicas" not in new.get("spec", {}):
        new["spec"] = {**new.get("spec", {}), "replicas": 1}
    for problem in _problems(resource.kind, old, new):
        raise invalid(resource, metadata.get("name", ""), problem)
    return new


def new_node(node: Json) -> Json:
    """A node is tainted until the node controller has seen it ready."""
    spec = node.get("spec", {})
    taints = spec.get("taints") or []
    if any((taint["key"], taint["effect"]) == (NOT_READY, "NoSchedule") for taint in taints):
        return node
    return {**node, "spec": {**spec, "taints": [*taints, {"key": NOT_READY, "effect": "NoSchedule"}]}}


def with_default_requests(spec: Json, limit_range: LimitRange) -> Json:
    defaults: Json = {}
    for item in limit_range.spec.limits or ():
        if item.type == "Container":
            defaults |= item.min | item.max | item.default | item.default_request

    def filled(container: Json) -> Json:
        given = container.get("resources", {})
        requests = defaults | given.get("limits", {}) | given.get("requests", {})
        return {**container, "resources": {**given, "requests": requests}}

    return spec | {
        key: list(map(filled, spec[key])) for key in ("containers", "initContainers") if key in spec
    }


def with_runtime(spec: Json, runtime_class: Json) -> Json:
    scheduling = runtime_class.get("scheduling", {})
    return spec | {
        "overhead": runtime_class.get("overhead", {}).get("podFixed", {}),
        "nodeSelector": scheduling.get("nodeSelector", {}) | spec.get("nodeSelector", {}),
        "tolerations": spec.get("tolerations", []) + scheduling.get("tolerations", []),
    }


def new_pod(pod: Json, admitted_spec: Json) -> Json:
    spec = {"terminationGracePeriodSeconds": 30, **admitted_spec}
    tolerations = spec.get("tolerations", [])
    spec["tolerations"] = tolerations + [
        {
            "key": key,
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": _DEFAULT_TOLERATION_SECONDS,
        }
        for key in (NOT_READY, UNREACHABLE)
        if not any(
            each.get("key", "") in (key, "") and each.get("effect", "") in ("NoExecute", "")
            for each in tolerations
        )
    ]
    status: Json = {"phase": "Pending"}
    if spec.get("schedulingGates"):
        status["conditions"] = [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]
    return {**pod, "spec": spec, "status": status}


def _problems(kind: str, old: Json | None, new: Json) -> Iterator[str]:
    before, metadata = old["metadata"] if old else {}, new["metadata"]
    name = metadata.get("name", "")
    if old is None and not (len(name) <= _MAX_NAME and _NAME.fullmatch(name)):
        yield "metadata.name: must be a lower-case DNS subdomain"
    if (labels := metadata.get("labels", {})) != before.get("labels"):
        yield from (
            f"metadata.labels: bad label {key}={labels[key]}"
            for key in labels
            if not _label(key, labels[key])
        )
    if (annotations := metadata.get("annotations", {})) != before.get("annotations"):
        yield from (
            f"metadata.annotations: bad key {key}" for key in annotations if not _label(key.lower(), "")
        )
        if sum(len(key) + len(value) for key, value in annotations.items()) > _MAX_ANNOTATION_BYTES:
            yield "metadata.annotations: too long"
        cost = annotations.get(DELETION_COST, "0")
        if kind == "Pod" and not (_INTEGER.fullmatch(cost) and -(2**31) <= int(cost) < 2**31):
            yield f"metadata.annotations[{DELETION_COST}]: must be a 32bit integer"
    if sum(bool(owner.get("controller")) for owner in metadata.get("ownerReferences", ())) > 1:
        yield "metadata.ownerReferences: only one may be the controller"
    if "deletionTimestamp" in before and set(metadata.get("finalizers", ())) - set(
        before.get("finalizers", ())
    ):
        yield "metadata.finalizers: none can be added to an object that is being deleted"
    if old is None or new.get("spec") != old.get("spec"):
        yield from _spec_problems(kind, old.get("spec") if old else None, new.get("spec", {}))


def _spec_problems(kind: str, old: Json | None, new: Json) -> Iterator[str]:
    if kind == "Node":
        taints = [(taint["key"], taint["effect"]) for taint in new.get("taints", ())]
        if len(set(taints)) < len(taints):
            yield "spec.taints: must be unique by key and effect"
        if old and old.get("providerID") not in (None, new.get("providerID")):
            yield "spec.providerID: cannot be changed"
    elif old is not None and kind == "NodeClaim":
        yield "spec: cannot be changed"
    elif old is not None and kind == "NodePool" and ("replicas" in old) != ("replicas" in new):
        yield "spec: replicas cannot be added to a pool or removed"
    elif old is not None and kind == "Pod":
        changed = (key for key in old | new if key not in _MUTABLE_IN_POD and old.get(key) != new.get(key))
        yield from (f"spec.{key}: cannot be changed" for key in changed)


@lru_cache(maxsize=4096)
def _label(key: str, value: object) -> bool:
    return bool(_KEY.fullmatch(key) and isinstance(value, str) and _VALUE.fullmatch(value))


def _with_schema(resource: Resource[Any], old: Json, new: Json) -> Json:
    properties = DEFINITIONS[resource.kind].schema["properties"]
    shaped = {key: new[key] for key in ("apiVersion", "kind", "metadata")}
    for part in ("spec", "status"):
        if part not in new:
            continue
        if new[part] is old.get(part):
            shaped[part] = new[part]
            continue
        shaped[part] = _pruned_and_defaulted(new[part], properties[part])
        for problem in conformance.problems(shaped[part], properties[part], (part,)):
            raise invalid(resource, new["metadata"].get("name", ""), str(problem))
    return shaped


def _pruned_and_defaulted(value: Any, schema: Json) -> Any:
    if isinstance(value, list) and "items" in schema:
        return [_pruned_and_defaulted(item, schema["items"]) for item in value]
    if not isinstance(value, dict) or "properties" not in schema:
        return value
    shaped = {}
    for name, child in schema["properties"].items():
        given = child.get("default") if value.get(name) is None else value[name]
        if given is not None:
            shaped[name] = _pruned_and_defaulted(given, child)
    return shaped
