"""The planner: from a snapshot to a plan. It does no I/O, and the same input gives the same plan.

First fit places the pods, the optimiser repacks the new nodes, and the verifier checks the result. A plan that
fails falls back to first fit's, and whatever fails in that is not bought. Where the cheapest plan leaves replicas
concentrated, it is made again with the default spreading, and that plan is taken if it costs little more.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from moksu.api.pod import Pod
from moksu.api.settings import Settings
from moksu.planning.capacity.cluster_nodes import cluster_nodes
from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.node_share import keep_node_shares
from moksu.planning.constraints.pod_classes import PodClass, classify, group_replicas
from moksu.planning.constraints.replica_spread import replica_caps
from moksu.planning.model.bits import Bits
from moksu.planning.model.buffers import buffer_pods, is_stand_in
from moksu.planning.model.headroom import missing_share
from moksu.planning.model.spreading import Spreading
from moksu.planning.plan import Narrowing, Plan, Refusal, Unschedulable
from moksu.planning.scheduling.attempts import simple_schedule
from moksu.planning.scheduling.improvement import improvements
from moksu.planning.scheduling.outcome import to_plan
from moksu.planning.scheduling.parts import independent_parts, joined
from moksu.planning.scheduling.pending import held_up_nodes, pods_to_place, without_ending_pods
from moksu.planning.scheduling.refusals import narrow
from moksu.planning.scheduling.schedule import Schedule
from moksu.planning.scheduling.spot_variety import vary_spot_types
from moksu.planning.scheduling.spread_price import spread_within_price
from moksu.planning.snapshot import Snapshot
from moksu.planning.verifier import PlanFault, verify


def plan_provisioning(snapshot: Snapshot, now: float, settings: Settings, *, optimise: bool = True) -> Plan:
    """Room for the pending pods, those on nodes that are being deleted, the buffers and the headroom."""
    if not (
        pods := [
            *pods_to_place(snapshot, now, settings),
            *buffer_pods(snapshot, settings),
            *snapshot.load.headroom,
        ]
    ):
        return Plan()
    if snapshot.load.churning:
        snapshot = without_ending_pods(snapshot, now)
    parts = independent_parts(snapshot, pods, settings)
    plan = joined([_provision(part, own, now, settings, optimise=optimise) for part, own in parts])
    return _without_small_top_ups(plan, snapshot.load.headroom) if snapshot.load.headroom else plan


def _without_small_top_ups(plan: Plan, headroom: Sequence[Pod]) -> Plan:
    """Headroom alone buys a node only once half of it is gone, or each few pods would buy a tiny one."""
    top_ups = [node for node in plan.new_nodes if node.pods and all(map(is_stand_in, node.pods))]
    if missing_share((pod for node in top_ups for pod in node.pods), headroom) < 0.5:
        plan = replace(
            plan,
            new_nodes=tuple(node for node in plan.new_nodes if not any(node is top_up for top_up in top_ups)),
        )
    return replace(
        plan, unschedulable=tuple(group for group in plan.unschedulable if not is_stand_in(group.pods[0]))
    )


def _provision(
    snapshot: Snapshot, pods: list[Pod], now: float, settings: Settings, *, optimise: bool
) -> Plan:
    scope, classes = prepare(snapshot, pods, now, settings)
    solve = partial(_plan, classes=classes, pending=True, optimise=optimise)
    if not optimise:
        return solve(scope)
    return vary_spot_types(scope, classes, spread_within_price(scope, classes, solve))


def plan_placement(
    snapshot: Snapshot,
    pods: Iterable[Pod],
    now: float,
    settings: Settings,
    *,
    without_nodes: Collection[str] = (),
    closed_nodes: Collection[str] = (),
    use_held: bool = True,
    optimise: bool = True,
    ceiling: float = math.inf,
    effort: float = 1.0,
) -> Plan:
    """Where just these pods would go if `without_nodes` were gone, and `closed_nodes` took no more.

    Nodes go by their own name or their claim's. Those that are gone still count against limits, since a
    replacement starts beside them. Without `use_held`, held and coming nodes are closed too. `ceiling` is the
    price of new nodes above which the caller has no use for the plan, so that it need not be the best.
    `effort` scales the optimiser's work.

    Running pods are placed no more concentrated than they are or than the default spreading allows, at any price.
    """
    if not (pods := list(pods)):
        return Plan()
    cluster = cluster_nodes(snapshot)
    closed = cluster.named(closed_nodes) | (0 if use_held else cluster.in_state[NodeState.COMING])
    scope, classes = prepare(snapshot, pods, now, settings, gone=cluster.named(without_nodes), closed=closed)
    solve = partial(_plan, classes=classes, pending=False, optimise=optimise, ceiling=ceiling, effort=effort)
    if any(pod.node_name for pod in pods):
        return solve(scope.with_caps(replica_caps(scope, classes, Spreading(as_at_present=True))))
    return spread_within_price(scope, classes, solve) if optimise else solve(scope)


def narrow_types(snapshot: Snapshot, pod: Pod, now: float, settings: Settings) -> list[Narrowing]:
    """How each pool's types narrow for a new node for this pod, once the other pending pods have their room.

    Empty for a pod that no node at all can take; `plan_provisioning` says why.
    """
    others = [other_pod for other_pod in pods_to_place(snapshot, now, settings) if other_pod.key != pod.key]
    scope, classes = prepare(snapshot, [*others, pod], now, settings)
    own = next(pod_class for pod_class in classes if any(member is pod for member in pod_class.pods))
    if own.problem:
        return []
    schedule = simple_schedule(scope, classes, pending=True)
    # A class that found room is shown as it stood before the plan took any.
    return narrow(schedule if schedule.left[own] else Schedule(scope, classes), own)


def prepare(
    snapshot: Snapshot,
    pods: Iterable[Pod],
    now: float,
    settings: Settings,
    *,
    gone: Bits = 0,
    closed: Bits = 0,
) -> tuple[Scope, list[PodClass]]:
    cluster, pods = cluster_nodes(snapshot), list(pods)
    if held_up := held_up_nodes(snapshot, now, settings):
        held_up &= ~cluster.named(pod.node_name for pod in pods)
    present = (cluster.all & ~cluster.in_state[NodeState.LEAVING] | held_up) & ~gone
    groups = group_replicas(pods, snapshot, settings)
    scope = Scope(snapshot, now, settings, (group.spec for group in groups), present=present, closed=closed)
    classes = classify(groups, scope)
    keep_node_shares(scope, classes)
    return scope, classes


def _plan(
    scope: Scope,
    classes: Sequence[PodClass],
    *,
    pending: bool,
    optimise: bool,
    ceiling: float = math.inf,
    effort: float = 1.0,
) -> Plan:
    def simple() -> Schedule:
        return simple_schedule(scope, classes, pending=pending)

    any_order = pending and not scope.settings.planning.bind_pods
    schedule = simple()
    failures: list[str] = []
    if optimise:
        for improvement in improvements(
            schedule, simple, pending=pending, ceiling=ceiling, any_order=any_order, effort=effort
        ):
            plan = to_plan(improvement.schedule)
            faults = (
                [improvement.fault] if improvement.fault else [fault.message for fault in verify(scope, plan)]
            )
            if not faults:
                bound = _in_dollars(improvement.lower_bound, plan)
                return replace(plan, lower_bound=bound, verifier_failures=tuple(failures))
            failures += faults
        schedule = simple()
    plan = to_plan(schedule)
    return _without_faulty(
        replace(plan, verifier_failures=tuple(failures)), verify(scope, plan), pending=pending
    )


def _in_dollars(score_bound: float, plan: Plan) -> float | None:
    """A bound on scores says nothing of prices once they weigh more than a node's disks."""
    paid = [node for node in plan.new_nodes if not node.committed and node.score > node.price]
    disks = sum(node.choice.instance_type.disk_price for node in paid)
    scores = sum(node.score for node in plan.new_nodes if not node.committed)
    if not math.isclose(scores, sum(node.uncovered_price for node in plan.new_nodes) + disks, abs_tol=1e-9):
        return None
    return min(max(score_bound - disks, 0.0), plan.hourly_cost)


