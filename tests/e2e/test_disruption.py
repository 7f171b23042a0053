"""Disruption on the real control plane: PDBs, surge, crashes, a dry run, `moksu plan` and `moksu release`."""

import json
import subprocess

import pytest

from moksu.api import labels as keys
from moksu.catalog.file import save_catalog
from moksu.providers.simulated.faults import Faults, faults_manifest
from tests import builders as b
from tests.controllers.disruption.watchers import only
from tests.e2e.harness import MOKSU, is_true, wait_until
from tests.e2e.test_crashes import is_settled

CATALOG = b.catalog(b.S, b.instance_type("l", 8, "32Gi", 0.30))


@pytest.fixture
def catalog_flag(tmp_path):
    save_catalog(CATALOG, tmp_path / "catalog.json")
    return f"--catalog={tmp_path / 'catalog.json'}"


@pytest.fixture
def start(cluster, moksu, catalog_flag):
    """Runs a Deployment on nodes of one type, in a pool that has no budget and allows nothing cheaper yet."""

    def start_on(type_name, deployment, *flags):
        disruption = {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}
        cluster.apply(b.node_class(), b.pool(requirements=only(type_name), disruption=disruption), deployment)
        # Pods that come after the controller are a scale-up, which puts consolidation off for a minute.
        cluster.wait_for_count("Pod", deployment["spec"]["replicas"])
        controller = moksu.start(catalog_flag, *flags)
        cluster.wait_for_pods(deployment["spec"]["replicas"])
        return controller

    return start_on


def allow_any_type(cluster):
    cluster.patch("NodePool", "default", {"spec": {"template": {"spec": {"requirements": []}}}})


def drift(cluster):
    cluster.patch(
        "NodePool", "default", {"spec": {"template": {"metadata": {"labels": {"generation": "2"}}}}}
    )


def ready_history(cluster):
    """Call it once the pods are ready. Its result replays every change since, as counts of ready pods."""
    path = "/api/v1/namespaces/default/pods"
    listed = json.loads(cluster.kubectl("get", "--raw", path))
    version = listed["metadata"]["resourceVersion"]

    def replay():
        pods, counts = {pod["metadata"]["name"]: pod for pod in listed["items"]}, []
        lines = cluster.kubectl("get", "--raw", f"{path}?watch=1&timeoutSeconds=1&resourceVersion={version}")
        for event in map(json.loads, lines.splitlines()):
            assert event["type"] != "ERROR", event
            pods[event["object"]["metadata"]["name"]] = event["object"]
            if event["type"] == "DELETED":
                del pods[event["object"]["metadata"]["name"]]
            counts.append(sum(is_true(pod, "Ready") and not is_deleting(pod) for pod in pods.values()))
        return sorted(pods) == cluster.names("Pod") and counts

    return lambda: wait_until(replay, "the whole history of the pods")


def is_deleting(obj):
    return "deletionTimestamp" in obj["metadata"]


def wait_until_replaced(cluster, old_claims, *, pods, cpus):
    wait_until(
        lambda: set(old_claims).isdisjoint(cluster.names("NodeClaim")) and is_settled(cluster, pods, cpus)
    )


def run_moksu(cluster, *arguments):
    command = [MOKSU, *arguments, f"--kubeconfig={cluster.kubeconfig}"]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def single_replica():
    deployment = b.deployment("web", 1)
    deployment["metadata"]["annotations"] = {"moksu.sh/surge": "true"}
    return deployment


def test_ready_replicas_never_fall_below_the_pdb_in_consolidation_or_drift(cluster, start):
    cluster.apply(b.pdb("web", minAvailable=3))
    start("s", b.deployment("web", 4, "2"), "--spread-replicas=false")
    cluster.apply(faults_manifest(Faults(pod_ready_seconds=1)))
    for change in (allow_any_type, drift):
        old, history = cluster.names("NodeClaim"), ready_history(cluster)
        change(cluster)
        wait_until_replaced(cluster, old, pods=4, cpus=8)
        assert min(history()) == 3
    assert len(cluster.events("Evicted")) == 8


