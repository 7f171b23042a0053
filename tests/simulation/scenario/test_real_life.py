"""Rollouts, CronJobs, pod autoscalers and a start from real nodes. Each pod of 2 CPUs fills a node of $0.10."""

import pytest

from moksu.api.errors import InputError
from tests import builders as build
from tests import dumps
from tests.simulation.scenario.files import JOB, ON_DEMAND
from tests.simulation.scenario.test_playing import results, timeline

POOL = build.pool(requirements=[ON_DEMAND], disruption={"consolidationPolicy": "WhenEmpty"})


def cron_job(**spec):
    body = {"schedule": "10,20 0 * * *", "jobTemplate": {"spec": JOB["spec"]}, **spec}
    return {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": body}


def test_a_rollout_that_recreates_leaves_its_service_down_and_a_rolling_one_does_not(tmp_path):
    recreated = build.deployment("db", 1)
    recreated["spec"]["strategy"] = {"type": "Recreate"}
    rolling = {**build.deployment("web", 1), "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    steps = [f"at: 10m, rollout: {{workload: {name}}}" for name in ("db", "web")]
    spec = timeline(*steps, "at: 30m, scale: {workload: web, replicas: 0}") + "podStartup: 2m"
    (result,) = results(tmp_path, spec, POOL, recreated, rolling)
    assert (result.wait_seconds.pods, list(result.minutes_down)) == (2, ["default/db"])
    assert 2 <= result.minutes_down["default/db"] < 3.2


@pytest.mark.parametrize(("policy", "pods", "peak"), [("Allow", 2, 2), ("Forbid", 2, 1)])
def test_a_cron_job_runs_on_its_schedule_and_by_its_policy(tmp_path, policy, pods, peak):
    (result,) = results(
        tmp_path, "duration: 1h\ncronJobRunFor: 15m", POOL, cron_job(concurrencyPolicy=policy)
    )
    assert (result.wait_seconds.pods, result.peak_nodes, result.minutes_down) == (pods, peak, {})
    assert (result.series[0].nodes, result.series[-1].nodes) == (0, 0)


def test_a_bad_schedule_is_found_before_the_run(tmp_path):
    with pytest.raises(InputError, match=r"CronJob/report.*is not a schedule"):
        results(tmp_path, "duration: 1h", POOL, cron_job(schedule="nightly"))


@pytest.mark.parametrize(("more", "nodes"), [("", 3), ("leaveOut: [HorizontalPodAutoscaler]", 1)])
def test_an_autoscaler_holds_its_minimum_unless_it_is_left_out(tmp_path, more, nodes):
    scaler = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 3},
    }
    spec = timeline("at: 1m, scale: {workload: web, replicas: 1}") + more
    (result,) = results(tmp_path, spec, POOL, build.deployment("web", 1, cpu=2), scaler)
    assert result.mean_nodes == nodes


def test_a_run_starts_from_a_dumps_nodes_and_each_variant_has_its_own_pools(tmp_path):
    web = build.deployment("web", 1, cpu=2)
    web["metadata"]["uid"] = "1"
    replica = dumps.running("web", "a", "2", owner=("ReplicaSet", "web-1"), labels={"pod-template-hash": "1"})
    nodes = [manifest for name in "ab" for manifest in dumps.node(name, build.S)]
    frozen = "{name: frozen, pools: {default: {spec: {disruption: {consolidateAfter: Never}}}}}"
    spec = (
        timeline("at: 30m, scale: {workload: web, replicas: 2}")
        + f"startFrom: Nodes\nvariants: [{{name: a}}, {frozen}]"
    )
    packed, kept = results(tmp_path, spec, POOL, build.node_class(), web, replica, *nodes)
    assert (packed.removals_by_reason, packed.nodes_launched, packed.evictions) == ({"Empty": 1}, 1, 0)
    assert (kept.cost, kept.nodes_launched, kept.minutes_down) == (0.2, 0, {})
