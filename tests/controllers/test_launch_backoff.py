"""Pods whose nodes join and then do not take them."""

import asyncio

import pytest

from moksu.api import labels as keys
from moksu.api.resources import NODE_CLAIMS, NODE_POOLS, NODES
from tests import builders as make
from tests.controllers.test_capacity import buffer
from tests.simulation.harness import simulated

TEAM = {"team": "a"}


def tainted(node):
    taints = [{"key": taint.key, "effect": taint.effect} for taint in node.spec.taints]
    return {"spec": {"taints": [*taints, {"key": "chaos", "effect": "NoSchedule"}]}}, ""


def relabelled(node):
    return {"metadata": {"labels": {"team": "b"}}}, ""


def shrunk(node):
    return {"status": {"allocatable": {"cpu": "100m"}}}, "status"


def spoil_new_nodes(sim, change):
    """Returns a list that grows by the time of each launch in the pool `a`."""
    launches, known = [], {node.name for node in sim.nodes()}

    def spoil(name):
        sim.patch(NODES, name, *change(sim.get(NODES, name)))

    def node_changed(old, new):
        if new and new.name not in known and keys.REGISTERED in new.labels and new.labels.get("team") == "a":
            known.add(new.name)
            asyncio.get_running_loop().call_soon(spoil, new.name)

    def claim_changed(old, new):
        if old is None and new.pool_name == "a":
            launches.append(sim.elapsed)

    sim.on_change(NODES, node_changed)
    sim.on_change(NODE_CLAIMS, claim_changed)
    return launches


@pytest.mark.parametrize(
    ("change", "cause"),
    [(tainted, "the taint chaos:NoSchedule"), (relabelled, "lacks the label team=a"), (shrunk, "less cpu")],
)
@simulated
async def test_a_pod_buys_a_few_nodes_an_hour_and_is_told_why(sim, change, cause):
    launches = spoil_new_nodes(sim, change)
    sim.apply(make.pool("a", labels=TEAM), make.deployment("web", 1, nodeSelector=TEAM))

    await sim.advance(3600)

    assert sum(moment < 60 for moment in launches) == 4
    assert sum(moment >= 60 for moment in launches) == 4
    assert cause in sim.events("LaunchBackOff")[-1].message


@simulated
async def test_other_pods_are_not_slowed_and_an_edit_to_the_pool_is_tried_at_once(sim):
    launches = spoil_new_nodes(sim, tainted)
    sim.apply(make.pool("a", labels=TEAM), make.deployment("web", 1, nodeSelector=TEAM))
    await sim.advance(300)

    sim.apply(make.deployment("other", 1, tolerations=[{"key": "chaos", "operator": "Exists"}]))
    await sim.until_ready(1, "app=other", timeout=5)

    before = len(launches)
    sim.patch(NODE_POOLS, "a", {"spec": {"weight": 2}})
    await sim.until(lambda: len(launches) > before, timeout=2)


@pytest.mark.parametrize("buyer", ["buffer", "pod that is slow to stop"])
@simulated(feature_gates="CapacityBuffer=true")
async def test_room_for_pods_that_are_not_pending_is_bought_as_slowly(sim, buyer):
    web = make.deployment("web", 1, "1500m", terminationGracePeriodSeconds=900) | {"kind": "StatefulSet"}
    sim.apply(make.pool("a", labels=TEAM), web)
    await sim.until_ready(1)
    launches = spoil_new_nodes(sim, tainted)
    if buyer == "buffer":
        sim.apply(
            buffer(
                "spare", scalableRef={"apiGroup": "apps", "kind": "StatefulSet", "name": "web"}, replicas=1
            )
        )
    else:
        sim.set_faults(pod_stop_seconds=900)
        sim.delete(NODE_CLAIMS, sim.claims()[0].name)

    await sim.advance(600)

    assert 2 <= len(launches) <= 6


@simulated(simulated_boot_delay="20s", bind_pods="false")
async def test_a_workload_that_keeps_growing_never_waits(sim):
    sim.apply(make.pool(), make.deployment("web", 0))

    for replicas in range(2, 30, 2):
        sim.scale("web", replicas)
        await sim.advance(7)

    await sim.until_ready(28, timeout=25)
    assert sim.events("LaunchBackOff") == []
