"""One run of the controller, from its start until it is killed."""

import asyncio
import random
from collections.abc import Callable

from moksu.api.settings import Settings
from moksu.catalog.types import Catalog
from moksu.controllers.context import Context
from moksu.controllers.manager import build_context, run_controllers
from moksu.kube.lease import LeaderElection
from moksu.providers.base import CloudProvider, ProviderContext
from moksu.providers.simulated.cloud import SimulatedCloud
from moksu.providers.simulated.provider import SimulatedProvider
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.transport import MemoryTransport
from moksu.simulation.link import Link

USER_PREFIX = "moksu-"

ProviderMaker = Callable[[ProviderContext, SimulatedCloud], CloudProvider]


class SimulatedProcess:
    def __init__(
        self,
        name: str,
        server: ApiServer,
        cloud: SimulatedCloud,
        *,
        settings: Settings,
        catalog: Catalog,
        rng: random.Random,
        provider: ProviderMaker = SimulatedProvider,
    ) -> None:
        self.name = name
        self.link = Link(MemoryTransport(server, rng, name), rng)
        self.context: Context | None = None
        """That of its current term as leader."""
        self.alive = True
        self._clock = server.clock
        self._cloud = cloud
        self._make_provider = provider
        self.settings = settings
        self._catalog = catalog
        self._task: asyncio.Task[None] | None = None

    def start(self, tasks: asyncio.TaskGroup, *, elect: bool) -> None:
        self._task = tasks.create_task(
            self._campaign() if elect else self._lead(lambda: True), name=self.name
        )

    def kill(self) -> None:
        """As `kill -9`: nothing that it does from here on reaches the cluster or the cloud."""
        self.alive = False
        self.context = None
        self.link.cut()
        if self._task:
            self._task.cancel()

    def kill_after_writes(self, count: int, path_part: str = "") -> None:
        """It dies as its `count`th write from now takes effect, before the answer. Events do not count."""

        def count_down(method: str, path: str) -> None:
            nonlocal count
            if path_part in path and not path.endswith("/events") and "/leases" not in path:
                count -= 1
                if count <= 0:
                    self.kill()

        self.link.after_write = count_down

    async def _campaign(self) -> None:
        name = self.settings.core.leader_election_name
        election = LeaderElection(
            self.link, self._clock, name=name, namespace="kube-system", identity=self.name
        )
        await election.run(lambda: self._lead(election.is_leading))

    async def _lead(self, is_leading: Callable[[], bool]) -> None:
        self.context = await build_context(
            self.link,
            self._clock,
            self.settings,
            self._provider,
            catalog=self._catalog,
            may_write=lambda: self.alive and is_leading(),
        )
        try:
            await run_controllers(self.context)
        finally:
            self.context = None

    async def _provider(self, context: ProviderContext) -> CloudProvider:
        return self._make_provider(context, self._cloud)
