"""Places where a pod could run, indexed by label: the base of both offerings and existing nodes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

from moksu.api.core import Taint
from moksu.api.requirements import Requirement
from moksu.planning.caches import Memo
from moksu.planning.model.bits import Bits, union

NAME_FIELD = "metadata.name"
"""A node's name is read like a label, for `matchFields`."""
UNNAMED = "(new node)"
"""The name of a node that does not exist yet. No selector can hold it."""


class LabelIndex(ABC):
    def __init__(self, size: int) -> None:
        self.size = size
        self.all: Bits = (1 << size) - 1
        self.masks: Memo[Bits] = Memo(8192)
        self._columns: dict[str, Sequence[str | None]] = {}
        self._domains: dict[str, dict[str | None, Bits]] = {}

    @abstractmethod
    def _read_label(self, key: str) -> Sequence[str | None]: ...

    @abstractmethod
    def _read_taints(self) -> Iterable[tuple[tuple[Taint, ...], Bits]]: ...

    @cached_property
    def taint_groups(self) -> list[tuple[tuple[Taint, ...], Bits]]:
        return list(self._read_taints())

    def column(self, key: str) -> Sequence[str | None]:
        """Lists each member's value of a label, or None where it has none."""
        if key not in self._columns:
            self._columns[key] = self._read_label(key)
        return self._columns[key]

    def domains(self, key: str) -> dict[str | None, Bits]:
        """Maps each value of a label to the members that have it."""
        if key not in self._domains:
            column = self.column(key)
            values = dict.fromkeys(column)
            self._domains[key] = dict.fromkeys(values, self.all) if len(values) == 1 else _by_value(column)
        return self._domains[key]

    def having(self, key: str, value: str | None) -> Bits:
        return self.domains(key).get(value, 0)

    def matching(self, requirements: Iterable[Requirement]) -> Bits:
        result = self.all
        for requirement in requirements:
            result &= self._admitted(requirement)
        return result

    def _admitted(self, requirement: Requirement) -> Bits:
        def compute() -> Bits:
            domains = self.domains(requirement.key)
            if requirement.operator == "In":
                return union(domains.get(value, 0) for value in requirement.values)
            return union(labelled for value, labelled in domains.items() if requirement.admits(value))

        return self.masks.get(requirement, compute)


def _by_value(column: Sequence[str | None]) -> dict[str | None, Bits]:
    found: dict[str | None, Bits] = {}
    for index, value in enumerate(column):
        found[value] = found.get(value, 0) | 1 << index
    return found
