"""The controller outlives its API server's troubles, and misses nothing that happened meanwhile."""

import json

import pytest

from moksu.api.crds import all_crds
from moksu.sandbox.control_plane import ControlPlane
from tests import builders
from tests.e2e.harness import Cluster, wait_until


@pytest.fixture
def cluster():
    """A control plane of its own, since Kubernetes' controllers back off for a while after an outage."""
    with ControlPlane(all_crds()) as plane:
        yield Cluster(plane)


def compact_etcd(plane):
    [member] = json.loads(plane.etcdctl("endpoint", "status", "--write-out=json"))
    plane.etcdctl("compact", "--physical", str(member["Status"]["header"]["revision"]))


def restart_api_server(plane):
    plane.programs["kube-apiserver"].restart()
    plane.wait_until_ready()


@pytest.mark.timeout(900)
def test_a_restart_a_compaction_and_a_long_pause(cluster, moksu):
    plane = cluster.plane
    pool = builders.pool(disruption={"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s"})
    cluster.apply(builders.node_class(), pool, builders.deployment("first", 1))
    controller = moksu.start("--log-level=debug", "--simulated-boot-delay=2s", leader_election=True)

    # The API server dies with a launch in flight.
    [first] = cluster.wait_for_count("NodeClaim", 1)
    restart_api_server(plane)
    cluster.wait_for_pods(1, "app=first")
    assert cluster.names("NodeClaim") == [first["metadata"]["name"]]

    # A pool appears, and all history of that is erased before the controller can hear of it.
    controller.pause()
    restart_api_server(plane)
    cluster.apply(builders.pool("unseen", labels={"team": "new"}))
    compact_etcd(plane)
    restart_api_server(plane)
    controller.resume()
    cluster.apply(builders.deployment("second", 1, nodeSelector={"team": "new"}))
    cluster.wait_for_pods(1, "app=second")

    # The API server hangs until the lease lapses. Restarting the controller would not help, so it stays healthy.
    lost_before = len(controller.logs("lost the lease"))
    plane.programs["kube-apiserver"].pause()
    wait_until(lambda: len(controller.logs("lost the lease")) > lost_before)
    assert controller.probe("/healthz") == 200
    plane.programs["kube-apiserver"].resume()
    cluster.scale("first", 0)
    [kept] = cluster.wait_for_count("NodeClaim", 1)

    assert kept["metadata"]["labels"]["team"] == "new"
    assert len(controller.logs("created a NodeClaim")) == 2
    assert not [record for record in controller.logs() if "stacktrace" in record]


def test_daemon_set_pods_keep_their_room_while_the_scheduler_is_behind(cluster, moksu):
    scheduler = cluster.plane.programs["kube-scheduler"]
    cluster.apply(builders.node_class(), builders.pool(), builders.daemon_set("agent"))
    cluster.apply(builders.deployment("first", 1))
    wait_until(lambda: [pod for pod in cluster.list("Pod") if pod["status"].get("conditions")])

    scheduler.pause()
    cluster.apply(builders.deployment("queued", 1))
    moksu.start()

    cluster.wait_for_pods(1, "app=agent")
    [node] = cluster.list("Node")
    wait_until(lambda: not cluster.get("Node", node["metadata"]["name"])["spec"].get("unschedulable"))
    assert len(cluster.ready_pods()) == 2
    scheduler.resume()
