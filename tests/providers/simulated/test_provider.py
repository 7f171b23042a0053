import asyncio
from pathlib import Path

import pytest
from prometheus_client import REGISTRY

from moksu.api import labels as keys
from moksu.api.errors import InputError
from moksu.api.resources import CONFIG_MAPS, EVENTS, NODE_CLASSES, NODES
from moksu.providers.aws.catalog.tenancy import TENANCY
from moksu.providers.base import CloudError, InsufficientCapacity
from moksu.providers.simulated.cloud import INTERRUPTION
from moksu.providers.simulated.faults import (
    Faults,
    Nodes,
    Offerings,
    Reservation,
    faults_manifest,
    parse_faults,
)
from moksu.providers.simulated.spot import pool_depth
from tests.builders import ZONES, pool, requirement
from tests.providers.contract import ProviderContract, claim_manifest, launched
from tests.providers.simulated.rig import on_virtual_time, running_rig

ON_DEMAND = requirement(keys.CAPACITY_TYPE, "In", keys.ON_DEMAND)


class TestContract(ProviderContract):
    @pytest.fixture
    async def rig(self):
        async with running_rig() as rig:
            yield rig


def available(rig, **wanted):
    rule = Offerings(**wanted)
    return [
        offering
        for each in rig.provider.instance_types(rig.node_class)
        for offering in each.offerings
        if offering.available and rule.covers(each.name, offering.zone, offering.capacity_type)
    ]


@on_virtual_time()
async def test_any_class_is_marked_ready(rig):
    assert rig.node_class.is_true("Ready")


@on_virtual_time(simulated_boot_delay="40s")
async def test_a_node_joins_after_the_boot_delay_even_across_a_restart(rig):
    instance = await rig.launch(taints=[{"key": "team", "effect": "NoSchedule"}])
    await asyncio.sleep(30)
    await rig.restart()
    assert rig.node_of(instance) is None

    await asyncio.sleep(11)

    node = rig.node_of(instance)
    assert node.ready
    assert {"team", keys.UNREGISTERED_TAINT} <= {taint.key for taint in node.spec.taints}
    assert node.allocatable == instance.allocatable


@on_virtual_time(simulated_kubelet="false")
async def test_without_the_kubelet_nodes_are_left_to_kwok(rig):
    node = await rig.node()
    await asyncio.sleep(30)

    assert node.annotations["kwok.x-k8s.io/node"] == "fake"
    assert not rig.cache.nodes.get(node.name).ready


@on_virtual_time(dry_run="true")
async def test_a_dry_run_writes_nothing(rig):
    before = rig.api.revision
    await rig.restart()
    await asyncio.sleep(60)

    assert rig.api.revision == before
    assert not rig.node_class.conditions


@on_virtual_time()
async def test_a_shortage_is_learnt_from_a_launch_and_forgotten_after_three_minutes(rig):
    rig.cloud.faults = Faults(sold_out=(Offerings(capacity_type=keys.SPOT),))
    assert available(rig, capacity_type=keys.SPOT)

    instance = await rig.launch()
    assert instance.labels[keys.CAPACITY_TYPE] == keys.ON_DEMAND
    await asyncio.sleep(175)
    assert not available(rig, capacity_type=keys.SPOT)

    replans = rig.replans
    await asyncio.sleep(10)
    assert available(rig, capacity_type=keys.SPOT)
    assert rig.replans > replans


@on_virtual_time()
async def test_launch_errors_strike_only_the_named_pool(rig):
    rig.cloud.faults = Faults(launch_errors=(Nodes(pool="broken"),))

    with pytest.raises(CloudError, match="refused"):
        await rig.launch("a", pool="broken")
    await rig.launch("b")

    assert [instance.claim_name for instance in rig.cloud.instances()] == ["b"]


