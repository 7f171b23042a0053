"""Volumes that no provisioner makes, and volumes that go with their pod."""

import pytest

from moksu.api import labels as keys
from moksu.api.settings import Settings
from moksu.api.timestamps import format_timestamp
from moksu.planning.planner import plan_placement
from tests.builders import NOW, pod, pool, requirement, snapshot
from tests.planning.helpers import A, B, C, bought, left_out, node, plan, refusal, thing, zones

NVME = thing(
    "storage.k8s.io/v1",
    "StorageClass",
    "nvme",
    provisioner="kubernetes.io/no-provisioner",
    volumeBindingMode="WaitForFirstConsumer",
)
CLAIM = {"storageClassName": "nvme", "resources": {"requests": {"storage": "10Gi"}}}


def volume(name, key, value, size="10Gi", **spec):
    required = {"nodeSelectorTerms": [{"matchExpressions": [requirement(key, "In", value)]}]}
    spec |= {
        "storageClassName": "nvme",
        "capacity": {"storage": size},
        "nodeAffinity": {"required": required},
    }
    return thing("v1", "PersistentVolume", name, spec=spec)


def user(name, **spec):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    claim = thing("v1", "PersistentVolumeClaim", name, namespace="default", spec=CLAIM)
    return [claim, pod(name, "100m", volumes=volumes, **spec)]


def aged(seconds):
    manifest = node("n1")
    manifest["metadata"]["creationTimestamp"] = format_timestamp(NOW - seconds)
    return manifest


def test_a_local_volume_that_a_daemon_set_will_make_gets_a_node():
    assert bought(plan(pool(), NVME, user("db"))) == ["s"]


@pytest.mark.parametrize(
    "other",
    [{"size": "1Gi"}, {"claimRef": {"namespace": "default", "name": "gone"}}],
    ids=["small", "released"],
)
def test_a_free_local_volume_goes_to_one_pod(other):
    volumes = [volume("free", keys.HOSTNAME, "n1"), volume("other", keys.HOSTNAME, "n1", **other)]

    result = plan(pool(), NVME, aged(3600), volumes, user("a"), user("b"))

    assert (len(result.on_nodes["n1"]), bought(result)) == (1, ["s"])


@pytest.mark.parametrize(("age", "launched"), [(30, []), (600, ["s"])])
def test_only_a_young_node_is_expected_to_get_its_volumes(age, launched):
    assert bought(plan(pool(), NVME, aged(age), user("db"))) == launched


def test_a_volume_that_is_reserved_for_a_claim_is_that_claims():
    reserved = volume("kept", keys.HOSTNAME, "n1", claimRef={"namespace": "default", "name": "b"})

    result = plan(pool(), NVME, aged(3600), reserved, user("a"), user("b"))

    assert [member.name for member in result.on_nodes["n1"]] == ["b"]


def test_a_fixed_stock_of_zonal_volumes_is_not_promised_twice():
    stock = [volume("one", keys.ZONE, B), volume("two", keys.ZONE, C)]

    result = plan(pool(), NVME, stock, user("a", nodeSelector={keys.ZONE: C}), user("b"), user("c"))

    assert (zones(result), left_out(result)) == ({B: 1, C: 1}, 1)
    assert "no volume of the class nvme is free" in refusal(result).message


@pytest.mark.parametrize(("ephemeral", "moved"), [(True, {A: 1}), (False, {})])
def test_only_a_volume_that_outlives_its_pod_ties_it_to_its_node(ephemeral, moved):
    source = (
        {"ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}
        if ephemeral
        else {"persistentVolumeClaim": {"claimName": "web-data"}}
    )
    bound = thing("v1", "PersistentVolumeClaim", "web-data", namespace="default", spec={"volumeName": "disk"})
    web = pod("web", nodeName="n1", volumes=[{"name": "data", **source}])
    cluster = snapshot(pool(), NVME, node("n1"), volume("disk", keys.HOSTNAME, "n1"), bound, web)

    assert zones(plan_placement(cluster, cluster.pods(), NOW, Settings(), without_nodes=["n1"])) == moved
