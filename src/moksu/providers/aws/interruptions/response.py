"""Acts on a notice. Deleting the claim starts the drain and, in the same moment, the plan for its pods."""

import logging
import math

from moksu.api import labels
from moksu.api.nodeclaim import NodeClaim
from moksu.providers.aws.interruptions.notices import Kind
from moksu.providers.aws.market.availability import Availability, Block
from moksu.providers.base import ProviderContext

log = logging.getLogger(__name__)

_EVENTS = {
    Kind.SPOT_INTERRUPTED: ("SpotInterrupted", "EC2 will reclaim the spot instance within two minutes"),
    Kind.REBALANCE: ("SpotRebalanceRecommendation", "EC2 sees a raised risk that the instance is reclaimed"),
    Kind.SCHEDULED_CHANGE: ("InstanceUnhealthy", "AWS has scheduled maintenance of the instance"),
    Kind.EVENT_STATUS: ("InstanceUnhealthy", "AWS has scheduled maintenance of the instance"),
    Kind.STOPPED: ("InstanceStopping", "The instance is stopping"),
    Kind.TERMINATED: ("InstanceTerminating", "The instance is terminating"),
    Kind.RESERVATION_INTERRUPTED: (
        "CapacityReservationInstanceInterrupted",
        "The reservation is being reclaimed",
    ),
    Kind.INSTANCE_STATUS: ("InstanceUnhealthy", "The instance fails its status check"),
    Kind.SYSTEM_STATUS: ("InstanceUnhealthy", "The instance's host fails its status check"),
}
_UNREACHABLE = (Kind.INSTANCE_STATUS, Kind.SYSTEM_STATUS)


async def respond(context: ProviderContext, availability: Availability, claim: NodeClaim, kind: Kind) -> None:
    """Safe to repeat, since SQS may deliver a message twice."""
    if claim.deleting and kind in (Kind.TERMINATED, Kind.REBALANCE):
        return
    reason, message = _EVENTS[kind]
    only_advice = kind == Kind.REBALANCE and not context.settings.aws.act_on_rebalance
    for about in filter(None, (claim, context.cache.node_of(claim))):
        (context.events.normal if only_advice else context.events.warning)(about, reason, message)
    if only_advice:
        return
    own = claim.labels
    if kind in (Kind.SPOT_INTERRUPTED, Kind.REBALANCE):
        availability.block(Block(own.get(labels.INSTANCE_TYPE, "?"), own.get(labels.ZONE, "?"), labels.SPOT))
    elif kind == Kind.RESERVATION_INTERRUPTED and labels.RESERVATION_ID in own:
        availability.block(own[labels.RESERVATION_ID])
    # A kubelet that cannot be reached would never finish a graceful drain.
    deadline = context.clock.now() if kind in _UNREACHABLE else math.inf
    if await context.disrupt(claim, kind, deadline=deadline):
        if kind == Kind.SPOT_INTERRUPTED:
            availability.note_reclaim(
                own.get(labels.INSTANCE_TYPE, "?"), own.get(labels.ZONE, "?"), context.clock.now()
            )
        context.events.warning(claim, "TerminatingOnInterruption", f"Terminating: {message}")
        log.info("interrupted", extra={"claim": claim.name, "providerID": claim.provider_id, "kind": kind})
