"""Keeps a service out of a single spot capacity pool, which the cloud may reclaim all at once.

Two zones are two capacity pools already. This is for replicas that must share a zone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from moksu.api.labels import CAPACITY_TYPE, INSTANCE_TYPE, SPOT, ZONE
from moksu.api.pod import WorkloadId
from moksu.api.requirements import Requirement
from moksu.planning.capacity.scope import Scope
from moksu.planning.capacity.spot_fallbacks import SPOT_TYPES
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.replica_spread import spread_workloads
from moksu.planning.plan import NewNode, Plan

# Another type counts as free within this share of the price.
_FREE_SHARE = 0.02
_POOL_KEYS = (CAPACITY_TYPE, INSTANCE_TYPE, ZONE)


def vary_spot_types(scope: Scope, classes: Sequence[PodClass], plan: Plan) -> Plan:
    """Takes the shared type off one new node of each such service."""
    if not any(node.choice.offering.capacity_type == SPOT for node in plan.new_nodes):
        return plan
    nodes, cluster = list(plan.new_nodes), scope.cluster
    hosting: dict[WorkloadId, set[int]] = {workload: set() for workload in spread_workloads(scope, classes)}
    for number, node in enumerate(nodes):
        for workload in {pod.workload_id for pod in node.pods} & hosting.keys():
            hosting[workload].add(number)
    others = {workload: set(cluster.nodes_of(workload)) for workload in hosting}
    for name, pods in (*plan.on_nodes.items(), *plan.on_claims.items()):
        for workload in {pod.workload_id for pod in pods} & hosting.keys():
            others[workload].add(cluster.index_of[name])
    varied: set[int] = set()
    for workload, numbers in hosting.items():
        labels: list[Mapping[str, str]] = [nodes[number].choice.labels for number in numbers]
        labels += [cluster.nodes[index].labels for index in others[workload] if scope.present >> index & 1]
        if len(labels) < 2 or len({tuple(own.get(key) for key in _POOL_KEYS) for own in labels}) > 1:
            continue
        for number in sorted(numbers - varied):
            if other := _without_planned_type(nodes[number]):
                nodes[number] = other
                varied.add(number)
                break
    return replace(plan, new_nodes=tuple(nodes))


def _without_planned_type(node: NewNode) -> NewNode | None:
    planned, *rest = node.choices
    if planned.offering.capacity_type != SPOT or not rest or len(node.choices) == SPOT_TYPES:
        return None
    is_free = rest[0].offering.capacity_type == SPOT and rest[0].price <= (1 + _FREE_SHARE) * planned.price
    if not is_free or any(requirement.min_values for requirement in node.requirements):
        return None
    names = tuple(choice.instance_type.name for choice in rest)
    requirements = tuple(
        Requirement(key=INSTANCE_TYPE, operator="In", values=names)
        if requirement.key == INSTANCE_TYPE
        else requirement
        for requirement in node.requirements
    )
    return replace(node, choices=tuple(rest), requirements=requirements)
