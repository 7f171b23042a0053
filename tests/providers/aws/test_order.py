import pytest

from moksu.providers.aws.launch.order import shortlist
from moksu.providers.base import InsufficientCapacity, launch_choices
from tests.builders import instance_type, requirement, typed
from tests.providers.contract import claim_manifest

FAMILY = "karpenter.k8s.aws/instance-family"


def shortlisted(types, *requirements):
    claim = typed(claim_manifest("claim", *requirements))
    choices = shortlist(claim, launch_choices(claim, types))
    return {(choice.instance_type.name, choice.offering.capacity_type) for choice in choices}


def family(name, count, price):
    return [
        instance_type(f"{name}.{size}", 2, "8Gi", price + size, labels={FAMILY: name})
        for size in range(count)
    ]


def test_only_the_sixty_cheapest_types_are_offered():
    assert shortlisted(family("a", 70, 1)) == {(f"a.{size}", "on-demand") for size in range(60)}


def test_the_cut_keeps_what_min_values_needs():
    types = family("a", 70, 1) + family("b", 2, 100)

    names = {name for name, _ in shortlisted(types, requirement(FAMILY, "Exists", minValues=2))}

    assert (len(names), names & {"b.0", "b.1"}) == (60, {"b.0"})
    with pytest.raises(InsufficientCapacity, match="fewer than 3"):
        shortlisted(types, requirement(FAMILY, "Exists", minValues=3))


def test_spot_that_costs_more_than_on_demand_is_not_bought():
    small, big = instance_type("small", 2, "8Gi", 0.1), instance_type("big", 16, "64Gi", 0.8, spot=0.3)

    assert shortlisted([small, big]) == {("small", "on-demand"), ("big", "on-demand")}
    assert shortlisted([big]) == {("big", "spot")}


def test_metal_and_accelerators_are_a_last_resort():
    gpu = instance_type("g.large", 2, "8Gi", 0.1, labels={"karpenter.k8s.aws/instance-gpu-count": "1"})
    metal, plain = instance_type("m.metal", 2, "8Gi", 0.1), instance_type("m.large", 2, "8Gi", 0.2)

    assert shortlisted([gpu, metal, plain]) == {("m.large", "on-demand")}
    assert len(shortlisted([gpu, metal])) == 2


def test_spot_is_offered_near_the_best_price_and_more_widely_after_each_shortage():
    types = [instance_type(f"t{index}", 2, "8Gi", 100, spot=1 + index * 0.03) for index in range(70)]
    claim = typed(claim_manifest("claim"))

    offered = [shortlist(claim, launch_choices(claim, types), shortages=count) for count in range(3)]

    assert [len({choice.instance_type for choice in choices}) for choices in offered] == [15, 30, 60]


def test_a_type_that_the_planner_listed_is_not_dropped():
    metal, plain = instance_type("m.metal", 2, "8Gi", 0.1), instance_type("m.large", 2, "8Gi", 0.2)

    assert (
        len(
            shortlisted(
                [metal, plain], requirement("node.kubernetes.io/instance-type", "In", "m.metal", "m.large")
            )
        )
        == 2
    )
