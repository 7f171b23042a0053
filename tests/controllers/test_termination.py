import pytest
from prometheus_client import REGISTRY

from moksu.api import labels as keys
from moksu.api.resources import NODE_CLAIMS, NODE_POOLS, NODES, PDBS, PODS, VOLUME_ATTACHMENTS
from tests import builders as make
from tests.simulation.harness import evictions, simulated

PROTECTED = {keys.DO_NOT_DISRUPT: "true"}


async def node_with(sim, *workloads, pods=1, **template):
    sim.apply(make.pool(template=template, disruption={"consolidateAfter": "Never"}), workloads)
    await sim.until_ready(pods)
    await sim.advance(5)
    (claim,) = sim.claims()
    return claim


async def until_gone(sim, claim, timeout=600):
    """Returns how long it took."""
    started = sim.elapsed
    await sim.until(lambda: sim.get(NODE_CLAIMS, claim.name) is None, timeout)
    return sim.elapsed - started


@simulated
async def test_pods_leave_in_tiers_and_each_tier_finishes_first(sim):
    critical = {"priorityClassName": "system-node-critical", "namespace": "kube-system"}
    claim = await node_with(
        sim,
        make.daemon_set("critical-daemon", **critical),
        make.deployment("critical", 1, cpu="100m", **critical),
        make.daemon_set("daemon"),
        make.deployment("web", 1),
        make.daemon_set("tolerant", tolerations=[{"operator": "Exists"}]),
        pods=5,
    )
    sim.set_faults(pod_stop_seconds=20)
    evicted = evictions(sim)

    sim.delete(NODE_CLAIMS, claim.name)

    assert await until_gone(sim, claim) >= 80
    assert [pod.labels["app"] for pod in evicted] == ["web", "daemon", "critical", "critical-daemon"]


@simulated
async def test_deleting_a_node_closes_it_and_takes_its_claim_and_instance_too(sim):
    claim = await node_with(sim, make.deployment("web", 1))

    sim.delete(NODES, claim.status.node_name)
    await sim.advance(1)

    node = sim.get(NODES, claim.status.node_name)
    assert [taint.key for taint in node.spec.taints] == [keys.DISRUPTED_TAINT]
    assert keys.EXCLUDE_FROM_LOAD_BALANCERS in node.labels
    await until_gone(sim, claim, timeout=15)
    await sim.until_ready(1)
    assert len([*sim.cloud.instances()]) == 1


@simulated
async def test_a_budget_holds_the_drain_by_name_until_it_is_lifted(sim):
    claim = await node_with(sim, make.deployment("web", 1), make.pdb("web", minAvailable=1))
    (pod,) = sim.pods()

    sim.delete(NODE_CLAIMS, claim.name)
    await sim.advance(3600)

    assert sim.get(PODS, pod.key).active
    assert "PodDisruptionBudget web" in sim.get(NODE_CLAIMS, claim.name).condition("Drained").message
    sim.delete(PDBS, "web")
    assert await until_gone(sim, claim) < 8


APART = {"topologyKey": keys.ZONE, "labelSelector": {"matchLabels": {"app": "web"}}}


@pytest.mark.parametrize(
    "rule",
    [
        {"topologySpreadConstraints": [make.spread("web")]},
        {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}},
    ],
    ids=["spread", "anti-affinity"],
)
@simulated
async def test_a_pod_that_holds_a_drain_still_keeps_its_twin_out_of_its_zone(sim, rule):
    web = make.deployment("web", 1, "1500m", annotations=PROTECTED, **rule)
    elsewhere = make.deployment("other", 1, "1500m", nodeSelector={keys.ZONE: make.ZONES[1]})
    claim = await node_with(sim, web)
    sim.apply(elsewhere)
    await sim.until_ready(2)

    sim.delete(NODE_CLAIMS, claim.name)
    await sim.advance(5)
    sim.scale("web", 2)

    await sim.until_ready(3, timeout=120)
    assert len(sim.claims()) == 3


@simulated
async def test_do_not_disrupt_holds_the_drain_for_its_duration(sim):
    claim = await node_with(sim, make.deployment("job", 1, annotations={keys.DO_NOT_DISRUPT: "10m"}))

    sim.delete(NODE_CLAIMS, claim.name)

    assert 590 <= await until_gone(sim, claim, timeout=700) <= 610


@pytest.mark.parametrize("obstacle", ["budget", "annotation"])
@simulated
async def test_a_deadline_deletes_a_protected_pod_in_time_for_its_whole_grace_period(sim, obstacle):
    web = make.deployment("web", 1, annotations=PROTECTED if obstacle == "annotation" else None)
    budgets = [make.pdb("web", maxUnavailable=0)] if obstacle == "budget" else []
    claim = await node_with(sim, web, *budgets, terminationGracePeriod="2m")
    sim.set_faults(pod_stop_seconds=3600)
    (pod,), started = sim.pods(), sim.elapsed

    sim.delete(NODE_CLAIMS, claim.name)

    await sim.until(lambda: sim.get(PODS, pod.key).deleting)
    assert sim.elapsed - started == pytest.approx(90, abs=1.5)
    assert await until_gone(sim, claim) == pytest.approx(30, abs=8)