@pytest.mark.parametrize(
    ("faults", "started"), [(Faults(throttled_share=1), 0), (Faults(lost_answer_share=1), 1)]
)
@on_virtual_time()
async def test_a_failed_call_may_or_may_not_have_taken_effect(rig, faults, started):
    rig.cloud.faults = faults

    with pytest.raises(CloudError):
        await rig.launch()

    assert len(list(rig.cloud.instances())) == started


@on_virtual_time()
async def test_the_cloud_can_choose_the_dearest_listed_type(rig):
    rig.cloud.faults = Faults(launch_dearest=True)

    instance = await rig.launch("a", requirement(keys.INSTANCE_TYPE, "In", "s", "m"))

    assert instance.labels[keys.INSTANCE_TYPE] == "m"


@on_virtual_time()
async def test_uneven_spot_goes_by_capacity_and_the_price_over_plan_is_exported(rig):
    def exported(name):
        return (
            REGISTRY.get_sample_value(
                f"moksu_launched_over_planned_price_ratio_{name}", {"capacity_type": "spot"}
            )
            or 0
        )

    rig.cloud.faults = Faults(uneven_spot=True)
    before = exported("sum"), exported("count")

    instance = await rig.launch("a", requirement(keys.CAPACITY_TYPE, "In", keys.SPOT))

    types = rig.provider.instance_types(rig.node_class)
    spot = {
        (listed.name, offering.zone): offering.price
        for listed in types
        for offering in listed.offerings
        if offering.capacity_type == keys.SPOT
    }
    launched = (instance.labels[keys.INSTANCE_TYPE], instance.labels[keys.ZONE])
    assert len(set(spot.values())) == len(spot)
    assert pool_depth(*launched) == max(pool_depth(*offered) for offered in spot)
    assert exported("count") == before[1] + 1
    assert exported("sum") - before[0] == pytest.approx(spot[launched] / min(spot.values()))


@on_virtual_time()
async def test_a_claim_that_asks_for_dedicated_tenancy_gets_it(rig):
    instance = await rig.launch("a", requirement(TENANCY, "In", "dedicated"))

    assert instance.labels[TENANCY] == "dedicated"


@on_virtual_time()
async def test_a_node_that_never_joins_stays_away_after_the_fault_ends(rig):
    rig.cloud.faults = Faults(never_join=(Nodes(zone=ZONES[0]),))
    lost = await rig.launch("a", requirement(keys.ZONE, "In", ZONES[0]))
    fine = await rig.launch("b", requirement(keys.ZONE, "In", ZONES[1]))

    rig.cloud.faults = Faults()
    await asyncio.sleep(3600)

    assert rig.node_of(lost) is None
    assert rig.node_of(fine).ready


@on_virtual_time()
async def test_gpus_register_late_and_startup_taints_go_only_after_registration(rig):
    rig.cloud.faults = Faults(gpu_delay_seconds=30, startup_taint_seconds=10)
    agent = {"key": "agent-not-ready", "effect": "NoSchedule"}
    instance = await rig.launch(requests={"nvidia.com/gpu": "1"}, startupTaints=[agent])

    await asyncio.sleep(25)
    node = rig.node_of(instance)
    assert "nvidia.com/gpu" not in node.allocatable
    assert agent["key"] in [taint.key for taint in node.spec.taints]

    await rig.client.patch(NODES, node.name, {"metadata": {"labels": {keys.REGISTERED: "true"}}})
    await asyncio.sleep(10)
    node = rig.node_of(instance)
    assert node.allocatable["nvidia.com/gpu"] == 1
    assert agent["key"] not in [taint.key for taint in node.spec.taints]


@on_virtual_time()
async def test_a_reservation_is_used_first_never_overdrawn_and_freed_again(rig):
    rig.cloud.faults = Faults(
        reservations=(Reservation(id="cr-1", instance_type="m", zone=ZONES[1], count=2),)
    )
    claims = [await rig.create(claim_manifest(f"claim-{index}")) for index in range(4)]

    instances = await asyncio.gather(*map(rig.provider.launch, claims))

    reserved = [each for each in instances if each.labels.get(keys.RESERVATION_ID) == "cr-1"]
    assert len(reserved) == 2
    assert not available(rig, capacity_type=keys.RESERVED)
    await rig.provider.terminate_orphan(reserved[0])
    await asyncio.sleep(1)
    assert [offering.remaining for offering in available(rig, capacity_type=keys.RESERVED)] == [1]


