"""Static pools, minimum node counts, buffers, overlays and cluster-wide limits, in the controller."""

import pytest

from moksu.api import labels as keys
from moksu.api.resources import CAPACITY_BUFFERS, NODE_CLAIMS, NODE_OVERLAYS, NODE_POOLS
from moksu.api.settings import parse_settings
from moksu.planning.launches import plan_launches
from tests import builders as make
from tests.simulation.harness import evictions, simulated

STATIC = {"feature_gates": "StaticCapacity=true"}


def buffer(name, **spec):
    metadata = {"name": name, "namespace": "default"}
    return {
        "apiVersion": "autoscaling.x-k8s.io/v1beta1",
        "kind": "CapacityBuffer",
        "metadata": metadata,
        "spec": spec,
    }


def overlay(name, instance_type, **spec):
    spec["requirements"] = [make.requirement(keys.INSTANCE_TYPE, "In", instance_type)]
    return {
        "apiVersion": "karpenter.sh/v1alpha1",
        "kind": "NodeOverlay",
        "metadata": {"name": name},
        "spec": spec,
    }


@simulated(**STATIC)
async def test_a_static_pool_keeps_its_replicas_and_sheds_empty_nodes_first(sim):
    evicted = evictions(sim)
    sim.apply(make.pool(replicas=3), make.deployment("web", 1))
    await sim.until_ready(1)
    await sim.advance(600)
    assert len(sim.nodes()) == 3

    sim.patch(NODE_POOLS, "default", {"spec": {"replicas": 1}})
    await sim.advance(60)
    assert (len(sim.nodes()), evicted) == (1, [])

    sim.delete(NODE_CLAIMS, sim.claims()[0].name)
    await sim.advance(60)
    assert (len(sim.nodes()), len(sim.ready_pods())) == (1, 1)


@simulated(**STATIC)
async def test_a_static_pool_stops_at_its_node_limit_and_never_grows_for_pods(sim):
    sim.apply(make.pool(replicas=5, limits={"nodes": "2"}), make.deployment("web", 50))

    await sim.advance(600)

    assert len(sim.claims()) == 2


def test_a_cost_limit_counts_the_dearest_type_that_a_static_node_may_become():
    cluster = make.snapshot(make.pool("fixed", replicas=2), make.pool("dynamic"), *make.replicas("web", 10))
    plan = plan_launches(cluster, make.NOW, parse_settings({**STATIC, "max_hourly_cost": "0.9"}))

    assert {node.pool for node in plan.new_nodes} == {"fixed", "dynamic"}
    assert sum(max(choice.price for choice in node.choices) for node in plan.new_nodes) <= 0.9 + 1e-9


@simulated(**STATIC)
async def test_pending_pods_count_on_a_static_pool_before_buying_their_own(sim):
    sim.apply(make.pool("fixed", replicas=1), make.pool("dynamic"), make.deployment("web", 2))

    await sim.until_ready(2)

    assert [claim.pool_name for claim in sim.claims()] == ["fixed"]


@pytest.mark.parametrize(
    ("pool", "named"),
    [
        (make.pool(replicas=2), "StaticCapacity"),
        (make.pool(annotations={"moksu.sh/min-nodes": "two"}), "moksu.sh/min-nodes"),
    ],
)
@simulated
async def test_a_setting_that_cannot_work_gets_a_condition(sim, pool, named):
    sim.apply(pool)

    await sim.advance(60)

    assert named in sim.get(NODE_POOLS, "default").condition("CapacitySettingsValid").message
    assert sim.claims() == []


@simulated
async def test_a_minimum_node_count_outlasts_emptiness(sim):
    sim.apply(make.pool(annotations={"moksu.sh/min-nodes": "2"}))
    await sim.advance(5)
    names = [claim.name for claim in sim.claims()]

    await sim.advance(3600)

    assert len(names) == 2
    assert [claim.name for claim in sim.claims()] == names


