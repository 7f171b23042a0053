"""One batch of old nodes, from full to gone: room first, then evictions, recovery and termination."""

import math
from collections.abc import Collection, Sequence

from moksu.api.core import NO_SCHEDULE, Node, Taint, tolerates
from moksu.api.labels import UNSCHEDULABLE_TAINT
from moksu.api.pod import Pod
from moksu.api.resources import PDBS, PODS
from moksu.controllers.drain import Drainer, is_drainable
from moksu.kube.errors import TooManyRequests
from moksu.migration import marks
from moksu.migration.capacity import Capacity, release
from moksu.migration.protections import node_obstacle
from moksu.migration.readiness import recovery
from moksu.migration.session import Session, Wait
from moksu.migration.state import Batch

_CORDON = Taint(key=UNSCHEDULABLE_TAINT, effect=NO_SCHEDULE)


class Emptying:
    def __init__(self, session: Session, batch: Batch) -> None:
        self._session = session
        self._batch = batch
        self._capacity = Capacity(session, batch.nodes)
        self._drainer = Drainer(session.context)
        self._ended: set[str] = set()
        self._allowed: dict[str, str] = {}
        """By budget, the last version that allowed an eviction. Refused pods are tried again once for each."""

    async def step(self, old_nodes: Collection[str]) -> Wait | None:
        session, cache = self._session, self._session.cache
        nodes = [node for name in self._batch.nodes if (node := cache.nodes.get(name))]
        if going := [node.name for node in nodes if node.name in self._ended]:
            return Wait(f"Node {going[0]} is being deleted")
        pods = {node.name: cache.pods_by_node.get(node.name) for node in nodes}
        now, settings = session.now(), session.context.settings
        for node in nodes:
            if obstacle := node_obstacle(node, pods[node.name], now, settings):
                await release(session)
                return Wait(obstacle, blocked=True)
        moving = [pod for on_node in pods.values() for pod in on_node if pod.movable]
        if moving and (wait := await self._capacity.secure(moving, old_nodes)):
            return wait
        await session.change(nodes, marks.exclude)
        if wait := await self._drain(nodes):
            return wait
        if wait := recovery(cache, self._batch.ready):
            return wait
        await release(session)
        return await self._end(nodes[0]) if nodes else None

    async def _drain(self, nodes: Sequence[Node]) -> Wait | None:
        cache, now = self._session.cache, self._session.now()
        pods = {
            node.name: [pod for pod in cache.pods_by_node.get(node.name) if _is_drained(pod, now)]
            for node in nodes
        }
        everyone = [pod for on_node in pods.values() for pod in on_node]
        for budget in cache.store(PDBS).values():
            version = budget.metadata.resource_version
            if (
                budget.status
                and budget.status.disruptions_allowed
                and self._allowed.get(budget.key) != version
            ):
                self._allowed[budget.key] = version
                self._drainer.retry_now(filter(budget.covers, everyone))
        steps = [await self._drainer.drain(node, pods[node.name], math.inf) for node in nodes]
        going = sorted(filter(None, steps), key=lambda step: not step.blocked)
        if not going:
            return None
        cause = going[0].message if going[0].blocked else "evicted pods are stopping"
        return Wait(cause, going[0].blocked, left=len(everyone))

    async def _end(self, node: Node) -> Wait:
        """Nothing cached decides here: the pods and the group are both read again."""
        session = self._session
        instance, sizes = self._batch.nodes[node.name], await session.sizes(fresh=True)
        pods = await session.client.list(PODS, fields=f"spec.nodeName={node.name}")
        if any(_is_drained(pod, session.now()) for pod in pods):
            return Wait(f"a pod has arrived on {node.name}")
        if wait := await self._evict_last([pod for pod in pods if pod.active and pod.movable]):
            return wait
        if any(instance in size.instances for size in sizes.values()):
            await session.scaler.terminate(instance)
            session.forget_sizes()
        await session.client.delete(node)
        self._ended.add(node.name)
        session.advanced(f"  Terminated {node.name} ({instance})")
        return Wait("the next node is being ended")

    async def _evict_last(self, pods: Sequence[Pod]) -> Wait | None:
        """These could come back to a cordoned node, so they all go at once, just before it does."""
        for budget in self._session.cache.store(PDBS).values():
            covered = sum(pod.ready for pod in pods if budget.covers(pod))
            if budget.status and covered > budget.status.disruptions_allowed:
                return Wait(
                    f"{covered} pods on {pods[0].node_name} tolerate its cordon, so they must go together, "
                    f"which PodDisruptionBudget {budget.key} does not allow",
                    blocked=True,
                )
        for pod in pods:
            try:
                await self._session.client.evict(pod)
            except TooManyRequests as refusal:
                return Wait(f"Pod {pod.key} cannot be evicted: {refusal.message}", blocked=True, seconds=5)
        return None


def _is_drained(pod: Pod, now: float) -> bool:
    """Whether the drain has yet to see the pod off. Daemons end with their node."""
    if pod.is_daemon or not is_drainable(pod, now):
        return False
    return pod.deleting or not tolerates(pod.spec.tolerations, _CORDON)
