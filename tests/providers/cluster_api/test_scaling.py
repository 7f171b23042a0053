"""The real controllers against the stand-in, on virtual time."""

import asyncio
import random

import pytest

from moksu.api import labels as keys
from moksu.api.resources import NODE_CLAIMS, NODE_POOLS, NODES
from moksu.providers.cluster_api.node_class import NODE_CLASSES
from moksu.simulation.link import ApiFaults
from tests import builders as make
from tests.providers.cluster_api import stand_in
from tests.providers.cluster_api.rig import in_world
from tests.providers.cluster_api.stand_in import CAPACITY, MACHINES, MAX_SIZE, MEMBER, NAMESPACE

KEEP = {"consolidateAfter": "Never"}


async def one_pod_a_node(world, sim, count, *, disruption=None, **options):
    world.add("small", 2, "8Gi", **options)
    world.pool(disruption=disruption)
    world.start()
    sim.apply(make.deployment("web", count, cpu="1500m"))
    await sim.until_ready(count)


@in_world
async def test_slow_machines_are_bought_once_and_the_empty_ones_go(world, sim):
    world.cluster_api.boot_seconds = 400
    await one_pod_a_node(world, sim, 3)
    assert len(world.cluster_api.created) == 3
    assert {claim.provider_id for claim in sim.claims()} == {f"dev://{name}" for name in world.machines()}

    sim.scale("web", 1)
    await sim.until(lambda: len(sim.claims()) == 1)

    [pod] = sim.ready_pods()
    assert (list(world.machines()), world.replicas()) == ([pod.node_name], {"small": 1})
    assert len(world.cluster_api.created) == 3
    messages = " ".join(event.message for event in sim.events())
    assert "¤" in messages
    assert "$" not in messages


@in_world
async def test_a_large_node_gives_way_to_a_cheaper_one(world, sim):
    world.add("large", 16, "64Gi", annotations={"moksu.sh/hourly-price": "0.6"})
    world.add("small", 2, "8Gi", annotations={"moksu.sh/hourly-price": "0.1"})
    world.pool()
    world.start()
    sim.apply(make.deployment("web", 15))
    await sim.until_ready(15)
    assert world.replicas() == {"large": 1}

    sim.scale("web", 2)

    await sim.until(lambda: world.replicas() == {"small": 1} and len(world.machines()) == 1, 3600)
    await sim.until_ready(2)


@in_world
async def test_machines_that_moksu_did_not_add_are_left_alone(world, sim):
    world.cluster_api.boot_taints = ()
    world.add("small", 2, "8Gi", replicas=2)
    world.add("elsewhere", 2, "8Gi", cluster="other", annotations={"moksu.sh/hourly-price": "0"})
    await sim.until(lambda: [node.spec.taints for node in sim.nodes()] == [(), ()])
    theirs = set(world.machines())
    world.pool()
    world.start()
    sim.apply(make.deployment("web", 3, cpu="1500m"))
    await sim.until_ready(3)
    assert world.replicas() == {"small": 3}

    world.edit("small", {"spec": {"replicas": 4}})
    await sim.until(lambda: len(sim.nodes()) == 4)
    theirs = set(world.machines()) - world.claimed() | theirs
    sim.scale("web", 0)
    await sim.until(lambda: not sim.claims())
    await sim.advance(300)

    assert (set(world.machines()), world.replicas()) == (theirs, {"small": 3})


@in_world
async def test_the_maximum_size_is_a_limit(world, sim):
    world.add("cheap", 2, "8Gi", annotations={MAX_SIZE: "2"})
    world.add("dear", 2, "16Gi", annotations={MAX_SIZE: "1"})
    world.pool(disruption=KEEP)
    world.start()
    sim.apply(make.deployment("web", 5, cpu="1500m"))
    await sim.until_ready(3)
    await sim.advance(120)

    assert world.replicas() == {"cheap": 2, "dear": 1}
    assert (len(sim.claims()), sim.events("InsufficientCapacityError")) == (3, [])


