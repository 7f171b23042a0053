"""What becomes of a reserved node when its reservation ends."""

import logging

from moksu.api import labels
from moksu.api.nodeclaim import NodeClaim
from moksu.kube.patches import set_labels
from moksu.providers.aws import names
from moksu.providers.aws.catalog.class_capacity import EXPIRING, RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE
from moksu.providers.aws.classes.controller import NodeClasses
from moksu.providers.aws.instances import Instances
from moksu.providers.base import ProviderContext

log = logging.getLogger(__name__)

_AS_ON_DEMAND = {
    labels.CAPACITY_TYPE: labels.ON_DEMAND,
    labels.RESERVATION_ID: None,
    RESERVATION_TYPE: None,
    RESERVATION_INTERRUPTIBLE: None,
}


async def follow_reservations(context: ProviderContext, classes: NodeClasses, instances: Instances) -> None:
    """An ordinary reservation's instances run on at the on-demand price. EC2 terminates a capacity block's."""
    expiring = {
        reservation.id
        for resolved in classes.resolved.values()
        for reservation in resolved.reservations
        if reservation.state == EXPIRING
    }
    for claim in context.cache.claims.frozen().values():
        reservation_id = claim.labels.get(labels.RESERVATION_ID)
        if claim.deleting or not (reservation_id and claim.provider_id):
            continue
        instance = instances.last_listed.get(names.instance_id(claim.provider_id) or "")
        if reservation_id in expiring:
            context.events.warning(
                claim, "CapacityBlockExpiring", f"Capacity block {reservation_id} is about to end"
            )
            await context.disrupt(claim, "capacity_block_expiring")
        elif (
            instance
            and not instance.ending
            and instance.capacity_type == labels.ON_DEMAND
            and _is_ordinary(claim)
        ):
            await _relabel(context, claim)


def _is_ordinary(claim: NodeClaim) -> bool:
    own = claim.labels
    return own.get(RESERVATION_TYPE) != names.CAPACITY_BLOCK and own.get(RESERVATION_INTERRUPTIBLE) != "true"


async def _relabel(context: ProviderContext, claim: NodeClaim) -> None:
    """The node goes first: the claim's labels are what tells that the work is unfinished."""
    if node := context.cache.node_of(claim):
        await context.client.update(node, lambda each: set_labels(each, _AS_ON_DEMAND))
    await context.client.update(claim, lambda each: set_labels(each, _AS_ON_DEMAND))
    log.info("a reservation ended, so its node is now on-demand", extra={"claim": claim.name})
