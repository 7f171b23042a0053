"""Ends a deleted node gracefully: taint, drain, wait for volumes, end the instance, release the Node.

A node without a claim goes the same way, so that an orphan's pods are not killed with it.
"""

import logging
import math

from prometheus_client import Counter

from moksu.api import labels, resources
from moksu.api.core import DISRUPTED, Node
from moksu.api.meta import Condition
from moksu.api.model import Json
from moksu.api.nodeclaim import DRAINED, VOLUMES_DETACHED, NodeClaim
from moksu.api.pod import Pod
from moksu.api.timestamps import format_timestamp
from moksu.api.workloads import PodDisruptionBudget
from moksu.controllers.claims import delete_claim
from moksu.controllers.context import Context
from moksu.controllers.drain import Drainer, is_drainable
from moksu.controllers.lifecycle.finalization import POLL_SECONDS, end_instance
from moksu.kube.conditions import false, set_status, true, unknown
from moksu.kube.metrics import QuantileSummary
from moksu.kube.patches import add_taint, combine, remove_finalizer, set_labels
from moksu.kube.queue import WorkQueue
from moksu.kube.store import Index
from moksu.providers.base import CloudError

log = logging.getLogger(__name__)

NODES_TERMINATED = Counter("karpenter_nodes_terminated_total", "Nodes that have gone.", ("nodepool", "zone"))
TERMINATION_SECONDS = QuantileSummary(
    "karpenter_nodes_termination_duration_seconds", "From a Node's deletion until it is gone.", ("nodepool",)
)

# kube-scheduler may still bind a pod that it chose the node for before it saw the taint.
_SHORTEST_DRAIN_SECONDS = 5.0


async def run(context: Context) -> None:
    await Termination(context).run()


