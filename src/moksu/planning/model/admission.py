"""What the API server adds to a pod as it is created: LimitRange defaults, its RuntimeClass, its priority.

A pod that came from a cluster has all of this already. One made from a template or a manifest does not.
"""

from msgspec.structs import replace

from moksu.api.pod import Pod
from moksu.api.podspec import Container, PodSpec
from moksu.api.quantity import Quantity
from moksu.planning.snapshot import Snapshot

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def is_admitted(pod: Pod) -> bool:
    return bool(pod.metadata.resource_version)


def admitted_spec(pod: Pod, snapshot: Snapshot) -> PodSpec:
    return pod.spec if is_admitted(pod) else admit(pod.spec, pod.namespace, snapshot)


def admit(spec: PodSpec, namespace: str, snapshot: Snapshot) -> PodSpec:
    if defaults := _default_requests(namespace, snapshot):
        spec = replace(
            spec,
            containers=tuple(_with_defaults(container, defaults) for container in spec.containers),
            init_containers=tuple(_with_defaults(container, defaults) for container in spec.init_containers),
        )
    if runtime := snapshot.runtime_classes.get(spec.runtime_class_name):
        spec = replace(
            spec,
            overhead=spec.overhead or runtime.overhead.pod_fixed,
            node_selector=runtime.scheduling.node_selector | spec.node_selector,
            tolerations=spec.tolerations + runtime.scheduling.tolerations,
        )
    if spec.priority is None and (priority := _priority(spec.priority_class_name, snapshot)):
        spec = replace(spec, priority=priority)
    return spec


def _default_requests(namespace: str, snapshot: Snapshot) -> dict[str, Quantity]:
    """The API server fills a LimitRange's `default` from `max`, and `defaultRequest` from those or `min`."""
    defaults: dict[str, Quantity] = {}
    for _, limit_range in sorted(snapshot.limit_ranges.items()):
        if limit_range.namespace == namespace:
            own: dict[str, Quantity] = {}
            for item in limit_range.spec.limits or ():
                if item.type == "Container":
                    own |= item.min | item.max | item.default | item.default_request
            defaults = own | defaults
    return defaults


def _with_defaults(container: Container, defaults: dict[str, Quantity]) -> Container:
    """A container's own limit has become its request before any LimitRange is read."""
    resources = container.resources
    return replace(
        container, resources=replace(resources, requests=defaults | resources.limits | resources.requests)
    )


def _priority(class_name: str, snapshot: Snapshot) -> int:
    if class_name:
        named = snapshot.priority_classes.get(class_name)
        return named.value if named else _SYSTEM_PRIORITIES.get(class_name, 0)
    return min(
        (
            priority_class.value
            for priority_class in snapshot.priority_classes.values()
            if priority_class.global_default
        ),
        default=0,
    )
