"""How many nodes a pool keeps whatever its pods need."""

from moksu.api.annotations import declare
from moksu.api.errors import InputError
from moksu.api.nodepool import NodePool
from moksu.api.settings import Settings

MIN_NODES = declare(
    "moksu.sh/min-nodes",
    "NodePool",
    "The fewest nodes that a dynamic pool keeps, within its limits, even when they are empty.",
)


def min_nodes(pool: NodePool) -> int:
    """Raises InputError if the annotation cannot be read; the pool must then give up no node."""
    text = pool.annotations.get(MIN_NODES, "0").strip()
    if not (text.isascii() and text.isdigit() and len(text) <= 6):
        raise InputError(f"{MIN_NODES} is {text[:40]!r}, and must be a whole number of nodes, such as 3")
    if pool.is_static and MIN_NODES in pool.annotations:
        raise InputError(f"{MIN_NODES} is for dynamic pools, and this one sets replicas")
    return int(text)


def wanted_nodes(pool: NodePool, settings: Settings) -> int:
    """A static pool's replicas, or a dynamic one's minimum."""
    if pool.spec.replicas is not None:
        return pool.spec.replicas if settings.gates.static_capacity else 0
    try:
        return min_nodes(pool)
    except InputError:
        return 0
