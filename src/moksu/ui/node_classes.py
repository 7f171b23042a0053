"""The node classes of whichever provider a cluster's pools name.

No other provider's kind is asked for, since an account with least rights may not read it.
"""

import asyncio
from collections.abc import Callable, Collection
from typing import Any

from moksu.api.meta import Object
from moksu.api.nodepool import NodePool
from moksu.kube.client import Client
from moksu.kube.errors import KubeError
from moksu.kube.reflector import Reflector
from moksu.kube.store import Store
from moksu.providers.registry import DEFAULT_PROVIDER, provider_for


class WatchedClasses:
    def __init__(
        self, client: Client, pools: Store[NodePool], changed: Callable[[Object | None, Object | None], None]
    ) -> None:
        self.provider = DEFAULT_PROVIDER
        self._client = client
        self._pools = pools
        self._changed = changed
        self._reflector: Reflector[Any] | None = None
        self._replaced = asyncio.Event()
        pools.subscribe(self._follow_pools)

    @property
    def synced(self) -> bool:
        return self._reflector is None or self._reflector.synced.is_set()

    @property
    def errors(self) -> dict[str, KubeError]:
        error = self._reflector and self._reflector.error
        return {self.provider.node_class.name: error} if error else {}

    def frozen(self) -> dict[str, Any]:
        return self._reflector.store.frozen() if self._reflector else {}

    def values(self) -> Collection[Object]:
        return self.frozen().values()

    async def run(self) -> None:
        while True:
            self._replaced.clear()
            async with asyncio.TaskGroup() as tasks:
                watch = tasks.create_task(self._reflector.run()) if self._reflector else None
                await self._replaced.wait()
                if watch:
                    watch.cancel()

    def _follow_pools(self, old: NodePool | None, new: NodePool | None) -> None:
        if old and new:
            return  # a pool cannot change its kind of class
        provider = provider_for(self._pools.values())
        if provider is not self.provider or self._reflector is None:
            self.provider = provider
            self._reflector = Reflector(self._client, provider.node_class.resource, optional=True)
            self._reflector.store.subscribe(self._changed)
            self._replaced.set()
