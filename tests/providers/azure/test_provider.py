import asyncio
from types import SimpleNamespace

import pytest

from moksu.api import labels as keys
from moksu.api.errors import InputError
from moksu.api.resources import NODE_CLAIMS, NODES
from moksu.api.settings import parse_settings
from moksu.providers.azure import AKS, PROVIDER, gateway, machines, names
from moksu.providers.base import CloudError, InsufficientCapacity, NodeClassNotReady
from tests import builders
from tests.builders import requirement
from tests.e2e.harness import eventually
from tests.providers.azure.bed import NODE_GROUP, SUBSCRIPTION, quota_error
from tests.providers.azure.rig import FLAGS, size_of
from tests.providers.contract import ProviderContract

ON_DEMAND = requirement(keys.CAPACITY_TYPE, "In", keys.ON_DEMAND)
MIB = 2**20
HOUR = 3600


def sizes(*names):
    return requirement(keys.INSTANCE_TYPE, "In", *(f"Standard_{name}" for name in names))


class TestContract(ProviderContract):
    pass


async def test_sizes_have_the_zones_labels_and_linux_prices_that_azure_lists(rig):
    everywhere = ["1", "2", "3"]
    zonal = {"D2s_v5": everywhere, "D4s_v5": everywhere, "D8s_v5": ["1", "2"]}
    zonal |= {"E4s_v5": everywhere, "D4pls_v6": everywhere}
    assert rig.available(keys.SPOT) == zonal
    assert rig.available(keys.ON_DEMAND) == zonal | {"NC4as_T4_v3": ["0"]}
    assert {offering.price for offering in rig.types["Standard_D2s_v5"].offerings} == {0.10, 0.02}
    gpu = rig.types["Standard_NC4as_T4_v3"]
    assert gpu.allocatable["nvidia.com/gpu"] == 1
    assert gpu.labels.items() >= {
        ("karpenter.azure.com/sku-family", "N"),
        ("karpenter.azure.com/sku-series", "NCas_v3"),
        ("karpenter.azure.com/sku-version", "3"),
        ("karpenter.azure.com/sku-memory", "28672"),
        ("karpenter.azure.com/sku-gpu-name", "T4"),
        ("kubernetes.azure.com/cluster", NODE_GROUP),
        ("kubernetes.azure.com/ebpf-dataplane", "cilium"),
    }
    assert rig.types["Standard_D4pls_v6"].labels[keys.ARCH] == "arm64"


async def test_allocatable_follows_aks_and_the_class(idle_rig):
    idle_rig.bed.network = {"networkPlugin": "azure"}
    await idle_rig.start(vm_memory_overhead_percent="0")

    def room(name):
        allocatable = idle_rig.types[f"Standard_{name}"].allocatable
        return allocatable["cpu"], allocatable["memory"] // MIB, allocatable["pods"]

    # AKS's own example: 650 MB for 30 pods, and 100 for eviction.
    assert room("D2s_v5") == (1900, 8192 - 650 - 100, 30)
    await idle_rig.edit_class(maxPods=250, security={"encryptionAtHost": True})
    assert room("D2s_v5") == (1900, 8192 - 2048 - 100, 250)
    assert room("D8s_v5") == (7820, 32768 - 5050 - 100, 250)
    assert "Standard_E4s_v5" not in idle_rig.types