@pytest.mark.parametrize("fault", ["failing", "hanging", "stuck"])
@in_world
async def test_a_machine_deployment_that_gives_no_node_is_passed_over_and_scaled_back(world, sim, fault):
    getattr(world.cluster_api, fault).add("cheap")
    world.add("cheap", 2, "4Gi")
    world.add("dear", 4, "16Gi")
    world.pool(disruption=KEEP)
    world.start()
    sim.apply(make.deployment("web", 1))

    await sim.until_ready(1, timeout=1800)

    await sim.until(lambda: world.replicas() == {"dear": 1} and len(world.machines()) == 1, 1200)


@in_world
async def test_a_crash_after_any_write_neither_leaks_nor_doubles_a_machine(world, sim):
    world.add("small", 2, "8Gi")
    world.pool()

    def die(method, path):
        if "/nodeclaims" in path or "/machine" in path:
            world.kill()

    async def crash_until(done):
        for _ in range(200):
            world.start()
            world.link.after_write = die
            await sim.advance(8)
            if done():
                return
        raise AssertionError("no progress")

    sim.apply(make.deployment("web", 2, cpu="1500m"))
    await crash_until(lambda: len(sim.ready_pods()) == 2)
    assert (len(world.cluster_api.created), world.replicas()) == (2, {"small": 2})

    sim.scale("web", 1)
    await sim.advance(60)
    [kept] = sim.ready_pods()
    world.kill()
    [empty] = [claim for claim in sim.claims() if claim.status.node_name != kept.node_name]
    sim.delete(NODE_CLAIMS, empty.name)
    await crash_until(lambda: len(sim.claims()) == 1)
    assert (list(world.machines()), world.replicas()) == ([kept.node_name], {"small": 1})
    assert len(world.cluster_api.created) == 2


@in_world
async def test_lost_answers_and_lagging_watches_change_nothing(world, sim):
    world.add("small", 2, "8Gi")
    world.pool()
    world.start()
    await sim.advance(5)
    world.link.faults = ApiFaults(answer_lost=0.15, failed=0.05, watch_stalled=0.1)
    sim.apply(make.deployment("web", 6, cpu="1500m"))
    await sim.until_ready(6, timeout=1800)
    sim.scale("web", 2)
    await sim.advance(30)
    busy = {pod.node_name for pod in sim.ready_pods()}

    await sim.until(lambda: len(sim.claims()) == 2, 3600)

    assert (set(world.machines()), world.replicas()) == (busy, {"small": 2})


@in_world
async def test_a_rolling_update_runs_by_itself_and_each_new_machine_gets_a_claim(world, sim):
    await one_pod_a_node(world, sim, 3, disruption={"consolidateAfter": "0s"})
    old, sizes = set(world.machines()), set()
    sim.on_change(stand_in.DEPLOYMENTS, lambda old, new: sizes.add(world.replicas().get("small")))

    world.upgrade("small")
    await sim.until(lambda: old.isdisjoint(world.machines()), 1800)
    await sim.until_ready(3)
    await sim.advance(120)

    assert world.claimed() == set(world.machines())
    assert (len(world.cluster_api.created), sizes) == (6, {3})
    sim.scale("web", 0)
    await sim.until(lambda: not world.machines() and not world.replicas())


@in_world
async def test_under_on_delete_outdated_machines_drift_and_are_replaced(world, sim):
    await one_pod_a_node(world, sim, 2, strategy="OnDelete")
    old = set(world.machines())

    world.upgrade("small")
    drifted = await sim.until(
        lambda: next((claim for claim in sim.claims() if claim.is_true("Drifted")), None)
    )
    await sim.until(lambda: old.isdisjoint(world.machines()), 1800)
    await sim.until_ready(2)

    assert "v1.34.0 on this node and v1.35.0 in MachineDeployment" in drifted.condition("Drifted").message
    assert (len(world.cluster_api.created), world.replicas()) == (4, {"small": 2})


