"""Capacity reservations, capacity blocks and placement groups."""

import asyncio
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from moksu.advice.snapshots import SnapshotBuilder
from moksu.api import labels as keys
from moksu.api.resources import NODES
from moksu.api.settings import parse_settings
from moksu.planning.planner import plan_provisioning
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.aws.catalog.class_capacity import PARTITION, PLACEMENT_GROUP_ID, RESERVATION_TYPE
from moksu.providers.base import InsufficientCapacity
from tests.awsbed.boot import machine_of
from tests.builders import deployment, pool, requirement, typed
from tests.e2e.harness import eventually
from tests.providers.aws.rig import ON_DEMAND, types

LARGE = types("m5.large")
OURS = {"team": "a"}


async def launch_together(rig, count, *requirements):
    results = await asyncio.gather(*(rig.launch(*requirements, name=f"claim-{n}") for n in range(count)))
    return [claim for claim, _ in results]


async def test_a_reservation_is_filled_first_and_the_rest_go_elsewhere(bed, idle_rig):
    rig = idle_rig
    reservation_id = bed.capacity.reserve("m5.xlarge", "us-east-1b", 2, tags=OURS)
    bed.capacity.reserve("m5.large", "us-east-1a", 5)
    await rig.start(bed.node_class(capacityReservationSelectorTerms=[{"tags": OURS}]))
    assert [each.id for each in rig.node_class.status.capacity_reservations] == [reservation_id]
    (offering,) = rig.offerings("m5.xlarge", "reserved")
    assert (offering.zone, offering.remaining, offering.price < 1e-6) == ("us-east-1b", 2, True)

    claims = await launch_together(rig, 3, types("m5.large", "m5.xlarge"))

    bought = Counter(
        (each.labels[keys.CAPACITY_TYPE], each.labels.get(keys.RESERVATION_ID)) for each in claims
    )
    assert bought == {("reserved", reservation_id): 2, ("spot", None): 1}
    assert len(bed.instances.running) == 3
    assert [(each.available, each.remaining) for each in rig.offerings("m5.xlarge", "reserved")] == [
        (False, 0)
    ]


async def test_a_node_drifts_from_a_dropped_reservation_and_turns_on_demand_after_an_ended_one(bed, idle_rig):
    rig = idle_rig
    reservation_id = bed.capacity.reserve("m5.large", "us-east-1a", 1)
    await rig.start(bed.node_class(capacityReservationSelectorTerms=[{"id": reservation_id}]))
    claim, instance = await rig.launch(LARGE)
    node = await rig.create(machine_of(bed, instance).node_manifest(time.time()))
    await rig.provider.follow_instances()
    assert rig.provider.drift_reason(claim) is None

    await rig.edit_class(capacityReservationSelectorTerms=None)
    assert rig.provider.drift_reason(claim)[0] == "CapacityReservationDrift"

    bed.capacity.cancel(reservation_id)
    await rig.provider.follow_instances()
    for each in (rig.latest(claim), await rig.client.get(NODES, node.name)):
        assert each.labels[keys.CAPACITY_TYPE] == "on-demand"
        assert keys.RESERVATION_ID not in each.labels
    assert rig.provider.drift_reason(rig.latest(claim)) is None


async def test_a_capacity_block_is_left_before_it_ends(bed, idle_rig):
    rig, ends = idle_rig, datetime.now(UTC) + timedelta(hours=1)
    block = bed.capacity.reserve(
        "p4d.24xlarge", "us-east-1a", 2, ReservationType="capacity-block", EndDate=ends
    )
    await rig.start(
        bed.node_class(capacityReservationSelectorTerms=[{"id": block}]), subnet_refresh_interval="1s"
    )

    claim, _ = await rig.launch(types("p4d.24xlarge"))
    target = bed.calls("ec2:CreateFleet")[0].parameters["TargetCapacitySpecification"]
    assert claim.labels[RESERVATION_TYPE] == target["DefaultTargetCapacityType"] == "capacity-block"
    assert not rig.latest(claim).deleting

    rig.clock.skipped += 21 * 60

    await eventually(lambda: rig.latest(claim).deleting)
    assert rig.node_class.status.capacity_reservations[0].state == "expiring"
    assert not rig.offerings("p4d.24xlarge", "reserved")[0].available


async def test_an_interruptible_reservation_is_asked_for_as_such_and_given_back_on_notice(bed, idle_rig):
    rig = idle_rig
    lent = bed.capacity.reserve("m5.large", "us-east-1a", 2, Interruptible=True)
    await rig.start(
        bed.node_class(capacityReservationSelectorTerms=[{"id": lent}]), interruption_queue=bed.queue_name
    )
    claim, instance = await rig.launch(LARGE)
    assert instance.template["InstanceMarketOptions"] == {"MarketType": "interruptible-capacity-reservation"}

    bed.announce("EC2 Capacity Reservation Instance Interruption Warning", {"instance-id": instance.id})

    await eventually(lambda: rig.latest(claim).deleting)
    assert not rig.offerings("m5.large", "reserved")[0].available


