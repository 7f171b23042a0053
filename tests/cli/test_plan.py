"""`moksu plan`, `convert` and `crds` as a user runs them: exit status, standard output and standard error."""

import json
from pathlib import Path

import pytest
import yaml

from tests.builders import daemon_set, deployment, node_class, pod, pool, requirement
from tests.e2e.harness import condition, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_json_has_the_nodes_their_cost_and_their_use(plan):
    result = plan(pool(), node_class(), deployment("web", 3, memory="4Gi"), daemon_set("logs", "500m", "2Gi"))
    (node,) = result.json["nodes"]
    assert (result.status, result.err) == (0, "")
    assert node == {
        "nodePool": "default",
        "instanceType": "m",
        "zone": "test-1a",
        "capacityType": "on-demand",
        "hourlyPrice": 0.2,
        "pods": {"default/web": 3},
        "utilisation": {"cpu": 0.875, "memory": 0.875, "pods": 0.0364},
    }
    assert (result.json["hourlyCost"], result.json["monthlyCost"], result.json["pricesEstimated"]) == (
        0.2,
        146,
        False,
    )
    assert result.json["solveSeconds"] > 0


def test_pods_that_fit_nowhere_exit_1_and_stop_no_others(plan):
    result = plan(pool(), deployment("huge", 2, cpu=900), pod("solo"))
    (refused,) = result.json["unschedulable"]
    assert (result.status, refused["workload"], refused["count"]) == (1, "default/huge", 2)
    assert "900" in refused["reason"]
    assert result.json["nodes"][0]["pods"] == {"default/solo": 1}


def test_an_overlay_changes_the_choice_only_behind_its_gate(plan):
    spec = {"requirements": [requirement("node.kubernetes.io/instance-type", "In", "l")], "price": "0.01"}
    overlay = {
        "apiVersion": "karpenter.sh/v1alpha1",
        "kind": "NodeOverlay",
        "metadata": {"name": "o"},
        "spec": spec,
    }
    closed = plan(pool(), pod("solo"), overlay)
    assert (closed.json["hourlyCost"], "NodeOverlay=true" in closed.err) == (0.1, True)
    assert (
        plan(pool(), pod("solo"), overlay, flags=["--feature-gates=NodeOverlay=true"]).json["hourlyCost"]
        == 0.01
    )


def test_pods_fill_a_static_pools_nodes_and_a_minimum_is_topped_up(plan):
    manifests = (
        pool("fixed", replicas=2),
        pool(annotations={"moksu.sh/min-nodes": "2"}),
        deployment("web", 5),
    )
    nodes = plan(*manifests, flags=["--feature-gates=StaticCapacity=true"]).json["nodes"]
    assert [(node["nodePool"], sum(node["pods"].values())) for node in nodes] == [
        ("fixed", 2),
        ("fixed", 2),
        ("default", 1),
        ("default", 0),
    ]


def test_a_buffer_gets_room_of_its_own(plan):
    spec = {"scalableRef": {"apiGroup": "apps", "kind": "Deployment", "name": "web"}, "percentage": 100}
    buffer = {
        "apiVersion": "autoscaling.x-k8s.io/v1beta1",
        "kind": "CapacityBuffer",
        "metadata": {"name": "spare"},
    }
    result = plan(
        pool(), deployment("web", 1), buffer | {"spec": spec}, flags=["--feature-gates=CapacityBuffer=true"]
    )
    assert result.json["nodes"][0]["pods"] == {"default/web": 1, "default/buffer:spare": 1}


def test_the_table_says_that_bundled_prices_are_estimates(command):
    result = command(
        "plan", "-f", EXAMPLES / "pool.yaml", "-f", EXAMPLES / "workloads.yaml", "--region", "eu-west-1"
    )
    assert (result.status, result.err) == (0, "")
    for words in ("eu-west-1a", "for 13 pods", "a month", "Utilisation", "Prices are estimates"):
        assert words in result.out


def test_names_are_text_in_the_table_and_not_markup(command):
    assert "default/[/bold]" in command("plan", "-f", "-", stdin=[pool(), pod("[/bold]")]).out


@pytest.mark.parametrize(
    ("arguments", "stdin", "words"),
    [
        (["plan", "-f", "absent.yaml"], [], "cannot read absent.yaml"),
        (["plan", "-f", "-"], [], "no objects in standard input"),
        (
            ["plan", "-f", "-"],
            [deployment("web", 1, cpu="x")],
            "<stdin>:21: Deployment/default/web: spec.template",
        ),
        (["plan", "-f", "-"], [deployment("web", 10**9)], "spec.replicas: takes the inputs past the limit"),
        (["plan", "-f", "-", "--region", "mars-1"], [pool()], "no region 'mars-1'"),
        (["plan", "-f", "-", "--catalog", "absent.json"], [pool()], "cannot read absent.json"),
        (["plan"], [], "kubeconfig"),
        (["convert"], [], "give -f"),
        (["convert", "-f", "-"], [pool(), pool("bad", weight=0)], "NodePool/bad: spec.weight"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_no_result(command, arguments, stdin, words):
    result = command(*arguments, stdin=stdin)
    assert (result.status, result.out) == (2, "")
    assert words in result.err


def test_an_old_manifest_and_its_conversion_give_the_same_plan(command):
    def nodes(*arguments, stdin=()):
        result = command("plan", *arguments, "-f", EXAMPLES / "workloads.yaml", "-o", "json", stdin=stdin)
        return json.loads(result.out)["nodes"]

    converted = list(yaml.safe_load_all(command("convert", "-f", EXAMPLES / "provisioner.yaml").out))
    assert [each["apiVersion"] for each in converted] == ["karpenter.sh/v1", "karpenter.k8s.aws/v1"]
    assert nodes("-f", "-", stdin=converted) == nodes("-f", EXAMPLES / "provisioner.yaml") != []


def test_kubectl_takes_the_printed_crds(command, control_plane):
    printed = command("crds", "--provider=aws").out
    assert (
        control_plane.kubectl("apply", "--dry-run=server", "-f", "-", stdin=printed).count("(server dry run)")
        == 5
    )


def test_a_cluster_and_its_dump_give_the_same_plan_and_nothing_is_launched(cluster, plan):
    cluster.apply(pool(), node_class(), deployment("web", 3, memory="4Gi"))
    wait_until(lambda: sum(bool(condition(each, "PodScheduled")) for each in cluster.list("Pod")) == 3)
    live = plan(flags=["--kubeconfig", cluster.kubeconfig])
    dumped = plan(yaml.safe_load(cluster.kubectl("get", "all,nodepools,ec2nodeclasses", "-A", "-o", "yaml")))
    assert sum(node["pods"]["default/web"] for node in live.json["nodes"]) == 3
    assert live.json["nodes"] == dumped.json["nodes"]
    assert (live.err, dumped.err, cluster.list("NodeClaim")) == ("", "", [])
