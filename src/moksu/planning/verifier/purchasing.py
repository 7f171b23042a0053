"""The rules on how nodes are bought: a workload's share of spot, and a pool's `minValues`."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from moksu.api import labels as keys
from moksu.api.pod import Pod, WorkloadId
from moksu.api.requirements import Requirement, satisfies
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.model.spot_share import declared_share, spot_cap
from moksu.planning.plan import NewNode
from moksu.planning.verifier.layout import Layout, PlanFault

_ON_SPOT = {keys.CAPACITY_TYPE: keys.SPOT}


def spot_share_faults(layout: Layout) -> Iterator[PlanFault]:
    """A workload that is past its share already may stay so, but gets no more spot."""
    scope = layout.scope
    for workload, planned in _capped_workloads(layout).items():
        running = [index for index in scope.cluster.nodes_of(workload) if scope.present >> index & 1]
        replicas = len(running) + len(planned)
        # In a rollout, old and new pods may state different shares.
        shares = {share: pod for pod, share, _ in planned}
        cap = max(spot_cap(share, pod, replicas, scope.snapshot) for share, pod in shares.items())
        on_spot = sum(_may_be_spot(layout, index) for index in running)
        for number, count in Counter(number for _, _, number in planned if number is not None).items():
            if _may_be_spot(layout, number) and (on_spot := on_spot + count) > cap:
                yield layout.fault(number, f"{workload[1]} would pass its share of spot")


def _capped_workloads(layout: Layout) -> dict[WorkloadId, list[tuple[Pod, str, int | None]]]:
    """Each pod that states a share, with that share and its node's number. A pod that is left out has no node."""
    left_out = [(None, unschedulable.pods) for unschedulable in layout.plan.unschedulable]
    shares: dict[tuple[str, int, int], str | None] = {}
    capped = defaultdict(list)
    for number, pods in (*layout.pods.items(), *left_out):
        for pod in pods:
            meta = pod.metadata
            key = (meta.namespace, id(meta.annotations), id(meta.owner_references))
            if key not in shares:
                shares[key] = declared_share(pod, layout.scope.snapshot)
            if (share := shares[key]) is not None:
                capped[pod.workload_id].append((pod, share, number))
    return capped


def _may_be_spot(layout: Layout, number: int) -> bool:
    """A launch takes spot wherever its claim allows it."""
    position = number - layout.scope.cluster.size
    if position < 0:
        return layout.view(number).label(keys.CAPACITY_TYPE) == keys.SPOT
    requirements = layout.plan.new_nodes[position].requirements
    return satisfies(_ON_SPOT, [rule for rule in requirements if rule.key == keys.CAPACITY_TYPE])


def min_values_faults(layout: Layout) -> Iterator[PlanFault]:
    problems: dict[tuple[str, int, int], list[str]] = {}
    for number, node in enumerate(layout.plan.new_nodes, layout.scope.cluster.size):
        likeness = (node.pool, id(node.choices), id(node.requirements))
        if likeness not in problems:
            problems[likeness] = list(_min_values_problems(layout, node))
        yield from (layout.fault(number, problem) for problem in problems[likeness])


def _min_values_problems(layout: Layout, node: NewNode) -> Iterator[str]:
    pool = layout.scope.table.pools[node.pool]
    for rule in pool.requirements:
        if not rule.min_values or (found := _count_values(node, rule)) >= rule.min_values:
            continue
        # A spread or a volume may pin a node to one zone or capacity type.
        if not node.min_values_relaxed or (rule.key not in pool.offering_keys and _is_strict(layout, node)):
            yield f"it leaves {found} of the {rule.min_values} values of {rule.key} that minValues asks for"


def _is_strict(layout: Layout, node: NewNode) -> bool:
    """Even under `Strict`, a claim lists fewer types to use what is prepaid, to keep a limit, or to suit a pod whose
    node affinity has several terms, which one list cannot express.
    """
    planning, affinities = layout.scope.settings.planning, (group.spec.affinity for group in layout.groups)
    selectors = (affinity.node_affinity.required for affinity in affinities)
    return planning.min_values_policy == "Strict" and not (
        node.committed
        or node.choice.offering.remaining is not None
        or layout.scope.snapshot.pools[node.pool].spec.limits
        or planning.has_cluster_limit
        or any(selector and len(selector.node_selector_terms) > 1 for selector in selectors)
    )


def _count_values(node: NewNode, rule: Requirement) -> int:
    """A choice stands for its type in every zone and capacity type, so those are read from the claim's lists."""
    key = canonical_key(rule.key)
    if key in node.choice.instance_type.labels:
        return len({choice.instance_type.labels.get(key) for choice in node.choices} - {None})
    own = [requirement for requirement in node.requirements if canonical_key(requirement.key) == key]
    if lists := [requirement.values for requirement in own if requirement.operator == "In"]:
        return min(map(len, lists))
    return len({choice.labels.get(key) for choice in node.choices} - {None})
