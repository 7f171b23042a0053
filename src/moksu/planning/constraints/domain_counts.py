"""Counts of pods by topology domain, and the shape of a rule that reads them.

A pod on a new node can be counted once the node's domain is certain. So placing a counted pod narrows the node
to one `cell`: the offerings that the counts cannot tell apart.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from moksu.api.labels import HOSTNAME
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.model.bits import Bits, to_array

UNLIMITED = 1 << 40

Domain = str | int | None
"""A label's value, or None for a node without the label. On the hostname key, the node's number in the pass."""


class DomainCounts:
    def __init__(
        self, scope: Scope, key: str, offerings: Bits | None = None, nodes: Bits | None = None
    ) -> None:
        """Only pods on `offerings` and `nodes` count; by default, all do."""
        self.scope = scope
        self.key = key
        self.on_node = key == HOSTNAME
        self.offerings = scope.table.all if offerings is None else offerings
        self.nodes = scope.present if nodes is None else scope.present & nodes
        self.by_domain: dict[Domain, int] = {}
        """A domain without pods has no entry."""
        self.version = 0
        """The version rises whenever a count changes."""
        self.members: dict[PodClass, None] = {}
        """The classes whose pods count, in a fixed order."""
        self.readers: dict[PodClass, None] = {}
        """The classes that have a rule on these counts."""

    def count_running(self, node_indexes: Iterable[list[int]]) -> None:
        """Takes one node index for each running pod."""
        counted = None
        for indexes in node_indexes:
            if counted is None:
                counted = to_array(self.nodes, self.scope.cluster.size)
            for index in indexes:
                if counted[index]:
                    self.add(self.domain_of_node(index), 1)

    def add(self, domain: Domain, count: int) -> None:
        if domain is not None:
            self.version += 1
            if after := self.by_domain.get(domain, 0) + count:
                self.by_domain[domain] = after
            else:
                del self.by_domain[domain]

    def domain_of_node(self, index: int) -> Domain:
        return index if self.on_node else self.scope.cluster.column(self.key)[index]

    def domain_of_offering(self, offering: int) -> str | None:
        return self.scope.table.column(self.key)[offering]

    def cell(self, offering: int) -> Bits:
        table = self.scope.table
        alike = self.offerings if self.offerings >> offering & 1 else table.all & ~self.offerings
        return alike if self.on_node else alike & table.having(self.key, self.domain_of_offering(offering))

    def occupied_nodes(self) -> list[int]:
        """On the hostname key, these are the numbers of the nodes that have a counted pod."""
        return [number for number in self.by_domain if isinstance(number, int)]

    def is_private_to(self, pod_class: PodClass) -> bool:
        return all(member is pod_class for member in (*self.members, *self.readers))


class TopologyRule(ABC):
    """One class's rule about where other pods are."""

    name: str
    depends_on_order = False
    """Whether placing the counted pods first can open a domain for the class."""
    gathers = False
    """Whether the class must join the counted pods, rather than keep its distance."""
    max_skew: int | None = None
    """How far one domain may run ahead of the emptiest, where the rule evens domains out."""

    def __init__(self, counts: DomainCounts, pod_class: PodClass) -> None:
        self.counts = counts
        self.counts_itself = pod_class in counts.members
        counts.readers[pod_class] = None

    @abstractmethod
    def allowance(self, domain: Domain) -> int:
        """How many pods of the class could go to this domain now, one after another."""

    @abstractmethod
    def slack(self, domain: Domain, planned: int) -> tuple[int, int]:
        """Returns the fewest and most pods that could stand in a domain for the `planned` ones on its new nodes.

        Ask it of a finished schedule, and only where no other class has a part in the counts.
        """

    @property
    def max_per_node(self) -> int | None:
        """A rule on the hostname may amount to a cap on the counted pods of a node. Zero keeps the class apart."""
        return None

    @abstractmethod
    def describe(self) -> str:
        """What the rule asks for, to follow "its"."""
