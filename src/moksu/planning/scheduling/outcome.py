"""From a finished schedule, which knows only counts, to a plan that names pods."""

from collections import defaultdict
from itertools import islice

from moksu.api.pod import Pod
from moksu.planning.capacity.existing_node import NodeState
from moksu.planning.model.spot_share import share_problem
from moksu.planning.model.spreading import spreading_problem
from moksu.planning.plan import Plan, Refusal, Unschedulable
from moksu.planning.scheduling.claims import ClaimBuilder
from moksu.planning.scheduling.refusals import refusals_of
from moksu.planning.scheduling.schedule import PlannedNode, Schedule


def to_plan(schedule: Schedule) -> Plan:
    queues = {pod_class: iter(pod_class.pods) for pod_class in schedule.classes}

    def pods_of(target: PlannedNode) -> tuple[Pod, ...]:
        return tuple(
            pod for variant, count in target.pods.items() for pod in islice(queues[variant.pod_class], count)
        )

    on_claims, on_nodes = {}, {}
    for index, target in sorted(schedule.nodes.items()):
        existing = schedule.scope.cluster.nodes[index]
        if target.pods and existing.claim and existing.state is NodeState.COMING:
            on_claims[existing.claim.name] = pods_of(target)
        elif target.pods:
            on_nodes[existing.name] = pods_of(target)
    on_new_nodes = [pods_of(new_node) for new_node in schedule.new_nodes]
    refused: dict[tuple[str, tuple[Refusal, ...]], list[Pod]] = defaultdict(list)
    for pod_class, left in schedule.left.items():
        if left:
            refused[pod_class.pods[0].workload, refusals_of(schedule, pod_class)] += queues[pod_class]
    shares = (
        (pod_class.pods[0], share_problem(pod_class.spot_share))
        for pod_class in schedule.classes
        if pod_class.spot_share is not None
    )
    samples = (pod_class.pods[0] for pod_class in schedule.classes)
    unreadable = ((pod, spreading_problem(pod, schedule.scope.snapshot)) for pod in samples)
    return Plan(
        new_nodes=tuple(ClaimBuilder(schedule).new_nodes(on_new_nodes)),
        on_claims=on_claims,
        on_nodes=on_nodes,
        unschedulable=tuple(
            Unschedulable(pods=tuple(pods), refusals=why) for (_, why), pods in refused.items()
        ),
        warnings=tuple((pod, problem) for pod, problem in (*shares, *unreadable) if problem),
    )
