"""The way back: the groups and Cluster Autoscaler first, and only then the nodes that replaced them."""

from functools import partial

from moksu.api.nodeclaim import DRAINED, NodeClaim
from moksu.api.pod import Pod
from moksu.api.resources import DEPLOYMENTS, NODE_POOLS
from moksu.api.text import count
from moksu.controllers.claims import delete_claim
from moksu.migration import marks
from moksu.migration.capacity import release
from moksu.migration.protections import pod_obstacle
from moksu.migration.readiness import ready_counts, recovery
from moksu.migration.session import Session, Wait
from moksu.migration.state import Batch
from moksu.planning.planner import plan_placement

_AWS_POLL_SECONDS = 1.0
_REPLAN_SECONDS = 5.0


async def roll_back(session: Session) -> None:
    if not session.store.exists:
        return
    for step in (_turn_round, _restore_groups, _start_autoscaler, _await_nodes, _drain_new_nodes, _clear_up):
        await session.until_done(partial(step, session))


async def _turn_round(session: Session) -> Wait | None:
    """A Node whose instance was ended just before a kill must not be opened to pods again."""
    state = session.state
    if state.phase != "RollingBack":
        living = {each for size in (await session.sizes(fresh=True)).values() for each in size.instances}
        for name, instance in state.batch.nodes.items() if state.batch else ():
            if instance not in living and (node := session.cache.nodes.get(name)):
                await session.client.delete(node)
        await session.save(phase="RollingBack", batch=None)
    await release(session)
    old = [node for node in session.cache.nodes.values() if session.cache.claim_of(node) is None]
    if opened := await session.change(old, marks.reopen):
        session.advanced(f"Uncordoned {count(opened, 'old node')}")
    return None


async def _restore_groups(session: Session) -> Wait | None:
    sizes, waiting = await session.sizes(fresh=True), []
    for group in session.state.groups:
        if (size := sizes.get(group.name)) is None:
            session.say(f"{group.title} no longer exists, so it cannot be restored")
            continue
        minimum, desired = min(group.minimum, size.maximum), min(group.desired, size.maximum)
        if size.minimum != minimum or size.desired < desired:
            await session.scaler.resize(group.name, group.nodegroup, minimum, desired)
            waiting.append(group.title)
        if group.rebalancing and not size.rebalancing:
            await session.scaler.set_rebalancing(group.name, allowed=True)
    if waiting:
        return Wait(f"the size of {waiting[0]} is being restored", seconds=_AWS_POLL_SECONDS)
    if sizes:
        session.advanced("Restored the groups' sizes and zone rebalancing")
    return None


async def _start_autoscaler(session: Session) -> Wait | None:
    for key, replicas in session.state.autoscalers.items():
        deployment = session.cache.store(DEPLOYMENTS).get(key)
        if deployment is None:
            session.say(f"Cluster Autoscaler ({key}) has been removed: install it again")
        elif deployment.spec.replicas < replicas:
            await session.client.patch(DEPLOYMENTS, key, {"spec": {"replicas": replicas}})
            session.advanced(f"Scaled Cluster Autoscaler ({key}) back to {replicas}")
    for pool in session.cache.pools.frozen().values():
        if marks.has(pool, marks.CREATED) and pool.spec.limits.get("cpu") != "0":
            await session.client.patch(NODE_POOLS, pool.name, {"spec": {"limits": {"cpu": "0"}}})
    return None


async def _await_nodes(session: Session) -> Wait | None:
    sizes = await session.sizes(fresh=True)
    missing = {
        group.title: min(group.ready_nodes, size.desired)
        - sum(node.ready for node in session.nodes_in([size]))
        for group in session.state.groups
        if (size := sizes.get(group.name))
    }
    if late := {name: short for name, short in missing.items() if short > 0}:
        cause = ", ".join(f"{short} in {name}" for name, short in late.items())
        return Wait(
            f"old nodes are not Ready yet: {cause}", left=sum(late.values()), seconds=_AWS_POLL_SECONDS
        )
    return None


