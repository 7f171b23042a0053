"""Rules on requests and limits. Defaults from LimitRanges, and pod-level resources, count."""

from collections.abc import Iterable, Iterator

from moksu.advice.check.finding import Fault, rule
from moksu.advice.check.pod_sets import PodSet
from moksu.advice.check.subject import Subject
from moksu.api.model import Json
from moksu.api.podspec import Container
from moksu.api.quantity import CPU, MEMORY, Quantity, parse_amount
from moksu.api.text import listing

_EXAMPLES = {CPU: "100m", MEMORY: "128Mi"}
_FAR_ABOVE = 2

Running = tuple[str, int, Container]
"""The list that a container is in, its place there, and the container."""


@rule(
    "no-requests",
    "warning",
    "A container requests no CPU or no memory",
    why="Nodes are sized from requests alone. What is not requested is not bought, and the pods starve on nodes "
    "that look idle.",
    remedy="Request what the container really uses, or give the namespace a LimitRange.",
    details="A limit stands in for a missing request. Info where another container of the pod has the request.",
)
def no_requests(subject: Subject) -> Iterator[Fault]:
    for each in _sized(subject):
        shared = {*each.spec.resources.requests, *each.spec.resources.limits}
        lacking = [
            (running, names)
            for running in _running(each)
            if (names := [n for n in _EXAMPLES if n not in shared and not running[2].requests.get(n)])
        ]
        if not lacking:
            continue
        changes = [(running, {"requests": {n: _EXAMPLES[n] for n in names}}) for running, names in lacking]
        fix = each.patch_spec(_patch(changes), "Request what it really uses; these amounts are examples.")
        message = "; ".join(
            f"container {running[2].name} requests no {' or '.join(names).replace(CPU, 'CPU')}"
            for running, names in lacking
        )
        partly = all(each.spec.requests.get(name) for name in _EXAMPLES)
        yield Fault(each.document, _path(each, lacking[0][0]), message, fix, "info" if partly else None)


@rule(
    "no-memory-limit",
    "warning",
    "A container has no memory limit",
    why="Consolidation leaves little memory spare. A container that outgrows its request gets its neighbours "
    "evicted or killed.",
    remedy="Set the memory limit, and the request, to the container's peak.",
    details="Info for DaemonSets and critical pods, which often go without a limit on purpose.",
)
def no_memory_limit(subject: Subject) -> Iterator[Fault]:
    defaults = _default_limits(subject)
    for each in _sized(subject):
        if each.namespace in defaults or MEMORY in each.spec.resources.limits:
            continue
        lacking = [running for running in _running(each) if MEMORY not in running[2].resources.limits]
        if not lacking:
            continue
        changes = [
            (running, _equal(running[2].resources.requests.get(MEMORY, _EXAMPLES[MEMORY])))
            for running in lacking
        ]
        fix = each.patch_spec(_patch(changes), "Set both to its peak use, since it is killed at the limit.")
        message = f"no memory limit on container {listing(running[2].name for running in lacking)}"
        deliberate = each.kind == "DaemonSet" or each.spec.priority_class_name.startswith("system-")
        yield Fault(each.document, _path(each, lacking[0]), message, fix, "info" if deliberate else None)


@rule(
    "memory-limit-above-request",
    "warning",
    "A container's memory limit is above its request",
    why="Only the request is bought. When several pods on a full node use what their limits allow, one is killed.",
    remedy="Raise the request to the limit, or lower the limit to the container's peak.",
    details=f"Info while the limit is less than {_FAR_ABOVE} times the request.",
)
def memory_limit_above_request(subject: Subject) -> Iterator[Fault]:
    defaults = _default_limits(subject)
    for each in _sized(subject):
        above, ratio = [], 0.0
        for running in _running(each):
            limit = running[2].resources.limits.get(MEMORY, defaults.get(each.namespace))
            request = running[2].requests.get(MEMORY)
            if limit is not None and request and (most := parse_amount(MEMORY, limit)) > request:
                above.append((running, limit))
                ratio = max(ratio, most / request)
        if not above:
            continue
        changes = [(running, _equal(limit)) for running, limit in above]
        fix = each.patch_spec(_patch(changes), "Request all that it may use, which buys more memory.")
        message = "; ".join(
            f"container {container.name} requests {container.resources.requests[MEMORY]} and may use {limit}"
            for (_, _, container), limit in above
        )
        path = (*_path(each, above[0][0]), "limits", MEMORY)
        yield Fault(each.document, path, message, fix, None if ratio >= _FAR_ABOVE else "info")


def _sized(subject: Subject) -> Iterator[PodSet]:
    return (each for each in subject.pod_sets if not each.is_hook and not each.is_placeholder)


def _running(pod_set: PodSet) -> list[Running]:
    spec = pod_set.spec
    sidecars = [("initContainers", n, each) for n, each in enumerate(spec.init_containers) if each.is_sidecar]
    return [("containers", n, each) for n, each in enumerate(spec.containers)] + sidecars


def _default_limits(subject: Subject) -> dict[str, Quantity]:
    """The memory limit that each namespace gives a container without one."""
    return {
        limit_range.namespace: limit
        for limit_range in subject.snapshot.limit_ranges.values()
        for item in limit_range.spec.limits or ()
        if item.type == "Container" and (limit := (item.max | item.default).get(MEMORY)) is not None
    }


def _equal(memory: Quantity) -> Json:
    return {"requests": {MEMORY: memory}, "limits": {MEMORY: memory}}


def _patch(changes: Iterable[tuple[Running, Json]]) -> Json:
    body: Json = {}
    for (field, _, container), resources in changes:
        body.setdefault(field, []).append({"name": container.name, "resources": resources})
    return body


def _path(pod_set: PodSet, running: Running) -> tuple[str | int, ...]:
    return pod_set.path(running[0], running[1], "resources")
