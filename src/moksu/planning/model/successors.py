"""The pod that comes back from an eviction, whose requests may differ from those of the pod that runs now."""

from collections.abc import Iterator

from msgspec.structs import replace

from moksu.api.pod import Pod
from moksu.api.podspec import Container, PodSpec
from moksu.api.quantity import (
    CPU,
    MEMORY,
    Resources,
    format_resources,
    largest,
    parse_amount,
    parse_resources,
)
from moksu.api.vertical import VerticalPodAutoscaler
from moksu.api.workloads import Workload
from moksu.planning.caches import CacheKey, Memo
from moksu.planning.model.admission import admit, admitted_spec, is_admitted
from moksu.planning.snapshot import Snapshot

_SIZED_BY_VPA = "vpaUpdates"
_RESIZABLE = (CPU, MEMORY)

_Target = tuple[str, str, str]
"""A workload's namespace, kind and name."""


def successor_spec(pod: Pod, snapshot: Snapshot) -> PodSpec:
    """The pod's own admitted spec, the very object, unless it has a node and would come back at another size.

    A pod that has not changed since its admission shows best what webhooks make of its template. One that has
    comes back as its template. A VerticalPodAutoscaler's recommendation outranks both.
    """
    spec = admitted_spec(pod, snapshot)
    if not pod.node_name or pod.controller is None:
        return spec
    autoscaler = _autoscaler_of(pod, snapshot) if snapshot.vertical_autoscalers else None
    was_resized = _has_changed(pod) or _SIZED_BY_VPA in pod.annotations or pod.resize_deferred
    # A pod that was written by hand does not tell whether it was resized.
    in_doubt = not pod.metadata.generation and not is_admitted(pod)
    if not (autoscaler or was_resized or in_doubt):
        return spec
    template = _template_of(pod, snapshot) if was_resized or in_doubt else None
    written = {own.name: own for own in (*template.containers, *template.init_containers)} if template else {}

    def resized(container: Container, vertical: VerticalPodAutoscaler | None) -> Container:
        fresh = written.get(container.name, container)
        requests = fresh.requests if was_resized else largest((fresh.requests, container.requests))
        # Only CPU and memory can be resized, so any other request is a webhook's.
        requests = container.requests | dict.fromkeys(_RESIZABLE, 0) | requests
        if vertical:
            requests |= _recommended(fresh, vertical, pod.namespace, snapshot)
        if pod.resize_deferred:
            requests = largest((requests, container.requests))
        if all(container.requests.get(name, 0) == amount for name, amount in requests.items()):
            return container
        return replace(
            container, resources=replace(container.resources, requests={**format_resources(requests)})
        )

    coming = replace(
        spec,
        containers=tuple(resized(container, autoscaler) for container in spec.containers),
        init_containers=tuple(resized(container, None) for container in spec.init_containers),
        resources=template.resources
        if template and was_resized and not pod.resize_deferred
        else spec.resources,
    )
    return spec if coming.requests == spec.requests else coming


def successor_key(pod: Pod) -> tuple[bool, ...]:
    """Replicas that share their spec, annotations and owner have one successor if they also share this."""
    return (_has_changed(pod), pod.resize_deferred) if pod.node_name else ()


def _has_changed(pod: Pod) -> bool:
    """A change to the spec raises the generation, and so does deletion."""
    return pod.metadata.generation > 1 + pod.deleting


def workload_owner(pod: Pod, snapshot: Snapshot) -> Workload | None:
    owner = pod.controller
    key = f"{pod.namespace}/{owner.name if owner else ''}"
    match owner.kind if owner else "":
        case "ReplicaSet":
            return snapshot.replica_sets.get(key) or snapshot.deployments.get(pod.workload)
        case "StatefulSet":
            return snapshot.stateful_sets.get(key)
    return None


def _template_of(pod: Pod, snapshot: Snapshot) -> PodSpec | None:
    owner = workload_owner(pod, snapshot)
    return admit(owner.spec.template.spec, pod.namespace, snapshot) if owner else None


_BY_TARGET = CacheKey(lambda: Memo[dict[_Target, VerticalPodAutoscaler]](2))


def _autoscaler_of(pod: Pod, snapshot: Snapshot) -> VerticalPodAutoscaler | None:
    autoscalers = snapshot.vertical_autoscalers

    def by_target() -> dict[_Target, VerticalPodAutoscaler]:
        """Of several for one workload, the webhook follows the oldest."""
        newest_first = sorted(autoscalers.values(), key=lambda own: (own.created_at, own.name), reverse=True)
        return {
            (own.namespace, target.kind, target.name): own
            for own in newest_first
            if (target := own.spec.target_ref) and own.sizes_pods
        }

    known = snapshot.caches[_BY_TARGET].get(id(autoscalers), by_target, keep_alive=autoscalers)
    return next(filter(None, (known.get((pod.namespace, *owner)) for owner in _owners(pod, snapshot))), None)


def _owners(pod: Pod, snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    """The kinds and names that an autoscaler could target, topmost first."""
    workload = workload_owner(pod, snapshot)
    if workload and (parent := workload.controller):
        yield parent.kind, parent.name
    if owner := pod.controller:
        if owner.kind == "ReplicaSet":
            yield "Deployment", pod.workload.partition("/")[2]
        elif owner.kind == "Job":
            yield "CronJob", owner.name.rpartition("-")[0]
        yield owner.kind, owner.name


def _recommended(
    container: Container, autoscaler: VerticalPodAutoscaler, namespace: str, snapshot: Snapshot
) -> Resources:
    """The webhook's bounds, in its order: the LimitRange, the policy, and limits that it may not raise."""
    policy, limits = autoscaler.policy_for(container.name), parse_resources(container.resources.limits)
    bounds = [
        (item.min, item.max)
        for limit_range in snapshot.limit_ranges.values()
        if limit_range.namespace == namespace
        for item in limit_range.spec.limits or ()
        if item.type == "Container"
    ]
    requests = parse_resources(autoscaler.target_for(container.name))
    for least, most in (*bounds, (policy.min_allowed, policy.max_allowed)):
        floor, ceiling = parse_resources(least), parse_resources(most)
        for name, amount in requests.items():
            raised = max(amount, floor.get(name, 0))
            requests[name] = min(raised, ceiling.get(name) or raised)
    if boost := autoscaler.boost_for(container.name):
        base = requests.get(CPU) or container.requests.get(CPU, 0)
        requests[CPU] = (
            base + parse_amount(CPU, boost.quantity) if boost.type == "Quantity" else base * boost.factor
        )
    if policy.controlled_values == "RequestsOnly":
        requests = {name: min(amount, limits.get(name, amount)) for name, amount in requests.items()}
    return requests