@simulated
async def test_a_node_older_than_its_pools_deadline_says_that_it_is_exempt(sim):
    claim = await node_with(sim, make.deployment("web", 1, annotations=PROTECTED))
    sim.patch(NODE_POOLS, "default", {"spec": {"template": {"spec": {"terminationGracePeriod": "2m"}}}})

    sim.delete(NODE_CLAIMS, claim.name)
    await sim.advance(600)

    assert "older than its pool's" in sim.get(NODE_CLAIMS, claim.name).condition("Drained").message


@simulated
async def test_the_instance_outlives_its_volume_attachments(sim):
    claim = await node_with(sim, make.deployment("web", 1))
    spec = {"attacher": "ebs", "nodeName": claim.status.node_name, "source": {"persistentVolumeName": "data"}}
    sim.apply(
        {
            "apiVersion": "storage.k8s.io/v1",
            "kind": "VolumeAttachment",
            "metadata": {"name": "a"},
            "spec": spec,
        }
    )

    sim.delete(NODE_CLAIMS, claim.name)
    await sim.advance(600)

    assert claim.provider_id in [instance.machine.provider_id for instance in sim.cloud.instances()]
    assert sim.get(NODE_CLAIMS, claim.name).condition("VolumesDetached").reason == "AwaitingVolumeDetachment"
    sim.delete(VOLUME_ATTACHMENTS, "a")
    assert await until_gone(sim, claim) < 8


@pytest.mark.parametrize("writes", range(1, 14))
@simulated
async def test_a_kill_after_any_write_of_a_termination_leaks_nothing(sim, writes):
    claim = await node_with(sim, make.deployment("web", 1))
    sim.controller.kill_after_writes(writes, "/node")
    sim.delete(NODE_CLAIMS, claim.name)
    await sim.advance(30)

    sim.restart_controller()
    await until_gone(sim, claim, timeout=30)
    await sim.until_ready(1)

    assert (len(sim.claims()), len(sim.nodes()), len([*sim.cloud.instances()])) == (1, 1, 1)


@simulated(catalog=make.catalog(make.instance_type("s", 2, "8Gi", 0.10, spot=0.03)))
async def test_an_interruption_counts_as_one_disruption(sim):
    claim = await node_with(sim, make.deployment("web", 1))
    series = {"reason": "spot_interrupted", "nodepool": "default", "capacity_type": "spot"}
    before = REGISTRY.get_sample_value("karpenter_nodeclaims_disrupted_total", series) or 0

    sim.interrupt(claim.status.node_name, 120)
    await until_gone(sim, claim)

    assert REGISTRY.get_sample_value("karpenter_nodeclaims_disrupted_total", series) == before + 1


@simulated
async def test_a_claim_outlasts_a_node_that_another_finalizer_holds(sim):
    claim = await node_with(sim, make.deployment("web", 1))
    finalizers = [keys.TERMINATION_FINALIZER, "example.com/hold"]
    sim.patch(NODES, claim.status.node_name, {"metadata": {"finalizers": finalizers}})

    sim.delete(NODE_CLAIMS, claim.name)
    await sim.advance(600)

    assert sim.get(NODE_CLAIMS, claim.name).is_true("InstanceTerminating")
    assert claim.provider_id not in [instance.machine.provider_id for instance in sim.cloud.instances()]
    sim.patch(NODES, claim.status.node_name, {"metadata": {"finalizers": None}})
    assert await until_gone(sim, claim) < 2


@simulated
async def test_a_pod_that_is_stopping_already_must_stop_by_the_deadline(sim):
    slow = make.deployment("slow", 1, terminationGracePeriodSeconds=3600)
    claim = await node_with(sim, slow, terminationGracePeriod="2m")
    sim.set_faults(pod_stop_seconds=7200)
    (pod,) = sim.pods()
    sim.scale("slow", 0)
    await sim.advance(1000)

    sim.delete(NODE_CLAIMS, claim.name)
    await sim.advance(5)

    assert sim.get(PODS, pod.key).deleted_at == sim.get(NODE_CLAIMS, claim.name).termination_deadline


@simulated
async def test_a_node_and_its_claim_are_counted_as_gone_once(sim):
    def gone():
        samples = [sample for metric in REGISTRY.collect() for sample in metric.samples]
        names = ("karpenter_nodes_terminated_total", "karpenter_nodeclaims_terminated_total")
        return [sum(sample.value for sample in samples if sample.name == name) for name in names]

    claim = await node_with(sim, make.deployment("web", 1))
    before, last = gone(), {}
    for kind in (NODES, NODE_CLAIMS):
        sim.on_change(kind, lambda old, new, kind=kind: None if new else last.setdefault(kind, old))
    sim.delete(NODE_CLAIMS, claim.name)
    await until_gone(sim, claim)
    await sim.advance(60)

    # A write that raced the release brings the finalizer back to the cache, ahead of the deletion.
    for kind in (NODES, NODE_CLAIMS):
        store = sim.controller.context.cache.store(kind)
        store.watched(last[kind])
        await sim.advance(30)
        store.watched_deletion(last[kind])

    assert gone() == [count + 1 for count in before]
