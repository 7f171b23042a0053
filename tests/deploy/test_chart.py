"""The chart as `helm template` renders it."""

import base64
import json
import tomllib
from itertools import product

import pytest
import yaml

from deploy.generate_chart import generated_files
from moksu.api.settings import parse_settings
from moksu.catalog.file import format_catalog, load_catalog
from moksu.installation.rights import Right, needed_rights
from moksu.providers.aws.catalog.bundled import bundled_catalog
from tests.deploy.helm import CHART, DEPLOY, NAMESPACE, HelmFailed, Rendered, helm, render, with_required

ALL_GATES = {"nodeOverlay": True, "capacityBuffer": True}


def granted(chart, account="moksu"):
    rights = set()
    for binding in [*chart.all("ClusterRoleBinding"), *chart.all("RoleBinding")]:
        if [each["name"] for each in binding["subjects"]] == [account]:
            role = chart.one(binding["roleRef"]["kind"], binding["roleRef"]["name"])
            namespace = [role["metadata"].get("namespace", "")]
            for rule in role["rules"]:
                names = rule.get("resourceNames", [""])
                rights |= {
                    Right(*each)
                    for each in product(rule["apiGroups"], rule["resources"], rule["verbs"], namespace, names)
                }
    return rights


def test_generated_files_follow_the_code():
    stale = [name for name, text in generated_files().items() if (CHART / name).read_text() != text]
    assert not stale, "run `make chart`"


def test_the_chart_has_the_version_of_the_package():
    version = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]["version"]
    assert render().container()["image"] == f"example.test/moksu:{version}"


def test_the_chart_passes_lint():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=with_required({}))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"bindPods": False, "surge": False},
        {"auto": True, "leaderElectionNamespace": "karpenter", "leaderElectionName": "other"},
        {"dryRun": True, "auto": True},
    ],
    ids=str,
)
def test_rbac_is_exactly_what_the_settings_need(settings):
    chart = render(settings={"featureGates": ALL_GATES, **settings})
    parsed = parse_settings({}, chart.variables())
    assert granted(chart) == set(needed_rights(parsed, parsed.core.leader_election_namespace))


def test_rights_over_pods_come_and_go_with_their_settings():
    on, off = render(), render(settings={"bindPods": False, "surge": False, "nudgePods": False})
    assert granted(on) - granted(off) == {Right("", "pods/binding", "create"), Right("", "pods", "patch")}


def test_the_dashboard_may_only_read_and_reads_no_secret():
    chart = render(ui={"enabled": True})
    rights = granted(chart, chart.pod("moksu-ui")["serviceAccountName"])
    assert {each.verb for each in rights} == {"get", "list", "watch"}
    private = {
        (right.resource, right.name) for right in rights if right.resource in ("secrets", "configmaps")
    }
    assert private == {("configmaps", "moksu-controller")}
    assert "--address=127.0.0.1" in chart.container("moksu-ui")["args"]


def test_two_locked_down_replicas_keep_apart_and_off_their_own_nodes():
    chart = render()
    deployment, pod = chart.one("Deployment")["spec"], chart.pod()
    [spread] = pod["topologySpreadConstraints"]
    [apart] = pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    [term] = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    assert deployment["replicas"] == 2
    assert spread["labelSelector"] == apart["labelSelector"] == deployment["selector"]
    assert chart.one("PodDisruptionBudget")["spec"]["selector"] == deployment["selector"]
    assert term["matchExpressions"] == [{"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"}]
    assert {each["key"] for each in pod["tolerations"]} == {"CriticalAddonsOnly", "karpenter.sh/controller"}
    security = chart.container()["securityContext"]
    assert (security["runAsNonRoot"], security["readOnlyRootFilesystem"]) == (True, True)


