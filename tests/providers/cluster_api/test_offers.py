"""What MachineDeployments offer, as `moksu plan` reads them from files, and what a start-up says."""

import json
import random

import pytest
import yaml

from moksu.api.errors import InputError
from moksu.api.settings import parse_settings
from moksu.catalog.file import save_catalog
from moksu.cli.main import run
from moksu.installation.rights import needed_rights
from moksu.kube.clock import SystemClock
from moksu.providers.cluster_api import PROVIDER
from moksu.providers.cluster_api.management import find_scope
from moksu.providers.cluster_api.objects import kinds_at
from moksu.simulation.apiserver.server import ApiServer
from tests import builders as make
from tests.deploy.helm import NAMESPACE as RELEASE_NAMESPACE
from tests.deploy.helm import render
from tests.deploy.test_chart import granted
from tests.providers.cluster_api import stand_in
from tests.providers.cluster_api.rig import client_of
from tests.providers.cluster_api.stand_in import CAPACITY, CLASS_REF, MAX_SIZE, machine_deployment

PRICE = "moksu.sh/hourly-price"
WEB = make.deployment("web", 1)


@pytest.fixture
def on_files(tmp_path, capsys):
    def run_on(*manifests, arguments=("plan", "-o", "json"), selector=None):
        path = tmp_path / "all.yaml"
        pool = make.pool(template={"nodeClassRef": CLASS_REF})
        path.write_text(yaml.safe_dump_all([stand_in.node_class(**selector or {}), pool, *manifests]))
        run([*arguments, "-f", str(path)])
        return capsys.readouterr()

    return run_on


def bought(output):
    return [
        (node["instanceType"], node["zone"], node["hourlyPrice"]) for node in json.loads(output.out)["nodes"]
    ]


def test_one_instance_type_in_several_zones_is_bought_within_each_maximum(on_files):
    own = {CAPACITY + "labels": "node.kubernetes.io/instance-type=m.large", MAX_SIZE: "2"}
    first = machine_deployment("first", 2, "8Gi", replicas=1, annotations=own | {PRICE: "0.1"})
    second = machine_deployment("second", 2, "8Gi", zone="b", annotations=own | {PRICE: "$0.2"})

    output = on_files(first, second, make.deployment("web", 4, cpu="1500m"))

    assert sorted(bought(output)) == [("m.large", "a", 0.1), ("m.large", "b", 0.2), ("m.large", "b", 0.2)]


def test_capacity_comes_from_the_template_and_annotations_outrank_it(on_files):
    status = {
        "capacity": {"cpu": "2", "memory": "8Gi", "nvidia.com/gpu": "1"},
        "nodeInfo": {"architecture": "arm64"},
    }
    metadata = {"name": "gpu", "namespace": stand_in.NAMESPACE}
    template = {
        "apiVersion": stand_in.TEMPLATES.api_version,
        "kind": "DevMachineTemplate",
        "metadata": metadata,
    }
    wanting = make.deployment(
        "ml", 1, cpu=6, extra={"nvidia.com/gpu": 1}, nodeSelector={"kubernetes.io/arch": "arm64"}
    )
    deployment = machine_deployment("gpu", annotations={CAPACITY + "cpu": "8", PRICE: "2"})

    assert bought(on_files(deployment, template | {"status": status}, wanting)) == [("gpu", "a", 2)]


def test_a_catalog_prices_a_machine_deployment_by_its_instance_type(on_files, tmp_path):
    save_catalog(make.catalog(), tmp_path / "catalog.json")
    arguments = ("plan", "-o", "json", "--catalog", str(tmp_path / "catalog.json"))

    assert bought(on_files(machine_deployment("m", 4, "16Gi"), WEB, arguments=arguments)) == [("m", "a", 0.2)]


def test_the_class_selects_among_those_that_opted_in(on_files):
    outsider, unselected, selected = (
        machine_deployment(name, cpu, "8Gi") for name, cpu in zip("abc", (2, 4, 8), strict=True)
    )
    outsider["metadata"]["labels"] = {"tier": "web"}
    selected["metadata"]["labels"]["tier"] = "web"

    output = on_files(outsider, unselected, selected, WEB, selector={"matchLabels": {"tier": "web"}})

    assert [name for name, _, _ in bought(output)] == ["c"]


