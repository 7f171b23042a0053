"""What the planner buys when the lowest price is not the best buy. It reports only real prices."""

from dataclasses import replace
from functools import partial

import pytest

from moksu.api import labels as keys
from moksu.catalog.scores import CPU_PERFORMANCE, OPTIMIZE_FOR, scoring_problem
from moksu.providers.aws.catalog.tenancy import TENANCY, with_tenancies
from tests.builders import instance_type, pod, pool, replicas, typed
from tests.planning import helpers
from tests.planning.helpers import bought, listed

plan = partial(helpers.plan, spread_replicas="false")

GENERATION = "karpenter.k8s.aws/instance-generation"
GPU = {"labels": {"karpenter.k8s.aws/instance-gpu-count": "1"}, "extra": {"nvidia.com/gpu": "1"}}


def sized(name, price, **more):
    return instance_type(name, 4, "16Gi", price, **{"labels": {GENERATION: name[1]}, **more})


@pytest.mark.parametrize(
    ("newer", "price", "within", "expected"),
    [
        ("m6a", 1.019, "2%", "m6a"),
        ("m8a", 1.021, "2%", "m5a"),
        ("m6a", 1.0, "0", "m5a"),
        ("m7a", 1.04, "5%", "m7a"),
    ],
)
def test_a_newer_generation_wins_within_its_margin(newer, price, within, expected):
    result = plan(
        pool(), pod("web"), types=[sized("m5a", 1.0), sized(newer, price)], prefer_newer_within=within
    )

    assert bought(result) == [expected]
    assert result.hourly_cost == (price if expected == newer else 1.0)
    assert listed(result.new_nodes[0], keys.INSTANCE_TYPE) == {"m5a", newer}


def test_a_pool_may_buy_by_performance_from_its_own_figures_or_the_catalogs_or_rough_ones():
    types = [sized("m5a.xlarge", 0.172), sized("m7a.xlarge", 0.232), sized("z9.own", 0.3)]
    wanted = {OPTIMIZE_FOR: "cpu-performance"}

    rough = plan(pool(annotations=wanted), pod("web"), types=types)
    types[2] = replace(types[2], cpu_performance=5)

    assert (bought(rough), rough.hourly_cost, rough.lower_bound) == (["m7a.xlarge"], 0.232, None)
    assert bought(plan(pool(annotations=wanted), pod("web"), types=types)) == ["z9.own"]
    own = pool(annotations={**wanted, CPU_PERFORMANCE: "m5a=4, z9.own=1"})
    assert bought(plan(own, pod("web"), types=types)) == ["m5a.xlarge"]
    assert bought(plan(pool(), pod("web"), types=types)) == ["m5a.xlarge"]
    assert "'fast' is not a number" in scoring_problem(typed(pool(annotations={CPU_PERFORMANCE: "m5=fast"})))


def test_each_nodes_disks_count():
    types = [instance_type("small", 2, "8Gi", 0.10), instance_type("big", 8, "32Gi", 0.42)]
    pods = replicas("web", 4, "2")

    with_disks = plan(pool(), *pods, types=[replace(listed, disk_price=0.02) for listed in types])

    assert bought(plan(pool(), *pods, types=types)) == ["small"] * 4
    assert (bought(with_disks), with_disks.hourly_cost) == (["big"], 0.42)


def test_a_capacity_pool_that_is_often_reclaimed_must_be_much_cheaper():
    shaky, steady = sized("a1", 1.0, spot=0.30), sized("b1", 1.0, spot=0.32)
    offerings = tuple(replace(offering, interruption_rate=0.2) for offering in shaky.offerings)

    assert bought(plan(pool(), pod("web"), types=[replace(shaky, offerings=offerings), steady])) == ["b1"]


def test_metal_and_accelerators_are_bought_only_for_pods_that_need_them():
    types = [sized("m5.plain", 1.0), sized("m5.metal", 0.5), sized("g5.gpu", 0.6, **GPU)]

    (alone,) = plan(pool(), pod("web"), types=types).new_nodes

    assert listed(alone, keys.INSTANCE_TYPE) == {"m5.plain"}
    assert bought(plan(pool(), pod("web"), pod("train", extra=GPU["extra"]), types=types)) == ["g5.gpu"]
    assert bought(plan(pool(), pod("web"), types=types[1:])) == ["m5.metal"]


def test_dedicated_instances_are_no_fallback_for_pods_that_did_not_ask():
    asking = pod("own", "4", nodeSelector={TENANCY: "dedicated"})

    result = plan(pool(), pod("web", "4"), asking, types=with_tenancies([sized("m5.xlarge", 1.0)]))

    assert {node.pods[0].name: listed(node, TENANCY) for node in result.new_nodes} == {
        "web": {"default"},
        "own": {"dedicated"},
    }


def test_learnt_memory_is_used_only_where_it_costs_no_fallback_or_a_pod_needs_it():
    twin, big = instance_type("twin", 4, "15Gi", 1.01), instance_type("big", 8, "32Gi", 2.1)
    learnt = replace(
        twin, name="learnt", allocatable={**twin.allocatable, "memory": 16 * 2**30}, learnt_memory=2**30
    )
    pods = replicas("web", 16, "100m", "1Gi")

    nodes = plan(pool(), *pods, types=[learnt, twin]).new_nodes

    assert [listed(node, keys.INSTANCE_TYPE) for node in nodes] == [{"learnt", "twin"}] * 2
    assert bought(plan(pool(), *pods, types=[learnt, big])) == ["learnt"]
    assert bought(plan(pool(), pod("large", "1", "16Gi"), types=[learnt, twin, big])) == ["learnt"]


def test_spot_is_planned_on_a_size_with_cheap_fallbacks_rather_than_on_one_cheap_type():
    lone = instance_type("lone", 8, "32Gi", 1, spot=0.19)
    dear = [instance_type(f"dear{index}", 8, "32Gi", 1, spot=0.40) for index in range(15)]
    halves = [instance_type(f"half{index}", 4, "16Gi", 1, spot=0.10 + index / 1000) for index in range(15)]

    result = plan(pool(), *replicas("web", 2, "4"), types=[lone, *dear, *halves])

    assert (bought(result), result.hourly_cost) == (["half0"] * 2, 0.2)


def test_dear_fallbacks_never_make_a_pool_that_allows_spot_buy_on_demand():
    small = instance_type("small", 4, "16Gi", 0.2, spot=0.08)
    large = [instance_type(f"large{index}", 16, "64Gi", 0.8, spot=0.32) for index in range(15)]

    [node] = plan(pool(), pod("web", "3"), types=[small, *large]).new_nodes

    assert (node.choice.offering.capacity_type, node.price) == ("spot", 0.08)
