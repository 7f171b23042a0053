"""Splits the pods into parts that cannot affect one another, each with only the pools that it could use.

A plan's work grows with its pods times its offerings, so planning the parts apart keeps it linear in pools.
When in doubt, pods stay in one part.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from itertools import chain, islice
from typing import Any

from moksu.api import labels as keys
from moksu.api.core import untolerated
from moksu.api.pod import Pod
from moksu.api.podspec import PodSpec
from moksu.api.requirements import Requirement
from moksu.api.settings import Settings
from moksu.catalog.types import InstanceType
from moksu.planning.caches import CacheKey, Caches, Memo
from moksu.planning.capacity.cluster_nodes import cluster_nodes, share_nodes
from moksu.planning.capacity.offerings import rules_of_pool
from moksu.planning.constraints.pod_classes import Replicas, group_replicas
from moksu.planning.filters.node_affinity import selected
from moksu.planning.filters.taints import tolerated
from moksu.planning.model.bits import Bits, disjoint_unions, from_flags, members, union
from moksu.planning.model.commitments import commitments_of
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.model.pod_index import PodIndex, namespace_labels, spread_query, term_query
from moksu.planning.model.pool_rules import PoolRules
from moksu.planning.model.selectors import affinity_terms, selector_requirements
from moksu.planning.plan import Plan
from moksu.planning.snapshot import Snapshot

# With fewer there is little to gain, and a refusal can name every pool.
_MANY_POOLS = 5
_POOLS_IN_A_REFUSAL = 3

_PART_CACHES = CacheKey(lambda: Memo[Caches](64))


def independent_parts(
    snapshot: Snapshot, pods: list[Pod], settings: Settings
) -> Iterator[tuple[Snapshot, list[Pod]]]:
    planning = settings.planning
    shared_limits = planning.has_cluster_limit or commitments_of(planning)
    if len(snapshot.pools) < _MANY_POOLS or shared_limits:
        yield snapshot, pods
        return
    pools, cluster = _Pools(snapshot), cluster_nodes(snapshot)
    groups = group_replicas(pods, snapshot, settings)
    usable = {group: pools.needed_by(group.spec) for group in groups}
    places = {}
    for group, own in usable.items():
        nodes = selected(cluster, group.spec) & tolerated(cluster, group.spec.tolerations)
        places[group] = (own | pools.reserving if own & pools.reserving else own) | nodes << len(pools.rules)
    links = _Links()
    for group, overlapping in zip(places, _overlapping(list(places.values())), strict=True):
        links.join(group, overlapping, group.pods[0].workload, *_claims_of(group))
    for group, others in _selections(groups, snapshot):
        links.join(group, *others)
    for part in links.sets(groups):
        own = union(usable[group] or pools.nearest(group.spec) for group in part)
        names = [pools.rules[index].name for index in members(own)]
        yield _with_pools(snapshot, names), [pod for group in part for pod in group.pods]


def joined(plans: Sequence[Plan]) -> Plan:
    if len(plans) == 1:
        return plans[0]
    bounds = [plan.lower_bound for plan in plans if plan.new_nodes]
    whole: dict[str, Any] = {"lower_bound": None if None in bounds else sum(filter(None, bounds))}
    for field in fields(Plan):
        values = [getattr(plan, field.name) for plan in plans]
        if isinstance(values[0], Mapping):
            whole[field.name] = {key: value for mapping in values for key, value in mapping.items()}
        elif isinstance(values[0], tuple):
            whole[field.name] = tuple(chain(*values))
    return Plan(**whole)


def _with_pools(snapshot: Snapshot, names: Sequence[str]) -> Snapshot:
    if len(names) == len(snapshot.pools):
        return snapshot
    caches = snapshot.caches[_PART_CACHES].get(tuple(names), snapshot.caches.for_part)
    part = replace(snapshot, pools={name: snapshot.pools[name] for name in names}, caches=caches)
    share_nodes(snapshot, part)
    return part


class _Pools:
    """Which pools might suit a pod, judged without looking at their offerings."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.rules = [rules_of_pool(pool, snapshot) for _, pool in sorted(snapshot.pools.items())]
        self._all = (1 << len(self.rules)) - 1
        distinct = {id(pool.types): pool.types for pool in self.rules}
        self._type_keys = {
            key: {label for listed in types for label in listed.labels} for key, types in distinct.items()
        }
        with_reservations = {key for key, types in distinct.items() if _has_reservations(types)}
        self.reserving = from_flags(id(pool.types) in with_reservations for pool in self.rules)
        """These may draw on the same reservation."""
        self._admitting = cache(
            lambda wanted: from_flags(self._may_meet(pool, wanted) for pool in self.rules)
        )
        self._tolerated = cache(
            lambda tolerations: from_flags(
                not untolerated(pool.taints_with(()), tolerations) for pool in self.rules
            )
        )

    def needed_by(self, spec: PodSpec) -> Bits:
        """Those that could launch for the pod, and those whose new nodes would count in its spreads."""
        by_labels, by_taints = self._selected(spec), self._tolerated(spec.tolerations)
        pools: Bits = by_labels & by_taints
        for spread in spec.topology_spread_constraints:
            counted = self._all if spread.node_affinity_policy == "Ignore" else by_labels
            pools |= counted & by_taints if spread.node_taints_policy == "Honor" else counted
        return pools

    def nearest(self, spec: PodSpec) -> Bits:
        """For a pod that no pool suits, the few that its refusal should name."""
        pools = self._selected(spec) or self._tolerated(spec.tolerations) or self._all
        return union(1 << index for index in islice(members(pools), _POOLS_IN_A_REFUSAL))

    def _selected(self, spec: PodSpec) -> Bits:
        pools, required = self._meeting(selector_requirements(spec)), spec.affinity.node_affinity.required
        if required is None:
            return pools
        return pools & union(self._meeting(term.match_expressions) for term in required.node_selector_terms)

    def _meeting(self, requirements: Iterable[Requirement]) -> Bits:
        pools = self._all
        for requirement in requirements:
            pools &= self._admitting(requirement)
        return pools

    def _may_meet(self, pool: PoolRules, wanted: Requirement) -> bool:
        key = canonical_key(wanted.key)
        if key in pool.open_labels:
            return any(map(wanted.admits, pool.values_of(key, wanted.values)))
        if key in pool.labels:
            return wanted.admits(pool.labels[key])
        if key in self._type_keys[id(pool.types)] or key in pool.offering_keys or keys.is_set_by_cloud(key):
            listed = (own.values for own in pool.requirements if own.key == key and own.operator == "In")
            return all(any(map(wanted.admits, values)) for values in listed)
        return key in (keys.HOSTNAME, keys.OS) or wanted.admits(None)


