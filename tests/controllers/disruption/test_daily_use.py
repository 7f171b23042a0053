"""A cluster whose pods keep coming and going: no node is closed, replicas stay spread, and churn does the moving."""

from collections import Counter

import pytest

from moksu.api import labels as keys
from moksu.api import resources
from moksu.api.core import DISRUPTED
from moksu.controllers.disruption.release import release_all
from moksu.planning.model.deletion_costs import DELETION_COST, NUDGED
from moksu.planning.model.load_history import LoadHistory
from moksu.planning.model.records import BACK_OFF, UNWANTED
from tests import builders as b
from tests.controllers.disruption.watchers import HOUR, edit_pool, messages, only, start_on, types_of
from tests.planning.helpers import apart
from tests.simulation.harness import evictions, run, simulated


def closed_nodes(sim):
    """A set that grows by each node that is cordoned after having been open, or tainted outside a move."""
    closed = set()

    def changed(old, new):
        if old and new and not old.spec.unschedulable and new.spec.unschedulable and pods_on(sim, new):
            closed.add(new.name)
        if new and any(t.key.startswith("moksu.sh/") and t.effect == "NoSchedule" for t in new.spec.taints):
            closed.add(new.name)

    sim.on_change(resources.NODES, changed)
    return closed


def pods_on(sim, node):
    return [pod for pod in sim.pods() if pod.node_name == node.name]


async def keep_arriving(sim, name, start, steps, step=1, pause=40):
    for number in range(1, steps + 1):
        sim.scale(name, start + number * step)
        await sim.advance(pause)


@simulated
async def test_consolidation_keeps_replicas_apart_and_closes_no_node(sim):
    closed = closed_nodes(sim)
    sim.apply(b.pool(requirements=only("m")), b.deployment("filler", 4, "3"))
    await sim.until_ready(4)
    sim.apply(b.deployment("web", 4, "1"))
    await sim.until_ready(8)
    edit_pool(sim, template={"requirements": []})
    sim.scale("filler", 0)
    await sim.settle()
    assert sim.hourly_cost() == pytest.approx(0.20)
    assert sorted(Counter(pod.node_name for pod in sim.ready_pods()).values()) == [2, 2]
    assert len({node.labels[keys.ZONE] for node in sim.nodes()}) == 2
    assert closed == set()


@simulated
async def test_nothing_is_evicted_in_the_middle_of_a_scale_up(sim):
    await start_on(sim, "l", b.deployment("web", 1))
    evicted = evictions(sim)
    await keep_arriving(sim, "web", 1, 7, pause=20)
    assert (evicted, types_of(sim)) == ([], ["l"])


def test_headroom_spares_arriving_pods_the_boot_and_goes_when_they_stop():
    async def scenario(sim):
        waited = set()
        sim.apply(b.pool(), b.deployment("web", 120, "500m"))
        await sim.until_ready(120)
        await keep_arriving(sim, "web", 120, 4, step=2)
        sim.on_change(resources.PODS, lambda old, new: new and new.unschedulable and waited.add(new.name))
        await keep_arriving(sim, "web", 128, 10, step=2)
        await sim.advance(HOUR)
        return len(waited), sim.hourly_cost()

    waited, bill = run(scenario, simulated_boot_delay="30s")
    waited_without, _ = run(scenario, simulated_boot_delay="30s", max_headroom="0%")
    assert waited == 0 < waited_without
    assert bill <= 1.06 * 148 * 0.5 * 0.05


@simulated(simulated_boot_delay="30s")
async def test_headroom_is_kept_in_the_zone_that_a_deployment_selects(sim):
    pinned = b.deployment("pinned", 24, "1", nodeSelector={keys.ZONE: b.ZONES[2]})
    sim.apply(b.pool(), b.deployment("web", 100, "1"), pinned)
    await sim.until_ready(124)
    await keep_arriving(sim, "web", 100, 8, step=3)
    await sim.advance(40)
    sim.scale("pinned", 27)
    await sim.advance(2)
    assert [pod.name for pod in sim.pods() if not pod.node_name] == []


