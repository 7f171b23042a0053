"""The commands that only read, on a real control plane with a controller that runs under the chart's rights."""

import json

from moksu.catalog.file import save_catalog
from moksu.cli.main import run
from tests.builders import catalog, daemon_set, deployment, node_class, pdb, pool
from tests.e2e.harness import wait_until
from tests.simulation.scenario.files import write_scenario


def test_plan_uses_the_controllers_prices_and_settings_until_a_flag_overrides_them(
    cluster, moksu, tmp_path, capsys
):
    def command(*arguments):
        run([*arguments, "--kubeconfig", str(cluster.kubeconfig), "-o", "json"])
        return json.loads(capsys.readouterr().out)

    save_catalog(catalog(), tmp_path / "catalog.json")
    cluster.apply(node_class(), pool())
    moksu.start(f"--catalog={tmp_path / 'catalog.json'}", "--cluster-limits=cpu=2")
    cluster.apply(deployment("web", 2, cpu="1500m"))
    cluster.wait_for_pods(1)
    limited = wait_until(lambda: (plan := command("plan"))["unschedulable"] and plan)
    assert (limited["pricesEstimated"], limited["nodes"]) == (False, [])
    assert [node["instanceType"] for node in command("plan", "--cluster-limits=cpu=9")["nodes"]] == ["s"]


def test_savings_and_simulate_start_from_a_live_cluster_and_change_nothing(cluster, moksu, tmp_path, capsys):
    save_catalog(catalog(), tmp_path / "catalog.json")
    cluster.apply(node_class(), pool(disruption={"budgets": [{"nodes": "0"}]}), daemon_set("logs"))
    moksu.start(f"--catalog={tmp_path / 'catalog.json'}", "--spread-replicas=false")
    database = deployment("db", 1, "500m") | {"kind": "StatefulSet"}
    cluster.apply(
        deployment("web", 1, "500m"), database, deployment("big", 1, "6"), pdb("db", maxUnavailable=1)
    )
    cluster.wait_for_pods(3, "app in (web,db,big)")
    cluster.delete("Deployment", "big")
    cluster.wait_for_count("Pod", 0, "app=big")
    claims = cluster.names("NodeClaim")
    where = ("--kubeconfig", str(cluster.kubeconfig), "--context", "moksu-sandbox", "-o", "json")

    status = run(["savings", *where, "--context", "gone"])
    report = json.loads(capsys.readouterr().out)
    (found,) = report["clusters"]
    assert (status, [error["name"] for error in report["errors"]]) == (2, ["gone"])
    assert (found["name"], found["settledHourlyCost"], found["pricesEstimated"]) == (
        "moksu-sandbox",
        0.1,
        False,
    )
    assert found["currentHourlyCost"] >= 0.4

    spec = "duration: 10m\ntimeline: [{at: 1m, rollout: {workload: db}}]"
    assert run(["simulate", str(write_scenario(tmp_path, spec, node_class())), *where]) == 0
    (played,) = json.loads(capsys.readouterr().out)["variants"]
    assert played["series"][-1]["hourlyCost"] == found["currentHourlyCost"]
    assert (list(played["minutesDown"]), played["waitSeconds"]["pods"]) == (["default/db"], 1)
    assert cluster.names("NodeClaim") == claims
