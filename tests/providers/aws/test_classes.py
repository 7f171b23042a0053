import pytest

from moksu.api.resources import NODE_CLAIMS, NODE_CLASSES, resource_for
from moksu.providers.aws.classes.soak import SOAK_TIME
from moksu.providers.base import CloudError, NodeClassNotReady
from tests.awsbed import Refusal
from tests.awsbed.eks_module import EksModule
from tests.awsbed.listing import as_tags
from tests.e2e.harness import eventually
from tests.providers.aws.rig import ON_DEMAND, types

QUICK = {"ami_refresh_interval": "1s", "subnet_refresh_interval": "1s"}
DAY = 86400


def cause(rig, condition_type):
    condition = rig.node_class.condition(condition_type)
    assert condition.status == "False"
    assert not rig.node_class.is_true("Ready")
    assert condition.message in rig.problem
    return f"{condition.reason}: {condition.message}"


def image_names(rig):
    return {ami.name for ami in rig.node_class.status.amis}


def profiles(bed):
    listed = bed.client("iam").list_instance_profiles()["InstanceProfiles"]
    return {each["InstanceProfileName"]: [role["RoleName"] for role in each["Roles"]] for each in listed}


async def test_selectors_are_resolved_into_the_status(bed, idle_rig):
    rig = idle_rig
    roomy = bed.add_subnet("us-east-1a", {"tier": "private", "team": "a"}, addresses=9000)
    bed.add_subnet("us-east-1b", {"tier": "private"})
    extra_group = bed.add_security_group("extra", {})
    await rig.start(
        bed.node_class(
            subnetSelectorTerms=[
                {"tags": bed.discovery},
                {"tags": {"tier": "private", "team": "*"}},
                {"id": "subnet-0"},
            ],
            securityGroupSelectorTerms=[
                {"id": bed.security_group_id},
                {"name": "extra"},
                {"tags": bed.discovery},
            ],
        )
    )

    status = rig.node_class.status
    assert rig.problem is None
    assert all(condition.status == "True" for condition in status.conditions)
    assert (len(status.subnets), status.subnets[0].id) == (4, roomy)
    assert status.subnets[0].zone_id.startswith("use1-az")
    assert {group.id for group in status.security_groups} == {bed.security_group_id, extra_group}
    assert len(status.amis) == 5
    assert profiles(bed) == {status.instance_profile: [bed.role]}
    assert rig.node_class.metadata.finalizers == ("karpenter.k8s.aws/termination",)
    assert "a1.large" not in rig.types
    assert not bed.instances.by_id


async def test_each_thing_that_stops_a_launch_has_its_condition(bed, rig):
    good = dict.fromkeys(("tags", "userData", "placementGroupSelector", "kubelet")) | bed.node_class()["spec"]
    nowhere = [{"tags": {"no": "such"}}]
    cases = [
        ({"subnetSelectorTerms": nowhere}, "SubnetsReady", "SubnetsNotFound"),
        ({"securityGroupSelectorTerms": nowhere}, "SecurityGroupsReady", "SecurityGroupsNotFound"),
        (
            {"amiSelectorTerms": [{"alias": "al2023@v20200101"}]},
            "AMIsReady",
            "AMINotFound: the alias al2023@v20200101",
        ),
        (
            {"amiSelectorTerms": [{"alias": "al2@latest"}]},
            "AMIsReady",
            "UnsupportedAlias: AWS publishes no AL2",
        ),
        (
            {"amiSelectorTerms": [{"alias": "windows2025@latest"}]},
            "AMIsReady",
            "UnsupportedAlias: Windows 2025",
        ),
        ({"role": "nobody"}, "InstanceProfileReady", "RoleNotFound"),
        ({"placementGroupSelector": {"name": "none"}}, "PlacementGroupReady", "PlacementGroupNotFound"),
        ({"tags": {"aws:x": "y"}}, "ValidationSucceeded", "TagValidationFailed"),
        ({"tags": {"moksu.sh/launch-token": "y"}}, "ValidationSucceeded", "TagValidationFailed"),
        ({"userData": "#" * 16000}, "ValidationSucceeded", "UserDataSizeLimitExceeded"),
        (
            {"kubelet": {"clusterDNS": ["$(reboot)"]}},
            "ValidationSucceeded",
            "InvalidUserData: kubelet.cluster",
        ),
    ]
    for index, (spec, condition_type, expected) in enumerate(cases):
        await rig.edit_class(**good | spec)

        assert cause(rig, condition_type).startswith(expected)
        assert isinstance(rig.types, dict)
        with pytest.raises(NodeClassNotReady):
            await rig.provider.launch(await rig.claim(name=f"claim-{index}"))

    await rig.edit_class(**good)
    assert rig.problem is None


