"""`run` on virtual time."""

import asyncio
import itertools
from dataclasses import replace

import pytest

from moksu.api import labels as keys
from moksu.api import resources as kinds
from moksu.migration import marks
from moksu.migration.session import Paused
from moksu.providers.simulated.faults import Offerings
from tests import builders as make
from tests.migration import estate
from tests.migration.world import SMALL, play

WEB = estate.service("web", 6, "general", "1", unavailable=1)
ON_GENERAL = {"nodeSelector": {"role": "general"}}


def waits_for_a_node(world):
    """A list that grows by the seconds that each new pod waited."""
    waits = []

    def changed(old, new):
        if old and new and new.node_name and not old.node_name:
            waits.append(world.sim.clock.now() - new.created_at)

    world.sim.on_change(kinds.PODS, changed)
    return waits


async def pause_of(world, **options):
    with pytest.raises(Paused) as paused:
        await world.migrate(timeout=120, **options)
    return str(paused.value)


def test_each_pod_moves_once_onto_a_node_that_was_ready_for_it():
    async def scenario(world):
        waits = waits_for_a_node(world)
        await world.migrate()
        world.assert_migrated()
        assert world.evictions == {"web": 14, "api": 10, "worker": 15, "model": 2, "cluster-autoscaler": 1}
        assert max(waits) < 5

    play(scenario, *estate.workloads(0.2), groups=estate.GROUPS)


def test_pods_that_fit_only_in_some_orders_get_room_for_any():
    sizes = {"large": (3, "2200m"), "small": (6, "800m")}
    manifests = [
        each
        for name, (count, cpu) in sizes.items()
        for each in estate.service(name, count, "general", cpu, unavailable="100%")
    ]

    async def scenario(world):
        waits = waits_for_a_node(world)
        await world.migrate(batch_size=5)
        assert (len(world.sim.claims()), len(waits)) == (4, 9)
        assert max(waits) < 5

    play(scenario, *manifests, groups=(estate.SYSTEM, replace(estate.GENERAL, count=5)))


def test_it_resumes_after_a_kill_at_every_few_writes():
    async def scenario(world):
        deaths = 0
        for writes in itertools.cycle((1, 1, 2, 1, 3, 1, 8)):
            if not await world.killed_after(writes, world.migrate) or world.state.phase == "Done":
                break
            deaths += 1
            assert deaths < 100
        assert deaths > 10
        world.assert_migrated()
        assert (world.evictions["web"], len(world.terminated)) == (6, 2)
        assert [(each.minimum, each.desired, each.rebalancing) for each in world.state.groups] == [
            (2, 2, True)
        ]
        assert world.state.autoscalers == {estate.AUTOSCALER: 1}

    play(scenario, *WEB)


def test_a_budget_that_allows_nothing_pauses_it_by_name_and_the_empty_new_nodes_wait():
    async def scenario(world):
        world.sim.apply(make.pdb("web", maxUnavailable=0))
        assert "PodDisruptionBudget web" in await pause_of(world)
        assert any(line.startswith("Blocked: Pod default/web-") for line in world.said)
        assert (world.terminated, world.evictions["web"]) == ([], 0)
        await world.sim.advance(1200)
        assert [node.spec.unschedulable for node in world.sim.nodes(keys.NODE_POOL)] == [False, False]
        world.sim.apply(WEB)
        await world.migrate()
        world.assert_migrated()

    play(scenario, *WEB)


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (
            make.deployment("job", 1, "10m", annotations={keys.DO_NOT_DISRUPT: "true"}, **ON_GENERAL),
            "do-not-disrupt",
        ),
        (make.pod("job", "10m", **ON_GENERAL), "no controller"),
    ],
)
def test_a_node_with_a_protected_pod_is_left_until_last_and_then_named(manifest, cause):
    async def scenario(world):
        assert cause in await pause_of(world)
        job = next(pod for pod in world.sim.pods() if pod.name.startswith("job"))
        assert len(world.terminated) == 1
        assert job.ready
        assert job.node_name not in world.terminated

    play(scenario, *WEB, {key: value for key, value in manifest.items() if key != "status"})


