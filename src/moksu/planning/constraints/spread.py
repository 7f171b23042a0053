"""Topology spread: a domain may run at most `maxSkew` pods ahead of the emptiest one.

kube-scheduler knows only the domains that have a node. The planner also counts, as empty, those where
it could launch a node for the pod, since a spread is meant to reach them. It gives that up last, when
no such node can be had, and so never calls impossible what kube-scheduler would place.
"""

from collections.abc import Collection

from moksu.api.podspec import TopologySpreadConstraint
from moksu.api.text import listing
from moksu.planning.constraints.domain_counts import UNLIMITED, Domain, Rule, Tally
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.filters.node_affinity import selected
from moksu.planning.filters.taints import tolerated
from moksu.planning.model.bits import Bits, union
from moksu.planning.model.label_index import Sites


def is_hard(constraint: TopologySpreadConstraint) -> bool:
    return constraint.when_unsatisfiable != "ScheduleAnyway"


def included(sites: Sites, constraint: TopologySpreadConstraint, pod_class: PodClass) -> Bits:
    """The nodes whose pods count. One that lacks any of the pod's spread keys counts for none of them."""
    spec, result = pod_class.spec, sites.all
    for other in spec.topology_spread_constraints:
        if is_hard(other) == is_hard(constraint):
            result &= ~sites.having(other.topology_key, None)
    if constraint.node_affinity_policy != "Ignore":
        result &= selected(sites, spec)
    if constraint.node_taints_policy == "Honor":
        result &= tolerated(sites, spec.tolerations)
    return result


class Spread(Rule):
    name = "topology-spread"
    depends_on_order = True

    def __init__(
        self,
        tally: Tally,
        pod_class: PodClass,
        constraint: TopologySpreadConstraint,
        reachable: Bits,
        *,
        has_empty_domain: bool = False,
    ) -> None:
        """The domains of the `reachable` rows count even while they have no node."""
        super().__init__(tally, pod_class)
        self.constraint = constraint
        self.max_skew = constraint.max_skew
        self._always_empty = has_empty_domain or (tally.on_host and bool(reachable))
        self._known: Collection[Domain] = ()
        if not tally.on_host:
            domains = tally.scope.domains(tally.key).items()
            self._known = [
                value
                for value, (rows, hosts) in domains
                if value is not None and (rows & reachable & tally.rows or hosts & tally.hosts)
            ]
        self._floor = (-1, 0)

    @property
    def floor(self) -> int:
        """The count of the emptiest domain."""
        if self._floor[0] != self.tally.version:
            self._floor = (self.tally.version, self._find_floor())
        return self._floor[1]

    @property
    def max_per_node(self) -> int | None:
        return None if self.floor else self.max_skew

    def allowance(self, domain: Domain) -> int:
        if domain is None:
            return 0
        counts = self.tally.counts
        # A new node is a domain of its own, and an empty one.
        floor = self.floor if domain in counts else 0
        ahead = self.constraint.max_skew + floor - counts.get(domain, 0)
        if self.counts_itself:
            return max(0, ahead)
        return UNLIMITED if ahead >= 0 else 0

    def slack(self, domain: Domain, planned: int) -> tuple[int, int]:
        if not self.counts_itself or domain is None:
            return 0, self.allowance(domain)
        others = self.tally.counts.get(domain, 0) - planned
        return max(0, self.floor - others), max(planned, self.floor + self.constraint.max_skew - others)

    def unfilled_rows(self) -> Bits:
        """The rows that would bring an empty domain, and so pull the floor down to zero."""
        tally = self.tally
        if tally.on_host:
            return tally.rows
        domains = tally.scope.domains(tally.key)
        return tally.rows & union(rows for value, (rows, _) in domains.items() if value not in tally.counts)

    def describe(self) -> str:
        constraint, counts = self.constraint, self.tally.counts
        text = f"topology spread over {constraint.topology_key} (maxSkew {constraint.max_skew}"
        if (constraint.min_domains or 1) > 1:
            text += f", minDomains {constraint.min_domains}"
        if not self.tally.on_host and (values := sorted({*self._known, *counts}, key=str)):
            text += "; " + listing(f"{value} has {counts.get(value, 0)}" for value in values)
        return text + ")"

    def _find_floor(self) -> int:
        tally = self.tally
        counts = tally.counts
        if self._always_empty or len(counts) < (self.constraint.min_domains or 1):
            return 0
        if tally.on_host:
            occupied = sum(number < tally.scope.fleet.size for number in tally.occupied_hosts())
            return min(counts.values()) if occupied == tally.hosts.bit_count() else 0
        return min(counts.values()) if all(value in counts for value in self._known) else 0
