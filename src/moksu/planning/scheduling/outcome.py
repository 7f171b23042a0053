"""From a finished schedule, which knows only counts, to a plan that names pods."""

from collections import defaultdict
from itertools import islice

from moksu.api.pod import Pod
from moksu.planning.capacity.existing_node import State
from moksu.planning.model.spot_share import share_problem
from moksu.planning.plan import Plan, Refusal, Unschedulable
from moksu.planning.scheduling.claims import Widener
from moksu.planning.scheduling.refusals import refusals_of
from moksu.planning.scheduling.schedule import Bin, Schedule


def to_plan(schedule: Schedule) -> Plan:
    queues = {each: iter(each.pods) for each in schedule.classes}

    def pods_of(target: Bin) -> tuple[Pod, ...]:
        return tuple(
            pod for variant, count in target.pods.items() for pod in islice(queues[variant.pod_class], count)
        )

    on_claims, on_nodes = {}, {}
    for index, target in sorted(schedule.hosts.items()):
        host = schedule.scope.fleet.hosts[index]
        if target.pods and host.claim and host.state is State.COMING:
            on_claims[host.claim.name] = pods_of(target)
        elif target.pods:
            on_nodes[host.name] = pods_of(target)
    on_drafts = [pods_of(draft) for draft in schedule.drafts]
    refused: dict[tuple[str, tuple[Refusal, ...]], list[Pod]] = defaultdict(list)
    for pod_class, left in schedule.left.items():
        if left:
            refused[pod_class.pods[0].workload, refusals_of(schedule, pod_class)] += queues[pod_class]
    shares = (
        (each.pods[0], share_problem(each.spot_share))
        for each in schedule.classes
        if each.spot_share is not None
    )
    return Plan(
        new_nodes=tuple(Widener(schedule).new_nodes(on_drafts)),
        on_claims=on_claims,
        on_nodes=on_nodes,
        unschedulable=tuple(
            Unschedulable(pods=tuple(pods), refusals=why) for (_, why), pods in refused.items()
        ),
        warnings=tuple((pod, problem) for pod, problem in shares if problem),
    )
