"""What a dry run asks EC2 for: a node that a pool would really launch, since policies judge every detail."""

from collections.abc import Sequence

from moksu.api import labels
from moksu.api.meta import ObjectMeta
from moksu.api.nodeclaim import ClaimResources, NodeClaim, NodeClaimSpec, NodeClassReference
from moksu.api.nodepool import NodePool
from moksu.api.quantity import CPU, MEMORY
from moksu.api.requirements import Requirement
from moksu.catalog.types import Choice, InstanceType
from moksu.providers.aws.launch.order import shortlist
from moksu.providers.base import launch_choices

# Enough to rule out the nano and micro sizes, which organisations often forbid and pods seldom fit.
_USUAL_REQUESTS = ClaimResources(requests={CPU: "1", MEMORY: "4Gi"})
_USUAL_TYPES = (
    Requirement(key=f"{labels.AWS_GROUP}/instance-category", operator="In", values=("m",)),
    Requirement(key=f"{labels.AWS_GROUP}/instance-generation", operator="Gt", values=("4",)),
    Requirement(key=labels.CAPACITY_TYPE, operator="In", values=(labels.ON_DEMAND,)),
)
_NO_CLASS = NodeClassReference(group="", kind="", name="")
_NO_POOL = "dry-run"

Trial = tuple[NodeClaim, list[Choice]]
"""A claim, and one type for it in each zone where that can be had."""


def trial_for_pool(pool: NodePool, types: Sequence[InstanceType]) -> Trial | None:
    template = pool.spec.template
    metadata = ObjectMeta(labels={**(template.metadata.labels or {}), labels.NODE_POOL: pool.name})
    # `minValues` is about the breadth of a launch, and a trial names one type.
    requirements = tuple(
        Requirement(key=wanted.key, operator=wanted.operator, values=wanted.values)
        for wanted in template.spec.requirements
    )
    return _trial(metadata, requirements, _USUAL_REQUESTS, types) or _trial(
        metadata, requirements, ClaimResources(), types
    )


def trial_without_pool(types: Sequence[InstanceType]) -> Trial | None:
    metadata = ObjectMeta(labels={labels.NODE_POOL: _NO_POOL})
    return _trial(metadata, _USUAL_TYPES, _USUAL_REQUESTS, types) or _trial(
        metadata, (), ClaimResources(), types
    )


def _trial(
    metadata: ObjectMeta,
    requirements: tuple[Requirement, ...],
    resources: ClaimResources,
    types: Sequence[InstanceType],
) -> Trial | None:
    spec = NodeClaimSpec(node_class_ref=_NO_CLASS, requirements=requirements, resources=resources)
    claim = NodeClaim(metadata=metadata, spec=spec)
    choices = launch_choices(claim, types)
    if not choices:
        return None
    offered = shortlist(claim, choices)
    return claim, [choice for choice in offered if choice.instance_type is offered[0].instance_type]
