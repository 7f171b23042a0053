"""The spec by which a pod is placed: that of the pod which kube-scheduler will see, with its default spreads."""

from msgspec.structs import replace

from moksu.api.labels import POD_TEMPLATE_HASH
from moksu.api.pod import Pod
from moksu.api.podspec import DEFAULT_SCHEDULER, PodSpec
from moksu.api.requirements import LabelSelector
from moksu.api.settings import Settings
from moksu.planning.model.successors import successor_spec, workload_owner
from moksu.planning.snapshot import Snapshot


def planned_spec(pod: Pod, snapshot: Snapshot, settings: Settings) -> PodSpec:
    spec, defaults = successor_spec(pod, snapshot), settings.planning.scheduler_config
    if not defaults or spec.topology_spread_constraints or spec.scheduler_name != DEFAULT_SCHEDULER:
        return spec
    if (selector := _default_selector(pod, snapshot)) == LabelSelector():
        return spec
    constraints = tuple(replace(constraint, label_selector=selector) for constraint in defaults)
    return replace(spec, topology_spread_constraints=constraints)


def _default_selector(pod: Pod, snapshot: Snapshot) -> LabelSelector:
    """kube-scheduler counts the pods that match the pod's Services and its ReplicaSet or StatefulSet, all at once."""
    labels: dict[str, str] = {}
    for service in snapshot.services.values():
        if (
            service.metadata.namespace == pod.namespace
            and service.spec.selector.items() <= pod.labels.items()
        ):
            labels |= service.spec.selector
    owner = workload_owner(pod, snapshot)
    if owner is None or owner.spec.selector is None:
        return LabelSelector(match_labels=labels)
    # A Deployment stands in for a ReplicaSet that is not at hand, whose selector has the revision too.
    if revision := pod.labels.get(POD_TEMPLATE_HASH):
        labels[POD_TEMPLATE_HASH] = revision
    return replace(owner.spec.selector, match_labels=labels | owner.spec.selector.match_labels)
