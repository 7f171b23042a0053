import pytest

from moksu.api import labels as keys
from moksu.api.resources import NODE_CLAIMS, NODE_CLASSES, NODE_POOLS, NODES
from moksu.providers.simulated.faults import Nodes
from moksu.providers.simulated.provider import SimulatedProvider
from tests import builders as make
from tests.simulation.harness import evictions, simulated

NO_FINALIZERS = {"metadata": {"finalizers": None}}


async def one_running_node(sim, **pool):
    sim.apply(make.pool(**pool), make.deployment("web", 1))
    await sim.until_ready(1)
    await sim.advance(5)
    return sim.claims()[0], sim.nodes()[0]


@simulated
async def test_a_node_carries_what_karpenter_would_put_on_it(sim):
    claim, node = await one_running_node(sim, labels={"team": "a"})
    pool = sim.get(NODE_POOLS, "default")

    wanted = {"team": "a", keys.NODE_POOL: "default", keys.NODE_CLASS: "default"}
    assert (wanted | {keys.REGISTERED: "true", keys.INITIALIZED: "true"}).items() <= node.labels.items()
    assert claim.metadata.finalizers == node.metadata.finalizers == (keys.TERMINATION_FINALIZER,)
    assert [owner.uid for owner in claim.metadata.owner_references] == [pool.uid]
    assert [owner.uid for owner in node.metadata.owner_references] == [claim.uid]
    assert claim.annotations[keys.POOL_HASH] == pool.annotations[keys.POOL_HASH]
    assert (claim.is_true("Ready"), claim.status.node_name) == (True, node.name)
    assert (node.spec.taints, node.spec.unschedulable) == ((), False)
    assert (pool.status.nodes, pool.status.resources["cpu"]) == (1, "2")
    assert pool.is_true("NodeRegistrationHealthy")


@pytest.mark.parametrize("writes", range(1, 14))
@simulated
async def test_a_kill_after_any_write_of_a_launch_still_gives_one_node(sim, writes):
    sim.apply(make.pool())
    await sim.advance(5)
    sim.controller.kill_after_writes(writes)
    sim.apply(make.deployment("web", 2))
    await sim.advance(20)

    sim.restart_controller()
    await sim.until_ready(2, timeout=20)
    await sim.advance(10)

    assert (len(sim.claims()), len([*sim.cloud.instances()])) == (1, 1)
    assert sim.claims()[0].is_true("Ready")
    assert not sim.nodes()[0].spec.unschedulable


@simulated
async def test_a_startup_taint_delays_initialisation_and_buys_no_second_node(sim):
    sim.set_faults(startup_taint_seconds=90)
    sim.apply(make.pool(template={"startupTaints": [{"key": "cni", "effect": "NoSchedule"}]}))
    sim.apply(make.deployment("web", 1))
    await sim.advance(60)
    assert [claim.condition("Initialized").reason for claim in sim.claims()] == ["StartupTaintsExist"]

    await sim.until_ready(1, timeout=40)

    assert len(sim.claims()) == 1


@simulated
async def test_nodes_that_never_join_are_given_up_and_mark_their_pool(sim):
    sim.set_faults(never_join=(Nodes(),))
    sim.apply(make.pool(), make.deployment("web", 1))
    (first,) = await sim.until(sim.claims)
    await sim.advance(14 * 60)
    assert [claim.name for claim in sim.claims()] == [first.name]

    await sim.advance(17 * 60)

    assert sim.get(NODE_CLAIMS, first.name) is None
    assert len([*sim.cloud.instances()]) == 1
    assert sim.get(NODE_POOLS, "default").condition("NodeRegistrationHealthy").reason == "RegistrationFailed"


@simulated
async def test_a_launch_that_keeps_failing_is_given_up_after_five_minutes(sim):
    sim.set_faults(launch_errors=(Nodes(),))
    sim.apply(make.pool(), make.deployment("web", 1))
    (first,) = await sim.until(sim.claims)

    await sim.until(lambda: sim.get(NODE_CLAIMS, first.name) is None)

    assert 299 <= sim.elapsed <= 310
    assert len(sim.logs("will retry")) < 20


