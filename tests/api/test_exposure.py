"""Which services one node or one zone would take down."""

from msgspec.structs import replace

from moksu.api import labels
from moksu.api.core import Node
from moksu.api.exposure import Location, exposure_of, running_exposure
from moksu.api.meta import ObjectMeta
from tests.builders import deployment, pod, pool, replicas, requirement, typed
from tests.controllers.test_state_metrics import scrape
from tests.simulation.harness import simulated

NODES = {
    name: Node(metadata=ObjectMeta(name=name, labels={labels.ZONE: zone} if zone else {}))
    for name, zone in {"a1": "a", "a2": "a", "b1": "b", "x": "", "y": ""}.items()
}


def running(name, *nodes, kind="ReplicaSet", **spec):
    return [
        typed(pod(f"{name}-{index}", owner=(kind, name), nodeName=node, **spec))
        for index, node in enumerate(nodes)
    ]


def names(services):
    return [service.workload.removeprefix("default/") for service in services]


def test_services_are_sorted_by_what_would_take_them_down():
    pods = [
        *running("stacked", "a1", "a1"),
        *running("zonal", "a1", "a2", kind="StatefulSet"),
        *running("spread", "a1", "b1"),
        *running("unlabelled", "x", "y"),
        *running("single", "a1"),
        *running("job", "a1", "a1", kind="Job"),
        *running("agent", "a1", "a2", kind="DaemonSet"),
        *running("steps", "a1", "a1", kind="Workflow", restartPolicy="Never"),
    ]
    exposure = running_exposure(pods, NODES)
    assert exposure.services == 4
    assert names(exposure.on_one_node) == ["stacked"]
    assert names(exposure.in_one_zone) == ["stacked", "zonal"]


def test_replicas_that_are_not_ready_protect_nothing():
    first, second = running("web", "a1", "b1")
    waiting = typed(pod("web-9", owner=("ReplicaSet", "web")))
    [service] = running_exposure([first, replace(second, ready=False), waiting], NODES).on_one_node
    assert (service.node, service.serving, service.replicas) == ("a1", 1, 3)
    starting = running_exposure([replace(first, ready=False), replace(second, ready=False)], NODES)
    assert (starting.services, starting.in_one_zone) == (1, ())


def test_planned_pods_serve_where_they_are_planned():
    first, second, third = map(typed, replicas("web", 3))
    exposure = exposure_of([(first, Location("new-1", "a")), (second, Location("new-2", "a")), (third, None)])
    assert (names(exposure.on_one_node), names(exposure.in_one_zone)) == ([], ["web"])


@simulated
async def test_gauges_name_the_exposed_services(sim):
    one_zone = requirement(labels.ZONE, "In", "test-1a")
    sim.apply(pool(requirements=[one_zone]), deployment("web", 2, "5"), deployment("single", 1))
    await sim.until_ready(3)
    values = scrape(sim)
    assert values("moksu_replicated_services") == [1]
    assert values("moksu_exposed_services", failure_domain="node") == [0]
    assert values("moksu_exposed_service_replicas", workload="web", failure_domain="zone") == [2]
