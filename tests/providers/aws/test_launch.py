import asyncio

import pytest

from moksu.api import labels as keys
from moksu.api.resources import NODE_CLAIMS
from moksu.providers.base import CloudError, InsufficientCapacity
from tests.awsbed.boot import machine_of, settings_of
from tests.builders import pool, requirement
from tests.e2e.harness import eventually
from tests.providers.aws.rig import ON_DEMAND, SPOT, types

LARGE = types("m5.large")


def offered(bed):
    configs = bed.calls("ec2:CreateFleet")[-1].parameters["LaunchTemplateConfigs"]
    return {override["InstanceType"] for config in configs for override in config["Overrides"]}


async def test_every_field_of_the_class_reaches_the_instance(bed, idle_rig):
    disk = {"volumeSize": "100G", "volumeType": "io2", "iops": 5000, "encrypted": True, "kmsKeyID": "key"}
    await idle_rig.start(
        bed.node_class(
            tags={"team": "a b"},
            blockDeviceMappings=[{"deviceName": "/dev/xvda", "ebs": disk}],
            metadataOptions={"httpPutResponseHopLimit": 2},
            detailedMonitoring=True,
            associatePublicIPAddress=False,
            ipPrefixCount=1,
            connectionTracking={"udpTimeout": 45},
            context="billing",
            kubelet={"podsPerCore": 5},
        )
    )
    taint = {"key": "team", "value": "a", "effect": "NoSchedule"}

    claim, instance = await idle_rig.launch(LARGE, ON_DEMAND, taints=[taint])

    template, (interface,) = instance.template, instance.template["NetworkInterfaces"]
    assert template["BlockDeviceMappings"][0]["Ebs"] == {
        "VolumeSize": 94, "VolumeType": "io2", "Iops": 5000, "Encrypted": True, "KmsKeyId": "key"
    }  # fmt: skip
    assert (
        template["MetadataOptions"]["HttpPutResponseHopLimit"],
        template["MetadataOptions"]["HttpTokens"],
    ) == (2, "required")
    assert template["Monitoring"] == {"Enabled": True}
    assert (interface["AssociatePublicIpAddress"], interface["Ipv4PrefixCount"]) == (False, 1)
    assert interface["ConnectionTrackingSpecification"] == {"UdpTimeout": 45}
    assert interface["Groups"] == [bed.security_group_id]
    (call,) = bed.calls("ec2:CreateFleet")
    assert call.parameters["Context"] == "billing"
    assert instance.tags == {
        "team": "a b",
        "kubernetes.io/cluster/demo": "owned",
        "eks:eks-cluster-name": "demo",
        "karpenter.sh/nodepool": "default",
        "karpenter.k8s.aws/ec2nodeclass": "default",
        "moksu.sh/launch-token": call.parameters["ClientToken"],
    }
    booted = settings_of(bed, instance)
    assert booted.taints == [("team", "a", "NoSchedule"), ("karpenter.sh/unregistered", "", "NoExecute")]
    assert booted.max_pods == claim.capacity["pods"] == 10
    assert claim.provider_id == f"aws:///{instance.zone}/{instance.id}"
    assert claim.labels[keys.ZONE_ID].startswith("use1-az")

    await idle_rig.patch(NODE_CLAIMS, claim.name, {"status": {"nodeName": "node-1"}}, "status")
    await eventually(lambda: "karpenter.k8s.aws/tagged" in idle_rig.latest(claim).annotations)
    assert (instance.tags["Name"], instance.tags["karpenter.sh/nodeclaim"]) == ("node-1", claim.name)
    assert "moksu.sh/launch-attempt" not in idle_rig.latest(claim).annotations


async def test_each_family_boots_each_kind_of_machine_from_its_own_image(bed, idle_rig):
    bed.kubernetes = "1.32"
    bed.images.release("1.32")
    await idle_rig.start()
    cases = [
        ("al2023@v20260101", "g4dn.xlarge", "al2023-x86_64-nvidia-1.32"),
        ("al2023@latest", "inf2.xlarge", "al2023-x86_64-neuron-1.32"),
        ("al2@latest", "m6g.large", "amazon-eks-arm64-node-1.32"),
        ("bottlerocket@v1.50.0", "g4dn.xlarge", "aws-k8s-1.32-nvidia-x86_64"),
        ("bottlerocket@latest", "m6g.large", "aws-k8s-1.32-aarch64"),
        ("windows2022@latest", "m5.large", "Windows_Server-2022"),
    ]
    for index, (alias, type_name, image_name) in enumerate(cases):
        await idle_rig.edit_class(amiSelectorTerms=[{"alias": alias}])

        claim, instance = await idle_rig.launch(types(type_name), name=f"claim-{index}")

        machine = machine_of(bed, instance)
        assert image_name in bed.images.images[instance.image_id]["Name"]
        assert machine.capacity["pods"] == claim.capacity["pods"]
        assert machine.labels.items() - claim.labels.items() == {(keys.DO_NOT_SYNC_TAINTS, "true")}


