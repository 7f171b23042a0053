"""Clears away what has lost its other half: claims without an instance, and instances without a claim.

The cloud is listed first and the claims afterwards, straight from the API server. A claim exists
before its instance does, so an instance that no listed claim owns really is an orphan. If either
listing fails, nothing is touched.
"""

import logging
from collections.abc import Sequence
from functools import partial

from moksu.api import labels
from moksu.api.nodeclaim import NodeClaim
from moksu.api.resources import NODE_CLAIMS
from moksu.controllers.claims import delete_claim
from moksu.controllers.cloud_metrics import measured
from moksu.controllers.concurrency import run_all
from moksu.controllers.context import Context
from moksu.kube.queue import WorkQueue
from moksu.providers.base import Instance

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 120.0
_FIRST_RUN_SECONDS = 10.0
_YOUNGEST_ORPHAN_SECONDS = 30.0
_NAME = "garbagecollection"


async def run(context: Context) -> None:
    queue = WorkQueue(_NAME, lambda _: collect(context), workers=1, longest_retry=_INTERVAL_SECONDS)
    queue.add("all", _FIRST_RUN_SECONDS)
    await queue.run()


async def collect(context: Context) -> float:
    launched = [claim for claim in context.cache.claims.values() if claim.provider_id and not claim.deleting]
    with measured(context, _NAME, "List"):
        instances = await context.provider.list_instances()
    alive = {instance.provider_id for instance in instances}
    await run_all(
        partial(_collect_claim, context, claim) for claim in launched if claim.provider_id not in alive
    )
    await run_all(
        partial(_collect_instance, context, instance) for instance in await _orphans(context, instances)
    )
    return _INTERVAL_SECONDS


async def _collect_claim(context: Context, claim: NodeClaim) -> None:
    """A Ready node is better proof of life than the cloud's listing."""
    node = context.cache.node_of(claim)
    if not (node and node.ready) and await context.provider.get(claim.provider_id) is None:
        await delete_claim(context, claim, reason="garbage_collected")


async def _orphans(context: Context, instances: Sequence[Instance]) -> list[Instance]:
    old_enough = context.clock.now() - _YOUNGEST_ORPHAN_SECONDS
    suspects = [
        instance
        for instance in instances
        if not instance.launch_pending
        and instance.launched_at <= old_enough
        and not context.cache.claims_by_provider_id.first(instance.provider_id)
    ]
    if not suspects:
        return []
    # Raw, so that a claim which moksu cannot read, or does not manage, still protects its instance.
    claims = await context.client.list_raw(NODE_CLAIMS)
    owned = {claim["metadata"]["name"]: claim.get("status", {}).get("providerID") for claim in claims}
    recorded = set(owned.values())
    unrecorded = {name for name, provider_id in owned.items() if not provider_id}
    return [
        each for each in suspects if each.provider_id not in recorded and each.claim_name not in unrecorded
    ]


async def _collect_instance(context: Context, instance: Instance) -> None:
    """A registered node is only deleted: the termination controller drains it and then ends the instance."""
    node = context.cache.nodes_by_provider_id.first(instance.provider_id)
    drains = (
        node
        and labels.TERMINATION_FINALIZER in node.metadata.finalizers
        and context.cache.class_kind.label in node.labels
    )
    if not drains:
        await context.provider.terminate_orphan(instance)
    if node is None or not node.deleting:
        log.info("collecting an instance that has no NodeClaim", extra={"providerID": instance.provider_id})
    if node is not None and not node.deleting:
        await context.client.delete(node)
