"""`moksu check` and `convert` on folders as people keep them."""

import json
from pathlib import Path

import pytest
import yaml

from moksu.api.labels import ZONE
from moksu.cli.main import run
from moksu.manifests.writer import to_yaml
from tests.advice.check_helpers import app, container, flat, guarded, manifest, pool, service, verdicts
from tests.builders import pdb, pod
from tests.cli.test_check import check  # noqa: F401 - a fixture

TEMPLATE = "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ .Release.Name }}\n"
HEREDOC = """
resource "kubectl_manifest" "pool" {
  yaml_body = <<-YAML
    apiVersion: karpenter.sh/v1beta1
    kind: NodePool
    metadata: {name: ${var.names["pool"]}}
    spec:
      template:
        spec:
          nodeClassRef: {name: default}
          requirements:
            - {key: karpenter.sh/capacity-type, operator: In, values: %s}
      disruption:
        budgets: [{nodes: "0"}]
  YAML
}
"""
IN_HCL = """
resource "kubernetes_manifest" "budget" {
  manifest = {
    apiVersion = "policy/v1"
    "kind"     = "PodDisruptionBudget"
    metadata   = { name = "web", labels = { team = var.team } }
    spec = {
      # None may go.
      maxUnavailable = 0
      selector       = { matchLabels = { app = "web" } }
    }
  }
}
resource "helm_release" "proxy" {
  values = [<<-YAML
    replicas: 1
  YAML
  ]
}
"""


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content if isinstance(content, str) else to_yaml(flat(content)))


@pytest.fixture
def report(check):  # noqa: F811
    def run_check(*arguments):
        result = check("-f", "k8s", "-o", "json", *arguments)
        vars(result).update(json.loads(result.out))
        result.found = sorted((finding["rule"], finding["file"] or "") for finding in result.findings)
        result.reasons = sorted((skipped["reason"], skipped["file"]) for skipped in result.skipped)
        return result

    return run_check


def test_bad_files_and_objects_hide_nothing_else(report):
    bad_probe = app("probed", main={"livenessProbe": {"periodSeconds": "soon"}})
    write(
        {
            "k8s/a.yaml": [pool(weight=0), bad_probe, app()],
            "k8s/b.yaml": TEMPLATE,
            "k8s/c.tf": "apiVersion = =",
        }
    )
    result = report()
    assert (result.status, result.found) == (2, [("no-pdb", "k8s/a.yaml")])
    assert sorted(error.split(":")[0] for error in result.errors) == ["k8s/a.yaml"] * 2 + [
        "k8s/b.yaml",
        "k8s/c.tf",
    ]
    assert all(error in result.err for error in result.errors)


@pytest.mark.parametrize(
    "pattern", ["old", "old/", "k8s/apps/old", "./k8s/apps/old/b.yaml", "b.*", "**/old/*.yaml"]
)
def test_excluded_files_are_not_read(report, pattern):
    write({"k8s/apps/older.yaml": [app()], "k8s/apps/old/b.yaml": TEMPLATE})
    result = report("--exclude", pattern, "--exclude", "nothing")
    assert (result.status, result.reasons) == (0, [("excluded", "k8s/apps/old/b.yaml")])
    assert result.read["files"] == ["k8s/apps/older.yaml"]
    assert "--exclude nothing matches no file" in result.err


