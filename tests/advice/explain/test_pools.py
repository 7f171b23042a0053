import pytest

from moksu.api import labels as keys
from moksu.api.resources import NODE_OVERLAYS
from moksu.planning.model.pool_size import MIN_NODES
from tests.advice.explain.helpers import buffer, explain, owned
from tests.builders import L, deployment, pod, pool, requirement
from tests.planning.helpers import A, deleting, thing


def facts_of(*objects, **flags):
    return explain("nodepool/default", *objects, **flags)["facts"]


def overlay(name, *types, **spec):
    spec["requirements"] = [requirement(keys.INSTANCE_TYPE, "In", *types)]
    return thing(NODE_OVERLAYS.api_version, "NodeOverlay", name, spec=spec)


def test_the_types_that_it_allows():
    facts = facts_of(
        pool(requirements=[requirement(keys.ZONE, "In", A), requirement(keys.INSTANCE_TYPE, "NotIn", "s")])
    )
    assert [each["types"] for each in facts["steps"]] == [3, 3, 2]
    assert (facts["instanceTypes"], facts["zones"], facts["cheapest"]["hourlyPrice"]) == (
        ["m", "l"],
        [A],
        0.2,
    )


def test_a_pool_that_allows_nothing_names_the_requirement():
    result = explain("nodepool/default", pool(requirements=[requirement(keys.ARCH, "In", "arm64")]))
    assert (result["state"], result["facts"]["instanceTypes"]) == ("unusable", [])
    assert "arch=arm64; the pool offers amd64" in result["headline"]


def test_a_leaving_node_counts_against_the_clusters_limits_but_not_the_pools():
    nodes = [*owned("one"), *map(deleting, owned("two", L)), *owned("other", pool="second")]
    facts = facts_of(
        pool(limits={"cpu": 10}), pool("second"), nodes, cluster_limits="cpu=50", max_hourly_cost="2"
    )
    assert [tuple(each.values()) for each in facts["limits"]] == [
        ("pool", "cpu", "4", "10"),
        ("pool", "memory", "16Gi", None),
        ("pool", "nodes", "1", None),
        ("cluster", "cpu", "16", "50"),
        ("cluster", "hourlyCost", "0.8", "2"),
    ]
    assert (facts["nodes"], facts["monthlyCost"]) == (1, 146)


def test_a_limit_says_how_many_pods_it_holds_back():
    result = explain("nodepool/default", pool(limits={"cpu": 4}), deployment("web", 5, 2), pod("huge", 99))
    assert (result["state"], result["facts"]["podsHeldBack"]) == ("at-limit", 3)


def test_budgets_now_and_at_their_next_change():
    """NOW is 14:13 UTC."""
    window = {"nodes": "0", "schedule": "0 9 * * *", "duration": "8h", "reasons": ["Underutilized"]}
    stated = pool(disruption={"budgets": [{"nodes": "50%", "reasons": ["Empty", "Underutilized"]}, window]})
    nodes = [*owned("a"), *owned("b"), *owned("c"), *map(deleting, owned("d"))]
    budgets = facts_of(stated, nodes)["budgets"]
    assert {reason: (each["atOnce"], each["free"]) for reason, each in budgets["now"].items()} == {
        "Empty": (2, 1),
        "Underutilized": (0, 0),
        "Drifted": (None, None),
    }
    assert (budgets["nextChange"], budgets["next"]["Underutilized"]["atOnce"]) == ("2026-09-21T17:00:00Z", 2)
    assert facts_of(pool())["budgets"]["nextChange"] is None


def test_its_nodes_are_summed_up_by_what_keeps_them():
    pinned = pod("batch", 2, nodeName="a", annotations={keys.DO_NOT_DISRUPT: "true"})
    facts = facts_of(pool(), owned("a", L), pinned, owned("b"))
    assert [(each["cause"], each["monthlyBlockedSaving"]) for each in facts["staying"]] == [
        ("pod-annotation", 219)
    ]
    assert facts["dueToGo"] == {"Empty": 1}


def test_static_pools_and_minimums_show_the_nodes_that_they_lack():
    assert explain("nodepool/default", pool(replicas=2))["state"] == "inactive"
    static = facts_of(pool(replicas=2), feature_gates="StaticCapacity=true")
    assert (static["replicas"], len(static["newNodes"]), len(static["instanceTypes"])) == (2, 2, 3)
    least = facts_of(pool(annotations={MIN_NODES: "3"}), owned("a"))
    assert (least["minNodes"], len(least["newNodes"])) == (3, 2)


def test_a_setting_that_cannot_be_read_is_named():
    result = explain("nodepool/default", pool(annotations={MIN_NODES: "many"}))
    assert result["state"] == "invalid-settings"
    assert MIN_NODES in result["headline"]


def test_commitments_show_their_use_and_whether_the_pool_can_fill_them():
    stated = pool(requirements=[requirement(keys.INSTANCE_TYPE, "In", "m")])
    facts = facts_of(stated, owned("a"), owned("b"), reserved_instances="m=1,l=2", savings_plans="compute=1")
    assert [tuple(each.values()) for each in facts["commitments"]] == [
        ("Reserved m", 1, 1, True),
        ("Reserved l", 0, 2, False),
        ("Savings Plan for compute", pytest.approx(0.2), 1, True),
    ]


def test_overlays_that_touch_the_pool_or_are_rejected_are_listed():
    stated = pool(requirements=[requirement(keys.INSTANCE_TYPE, "In", "m", "l")])
    overlays = [
        overlay("z-half", "m", "l", priceAdjustment="-50%"),
        overlay("clash", "m", price="1"),
        overlay("idle", "s", price="1"),
    ]
    facts = facts_of(stated, overlays, feature_gates="NodeOverlay=true")
    assert [(each["name"], each["types"], each["applied"]) for each in facts["overlays"]] == [
        ("z-half", 2, True),
        ("clash", 1, False),
    ]
    assert facts["cheapest"]["hourlyPrice"] == 0.1
    assert facts_of(stated, overlays)["overlays"] == []


def test_buffers_show_the_room_that_is_warm():
    objects = (pool(), owned("a"), deployment("web", 0, 2), buffer("spare", "web", 3))
    facts = facts_of(*objects, feature_gates="CapacityBuffer=true")
    assert facts["buffers"] == [{"name": "default/spare", "warm": 2, "toLaunch": 1}]
