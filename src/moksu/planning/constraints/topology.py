"""Ties the classes of one pass together: which pods each rule counts, and which rules each class obeys."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from moksu.api.labels import ZONE
from moksu.api.podspec import PodAffinityTerm, TopologySpreadConstraint
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.domain_counts import Rule, Tally
from moksu.planning.constraints.pod_affinity import Attraction, Repulsion
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.spot_share import SpotShare, spot_tally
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
class Condition:
    """Something that a class requires or prefers: a set of sites, rules about other pods, or both."""

    rows: Bits = -1
    hosts: Bits = -1
    rules: tuple[Rule, ...] = ()
    name: str = ""
    description: str = ""
    """Of a limit on the sites, to follow "its"."""


@dataclass(slots=True)
class Ties:
    counted_in: list[Tally] = field(default_factory=list)
    required: list[Condition] = field(default_factory=list)
    spreads: list[Spread] = field(default_factory=list)
    """The hard ones, counting the domains that a new node could bring."""
    preferred_affinity: list[Condition] = field(default_factory=list)
    preferred_anti_affinity: list[Condition] = field(default_factory=list)
    preferred_spreads: list[Condition] = field(default_factory=list)


class Topology:
    def __init__(
        self, scope: Scope, classes: Sequence[PodClass], empty_domains: Collection[SpreadId] = ()
    ) -> None:
        """`empty_domains` names the spreads that are known to get a domain which their pods cannot fill."""
        self.scope = scope
        self.ties = {each: Ties() for each in classes}
        self.empty_domains = empty_domains
        self._classes = PodIndex(classes)
        self._tallies: dict[Hashable, Tally] = {}
        respect = scope.settings.planning.preference_policy == "Respect"
        for each in classes:
            self._add_spreads(each, respect)
            self._add_affinities(each, respect)
        self._add_inverse(classes)
        self._add_spot_shares(classes)
        self._add_shared_volumes(classes)

    def spreads_as_they_are(self, pod_class: PodClass) -> list[Spread]:
        """The class's hard spreads as kube-scheduler sees them, with no domain that lacks a node."""
        return [
            Spread(
                each.tally,
                pod_class,
                each.constraint,
                0,
                has_empty_domain=(pod_class, number) in self.empty_domains,
            )
            for number, each in enumerate(self.ties[pod_class].spreads)
        ]

    @cached_property
    def _namespaces(self) -> Mapping[str, Mapping[str, str]]:
        scope = self.scope
        in_use = [each.namespace for each in self.ties] + [each.namespace for each in scope.fleet.daemons]
        return namespace_labels(scope.snapshot, [*in_use, *scope.fleet.namespaces])

    def _query(self, term: PodAffinityTerm, owner: Labelled) -> PodQuery:
        return term_query(term, owner, {} if term.namespace_selector is None else self._namespaces)

    def _tally(self, key: str, query: PodQuery, sites: tuple[Bits, Bits] | None = None) -> Tally:
        """Spreads, which give `sites`, leave out terminating pods; affinities count them."""
        identity = (key, query, sites)
        if identity not in self._tallies:
            tally = self._tallies[identity] = Tally(self.scope, key, *(sites or ()))
            if tally.hosts:
                residents = self.scope.fleet.residents.select(query)
                tally.count_running(
                    each.active if sites else each.active + each.terminating for each in residents
                )
            self._enrol(tally, self._classes.select(query))
        return self._tallies[identity]

    def _enrol(self, tally: Tally, classes: Sequence[PodClass]) -> None:
        for each in classes:
            if each not in tally.members:
                tally.members[each] = None
                self.ties[each].counted_in.append(tally)

    def _add_spreads(self, pod_class: PodClass, respect: bool) -> None:
        ties = self.ties[pod_class]
        for constraint in pod_class.spec.topology_spread_constraints:
            if is_hard(constraint):
                known_empty = (pod_class, len(ties.spreads)) in self.empty_domains
                ties.spreads.append(self._spread(pod_class, constraint, known_empty))
            elif respect:
                ties.preferred_spreads.append(Condition(rules=(self._spread(pod_class, constraint, False),)))

    def _spread(self, pod_class: PodClass, constraint: TopologySpreadConstraint, known_empty: bool) -> Spread:
        scope = self.scope
        rows = included(scope.offerings, constraint, pod_class)
        hosts = scope.hosts_like(rows, included(scope.fleet, constraint, pod_class))
        tally = self._tally(constraint.topology_key, spread_query(constraint, pod_class), (rows, hosts))
        return Spread(tally, pod_class, constraint, pod_class.rows, has_empty_domain=known_empty)

    def _add_affinities(self, pod_class: PodClass, respect: bool) -> None:
        ties, affinity = self.ties[pod_class], pod_class.spec.affinity
        if affinity.pod_affinity.required:
            ties.required.append(self._attraction(pod_class, affinity.pod_affinity.required))
        for term in affinity.pod_anti_affinity.required:
            ties.required.append(self._repulsion(pod_class, term))
        if respect:
            for each in sorted(affinity.pod_affinity.preferred, key=lambda each: -each.weight):
                ties.preferred_affinity.append(self._attraction(pod_class, [each.pod_affinity_term]))
            for each in sorted(affinity.pod_anti_affinity.preferred, key=lambda each: -each.weight):
                ties.preferred_anti_affinity.append(self._repulsion(pod_class, each.pod_affinity_term))

    def _attraction(self, pod_class: PodClass, terms: Sequence[PodAffinityTerm]) -> Condition:
        query = all_of([self._query(term, pod_class) for term in terms])
        tallies = [self._tally(key, query) for key in dict.fromkeys(term.topology_key for term in terms)]
        rules = tuple(Attraction(tally, pod_class, query, tallies) for tally in tallies)
        daemon_rows, daemon_hosts = self._daemon_sites(query)
        if not daemon_rows | daemon_hosts:
            return Condition(rules=rules)
        # A DaemonSet brings the wanted pod to each of its nodes.
        condition = Condition(name=Attraction.name, description=rules[0].describe())
        for tally in tallies:
            rows, hosts = _occupied(tally)
            condition.rows &= daemon_rows | rows
            condition.hosts &= daemon_hosts | hosts
        return condition

    def _repulsion(self, pod_class: PodClass, term: PodAffinityTerm) -> Condition:
        query = self._query(term, pod_class)
        rule = Repulsion(self._tally(term.topology_key, query), pod_class, query)
        rows, hosts = self._daemon_sites(query)
        description = f"{rule.describe()}, which a DaemonSet's pods match" if rows else ""
        return Condition(~rows, ~hosts, (rule,), rule.name, description)

    def _daemon_sites(self, query: PodQuery) -> tuple[Bits, Bits]:
        """Where matching DaemonSet pods are still to arrive."""
        scope = self.scope
        daemons = [each for each in scope.fleet.daemons if query.matches(each)]
        if not daemons:
            return 0, 0
        rows = union(scope.room.running[each] for each in daemons)
        return rows, scope.hosts_like(rows, union(scope.fleet.awaiting_daemon[each] for each in daemons))

    def _add_inverse(self, classes: Sequence[PodClass]) -> None:
        """A required anti-affinity also keeps away the pods that it names."""
        scope = self.scope
        owners: dict[tuple[str, PodQuery], Tally | None] = {}

        def owners_of(term: PodAffinityTerm, owner: Labelled, workload: str) -> Tally | None:
            query = self._query(term, owner)
            if (identity := (term.topology_key, query)) not in owners:
                repelled = self._classes.select(query)
                tally = owners[identity] = Tally(scope, term.topology_key) if repelled else None
                for each in repelled:
                    assert tally is not None
                    self.ties[each].required.append(
                        Condition(rules=(Repulsion(tally, each, query, workload),))
                    )
            return owners[identity]

        for group in scope.fleet.repellers:
            if tally := owners_of(group.term, group.sample, group.workload):
                tally.count_running([group.hosts])
        for each in classes:
            for term in each.spec.affinity.pod_anti_affinity.required:
                if tally := owners_of(term, each, each.pods[0].workload):
                    self._enrol(tally, [each])
        for daemon, rows in scope.room.running.items():
            for term in daemon.spec.affinity.pod_anti_affinity.required:
                hosts = scope.fleet.awaiting_daemon[daemon]
                description = f"conflict with the anti-affinity of the DaemonSet {daemon.key}"
                for each in self._classes.select(self._query(term, daemon)):
                    self.ties[each].required.append(Condition(~rows, ~hosts, (), Repulsion.name, description))

    def _add_spot_shares(self, classes: Sequence[PodClass]) -> None:
        by_workload = defaultdict(list)
        for each in classes:
            if each.spot_share is not None:
                by_workload[each.pods[0].workload].append(each)
        for workload, own in by_workload.items():
            tally = spot_tally(self.scope, workload)
            self._enrol(tally, own)
            running = sum(self.scope.present >> index & 1 for index in self.scope.fleet.hosts_of(workload))
            counted = running + sum(len(each.pods) for each in own)
            for each in own:
                cap = spot_cap(each.spot_share or "", workload, counted, self.scope.snapshot)
                self.ties[each].required.append(Condition(rules=(SpotShare(tally, each, cap),)))

    def _add_shared_volumes(self, classes: Sequence[PodClass]) -> None:
        """A zonal volume is made where its first pod lands, and the other pods must follow."""
        by_claim = defaultdict(list)
        for each in classes:
            for claim in each.volumes.zonal_unbound:
                by_claim[claim].append(each)
        for sharing in by_claim.values():
            if sum(len(each.pods) for each in sharing) > 1:
                tally = Tally(self.scope, ZONE)
                self._enrol(tally, sharing)
                for each in sharing:
                    self.ties[each].required.append(
                        Condition(rules=(SharedVolume(tally, each, NO_PODS, [tally]),))
                    )


class SharedVolume(Attraction):
    name = "volumes"

    def describe(self) -> str:
        return "volume, which it shares with pods in another zone"


def _occupied(tally: Tally) -> tuple[Bits, Bits]:
    if tally.on_host:
        return 0, sum(1 << index for index in tally.occupied_hosts())
    sites = [each for value, each in tally.scope.domains(tally.key).items() if value in tally.counts]
    return union(rows for rows, _ in sites), union(hosts for _, hosts in sites)
