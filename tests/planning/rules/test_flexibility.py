"""What a NodeClaim leaves for the cloud to choose from."""

import pytest

from moksu.api import labels as keys
from moksu.planning.scheduling.claims import MAX_TYPES
from tests.builders import ZONES, instance_type, pod, pool, replicas, requirement, spread
from tests.planning.helpers import bought, left_out, listed, plan, refusal

FAMILY = "karpenter.k8s.aws/instance-family"


def family(count, cpu, *, spot=False):
    return [
        instance_type(f"f{n}.{cpu}", cpu, "64Gi", price, spot=spot and price / 2, labels={FAMILY: f"f{n}"})
        for n in range(count)
        for price in [(0.1 + n / 1000) * cpu**0.9]
    ]


def at_least(count, key=FAMILY):
    return pool(requirements=[requirement(key, "Exists", minValues=count)])


def test_a_claim_lists_every_type_and_zone_that_fits():
    (new,) = plan(pool(), pod("web", "3")).new_nodes
    assert (listed(new, keys.INSTANCE_TYPE), listed(new, keys.ZONE)) == ({"m", "l"}, set(ZONES))


def test_a_long_list_keeps_its_cheapest_types():
    (new,) = plan(pool(), pod("web"), types=family(MAX_TYPES + 5, 2)).new_nodes
    assert listed(new, keys.INSTANCE_TYPE) == {f"f{n}.2" for n in range(MAX_TYPES)}


def test_a_spot_node_is_kept_small_enough_to_list_15_types():
    types = family(16, 4, spot=True) + family(3, 16, spot=True)
    result = plan(pool(), replicas("web", 32), types=types)
    assert left_out(result) == 0
    for each in result.new_nodes:
        assert listed(each, keys.CAPACITY_TYPE) == {keys.SPOT, keys.ON_DEMAND}
        assert len(listed(each, keys.INSTANCE_TYPE)) >= 15


def test_an_on_demand_node_takes_the_best_size_however_rare():
    assert bought(plan(pool(), replicas("web", 32), types=family(16, 4) + family(3, 16))) == ["f0.16"] * 2


def test_a_pod_that_few_spot_types_hold_still_gets_one():
    (new,) = plan(
        pool(), pod("big", "9"), types=family(16, 4, spot=True) + family(3, 16, spot=True)
    ).new_nodes
    assert (new.choice.offering.capacity_type, len(new.choices)) == (keys.SPOT, 3)


def test_min_values_stop_a_node_from_outgrowing_its_choices():
    result = plan(at_least(4), replicas("web", 32), types=family(4, 4) + family(3, 16))
    assert bought(result) == ["f0.4"] * 8
    for each in result.new_nodes:
        assert [rule.min_values for rule in each.requirements if rule.key == FAMILY] == [4]
        assert not each.min_values_relaxed


def test_strict_min_values_refuse_a_pod_that_leaves_too_few():
    why = refusal(plan(at_least(4), pod("big", "9"), types=family(4, 4) + family(3, 16)))
    assert why.rule == "min-values"
    assert all(word in why.message for word in (FAMILY, "4", "3"))


def test_best_effort_min_values_launch_and_say_so():
    types = family(4, 4) + family(3, 16)
    (new,) = plan(at_least(4), pod("big", "9"), types=types, min_values_policy="BestEffort").new_nodes
    assert new.min_values_relaxed
    assert [rule.min_values for rule in new.requirements if rule.key == FAMILY] == [3]


@pytest.mark.parametrize(("cpus", "kinds"), [("4", {"s", "m"}), ("7", {"s", "m"}), ("8", {"s", "m", "l"})])
def test_a_claim_lists_no_type_that_would_pass_a_limit(cpus, kinds):
    (new,) = plan(pool(limits={"cpu": cpus}), pod("web")).new_nodes
    assert listed(new, keys.INSTANCE_TYPE) == kinds


def test_strict_min_values_hold_within_the_zone_that_a_spread_pins_a_node_to():
    types = [instance_type("only-a", 4, "16Gi", 0.1, zones=ZONES[:1]), *family(1, 4)]
    web = replicas(
        "web", 3, "3", topologySpreadConstraints=[spread("web", whenUnsatisfiable="ScheduleAnyway")]
    )
    result = plan(at_least(2, keys.INSTANCE_TYPE), web, types=types)
    assert [(new.choice.offering.zone, len(new.choices)) for new in result.new_nodes] == [(ZONES[0], 2)] * 3
