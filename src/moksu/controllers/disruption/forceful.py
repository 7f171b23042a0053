"""Expiry and repair: the two ways in which a node goes whatever the budgets say."""

import logging
import math

from moksu.api import labels
from moksu.api.core import Node
from moksu.api.duration import format_duration
from moksu.api.nodeclaim import INITIALIZED, NodeClaim
from moksu.api.nodepool import NodePool
from moksu.controllers.claims import delete_claim
from moksu.controllers.context import Context
from moksu.kube.queue import WorkQueue
from moksu.planning.model.drift import expires_at, grace_period
from moksu.planning.model.policy import policy_of
from moksu.planning.model.records import move_of
from moksu.providers.base import RepairPolicy

log = logging.getLogger(__name__)

# An expired node waits this long for its replacement to be planned, then for it to join.
_PLANNING_SECONDS = 30.0
_JOINING_SECONDS = 600.0
_UNHEALTHY_PERCENT = 20
_REPAIR_RETRY_SECONDS = 300.0


async def expire(context: Context, claim: NodeClaim) -> None:
    """Waiting for a replacement never extends a node's life past `expireAfter` plus its grace period."""
    await delete_claim(context, claim, reason="expired", deadline=expires_at(claim) + grace_period(claim))


class Forceful:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("nodeclaim.forceful", self._reconcile)
        self._policies = context.provider.repair_policies if context.settings.gates.node_repair else ()
        self._logged: set[str] = set()
        self._queue.follow(context.cache.claims)
        context.cache.pools.subscribe(self._pool_changed)
        if self._policies:
            self._queue.follow(context.cache.nodes, self._claim_names)

    async def run(self) -> None:
        await self._queue.run()

    async def _reconcile(self, name: str) -> float | None:
        context = self._context
        claim = context.cache.claims.get(name)
        if claim is None:
            self._logged.discard(name)
            return None
        node = context.cache.node_of(claim)
        next_look = await self._repair(claim, node) if node else math.inf
        if not claim.deleting:
            next_look = min(next_look, await self._expire(claim, node))
        return next_look - context.clock.now() if next_look < math.inf else None

    async def _expire(self, claim: NodeClaim, node: Node | None) -> float:
        """Returns when to look again."""
        context = self._context
        pool = context.cache.pools.get(claim.pool_name)
        if pool is not None and not policy_of(pool, context.settings).forceful_expiry:
            return math.inf
        now, expiry = context.clock.now(), expires_at(claim)
        if now < expiry:
            return expiry
        in_use = node is not None and any(pod.movable for pod in context.cache.pods_by_node.get(node.name))
        if pool is not None and in_use and claim.is_true(INITIALIZED):
            patience = _JOINING_SECONDS if move_of(claim) else _PLANNING_SECONDS
            if now < (until := expiry + min(patience, grace_period(claim) / 2)):
                return until
        if self._may_act(claim, "expire"):
            await expire(context, claim)
            message = f"Disrupting NodeClaim: Expired after {claim.spec.expire_after}"
            context.events.normal(claim, "DisruptionTerminating", message)
        return math.inf

    async def _repair(self, claim: NodeClaim, node: Node) -> float:
        context = self._context
        now = context.clock.now()
        due, policy = min(self._faults(node), key=lambda fault: fault[0], default=(math.inf, None))
        if policy is None or now < due:
            return due
        peers = self._peers(claim)
        unhealthy, most = (
            sum(bool(self._faults(each)) for each in peers),
            math.ceil(len(peers) * _UNHEALTHY_PERCENT / 100),
        )
        if unhealthy > most:
            message = (
                f"{unhealthy} of {len(peers)} nodes are unhealthy, which is more than {_UNHEALTHY_PERCENT}%"
            )
            context.events.warning(node, "NodeRepairBlocked", message)
            return now + _REPAIR_RETRY_SECONDS
        if self._may_act(claim, "repair"):
            await delete_claim(context, claim, reason="unhealthy", deadline=now)
            fault = f"{policy.condition} has been {policy.status} for {format_duration(policy.toleration_seconds)}"
            context.events.normal(
                claim, "DisruptionTerminating", f"Disrupting NodeClaim: Unhealthy, as {fault}"
            )
        return math.inf

    def _faults(self, node: Node) -> list[tuple[float, RepairPolicy]]:
        """Each policy that the node's conditions match, after the time at which it is due."""
        return [
            (condition.since + policy.toleration_seconds, policy)
            for policy in self._policies
            if (condition := node.condition(policy.condition)) and condition.status == policy.status
        ]

    def _peers(self, claim: NodeClaim) -> list[Node]:
        nodes = self._context.cache.nodes.values()
        return [each for each in nodes if claim.pool_name in ("", each.labels.get(labels.NODE_POOL))]

    def _may_act(self, claim: NodeClaim, action: str) -> bool:
        if not self._context.settings.core.dry_run:
            return True
        if claim.name not in self._logged:
            self._logged.add(claim.name)
            log.info(f"dry run: would {action} a node", extra={"claim": claim.name})
        return False

    def _claim_names(self, node: Node) -> list[str]:
        claim = self._context.cache.claim_of(node)
        return [claim.name] if claim else []

    def _pool_changed(self, old: NodePool | None, new: NodePool | None) -> None:
        if old is not None and (new is None or old.annotations != new.annotations):
            for claim in self._context.cache.claims_by_pool.get(old.name):
                self._queue.add(claim.name)
