"""Keeps each NodePool's conditions, usage and hash up to date."""

from collections.abc import Iterable
from functools import partial

from moksu.api import labels
from moksu.api.errors import InputError
from moksu.api.hashing import POOL_HASH_VERSION, pool_hash
from moksu.api.meta import Condition, Object
from moksu.api.nodeclaim import DRIFTED, NodeClaim
from moksu.api.nodepool import (
    NODE_CLASS_READY,
    NODE_REGISTRATION_HEALTHY,
    READY_DEPENDS_ON,
    VALIDATION_SUCCEEDED,
    NodePool,
)
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, NODES, PODS, Resources, format_resources, total
from moksu.catalog.scores import scoring_problem
from moksu.controllers.context import Context
from moksu.kube.conditions import false, set_status, true, unknown
from moksu.kube.patches import set_annotations
from moksu.kube.queue import WorkQueue
from moksu.planning.model.pool_size import min_nodes

CAPACITY_SETTINGS_VALID = "CapacitySettingsValid"

_ALWAYS_REPORTED = dict.fromkeys((CPU, MEMORY, PODS, EPHEMERAL_STORAGE, NODES), 0)
_USAGE_DELAY_SECONDS = 1.0
_UNREADY_RECHECK_SECONDS = 5.0
_RECHECK_SECONDS = 300.0


async def run(context: Context) -> None:
    cache = context.cache
    queue = WorkQueue("nodepool", partial(_reconcile, context))

    def usage_changed(old: Object | None, new: Object | None) -> None:
        if (obj := new or old) and (pool_name := obj.labels.get(labels.NODE_POOL)):
            # Adding up a large pool is not free.
            queue.add(pool_name, _USAGE_DELAY_SECONDS + len(cache.claims) / 1000)

    def pools_of(node_class: Object) -> list[str]:
        return [pool.name for pool in cache.pools.values() if pool.node_class_name == node_class.name]

    queue.follow(cache.pools)
    queue.follow(cache.node_classes, pools_of)
    cache.claims.subscribe(usage_changed)
    cache.nodes.subscribe(usage_changed)
    await queue.run()


async def _reconcile(context: Context, name: str) -> float | None:
    pool = context.cache.pools.get(name)
    if pool is None:
        return None
    invalid, unready = context.offerings.validation_problem(pool), context.offerings.class_problem(pool)
    conditions = [true(VALIDATION_SUCCEEDED), true(NODE_CLASS_READY)]
    if invalid:
        conditions[0] = false(VALIDATION_SUCCEEDED, "NodePoolValidationFailed", invalid)
        context.events.warning(pool, "NodePoolValidationFailed", invalid)
    if unready:
        conditions[1] = false(NODE_CLASS_READY, unready.reason, unready.message)
    conditions.append(_capacity_settings(context, pool))
    if problem := scoring_problem(pool):
        context.events.warning(pool, "InvalidScoringSettings", problem)
    node_class = context.cache.node_classes.get(pool.node_class_name)
    class_generation = node_class.metadata.generation if node_class else 0
    conditions += _registration_reset(pool, class_generation)
    used = usage(context, context.cache.claims_by_pool.get(name))
    fields = {
        "resources": dict.fromkeys(pool.status.resources) | format_resources(used),
        "nodes": used[NODES],
        "nodeClassObservedGeneration": class_generation,
    }
    now = context.clock.now()
    pool = await set_status(
        context.client, pool, now, conditions, ready_depends_on=READY_DEPENDS_ON, fields=fields
    )
    if pool is not None and not invalid:
        await _stamp_hash(context, pool)
    return _UNREADY_RECHECK_SECONDS if unready and node_class else _RECHECK_SECONDS


def usage(context: Context, claims: Iterable[NodeClaim]) -> Resources:
    """The capacity of the claims that are not being deleted. A node's own figures outrank its claim's."""
    parts = [_ALWAYS_REPORTED]
    for claim in claims:
        if not claim.deleting:
            node = context.cache.node_of(claim)
            reported = {name: amount for name, amount in node.capacity.items() if amount} if node else {}
            parts.append(claim.capacity | reported | {NODES: 1})
    return total(parts)


def _capacity_settings(context: Context, pool: NodePool) -> Condition:
    try:
        min_nodes(pool)
        if pool.is_static and not context.settings.gates.static_capacity:
            raise InputError("replicas has no effect without the feature gate StaticCapacity=true")
    except InputError as error:
        context.events.warning(pool, "InvalidCapacitySettings", str(error))
        return false(CAPACITY_SETTINGS_VALID, "InvalidCapacitySettings", str(error))
    return true(CAPACITY_SETTINGS_VALID)


def _registration_reset(pool: NodePool, class_generation: int) -> list[Condition]:
    """What happened to earlier launches says nothing about an edited pool or class."""
    health = pool.condition(NODE_REGISTRATION_HEALTHY)
    current = (
        health is not None
        and health.observed_generation == pool.metadata.generation
        and pool.status.node_class_observed_generation == class_generation
    )
    return [] if current else [unknown(NODE_REGISTRATION_HEALTHY)]


async def _stamp_hash(context: Context, pool: NodePool) -> None:
    """Hashes of another version cannot be compared, so claims are brought up to ours first, undrifted."""
    version = {labels.POOL_HASH_VERSION: POOL_HASH_VERSION}
    stamp = {labels.POOL_HASH: pool_hash(pool), **version}
    if pool.annotations.get(labels.POOL_HASH_VERSION) != POOL_HASH_VERSION:
        for claim in context.cache.claims_by_pool.get(pool.name):
            if claim.annotations.get(labels.POOL_HASH_VERSION) != POOL_HASH_VERSION:
                wanted = version if claim.condition(DRIFTED) else stamp
                await context.client.update(claim, partial(set_annotations, annotations=wanted))
    await context.client.update(
        pool, lambda current: set_annotations(current, stamp) if current.spec == pool.spec else None
    )
