"""Weighs the default spreading against what it costs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from moksu.api.pod import WorkloadId
from moksu.planning.capacity.limits import counted_nodes_of
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.concentration import concentrated
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.constraints.replica_spread import replica_caps
from moksu.planning.model.bits import lowest
from moksu.planning.model.spreading import Spreading
from moksu.planning.plan import Plan

_ROUNDING = 1e-9


def spread_within_price(scope: Scope, classes: Sequence[PodClass], solve: Callable[[Scope], Plan]) -> Plan:
    """Returns the most widely spread plan that costs at most `--spread-max-cost` more than the cheapest."""
    cheapest = solve(scope)
    # Where nothing has to be bought, kube-scheduler or an earlier plan decides.
    if not cheapest.new_nodes:
        return cheapest
    allowed = scope.settings.planning.spread_max_cost * _bill(scope, cheapest) + _ROUNDING
    attempts, tried = [Spreading()], list[object]()
    while attempts:
        spreading = attempts.pop(0)
        caps = replica_caps(scope, classes, spreading)
        if not (unspread := concentrated(scope, cheapest, caps)):
            break
        if caps in tried:
            continue
        tried.append(caps)
        plan = solve(scope.with_caps(caps))
        extra = max(plan.hourly_cost - cheapest.hourly_cost, plan.uncovered_cost - cheapest.uncovered_cost)
        sound = plan.pods_left_out <= cheapest.pods_left_out and not plan.verifier_failures
        if sound and extra <= allowed and len(concentrated(scope, plan, caps)) < len(unspread):
            return replace(plan, lower_bound=cheapest.lower_bound)
        if spreading == Spreading():
            costly = frozenset(_costly(scope, classes, allowed)).intersection(unspread)
            if 0 < len(costly) < len(unspread):
                attempts.append(Spreading(exempt=costly))
            attempts += [Spreading(zone_share=1), Spreading(zone_share=None)]
    return cheapest


def _bill(scope: Scope, plan: Plan) -> float:
    """Adds up what the pools that the plan buys from would then cost."""
    pools = {node.pool for node in plan.new_nodes}
    existing = (node.price for node in counted_nodes_of(scope) if node.pool in pools and not node.leaving)
    return plan.hourly_cost + sum(existing)


def _costly(scope: Scope, classes: Sequence[PodClass], allowed: float) -> Iterator[WorkloadId]:
    """Finds the workloads that fit their cheapest node, where a second such node would cost too much."""
    for pod_class in classes:
        cheapest = lowest(pod_class.offerings)
        if cheapest >= 0 and scope.table.prices[cheapest] > allowed:
            together = {name: amount * len(pod_class.pods) for name, amount in pod_class.requests.items()}
            if scope.room.holding(together) >> cheapest & 1:
                yield pod_class.pods[0].workload_id
