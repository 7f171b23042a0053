"""A cap on the share of a workload's replicas that run on spot nodes."""

from moksu.api.labels import CAPACITY_TYPE, SPOT
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.domain_counts import UNLIMITED, Domain, Rule, Tally
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.model.spot_share import MAX_SPOT_SHARE, share_problem


def spot_tally(scope: Scope, workload: str) -> Tally:
    tally = Tally(scope, CAPACITY_TYPE)
    tally.count_running([scope.fleet.hosts_of(workload)])
    return tally


class SpotShare(Rule):
    name = "spot-share"

    def __init__(self, tally: Tally, pod_class: PodClass, cap: int) -> None:
        super().__init__(tally, pod_class)
        self._cap = cap
        self._text = pod_class.spot_share or ""

    def allowance(self, domain: Domain) -> int:
        return max(0, self._cap - self.tally.counts.get(SPOT, 0)) if domain == SPOT else UNLIMITED

    def slack(self, domain: Domain, planned: int) -> tuple[int, int]:
        return 0, planned + self.allowance(domain)

    def describe(self) -> str:
        return f"spot share ({share_problem(self._text) or f'{MAX_SPOT_SHARE} allows {self._cap} of its replicas'})"
