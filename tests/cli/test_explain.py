"""`moksu explain` as a user runs it."""

import json

import pytest
import yaml

from moksu.catalog.file import save_catalog
from moksu.cli.main import run
from moksu.manifests.writer import to_yaml
from tests.advice.explain.helpers import owned
from tests.builders import catalog, deployment, node_class, pod, pool
from tests.e2e.harness import condition, wait_until


@pytest.fixture
def explain(capsys, tmp_path):
    save_catalog(catalog(), tmp_path / "catalog.json")

    def run_explain(*arguments, files=()):
        (tmp_path / "input.yaml").write_text(to_yaml(files))
        sources = ["-f", tmp_path / "input.yaml"] if files else []
        status = run(
            [str(each) for each in ("explain", *arguments, *sources, "--catalog", tmp_path / "catalog.json")]
        )
        return status, *capsys.readouterr()

    return run_explain


def test_a_pod_that_cannot_be_placed_exits_1_with_the_change_that_would_help(explain):
    status, out, err = explain("pod", "big", "-n", "default", files=[pool(), node_class(), pod("big", 9)])
    assert (status, err) == (1, "")
    assert out.splitlines()[0] == "Pod/default/big"
    assert "needs 9 CPUs" in out.splitlines()[1]
    assert "lower the pod's total cpu request to 8" in out


def test_settings_are_flags_and_json_has_the_facts(explain):
    files = [pool(), deployment("web", 2, 2)]
    assert explain("deployment/web", files=files)[0] == 0
    status, out, _ = explain("deployment/web", "--cluster-limits=cpu=2", "-o", "json", files=files)
    result = json.loads(out)
    assert (status, result["facts"]["pods"]) == (1, {"unschedulable": 1, "needs-node": 1})
    assert result["pricesEstimated"] is False


def test_a_wrong_name_exits_2_and_a_wrong_kind_does_so_before_anything_is_read(explain, tmp_path):
    assert explain("node/absent", files=[pool(), node_class()]) == (
        2,
        "",
        "moksu: there is no Node named absent\n",
    )
    status, _, err = explain("service/web", "--kubeconfig", tmp_path / "absent")
    assert status == 2
    assert "pod/NAME" in err


def test_users_text_is_neither_markup_nor_terminal_codes(explain):
    drifted = {"type": "Drifted", "status": "True", "reason": "Odd", "message": "[red]\x1b[2J:smile:[/red]"}
    _, out, _ = explain("node/one", files=[pool(), *owned("one", conditions=[drifted])])
    assert "[red]\\x1b[2J:smile:[/red]" in out


def test_a_cluster_and_its_dump_give_the_same_answer(cluster, explain):
    cluster.apply(pool(limits={"cpu": 2}), node_class(), deployment("web", 3, 2))
    wait_until(lambda: sum(bool(condition(each, "PodScheduled")) for each in cluster.list("Pod")) == 3)
    dump = yaml.safe_load(cluster.kubectl("get", "all,nodepools,ec2nodeclasses", "-A", "-o", "yaml"))
    status, out, err = explain("deploy/web", "--kubeconfig", cluster.kubeconfig)
    assert (status, out, err) == explain("deploy/web", files=[dump])
    assert "raise its cpu limit to 6" in out
