"""The kinds of limit, as refusals name them, and what a node counts for against one."""

from moksu.api.quantity import NODES, Resources
from moksu.api.settings.planning import ANY_GPU

POOL_LIMIT = "pool-limit"
CLUSTER_LIMIT = "cluster-limit"
RESERVATION = "reservation"
COMMITMENT = "commitment"
DOLLARS = "dollars an hour"


def amount_of(capacity: Resources, resource: str) -> int:
    if resource == NODES:
        return 1
    if resource == ANY_GPU:
        return sum(amount for name, amount in capacity.items() if name.endswith("/gpu"))
    return capacity.get(resource, 0)
