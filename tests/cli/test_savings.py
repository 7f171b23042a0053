"""`moksu savings` on dumps. The builders' types cost $0.05 a CPU, so each bill can be worked out by hand."""

import json
import subprocess
from pathlib import Path

import pytest

from moksu.api import labels as keys
from moksu.catalog.file import save_catalog
from tests.builders import (
    ZONES,
    L,
    M,
    S,
    catalog,
    daemon_set,
    deployment,
    instance_type,
    pdb,
    pool,
    requirement,
)
from tests.dumps import node, running
from tests.e2e.harness import MOKSU

ON_DEMAND = requirement(keys.CAPACITY_TYPE, "In", "on-demand")


@pytest.fixture
def savings(command, tmp_path):
    def run(*manifests, types=(S, M, L), flags=("-o", "json")):
        save_catalog(catalog(*types), tmp_path / "catalog.json")
        result = command(
            "savings", "-f", "-", "--catalog", tmp_path / "catalog.json", *flags, stdin=manifests
        )
        assert result.status == 0, result.err
        return json.loads(result.out)["clusters"][0] if "json" in flags else result

    return run


def test_a_takeover_under_a_zero_budget_keeps_every_kind_of_pod_and_the_system_group(savings):
    sidecar_injected = running(
        "web", "a", "1500m", owner=("ReplicaSet", "web-1"), labels={"pod-template-hash": "1"}
    )
    found = savings(
        pool(disruption={"budgets": [{"nodes": "0"}]}),
        *node("a"),
        *node("b", claim=False),
        *node("empty"),
        *node("system", S, pool=None, labels={"eks.amazonaws.com/nodegroup": "system"}),
        running("coredns", "system", "2"),
        deployment("web", 1, "100m"),
        sidecar_injected,
        daemon_set("logs", "100m", nodeSelector={keys.NODE_POOL: "default"}),
        running("db", "a", owner=("Cluster", "db")),
        running("queue", "b", owner=("StatefulSet", "queue"), name="queue-0"),
        running("report", "b", owner=("Job", "report"), restartPolicy="Never"),
        running("ghost", "gone"),
        pdb("db", maxUnavailable=1),
    )
    assert (found["currentHourlyCost"], found["settledHourlyCost"]) == (1.3, 0.3)
    assert (found["settled"], found["pods"], found["settledPendingPods"]) == (True, 6, 0)
    assert found["podsRestarted"] >= 4
    assert sum(part["hourlySaving"] for part in found["causes"]) == pytest.approx(1.0)
    assert {part["cause"]: part["hourlySaving"] for part in found["causes"]}["Empty"] >= 0.4
    assert [(bill["name"], bill["settledHourlyCost"]) for bill in found["pools"]] == [
        ("default", 0.2),
        ("system", 0.1),
    ]
    assert set(found["minutesDown"]) == {"default/web", "default/db", "default/queue"}
    assert "budget of 0" in found["assumptions"][0]
    assert "pods on gone are left out" in found["assumptions"][1]


def test_cluster_autoscalers_groups_become_pools_of_the_same_types(savings):
    group = {"eks.amazonaws.com/nodegroup": "general"}
    nodes = [manifest for name in "abc" for manifest in node(name, M, pool=None, labels=group)]
    found = savings(*nodes, *(running(f"app-{name}", name) for name in "abc"))
    assert (found["currentHourlyCost"], found["settledHourlyCost"]) == (0.6, 0.2)
    assert [(bill["name"], bill["settledNodes"]) for bill in found["pools"]] == [("general", 1)]
    assert "NodeGroup" in [part["cause"] for part in found["causes"]]


def test_it_waits_for_a_window_that_opens_days_later(savings):
    weekly = {"moksu.sh/disruption-windows": "0 22 * * sun for 2h"}
    found = savings(pool(annotations=weekly), *node("a"), running("web", "a"))
    assert found["settledHourlyCost"] == 0.1
    assert 3 * 86_400 < found["secondsToSettle"] < 4 * 86_400


