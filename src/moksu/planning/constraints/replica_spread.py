"""The spreading that a workload gets without asking: a cap on its replicas in one node, and in one zone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from moksu.api.labels import HOSTNAME, NODE_POOL, ZONE
from moksu.api.pod import WorkloadId
from moksu.api.podspec import PodSpec
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.domain_counts import UNLIMITED, Domain, DomainCounts, TopologyRule
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.spread import is_hard
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.model.selectors import affinity_terms
from moksu.planning.model.spreading import (
    ReplicaCaps,
    Spreading,
    is_replicated,
    is_spread,
    node_cap,
    zone_cap,
)


class ReplicaCap(TopologyRule):
    name = "replica-spread"

    def __init__(self, counts: DomainCounts, pod_class: PodClass, cap: int) -> None:
        super().__init__(counts, pod_class)
        self._cap = cap

    def allowance(self, domain: Domain) -> int:
        return UNLIMITED if domain is None else max(0, self._cap - self.counts.by_domain.get(domain, 0))

    def slack(self, domain: Domain, planned: int) -> tuple[int, int]:
        return 0, planned + self.allowance(domain)

    @property
    def max_per_node(self) -> int:
        return self._cap

    def describe(self) -> str:
        return f"default spreading over {self.counts.key} (at most {self._cap} in one)"


def replica_caps(
    scope: Scope, classes: Sequence[PodClass], spreading: Spreading
) -> dict[WorkloadId, ReplicaCaps]:
    """Finds the caps that placing these classes could break, by workload."""
    found = {}
    for workload, own in _replicated(classes).items():
        if workload not in spreading.exempt and (caps := _caps_of(scope, workload, own, spreading)):
            found[workload] = caps
    return found


def spread_workloads(scope: Scope, classes: Sequence[PodClass]) -> list[WorkloadId]:
    """Lists the workloads of these classes that get the default spreading."""
    return [
        workload
        for workload, own in _replicated(classes).items()
        if _is_spread(scope, own[0], scope.cluster.nodes_of(workload))
    ]


def _replicated(classes: Sequence[PodClass]) -> dict[WorkloadId, list[PodClass]]:
    by_workload: dict[WorkloadId, list[PodClass]] = defaultdict(list)
    for pod_class in classes:
        if not (pod_class.virtual or pod_class.problem) and is_replicated(pod_class.pods[0]):
            by_workload[pod_class.pods[0].workload_id].append(pod_class)
    return by_workload


def _caps_of(
    scope: Scope, workload: WorkloadId, own: Sequence[PodClass], spreading: Spreading
) -> ReplicaCaps | None:
    cluster, first = scope.cluster, own[0]
    at_present = cluster.nodes_of(workload)
    staying = [index for index in at_present if scope.present >> index & 1]
    placing = sum(len(pod_class.pods) for pod_class in own)
    # A scale-up may not have created all its pods yet.
    owner = scope.snapshot.workload_of(first.pods[0])
    replicas = max(len(staying) + placing, owner.spec.replicas if owner else 0)
    if replicas < 2 or not _is_spread(scope, first, at_present):
        return None
    decided = _own_keys(first.spec, soft=not spreading.as_at_present and _respects_preferences(scope))

    def cap(most: int, domain_of: Sequence[object]) -> int | None:
        if spreading.as_at_present:
            most = max(most, _fullest(domain_of[index] for index in at_present))
        return most if _fullest(domain_of[index] for index in staying) + placing > most else None

    by_node = None if HOSTNAME in decided else cap(node_cap(replicas), range(cluster.size))
    by_zone = None
    if (
        spreading.zone_share
        and decided <= {HOSTNAME}
        and any(_has_zones(scope, pod_class) for pod_class in own)
    ):
        by_zone = cap(zone_cap(replicas, spreading.zone_share), cluster.column(ZONE))
    return ReplicaCaps(by_node, by_zone) if by_node or by_zone else None


def _is_spread(scope: Scope, pod_class: PodClass, nodes: Sequence[int]) -> bool:
    """The pools that count are those that the workload runs in, or else the heaviest that could launch for it."""
    pools = scope.snapshot.pools
    heaviest = next((tier & pod_class.offerings for tier in scope.tiers if tier & pod_class.offerings), 0)
    names = {scope.cluster.nodes[index].labels.get(NODE_POOL, "") for index in nodes} & pools.keys()
    names = names or {name for name in pools if heaviest & scope.table.of_pool(name)}
    return is_spread(pod_class.pods[0], (pools[name] for name in names), scope.snapshot, scope.settings)


def _respects_preferences(scope: Scope) -> bool:
    return scope.settings.planning.preference_policy == "Respect"


def _own_keys(spec: PodSpec, *, soft: bool) -> set[str]:
    """Lists the topology keys that the workload has a spread or an affinity of its own on."""
    affinity = spec.affinity
    terms = (
        affinity_terms(spec)
        if soft
        else (*affinity.pod_affinity.required, *affinity.pod_anti_affinity.required)
    )
    spreads = (spread for spread in spec.topology_spread_constraints if soft or is_hard(spread))
    keys = {canonical_key(term.topology_key) for term in terms}
    keys.update(canonical_key(spread.topology_key) for spread in spreads)
    # Pods that must share a node share its zone too.
    return keys | {ZONE} if affinity.pod_affinity.required else keys


def _has_zones(scope: Scope, pod_class: PodClass) -> bool:
    """Spreading never sends a pod to a pool of lower weight."""
    heaviest = next((tier & pod_class.offerings for tier in scope.tiers if tier & pod_class.offerings), 0)
    places = [places for zone, places in scope.domains(ZONE).items() if zone]
    return sum(bool(offerings & heaviest or nodes & pod_class.nodes) for offerings, nodes in places) > 1


def _fullest(domains: Iterable[object]) -> int:
    return max(Counter(domains).values(), default=0)
