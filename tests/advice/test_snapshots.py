from collections import Counter

import pytest

from moksu.advice.snapshots import SnapshotBuilder
from moksu.api.errors import InputError
from moksu.api.nodeclass import KUBELET_ANNOTATION
from moksu.api.settings import Settings
from moksu.providers.aws.catalog.regions import infer_region
from tests.builders import catalog, deployment, node_class, pod, pool, replicas, requirement, typed

ZONE = "topology.kubernetes.io/zone"
NODE = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one", "labels": {ZONE: "eu-west-1a"}}}


def build(*manifests, cluster=False):
    warnings = []
    builder = SnapshotBuilder(catalog(), Settings(), warnings.append)
    objects = [typed(each) for each in manifests]
    return (builder.from_cluster if cluster else builder.from_files)(objects), "\n".join(warnings)


def waiting(*manifests):
    pods = build(*manifests)[0].unbound_pods
    assert all(each.unschedulable for each in pods)
    assert len({each.key for each in pods}) == len(pods)
    return Counter(each.workload for each in pods)


def workload(kind, name="web", count=3, status=None, **spec):
    manifest = deployment(name, count) | {"kind": kind, "status": status}
    manifest["spec"] |= spec
    return manifest | {"apiVersion": "batch/v1"} if kind == "Job" else manifest


def rollout(running):
    """A Deployment of three as `kubectl get all` shows it."""
    replica_set = workload("ReplicaSet", "web-abc")
    replica_set["metadata"]["ownerReferences"] = [{"kind": "Deployment", "name": "web", "controller": True}]
    pods = replicas("web-abc", running, labels={"pod-template-hash": "abc"}, nodeName="one")
    return [deployment("web", 3), replica_set, *pods]


def test_each_kind_gives_its_pods():
    bare = pod("solo") | {"status": None}
    kinds = [
        workload(kind, kind.lower())
        for kind in ("Deployment", "StatefulSet", "ReplicaSet", "Job", "DaemonSet")
    ]
    expected = {"deployment": 3, "statefulset": 3, "replicaset": 3, "job": 1, "solo": 1}
    assert waiting(*kinds, bare) == {f"default/{name}": count for name, count in expected.items()}


def test_kinds_can_share_a_name():
    assert waiting(workload("Deployment"), workload("StatefulSet"), workload("ReplicaSet")) == {
        "default/web": 9
    }


@pytest.mark.parametrize(
    ("job", "count"),
    [
        ({"parallelism": 5}, 5),
        ({"parallelism": 5, "completions": 2}, 2),
        ({"parallelism": 5, "completions": 10, "status": {"succeeded": 7}}, 3),
        ({"suspend": True}, 0),
        ({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}, 0),
    ],
)
def test_a_job_has_the_pods_that_would_run_at_once(job, count):
    assert waiting(workload("Job", **job)).total() == count


def test_a_dump_counts_each_pod_once():
    assert waiting(NODE, *rollout(running=3)) == {}
    assert waiting(NODE, *rollout(running=1)) == {"default/web": 2}
    assert waiting(*rollout(running=3)) == {"default/web": 3}


def test_a_stateful_set_fills_its_gaps_with_each_pods_own_claim():
    database = workload("StatefulSet", "db", 2, volumeClaimTemplates=[{"metadata": {"name": "data"}}])
    (added,) = build(NODE, database, pod("db-0", owner=("StatefulSet", "db"), nodeName="one"))[0].unbound_pods
    assert added.spec.volumes[0].persistent_volume_claim.claim_name == "data-db-1"


def test_too_many_pods_are_refused_before_any_is_made():
    with pytest.raises(InputError, match=r"Deployment/default/b: .* limit of 200,000 pods"):
        build(deployment("a", 150_000), deployment("b", 2_000_000_000))


def test_a_pool_gets_its_classs_settings_or_else_the_defaults():
    def pods_allowed(*manifests):
        return build(*manifests)[0].instance_types["default"][0].allocatable["pods"]

    assert pods_allowed(pool(), node_class(kubelet={"maxPods": 7})) == 7
    assert pods_allowed(pool(), node_class("other", kubelet={"maxPods": 7})) == 110
    assert pods_allowed(pool(annotations={KUBELET_ANNOTATION: '{"maxPods": 5}'})) == 5


def test_a_classs_subnets_limit_its_zones():
    resolved = node_class() | {"status": {"subnets": [{"id": "subnet-1", "zone": "test-1b"}]}}
    assert {each.zone for each in build(pool(), resolved)[0].instance_types["default"][0].offerings} == {
        "test-1b"
    }


def test_in_a_cluster_a_pool_needs_its_class():
    assert build(pool(), cluster=True)[0].pool_problems == {"default": "EC2NodeClass default does not exist"}
    assert build(pool(), node_class(), cluster=True)[0].pool_problems == {}


def test_unknown_zones_and_closed_gates_get_warnings():
    _, warnings = build(pool(requirements=[requirement(ZONE, "In", "test-1a", "mars-1a")], replicas=1))
    assert "unknown zone mars-1a:" in warnings
    assert "--feature-gates StaticCapacity=true" in warnings


def test_annotations_that_cannot_be_read_get_warnings():
    assert "moksu.sh/min-nodes is 'some'" in build(pool(annotations={"moksu.sh/min-nodes": "some"}))[1]


def test_the_region_follows_nodes_then_pools_then_workloads():
    seoul = pool(requirements=[requirement(ZONE, "In", "ap-northeast-2a")])
    oregon = deployment("web", 1, nodeSelector={ZONE: "us-west-2a"})

    def region(*manifests):
        return infer_region([typed(each) for each in manifests], pytest.fail)

    assert [region(NODE, seoul), region(oregon, seoul), region(oregon, pool()), region(pool())] == [
        "eu-west-1",
        "ap-northeast-2",
        "us-west-2",
        "us-east-1",
    ]
