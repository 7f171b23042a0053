"""What a move is worth. This is the one objective of consolidation.

A move is worth its saving for as long as that can be expected to last, less the time for which old and new nodes
are both paid, less its restarts. All three are stated in dollars an hour over that time, so the shorter a saving
will last, the more the other two weigh.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from moksu.api.labels import SPOT
from moksu.api.load import HOUR
from moksu.api.nodepool import BALANCED
from moksu.api.pod import Pod
from moksu.api.text import count
from moksu.catalog.scores import generation_of, scoring_of
from moksu.planning.capacity.spot_fallbacks import SPOT_TYPES
from moksu.planning.disruption.narrowing import narrow_all
from moksu.planning.disruption.survey import Candidate, Survey, disruption_cost
from moksu.planning.model.decisions import Cause, Move, Reason, Stay, dollars
from moksu.planning.model.records import surcharges_of
from moksu.planning.plan import Plan

SEARCHED_NODES = 150
"""One search looks at this many nodes, so a larger pool's minimum saving is a share of that many."""

NO_CHEAPER_FLEET = Stay(Cause.NO_CHEAPER_FLEET, "nothing cheaper was found for its pods")

_BALANCED_SCORE = 0.5
# A replacement is paid for from its launch, and the node that it replaces until it has drained.
_OVERLAP_SECONDS = 60.0
_MOVED_WEIGHT = 4.0
_ROUNDING = 1e-7


@dataclass
class _PoolTotals:
    nodes: int = 0
    price: float = 0.0
    disruption_cost: float = 0.0


