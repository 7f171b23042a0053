"""The scheduler's picture of the cluster: what each node holds, and where each kind of pod runs."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from moksu.api.core import Node
from moksu.api.pod import Pod
from moksu.api.podspec import Container, PodAffinityTerm
from moksu.api.quantity import CPU, MEMORY, Resources
from moksu.api.requirements import LabelSelector
from moksu.api.resources import NAMESPACES, NODES, PODS
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.storage import Record

Likeness = tuple[str, tuple[tuple[str, str], ...], str]

_ASSUMED_REQUESTS = {CPU: 100, MEMORY: 200 * 2**20}


def likeness(pod: Pod) -> Likeness:
    """Equal for pods that the scheduler cannot tell apart."""
    return pod.namespace, tuple(pod.labels.items()), pod.spec.digest


@dataclass
class Host:
    node: Node
    allocatable: Resources
    used: Counter[str]
    ports: Counter[tuple[str, int]]
    assumed: Counter[str] = field(default_factory=Counter)
    """What scoring adds to `used` for containers that request nothing."""


@dataclass
class _Twins:
    example: Pod
    by_node: Counter[str] = field(default_factory=Counter)


def assumed_requests(pod: Pod) -> Resources:
    return {
        name: amount
        for name, default in _ASSUMED_REQUESTS.items()
        if (amount := default * sum(_leaves_out(container, name) for container in pod.spec.containers))
    }


def _leaves_out(container: Container, name: str) -> bool:
    return name not in container.resources.requests and name not in container.resources.limits


def footprint(record: Record[Pod] | None) -> tuple[object, ...]:
    """All of a pod that can decide where another may go."""
    if record is None or not record.view.node_name or record.view.terminal:
        return ()
    pod = record.view
    return pod.node_name, pod.labels, pod.deleting, pod.spec.digest


def host_ports(pod: Pod) -> list[tuple[str, int]]:
    return [
        (port.protocol, number)
        for container in pod.spec.containers
        for port in container.ports
        if (number := port.host_port or (port.container_port if pod.spec.host_network else 0))
    ]


class Occupancy:
    def __init__(self, server: ApiServer) -> None:
        self.hosts: dict[str, Host] = {}
        self._namespaces = server.table(NAMESPACES)
        self._pods = server.table(PODS)
        self._twins: dict[tuple[Likeness, bool], _Twins] = {}
        self._repellers: dict[tuple[Likeness, bool], _Twins] = {}
        server.table(NODES).listen(self._node_changed)
        self._pods.listen(self._pod_changed)

    def count_by_node(self, matches: Callable[[Pod], bool]) -> Counter[str]:
        counts: Counter[str] = Counter()
        for twins in self._twins.values():
            if matches(twins.example):
                counts.update(twins.by_node)
        return counts

    def count_by_domain(self, owner: Pod, term: PodAffinityTerm) -> Counter[str]:
        counts: Counter[str] = Counter()
        for name, count in self.count_by_node(lambda other: self.term_matches(owner, term, other)).items():
            if (domain := self.domain(name, term.topology_key)) is not None:
                counts[domain] += count
        return counts

    def domains_barred_to(self, pod: Pod) -> Iterator[tuple[str, str]]:
        """The labels of the places where another pod's anti-affinity keeps this one out."""
        for twins in self._repellers.values():
            for term in twins.example.spec.affinity.pod_anti_affinity.required:
                if self.term_matches(twins.example, term, pod):
                    domains = (self.domain(name, term.topology_key) for name in twins.by_node)
                    yield from ((term.topology_key, domain) for domain in domains if domain is not None)

    def domain(self, node_name: str, key: str) -> str | None:
        host = self.hosts.get(node_name)
        return host.node.labels.get(key) if host else None

    def term_matches(self, owner: Pod, term: PodAffinityTerm, other: Pod) -> bool:
        if not selects_pod(term.label_selector, term.match_label_keys, owner, other):
            return False
        if any(
            key in owner.labels and other.labels.get(key) == owner.labels[key]
            for key in term.mismatch_label_keys
        ):
            return False
        if term.namespace_selector is None:
            return other.namespace in (term.namespaces or (owner.namespace,))
        namespace = self._namespaces.records[other.namespace].view
        return other.namespace in term.namespaces or term.namespace_selector.matches(namespace.labels)

    def _node_changed(self, old: Record[Node] | None, new: Record[Node] | None) -> None:
        if new is None:
            self.hosts.pop(old.key if old else "")
        elif host := self.hosts.get(new.key):
            host.node, host.allocatable = new.view, new.view.allocatable
        else:
            host = self.hosts[new.key] = Host(new.view, new.view.allocatable, Counter(), Counter())
            for pod in self._pods:
                if pod.view.node_name == new.key and not pod.view.terminal:
                    _occupy(host, pod.view, 1)

    def _pod_changed(self, old: Record[Pod] | None, new: Record[Pod] | None) -> None:
        if footprint(old) == footprint(new):
            return
        for record, change in ((old, -1), (new, 1)):
            if record is not None and record.spec.get("nodeName") and not record.view.terminal:
                self._count(record.view, change)

    def _count(self, pod: Pod, change: int) -> None:
        if host := self.hosts.get(pod.node_name):
            _occupy(host, pod, change)
        # Each DaemonSet pod has a spec of its own, which matters to others only if it repels them.
        repels = bool(pod.spec.affinity.pod_anti_affinity.required)
        namespace, labels, digest = likeness(pod)
        key = (namespace, labels, digest if repels else ""), pod.deleting
        twins = self._twins.get(key) or self._twins.setdefault(key, _Twins(pod))
        if repels:
            self._repellers[key] = twins
        twins.by_node[pod.node_name] += change
        if not twins.by_node[pod.node_name]:
            del twins.by_node[pod.node_name]
        if not twins.by_node:
            del self._twins[key]
            self._repellers.pop(key, None)


def _occupy(host: Host, pod: Pod, change: int) -> None:
    for name, amount in pod.requests.items():
        host.used[name] += change * amount
    for name, amount in assumed_requests(pod).items():
        host.assumed[name] += change * amount
    for port in host_ports(pod):
        host.ports[port] += change


def selects_pod(selector: LabelSelector | None, same_keys: tuple[str, ...], owner: Pod, other: Pod) -> bool:
    return (
        selector is not None
        and selector.matches(other.labels)
        and all(other.labels.get(key) == owner.labels[key] for key in same_keys if key in owner.labels)
    )