async def test_a_denied_call_names_the_missing_action(bed, rig):
    cases = {
        "ec2:DescribeSubnets": ("SubnetsReady", "Unauthorized"),
        "ssm:GetParameter": ("AMIsReady", "Unauthorized"),
        "iam:GetInstanceProfile": ("InstanceProfileReady", "Unauthorized"),
        "ec2:CreateLaunchTemplate": ("ValidationSucceeded", "CreateLaunchTemplateAuthCheckFailed"),
        "ec2:CreateFleet": ("ValidationSucceeded", "CreateFleetAuthCheckFailed"),
        "iam:PassRole": ("ValidationSucceeded", "CreateFleetAuthCheckFailed"),
    }
    for action, (condition_type, reason) in cases.items():
        bed.deny(action)
        await rig.edit_class(tags={"case": action})

        assert cause(rig, condition_type).startswith(f"{reason}: the IAM role lacks {action} ")
        bed.allow(action)


@pytest.mark.parametrize("action", ["eks:DescribeCluster", "ec2:DescribeInstanceTypes"])
async def test_a_denial_at_the_start_is_a_condition_too_and_heals(bed, idle_rig, action):
    bed.deny(action)
    await idle_rig.start(**QUICK)
    assert f"lacks {action}" in cause(idle_rig, "ValidationSucceeded")

    bed.allow(action)

    await eventually(lambda: idle_rig.node_class.is_true("Ready"))


async def test_an_outage_keeps_the_last_answer(bed, idle_rig, monkeypatch):
    def fail(parameters):
        raise Refusal("Unavailable", status=503)

    monkeypatch.setattr("moksu.providers.aws.gateway.MAX_ATTEMPTS", 1)
    await idle_rig.start(**QUICK)
    bed.front.before["ec2:DescribeSubnets"] = fail

    await eventually(lambda: sum(bool(call.error) for call in bed.calls("ec2:DescribeSubnets")) >= 2)

    assert idle_rig.problem is None
    assert len(idle_rig.node_class.status.subnets) == 3


async def test_the_newest_image_wins_among_trusted_owners_unless_deprecated(bed, idle_rig):
    images = bed.images
    images.add("golden-1", days_old=9)
    newest = images.add("golden-2", days_old=5)
    images.add("golden-3", days_old=2, deprecated=True)
    images.add("golden-4", days_old=1, owner="999999999999")
    only_arm = images.add("other", arch="arm64", deprecated=True)
    bed.client("ssm").put_parameter(Name="/ours/arm", Value=only_arm, Type="String")
    terms = [{"name": "golden-*"}, {"ssmParameter": "/ours/arm"}]

    await idle_rig.start(bed.node_class(amiFamily="AL2023", amiSelectorTerms=terms))

    assert [(ami.id, ami.deprecated) for ami in idle_rig.node_class.status.amis] == [
        (newest, False),
        (only_arm, True),
    ]


async def test_a_soak_time_holds_back_new_images_and_new_kubernetes_versions(bed, idle_rig):
    rig = idle_rig
    bed.images.release("1.34", "v20260201", days_old=8)
    bed.images.release("1.34", "v20260301", days_old=2)
    manifest = bed.node_class()
    manifest["metadata"]["annotations"] = {SOAK_TIME: "168h"}
    await rig.start(manifest, **QUICK)

    def all_are(release):
        return all(name.endswith(release) for name in image_names(rig))

    assert all_are("1.34-v20260201")
    rig.clock.skipped += 6 * DAY
    await eventually(lambda: all_are("1.34-v20260301"))

    bed.images.release("1.35", "v20260301", days_old=30)
    bed.kubernetes = "1.35"
    await eventually(lambda: "behind since" in rig.node_class.annotations["moksu.sh/followed-version"])
    rig.clock.skipped += 6 * DAY
    await rig.restart()
    assert all_are("1.34-v20260301")
    rig.clock.skipped += 2 * DAY
    await eventually(lambda: all_are("1.35-v20260301"))

    await rig.patch(NODE_CLASSES, "default", {"metadata": {"annotations": {SOAK_TIME: "a week"}}})
    await eventually(lambda: not rig.node_class.is_true("Ready"))
    assert SOAK_TIME in cause(rig, "AMIsReady")


