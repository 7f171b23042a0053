"""Declared commitments, and the cap on a workload's share of spot."""

from collections import Counter

import pytest

from moksu.api import labels as keys
from moksu.planning.model.spot_share import MAX_SPOT_SHARE
from tests.builders import deployment, instance_type, pool, replicas, requirement, spread
from tests.planning.helpers import A, C, bought, claims_for, left_out, listed, node, plan, refusal, zones

CHEAP = instance_type("c7.large", 4, "16Gi", 0.15, spot=0.05)
OWNED = instance_type("m5.large", 4, "16Gi", 0.20)


def buy(*manifests, **flags):
    return plan(pool(), *manifests, types=[CHEAP, OWNED], **flags)


def test_reserved_instances_fill_before_cheaper_spot():
    result = buy(replicas("web", 12), reserved_instances="m5.large=2")
    assert bought(result) == ["c7.large", "m5.large", "m5.large"]
    assert sum(each.uncovered_price for each in result.new_nodes) == pytest.approx(0.05)
    for each in (each for each in result.new_nodes if each.committed):
        assert (listed(each, keys.INSTANCE_TYPE), listed(each, keys.CAPACITY_TYPE)) == (
            {"m5.large"},
            {keys.ON_DEMAND},
        )


def test_a_zonal_reservation_is_used_in_its_zone_alone():
    flags = {"reserved_instances": f"m5.large@{C}=1"}
    assert listed(buy(replicas("web", 1), **flags).new_nodes[0], keys.ZONE) == {C}
    assert bought(buy(replicas("web", 1, nodeSelector={keys.ZONE: A}), **flags)) == ["c7.large"]


def test_running_and_coming_nodes_use_a_commitment_up():
    flags = {"reserved_instances": "m5.large=2"}
    old = [node("old", OWNED), *replicas("db", 1, "4", nodeName="old")]
    coming = claims_for(buy(old, replicas("web", 4), **flags), stage="created")
    assert bought(buy(old, replicas("web", 8), **flags)) == ["c7.large", "m5.large"]
    assert bought(buy(old, coming, replicas("web", 8), **flags)) == ["c7.large"]


@pytest.mark.parametrize(
    ("declared", "covered"), [("m5=0.45", ["m5.large"] * 2), ("compute=0.45", ["c7.large"] * 3)]
)
def test_a_savings_plan_covers_on_demand_nodes_up_to_its_amount(declared, covered):
    result = buy(replicas("web", 20), savings_plans=declared)
    on_demand = [each for each in result.new_nodes if each.choice.offering.capacity_type == keys.ON_DEMAND]
    assert [each.choice.instance_type.name for each in on_demand if each.committed] == covered
    assert (len(on_demand), len(result.new_nodes)) == (len(covered), 5)


def test_a_commitment_buys_no_node_that_no_pod_needs():
    assert bought(buy(replicas("web", 2), reserved_instances="m5.large=9")) == ["m5.large"]


def capped(count, share, **spec):
    return replicas("web", count, annotations={MAX_SPOT_SHARE: share}, **spec)


def by_capacity_type(result):
    return Counter(new.choice.offering.capacity_type for new in result.new_nodes for _ in new.pods)


@pytest.mark.parametrize(("share", "on_spot"), [("0%", 0), ("50%", 4), ("49.9%", 3), ("100%", 8)])
def test_a_spot_share_is_rounded_down(share, on_spot):
    counts = by_capacity_type(buy(capped(8, share, cpu="4")))
    assert (counts[keys.SPOT], counts.total()) == (on_spot, 8)


def test_a_node_planned_on_demand_for_the_cap_cannot_launch_as_spot():
    (new,) = buy(capped(2, "0%")).new_nodes
    assert listed(new, keys.CAPACITY_TYPE) == {keys.ON_DEMAND}


def test_replicas_that_run_on_spot_count_against_the_share():
    pods = capped(4, "50%", cpu="4")
    pods[0]["spec"]["nodeName"] = "old"
    result = buy(node("old", CHEAP, capacity_type=keys.SPOT), pods)
    assert by_capacity_type(result) == {keys.SPOT: 1, keys.ON_DEMAND: 2}


def test_the_share_on_a_deployment_is_of_all_the_replicas_that_it_wants():
    owner = deployment("web", 8)
    owner["metadata"]["annotations"] = {MAX_SPOT_SHARE: "25%"}
    assert by_capacity_type(buy(owner, replicas("web", 4, "4"))) == {keys.SPOT: 2, keys.ON_DEMAND: 2}


def test_a_share_and_a_zone_spread_hold_together():
    result = buy(capped(12, "50%", cpu="2", topologySpreadConstraints=[spread("web")]))
    assert (set(zones(result).values()), by_capacity_type(result)[keys.SPOT] <= 6) == ({4}, True)


@pytest.mark.parametrize("share", ["half", "50", "150%", "-5%", ""])
def test_an_unreadable_share_allows_no_spot_and_is_reported(share):
    result = buy(capped(2, share))
    assert by_capacity_type(result) == {keys.ON_DEMAND: 2}
    assert [MAX_SPOT_SHARE in message for _, message in result.warnings] == [True]


def test_a_spot_only_pool_leaves_the_rest_waiting_and_says_why():
    spot_only = pool(requirements=[requirement(keys.CAPACITY_TYPE, "In", keys.SPOT)])
    result = plan(spot_only, capped(4, "50%"), types=[CHEAP])
    assert (left_out(result), refusal(result).rule) == (2, "spot-share")
    assert "allows 2 of its replicas" in refusal(result).message
