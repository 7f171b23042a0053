"""Counts changes as the watches report them, and announces them as events. What came before a restart is not."""

from functools import partial

from moksu.api.meta import Condition, Object
from moksu.api.nodeclaim import READY_DEPENDS_ON, NodeClaim
from moksu.api.pod import Pod
from moksu.controllers.context import Context
from moksu.controllers.state_metrics import conditions
from moksu.controllers.state_metrics.conditions import KindMetrics
from moksu.kube.metrics import QuantileSummary

STARTUP_SECONDS = QuantileSummary(
    "karpenter_pods_startup_duration_seconds", "From a pod's creation until it is first ready."
)

_UNKNOWN = "Unknown"


def follow(context: Context) -> None:
    cache = context.cache
    by_kind = conditions.metrics_for(cache.class_kind)
    cache.pools.listen(partial(_changed, context, conditions.POOLS))
    cache.node_classes.listen(partial(_changed, context, by_kind.classes))
    cache.claims.listen(partial(_changed, context, by_kind.claims))
    cache.nodes.listen(partial(_changed, context, by_kind.nodes))
    cache.pods.listen(partial(_pod_changed, set()))


def _changed(context: Context, metrics: KindMetrics, old: Object | None, new: Object | None) -> None:
    if old is not None and new is not None and old.uid != new.uid:
        _changed(context, metrics, old, None)
        old = None
    if old is not None:
        for finalizer in old.metadata.finalizers:
            if new is None or finalizer not in new.metadata.finalizers:
                _announce(context, old, "Finalized", f"Finalized {finalizer}")
        if new is None and old.deleted_at is not None:
            metrics.deleted(old, max(context.clock.now() - old.deleted_at, 0))
    if new is None or (old is not None and old.conditions == new.conditions):
        return
    for condition in new.conditions:
        before = (old and old.condition(condition.type)) or _at_birth(new, condition.type)
        if condition.status == (before.status if before else _UNKNOWN):
            continue
        own = metrics.values_of(new)
        metrics.transitions.labels(condition.type, condition.status, condition.reason, *own).inc()
        if before:
            if before.since and condition.since:
                metrics.held.labels(before.type, before.status, *own).observe(
                    max(condition.since - before.since, 0)
                )
            why = ": ".join(filter(None, (condition.reason, condition.message)))
            change = f"{condition.type} went from {before.status} to {condition.status}"
            _announce(
                context, new, condition.type, change if why in ("", condition.type) else f"{change} ({why})"
            )


def _at_birth(obj: Object, type: str) -> Condition | None:
    """A claim's stages are unknown from its creation, though moksu spares itself the write that says so."""
    if isinstance(obj, NodeClaim) and type in READY_DEPENDS_ON:
        return Condition(type=type, status=_UNKNOWN, last_transition_time=obj.metadata.creation_timestamp)
    return None


def _announce(context: Context, obj: Object, reason: str, message: str) -> None:
    if not context.settings.core.dry_run:
        context.events.routine(obj, reason, message)


def _pod_changed(starting: set[str], old: Pod | None, new: Pod | None) -> None:
    """`starting` holds the pods that were seen to leave Pending, and have not been ready yet."""
    if old is None or not (old.phase == "Pending" or old.uid in starting):
        return
    starting.discard(old.uid)
    if new is None or new.uid != old.uid or new.terminal or new.phase == "Pending":
        return
    if not new.ready:
        starting.add(new.uid)
    elif new.ready_changed:
        STARTUP_SECONDS.observe(max(new.ready_changed.timestamp() - new.created_at, 0))
