"""The controller as a process: probes, leader election, and a clean exit on a signal."""

import asyncio
import logging
import platform
import signal
from contextlib import suppress
from importlib.metadata import version

from prometheus_client import Gauge

from moksu.api import resources
from moksu.api.class_kinds import NodeClassKind
from moksu.api.errors import MoksuError
from moksu.api.settings import Settings
from moksu.api.settings.fields import settings_of
from moksu.catalog.types import Catalog
from moksu.controllers import blocked_savings, publishing
from moksu.controllers.context import Context
from moksu.controllers.manager import build_context, run_controllers
from moksu.controllers.state_metrics import StateGauges
from moksu.kube.client import Client
from moksu.kube.clock import SystemClock
from moksu.kube.errors import NotFound
from moksu.kube.health import Health, serve_health
from moksu.kube.lease import LeaderElection
from moksu.kube.location import own_namespace
from moksu.kube.rivals import Rivals
from moksu.kube.transport import Transport
from moksu.providers.base import ProviderFactory
from moksu.providers.registry import declaration_of

log = logging.getLogger(__name__)

BUILD_INFO = Gauge(
    "karpenter_build_info",
    "Always 1; the labels describe the build.",
    ("version", "goversion", "goarch", "commit"),
)


class ControllerProcess:
    def __init__(
        self, transport: Transport, settings: Settings, provider: ProviderFactory, catalog: Catalog | None
    ) -> None:
        self._transport = transport
        self._settings = settings
        self._provider = provider
        self._catalog = catalog
        self._clock = SystemClock()
        self._health = Health()
        self._prepared: Context | None = None
        self._leading: Context | None = None
        core = settings.core
        self._election = None
        if not (core.disable_leader_election or core.dry_run):
            self._election = LeaderElection(
                transport,
                self._clock,
                name=core.leader_election_name,
                namespace=core.leader_election_namespace,
            )

    async def run(self) -> None:
        """Returns after SIGTERM or SIGINT, with the lease handed over."""
        core = self._settings.core
        BUILD_INFO.labels(version("moksu"), f"python{platform.python_version()}", platform.machine(), "").set(
            1
        )
        _report_inert(self._settings)
        async with serve_health(
            self._health,
            health_port=core.health_probe_port,
            metrics_port=core.metrics_port,
            address=core.bind_address,
        ):
            await _require_crds(Client(self._transport), declaration_of(self._provider).node_class)
            # A provider that refuses this cluster or these settings says so now, on a standby too.
            self._prepared = await self._build()
            self._health.ready_when("the cache", lambda: self._leading is None or self._leading.cache.synced)
            work = self._election.run(self._lead_alone) if self._election else self._lead()
            task = asyncio.create_task(self._health.supervise("controllers", work))
            for stop in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(stop, _stop_once, task)
            with suppress(asyncio.CancelledError):
                await task
        log.info("stopped")

    async def _build(self) -> Context:
        may_write = self._election.is_leading if self._election else lambda: True
        return await build_context(
            self._transport,
            self._clock,
            self._settings,
            self._provider,
            catalog=self._catalog,
            may_write=may_write,
        )

    async def _lead_alone(self) -> None:
        if self._election is None or self._settings.core.ignore_other_leases:
            return await self._lead()
        return await Rivals(Client(self._transport), self._election.lease_key).lead_without(self._lead)

    async def _lead(self) -> None:
        """Each term starts from a fresh reading of the cluster."""
        context, self._prepared = self._prepared or await self._build(), None
        self._leading = context
        self._health.more_metrics = StateGauges(context).lines
        self._health.prices_are_relative = lambda: (
            context.cache.synced and context.offerings.prices_are_relative()
        )
        core = self._settings.core
        namespace = core.leader_election_namespace or own_namespace() or "kube-system"
        # These only inform people, so they run beside the controllers, and not in a simulation.
        reporters = [asyncio.create_task(blocked_savings.run(context))]
        if not core.dry_run:
            reporters.append(asyncio.create_task(publishing.run(context, namespace)))
        try:
            await run_controllers(context)
        finally:
            for reporter in reporters:
                reporter.cancel()
            self._leading = None
            self._health.more_metrics = tuple


def _report_inert(settings: Settings) -> None:
    for gate in settings.gates.unknown:
        log.warning("ignoring an unknown feature gate", extra={"gate": gate})
    for each in settings_of(settings.inert):
        if getattr(settings.inert, each.name) != each.parse(each.default):
            log.warning("ignoring a setting", extra={"setting": each.variable, "why": each.help})


def _stop_once(task: asyncio.Task[None]) -> None:
    """A second signal must not interrupt the release of the lease."""
    if not task.cancelling():
        task.cancel()


async def _require_crds(client: Client, kind: NodeClassKind) -> None:
    for resource in (resources.NODE_POOLS, resources.NODE_CLAIMS, kind.resource):
        try:
            await client.request("GET", resource.collection_path(), query={"limit": "1"})
        except NotFound:
            raise MoksuError(
                f"the cluster does not serve {resource.plural} in {resource.api_version}. "
                "Install the CRDs first: moksu crds | kubectl apply --server-side -f -"
            ) from None
