"""Leader election on virtual time. `tests/e2e/test_faults.py` freezes a real leader."""

import asyncio
import random

import pytest

from moksu.api.resources import LEASES
from moksu.kube.client import Client
from moksu.kube.clock import LoopClock
from moksu.kube.lease import LEASE_SECONDS, TERM_SECONDS, LeaderElection, is_moksu
from moksu.kube.transport import Response
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.transport import MemoryTransport
from moksu.simulation.link import ApiFaults, Link
from moksu.simulation.virtual_time import START, run_on_virtual_time

KEY = "kube-system/lease"


class Candidate:
    def __init__(self, api, name, seed=0):
        self.link = Link(MemoryTransport(api, random.Random(seed)), random.Random(seed))
        self.clock = LoopClock(START + 3600 * seed)  # No two machines agree on the time.
        self.election = LeaderElection(self.link, self.clock, name="lease", identity=name)
        self.working = False
        self.terms = 0
        self.task = asyncio.create_task(self.election.run(self.lead))

    async def lead(self):
        self.working, self.terms = True, self.terms + 1
        try:
            await asyncio.Event().wait()
        finally:
            self.working = False


def on_virtual_time(test):
    async def main():
        await test(ApiServer(LoopClock(START), random.Random(0)))

    return lambda: run_on_virtual_time(main())


async def leader_and_standby(api):
    leader = Candidate(api, "a")
    await asyncio.sleep(1)
    standby = Candidate(api, "b", seed=1)
    await asyncio.sleep(60)
    assert (leader.working, leader.terms, standby.terms) == (True, 1, 0)
    return leader, standby


async def seconds_until(check):
    loop = asyncio.get_running_loop()
    started = loop.time()
    async with asyncio.timeout(600):
        while not check():
            await asyncio.sleep(0.1)
    return loop.time() - started


@on_virtual_time
async def test_a_leader_that_is_cut_off_stops_well_before_the_standby_starts(api):
    leader, standby = await leader_and_standby(api)

    leader.link.partitioned = True

    assert await seconds_until(lambda: not leader.working) <= TERM_SECONDS
    assert not leader.election.is_leading()
    assert 4.9 <= await seconds_until(lambda: standby.working) <= 10


@on_virtual_time
async def test_a_leader_that_exits_hands_over_at_once(api):
    leader, standby = await leader_and_standby(api)

    leader.task.cancel()

    assert await seconds_until(lambda: standby.working) < 2.5
    assert api.get(LEASES, KEY).spec["leaseTransitions"] == 1


@on_virtual_time
async def test_a_lone_leader_rides_out_a_short_outage_and_returns_after_a_long_one(api):
    leader = Candidate(api, "a")
    await asyncio.sleep(3)

    for outage, terms in ((4, 1), (60, 2)):
        leader.link.partitioned = True
        await asyncio.sleep(outage)
        leader.link.partitioned = False
        await asyncio.sleep(20)
        assert (leader.working, leader.terms) == (True, terms)


@on_virtual_time
async def test_the_fence_closes_before_any_task_runs_after_the_machine_slept(api):
    leader, _ = await leader_and_standby(api)
    awake = leader.clock.now

    leader.clock.now = lambda: awake() + TERM_SECONDS

    assert not leader.election.is_leading()


@on_virtual_time
async def test_deleting_the_lease_does_not_let_a_standby_in_early(api):
    leader, standby = await leader_and_standby(api)

    leader.link.partitioned = True
    api.delete(LEASES, KEY, {})
    await seconds_until(lambda: standby.working)

    assert not leader.working


@on_virtual_time
async def test_karpenters_lease_is_respected_until_it_lapses(api):
    spec = {"holderIdentity": "karpenter-5d9f_1c2e", "leaseDurationSeconds": LEASE_SECONDS}
    api.create(LEASES, {"metadata": {"name": "lease", "namespace": "kube-system"}, "spec": spec})
    candidate = Candidate(api, "")

    assert await seconds_until(lambda: candidate.working) >= LEASE_SECONDS
    assert is_moksu(api.get(LEASES, KEY).spec["holderIdentity"])
    assert not is_moksu(spec["holderIdentity"])


@on_virtual_time
async def test_a_failure_of_the_work_is_raised_and_frees_the_lease(api):
    async def fail():
        raise ZeroDivisionError

    transport = MemoryTransport(api, random.Random(0))
    with pytest.raises(ZeroDivisionError):
        await LeaderElection(transport, api.clock, name="lease").run(fail)

    assert not (await Client(transport).get(LEASES, KEY)).spec.holder_identity


@on_virtual_time
async def test_there_are_never_two_leaders_on_a_bad_network(api):
    candidates = [Candidate(api, name, seed) for seed, name in enumerate("abc")]
    for candidate in candidates:
        candidate.link.faults = ApiFaults(throttled=0.1, failed=0.15, slow=0.3, answer_lost=0.15)

    for _ in range(8000):
        await asyncio.sleep(0.25)
        assert sum(each.working or each.election.is_leading() for each in candidates) <= 1

    assert all(candidate.terms for candidate in candidates)


@on_virtual_time
async def test_the_lease_is_renewed_with_put_and_keeps_what_others_wrote(api):
    leader, _ = await leader_and_standby(api)
    api.patch(LEASES, KEY, {"metadata": {"labels": {"team": "platform"}}})

    await asyncio.sleep(60)

    assert (leader.terms, leader.link.calls["PATCH"]) == (1, 0)
    assert api.get(LEASES, KEY).view.labels == {"team": "platform"}


@on_virtual_time
async def test_a_role_that_allows_only_patch_still_leads(api):
    leader, _ = await leader_and_standby(api)
    send = leader.link.request

    async def without_update(method, path, **options):
        return Response(403, b"{}") if method == "PUT" else await send(method, path, **options)

    leader.link.request = without_update
    await asyncio.sleep(60)

    assert (leader.working, leader.terms) == (True, 1)
