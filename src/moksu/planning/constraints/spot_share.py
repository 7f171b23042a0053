"""A cap on the share of a workload's replicas that run on spot nodes."""

from moksu.api.labels import CAPACITY_TYPE, SPOT
from moksu.api.pod import WorkloadId
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.domain_counts import UNLIMITED, Domain, DomainCounts, TopologyRule
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.model.spot_share import MAX_SPOT_SHARE, share_problem


def spot_counts(scope: Scope, workload: WorkloadId) -> DomainCounts:
    counts = DomainCounts(scope, CAPACITY_TYPE)
    counts.count_running([scope.cluster.nodes_of(workload)])
    return counts


class SpotShare(TopologyRule):
    name = "spot-share"

    def __init__(self, counts: DomainCounts, pod_class: PodClass, cap: int) -> None:
        super().__init__(counts, pod_class)
        self._cap = cap
        self._text = pod_class.spot_share or ""

    def allowance(self, domain: Domain) -> int:
        return max(0, self._cap - self.counts.by_domain.get(SPOT, 0)) if domain == SPOT else UNLIMITED

    def slack(self, domain: Domain, planned: int) -> tuple[int, int]:
        return 0, planned + self.allowance(domain)

    def describe(self) -> str:
        return f"spot share ({share_problem(self._text) or f'{MAX_SPOT_SHARE} allows {self._cap} of its replicas'})"
