"""Consolidation lowers the bill, restarts each pod at most once, and then stops."""

from functools import partial
from pathlib import Path

import pytest
import yaml

from moksu.api import labels as keys
from moksu.api import resources
from moksu.api.core import DISRUPTED
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.simulated.faults import Nodes, Offerings
from tests import builders as b
from tests.controllers.disruption.watchers import (
    ALL_AT_ONCE,
    FROZEN,
    HOUR,
    assert_clean,
    changes_after,
    edit_pool,
    fewest_ready,
    messages,
    most_disrupted,
    names_of,
    only,
    start_on,
    types_of,
)
from tests.simulation import harness
from tests.simulation.harness import evictions

# These cases are about packing. What spreading does to a move is in test_daily_use.py.
simulated = partial(harness.simulated, spread_replicas="false")

BULK = b.catalog(b.S, b.M, b.instance_type("l", 8, "32Gi", 0.30))


async def one_pod_a_node(sim, count, cpu="1", **pool):
    """M nodes that each run one `web` pod, and are otherwise empty."""
    sim.apply(b.pool(requirements=only("m"), **pool), b.deployment("filler", count, "3"))
    await sim.until_ready(count)
    sim.apply(b.deployment("web", count, cpu))
    await sim.until_ready(2 * count)
    sim.scale("filler", 0)
    await sim.until_ready(count)


@simulated
async def test_pods_gather_on_nodes_that_exist(sim):
    await one_pod_a_node(sim, 4)
    before, evicted = names_of(sim.claims()), evictions(sim)
    await sim.settle()
    assert (len(sim.claims()), len(evicted), len(sim.ready_pods())) == (1, 3, 4)
    assert names_of(sim.claims()) < before
    assert_clean(sim)


@simulated(simulated_boot_delay="60s")
async def test_a_smaller_node_is_ready_before_the_larger_is_drained(sim):
    await start_on(sim, "l", b.deployment("web", 1))
    evicted = evictions(sim)
    await sim.until(lambda: evicted)
    assert [node.ready for node in sim.nodes()] == [True, True]
    await sim.until(lambda: types_of(sim) == ["s"], 60)
    assert len(evicted) == 1
    await sim.settle()
    assert_clean(sim)


@simulated(catalog=BULK)
async def test_small_nodes_merge_one_turn_of_the_budget_at_a_time(sim):
    await start_on(sim, "s", b.deployment("web", 8, "2"))
    evicted, peak, changed = evictions(sim), most_disrupted(sim), changes_after(sim)
    await sim.settle()
    assert (types_of(sim), len(evicted), peak.value, len(changed)) == (["l", "l"], 8, 1, 10)
    assert_clean(sim)


@simulated(catalog=b.catalog(b.instance_type("s", 3, "16Gi", 0.13), b.instance_type("l", 8, "32Gi", 0.30)))
async def test_small_nodes_merge_where_only_several_large_ones_together_pay(sim):
    await start_on(sim, "s", b.deployment("web", 24))
    evicted = evictions(sim)
    await sim.settle()
    assert (types_of(sim), len(evicted)) == (["l"] * 3, 24)
    assert_clean(sim)


@simulated(catalog=b.catalog(b.instance_type("s", 5, "16Gi", 0.205), b.instance_type("l", 8, "32Gi", 0.30)))
async def test_no_node_is_bought_at_a_loss_for_a_packing_that_the_scheduler_would_not_find(sim):
    # Ten large nodes would save 9%, but only if every one were filled to the last CPU.
    await start_on(sim, "s", b.deployment("api", 16, "3"), b.deployment("web", 16, "2"))
    before, evicted = names_of(sim.claims()), evictions(sim)
    await sim.advance(HOUR)
    assert (len(before), names_of(sim.claims()), len(evicted)) == (16, before, 0)


