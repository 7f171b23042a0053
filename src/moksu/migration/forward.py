"""Carries a migration out, from new pools to empty groups."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from moksu.api.core import Node
from moksu.api.errors import InputError
from moksu.api.model import Json
from moksu.api.resources import DEPLOYMENTS, NODE_CLASSES, NODE_POOLS, Resource
from moksu.api.text import count
from moksu.api.workloads import Deployment
from moksu.kube.errors import ApiError, Conflict, NotFound
from moksu.migration import marks
from moksu.migration.capacity import release
from moksu.migration.emptying import Emptying
from moksu.migration.proposal import Proposal
from moksu.migration.protections import node_obstacle
from moksu.migration.readiness import ready_counts
from moksu.migration.session import Paused, Session, Wait
from moksu.migration.state import Batch, GroupRecord
from moksu.providers.aws.names import instance_id

_GITOPS = {"argocd.argoproj.io/": "Argo CD", "toolkit.fluxcd.io/": "Flux"}
_SETTLE_SECONDS = 1.0
_BOOT_SECONDS = 300.0


async def migrate(session: Session, proposal: Proposal | None) -> None:
    """Without a proposal it resumes. Cluster Autoscaler is stopped only once the pools can take over."""
    phase = session.state.phase
    if phase == "RollingBack":
        raise Paused("a rollback is in progress: finish it with `moksu migrate rollback`")
    if phase != "Moving":
        if proposal is None:
            raise Paused("another process has finished or rolled back the migration meanwhile")
        await session.until_done(partial(_begin, session, proposal))
    await session.until_done(partial(_stop_autoscaler, session))
    await session.until_done(partial(_autoscaler_gone, session))
    await session.until_done(_Mover(session).step)
    await session.until_done(partial(_finish, session))


async def _begin(session: Session, proposal: Proposal) -> Wait | None:
    names = [each["metadata"]["name"] for each in proposal.manifests if each["kind"] == NODE_POOLS.kind]
    pools = tuple(dict.fromkeys((*session.state.pools, *names)))
    if not session.store.exists or (session.state.phase, session.state.pools) != ("Preparing", pools):
        await session.save(phase="Preparing", pools=pools)
    for manifest in proposal.manifests:
        await _create(session, manifest)
    for name in names:
        pool = session.cache.pools.get(name)
        if pool is None or not pool.is_true("Ready"):
            causes = [each.message for each in pool.conditions if each.status == "False"] if pool else []
            cause = max(causes, key=len, default="is the moksu controller running?")
            return Wait(f"NodePool {name} is not ready: {cause}", blocked=bool(causes))
    # What an earlier migration recorded is older, and so truer.
    kept = {group.aws_name for group in proposal.groups if group.kept}
    groups = {
        each.name: each for each in (*_records(proposal), *session.state.groups) if each.name not in kept
    }
    autoscalers = {**proposal.autoscaler.replicas, **session.state.autoscalers}
    await session.save(phase="Moving", groups=tuple(groups.values()), autoscalers=autoscalers)
    session.advanced("The pools are ready")
    return None


def _records(proposal: Proposal) -> list[GroupRecord]:
    return [
        GroupRecord(
            name=aws.name,
            nodegroup=aws.managed.name if aws.managed else "",
            minimum=aws.size.minimum,
            desired=aws.size.desired,
            ready_nodes=sum(node.ready for node in group.nodes),
            rebalancing=aws.size.rebalancing,
        )
        for group in proposal.moving
        if (aws := group.aws)
    ]


async def _create(session: Session, manifest: Json) -> None:
    resource: Resource[Any] = NODE_POOLS if manifest["kind"] == NODE_POOLS.kind else NODE_CLASSES
    metadata = manifest["metadata"]
    if session.cache.store(resource).get(metadata["name"]):
        return
    own = {
        "name": metadata["name"],
        "labels": metadata.get("labels") or {},
        "annotations": {**(metadata.get("annotations") or {}), marks.MIGRATION: marks.CREATED},
    }
    label = f"{resource.kind} {metadata['name']}"
    try:
        await session.client.create(resource, {"metadata": own, "spec": manifest["spec"]})
    except Conflict:
        return
    except NotFound:
        raise InputError(f"the cluster does not serve {resource.plural}: install moksu first") from None
    except ApiError as error:
        if error.status in (400, 422):
            raise InputError(f"{label} was refused: {error.message}") from None
        raise
    session.advanced(f"Created {label}")


def _autoscalers(session: Session) -> list[Deployment]:
    return [each for key in session.state.autoscalers if (each := session.cache.store(DEPLOYMENTS).get(key))]


async def _stop_autoscaler(session: Session) -> Wait | None:
    for deployment in _autoscalers(session):
        if deployment.spec.replicas:
            await session.client.patch(DEPLOYMENTS, deployment.key, {"spec": {"replicas": 0}})
            session.advanced(f"Scaled Cluster Autoscaler ({deployment.key}) to zero")
    return None


def _refuse_revival(session: Session) -> None:
    for deployment in _autoscalers(session):
        if deployment.spec.replicas:
            keys = " ".join((*deployment.labels, *deployment.annotations))
            culprit = next((name for sign, name in _GITOPS.items() if sign in keys), "GitOps or an operator")
            raise Paused(
                f"Cluster Autoscaler ({deployment.key}) has been scaled up again, probably by {culprit}, "
                "and would refill the groups. Set its replicas to 0 at the source"
            )


async def _autoscaler_gone(session: Session) -> Wait | None:
    _refuse_revival(session)
    for pod in session.cache.pods.values():
        if not pod.terminal and pod.workload in session.state.autoscalers:
            return Wait(f"Cluster Autoscaler's Pod {pod.key} is stopping")
    return None


class _Mover:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._emptying: Emptying | None = None
        self._empty_since: float | None = None

    async def step(self) -> Wait | None:
        """Every pass checks the preparations again: a group may launch a node, or Terraform reset a minimum."""
        session = self._session
        _refuse_revival(session)
        if wait := await self._prepare_groups():
            return wait
        old = session.nodes_in((await session.sizes()).values())
        if cordoned := await session.change(old, marks.cordon):
            session.say(f"Cordoned {count(cordoned, 'old node')}")
        claims = (claim for name in session.state.pools for claim in session.cache.claims_by_pool.get(name))
        await session.change(filter(None, map(session.cache.node_of, claims)), marks.protect)
        if (batch := session.state.batch) is None:
            return await self._start_batch()
        self._emptying = self._emptying or Emptying(session, batch)
        if wait := await self._emptying.step([node.name for node in old]):
            return wait
        await session.save(batch=None)
        self._emptying = None
        return Wait("the next batch is being chosen", seconds=0)

    async def _prepare_groups(self) -> Wait | None:
        session = self._session
        sizes = await session.sizes()
        present = [(group, sizes[group.name]) for group in session.state.groups if group.name in sizes]
        unprepared = [(group, size) for group, size in present if size.minimum or size.rebalancing]
        if not unprepared:
            return None
        # Cluster Autoscaler may have grown a group since the plan was made.
        grown = {
            group.name: replace(group, desired=max(group.desired, size.desired)) for group, size in present
        }
        await session.save(groups=tuple(grown.get(group.name, group) for group in session.state.groups))
        session.forget_sizes()
        for group, size in unprepared:
            if size.rebalancing:
                await session.scaler.set_rebalancing(group.name, allowed=False)
                session.say(f"Suspended zone rebalancing of {group.title}")
            if size.minimum:
                await session.scaler.resize(group.name, group.nodegroup, 0)
        return Wait(f"the minimum of {unprepared[0][0].title} is being lowered", seconds=_SETTLE_SECONDS)

    async def _start_batch(self) -> Wait | None:
        """Nodes that would block are left until last, so that one pod does not hold up the others."""
        session = self._session
        sizes = await session.sizes(fresh=True)
        if not (old := session.nodes_in(sizes.values())):
            self._empty_since = self._empty_since or session.now()
            booting = any(size.desired for size in sizes.values())
            if booting and session.now() < self._empty_since + _BOOT_SECONDS:
                return Wait(
                    "a group has launched an instance that is no node yet", seconds=5 * _SETTLE_SECONDS
                )
            return None
        self._empty_since = None
        free = [node for node in old if not self._obstacle(node)][: session.batch_size]
        if not free:
            return Wait(self._obstacle(old[0]), blocked=True, seconds=5 * _SETTLE_SECONDS)
        pods = [pod for node in free for pod in session.cache.pods_by_node.get(node.name) if pod.movable]
        nodes = {node.name: instance_id(node.provider_id) or "" for node in free}
        await session.save(batch=Batch(nodes=nodes, ready=ready_counts(session.cache, pods)))
        session.advanced(
            f"Moving {count(len(pods), 'pod')} off {', '.join(nodes)} ({len(free)} of {len(old)} left)"
        )
        return Wait("a batch has started", seconds=0)

    def _obstacle(self, node: Node) -> str:
        session = self._session
        pods = session.cache.pods_by_node.get(node.name)
        return node_obstacle(node, pods, session.now(), session.context.settings)


async def _finish(session: Session) -> Wait | None:
    await release(session)
    await session.change(session.cache.claims.values(), marks.unprotect)
    await session.change(session.cache.nodes.values(), marks.unprotect)
    sizes = await session.sizes(fresh=True)
    for group in session.state.groups:
        if (size := sizes.get(group.name)) is None:
            continue
        if group.rebalancing and not size.rebalancing:
            await session.scaler.set_rebalancing(group.name, allowed=True)
        if size.desired:
            session.say(
                f"{group.title} still wants {size.desired} instances that are no nodes, and was left so"
            )
    await session.save(phase="Done")
    return None
