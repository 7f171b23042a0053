"""The plan as the cluster remembers it: which pods a claim is for, and which nodes are held for them.

A claim lists pods by class and count, not by name, so a recreated pod can take its twin's place.
The counts are totals: those of a class already on the node count towards them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec

from moksu.api.annotations import declare
from moksu.api.core import Node
from moksu.api.errors import InputError
from moksu.api.nodeclaim import NodeClaim
from moksu.api.pod import Pod
from moksu.api.timestamps import parse_timestamp
from moksu.planning.model.buffers import is_stand_in

HEADROOM = "headroom"
"""Stands for a workload where a node was bought for pods that have not come yet."""

PLANNED_PODS = declare(
    "moksu.sh/planned-pods",
    "NodeClaim",
    "The pods that are planned onto the node, as JSON counts by `namespace/workload/spec digest`.",
    set_by_moksu=True,
)
BOUGHT_FOR = declare(
    "moksu.sh/bought-for",
    "NodeClaim",
    "The pods that the node was bought for, as JSON counts by `namespace/workload` or `headroom`. It never changes.",
    set_by_moksu=True,
)
HOLD_UNTIL = declare(
    "moksu.sh/hold-until",
    "Node",
    "moksu has cordoned the node while it binds the planned pods, and lifts the cordon by this time.",
    set_by_moksu=True,
)
REPLACES = declare(
    "moksu.sh/replaces",
    "NodeClaim",
    "The NodeClaims, separated by commas, whose pods this node is to take.",
    set_by_moksu=True,
)


def class_key(pod: Pod) -> str:
    return f"{pod.workload}/{pod.spec.digest}"


def workload_of(class_key: str) -> str:
    return class_key.rpartition("/")[0]


def count_classes(pods: Iterable[Pod]) -> Counter[str]:
    return Counter(map(class_key, pods))


def count_workloads(pods: Iterable[Pod]) -> Counter[str]:
    return Counter(HEADROOM if is_stand_in(pod) else pod.workload for pod in pods)


def encode_planned(counts: Mapping[str, int]) -> str:
    return msgspec.json.encode(dict(counts), order="sorted").decode()


def planned_pods(claim: NodeClaim) -> Counter[str]:
    """A missing or damaged annotation lists no pods, and kube-scheduler then places them."""
    return _counts(claim, PLANNED_PODS)


def bought_for(claim: NodeClaim) -> Counter[str]:
    """By workload. A claim of an older release has only its planned pods, which later plans may have changed."""
    if BOUGHT_FOR in claim.annotations:
        return _counts(claim, BOUGHT_FOR)
    workloads: Counter[str] = Counter()
    for key, number in planned_pods(claim).items():
        workloads[workload_of(key)] += number
    return workloads


def _counts(claim: NodeClaim, key: str) -> Counter[str]:
    try:
        return +Counter(msgspec.json.decode(claim.annotations.get(key, "{}"), type=dict[str, int]))
    except msgspec.DecodeError:
        return Counter()


def awaited_pods(claim: NodeClaim, on_node: Iterable[Pod]) -> Counter[str]:
    """The planned pods that have not arrived."""
    return planned_pods(claim) - count_classes(pod for pod in on_node if pod.active)


def replaced_claims(claim: NodeClaim) -> tuple[str, ...]:
    return tuple(filter(None, claim.annotations.get(REPLACES, "").split(",")))


def is_held(node: Node) -> bool:
    """A cordon without the annotation is someone else's, and is never lifted."""
    return HOLD_UNTIL in node.annotations


def hold_deadline(node: Node) -> float:
    """A damaged deadline has passed."""
    try:
        return parse_timestamp(node.annotations.get(HOLD_UNTIL, ""))
    except InputError:
        return 0.0


def is_provisionable(pod: Pod) -> bool:
    """A pod with a nominated node is waiting for the pods that it has preempted."""
    return (
        pod.unschedulable
        and pod.active
        and not (pod.node_name or pod.nominated_node_name or pod.spec.scheduling_gates)
        and not (pod.is_daemon or pod.is_static)
    )
