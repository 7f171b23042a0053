"""The cluster as it would be after a plan: every node with its labels, and the planned pods on each."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from moksu.api import labels as keys
from moksu.api.core import Taint, untolerated
from moksu.api.pod import Pod
from moksu.api.podspec import PodSpec
from moksu.catalog.types import Choice
from moksu.planning.capacity.daemons import Daemon
from moksu.planning.capacity.scope import Scope
from moksu.planning.model.bits import lowest, members
from moksu.planning.model.label_index import UNNAMED
from moksu.planning.model.node_labels import with_aliases
from moksu.planning.model.planned_specs import planned_spec
from moksu.planning.model.successors import successor_key
from moksu.planning.plan import Plan


@dataclass(frozen=True)
class PlanFault:
    message: str
    new_node: int | None = None
    """The position in the plan of the node at fault, if it is a new one."""


@dataclass(frozen=True, eq=False)
class NodeView:
    """What a node looks like. New nodes of one kind share it."""

    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    choice: Choice | None = None
    """Only a node that has not launched has a choice."""
    pool: str = ""

    def label(self, key: str) -> str | None:
        return self.labels.get(key, self.labels.get(keys.ALIASES.get(key, key)))

    def is_selected_by(self, spec: PodSpec) -> bool:
        required = spec.affinity.node_affinity.required
        if required is not None and not required.matches(with_aliases(self.labels), self.name):
            return False
        return all(self.label(key) == value for key, value in spec.node_selector.items())

    def suits(self, spec: PodSpec) -> bool:
        return self.is_selected_by(spec) and not untolerated(self.taints, spec.tolerations)


@dataclass(eq=False)
class PlannedGroup:
    """Planned pods that share a spec and labels, counted by node."""

    sample: Pod
    spec: PodSpec
    namespace: str
    labels: Mapping[str, str]
    on: Counter[int] = field(default_factory=Counter)


class Layout:
    """Existing nodes keep their numbers, and new ones follow on."""

    def __init__(self, scope: Scope, plan: Plan) -> None:
        self.scope = scope
        self.plan = plan
        self.labelled: dict[int, NodeView] = {}
        self.pods: dict[int, tuple[Pod, ...]] = {}
        self.groups_on: dict[int, Counter[PlannedGroup]] = {}
        self._groups: dict[tuple[object, ...], PlannedGroup] = {}
        self._kinds: dict[object, NodeView] = {}
        self._daemons: dict[NodeView, list[Daemon]] = {}
        cluster = scope.cluster
        for name, pods in (*plan.on_nodes.items(), *plan.on_claims.items()):
            self._add(cluster.index_of[name], pods)
        for number, node in enumerate(plan.new_nodes, cluster.size):
            self.labelled[number] = self._unlaunched(node.pool, node.choice, node.labels)
            self._add(number, node.pods)

    @property
    def groups(self) -> Iterable[PlannedGroup]:
        return self._groups.values()

    def numbers(self) -> list[int]:
        first = self.scope.cluster.size
        return [*members(self.scope.present), *range(first, first + len(self.plan.new_nodes))]

    def view(self, number: int) -> NodeView:
        if number not in self.labelled:
            scope = self.scope
            existing = scope.cluster.nodes[number]
            if options := scope.options.get(number):
                offering = scope.table.offerings[lowest(options)]
                self.labelled[number] = self._unlaunched(offering.pool.name, offering.choice, offering.custom)
            else:
                name = existing.name if existing.node else UNNAMED
                labels = (
                    existing.labels
                    if keys.HOSTNAME in existing.labels
                    else {**existing.labels, keys.HOSTNAME: name}
                )
                self.labelled[number] = NodeView(name, labels, existing.taints)
        return self.labelled[number]

    def coming_daemons(self, number: int) -> list[Daemon]:
        view, cluster = self.view(number), self.scope.cluster
        if view not in self._daemons:
            allocatable = (
                view.choice.instance_type.allocatable if view.choice else cluster.nodes[number].allocatable
            )
            landed = {} if view.choice else cluster.nodes[number].usage.daemons
            self._daemons[view] = [
                daemon
                for daemon in cluster.daemons
                if daemon.key not in landed and daemon.can_start(allocatable) and view.suits(daemon.spec)
            ]
        return self._daemons[view]

    def fault(self, number: int, message: str) -> PlanFault:
        position = number - self.scope.cluster.size
        if position < 0:
            return PlanFault(f"{self.scope.cluster.nodes[number].name}: {message}")
        node = self.plan.new_nodes[position]
        return PlanFault(f"a new {node.choice.instance_type.name} in {node.pool}: {message}", position)

    def _unlaunched(self, pool_name: str, choice: Choice, custom: Mapping[str, str]) -> NodeView:
        key = (pool_name, choice.instance_type, id(choice.offering), *custom.items())
        if key not in self._kinds:
            pool = self.scope.table.pools[pool_name]
            labels = with_aliases({**choice.labels, **pool.labels, **custom, keys.HOSTNAME: UNNAMED})
            taints = pool.taints_with(choice.instance_type.taints)
            self._kinds[key] = NodeView(UNNAMED, labels, taints, choice, pool_name)
        return self._kinds[key]

    def _add(self, number: int, pods: tuple[Pod, ...]) -> None:
        self.pods[number] = pods
        here = self.groups_on[number] = Counter()
        for pod in pods:
            meta = pod.metadata
            key = (
                meta.namespace,
                id(pod.spec),
                id(meta.labels),
                id(meta.annotations),
                id(meta.owner_references),
                successor_key(pod),
            )
            if key not in self._groups:
                self._groups[key] = PlannedGroup(
                    pod,
                    planned_spec(pod, self.scope.snapshot, self.scope.settings),
                    meta.namespace,
                    meta.labels,
                )
            here[self._groups[key]] += 1
        for group, count in here.items():
            group.on[number] = count
