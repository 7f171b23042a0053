"""Resource claims and resized pods, with the real scheduler and resource claim controller."""

import json

import pytest

from moksu.api import labels as keys
from moksu.api.resources import PODS
from moksu.catalog.file import save_catalog
from moksu.planning.model.successors import successor_spec
from moksu.providers.simulated.faults import Faults, faults_manifest
from tests import builders as make
from tests.devices.builders import device_class, need, template, using
from tests.devices.test_planning import SAME_NUMA, TYPES
from tests.e2e.harness import is_true, wait_until


@pytest.fixture
def start(cluster, moksu, tmp_path):
    save_catalog(make.catalog(*TYPES), tmp_path / "catalog.json")
    cluster.apply(make.node_class(), make.pool(disruption={"consolidateAfter": "Never"}), device_class())
    return lambda: moksu.start(f"--catalog={tmp_path / 'catalog.json'}")


def test_claims_scale_from_zero_though_slices_come_late(cluster, start):
    cluster.apply(
        faults_manifest(Faults(gpu_delay_seconds=2)),
        template("pair", need(2), constraints=SAME_NUMA),
        make.deployment("train", 4, **using("pair")),
    )
    wait_until(lambda: len(cluster.list("ResourceClaim")) == 4, "the pods' claims")
    controller = start()

    cluster.wait_for_pods(4, "app=train")

    wait_until(lambda: all(is_true(claim, "Initialized") for claim in cluster.list("NodeClaim")))
    assert [node["metadata"]["labels"][keys.INSTANCE_TYPE] for node in cluster.list("Node")] == ["four"] * 2
    assert controller.metric("karpenter_nodeclaims_created_total") == 2
    assert all(claim["status"]["allocation"] for claim in cluster.list("ResourceClaim"))
    wait_until(
        lambda: "moksu.sh/seen-devices" in cluster.get("NodePool", "default")["metadata"]["annotations"]
    )


def test_an_account_without_the_rights_serves_the_other_pods(cluster, moksu, start):
    assert moksu.installation
    for role in cluster.list("ClusterRole"):
        if "moksu" in role["metadata"]["name"]:
            for rule in role["rules"]:
                rule["resources"] = [
                    name.replace("resourceslices", "none") for name in rule.get("resources", ())
                ]
            path = f"/apis/rbac.authorization.k8s.io/v1/clusterroles/{role['metadata']['name']}"
            cluster.plane.admin.request("PUT", path, role)
    cluster.apply(template("gpu"), make.deployment("train", 1, **using("gpu")), make.deployment("web", 1))
    start()

    cluster.wait_for_pods(1, "app=web")

    wait_until(lambda: any("moksu may not read" in event["message"] for event in cluster.list("Event")))
    assert [claim["metadata"]["labels"][keys.INSTANCE_TYPE] for claim in cluster.list("NodeClaim")] == ["s"]


def test_a_pod_that_is_resized_in_place_comes_back_as_its_template(cluster, kubelet):
    kubelet.add_node("n")
    cluster.apply(make.deployment("web", 1, "2"))
    (pod,) = cluster.wait_for_pods(1, "app=web")
    assert pod["metadata"]["generation"] == 1  # binding is no change
    # The API server resizes a running container only if kubelet reports its resources.
    status = {"name": "main", "image": "pause", "state": {"running": {}}, "resources": {}}
    report = json.dumps({"status": {"containerStatuses": [status]}})
    cluster.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=status", "--patch", report)
    smaller = '{"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "100m"}}}]}}'
    cluster.kubectl("patch", "pod", pod["metadata"]["name"], "--subresource=resize", "--patch", smaller)

    resized = PODS.from_json(cluster.list("Pod")[0])
    owners = [{"apiVersion": "apps/v1", "kind": "ReplicaSet"} | own for own in cluster.list("ReplicaSet")]
    assert (resized.requests["cpu"], successor_spec(resized, make.snapshot(owners)).requests["cpu"]) == (
        100,
        2000,
    )