def _has_reservations(types: Iterable[InstanceType]) -> bool:
    return any(offering.remaining is not None for listed in types for offering in listed.offerings)


def _overlapping(masks: Sequence[Bits]) -> list[Bits]:
    """For each mask, the union of all that overlap it, directly or through others."""
    unions = disjoint_unions(masks)
    found = {mask: next((other for other in unions if other & mask), 0) for mask in dict.fromkeys(masks)}
    return [found[mask] for mask in masks]


def _claims_of(group: Replicas) -> Iterator[tuple[str, str]]:
    claims = (volume.persistent_volume_claim for volume in group.spec.volumes)
    return ((group.pods[0].namespace, claim.claim_name) for claim in claims if claim)


def _selections(groups: Sequence[Replicas], snapshot: Snapshot) -> Iterator[tuple[Replicas, list[Replicas]]]:
    """The groups that each one's spreads and affinities select."""
    group_of = {group.pods[0].key: group for group in groups}
    index = PodIndex(group.pods[0] for group in groups)
    namespaces = namespace_labels(snapshot, {group.pods[0].namespace for group in groups})
    first_asked: dict[object, Replicas] = {}
    for group in groups:
        pod = group.pods[0]
        queries = [spread_query(spread, pod) for spread in group.spec.topology_spread_constraints]
        for query in (*queries, *(term_query(term, pod, namespaces) for term in affinity_terms(group.spec))):
            if query in first_asked:
                yield group, [first_asked[query]]
            elif chosen := index.select(query):
                first_asked[query] = group
                yield group, [group_of[other.key] for other in chosen]


class _Links:
    """A disjoint-set forest."""

    def __init__(self) -> None:
        self._parent: dict[Hashable, Hashable] = {}

    def join(self, first: Hashable, *others: Hashable) -> None:
        for other in others:
            self._parent[self._root(first)] = self._root(other)

    def sets(self, groups: Iterable[Replicas]) -> list[list[Replicas]]:
        found = defaultdict(list)
        for group in groups:
            found[self._root(group)].append(group)
        return sorted(found.values(), key=lambda part: min(group.pods[0].key for group in part))

    def _root(self, item: Hashable) -> Hashable:
        while (parent := self._parent.get(item, item)) != item:
            self._parent[item] = self._parent.get(parent, parent)
            item = parent
        return item