async def test_the_machine_carries_the_class_and_the_claim(idle_rig):
    subnet = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/v/subnets/nodes"
    spec = {
        "vnetSubnetID": subnet,
        "imageFamily": "AzureLinux",
        "osDiskSizeGB": 64,
        "tags": {"team/name": "a", "Karpenter.Azure.com/Cluster": "another"},
        "kubelet": {"containerLogMaxSize": "1Gi", "podPidsLimit": 4096, "imageGCHighThresholdPercent": 80},
        "security": {"trustedLaunch": {"vtpm": True}},
    }
    await idle_rig.start(spec)

    claim, machine = await idle_rig.launch(
        sizes("NC4as_T4_v3"),
        requirement("team", "In", "a"),
        requirement(names.MODE, "In", "system"),
        name="a-pool.with-a-very-long-name-indeed-x7k2p",
        taints=[{"key": "gpu", "value": "true", "effect": "NoSchedule"}],
    )

    [sent] = idle_rig.bed.created
    properties, kubernetes = sent["properties"], sent["properties"]["kubernetes"]
    assert (sent["zones"], properties["mode"], properties["network"]) == (
        [],
        "System",
        {"vnetSubnetID": subnet},
    )
    assert properties["hardware"]["gpuProfile"] == {"driver": "Install"}
    assert properties["operatingSystem"] == {"osType": "Linux", "osSKU": "AzureLinux", "osDiskSizeGB": 64}
    assert properties["security"]["enableVTPM"]
    assert properties["tags"].items() >= {("team_name", "a"), ("karpenter.azure.com_cluster", "demo")}
    assert "another" not in properties["tags"].values()
    assert kubernetes["nodeInitializationTaints"] == [
        "gpu=true:NoSchedule",
        "karpenter.sh/unregistered:NoExecute",
    ]
    assert kubernetes["nodeLabels"].items() >= {("team", "a"), (keys.NODE_POOL, "default")}
    assert kubernetes["kubeletConfig"].items() >= {("containerLogMaxSizeMB", 1024), ("podMaxPids", 4096)}
    assert (kubernetes["maxPods"], kubernetes["orchestratorVersion"]) == (250, "1.34.1")
    assert claim.provider_id == (
        f"azure:///subscriptions/{SUBSCRIPTION}/resourceGroups/{NODE_GROUP.lower()}"
        f"/providers/Microsoft.Compute/virtualMachines/aks-moksu-{machine['name']}-12345678-vm"
    )
    assert (claim.labels[keys.ZONE], claim.labels[names.OS_SKU]) == ("0", "AzureLinux")


async def test_claims_that_allow_any_zone_do_not_all_go_to_one(rig):
    await asyncio.gather(*(rig.launch(sizes("D2s_v5"), name=f"claim-{index}") for index in range(8)))

    assert len({machine["zones"][0] for machine in rig.bed.created}) > 1


async def test_on_demand_follows_when_there_is_no_spot_quota_until_the_block_ends(rig):
    rig.bed.failure = lambda machine: (
        "priority" in machine["properties"] and quota_error("LowPriorityCores", 0)
    )

    claim, _ = await rig.launch()

    assert [machine["properties"]["priority"] for machine in rig.bed.created] == ["Spot", "Regular"]
    assert claim.labels[keys.CAPACITY_TYPE] == keys.ON_DEMAND
    assert rig.available(keys.SPOT) == {}
    await eventually(lambda: rig.bed.states() == ["Succeeded"])
    rig.clock.skipped += HOUR
    await eventually(lambda: rig.available(keys.SPOT))


@pytest.mark.parametrize(
    ("failure", "left"),
    [
        (quota_error("standardDSv5Family Family Cores", 10), {"D2s_v5", "E4s_v5", "D4pls_v6", "NC4as_T4_v3"}),
        (quota_error("standardDSv5Family Cores", 0), {"E4s_v5", "D4pls_v6", "NC4as_T4_v3"}),
        (quota_error("Total Regional Cores", 10), {"D2s_v5"}),
    ],
)
async def test_a_quota_blocks_the_sizes_that_cannot_fit_it(rig, failure, left):
    rig.bed.failure = lambda machine: failure

    with pytest.raises(InsufficientCapacity, match="exceeding approved"):
        await rig.launch(ON_DEMAND, sizes("D4s_v5", "D8s_v5"))

    assert set(rig.available(keys.ON_DEMAND)) == left
    assert len(rig.bed.created) == 1


async def test_a_full_zone_and_a_size_that_aks_refuses_are_passed_over(rig):
    rig.bed.refusals = [
        ("PUT", "", 400, "BadRequest", "Size 'standard_d2s_v5' is not supported for subscription")
    ]
    rig.bed.failure = lambda machine: len(rig.bed.created) == 1 and ("ZonalAllocationFailed", "No capacity.")

    _, machine = await rig.launch(ON_DEMAND, sizes("D2s_v5", "D4s_v5"))

    assert size_of(machine) == "Standard_D4s_v5"
    assert "D2s_v5" not in rig.available(keys.SPOT)
    assert {"1", "2", "3"} - set(rig.available(keys.ON_DEMAND)["D4s_v5"]) == set(rig.bed.created[0]["zones"])