@pytest.mark.parametrize(
    ("annotation", "value", "complaint"),
    [
        (CAPACITY + "memory", "500mb", "memory"),
        (CAPACITY + "cpu", "", "its cpu is unknown"),
        (CAPACITY + "taints", "team=ml", "is not key=value:Effect"),
        (CAPACITY + "labels", "a b=c", "is not a valid key=value"),
        (MAX_SIZE, "many", "is not a whole number"),
        (PRICE, "NaN", "is not a number"),
    ],
)
def test_a_bad_annotation_leaves_out_only_its_machine_deployment(on_files, annotation, value, complaint):
    bad = machine_deployment("bad", 2, "4Gi", annotations={annotation: value})

    output = on_files(bad, machine_deployment("good", 4, "16Gi"), WEB)

    assert [name for name, _, _ in bought(output)] == ["good"]
    assert "MachineDeployment fleet/bad is left out" in output.err
    assert complaint in output.err


async def test_a_start_finds_the_served_version_or_says_what_to_install():
    api = ApiServer(SystemClock(), random.Random(0))
    client, settings = client_of(api), parse_settings({})
    with pytest.raises(InputError, match="Install Cluster API there, or name the management cluster"):
        await find_scope(client, client, settings)

    older = kinds_at("v1beta1")
    api.serve(older.deployments)
    api.serve(older.machines)

    assert (
        await find_scope(client, client, settings)
    ).kinds.machines.api_version == "cluster.x-k8s.io/v1beta1"


@pytest.mark.parametrize(
    "settings",
    [
        {"clusterAPINamespace": "fleet"},
        {"clusterAPINamespace": "fleet", "dryRun": True},
        {"clusterAPIKubeconfig": "/k"},
    ],
    ids=str,
)
def test_the_chart_grants_exactly_what_is_needed(settings):
    gates = {"nodeOverlay": True, "capacityBuffer": True}
    chart = render(provider="cluster-api", settings={"featureGates": gates, **settings})

    assert granted(chart) == set(
        needed_rights(parse_settings({}, chart.variables()), RELEASE_NAMESPACE, PROVIDER)
    )


@pytest.mark.parametrize("arguments", [("plan",), ("explain", "deployment/web")], ids=lambda words: words[0])
def test_one_unknown_price_makes_all_relative_and_none_is_shown_in_dollars(on_files, arguments):
    priced = machine_deployment("priced", 2, "8Gi", annotations={PRICE: "0.1"})
    unpriced = machine_deployment("unpriced", 4, "16Gi")

    in_dollars, relative = (
        on_files(*offers, WEB, arguments=arguments).out for offers in ([priced], [priced, unpriced])
    )

    assert "$0.1000" in in_dollars
    assert "¤0.1000" in relative
    assert "are not money" in relative
    assert "$" not in relative


def test_the_printed_crds_include_the_class_unless_another_provider_is_named(capsys):
    for arguments, included in (([], True), (["--provider=cluster-api"], True), (["--provider=aws"], False)):
        run(["crds", *arguments])
        assert ("clusterapinodeclasses" in capsys.readouterr().out) == included


def test_a_full_machine_deployment_is_named_as_the_reason(on_files):
    one = machine_deployment("one", 2, "8Gi", annotations={MAX_SIZE: "1"})

    [waiting] = json.loads(on_files(one, make.deployment("web", 2, cpu="1500m")).out)["unschedulable"]

    assert "the node group fleet/one is at its maximum size" in waiting["reason"]


def test_check_does_not_ask_for_an_interruption_queue(on_files):
    output = on_files(machine_deployment("one", 2, "8Gi"), arguments=("check", "-o", "json"))

    assert [finding["rule"] for finding in json.loads(output.out)["findings"]] == ["pool-without-limits"]
