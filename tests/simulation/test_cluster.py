import logging

import pytest

from moksu.api.resources import NODES, PODS
from tests import builders as build
from tests.simulation.harness import run, simulated


@simulated(simulated_boot_delay="45s")
async def test_pending_pods_get_nodes_on_virtual_time(sim):
    sim.apply(build.pool(), build.deployment("web", 8), build.daemon_set("logs"))
    await sim.until_ready(8, "app=web")
    assert 45 < sim.elapsed < 60
    assert len(sim.ready_pods("app=logs")) == len(sim.nodes())


def test_the_same_seed_gives_the_same_run():
    async def history(sim):
        changes = []
        for kind in (PODS, NODES):
            sim.on_change(kind, lambda old, new: changes.append((sim.elapsed, new)))
        sim.apply(build.pool(), build.deployment("web", 20))
        await sim.until_ready(20)
        sim.scale("web", 7)
        sim.controller.kill_after_writes(3)
        await sim.advance(100)
        sim.restart_controller()
        await sim.settle()
        return changes

    assert run(history, seed=1) == run(history, seed=1) != run(history, seed=2)


@simulated
async def test_pods_run_on_while_the_controller_is_dead(sim):
    sim.apply(build.pool(), build.deployment("web", 2))
    await sim.until_ready(2)
    await sim.until(lambda: not sim.nodes()[0].spec.unschedulable)
    sim.kill_controller()
    sim.scale("web", 20)
    sim.delete(PODS, sim.pods()[0].key)
    await sim.advance(600)
    assert (len(sim.ready_pods()), len(sim.nodes())) == (2, 1)
    sim.start_controller()
    await sim.until_ready(20)


def test_a_logged_exception_fails_the_run():
    async def scenario(sim):
        logging.getLogger("moksu.anything").error("failed", exc_info=KeyError("surprise"))

    with pytest.raises(KeyError, match="surprise"):
        run(scenario)


def test_an_assertion_in_a_listener_fails_the_run():
    def no_nodes(old, new):
        assert new is None, "a node"

    async def scenario(sim):
        sim.on_change(NODES, no_nodes)
        sim.apply(build.pool(), build.deployment("web", 1))
        await sim.advance(60)

    with pytest.raises(AssertionError, match="a node"):
        run(scenario)
