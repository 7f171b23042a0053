"""Pod affinity and anti-affinity."""

from collections.abc import Sequence

from moksu.planning.constraints.domain_counts import UNLIMITED, Domain, DomainCounts, TopologyRule
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.model.pod_index import PodQuery
from moksu.planning.model.selectors import describe


def describe_pods(query: PodQuery) -> str:
    if query.requirements:
        return f"pods with {describe(query.requirements)}"
    return "any pod" if query.namespaces else "no pod"


class PodAffinity(TopologyRule):
    """The domain must hold a matching pod, and a pod matches only if it meets all of the owner's terms.

    While there is no such pod anywhere, one that matches its own terms may go first.
    """

    name = "pod-affinity"
    depends_on_order = True
    gathers = True

    def __init__(
        self, counts: DomainCounts, pod_class: PodClass, query: PodQuery, all_terms: Sequence[DomainCounts]
    ) -> None:
        super().__init__(counts, pod_class)
        self._query = query
        self._all_terms = all_terms

    def allowance(self, domain: Domain) -> int:
        if domain is None:
            return 0
        first = self.counts_itself and not any(counts.by_domain for counts in self._all_terms)
        return UNLIMITED if first or domain in self.counts.by_domain else 0

    def slack(self, domain: Domain, planned: int) -> tuple[int, int]:
        others = self.counts.by_domain.get(domain, 0) - (planned if self.counts_itself else 0)
        return (0, UNLIMITED) if others else (planned, planned)

    def describe(self) -> str:
        return f"pod affinity to {describe_pods(self._query)} on {self.counts.key}"


class PodAntiAffinity(TopologyRule):
    """The domain must hold no counted pod: one that the class avoids, or one that avoids the class."""

    name = "pod-anti-affinity"

    def __init__(
        self, counts: DomainCounts, pod_class: PodClass, query: PodQuery, avoided_by: str = ""
    ) -> None:
        super().__init__(counts, pod_class)
        self._query = query
        self._avoided_by = avoided_by

    def allowance(self, domain: Domain) -> int:
        if domain in self.counts.by_domain:
            return 0
        return 1 if self.counts_itself and domain is not None else UNLIMITED

    def slack(self, domain: Domain, planned: int) -> tuple[int, int]:
        return 0, max(planned, self.allowance(domain)) if self.counts_itself else self.allowance(domain)

    @property
    def max_per_node(self) -> int:
        return 0

    def describe(self) -> str:
        if self._avoided_by:
            return f"conflict with the anti-affinity of {self._avoided_by} on {self.counts.key}"
        return f"anti-affinity to {describe_pods(self._query)} on {self.counts.key}"
