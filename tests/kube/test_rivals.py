"""A leader beside a Karpenter whose Lease is in another namespace, on virtual time."""

import asyncio
import random

from moksu.kube.client import Client
from moksu.kube.clock import LoopClock
from moksu.kube.lease import LEASE_SECONDS, LeaderElection
from moksu.kube.rivals import POLL_SECONDS, Rivals
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.transport import MemoryTransport
from moksu.simulation.link import ApiFaults, Link
from moksu.simulation.virtual_time import START, run_on_virtual_time


def test_nothing_is_done_while_another_namespaces_lease_is_renewed():
    async def main():
        clock, working = LoopClock(START), []
        transport = MemoryTransport(ApiServer(clock, random.Random(0)), random.Random(0))

        async def lead():
            working.append(True)
            try:
                await asyncio.Event().wait()
            finally:
                working.append(False)

        def start_karpenter(link):
            election = LeaderElection(link, clock, name="lease", namespace="default", identity="karpenter")
            return asyncio.create_task(election.run(asyncio.Event().wait))

        karpenter = start_karpenter(transport)
        await asyncio.sleep(1)
        own = LeaderElection(transport, clock, name="lease")
        moksu = asyncio.create_task(
            own.run(lambda: Rivals(Client(transport), own.lease_key).lead_without(lead))
        )
        await asyncio.sleep(120)
        assert working == []

        karpenter.cancel()
        await asyncio.sleep(POLL_SECONDS + 1)
        assert working == [True]

        link = Link(transport, random.Random(0))
        karpenter = start_karpenter(link)
        await asyncio.sleep(POLL_SECONDS + 1)
        assert working == [True, False]

        link.faults = ApiFaults(failed=1)
        await asyncio.sleep(LEASE_SECONDS + 2 * POLL_SECONDS + 1)
        assert working == [True, False, True]
        moksu.cancel()
        karpenter.cancel()
        await asyncio.wait((moksu, karpenter))

    run_on_virtual_time(main())
