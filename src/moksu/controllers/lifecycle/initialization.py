"""Decides when a registered node can run the pods that it was bought for."""

import logging

from moksu.api import labels
from moksu.api.core import Node
from moksu.api.meta import Condition
from moksu.api.model import Json
from moksu.api.nodeclaim import CONSISTENT_STATE_FOUND, INITIALIZED, NodeClaim
from moksu.api.quantity import format_amount
from moksu.controllers.context import Context
from moksu.controllers.devices import unpublished_drivers
from moksu.controllers.holds import start_hold
from moksu.kube.conditions import false, true, unknown
from moksu.kube.patches import combine, set_labels
from moksu.planning.model.planned_pods import hold_deadline, is_held

log = logging.getLogger(__name__)

_EXPECTED_SHARE = 0.9


async def initialize(context: Context, claim: NodeClaim, node: Node) -> Condition:
    """The claim's Initialized condition. Once true, it stays true."""
    if claim.is_true(INITIALIZED):
        return true(INITIALIZED)
    if waiting := _waiting_for(claim, node):
        return unknown(INITIALIZED, *waiting)
    if drivers := unpublished_drivers(context, claim, node):
        return unknown(
            INITIALIZED,
            "DRADriverPoolsNotPublished",
            f"{', '.join(drivers)} has not published its devices yet",
        )
    await context.client.update(node, lambda current: _mark_initialized(context, current))
    log.info("initialised a node", extra={"claim": claim.name, "node": node.name})
    return true(INITIALIZED)


def check_consistency(context: Context, claim: NodeClaim, node: Node) -> Condition:
    """A node much smaller than its type promised means that plans for that type are wrong."""
    expected, actual = claim.capacity, node.capacity
    for resource in claim.requests:
        if actual.get(resource, 0) < _EXPECTED_SHARE * expected.get(resource, 0):
            message = (
                f"expected {format_amount(resource, expected[resource])} of {resource}, "
                f"but the node has {format_amount(resource, actual.get(resource, 0))}"
            )
            context.events.warning(claim, "FailedConsistencyCheck", message)
            return false(CONSISTENT_STATE_FOUND, "ConsistencyCheckFailed", message)
    return true(CONSISTENT_STATE_FOUND)


def _waiting_for(claim: NodeClaim, node: Node) -> tuple[str, str] | None:
    if not node.ready:
        return "NodeNotReady", "Node status is NotReady"
    for taint in claim.spec.startup_taints or ():
        if node.has_taint(taint):
            return "StartupTaintsExist", f"The startup taint {taint} is still on the node"
    for taint in node.spec.taints:
        if taint.ephemeral:
            return "KnownEphemeralTaintsExist", f"The taint {taint} is still on the node"
    allocatable = node.allocatable
    for resource, amount in claim.requests.items():
        if amount and not allocatable.get(resource):
            return "ResourceNotRegistered", f"The node does not offer {resource} yet"
    return None


def _mark_initialized(context: Context, node: Node) -> Json | None:
    """Binding starts only now, so a slow boot must not have used up its time."""
    now, duration = context.clock.now(), context.settings.core.hold_duration
    running_out = is_held(node) and hold_deadline(node) < now + duration / 2
    return combine(
        set_labels(node, {labels.INITIALIZED: "true"}),
        start_hold(node, now + duration) if running_out else None,
    )
