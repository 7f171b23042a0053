"""Follows the devices that nodes publish, and remembers them on each pool, so that it can scale from zero again."""

from functools import partial

from moksu.api import labels
from moksu.api.core import Node
from moksu.api.devices import requested_drivers
from moksu.api.model import Json
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.resources import DEVICE_CLASSES, RESOURCE_SLICES
from moksu.controllers.context import Context
from moksu.devices.memory import SEEN_DEVICES, TypeDevices, encode, remembered
from moksu.devices.slices import drivers_of, published_devices
from moksu.kube.patches import set_annotations
from moksu.kube.queue import WorkQueue

# A burst of nodes is learnt from in one pass.
_GATHER_SECONDS = 1.0


async def run(context: Context) -> None:
    cache = context.cache
    queue = WorkQueue("nodepool.devices", partial(_reconcile, context))

    def learn_from(node_name: str) -> None:
        node = cache.nodes.get(node_name)
        if node and cache.slices_by_node.first(node_name) and labels.NODE_POOL in node.labels:
            queue.add(node.labels[labels.NODE_POOL], _GATHER_SECONDS)

    cache.store(RESOURCE_SLICES).subscribe(lambda old, new: learn_from(new.spec.node_name) if new else None)
    cache.nodes.listen(
        lambda old, new: learn_from(new.name) if new and (old is None or old.labels != new.labels) else None
    )
    queue.follow(cache.store(DEVICE_CLASSES), lambda _: cache.pools.frozen())
    await queue.run()


def unpublished_drivers(context: Context, claim: NodeClaim, node: Node) -> list[str]:
    """The drivers that the claim was bought for, and that have no complete pool on its node yet."""
    cache, awaited = context.cache, requested_drivers(claim)
    if not awaited or not cache.reads_devices:
        return []
    pool, types = cache.pools.get(claim.pool_name), context.offerings.overlaid().instance_types
    launched = [
        own for own in types.get(claim.pool_name, ()) if own.name == node.labels.get(labels.INSTANCE_TYPE)
    ]
    if len(awaited) > 1 and pool and launched:
        # A request's alternatives may name several drivers, of which this type has only some.
        known = TypeDevices(cache.pools.values(), cache.nodes.frozen(), cache.slices_by_node.frozen())
        awaited = awaited & drivers_of(known.of(pool.name, launched[0])) or awaited
    return sorted(awaited - drivers_of(published_devices(cache.slices_by_node.get(node.name))))


async def _reconcile(context: Context, name: str) -> None:
    cache = context.cache
    pool = cache.pools.get(name)
    if pool is None or pool.deleting or not cache.store(DEVICE_CLASSES):
        return
    nodes = {node.name: node for node in cache.nodes.values() if node.labels.get(labels.NODE_POOL) == name}
    slices = cache.slices_by_node.frozen()

    def change(current: NodePool) -> Json | None:
        seen = TypeDevices([current], nodes, slices).by_pool[name]
        known = {sighting.key: sighting.devices for sighting in remembered(current)}
        if all(known.get(sighting.key) == sighting.devices for sighting in seen):
            return None
        return set_annotations(current, {SEEN_DEVICES: encode(seen)})

    await context.client.update(pool, change)
