"""`moksu run --provider aws` between the real control plane and the AWS test bed."""

import subprocess
import time

import pytest

from moksu.api import labels as keys
from moksu.providers.aws.catalog.class_capacity import PARTITION
from tests import builders as make
from tests.awsbed.boot import Booter
from tests.awsbed.fixtures import bed  # noqa: F401
from tests.e2e.harness import MOKSU, condition, is_true, wait_until

QUICK = ("--ami-refresh-interval=1s", "--subnet-refresh-interval=2s")
KEEP = {"consolidateAfter": "Never"}
LARGE = make.requirement(keys.INSTANCE_TYPE, "In", "m5.large")

OLD_MANIFESTS = """
apiVersion: karpenter.k8s.aws/v1beta1
kind: EC2NodeClass
metadata: {name: default}
spec:
  amiFamily: AL2
  role: demo
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]
---
apiVersion: karpenter.sh/v1beta1
kind: NodePool
metadata: {name: default}
spec:
  template:
    spec:
      nodeClassRef: {name: default}
      requirements:
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: ["4", "8"]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["2"]}
  limits: {cpu: 100}
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 2s}
"""


@pytest.fixture
def aws(bed, cluster, kubelet):  # noqa: F811
    """The bed, with its instances joining the cluster."""
    with Booter(bed, cluster):
        yield bed


@pytest.fixture
def start(aws, moksu):
    return lambda *flags: moksu.start(*flags, provider="aws", env=aws.environment)


def class_condition(cluster, type):
    return condition(cluster.get("EC2NodeClass", "default"), type)


def hosts(cluster, count):
    """The instance ids under the workload's ready pods."""
    return {pod["spec"]["nodeName"].partition(".")[0] for pod in cluster.wait_for_pods(count, "app=web")}


def test_converted_al2_manifests_scale_up_and_down_until_kubernetes_drops_al2(aws, cluster, start):
    aws.kubernetes = "1.32"
    aws.images.release("1.32")
    converted = subprocess.run(
        [MOKSU, "convert", "-f", "-"], input=OLD_MANIFESTS, capture_output=True, text=True, check=True
    )
    start(*QUICK)
    cluster.apply(converted.stdout, make.deployment("web", 5))

    assert hosts(cluster, 5) == {instance.id for instance in aws.instances.running}
    assert {aws.images.images[each.image_id]["family"] for each in aws.instances.running} == {"AL2"}

    cluster.scale("web", 0)
    cluster.wait_for_count("NodeClaim", 0)
    assert (aws.instances.running, cluster.list("Node")) == ([], [])

    aws.kubernetes = "1.33"
    wait_until(lambda: class_condition(cluster, "AMIsReady")["status"] == "False")
    assert "no AL2 images" in class_condition(cluster, "AMIsReady")["message"]
    assert "al2023@latest" in class_condition(cluster, "AMIsReady")["message"]

    cluster.delete("EC2NodeClass", "default")
    cluster.wait_for_count("EC2NodeClass", 0)
    assert (aws.fleet.templates, aws.client("iam").list_instance_profiles()["InstanceProfiles"]) == ({}, [])


def test_a_spot_warning_moves_the_pods_and_on_demand_follows_when_spot_runs_out(aws, cluster, start):
    controller = start(f"--interruption-queue={aws.queue_name}")
    cluster.apply(
        aws.node_class(),
        make.pool(
            requirements=[make.requirement("karpenter.k8s.aws/instance-cpu", "Gt", "1")], disruption=KEEP
        ),
        make.deployment("web", 2, "500m"),
        make.pdb("web", minAvailable=1),
    )
    cluster.wait_for_pods(2, "app=web")
    (first,) = aws.instances.running
    assert first.capacity_type == "spot"

    aws.warn_of_spot_interruption(first)

    wait_until(lambda: first.state == "terminated")
    (second,) = aws.instances.running
    assert hosts(cluster, 2) == {second.id}
    assert (second.capacity_type, (second.type, second.zone) != (first.type, first.zone)) == ("spot", True)

    aws.fleet.exhaust("spot")
    aws.warn_of_spot_interruption(second)

    wait_until(lambda: second.state == "terminated")
    (third,) = aws.instances.running
    assert (hosts(cluster, 2), third.capacity_type) == ({third.id}, "on-demand")
    assert controller.metric("karpenter_interruption_deleted_messages_total") == 2


