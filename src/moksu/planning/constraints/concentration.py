"""Which workloads a plan leaves more concentrated than the default spreading allows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from moksu.api.labels import ZONE
from moksu.api.pod import Pod, WorkloadId
from moksu.planning.capacity.scope import Scope
from moksu.planning.model.spreading import ReplicaCaps
from moksu.planning.plan import Plan


def concentrated(scope: Scope, plan: Plan, caps: Mapping[WorkloadId, ReplicaCaps]) -> list[WorkloadId]:
    """Only a node or zone that the plan adds to counts. A new node counts in every zone that its claim lists."""
    cluster = scope.cluster
    added: dict[WorkloadId, Counter[int | str]] = defaultdict(Counter)
    for number, zones, pods in _placements(scope, plan):
        for workload, count in Counter(pod.workload_id for pod in pods).items():
            domains: list[int | str] = [number, *zones]
            for domain in domains:
                added[workload][domain] += count
    found = []
    for workload, cap in caps.items():
        staying = [index for index in cluster.nodes_of(workload) if scope.present >> index & 1]
        running = Counter([*staying, *(cluster.column(ZONE)[index] for index in staying)])
        for domain, count in added[workload].items():
            most = cap.node if isinstance(domain, int) else cap.zone
            if most is not None and running[domain] + count > most:
                found.append(workload)
                break
    return found


def _placements(scope: Scope, plan: Plan) -> Iterator[tuple[int, Sequence[str], Sequence[Pod]]]:
    cluster = scope.cluster
    for name, pods in (*plan.on_nodes.items(), *plan.on_claims.items()):
        index = cluster.index_of[name]
        zone = cluster.column(ZONE)[index]
        yield index, [zone] if zone else [], pods
    for number, node in enumerate(plan.new_nodes, cluster.size):
        listed = (
            wanted.values for wanted in node.requirements if wanted.key == ZONE and wanted.operator == "In"
        )
        yield number, next(listed, [node.choice.offering.zone]), node.pods
