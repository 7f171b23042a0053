"""Finding the running pods that a rule selects, and their hosts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from moksu.planning.capacity.existing_node import Host
from moksu.planning.model.pod_index import PodIndex, PodQuery

# Indexing every pod costs about as much as this many passes over the hosts.
_SCANS = 32
_MOST_HOSTS_SHARE = 0.1


@dataclass(slots=True)
class Residents:
    """Running pods with the same labels, as the index of each one's host."""

    namespace: str
    labels: Mapping[str, str]
    active: list[int] = field(default_factory=list)
    terminating: list[int] = field(default_factory=list)


class ResidentIndex:
    """A plan for a few workloads in a large cluster looks only at the hosts that have their labels."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = hosts
        self._scans_left = _SCANS

    def select(self, query: PodQuery) -> list[Residents]:
        wanted = [each.values for each in query.requirements if each.operator == "In"]
        if not wanted or self._scans_left <= 0:
            return self._everyone.select(query)
        self._scans_left -= 1
        hosts = list(enumerate(self._hosts))
        for values in wanted:
            hosts = [each for each in hosts if not each[1].load.label_values.isdisjoint(values)]
        if len(hosts) > _MOST_HOSTS_SHARE * len(self._hosts):
            return self._everyone.select(query)
        return [group for group in _grouped(hosts) if query.matches(group)]

    @cached_property
    def _everyone(self) -> PodIndex[Residents]:
        self._scans_left = 0
        return PodIndex(_grouped(enumerate(self._hosts)))


def _grouped(hosts: Iterable[tuple[int, Host]]) -> Iterable[Residents]:
    groups: dict[tuple[str, int], Residents] = {}
    for index, host in hosts:
        for pod in host.load.pods:
            meta = pod.metadata
            group = groups.get((meta.namespace, id(meta.labels)))
            if group is None:
                group = groups[meta.namespace, id(meta.labels)] = Residents(meta.namespace, meta.labels)
            (group.active if meta.deletion_timestamp is None else group.terminating).append(index)
    return groups.values()
