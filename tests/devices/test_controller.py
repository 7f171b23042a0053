"""Claims from a pending pod to a consolidated node, on virtual time."""

from moksu.api.devices import REQUESTED_DRIVERS
from moksu.api.nodeclaim import INITIALIZED
from moksu.api.resources import NODE_POOLS
from moksu.devices.memory import remembered
from tests import builders as b
from tests.devices.builders import ATTRIBUTES as A
from tests.devices.builders import NVIDIA, claim, device_class, need, sharing, template, using
from tests.devices.test_planning import TYPES
from tests.simulation.harness import evictions, simulated

GPUS = b.catalog(*TYPES)


def types_of(sim):
    return sorted(node.labels["node.kubernetes.io/instance-type"] for node in sim.nodes())


@simulated(catalog=GPUS)
async def test_a_node_is_initialised_by_its_slices_and_never_bought_twice(sim):
    sim.set_faults(gpu_delay_seconds=200)
    sim.apply(
        b.pool(),
        device_class(),
        template("gpu"),
        b.deployment("train", 4, **using("gpu")),
        b.deployment("web", 1),
    )
    await sim.advance(150)
    (waiting,) = sim.claims()
    assert waiting.annotations[REQUESTED_DRIVERS] == NVIDIA
    assert waiting.condition(INITIALIZED).reason == "DRADriverPoolsNotPublished"
    await sim.until_ready(5, timeout=80)
    await sim.advance(60)
    assert [(own.name, own.is_true(INITIALIZED)) for own in sim.claims()] == [(waiting.name, True)]


@simulated(catalog=GPUS)
async def test_a_types_devices_are_remembered_at_zero_and_across_a_restart(sim):
    sim.apply(b.pool(), device_class(), template("gpu"), b.deployment("train", 1, **using("gpu")))
    sim.apply(template("seen", need(1, f"has({A}.uuid)")), b.deployment("picky", 0, **using("seen")))
    await sim.until_ready(1)
    sim.scale("train", 0)
    await sim.until(lambda: not sim.nodes())
    assert [sighting.key for sighting in remembered(sim.get(NODE_POOLS, "default"))] == [("one", NVIDIA)]
    sim.restart_controller()
    sim.scale("picky", 1)  # only a real node's devices have a uuid
    await sim.until_ready(1)


@simulated(catalog=GPUS)
async def test_idle_devices_are_consolidated_away(sim):
    sim.apply(b.pool(), device_class(), template("gpu"), b.deployment("train", 4, **using("gpu")))
    await sim.until_ready(4)
    evicted = evictions(sim)
    sim.scale("train", 1)
    await sim.settle()
    assert (types_of(sim), len(sim.ready_pods()), len(evicted)) == (["one"], 1, 1)


@simulated(catalog=GPUS)
async def test_drift_moves_a_shared_claim_with_its_pods(sim):
    sim.apply(b.pool(), device_class(), claim("shared"), b.deployment("train", 3, **sharing("shared")))
    await sim.until_ready(3)
    (old,) = sim.nodes()
    sim.set_faults(image="2")
    await sim.settle()
    (new,) = sim.nodes()
    assert new.name != old.name
    assert len(sim.ready_pods()) == 3
