"""Creating and deleting NodeClaims: the only ways in which controllers spend or stop spending."""

import asyncio
import hashlib
import logging
import math
from collections.abc import Mapping

from prometheus_client import Counter

from moksu.api import labels
from moksu.api.devices import REQUESTED_DRIVERS
from moksu.api.errors import MoksuError
from moksu.api.hashing import POOL_HASH_VERSION, pool_hash
from moksu.api.model import Json, to_json
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.quantity import format_resources
from moksu.api.resources import NODE_CLAIMS, owner_reference
from moksu.controllers.context import Context
from moksu.kube.claim_deletion import disrupt_claim
from moksu.kube.errors import ApiError, Conflict, KubeError, Unreachable
from moksu.planning.model.planned_pods import (
    BOUGHT_FOR,
    PLANNED_PODS,
    count_classes,
    count_workloads,
    encode_planned,
)
from moksu.planning.plan import NewNode

log = logging.getLogger(__name__)

CREATED = Counter(
    "karpenter_nodeclaims_created_total", "NodeClaims created.", ("reason", "nodepool", "min_values_relaxed")
)

_NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
_NAME_PREFIX_LENGTH = 57
_CREATE_ATTEMPTS = 3


class PoolChanged(MoksuError):
    """The pool that a node was planned for is gone or going."""


async def create_claim(
    context: Context, node: NewNode, *, reason: str, annotations: Mapping[str, str] | None = None
) -> NodeClaim:
    """Hold `context.buying`. When this returns or raises, the cache knows whether the claim exists."""
    pool = context.cache.pools.get(node.pool)
    if pool is None or pool.deleting:
        raise PoolChanged(f"NodePool {node.pool} is being deleted")
    type_names = (choice.instance_type.name for choice in node.choices)
    extra = {**context.offerings.overlaid().annotations(pool.name, type_names), **(annotations or {})}
    claim = await _create_once(context, pool, _manifest(pool, node, extra))
    CREATED.labels(reason, pool.name, str(node.min_values_relaxed).lower()).inc()
    log.info("created a NodeClaim", extra={"claim": claim.name, "reason": reason, **describe(node)})
    return claim


async def delete_claim(
    context: Context, claim: NodeClaim, *, reason: str, deadline: float = math.inf
) -> None:
    """Starts graceful termination. `reason` is a metric label in snake case."""
    await disrupt_claim(context.client, claim, reason, deadline)


def describe(node: NewNode) -> dict[str, object]:
    """Log fields."""
    choice = node.choice
    return {
        "pool": node.pool,
        "instanceType": choice.instance_type.name,
        "zone": choice.offering.zone,
        "capacityType": choice.offering.capacity_type,
        "hourlyPrice": choice.price,
        "priceIsEstimate": choice.instance_type.estimated_prices,
        **({"priceIsRelative": True} if choice.instance_type.relative_prices else {}),
        "otherTypes": len(node.choices) - 1,
        "pods": len(node.pods),
    }


def _manifest(pool: NodePool, node: NewNode, annotations: Mapping[str, str]) -> Json:
    template, from_boot = pool.spec.template, node.choice.instance_type.taints
    own_labels = {labels.NODE_POOL: pool.name, template.spec.node_class_ref.label: pool.node_class_name}
    own_annotations = {
        labels.POOL_HASH: pool_hash(pool),
        labels.POOL_HASH_VERSION: POOL_HASH_VERSION,
        labels.MIN_VALUES_RELAXED: str(node.min_values_relaxed).lower(),
        PLANNED_PODS: encode_planned(count_classes(node.pods)),
        BOUGHT_FOR: encode_planned(count_workloads(node.pods)),
    }
    if node.drivers:
        own_annotations[REQUESTED_DRIVERS] = ",".join(sorted(node.drivers))
    return {
        "metadata": {
            "labels": {**(template.metadata.labels or {}), **node.labels, **own_labels},
            "annotations": {**(template.metadata.annotations or {}), **own_annotations, **annotations},
            "ownerReferences": [owner_reference(pool)],
            "finalizers": [labels.TERMINATION_FINALIZER],
        },
        "spec": {
            **to_json(template.spec),
            **({"taints": to_json(template.spec.taints_with(from_boot))} if from_boot else {}),
            "requirements": to_json(node.requirements),
            "resources": {"requests": format_resources(node.requests)},
        },
    }


def _new_name(context: Context, pool: NodePool) -> str:
    """Shaped like a generated name. It follows from the time and a counter, so simulations repeat."""
    while True:
        seed = f"{context.clock.now()} {next(context.serial_numbers)}".encode()
        digest = hashlib.blake2b(seed, digest_size=5).digest()
        suffix = "".join(_NAME_ALPHABET[byte % len(_NAME_ALPHABET)] for byte in digest)
        name = f"{pool.name[:_NAME_PREFIX_LENGTH].rstrip('.')}-{suffix}"
        if context.cache.claims.get(name) is None:
            return name


async def _create_once(context: Context, pool: NodePool, manifest: Json) -> NodeClaim:
    """The name is ours rather than the server's, so that a create that timed out can be sent again safely."""
    name = manifest["metadata"]["name"] = _new_name(context, pool)
    attempt = 0
    while True:
        attempt += 1
        try:
            return await context.client.create(NODE_CLAIMS, manifest)
        except (Unreachable, ApiError) as error:
            if isinstance(error, Conflict) and attempt == 1:
                raise  # the name is another claim's
            if not (isinstance(error, Unreachable | Conflict) or error.status >= 500):
                raise
            if claim := await _look_up(context, name):
                return claim
            if attempt == _CREATE_ATTEMPTS:
                raise
        await asyncio.sleep(0.2 * attempt)


async def _look_up(context: Context, name: str) -> NodeClaim | None:
    """Keeps asking: until there is an answer, no limit can be counted."""
    while True:
        try:
            claim = await context.client.get(NODE_CLAIMS, name)
        except KubeError as error:
            log.warning(
                "cannot tell whether a NodeClaim was created", extra={"claim": name, "error": str(error)}
            )
            await asyncio.sleep(1)
            continue
        if claim is not None:
            context.cache.claims.observe(claim)
        return claim
