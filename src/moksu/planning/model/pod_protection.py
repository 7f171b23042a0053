"""Annotations by which a pod or a node asks not to be disrupted."""

import math
from dataclasses import dataclass

from moksu.api.core import Node
from moksu.api.duration import parse_duration
from moksu.api.errors import InputError
from moksu.api.labels import DO_NOT_DISRUPT
from moksu.api.pod import Pod
from moksu.api.settings import Settings

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


@dataclass(frozen=True)
class Protection:
    annotation: str
    until: float = math.inf


def protection_of(pod: Pod, now: float, settings: Settings) -> Protection | None:
    if pod.unreadable and pod.active and not pod.is_daemon:
        return Protection("a field that moksu cannot read")
    annotations = pod.metadata.annotations
    if not annotations or not pod.active:
        return None
    honoured = settings.disruption.honor_cluster_autoscaler_annotations and not pod.is_daemon
    if honoured and annotations.get(SAFE_TO_EVICT) == "false":
        return Protection(SAFE_TO_EVICT)
    seconds = protected_seconds(pod)
    if not seconds:
        return None
    until = pod.start_time.timestamp() + seconds if pod.start_time else math.inf
    return Protection(DO_NOT_DISRUPT, until) if now < until else None


def protected_seconds(pod: Pod) -> float | None:
    """How long from its start `do-not-disrupt` protects the pod. None if the value cannot be read."""
    value = pod.annotations.get(DO_NOT_DISRUPT, "false")
    if value in ("true", "false"):
        return math.inf if value == "true" else 0.0
    try:
        seconds = parse_duration(value)
    except InputError:
        return None
    return seconds if seconds > 0 else None


def node_protection(node: Node, settings: Settings) -> str | None:
    """The annotation that protects the node."""
    honoured = settings.disruption.honor_cluster_autoscaler_annotations
    keys = (DO_NOT_DISRUPT, SCALE_DOWN_DISABLED) if honoured else (DO_NOT_DISRUPT,)
    return next((key for key in keys if node.annotations.get(key) == "true"), None)
