"""The rules about single nodes, restated as caps on sets of classes and pairs of classes that stay apart."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

from moksu.planning.constraints.domain_counts import DomainCounts
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.preferences import ClassVariant
from moksu.planning.filters.host_ports import clash
from moksu.planning.model.host_ports import HostPort


class NodeLimits:
    def __init__(self, variants: Sequence[ClassVariant]) -> None:
        self.caps: dict[tuple[PodClass, ...], int] = {}
        self.apart: dict[PodClass, dict[PodClass, None]] = defaultdict(dict)
        self.fixed: set[PodClass] = set()
        """The classes whose rules cannot be put this way."""
        self.tied: set[PodClass] = set()
        """The classes that have an affinity to pods on their node, or are its object. They can move only together."""
        members: dict[DomainCounts, tuple[PodClass, ...]] = {}
        owners: dict[tuple[DomainCounts, int], dict[PodClass, None]] = defaultdict(dict)
        for variant in variants:
            for rule in variant.node_rules:
                members.setdefault(rule.counts, tuple(rule.counts.members))
                if (most := rule.max_per_node) is not None:
                    owners[rule.counts, most][variant.pod_class] = None
                elif rule.gathers:
                    self.tied.update((variant.pod_class, *members[rule.counts]))
                else:
                    self.fixed.update((variant.pod_class, *members[rule.counts]))
        for (counts, most), own in owners.items():
            if most:
                self._cap(members[counts], most)
            else:
                self._keep_apart(own, counts)
        self._add_ports(list(dict.fromkeys(variant.pod_class for variant in variants)))
        self._caps_of: dict[PodClass, list[tuple[int, int]]] = defaultdict(list)
        for number, (classes, most) in enumerate(self.caps.items()):
            for pod_class in classes:
                self._caps_of[pod_class].append((number, most))

    @property
    def classes(self) -> set[PodClass]:
        """These are the classes that a cap or a pair names."""
        return set().union(*self.caps, self.apart, *self.apart.values())

    def admits(self, pods: dict[ClassVariant, int]) -> bool:
        """Whether each of these pods could leave their node by itself, under the caps and pairs."""
        return self.admits_bundled(pods) and self.tied.isdisjoint(variant.pod_class for variant in pods)

    def admits_bundled(self, pods: dict[ClassVariant, int]) -> bool:
        classes = {variant.pod_class for variant in pods}
        used: Counter[tuple[int, int]] = Counter()
        for variant, count in pods.items():
            for cap in self._caps_of.get(variant.pod_class, ()):
                used[cap] += count
        return (
            classes.isdisjoint(self.fixed)
            and all(count <= most for (_, most), count in used.items())
            and all(
                classes.isdisjoint(self.apart[pod_class]) for pod_class in classes if pod_class in self.apart
            )
        )

    def _cap(self, classes: tuple[PodClass, ...], most: int) -> None:
        if classes:
            self.caps[classes] = min(most, self.caps.get(classes, most))

    def _keep_apart(self, owners: dict[PodClass, None], counts: DomainCounts) -> None:
        self._cap(tuple(pod_class for pod_class in counts.members if pod_class in owners), 1)
        strangers = [pod_class for pod_class in counts.members if pod_class not in owners]
        for owner in owners:
            self.apart[owner].update(dict.fromkeys(strangers) if owner in counts.members else counts.members)

    def _add_ports(self, classes: Sequence[PodClass]) -> None:
        users: dict[HostPort, dict[PodClass, None]] = defaultdict(dict)
        for pod_class in classes:
            for port in pod_class.ports:
                users[port][pod_class] = None
        for same in users.values():
            self._cap(tuple(same), 1)
        for one, other in combinations(users, 2):
            if clash([one], (other,)):
                self._cap(tuple(users[one] | users[other]), 1)
