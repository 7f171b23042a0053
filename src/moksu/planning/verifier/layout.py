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
from moksu.planning.model.admission import admitted_spec
from moksu.planning.model.bits import lowest, members
from moksu.planning.model.label_index import UNNAMED
from moksu.planning.model.node_labels import with_aliases
from moksu.planning.plan import Plan


@dataclass(frozen=True)
class Fault:
    message: str
    new_node: int | None = None
    """The position in the plan of the node at fault, if it is a new one."""


@dataclass(frozen=True, eq=False)
class Site:
    """What a node looks like. New nodes of one kind share it."""

    name: str
    labels: Mapping[str, str]
    taints: tuple[Taint, ...]
    choice: Choice | None = None
    """Set for a node that has not launched."""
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
class Group:
    """Planned pods that share a spec and labels, counted by node."""

    sample: Pod
    spec: PodSpec
    namespace: str
    labels: Mapping[str, str]
    on: Counter[int] = field(default_factory=Counter)


class Layout:
    """Nodes are numbered as in the fleet, and new ones follow on."""

    def __init__(self, scope: Scope, plan: Plan) -> None:
        self.scope = scope
        self.plan = plan
        self.sites: dict[int, Site] = {}
        self.pods: dict[int, tuple[Pod, ...]] = {}
        self.groups_on: dict[int, Counter[Group]] = {}
        self._groups: dict[tuple[str, int, int], Group] = {}
        self._kinds: dict[object, Site] = {}
        self._daemons: dict[Site, list[Daemon]] = {}
        fleet = scope.fleet
        for name, pods in (*plan.on_nodes.items(), *plan.on_claims.items()):
            self._add(fleet.index_of[name], pods)
        for number, node in enumerate(plan.new_nodes, fleet.size):
            self.sites[number] = self._unlaunched(node.pool, node.choice, node.labels)
            self._add(number, node.pods)

    @property
    def groups(self) -> Iterable[Group]:
        return self._groups.values()

    def numbers(self) -> list[int]:
        first = self.scope.fleet.size
        return [*members(self.scope.present), *range(first, first + len(self.plan.new_nodes))]

    def site(self, number: int) -> Site:
        if number not in self.sites:
            scope = self.scope
            host = scope.fleet.hosts[number]
            if options := scope.options.get(number):
                row = scope.offerings.rows[lowest(options)]
                self.sites[number] = self._unlaunched(row.pool.name, row.choice, row.custom)
            else:
                name = host.name if host.node else UNNAMED
                labels = host.labels if keys.HOSTNAME in host.labels else {**host.labels, keys.HOSTNAME: name}
                self.sites[number] = Site(name, labels, host.taints)
        return self.sites[number]

    def coming_daemons(self, number: int) -> list[Daemon]:
        site, fleet = self.site(number), self.scope.fleet
        if site not in self._daemons:
            allocatable = (
                site.choice.instance_type.allocatable if site.choice else fleet.hosts[number].allocatable
            )
            landed = {} if site.choice else fleet.hosts[number].load.daemons
            self._daemons[site] = [
                each
                for each in fleet.daemons
                if each.key not in landed and each.can_start(allocatable) and site.suits(each.spec)
            ]
        return self._daemons[site]

    def fault(self, number: int, message: str) -> Fault:
        position = number - self.scope.fleet.size
        if position < 0:
            return Fault(f"{self.scope.fleet.hosts[number].name}: {message}")
        node = self.plan.new_nodes[position]
        return Fault(f"a new {node.choice.instance_type.name} in {node.pool}: {message}", position)

    def _unlaunched(self, pool_name: str, choice: Choice, custom: Mapping[str, str]) -> Site:
        key = (pool_name, choice.instance_type, id(choice.offering), *custom.items())
        if key not in self._kinds:
            pool = self.scope.offerings.pools[pool_name]
            labels = with_aliases({**choice.labels, **pool.labels, **custom, keys.HOSTNAME: UNNAMED})
            self._kinds[key] = Site(UNNAMED, labels, pool.taints, choice, pool_name)
        return self._kinds[key]

    def _add(self, number: int, pods: tuple[Pod, ...]) -> None:
        self.pods[number] = pods
        here = self.groups_on[number] = Counter()
        for pod in pods:
            meta = pod.metadata
            key = (meta.namespace, id(pod.spec), id(meta.labels))
            if key not in self._groups:
                self._groups[key] = Group(
                    pod, admitted_spec(pod, self.scope.snapshot), meta.namespace, meta.labels
                )
            here[self._groups[key]] += 1
        for group, count in here.items():
            group.on[number] = count
