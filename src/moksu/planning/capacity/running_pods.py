"""Finding the running pods that a rule selects, and their nodes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from moksu.planning.capacity.existing_node import ExistingNode
from moksu.planning.model.pod_index import PodIndex, PodQuery

# Indexing every pod costs about as much as this many passes over the nodes.
_SCANS = 32
_MOST_NODES_SHARE = 0.1


@dataclass(slots=True)
class RunningPods:
    """Running pods with the same labels, as the index of each one's node."""

    namespace: str
    labels: Mapping[str, str]
    active: list[int] = field(default_factory=list)
    terminating: list[int] = field(default_factory=list)


class RunningPodIndex:
    """A plan for a few workloads in a large cluster looks only at the nodes that have their labels."""

    def __init__(self, nodes: Sequence[ExistingNode]) -> None:
        self._nodes = nodes
        self._scans_left = _SCANS
        self._selected: dict[PodQuery, list[RunningPods]] = {}

    def select(self, query: PodQuery) -> list[RunningPods]:
        if query not in self._selected:
            self._selected[query] = self._scan(query)
        return self._selected[query]

    def _scan(self, query: PodQuery) -> list[RunningPods]:
        wanted = [requirement.values for requirement in query.requirements if requirement.operator == "In"]
        if not wanted or self._scans_left <= 0:
            return self._everyone.select(query)
        self._scans_left -= 1
        nodes = list(enumerate(self._nodes))
        for values in wanted:
            nodes = [entry for entry in nodes if not entry[1].usage.label_values.isdisjoint(values)]
        if len(nodes) > _MOST_NODES_SHARE * len(self._nodes):
            return self._everyone.select(query)
        return [group for group in _grouped(nodes) if query.matches(group)]

    @cached_property
    def _everyone(self) -> PodIndex[RunningPods]:
        self._scans_left = 0
        return PodIndex(_grouped(enumerate(self._nodes)))


def _grouped(nodes: Iterable[tuple[int, ExistingNode]]) -> Iterable[RunningPods]:
    groups: dict[tuple[str, int], RunningPods] = {}
    for index, existing in nodes:
        for pod in existing.usage.pods:
            meta = pod.metadata
            group = groups.get((meta.namespace, id(meta.labels)))
            if group is None:
                group = groups[meta.namespace, id(meta.labels)] = RunningPods(meta.namespace, meta.labels)
            (group.active if meta.deletion_timestamp is None else group.terminating).append(index)
    return groups.values()
