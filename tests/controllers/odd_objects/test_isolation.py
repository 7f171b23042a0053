"""Whatever an API server accepts affects only its own object, pool or node."""

import asyncio
from contextlib import suppress

import pytest
from prometheus_client import REGISTRY

from moksu.api.crds import DEFINITIONS
from moksu.api.resources import NODE_CLAIMS, resource_for
from moksu.controllers import provisioning
from moksu.controllers.manager import watched_resources
from moksu.controllers.state_metrics import StateGauges
from moksu.kube.errors import ApiError
from tests import builders as make
from tests.controllers.odd_objects.mutations import NAMESPACE, TENANT, mutated, tenant
from tests.simulation.harness import evictions, run, simulated

GATES = "NodeOverlay=true,CapacityBuffer=true,NodeRepair=true"


def mutate_every_kind(sim, rng, share):
    changes = []
    for resource in watched_resources(sim.settings):
        records = [record for record in sim.server.table(resource) if _is_the_tenants(record.metadata)]
        assert records or sim.elapsed > 60, f"the tenant has no {resource.kind}"
        if records and rng.random() < share:
            record = rng.choice(records)
            body, change = mutated(record.json, rng)
            changes.append(change)
            if resource.kind in DEFINITIONS:
                with suppress(ApiError):
                    part = "" if body.get("status") == record.json.get("status") else "status"
                    sim.server.replace(resource, record.key, body, part)
            else:
                sim.server.store(resource, record, body)  # as if it had been created so
    return changes


def _is_the_tenants(metadata):
    names = (metadata["name"], metadata.get("namespace"))
    return NAMESPACE in names or TENANT.items() <= metadata.get("labels", {}).items()


async def others_scale_up_and_down(sim, share=1.0):
    sim.apply(make.pool(), make.deployment("shop", 0), tenant())
    for manifest in tenant():
        if manifest["kind"] == "VerticalPodAutoscaler":
            sim.patch(resource_for(manifest["apiVersion"], manifest["kind"]), "odd/odd", manifest, "status")
    await sim.advance(20)
    rng = sim.random("mutations")
    for replicas, cost in ((6, 0.3), (1, 0.1)):
        print(*mutate_every_kind(sim, rng, share), sep="\n")
        sim.scale("shop", replicas)
        await sim.until_ready(replicas, "app=shop", timeout=30)
        await sim.until(lambda cost=cost: _cost_of_default_pool(sim) == pytest.approx(cost), timeout=1800)
        assert "".join(StateGauges(sim.controller.context).lines())


def _cost_of_default_pool(sim):
    return sum(sim.price_of(each) for each in sim.cloud.instances() if each.claim_name.startswith("default"))


@pytest.mark.parametrize("seed", range(3))
def test_a_tenants_odd_objects_stop_no_other_pool(seed):
    run(others_scale_up_and_down, seed=seed, feature_gates=GATES)


@simulated
async def test_a_daemon_set_that_cannot_be_read_is_named_and_stops_nothing(sim):
    sim.apply(make.pool(), make.daemon_set("poison", memory="1e120", nodeSelector={"none": "x"}))
    sim.apply(make.deployment("web", 1))

    await sim.until_ready(1, timeout=10)

    (event,) = sim.events("Unreadable")
    assert (event.involved_object.kind, event.involved_object.name) == ("DaemonSet", "poison")
    assert "containers[0].resources.requests.memory" in event.message


@simulated
async def test_a_claim_whose_lifetime_cannot_be_read_never_expires_and_can_be_deleted(sim):
    spans = {"expireAfter": "9999999999h", "terminationGracePeriod": "9999999999h"}
    spec = {"nodeClassRef": make.CLASS_REF, "requirements": [], **spans}
    sim.apply(
        {"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "odd"}, "spec": spec}
    )
    await sim.advance(10)
    assert sim.claims()[0].spec.expire_after == "Never"

    sim.delete(NODE_CLAIMS, "odd")

    await sim.until(lambda: not sim.claims(), timeout=30)


@simulated
async def test_a_pass_that_fails_is_counted(sim, monkeypatch):
    def panics():
        return REGISTRY.get_sample_value(
            "controller_runtime_reconcile_panics_total", {"controller": "provisioner"}
        )

    await sim.advance(1)
    before = panics()
    monkeypatch.setattr(provisioning, "_may_need_nodes", None)
    sim.controller.context.replan.set()
    await asyncio.sleep(25)
    monkeypatch.undo()
    sim.journal.first_bug = None

    assert panics() == before + 3


@simulated
async def test_a_pod_that_cannot_be_read_keeps_its_node_until_that_is_deleted(sim):
    sim.apply(make.pool(), make.deployment("web", 1, "7"))
    await sim.until_ready(1)
    (claim,), evicted = sim.claims(), evictions(sim)
    sim.apply(make.pod("odd", "100m", "1e120", owner=("Spark", "odd"), nodeName=claim.status.node_name))

    sim.scale("web", 0)
    await sim.advance(1800)

    assert (evicted, [claim.name for claim in sim.claims()]) == ([], [claim.name])
    assert "Its node is kept" in sim.events("Unreadable")[0].message
    sim.delete(NODE_CLAIMS, claim.name)
    await sim.until(lambda: sim.get(NODE_CLAIMS, claim.name) is None, timeout=60)


@simulated
async def test_a_daemon_set_that_no_machine_could_run_stops_no_launch(sim):
    sim.apply(make.pool(), make.daemon_set("greedy", memory="8Ei"), make.deployment("web", 1))

    await sim.until_ready(1, timeout=10)
    await sim.settle()

    assert len(sim.claims()) == 1
