"""Drifted nodes are replaced within budgets, and a bad rollout stops itself."""

import pytest

from moksu.api import labels as keys
from moksu.api import resources
from moksu.api.nodeclaim import DRIFTED
from moksu.providers.simulated.faults import Nodes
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
    pool_condition,
    types_of,
)
from tests.simulation.harness import evictions, simulated

NEW = {"generation": "2"}
FLEX = "karpenter.k8s.aws/instance-capability-flex"


async def full_nodes(sim, count, name="default", **pool):
    """S nodes of two pods each. Returns their claims' names."""
    own = {keys.NODE_POOL: name}
    sim.apply(b.pool(name, requirements=only("s"), **pool), b.deployment(name, 2 * count, nodeSelector=own))
    await sim.until_ready(2 * count, f"app={name}")
    await sim.advance(5)
    return names_of(sim.claims(f"{keys.NODE_POOL}={name}"))


def left_of(sim, names):
    return len(names & names_of(sim.claims()))


@pytest.mark.parametrize(
    ("change", "reason", "said"),
    [
        (lambda sim: edit_pool(sim, labels=NEW), "NodePoolDrifted", "label generation is not set"),
        (lambda sim: edit_pool(sim, template={"requirements": only("m")}), "RequirementsDrifted", "In m"),
        (lambda sim: sim.set_faults(image="2"), "AMIDrift", "now selects"),
        (lambda sim: sim.apply(b.node_class(tags={"a": "b"})), "NodeClassDrift", "has changed"),
    ],
)
@simulated(simulated_boot_delay="30s")
async def test_each_kind_of_drift_is_named_and_replaces_every_node_once(sim, change, reason, said):
    old = await full_nodes(sim, 3)
    evicted, peak = evictions(sim), most_disrupted(sim)
    change(sim)
    drifted = await sim.until(lambda: sim.claims()[0].condition(DRIFTED), 70)
    assert drifted.reason == reason
    assert said in drifted.message
    await sim.until(lambda: not left_of(sim, old))
    assert (len(evicted), peak.value) == (6, 1)
    await sim.settle()
    assert len(sim.ready_pods()) == 6
    assert_clean(sim)


@simulated(simulated_boot_delay="60s")
async def test_a_change_that_is_reverted_in_time_evicts_nothing(sim):
    old, evicted = await full_nodes(sim, 2), evictions(sim)
    edit_pool(sim, labels=NEW)
    await sim.until(lambda: len(sim.claims()) == 3)
    sim.patch(resources.NODE_POOLS, "default", {"spec": {"template": {"metadata": None}}})
    await sim.settle()
    assert (names_of(sim.claims()), evicted) == (old, [])
    assert not any(claim.is_true(DRIFTED) for claim in sim.claims())
    assert_clean(sim)


@simulated(catalog=b.catalog(b.instance_type("s", 2, "8Gi", 0.10, labels={FLEX: "false"})))
async def test_a_label_that_the_node_lacks_is_taken_from_its_type(sim):
    """Karpenter issue 2549."""
    old = await full_nodes(sim, 3)
    for name in old:
        sim.patch(resources.NODE_CLAIMS, name, {"metadata": {"labels": {FLEX: None}}})
    edit_pool(sim, template={"requirements": [b.requirement(FLEX, "In", "false")]})
    await sim.advance(600)
    assert names_of(sim.claims()) == old
    assert sim.events(DRIFTED) == []


@simulated
async def test_ready_replicas_never_fall_below_the_pdb(sim):
    sim.set_faults(pod_ready_seconds=20, pod_stop_seconds=10)
    sim.apply(b.pdb("default", maxUnavailable=1))
    old = await full_nodes(sim, 4, disruption=ALL_AT_ONCE)
    fewest, evicted = fewest_ready(sim), evictions(sim)
    edit_pool(sim, labels=NEW)
    await sim.settle()
    assert (left_of(sim, old), fewest.value, len(evicted), len(sim.nodes())) == (0, 7, 8, 4)
    assert messages(sim, "DisruptionCancelled") + messages(sim, "DriftPaused") == []


@pytest.mark.parametrize(("template", "left"), [({}, 1), ({"terminationGracePeriod": "5m"}, 0)])
@simulated
async def test_only_a_grace_period_lets_drift_past_a_pdb(sim, template, left):
    sim.apply(b.pdb("default", maxUnavailable=0))
    old = await full_nodes(sim, 1, template=template)
    edit_pool(sim, labels=NEW)
    await sim.settle()
    assert (left_of(sim, old), len(sim.nodes()), len(sim.ready_pods())) == (left, 1, 2)
    assert_clean(sim)


