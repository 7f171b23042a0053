"""The rules that tie pods to other pods, as conditions that the final placement must meet."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

import msgspec

from moksu.api.core import untolerated
from moksu.api.labels import HOSTNAME
from moksu.api.podspec import PodAffinityTerm, TopologySpreadConstraint
from moksu.planning.capacity.daemons import Daemon
from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.constraints.spread import is_hard
from moksu.planning.model.pod_index import (
    Labelled,
    PodIndex,
    PodQuery,
    all_of,
    namespace_labels,
    spread_query,
    term_query,
)
from moksu.planning.verifier.layout import Layout, PlanFault, PlannedGroup

Domain = str | int | None


def topology_faults(layout: Layout) -> Iterator[PlanFault]:
    checks = _Checks(layout)
    yield from checks.spreads()
    yield from checks.running_anti_affinities()
    for group in layout.groups:
        yield from checks.affinities(group)
        yield from checks.anti_affinities(group)


class _Checks:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._scope = layout.scope
        self._planned = PodIndex(layout.groups)
        self._daemons: dict[PodQuery, set[Daemon]] = {}
        self._counts: dict[tuple[PodQuery, str], tuple[Counter[Domain], Counter[Domain]]] = {}

    def spreads(self) -> Iterator[PlanFault]:
        """Groups with the same constraint are judged together, as one workload."""
        included: dict[bytes, dict[int, Domain]] = {}
        owners: dict[tuple[bytes, PodQuery, int, int], list[PlannedGroup]] = defaultdict(list)
        for group in self._layout.groups:
            spec = group.spec
            hard = [constraint for constraint in spec.topology_spread_constraints if is_hard(constraint)]
            for rule in hard:
                policies = (rule.topology_key, rule.node_affinity_policy, rule.node_taints_policy)
                inputs = (spec.node_selector, spec.affinity.node_affinity.required, spec.tolerations)
                nodes = msgspec.json.encode(
                    (policies, inputs, [constraint.topology_key for constraint in hard])
                )
                if nodes not in included:
                    included[nodes] = self._included(
                        group, rule, [constraint.topology_key for constraint in hard]
                    )
                owners[nodes, spread_query(rule, group), rule.max_skew, rule.min_domains or 1].append(group)
        for (nodes, query, max_skew, min_domains), groups in owners.items():
            yield from self._spread(included[nodes], query, max_skew, min_domains, groups)

    def _included(
        self, group: PlannedGroup, rule: TopologySpreadConstraint, all_keys: list[str]
    ) -> dict[int, Domain]:
        return {
            number: self._domain(number, rule.topology_key)
            for number, view in ((number, self._layout.view(number)) for number in self._numbers)
            if all(self._domain(number, key) is not None for key in all_keys)
            and (rule.node_affinity_policy == "Ignore" or view.is_selected_by(group.spec))
            and (rule.node_taints_policy != "Honor" or not untolerated(view.taints, group.spec.tolerations))
        }

    def _spread(
        self,
        domain_of: dict[int, Domain],
        query: PodQuery,
        max_skew: int,
        min_domains: int,
        groups: list[PlannedGroup],
    ) -> Iterator[PlanFault]:
        """Pods that count but carry no such rule may come last, so they raise the floor and nothing else."""
        cluster = self._scope.cluster
        bound = Counter(
            domain_of[existing]
            for running in cluster.running_pods.select(query)
            for existing in running.active
            if existing in domain_of
        )
        final = bound.copy()
        owners = set(groups)
        for group in self._planned.select(query):
            for number, count in group.on.items():
                if number in domain_of:
                    final[domain_of[number]] += count
                    bound[domain_of[number]] += count * (group in owners)

        def floor(domains: set[Domain]) -> int:
            return (
                min(final[domain] for domain in domains) if min_domains <= len(domains) <= len(final) else 0
            )

        overall = floor(set(domain_of.values())) if max(bound.values(), default=0) > max_skew else 0
        for group in groups:
            for number in group.on:
                if number not in domain_of:
                    yield self._layout.fault(
                        number, f"it lacks a label that {group.sample.workload} spreads over"
                    )
                elif (ahead := bound[domain_of[number]] - max_skew) > overall:
                    # A pod for an open node is placed before any new node joins.
                    is_open = number < cluster.size and cluster.nodes[number].state is NodeState.OPEN
                    if not is_open or ahead > floor(
                        {domain for index, domain in domain_of.items() if index < cluster.size}
                    ):
                        yield self._layout.fault(number, f"{group.sample.workload} would pass its maxSkew")

    def affinities(self, group: PlannedGroup) -> Iterator[PlanFault]:
        if not (terms := group.spec.affinity.pod_affinity.required):
            return
        query = all_of([self._query(term, group) for term in terms])
        is_match = query.matches(group)
        for term in terms:
            running, planned = self._matching(query, term.topology_key)
            own: Counter[Domain] = Counter()
            for number, count in group.on.items():
                own[self._domain(number, term.topology_key)] += count * is_match
            seed = None
            for number in group.on:
                domain = self._domain(number, term.topology_key)
                joined = running[domain] or planned[domain] > own[domain] or self._has_daemon(number, query)
                if not joined and seed is None and is_match and not running:
                    seed = domain
                if domain is None or not (joined or domain == seed):
                    yield self._layout.fault(
                        number, f"{group.sample.workload} has no pod to join on {term.topology_key}"
                    )

    def anti_affinities(self, group: PlannedGroup) -> Iterator[PlanFault]:
        for term in group.spec.affinity.pod_anti_affinity.required:
            query = self._query(term, group)
            running, planned = self._matching(query, term.topology_key)
            itself = query.matches(group)
            for number in group.on:
                domain = self._domain(number, term.topology_key)
                if domain is not None and (
                    running[domain] + planned[domain] > itself or self._has_daemon(number, query)
                ):
                    yield self._layout.fault(
                        number, f"{group.sample.workload} meets a pod that it avoids on {term.topology_key}"
                    )

    def running_anti_affinities(self) -> Iterator[PlanFault]:
        for owners in self._scope.cluster.anti_affinity_owners:
            key = owners.term.topology_key
            for group in self._planned.select(self._query(owners.term, owners.sample)):
                barred = {
                    self._domain(existing, key) for existing in owners.nodes if existing in self._numbers
                } - {None}
                for number in group.on:
                    if self._domain(number, key) in barred:
                        yield self._layout.fault(
                            number, f"{owners.workload} keeps {group.sample.workload} away on {key}"
                        )

    @cached_property
    def _numbers(self) -> dict[int, None]:
        return dict.fromkeys(self._layout.numbers())

    @cached_property
    def _namespaces(self) -> list[str]:
        return [
            *self._scope.cluster.namespaces,
            *(group.namespace for group in self._layout.groups),
            *(daemon.namespace for daemon in self._scope.cluster.daemons),
        ]

    def _query(self, term: PodAffinityTerm, owner: Labelled) -> PodQuery:
        known = (
            {}
            if term.namespace_selector is None
            else namespace_labels(self._scope.snapshot, set(self._namespaces))
        )
        return term_query(term, owner, known)

    def _domain(self, number: int, key: str) -> Domain:
        if key == HOSTNAME:
            return number
        cluster = self._scope.cluster
        return cluster.column(key)[number] if number < cluster.size else self._layout.view(number).label(key)

    def _has_daemon(self, number: int, query: PodQuery) -> bool:
        if query not in self._daemons:
            self._daemons[query] = set(filter(query.matches, self._scope.cluster.daemons))
        return bool(matching := self._daemons[query]) and not matching.isdisjoint(
            self._layout.coming_daemons(number)
        )

    def _matching(self, query: PodQuery, key: str) -> tuple[Counter[Domain], Counter[Domain]]:
        """The running and the planned pods that match, by domain."""
        if (query, key) not in self._counts:
            nodes = (
                existing
                for running in self._scope.cluster.running_pods.select(query)
                for existing in running.active + running.terminating
            )
            running = Counter(self._domain(existing, key) for existing in nodes if existing in self._numbers)
            running.pop(None, None)
            planned: Counter[Domain] = Counter()
            for group in self._planned.select(query):
                for number, count in group.on.items():
                    planned[self._domain(number, key)] += count
            self._counts[query, key] = (running, planned)
        return self._counts[query, key]