@simulated(catalog=BULK)
async def test_a_node_that_later_moves_never_fill_is_not_bought_again_and_again(sim):
    await start_on(sim, "s", b.deployment("web", 8, "2"))
    large = set()
    for _ in range(2 * HOUR // 5):
        await sim.advance(5)
        present = names_of(sim.claims(f"{keys.INSTANCE_TYPE}=l"))
        large |= present
        # The later moves fail for a reason that the plan cannot foresee.
        protection = {"metadata": {"annotations": {keys.DO_NOT_DISRUPT: "true" if present else None}}}
        for node in sim.nodes(f"{keys.INSTANCE_TYPE}=s"):
            if not node.has_taint(DISRUPTED):
                sim.patch(resources.NODES, node.name, protection)
    assert (len(large), types_of(sim)) == (1, ["s"] * 8)


@simulated
async def test_one_node_splits_into_two(sim):
    await start_on(sim, "l", b.deployment("web", 5))
    await sim.settle()
    assert sim.hourly_cost() == pytest.approx(0.30)
    assert len(sim.ready_pods()) == 5


@simulated
async def test_well_packed_nodes_are_left_alone(sim):
    await start_on(sim, "l", b.deployment("web", 17))
    evicted = evictions(sim)
    await sim.settle()
    assert sim.hourly_cost() == pytest.approx(0.90)
    assert len(evicted) == 1


@simulated(
    catalog=b.catalog(b.S, b.instance_type("x32", 8, "32Gi", 0.33), b.instance_type("x64", 8, "64Gi", 0.43))
)
async def test_a_pinned_node_in_another_pool_hides_no_merge(sim):
    """Karpenter issues 2434 and 1962."""
    taint = {"key": "y", "effect": "NoSchedule"}
    pinned = {"nodeSelector": {keys.NODE_POOL: "y"}, "tolerations": [{"key": "y", "operator": "Exists"}]}
    cheapest = {"controller.kubernetes.io/pod-deletion-cost": "-1000"}
    sim.apply(
        b.pool("y", requirements=only("s"), template={"taints": [taint]}),
        b.pool("x", requirements=only("x32")),
        b.deployment("pinned", 1, annotations=cheapest, **pinned),
        b.deployment("big", 2, "3", "25Gi"),
    )
    await sim.until_ready(3)
    edit_pool(sim, "x", template={"requirements": only("x32", "x64")})
    await sim.settle()
    assert types_of(sim) == ["s", "x64"]


@simulated(catalog=BULK)
async def test_a_passing_burst_starts_no_generations_of_replacements(sim):
    """Karpenter issues 7146 and 8536."""
    for team in "abcd":
        own = {"nodeSelector": {keys.NODE_POOL: team}}
        sizes = ("250m", "600m", "1")
        sim.apply(b.pool(team), (b.deployment(f"{team}-{cpu}", 10, cpu, **own) for cpu in sizes))
    await sim.until_ready(120)
    bill, evicted = sim.hourly_cost(), evictions(sim)
    sim.scale("a-1", 20)
    await sim.until_ready(130)
    await sim.advance(120)
    sim.scale("a-1", 10)
    changed = changes_after(sim)
    assert await sim.settle(quiet=2 * HOUR) < 300
    assert len(changed) == len(set(changed))
    assert sim.hourly_cost() <= bill + 1e-9
    assert len(evicted) <= 30


@simulated
async def test_a_busy_node_takes_the_pods_of_a_quiet_one(sim):
    """Karpenter issue 3225."""
    await one_pod_a_node(sim, 2, disruption={"consolidateAfter": "10m"})
    busy = sim.nodes()[0].name
    for _ in range(3):
        sim.apply(b.pod("job", "100m", nodeName=busy))
        await sim.advance(30)
        sim.delete(resources.PODS, "job")
        await sim.advance(270)
    assert names_of(sim.nodes()) == {busy}


@pytest.mark.parametrize(("stays_busy", "restarts"), [(False, 0), (True, 8)])
@simulated
async def test_a_node_that_has_just_emptied_is_waited_for_once_before_it_is_filled(sim, stays_busy, restarts):
    pool = b.pool(requirements=only("m"), disruption={"consolidateAfter": "10m"})
    sim.apply(pool, b.deployment("web", 8, "400m"))
    await sim.until_ready(8)
    sim.apply(b.deployment("batch", 1, "3"))
    [batch] = await sim.until_ready(1, "app=batch")
    await sim.advance(HOUR)
    evicted = evictions(sim)

    sim.scale("batch", 0)
    await sim.advance(300)
    assert evicted == []
    for _ in range(2):
        if stays_busy:
            sim.apply(b.pod("job", "100m", nodeName=batch.node_name))
            await sim.advance(30)
            sim.delete(resources.PODS, "job")
        await sim.advance(270)
    assert (len(sim.nodes()), len(evicted)) == (1, restarts)


@pytest.mark.parametrize("nodes", ["1", "100%"])
@simulated(catalog=BULK)
async def test_ready_replicas_never_fall_below_the_pdb(sim, nodes):
    sim.set_faults(pod_ready_seconds=20, pod_stop_seconds=10)
    sim.apply(b.pdb("web", maxUnavailable=1))
    await start_on(sim, "s", b.deployment("web", 8, "2"), disruption={"budgets": [{"nodes": nodes}]})
    fewest, evicted = fewest_ready(sim), evictions(sim)
    await sim.settle()
    assert (types_of(sim), fewest.value, len(evicted)) == (["l", "l"], 7, 8)
    assert messages(sim, "DisruptionCancelled") == []


@pytest.mark.parametrize(("policy", "nodes"), [("AlwaysAllow", 1), ("IfHealthyBudget", 2)])
@simulated
async def test_an_unready_pod_goes_only_if_its_pdb_always_allows(sim, policy, nodes):
    """Karpenter issue 454."""
    sim.set_faults(unready_workloads=("default/sick",))
    sim.apply(b.pool(requirements=only("m"), disruption=FROZEN), b.deployment("filler", 1, "4"))
    await sim.until_ready(1)
    sim.apply(
        b.deployment("sick", 1, "100m"), b.pdb("sick", minAvailable=1, unhealthyPodEvictionPolicy=policy)
    )
    await sim.advance(30)
    protected = {"annotations": {keys.DO_NOT_DISRUPT: "true"}, "nodeName": sim.nodes()[0].name}
    sim.scale("filler", 0)
    await sim.advance(5)
    sim.apply(b.pod("anchor", **protected))
    edit_pool(sim, **ALL_AT_ONCE)
    await sim.settle()
    assert len(sim.nodes()) == nodes


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        (resources.PODS, keys.DO_NOT_DISRUPT, "true"),
        (resources.PODS, "cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        (resources.NODES, keys.DO_NOT_DISRUPT, "true"),
        (resources.NODES, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"),
    ],
    ids=lambda each: getattr(each, "kind", each),
)
@simulated
async def test_an_annotation_keeps_the_node_until_it_is_removed(sim, kind, key, value):
    await start_on(sim, "l", b.deployment("web", 1))
    [protected] = sim.objects(kind)
    sim.patch(kind, protected.key, {"metadata": {"annotations": {key: value}}})
    await sim.advance(HOUR / 2)
    assert types_of(sim) == ["l"]
    assert any(key in message for message in messages(sim, "DisruptionBlocked"))
    sim.patch(kind, protected.key, {"metadata": {"annotations": {key: None}}})
    await sim.until(lambda: types_of(sim) == ["s"], 60)


@simulated
async def test_do_not_disrupt_with_a_duration_ends_by_itself(sim):
    await start_on(sim, "l", b.deployment("web", 1, annotations={keys.DO_NOT_DISRUPT: "20m"}))
    await sim.advance(19 * 60)
    assert types_of(sim) == ["l"]
    await sim.until(lambda: types_of(sim) == ["s"], 120)


@pytest.mark.parametrize(
    ("pool", "said"),
    [
        ({"disruption": {"consolidationPolicy": "WhenEmpty"}}, "WhenEmpty"),
        ({"disruption": {"consolidateAfter": "Never"}}, "Never"),
        ({"annotations": {"moksu.sh/min-saving": "0.50"}}, "must save"),
    ],
)
@simulated
async def test_a_pools_policy_keeps_a_wasteful_node_and_says_so(sim, pool, said):
    await start_on(sim, "l", b.deployment("web", 1), **pool)
    await sim.settle()
    assert types_of(sim) == ["l"]
    assert any(said in message for message in messages(sim, "Unconsolidatable"))


@pytest.mark.parametrize(
    "fault",
    [{"never_join": (Nodes(instance_type="s"),)}, {"launch_errors": (Nodes(instance_type="s"),)}],
    ids=["never joins", "cannot launch"],
)
@simulated(catalog=b.catalog(b.S, b.L))
async def test_a_failed_replacement_is_rolled_back_and_tried_again(sim, fault):
    await start_on(sim, "l", b.deployment("web", 1))
    sim.set_faults(**fault)
    evicted = evictions(sim)
    await sim.until(lambda: sim.events("DisruptionCancelled"), 900)
    await sim.advance(20)
    assert (types_of(sim), evicted) == (["l"], [])
    assert_clean(sim)
    sim.set_faults(**dict.fromkeys(fault, ()))
    await sim.until(lambda: types_of(sim) == ["s"])


@simulated
async def test_a_sold_out_replacement_gives_way_to_the_next_best(sim):
    await start_on(sim, "l", b.deployment("web", 1))
    sim.set_faults(sold_out=(Offerings(instance_type="s"),))
    await sim.until(lambda: types_of(sim) == ["m"], 170)


@simulated(simulated_boot_delay="60s")
async def test_a_pod_that_becomes_protected_during_the_move_cancels_it(sim):
    await start_on(sim, "l", b.deployment("web", 1))
    evicted = evictions(sim)
    await sim.until(lambda: sim.nodes()[0].has_taint(DISRUPTED))
    sim.patch(resources.PODS, sim.pods()[0].key, {"metadata": {"annotations": {keys.DO_NOT_DISRUPT: "true"}}})
    await sim.settle()
    assert (types_of(sim), evicted) == (["l"], [])
    assert_clean(sim)


@simulated
async def test_room_that_is_taken_after_the_taint_cancels_the_move(sim):
    await one_pod_a_node(sim, 2)
    evicted = evictions(sim)
    await sim.until(lambda: any(node.has_taint(DISRUPTED) for node in sim.nodes()))
    [target] = [node for node in sim.nodes() if not node.has_taint(DISRUPTED)]
    sim.apply(b.pod("intruder", "3", nodeName=target.name))
    await sim.settle()
    assert (len(sim.nodes()), evicted) == (2, [])
    assert "no longer fit" in messages(sim, "DisruptionCancelled")[0]
    assert_clean(sim)


@simulated(simulated_boot_delay="60s")
async def test_pods_that_come_during_a_move_get_nodes_too(sim):
    await start_on(sim, "l", b.deployment("web", 1))
    await sim.until(lambda: len(sim.claims()) == 2)
    sim.scale("web", 6)
    await sim.until_ready(6, timeout=90)
    await sim.settle()
    assert sim.hourly_cost() == pytest.approx(0.30)
    assert_clean(sim)


@simulated(catalog=BULK, bind_pods="false")
async def test_consolidation_works_without_binding(sim):
    await start_on(sim, "s", b.deployment("web", 8, "2"))
    evicted = evictions(sim)
    await sim.settle()
    assert (types_of(sim), len(evicted)) == (["l", "l"], 8)


@simulated(catalog=BULK)
async def test_a_zone_spread_holds_and_no_node_is_bought_twice(sim):
    await start_on(sim, "s", b.deployment("web", 12, "2", topologySpreadConstraints=[b.spread("web")]))
    changed, evicted = changes_after(sim), evictions(sim)
    await sim.settle()
    assert sorted(node.labels[keys.ZONE] for node in sim.nodes()) == list(b.ZONES)
    assert (len(changed), len(evicted)) == (15, 12)


@pytest.mark.parametrize("writes", range(1, 26, 2))
@simulated
async def test_a_kill_after_any_write_of_a_replacement_leaks_nothing(sim, writes):
    await start_on(sim, "l", b.deployment("web", 1))
    await sim.advance(25)
    evicted = evictions(sim)
    sim.controller.kill_after_writes(writes)
    await sim.until(lambda: not sim.controller.alive)
    await sim.advance(5)
    sim.start_controller()
    await sim.settle(quiet=300)
    assert (types_of(sim), len(evicted), len(sim.ready_pods())) == (["s"], 1, 1)
    assert_clean(sim)


@simulated(catalog=bundled_catalog("us-east-1"))
async def test_no_node_is_replaced_by_its_twin(sim):
    examples = Path(__file__).parents[3] / "examples"
    for name in ("pool.yaml", "workloads.yaml"):
        sim.apply(yaml.safe_load_all((examples / name).read_text()))
    await sim.until_ready(13, "app in (web, worker)")
    first = sim.claims()
    await sim.advance(15)
    sim.scale("worker", 0)
    await sim.settle()

    def offerings(claims):
        return {(each.labels[keys.INSTANCE_TYPE], each.labels[keys.ZONE]) for each in claims}

    gone = [each for each in first if each.name not in names_of(sim.claims())]
    bought = [each for each in sim.claims() if each.name not in names_of(first)]
    assert gone
    assert not offerings(gone) & offerings(bought)
