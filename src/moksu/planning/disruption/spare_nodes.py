"""The nodes that a cluster has to spare, which the pods' own comings and goings may empty for nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from moksu.api.labels import ZONE
from moksu.api.quantity import CPU, MEMORY
from moksu.planning.capacity.cluster_nodes import cluster_nodes
from moksu.planning.disruption.survey import Candidate, Survey
from moksu.planning.model.records import UNWANTED

# A node that is unwanted already counts as this much emptier, so that near ties do not move the marks about.
_HEAD_START = 0.7


def spare_nodes(survey: Survey, nodes: Sequence[Candidate]) -> Iterator[Candidate]:
    """Yields the nodes with fewest pods for their price, for as long as the rest of their pool has room for these.

    Sums are enough here, since a wrong guess only steers pods less well.
    """
    cluster = cluster_nodes(survey.outlook.real)
    free: dict[str, Counter[str]] = defaultdict(Counter)
    in_zone = Counter[tuple[str, str | None]]()
    for candidate in survey.candidates:
        in_zone[candidate.pool.name, candidate.node.labels.get(ZONE)] += 1
        for name in (CPU, MEMORY):
            free[candidate.pool.name][name] += int(cluster.free(name)[cluster.index_of[candidate.name]])

    def pods_per_dollar(node: Candidate) -> tuple[float, str]:
        pods = node.disruption_cost * (_HEAD_START if node.node.has_taint(UNWANTED) else 1)
        return pods / (survey.prices.listed[node.name] or 1e-9), node.name

    for node in sorted(nodes, key=pods_per_dollar):
        index, room, zone = (
            cluster.index_of[node.name],
            free[node.pool.name],
            (node.pool.name, node.node.labels.get(ZONE)),
        )
        size = {
            name: int(cluster.free(name)[index]) + sum(pod.requests.get(name, 0) for pod in node.movable)
            for name in (CPU, MEMORY)
        }
        if in_zone[zone] > 1 and all(room[name] >= amount for name, amount in size.items()):
            room.subtract(size)
            in_zone[zone] -= 1
            yield node
