"""Events about states that no action of moksu's brings about."""

import asyncio
import math
from functools import partial

from moksu.api.labels import DO_NOT_DISRUPT
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.controllers.context import Context
from moksu.kube.queue import WorkQueue
from moksu.planning.model.pod_protection import protected_seconds
from moksu.planning.model.pool_rules import pool_rules

_SETTLE_SECONDS = 1.0
_REPEAT_SECONDS = 1800.0


async def run(context: Context) -> None:
    cache = context.cache
    pools = WorkQueue("nodepool.compatibility", partial(_check_types, context), workers=1)
    pods = WorkQueue("pod.protection", partial(_check_protection, context), workers=1)

    def pool_changed(old: NodePool | None, new: NodePool | None) -> None:
        if new and (old is None or (old.spec, old.conditions) != (new.spec, new.conditions)):
            pools.add(new.key, _SETTLE_SECONDS)

    def pod_changed(old: Pod | None, new: Pod | None) -> None:
        if new and DO_NOT_DISRUPT in new.metadata.annotations:
            left = _protected_until(new) - context.clock.now()
            if 0 < left < math.inf:
                pods.add(new.key, left)

    if not context.settings.core.dry_run:
        cache.pools.subscribe(pool_changed)
        cache.pods.listen(pod_changed)
        for on_node in cache.pods_by_node.frozen().values():
            for pod in on_node:
                pod_changed(None, pod)
            await asyncio.sleep(0)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(pools.run())
        tasks.create_task(pods.run())


async def _check_types(context: Context, name: str) -> float | None:
    pool = context.cache.pools.get(name)
    types = context.offerings.overlaid().instance_types.get(name)
    if pool is None or not types or pool_rules(pool, types).allowed:
        return None
    message = (
        f"The pool's requirements rule out all {len(types)} instance types; see moksu explain nodepool/{name}"
    )
    context.events.warning(pool, "NoCompatibleInstanceTypes", message)
    return _REPEAT_SECONDS


async def _check_protection(context: Context, key: str) -> float | None:
    pod = context.cache.pods.get(key)
    if pod is None or not pod.active or math.isinf(left := _protected_until(pod) - context.clock.now()):
        return None
    if left > 0:
        return left
    context.events.normal(
        pod, "DoNotDisruptGracePeriodElapsed", f"{DO_NOT_DISRUPT} has run out, so the pod may move"
    )
    return None


def _protected_until(pod: Pod) -> float:
    """Infinite unless the annotation is a duration that has begun."""
    seconds = protected_seconds(pod)
    return pod.start_time.timestamp() + seconds if seconds and pod.start_time else math.inf
