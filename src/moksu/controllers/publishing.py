"""Keeps the controller's ConfigMap current. `published` describes it."""

import asyncio
import json
import logging
from dataclasses import replace
from functools import partial

from moksu.api.load import LoadTrend
from moksu.api.resources import CONFIG_MAPS
from moksu.api.settings.sharing import planning_flags
from moksu.api.timestamps import format_timestamp
from moksu.controllers import published
from moksu.controllers.context import Context
from moksu.kube.errors import KubeError, NotFound

log = logging.getLogger(__name__)

_LOOK_SECONDS = 10.0
_STARTING_LOOK_SECONDS = 1.0
_RETRY_SECONDS = 60.0
_LOAD_SECONDS = 30.0
"""The load changes all the time in a busy cluster, and etcd stores the whole ConfigMap for each write."""
# A ConfigMap holds 1 MiB.
_MAX_PACKED_BYTES = 900_000
_MAX_LOAD_BYTES = 100_000


async def run(context: Context, namespace: str) -> None:
    """A failure here costs other commands their accuracy, and must not stop the controller."""
    await context.cache.wait_until_synced()
    flags = {name.replace("_", "-"): text for name, text in planning_flags(context.settings).items()}
    data = {published.SETTINGS: json.dumps(flags, indent=1)}
    packed_for, load, due = None, None, 0.0
    while True:
        offered = (context.offerings.by_pool(), context.offerings.problems())
        if offered != packed_for:
            data[published.OFFERINGS] = await context.clock.offload(partial(_pack, *offered))
            packed_for, due = offered, 0.0
        if context.load.trend != load:
            due = min(due, context.clock.now() + _LOAD_SECONDS - _LOOK_SECONDS)
        if (now := context.clock.now()) >= due:
            load = context.load.trend
            data[published.LOAD] = _pack_load(load)
            try:
                await _write(context, namespace, data | {published.RENEWED_AT: format_timestamp(now)})
                due = now + published.RENEW_SECONDS
            except KubeError as error:
                log.warning("could not publish settings and prices", extra={"error": str(error)})
                due = now + _RETRY_SECONDS
        await asyncio.sleep(_LOOK_SECONDS if offered[0] and not offered[1] else _STARTING_LOOK_SECONDS)


def _pack(types_by_pool: published.TypesByPool, problems: dict[str, str]) -> str:
    packed = published.pack_offerings(types_by_pool, problems)
    if len(packed) <= _MAX_PACKED_BYTES:
        return packed
    log.warning("the pools' instance types are too many to publish", extra={"bytes": len(packed)})
    return ""


def _pack_load(load: LoadTrend) -> str:
    """The pods that were moved lately matter least, and can be the most."""
    packed = published.pack(load)
    return packed if len(packed) <= _MAX_LOAD_BYTES else published.pack(replace(load, moved={}))


async def _write(context: Context, namespace: str, data: dict[str, str]) -> None:
    try:
        await context.client.patch(CONFIG_MAPS, f"{namespace}/{published.NAME}", {"data": data})
    except NotFound:  # the chart makes it, so that the controller needs no right to
        metadata = {"name": published.NAME, "namespace": namespace}
        await context.client.create(CONFIG_MAPS, {"metadata": metadata, "data": data})