@in_world
async def test_removing_a_new_machine_spares_the_outdated_ones(world, sim):
    await one_pod_a_node(world, sim, 1, strategy="OnDelete", disruption={"budgets": [{"nodes": "0"}]})
    [outdated] = world.machines()
    world.upgrade("small")
    sim.apply(make.deployment("job", 1, cpu="1500m"))
    [pod] = await sim.until_ready(1, "app=job")

    sim.scale("job", 0)
    sim.delete(
        NODE_CLAIMS, next(claim.name for claim in sim.claims() if claim.status.node_name == pod.node_name)
    )
    await sim.until(lambda: len(sim.claims()) == 1)
    await sim.advance(120)

    assert (list(world.machines()), world.replicas()) == ([outdated], {"small": 1})
    assert world.cluster_api.removed == [pod.node_name]


@in_world
async def test_a_health_check_may_delete_a_machine_whose_drain_waits_for_a_replacement(world, sim):
    await one_pod_a_node(world, sim, 2)
    sim.apply(make.pdb("web", maxUnavailable=1))
    await sim.advance(5)
    unhealthy = set(world.machines())

    for name in unhealthy:
        sim.server.delete(MACHINES, f"{NAMESPACE}/{name}")
    await sim.until(lambda: unhealthy.isdisjoint(world.machines()))
    await sim.until_ready(2)
    await sim.advance(300)

    assert world.claimed() == set(world.machines())
    assert world.replicas() == {"small": 2}


@in_world
async def test_a_machine_deployment_that_opts_out_drifts(world, sim):
    await one_pod_a_node(world, sim, 1)
    world.add("other", 4, "8Gi")

    world.edit("small", {"metadata": {"labels": {MEMBER: None}}})

    await sim.until(lambda: world.replicas() == {"other": 1})
    await sim.until_ready(1)


@in_world
async def test_the_machine_of_a_claim_that_vanished_is_collected(world, sim):
    await one_pod_a_node(world, sim, 1, disruption=KEEP)
    world.kill()
    [claim] = sim.claims()
    sim.scale("web", 0)
    sim.patch(NODE_CLAIMS, claim.name, {"metadata": {"finalizers": None}})
    sim.delete(NODE_POOLS, "default")
    await sim.until(lambda: not sim.claims())

    world.start()

    await sim.until(lambda: not (world.machines() or world.replicas() or sim.nodes()))


@in_world
async def test_karpenters_claims_are_taken_over(world, sim):
    await one_pod_a_node(world, sim, 2)
    world.kill()
    world.edit("small", {"metadata": {"annotations": {"moksu.sh/replicas": None}}})
    for name in world.machines():
        sim.server.patch(MACHINES, f"{NAMESPACE}/{name}", {"metadata": {"annotations": None}})
    for claim in sim.claims():
        sim.patch(
            NODE_CLAIMS, claim.name, {"metadata": {"annotations": {"moksu.sh/machine-deployment": None}}}
        )

    world.start()
    sim.scale("web", 1)

    await sim.until(lambda: world.replicas() == {"small": 1} and len(sim.claims()) == 1)
    assert list(world.machines()) == [pod.node_name for pod in sim.ready_pods()]


@in_world
async def test_only_pods_that_tolerate_a_machine_deployments_taints_go_there(world, sim):
    world.add("tainted", 2, "4Gi", annotations={CAPACITY + "taints": "team=ml:NoSchedule"})
    world.add("plain", 2, "16Gi")
    world.pool(disruption=KEEP)
    world.start()
    sim.apply(make.deployment("ml", 1, tolerations=[{"key": "team", "operator": "Exists"}]))
    await sim.until(lambda: world.replicas() == {"tainted": 1})
    await sim.advance(15)

    sim.apply(make.deployment("web", 1))

    await sim.until(lambda: world.replicas() == {"tainted": 1, "plain": 1}, 15)
    await sim.until_ready(2)


@in_world
async def test_a_node_with_no_failure_domain_gets_no_zone_and_does_not_drift(world, sim):
    await one_pod_a_node(world, sim, 1, zone="")
    sim.apply(make.deployment("zonal", 1, cpu="1500m", topologySpreadConstraints=[make.spread("zonal")]))

    await sim.advance(3700)

    [node], [claim] = sim.nodes(), sim.claims()
    assert keys.ZONE not in node.labels
    assert (claim.is_true("Drifted"), len(world.cluster_api.created)) == (False, 1)


