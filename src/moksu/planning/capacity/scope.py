"""What one planning pass works on: the existing hosts that count, and the offerings that could be launched."""

from collections import defaultdict
from collections.abc import Iterable

from moksu.api import labels as keys
from moksu.api.nodeclaim import NodeClaim
from moksu.api.podspec import PodSpec
from moksu.api.settings import Settings
from moksu.planning.capacity.cluster_nodes import fleet_of
from moksu.planning.capacity.existing_node import State
from moksu.planning.capacity.offerings import Offerings, offerings_of
from moksu.planning.capacity.room import room_of
from moksu.planning.model.bits import Bits, members, union
from moksu.planning.model.pool_rules import Asked
from moksu.planning.model.selectors import affinity_terms, mentioned
from moksu.planning.snapshot import Snapshot

Domains = dict[str | None, tuple[Bits, Bits]]
"""For each value of a label, the rows and the hosts that have it."""


class Scope:
    def __init__(
        self,
        snapshot: Snapshot,
        now: float,
        settings: Settings,
        specs: Iterable[PodSpec] = (),
        *,
        present: Bits | None = None,
        closed: Bits = 0,
    ) -> None:
        """`specs` are those of the pods to place. `present` defaults to the hosts that are not leaving.

        The pods on a `closed` host count, but it is given no more.
        """
        self.snapshot = snapshot
        self.settings = settings
        self.fleet = fleet = fleet_of(snapshot)
        self.present = fleet.all & ~fleet.in_state[State.LEAVING] if present is None else present
        self.usable = self.present & (fleet.in_state[State.OPEN] | fleet.in_state[State.COMING]) & ~closed
        stalled = sum(1 << index for index in fleet.awaited if fleet.hosts[index].is_stalled(now))
        self.reserved = fleet.replacements | stalled
        """The hosts that take only the pods that they were bought for."""
        repelled_by = {each.term.topology_key for each in fleet.repellers}
        asked = _asked([*specs, *(daemon.spec for daemon in fleet.daemons)], repelled_by)
        self.offerings = offerings = offerings_of(snapshot, settings, asked)
        self.room = room_of(offerings, fleet)
        self.tiers = self._tiers()
        """The rows of the pools that launch for pods, by descending weight."""
        self.obtainable = offerings.available & self.room.for_daemons
        if not settings.gates.reserved_capacity:
            self.obtainable &= ~offerings.having(keys.CAPACITY_TYPE, keys.RESERVED)
        self.launchable = self.obtainable & union(self.tiers)
        self.options = {
            index: rows
            for index in members(fleet.in_state[State.COMING])
            if (host := fleet.hosts[index]).unlaunched
            and host.claim
            and (rows := _options(offerings, host.claim))
        }
        """For each claim that has not launched, the rows that it may become."""
        self._domains: dict[str, Domains] = {}
        self._within: dict[Bits, Bits] = {}
        self.undecided = sum(1 << index for index in self.options)

    def hosts_like(self, rows: Bits, hosts: Bits) -> Bits:
        """Corrects `hosts`, found by label, for claims whose labels are still open: all their options must do."""
        if not self.options:
            return hosts
        if rows not in self._within:
            self._within[rows] = sum(
                1 << index for index, options in self.options.items() if not options & ~rows
            )
        return hosts & ~self.undecided | self._within[rows]

    def domains(self, key: str) -> Domains:
        if key not in self._domains:
            rows, hosts = self.offerings.domains(key), self.fleet.domains(key)
            self._domains[key] = {
                value: (rows.get(value, 0), hosts.get(value, 0)) for value in {**rows, **hosts}
            }
        return self._domains[key]

    def why_idle(self, pool_name: str) -> str:
        """Why a pool launches nothing for pods; empty if it does."""
        pool = self.snapshot.pools[pool_name]
        if pool.deleting:
            return "the pool is being deleted"
        if pool.is_static:
            return "the pool is static (it sets replicas), so it never launches for pods"
        return self.snapshot.pool_problems.get(pool_name, "")

    def _tiers(self) -> list[Bits]:
        by_weight: dict[int, Bits] = defaultdict(int)
        for name, pool in self.snapshot.pools.items():
            if not self.why_idle(name):
                by_weight[pool.spec.weight or 0] |= self.offerings.of_pool(name)
        return [by_weight[weight] for weight in sorted(by_weight, reverse=True)]


def _asked(specs: Iterable[PodSpec], topology_keys: set[str]) -> Asked:
    asked: dict[str, set[str]] = defaultdict(set, {key: set() for key in topology_keys})
    for spec in specs:
        for requirement in mentioned(spec):
            asked[requirement.key].update(requirement.values)
        for rule in spec.topology_spread_constraints:
            asked.setdefault(rule.topology_key, set())
        for term in affinity_terms(spec):
            asked.setdefault(term.topology_key, set())
    return {key: tuple(sorted(values)) for key, values in asked.items()}


def _options(offerings: Offerings, claim: NodeClaim) -> Bits:
    pool = offerings.pools.get(claim.pool_name)
    if pool is None:
        return 0
    rows = offerings.of_pool(pool.name)
    for requirement in claim.spec.requirements:
        narrowed = rows & offerings.matching([requirement])
        # An open label that no pod mentions has rows for one of its values only.
        if narrowed or requirement.key not in pool.open_labels:
            rows = narrowed
    return rows
