"""DaemonSets: which nodes each one runs on, and the room that it takes there."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from moksu.api.core import NO_EXECUTE, NO_SCHEDULE, Toleration
from moksu.api.pod import Pod
from moksu.api.podspec import PodSpec
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources, largest
from moksu.planning.filters.node_affinity import selected
from moksu.planning.filters.taints import tolerated
from moksu.planning.model.admission import admit
from moksu.planning.model.bits import Bits
from moksu.planning.model.host_ports import HostPort, host_ports
from moksu.planning.model.label_index import LabelIndex
from moksu.planning.snapshot import Snapshot

_ON_EVERY_NODE = (CPU, MEMORY, PODS, EPHEMERAL_STORAGE)
_BEYOND_ANY_MACHINE = {CPU: 4096_000, MEMORY: 2**46, EPHEMERAL_STORAGE: 2**50}


def _tolerating(effect: str, *conditions: str) -> tuple[Toleration, ...]:
    return tuple(
        Toleration(key=f"node.kubernetes.io/{name}", operator="Exists", effect=effect) for name in conditions
    )


# The DaemonSet controller gives these to every pod that it makes.
_TOLERATIONS = _tolerating(NO_EXECUTE, "not-ready", "unreachable") + _tolerating(
    NO_SCHEDULE, "disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"
)
_HOST_NETWORK_TOLERATIONS = _tolerating(NO_SCHEDULE, "network-unavailable")


@dataclass(frozen=True)
class Daemon:
    """A DaemonSet, as it takes room on nodes. Two are equal if their keys are."""

    key: str
    namespace: str = field(compare=False)
    labels: Mapping[str, str] = field(compare=False)
    spec: PodSpec = field(compare=False)
    requests: Resources = field(compare=False)
    ports: tuple[HostPort, ...] = field(compare=False)

    def targets(self, labelled: LabelIndex) -> Bits:
        return selected(labelled, self.spec) & tolerated(labelled, self.spec.tolerations)

    def can_start(self, allocatable: Resources) -> bool:
        """A DaemonSet pod that lacks a device which it asks for stays Pending, and takes no room."""
        return all(name in _ON_EVERY_NODE or allocatable.get(name) for name in self.requests)


def daemons_of(snapshot: Snapshot, newest_pods: Mapping[str, Pod]) -> tuple[Daemon, ...]:
    """A live pod shows what webhooks add to the template, and the template what a rollout will bring."""
    daemons = []
    for key, daemon_set in sorted(snapshot.daemon_sets.items()):
        if daemon_set.deleting:
            continue
        template = daemon_set.spec.template
        spec = admit(template.spec, daemon_set.namespace, snapshot)
        given = _TOLERATIONS + (_HOST_NETWORK_TOLERATIONS if spec.host_network else ())
        spec = replace(spec, tolerations=spec.tolerations + given)
        requests = (
            largest((spec.requests, newest_pods[key].requests)) if key in newest_pods else spec.requests
        )
        if any(requests.get(name, 0) > most for name, most in _BEYOND_ANY_MACHINE.items()):
            continue  # its pods can never run, and saving room for them would stop every launch
        daemons.append(
            Daemon(key, daemon_set.namespace, template.metadata.labels, spec, requests, host_ports(spec))
        )
    return tuple(daemons)
