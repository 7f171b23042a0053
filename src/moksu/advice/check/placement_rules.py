"""Rules on whether the pools have a place for each workload."""

from collections.abc import Callable, Iterator

from moksu.advice.check.addons import is_addon
from moksu.advice.check.finding import Fault, rule
from moksu.advice.check.fixes import Fix, snippet
from moksu.advice.check.pod_sets import PodSet
from moksu.advice.check.subject import Subject
from moksu.api import labels
from moksu.api.model import Json
from moksu.api.podspec import PodSpec
from moksu.api.requirements import Requirement
from moksu.planning.model.selectors import describe, selector_requirements
from moksu.planning.plan import Unschedulable

_EKS = "eks.amazonaws.com"
_CAPACITY_TYPE = f"{_EKS}/capacityType"
_COMPUTE_TYPE = f"{_EKS}/compute-type"
# Each with what takes its place on a pool's nodes.
_GROUP_LABELS = {
    f"{_EKS}/nodegroup": labels.NODE_POOL,
    "alpha.eksctl.io/nodegroup-name": labels.NODE_POOL,
    "kops.k8s.io/instancegroup": labels.NODE_POOL,
    _CAPACITY_TYPE: labels.CAPACITY_TYPE,
    "k8s.amazonaws.com/accelerator": f"{labels.AWS_GROUP}/instance-gpu-name",
    f"{_EKS}/nodegroup-image": "",
    f"{_EKS}/sourceLaunchTemplateId": "",
    f"{_EKS}/sourceLaunchTemplateVersion": "",
}


def demanded(spec: PodSpec, test: Callable[[Requirement], bool]) -> list[Requirement]:
    """The requirements that pass the test, of those which the pod cannot get around by another term."""
    found = [each for each in selector_requirements(spec) if test(each)]
    required = spec.affinity.node_affinity.required
    terms = (
        [list(filter(test, term.match_expressions)) for term in required.node_selector_terms]
        if required
        else []
    )
    return found + (terms[0] if terms and all(terms) else [])


def avoids_pools(pod_set: PodSet) -> bool:
    """Whether it plainly asks for nodes that no pool makes."""

    def excludes(each: Requirement) -> bool:
        return (each.key == labels.NODE_POOL and each.operator == "DoesNotExist") or (
            each.key == _COMPUTE_TYPE and each.operator == "In" and not {"auto", "ec2"} & set(each.values)
        )

    on_fargate = pod_set.annotations.get(_COMPUTE_TYPE) == "fargate" or any(
        f"{_EKS}/fargate-profile" in own
        for own in (pod_set.labels, *(pod.labels for pod in pod_set.pods[:1]))
    )
    return on_fargate or bool(pod_set.spec.node_name or demanded(pod_set.spec, excludes))


def _pins(subject: Subject, pod_set: PodSet) -> list[Requirement]:
    pins = demanded(pod_set.spec, lambda each: each.key in _GROUP_LABELS and not each.admits(None))
    return pins if pins and not subject.placement.pools_suiting(pod_set) else []


@rule(
    "pinned-to-node-group",
    "error",
    "A workload requires a label that only node groups give",
    why="No new node will have the label, so the pods stay Pending once the group is gone.",
    remedy="Select on the pool's equivalent label, or put the old label in a pool's template.",
    details="A warning for a DaemonSet, or when there are no pools to compare with. Add-ons are left alone, since "
    "they belong on the system group.",
)
def pinned_to_node_group(subject: Subject) -> Iterator[Fault]:
    for each in subject.pod_sets:
        if not (pins := _pins(subject, each)) or avoids_pools(each):
            continue
        if each.kind != "DaemonSet" and is_addon(each):
            continue
        in_selector = pins[0].key in each.spec.node_selector
        path = (
            each.path("nodeSelector", pins[0].key) if in_selector else each.path("affinity", "nodeAffinity")
        )
        certain = subject.snapshot.pools and each.kind != "DaemonSet"
        message = f"requires {describe(pins)}, which no pool gives its nodes"
        yield Fault(each.document, path, message, _unpin(each, pins), None if certain else "warning")


def _unpin(pod_set: PodSet, pins: list[Requirement]) -> Fix:
    if any(pin.key not in pod_set.spec.node_selector for pin in pins):
        on_pool = {
            "spec": {"template": {"metadata": {"labels": {p.key: (*p.values, "true")[0] for p in pins}}}}
        }
        return Fix("Drop the requirement, or add the label to a NodePool.", code=snippet(on_pool))
    selector: Json = {}
    for pin in pins:
        selector[pin.key] = None
        if successor := _GROUP_LABELS[pin.key]:
            value = pin.values[0]
            plain = value.lower().replace("_", "-") if pin.key == _CAPACITY_TYPE else value
            selector[successor] = plain.removeprefix("nvidia-").removeprefix("tesla-")
    return pod_set.patch_spec({"nodeSelector": selector}, "Once a pool has such nodes, select those instead.")


@rule(
    "unplaceable",
    "error",
    "No pool can place a workload",
    why="Its pods stay Pending when they next need a node.",
    remedy="Change the workload or a pool as the planner's reason says. `moksu explain` shows each step.",
    details="The planner is asked about each workload alone, as if no node existed; with no pools it is not asked. "
    "A warning for a workload that has no replicas, runs on nodes which no pool manages, or may be meant for a pool "
    "that could not be read. Workloads that keep off pools on purpose are left alone, as are add-ons that select other "
    "nodes, and workloads that select a label of a node group in Terraform or eksctl's configuration.",
)
def unplaceable(subject: Subject) -> Iterator[Fault]:
    nodes = subject.snapshot.nodes
    for each in subject.pod_sets if subject.snapshot.pools else ():
        if each.kind == "DaemonSet" or avoids_pools(each) or _pins(subject, each):
            continue
        refusals = subject.placement.refusals(each)
        if not refusals:
            continue
        unsuited = not subject.placement.pools_suiting(each)
        if unsuited and (is_addon(each) or _is_for_other_nodes(subject, each)):
            continue
        outside = any(
            pod.node_name in nodes and labels.NODE_POOL not in nodes[pod.node_name].labels
            for pod in each.pods
        )
        remedy = next(
            (refusal.fix for refusal in refusals if refusal.fix), "change the workload, or add a pool"
        )
        fix = Fix(f"{remedy[0].upper()}{remedy[1:]}.")
        message = f"no pool can place it: {Unschedulable(pods=(), refusals=refusals).reason}"
        uncertain = outside or not each.replicas or (unsuited and subject.has_unread_pools)
        yield Fault(each.document, each.path(), message, fix, "warning" if uncertain else None)


def _is_for_other_nodes(subject: Subject, pod_set: PodSet) -> bool:
    """It asks for a label that a node group's definition has, or for one that is still a variable."""
    wanted = demanded(pod_set.spec, lambda requirement: requirement.operator == "In")
    return any(
        any("${" in word for word in (requirement.key, *requirement.values))
        or (
            not labels.is_set_by_cloud(requirement.key)
            and all(
                word in subject.node_group_definitions for word in (requirement.key, requirement.values[0])
            )
        )
        for requirement in wanted
        if requirement.values
    )
