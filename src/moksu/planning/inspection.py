"""Questions that `check` and `explain` ask of the planner, answered in plain values."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from moksu.api.core import untolerated
from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.api.text import listing
from moksu.planning.capacity.cluster_nodes import MAX_AMOUNT
from moksu.planning.capacity.limits import CountedNode, counted_nodes_of, limits_of
from moksu.planning.capacity.offerings import rules_of_pool
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.device_claims import CLAIMS_RULE
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.filters.host_ports import clash
from moksu.planning.filters.node_affinity import selected
from moksu.planning.filters.taints import tolerated
from moksu.planning.model.bits import Bits, from_array, from_flags, indexes, members
from moksu.planning.model.commitments import Commitment
from moksu.planning.model.limits import CLUSTER_LIMIT
from moksu.planning.model.resource_claims import NO_CLASSES
from moksu.planning.plan import Refusal
from moksu.planning.planner import prepare
from moksu.planning.scheduling.refusals import pool_steps, refusals_of
from moksu.planning.scheduling.schedule import Schedule
from moksu.planning.snapshot import Snapshot

__all__ = [
    "CountedNode",
    "LimitUse",
    "NodeRefusal",
    "PodFit",
    "counted_nodes",
    "fits_alone",
    "limits_on",
    "node_refusals",
    "pool_steps",
    "rules_of_pool",
    "usable_commitments",
]


@dataclass(frozen=True)
class PodFit:
    """How the pools suit one pod, other pods aside."""

    pod: Pod
    pools: tuple[str, ...]
    """The pools whose labels and taints admit the pod, whatever its size."""
    refusals: tuple[Refusal, ...]
    """Why no pool can launch a node for it. They are empty if one can, or if only a volume or class is missing."""


@dataclass(frozen=True)
class NodeRefusal:
    """The existing nodes that fail one rule for a pod."""

    rule: str
    message: str
    nodes: list[str]


@dataclass(frozen=True)
class LimitUse:
    rule: str
    resource: str
    used: float
    limit: float


def fits_alone(snapshot: Snapshot, pods: Iterable[Pod], now: float, settings: Settings) -> Iterator[PodFit]:
    """Interchangeable pods share one answer."""
    scope, classes = prepare(snapshot, pods, now, settings)
    for pod_class in classes:
        offerings = pod_class.suiting(scope.table)
        pools = tuple(name for name in sorted(snapshot.pools) if offerings & scope.table.of_pool(name))
        lacks_object = pod_class.problem and (
            pod_class.problem[0] == "volumes" or NO_CLASSES in pod_class.problem[1]
        )
        refused = not pod_class.offerings and not lacks_object
        yield PodFit(
            pod_class.pods[0], pools, refusals_of(Schedule(scope, [pod_class]), pod_class) if refused else ()
        )


def node_refusals(snapshot: Snapshot, pod: Pod, now: float, settings: Settings) -> Iterator[NodeRefusal]:
    """Each node is listed under the first rule that it fails."""
    scope, (pod_class,) = prepare(snapshot, [pod], now, settings)
    left = 0 if pod_class.problem else scope.cluster.all
    for rule, message, passing in _node_filters(scope, pod_class):
        if failing := left & ~passing:
            yield NodeRefusal(rule, message, [scope.cluster.nodes[index].name for index in members(failing)])
            left &= passing


def counted_nodes(snapshot: Snapshot, now: float, settings: Settings) -> list[CountedNode]:
    return counted_nodes_of(Scope(snapshot, now, settings))


def limits_on(pool_name: str, snapshot: Snapshot, now: float, settings: Settings) -> list[LimitUse]:
    """Lists the cluster's limits, and whatever else the pool's launches draw on."""
    scope = Scope(snapshot, now, settings)
    offerings = indexes(scope.table.of_pool(pool_name))
    return [
        LimitUse(limit.rule, limit.resource, limit.used, limit.limit)
        for limit in limits_of(scope)
        if limit.rule == CLUSTER_LIMIT or limit.usage[offerings].any()
    ]


def usable_commitments(pool_name: str, snapshot: Snapshot, now: float, settings: Settings) -> set[Commitment]:
    table = Scope(snapshot, now, settings).table
    own = table.of_pool(pool_name)
    return {
        commitment for commitment, offerings in table.by_commitment.items() if commitment and offerings & own
    }


def _node_filters(scope: Scope, pod_class: PodClass) -> Iterator[tuple[str, str, Bits]]:
    cluster, spec = scope.cluster, pod_class.spec
    yield "state", "not ready, or leaving", scope.usable
    taints = {str(taint) for own, _ in cluster.taint_groups for taint in untolerated(own, spec.tolerations)}
    yield "taints", f"it does not tolerate {listing(sorted(taints), 3)}", tolerated(cluster, spec.tolerations)
    # A claim that has not launched has neither labels nor a size to judge it by.
    yield "unlaunched", "still launching, for other pods", ~scope.undecided
    yield "node-selector", "its nodeSelector or node affinity does not match", selected(cluster, spec)
    if pod_class.devices:
        yield CLAIMS_RULE, "the devices that it claims are not free there", pod_class.devices.suiting(cluster)
    yield "volumes", "its volume cannot attach there", pod_class.suiting(cluster)
    for resource, amount in pod_class.requests.items():
        enough = from_array(scope.free(resource) >= min(amount, MAX_AMOUNT + 1)) if cluster.size else 0
        yield "resources", f"too little {resource} is free", enough
    if pod_class.ports:
        free = from_flags(not clash(pod_class.ports, cluster.ports(index)) for index in range(cluster.size))
        yield "host-ports", "its host port is taken", free
    yield "other-pods", "a spread or pod affinity rules it out, or other waiting pods take the room", 0
