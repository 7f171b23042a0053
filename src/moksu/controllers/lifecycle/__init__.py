"""Takes each NodeClaim from its creation to a working node, and from its deletion to nothing.

The stages run in order, each skipped once its condition is true. Every step is safe to repeat,
since the process may die after any write.
"""

from moksu.api import labels
from moksu.api.devices import ResourceSlice
from moksu.api.nodeclaim import CONSISTENT_STATE_FOUND, INITIALIZED, READY_DEPENDS_ON, REGISTERED, NodeClaim
from moksu.api.resources import NODES, RESOURCE_SLICES
from moksu.controllers.claims import delete_claim
from moksu.controllers.context import Context
from moksu.controllers.lifecycle.finalization import finalize
from moksu.controllers.lifecycle.initialization import check_consistency, initialize
from moksu.controllers.lifecycle.launch import launch
from moksu.controllers.lifecycle.liveness import Liveness
from moksu.controllers.lifecycle.registration import register
from moksu.kube.conditions import set_status
from moksu.kube.patches import add_finalizer
from moksu.kube.queue import WorkQueue

# Launches wait on the cloud, not on us, and a provider can only merge those that it sees together.
_WORKERS = 1000


async def run(context: Context) -> None:
    await Lifecycle(context).run()


class Lifecycle:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._liveness = Liveness(context)
        self._queue = WorkQueue("nodeclaim.lifecycle", self._reconcile, workers=_WORKERS, longest_retry=60)

    async def run(self) -> None:
        cache = self._context.cache
        cache.claims.subscribe(self._claim_changed)
        self._queue.follow(cache.nodes, lambda node: [claim.name] if (claim := cache.claim_of(node)) else [])
        self._queue.follow(cache.store(RESOURCE_SLICES), self._claims_publishing)
        await self._queue.run()

    def _claims_publishing(self, resource_slice: ResourceSlice) -> list[str]:
        cache = self._context.cache
        node = cache.nodes.get(resource_slice.spec.node_name)
        return [claim.name] if node and (claim := cache.claim_of(node)) else []

    def _claim_changed(self, old: NodeClaim | None, new: NodeClaim | None) -> None:
        """Recording a failed launch changes the claim too, and must not cut short the back-off."""
        if new is None:
            return
        retrying = (
            old is not None and old.uid == new.uid and not new.provider_id and new.deleting == old.deleting
        )
        if not retrying:
            self._queue.add(new.name)

    async def _reconcile(self, name: str) -> float | None:
        context = self._context
        claim = context.cache.claims.get(name)
        if claim is None:
            return None
        if claim.deleting:
            return await finalize(context, claim)
        claim = await context.client.update(
            claim, lambda each: add_finalizer(each, labels.TERMINATION_FINALIZER)
        )
        if claim is None or claim.deleting:
            return None
        if not claim.provider_id:
            if await self._liveness.give_up_if_late(claim):
                return None
            self._queue.add(name, self._liveness.time_left(claim))
            await launch(context, claim)
            return None
        if claim.is_true(REGISTERED) and context.cache.node_of(claim) is None:
            return await self._node_vanished(claim)
        if claim.is_true(INITIALIZED) and claim.condition(CONSISTENT_STATE_FOUND):
            return None
        return await self._join(claim)

    async def _join(self, claim: NodeClaim) -> float | None:
        context = self._context
        registered, node = await register(context, claim)
        conditions, fields = [registered], {}
        if node is not None:
            fields["nodeName"] = node.name
            conditions.append(await initialize(context, claim, node))
            if conditions[-1].status == "True":
                conditions.append(check_consistency(context, claim, node))
        updated = await set_status(
            context.client,
            claim,
            context.clock.now(),
            conditions,
            ready_depends_on=READY_DEPENDS_ON,
            fields=fields,
        )
        if updated is None:
            return None
        if node is not None:
            if not claim.is_true(REGISTERED):
                await self._liveness.record(claim, failure=None)
            return None
        if await self._liveness.give_up_if_late(updated):
            return None
        return self._liveness.time_left(updated)

    async def _node_vanished(self, claim: NodeClaim) -> float | None:
        """A kubelet does not register twice, so the instance would run on, paid for and unused."""
        context = self._context
        node = await context.client.get(NODES, claim.status.node_name) if claim.status.node_name else None
        if node is None or node.provider_id != claim.provider_id:
            await delete_claim(context, claim, reason="node_deleted")
        return None