def _without_faulty(plan: Plan, faults: Sequence[PlanFault], *, pending: bool) -> Plan:
    """A faulty new node is not bought. A fault on an existing node matters only where pods are evicted for it."""
    if not faults:
        return plan
    faulty = {fault.new_node: fault.message for fault in faults}
    lost = [
        (node.pods, faulty[position]) for position, node in enumerate(plan.new_nodes) if position in faulty
    ]
    if None in faulty and not pending:
        lost += [(pods, faulty[None]) for pods in (*plan.on_nodes.values(), *plan.on_claims.values())]
        plan = replace(plan, on_nodes={}, on_claims={})
    dropped = tuple(
        Unschedulable(
            pods=tuple(pod for pod in pods if pod.workload == workload),
            refusals=(
                Refusal(rule="verifier", message=f"its planned node failed moksu's own check ({message})"),
            ),
        )
        for pods, message in lost
        for workload in dict.fromkeys(pod.workload for pod in pods)
    )
    return replace(
        plan,
        new_nodes=tuple(node for position, node in enumerate(plan.new_nodes) if position not in faulty),
        unschedulable=plan.unschedulable + dropped,
        verifier_failures=tuple(
            dict.fromkeys((*plan.verifier_failures, *(fault.message for fault in faults)))
        ),
    )
