"""The rules between pods that resource claims bring."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from moksu.api.labels import HOSTNAME
from moksu.catalog.devices import NVIDIA_DRIVER, NVIDIA_GPU
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.device_claims import CLAIMS_RULE
from moksu.planning.constraints.domain_counts import DomainCounts, TopologyRule
from moksu.planning.constraints.pod_affinity import PodAffinity, PodAntiAffinity
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.model.pod_index import NO_PODS

_BY_DEVICE_PLUGIN = -1


class SharedClaim(PodAffinity):
    """A claim's devices are on the node of its first pod, and the other pods must follow."""

    name = CLAIMS_RULE

    def describe(self) -> str:
        return "resource claim, which it shares with another pod,"


class RivalClaims(PodAntiAffinity):
    name = CLAIMS_RULE

    def describe(self) -> str:
        return "resource claim, for whose devices other pods could compete,"


def device_rules(
    scope: Scope, classes: Sequence[PodClass], enrol: Callable[[DomainCounts, Sequence[PodClass]], None]
) -> Iterator[tuple[PodClass, TopologyRule]]:
    """`enrol` has the pods of some classes counted."""
    claiming = {pod_class: pod_class.devices for pod_class in classes if pod_class.devices}
    if not claiming:
        return

    def counted(members: Sequence[PodClass]) -> DomainCounts:
        counts = DomainCounts(scope, HOSTNAME)
        enrol(counts, members)
        return counts

    followers, by_kind = defaultdict(list), defaultdict(list)
    for pod_class, devices in claiming.items():
        by_kind[devices.kind].append(pod_class)
        for key in devices.follows:
            followers[key].append(pod_class)
    for pod_class, devices in claiming.items():
        for key in filter(followers.__contains__, devices.allocates):
            counts = counted([pod_class])
            for follower in followers[key]:
                yield follower, SharedClaim(counts, follower, NO_PODS, [counts])

    rivals = {devices.kind: set(devices.rivals) for devices in claiming.values()}
    # The device plugin and the driver each take a node's GPUs for their own, so a node must use only one of them.
    by_driver = {devices.kind for devices in claiming.values() if NVIDIA_DRIVER in devices.drivers}
    by_plugin = [
        pod_class for pod_class in classes if NVIDIA_GPU in pod_class.requests and not pod_class.devices
    ]
    if by_driver and by_plugin:
        by_kind[_BY_DEVICE_PLUGIN], rivals[_BY_DEVICE_PLUGIN] = by_plugin, by_driver
        for kind in by_driver:
            rivals[kind].add(_BY_DEVICE_PLUGIN)
    for kind, others in rivals.items():
        if others:
            counts = counted(by_kind[kind])
            for rival in (rival for other in sorted(others) for rival in by_kind[other]):
                yield rival, RivalClaims(counts, rival, NO_PODS)
