"""Ties the classes of one pass together: which pods each rule counts, and which rules each class obeys."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from moksu.api.labels import HOSTNAME, ZONE
from moksu.api.podspec import PodAffinityTerm, TopologySpreadConstraint
from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.device_rules import device_rules
from moksu.planning.constraints.domain_counts import DomainCounts, TopologyRule
from moksu.planning.constraints.pod_affinity import PodAffinity, PodAntiAffinity
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.replica_spread import ReplicaCap
from moksu.planning.constraints.spot_share import SpotShare, spot_counts
from moksu.planning.constraints.spread import Spread, included, is_hard
from moksu.planning.model.bits import Bits, union
from moksu.planning.model.pod_index import (
    NO_PODS,
    Labelled,
    PodIndex,
    PodQuery,
    all_of,
    namespace_labels,
    spread_query,
    term_query,
)
from moksu.planning.model.spot_share import spot_cap

SpreadId = tuple[PodClass, int]
"""A class, and the position of one of its spread constraints."""


@dataclass(slots=True)
class PlacementCondition:
    """Something that a class requires or prefers: a set of offerings and nodes, rules about other pods, or both."""

    offerings: Bits = -1
    nodes: Bits = -1
    rules: tuple[TopologyRule, ...] = ()
    name: str = ""
    description: str = ""
    """Describes a restriction of the offerings and nodes, in words that follow "its"."""


@dataclass(slots=True)
class ClassRules:
    counted_in: list[DomainCounts] = field(default_factory=list)
    required: list[PlacementCondition] = field(default_factory=list)
    spreads: list[Spread] = field(default_factory=list)
    """The hard ones, counting the domains that a new node could bring."""
    preferred_affinity: list[PlacementCondition] = field(default_factory=list)
    preferred_anti_affinity: list[PlacementCondition] = field(default_factory=list)
    preferred_spreads: list[PlacementCondition] = field(default_factory=list)
    replica_caps: list[PlacementCondition] = field(default_factory=list)
    """The default spreading, over zones and then over nodes."""


class Topology:
    def __init__(
        self, scope: Scope, classes: Sequence[PodClass], empty_domains: Collection[SpreadId] = ()
    ) -> None:
        """`empty_domains` names the spreads that are known to get a domain which their pods cannot fill."""
        self.scope = scope
        self.class_rules = {pod_class: ClassRules() for pod_class in classes}
        self.empty_domains = empty_domains
        self._classes = PodIndex(classes)
        self._all_counts: dict[Hashable, DomainCounts] = {}
        respect = scope.settings.planning.preference_policy == "Respect"
        for pod_class in classes:
            self._add_spreads(pod_class, respect)
            self._add_affinities(pod_class, respect)
        self._add_inverse(classes)
        self._add_spot_shares(classes)
        self._add_shared_volumes(classes)
        for pod_class, rule in device_rules(scope, classes, self._enrol):
            self.class_rules[pod_class].required.append(PlacementCondition(rules=(rule,)))
        self._add_replica_caps(classes)
        self.homes = {pod_class: _homes(pod_class, scope) for pod_class in classes}
        """The present node of each pod that is moved by choice."""
        for pod_class, rules in self.class_rules.items():
            if self.homes[pod_class]:
                for preferred in (
                    rules.preferred_affinity,
                    rules.preferred_anti_affinity,
                    rules.preferred_spreads,
                ):
                    preferred[:] = [wish for wish in preferred if self._is_met_at_present(wish, pod_class)]

    def spreads_as_they_are(self, pod_class: PodClass) -> list[Spread]:
        """The class's hard spreads as kube-scheduler sees them, with no domain that lacks a node."""
        return [
            Spread(
                spread.counts,
                pod_class,
                spread.constraint,
                0,
                has_empty_domain=(pod_class, number) in self.empty_domains,
            )
            for number, spread in enumerate(self.class_rules[pod_class].spreads)
        ]

    @cached_property
    def _namespaces(self) -> Mapping[str, Mapping[str, str]]:
        scope = self.scope
        in_use = [pod_class.namespace for pod_class in self.class_rules] + [
            daemon.namespace for daemon in scope.cluster.daemons
        ]
        return namespace_labels(scope.snapshot, [*in_use, *scope.cluster.namespaces])

    def _query(self, term: PodAffinityTerm, owner: Labelled) -> PodQuery:
        return term_query(term, owner, {} if term.namespace_selector is None else self._namespaces)

    def _counts(self, key: str, query: PodQuery, labelled: tuple[Bits, Bits] | None = None) -> DomainCounts:
        """Spreads, which give `labelled`, leave out terminating pods; affinities count them."""
        identity = (key, query, labelled)
        if identity not in self._all_counts:
            counts = self._all_counts[identity] = DomainCounts(self.scope, key, *(labelled or ()))
            if counts.nodes:
                running_pods = self.scope.cluster.running_pods.select(query)
                counts.count_running(
                    running.active if labelled else running.active + running.terminating
                    for running in running_pods
                )
            self._enrol(counts, self._classes.select(query))
        return self._all_counts[identity]

    def _enrol(self, counts: DomainCounts, classes: Sequence[PodClass]) -> None:
        for pod_class in classes:
            if pod_class not in counts.members:
                counts.members[pod_class] = None
                self.class_rules[pod_class].counted_in.append(counts)

    def _add_spreads(self, pod_class: PodClass, respect: bool) -> None:
        class_rules = self.class_rules[pod_class]
        for constraint in pod_class.spec.topology_spread_constraints:
            if is_hard(constraint):
                known_empty = (pod_class, len(class_rules.spreads)) in self.empty_domains
                class_rules.spreads.append(self._spread(pod_class, constraint, known_empty))
            elif respect:
                class_rules.preferred_spreads.append(
                    PlacementCondition(rules=(self._spread(pod_class, constraint, False),))
                )

    def _spread(self, pod_class: PodClass, constraint: TopologySpreadConstraint, known_empty: bool) -> Spread:
        scope = self.scope
        offerings = included(scope.table, constraint, pod_class)
        nodes = scope.nodes_like(offerings, included(scope.cluster, constraint, pod_class))
        counts = self._counts(
            constraint.topology_key, spread_query(constraint, pod_class), (offerings, nodes)
        )
        return Spread(counts, pod_class, constraint, pod_class.offerings, has_empty_domain=known_empty)

    def _add_affinities(self, pod_class: PodClass, respect: bool) -> None:
        class_rules, affinity = self.class_rules[pod_class], pod_class.spec.affinity
        if affinity.pod_affinity.required:
            class_rules.required.append(self._affinity(pod_class, affinity.pod_affinity.required))
        for term in affinity.pod_anti_affinity.required:
            class_rules.required.append(self._anti_affinity(pod_class, term))
        if respect:
            for weighted in sorted(affinity.pod_affinity.preferred, key=lambda weighted: -weighted.weight):
                class_rules.preferred_affinity.append(self._affinity(pod_class, [weighted.pod_affinity_term]))
            for other_weighted in sorted(
                affinity.pod_anti_affinity.preferred, key=lambda weighted: -weighted.weight
            ):
                class_rules.preferred_anti_affinity.append(
                    self._anti_affinity(pod_class, other_weighted.pod_affinity_term)
                )

    def _affinity(self, pod_class: PodClass, terms: Sequence[PodAffinityTerm]) -> PlacementCondition:
        query = all_of([self._query(term, pod_class) for term in terms])
        all_counts = [self._counts(key, query) for key in dict.fromkeys(term.topology_key for term in terms)]
        rules = tuple(PodAffinity(counts, pod_class, query, all_counts) for counts in all_counts)
        daemon_offerings, daemon_nodes = self._daemon_places(query)
        if not daemon_offerings | daemon_nodes:
            return PlacementCondition(rules=rules)
        # A DaemonSet brings the wanted pod to each of its nodes.
        condition = PlacementCondition(name=PodAffinity.name, description=rules[0].describe())
        for counts in all_counts:
            offerings, nodes = _occupied(counts)
            condition.offerings &= daemon_offerings | offerings
            condition.nodes &= daemon_nodes | nodes
        return condition

    def _anti_affinity(self, pod_class: PodClass, term: PodAffinityTerm) -> PlacementCondition:
        query = self._query(term, pod_class)
        rule = PodAntiAffinity(self._counts(term.topology_key, query), pod_class, query)
        offerings, nodes = self._daemon_places(query)
        description = f"{rule.describe()}, which a DaemonSet's pods match" if offerings else ""
        return PlacementCondition(~offerings, ~nodes, (rule,), rule.name, description)

    def _daemon_places(self, query: PodQuery) -> tuple[Bits, Bits]:
        """Where matching DaemonSet pods are still to arrive."""
        scope = self.scope
        daemons = [daemon for daemon in scope.cluster.daemons if query.matches(daemon)]
        if not daemons:
            return 0, 0
        offerings = union(scope.room.running[daemon] for daemon in daemons)
        return offerings, scope.nodes_like(
            offerings, union(scope.cluster.awaiting_daemon[daemon] for daemon in daemons)
        )

    def _add_inverse(self, classes: Sequence[PodClass]) -> None:
        """A required anti-affinity also keeps away the pods that it names."""
        scope = self.scope
        owners: dict[tuple[str, PodQuery], DomainCounts | None] = {}

        def owners_of(term: PodAffinityTerm, owner: Labelled, workload: str) -> DomainCounts | None:
            query = self._query(term, owner)
            if (identity := (term.topology_key, query)) not in owners:
                kept_away = self._classes.select(query)
                counts = owners[identity] = DomainCounts(scope, term.topology_key) if kept_away else None
                for pod_class in kept_away:
                    assert counts is not None
                    self.class_rules[pod_class].required.append(
                        PlacementCondition(rules=(PodAntiAffinity(counts, pod_class, query, workload),))
                    )
            return owners[identity]

        for group in scope.cluster.anti_affinity_owners:
            if counts := owners_of(group.term, group.sample, group.workload):
                counts.count_running([group.nodes])
        for pod_class in classes:
            for term in pod_class.spec.affinity.pod_anti_affinity.required:
                if counts := owners_of(term, pod_class, pod_class.pods[0].workload):
                    self._enrol(counts, [pod_class])
        for daemon, offerings in scope.room.running.items():
            for term in daemon.spec.affinity.pod_anti_affinity.required:
                nodes = scope.cluster.awaiting_daemon[daemon]
                description = f"conflict with the anti-affinity of the DaemonSet {daemon.key}"
                for member in self._classes.select(self._query(term, daemon)):
                    self.class_rules[member].required.append(
                        PlacementCondition(~offerings, ~nodes, (), PodAntiAffinity.name, description)
                    )

    def _add_spot_shares(self, classes: Sequence[PodClass]) -> None:
        by_workload = defaultdict(list)
        for pod_class in classes:
            if pod_class.spot_share is not None:
                by_workload[pod_class.pods[0].workload_id].append(pod_class)
        for workload, own in by_workload.items():
            counts = spot_counts(self.scope, workload)
            self._enrol(counts, own)
            running = sum(self.scope.present >> index & 1 for index in self.scope.cluster.nodes_of(workload))
            counted = running + sum(len(pod_class.pods) for pod_class in own)
            for member in own:
                cap = spot_cap(member.spot_share or "", member.pods[0], counted, self.scope.snapshot)
                self.class_rules[member].required.append(
                    PlacementCondition(rules=(SpotShare(counts, member, cap),))
                )

    def _is_met_at_present(self, condition: PlacementCondition, pod_class: PodClass) -> bool:
        """Puts the moving pods back where they run, and asks whether each could have gone there last."""
        met = True
        for rule in condition.rules:
            counts = rule.counts
            present = [
                counts.domain_of_node(index) for member in counts.members for index in self.homes[member]
            ]
            for domain in present:
                counts.add(domain, 1)
            for domain in set(map(counts.domain_of_node, self.homes[pod_class])):
                counts.add(domain, -rule.counts_itself)
                met = met and rule.allowance(domain) > 0
                counts.add(domain, rule.counts_itself)
            for domain in present:
                counts.add(domain, -1)
        return met

    def _add_replica_caps(self, classes: Sequence[PodClass]) -> None:
        scope = self.scope
        by_workload = defaultdict(list)
        if scope.replica_caps:
            for pod_class in classes:
                by_workload[pod_class.pods[0].workload_id].append(pod_class)
        for workload, caps in scope.replica_caps.items():
            for key, cap in ((ZONE, caps.zone), (HOSTNAME, caps.node)):
                if cap is not None:
                    counts = DomainCounts(scope, key)
                    counts.count_running([scope.cluster.nodes_of(workload)])
                    self._enrol(counts, by_workload[workload])
                    for pod_class in by_workload[workload]:
                        rule = ReplicaCap(counts, pod_class, cap)
                        self.class_rules[pod_class].replica_caps.append(PlacementCondition(rules=(rule,)))

    def _add_shared_volumes(self, classes: Sequence[PodClass]) -> None:
        """A zonal volume is made where its first pod lands, and the other pods must follow."""
        by_claim = defaultdict(list)
        for pod_class in classes:
            for claim in pod_class.volumes.zonal_unbound:
                by_claim[claim].append(pod_class)
        for sharing in by_claim.values():
            if sum(len(pod_class.pods) for pod_class in sharing) > 1:
                counts = DomainCounts(self.scope, ZONE)
                self._enrol(counts, sharing)
                for member in sharing:
                    self.class_rules[member].required.append(
                        PlacementCondition(rules=(SharedVolume(counts, member, NO_PODS, [counts]),))
                    )


class SharedVolume(PodAffinity):
    name = "volumes"

    def describe(self) -> str:
        return "volume, which it shares with pods in another zone"


def _homes(pod_class: PodClass, scope: Scope) -> list[int]:
    cluster = scope.cluster
    homes = (cluster.index_of.get(pod.node_name) for pod in pod_class.pods if pod.node_name)
    return [
        index for index in homes if index is not None and cluster.nodes[index].state is not NodeState.LEAVING
    ]


def _occupied(counts: DomainCounts) -> tuple[Bits, Bits]:
    if counts.on_node:
        return 0, sum(1 << index for index in counts.occupied_nodes())
    occupied = [
        places for value, places in counts.scope.domains(counts.key).items() if value in counts.by_domain
    ]
    return union(offerings for offerings, _ in occupied), union(nodes for _, nodes in occupied)