def test_an_instance_stays_while_its_pods_replacements_are_not_ready():
    async def scenario(world):
        world.sim.set_faults(unready_workloads=("default/web",))
        assert "default/web has 0 of 1 pods Ready" in await pause_of(world)
        assert world.terminated == []

    play(scenario, make.deployment("web", 1, **ON_GENERAL))


def test_no_pod_is_evicted_while_no_node_can_be_launched_for_it():
    async def scenario(world):
        world.sim.set_faults(sold_out=(Offerings(),))
        assert "NodeClaim general-" in await pause_of(world)
        assert world.evictions["web"] == 0
        assert sum("Launching" in line for line in world.said) <= 10
        world.sim.set_faults(sold_out=())
        await world.migrate()
        world.assert_migrated()

    play(scenario, *WEB)


def test_cluster_autoscaler_keeps_running_if_the_controller_does_not():
    async def scenario(world):
        world.sim.kill_controller()
        assert "is the moksu controller running?" in await pause_of(world)
        assert (world.autoscaler_replicas(), world.shapes()) == (1, world.shapes_before)
        assert not any(node.spec.unschedulable for node in world.old_nodes())

    play(scenario, *WEB)


def test_it_stops_when_gitops_revives_cluster_autoscaler():
    async def scenario(world):
        async def revive():
            await world.sim.until(lambda: world.terminated)
            tracked = {"annotations": {"argocd.argoproj.io/tracking-id": "addons"}}
            world.sim.patch(
                kinds.DEPLOYMENTS, estate.AUTOSCALER, {"metadata": tracked, "spec": {"replicas": 1}}
            )

        world.sim.spawn(revive())
        assert "Argo CD" in await pause_of(world, batch_size=1)
        assert (len(world.terminated), world.autoscaler_replicas()) == (1, 1)
        await world.migrate()
        world.assert_migrated()

    play(scenario, *WEB)


def test_a_minimum_that_is_reset_and_the_node_that_it_brings_are_dealt_with():
    async def scenario(world):
        async def apply_terraform():
            await world.sim.until(lambda: world.terminated)
            await world.resize(SMALL[1].aws_name, "general", 2)

        world.sim.spawn(apply_terraform())
        await world.migrate(batch_size=1)
        world.assert_migrated()
        assert (len(world.terminated), world.evictions["web"]) == (3, 6)

    play(scenario, *WEB)


def test_daemons_end_with_their_node_and_a_pod_that_tolerates_the_cordon_is_evicted_last():
    anywhere, slow = [{"operator": "Exists"}], {"moksu.sh/simulated-ready-after": "10s"}
    operator = estate.service("operator", 2, "general", unavailable=1, tolerations=anywhere, annotations=slow)

    async def scenario(world):
        await world.migrate(batch_size=1)
        await world.sim.until(world.all_ready)
        assert world.breaches == []
        assert len(world.terminated) == 2

    play(scenario, *WEB, *operator, make.daemon_set("agent", tolerations=anywhere))


def test_it_works_when_the_controller_binds_no_pods():
    async def scenario(world):
        await world.migrate()
        world.assert_migrated()

    play(scenario, *WEB, bind_pods="false")


def test_a_second_process_is_turned_away():
    async def scenario(world):
        world.sim.apply(make.pdb("web", maxUnavailable=0))
        first = asyncio.ensure_future(world.migrate())
        await world.sim.advance(5)
        with pytest.raises(Paused, match="another `moksu migrate` is at work"):
            await world.roll_back()
        assert world.state.phase == "Moving"
        first.cancel()

    play(scenario, *WEB)


def test_a_node_that_its_owner_protected_stays_protected():
    async def scenario(world):
        pool = next(each for each in world.propose().manifests if each["kind"] == "NodePool")
        pool["spec"]["template"]["metadata"]["annotations"] = {keys.DO_NOT_DISRUPT: "true"}
        world.sim.apply(pool)
        await world.migrate()
        assert [node.annotations.get(keys.DO_NOT_DISRUPT) for node in world.sim.nodes(keys.NODE_POOL)] == [
            "true"
        ] * 2
        assert not marks.has(world.sim.get(kinds.NODE_POOLS, "general"), marks.CREATED)

    play(scenario, *WEB)
