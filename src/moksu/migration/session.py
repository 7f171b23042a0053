"""One process's turn at a migration: its Lease, its view of the cluster, and its way of waiting.

Work is done in steps. A step looks at the cluster, does what can be done now and says what it waits for.
So any step can be repeated, and the process can be killed between any two calls.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from moksu.advice.snapshots import SnapshotBuilder
from moksu.api import resources
from moksu.api.core import Node
from moksu.api.errors import MoksuError
from moksu.api.meta import Object
from moksu.api.model import Json
from moksu.api.nodeclass import EC2NodeClass
from moksu.catalog.types import InstanceType
from moksu.controllers.context import Context
from moksu.controllers.manager import watched_resources
from moksu.controllers.offerings import PoolOfferings
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import Clock
from moksu.kube.errors import Forbidden, KubeError
from moksu.kube.events import EventRecorder
from moksu.kube.lease import LEASE_SECONDS, LeaderElection
from moksu.kube.transport import Transport
from moksu.migration.state import NAME, NAMESPACE, State, StateStore
from moksu.providers.aws.groups.model import Scaler, Size
from moksu.providers.aws.names import instance_id
from moksu.providers.base import CloudError, CloudProvider

T = TypeVar("T", bound=Object)

_POLL_SECONDS = 0.25
_LONGEST_POLL_SECONDS = 2.0
_RETRY_SECONDS = 5.0
_QUIET_SECONDS = 10.0
_SIZES_SECONDS = 10.0


class Paused(MoksuError):
    """The work cannot go on until a person acts. All that was done is recorded."""


@dataclass(frozen=True)
class Wait:
    cause: str
    blocked: bool = False
    """Whether it may take more than time."""
    left: float = math.inf
    """A count that falls as the work advances."""
    seconds: float = _POLL_SECONDS


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    transport: Transport
    clock: Clock
    builder: SnapshotBuilder
    scaler: Callable[[Callable[[], bool]], Scaler]
    """Given the fence to ask before each write."""
    say: Callable[[str], None]
    batch_size: int
    timeout: float
    """How long the work may stand still before it pauses."""


class Session:
    def __init__(self, surroundings: Surroundings, may_write: Callable[[], bool], fresh: State) -> None:
        """`fresh` is the state to start from if the cluster has none."""
        self._surroundings = surroundings
        self.batch_size = surroundings.batch_size
        self.say = surroundings.say
        self.context = _context(surroundings, may_write)
        self.cache, self.client = self.context.cache, self.context.client
        self.scaler = surroundings.scaler(may_write)
        self.store = StateStore(self.client)
        self.state = fresh
        self._sizes: dict[str, Size] = {}
        self._sizes_read = -math.inf
        self._advanced_at = self.now()
        self._least_left = math.inf

    def now(self) -> float:
        return self.context.clock.now()

    async def save(self, **changes: Any) -> None:
        changed = replace(self.state, **changes)
        await self.store.save(changed)
        self.state = changed

    def advanced(self, message: str) -> None:
        self._advanced_at, self._least_left = self.now(), math.inf
        self.say(message)

    async def until_done(self, step: Callable[[], Awaitable[Wait | None]]) -> None:
        told, told_at = "", -math.inf
        while wait := await _attempt(step):
            now = self.now()
            if wait.left < self._least_left:
                self._advanced_at, self._least_left = now, wait.left
            if now - self._advanced_at >= self._surroundings.timeout:
                raise Paused(wait.cause)
            if wait.cause != told and now - max(self._advanced_at, told_at) >= _QUIET_SECONDS:
                told, told_at = wait.cause, now
                self.say(f"{'Blocked' if wait.blocked else 'Waiting'}: {wait.cause}")
            still = now - self._advanced_at
            await asyncio.sleep(wait.seconds and max(wait.seconds, min(still / 50, _LONGEST_POLL_SECONDS)))

    async def change(self, objects: Iterable[T], change: Callable[[T], Json | None]) -> int:
        """Returns how many needed it."""
        needed = [each for each in objects if change(each)]
        for each in needed:
            await self.client.update(each, change)
        return len(needed)

    async def sizes(self, *, fresh: bool = False) -> dict[str, Size]:
        if fresh or self.now() - self._sizes_read >= _SIZES_SECONDS:
            self._sizes = await self.scaler.sizes([group.name for group in self.state.groups])
            self._sizes_read = self.now()
        if self.state.groups and not self._sizes:
            # Otherwise another account's credentials would read as a cluster with no old node left.
            raise Paused(
                f"AWS has none of the groups in {self.state.region}: are the credentials this cluster's?"
            )
        return self._sizes

    def forget_sizes(self) -> None:
        self._sizes_read = -math.inf

    def nodes_in(self, sizes: Iterable[Size]) -> list[Node]:
        """Group by group, and by name within each."""
        ranks = {each: rank for rank, size in enumerate(sizes) for each in size.instances}
        ranked = (
            (ranks.get(instance_id(node.provider_id) or ""), node) for node in self.cache.nodes.values()
        )
        members = [(rank, node) for rank, node in ranked if rank is not None]
        return [node for _, node in sorted(members, key=lambda member: (member[0], member[1].name))]

    async def _watching(self) -> Wait | None:
        for error in self.cache.errors.values():
            if isinstance(error, Forbidden):
                raise error
        causes = "".join(f"; {kind}: {error}" for kind, error in self.cache.errors.items())
        return None if self.cache.synced else Wait(f"the cluster is being read{causes}")

    async def carry_out(self, work: Callable[["Session"], Awaitable[None]]) -> None:
        helpers = [asyncio.ensure_future(each) for each in (self.cache.run(), self.context.events.run())]
        try:
            self.state = await self.store.load() or self.state
            await self.until_done(self._watching)
            await work(self)
        finally:
            for each in helpers:
                each.cancel()
            await asyncio.wait(helpers)


async def conduct(
    surroundings: Surroundings, fresh: State, work: Callable[[Session], Awaitable[None]]
) -> None:
    """Does the work under the migration's Lease, so that a run and a rollback never pull against each other."""
    election = LeaderElection(surroundings.transport, surroundings.clock, name=NAME, namespace=NAMESPACE)
    led = asyncio.Event()

    async def lead() -> None:
        led.set()
        await Session(surroundings, election.is_leading, fresh).carry_out(work)

    task = asyncio.ensure_future(election.run(lead))
    try:
        await asyncio.wait([task], timeout=2)
        if not led.is_set():
            surroundings.say(
                f"Waiting for the Lease {NAME}, which lapses {LEASE_SECONDS} s after its holder dies"
            )
            await asyncio.wait([task], timeout=2 * LEASE_SECONDS)
        if not (led.is_set() or task.done()):
            raise Paused(
                f"another `moksu migrate` is at work, or the Lease {NAMESPACE}/{NAME} cannot be written"
            )
        await task
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _attempt(step: Callable[[], Awaitable[Wait | None]]) -> Wait | None:
    """A failed call is waited out, unless it lacked a right, which no wait brings."""
    try:
        return await step()
    except (KubeError, CloudError) as error:
        if isinstance(error, Forbidden) or (isinstance(error, CloudError) and error.reason == "Unauthorized"):
            raise
        return Wait(str(error), blocked=True, seconds=_RETRY_SECONDS)


