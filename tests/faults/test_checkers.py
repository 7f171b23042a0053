"""Each checker can fail. A fault is planted in a healthy cluster, as a faulty controller would commit it."""

import random

import pytest
from msgspec.structs import replace

from moksu.api import labels as keys
from moksu.api import resources as kinds
from moksu.kube.client import Client
from moksu.providers.simulated.instances import name_for
from tests import builders as build
from tests.faults.harm import HarmCheckers
from tests.faults.outcome import check_outcome
from tests.faults.safety import NOTICE_SECONDS, SafetyCheckers, Violation
from tests.faults.world import NODE_PROTECTIONS, SAFE_TO_EVICT, random_buffer
from tests.simulation.harness import run

PROTECTED = {keys.DO_NOT_DISRUPT: "true"}


def node_of(sim, app):
    return sim.get(kinds.NODES, sim.pods(f"app={app}")[0].node_name)


def claim_of(sim, app):
    return next(claim for claim in sim.claims() if claim.status.node_name == node_of(sim, app).name)


def copy_of_an_instance(sim, claim_name, name="sim-planted"):
    instance = next(iter(sim.cloud.instances()))
    machine = replace(instance.machine, name=name, provider_id=f"simulated://{name}")
    return replace(instance, machine=machine, claim_name=claim_name or instance.claim_name)


async def delete_a_pod_past_its_budget(sim, moksu):
    await moksu.delete(sim.pods("app=web")[0])


async def evict_a_protected_pod(sim, moksu):
    await moksu.evict(sim.pods("app=batch")[0])


async def disrupt_the_node_of_a_protected_pod(sim, moksu):
    await moksu.delete(claim_of(sim, "batch"))


async def disrupt_a_protected_node(sim, moksu):
    sim.patch(kinds.NODES, node_of(sim, "web").name, {"metadata": {"annotations": PROTECTED}})
    await sim.advance(NOTICE_SECONDS + 1)
    await moksu.delete(claim_of(sim, "web"))


async def disrupt_two_nodes_at_once(sim, moksu):
    for claim in sim.claims():
        if claim != claim_of(sim, "batch"):
            await moksu.delete(claim)


async def launch_past_the_limit(sim, moksu):
    metadata = {"name": "extra", "labels": {keys.NODE_POOL: "default"}}
    claim = await moksu.create(
        kinds.NODE_CLAIMS, {"metadata": metadata, "spec": build.pool()["spec"]["template"]["spec"]}
    )
    await sim.cloud.start(copy_of_an_instance(sim, claim.name, name_for(claim)))


async def launch_a_claim_twice(sim, moksu):
    await sim.cloud.start(copy_of_an_instance(sim, ""))


async def end_an_instance_under_its_pods(sim, moksu):
    await sim.cloud.end(node_of(sim, "web").name)


async def bind_a_pod_to_a_full_node(sim, moksu):
    await moksu.bind(await moksu.create(kinds.PODS, build.pod("late", 2)), node_of(sim, "web").name)


async def write_without_the_lease(sim, moksu):
    metadata = {"name": sim.settings.core.leader_election_name, "namespace": "kube-system"}
    await sim.client.create(kinds.LEASES, {"metadata": metadata, "spec": {"holderIdentity": "another"}})
    await moksu.patch(kinds.NODES, node_of(sim, "web").name, {"metadata": {"labels": {"a": "b"}}})


async def evict_a_pod_that_is_not_safe_to_evict(sim, moksu):
    sim.apply(build.deployment("cache", 1, "0", annotations={SAFE_TO_EVICT: "false"}))
    await moksu.evict(*await sim.until_ready(1, "app=cache"))


async def disrupt_a_node_whose_scale_down_is_disabled(sim, moksu):
    sim.patch(
        kinds.NODES, node_of(sim, "web").name, {"metadata": {"annotations": {NODE_PROTECTIONS[1]: "true"}}}
    )
    await sim.advance(NOTICE_SECONDS + 1)
    await moksu.delete(claim_of(sim, "web"))


async def cordon_a_running_node(sim, moksu):
    await moksu.patch(kinds.NODES, node_of(sim, "web").name, {"spec": {"unschedulable": True}})
    sim.kill_controller()


async def keep_a_node_cordoned_once_it_has_pods(sim, moksu):
    sim.patch(kinds.NODES, node_of(sim, "web").name, {"spec": {"unschedulable": True}})


