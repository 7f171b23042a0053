"""Limits on pools and on the cluster, and the nodes that a pool keeps whatever its pods need."""

import pytest

from moksu.api.errors import InputError
from moksu.api.settings import parse_settings
from moksu.planning.launches import plan_launches
from moksu.planning.model.pool_size import MIN_NODES
from moksu.planning.planner import plan_provisioning
from tests.builders import NOW, L, M, instance_type, pod, pool, replicas, snapshot
from tests.planning.helpers import bought, claims_for, deleting, left_out, node, plan, refusal, thing

GPU = "nvidia.com/gpu"


def test_existing_and_coming_nodes_count_against_a_limit_whatever_the_pools_status_says():
    limited, pods = pool(limits={"memory": "50Gi"}), replicas("db", 4, "1", "12Gi")
    first = plan(limited, pods[:2], types=[M])
    old = [node("old"), pod("running", "1", "12Gi", nodeName="old")]
    for stage in ("created", "launched", "held"):
        result = plan(limited, old, claims_for(first, limited, stage=stage), pods[:3], types=[M])
        assert (result.new_nodes, left_out(result), refusal(result).rule) == ((), 1, "pool-limit")


def test_a_claim_that_has_not_launched_counts_as_its_largest_choice():
    limited = pool(limits={"cpu": "8"})
    coming = claims_for(plan(limited, pod("first", "2")), limited, stage="created")
    assert plan(limited, coming, pod("first", "2"), pod("second", "2")).new_nodes == ()


def test_higher_priorities_get_what_a_limit_leaves():
    urgent = thing("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000)
    pods = [replicas("batch", 2, "4"), replicas("web", 4, "1", priorityClassName="urgent")]
    result = plan(pool(limits={"cpu": "8"}), urgent, *pods)
    assert [each.labels["app"] for group in result.unschedulable for each in group.pods] == ["batch"]


def test_the_heavier_pool_fills_to_its_limit_before_a_cheaper_one_is_used():
    types = [instance_type("dear", 4, "16Gi", 0.9), M]
    dear = pool("dear", weight=5, limits={"cpu": "8"}, labels={"node.kubernetes.io/instance-type": "dear"})
    assert bought(plan(dear, pool(), replicas("web", 12), types=types)) == ["dear", "dear", "m"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"cluster_limits": "cpu=13"}, "13 cpu"),
        ({"cluster_limits": "memory=50Gi"}, "50Gi memory"),
        ({"cluster_limits": "nodes=3"}, "3 nodes"),
        ({"cluster_limits": "gpu=3"}, "3 gpu"),
        ({"cluster_limits": f"{GPU}=3"}, f"3 {GPU}"),
        ({"max_hourly_cost": "0.7"}, "$0.7 dollars an hour"),
    ],
)
def test_a_cluster_limit_holds_over_all_pools(flags, named):
    kind = instance_type("m", 4, "16Gi", 0.2, extra={GPU: 1})
    old = [node("old", kind, pool="a"), pod("running", "4", nodeName="old")]

    result = plan(pool("a"), pool("b"), old, replicas("web", 4, "3"), types=[kind], **flags)

    assert (len(result.new_nodes), left_out(result)) == (2, 2)
    for why in result.unschedulable[0].refusals:
        assert why.rule == "cluster-limit"
        assert f"the cluster's limit of {named} is reached" in why.message


def test_nodes_of_no_pool_do_not_count_against_the_cluster():
    old = [node("old", L, pool=None), pod("running", "8", nodeName="old")]
    assert bought(plan(pool(), old, pod("web"), cluster_limits="cpu=2,nodes=1")) == ["s"]


def test_a_node_being_deleted_makes_way_in_its_pool_but_is_still_billed():
    old = [deleting(node("old", M)), *replicas("web", 1, "3", nodeName="old")]
    assert bought(plan(pool(limits={"nodes": "1"}), old)) == ["m"]
    assert bought(plan(pool(), old, max_hourly_cost="0.3")) == []


@pytest.mark.parametrize(
    "flags", [{"max_hourly_cost": "0"}, {"cluster_limits": "cpu=0"}, {"cluster_limits": "nodes=0"}]
)
def test_a_limit_of_zero_is_a_limit(flags):
    assert left_out(plan(pool(), pod("web"), **flags)) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(
            ("cluster_limits", each)
            for each in ("cpus=8", "cpu", "cpu=", "cpu=-1", "cpu=many", "cpu=1,cpu=2", "nodes=1.5")
        ),
        *(("max_hourly_cost", each) for each in ("$5", "-1", "nan", "inf")),
        *(("reserved_instances", each) for each in ("m5.large", "m5.large=-1", "m5.large@=1")),
        *(("savings_plans", each) for each in ("compute", "compute=lots")),
    ],
)
def test_an_invalid_setting_is_refused_by_name(name, text):
    with pytest.raises(InputError, match=name.replace("_", ".")):
        parse_settings({name: text})


def test_what_a_tighter_packing_saves_is_spent_on_pods_that_the_limit_held_back():
    types = [instance_type("lean", 8, "8Gi", 0.3), instance_type("fat", 8, "64Gi", 0.4)]
    pods = [replicas("busy", 20, "2", "1Gi"), replicas("roomy", 20, "500m", "15Gi")]
    cluster = snapshot(pool(), *pods, types=types)
    settings = parse_settings({"max_hourly_cost": "2.8"})

    assert left_out(plan_provisioning(cluster, NOW, settings, optimise=False)) > 0
    assert left_out(plan_provisioning(cluster, NOW, settings)) == 0


def launches(*manifests, **flags):
    return bought(plan_launches(snapshot(*manifests), NOW, parse_settings(flags)))


def test_a_minimum_is_made_up_with_the_cheapest_nodes():
    kept = pool(annotations={MIN_NODES: "3"})
    assert launches(kept) == ["s"] * 3
    assert launches(kept, pod("web", "7")) == ["l", "s", "s"]


def test_limits_outrank_a_minimum():
    assert launches(pool(annotations={MIN_NODES: "3"}, limits={"cpu": "4"})) == ["s"] * 2
    assert launches(pool(annotations={MIN_NODES: "3"}), pod("web", "7"), max_hourly_cost="0.5") == ["l", "s"]
