"""Whether a cheaper fleet is worth the restarts that it takes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from moksu.api.labels import SPOT
from moksu.api.nodepool import BALANCED
from moksu.api.text import count
from moksu.planning.capacity.spot_fallbacks import SPOT_TYPES
from moksu.planning.disruption.narrowing import narrow_all
from moksu.planning.disruption.survey import Candidate, Survey, disruption_cost
from moksu.planning.model.decisions import Cause, Move, Reason, Stay, dollars
from moksu.planning.plan import Plan

SEARCHED_NODES = 150
"""One search looks at this many nodes, so a larger pool's minimum saving is a share of that many."""

NO_CHEAPER_FLEET = Stay(Cause.NO_CHEAPER_FLEET, "no cheaper fleet was found for its pods")

_BALANCED_SCORE = 0.5
_ROUNDING = 1e-7


@dataclass
class _PoolTotals:
    nodes: int = 0
    price: float = 0.0
    disruption_cost: float = 0.0


class Appraiser:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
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

    def toll(self, candidate: Candidate) -> float:
        """The dollars an hour that removing the node must save to make up for restarting its pods."""
        totals = self._pools[candidate.pool.name]
        by_pods = (
            self._survey.settings.disruption.consolidation_move_cost
            * candidate.disruption_cost
            / max(totals.disruption_cost, 1)
        )
        return totals.price * max(by_pods, self._balanced_share(candidate))

    def minimum(self, removed: Sequence[Candidate]) -> float:
        """The least that a plan must save beyond its tolls."""
        policies = {candidate.pool.name: candidate.policy.min_saving for candidate in removed}
        bills = {
            name: self._pools[name].price * min(1, SEARCHED_NODES / self._pools[name].nodes)
            for name in policies
        }
        surcharges = self._survey.known.surcharges
        fixed = max(saving.hourly + surcharges.get(name, 0) for name, saving in policies.items())
        return fixed + sum(saving.share * bills[name] for name, saving in policies.items())

    def least_minimum(self, nodes: Sequence[Candidate]) -> float:
        """Of any plan that removes some of these nodes."""
        by_pool = {candidate.pool.name: candidate for candidate in nodes}
        return min((self.minimum([candidate]) for candidate in by_pool.values()), default=0.0)

    def too_little_to_save(self, nodes: Sequence[Candidate]) -> Stay | None:
        """Spares a search that would fall short even if the nodes' pods fitted elsewhere for nothing."""
        most = sum(
            max(0.0, self._survey.prices.listed[candidate.name] - self.toll(candidate)) for candidate in nodes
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
        needed = sum(map(self.toll, removed)) + (self.minimum(removed) if minimum is None else minimum)
        found = f"the best plan found saves {dollars(saving)}"
        if saving <= doubt:
            return Stay(Cause.SAVING_TOO_SMALL, f"{found}, which is within the error of estimated prices")
        if saving < needed - _ROUNDING or not self._is_balanced(removed, saving):
            return Stay(
                Cause.SAVING_TOO_SMALL,
                f"{found}, and moving {count(len(pods), 'pod')} must save {dollars(needed)}",
            )
        if stay := self._min_nodes_stay(removed, plan):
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

    def worthwhile_parts(self, removed: Sequence[Candidate], move: Move) -> list[Candidate]:
        """Nodes whose pods share a destination form a part. These are in parts that save more than their tolls."""
        part_of = {candidate.node.name: {candidate.node.name} for candidate in removed}
        for pods in (*(node.pods for node in move.new_nodes), *move.on_nodes.values()):
            joined = {name for source in {pod.node_name for pod in pods} for name in part_of.get(source, ())}
            part_of.update(dict.fromkeys(joined, joined))
        gains: dict[int, float] = defaultdict(float)
        for candidate in removed:
            gains[id(part_of[candidate.node.name])] += self._survey.prices.uncovered[
                candidate.name
            ] - self.toll(candidate)
        for node in move.new_nodes:
            gains[id(part_of.get(node.pods[0].node_name))] -= node.uncovered_price
        return [candidate for candidate in removed if gains[id(part_of[candidate.node.name])] > 0]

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