def test_a_surge_keeps_the_only_replica_up_through_a_crash_and_release_undoes_it(cluster, start):
    cluster.apply(b.pdb("web", minAvailable=1))
    controller = start("s", single_replica())
    [pod], old, history = cluster.names("Pod"), cluster.names("NodeClaim"), ready_history(cluster)
    cluster.apply(faults_manifest(Faults(unready_workloads=("default/web",))))
    drift(cluster)

    def active_pods():
        return [each["metadata"]["name"] for each in cluster.list("Pod") if not is_deleting(each)]

    wait_until(lambda: len(active_pods()) == 2)
    controller.kill()
    assert f"Pod/default/{pod}: undo its surge" in run_moksu(cluster, "release")
    wait_until(lambda: active_pods() == [pod])
    assert run_moksu(cluster, "release") == "Nothing to release.\n"

    controller.restart()
    wait_until(lambda: len(active_pods()) == 2)
    controller.kill()
    cluster.apply(faults_manifest(Faults()))
    controller.restart()
    wait_until_replaced(cluster, old, pods=1, cpus=2)
    assert min(history()) == 1
    assert [event["involvedObject"]["name"] for event in cluster.events("Evicted")] == [pod]
    assert cluster.get("Deployment", "web")["metadata"]["generation"] == 1


def test_a_kill_at_each_step_of_a_replacement_leaves_nothing_tainted_or_leaked(cluster, start):
    controller = start("l", b.deployment("web", 1), "--simulated-boot-delay=3s")
    cluster.apply(faults_manifest(Faults(pod_stop_seconds=3)))
    [old], [node], [pod] = (cluster.names(kind) for kind in ("NodeClaim", "Node", "Pod"))

    def gone_or(kind, name, test):
        return lambda: (obj := cluster.get(kind, name)) is None or test(obj)

    def new_claim(test):
        return lambda: any(
            each["metadata"]["name"] != old and test(each) for each in cluster.list("NodeClaim")
        )

    steps = {
        "the replacement's claim": new_claim(lambda claim: True),
        "the taint": gone_or("Node", node, lambda each: keys.DISRUPTED_TAINT in str(each["spec"])),
        "the replacement's node": new_claim(lambda claim: is_true(claim, "Initialized")),
        "the deletion": gone_or("NodeClaim", old, is_deleting),
        "the eviction": gone_or("Pod", pod, is_deleting),
        "the end of the drain": gone_or("NodeClaim", old, lambda claim: is_true(claim, "Drained")),
    }
    allow_any_type(cluster)
    for step, has_come in steps.items():
        wait_until(has_come, step)
        controller.restart()
    wait_until_replaced(cluster, [old], pods=1, cpus=2)
    assert not [record for record in controller.logs() if "stacktrace" in record]


def test_a_dry_run_and_plan_see_the_saving_and_write_nothing(cluster, moksu, start, catalog_flag):
    controller = start("l", b.deployment("web", 1))
    wait_until(lambda: is_settled(cluster, pods=1, cpus=8))
    controller.kill()
    allow_any_type(cluster)

    def versions():
        kinds = ("NodePool", "NodeClaim", "EC2NodeClass")
        return [each["metadata"]["resourceVersion"] for kind in kinds for each in cluster.list(kind)]

    before, watcher = versions(), moksu.start(catalog_flag, "--dry-run", leader_election=True)
    dump = cluster.kubectl("get", "all,nodes,nodeclaims,nodepools,ec2nodeclasses", "-A", "-o", "yaml")
    command = [MOKSU, "plan", "-f", "-", "-o", "json", catalog_flag]
    from_dump = subprocess.run(command, input=dump, capture_output=True, text=True, check=True, timeout=120)
    report = json.loads(run_moksu(cluster, "plan", "-o", "json", catalog_flag))["disruption"]
    assert report == json.loads(from_dump.stdout)["disruption"]
    assert (report["hourlySaving"], report["podsMoved"]) == (0.2, 1)

    [decision] = wait_until(lambda: watcher.logs("would begin a move"))
    assert decision["hourlySaving"] == 0.2
    assert watcher.metric("moksu_planned_savings_hourly_dollars") == pytest.approx(0.2)
    assert versions() == before
    assert not [lease for lease in cluster.names("Lease") if "leader" in lease]
