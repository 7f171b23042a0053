"""`moksu doctor` on a real control plane and the AWS test bed: sound at first, then broken in each way."""

import json
import time

import pytest

from moksu.api.crds import all_crds
from moksu.api.timestamps import format_timestamp
from moksu.cli.main import run
from tests import builders
from tests.awsbed.eks_module import EksModule
from tests.awsbed.listing import as_tags
from tests.deploy.eks import Eks
from tests.deploy.helm import NAMESPACE, render
from tests.deploy.test_release import without_one_crd  # noqa: F401
from tests.e2e.harness import is_true, wait_until
from tests.e2e.harness.installation import install

LEASE = "karpenter-leader-election"
CONTROLLER_ROLE = "arn:aws:iam::123456789012:role/moksu"
EVENTS = [
    "EC2 Spot Instance Interruption Warning",
    "EC2 Instance State-change Notification",
    "AWS Health Event",
]


class Site:
    """All that the Terraform module would set up, but for a running controller."""

    def __init__(self, bed, cluster, moksu, capsys):
        self._bed, self._cluster, self._capsys = bed, cluster, capsys
        self.eks = Eks(bed)
        bed.add_route_out()
        self.caller = "arn:aws:sts::123456789012:assumed-role/moksu/pod"
        bed.route("sts:GetCallerIdentity", lambda _: {"Arn": self.caller})
        self.node_role = bed.client("iam").get_role(RoleName=bed.role)["Role"]["Arn"]
        self.eks.entries[self.node_role] = {"type": "EC2_LINUX"}
        self.eks.associations["a-1"] = {
            "associationId": "a-1",
            "namespace": NAMESPACE,
            "serviceAccount": "moksu",
            "roleArn": CONTROLLER_ROLE,
        }
        bed.add_role("AWSServiceRoleForEC2Spot")
        self._connect_queue()
        settings = {"interruptionQueue": bed.queue_name, "region": "us-east-1"}
        moksu.installation = install(cluster, settings=settings)
        cluster.apply(render(settings=settings, replicas=1).one("Deployment"))

    def findings(self, *flags, kubeconfig=None):
        """Those that are not ok, as `status check`, with their text."""
        self._capsys.readouterr()
        status = run(
            ["doctor", f"--kubeconfig={kubeconfig or self._cluster.kubeconfig}", "-o", "json", *flags]
        )
        checks = json.loads(self._capsys.readouterr().out)["checks"]
        assert status == any(each["status"] == "failed" for each in checks)
        assert all(each["fix"] for each in checks if each["status"] in ("failed", "warning"))
        found = {}
        for each in checks:
            if each["status"] != "ok":
                key = f"{each['status']} {each['check']}"
                found[key] = f"{found.get(key, '')}{each['message']}: {each['fix']}\n"
        return found

    def _connect_queue(self):
        bed = self._bed
        allow = {"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:*"}
        bed.client("sqs").set_queue_attributes(
            QueueUrl=bed.queue_url, Attributes={"Policy": json.dumps({"Statement": [allow]})}
        )
        bed.client("events").put_rule(Name="all", EventPattern=json.dumps({"detail-type": EVENTS}))
        target = {"Id": "queue", "Arn": f"arn:aws:sqs:us-east-1:123456789012:{bed.queue_name}"}
        bed.client("events").put_targets(Rule="all", Targets=[target])


@pytest.fixture
def site(bed, cluster, moksu, capsys):
    return Site(bed, cluster, moksu, capsys)


def rival(name, image, namespace=NAMESPACE):
    manifest = builders.deployment(name, 1, namespace=namespace, nodeSelector={"no": "node"})
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return manifest


def test_a_sound_installation_passes_and_each_fault_in_aws_is_named(bed, cluster, kubelet, moksu, site):
    kubelet.add_node("system", labels={"kubernetes.io/os": "linux", "topology.kubernetes.io/zone": "a"})
    bed.client("ec2").create_launch_template(
        LaunchTemplateName="eks-system",
        LaunchTemplateData={"InstanceType": "m5.large"},
        TagSpecifications=[
            {"ResourceType": "launch-template", "Tags": as_tags({"eks:eks-cluster-name": "demo"})}
        ],
    )
    cluster.apply(bed.node_class(), builders.pool())
    moksu.start(provider="aws", env=bed.environment, leader_election=True)
    wait_until(lambda: is_true(cluster.get("NodePool", "default"), "Ready"))
    wait_until(lambda: cluster.get("Deployment", "moksu", NAMESPACE)["status"].get("readyReplicas"))
    earlier = len(bed.calls())

    assert site.findings() == {}
    assert site.findings(kubeconfig=moksu.installation.kubeconfig) == {}
    changed = {call.action for call in bed.calls()[earlier:]} - {"sqs:ReceiveMessage"}
    assert all(each.partition(":")[2].startswith(("Describe", "Get", "List")) for each in changed)

    site.caller = "arn:aws:iam::123456789012:user/admin"
    assert "exec deploy/moksu -- moksu doctor" in site.findings()["skipped iam"]
    site.caller = "arn:aws:sts::123456789012:assumed-role/moksu/pod"

    moksu.kill_all()
    bed.deny("iam:PassRole", "ssm:GetParameter")
    site.eks.entries.clear()
    bed.client("events").disable_rule(Name="all")
    bed.client("iam").delete_role(RoleName="AWSServiceRoleForEC2Spot")
    bed.client("ec2").delete_tags(Resources=list(bed.subnets), Tags=[{"Key": key} for key in bed.discovery])
    found = site.findings()
    assert "lacks iam:PassRole, ssm:GetParameter" in found["failed iam"]
    assert "aws ec2 create-tags" in found["failed tags"]
    assert f"--principal-arn {site.node_role} --type EC2_LINUX" in found["failed node-access"]
    assert "EC2 Spot Instance Interruption Warning" in found["failed queue"]
    assert "create-service-linked-role" in found["failed spot"]

    site.eks.associations.clear()
    site.eks.cluster["accessConfig"] = {"authenticationMode": "CONFIG_MAP"}
    bed.deny("events:DescribeRule")
    found = site.findings()
    assert "has no IAM role" in found["failed iam"]
    assert f"awsAuth.nodeRoleArn={site.node_role}" in found["failed node-access"]
    assert "lack events:DescribeRule" in found["skipped queue"]
    assert "there is no queue typo" in site.findings("--interruption-queue=typo")["failed queue"]
    assert "no EKS cluster typo" in site.findings("--cluster-name=typo")["failed aws"]