def _leaving(session: Session) -> list[NodeClaim]:
    """Those that the migration bought, and all in the pools that it created."""
    pools = {pool.name for pool in session.cache.pools.values() if marks.has(pool, marks.CREATED)}
    claims = session.cache.claims.values()
    ours = [claim for claim in claims if claim.pool_name in pools or marks.has(claim, marks.CREATED)]
    return sorted(ours, key=lambda claim: claim.name)


async def _drain_new_nodes(session: Session) -> Wait | None:
    """The controller drains a deleted claim, within every budget."""
    cache, claims = session.cache, _leaving(session)
    await session.change(filter(None, map(cache.node_of, claims)), marks.cordon)
    if (batch := session.state.batch) is None:
        return await _start_batch(session, claims) if claims else None
    going = [claim for name in batch.nodes if (claim := cache.claims.get(name))]
    for claim in going:
        await delete_claim(session.context, claim, reason="rollback")
    if going:
        drained = going[0].condition(DRAINED)
        detail = drained.message if drained else "is the moksu controller running?"
        left = len(going) + sum(len(_pods_on(session, claim)) for claim in going)
        return Wait(f"NodeClaim {going[0].name} is ending: {detail or 'its instance is stopping'}", left=left)
    if wait := recovery(cache, batch.ready):
        return wait
    await session.save(batch=None)
    return Wait("the next batch is being chosen", seconds=0)


async def _start_batch(session: Session, claims: list[NodeClaim]) -> Wait:
    context, now = session.context, session.now()
    obstacles = {
        claim.name: f"Pod {pod.key} {obstacle}"
        for claim in claims
        for pod in _pods_on(session, claim)
        if (obstacle := pod_obstacle(pod, now, context.settings))
    }
    chosen = [claim for claim in claims if claim.name not in obstacles][: session.batch_size]
    if not chosen:
        return Wait(obstacles[claims[0].name], blocked=True)
    pods = [pod for claim in chosen for pod in _pods_on(session, claim)]
    nodes = {claim.name: claim.status.node_name for claim in chosen}
    placement = partial(plan_placement, context.snapshot(), pods, now, context.settings, optimise=False)
    closed = [claim.name for claim in claims]
    plan = await context.clock.offload(partial(placement, without_nodes=nodes, closed_nodes=closed))
    if plan.unschedulable:
        workload = plan.unschedulable[0].pods[0].workload
        cause = f"no node that stays can take {workload}: raise the desired size of a group that suits it"
        return Wait(cause, blocked=True, seconds=_REPLAN_SECONDS)
    await session.save(batch=Batch(nodes=nodes, ready=ready_counts(session.cache, pods)))
    session.advanced(
        f"Moving {count(len(pods), 'pod')} off {', '.join(nodes)} ({len(nodes)} of {len(claims)} left)"
    )
    return Wait("a batch has started", seconds=0)


def _pods_on(session: Session, claim: NodeClaim) -> list[Pod]:
    node = session.cache.node_of(claim)
    return [pod for pod in session.cache.pods_by_node.get(node.name) if pod.movable] if node else []


async def _clear_up(session: Session) -> Wait | None:
    cache = session.cache
    await session.change(cache.claims.values(), marks.unprotect)
    await session.change(cache.nodes.values(), marks.unprotect)
    pools = list(cache.pools.values())
    in_use = {pool.node_class_name for pool in pools if not marks.has(pool, marks.CREATED)}
    for obj in (*pools, *(each for each in cache.node_classes.frozen().values() if each.name not in in_use)):
        if marks.has(obj, marks.CREATED) and not obj.deleting:
            await session.client.delete(obj)
            session.advanced(f"Deleted {type(obj).__name__} {obj.name}")
    await session.store.delete()
    return None
