import time

import pytest
from prometheus_client import REGISTRY

from moksu.api import labels as keys
from moksu.api.errors import InputError
from moksu.api.quantity import parse_amount
from moksu.api.resources import NODES
from moksu.catalog.types import Catalog
from moksu.providers.base import CloudError
from tests import builders
from tests.awsbed.boot import machine_of
from tests.e2e.harness import eventually
from tests.providers.aws.rig import ON_DEMAND, SPOT, types


def estimated(capacity_type):
    return REGISTRY.get_sample_value("moksu_aws_prices_estimated", {"capacity_type": capacity_type})


async def test_types_have_real_prices_and_keep_them_when_a_refresh_fails(bed, rig):
    large = rig.types["m5.large"]
    assert large.allocatable["memory"] == parse_amount("memory", "6903Mi")
    assert {each.price for each in rig.offerings("m5.large", "on-demand")} == {
        bed.market.on_demand["m5.large"]
    }
    assert [each.price for each in rig.offerings("m5.large", "spot")] == [
        bed.market.spot["m5.large", zone] for zone in bed.market.zones
    ]
    assert rig.offerings("m5.metal", "on-demand")
    assert (large.estimated_prices, estimated("on-demand"), estimated("spot")) == (False, 0, 0)
    assert rig.types["g4dn.xlarge"].allocatable["nvidia.com/gpu"] == 1
    assert rig.types["inf2.xlarge"].allocatable["aws.amazon.com/neuron"] == 1
    series = {"instance_type": "m5.large", "capacity_type": "spot", "zone": "us-east-1a"}
    assert REGISTRY.get_sample_value("karpenter_cloudprovider_instance_type_offering_available", series) == 1

    bed.market.on_demand.clear()
    bed.deny("ec2:DescribeSpotPriceHistory")
    for refresh in (rig.provider.feed.refresh_on_demand, rig.provider.feed.refresh_spot):
        with pytest.raises(CloudError):
            await refresh()
    assert rig.types["m5.large"] is large

    bed.market.on_demand["m5.large"] = 0.5
    await rig.provider.feed.refresh_on_demand()
    assert rig.offerings("m5.large", "on-demand")[0].price == 0.5


async def test_estimates_stand_in_for_missing_prices_and_say_so(bed, idle_rig, caplog):
    await idle_rig.start(isolated_vpc="true")

    assert not bed.calls("pricing:GetProducts")
    assert idle_rig.types["m5.large"].estimated_prices
    assert idle_rig.offerings("m5.large", "on-demand")[0].price == pytest.approx(0.096, rel=0.1)
    assert (estimated("on-demand"), estimated("spot")) == (1, 0)
    assert "using bundled price estimates" in caplog.messages


async def test_a_catalog_file_sets_the_types_and_their_prices(bed, idle_rig):
    listed = (builders.instance_type("m5.large", 2, "8Gi", 0.7, zones=("us-east-1a",)),)
    with pytest.raises(InputError, match="--catalog is for test-1"):
        await idle_rig.start(catalog=builders.catalog(*listed))

    await idle_rig.start(catalog=Catalog("us-east-1", ("us-east-1a",), "", listed))

    assert list(idle_rig.types) == ["m5.large"]
    assert {(each.capacity_type, each.price) for each in idle_rig.types["m5.large"].offerings} == {
        ("on-demand", 0.7)
    }


async def test_memory_is_learnt_from_a_real_node_of_the_current_image(bed, idle_rig):
    rig = idle_rig
    await rig.start(ami_refresh_interval="1s")
    guessed = {name: each.allocatable["memory"] for name, each in rig.types.items()}
    _, instance = await rig.launch(types("r5.24xlarge"), ON_DEMAND)
    machine = machine_of(bed, instance)

    await rig.client.create(NODES, machine.node_manifest(time.time()))

    def memory(name):
        return rig.types[name].allocatable["memory"]

    await eventually(lambda: memory("r5.24xlarge") == machine.allocatable["memory"])
    assert memory("r5.24xlarge") > guessed["r5.24xlarge"] * 1.04
    assert memory("r5.large") == guessed["r5.large"]
    await rig.restart()
    assert memory("r5.24xlarge") == machine.allocatable["memory"]

    bed.images.release("1.34", "v20260202", days_old=0)
    await eventually(lambda: memory("r5.24xlarge") == guessed["r5.24xlarge"])


async def test_a_zonal_shift_closes_the_zone_until_it_ends(bed, idle_rig):
    await idle_rig.start()
    shifted = idle_rig.node_class.status.subnets[0]
    claim, instance = await idle_rig.launch(builders.requirement(keys.ZONE, "In", shifted.zone))
    bed.shifted_zone_ids.append(shifted.zone_id)

    await idle_rig.start(enable_zonal_shift="true")

    await eventually(
        lambda: {o.zone for o in idle_rig.types["m5.large"].offerings if not o.available} == {shifted.zone}
    )
    assert (await idle_rig.provider.terminate(claim), instance.state) == (False, "running")

    bed.shifted_zone_ids.clear()
    await idle_rig.restart()

    await eventually(lambda: idle_rig.provider.terminate(claim))
    assert all(each.available for each in idle_rig.types["m5.large"].offerings)


async def test_a_launch_prefers_a_newer_type_and_the_cluster_teaches_interruptions_and_pod_enis(
    bed, idle_rig
):
    rig = idle_rig
    bed.market.on_demand["m6g.large"] = bed.market.on_demand["m5.large"] * 1.015
    await rig.start(interruption_queue=bed.queue_name)

    claim, instance = await rig.launch(types("m5.large", "m6g.large"), ON_DEMAND)
    assert instance.type == "m6g.large"

    status = {"capacity": {"vpc.amazonaws.com/pod-eni": "5"}}
    await rig.create(
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": "n"},
            "spec": {"providerID": claim.provider_id},
            "status": status,
        }
    )
    assert rig.types["m6g.large"].allocatable["vpc.amazonaws.com/pod-eni"] == 5

    _, spot = await rig.launch(types("c5.large"), SPOT, name="spot")
    bed.warn_of_spot_interruption(spot)
    await eventually(
        lambda: any(offering.interruption_rate for offering in rig.offerings("c5.large", "spot"))
    )
    assert {offering.zone for offering in rig.types["c5.large"].offerings if offering.interruption_rate} == {
        spot.zone
    }

    rig.clock.skipped += 3601
    assert rig.provider.drift_reason(claim) is None
    del bed.market.types["m6g.large"]
    await rig.provider.feed.refresh_types()
    assert rig.provider.drift_reason(claim)[0] == "InstanceTypeNotFound"
