import pytest

from moksu.api import labels as keys
from moksu.api.resources import NODE_CLAIMS, NODE_POOLS
from moksu.providers.simulated.faults import Nodes, Offerings
from moksu.simulation.link import ApiFaults
from tests import builders as make
from tests.simulation.harness import run, simulated


def types_of(objects):
    return sorted(each.labels[keys.INSTANCE_TYPE] for each in objects)


def claims_ever(sim):
    created = []
    sim.on_change(NODE_CLAIMS, lambda old, new: created.append(new) if old is None else None)
    return created


@simulated
async def test_a_lone_pod_gets_its_claim_when_the_batch_window_closes(sim):
    sim.apply(make.pool())
    await sim.advance(5)
    sim.apply(make.deployment("web", 1))

    await sim.until(sim.claims)

    assert 1 <= sim.elapsed - 5 < 1.3


@simulated
async def test_a_steady_trickle_of_pods_cannot_keep_a_batch_open(sim):
    sim.apply(make.pool(), make.deployment("web", 0, cpu="100m"))
    for replicas in range(1, 23):
        sim.scale("web", replicas)
        await sim.advance(0.5)
        assert bool(sim.claims()) == (sim.elapsed > 10.2) or 9.9 < sim.elapsed <= 10.2


@simulated(simulated_boot_delay="3m")
async def test_pods_that_wait_for_a_slow_node_buy_nothing_more(sim):
    created = claims_ever(sim)
    sim.apply(make.pool(), make.deployment("web", 3))
    await sim.advance(30)
    sim.scale("web", 4)

    await sim.until_ready(4)

    assert len(created) == len(sim.nodes())
    assert sim.hourly_cost() == pytest.approx(0.2)


@simulated(catalog=make.catalog(make.M))
async def test_a_restart_does_not_forget_what_a_limit_has_used(sim):
    created = claims_ever(sim)
    sim.apply(make.pool(limits={"memory": "50Gi"}), make.deployment("big", 4, memory="12Gi"))
    await sim.until_ready(3)

    sim.restart_controller()
    await sim.advance(300)

    assert len(created) == 3
    assert sim.get(NODE_POOLS, "default").status.resources["memory"] == "48Gi"
    assert "limit" in sim.events("FailedScheduling")[-1].message


@simulated(catalog=make.catalog(make.M))
async def test_raising_a_limit_takes_effect_at_once(sim):
    sim.apply(make.pool(limits={"cpu": "0"}), make.deployment("web", 1))
    await sim.advance(15)

    sim.patch(NODE_POOLS, "default", {"spec": {"limits": {"cpu": "4"}}})

    assert await sim.until(sim.claims, timeout=1)


@simulated(catalog=make.catalog(make.instance_type("m", 4, "16Gi", 0.2, spot=0.05)))
async def test_sold_out_spot_falls_back_to_on_demand_within_seconds(sim):
    sim.set_faults(sold_out=(Offerings(capacity_type="spot"),))
    sim.apply(make.pool(), make.deployment("web", 1))

    await sim.until_ready(1, timeout=10)

    assert [node.labels[keys.CAPACITY_TYPE] for node in sim.nodes()] == ["on-demand"]


@simulated
async def test_a_sold_out_pool_gives_way_to_the_next_by_weight(sim):
    sim.set_faults(sold_out=(Offerings(instance_type="s"),))
    only = {name: [make.requirement(keys.INSTANCE_TYPE, "In", name)] for name in "sm"}
    sim.apply(
        make.pool("first", requirements=only["s"], weight=10), make.pool("second", requirements=only["m"])
    )
    sim.apply(make.deployment("web", 1))

    await sim.until_ready(1, timeout=10)

    assert types_of(sim.claims()) == ["m"]
    assert sim.events("InsufficientCapacityError")


