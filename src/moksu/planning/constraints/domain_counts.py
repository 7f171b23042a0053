"""Counts of pods by topology domain, and the shape of a rule that reads them.

A pod on a node that is only planned can be counted once the node's domain is certain. So placing a
counted pod narrows the node to one `cell`: the rows that the tally cannot tell apart.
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


class Tally:
    def __init__(self, scope: Scope, key: str, rows: Bits | None = None, hosts: Bits | None = None) -> None:
        """Only pods on `rows` and `hosts` count; by default, all do."""
        self.scope = scope
        self.key = key
        self.on_host = key == HOSTNAME
        self.rows = scope.offerings.all if rows is None else rows
        self.hosts = scope.present if hosts is None else scope.present & hosts
        self.counts: dict[Domain, int] = {}
        """Never holds a zero."""
        self.version = 0
        """Changes with `counts`."""
        self.members: dict[PodClass, None] = {}
        """The classes whose pods count, in a fixed order."""
        self.readers: dict[PodClass, None] = {}
        """The classes that have a rule on these counts."""

    def count_running(self, host_indexes: Iterable[list[int]]) -> None:
        """Takes one host index for each running pod."""
        counted = None
        for indexes in host_indexes:
            if counted is None:
                counted = to_array(self.hosts, self.scope.fleet.size)
            for index in indexes:
                if counted[index]:
                    self.add(self.domain_of_host(index), 1)

    def add(self, domain: Domain, count: int) -> None:
        if domain is not None:
            self.version += 1
            if after := self.counts.get(domain, 0) + count:
                self.counts[domain] = after
            else:
                del self.counts[domain]

    def domain_of_host(self, index: int) -> Domain:
        return index if self.on_host else self.scope.fleet.column(self.key)[index]

    def domain_of_row(self, row: int) -> str | None:
        return self.scope.offerings.column(self.key)[row]

    def cell(self, row: int) -> Bits:
        offerings = self.scope.offerings
        alike = self.rows if self.rows >> row & 1 else offerings.all & ~self.rows
        return alike if self.on_host else alike & offerings.having(self.key, self.domain_of_row(row))

    def occupied_hosts(self) -> list[int]:
        """On the hostname key, these are the numbers of the nodes that have a counted pod."""
        return [number for number in self.counts if isinstance(number, int)]

    def is_private_to(self, pod_class: PodClass) -> bool:
        return all(each is pod_class for each in (*self.members, *self.readers))


class Rule(ABC):
    """One class's rule about where other pods are."""

    name: str
    depends_on_order = False
    """Whether placing the counted pods first can open a domain for the class."""
    gathers = False
    """Whether the class must join the counted pods, rather than keep its distance."""
    max_skew: int | None = None
    """How far one domain may run ahead of the emptiest, where the rule evens domains out."""

    def __init__(self, tally: Tally, pod_class: PodClass) -> None:
        self.tally = tally
        self.counts_itself = pod_class in tally.members
        tally.readers[pod_class] = None

    @abstractmethod
    def allowance(self, domain: Domain) -> int:
        """How many pods of the class could go to this domain now, one after another."""

    @abstractmethod
    def slack(self, domain: Domain, planned: int) -> tuple[int, int]:
        """The fewest and most pods that could stand in a domain for the `planned` ones on its new nodes.

        Asked of a finished schedule, and only where no other class has a part in the tally.
        """

    @property
    def max_per_node(self) -> int | None:
        """A rule on the hostname may amount to a cap on the counted pods of a node. Zero keeps the class apart."""
        return None

    @abstractmethod
    def describe(self) -> str:
        """What the rule asks for, to follow "its"."""