async def test_a_replaced_profile_is_swept_once_no_claim_uses_it(bed, rig):
    bed.client("iam").create_instance_profile(
        InstanceProfileName="unrelated", Path="/karpenter/us-east-1/demo2/x/"
    )
    first = rig.node_class.status.instance_profile
    claim, _ = await rig.launch(types("m5.large"), ON_DEMAND)
    bed.add_role("second")
    await rig.edit_class(role="second")
    second = rig.node_class.status.instance_profile

    async def sweep_twice():
        for _ in range(2):
            await rig.provider.profiles.sweep(rig.cache)

    await sweep_twice()
    assert profiles(bed) == {"unrelated": [], first: [bed.role], second: ["second"]}

    await rig.patch(NODE_CLAIMS, claim.name, {"metadata": {"finalizers": None}})
    await rig.client.delete(claim)
    await eventually(lambda: rig.latest(claim) is None)
    await sweep_twice()
    assert profiles(bed) == {"unrelated": [], second: ["second"]}


async def test_deletion_waits_for_the_claims_and_leaves_nothing_in_aws(bed, rig):
    claim, _ = await rig.launch(types("m5.large"), ON_DEMAND)
    await rig.client.delete(rig.node_class)
    await eventually(lambda: rig.events("WaitingOnNodeClaimTermination"))
    assert profiles(bed)

    await rig.patch(NODE_CLAIMS, claim.name, {"metadata": {"finalizers": None}})
    await rig.client.delete(claim)

    await eventually(lambda: rig.node_class is None)
    assert not profiles(bed)
    assert not bed.client("ec2").describe_launch_templates()["LaunchTemplates"]


async def test_a_dry_run_resolves_the_class_and_changes_nothing(bed, idle_rig):
    idle_rig.may_write = False

    await idle_rig.start(dry_run="true", interruption_queue=bed.queue_name)

    assert idle_rig.problem is None
    assert idle_rig.types
    assert {call.action.partition(":")[2][:3] for call in bed.front.calls} == {"Des", "Get"}


async def test_auto_mode_discovers_tags_first_and_then_the_clusters_own_network(bed, rig):
    by_tag = [{"tags": bed.discovery}]
    found = await rig.provider.default_node_class("nodes")
    assert found == {"role": "nodes", "subnetSelectorTerms": by_tag, "securityGroupSelectorTerms": by_tag}
    with pytest.raises(CloudError, match="name the IAM role"):
        await rig.provider.default_node_class("")

    ec2, (public, *private) = bed.client("ec2"), bed.subnets
    ec2.delete_tags(Resources=[*bed.subnets, bed.security_group_id], Tags=[{"Key": "karpenter.sh/discovery"}])
    ec2.modify_subnet_attribute(SubnetId=public, MapPublicIpOnLaunch={"Value": True})
    bed.client("eks").create_nodegroup(
        clusterName="demo",
        nodegroupName="system",
        subnets=private,
        nodeRole="arn:aws:iam::123456789012:role/a/system",
    )

    assert await rig.provider.default_node_class("") == {
        "role": "system",
        "subnetSelectorTerms": [{"id": subnet_id} for subnet_id in sorted(private)],
        "securityGroupSelectorTerms": [{"id": bed.cluster_security_group_id}],
    }


async def test_auto_mode_follows_the_nodes_that_run_dns_unless_it_is_given_ids(bed, idle_rig):
    site = EksModule(bed)
    for manifest in site.manifests:
        await idle_rig.client.create(resource_for("v1", manifest["kind"]), manifest)
    both = [site.node_group_id, bed.cluster_security_group_id]
    bed.client("ec2").create_tags(Resources=both, Tags=as_tags(bed.discovery))
    await idle_rig.start()

    found = await idle_rig.provider.default_node_class("")

    assert found["subnetSelectorTerms"] == [{"id": subnet_id} for subnet_id in site.node_subnets]
    assert found["securityGroupSelectorTerms"] == [{"id": site.node_group_id}]
    await idle_rig.start(auto_subnet_ids="subnet-2, subnet-1")
    found = await idle_rig.provider.default_node_class("")
    assert found["subnetSelectorTerms"] == [{"id": "subnet-1"}, {"id": "subnet-2"}]
