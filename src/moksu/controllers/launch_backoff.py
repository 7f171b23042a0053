"""Slows buying for pods whose nodes join the cluster and then do not take them.

Something that moksu cannot foresee, such as a controller that taints every new node, would otherwise have
one pod buy nodes without end. Pods count by class, so a recreated pod inherits its twin's record.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from moksu.api import labels
from moksu.api.core import PREFER_NO_SCHEDULE, Node, tolerates
from moksu.api.pod import Pod
from moksu.api.quantity import total
from moksu.api.timestamps import format_timestamp
from moksu.controllers.context import Context
from moksu.planning.model.buffers import is_virtual
from moksu.planning.model.planned_pods import class_key
from moksu.planning.plan import NewNode, Plan
from moksu.planning.snapshot import Snapshot

# One miss can be bad luck, so it costs nothing.
_WAITS = (0.0, 10.0, 40.0, 160.0, 640.0, 1200.0)
# A class that has needed no node for this long has been served.
_FORGET_SECONDS = 60.0
# A node that met the need for this long was of use, whatever has become of it since.
_SERVED_SECONDS = 600.0
# A controller that makes a pod for each node does so within this time.
_BROUGHT_ABOUT_SECONDS = 10.0
_PASSING_TAINTS = (labels.DISRUPTED_TAINT, "node.kubernetes.io/unschedulable", "moksu.sh/")


@dataclass
class _Record:
    needed_at: float
    claims: set[str] = field(default_factory=set)
    """Bought for the class, and not judged yet."""
    pools: set[str] = field(default_factory=set)
    misses: int = 0
    until: float = 0.0
    message: str = ""


class LaunchBackoff:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._records: dict[str, _Record] = {}
        self._nodes: dict[str, Node | None] = {}
        """By the name of each claim to be judged, its Node as last seen."""
        context.cache.nodes.listen(self._node_changed)

    def without_waiting_pods(self, snapshot: Snapshot) -> Snapshot:
        """So that they take no share of a limit, and make no other pod's node larger."""
        self._forget_served()
        if not any(map(self._waits, self._records)):
            return snapshot
        waiting = {pod.key: pod for pod in snapshot.unbound_pods if self._waits(class_key(pod))}
        self._hold_back(waiting.values())
        others = tuple(pod for pod in snapshot.unbound_pods if pod.key not in waiting)
        return replace(snapshot, pods_by_node={**snapshot.pods_by_node, "": others})

    def allowed(self, plan: Plan) -> list[NewNode]:
        """The plan's new nodes, less those that are only for pods that must wait."""
        buying = {class_key(pod): pod for node in plan.new_nodes for pod in node.pods}
        placed = (*plan.on_claims.values(), *plan.on_nodes.values()) if self._records else ()
        coming = {class_key(pod) for pods in placed for pod in pods}
        for key in (buying.keys() | coming) & self._records.keys():
            self._records[key].needed_at = self._context.clock.now()
            if key in buying:
                self._judge(self._records[key], buying[key], plan)
        allowed = []
        for node in plan.new_nodes:
            if node.pods and all(self._waits(class_key(pod)) for pod in node.pods):
                self._hold_back(node.pods)
            else:
                allowed.append(node)
        return allowed

    def bought(self, claim_name: str, node: NewNode) -> None:
        for key in set(map(class_key, node.pods)):
            record = self._records.setdefault(key, _Record(self._context.clock.now()))
            record.claims.add(claim_name)
            record.pools.add(node.pool)
            self._nodes[claim_name] = None

    def forget(self, pool_names: Sequence[str]) -> None:
        """An edit to a pool or its class may be the cure, so it is tried at once."""
        self._records = {
            key: record for key, record in self._records.items() if record.pools.isdisjoint(pool_names)
        }

    def _waits(self, key: str) -> bool:
        return key in self._records and self._context.clock.now() < self._records[key].until

    def _hold_back(self, pods: Iterable[Pod]) -> None:
        context = self._context
        for pod in pods:
            record = self._records[class_key(pod)]
            record.needed_at = context.clock.now()
            if context.cache.pods.get(pod.key):
                context.events.warning(pod, "LaunchBackOff", record.message, quiet_seconds=_WAITS[-1])

    def _judge(self, record: _Record, pod: Pod, plan: Plan) -> None:
        """The class needs another node. Were those that have joined for it since the last time of any use?"""
        joined = {name: node for name in sorted(record.claims) if (node := self._nodes.get(name))}
        since = self._context.clock.now() - _SERVED_SECONDS
        if any(node.created_at < since for node in joined.values()) or any(
            self._is_of_use(name, node, pod, plan) for name, node in joined.items()
        ):
            record.misses, record.until = 0, 0.0
        elif joined:
            record.until = self._context.clock.now() + _WAITS[min(record.misses, len(_WAITS) - 1)]
            record.misses += 1
            node = next(iter(joined.values()))
            record.message = (
                f"Nodes launched for this pod have joined and not taken it {record.misses} times: "
                f"{node.name} {self._cause(node, pod)}. The next is launched at {format_timestamp(record.until)}"
            )
        claims = self._context.cache.claims
        record.claims = {name for name in record.claims if name not in joined and claims.get(name)}

    def _is_of_use(self, claim_name: str, node: Node, pod: Pod, plan: Plan) -> bool:
        """Other pods that were waiting may have taken the room, and a buffer's room is there for later ones.

        A pod that the node itself brought about is no use.
        """
        key = class_key(pod)
        expected = (*plan.on_nodes.get(node.name, ()), *plan.on_claims.get(claim_name, ()))
        present = [
            other
            for other in self._context.cache.pods_by_node.get(node.name)
            if other.active and other.movable
        ]
        if any(class_key(other) == key for other in (*expected, *present)):
            return True
        ages = [other.created_at - node.created_at for other in present]
        return any(age < 0 or (is_virtual(pod) and age > _BROUGHT_ABOUT_SECONDS) for age in ages)

    def _cause(self, node: Node, pod: Pod) -> str:
        spec, cache = pod.spec, self._context.cache
        for taint in node.spec.taints:
            binding = taint.effect != PREFER_NO_SCHEDULE and not taint.key.startswith(_PASSING_TAINTS)
            if binding and not tolerates(spec.tolerations, taint):
                return f"has the taint {taint}, which the pod does not tolerate"
        for key, value in spec.node_selector.items():
            if node.labels.get(key) != value:
                return f"lacks the label {key}={value}"
        required = spec.affinity.node_affinity.required
        if required and not required.matches(node.labels, node.name):
            return "has labels that the pod's node affinity rules out"
        needed = total(other.requests for other in (pod, *cache.pods_by_node.get(node.name)))
        if short := [name for name in pod.requests if needed[name] > node.allocatable.get(name, 0)]:
            return f"has less {short[0]} free than its instance type promised"
        if node.deleting or cache.nodes.get(node.name) is None:
            return "was deleted"
        return (
            "is cordoned"
            if node.spec.unschedulable
            else "lacks a volume for the pod, or breaks its spread or affinity"
        )

    def _forget_served(self) -> None:
        since = self._context.clock.now() - _FORGET_SECONDS
        self._records = {key: record for key, record in self._records.items() if record.needed_at > since}
        self._nodes = {name: self._nodes[name] for record in self._records.values() for name in record.claims}

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and (claim := self._context.cache.claim_of(new)) and claim.name in self._nodes:
            self._nodes[claim.name] = new