def test_large_falls_call_for_headroom_while_the_rises_are_still_small():
    def room_after(fall):
        history, level = LoadHistory(), 2000
        for step in range(30):
            level += -fall if step % 2 else 1
            history.record(20 * step, level, 0, [])
        return history.trend(600, 500, (), ()).least_cpus

    assert room_after(40) > 10 * room_after(1)


@simulated(simulated_boot_delay="30s")
async def test_one_burst_buys_no_headroom(sim):
    sim.apply(b.pool(), b.deployment("web", 16, "1"))
    await keep_arriving(sim, "web", 16, 5, step=16, pause=12)
    await sim.until_ready(96)
    await sim.advance(120)
    assert sim.hourly_cost() == pytest.approx(96 * 0.05)


@simulated(simulated_boot_delay="30s")
async def test_pods_that_need_a_node_each_get_small_ones_while_others_keep_arriving(sim):
    sim.apply(b.pool(), b.deployment("web", 200, "1"))
    await sim.until_ready(200)
    await keep_arriving(sim, "web", 200, 5, step=8, pause=30)
    before = {claim.name for claim in sim.claims()}
    sim.apply(b.deployment("apart", len(before) + 6, "100m", affinity=apart("apart")))
    await sim.advance(10)
    bought = [claim.labels[keys.INSTANCE_TYPE] for claim in sim.claims() if claim.name not in before]
    assert bought.count("s") >= 5


def test_a_release_that_arrives_workload_by_workload_is_planned_in_few_batches():
    async def scenario(sim):
        sim.apply(b.pool())
        for number in range(16):
            sim.apply(b.deployment(f"app-{number}", 1, "1"))
            await sim.advance(2)
        await sim.until_ready(16)
        return len({claim.created_at for claim in sim.claims()})

    flags = {"simulated_boot_delay": "30s"}
    assert run(scenario, **flags) <= 5 < run(scenario, widen_batches="false", **flags)
    assert run(scenario) > 5, "nodes that join at once leave nothing to wait for"


def test_a_load_that_keeps_falling_is_no_quiet_cluster_and_needs_no_headroom():
    history = LoadHistory()
    for step in range(5):
        assert not history.trend(240 * step, 50, (), ()).churning
        history.record(240 * step, 500 - 20 * step, 0, [])
    trend = history.trend(1000, 50, (), ())
    assert (trend.churning, trend.horizon < HOUR / 4, trend.least_cpus) == (True, True, 0)
    history.record(4000, 420, 0, [])
    assert not history.trend(4000, 50, (), ()).churning


@simulated
async def test_a_fall_after_a_long_rise_is_consolidated_at_once(sim):
    sim.apply(b.pool(requirements=only("m")), b.deployment("web", 40, "1"))
    await sim.until_ready(40)
    await keep_arriving(sim, "web", 40, 20, step=4, pause=25)
    peak = sim.hourly_cost()
    sim.scale("web", 96)
    await sim.advance(150)
    assert sim.hourly_cost() < 0.9 * peak


async def with_nodes_to_spare(sim, **options):
    """No node may go for a day, so only the pods' own comings and goings can empty one."""
    pool = b.pool(requirements=only("m"), disruption={"consolidateAfter": "24h"})
    sim.apply(pool, b.deployment("filler", 8, "3"), b.deployment("web", 12, "500m", **options))
    await sim.until_ready(20)
    await keep_arriving(sim, "web", 12, 4)
    sim.scale("filler", 0)
    await sim.advance(180)
    return {node.name for node in sim.nodes() if node.has_taint(UNWANTED)}


@simulated
async def test_a_scale_in_takes_the_pods_of_unwanted_nodes_first(sim):
    evicted = evictions(sim)
    unwanted = await with_nodes_to_spare(sim)
    nudged = [pod for pod in sim.pods() if NUDGED in pod.annotations]
    assert nudged
    assert {pod.node_name for pod in nudged} <= unwanted
    sim.scale("web", 16 - len(nudged))
    await sim.advance(5)
    assert (unwanted & {pod.node_name for pod in sim.ready_pods()}, evicted) == (set(), [])


