"""`moksu release` clears what only a running controller would, and nothing else."""

from moksu.api import resources
from moksu.api.core import DISRUPTED
from moksu.api.pod import SURGING
from moksu.controllers.disruption.release import release_all
from moksu.planning.model.records import UNWANTED
from tests import builders as b
from tests.controllers.disruption.test_consolidation import BULK
from tests.controllers.disruption.test_surge import begin_a_surge_that_cannot_end
from tests.controllers.disruption.watchers import assert_clean, start_on, types_of
from tests.simulation.harness import simulated


async def release(sim, **options):
    return [each async for each in release_all(sim.client, **options)]


@simulated(catalog=BULK, spread_replicas="false")
async def test_an_unfinished_move_is_cleared_and_a_dry_run_lists_the_same(sim):
    await start_on(sim, "s", b.deployment("web", 4, "2"))
    await sim.until(lambda: len(sim.nodes()) == 5 and any(node.has_taint(UNWANTED) for node in sim.nodes()))
    await sim.advance(0.5)
    sim.kill_controller()
    revision = sim.server.revision
    listed = await release(sim, dry_run=True)
    assert sim.server.revision == revision
    assert await release(sim) == listed
    assert {"remove its PreferNoSchedule taint", "remove its taint", "take it out of its move"} <= {
        each.action for each in listed
    }
    await sim.advance(5)
    assert_clean(sim)
    assert await release(sim) == []

    sim.start_controller()
    await sim.settle()
    assert types_of(sim) == ["l"]


@simulated
async def test_a_surged_pod_returns_to_its_replica_set(sim):
    old = await begin_a_surge_that_cannot_end(sim)
    sim.kill_controller()
    await release(sim)
    await sim.advance(60)
    [pod] = sim.pods()
    assert (pod.uid, pod.controller.kind, SURGING in pod.annotations) == (old.uid, "ReplicaSet", False)


@simulated
async def test_a_users_cordon_and_karpenters_taint_stay(sim):
    await start_on(sim, "s", b.deployment("web", 1))
    await sim.advance(10)
    sim.kill_controller()
    spec = {"unschedulable": True, "taints": [{"key": DISRUPTED.key, "effect": DISRUPTED.effect}]}
    sim.patch(resources.NODES, sim.nodes()[0].name, {"spec": spec})
    assert await release(sim) == []