def test_what_cannot_be_checked_is_named(report, check):  # noqa: F811
    patch = manifest("apps/v1", "Deployment", "web", spec={"replicas": 1})
    release = manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "proxy", spec={})
    spark = manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", "pi", spec={"image": "spark"})
    driver = manifest("v1", "Pod", "driver", spec={"containers": [{"name": "spark-kubernetes-driver"}]})
    write(
        {
            "k8s/base/web.yaml": guarded(),
            "k8s/chart/Chart.yaml": "apiVersion: v2\nname: chart\n",
            "k8s/chart/templates/service.yaml": TEMPLATE,
            "k8s/other.yaml": [release, spark, driver],
            "k8s/prod/kustomization.yaml": "patches: [{path: one.yaml}]\n",
            "k8s/prod/one.yaml": [patch],
            "k8s/tsconfig.json": "{ // not JSON\n",
        }
    )
    result = report()
    assert (result.status, result.found) == (0, [])
    assert [pair for pair in result.reasons if pair[0] != "not-kubernetes"] == [
        ("chart-template", "k8s/chart/templates/service.yaml"),
        ("kustomize-patch", "k8s/prod/one.yaml"),
        ("release", "k8s/other.yaml"),
        *[("unknown-workload", "k8s/other.yaml")] * 2,
    ]
    table = check("-f", "k8s")
    assert table.out == "No findings in what could be read.\n"
    assert "1 HelmRelease" in table.err
    assert check("-f", "k8s/chart").status == 2


def test_each_environment_is_checked_with_its_own_objects(report):
    write(
        {
            "k8s/base/api.yaml": [app("api")],
            "k8s/dev/web/app.yaml": [app(replicas=2)],
            "k8s/prod/budgets/web.yaml": [pdb("web", minAvailable=4)],
            "k8s/prod/web/app.yaml": [app(replicas=5)],
            "k8s/staging/budgets/web.yaml": [pdb("web", minAvailable=3)],
            "k8s/staging/web/app.yaml": [app(replicas=3)],
        }
    )
    assert report().found == [
        ("no-pdb", "k8s/base/api.yaml"),
        ("no-pdb", "k8s/dev/web/app.yaml"),
        ("pdb-blocks-eviction", "k8s/staging/budgets/web.yaml"),
    ]


def test_a_later_path_replaces_an_earlier_one(report):
    write({"k8s/app.yaml": [app(), pdb("web", minAvailable=3)], "change.yaml": [app(replicas=4)]})
    result = report("-f", "change.yaml")
    assert (result.found, result.reasons) == ([], [("replaced", "k8s/app.yaml")])


def test_a_baseline_hides_old_findings_until_they_grow_graver(report):
    write({"k8s/a.yaml": [app(replicas=1), app("api"), pdb("api", minAvailable=3)]})
    assert report("--write-baseline", "baseline.json").status == 0
    Path("k8s/a.yaml").rename("k8s/b.yaml")
    same = report("--baseline", "baseline.json")
    assert (same.status, same.found) == (0, [])
    write({"k8s/b.yaml": [app(replicas=2), app("api"), pdb("api", minAvailable=3), app("new")]})
    assert report("--baseline", "baseline.json").found == [("no-pdb", "k8s/b.yaml")] * 2


def test_a_baseline_is_not_written_over_another_file_or_from_a_broken_run(check):  # noqa: F811
    write({"k8s/a.yaml": [app()]})
    assert check("-f", "k8s", "--write-baseline", "k8s/a.yaml").status == 2
    assert Path("k8s/a.yaml").read_text() == to_yaml([app()])
    write({"k8s/b.yaml": TEMPLATE})
    assert check("-f", "k8s", "--write-baseline", "new.json").status == 2
    assert not Path("new.json").exists()
    assert "cannot read new.json" in check("-f", "k8s", "--baseline", "new.json").err


def test_findings_in_terraform_point_at_their_lines(report):
    write({"k8s/app.yaml": [app()], "k8s/main.tf": HEREDOC % "[on-demand]" + IN_HCL})
    result, lines = report(), Path("k8s/main.tf").read_text().splitlines()
    at = {finding["rule"]: lines[finding["line"] - 1].strip() for finding in result.findings}
    assert at["pdb-blocks-eviction"] == "maxUnavailable = 0"
    assert at["budget-never-allows"] == 'budgets: [{nodes: "0"}]'
    assert (result.errors, result.reasons) == ([], [("release", "k8s/main.tf")])
    assert "not expanded" not in result.err


