"""What EC2 and an organisation's policies turn down, and what moksu makes of it."""

import pytest
from moto.ec2.models.instance_types import INSTANCE_TYPES

from moksu.api.resources import NODE_POOLS
from moksu.providers.aws import operations
from moksu.providers.aws.gateway import AwsError, Gateway
from moksu.providers.aws.market.inventory import Inventory
from moksu.providers.base import InsufficientCapacity
from tests.awsbed import Refusal
from tests.builders import pool, requirement
from tests.providers.aws.rig import ON_DEMAND, types

FAMILY = "karpenter.k8s.aws/instance-family"


def organisation_policy(bed, families):
    """Allows some families, and only with IMDSv2, encrypted disks and tagged interfaces, outside one zone."""

    def judge(run):
        tagged = {specification["ResourceType"] for specification in run["TagSpecifications"]}
        allowed = (
            run["InstanceType"].partition(".")[0] in families
            and run.get("MetadataOptions", {}).get("HttpTokens") == "required"
            and run["BlockDeviceMappings"][0]["Ebs"]["Encrypted"]
            and "network-interface" in tagged
            and bed.subnets[run["NetworkInterfaces"][0]["SubnetId"]] != "us-east-1a"
        )
        if not allowed:
            message = "not authorized to perform: ec2:RunInstances with an explicit deny in a service control policy"
            raise Refusal("UnauthorizedOperation", message, 403)

    bed.front.before["ec2:RunInstances"] = judge


async def test_the_dry_run_asks_for_what_a_pool_would_launch(bed, idle_rig):
    reservation = bed.capacity.reserve("m5.large", "us-east-1a", 1)
    families = ["r5"]
    organisation_policy(bed, families)
    for name, family in (("denied", "c5"), ("memory", "r5")):
        manifest = pool(name, requirements=[requirement(FAMILY, "In", family)])
        await idle_rig.client.create(NODE_POOLS, manifest)

    await idle_rig.start(
        bed.node_class(capacityReservationSelectorTerms=[{"id": reservation}, {"id": "cr-0"}])
    )

    assert idle_rig.problem is None
    assert [found.id for found in idle_rig.node_class.status.capacity_reservations] == [reservation]
    families.clear()
    bed.front.buckets.clear()
    await idle_rig.edit_class(detailedMonitoring=True)
    assert "a service control policy denies ec2:RunInstances" in idle_rig.problem
    assert "r5.large for memory" in idle_rig.problem


async def test_a_used_up_quota_is_named_and_rules_out_all_that_is_no_smaller(bed, rig):
    bed.fleet.vcpu_quotas = {"on-demand": 3, "spot": 0}

    with pytest.raises(InsufficientCapacity, match=r"Running On-Demand Standard \(A, C, D"):
        await rig.launch(ON_DEMAND, requests={"cpu": "3"})

    assert len(bed.calls("ec2:CreateFleet")) == 1
    on_sale = {
        name for name in rig.types if any(offer.available for offer in rig.offerings(name, "on-demand"))
    }
    assert on_sale & {"m5.large", "m5.xlarge", "m5.metal", "g4dn.xlarge"} == {"m5.large", "g4dn.xlarge"}
    _, instance = await rig.launch(types("m5.large"), name="small")
    assert instance.capacity_type == "on-demand"


async def test_expired_credentials_pass_and_bad_parameters_are_named(bed):
    def expire(parameters):
        raise Refusal("RequestExpired", "Request has expired.")

    gateway = Gateway()
    bed.front.before["ec2:DescribePlacementGroups"] = expire

    with pytest.raises(AwsError) as expired:
        await gateway.call(operations.DESCRIBE_PLACEMENT_GROUPS)
    with pytest.raises(AwsError, match=r"Invalid type for parameter GroupIds") as invalid:
        await gateway.call(operations.DESCRIBE_PLACEMENT_GROUPS, GroupIds=1)

    assert (expired.value.refused, invalid.value.refused) == (False, True)


def test_estimates_that_stand_beside_yuan_are_in_yuan():
    inventory = Inventory(
        records={"m5.large": INSTANCE_TYPES["m5.large"]},
        zones={"m5.large": ("cn-north-1a",)},
        spot={("m5.large", "cn-north-1a"): 0.25},
    )

    (large,) = inventory.instance_types("cn-north-1", 0.075)

    on_demand, spot = (offering.price for offering in large.offerings)
    assert (spot, on_demand) == (0.25, pytest.approx(0.68, rel=0.2))
