"""Steers pods away from the nodes that are to go, so that scale-ins and rollouts empty them without an eviction.

Neither mark can keep a pod waiting or end one. If moksu stops, replicas are only a little less evenly spread.
"""

from collections.abc import Collection
from functools import partial
from itertools import islice

from moksu.api.core import Node
from moksu.api.model import Json, to_json
from moksu.controllers.concurrency import run_all
from moksu.controllers.context import Context
from moksu.planning.model.deletion_costs import changed_costs, cost_patch
from moksu.planning.model.records import UNWANTED

# These bound the writes of one pass. The rest wait for the next.
_MOST_NODES = 200
_MOST_PODS = 100


async def taint_unwanted(context: Context, claim_names: Collection[str]) -> None:
    cache = context.cache
    nodes = ((cache.node_of(claim), claim.name in claim_names) for claim in cache.claims.values())
    changes = ((node, unwanted) for node, unwanted in nodes if node and soft_taint_patch(node, unwanted))
    await run_all(
        [
            partial(context.client.update, node, partial(soft_taint_patch, unwanted=unwanted))
            for node, unwanted in islice(changes, _MOST_NODES)
        ]
    )


async def mark_pods(context: Context) -> None:
    """A cost is of use only where scale-ins happen."""
    snapshot, settings = context.snapshot(), context.settings.disruption
    if not (settings.nudge_pods or settings.surge):
        return  # moksu has no right to patch pods
    changes = changed_costs(snapshot, wanted=settings.nudge_pods and snapshot.load.churning)
    await run_all(
        partial(context.client.update, pod, partial(cost_patch, low=low))
        for pod, low in await context.clock.offload(lambda: list(islice(changes, _MOST_PODS)))
    )


def soft_taint_patch(node: Node, unwanted: bool) -> Json | None:
    if node.deleting or node.has_taint(UNWANTED) == unwanted:
        return None
    others = [taint for taint in node.spec.taints if not taint.same_as(UNWANTED)]
    return {"spec": {"taints": to_json([*others, UNWANTED] if unwanted else others)}}
