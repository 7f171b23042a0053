"""What nodes add to the bill, and how much of that their pods do not need."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np

from moksu.api import labels as keys
from moksu.api.class_kinds import is_billed
from moksu.api.nodeclaim import NodeClaim
from moksu.api.quantity import Resources, total
from moksu.api.settings import Settings
from moksu.planning.capacity.cluster_nodes import cluster_nodes
from moksu.planning.capacity.existing_node import ExistingNode, NodeState
from moksu.planning.capacity.offerings import offering_table, score_of
from moksu.planning.model.commitments import apply_commitments, commitments_of
from moksu.planning.model.open_labels import LabelDemands
from moksu.planning.optimiser.relaxation import add_columns, add_empty_rows, new_highs
from moksu.planning.plan import NewNode
from moksu.planning.snapshot import Snapshot

ESTIMATE_ERROR = 0.16
"""Nine in ten of the bundled price estimates are within this share of the real price."""

_Priced = tuple[Mapping[str, str], float]


class NodePrices:
    def __init__(self, snapshot: Snapshot, settings: Settings) -> None:
        self._snapshot = snapshot
        self._settings = settings
        self._commitments = commitments_of(settings.planning)

    def saving(
        self, gone: Collection[NodeClaim], new: Iterable[NewNode], *, bought: Collection[NodeClaim] = ()
    ) -> float:
        """What the hourly bill falls by. `bought` are new nodes that exist already."""
        added = [(node.choice.labels, node.price) for node in new] + self._priced(bought)
        others: list[_Priced] = []
        if self._commitments:
            names = {claim.name for claim in (*gone, *bought)}
            others = self._priced(claim for claim in self._staying if claim.name not in names)
        return self._bill(others + self._priced(gone)) - self._bill(others + added)

    def uncertainty(self, gone: Sequence[NodeClaim], new: Iterable[NewNode]) -> float:
        """The part of a saving that may be an error of estimate. A simulated cloud bills what its catalog says."""
        if not any(is_billed(claim.provider_id) for claim in gone):
            return 0.0
        types = filter(None, map(self._snapshot.instance_type_of, gone))
        guessed = any(instance_type.estimated_prices for instance_type in types)
        bought = sum(node.price for node in new if guessed or node.choice.instance_type.estimated_prices)
        # Only what is swapped can be misjudged: a node that simply goes saves its price, whatever that is.
        return bought * ESTIMATE_ERROR / (1 - ESTIMATE_ERROR)

    @cached_property
    def listed(self) -> dict[str, float]:
        """The prices of the claims that are not being deleted, by name. A claim of unknown price is left out."""
        prices = ((claim.name, self._snapshot.price_of(claim)) for claim in self._staying)
        return {name: price for name, price in prices if price is not None}

    @cached_property
    def uncovered(self) -> Mapping[str, float]:
        """The listed prices less commitments, which cover the best used nodes first and leave the others free to go."""
        if not self._commitments:
            return self.listed
        names = sorted(
            self.listed, key=lambda name: (self.waste.get(name, 0) / (self.listed[name] or 1), name)
        )
        prices, _ = apply_commitments(
            self._commitments, self._priced(self._snapshot.claims[name] for name in names)
        )
        return dict(zip(names, prices, strict=True))

    def keep_score(self, name: str) -> float:
        """What keeping a listed claim costs, on the scale of the scores by which new nodes are chosen."""
        score, listed = score_of(self._snapshot, self._snapshot.claims[name]), self.listed[name]
        return self.uncovered[name] * score / listed if score and listed else self.uncovered[name]

    @cached_property
    def waste(self) -> dict[str, float]:
        """Each claim's price, less the least that its pods' requests could cost."""
        return {name: max(0.0, self.listed[name] - worth) for name, worth in self._worth.items()}

    @cached_property
    def lower_bounds(self) -> dict[str, float]:
        bounds: dict[str, float] = defaultdict(float)
        for name, worth in self._worth.items():
            bounds[self._snapshot.claims[name].pool_name] += worth
        return dict(bounds)

    @cached_property
    def _worth(self) -> dict[str, float]:
        groups: dict[tuple[str, str], dict[str, ExistingNode]] = defaultdict(dict)
        for existing in cluster_nodes(self._snapshot).nodes:
            if (
                existing.claim
                and existing.claim.name in self.listed
                and existing.state is not NodeState.LEAVING
            ):
                kind = existing.claim.labels.get(keys.CAPACITY_TYPE, keys.ON_DEMAND)
                groups[existing.claim.pool_name, kind][existing.claim.name] = existing
        worth = {}
        for (pool_name, kind), nodes in groups.items():
            daemons = {
                name: total(pod.requests for pod in existing.usage.daemons.values())
                for name, existing in nodes.items()
            }
            requests = {
                name: _less(existing.usage.requests, daemons[name]) for name, existing in nodes.items()
            }
            overhead = min(
                filter(None, daemons.values()), key=lambda requests: requests.get("cpu", 0), default={}
            )
            units = self._unit_prices(pool_name, kind, total(requests.values()), overhead)
            for name, own in requests.items():
                worth[name] = sum(amount * units.get(resource, 0) for resource, amount in own.items())
        return worth

    def _unit_prices(
        self, pool_name: str, kind: str, demand: Resources, overhead: Resources
    ) -> dict[str, float]:
        """Works out what each resource costs in the cheapest set of fractional nodes that has room for the demand."""
        pool = offering_table(self._snapshot, self._settings, LabelDemands()).pools.get(pool_name)
        offered = [pair for pair in (pool.allowed if pool else ()) if pair[1].capacity_type == kind]
        cheapest = {
            instance_type: offering.price
            for instance_type, offering in sorted(offered, key=lambda kind_: -kind_[1].price)
        }
        names = [
            name
            for name in sorted(demand)
            if demand[name] and any(instance_type.allocatable.get(name) for instance_type in cheapest)
        ]
        if not names:
            return {}
        room = np.array(
            [
                [instance_type.allocatable.get(name, 0) - overhead.get(name, 0) for name in names]
                for instance_type in cheapest
            ]
        )
        wanted = np.array([demand[name] for name in names], dtype=np.float64)
        highs = new_highs()
        add_empty_rows(highs, np.ones(len(names)), np.full(len(names), np.inf))
        add_columns(highs, np.array(list(cheapest.values())), np.clip(room / wanted, 0, 1e6))
        highs.run()
        duals = np.maximum(np.array(highs.getSolution().row_dual), 0)
        return dict(zip(names, (duals / wanted).tolist(), strict=True))

    @cached_property
    def _staying(self) -> list[NodeClaim]:
        return [claim for _, claim in sorted(self._snapshot.claims.items()) if not claim.deleting]

    def _priced(self, claims: Iterable[NodeClaim]) -> list[_Priced]:
        return [(claim.labels, self._snapshot.price_of(claim) or 0.0) for claim in claims]

    def _bill(self, nodes: Sequence[_Priced]) -> float:
        return sum(apply_commitments(self._commitments, nodes)[0])


def _less(requests: Resources, taken: Resources) -> Resources:
    return {name: amount - taken.get(name, 0) for name, amount in requests.items()}