@on_virtual_time(feature_gates="ReservedCapacity=false")
async def test_reservations_are_not_offered_with_their_gate_off(rig):
    rig.cloud.faults = Faults(
        reservations=(Reservation(id="cr-1", instance_type="m", zone=ZONES[1], count=2),)
    )

    with pytest.raises(InsufficientCapacity):
        await rig.launch("a", requirement(keys.CAPACITY_TYPE, "In", keys.RESERVED))


@on_virtual_time()
async def test_an_interruption_deletes_the_claim_at_once_and_the_node_when_notice_ends(rig):
    node = await rig.node()

    await rig.client.patch(NODES, node.name, {"metadata": {"annotations": {INTERRUPTION: "2m"}}})
    await asyncio.sleep(115)

    assert rig.cache.claims.get("claim") is None
    assert [event.reason for event in await rig.client.list(EVENTS)] == ["SpotInterrupted"]
    assert not available(rig, capacity_type=keys.SPOT, zone=node.labels[keys.ZONE])
    assert rig.cache.nodes.get(node.name).ready
    await asyncio.sleep(10)
    assert rig.cache.nodes.get(node.name) is None
    assert await rig.provider.get(node.provider_id) is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"amiSelectorTerms": [{"alias": "al2023@v20260101"}]}, "AMIDrift"),
        ({"userData": "echo hello"}, "NodeClassDrift"),
        ({"subnetSelectorTerms": [{"id": "subnet-1"}]}, None),
    ],
)
@on_virtual_time()
async def test_a_changed_class_drifts_its_nodes(rig, change, reason):
    instance = await rig.launch()

    await rig.client.patch(NODE_CLASSES, "default", {"spec": change})
    await asyncio.sleep(1)

    drift = rig.provider.drift_reason(launched(rig.cache.claims.get("claim"), instance))
    assert (drift and drift[0]) == reason


@on_virtual_time()
async def test_faults_in_the_cluster_survive_a_restart_and_a_bad_edit(rig):
    instance = await rig.launch()
    stored = await rig.create(faults_manifest(Faults(image="2")))
    await rig.restart()

    await rig.client.patch(CONFIG_MAPS, stored.key, {"data": {"faults": "imgae: '3'"}})
    await asyncio.sleep(1)
    claim = launched(rig.cache.claims.get("claim"), instance)
    assert rig.provider.drift_reason(claim)[0] == "AMIDrift"

    await rig.client.delete(stored)
    await asyncio.sleep(1)
    assert rig.provider.drift_reason(claim) is None


@pytest.mark.parametrize(
    ("text", "named"),
    [("soldOut: [{zome: a}]", "zome"), ("throttledShare: 2", "throttledShare"), ("a: [", "line 1")],
)
def test_a_mistake_in_the_faults_is_named(text, named):
    with pytest.raises(InputError, match=named):
        parse_faults(text)


@on_virtual_time(catalog=None)
async def test_the_region_follows_the_pools_zones_but_never_moves_under_instances(rig):
    seoul = await rig.create(pool(requirements=[requirement(keys.ZONE, "In", "ap-northeast-2a")]))
    first = await rig.launch("a", ON_DEMAND)

    await rig.client.delete(seoul)
    await rig.restart()
    second = await rig.launch("b", ON_DEMAND)

    assert first.labels[keys.REGION] == second.labels[keys.REGION] == "ap-northeast-2"


def test_every_fault_is_documented():
    page = (Path(__file__).parents[3] / "docs" / "sandbox.md").read_text()

    assert [name for name in Faults.__struct_encode_fields__ if f"`{name}`" not in page] == []
