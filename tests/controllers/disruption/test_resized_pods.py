"""A pod that was resized in place is moved once, onto a node that fits the pod that comes back."""

import pytest

from moksu.api.resources import PODS
from tests import builders as b
from tests.simulation.harness import evictions, simulated


def resize(sim, pod, cpu):
    sim.patch(PODS, pod.key, {"spec": {"containers": b.pod_spec(cpu)["containers"]}})


@simulated
async def test_a_shrunken_pod_is_not_moved_to_a_node_that_its_template_would_not_fit(sim):
    sim.apply(b.pool(), b.deployment("web", 1, "3"))
    (pod,) = await sim.until_ready(1)
    evicted = evictions(sim)
    resize(sim, pod, "500m")
    await sim.settle()
    assert evicted == []


@pytest.mark.parametrize("budget", [[], [b.pdb("web", maxUnavailable=1)]])
@simulated
async def test_drift_buys_once_for_the_template_and_its_pods_do_not_wait(sim, budget):
    sim.apply(b.pool(), b.deployment("web", 2, "3"), budget)
    for pod in await sim.until_ready(2):
        resize(sim, pod, "500m")
    old = {node.name for node in sim.nodes()}
    evicted = evictions(sim)
    sim.set_faults(image="2")
    await sim.until(lambda: evicted)
    await sim.until(lambda: any(pod.node_name not in old for pod in sim.ready_pods()), timeout=15)
    await sim.settle()
    assert (len(sim.ready_pods()), len(evicted), sim.hourly_cost()) == (2, 2, pytest.approx(0.4))
