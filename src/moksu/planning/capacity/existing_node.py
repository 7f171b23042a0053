"""One existing or coming node, as the planner sees it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from moksu.api import labels as keys
from moksu.api.core import NO_SCHEDULE, UNREGISTERED, Node, Taint
from moksu.api.nodeclaim import INITIALIZED, LAUNCHED, NodeClaim
from moksu.api.pod import Pod, WorkloadId
from moksu.api.podspec import PodSpec
from moksu.api.quantity import Resources
from moksu.planning.model.host_ports import HostPort, host_ports
from moksu.planning.model.node_labels import with_aliases
from moksu.planning.model.planned_pods import is_held
from moksu.planning.snapshot import Snapshot

_CORDON = Taint(key=keys.UNSCHEDULABLE_TAINT, effect=NO_SCHEDULE)
_LAUNCH_SECONDS = 60
_BOOT_SECONDS = 600


class NodeState(Enum):
    OPEN = auto()
    """kube-scheduler can place pods on it now."""
    COMING = auto()
    """The node is launching, booting or held, and its pods are still to be bound."""
    CLOSED = auto()
    """The node is not ready. It takes no pods, but those on it still count."""
    LEAVING = auto()


@dataclass(frozen=True, slots=True)
class NodeUsage:
    """What the pods on a node take from it, with those that kube-scheduler has promised room there."""

    pods: tuple[Pod, ...] = ()
    requests: Resources = field(default_factory=dict)
    ports: tuple[HostPort, ...] = ()
    daemons: Mapping[str, Pod] = field(default_factory=dict)
    """The DaemonSet pods, by the key of their DaemonSet."""
    anti_affinity_owners: tuple[Pod, ...] = ()
    """The pods that have a required anti-affinity."""
    with_volumes: tuple[Pod, ...] = ()
    label_values: frozenset[str] = frozenset()
    workloads: tuple[WorkloadId, ...] = ()
    """One for each pod that is not terminating."""


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class ExistingNode:
    name: str
    """The node's name, or its claim's until it has a node."""
    node: Node | None
    claim: NodeClaim | None
    state: NodeState
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    """The taints that remain once the node has started and any hold has ended."""
    allocatable: Resources
    """A claim that has not launched has none."""
    usage: NodeUsage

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


_Workloads = dict[tuple[str, int, int], WorkloadId]
"""Replicas share their owners and labels, which spares working out each pod's workload."""


class NodeReader:
    """Reads a snapshot's nodes, reusing those of the last snapshot whose objects did not change."""

    def __init__(self) -> None:
        self._last: dict[str, ExistingNode] = {}

    def read(self, snapshot: Snapshot) -> list[ExistingNode]:
        last, nodes = self._last, []
        ports_by_spec: dict[int, tuple[HostPort, ...]] = {}
        workloads: _Workloads = {}
        for name, node, claim in _pairs(snapshot):
            pods = snapshot.pods_by_node.get(name, ()) if node else ()
            if name in snapshot.promised_pods:
                pods += snapshot.promised_pods[name]
            existing = last.get(name)
            usage = (
                existing.usage
                if existing and existing.usage.pods is pods
                else _usage_of(pods, ports_by_spec, workloads)
            )
            if (
                existing is None
                or existing.node is not node
                or existing.claim is not claim
                or existing.usage is not usage
            ):
                existing = _node_of(name, node, claim, usage)
            nodes.append(existing)
        self._last = {existing.name: existing for existing in nodes}
        return nodes


def _pairs(snapshot: Snapshot) -> Iterator[tuple[str, Node | None, NodeClaim | None]]:
    for name, node in sorted(snapshot.nodes.items()):
        yield name, node, snapshot.claim_of(node)
    for name, claim in sorted(snapshot.claims.items()):
        if snapshot.node_of(claim) is None:
            yield name, None, claim


def _usage_of(
    pods: tuple[Pod, ...], ports_by_spec: dict[int, tuple[HostPort, ...]], workloads: _Workloads
) -> NodeUsage:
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
    anti_affinity_owners = tuple(pod for pod in pods if pod.spec.affinity.pod_anti_affinity.required)
    with_volumes = tuple(pod for pod in pods if pod.spec.volumes)
    label_values = frozenset([value for pod in pods for value in pod.metadata.labels.values()])
    return NodeUsage(
        pods,
        requests,
        ports,
        daemons,
        anti_affinity_owners,
        with_volumes,
        label_values,
        tuple(_workloads_of(pods, workloads)),
    )


def _workloads_of(pods: tuple[Pod, ...], known: _Workloads) -> Iterator[WorkloadId]:
    for pod in pods:
        meta = pod.metadata
        if meta.deletion_timestamp is None:
            key = (meta.namespace, id(meta.owner_references or pod), id(meta.labels))
            yield known.get(key) or known.setdefault(key, pod.workload_id)


def _node_of(name: str, node: Node | None, claim: NodeClaim | None, usage: NodeUsage) -> ExistingNode:
    leaving = any(obj.deleting for obj in (node, claim) if obj)
    if claim is not None and not _initialised(node, claim):
        # A node that joined and then vanished is not coming back.
        leaving = leaving or (node is None and claim.is_true(INITIALIZED))
        return _booting(name, node, claim, NodeState.LEAVING if leaving else NodeState.COMING, usage)
    assert node is not None
    held = is_held(node)
    taints = tuple(taint for taint in node.spec.taints if not taint.same_as(_CORDON))
    if node.spec.unschedulable and not held:
        taints += (_CORDON,)
    # A hand-written Node has no conditions, and is taken to be ready.
    broken = node.condition("Ready") is not None and not node.ready
    if leaving:
        state = NodeState.LEAVING
    elif broken:
        state = NodeState.CLOSED
    else:
        state = NodeState.COMING if held and claim else NodeState.OPEN
    allocatable = node.allocatable or node.capacity
    return ExistingNode(name, node, claim, state, node.labels, taints, allocatable, usage)


def _initialised(node: Node | None, claim: NodeClaim) -> bool:
    """Nodes and claims have a watch each, so a Node may still look new beside its initialised claim."""
    if node is None or node.labels.get(keys.INITIALIZED) == "true":
        return node is not None
    return claim.is_true(INITIALIZED) and not (node.has_taint(UNREGISTERED) or keys.REGISTERED in node.labels)


def _booting(
    name: str, node: Node | None, claim: NodeClaim, state: NodeState, usage: NodeUsage
) -> ExistingNode:
    """What the node will be once it is up: the claim fills in whatever the node does not show yet."""
    decided = {
        requirement.key: requirement.values[0]
        for requirement in claim.spec.requirements
        if requirement.operator == "In" and len(requirement.values) == 1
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
    return ExistingNode(name, node, claim, state, labels, taints, claim.allocatable | reported, usage)