@simulated
async def test_a_claim_made_by_hand_is_launched(sim):
    spec = {"nodeClassRef": make.CLASS_REF, "requirements": [make.requirement(keys.INSTANCE_TYPE, "In", "l")]}
    sim.apply(
        {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "own"}, "spec": spec}
    )

    await sim.until(lambda: sim.claims()[0].is_true("Ready"))
    sim.delete(NODE_CLAIMS, "own")

    await sim.until(lambda: not (sim.claims() or sim.nodes() or [*sim.cloud.instances()]))


@simulated
async def test_a_claim_whose_instance_has_vanished_is_collected(sim):
    claim, node = await one_running_node(sim)

    await sim.cloud.end(node.name)

    await sim.until(
        lambda: sim.get(NODE_CLAIMS, claim.name) is None and sim.get(NODES, node.name) is None, 300
    )
    await sim.until_ready(1)


@simulated
async def test_an_instance_whose_claim_has_vanished_is_drained_and_ended(sim):
    claim, node = await one_running_node(sim)
    evicted = evictions(sim)
    sim.kill_controller()
    sim.patch(NODES, node.name, {"metadata": {"ownerReferences": None}})
    sim.patch(NODE_CLAIMS, claim.name, NO_FINALIZERS)
    sim.delete(NODE_CLAIMS, claim.name)
    sim.start_controller()

    await sim.until(lambda: sim.get(NODES, node.name) is None, 300)

    assert len(evicted) == 1
    assert [instance.machine.provider_id for instance in sim.cloud.instances()] == [
        sim.claims()[0].provider_id
    ]


@simulated
async def test_an_instance_whose_node_was_forced_out_is_not_left_running(sim):
    claim, node = await one_running_node(sim)

    sim.patch(NODES, node.name, NO_FINALIZERS)
    sim.delete(NODES, node.name)

    await sim.until(lambda: sim.get(NODE_CLAIMS, claim.name) is None, 30)
    assert claim.provider_id not in [instance.machine.provider_id for instance in sim.cloud.instances()]


@simulated
async def test_deleting_a_pool_removes_its_nodes(sim):
    await one_running_node(sim)

    sim.delete(NODE_POOLS, "default")

    await sim.until(lambda: not (sim.claims() or sim.nodes() or [*sim.cloud.instances()]), 60)


@simulated
async def test_claims_of_an_older_hash_version_are_adopted_without_drifting(sim):
    claim, _ = await one_running_node(sim)
    sim.kill_controller()
    old = {"metadata": {"annotations": {keys.POOL_HASH: "1", keys.POOL_HASH_VERSION: "v2"}}}
    sim.patch(NODE_POOLS, "default", old)
    sim.patch(NODE_CLAIMS, claim.name, old)

    sim.start_controller()
    await sim.advance(600)

    assert [(each.name, each.annotations[keys.POOL_HASH]) for each in sim.claims()] == [
        (claim.name, claim.annotations[keys.POOL_HASH])
    ]


@simulated
async def test_nothing_launches_on_a_class_that_says_it_is_not_ready(sim, monkeypatch):
    async def leave_the_status(provider, name):
        pass

    monkeypatch.setattr(SimulatedProvider, "_mark_ready", leave_the_status)
    sim.restart_controller()
    unready = {"type": "Ready", "status": "False", "reason": "Testing", "message": "out of order"}
    unready["lastTransitionTime"] = sim.server.timestamp()
    sim.patch(NODE_CLASSES, "default", {"status": {"conditions": [unready]}}, "status")
    by_hand = {"metadata": {"name": "by-hand"}, "spec": {"nodeClassRef": make.CLASS_REF, "requirements": []}}
    sim.apply({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", **by_hand})
    sim.apply(make.pool(), make.deployment("web", 1))

    await sim.advance(60)

    assert (sim.claims(), list(sim.cloud.instances())) == ([], [])
    assert "out of order" in sim.events("FailedScheduling")[-1].message