@in_world
async def test_a_node_that_booted_without_the_taint_keeps_its_pods_and_is_not_cordoned(world, sim):
    world.cluster_api.boot_taints = ()
    world.add("small", 2, "8Gi")
    world.pool()
    world.start()
    sim.apply(make.deployment("web", 1))
    await sim.until(world.machines)
    world.kill()
    [pod] = await sim.until_ready(1)
    cordoned = []
    sim.on_change(NODES, lambda old, new: cordoned.append(new.spec.unschedulable))

    world.start()
    await sim.until(lambda: sim.claims()[0].is_true("Initialized"))

    assert ([ready.uid for ready in sim.ready_pods()], any(cordoned)) == ([pod.uid], False)


@in_world(cluster_name="")
async def test_with_two_clusters_and_no_name_nothing_is_scaled(world, sim):
    world.add("small", 2, "8Gi")
    world.add("elsewhere", 2, "8Gi", cluster="other")
    world.pool()
    world.start()
    sim.apply(make.deployment("web", 1))
    await sim.advance(60)

    assert "set --cluster-name" in sim.get(NODE_CLASSES, "default").condition("Ready").message
    assert world.replicas() == {}


@in_world(dry_run="true")
async def test_a_dry_run_writes_nothing(world, sim):
    world.add("small", 2, "8Gi")
    world.pool()
    world.start()
    sim.apply(make.deployment("web", 1))

    await sim.until(lambda: sim.logs("would"))

    assert set(world.link.calls) == {"GET"}


@in_world
async def test_a_paused_machine_deployment_is_neither_grown_nor_shrunk_until_it_resumes(world, sim):
    await one_pod_a_node(world, sim, 1)
    world.add("other", 4, "16Gi")
    world.edit("small", {"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}})
    sim.scale("web", 0)
    sim.apply(make.deployment("big", 1, cpu=3))
    await sim.until_ready(1, "app=big")
    await sim.advance(120)
    assert world.replicas() == {"small": 1, "other": 1}

    world.edit("small", {"metadata": {"annotations": {"cluster.x-k8s.io/paused": None}}})

    await sim.until(lambda: world.replicas() == {"other": 1} and len(sim.claims()) == 1)


@pytest.mark.parametrize("seed", range(2))
@in_world
async def test_load_upgrades_deletions_and_crashes_in_any_order_leave_nothing_behind(world, sim, seed):
    rng = random.Random(seed)
    world.cluster_api.boot_taints = ()
    world.add("small", 2, "8Gi", replicas=1, strategy=("RollingUpdate", "OnDelete")[seed % 2])
    await sim.until(sim.nodes)
    world.pool()
    world.start()
    sim.apply(make.deployment("web", 3, cpu="1500m"))
    for step in range(10):
        await sim.advance(rng.choice([1, 5, 20, 60]))
        action = rng.choice(["scale", "scale", "crash", "upgrade", "remediate"])
        if action == "scale":
            sim.scale("web", rng.randrange(6))
        elif action == "crash":
            world.start()
        elif action == "upgrade":
            world.upgrade("small", f"v1.35.{step}")
        elif machines := sorted(world.machines()):
            sim.server.delete(MACHINES, f"{NAMESPACE}/{rng.choice(machines)}")

    sim.scale("web", 0)
    await sim.until(lambda: not sim.claims() and len(world.machines()) == 1, 3600)
    await sim.advance(120)

    assert (world.replicas(), len(world.machines()), sim.claims()) == ({"small": 1}, 1, [])


@in_world
async def test_nothing_is_bought_at_start_up_until_every_template_has_been_read(world, sim):
    world.add("large", 8, "32Gi")
    await asyncio.sleep(1)
    world.add("small", 2, "8Gi")
    world.pool()
    sim.apply(make.deployment("web", 1))
    world.start()
    answer = world.link.request

    async def slow_for_small(method, path, **options):
        if path.endswith(f"/{stand_in.TEMPLATES.plural}/small"):
            world.edit("large", {"metadata": {"labels": {"team": "web"}}})
            await asyncio.sleep(8)
        return await answer(method, path, **options)

    world.link.request = slow_for_small
    await asyncio.sleep(30)

    assert world.replicas() == {"small": 1}
