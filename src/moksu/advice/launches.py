"""All that the controllers would launch, as one plan: static pools' nodes, nodes for pods, and pools' minimums."""

from dataclasses import replace

from moksu.api import labels
from moksu.api.meta import ObjectMeta
from moksu.api.nodeclaim import NodeClaim, NodeClaimSpec, NodeClaimStatus
from moksu.api.quantity import format_resources
from moksu.api.settings import Settings
from moksu.planning.plan import NewNode, Plan
from moksu.planning.planner import plan_provisioning
from moksu.planning.pool_nodes import lacking_nodes
from moksu.planning.snapshot import Snapshot


def plan_launches(snapshot: Snapshot, now: float, settings: Settings, *, optimise: bool = True) -> Plan:
    """A static pool's nodes come whatever the pods need, so pods fill them before anything is bought."""
    lacking = (node for node in lacking_nodes(snapshot, now, settings) if snapshot.pools[node.pool].is_static)
    static = {f"static:{index}": node for index, node in enumerate(lacking)}
    if static:
        claims = {name: _as_if_launched(name, node, snapshot) for name, node in static.items()}
        snapshot = replace(snapshot, claims={**snapshot.claims, **claims})
    plan = plan_provisioning(snapshot, now, settings, optimise=optimise)
    filled = [replace(node, pods=plan.on_claims.get(name, ())) for name, node in static.items()]
    minimums = lacking_nodes(snapshot, now, settings, planned=plan.new_nodes)
    return replace(
        plan,
        new_nodes=(*filled, *plan.new_nodes, *minimums),
        on_claims={name: pods for name, pods in plan.on_claims.items() if name not in static},
        lower_bound=plan.lower_bound and plan.lower_bound + sum(node.price for node in filled),
    )


def _as_if_launched(name: str, node: NewNode, snapshot: Snapshot) -> NodeClaim:
    pool, instance_type = snapshot.pools[node.pool], node.choice.instance_type
    template = pool.spec.template
    own = {labels.NODE_POOL: pool.name, pool.spec.template.spec.node_class_ref.label: pool.node_class_name}
    return NodeClaim(
        metadata=ObjectMeta(
            name=name,
            uid=name,
            labels={**node.choice.labels, **(template.metadata.labels or {}), **node.labels, **own},
        ),
        spec=NodeClaimSpec(
            node_class_ref=template.spec.node_class_ref,
            requirements=node.requirements,
            taints=template.spec.taints,
        ),
        status=NodeClaimStatus(
            provider_id=name,
            capacity=dict(format_resources(instance_type.capacity)),
            allocatable=dict(format_resources(instance_type.allocatable)),
        ),
    )
