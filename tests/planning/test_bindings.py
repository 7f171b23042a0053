"""What the binder leaves to kube-scheduler, and the room that kube-scheduler has promised."""

from dataclasses import replace

import pytest

from moksu.api import labels as keys
from moksu.api.resources import NODE_CLAIMS, PODS, VOLUME_CLAIMS
from moksu.api.settings import Settings
from moksu.api.storage import SELECTED_NODE
from moksu.api.timestamps import format_timestamp
from moksu.catalog.types import Choice
from moksu.planning.binding import plan_bindings
from moksu.planning.model.binding_rules import can_bind
from moksu.planning.plan import NewNode
from tests.builders import NOW, M, deployment, pod, pool, snapshot, spread, typed
from tests.planning.helpers import A, apart, bought, claim_for, deleting, near, node, plan
from tests.planning.rules.test_volumes import bound, claim, storage_class, user
from tests.simulation.harness import simulated

ALIAS = "topology.ebs.csi.aws.com/zone"
EMPTY = NewNode(pool="default", choices=(Choice(M, M.offerings[0]),), requirements=(), pods=(), requests={})


def is_bound(wanted, *others, without_label=""):
    """Whether the pod is bound to `held`, a node of 4 CPUs in zone A that was bought for it."""
    its_claim, held = claim_for(replace(EMPTY, pods=(typed(wanted),)), "held")
    held["metadata"]["labels"].pop(without_label, None)
    return bool(plan_bindings(snapshot(pool(), its_claim, held, wanted, *others), NOW, Settings()).sequences)


def nominated(manifest, node_name):
    manifest["status"]["nominatedNodeName"] = node_name
    return manifest


def being_made(name, node_name):
    manifest = claim(name)
    manifest["metadata"]["annotations"] = {SELECTED_NODE: node_name}
    return [manifest, storage_class()]


def made(name, *arguments, **spec):
    its_claim, volume = bound(name, *arguments, **spec)
    return [its_claim | {"status": {"phase": "Bound"}}, volume]


@pytest.mark.parametrize(
    "spec",
    [
        {"schedulerName": "volcano"},
        {"schedulingGates": [{"name": "quota"}]},
        {"resourceClaims": [{"name": "gpu"}]},
        {"volumes": [{"name": "scratch", "ephemeral": {}}]},
        {"workloadRef": {"name": "gang", "podGroup": "workers"}},
        {"aFieldOfALaterKubernetes": True},
        {"hostNetwork": True, "hostUsers": False},
        {"initContainers": [{"name": "watch", "restartPolicyRules": [{"action": "RestartAllContainers"}]}]},
    ],
)
def test_a_pod_that_needs_its_scheduler_is_not_bound_and_nor_is_its_successor(spec):
    assert not is_bound(pod("web", **spec))
    assert not can_bind(typed(pod("web", nodeName="old", **spec)))


def test_fields_that_do_not_concern_scheduling_are_no_obstacle():
    assert is_bound(pod("web", hostUsers=False, serviceAccountName="web", dnsConfig={"options": []}))


def test_a_read_write_once_pod_volume_waits_for_its_last_pod_to_end():
    volume, wanted = made("data", A, accessModes=["ReadWriteOncePod"]), user("new", "data")
    assert is_bound(wanted, volume)
    assert not is_bound(wanted, volume, node("old"), deleting(user("last", "data", nodeName="old")))


def test_a_claim_that_only_names_its_volume_is_not_bound_yet():
    assert not is_bound(user("db", "data"), bound("data", A))


@pytest.mark.parametrize(
    "objects",
    [
        [pod("web", nodeSelector={ALIAS: A})],
        [user("db", "data"), made("data", A, ALIAS)],
        [pod("web", labels={"app": "web"}, topologySpreadConstraints=[spread("web", ALIAS)])],
    ],
)
def test_a_label_counts_only_once_the_node_has_it(objects):
    assert is_bound(*objects)
    assert not is_bound(*objects, without_label=ALIAS)


def promises(node_name):
    return [
        [nominated(pod("high", 3), node_name)],
        [user("db", "data", cpu=3), *being_made("data", node_name)],
    ]


@pytest.mark.parametrize("promise", promises("held"))
def test_promised_room_is_not_given_to_another_pod(promise):
    assert is_bound(pod("web", 1), promise)
    assert not is_bound(pod("web", 2), promise)


@pytest.mark.parametrize("promise", promises("old"))
def test_promised_room_is_not_planned_for_another_pod_nor_bought_again(promise):
    result = plan(pool(), node("old"), promise)
    assert (result.new_nodes, result.unschedulable) == ((), ())
    assert bought(plan(pool(), node("old"), promise, pod("web", 2))) == ["s"]


@pytest.mark.parametrize("rule", [near, apart])
def test_a_nominated_pod_keeps_others_away_but_is_no_company_yet(rule):
    high = nominated(pod("high", labels={"app": "high"}), "old")
    assert not is_bound(pod("web", affinity=rule("high", keys.ZONE)), node("old"), high)


@pytest.mark.parametrize(("volume_age", "is_promised"), [(1, True), (3600, False)])
def test_a_bound_claim_promises_its_node_only_to_the_pod_that_it_was_made_for(volume_age, is_promised):
    (its_claim, volume), waiting = made("data", A), user("db", "data") | {"status": {}}
    its_claim["metadata"]["annotations"] = {SELECTED_NODE: "old"}
    volume["metadata"]["creationTimestamp"] = format_timestamp(NOW - volume_age)
    waiting["metadata"]["creationTimestamp"] = format_timestamp(NOW - 10)
    assert bool(snapshot(node("old"), its_claim, volume, waiting).promised_pods) == is_promised


@pytest.mark.parametrize("promise", ["nominated", "volume"])
@simulated
async def test_an_empty_node_stays_for_as_long_as_it_is_promised_to_a_pod(sim, promise):
    sim.apply(pool(disruption={"consolidateAfter": "0s"}), deployment("web", 1))
    (web,) = await sim.until_ready(1)
    # The in-memory scheduler never keeps a pod waiting in either way, so the test takes its part.
    sim.apply(storage_class(), claim("data"), user("db", "data", schedulerName="test"))
    if promise == "nominated":
        sim.patch(PODS, "db", {"status": {"nominatedNodeName": web.node_name}}, "status")
    else:
        sim.patch(VOLUME_CLAIMS, "data", {"metadata": {"annotations": {SELECTED_NODE: web.node_name}}})
    sim.scale("web", 0)

    await sim.advance(600)
    assert [kept.name for kept in sim.nodes() if not kept.spec.taints] == [web.node_name]

    sim.delete(PODS, "db")
    await sim.until(lambda: not sim.objects(NODE_CLAIMS))


@simulated
async def test_a_binding_gets_the_event_that_kube_scheduler_would_give_it(sim):
    sim.apply(pool(), deployment("web", 1))
    (web,) = await sim.until_ready(1)
    (event,) = await sim.until(lambda: sim.events("Scheduled"))
    assert event.involved_object.uid == web.uid
    assert event.message == f"Successfully assigned {web.key} to {web.node_name}"