def test_each_fault_in_the_cluster_is_named(bed, cluster, site, capsys):
    role = cluster.get("ClusterRole", "moksu")
    rules = [each for each in role["rules"] if each["resources"] != ["pods/binding"]]
    cluster.patch("ClusterRole", "moksu", {"rules": rules})
    cluster.apply(
        builders.pool(),
        rival("karpenter", "registry.test/karpenter/controller:1.14.1", "karpenter"),
        rival("autoscaler", "registry.test/cluster-autoscaler:v1.34.0"),
        rival("bystander", "registry.test/web:not-karpenter"),
    )
    wait_until(lambda: "failed rbac" in site.findings())

    found = site.findings()

    assert "may not create pods/binding:" in found["failed rbac"]
    assert "0 of 1 replicas" in found["failed controller"]
    assert "no controller is renewing" in found["failed controller"]
    assert "NodePool default is not ready" in found["failed pools"]
    assert "settings.leaderElectionNamespace=karpenter" in found["failed autoscalers"]
    assert "Cluster Autoscaler" in found["warning autoscalers"]
    assert "bystander" not in str(found)

    now = format_timestamp(time.time()).replace("Z", ".000000Z")
    spec = {"holderIdentity": "karpenter-5d9f_0b6c", "renewTime": now}
    metadata = {"name": LEASE, "namespace": NAMESPACE}
    cluster.apply(
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
    )

    assert run(["doctor", f"--kubeconfig={cluster.kubeconfig}"]) == 1
    assert "so moksu is standing by\n" in (table := capsys.readouterr().out)
    assert "fix: to let moksu take over" in table


def test_a_missing_crd_is_named_where_there_is_no_chart_or_cluster_name(
    cluster,
    without_one_crd,  # noqa: F811
    monkeypatch,
    capsys,
):
    monkeypatch.setenv("FEATURE_GATES", "NodeOverlay=true")

    assert run(["doctor", f"--kubeconfig={cluster.kubeconfig}"]) == 1

    table = capsys.readouterr().out
    assert "does not serve nodeoverlays" in table
    assert "no cluster name is set, so AWS was not checked" in table


def test_the_control_planes_network_and_old_crds_are_named(bed, cluster, capsys):
    def problems():
        capsys.readouterr()
        run(["doctor", f"--kubeconfig={cluster.kubeconfig}", "-o", "json"])
        checks = json.loads(capsys.readouterr().out)["checks"]
        return [f"{found['status']} {found['message']}" for found in checks if found["status"] != "ok"]

    def node_class(name, subnets, groups, **spec):
        terms = {"subnetSelectorTerms": subnets, "securityGroupSelectorTerms": groups}
        return bed.node_class(name, **{key: [{"id": id} for id in ids] for key, ids in terms.items()}, **spec)

    site, eks, primary = EksModule(bed), Eks(bed), bed.cluster_security_group_id
    eks.entries[bed.client("iam").get_role(RoleName=bed.role)["Role"]["Arn"]] = {"type": "EC2_LINUX"}
    windows = [{"alias": "windows2022@latest"}]
    cluster.apply(
        *site.manifests,
        node_class("sound", site.node_subnets, [site.node_group_id]),
        node_class("closed", site.control_plane_subnets, [primary]),
        node_class("doubled", site.node_subnets, [site.node_group_id, primary], amiSelectorTerms=windows),
    )
    field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/nodes"
    removal = json.dumps([{"op": "remove", "path": field}])
    cluster.kubectl("patch", "crd", "nodepools.karpenter.sh", "--type=json", f"--patch={removal}")
    try:
        found = "\n".join(problems())
    finally:
        cluster.plane.install_crds(all_crds())

    assert (
        f"failed EC2NodeClass closed: there is no route out of {site.control_plane_subnets[0][:7]}" in found
    )
    assert "failed EC2NodeClass closed: its pods cannot reach CoreDNS" in found
    assert "warning EC2NodeClass doubled: sg-" in found
    assert "EC2NodeClass sound: " not in found
    assert "kube-proxy fails on its Windows nodes" in found
    assert "so the API server drops status.nodes" in found