@simulated
async def test_a_node_whose_pods_have_nowhere_to_go_stays_and_holds_up_no_other(sim):
    sim.apply(b.pool(labels={"generation": "1"}, requirements=only("s")))
    sim.apply(b.deployment("picky", 1, "2", nodeSelector={"generation": "1"}))
    await sim.until_ready(1)
    sim.apply(b.deployment("web", 2, "2"))
    await sim.until_ready(3)
    edit_pool(sim, labels=NEW)
    await sim.settle()
    assert sorted(node.labels["generation"] for node in sim.nodes()) == ["1", "2", "2"]
    assert any("default/picky" in message for message in messages(sim, "DisruptionBlocked"))


@simulated
async def test_a_new_daemon_set_gets_room_on_a_full_node(sim):
    """Karpenter issue 3374."""
    sim.apply(b.pool(requirements=only("s")), b.deployment("web", 2, "900m"))
    await sim.until_ready(2)
    sim.apply(b.daemon_set("agent", "500m"))
    assert await sim.settle() < 120
    assert len(sim.ready_pods("app=web")) == 2
    assert len(sim.ready_pods("app=agent")) == len(sim.nodes()) == 2


@simulated
async def test_a_daemon_set_that_fits_no_empty_node_replaces_nothing(sim):
    await full_nodes(sim, 1)
    changed = changes_after(sim)
    sim.apply(b.daemon_set("huge", "3"))
    await sim.settle()
    assert changed == []


@pytest.mark.parametrize("fault", ["launch_errors", "never_join", "sold_out"])
@simulated(catalog=b.catalog(b.S, b.M))
async def test_a_pool_whose_replacements_fail_pauses_and_the_others_carry_on(sim, fault):
    """Karpenter issue 3080."""
    failing, working = await full_nodes(sim, 3, "a"), await full_nodes(sim, 3, "b")
    sim.set_faults(**{fault: (Nodes(instance_type="m"),)})
    edit_pool(sim, "a", template={"requirements": only("m")})
    changed = changes_after(sim)
    await sim.advance(60)
    edit_pool(sim, "b", labels=NEW)
    await sim.until(lambda: not left_of(sim, working), 200)
    await sim.advance(HOUR)
    paused = pool_condition(sim, "DriftPaused", "a")
    assert (paused.status, paused.reason, left_of(sim, failing)) == ("True", "ReplacementsFailing", 3)
    assert {event.involved_object.name for event in sim.events("DriftPaused")} == {"a"}
    assert len({name for name in changed if name.startswith("a-")}) <= 10

    sim.set_faults(**{fault: ()})
    await sim.until(lambda: not left_of(sim, failing), 2 * HOUR)
    assert pool_condition(sim, "DriftPaused", "a") is None


@simulated
async def test_a_restart_does_not_end_a_long_pause(sim):
    await full_nodes(sim, 3)
    sim.set_faults(launch_errors=(Nodes(instance_type="m"),))
    edit_pool(sim, template={"requirements": only("m")})
    await sim.advance(2 * HOUR)
    await sim.until(lambda: len(sim.claims()) == 4, 2 * HOUR)
    await sim.until(lambda: len(sim.claims()) == 3)
    await sim.advance(60)
    changed = changes_after(sim)
    sim.restart_controller()
    await sim.advance(HOUR / 2)
    assert changed == []
    await sim.until(lambda: changed, HOUR)


@simulated
async def test_mending_the_pool_ends_a_long_pause_at_once(sim):
    old = await full_nodes(sim, 2)
    sim.set_faults(launch_errors=(Nodes(instance_type="m"),))
    edit_pool(sim, template={"requirements": only("m")})
    await sim.advance(2 * HOUR)
    await sim.until(lambda: len(sim.claims()) == 3, HOUR)
    await sim.until(lambda: len(sim.claims()) == 2)
    edit_pool(sim, template={"requirements": only("l")})
    await sim.until(lambda: not left_of(sim, old), 200)