def test_blockers_and_options_are_priced_by_what_each_would_save(savings):
    elsewhere, apart = ({keys.ZONE: zone} for zone in ZONES[1:3])
    arm = instance_type("g", 2, "8Gi", 0.07, labels={keys.ARCH: "arm64"})
    found = savings(
        pool(requirements=[ON_DEMAND, requirement(keys.ARCH, "In", "amd64")]),
        *node("guarded"),
        *node("full", S, labels=apart),
        *node("free", S, labels=elsewhere),
        deployment("solo", 1),
        running("solo", "guarded", "2", owner=("ReplicaSet", "solo-1"), labels={"pod-template-hash": "1"}),
        pdb("solo", minAvailable=1),
        running("cache", "full", "2", nodeSelector=apart, annotations={keys.DO_NOT_DISRUPT: "true"}),
        running("web", "free", "2", nodeSelector=elsewhere),
        types=(instance_type("s", 2, "8Gi", 0.10, spot=0.04), L, arm),
    )
    assert (found["settledHourlyCost"], found["podsRestarted"]) == (found["currentHourlyCost"], 0)
    costs = [(blocker["subject"], blocker["hourlyCost"]) for blocker in found["blockers"]]
    assert costs == [("default/solo", 0.3), ("default/cache", 0)]
    ranked = [(option["name"], option["hourlySaving"]) for option in found["options"]]
    assert ranked == [("surge", 0.3), ("pdbs", 0.3), ("spot", 0.06), ("graviton", 0.03)]


def test_the_table_and_the_page_say_the_same_and_keep_users_text_as_text(savings, tmp_path):
    metrics = {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {"name": "web-a", "namespace": "default"},
        "containers": [{"name": "main", "usage": {"cpu": "250000000n", "memory": "64Mi"}}],
    }
    odd = node("odd", S, pool=None, labels={"eks.amazonaws.com/nodegroup": "<b>[red]x"})
    flags = ("--html", tmp_path / "page.html")
    text = savings(
        pool(),
        *node("a"),
        *odd,
        running("web", "a", "1", nodeSelector={keys.NODE_POOL: "default"}),
        metrics,
        flags=flags,
    ).out
    page = (tmp_path / "page.html").read_text()
    for sentence in (
        "would save $219 a month, 60% of the bill",
        "4.0 times the CPU and 2.0 times the memory",
    ):
        assert sentence in text
        assert sentence in page
    assert ("<b>[red]x" in text, "<b>" in page, "&lt;b&gt;[red]x" in page) == (True, False, True)


def test_a_dump_without_nodes_or_prices_is_refused(command):
    result = command("savings", "-f", "-", stdin=[pool(), deployment("web", 1)])
    assert (result.status, "has no Nodes" in result.err) == (2, True)
    result = command("savings", "-f", "-", stdin=[pool(), *node("a")])
    assert (result.status, "a price for none of the nodes" in result.err) == (2, True)


def test_the_example_of_cluster_autoscaler_loses_no_pod_and_would_gain_from_wider_pools(command):
    example = Path(__file__).parents[2] / "examples" / "cluster-autoscaler.yaml"
    (found,) = json.loads(command("savings", "-f", example, "-o", "json").out)["clusters"]
    assert (found["settled"], found["settledPendingPods"], found["podsRestarted"] >= 3) == (True, 0, True)
    assert {option["name"] for option in found["options"] if option["hourlySaving"] > 0} == {
        "wider-pool",
        "graviton",
        "spot",
    }


def test_the_page_is_written_although_the_table_is_not_read(tmp_path):
    example, page = Path(__file__).parents[2] / "examples/cluster-autoscaler.yaml", tmp_path / "page.html"
    with subprocess.Popen(
        [MOKSU, "savings", "-f", example, "--html", page], stdout=subprocess.PIPE
    ) as process:
        process.stdout.close()
    assert "general" in page.read_text()