@simulated(feature_gates="CapacityBuffer=true", simulated_boot_delay="60s", catalog=make.catalog(make.S))
async def test_a_buffer_keeps_room_warm_and_refills_it(sim):
    spare = buffer("spare", scalableRef={"apiGroup": "apps", "kind": "Deployment", "name": "web"}, replicas=2)
    sim.apply(
        make.pool(),
        make.deployment("web", 0),
        spare,
        buffer("lost", podTemplateRef={"name": "x"}, replicas=1),
    )
    await sim.advance(600)
    assert sim.get(CAPACITY_BUFFERS, "spare").is_true("Provisioning")
    assert "x does not exist" in sim.get(CAPACITY_BUFFERS, "lost").condition("ReadyForProvisioning").message

    sim.scale("web", 2)
    await sim.until_ready(2, timeout=2)
    await sim.advance(600)
    assert len(sim.nodes()) == 2

    sim.delete(CAPACITY_BUFFERS, "spare")
    await sim.until(lambda: len(sim.nodes()) == 1)


@simulated(feature_gates="CapacityBuffer=true", simulated_boot_delay="30s", catalog=make.catalog(make.S))
async def test_a_buffer_that_is_used_again_and_again_is_refilled_without_a_back_off(sim):
    spare = buffer("spare", scalableRef={"apiGroup": "apps", "kind": "Deployment", "name": "web"}, replicas=2)
    sim.apply(make.pool(), make.deployment("web", 0), spare)
    for replicas in range(2, 16, 2):
        await sim.advance(80)
        sim.scale("web", replicas)
        await sim.until_ready(replicas, timeout=2)


@simulated(feature_gates="NodeOverlay=true")
async def test_an_overlay_changes_what_is_bought_and_a_clashing_one_is_rejected(sim):
    sim.apply(overlay("b-discount", "l", price="0.01"), overlay("a-clash", "l", price="9"))
    sim.apply(make.pool(), make.deployment("web", 1))

    await sim.until_ready(1)

    (claim,) = sim.claims()
    assert claim.labels[keys.INSTANCE_TYPE] == "l"
    assert claim.annotations["karpenter.sh/price-overlay-applied"] == "true"
    assert sim.get(NODE_OVERLAYS, "b-discount").is_true("Ready")
    assert sim.get(NODE_OVERLAYS, "a-clash").condition("ValidationSucceeded").reason == "Conflict"


@simulated(max_hourly_cost="0.5")
async def test_a_spending_limit_holds_whatever_the_cloud_picks_and_tells_each_waiting_pod(sim):
    sim.set_faults(launch_dearest=True)
    spent = []
    sim.on_change(NODE_CLAIMS, lambda old, new: spent.append(sim.hourly_cost()))
    sim.apply(make.pool("a"), make.pool("b"), make.deployment("web", 14))

    await sim.advance(120)

    assert max(spent) == pytest.approx(0.5)
    told = {event.involved_object.name for event in sim.events("FailedScheduling") if "0.5" in event.message}
    assert {pod.name for pod in sim.pods() if not pod.ready} <= told
    assert len(sim.ready_pods()) == 10


@simulated(feature_gates="CapacityBuffer=true")
async def test_buffers_give_karpenters_reasons(sim):
    def reasons(name):
        return [condition.reason for condition in sim.get(CAPACITY_BUFFERS, name).conditions]

    sim.apply(
        make.pool(),
        buffer(
            "no-workload", scalableRef={"apiGroup": "apps", "kind": "Deployment", "name": "x"}, replicas=1
        ),
        buffer("no-template", podTemplateRef={"name": "shape"}, replicas=0),
        buffer("odd-kind", scalableRef={"apiGroup": "batch", "kind": "Job", "name": "x"}, replicas=1),
    )
    await sim.advance(5)
    assert reasons("no-workload") == ["ScalableRefNotFound", "NotReadyForProvisioning"]
    assert reasons("no-template") == ["PodTemplateNotFound", "NotReadyForProvisioning"]
    assert reasons("odd-kind") == ["ResolutionFailed", "NotReadyForProvisioning"]

    shape = {"metadata": {"name": "shape"}, "template": {"spec": make.pod_spec()}}
    sim.apply({"apiVersion": "v1", "kind": "PodTemplate", **shape})
    await sim.advance(2)

    assert reasons("no-template") == ["Resolved", "BufferEmpty"]
    before = sim.get(CAPACITY_BUFFERS, "no-template").status
    assert (before.pod_template_ref.name, before.pod_template_generation) == ("shape", 1)

    sim.apply({"apiVersion": "v1", "kind": "PodTemplate", **shape, "template": {"spec": make.pod_spec("2")}})
    await sim.advance(2)
    assert sim.get(CAPACITY_BUFFERS, "no-template").status.pod_template_generation == 2