@pytest.mark.parametrize("replicas", [None, 4], ids=["dynamic", "static"])
@simulated(feature_gates="StaticCapacity=true")
async def test_an_image_whose_pods_never_become_ready_costs_one_node(sim, replicas):
    old = await full_nodes(sim, 4, replicas=replicas)
    sim.set_faults(image="bad", unready_pods_on=(Nodes(image="bad"),))
    await sim.until(lambda: pool_condition(sim, "DriftPaused"))
    sim.restart_controller()
    await sim.advance(HOUR)
    assert (left_of(sim, old), len(sim.ready_pods())) == (3, 6)
    assert pool_condition(sim, "DriftPaused").reason == "PodsNotReady"
    assert "was not Ready within 5m" in messages(sim, "DriftPaused")[0]

    fewest = fewest_ready(sim)
    sim.set_faults(image="good")
    await sim.until(lambda: not left_of(sim, old))
    await sim.until_ready(8)
    assert pool_condition(sim, "DriftPaused") is None
    assert fewest.value == 6, "the broken node goes first"


@simulated
async def test_a_workload_that_was_unready_before_pauses_nothing(sim):
    sim.set_faults(unready_workloads=("default/sick",))
    sim.apply(b.pool(requirements=only("s")), b.deployment("sick", 3, "2"))
    await sim.advance(60)
    old = names_of(sim.claims())
    edit_pool(sim, labels=NEW)
    await sim.settle()
    assert (len(old), left_of(sim, old), sim.events("DriftPaused")) == (3, 0, [])


@simulated(drift_ready_timeout="0s")
async def test_the_pause_can_be_turned_off(sim):
    old = await full_nodes(sim, 2)
    sim.set_faults(image="bad", unready_pods_on=(Nodes(image="bad"),))
    await sim.until(lambda: not left_of(sim, old))


@simulated
async def test_a_budget_for_one_reason_holds_no_other(sim):
    """Karpenter issue 1691. The run starts at midnight."""
    sim.apply(b.pool(requirements=only("m"), disruption=FROZEN))
    for count, name in enumerate(("empty", "drifted", "underused", "full", "also-full"), 1):
        sim.apply(b.deployment(name, 1, "4"))
        await sim.until_ready(count)
    empty, drifted, underused, *full = sim.claims()
    sim.scale("underused", 0)
    sim.scale("empty", 0)
    await sim.advance(5)
    sim.apply(b.pod("small", "100m", nodeName=underused.status.node_name))
    await sim.advance(60)
    sim.patch(resources.NODE_CLAIMS, drifted.name, {"metadata": {"annotations": {keys.POOL_HASH: "1"}}})
    day = {"schedule": "0 7 * * *", "duration": "20h"}
    budgets = [
        {"nodes": "2"},
        {"nodes": "1", "reasons": ["Empty", "Drifted"], **day},
        {"nodes": "0", "reasons": ["Underutilized"], **day},
    ]
    peak = most_disrupted(sim)
    edit_pool(sim, budgets=budgets, template={"requirements": []})
    await sim.advance(2 * HOUR)
    assert (left_of(sim, names_of([empty, drifted])), peak.value) == (0, 1)
    assert left_of(sim, names_of([underused, *full])) == 3
    await sim.until(lambda: not left_of(sim, {underused.name}), 1.1 * HOUR)


@pytest.mark.parametrize(("limits", "most"), [(None, 6), ({"nodes": "5"}, 5)])
@simulated(feature_gates="StaticCapacity=true", simulated_boot_delay="30s")
async def test_a_static_pool_drifts_one_for_one_within_its_budget_and_limit(sim, limits, most):
    old = await full_nodes(sim, 4, replicas=4, limits=limits, disruption={"budgets": [{"nodes": "2"}]})
    sizes, peak, evicted = [], most_disrupted(sim), evictions(sim)
    sim.on_change(resources.NODE_CLAIMS, lambda old, new: sizes.append(len(sim.claims())))
    changed = changes_after(sim)
    edit_pool(sim, labels=NEW)
    await sim.settle()
    assert (left_of(sim, old), min(sizes), max(sizes), peak.value) == (0, 4, most, most - 4)
    assert (types_of(sim), len(evicted), len(changed)) == (["s"] * 4, 8, 8)
    assert_clean(sim)


@simulated
async def test_a_pool_at_its_minimum_drifts_without_falling_below_it(sim):
    sim.apply(b.pool(annotations={"moksu.sh/min-nodes": "3"}, disruption=ALL_AT_ONCE), b.deployment("web", 1))
    await sim.until_ready(1)
    await sim.advance(60)
    old, sizes = names_of(sim.claims()), []
    sim.on_change(resources.NODES, lambda *_: sizes.append(sum(not node.deleting for node in sim.nodes())))
    edit_pool(sim, labels=NEW)
    await sim.settle()
    assert (left_of(sim, old), min(sizes), len(sim.nodes())) == (0, 3, 3)