@simulated
async def test_a_users_own_deletion_cost_is_never_touched(sim):
    assert await with_nodes_to_spare(sim, annotations={DELETION_COST: "7"})
    assert {pod.annotations[DELETION_COST] for pod in sim.pods()} == {"7"}


@simulated(nudge_pods="false")
async def test_nudging_can_be_turned_off(sim):
    assert await with_nodes_to_spare(sim) == set()
    assert not any(DELETION_COST in pod.annotations for pod in sim.pods())


@simulated
async def test_release_undoes_the_nudges(sim):
    assert await with_nodes_to_spare(sim)
    sim.kill_controller()
    assert [release async for release in release_all(sim.client)]
    assert not any(node.spec.taints for node in sim.nodes())
    assert not any(DELETION_COST in pod.annotations or NUDGED in pod.annotations for pod in sim.pods())


@simulated(simulated_boot_delay="60s")
async def test_a_back_off_survives_a_restart(sim):
    await start_on(sim, "l", b.deployment("web", 1))
    await sim.until(lambda: sim.nodes()[0].has_taint(DISRUPTED))
    sim.delete(
        resources.NODE_CLAIMS, next(claim.name for claim in sim.claims() if not claim.status.node_name)
    )
    await sim.until(lambda: messages(sim, "DisruptionCancelled"))
    sim.restart_controller()
    await sim.advance(25)
    [claim] = sim.claims()
    assert BACK_OFF in claim.annotations
    await sim.settle()
    assert types_of(sim) == ["s"]


@pytest.mark.parametrize(
    "annotation", [{keys.DO_NOT_DISRUPT: "48h"}, {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}]
)
@simulated
async def test_no_node_stands_empty_for_a_pod_that_will_not_go_soon(sim, annotation):
    pool = b.pool(template={"terminationGracePeriod": "90m"}, disruption={"consolidateAfter": "Never"})
    sim.apply(pool, b.deployment("job", 1, annotations=annotation))
    await sim.until_ready(1)
    edit_pool(sim, labels={"generation": "2"})
    await sim.advance(HOUR)
    assert len(sim.claims()) == 1
    await sim.advance(1680)
    assert len(sim.claims()) == 2


@simulated
async def test_no_node_stands_empty_for_a_drain_that_a_broken_replica_holds_up(sim):
    pool = b.pool(requirements=only("s"), disruption={"budgets": [{"nodes": "100%"}]})
    sim.apply(pool, b.deployment("web", 1, "2"), b.pdb("web", maxUnavailable=1))
    await sim.until_ready(1)
    [healthy] = sim.claims()
    sim.set_faults(unready_workloads=("default/web",))
    sim.scale("web", 2)
    await sim.advance(60)
    sim.delete(resources.NODE_CLAIMS, healthy.name)
    await sim.advance(120)
    assert len(sim.claims()) == 3
    await sim.advance(400)
    assert (len(sim.claims()), len(sim.ready_pods())) == (2, 1)
    sim.set_faults(unready_workloads=())
    await sim.until(lambda: len(sim.ready_pods()) == 2 and not sim.get(resources.NODE_CLAIMS, healthy.name))


@simulated
async def test_a_hold_waits_for_a_slow_startup_taint(sim):
    taint = {"key": "example.com/driver", "effect": "NoSchedule"}
    sim.apply(b.pool(template={"startupTaints": [taint]}), b.deployment("web", 1))
    await sim.until(lambda: sim.nodes())
    await sim.advance(200)
    [node] = sim.nodes()
    assert node.spec.unschedulable
    others = [{"key": own.key, "effect": own.effect} for own in node.spec.taints if own.key != taint["key"]]
    sim.patch(resources.NODES, node.name, {"spec": {"taints": others}})
    await sim.until_ready(1, timeout=5)
    await sim.until(lambda: not sim.nodes()[0].spec.unschedulable, 10)