async def test_reservations_are_left_alone_with_the_gate_off(bed, idle_rig):
    terms = [{"id": bed.capacity.reserve("m5.large", "us-east-1a", 1)}]
    await idle_rig.start(
        bed.node_class(capacityReservationSelectorTerms=terms), feature_gates="ReservedCapacity=false"
    )

    _, instance = await idle_rig.launch(LARGE, ON_DEMAND)

    assert not idle_rig.offerings("m5.large", "reserved")
    assert "CapacityReservationSpecification" not in instance.template
    await eventually(lambda: idle_rig.events("FeatureGateOff"))


async def test_a_plan_made_from_the_class_alone_has_its_reservations_and_placement_group(bed, idle_rig):
    reservation_id = bed.capacity.reserve("m5.xlarge", "us-east-1b", 2)
    group_id = bed.capacity.add_placement_group("racks", "partition", partitions=2)
    selectors = {
        "capacityReservationSelectorTerms": [{"id": reservation_id}],
        "placementGroupSelector": {"name": "racks"},
    }
    await idle_rig.start(bed.node_class(**selectors))
    settings, warnings = parse_settings({}), []
    builder = SnapshotBuilder(bundled_catalog(), settings, warnings.append)
    workload = [typed(pool()), typed(deployment("web", 3, "3"))]

    def bought(node_class):
        plan = plan_provisioning(builder.from_files([node_class, *workload]), time.time(), settings)
        own = [node.choice.labels for node in plan.new_nodes]
        return Counter((each.get(keys.RESERVATION_ID), each.get(PLACEMENT_GROUP_ID)) for each in own)

    assert bought(idle_rig.node_class) == {(reservation_id, group_id): 2, (None, group_id): 1}
    assert warnings == []

    assert set(bought(typed(bed.node_class(**selectors)))) == {(None, None)}
    assert ["reserved capacity" in warnings[0], "leaves it out" in warnings[1]] == [True, True]


async def test_a_cluster_group_stays_in_the_zone_of_its_first_instance(bed, idle_rig):
    rig = idle_rig
    group_id = bed.capacity.add_placement_group("tight", "cluster")
    await rig.start(bed.node_class(placementGroupSelector={"name": "tight"}))
    assert "t3.large" not in rig.types

    first, _ = await rig.launch(LARGE, requirement(keys.ZONE, "In", "us-east-1c"), name="first")
    second, _ = await rig.launch(LARGE, name="second")

    assert (second.labels[keys.ZONE], second.labels[PLACEMENT_GROUP_ID]) == ("us-east-1c", group_id)
    assert {each.zone for each in rig.types["c5.large"].offerings if each.available} == {"us-east-1c"}

    bed.capacity.placement_groups.clear()
    bed.capacity.placement_groups["pg-2"] = {
        "GroupId": "pg-2",
        "GroupName": "tight",
        "Strategy": "cluster",
        "State": "available",
    }
    await rig.restart()
    assert rig.provider.drift_reason(first)[0] == "PlacementGroupDrift"


async def test_a_full_zone_of_a_spread_group_is_closed_to_that_group_alone(bed, idle_rig):
    rig, zone = idle_rig, requirement(keys.ZONE, "In", "us-east-1a")
    await rig.start(
        bed.node_class(placementGroupSelector={"id": bed.capacity.add_placement_group("apart", "spread")})
    )
    await launch_together(rig, 7, LARGE, ON_DEMAND, zone)

    with pytest.raises(InsufficientCapacity):
        await rig.launch(LARGE, ON_DEMAND, zone, name="eighth")

    assert {each.zone for each in rig.types["c5.large"].offerings if not each.available} == {"us-east-1a"}
    await rig.edit_class(placementGroupSelector=None)
    assert all(each.available for each in rig.types["m5.large"].offerings)


async def test_partitions_are_filled_in_turn_unless_one_is_required(bed, idle_rig):
    rig = idle_rig
    bed.capacity.add_placement_group("racks", "partition", partitions=3)
    await rig.start(bed.node_class(placementGroupSelector={"name": "racks"}))

    claims = await launch_together(rig, 6, LARGE)
    pinned, instance = await rig.launch(LARGE, requirement(PARTITION, "In", "2"), name="pinned")

    assert Counter(each.labels[PARTITION] for each in claims) == {"1": 2, "2": 2, "3": 2}
    assert (pinned.labels[PARTITION], instance.partition) == ("2", 2)