def test_karpenters_values_reach_the_controller_as_its_settings():
    settings = {
        "interruptionQueue": "events",
        "isolatedVPC": True,
        "reservedENIs": "1",
        "vmMemoryOverheadPercent": 0.05,
        "batchMaxDuration": "30s",
        "kubeClientQps": 1_000_000,
        "featureGates": {"spotToSpotConsolidation": True, "reservedCapacity": False},
    }
    chart = render(
        settings=settings, logLevel="debug", initContainers={}, podDisruptionBudget={"name": "karpenter"}
    )
    parsed = parse_settings({}, chart.variables())
    aws, core = parsed.aws, parsed.core
    assert (aws.cluster_name, aws.interruption_queue, aws.isolated_vpc) == ("demo", "events", True)
    assert (aws.reserved_enis, aws.vm_memory_overhead_percent) == (1, 0.05)
    assert (core.batch_max_duration, core.kube_client_qps, core.log_level) == (30, 1_000_000, "debug")
    assert (parsed.gates.spot_to_spot_consolidation, parsed.gates.reserved_capacity) == (True, False)
    assert not parsed.gates.unknown


def test_the_service_monitor_finds_the_metrics_port():
    assert not render().all("ServiceMonitor")
    chart = render(serviceMonitor={"enabled": True, "endpointConfig": {"interval": "15s"}})
    monitor, service = chart.one("ServiceMonitor")["spec"], chart.one("Service")
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    [endpoint] = monitor["endpoints"]
    assert (endpoint["port"], endpoint["interval"]) == (service["spec"]["ports"][0]["name"], "15s")


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"settings": {"clusterName": ""}}, "settings.clusterName"),
        ({"controller": {"image": {"repository": ""}}}, "controller.image.repository"),
        ({"controller": {"image": {"repository": "moksu:1.0"}}}, "/controller/image/repository"),
        ({"settings": {"clusterNmae": "x"}}, "clusterNmae"),
        ({"settings": {"batchMaxDuration": "10 seconds"}}, "/settings/batchMaxDuration"),
        ({"settings": {"preferencePolicy": "respect"}}, "/settings/preferencePolicy"),
        ({"settings": {"vmMemoryOverheadPercent": "7.5"}}, "/settings/vmMemoryOverheadPercent"),
        ({"settings": {"interruptionQueue": "https://queue.test/1/a"}}, "/settings/interruptionQueue"),
        ({"settings": {"featureGates": {"drift": True}}}, "drift"),
        ({"settings": {"disableLeaderElection": True}}, "settings.disableLeaderElection"),
        ({"controller": {"extraArgs": ["--dry-run"]}}, "controller.extraArgs"),
        ({"catalog": "catalog.json"}, "--set-file"),
        ({"replicas": -1}, "/replicas"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name"),
        ({"controller": {"env": [{"name": "MOKSU_AUTO", "value": "true"}]}}, "settings.auto"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_invalid_value_is_named(values, named):
    with pytest.raises(HelmFailed, match=named):
        render(**values)


def test_the_lease_is_beside_the_controller_unless_karpenter_keeps_it_elsewhere():
    assert render().variables()["LEADER_ELECTION_NAMESPACE"] == NAMESPACE
    moved = render(settings={"leaderElectionNamespace": "karpenter"})
    assert moved.one("Role")["metadata"]["namespace"] == "karpenter"


def test_without_a_live_cluster_no_crd_is_rendered_unless_asked_for():
    def crds(**values):
        return helm("template", CHART, values=with_required({"crds": values})).count(
            "kind: CustomResourceDefinition"
        )

    assert (crds(), crds(skipExisting=False)) == (0, 5)


def test_a_catalog_larger_than_a_config_map_reaches_the_controller_whole(tmp_path):
    source = tmp_path / "catalog.json"
    source.write_text(format_catalog(bundled_catalog()))
    arguments = ("template", "moksu", CHART, f"--set-file=catalog={source}")
    text = helm(*arguments, values=with_required({"controller": {"extraArgs": ["--hold-duration=1m"]}}))
    chart = Rendered(filter(None, yaml.load_all(text, yaml.CSafeLoader)))

    [volume], [mount] = chart.pod()["volumes"], chart.container()["volumeMounts"]
    for projected in volume["projected"]["sources"]:
        config_map = chart.one("ConfigMap", projected["configMap"]["name"])
        assert len(json.dumps(config_map)) < 256 * 1024
        for name, content in config_map["binaryData"].items():
            (tmp_path / name).write_bytes(base64.b64decode(content))

    assert source.stat().st_size > 2**20
    assert format_catalog(load_catalog(tmp_path)) == source.read_text()
    assert chart.container()["args"][2:] == [f"--catalog={mount['mountPath']}", "--hold-duration=1m"]
