"""Wires a cluster, a cloud and a clock to the controllers, and runs them as one task."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from moksu.api import resources
from moksu.api.class_kinds import DEFAULT_KIND, NodeClassKind
from moksu.api.errors import InputError
from moksu.api.meta import Object
from moksu.api.nodeclaim import NodeClaim
from moksu.api.nodepool import NodePool
from moksu.api.settings import Settings
from moksu.catalog.types import Catalog
from moksu.controllers import (
    auto,
    binding,
    devices,
    disruption,
    garbage,
    lifecycle,
    load,
    overlays,
    pools,
    provisioning,
    state_metrics,
    termination,
    unreadable,
)
from moksu.controllers.concurrency import let_others_run
from moksu.controllers.context import Context
from moksu.controllers.offerings import PoolOfferings
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import Clock
from moksu.kube.events import EventRecorder
from moksu.kube.transport import Transport
from moksu.planning.snapshot import FIELDS
from moksu.providers.base import ProviderContext, ProviderFactory
from moksu.providers.registry import declaration_of

log = logging.getLogger(__name__)

Controller = Callable[[Context], Coroutine[Any, Any, None]]

_SYNC_REPORT_SECONDS = 15.0


def watched_resources(
    settings: Settings, *node_classes: resources.Resource[Any]
) -> list[resources.Resource[Any]]:
    """With these kinds of node class, or else the default one."""
    gated: dict[resources.Resource[Any], bool] = {
        resources.NODE_OVERLAYS: settings.gates.node_overlay,
        resources.CAPACITY_BUFFERS: settings.gates.capacity_buffer,
        resources.POD_TEMPLATES: settings.gates.capacity_buffer,
        **dict.fromkeys(resources.DEVICE_KINDS, not settings.planning.ignore_dra_requests),
    }
    wanted = (
        resources.PODS,
        *FIELDS,
        *(node_classes or [DEFAULT_KIND.resource]),
        resources.VOLUME_ATTACHMENTS,
        resources.NODE_OVERLAYS,
    )
    return [resource for resource in wanted if gated.get(resource, True)]


def controllers(settings: Settings) -> list[Controller]:
    deciding: list[Controller] = [
        load.run,
        provisioning.run,
        disruption.run,
        state_metrics.run,
        unreadable.run,
    ]
    if settings.core.dry_run:
        return deciding
    acting: list[Controller] = [
        pools.run,
        overlays.run,
        devices.run,
        lifecycle.run,
        binding.run,
        termination.run,
        garbage.run,
    ]
    return deciding + acting + ([auto.run] if settings.auto.auto else [])


async def build_context(
    transport: Transport,
    clock: Clock,
    settings: Settings,
    provider_factory: ProviderFactory,
    *,
    catalog: Catalog | None = None,
    may_write: Callable[[], bool] = lambda: True,
) -> Context:
    """Nothing is watched or written until `run_controllers`."""
    core, declared = settings.core, declaration_of(provider_factory)
    if settings.auto.auto and declared.auto_mode is None:
        raise InputError(
            f"--auto: the provider {declared.name} has no auto mode; write a node class and pools"
        )

    def writable() -> bool:
        return not core.dry_run and may_write()

    client = Client(transport, qps=core.kube_client_qps, burst=core.kube_client_burst, may_write=writable)
    gated = (resources.NODE_OVERLAYS, resources.CAPACITY_BUFFERS)
    kind = declared.node_class
    watched = watched_resources(settings, kind.resource)
    cache = Cache(client, watched, optional=gated, keep=partial(_is_ours, kind), class_kind=kind)
    events = EventRecorder(client, clock)
    replan = asyncio.Event()
    provider = await provider_factory(
        ProviderContext(
            client=client,
            cache=cache,
            clock=clock,
            events=events,
            settings=settings,
            catalog=catalog,
            may_write=writable,
            offerings_changed=replan.set,
        )
    )
    offerings = PoolOfferings(cache, provider)
    events.prices_are_relative = offerings.prices_are_relative
    return Context(
        client=client,
        cache=cache,
        provider=provider,
        offerings=offerings,
        clock=clock,
        events=events,
        settings=settings,
        replan=replan,
        auto_mode=declared.auto_mode,
    )


async def run_controllers(context: Context) -> None:
    """Runs until cancelled. If any part dies, the rest are stopped and its error is raised.

    Nothing acts before every cache is complete: a decision on half a cluster would overshoot limits.
    """
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(context.cache.run(), name="cache")
        await _wait_for_cache(context.cache)
        tasks.create_task(context.events.run(), name="events")
        tasks.create_task(context.provider.run(), name="provider")
        for controller in controllers(context.settings):
            tasks.create_task(_run_forever(controller, context), name=controller.__module__)
            # Each starts with a pass over the cluster, and together they would stall the loop.
            await let_others_run()
            await asyncio.sleep(0.001)
        log.info(
            "controllers started", extra={"nodes": len(context.cache.nodes), "pods": len(context.cache.pods)}
        )


async def _run_forever(controller: Controller, context: Context) -> None:
    await controller(context)
    raise RuntimeError(f"{controller.__module__} stopped by itself")


async def _wait_for_cache(cache: Cache) -> None:
    while True:
        try:
            async with asyncio.timeout(_SYNC_REPORT_SECONDS):
                return await cache.wait_until_synced()
        except TimeoutError:
            errors = {kind: str(error) for kind, error in cache.errors.items()}
            log.warning("still reading the cluster", extra={"errors": errors})


def _is_ours(kind: NodeClassKind, obj: Object) -> bool:
    """Pools and claims of another kind of node class belong to another controller."""
    if not isinstance(obj, NodePool | NodeClaim):
        return True
    reference = (obj.spec.template.spec if isinstance(obj, NodePool) else obj.spec).node_class_ref
    ours = kind.matches(reference)
    if not ours and isinstance(obj, NodePool):
        details = {"pool": obj.name, "nodeClass": f"{reference.kind}.{reference.group}"}
        log.info("leaving a pool to the controller of its node class", extra=details)
    return ours