class _ListedTypes:
    """The two questions that planning asks of a cloud, answered from a catalog."""

    def __init__(self, builder: SnapshotBuilder) -> None:
        self._builder = builder
        self._known: dict[str, tuple[EC2NodeClass, tuple[InstanceType, ...]]] = {}

    def class_problem(self, node_class: EC2NodeClass) -> str | None:
        ready = node_class.condition("Ready")
        return ready.message or ready.reason if ready and ready.status == "False" else None

    def instance_types(self, node_class: EC2NodeClass) -> tuple[InstanceType, ...]:
        known = self._known.get(node_class.name)
        if known is None or known[0] is not node_class:
            known = self._known[node_class.name] = (node_class, self._builder.types_of(node_class))
        return known[1]


def _context(surroundings: Surroundings, may_write: Callable[[], bool]) -> Context:
    settings = surroundings.builder.settings
    client = Client(surroundings.transport, may_write=may_write)
    # A rollback must restore the groups even after moksu and its CRDs have been removed.
    custom = [each for each in resources.ALL if each.group.startswith(("karpenter.", "autoscaling."))]
    cache = Cache(client, watched_resources(settings), optional=custom)
    # A migration creates claims and evicts pods. Only the controller launches and ends instances.
    provider = cast(CloudProvider, _ListedTypes(surroundings.builder))
    return Context(
        client=client,
        cache=cache,
        provider=provider,
        offerings=PoolOfferings(cache, provider),
        clock=surroundings.clock,
        events=EventRecorder(client, surroundings.clock),
        settings=settings,
        replan=asyncio.Event(),
    )
