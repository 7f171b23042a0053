"""Starts a single replica's replacement before its eviction, and undoes a surge that must not linger.

All that a surge needs is on the pod itself, so it survives a restart.
"""

import logging
from functools import partial

from moksu.api.pod import SURGING, Pod
from moksu.api.resources import DEPLOYMENTS, REPLICA_SETS
from moksu.controllers.context import Context
from moksu.kube.errors import KubeError
from moksu.kube.queue import WorkQueue
from moksu.kube.store import Index
from moksu.planning.model.blockers import pod_blocker
from moksu.planning.model.pdbs import Pdbs
from moksu.planning.model.surge import (
    SURGE_AFTER,
    SurgeRecord,
    start_patch,
    surge_of,
    surge_verdict,
    undo_patch,
)

log = logging.getLogger(__name__)

# Lets an eviction that was already allowed land, before the ReplicaSet may remove the replacement.
_UNDO_MARGIN_SECONDS = 2.0
_ROLLOUT_PAUSE_SECONDS = 15.0


async def ready_to_evict(context: Context, pod: Pod) -> bool:
    """The drain asks before each eviction, and again until the answer is yes."""
    if SURGING in pod.annotations:
        record = surge_of(pod)
        if record is None or _reason_to_undo(context, record, context.clock.now()):
            return False
        return not pod.ready or _is_replaced(context, pod, record)
    now, snapshot = context.clock.now(), context.snapshot()
    verdict = surge_verdict(pod, snapshot, now, context.settings)
    if verdict is None:
        # Scaling up undoes a surge, yet the pod is still the only one that serves.
        workload = snapshot.workload_of(pod)
        undone = SURGE_AFTER in pod.annotations and workload is not None and workload.spec.replicas > 1
        return not (undone and pod.ready) or _has_ready_sibling(context, pod)
    if verdict.refusal or (deployment := verdict.deployment) is None:
        context.events.warning(pod, "SurgeRefused", f"Evicting without a surge, since {verdict.refusal}")
        return True
    stay = pod_blocker([pod], Pdbs(snapshot), snapshot, now, context.settings) if verdict.by_pool else None
    if stay is not None and not stay.passing:
        return True  # the Eviction API refuses it, and the drain says why
    if verdict.wait:
        context.events.normal(pod, "SurgeWaiting", f"The surge cannot start yet: {verdict.wait}")
        return False
    try:
        await context.client.update(pod, lambda current: start_patch(current, deployment, now))
    except KubeError as error:
        context.events.warning(pod, "SurgeFailed", f"The surge could not start: {error}")
        return False
    context.events.normal(pod, "Surging", "Starting a replacement; the pod is evicted once that is Ready")
    log.info("started a surge", extra={"pod": pod.key})
    return False


async def run(context: Context) -> None:
    queue = WorkQueue("disruption.surge", partial(_review, context))
    surging = Index(context.cache.pods, _deployment_of)
    queue.follow(context.cache.pods, lambda pod: (pod.key,) if SURGING in pod.metadata.annotations else ())
    queue.follow(context.cache.store(DEPLOYMENTS), lambda each: [pod.key for pod in surging.get(each.key)])
    await queue.run()


def _deployment_of(pod: Pod) -> str | None:
    record = surge_of(pod)
    return record.deployment if record else None


async def _review(context: Context, key: str) -> float | None:
    pod = context.cache.pods.get(key)
    if pod is None or SURGING not in pod.annotations or pod.deleting:
        return None
    now, timeout = context.clock.now(), context.settings.disruption.surge_timeout
    record = surge_of(pod)
    reason = (
        _reason_to_undo(context, record, now - _UNDO_MARGIN_SECONDS) if record else "its record is damaged"
    )
    if record and not reason:
        return record.started + timeout + _UNDO_MARGIN_SECONDS - now
    timed_out = record is not None and now >= record.started + timeout
    retry_at = now + (timeout if timed_out else _ROLLOUT_PAUSE_SECONDS)
    await context.client.update(
        pod, lambda current: None if current.deleting else undo_patch(current, retry_at)
    )
    context.events.warning(pod, "SurgeUndone", f"The pod is back in its ReplicaSet, since {reason}")
    log.warning("undid a surge", extra={"pod": pod.key, "reason": reason})
    return None


def _reason_to_undo(context: Context, record: SurgeRecord, now: float) -> str:
    deployment = context.cache.store(DEPLOYMENTS).get(record.deployment)
    if deployment is not None and deployment.metadata.generation != record.generation:
        return "its Deployment has changed"
    if now >= record.started + context.settings.disruption.surge_timeout:
        return "it could not be replaced in time"
    return ""


def _has_ready_sibling(context: Context, pod: Pod) -> bool:
    return any(
        other.ready and other.active and other.workload_id == pod.workload_id and other.uid != pod.uid
        for other in context.cache.pods.values()
    )


def _is_replaced(context: Context, pod: Pod, record: SurgeRecord) -> bool:
    """The ReplicaSet's count may still include the pod, so it only says when a search is worth making."""
    cache = context.cache
    replica_set = cache.store(REPLICA_SETS).get(f"{pod.namespace}/{record.replica_set}")
    if replica_set is None or not replica_set.status.available_replicas:
        return False
    return any(
        other.ready and other.active and (owner := other.controller) and owner.uid == replica_set.uid
        for other in cache.pods.values()
    )