def test_what_only_terraform_can_tell_is_skipped_and_is_no_error(report):
    template = to_yaml([app()]).replace("replicas: 3", "replicas: ${replicas}")
    write(
        {
            "k8s/main.tf": HEREDOC % "${jsonencode(var.kinds)}"
            + 'x = templatefile("${path.module}/t/${f}", {})',
            "k8s/t/loop.yaml": "apiVersion: v1\n%{ if a }\nkind: Pod\n%{ endif }\n",
            "k8s/t/web.tftpl": template,
        }
    )
    result = report()
    assert result.status == 0
    assert result.reasons == [
        ("needs-values", f"k8s/{name}") for name in ("main.tf", "t/loop.yaml", "t/web.tftpl")
    ]


def test_convert_keeps_expressions_and_prints_nothing_after_a_mistake(report, capsys):
    write({"k8s/main.tf": HEREDOC % "${jsonencode(var.kinds)}"})
    assert run(["convert", "-f", "k8s"]) == 0
    converted = yaml.safe_load(capsys.readouterr().out)
    assert (converted["apiVersion"], converted["metadata"]["name"]) == (
        "karpenter.sh/v1",
        '${var.names["pool"]}',
    )
    assert converted["spec"]["template"]["spec"]["requirements"][0]["values"] == "${jsonencode(var.kinds)}"
    write({"k8s/a.yaml": TEMPLATE, "k8s/b.yaml": TEMPLATE})
    assert run(["convert", "-f", "k8s"]) == 2
    out, err = capsys.readouterr()
    assert (out, "a.yaml:4" in err, "b.yaml:4" in err) == ("", True, True)
    assert run(["convert", "-f", "k8s", "--exclude", "*.yaml"]) == 0


def test_a_workload_for_a_node_group_or_an_unread_pool_is_no_error(report):
    write({"k8s/app.yaml": [pool(), guarded(nodeSelector={"team": "ml"})]})
    assert report().status == 1
    write({"k8s/chart/Chart.yaml": "", "k8s/chart/templates/pool.yaml": "kind: NodePool\nx: {{ .x }}"})
    assert [finding["severity"] for finding in report().findings] == ["warning"]
    write({"k8s/eks.tf": 'eks_managed_node_groups = { ml = { labels = { team = "ml" } } }'})
    assert report().found == []


@pytest.mark.parametrize(
    ("replicas", "main"),
    [(1, {}), (3, {"image": "docker.io/library/postgres:17"}), (3, {"ports": [{"containerPort": 6379}]})],
)
def test_a_hook_is_not_asked_of_a_single_replica_or_a_database(replicas, main):
    found = verdicts(guarded("web", replicas, main={"lifecycle": None, **main}), service())
    assert found == (["warning single-replica"] if replicas == 1 else [])


def test_a_claim_template_replaces_a_local_volume_of_its_name():
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/var/lib/data"}]}
    workload, budget = guarded(kind="StatefulSet", main=mounts, volumes=[{"name": "data", "emptyDir": {}}])
    assert verdicts(workload, budget) == ["warning local-storage"]
    workload["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    assert verdicts(workload, budget) == []


def test_a_dump_shows_the_services_that_one_failure_would_take_down(report):
    def node(name, zone):
        return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {ZONE: zone}}}

    def running(name, *nodes, kind="StatefulSet"):
        spec = {"owner": (kind, name), "labels": {"app": name}, "containers": [container()]}
        pods = [pod(f"{name}-{index}", nodeName=node, **spec) for index, node in enumerate(nodes)]
        for running_pod in pods:
            running_pod["metadata"]["resourceVersion"] = "1"
        return pods + (guarded(name, len(nodes), kind=kind) if kind == "StatefulSet" else [])

    nodes = [node("a1", "a"), node("a2", "a"), node("b1", "b")]
    services = [running("stacked", "a1", "a1"), running("zonal", "a1", "a2"), running("spread", "a1", "b1")]
    write({"k8s/dump.yaml": [nodes, *services, running("db", "b1", "b1", kind="Cluster")]})
    assert [(finding["rule"], finding["object"]) for finding in report().findings] == [
        ("replicas-on-one-node", "Cluster/default/db"),
        ("replicas-on-one-node", "StatefulSet/default/stacked"),
        ("replicas-in-one-zone", "StatefulSet/default/zonal"),
    ]
