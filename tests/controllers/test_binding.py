from collections import Counter

from moksu.api import labels as keys
from moksu.api.resources import NODES, PODS
from moksu.planning.model.planned_pods import HOLD_UNTIL, is_held
from moksu.providers.simulated.faults import Nodes
from moksu.simulation.link import ApiFaults
from tests import builders as make
from tests.planning.helpers import plan
from tests.simulation.harness import evictions, simulated

GPU = {"nvidia.com/gpu": "1"}
SHAPES = [
    make.instance_type(f"{family}{cpu}", cpu, f"{cpu * gibibytes}Gi", cpu * price)
    for family, gibibytes, price in (("c", 2, 0.04), ("m", 4, 0.046), ("r", 8, 0.06))
    for cpu in (2, 4, 8, 16)
]


def tight_fleet(sim):
    """Fills four L nodes exactly, which spreading the pods would not."""
    sim.apply(make.pool(), make.daemon_set("agent", cpu="1"))
    sim.apply(make.deployment("a-small", 4, cpu="1"), make.deployment("b-middle", 4, cpu="3500m"))
    sim.apply(make.deployment("c-pair", 2, cpu="5"))


def held(sim):
    return [node.name for node in sim.nodes() if is_held(node) or node.spec.unschedulable]


@simulated(catalog=make.catalog(make.L), simulated_boot_delay="30s")
async def test_a_tight_fleet_holds_every_pod_and_its_daemons(sim):
    tight_fleet(sim)

    await sim.until_ready(14, timeout=45)
    await sim.advance(2)

    assert (len(sim.nodes()), held(sim)) == (4, [])


@simulated(catalog=make.catalog(make.L), simulated_boot_delay="30s")
async def test_recreated_pods_and_a_restart_keep_to_the_plan(sim):
    tight_fleet(sim)
    await sim.advance(10)
    sim.kill_controller()
    for pod in sim.pods():
        sim.delete(PODS, pod.key)
    await sim.advance(30)

    sim.start_controller()

    await sim.until_ready(14, timeout=15)
    assert len(sim.claims()) == 4


@simulated(simulated_boot_delay="30s")
async def test_a_hold_ends_as_soon_as_its_pods_are_gone(sim):
    sim.apply(make.pool(), make.deployment("web", 1))
    await sim.advance(10)
    sim.scale("web", 0)

    await sim.until(sim.nodes)
    await sim.advance(3)

    assert held(sim) == []


@simulated(catalog=make.catalog(make.instance_type("g", 4, "16Gi", 1.0, extra=GPU)))
async def test_a_pod_waits_for_its_gpu_to_be_registered(sim):
    sim.set_faults(gpu_delay_seconds=100)
    sim.apply(make.pool(), make.deployment("train", 1, extra=GPU))

    await sim.until_ready(1, timeout=110)

    assert [pod.phase for pod in sim.pods()] == ["Running"]
    assert len(sim.claims()) == 1


@simulated(catalog=make.catalog(make.M))
async def test_a_zone_whose_node_never_joins_breaks_no_spread_and_leaves_no_hold(sim):
    sim.apply(make.pool(disruption={"consolidateAfter": "Never"}))
    sim.apply(make.deployment("web", 9, topologySpreadConstraints=[make.spread("web", minDomains=3)]))
    sim.set_faults(never_join=(Nodes(zone="test-1c"),))

    await sim.advance(200)

    zones = Counter(sim.get(NODES, pod.node_name).labels[keys.ZONE] for pod in sim.ready_pods())
    assert (zones, held(sim), len(sim.claims())) == ({"test-1a": 1, "test-1b": 1}, [], 3)
    sim.set_faults(never_join=())
    await sim.until_ready(9, timeout=900)


@simulated
async def test_a_dearer_type_than_planned_still_takes_the_pods(sim):
    sim.set_faults(launch_dearest=True)
    sim.apply(make.pool(), make.deployment("web", 2))

    await sim.until_ready(2, timeout=5)

    assert [node.labels[keys.INSTANCE_TYPE] for node in sim.nodes()] == ["l"]


@simulated
async def test_a_cordon_that_is_not_ours_is_never_lifted(sim):
    sim.apply(make.pool(), make.deployment("web", 1))
    await sim.until_ready(1)
    await sim.advance(5)

    sim.patch(NODES, sim.nodes()[0].name, {"spec": {"unschedulable": True}})
    await sim.advance(3600)

    assert sim.nodes()[0].spec.unschedulable


@simulated
async def test_a_hold_with_a_damaged_deadline_is_lifted(sim):
    sim.apply(make.pool(), make.deployment("web", 1))
    await sim.until_ready(1)

    damaged = {"metadata": {"annotations": {HOLD_UNTIL: "soon"}}, "spec": {"unschedulable": True}}
    sim.patch(NODES, sim.nodes()[0].name, damaged)

    await sim.until(lambda: not held(sim), timeout=10)


@simulated(bind_pods="false")
async def test_with_binding_off_no_node_is_ever_cordoned(sim):
    cordons = []
    sim.on_change(NODES, lambda old, new: cordons.append(bool(new and new.spec.unschedulable)))
    tight_fleet(sim)

    await sim.until(lambda: sim.pods() and len(sim.ready_pods()) == len(sim.pods()))

    assert cordons
    assert not any(cordons)


@simulated(catalog=make.catalog(*SHAPES))
async def test_pods_that_arrive_over_several_batches_cost_little_more_than_one_plan(sim):
    sizes = [("250m", "1Gi"), ("1500m", "1Gi"), ("500m", "4Gi"), ("2", "6Gi"), ("750m", "512Mi")] * 2
    apps = {f"app{number}": size for number, size in enumerate(sizes)}
    rules = {name: {"topologySpreadConstraints": [make.spread(name)]} for name in list(apps)[::3]}
    pods = [make.replicas(name, 15, *size, **rules.get(name, {})) for name, size in apps.items()]
    at_once = plan(make.pool(), *pods, types=SHAPES).hourly_cost
    evicted = evictions(sim)

    sim.apply(make.pool())
    for name, size in apps.items():
        sim.apply(make.deployment(name, 0, *size, **rules.get(name, {})))
        for count in (5, 10, 15):
            sim.scale(name, count)
            await sim.advance(0.8)
    await sim.until_ready(150, timeout=5)

    assert len({claim.created_at for claim in sim.claims()}) >= 3
    assert (sim.hourly_cost() <= 1.07 * at_once, evicted) == (True, [])


@simulated(catalog=make.catalog(make.M), simulated_boot_delay="30s")
async def test_lost_answers_behind_a_stalled_watch_never_overfill_a_node(sim):
    sim.apply(make.pool(), make.deployment("web", 24, "1"))
    await sim.advance(10)
    link = sim.controller.link

    def lose_the_first_answer(method, path):
        if path.endswith("/binding"):
            link.faults = ApiFaults(answer_lost=0.5, watch_stalled=1, stall_seconds=60)
            link.after_write = lambda method, path: None

    link.after_write = lose_the_first_answer
    await sim.advance(70)
    link.faults = ApiFaults()
    await sim.until_ready(24)

    assert [pod.name for pod in sim.pods() if pod.phase == "Failed"] == []
