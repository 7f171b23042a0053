"""Which workloads have their replicas spread without asking, as kube-scheduler spreads them, and how far."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from moksu.api.annotations import declare
from moksu.api.errors import InputError
from moksu.api.meta import Object
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod, WorkloadId
from moksu.api.settings import Settings
from moksu.api.settings.fields import boolean, percentage
from moksu.planning.snapshot import Snapshot

SPREAD_REPLICAS = declare(
    "moksu.sh/spread-replicas",
    "Deployment, StatefulSet, Pod, NodePool",
    "`false` lets a workload's replicas share a node and a zone. The nearest annotation wins over `--spread-replicas`.",
)
MAX_NODE_SHARE = declare(
    "moksu.sh/max-node-share",
    "NodePool",
    "The largest share of the pool's CPUs that one new node may have, such as `10%`, unless a pod needs more.",
)

_REPLICATED = ("ReplicaSet", "StatefulSet", "ReplicationController")


@dataclass(frozen=True)
class Spreading:
    """How much spreading one attempt at a plan asks for."""

    zone_share: float | None = 2 / 3
    """The most of a workload that one zone may hold, though never all of it. None leaves zones alone.

    Two zones would do, but a second zone with one replica in twenty would not carry the service.
    """
    exempt: frozenset[WorkloadId] = frozenset()
    """The workloads that cost too much to spread."""
    as_at_present: bool = False
    """A workload that is concentrated already may stay so. A move asks only that nothing gets worse."""


@dataclass(frozen=True)
class ReplicaCaps:
    """The most replicas of one workload that a node and a zone may hold. None sets no cap."""

    node: int | None
    zone: int | None


def node_cap(replicas: int) -> int:
    return math.ceil(replicas / 2)


def zone_cap(replicas: int, share: float) -> int:
    return min(replicas - 1, math.ceil(share * replicas))


def is_replicated(pod: Pod) -> bool:
    return (owner := pod.controller) is not None and owner.kind in _REPLICATED


def is_spread(pod: Pod, pools: Iterable[NodePool], snapshot: Snapshot, settings: Settings) -> bool:
    """`pools` are those that the pod could run in. An annotation that cannot be read is passed over."""
    for source in (pod, snapshot.workload_of(pod)):
        if source is not None and (stated := _stated(source)) is not None:
            return stated
    default = settings.planning.spread_replicas
    return max((default if stated is None else stated for stated in map(_stated, pools)), default=default)


def spreading_problem(pod: Pod, snapshot: Snapshot) -> str:
    for source in (pod, snapshot.workload_of(pod)):
        if source is not None and SPREAD_REPLICAS in source.annotations and _stated(source) is None:
            text = source.annotations[SPREAD_REPLICAS][:40]
            return f"{SPREAD_REPLICAS} is ignored, as {text!r} is neither true nor false"
    return ""


def max_node_share(pool: NodePool) -> float | None:
    """A value that cannot be read caps nothing. The pool's policy reports it."""
    try:
        return percentage(pool.annotations[MAX_NODE_SHARE].strip())
    except (KeyError, InputError):
        return None


def _stated(source: Object) -> bool | None:
    try:
        return boolean(source.annotations[SPREAD_REPLICAS].strip())
    except (KeyError, InputError):
        return None
