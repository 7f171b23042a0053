"""Lets a deleted claim go, once its node has been drained and its instance has ended."""

import logging

from prometheus_client import Counter, Histogram

from moksu.api import labels
from moksu.api.duration import parse_duration
from moksu.api.nodeclaim import INSTANCE_TERMINATING, NodeClaim
from moksu.api.resources import NODES
from moksu.controllers.cloud_metrics import measured
from moksu.controllers.context import Context
from moksu.kube.claim_deletion import stamp_deadline
from moksu.kube.conditions import set_status, true
from moksu.kube.patches import remove_finalizer

log = logging.getLogger(__name__)

POLL_SECONDS = 5.0

_HELD_NODE_SECONDS = 60.0
_BUCKETS = tuple(float(2**power) for power in range(12))

TERMINATED = Counter(
    "karpenter_nodeclaims_terminated_total",
    "NodeClaims that have gone.",
    ("nodepool", "capacity_type", "zone"),
)
TERMINATION_SECONDS = Histogram(
    "karpenter_nodeclaims_termination_duration_seconds",
    "From a NodeClaim's deletion until it is gone.",
    ("nodepool",),
    buckets=_BUCKETS,
)
INSTANCE_TERMINATION_SECONDS = Histogram(
    "karpenter_nodeclaims_instance_termination_duration_seconds",
    "From asking the cloud to end an instance until it is gone.",
    ("nodepool",),
    buckets=_BUCKETS,
)


async def finalize(context: Context, claim: NodeClaim) -> float | None:
    if labels.TERMINATION_FINALIZER not in claim.metadata.finalizers:
        return None
    if (grace := claim.spec.termination_grace_period) is not None:
        await stamp_deadline(context.client, claim, (claim.deleted_at or 0) + parse_duration(grace))
    nodes = context.cache.nodes_by_provider_id.get(claim.provider_id)
    if not nodes and claim.status.node_name:
        # The cache of nodes may be behind that of claims, and skipping a drain cannot be undone.
        live = await context.client.get(NODES, claim.status.node_name)
        nodes = (live,) if live and live.provider_id == claim.provider_id else ()
    draining = [node for node in nodes if labels.TERMINATION_FINALIZER in node.metadata.finalizers]
    for node in draining:
        if not node.deleting:
            await context.client.delete(node)
    if draining:
        return None  # the termination controller removes the node, which brings us back
    if not await end_instance(context, claim, "nodeclaim.lifecycle"):
        return POLL_SECONDS
    for node in nodes:
        if not node.deleting:
            await context.client.delete(node)
    if any(node.metadata.finalizers for node in nodes):
        # Another controller holds the Node, and the claim is the only record of whose it is.
        await set_status(context.client, claim, context.clock.now(), [true(INSTANCE_TERMINATING)])
        return _HELD_NODE_SECONDS
    await _release(context, context.cache.claims.get(claim.name) or claim)
    return None


async def end_instance(context: Context, claim: NodeClaim, controller: str) -> bool:
    """Returns whether the instance is gone."""
    with measured(context, controller, "Delete"):
        gone = await context.provider.terminate(claim)
    if not gone:
        await set_status(context.client, claim, context.clock.now(), [true(INSTANCE_TERMINATING)])
    return gone


async def _release(context: Context, claim: NodeClaim) -> None:
    released = await context.client.update(
        claim, lambda current: remove_finalizer(current, labels.TERMINATION_FINALIZER)
    )
    if released is None:
        return  # the cache lags a release that has been counted
    now = context.clock.now()
    place = (claim.labels.get(key, "") for key in (labels.CAPACITY_TYPE, labels.ZONE))
    TERMINATED.labels(claim.pool_name, *place).inc()
    TERMINATION_SECONDS.labels(claim.pool_name).observe(now - (claim.deleted_at or now))
    terminating = claim.condition(INSTANCE_TERMINATING)
    INSTANCE_TERMINATION_SECONDS.labels(claim.pool_name).observe(
        now - terminating.since if terminating else 0
    )
    log.info("a NodeClaim is gone", extra={"claim": claim.name, "providerID": claim.provider_id})