async def test_another_failure_is_reported_blocks_nothing_and_leaves_no_machine(rig):
    rig.bed.failure = lambda machine: ("SubnetIsFull", "The subnet has no free address.")
    before = rig.types

    with pytest.raises(CloudError, match="no free address") as raised:
        await rig.launch()

    assert (raised.value.reason, rig.types) == ("SubnetIsFull", before)
    await eventually(lambda: not rig.bed.machines)


async def test_a_crash_after_a_fallback_finds_the_second_machine(rig):
    await rig.sell_out("Standard_D2s_v5")
    claim = await rig.claim(ON_DEMAND, sizes("D2s_v5", "D4s_v5"))
    first = await rig.provider.launch(claim)
    await eventually(lambda: len(rig.bed.machines) == 1)
    await rig.restart()

    assert (await rig.provider.launch(claim)).provider_id == first.provider_id
    assert len(rig.bed.created) == 2


async def test_a_failure_after_the_launch_has_returned_ends_the_claim(rig, monkeypatch):
    monkeypatch.setattr(machines, "PATIENCE_SECONDS", 0)
    await rig.sell_out("Standard_D2s_v5")
    rig.bed.booting.clear()
    await rig.launch(ON_DEMAND, sizes("D2s_v5"))

    rig.bed.booting.set()

    await eventually(lambda: rig.cache.claims.get("claim").deleting)
    assert "D2s_v5" not in rig.available(keys.ON_DEMAND)


async def test_an_eviction_ends_its_claim_and_a_failed_update_does_not(rig):
    evicted, machine = await rig.launch(name="evicted")
    working, updated = await rig.launch(name="working")
    node = {"metadata": {"name": "working"}, "spec": {"providerID": working.provider_id}}
    rig.cache.nodes.observe(await rig.client.create(NODES, node))

    updated["properties"]["provisioningState"] = "Failed"
    machine["properties"]["status"]["vmState"] = "Deleted"

    await eventually(lambda: rig.cache.claims.get("evicted").deleting)
    await rig.refreshed()
    assert await rig.provider.get(evicted.provider_id) is None
    assert not rig.cache.claims.get("working").deleting
    await eventually(lambda: rig.provider.terminate(evicted))
    assert list(rig.bed.machines) == [updated["name"]]


async def test_drift_follows_the_class_but_not_its_tags_or_spelt_out_defaults(rig):
    claim, _ = await rig.launch()

    await rig.edit_class(tags={"team": "a"}, osDiskSizeGB=128, gpu={"mode": "Driver"})
    assert rig.provider.drift_reason(claim) is None
    await rig.edit_class(osDiskSizeGB=64)
    assert rig.provider.drift_reason(claim)[0] == "NodeClassDrift"


async def test_drift_follows_aks_a_new_image_and_a_finished_upgrade(rig):
    rig.bed.booted_image_version = "202510.29.0"
    claim, machine = await rig.launch()

    async def reason():
        await rig.refreshed()
        return (rig.provider.drift_reason(claim) or [None])[0]

    assert await reason() is None, "AKS would give the replacement the same old image"
    machine["properties"]["status"]["driftAction"] = "Recreate"
    assert await reason() == "ClusterConfigDrift"
    rig.bed.image_versions.append("202512.01.0")
    rig.clock.skipped += HOUR
    assert await reason() == "ImageDrift"
    rig.bed.kubernetes_version, rig.bed.cluster_state = "1.35.0", "Upgrading"
    assert await reason() == "ImageDrift"
    rig.bed.cluster_state = "Succeeded"
    assert await reason() == "K8sVersionDrift"


async def test_a_listing_is_whole_and_leaves_out_the_machines_of_others(rig):
    launched = await asyncio.gather(*(rig.launch(name=f"claim-{index}") for index in range(4)))
    del launched[0][1]["properties"]["tags"][names.CLUSTER_TAG]
    rig.bed.refusals = [("GET", "skip=2", 429, "TooManyRequests", "Slow down.")]

    listed = await rig.provider.list_instances()

    assert {instance.claim_name for instance in listed} == {"claim-1", "claim-2", "claim-3"}
    assert rig.bed.refusals == []
    rig.bed.refusals = [("GET", "skip=2", 400, "BadRequest", "No.")] * 100
    with pytest.raises(CloudError):
        await rig.provider.list_instances()