class Appraiser:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._restart_costs: dict[str, float] = {}
        self._surcharges: dict[str, float] = {}
        self._pools: dict[str, _PoolTotals] = defaultdict(_PoolTotals)
        snapshot, disruption_costs = (
            survey.snapshot,
            {candidate.name: candidate.disruption_cost for candidate in survey.candidates},
        )
        for name, price in survey.prices.listed.items():
            claim = snapshot.claims[name]
            if name not in disruption_costs:
                node = snapshot.node_of(claim)
                disruption_costs[name] = sum(
                    disruption_cost(pod) for pod in (snapshot.pods_on(node) if node else ()) if pod.movable
                )
            totals = self._pools[claim.pool_name]
            totals.nodes += 1
            totals.price += price
            totals.disruption_cost += disruption_costs[name]

    def restart_cost(self, candidate: Candidate) -> float:
        """Removing the node must save this many dollars an hour to make up for restarting its pods."""
        if candidate.name not in self._restart_costs:
            survey, totals = self._survey, self._pools[candidate.pool.name]
            restarts = sum(disruption_cost(pod) * self._weight(pod) for pod in candidate.movable)
            share = (
                survey.settings.disruption.consolidation_move_cost * restarts / max(totals.disruption_cost, 1)
            )
            by_pods = share * HOUR / survey.snapshot.load.horizon
            self._restart_costs[candidate.name] = totals.price * max(by_pods, self._balanced_share(candidate))
        return self._restart_costs[candidate.name]

    def worth(self, removed: Sequence[Candidate], plan: Plan) -> float:
        """A move is worth making if this is above zero."""
        saving = self._survey.prices.saving([candidate.claim for candidate in removed], plan.new_nodes)
        overlap = plan.uncovered_cost * _OVERLAP_SECONDS / self._survey.snapshot.load.horizon
        return saving - overlap - sum(map(self.restart_cost, removed))

    def most_worth(self, removed: Sequence[Candidate]) -> float:
        """This is what removing the nodes would be worth if their pods fitted elsewhere for nothing."""
        return sum(self._survey.prices.listed[node.name] - self.restart_cost(node) for node in removed)

    def _weight(self, pod: Pod) -> float:
        """A pod that was moved lately costs more to move again."""
        moved_at = self._survey.snapshot.load.moved.get(pod.key)
        return 1 if moved_at is None else 1 + _MOVED_WEIGHT * max(0, 1 - (self._survey.now - moved_at) / HOUR)

    def minimum(self, removed: Sequence[Candidate]) -> float:
        """The least that a plan must save beyond its restarts."""
        policies = {candidate.pool.name: candidate.policy.min_saving for candidate in removed}
        bills = {
            name: self._pools[name].price * min(1, SEARCHED_NODES / self._pools[name].nodes)
            for name in policies
        }
        fixed = max(saving.hourly + self._surcharge(name) for name, saving in policies.items())
        return fixed + sum(saving.share * bills[name] for name, saving in policies.items())

    def _surcharge(self, pool_name: str) -> float:
        if pool_name not in self._surcharges:
            survey = self._survey
            stated = surcharges_of(survey.snapshot.pools[pool_name], survey.snapshot, survey.now)
            self._surcharges[pool_name] = sum(entry.hourly for entry in stated) + survey.known.surcharges.get(
                pool_name, 0
            )
        return self._surcharges[pool_name]

    def least_minimum(self, nodes: Sequence[Candidate]) -> float:
        """Of any plan that removes some of these nodes."""
        by_pool = {candidate.pool.name: candidate for candidate in nodes}
        return min((self.minimum([candidate]) for candidate in by_pool.values()), default=0.0)

    def too_little_to_save(self, nodes: Sequence[Candidate]) -> Stay | None:
        """Spares a search that would fall short even if the nodes' pods fitted elsewhere for nothing."""
        most = sum(
            max(0.0, self._survey.prices.listed[candidate.name] - self.restart_cost(candidate))
            for candidate in nodes
        )
        least = self.least_minimum(nodes)
        if most >= least - _ROUNDING:
            return None
        return Stay(
            Cause.SAVING_TOO_SMALL,
            f"the nodes that could go with it cost too little: a plan must save {dollars(least)}",
        )

    def appraise(
        self, removed: Sequence[Candidate], plan: Plan, *, minimum: float | None = None
    ) -> Move | Stay:
        survey, claims = self._survey, tuple(candidate.claim for candidate in removed)
        if plan.unschedulable:
            group = plan.unschedulable[0]
            return Stay(
                Cause.NO_CHEAPER_FLEET, f"no other node can take {group.pods[0].workload}: {group.reason}"
            )
        saving = survey.prices.saving(claims, plan.new_nodes)
        if saving <= _ROUNDING:
            return NO_CHEAPER_FLEET
        pods = tuple(pod for candidate in removed for pod in candidate.movable)
        doubt = survey.prices.uncertainty(claims, plan.new_nodes)
        needed = saving - self.worth(removed, plan) + (self.minimum(removed) if minimum is None else minimum)
        found = f"the best plan found saves {dollars(saving)}"
        if saving <= doubt:
            return Stay(Cause.SAVING_TOO_SMALL, f"{found}, which is within the error of estimated prices")
        if saving < needed - _ROUNDING or not self._is_balanced(removed, saving):
            return Stay(
                Cause.SAVING_TOO_SMALL,
                f"{found}, and moving {count(len(pods), 'pod')} must save {dollars(needed)}",
            )
        if stay := self._downgrade_stay(removed, plan, saving) or self._min_nodes_stay(removed, plan):
            return stay
        kinds = [node.choice.offering.capacity_type for node in plan.new_nodes]
        spot_for_spot = len(removed) == 1 and removed[0].is_spot and SPOT in kinds
        new_nodes = narrow_all(plan.new_nodes, saving - doubt, SPOT_TYPES if spot_for_spot else 1)
        if new_nodes is None and spot_for_spot:
            return Stay(
                Cause.SPOT_TO_SPOT,
                f"{found}, but one spot node replaces another only with {SPOT_TYPES} cheaper types",
            )
        if new_nodes is None:
            return Stay(
                Cause.NO_CHEAPER_FLEET, f"{found}, but too few cheaper types meet the pool's minValues"
            )
        return Move(
            reason=Reason.UNDERUTILIZED,
            claims=claims,
            pods=pods,
            new_nodes=new_nodes,
            on_nodes=plan.on_nodes,
            saving=saving,
        )

    def _downgrade_stay(self, removed: Sequence[Candidate], plan: Plan, saving: float) -> Stay | None:
        """A lower bill is not enough where it comes from slower processors."""
        if not plan.new_nodes:
            return None
        prices, found = self._survey.prices, f"the best plan found saves {dollars(saving)}"
        if any(scoring_of(candidate.pool).by_performance for candidate in removed):
            kept = sum(prices.keep_score(candidate.name) for candidate in removed)
            if sum(node.score for node in plan.new_nodes) >= kept:
                return Stay(Cause.NO_CHEAPER_FLEET, f"{found}, but costs more for its CPU performance")
        oldest_now = min(generation_of(candidate.claim.labels) for candidate in removed)
        oldest_new = min(generation_of(node.choice.instance_type.labels) for node in plan.new_nodes)
        price = sum(prices.listed[candidate.name] for candidate in removed)
        needed = price * self._survey.settings.planning.prefer_newer_within
        if 0 < oldest_new < oldest_now and saving < needed:
            return Stay(
                Cause.SAVING_TOO_SMALL, f"{found}, and an older generation must save {dollars(needed)}"
            )
        return None

    def _balanced_share(self, candidate: Candidate) -> float:
        """Karpenter's score, as the share of the pool's price that the node's removal must save."""
        if candidate.policy.consolidation != BALANCED:
            return 0.0
        totals = self._pools[candidate.pool.name]
        return _BALANCED_SCORE * (1 + candidate.disruption_cost) / (totals.nodes + totals.disruption_cost)

    def _is_balanced(self, removed: Sequence[Candidate], saving: float) -> bool:
        """Each Balanced pool is judged on its share of the saving, by price."""
        listed = self._survey.prices.listed
        price = sum(listed[candidate.name] for candidate in removed)
        surplus: dict[str, float] = defaultdict(float)
        for candidate in removed:
            needed = self._balanced_share(candidate) * self._pools[candidate.pool.name].price
            surplus[candidate.pool.name] += saving * listed[candidate.name] / price - needed
        return min(surplus.values()) >= -_ROUNDING

    def _min_nodes_stay(self, removed: Sequence[Candidate], plan: Plan) -> Stay | None:
        lost = Counter(candidate.pool.name for candidate in removed) - Counter(
            node.pool for node in plan.new_nodes
        )
        pools = (self._survey.snapshot.pools[name] for name in lost)
        short = next((pool for pool in pools if lost[pool.name] > self._survey.spare_nodes(pool)), None)
        return self._survey.min_nodes_stay(short) if short else None