class Termination:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._drainer = Drainer(context)
        self._queue = WorkQueue("node.termination", self._reconcile, workers=100, longest_retry=10)
        cache = context.cache
        self._class_label = cache.class_kind.label
        self._leaving = Index(
            cache.nodes, lambda node: "leaving" if _is_ours_to_end(node, self._class_label) else None
        )
        self._attachments = Index(cache.store(resources.VOLUME_ATTACHMENTS), lambda each: each.spec.node_name)

    async def run(self) -> None:
        cache, queue = self._context.cache, self._queue
        queue.follow(cache.nodes, lambda node: self._if_leaving(node.name))
        queue.follow(cache.pods, lambda pod: self._if_leaving(pod.node_name), present=False)
        queue.follow(cache.claims, lambda claim: self._if_leaving(claim.status.node_name))
        queue.follow(
            cache.store(resources.VOLUME_ATTACHMENTS), lambda each: self._if_leaving(each.spec.node_name)
        )
        cache.store(resources.PDBS).subscribe(self._budget_changed)
        await queue.run()

    def _if_leaving(self, node_name: str) -> tuple[str, ...]:
        node = self._context.cache.nodes.get(node_name)
        return (node_name,) if node is not None and node.deleting else ()

    def _budget_changed(self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None) -> None:
        if old is not None and (new is None or (new.status and new.status.disruptions_allowed)):
            for node in self._leaving.get("leaving"):
                if self._drainer.retry_now(
                    filter(old.covers, self._context.cache.pods_by_node.get(node.name))
                ):
                    self._queue.add(node.name)

    async def _reconcile(self, name: str) -> float | None:
        context = self._context
        node = context.cache.nodes.get(name)
        if node is None or not _is_ours_to_end(node, self._class_label):
            return None
        if claim := context.cache.claim_of(node):
            await delete_claim(context, claim, reason="node_deleted")
        node = await context.client.update(node, _closed)
        if node is None:
            return None
        if not await self._is_dead(node):
            deadline = self._deadline(node)
            for step in (self._drain, self._await_volumes):
                if (wait := await step(node, deadline)) is not None:
                    return wait
            if not await self._end_instance(node):
                return POLL_SECONDS
        await self._release(node)
        return None

    async def _is_dead(self, node: Node) -> bool:
        """Nothing can shut down gracefully on an instance that no longer exists."""
        try:
            return not node.ready and await self._context.provider.get(node.provider_id) is None
        except CloudError:
            return False

    def _deadline(self, node: Node) -> float:
        claim = self._context.cache.claim_of(node)
        return claim.termination_deadline if claim else math.inf

    async def _drain(self, node: Node, deadline: float) -> float | None:
        context = self._context
        claim, now = context.cache.claim_of(node), context.clock.now()
        if claim is not None and claim.is_true(DRAINED):
            return None
        if deadline < math.inf:
            message = f"All pods will be deleted by {format_timestamp(deadline)}"
            for about in filter(None, (node, claim)):
                context.events.warning(about, "TerminationGracePeriodExpiring", message)
        progress = await self._drainer.drain(node, context.cache.pods_by_node.get(node.name), deadline)
        if progress is None and (early := (node.deleted_at or 0) + _SHORTEST_DRAIN_SECONDS - now) > 0:
            return early
        if progress is None:
            live = await context.client.list(resources.PODS, fields=f"spec.nodeName={node.name}")
            progress = await self._drainer.drain(node, live, deadline)
        if progress is None:
            await self._report(node, true(DRAINED))
            return None
        await self._report(
            node, unknown(DRAINED, "Draining", progress.message + self._exemption(claim, deadline))
        )
        return progress.look_again_in

    def _exemption(self, claim: NodeClaim | None, deadline: float) -> str:
        pool = self._context.cache.pools.get(claim.pool_name) if claim else None
        if deadline < math.inf or pool is None or pool.spec.template.spec.termination_grace_period is None:
            return ""
        return ". There is no deadline: the NodeClaim is older than its pool's terminationGracePeriod"

    async def _await_volumes(self, node: Node, deadline: float) -> float | None:
        """Ending the instance first would make the volumes' next users wait out a forced detach."""
        context = self._context
        staying = [
            pod
            for pod in context.cache.pods_by_node.get(node.name)
            if not is_drainable(pod, context.clock.now())
        ]
        exempt = {volume for pod in staying for volume in self._volumes_of(pod)}
        attached = {each.spec.source.persistent_volume_name for each in self._attachments.get(node.name)}
        waiting = sorted(attached - exempt - {""})
        if not waiting:
            await self._report(node, true(VOLUMES_DETACHED))
            return None
        message = f"Waiting for volumes to detach: {', '.join(waiting)}"
        if (time_left := deadline - context.clock.now()) <= 0:
            await self._report(node, false(VOLUMES_DETACHED, "TerminationGracePeriodElapsed", message))
            return None
        context.events.normal(node, "AwaitingVolumeDetachment", message)
        await self._report(node, unknown(VOLUMES_DETACHED, "AwaitingVolumeDetachment", message))
        return min(time_left, 60)

    def _volumes_of(self, pod: Pod) -> list[str]:
        claims = self._context.cache.store(resources.VOLUME_CLAIMS)
        names = (
            volume.persistent_volume_claim.claim_name
            if volume.persistent_volume_claim
            else f"{pod.name}-{volume.name}"
            for volume in pod.spec.volumes
        )
        return [found.spec.volume_name for name in names if (found := claims.get(f"{pod.namespace}/{name}"))]

    async def _end_instance(self, node: Node) -> bool:
        context = self._context
        if claim := context.cache.claim_of(node):
            return await end_instance(context, claim, "node.termination")
        if (instance := await context.provider.get(node.provider_id)) is None:
            return True
        await context.provider.terminate_orphan(instance)
        return False

    async def _report(self, node: Node, condition: Condition) -> None:
        if claim := self._context.cache.claim_of(node):
            await set_status(self._context.client, claim, self._context.clock.now(), [condition])

    async def _release(self, node: Node) -> None:
        context = self._context
        released = await context.client.update(
            node, lambda current: remove_finalizer(current, labels.TERMINATION_FINALIZER)
        )
        if released is None:
            return  # the cache lags a release that has been counted
        pool, now = node.labels.get(labels.NODE_POOL, ""), context.clock.now()
        NODES_TERMINATED.labels(pool, node.labels.get(labels.ZONE, "")).inc()
        TERMINATION_SECONDS.labels(pool).observe(now - (node.deleted_at or now))
        log.info("a node is gone", extra={"node": node.name})


def _is_ours_to_end(node: Node, class_label: str) -> bool:
    """The class label tells our nodes from those of another controller that uses the same finalizer."""
    return (
        node.deleting
        and labels.TERMINATION_FINALIZER in node.metadata.finalizers
        and class_label in node.labels
    )


def _closed(node: Node) -> Json | None:
    return combine(
        add_taint(node, DISRUPTED), set_labels(node, {labels.EXCLUDE_FROM_LOAD_BALANCERS: "karpenter"})
    )