def test_a_new_ami_rolls_every_node_within_the_budget(aws, cluster, start):
    start(*QUICK)
    pool = make.pool(requirements=[LARGE], disruption={**KEEP, "budgets": [{"nodes": "1"}]})
    cluster.apply(
        aws.node_class(amiSelectorTerms=[{"alias": "bottlerocket@latest"}]),
        pool,
        make.deployment("web", 3, "1500m"),
    )
    old = hosts(cluster, 3)
    most_disrupted = 0

    def old_nodes_are_gone():
        nonlocal most_disrupted
        nodes = cluster.list("Node")
        tainted = [node for node in nodes if keys.DISRUPTED_TAINT in str(node["spec"].get("taints"))]
        most_disrupted = max(most_disrupted, len(tainted))
        return old.isdisjoint(instance.id for instance in aws.instances.running)

    aws.images.release("1.34", bottlerocket="1.51.0", days_old=0)

    wait_until(old_nodes_are_gone, timeout=200)
    assert hosts(cluster, 3) == {instance.id for instance in aws.instances.running}
    assert all("v1.51.0" in aws.images.images[each.image_id]["Name"] for each in aws.instances.running)
    assert (most_disrupted, len(aws.instances.by_id)) == (1, 6)


def test_a_kill_right_after_create_fleet_leaves_one_instance_and_only_orphans_are_collected(
    aws, cluster, start
):
    tags = {"eks:eks-cluster-name": "demo", keys.NODE_POOL: "default", keys.NODE_CLASS: "default"}
    long_ago = time.time() - 600
    controller = start()
    aws.front.after["ec2:CreateFleet"] = lambda parameters: controller.kill()
    cluster.apply(aws.node_class(), make.pool(disruption=KEEP), make.deployment("web", 1))
    wait_until(lambda: controller.program.exit_code is not None)
    del aws.front.after["ec2:CreateFleet"]
    (launched,), (claim,) = aws.instances.running, cluster.list("NodeClaim")
    assert "providerID" not in claim.get("status", {})
    orphan = aws.instances.add("m5.large", "us-east-1a", tags=tags, launched_at=long_ago)
    foreign = aws.instances.add(
        "m5.large", "us-east-1a", tags=tags | {"eks:eks-cluster-name": "other"}, launched_at=long_ago
    )
    launched.launched_at = long_ago

    controller.restart()

    assert hosts(cluster, 1) == {launched.id}
    wait_until(lambda: orphan.state == "terminated")
    assert aws.instances.running == [launched, foreign]
    assert cluster.names("NodeClaim") == [claim["metadata"]["name"]]


def test_a_denied_call_gives_a_condition_that_names_the_action(aws, cluster, start):
    aws.deny("ec2:RunInstances")
    start(*QUICK)
    cluster.apply(aws.node_class(), make.pool(disruption=KEEP), make.deployment("web", 1))

    wait_until(
        lambda: "lacks ec2:RunInstances" in class_condition(cluster, "ValidationSucceeded").get("message", "")
    )
    wait_until(
        lambda: (
            "lacks ec2:RunInstances"
            in condition(cluster.get("NodePool", "default"), "NodeClassReady").get("message", "")
        )
    )
    assert cluster.list("NodeClaim") == []

    aws.allow("ec2:RunInstances")

    cluster.wait_for_pods(1, "app=web")
    assert is_true(cluster.get("EC2NodeClass", "default"), "Ready")


def test_reserved_capacity_is_filled_first_and_a_pod_can_choose_its_partition(aws, cluster, start):
    reservation_id = aws.capacity.reserve("m5.xlarge", "us-east-1b", 1)
    aws.capacity.add_placement_group("racks", "partition", partitions=3)
    node_class = aws.node_class(
        capacityReservationSelectorTerms=[{"id": reservation_id}], placementGroupSelector={"name": "racks"}
    )
    pool = make.pool(requirements=[make.requirement(keys.INSTANCE_TYPE, "In", "m5.xlarge")], disruption=KEEP)
    start()

    cluster.apply(node_class, pool, make.deployment("web", 2, "3", nodeSelector={PARTITION: "2"}))

    assert len(hosts(cluster, 2)) == 2
    bought = {(each.reservation_id, each.capacity_type, each.partition) for each in aws.instances.running}
    assert bought == {(reservation_id, "on-demand", 2), ("", "spot", 2)}
    assert len(cluster.list("Node", f"{keys.RESERVATION_ID}={reservation_id}")) == 1
