"""Auto mode: keeps a default node class and the built-in pools, so that users need write neither.

Only an object that carries moksu's `managed-by` label is ever changed or deleted, and only in the
fields named here. The provider declares the class, and which instance types the pools allow.
"""

import asyncio
import logging
from typing import TypeVar

from moksu.api import labels
from moksu.api.class_kinds import NodeClassKind
from moksu.api.duration import NEVER, format_duration, parse_duration_or_never
from moksu.api.meta import Object
from moksu.api.model import Json, to_json, without_nulls
from moksu.api.nodepool import WHEN_EMPTY_OR_UNDERUTILIZED, NodePool
from moksu.api.resources import CONFIG_MAPS, NODE_POOLS, resource_of
from moksu.api.settings import Settings
from moksu.controllers.context import Context
from moksu.kube.location import own_namespace
from moksu.kube.patches import combine
from moksu.kube.queue import WorkQueue
from moksu.providers.declaration import AutoMode

T = TypeVar("T", bound=Object)

log = logging.getLogger(__name__)

CLASS_NAME = "default"
GENERAL_PURPOSE = "general-purpose"
SYSTEM = "system"
MANAGED_BY = "app.kubernetes.io/managed-by"
OURS = {MANAGED_BY: "moksu"}

# While this ConfigMap has this key, nothing is created, so that `moksu teardown` can finish.
TEARDOWN_MARKER = "moksu-teardown"
TEARDOWN_STARTED = "started"

_DAY = 24 * 3600
_LONGEST_LIFE = 21 * _DAY
_LONGEST_DRAIN = _DAY
_PAUSED_SECONDS = 10.0
_REMINDER_SECONDS = 3000.0  # events are kept for an hour


async def run(context: Context) -> None:
    assert context.auto_mode, "build_context refuses --auto for a provider without one"
    keeper = _Keeper(context, context.auto_mode)
    classes = WorkQueue("auto.nodeclass", keeper.keep_class)
    pools = WorkQueue("auto.nodepool", keeper.keep_pool)
    classes.add(CLASS_NAME)
    classes.follow(context.cache.node_classes, lambda each: {each.name} & {CLASS_NAME})
    for name in (GENERAL_PURPOSE, SYSTEM):
        pools.add(name)
    pools.follow(context.cache.pools)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(classes.run())
        tasks.create_task(pools.run())


def is_ours(obj: Object) -> bool:
    return OURS.items() <= obj.labels.items()


def teardown_marker_key(settings: Settings) -> str:
    """It lives beside the Lease."""
    namespace = settings.core.leader_election_namespace or own_namespace() or "kube-system"
    return f"{namespace}/{TEARDOWN_MARKER}"


class _Keeper:
    def __init__(self, context: Context, mode: AutoMode) -> None:
        self._context = context
        self._mode = mode
        settings = context.settings.auto
        self._paused = False
        self._switched_on = {
            GENERAL_PURPOSE: settings.auto_general_purpose_pool,
            SYSTEM: settings.auto_system_pool,
        }

    async def keep_class(self, name: str) -> float | None:
        kept = self._mode.kept_class_fields(self._context.settings)
        if node_class := self._context.cache.node_classes.get(name):
            return await self._restore(node_class, kept)
        if await self._tearing_down():
            return _PAUSED_SECONDS
        spec = await self._mode.first_class_spec(self._context.provider, self._context.settings)
        first = {"metadata": {"name": name, "labels": OURS}, "spec": spec}
        await self._context.client.create(
            self._context.cache.class_kind.resource, without_nulls(combine(first, kept))
        )
        return None

    async def keep_pool(self, name: str) -> float | None:
        pool = self._context.cache.pools.get(name)
        if self._switched_on.get(name):
            kept = _kept_pool_fields(name, self._context.cache.class_kind, self._mode)
            if pool:
                return await self._restore(pool, kept)
            if await self._tearing_down():
                return _PAUSED_SECONDS
            manifest = {"metadata": {"name": name, "labels": OURS}, **kept}
            await self._context.client.create(NODE_POOLS, manifest)
        elif pool and name in self._switched_on and is_ours(pool):
            await self._context.client.delete(pool)
        elif pool:
            return self._warn_if_long_lived(pool)
        return None

    async def _restore(self, obj: T, kept: Json) -> float | None:
        events = self._context.events
        if not is_ours(obj):
            message = "moksu did not create this, so auto mode uses it as it is"
            events.normal(obj, "AutoModeSkipped", message, quiet_seconds=_REMINDER_SECONDS)
            return _REMINDER_SECONDS

        def change(latest: T) -> Json | None:
            return kept if is_ours(latest) and not latest.deleting and _differs(latest, kept) else None

        if change(obj) and await self._context.client.update(obj, change):
            message = f"auto mode set its own fields; to keep edits to them, remove the label {MANAGED_BY}"
            events.normal(obj, "AutoModeUpdated", message)
        return None

    def _warn_if_long_lived(self, pool: NodePool) -> float | None:
        template = pool.spec.template.spec
        spans = (template.expire_after, template.termination_grace_period)
        if sum(parse_duration_or_never(span or NEVER) for span in spans) <= _LONGEST_LIFE:
            return None
        message = (
            "this pool's nodes may outlive auto mode's 21 days: set expireAfter and "
            f"terminationGracePeriod to at most {format_duration(_LONGEST_LIFE)} together"
        )
        self._context.events.warning(pool, "LongLivedNodes", message, quiet_seconds=_REMINDER_SECONDS)
        return _REMINDER_SECONDS

    async def _tearing_down(self) -> bool:
        key = teardown_marker_key(self._context.settings)
        marker = await self._context.client.get(CONFIG_MAPS, key)
        paused = marker is not None and TEARDOWN_STARTED in marker.data
        if paused and not self._paused:
            log.warning(
                "auto mode is paused by `moksu teardown` until this is deleted", extra={"configMap": key}
            )
        self._paused = paused
        return paused


def _differs(obj: Object, patch: Json) -> bool:
    return resource_of(obj).from_json(combine(to_json(obj), patch) or {}) != obj


def _kept_pool_fields(name: str, class_kind: NodeClassKind, mode: AutoMode) -> Json:
    """Limits, weight and budgets are left to the user; the last default to 10% of the nodes."""

    def among(key: str, *values: str) -> Json:
        return {"key": key, "operator": "In", "values": list(values)}

    template: Json = {
        "nodeClassRef": to_json(class_kind.reference(CLASS_NAME)),
        "requirements": [
            among(labels.CAPACITY_TYPE, labels.ON_DEMAND),
            *mode.requirements,
            among(labels.OS, "linux"),
            among(labels.ARCH, *(("amd64", "arm64") if name == SYSTEM else ("amd64",))),
        ],
        "expireAfter": format_duration(_LONGEST_LIFE - _LONGEST_DRAIN),
        "terminationGracePeriod": format_duration(_LONGEST_DRAIN),
    }
    if name == SYSTEM:
        template["taints"] = [{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]
    disruption = {"consolidationPolicy": WHEN_EMPTY_OR_UNDERUTILIZED, "consolidateAfter": "30s"}
    return {"spec": {"template": {"spec": template}, "disruption": disruption}}
