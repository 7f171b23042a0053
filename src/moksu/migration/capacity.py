"""Room for a batch's pods, Ready before the first of them is evicted.

As in the controller's own moves, kube-scheduler places the evicted pods, so the room is planned for its way of
placing them. The nodes that have it are protected from consolidation until the batch is over.
"""

import math
from collections.abc import Collection, Sequence
from functools import partial

from moksu.api import labels
from moksu.api.core import Node
from moksu.api.model import Json
from moksu.api.nodeclaim import INITIALIZED, LAUNCHED, NodeClaim
from moksu.api.pod import Pod
from moksu.api.resources import NODE_CLASSES
from moksu.api.text import count
from moksu.controllers.claims import create_claim
from moksu.controllers.holds import end_hold
from moksu.kube.patches import combine, set_annotations
from moksu.migration import marks
from moksu.migration.session import Session, Wait
from moksu.planning.disruption.planner import plan_drain
from moksu.planning.model import planned_pods as planned
from moksu.planning.plan import NewNode, Plan

_REPLAN_SECONDS = 5.0
_RELAUNCH_SECONDS = 30.0


def _lack_of_room(plan: Plan) -> str:
    group = plan.unschedulable[0]
    return f"there is no room for {group.pods[0].workload}: {group.reason}"


class Capacity:
    """For one batch."""

    def __init__(self, session: Session, leaving: Collection[str]) -> None:
        self._session = session
        self._leaving = sorted(leaving)
        self._secured: frozenset[str] | None = None
        self._bought: set[str] = set()
        self._bought_at = -math.inf

    async def secure(self, pods: Sequence[Pod], old_nodes: Collection[str]) -> Wait | None:
        """None while the pods' room is there. It is planned again only if part of it goes."""
        session, claims = self._session, _reserved(self._session)
        usable = {claim.name for claim in claims if self._is_up(claim)}
        if self._secured is not None and self._secured <= usable:
            return None
        self._secured = None
        if starting := [claim for claim in claims if not claim.is_true(INITIALIZED)]:
            return _starting(starting[0])
        lost = self._bought - {claim.name for claim in session.cache.claims.values() if not claim.deleting}
        if lost and session.now() < self._bought_at + _RELAUNCH_SECONDS:
            return Wait(_lost(min(lost)), blocked=True)
        plan = await self._plan(pods, old_nodes, usable)
        if plan.unschedulable:
            await release(session)
            return Wait(_lack_of_room(plan), blocked=True, seconds=_REPLAN_SECONDS)
        await self._reserve(plan)
        if plan.new_nodes:
            return await self._buy(plan.new_nodes)
        claims = _reserved(session)
        self._secured = frozenset(claim.name for claim in claims if self._is_up(claim))
        return None

    def _is_up(self, claim: NodeClaim) -> bool:
        node = self._session.cache.node_of(claim)
        return claim.is_true(INITIALIZED) and node is not None and node.ready and not node.deleting

    async def _plan(self, pods: Sequence[Pod], old_nodes: Collection[str], ours: Collection[str]) -> Plan:
        """Nodes that are coming or held for other pods are theirs."""
        context = self._session.context
        snapshot = context.snapshot()
        others = [
            name
            for name, claim in snapshot.claims.items()
            if name not in ours
            and not (self._is_up(claim) and (node := snapshot.node_of(claim)) and not planned.is_held(node))
        ]
        drain = partial(plan_drain, snapshot, pods, context.clock.now(), context.settings)
        return await context.clock.offload(
            partial(drain, nodes=self._leaving, closed_nodes=[*old_nodes, *others])
        )

    async def _buy(self, nodes: Sequence[NewNode]) -> Wait:
        session = self._session
        self._bought, self._bought_at = set(), session.now()
        for node in nodes:
            pool = session.cache.pools.get(node.pool)
            protected = pool and labels.DO_NOT_DISRUPT in (pool.spec.template.metadata.annotations or {})
            own = [marks.CREATED, *([] if protected else [marks.PROTECTED]), marks.RESERVED]
            annotations = {marks.MIGRATION: ",".join(own)} | (
                {} if protected else {labels.DO_NOT_DISRUPT: "true"}
            )
            claim = await create_claim(session.context, node, reason="migration", annotations=annotations)
            self._bought.add(claim.name)
            kind = f"{node.choice.offering.capacity_type} {node.choice.instance_type.name}"
            session.say(f"  Launching {claim.name} ({kind}) for {count(len(node.pods), 'pod')}")
        return Wait("the new nodes are starting")

    async def _reserve(self, plan: Plan) -> None:
        """Room on a node that is not moksu's cannot be reserved, and is left to kube-scheduler."""
        cache = self._session.cache
        for name, pods in (*plan.on_claims.items(), *plan.on_nodes.items()):
            node = cache.nodes.get(name)
            claim = cache.claim_of(node) if node else cache.claims.get(name)
            node = cache.node_of(claim) if claim else None
            if claim and node and claim.spec.node_class_ref.kind == NODE_CLASSES.kind:
                present = [pod for pod in cache.pods_by_node.get(node.name) if pod.active and pod.movable]
                totals = planned.encode_planned(planned.count_classes([*present, *pods]))
                await self._session.change([node], marks.protect)
                await self._session.change([claim], partial(_reservation, totals))


async def release(session: Session) -> None:
    await _open(session, _reserved(session))
    await session.change(session.cache.claims.values(), lambda claim: marks.remove(claim, marks.RESERVED))


async def _open(session: Session, claims: Sequence[NodeClaim]) -> None:
    """Lifts the holds of a batch that an earlier release began."""
    await session.change(claims, lambda claim: set_annotations(claim, {planned.REPLACES: None}))
    nodes: list[Node] = [
        node for claim in claims if claim.is_true(INITIALIZED) and (node := session.cache.node_of(claim))
    ]
    await session.change(nodes, end_hold)


def _reserved(session: Session) -> list[NodeClaim]:
    claims = session.cache.claims.values()
    return [claim for claim in claims if marks.has(claim, marks.RESERVED) and not claim.deleting]


def _reservation(totals: str, claim: NodeClaim) -> Json | None:
    return combine(marks.add(claim, marks.RESERVED), set_annotations(claim, {planned.PLANNED_PODS: totals}))


def _starting(claim: NodeClaim) -> Wait:
    launched = claim.condition(LAUNCHED)
    if launched is None:
        return Wait(f"NodeClaim {claim.name} has not been launched: is the moksu controller running?")
    if launched.status != "True":
        return Wait(
            f"NodeClaim {claim.name} cannot launch: {launched.message or launched.reason}", blocked=True
        )
    return Wait(f"the node of NodeClaim {claim.name} is starting")


def _lost(name: str) -> str:
    return (
        f"NodeClaim {name} failed or was deleted, so another will be tried: the controller's events say why"
    )
