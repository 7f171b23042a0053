"""Deleting a NodeClaim and setting the deadline of its drain, for controllers and providers alike."""

import logging
import math

from prometheus_client import Counter

from moksu.api import labels
from moksu.api.model import Json
from moksu.api.nodeclaim import NodeClaim
from moksu.api.timestamps import format_timestamp
from moksu.kube.client import Client
from moksu.kube.patches import set_annotations

log = logging.getLogger(__name__)

DISRUPTED = Counter(
    "karpenter_nodeclaims_disrupted_total",
    "NodeClaims that moksu deleted.",
    ("reason", "nodepool", "capacity_type"),
)


async def disrupt_claim(client: Client, claim: NodeClaim, reason: str, deadline: float = math.inf) -> bool:
    """Starts graceful termination, and returns whether this call did. `reason` is a metric label in snake case.

    The drain ends by `deadline`, or sooner if the claim's `terminationGracePeriod` says so.
    """
    await stamp_deadline(client, claim, deadline)
    if claim.deleting:
        return False
    await client.delete(claim)
    DISRUPTED.labels(reason, claim.pool_name, claim.labels.get(labels.CAPACITY_TYPE, "")).inc()
    log.info("deleted a NodeClaim", extra={"claim": claim.name, "reason": reason})
    return True


async def stamp_deadline(client: Client, claim: NodeClaim, deadline: float) -> None:
    """Sets the time by which the node's drain ends. An earlier one stands."""

    def brought_forward(current: NodeClaim) -> Json | None:
        if deadline >= current.termination_deadline:
            return None
        return set_annotations(current, {labels.TERMINATION_TIMESTAMP: format_timestamp(deadline)})

    await client.update(claim, brought_forward)
