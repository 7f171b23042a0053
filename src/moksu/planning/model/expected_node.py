"""The NodeClaim that a planned node will be, and its Node once it has joined."""

from collections.abc import Sequence
from dataclasses import replace

from moksu.api import labels
from moksu.api.core import Node, NodeSpec, NodeStatus
from moksu.api.meta import Condition, ObjectMeta
from moksu.api.nodeclaim import NodeClaim, NodeClaimSpec, NodeClaimStatus
from moksu.api.nodepool import NodePool
from moksu.api.quantity import format_resources
from moksu.api.timestamps import to_datetime
from moksu.planning.model.node_labels import with_aliases
from moksu.planning.plan import NewNode
from moksu.planning.snapshot import Snapshot

_DRIVERS = "(expected drivers)"
"""No real Node can have this annotation. It stands in for the slices of a node that does not exist yet."""


def expected_drivers(node: Node) -> frozenset[str]:
    return frozenset(node.annotations.get(_DRIVERS, "").split())


def expected_labels(new_node: NewNode, pool: NodePool) -> dict[str, str]:
    return {**new_node.choice.labels, **_own_labels(new_node, pool)}


def _own_labels(new_node: NewNode, pool: NodePool) -> dict[str, str]:
    """The labels that do not depend on the type and zone."""
    template = pool.spec.template
    reference = template.spec.node_class_ref
    own = {labels.NODE_POOL: pool.name, reference.label: reference.name}
    return {**(template.metadata.labels or {}), **new_node.labels, **own}


def expected_node(name: str, new_node: NewNode, pool: NodePool, joined_at: float) -> Node:
    instance_type, born = new_node.choice.instance_type, to_datetime(joined_at)
    joined = {labels.HOSTNAME: name, labels.REGISTERED: "true", labels.INITIALIZED: "true"}
    return Node(
        metadata=ObjectMeta(
            name=name,
            uid=name,
            labels=with_aliases(expected_labels(new_node, pool)) | joined,
            annotations={_DRIVERS: " ".join(sorted(new_node.drivers))} if new_node.drivers else {},
            creation_timestamp=born,
        ),
        spec=NodeSpec(
            provider_id=name, taints=(*(pool.spec.template.spec.taints or ()), *instance_type.taints)
        ),
        status=NodeStatus(
            capacity=dict(format_resources(instance_type.capacity)),
            allocatable=dict(format_resources(instance_type.allocatable)),
            conditions=(Condition(type="Ready", status="True", last_transition_time=born),),
        ),
    )


def expected_claim(name: str, new_node: NewNode, pool: NodePool, *, launched: bool) -> NodeClaim:
    """Until it is launched, a claim may become any type that it lists."""
    template, instance_type = pool.spec.template, new_node.choice.instance_type
    spec = NodeClaimSpec(
        node_class_ref=template.spec.node_class_ref,
        requirements=new_node.requirements,
        taints=template.spec.taints_with(instance_type.taints) or None,
    )
    if not launched:
        return NodeClaim(
            metadata=ObjectMeta(name=name, uid=name, labels=_own_labels(new_node, pool)), spec=spec
        )
    return NodeClaim(
        metadata=ObjectMeta(name=name, uid=name, labels=expected_labels(new_node, pool)),
        spec=spec,
        status=NodeClaimStatus(
            provider_id=name,
            capacity=dict(format_resources(instance_type.capacity)),
            allocatable=dict(format_resources(instance_type.allocatable)),
        ),
    )


def with_claims_for(snapshot: Snapshot, new_nodes: Sequence[NewNode]) -> Snapshot:
    """Adds a claim that has not launched for each node, so that a further plan counts them against every limit."""
    named = {f"(planned {number})": node for number, node in enumerate(new_nodes)}
    claims = {
        name: expected_claim(name, node, snapshot.pools[node.pool], launched=False)
        for name, node in named.items()
    }
    return replace(snapshot, claims={**snapshot.claims, **claims}) if claims else snapshot
