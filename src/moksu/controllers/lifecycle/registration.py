"""Adopts the Node that a claim's instance registered.

One patch adds the claim's labels and taints, starts the hold and removes the boot taint, so no pod
can land on the node in between.
"""

import logging

from prometheus_client import Counter

from moksu.api import labels
from moksu.api.core import UNREGISTERED, Node, Taint
from moksu.api.meta import Condition
from moksu.api.model import Json, to_json
from moksu.api.nodeclaim import DISRUPTION_PAUSED, REGISTERED, NodeClaim
from moksu.api.resources import owner_reference
from moksu.controllers.context import Context
from moksu.controllers.holds import start_hold
from moksu.kube.conditions import false, true, unknown
from moksu.kube.patches import add_finalizer, combine, set_annotations, set_labels
from moksu.planning.model.planned_pods import BOUGHT_FOR, PLANNED_PODS, REPLACES, planned_pods
from moksu.planning.model.records import REPLACEMENT

log = logging.getLogger(__name__)

NODES_CREATED = Counter("karpenter_nodes_created_total", "Nodes that have registered.", ("nodepool", "zone"))


async def register(context: Context, claim: NodeClaim) -> tuple[Condition, Node | None]:
    """The claim's Registered condition, and the node if that is true."""
    nodes = context.cache.nodes_by_provider_id.get(claim.provider_id)
    if len(nodes) > 1 and not claim.is_true(REGISTERED):
        names = ", ".join(sorted(node.name for node in nodes))
        return false(REGISTERED, "MultipleNodesFound", f"Nodes {names} all claim this instance"), None
    node = await _adopt(context, claim, nodes[0]) if nodes else None
    if node is None:
        return unknown(REGISTERED, "NodeNotFound", "Node not registered with cluster"), None
    return true(REGISTERED), node


async def _adopt(context: Context, claim: NodeClaim, node: Node) -> Node | None:
    if _is_adopted(node):
        return node
    if not node.has_taint(UNREGISTERED):
        message = f"The node booted without the taint {UNREGISTERED}, so pods may reach it too early"
        context.events.warning(claim, "UnregisteredTaintMissing", message)
    adopted = await context.client.update(node, lambda current: _adoption(context, claim, current))
    if adopted is not None:
        NODES_CREATED.labels(claim.pool_name, claim.labels.get(labels.ZONE, "")).inc()
        log.info("registered a node", extra={"claim": claim.name, "node": node.name})
    return adopted


def _is_adopted(node: Node) -> bool:
    """Adopting twice would bring back startup taints and a hold that have done their work."""
    return node.labels.get(labels.REGISTERED) == "true" and not node.has_taint(UNREGISTERED)


def _adoption(context: Context, claim: NodeClaim, node: Node) -> Json | None:
    if _is_adopted(node):
        return None
    annotations = {
        key: value
        for key, value in claim.annotations.items()
        if key not in (BOUGHT_FOR, PLANNED_PODS, REPLACES, DISRUPTION_PAUSED)
    }
    owners = [to_json(owner) for owner in node.metadata.owner_references if owner.uid != claim.uid]
    settings = context.settings
    # Pods may have reached a node that booted without the taint, and others would read its cordon as a drain.
    in_use = not node.has_taint(UNREGISTERED) and any(
        pod.movable for pod in context.cache.pods_by_node.get(node.name)
    )
    # kube-scheduler places evicted pods, so a replacement is open from the start.
    hold = (
        settings.planning.bind_pods
        and planned_pods(claim)
        and not (in_use or REPLACEMENT in claim.annotations)
    )
    return combine(
        add_finalizer(node, labels.TERMINATION_FINALIZER),
        set_labels(node, {**claim.labels, labels.REGISTERED: "true"}),
        set_annotations(node, annotations),
        {"metadata": {"ownerReferences": [*owners, owner_reference(claim)]}},
        {"spec": {"taints": to_json(_taints(claim, node))}},
        start_hold(node, context.clock.now() + settings.core.hold_duration) if hold else None,
    )


def _taints(claim: NodeClaim, node: Node) -> list[Taint]:
    taints = [taint for taint in node.spec.taints if not taint.same_as(UNREGISTERED)]
    if node.labels.get(labels.DO_NOT_SYNC_TAINTS) != "true":
        for taint in (*(claim.spec.taints or ()), *(claim.spec.startup_taints or ())):
            if not any(taint.same_as(present) for present in taints):
                taints.append(taint)
    return taints
