"""The commands that only read, on a real control plane with a controller that runs under the chart's rights."""

import json

from moksu.catalog.file import save_catalog
from moksu.cli.main import run
from tests.builders import catalog, deployment, node_class, pool
from tests.e2e.harness import wait_until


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