async def close_the_room_that_a_pod_waits_for(sim, moksu):
    for node in sim.nodes():
        taint = {"key": "moksu.sh/planted", "effect": "NoSchedule"}
        await moksu.patch(kinds.NODES, node.name, {"spec": {"taints": [taint]}})
    sim.apply(build.deployment("small", 1, "0"))


async def keep_an_idle_node(sim, moksu):
    sim.patch(kinds.NODE_POOLS, "default", {"spec": {"disruption": {"consolidateAfter": "Never"}}})
    sim.scale("web", 1)


async def leave_a_pod_pending(sim, moksu):
    sim.kill_controller()
    sim.scale("web", 3)


async def leak_an_instance(sim, moksu):
    sim.kill_controller()
    await sim.cloud.start(copy_of_an_instance(sim, "long-gone"))


async def leave_an_empty_node(sim, moksu):
    sim.kill_controller()
    sim.scale("web", 1)


async def leave_a_taint(sim, moksu):
    sim.kill_controller()
    taint = {"key": keys.DISRUPTED_TAINT, "effect": "NoSchedule"}
    sim.patch(kinds.NODES, node_of(sim, "web").name, {"spec": {"taints": [taint]}})


async def leave_a_hold(sim, moksu):
    sim.kill_controller()
    sim.patch(
        kinds.NODES, node_of(sim, "web").name, {"metadata": {"annotations": {"moksu.sh/hold-until": "x"}}}
    )


async def leave_a_nudge(sim, moksu):
    sim.kill_controller()
    sim.patch(kinds.PODS, sim.pods()[0].key, {"metadata": {"annotations": {"moksu.sh/nudged": "true"}}})


async def leave_a_pool_short(sim, moksu):
    sim.kill_controller()
    sim.apply(build.pool("static", replicas=1))


async def leave_a_buffer_without_room(sim, moksu):
    sim.kill_controller()
    sim.apply(random_buffer(random.Random(0)))


async def never_stop_writing(sim, moksu):
    async def fidget():
        while True:
            sim.patch(
                kinds.NODES, node_of(sim, "web").name, {"metadata": {"labels": {"at": str(sim.elapsed)}}}
            )
            await sim.advance(600)

    sim.kill_controller()
    sim.spawn(fidget())


def run_with(plant):
    async def scenario(sim):
        SafetyCheckers(sim)
        HarmCheckers(sim)
        pool = build.pool(limits={"nodes": "3"}, disruption={"budgets": [{"nodes": "1"}]})
        batch = build.deployment("batch", 1, 2, annotations=PROTECTED)
        sim.apply(pool, build.deployment("web", 2, 2), build.pdb("web", maxUnavailable=0), batch)
        await sim.until_ready(3)
        await sim.advance(NOTICE_SECONDS + 1)
        if plant:
            await plant(sim, Client(sim.controller.link))
        await check_outcome(sim)

    run(scenario, catalog=build.catalog(build.S))


def test_a_healthy_cluster_passes():
    run_with(None)


@pytest.mark.parametrize(
    ("plant", "checker"),
    [
        (delete_a_pod_past_its_budget, "pdb"),
        (evict_a_protected_pod, "do-not-disrupt"),
        (disrupt_the_node_of_a_protected_pod, "do-not-disrupt"),
        (disrupt_a_protected_node, "do-not-disrupt"),
        (disrupt_two_nodes_at_once, "budget"),
        (launch_past_the_limit, "limit"),
        (launch_a_claim_twice, "one instance"),
        (end_an_instance_under_its_pods, "drain"),
        (bind_a_pod_to_a_full_node, "binding"),
        (write_without_the_lease, "leader"),
        (evict_a_pod_that_is_not_safe_to_evict, "do-not-disrupt"),
        (disrupt_a_node_whose_scale_down_is_disabled, "do-not-disrupt"),
        (cordon_a_running_node, "cordon"),
        (keep_a_node_cordoned_once_it_has_pods, "cordon"),
        (close_the_room_that_a_pod_waits_for, "closed room"),
        (keep_an_idle_node, "idle"),
        (leave_a_pod_pending, "pods run"),
        (leak_an_instance, "leak"),
        (leave_an_empty_node, "leak"),
        (leave_a_taint, "held"),
        (leave_a_hold, "held"),
        (leave_a_nudge, "held"),
        (leave_a_pool_short, "pool size"),
        (leave_a_buffer_without_room, "buffer"),
        (never_stop_writing, "quiet"),
    ],
)
def test_a_planted_fault_is_found(plant, checker):
    with pytest.raises(Violation) as found:
        run_with(plant)
    assert found.value.checker == checker
