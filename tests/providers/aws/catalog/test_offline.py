"""What `plan` makes of a class, or of its absence, without calling AWS."""

import json
from dataclasses import replace

import pytest

from moksu.advice.snapshots import SnapshotBuilder
from moksu.api import labels as keys
from moksu.api.settings import Settings
from moksu.catalog.file import format_catalog, load_catalog
from moksu.planning.planner import plan_provisioning
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.aws.catalog.tenancy import TENANCY
from tests.builders import NOW, node_class, pod, pool, requirement, typed

NAMES = ("m5.large", "m6g.large")
CATALOG = replace(
    bundled_catalog(),
    instance_types=tuple(listed for listed in bundled_catalog().instance_types if listed.name in NAMES),
)


def plan(*manifests, catalog=CATALOG):
    warnings = []
    snapshot = SnapshotBuilder(catalog, Settings(), warnings.append).from_files(list(map(typed, manifests)))
    result = plan_provisioning(snapshot, NOW, Settings())
    assert result.verifier_failures == ()
    return result, "\n".join(warnings)


def affinity(*expressions):
    terms = {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


@pytest.mark.parametrize(
    "manifests",
    [
        (pool(requirements=[requirement(TENANCY, "In", "dedicated")]), pod("web")),
        (pool(requirements=[requirement(TENANCY, "NotIn", "default")]), pod("web"), node_class()),
        (pool(labels={TENANCY: "dedicated"}), pod("web"), node_class()),
        (pool(), pod("web", nodeSelector={TENANCY: "dedicated"}), node_class()),
        (pool(), pod("web", affinity=affinity(requirement(TENANCY, "NotIn", "default")))),
    ],
    ids=["pool", "pool by exclusion", "template label", "selector", "affinity"],
)
def test_dedicated_tenancy_is_bought_however_it_is_asked_for(manifests):
    (node,) = plan(*manifests)[0].new_nodes

    assert node.choice.labels[TENANCY] == "dedicated"
    assert not all(wanted.admits("default") for wanted in node.requirements if wanted.key == TENANCY)


def test_a_classs_status_decides_images_zones_and_readiness():
    image = {"id": "ami-1", "requirements": [requirement(keys.ARCH, "In", "amd64")]}
    status = {"amis": [image], "subnets": [{"id": "subnet-1", "zone": "us-east-1b", "zoneID": "use1-az9"}]}

    (node,) = plan(pool(), node_class() | {"status": status}, pod("web"))[0].new_nodes

    assert (node.choice.instance_type.name, node.choice.labels[keys.ZONE_ID]) == ("m5.large", "use1-az9")
    unready = {"conditions": [{"type": "Ready", "status": "False", "reason": "SubnetsNotFound"}]}
    assert (
        "is not ready"
        in plan(pool(), node_class() | {"status": unready}, pod("web"))[0].unschedulable[0].reason
    )


def test_a_missing_class_is_named_and_taken_to_suit_its_pool():
    windows = pool(requirements=[requirement(keys.OS, "In", "windows")])

    result, warnings = plan(windows, pod("web", nodeSelector={keys.OS: "windows"}))

    assert result.new_nodes[0].choice.labels[keys.WINDOWS_BUILD] == "10.0.20348"
    assert "EC2NodeClass default is missing" in warnings


def test_the_catalog_is_blamed_for_what_it_lacks(tmp_path):
    entry = {"name": "medium", "capacity": {"cpu": "4", "memory": "8Gi"}, "prices": {"on-demand": None}}
    (tmp_path / "null.json").write_text(
        json.dumps({"region": "lab", "zones": ["a"], "instanceTypes": [entry]})
    )

    result, _ = plan(pool(), pod("web"), catalog=load_catalog(tmp_path / "null.json"))

    assert "has a price" in result.unschedulable[0].reason
    assert (
        "the catalog lacks q1.large"
        in plan(pool(requirements=[requirement(keys.INSTANCE_TYPE, "In", "q1.large")]))[1]
    )


def test_a_catalog_file_keeps_its_figures_of_performance_and_interruption(tmp_path):
    zonal = {"zone": "b", "capacityType": "spot", "price": 0.1, "interruptionRate": 0.25}
    entry = {
        "name": "m",
        "prices": {"spot": 0.1},
        "cpuPerformance": 1.5,
        "interruptionRate": 0.05,
        "offerings": [zonal],
    }
    path = tmp_path / "catalog.json"
    path.write_text(json.dumps({"region": "lab", "zones": ["a", "b"], "instanceTypes": [entry]}))

    path.write_text(format_catalog(load_catalog(path)))

    (listed,) = load_catalog(path).instance_types
    assert (listed.cpu_performance, [offering.interruption_rate for offering in listed.offerings]) == (
        1.5,
        [0.05, 0.25],
    )
