"""Empty nodes go, within budgets, and only if they still are empty."""

import pytest

from moksu.api import labels as keys
from moksu.api import resources
from moksu.api.core import DISRUPTED
from moksu.api.nodeclaim import CONSOLIDATABLE
from moksu.planning.model.decisions import Reason
from moksu.planning.model.records import REPLACEMENT, Replacement, encode
from moksu.simulation.link import ApiFaults
from tests import builders as b
from tests.controllers.disruption.watchers import (
    ALL_AT_ONCE,
    FROZEN,
    HOUR,
    assert_clean,
    deletion_times,
    edit_pool,
    most_disrupted,
    names_of,
    only,
)
from tests.simulation.harness import evictions, simulated


async def empty_nodes(sim, count, **pool):
    sim.apply(b.pool(requirements=only("s"), **pool), b.deployment("web", count, "1500m"))
    await sim.until_ready(count)
    await sim.advance(60)
    sim.scale("web", 0)


@simulated
async def test_an_empty_node_goes_once_consolidate_after_has_passed(sim):
    await empty_nodes(sim, 1, disruption={"consolidateAfter": "5m"})
    emptied, deleted = sim.elapsed, deletion_times(sim)
    await sim.advance(280)
    [claim] = sim.claims()
    assert not claim.is_true(CONSOLIDATABLE)
    assert claim.status.last_pod_event_time.timestamp() == pytest.approx(sim.clock.now() - 280, abs=2)
    await sim.until(lambda: not sim.claims())
    assert 300 <= deleted[0] - emptied <= 310
    [decision] = sim.events("DisruptionDecided")
    assert decision.message == f"Empty: remove 1 node, moving 0 pods and saving $0.100/h ({claim.name})"
    assert_clean(sim)


@pytest.mark.parametrize(("nodes", "most"), [("10%", 1), ("3", 3), ("100%", 8)])
@simulated
async def test_empty_nodes_go_as_fast_as_the_budget_allows(sim, nodes, most):
    await empty_nodes(sim, 8, disruption={"budgets": [{"nodes": nodes}]})
    peak = most_disrupted(sim)
    await sim.until(lambda: not sim.claims(), 200)
    assert peak.value == most


@simulated
async def test_a_zero_budget_keeps_the_node_and_says_so(sim):
    await empty_nodes(sim, 1, disruption=FROZEN)
    await sim.advance(HOUR / 2)
    assert any("budgets[0] (nodes: 0)" in each.message for each in sim.events("DisruptionBlocked"))
    edit_pool(sim, **ALL_AT_ONCE)
    await sim.until(lambda: not sim.claims(), 30)


@pytest.mark.parametrize(
    ("bought_by_a_move", "used", "budget", "goes"),
    [
        (True, False, "1", True),
        (True, False, "0", False),
        (True, True, "1", False),
        (False, False, "1", False),
    ],
)
@simulated
async def test_only_an_unused_replacement_passes_a_drain_that_is_held_up(
    sim, bought_by_a_move, used, budget, goes
):
    guarded = b.deployment("guarded", 1, "1500m", annotations={keys.DO_NOT_DISRUPT: "true"})
    sim.apply(b.pool(requirements=only("s"), disruption={"budgets": [{"nodes": budget}]}), guarded)
    await sim.until_ready(1)
    [held] = sim.claims()
    edit_pool(sim, annotations={"moksu.sh/min-nodes": "2"})
    await sim.advance(120)
    [spare] = names_of(sim.claims()) - {held.name}
    if used:
        sim.apply(b.deployment("web", 1, "1500m"))
        await sim.until_ready(2)
        sim.scale("web", 0)
    if bought_by_a_move:
        record = encode(Replacement(move="ended", reason=Reason.EXPIRED))
        sim.patch(resources.NODE_CLAIMS, spare, {"metadata": {"annotations": {REPLACEMENT: record}}})
    edit_pool(sim, annotations={"moksu.sh/min-nodes": None})
    sim.delete(resources.NODE_CLAIMS, held.name)
    await sim.advance(HOUR / 2)
    assert names_of(sim.claims()) == ({held.name} if goes else {held.name, spare})


