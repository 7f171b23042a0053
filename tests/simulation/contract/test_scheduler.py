"""Where the scheduler puts pods, and where it refuses to."""

from collections import Counter

from moksu.api.labels import HOSTNAME, ZONE
from moksu.api.resources import NODES, PODS
from tests import builders as build
from tests.simulation.contract.both import on_both


def homes(pods):
    return Counter(pod.node_name or "pending" for pod in pods)


def affinity(kind, app, key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


@on_both
async def test_replicas_are_spread_rather_than_packed(api):
    for name in "abc":
        await api.add_node(name, "8")
    await api.add(build.deployment("web", 6))
    assert homes(await api.placed(6)) == {"a": 2, "b": 2, "c": 2}


@on_both
async def test_the_emptier_node_is_preferred(api):
    await api.add_node("small", "2")
    await api.add_node("large", "8")
    await api.add(build.pod("one"))
    assert homes(await api.placed(1)) == {"large": 1}


@on_both
async def test_a_pod_waits_for_room_and_for_a_cordon_to_lift(api):
    await api.add_node("a", "2")
    await api.add_node("held", unschedulable=True)
    await api.add_node("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    await api.add(build.deployment("web", 3))
    assert homes(await api.placed(3)) == {"a": 2, "pending": 1}
    await api.patch(NODES, "held", {"spec": {"unschedulable": False}})
    await api.until(PODS, lambda pods: homes(pods) == {"a": 2, "held": 1})


@on_both
async def test_a_terminating_pod_keeps_its_room(api):
    await api.add_node("a", "1")
    await api.add(build.deployment("web", 1))
    (old,) = await api.placed(1)
    await api.evict(old)
    assert homes(await api.placed(1)) == {"pending": 1}
    await api.delete(old, grace_seconds=0)
    await api.until(PODS, lambda pods: homes(pods) == {"a": 1})


@on_both
async def test_a_cordoned_zone_still_counts_towards_skew(api):
    await api.add_node("a", labels={ZONE: "one"})
    await api.add_node("b", labels={ZONE: "two"}, unschedulable=True)
    await api.add(build.deployment("web", 3, topologySpreadConstraints=[build.spread("web")]))
    assert homes(await api.placed(3)) == {"a": 1, "pending": 2}


@on_both
async def test_affinity_and_anti_affinity(api):
    await api.add_node("a", labels={ZONE: "one"})
    await api.add_node("b", labels={ZONE: "two"})
    await api.add(
        build.pod(
            "db", labels={"app": "db"}, nodeName="a", affinity=affinity("podAntiAffinity", "batch", ZONE)
        )
    )
    await api.add(build.deployment("near", 2, affinity=affinity("podAffinity", "db", ZONE)))
    await api.add(build.deployment("batch", 2, affinity=affinity("podAntiAffinity", "batch", HOSTNAME)))
    assert homes(await api.placed(2, labels="app=near")) == {"a": 2}
    assert homes(await api.placed(2, labels="app=batch")) == {"b": 1, "pending": 1}


@on_both
async def test_a_host_port_is_taken_once(api):
    await api.add_node("a")
    manifest = build.deployment("proxy", 2)
    manifest["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    await api.add(manifest)
    assert homes(await api.placed(2)) == {"a": 1, "pending": 1}


@on_both
async def test_a_prefer_no_schedule_taint_outweighs_room_and_spreading_until_the_others_are_full(api):
    await api.add_node("leaving", "64", taints=[{"key": "leaving", "effect": "PreferNoSchedule"}])
    await api.add_node("staying", "8")
    await api.add(build.deployment("web", 10))
    assert homes(await api.placed(10)) == {"staying": 8, "leaving": 2}


@on_both
async def test_balance_between_cpu_and_memory_can_outweigh_room(api):
    for name, cpu, memory in (("even", "1500m", "6Gi"), ("lopsided", "100m", "9Gi")):
        await api.add_node(name)
        await api.add(build.pod(name, cpu, memory, nodeName=name))
    await api.add(build.pod("new", "100m", labels={"app": "new"}))
    assert homes(await api.placed(1, labels="app=new")) == {"even": 1}


@on_both
async def test_pods_that_request_nothing_still_make_a_node_less_attractive(api):
    for name in "ab":
        await api.add_node(name, "1")
    for index in range(6):
        await api.add(build.pod(f"idle-{index}") | {"spec": {"containers": [{"name": "c", "image": "x"}]}})
    assert homes(await api.placed(6)) == {"a": 3, "b": 3}
