"""Changes to a workload that might get its pods past a refusal."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from moksu.advice.explain.edits import Edit, EditScale, on_specs, with_annotation
from moksu.api.core import Taint, Toleration, untolerated
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.podspec import Container, PodSpec, ResourceRequirements, TopologySpreadConstraint
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, amount_text, format_amount
from moksu.api.requirements import NodeSelector, NodeSelectorTerm
from moksu.planning.model.spot_share import MAX_SPOT_SHARE
from moksu.planning.plan import Refusal

_HARD = "DoNotSchedule"


def pod_edits(pod: Pod, spec: PodSpec, pool: NodePool, refusal: Refusal, waiting: int) -> Iterator[Edit]:
    """`spec` is the pod's as admitted, and `waiting` counts the pods that are to be placed."""
    key = refusal.subject

    def removing(what: str, change: Callable[[PodSpec], PodSpec]) -> Edit:
        return Edit(pod.workload, f"remove {what}", on_specs(change), removes_rule=True)

    match refusal.rule:
        case "taints":
            yield _tolerate(pod, untolerated(pool.spec.template.spec.taints or (), spec.tolerations))
        case "node-selector":
            yield removing(f"{key} from its nodeSelector", lambda each: _without_selector(each, key))
        case "node-affinity":
            what = f"{key} from its required node affinity" if key else "its required node affinity"
            yield removing(what, lambda each: _without_node_affinity(each, key))
        case "host-ports":
            yield removing("its host ports", _without_ports)
        case "resources" if steps := _smaller_requests(key, spec.requests.get(key, 0)):
            yield EditScale(len(steps), lambda index: _request(pod, key, steps[index])).drastic
        case "topology-spread" if skews := [
            each.max_skew for each in _spreads(spec) if each.topology_key == key
        ]:
            yield EditScale(waiting, lambda index: _skew(pod, key, min(skews) + 1 + index)).drastic
            yield Edit(
                pod.workload,
                f"set whenUnsatisfiable: ScheduleAnyway on its spread over {key}",
                on_specs(lambda each: _with_spreads(each, key, when_unsatisfiable="ScheduleAnyway")),
                removes_rule=True,
            )
        case "pod-affinity" | "pod-anti-affinity":
            field = refusal.rule.replace("-", "_")
            what = f"its required {refusal.rule.replace('-', ' ', 1)}{f' on {key}' if key else ''}"
            yield removing(what, lambda each: _without_pod_terms(each, field, key))
        case "spot-share":
            yield EditScale(100, lambda index: _spot_share(pod, index + 1)).drastic


def _tolerate(pod: Pod, taints: list[Taint]) -> Edit:
    added = tuple(Toleration(key=each.key, value=each.value, effect=each.effect) for each in taints)
    change = on_specs(lambda spec: replace(spec, tolerations=spec.tolerations + added))
    return Edit(pod.workload, f"add a toleration for {' and '.join(map(str, taints))}", change)


def _smaller_requests(resource: str, amount: int) -> range:
    """Descending, and never zero: a pod that asks for a GPU is of no use without one."""
    sized = resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith("hugepages-")
    step = 10 if resource == CPU else 1 << 20 if sized else 1
    return range((amount - 1) // step * step, 0, -step)


def _request(pod: Pod, resource: str, amount: int) -> Edit:
    def without(own: ResourceRequirements) -> ResourceRequirements:
        return ResourceRequirements(
            requests={name: each for name, each in (own.limits | own.requests).items() if name != resource}
        )

    def change(spec: PodSpec) -> PodSpec:
        whole = Container(
            resources=ResourceRequirements(requests={resource: format_amount(resource, amount)})
        )
        return replace(
            spec,
            containers=(
                *(replace(each, resources=without(each.resources)) for each in spec.containers),
                whole,
            ),
            init_containers=tuple(
                replace(each, resources=without(each.resources)) for each in spec.init_containers
            ),
            resources=without(spec.resources),
            overhead={name: each for name, each in spec.overhead.items() if name != resource},
        )

    description = f"lower the pod's total {resource} request to {amount_text(resource, amount)}"
    return Edit(pod.workload, description, on_specs(change))


def _skew(pod: Pod, key: str, skew: int) -> Edit:
    change = on_specs(lambda spec: _with_spreads(spec, key, max_skew=skew))
    return Edit(pod.workload, f"raise maxSkew to {skew} on its spread over {key}", change)


def _spot_share(pod: Pod, percent: int) -> Edit:
    change = with_annotation(MAX_SPOT_SHARE, f"{percent}%", pod.annotations)
    return Edit(pod.workload, f"set {MAX_SPOT_SHARE} to {percent}%", change)


def _spreads(spec: PodSpec) -> list[TopologySpreadConstraint]:
    return [each for each in spec.topology_spread_constraints if each.when_unsatisfiable == _HARD]


def _with_spreads(spec: PodSpec, key: str, **fields: object) -> PodSpec:
    hard = [each for each in _spreads(spec) if each.topology_key == key]
    spreads = (replace(each, **fields) if each in hard else each for each in spec.topology_spread_constraints)
    return replace(spec, topology_spread_constraints=tuple(spreads))


def _without_selector(spec: PodSpec, key: str) -> PodSpec:
    return replace(
        spec, node_selector={name: value for name, value in spec.node_selector.items() if name != key}
    )


def _without_node_affinity(spec: PodSpec, key: str) -> PodSpec:
    """With no key, all of it goes."""
    affinity = spec.affinity.node_affinity
    terms = tuple(
        NodeSelectorTerm(
            match_expressions=tuple(each for each in term.match_expressions if each.key != key),
            match_fields=tuple(each for each in term.match_fields if each.key != key),
        )
        for term in (affinity.required.node_selector_terms if affinity.required and key else ())
    )
    # A term with nothing left would match no node, where it should match all.
    required = NodeSelector(node_selector_terms=terms) if terms and NodeSelectorTerm() not in terms else None
    return replace(spec, affinity=replace(spec.affinity, node_affinity=replace(affinity, required=required)))


def _without_pod_terms(spec: PodSpec, field: str, key: str) -> PodSpec:
    own = getattr(spec.affinity, field)
    kept = tuple(term for term in own.required if key not in ("", term.topology_key))
    return replace(spec, affinity=replace(spec.affinity, **{field: replace(own, required=kept)}))


def _without_ports(spec: PodSpec) -> PodSpec:
    return replace(
        spec,
        containers=tuple(replace(each, ports=()) for each in spec.containers),
        init_containers=tuple(replace(each, ports=()) for each in spec.init_containers),
    )