@simulated
async def test_nodes_go_only_inside_a_window_in_the_pools_time_zone(sim):
    annotations = {
        "moksu.sh/disruption-windows": "0 11 * * * for 1h",
        "moksu.sh/budget-time-zone": "Asia/Seoul",
    }
    await empty_nodes(sim, 1, annotations=annotations)
    deleted = deletion_times(sim)
    await sim.until(lambda: not sim.claims(), 3 * HOUR)
    assert 2 * HOUR <= deleted[0] <= 2 * HOUR + 30


@simulated
async def test_nodes_per_hour_holds_across_a_restart(sim):
    await empty_nodes(sim, 5, annotations={"moksu.sh/nodes-per-hour": "2"}, disruption=ALL_AT_ONCE)
    deleted = deletion_times(sim)
    await sim.advance(600)
    sim.restart_controller()
    await sim.until(lambda: not sim.claims(), 2.2 * HOUR)
    assert len(deleted) == 5
    assert all(later - earlier >= HOUR for earlier, later in zip(deleted, deleted[2:], strict=False))


@pytest.mark.parametrize(
    ("pool", "named"),
    [
        ({"annotations": {"moksu.sh/budget-time-zone": "Mars/Olympus"}}, "Mars/Olympus"),
        ({"annotations": {"moksu.sh/nodes-per-hour": "lots"}}, "moksu.sh/nodes-per-hour"),
        (
            {"disruption": {"budgets": [{"nodes": "5", "schedule": "0 25 * * *", "duration": "1h"}]}},
            "budgets[0]",
        ),
    ],
)
@simulated
async def test_an_unreadable_setting_stops_disruption_but_not_launches(sim, pool, named):
    await empty_nodes(sim, 1, **pool)
    await sim.advance(600)
    condition = sim.get(resources.NODE_POOLS, "default").condition("DisruptionSettingsValid")
    assert (len(sim.claims()), condition.status) == (1, "False")
    assert named in condition.message
    edit_pool(sim, annotations=dict.fromkeys(pool.get("annotations", {})), **ALL_AT_ONCE)
    await sim.until(lambda: not sim.claims(), 30)
    assert sim.get(resources.NODE_POOLS, "default").condition("DisruptionSettingsValid") is None


@pytest.mark.parametrize("watch_delay", [0, 20])
@pytest.mark.parametrize("moment", ["before the decision", "with the taint"])
@simulated
async def test_protected_pods_that_land_late_save_the_node(sim, moment, watch_delay):
    """Karpenter issues 3185 and 1167."""
    await empty_nodes(sim, 1)
    [node], evicted = sim.nodes(), evictions(sim)
    await sim.advance(15)
    sim.controller.link.faults = ApiFaults(watch_stalled=1, stall_seconds=watch_delay)
    if moment == "with the taint":
        await sim.until(lambda: sim.nodes()[0].has_taint(DISRUPTED))
    protected = {"annotations": {keys.DO_NOT_DISRUPT: "true"}, "nodeName": node.name}
    sim.apply(b.pod(f"job-{index}", "100m", **protected) for index in range(8))
    await sim.advance(600)
    assert (names_of(sim.nodes()), evicted, sim.nodes()[0].deleting) == ({node.name}, [], False)
    assert_clean(sim)


@simulated
async def test_a_pool_keeps_its_minimum(sim):
    await empty_nodes(sim, 4, annotations={"moksu.sh/min-nodes": "2"}, disruption=ALL_AT_ONCE)
    before = names_of(sim.claims())
    await sim.settle()
    assert len(sim.claims()) == 2
    assert names_of(sim.claims()) < before


@simulated
async def test_a_taint_that_karpenter_left_behind_is_removed(sim):
    sim.apply(b.pool(), b.deployment("web", 1))
    await sim.until_ready(1)
    sim.kill_controller()
    sim.patch(
        resources.NODES,
        sim.nodes()[0].name,
        {"spec": {"taints": [{"key": DISRUPTED.key, "effect": "NoSchedule"}]}},
    )
    sim.start_controller()
    await sim.advance(10)
    assert_clean(sim)
