"""`kill -9` at random moments of a scale-up and a consolidation, and a task that dies."""

import random
import time

import aiohttp
import pytest

from moksu.api.settings import parse_settings
from moksu.catalog.file import save_catalog
from moksu.controllers.process import ControllerProcess
from moksu.kube.http import connect
from moksu.providers import simulated
from moksu.providers.simulated.instances import INSTANCE_LABEL
from moksu.sandbox.processes import free_ports
from tests import builders
from tests.e2e.harness import condition, is_true, wait_until

KILLS_IN_EACH_PHASE = 4


def progress(cluster):
    """Changes with every write to a claim or a node."""
    return [
        obj["metadata"]["resourceVersion"] for kind in ("NodeClaim", "Node") for obj in cluster.list(kind)
    ]


def crash_until(is_done, cluster, controller, rng):
    """Kills the controller a random moment after each of its first few steps. Returns how often."""
    kills, seen = 0, progress(cluster)

    def step():
        nonlocal kills, seen
        if is_done():
            return True
        if kills < KILLS_IN_EACH_PHASE and progress(cluster) != seen:
            time.sleep(rng.uniform(0, 0.2))
            controller.restart()
            kills, seen = kills + 1, progress(cluster)
        return False

    wait_until(step, "the cluster to settle despite the crashes", timeout=240)
    return kills


def is_settled(cluster, pods, cpus):
    """Every pod runs on exactly enough CPUs, and nothing is leaked, tainted or held."""
    claims, nodes = cluster.list("NodeClaim"), cluster.list("Node")
    instances = cluster.names("ConfigMap", INSTANCE_LABEL)
    return (
        len(cluster.ready_pods()) == pods
        and all(is_true(claim, "Ready") and "deletionTimestamp" not in claim["metadata"] for claim in claims)
        and sorted(claim["status"]["nodeName"] for claim in claims) == cluster.names("Node") == instances
        and not any(node["spec"].get("taints") or node["spec"].get("unschedulable") for node in nodes)
        and sum(int(node["status"]["capacity"]["cpu"]) for node in nodes) == cpus
    )


@pytest.mark.timeout(900)
def test_crashes_neither_buy_twice_nor_strand_anything(cluster, moksu, tmp_path):
    save_catalog(builders.catalog(builders.M), tmp_path / "catalog.json")
    never = {"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}]}
    cluster.apply(
        builders.node_class(), builders.pool(disruption=never), builders.pdb("web", maxUnavailable=1)
    )
    cluster.apply(builders.deployment("web", 3), builders.deployment("filler", 3, cpu="3"))
    # Pods that came in two batches would need a fourth node.
    wait_until(lambda: sum(bool(condition(pod, "PodScheduled")) for pod in cluster.list("Pod")) == 6)
    controller = moksu.start(f"--catalog={tmp_path / 'catalog.json'}", "--simulated-boot-delay=3s")
    rng = random.Random(1)

    assert crash_until(lambda: is_settled(cluster, pods=6, cpus=12), cluster, controller, rng)
    bought = cluster.names("NodeClaim")
    assert {record["claim"] for record in controller.logs("created a NodeClaim")} <= set(bought)

    # One web pod is left on each of three nodes, and spreading keeps them on two.
    cluster.scale("filler", 0)
    cluster.wait_for_count("Pod", 3)
    cluster.patch("NodePool", "default", {"spec": {"disruption": {"consolidateAfter": "0s"}}})

    def is_consolidated():
        assert len(cluster.ready_pods("app=web")) >= 2, "the disruption budget was broken"
        return is_settled(cluster, pods=3, cpus=8)

    assert crash_until(is_consolidated, cluster, controller, rng)
    assert set(cluster.names("NodeClaim")) < set(bought)
    assert not [record for record in controller.logs() if "stacktrace" in record]


async def health_status(port):
    try:
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/healthz") as response:
            return response.status
    except aiohttp.ClientConnectionError:
        return None


async def test_a_task_that_dies_is_logged_and_takes_the_health_check_down(cluster, caplog):
    [port] = free_ports(1)
    statuses = []

    async def broken_provider(context):
        provider = await simulated.create(context)

        async def run():
            statuses.append(await health_status(port))
            raise ZeroDivisionError

        provider.run = run
        return provider

    settings = parse_settings({"metrics_port": str(port), "health_probe_port": str(port)})
    transport = await connect(cluster.kubeconfig)
    try:
        with pytest.raises(ExceptionGroup) as raised:
            await ControllerProcess(transport, settings, broken_provider, builders.catalog()).run()
    finally:
        await transport.close()

    assert [*statuses, await health_status(port)] == [200, None]
    assert raised.group_contains(ZeroDivisionError)
    assert "a background task died" in caplog.messages
    assert not cluster.get("Lease", "karpenter-leader-election", "kube-system")["spec"]["holderIdentity"]
