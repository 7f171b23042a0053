"""Topology spread: a domain may run at most `maxSkew` pods ahead of the emptiest one.

kube-scheduler knows only the domains that have a node. The planner also counts, as empty, those where
it could launch a node for the pod, since a spread is meant to reach them. It gives that up last, when
no such node can be had, and so never calls impossible what kube-scheduler would place.
"""

from collections.abc import Collection

from moksu.api.podspec import TopologySpreadConstraint
from moksu.api.text import listing
from moksu.planning.constraints.domain_counts import UNLIMITED, Domain, DomainCounts, TopologyRule
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.filters.node_affinity import selected
from moksu.planning.filters.taints import tolerated
from moksu.planning.model.bits import Bits, union
from moksu.planning.model.label_index import LabelIndex


def is_hard(constraint: TopologySpreadConstraint) -> bool:
    return constraint.when_unsatisfiable != "ScheduleAnyway"


def included(labelled: LabelIndex, constraint: TopologySpreadConstraint, pod_class: PodClass) -> Bits:
    """The nodes whose pods count. One that lacks any of the pod's spread keys counts for none of them."""
    spec, result = pod_class.spec, labelled.all
    for other in spec.topology_spread_constraints:
        if is_hard(other) == is_hard(constraint):
            result &= ~labelled.having(other.topology_key, None)
    if constraint.node_affinity_policy != "Ignore":
        result &= selected(labelled, spec)
    if constraint.node_taints_policy == "Honor":
        result &= tolerated(labelled, spec.tolerations)
    return result


class Spread(TopologyRule):
    name = "topology-spread"
    depends_on_order = True

    def __init__(
        self,
        counts: DomainCounts,
        pod_class: PodClass,
        constraint: TopologySpreadConstraint,
        reachable: Bits,
        *,
        has_empty_domain: bool = False,
    ) -> None:
        """The domains of the `reachable` offerings count even while they have no node."""
        super().__init__(counts, pod_class)
        self.constraint = constraint
        self.max_skew = constraint.max_skew
        self._always_empty = has_empty_domain or (counts.on_node and bool(reachable))
        self._known: Collection[Domain] = ()
        if not counts.on_node:
            domains = counts.scope.domains(counts.key).items()
            self._known = [
                value
                for value, (offerings, nodes) in domains
                if value is not None and (offerings & reachable & counts.offerings or nodes & counts.nodes)
            ]
        self._floor = (-1, 0)

    @property
    def floor(self) -> int:
        """The count of the emptiest domain."""
        if self._floor[0] != self.counts.version:
            self._floor = (self.counts.version, self._find_floor())
        return self._floor[1]

    @property
    def max_per_node(self) -> int | None:
        return None if self.floor else self.max_skew

    def allowance(self, domain: Domain) -> int:
        if domain is None:
            return 0
        by_domain = self.counts.by_domain
        # A new node is a domain of its own, and an empty one.
        floor = self.floor if domain in by_domain else 0
        ahead = self.constraint.max_skew + floor - by_domain.get(domain, 0)
        if self.counts_itself:
            return max(0, ahead)
        return UNLIMITED if ahead >= 0 else 0

    def slack(self, domain: Domain, planned: int) -> tuple[int, int]:
        if not self.counts_itself or domain is None:
            return 0, self.allowance(domain)
        others = self.counts.by_domain.get(domain, 0) - planned
        return max(0, self.floor - others), max(planned, self.floor + self.constraint.max_skew - others)

    def unfilled_offerings(self) -> Bits:
        """The offerings that would bring an empty domain, and so pull the floor down to zero."""
        counts = self.counts
        if counts.on_node:
            return counts.offerings
        domains = counts.scope.domains(counts.key)
        return counts.offerings & union(
            offerings for value, (offerings, _) in domains.items() if value not in counts.by_domain
        )

    def describe(self) -> str:
        constraint, by_domain = self.constraint, self.counts.by_domain
        text = f"topology spread over {constraint.topology_key} (maxSkew {constraint.max_skew}"
        if (constraint.min_domains or 1) > 1:
            text += f", minDomains {constraint.min_domains}"
        if not self.counts.on_node and (values := sorted({*self._known, *by_domain}, key=str)):
            text += "; " + listing(f"{value} has {by_domain.get(value, 0)}" for value in values)
        return text + ")"

    def _find_floor(self) -> int:
        counts = self.counts
        by_domain = counts.by_domain
        if self._always_empty or len(by_domain) < (self.constraint.min_domains or 1):
            return 0
        if counts.on_node:
            occupied = sum(number < counts.scope.cluster.size for number in counts.occupied_nodes())
            return min(by_domain.values()) if occupied == counts.nodes.bit_count() else 0
        return min(by_domain.values()) if all(value in by_domain for value in self._known) else 0