async def test_a_plain_vm_is_never_taken_for_gone(rig):
    await rig.claim()
    status = {
        "providerID": "azure:///subscriptions/s/providers/Microsoft.Compute/virtualMachines/aks-default-abcde"
    }
    claim = await rig.client.patch(NODE_CLAIMS, "claim", {"status": status}, "status")

    for call in (rig.provider.get(claim.provider_id), rig.provider.terminate(claim)):
        with pytest.raises(CloudError, match="not a machine of agent pool moksu"):
            await call


async def test_nothing_is_changed_without_the_lease(rig):
    claim, _ = await rig.launch()
    rig.may_write = False

    for call in (rig.launch(name="other"), rig.provider.terminate(claim)):
        with pytest.raises(CloudError, match="may not change Azure"):
            await call
    assert rig.bed.states() == ["Succeeded"]


async def test_an_unsupported_field_gets_a_condition(idle_rig):
    await idle_rig.start({"localDNS": {"mode": "Required"}, "fipsMode": "FIPS"})

    condition = idle_rig.node_class.condition("ValidationSucceeded")
    assert (condition.status, condition.message) == (
        "False",
        "moksu does not support spec.fipsMode, spec.localDNS",
    )
    with pytest.raises(NodeClassNotReady):
        await idle_rig.launch()


async def test_the_class_says_what_to_grant_or_add_until_it_is_there(idle_rig):
    rig, bed = idle_rig, idle_rig.bed
    bed.refusals = [("GET", "/skus", 403, "AuthorizationFailed", "The client may not.")] * 100
    bed.pool_mode = "User"
    await rig.start()

    def message():
        return rig.node_class.condition("ClusterReady").message

    assert message().startswith("grant moksu's identity Microsoft.Compute/skus/read")
    bed.refusals.clear()
    await eventually(lambda: "an agent pool named moksu with the mode Machines" in message())
    bed.pool_mode = "Machines"
    await eventually(lambda: rig.node_class.is_true("Ready"))


async def test_a_catalog_stands_in_for_the_price_list(idle_rig):
    await idle_rig.start(catalog=builders.catalog(builders.instance_type("Standard_D4s_v5", 4, "16Gi", 0.15)))

    [size] = idle_rig.types.values()
    assert {offering.price for offering in size.offerings} == {0.15}
    assert ("GET", "/api/retail/prices") not in idle_rig.bed.requests


async def test_a_class_outlives_its_claims(rig):
    claim = await rig.claim()
    await rig.client.delete(rig.node_class)
    await rig.refreshed()
    assert await rig.client.get(AKS.resource, "default")

    await rig.client.delete(claim)

    await eventually(lambda: rig.node_class is None)


def test_a_pod_without_workload_identity_is_told_what_to_add(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")

    with pytest.raises(InputError, match=r"AZURE_CLIENT_ID.*azure\.workload\.identity/use=true"):
        gateway.connect()


async def test_a_claim_of_azures_own_provider_is_taken_over_without_drift(rig):
    await rig.launch()
    unstamped = await rig.client.patch(
        NODE_CLAIMS, "claim", {"metadata": {"annotations": {names.CLASS_HASH: None}}}
    )
    assert rig.provider.drift_reason(unstamped) is None

    await rig.refreshed()
    await rig.edit_class(maxPods=40)

    assert rig.provider.drift_reason(rig.cache.claims.get("claim"))[0] == "NodeClassDrift"


@pytest.mark.parametrize(("mode", "status"), [("Machines", "ok"), ("User", "failed")])
async def test_doctor_looks_for_the_pool_of_machines(bed, mode, status):
    bed.pool_mode = mode
    [check] = PROVIDER.checks.values()

    found = [finding.status async for finding in check(SimpleNamespace(settings=parse_settings(FLAGS)))]

    assert found == [status]