async def test_fabric_interfaces_are_attached_only_on_request_or_as_the_class_lists_them(bed, rig):
    def kinds(instance):
        return [
            (each["NetworkCardIndex"], each["DeviceIndex"], each["InterfaceType"])
            for each in instance.template["NetworkInterfaces"]
        ]

    plain_claim, plain = await rig.launch(types("p4d.24xlarge"), name="plain")
    _, fabric = await rig.launch(
        types("p4d.24xlarge"), name="fabric", requests={"vpc.amazonaws.com/efa": "1"}
    )
    listed = [(0, 0, "interface"), (1, 1, "efa-only")]
    await rig.edit_class(
        networkInterfaces=[
            {"networkCardIndex": c, "deviceIndex": d, "interfaceType": t} for c, d, t in listed
        ]
    )
    _, configured = await rig.launch(name="configured")

    assert kinds(plain) == [(0, 0, "interface")]
    assert "vpc.amazonaws.com/efa" not in plain_claim.capacity
    assert kinds(fabric) == [(0, 0, "efa"), (1, 1, "efa"), (2, 1, "efa"), (3, 1, "efa")]
    assert (kinds(configured), list(rig.types)) == (listed, ["p4d.24xlarge"])


async def test_spot_is_tried_first_and_on_demand_follows_at_once(bed, rig):
    _, first = await rig.launch(name="first")
    assert first.capacity_type == "spot"
    assert not {"m5.metal", "g4dn.xlarge", "m5.24xlarge"} & offered(bed)
    bed.fleet.exhaust("spot")
    replans = rig.replans

    claim, second = await rig.launch(LARGE, name="second")

    assert second.capacity_type == claim.labels[keys.CAPACITY_TYPE] == "on-demand"
    calls = len(bed.calls("ec2:CreateFleet"))
    assert len({call.parameters["ClientToken"] for call in bed.calls("ec2:CreateFleet")}) == calls
    assert not any(each.available for each in rig.offerings("m5.large", "spot"))
    assert rig.replans > replans
    with pytest.raises(InsufficientCapacity):
        await rig.launch(LARGE, SPOT, name="third")
    assert len(bed.calls("ec2:CreateFleet")) == calls


async def test_a_blocked_offering_comes_back_and_other_types_are_untouched(bed, rig, monkeypatch):
    monkeypatch.setattr("moksu.providers.aws.market.availability.BLOCK_SECONDS", 0.5)
    other = rig.types["c5.large"]
    bed.fleet.exhaust(instance_type="m5.large")
    with pytest.raises(InsufficientCapacity, match="InsufficientInstanceCapacity"):
        await rig.launch(LARGE, ON_DEMAND)

    await eventually(lambda: all(each.available for each in rig.types["m5.large"].offerings))

    assert rig.types["c5.large"] is other


async def test_a_missing_spot_role_rules_out_all_spot(bed, rig):
    bed.fleet.exhaust("spot", code="AuthFailure.ServiceLinkedRoleCreationNotPermitted")

    _, instance = await rig.launch(LARGE)

    assert instance.capacity_type == "on-demand"
    assert not any(each.available for each in rig.offerings("c5.large", "spot"))


async def test_launches_go_to_the_roomiest_subnet_and_around_a_full_one(bed, idle_rig):
    rig, zone = idle_rig, requirement(keys.ZONE, "In", "us-east-1a")
    first = next(iter(bed.subnets))
    second = bed.add_subnet("us-east-1a", bed.discovery, addresses=4010)
    await rig.start()

    used = [(await rig.launch(LARGE, zone, name=name))[1].subnet_id for name in "abc"]
    assert used == [second, first, second]

    bed.subnet_sizes[first] = 0
    assert (await rig.launch(LARGE, zone, name="d"))[1].subnet_id == second
    bed.subnet_sizes[second] = 0
    with pytest.raises(InsufficientCapacity, match="InsufficientFreeAddressesInSubnet"):
        await rig.launch(LARGE, zone, name="e")
    assert {each.zone for each in rig.types["c5.large"].offerings if not each.available} == {"us-east-1a"}


