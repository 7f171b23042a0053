"""The target of consolidation: which nodes to give up, and where their pods then go.

The choice is made on a model that only approximates the rules between pods. The plan that comes with it is the
planner's own, verified like any other, so a flaw in the model can cost a saving but never break a rule.
"""

from collections.abc import Collection, Mapping

from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.planning.capacity.cluster_nodes import cluster_nodes
from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.constraints.replica_spread import replica_caps
from moksu.planning.disruption.target_problem import TargetProblem
from moksu.planning.model.spreading import Spreading
from moksu.planning.optimiser.solver import solve
from moksu.planning.plan import Plan
from moksu.planning.planner import plan_placement, prepare
from moksu.planning.scheduling.schedule import Schedule
from moksu.planning.snapshot import Snapshot

_ATTEMPTS = 3
_PASSING_EFFORT = 0.3
_MANY_PODS = 1000


def choose_target(
    snapshot: Snapshot,
    keep_prices: Mapping[str, float],
    now: float,
    settings: Settings,
    *,
    closed_nodes: Collection[str] = (),
    minimum: float = 0.0,
) -> tuple[tuple[str, ...], Plan] | None:
    """The candidates to remove and a plan for all their movable pods, or None if all should stay.

    `keep_prices` names the candidates, each with what keeping it costs, as a score; the caller takes
    off whatever moving its pods is worth. The plan is cheaper than the removed nodes at those prices. One that
    saves less than `minimum` may be returned, but has had little work.
    """
    cluster = cluster_nodes(snapshot)
    pods = {
        name: [pod for pod in cluster.nodes[cluster.index_of[name]].usage.pods if pod.movable]
        for name in sorted(keep_prices)
    }
    removed = _worth_removing(snapshot, pods, keep_prices, now, settings, closed_nodes, minimum)
    for _ in range(_ATTEMPTS):
        if not removed:
            break
        moving = [pod for name in removed for pod in pods[name]]
        price = sum(keep_prices[name] for name in removed)
        plan = plan_placement(
            snapshot,
            moving,
            now,
            settings,
            without_nodes=removed,
            closed_nodes=closed_nodes,
            use_held=False,
            ceiling=price - minimum,
            effort=_effort(snapshot, len(moving)),
        )
        if not plan.unschedulable:
            saves = sum(node.score for node in plan.new_nodes) < price
            return (removed, plan) if saves else None
        stuck = {pod.node_name for group in plan.unschedulable for pod in group.pods}
        removed = tuple(name for name in removed if name not in stuck)
    return None


def _effort(snapshot: Snapshot, pods: int) -> float:
    """A target need not be the best if the load, or the many moves towards it, will change it again."""
    return _PASSING_EFFORT if snapshot.load.churning or pods > _MANY_PODS else 1.0


def _worth_removing(
    snapshot: Snapshot,
    pods: Mapping[str, list[Pod]],
    keep_prices: Mapping[str, float],
    now: float,
    settings: Settings,
    closed_nodes: Collection[str],
    minimum: float,
) -> tuple[str, ...]:
    if not any(pods.values()):
        return tuple(name for name in pods if keep_prices[name] > 0)
    cluster = cluster_nodes(snapshot)
    closed = cluster.named(closed_nodes) | cluster.in_state[NodeState.COMING]
    every_pod = [pod for own in pods.values() for pod in own]
    scope, classes = prepare(snapshot, every_pod, now, settings, gone=cluster.named(pods), closed=closed)
    # Pods that keep to a zone would keep to their own in the model, so it spreads over nodes alone.
    scope = scope.with_caps(replica_caps(scope, classes, Spreading(zone_share=None, as_at_present=True)))
    model = TargetProblem(
        Schedule(scope, classes), {cluster.index_of[name]: keep_prices[name] for name in pods}, closed
    )
    effort = _effort(snapshot, len(every_pod))
    ceiling = sum(keep_prices.values()) - minimum
    kept = model.nodes_used(solve(model.problem, effort, start=model.as_it_stands(), ceiling=ceiling))
    return tuple(name for name in pods if cluster.index_of[name] not in kept and keep_prices[name] > 0)
