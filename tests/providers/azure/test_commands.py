"""The commands on AKS pools, and the controllers between the real control plane and the bed."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
import yaml

from moksu.api import labels as keys
from moksu.api.settings import parse_settings
from moksu.controllers.manager import build_context, run_controllers
from moksu.kube.clock import SystemClock
from moksu.kube.http import connect
from moksu.providers.azure import AKS, PROVIDER, names
from moksu.providers.azure.settings import AzureSettings
from moksu.sandbox.admin import RequestFailed
from tests import builders as make
from tests.cli.conftest import command  # noqa: F401
from tests.deploy import helm
from tests.e2e.harness import eventually
from tests.providers.azure.bed import NODE_GROUP, REGION, SUBSCRIPTION
from tests.providers.azure.rig import CLASS_REF, FLAGS, node_class, size_of

EXAMPLES = Path(__file__).parents[3] / "examples"
POOL = make.pool(
    requirements=[
        make.requirement("karpenter.azure.com/sku-family", "In", "D"),
        make.requirement(keys.CAPACITY_TYPE, "In", keys.ON_DEMAND),
    ],
    template={"nodeClassRef": CLASS_REF},
)


@pytest.fixture
async def with_catalog(bed, command, tmp_path, monkeypatch):  # noqa: F811
    """Runs a command on manifests, with the catalog that `catalog refresh` saves."""
    monkeypatch.setenv("AZURE_SUBSCRIPTION_ID", SUBSCRIPTION)
    path = tmp_path / "catalog.json"
    refresh = ("catalog", "refresh", "--provider", "azure", "--region", REGION, "--file", path)
    saved = await asyncio.to_thread(command, *refresh)
    assert (saved.status, saved.err) == (0, "")
    return lambda *arguments, stdin: command(*arguments, "-f", "-", "--catalog", path, stdin=stdin)


def test_plan_follows_the_class_and_the_zone_of_a_disk(with_catalog):
    in_zone = {"matchExpressions": [make.requirement(names.DISK_ZONE, "In", f"{REGION}-2")]}
    disk = {"csi": {"driver": names.DISK_DRIVER, "volumeHandle": "disk"}}
    disk["nodeAffinity"] = {"required": {"nodeSelectorTerms": [in_zone]}}
    volumes = [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "data"}, "spec": spec}
        for kind, spec in (("PersistentVolume", disk), ("PersistentVolumeClaim", {"volumeName": "data"}))
    ]
    mounted = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]

    def planned(**spec):
        manifests = [node_class(**spec), POOL, *volumes, make.pod("db", memory="6Gi", volumes=mounted)]
        [node] = json.loads(with_catalog("plan", "-o", "json", stdin=manifests).out)["nodes"]
        return node["instanceType"], node["zone"], node["hourlyPrice"]

    assert planned() == ("Standard_D4s_v5", f"{REGION}-2", 0.2)
    assert planned(maxPods=30) == ("Standard_D2s_v5", f"{REGION}-2", 0.1)


def test_plan_names_a_bad_field_an_unsupported_one_and_a_missing_catalog(with_catalog, command):  # noqa: F811
    def plan(**spec):
        return with_catalog("plan", stdin=[node_class(**spec), POOL, make.pod("web")])

    assert "spec.osDiskSizeGB: must be at least 30" in plan(osDiskSizeGB=1).err
    unsupported = plan(linuxOSConfig={"sysctls": {"vmSwappiness": 1}})
    assert (unsupported.status, "spec.linuxOSConfig: is not supported" in unsupported.err) == (1, True)
    assert "catalog refresh --provider azure" in command("plan", "-f", "-", stdin=[POOL, make.pod("web")]).err


def test_a_missing_extra_says_what_to_install(command, monkeypatch):  # noqa: F811
    monkeypatch.delitem(sys.modules, "moksu.providers.azure.gateway")
    monkeypatch.delattr("moksu.providers.azure.gateway")
    monkeypatch.setitem(sys.modules, "azure.identity.aio", None)

    result = command("catalog", "refresh", "--provider", "azure", "--region", REGION)

    assert (result.status, "'.[azure]'" in result.err) == (2, True)


def test_the_example_values_give_the_controller_its_settings_identity_and_class():
    rendered = helm.render(**yaml.safe_load((EXAMPLES / "aks-values.yaml").read_text()))

    settings = parse_settings({}, rendered.variables())
    assert settings.of(AzureSettings).arm_resource_group == "my-group"
    assert "--provider=azure" in rendered.container()["args"]
    template = rendered.one("Deployment")["spec"]["template"]
    assert template["metadata"]["labels"]["azure.workload.identity/use"] == "true"
    groups = {
        group for role in rendered.all("ClusterRole") for rule in role["rules"] for group in rule["apiGroups"]
    }
    assert groups & {"karpenter.azure.com", "karpenter.k8s.aws"} == {"karpenter.azure.com"}


def test_check_finds_no_error_in_the_example(with_catalog):
    manifests = [*yaml.safe_load_all((EXAMPLES / "aks-pool.yaml").read_text()), make.deployment("web", 2)]

    result = with_catalog("check", "-o", "json", stdin=manifests)

    assert (result.status, bool(json.loads(result.out))) == (0, True), result.err


@pytest.fixture
async def aks(bed, cluster, kubelet):
    """The real control plane with the class's CRD, which the bed's machines join."""

    def join(machine):
        properties, (zone,) = machine["properties"], machine["zones"]
        vm = properties["resourceId"].replace(NODE_GROUP, NODE_GROUP.lower())
        taints = [text.split(":") for text in properties["kubernetes"]["nodeInitializationTaints"]]
        kubelet.add_node(
            vm.rpartition("/")[2],
            labels={**properties["kubernetes"]["nodeLabels"], keys.ZONE: f"{REGION}-{zone}"},
            taints=[{"key": key, "effect": effect} for key, effect in taints],
            provider_id=f"azure://{vm}",
        )

    bed.on_boot = join
    crd = cluster.apply(AKS.definition.manifest())["metadata"]["name"]
    cluster.kubectl("wait", "--for=condition=Established", f"crd/{crd}")
    assert cluster.list("AKSNodeClass") == []  # which also makes it a kind that the cluster clears afterwards
    return cluster


async def test_pods_get_a_machine_which_goes_with_its_pool(aks, bed):
    for tags in ({"a\\b": "c"}, {"a?": "c"}):
        with pytest.raises(RequestFailed, match="a tag key"):
            aks.apply(node_class(tags=tags))
    aks.apply(node_class(tags={"team": "a"}, localDNS={"mode": "Disabled"}), POOL, make.deployment("web", 3))
    transport = await connect(aks.kubeconfig)
    context = await build_context(transport, SystemClock(), parse_settings(FLAGS), PROVIDER)

    async with asyncio.TaskGroup() as tasks:
        controllers = tasks.create_task(run_controllers(context))
        await eventually(lambda: [pod.ready for pod in context.cache.pods.values()] == [True] * 3)
        [machine], [node] = bed.machines.values(), aks.list("Node")
        assert size_of(machine) == node["metadata"]["labels"][keys.INSTANCE_TYPE] == "Standard_D4s_v5"
        assert node["metadata"]["labels"]["karpenter.azure.com/aksnodeclass"] == "default"

        aks.delete("NodePool", "default")
        await eventually(lambda: not context.cache.claims.values())
        controllers.cancel()
    await transport.close()

    assert (bed.machines, aks.list("Node")) == ({}, [])
