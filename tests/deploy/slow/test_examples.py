"""Both examples, applied with the real providers to the AWS test bed and a real control plane."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from moksu.api import labels
from moksu.api.core import Taint
from tests import builders
from tests.awsbed.bed import CA_BUNDLE, ENDPOINT, REGION, ZONES
from tests.awsbed.boot import Booter
from tests.awsbed.eks_module import EksModule
from tests.deploy.helm import NAMESPACE
from tests.deploy.hooks import HookRunner
from tests.deploy.slow.tofu import Tofu, TofuFailed
from tests.e2e.harness import MOKSU, wait_until
from tests.e2e.harness.installation import Installation

IMAGE = "example.test/moksu:0.1.0"


def add_system_nodes(kubelet):
    for zone in ZONES[:2]:
        own = {labels.ZONE: zone, labels.OS: "linux", "karpenter.sh/controller": "true"}
        kubelet.add_node(
            f"system-{zone}", labels=own, taints=(Taint(key="CriticalAddonsOnly", effect="NoSchedule"),)
        )


def start_as_released(cluster, moksu):
    """The controller with the identity, arguments and variables of the Deployment that is in the cluster."""
    pod = cluster.get("Deployment", "moksu", NAMESPACE)["spec"]["template"]["spec"]
    container = pod["containers"][0]
    kubeconfig = cluster.plane.service_account_kubeconfig(NAMESPACE, pod["serviceAccountName"])
    variables = {each["name"]: each["value"] for each in container["env"]}
    moksu.installation = Installation(kubeconfig, NAMESPACE, container["args"][1:], variables)
    as_nodes_see_it = {"CLUSTER_ENDPOINT": ENDPOINT, "CLUSTER_CA_BUNDLE": CA_BUNDLE}
    return moksu.start(provider="aws", env=as_nodes_see_it, leader_election=True)


def launched(bed):
    return [instance for instance in bed.instances.running if labels.NODE_POOL in instance.tags]


def what_is_left(bed, eks):
    iam = bed.client("iam")
    return {
        "instances": [each.id for each in bed.instances.running],
        "templates": bed.client("ec2").describe_launch_templates()["LaunchTemplates"],
        "profiles": iam.list_instance_profiles()["InstanceProfiles"],
        "roles": [each["RoleName"] for each in iam.list_roles()["Roles"]],
        "queues": bed.client("sqs").list_queues()["QueueUrls"],
        "rules": bed.client("events").list_rules()["Rules"],
        "eks": [*eks.entries, *eks.associations, *eks.addons],
    }


def test_from_an_existing_cluster_to_a_first_node_and_back(
    tmp_path, bed, eks, cluster, kubelet, moksu, login, balancer_chart
):
    add_system_nodes(kubelet)
    site = EksModule(bed)
    cluster.apply(*site.manifests)
    before = what_is_left(bed, eks)
    tofu = Tofu(tmp_path, "examples/existing-cluster", login)
    tofu.set_variables(region=REGION, cluster_name=bed.cluster_name, image=IMAGE)

    tofu.override_module(
        load_balancer_controller=balancer_chart, helm_values={"settings": {"batchMaxDuration": "soon"}}
    )
    with pytest.raises(TofuFailed, match="batchMaxDuration"):
        tofu("plan")

    tofu.override_module(
        load_balancer_controller=balancer_chart, helm_values={"uninstall": {"gracePeriod": "5s"}}
    )
    tofu("apply", "-auto-approve")
    assert "No changes." in tofu("plan", "-detailed-exitcode")
    assert cluster.get("StorageClass", "gp3")["parameters"] == {"encrypted": "true", "type": "gp3"}

    with Booter(bed, cluster, bed.instances.running), HookRunner(cluster):
        controller = start_as_released(cluster, moksu)
        cluster.apply(builders.deployment("web", 2), builders.pdb("web", minAvailable=2))
        cluster.wait_for_pods(2, "app=web")
        assert {bed.images.images[each.image_id]["family"] for each in launched(bed)} == {"Bottlerocket"}
        assert {instance.subnet_id for instance in launched(bed)} <= set(site.node_subnets)
        assert launched(bed)[0].template["NetworkInterfaces"][0]["Groups"] == [site.node_group_id]

        doctor = subprocess.run(
            [MOKSU, "doctor", f"--kubeconfig={cluster.kubeconfig}", "-o", "json"],
            capture_output=True,
            text=True,
        )
        assert [
            each for each in json.loads(doctor.stdout)["checks"] if each["status"] in ("failed", "warning")
        ] == []

        first = launched(bed)[0]
        notice = {"instance-id": first.id, "state": "stopping"}
        event = {
            "Source": "aws.ec2",
            "DetailType": "EC2 Instance State-change Notification",
            "Detail": json.dumps(notice),
        }
        bed.client("events").put_events(Entries=[event])
        wait_until(
            lambda: len(bed.instances.by_id) > 2, "the rule and the queue to bring about a replacement"
        )

        # The controller goes with its Deployment, as it would in a cluster.
        with ThreadPoolExecutor() as pool:
            destroying = pool.submit(tofu, "destroy", "-auto-approve")
            wait_until(
                lambda: destroying.done() or not cluster.get("Deployment", "moksu", NAMESPACE), timeout=600
            )
            controller.kill()
            destroying.result()

    assert what_is_left(bed, eks) == before


def without_remote_access(bed, call):
    """moto gives every node group an SSH key."""
    described = bed.from_moto("eks", "describe_nodegroup", call)["nodegroup"]
    return {"nodegroup": {key: value for key, value in described.items() if key != "remoteAccess"}}


def test_a_new_cluster_is_made_in_one_apply(tmp_path, bed, eks, cluster, kubelet, login, balancer_chart):
    add_system_nodes(kubelet)
    eks.cluster["accessConfig"] = {
        "authenticationMode": "API",
        "bootstrapClusterCreatorAdminPermissions": True,
    }
    bed.route("eks:DescribeNodegroup", lambda call: without_remote_access(bed, call))
    before = what_is_left(bed, eks)
    tofu = Tofu(tmp_path, "examples/new-cluster", login)
    tofu.set_variables(region=REGION, cluster_name="fresh", image=IMAGE)
    tofu.override_module(load_balancer_controller=balancer_chart)

    tofu("apply", "-auto-approve")

    assert sorted(eks.addons) == [
        "aws-ebs-csi-driver",
        "coredns",
        "eks-pod-identity-agent",
        "kube-proxy",
        "vpc-cni",
    ]
    assert len(cluster.ready_pods("app.kubernetes.io/component=controller")) == 2
    group = {"clusterName": "fresh", "nodegroupName": "system"}
    bed.client("eks").update_nodegroup_config(
        **group, scalingConfig={"minSize": 2, "maxSize": 3, "desiredSize": 3}
    )
    assert "No changes." in tofu("plan", "-detailed-exitcode")

    with HookRunner(cluster):
        tofu("destroy", "-auto-approve")
    assert what_is_left(bed, eks) == before
