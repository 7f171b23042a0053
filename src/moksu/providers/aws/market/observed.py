"""The memory and pod ENIs that real nodes report, which replace the estimates."""

from collections.abc import Callable, Collection
from typing import TypeVar

from moksu.api import labels
from moksu.api.core import Node
from moksu.api.nodeclaim import NodeClaim
from moksu.api.quantity import MEMORY
from moksu.kube.cache import Cache
from moksu.providers.aws.catalog.ec2 import POD_ENI

K = TypeVar("K")


class ObservedCapacity:
    """The least seen for each type. Memory goes by image too, since the kernel's share differs between them."""

    def __init__(self, cache: Cache, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self.memory: dict[tuple[str, str], int] = {}
        self.pod_enis: dict[str, int] = {}
        self.version = 0
        cache.nodes.subscribe(lambda _, node: self._learn(node, cache.claim_of(node) if node else None))
        cache.claims.subscribe(lambda _, claim: self._learn(cache.node_of(claim) if claim else None, claim))

    def forget_all_but(self, image_ids: Collection[str]) -> None:
        self.memory = {key: size for key, size in self.memory.items() if key[1] in image_ids}

    def _learn(self, node: Node | None, claim: NodeClaim | None) -> None:
        if node is None or claim is None or not claim.status.image_id:
            return
        type_name = claim.labels.get(labels.INSTANCE_TYPE, "")
        self._keep_least(self.memory, (type_name, claim.status.image_id), node.capacity.get(MEMORY, 0))
        self._keep_least(self.pod_enis, type_name, node.capacity.get(POD_ENI, 0))

    def _keep_least(self, seen: dict[K, int], key: K, amount: int) -> None:
        """Zero says nothing: pod ENIs are advertised late, and only where they are switched on."""
        if 0 < amount < seen.get(key, amount + 1):
            seen[key] = amount
            self.version += 1
            self._on_change()
