"""The pods that stand for the headroom in plans, and how much of it a plan leaves without room."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, zip_longest

from moksu.api.labels import ZONE
from moksu.api.pod import Pod
from moksu.planning.model.buffers import stand_in
from moksu.planning.model.host_ports import host_ports
from moksu.planning.model.pod_size import size_of

MOST_PODS = 200

# A Deployment's default `maxSurge`.
_SURGE = 0.25
# Room elsewhere may be of no use to a workload, so one with this share of the headroom is judged by itself.
_OWN_SHARE = 0.2


@dataclass(frozen=True)
class ChangingDeployment:
    """It has gained or lost a pod lately."""

    pod: Pod
    replicas: int


def is_ordinary(pod: Pod) -> bool:
    """Room is kept only where it is cheap and any pod can use it, so not for devices or host ports."""
    spec = pod.spec
    return not (spec.resource_claims or host_ports(spec) or any("/" in name for name in spec.requests))


def headroom_pods(
    room: float,
    zones: Sequence[str],
    *,
    changing: Iterable[ChangingDeployment],
    running: Iterable[Pod],
    arrivals: Sequence[Pod],
) -> tuple[Pod, ...]:
    """Fills the room, which is in CPUs.

    Pods that select their nodes come first, since room on those serves other pods too. The rest are copies of the
    latest arrivals and, since any workload may be next, of running pods.
    """
    mixed = [pod for pair in zip_longest(filter(is_ordinary, running), arrivals) for pod in pair if pod]
    pods: list[Pod] = []
    for pod in islice(chain(_surges(changing), cycle(mixed)), 2 * MOST_PODS):
        if 0 < (size := size_of(pod)) <= room and len(pods) < MOST_PODS:
            room -= size
            # A pod that must spread over zones needs room in a particular one, and it could be any.
            spread = any(rule.topology_key == ZONE for rule in pod.spec.topology_spread_constraints)
            anywhere = not (spread and zones) or ZONE in pod.spec.node_selector
            pods.append(stand_in(pod, len(pods), "" if anywhere else zones[len(pods) % len(zones)]))
    return tuple(pods)


def _surges(changing: Iterable[ChangingDeployment]) -> Iterator[Pod]:
    """Yields a rollout's surge for the largest Deployment on each selection of nodes, evenly interleaved."""
    largest: dict[object, ChangingDeployment] = {}
    for deployment in sorted(
        changing, key=lambda each: (size_of(each.pod) * each.replicas, each.pod.workload)
    ):
        spec = deployment.pod.spec
        required = spec.affinity.node_affinity.required
        if (spec.node_selector or required) and is_ordinary(deployment.pod):
            largest[frozenset(spec.node_selector.items()), repr(required)] = deployment
    sizes = [(each.pod, min(math.ceil(_SURGE * each.replicas), MOST_PODS)) for each in largest.values()]
    turns = [((number + 0.5) / size, pod) for pod, size in sizes for number in range(size)]
    return (pod for _, pod in sorted(turns, key=lambda turn: turn[0]))


def missing_share(missing: Iterable[Pod], headroom: Iterable[Pod]) -> float:
    """The share of the headroom that these pods are, or of one large workload's part if that is more."""
    lost, wanted = _by_workload(missing), _by_workload(headroom)
    total = sum(wanted.values())
    if not total:
        return 0.0
    large = (lost[workload] / size for workload, size in wanted.items() if size >= _OWN_SHARE * total)
    return max([sum(lost.values()) / total, *large])


def _by_workload(pods: Iterable[Pod]) -> dict[str, float]:
    sizes: dict[str, float] = defaultdict(float)
    for pod in pods:
        sizes[pod.workload] += size_of(pod)
    return sizes
