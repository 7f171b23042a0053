"""How large and how small a share of its pool one new node may be.

A pool may cap the share, so that losing a node loses little. Where pods keep arriving there is a floor too: a tiny
node fills at once, pays for its DaemonSets like any other, and is the first that consolidation replaces.
"""

from collections.abc import Sequence

from moksu.api.labels import HOSTNAME
from moksu.api.quantity import CPU
from moksu.planning.capacity.limits import counted_nodes_of
from moksu.planning.capacity.scope import Scope
from moksu.planning.constraints.pod_classes import PodClass
from moksu.planning.model.bits import Levels, indexes
from moksu.planning.model.spreading import max_node_share

# The floor is at most this share of the pool's CPUs, and at most this many.
_FLOOR_SHARE = 0.05
_HIGHEST_FLOOR = 16_000


def keep_node_shares(scope: Scope, classes: Sequence[PodClass]) -> None:
    """A class that fits no type within the bounds keeps the nearest types that it does fit."""
    wanted = min(1000 * scope.snapshot.load.least_cpus, _HIGHEST_FLOOR)
    for name, pool in scope.snapshot.pools.items():
        share = max_node_share(pool)
        # Under a limit, a floor could refuse a pod the last small node that it may have.
        floor = 0 if pool.spec.limits or scope.settings.planning.has_cluster_limit else wanted
        if share is None and not floor:
            continue
        in_pool, cpus = scope.table.of_pool(name), Levels(scope.room.allocatable(CPU))
        own = [pod_class for pod_class in classes if pod_class.offerings & in_pool]
        nodes = [node for node in counted_nodes_of(scope) if node.pool == name and not node.leaving]
        total = sum(node.capacity.get(CPU, 0) for node in nodes)
        total += sum(
            pod_class.requests.get(CPU, 0) * len(pod_class.pods)
            for pod_class in own
            if not (pod_class.displaced or pod_class.virtual)
        )
        for pod_class in own:
            sizes = cpus.amounts[indexes(pod_class.offerings & in_pool)]
            most = (
                sizes.max()
                if share is None
                else max(sizes[sizes <= share * total].max(initial=0), sizes.min())
            )
            least = 0 if _keeps_apart(pod_class) else min(floor, _FLOOR_SHARE * total, most)
            within = cpus.at_least(least) & ~cpus.at_least(most + 1)
            pod_class.offerings &= within | ~in_pool


def _keeps_apart(pod_class: PodClass) -> bool:
    """Each of these pods may need a new node of its own, and the floor would be paid for each."""
    spec, apart = pod_class.spec, pod_class.spec.affinity.pod_anti_affinity
    terms = (*apart.required, *(preferred.pod_affinity_term for preferred in apart.preferred))
    keys = {rule.topology_key for rule in terms} | {
        rule.topology_key for rule in spec.topology_spread_constraints
    }
    return bool(pod_class.ports) or HOSTNAME in keys
