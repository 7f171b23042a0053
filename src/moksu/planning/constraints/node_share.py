"""A pool's cap on how much of it one node may be, so that losing a node loses little."""

from collections.abc import Sequence

from moksu.api.quantity import CPU
from moksu.planning.capacity.limits import counted_nodes_of
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.model.bits import from_array, indexes
from moksu.planning.model.spreading import max_node_share


def leave_out_large_nodes(scope: Scope, classes: Sequence[PodClass]) -> None:
    """A class that fits no type within the cap keeps the smallest types that it does fit."""
    for name, pool in scope.snapshot.pools.items():
        if (share := max_node_share(pool)) is None:
            continue
        in_pool, cpus = scope.table.of_pool(name), scope.room.allocatable(CPU)
        own = [pod_class for pod_class in classes if pod_class.offerings & in_pool]
        staying = (
            node for node in counted_nodes_of(scope) if node.pool == name and scope.present >> node.index & 1
        )
        total = sum(node.capacity.get(CPU, 0) for node in staying)
        total += sum(pod_class.requests.get(CPU, 0) * len(pod_class.pods) for pod_class in own)
        for pod_class in own:
            smallest = cpus[indexes(pod_class.offerings & in_pool)].min()
            pod_class.offerings &= ~(in_pool & from_array(cpus > max(share * total, smallest)))
