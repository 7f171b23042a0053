"""One existing or coming node, as the planner sees it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from moksu.api import labels as keys
from moksu.api.core import NO_SCHEDULE, UNREGISTERED, Node, Taint
from moksu.api.nodeclaim import INITIALIZED, LAUNCHED, NodeClaim
from moksu.api.pod import Pod
from moksu.api.podspec import PodSpec
from moksu.api.quantity import Resources
from moksu.planning.model.host_ports import HostPort, host_ports
from moksu.planning.model.node_labels import with_aliases
from moksu.planning.model.planned_pods import is_held
from moksu.planning.snapshot import Snapshot

_CORDON = Taint(key=keys.UNSCHEDULABLE_TAINT, effect=NO_SCHEDULE)
_LAUNCH_SECONDS = 60
_BOOT_SECONDS = 600


class State(Enum):
    OPEN = auto()
    """kube-scheduler can place pods on it now."""
    COMING = auto()
    """Launching, booting or held: its pods are still to be bound."""
    CLOSED = auto()
    """Not ready. It takes no pods, but those on it still count."""
    LEAVING = auto()


@dataclass(frozen=True, slots=True)
class Load:
    """What the pods on a node take from it."""

    pods: tuple[Pod, ...] = ()
    requests: Resources = field(default_factory=dict)
    ports: tuple[HostPort, ...] = ()
    daemons: Mapping[str, Pod] = field(default_factory=dict)
    """By the key of their DaemonSet."""
    repellers: tuple[Pod, ...] = ()
    """Those with a required anti-affinity."""
    with_volumes: tuple[Pod, ...] = ()
    label_values: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Host:
    name: str
    """The node's name, or its claim's until it has a node."""
    node: Node | None
    claim: NodeClaim | None
    state: State
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    """Those that will stay."""
    allocatable: Resources
    """Empty for a claim that has not launched."""
    load: Load

    @property
    def unlaunched(self) -> bool:
        return self.node is None and self.claim is not None and not self.claim.status.allocatable

    def is_stalled(self, now: float) -> bool:
        """Whether the launch has failed or is overdue, so that no further pod should wait for it."""
        claim = self.claim
        if claim is None or _initialised(self.node, claim):
            return False
        launched = claim.condition(LAUNCHED)
        if launched and launched.status != "True" and launched.reason not in ("", "AwaitingReconciliation"):
            return True
        return bool(claim.created_at) and now - claim.created_at > (
            _LAUNCH_SECONDS if self.unlaunched else _BOOT_SECONDS
        )


class HostReader:
    """Reads a snapshot's hosts, reusing those of the last snapshot whose objects did not change."""

    def __init__(self) -> None:
        self._last: dict[str, Host] = {}

    def read(self, snapshot: Snapshot) -> list[Host]:
        last, hosts = self._last, []
        ports_by_spec: dict[int, tuple[HostPort, ...]] = {}
        for name, node, claim in _pairs(snapshot):
            pods = snapshot.pods_by_node.get(name, ()) if node else ()
            host = last.get(name)
            load = host.load if host and host.load.pods is pods else _load_of(pods, ports_by_spec)
            if host is None or host.node is not node or host.claim is not claim or host.load is not load:
                host = _host_of(name, node, claim, load)
            hosts.append(host)
        self._last = {host.name: host for host in hosts}
        return hosts


def _pairs(snapshot: Snapshot) -> Iterator[tuple[str, Node | None, NodeClaim | None]]:
    for name, node in sorted(snapshot.nodes.items()):
        yield name, node, snapshot.claim_of(node)
    for name, claim in sorted(snapshot.claims.items()):
        if snapshot.node_of(claim) is None:
            yield name, None, claim


def _load_of(pods: tuple[Pod, ...], ports_by_spec: dict[int, tuple[HostPort, ...]]) -> Load:
    specs: dict[int, PodSpec] = {id(pod.spec): pod.spec for pod in pods}
    requests: Resources = {}
    ports: tuple[HostPort, ...] = ()
    for identity, count in Counter([id(pod.spec) for pod in pods]).items():
        spec = specs[identity]
        for name, amount in spec.requests.items():
            requests[name] = requests.get(name, 0) + amount * count
        if identity not in ports_by_spec:
            ports_by_spec[identity] = host_ports(spec)
        ports += ports_by_spec[identity]
    daemons = {
        f"{pod.namespace}/{owner.name}": pod
        for pod in pods
        for owner in pod.metadata.owner_references
        if owner.kind == "DaemonSet"
    }
    repellers = tuple(pod for pod in pods if pod.spec.affinity.pod_anti_affinity.required)
    with_volumes = tuple(pod for pod in pods if pod.spec.volumes)
    label_values = frozenset([value for pod in pods for value in pod.metadata.labels.values()])
    return Load(pods, requests, ports, daemons, repellers, with_volumes, label_values)


def _host_of(name: str, node: Node | None, claim: NodeClaim | None, load: Load) -> Host:
    leaving = any(each.deleting for each in (node, claim) if each)
    if claim is not None and not _initialised(node, claim):
        # A node that joined and then vanished is not coming back.
        leaving = leaving or (node is None and claim.is_true(INITIALIZED))
        return _booting(name, node, claim, State.LEAVING if leaving else State.COMING, load)
    assert node is not None
    held = is_held(node)
    taints = tuple(taint for taint in node.spec.taints if not taint.same_as(_CORDON))
    if node.spec.unschedulable and not held:
        taints += (_CORDON,)
    # A hand-written Node has no conditions, and is taken to be ready.
    broken = node.condition("Ready") is not None and not node.ready
    if leaving:
        state = State.LEAVING
    elif broken:
        state = State.CLOSED
    else:
        state = State.COMING if held and claim else State.OPEN
    allocatable = node.allocatable or node.capacity
    return Host(name, node, claim, state, node.labels, taints, allocatable, load)


def _initialised(node: Node | None, claim: NodeClaim) -> bool:
    """Nodes and claims have a watch each, so a Node may still look new beside its initialised claim."""
    if node is None or node.labels.get(keys.INITIALIZED) == "true":
        return node is not None
    return claim.is_true(INITIALIZED) and not (node.has_taint(UNREGISTERED) or keys.REGISTERED in node.labels)


def _booting(name: str, node: Node | None, claim: NodeClaim, state: State, load: Load) -> Host:
    """What the node will be once it is up: the claim fills in whatever the node does not show yet."""
    decided = {
        each.key: each.values[0]
        for each in claim.spec.requirements
        if each.operator == "In" and len(each.values) == 1
    }
    promised = {keys.REGISTERED: "true", keys.INITIALIZED: "true"}
    labels = with_aliases({**decided, **claim.labels, **(node.labels if node else {}), **promised})
    passing = (*(claim.spec.startup_taints or ()), _CORDON)
    lasting = [
        taint
        for taint in (node.spec.taints if node else ())
        if not taint.ephemeral and not any(map(taint.same_as, passing))
    ]
    if node is not None and node.spec.unschedulable and not is_held(node):
        lasting.append(_CORDON)
    taints = tuple(dict.fromkeys((*(claim.spec.taints or ()), *lasting)))
    reported = {resource: amount for resource, amount in (node.allocatable if node else {}).items() if amount}
    return Host(name, node, claim, state, labels, taints, claim.allocatable | reported, load)
