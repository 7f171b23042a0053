"""How the client and its watches take answers that a real server gives only under load."""

import asyncio
import random
from contextlib import suppress

import pytest

from moksu.api.resources import NODES, PODS
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import LoopClock
from moksu.kube.errors import Conflict, error_for
from moksu.kube.transport import Response
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.transport import MemoryTransport
from moksu.simulation.virtual_time import START, run_on_virtual_time
from tests import builders as make


class Overloaded(MemoryTransport):
    """Refuses every watch, and loses the race for every eviction."""

    def __init__(self, refusal=None):
        self.api = ApiServer(LoopClock(START), random.Random(0))
        super().__init__(self.api, random.Random(0))
        self.refusal = refusal
        self.watched_at = []

    async def request(self, method, path, **options):
        if path.endswith("/eviction"):
            return Response(409, b'{"reason": "Conflict", "message": "the object has been modified"}')
        return await super().request(method, path, **options)

    def stream(self, path, query):
        self.watched_at.append(asyncio.get_running_loop().time())
        raise error_for(self.refusal)


@pytest.mark.parametrize(
    "refusal",
    [Response(429, b"{}", retry_after=20), Response(429, b'{"details": {"retryAfterSeconds": 20}}')],
)
def test_refused_watches_wait_as_asked_and_return_apart(refusal):
    async def main():
        server = Overloaded(refusal)
        with suppress(TimeoutError):
            await asyncio.wait_for(Cache(Client(server), (PODS, NODES)).run(), 35)
        return server.watched_at

    _, _, first_retry, second_retry = run_on_virtual_time(main())

    assert 20 < first_retry < second_retry - 0.1


def test_a_conflict_ends_an_eviction_only_if_the_pod_has_gone():
    async def main():
        server = Overloaded()
        client = Client(server)
        pod = await client.create(PODS, make.pod("web"))
        with pytest.raises(Conflict):
            await client.evict(pod)

        await client.delete(pod)
        await client.create(PODS, make.pod("web"))
        await client.evict(pod)

    run_on_virtual_time(main())