@simulated
async def test_a_stuck_launch_holds_up_no_other(sim):
    sim.set_faults(launch_errors=(Nodes(pool="stuck"),))
    sim.apply(make.pool("stuck"), make.pool("fine"))
    sim.apply(make.deployment("first", 1, nodeSelector={keys.NODE_POOL: "stuck"}))
    await sim.advance(20)
    sim.apply(make.deployment("second", 1, nodeSelector={keys.NODE_POOL: "fine"}))

    await sim.until_ready(1, "app=second", timeout=5)

    (stuck,) = sim.claims(f"{keys.NODE_POOL}=stuck")
    assert stuck.condition("Launched").status == "Unknown"


@simulated
async def test_an_invalid_pool_says_so_and_the_others_carry_on(sim):
    twice = {
        "taints": [{"key": "a", "effect": "NoSchedule"}],
        "startupTaints": [{"key": "a", "effect": "NoSchedule"}],
    }
    sim.apply(make.pool("bad", template=twice, weight=100), make.pool("good"))
    sim.apply(make.deployment("web", 1, tolerations=[{"operator": "Exists"}]))

    await sim.until_ready(1)

    bad = sim.get(NODE_POOLS, "bad")
    assert (bad.condition("ValidationSucceeded").status, bad.condition("Ready").status) == ("False", "False")
    assert [event.involved_object.name for event in sim.events("NodePoolValidationFailed")] == ["bad"]
    assert [claim.pool_name for claim in sim.claims()] == ["good"]


@simulated
async def test_a_pool_waits_for_its_node_class(sim):
    sim.apply(
        make.pool(template={"nodeClassRef": make.CLASS_REF | {"name": "late"}}), make.deployment("web", 1)
    )
    await sim.advance(30)
    assert sim.get(NODE_POOLS, "default").condition("NodeClassReady").reason == "NodeClassNotFound"
    assert "late does not exist" in sim.events("FailedScheduling")[-1].message

    sim.apply(make.node_class("late"))

    await sim.until_ready(1, timeout=5)
    assert sim.get(NODE_POOLS, "default").is_true("Ready")


@simulated
async def test_pools_and_claims_of_another_controller_are_left_alone(sim):
    reference = {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}
    foreign = make.pool("auto", template={"nodeClassRef": reference})
    claim = {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "theirs"}}
    sim.apply(foreign, claim | {"spec": foreign["spec"]["template"]["spec"]}, make.deployment("web", 1))
    before = sim.get(NODE_POOLS, "auto"), sim.claims()

    await sim.advance(3600)

    assert (sim.get(NODE_POOLS, "auto"), sim.claims()) == before


@pytest.mark.parametrize("seed", range(12))
def test_lost_answers_and_stale_watches_buy_nothing_twice(seed):
    async def scenario(sim):
        created = claims_ever(sim)
        await sim.advance(1)
        sim.controller.link.faults = ApiFaults(answer_lost=0.3, watch_stalled=0.3, watch_expired=0.1)
        sim.apply(make.pool(), make.deployment("web", 6, cpu="7"))
        await sim.until_ready(6, timeout=900)
        return len(created), len([*sim.cloud.instances()])

    assert run(scenario, seed=seed) == (6, 6)


@simulated(dry_run="true")
async def test_a_dry_run_logs_its_plan_and_writes_nothing(sim):
    sim.apply(make.pool(), make.deployment("web", 1))

    await sim.advance(120)

    assert len(sim.logs("would launch")) == 1
    assert set(sim.controller.link.calls) == {"GET"}


@simulated(catalog=make.catalog(make.instance_type("s", 2, "8Gi", 0.10, spot=0.03)))
async def test_a_stateful_set_keeps_its_cap_on_spot_beside_a_deployment_of_its_name(sim):
    capped = make.deployment("shop", 2, "1500m") | {"kind": "StatefulSet"}
    capped["metadata"]["annotations"] = {"moksu.sh/max-spot-share": "0%"}
    capped["spec"]["podManagementPolicy"] = "Parallel"
    sim.apply(make.pool(), make.deployment("shop", 2, "1500m"), capped)

    pods = await sim.until_ready(4)

    capacity_types = {node.name: node.labels[keys.CAPACITY_TYPE] for node in sim.nodes()}
    assert {(pod.controller.kind, capacity_types[pod.node_name]) for pod in pods} == {
        ("StatefulSet", "on-demand"),
        ("ReplicaSet", "spot"),
    }