async def test_identical_claims_share_their_calls(bed, rig):
    made = len(bed.calls("ec2:CreateLaunchTemplate"))
    claims = [await rig.claim(LARGE, ON_DEMAND, name=f"claim-{index}") for index in range(30)]
    claims.append(await rig.claim(types("c5.xlarge"), ON_DEMAND, name="odd"))

    instances = await asyncio.gather(*map(rig.provider.launch, claims))

    sizes = [
        call.parameters["TargetCapacitySpecification"]["TotalTargetCapacity"]
        for call in bed.calls("ec2:CreateFleet")
    ]
    assert sorted(sizes) == [1, 30]
    assert len(bed.calls("ec2:CreateLaunchTemplate")) == made + 2
    assert sorted(each.provider_id for each in instances) == sorted(
        each.provider_id for each in bed.instances.running
    )

    described, protected = len(bed.calls("ec2:DescribeInstances")), bed.instances.running[7]
    bed.instances.protected.add(protected.id)
    results = await asyncio.gather(*map(rig.provider.terminate_orphan, instances), return_exceptions=True)
    assert bed.instances.running == [protected]
    assert [result.code for result in results if result] == ["OperationNotPermitted"]
    assert len(bed.calls("ec2:DescribeInstances")) == described + 1
    assert len(bed.calls("ec2:TerminateInstances")) <= 11


async def test_templates_are_remade_if_deleted_and_swept_when_idle(bed, rig):
    tags = [{"ResourceType": "launch-template", "Tags": [{"Key": "eks:eks-cluster-name", "Value": "demo"}]}]
    ec2 = bed.client("ec2")
    ec2.create_launch_template(
        LaunchTemplateName="eks-group", LaunchTemplateData={"ImageId": "ami-1"}, TagSpecifications=tags
    )
    await rig.launch(LARGE, name="first")
    for name in list(bed.fleet.templates):
        ec2.delete_launch_template(LaunchTemplateName=name)
    bed.fleet.templates.clear()

    await rig.launch(LARGE, name="second")
    await rig.provider.templates.sweep()
    assert len(bed.fleet.templates) == 1
    rig.clock.skipped += 601
    await rig.provider.templates.sweep()

    assert [each["LaunchTemplateName"] for each in ec2.describe_launch_templates()["LaunchTemplates"]] == [
        "eks-group"
    ]


async def test_a_denied_launch_names_the_action_on_the_claim_and_then_on_the_class(bed, rig):
    bed.deny("ec2:RunInstances")

    with pytest.raises(CloudError, match="lacks ec2:RunInstances"):
        await rig.launch(LARGE)

    await eventually(lambda: "lacks ec2:RunInstances" in (rig.problem or ""))


async def test_nothing_is_launched_by_a_process_that_lost_the_lease(bed, rig):
    await rig.launch(LARGE, name="first")

    def lose_lease(old, new):
        if new and new.name == "second" and new.annotations:
            rig.may_write = False

    rig.cache.claims.subscribe(lose_lease)
    with pytest.raises(CloudError, match="may not write"):
        await rig.launch(LARGE, name="second")

    assert len(bed.instances.running) == 1


async def test_overlay_prices_and_resources_decide_the_launch(bed, rig):
    spec = {"requirements": [types("m5.xlarge", "m5.2xlarge")], "capacity": {"example.com/fuse": "1"}}
    cheap = {"requirements": [types("m5.2xlarge")], "price": "0.01", "weight": 2}
    for name, each in (("fuse", spec), ("cheap", cheap)):
        await rig.create(
            {
                "apiVersion": "karpenter.sh/v1alpha1",
                "kind": "NodeOverlay",
                "metadata": {"name": name},
                "spec": each,
            }
        )
    await rig.create(pool())
    await rig.claim(ON_DEMAND, requests={"example.com/fuse": "1"})
    applied = {f"karpenter.sh/{what}-overlay-applied": "true" for what in ("price", "capacity")}
    claim = await rig.patch(NODE_CLAIMS, "claim", {"metadata": {"annotations": applied}})

    instance = await rig.provider.launch(claim)

    assert (instance.labels[keys.INSTANCE_TYPE], instance.allocatable["example.com/fuse"]) == (
        "m5.2xlarge",
        1,
    )


async def test_dedicated_tenancy_is_used_only_where_it_is_required(bed, rig):
    tenancy = "karpenter.k8s.aws/instance-tenancy"
    await rig.create(pool(requirements=[requirement(tenancy, "In", "default", "dedicated")]))

    _, shared = await rig.launch(LARGE, ON_DEMAND, name="shared")
    claim, own = await rig.launch(LARGE, requirement(tenancy, "In", "dedicated"), name="own")

    assert shared.template["Placement"]["Tenancy"] == "default"
    assert own.template["Placement"]["Tenancy"] == claim.labels[tenancy] == "dedicated"
