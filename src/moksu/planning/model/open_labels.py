"""The values to give labels that a pool's requirements leave open, such as `team In [a, b, c]`.

Each combination multiplies the pool's offerings. Where there are few, all are offered. Otherwise the pods'
demands choose them.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, product

from moksu.api.podspec import PodSpec
from moksu.api.requirements import Requirement
from moksu.planning.model.pool_rules import PoolRules
from moksu.planning.model.selectors import affinity_terms, mentioned, selector_requirements

Combination = tuple[tuple[str, str], ...]
"""A value for each open label that a node gets."""
_Options = dict[str, list[str | None]]

_FEW = 128
_MAX_OFFERINGS = 500_000
"""Of one pool. Demands beyond it wait for a later plan."""


@dataclass(frozen=True)
class LabelDemands:
    pods: Sequence[PodSpec] = ()
    daemons: Sequence[PodSpec] = ()
    claims: Sequence[Sequence[Requirement]] = ()
    """The requirements of claims that have not launched, whose combinations must be among the offerings."""
    other_keys: Collection[str] = ()
    """Labels that running pods' anti-affinities and volumes depend on."""

    def combinations(self, pool: PoolRules) -> tuple[Combination, ...]:
        if not pool.open_labels:
            return ((),)
        # A label that nothing mentions takes its first value.
        options = {
            key: pool.values_of(key, sorted(self._named.get(key, ())))[: None if key in self._named else 1]
            for key in pool.open_labels
        }
        if math.prod(map(len, options.values())) <= _FEW:
            chosen: Iterator[tuple[str | None, ...]] = product(*options.values())
        else:
            chosen = islice(self._demanded(options), max(_FEW, _MAX_OFFERINGS // (len(pool.allowed) or 1)))
        return tuple(
            tuple((key, value) for key, value in zip(options, values, strict=True) if value is not None)
            for values in dict.fromkeys(chosen)
        )

    def _demanded(self, options: _Options) -> Iterator[tuple[str | None, ...]]:
        """One combination for each demand, and then the others that spreads and affinities could want."""
        merged: list[_Options] = []
        demands = chain(self.claims, *map(_demands_of, self.pods))
        for demand in dict.fromkeys(
            tuple(part for part in whole if part.key in options) for whole in demands
        ):
            self._merge(merged, _narrowed(options, demand))
        products = [
            product(*(values if key in self._topology_keys else values[:1] for key, values in wanted.items()))
            for wanted in merged or [options]
        ]
        yield from [next(combinations) for combinations in products]
        yield from chain(*products)

    def _merge(self, merged: list[_Options], wanted: _Options) -> None:
        """Demands that agree share a combination, so that their pods can share a node."""
        for position, other in enumerate(merged):
            both: _Options = {}
            for key, values in wanted.items():
                if values == other[key]:
                    both[key] = values
                elif key in self._topology_keys or not (
                    shared := list(filter(other[key].__contains__, values))
                ):
                    break
                else:
                    both[key] = shared
            else:
                merged[position] = both
                return
        merged.append(wanted)

    @cached_property
    def _topology_keys(self) -> set[str]:
        specs = (*self.pods, *self.daemons)
        spread = (rule.topology_key for spec in specs for rule in spec.topology_spread_constraints)
        return {
            *self.other_keys,
            *spread,
            *(term.topology_key for spec in specs for term in affinity_terms(spec)),
        }

    @cached_property
    def _named(self) -> dict[str, set[str]]:
        """The labels that any rule mentions, with the values that it names."""
        named: dict[str, set[str]] = defaultdict(set, {key: set() for key in self._topology_keys})
        for spec in (*self.pods, *self.daemons):
            for requirement in mentioned(spec):
                named[requirement.key].update(requirement.values)
        for requirement in chain(*self.claims):
            if requirement.key in named:
                named[requirement.key].update(requirement.values)
        return dict(named)


def _demands_of(spec: PodSpec) -> Iterator[tuple[Requirement, ...]]:
    """For each way to meet what it requires: with all its preferences, with each, and with none."""
    affinity = spec.affinity.node_affinity
    required = (
        [term.match_expressions for term in affinity.required.node_selector_terms]
        if affinity.required
        else [()]
    )
    preferred = [weighted.preference.match_expressions for weighted in affinity.preferred]
    for term in required:
        for liked in (tuple(chain(*preferred)), *preferred, ()):
            yield *selector_requirements(spec), *term, *liked


def _narrowed(options: _Options, demand: Sequence[Requirement]) -> _Options:
    """A requirement that no value meets is passed over, so that the refusal names it and no other."""
    narrowed = dict(options)
    for requirement in demand:
        values = narrowed[requirement.key]
        narrowed[requirement.key] = list(filter(requirement.admits, values)) or values
    return narrowed
