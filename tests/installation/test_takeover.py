"""From Karpenter to moksu and back, on a real control plane and the AWS test bed."""

import subprocess

from moksu.api import labels as keys
from moksu.providers.aws import operations
from tests import builders
from tests.awsbed.boot import Booter
from tests.deploy.helm import NAMESPACE
from tests.e2e.harness import MOKSU, stays, wait_until
from tests.installation.karpenter import LEASE, NAME, TAINT, Karpenter

KINDS = ("EC2NodeClass", "NodePool", "NodeClaim")
CHANGING = {each.action for each in operations.OPERATIONS if each.mutates}


def versions(cluster):
    return [obj["metadata"]["resourceVersion"] for kind in KINDS for obj in cluster.list(kind)]


def test_moksu_replaces_karpenter_and_hands_back_with_no_node_drifted_or_leaked(bed, cluster, kubelet, moksu):
    karpenter = Karpenter(cluster, bed)
    karpenter.lead()
    kept, doomed = karpenter.leave_node("kept"), karpenter.leave_node("doomed")
    cluster.apply(builders.deployment("web", 3, "1500m", tolerations=[TAINT]))
    first_pods = {pod["metadata"]["uid"] for pod in cluster.wait_for_pods(2, "app=web")}
    assert karpenter.objections() == []
    # It is stopped in the middle of a move, which it keeps only in memory.
    in_flight = [TAINT, {"key": keys.DISRUPTED_TAINT, "effect": "NoSchedule"}]
    cluster.patch("Node", kept.tags["Name"], {"spec": {"taints": in_flight}})
    assert karpenter.objections() == ["kept: schedulable"]
    before = versions(cluster)

    with Booter(bed, cluster, running=(kept, doomed)):
        controller = moksu.start(provider="aws", env=bed.environment, leader_election=True)
        wait_until(lambda: controller.logs("standing by"))
        stays(lambda: versions(cluster) == before, seconds=1)
        assert not CHANGING.intersection(call.action for call in bed.calls())

        karpenter.stop()

        assert first_pods < {pod["metadata"]["uid"] for pod in cluster.wait_for_pods(3, "app=web")}
        wait_until(lambda: not karpenter.objections())
        assert len(bed.instances.running) == len(bed.instances.by_id) == 3
        assert cluster.get("EC2NodeClass", NAME)["status"]["instanceProfile"] == karpenter.profile

        cluster.delete("NodeClaim", "doomed")
        wait_until(lambda: doomed.state == "terminated" and not cluster.get("NodeClaim", "doomed"))
        cluster.wait_for_pods(3, "app=web")
        wait_until(lambda: not karpenter.objections())
        assert controller.terminate() == 0

    # As if moksu had been stopped while it held a new node.
    hold = {"annotations": {"moksu.sh/hold-until": "2999-01-01T00:00:00Z"}}
    cluster.patch("Node", kept.tags["Name"], {"metadata": hold, "spec": {"unschedulable": True}})
    subprocess.run([MOKSU, "release", f"--kubeconfig={cluster.kubeconfig}"], check=True)

    assert karpenter.objections() == []
    assert not cluster.get("Lease", LEASE, NAMESPACE)["spec"].get("holderIdentity")
    assert (kept.state, len(bed.instances.by_id)) == ("running", 4)
    assert "forbidden" not in controller.program.output()


def test_moksu_buys_nothing_beside_a_karpenter_whose_lease_is_elsewhere(cluster, moksu):
    metadata = {"name": LEASE, "namespace": "default"}
    spec = {"holderIdentity": "karpenter-5d9f_0b6c", "leaseDurationSeconds": 3600}
    cluster.apply(
        {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}
    )
    cluster.apply(builders.node_class(), builders.pool(), builders.deployment("web", 1))

    controller = moksu.start(leader_election=True)

    wait_until(lambda: any("--leader-election-namespace=default" in str(line) for line in controller.logs()))
    assert not controller.logs("controllers started")
    cluster.patch("Lease", LEASE, {"spec": {"holderIdentity": ""}}, "default")
    cluster.wait_for_pods(1, "app=web")
