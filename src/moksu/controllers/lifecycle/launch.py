"""Asks the cloud for a claim's instance, and records what it gave."""

import asyncio
import logging

from moksu.api import labels
from moksu.api.model import Json
from moksu.api.nodeclaim import LAUNCHED, READY_DEPENDS_ON, REGISTERED, NodeClaim
from moksu.api.quantity import format_resources
from moksu.controllers.claims import delete_claim
from moksu.controllers.cloud_metrics import measured
from moksu.controllers.context import Context
from moksu.controllers.offerings import failed_readiness
from moksu.kube.conditions import set_status, true, unknown
from moksu.kube.patches import combine, set_annotations, set_labels
from moksu.planning.model.node_labels import mirrored_labels
from moksu.providers.base import CloudError, Instance, InsufficientCapacity, NodeClassNotReady

log = logging.getLogger(__name__)

_CALL_TIMEOUT_SECONDS = 120.0


async def launch(context: Context, claim: NodeClaim) -> None:
    """A claim that can never launch is deleted, so that its pods are planned again. Other failures raise."""
    try:
        instance = await _call_cloud(context, claim)
    except (InsufficientCapacity, NodeClassNotReady) as error:
        context.events.warning(claim, error.reason, f"NodeClaim {claim.name} cannot be launched: {error}")
        log.warning("could not launch", extra={"claim": claim.name, "error": str(error)})
        sold_out = isinstance(error, InsufficientCapacity)
        await delete_claim(
            context, claim, reason="insufficient_capacity" if sold_out else "nodeclass_not_ready"
        )
        return
    except CloudError as error:
        context.events.warning(claim, error.reason, str(error))
        failed = unknown(LAUNCHED, error.reason, str(error))
        latest = _latest(context, claim)
        await set_status(
            context.client, latest, context.clock.now(), [failed], ready_depends_on=READY_DEPENDS_ON
        )
        raise
    await _record(context, _latest(context, claim), instance)


async def _call_cloud(context: Context, claim: NodeClaim) -> Instance:
    node_class = context.cache.node_classes.get(claim.spec.node_class_ref.name)
    if node_class is not None and (unready := failed_readiness(node_class)):
        raise NodeClassNotReady(
            f"{claim.spec.node_class_ref.kind} {node_class.name} is not ready: {unready.message}"
        )
    with measured(context, "nodeclaim.lifecycle", "Create"):
        try:
            async with asyncio.timeout(_CALL_TIMEOUT_SECONDS):
                return await context.provider.launch(claim)
        except TimeoutError:
            raise CloudError(f"the cloud did not answer within {_CALL_TIMEOUT_SECONDS:.0f} s") from None


def _latest(context: Context, claim: NodeClaim) -> NodeClaim:
    """The provider may have written to the claim."""
    latest = context.cache.claims.get(claim.name)
    return latest if latest is not None and latest.uid == claim.uid else claim


async def _record(context: Context, claim: NodeClaim, instance: Instance) -> None:
    """Labels go first: a claim with a provider id is never launched again, so it must be complete by then."""
    labelled = await context.client.update(claim, lambda current: _metadata_patch(current, instance))
    if labelled is None:
        return
    fields = {
        "providerID": instance.provider_id,
        "imageID": instance.image_id,
        "capacity": format_resources(instance.capacity),
        "allocatable": format_resources(instance.allocatable),
    }
    conditions = [true(LAUNCHED), unknown(REGISTERED, "NodeNotFound", "Node not registered with cluster")]
    await set_status(
        context.client,
        labelled,
        context.clock.now(),
        conditions,
        ready_depends_on=READY_DEPENDS_ON,
        fields=fields,
    )
    details = {
        "claim": claim.name,
        "providerID": instance.provider_id,
        "instanceType": instance.labels.get(labels.INSTANCE_TYPE),
        "zone": instance.labels.get(labels.ZONE),
        "capacityType": instance.labels.get(labels.CAPACITY_TYPE),
    }
    log.info("launched an instance", extra=details)


def _metadata_patch(claim: NodeClaim, instance: Instance) -> Json | None:
    required = {
        requirement.key: requirement.values[0]
        for requirement in claim.spec.requirements
        if requirement.operator == "In" and len(requirement.values) == 1
    }
    reference = claim.spec.node_class_ref
    known = {**required, **instance.labels, reference.label: reference.name, **claim.labels}
    return combine(
        set_labels(claim, mirrored_labels(known) | known),
        set_annotations(claim, instance.annotations),
    )
