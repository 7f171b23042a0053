"""What is bought for pods with resource claims, and why nothing is."""

import random
from dataclasses import replace

import pytest

from moksu.api import labels as keys
from moksu.api.devices import POD_CLAIM_NAME, REQUESTED_DRIVERS
from moksu.api.settings import parse_settings
from moksu.planning.planner import plan_provisioning, prepare
from moksu.planning.verifier import verify
from tests import builders as b
from tests.devices.builders import ATTRIBUTES as A
from tests.devices.builders import (
    NVIDIA,
    allocated,
    claim,
    device,
    device_class,
    gpu_type,
    gpus,
    need,
    resource_slice,
    sharing,
    template,
    using,
)
from tests.devices.test_allocation import picks_for, random_case
from tests.planning import helpers
from tests.planning.disruption import clusters
from tests.planning.helpers import bought, claims_for, left_out, node, refusal

ONE = gpu_type("one", gpus(1, model="t4"), 0.5)
FOUR = gpu_type("four", [device(f"gpu-{number}", model="t4", numa=number // 2) for number in range(4)], 1.8)
BIG = gpu_type("big", gpus(2, model="h100", memory="80Gi"), 8.0)
TYPES = (b.S, ONE, FOUR, BIG)
T4, H100 = f"{A}.model == 't4'", f"{A}.model == 'h100'"
SAME_NUMA = [{"matchAttribute": f"{NVIDIA}/numa"}]


def plan(*manifests, pool=None, types=TYPES, **flags):
    return helpers.plan(pool or b.pool(), device_class(), *manifests, types=types, **flags)


def workload(name, count, *needs, **more):
    return [template(name, *needs, **more), *b.replicas(name, count, **using(name))]


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        (workload("a", 1), ["one"]),
        (workload("a", 5), ["four", "one"]),
        (workload("a", 2, need(3)), ["four", "four"]),
        (workload("a", 1, need(3)) + workload("b", 1), ["four"]),
        (
            workload("a", 1, need(1, f"device.capacity['{NVIDIA}'].memory.isGreaterThan(quantity('40Gi'))")),
            ["big"],
        ),
        (workload("a", 4, need("All")), ["one"] * 4),
        (workload("a", 1, need("All", H100)) + workload("b", 1, need(1, H100)), ["big", "big"]),
        (workload("a", 2, need(2), constraints=SAME_NUMA), ["four"]),
        (workload("a", 1, [need(1, H100), need(2, T4)]), ["big"]),
        (workload("a", 2, [need(3, H100), need(2, T4)]), ["four"]),
    ],
)
def test_the_cheapest_nodes_that_have_the_devices_are_bought(manifests, expected):
    result = plan(manifests)
    assert (bought(result), left_out(result)) == (expected, 0)
    assert all(
        new.drivers == {NVIDIA} and all("/" not in name for name in new.requests) for new in result.new_nodes
    )


def test_a_claim_lists_no_type_that_lacks_the_devices():
    (new,) = plan(workload("a", 1, need(1, T4))).new_nodes
    assert helpers.listed(new, keys.INSTANCE_TYPE) == {"one", "four"}


def test_a_later_alternative_is_bought_when_a_limit_or_the_policy_says_so():
    manifests = workload("a", 1, [need(1, H100), need(1, T4)])
    assert bought(plan(manifests, pool=b.pool(limits={"nvidia.com/gpu": 1}))) == ["one"]
    assert bought(plan(manifests, preference_policy="Ignore")) == ["one"]


def test_a_pod_that_could_take_anothers_only_devices_gets_another_node():
    picky = workload("picky", 1, need(2, f"{A}.?numa.orValue(1) == 0"))
    assert bought(plan(picky, workload("any", 2), types=(FOUR,))) == ["four", "four"]


def test_a_gpu_is_not_given_both_to_a_claim_and_to_an_extended_resource():
    both = replace(ONE, allocatable=ONE.capacity)
    assert (
        len(plan(workload("a", 1), b.pod("plugin", extra={"nvidia.com/gpu": "1"}), types=(both,)).new_nodes)
        == 2
    )


def test_limits_count_the_devices():
    result = plan(workload("a", 8), cluster_limits="gpu=5")
    assert (bought(result), left_out(result), refusal(result).rule) == (["four", "one"], 3, "cluster-limit")


def test_pods_without_claims_are_packed_beside_them():
    result = plan(workload("a", 4), b.replicas("web", 40))
    assert left_out(result) == 0
    assert sum(new.choice.instance_type.capacity.get("nvidia.com/gpu", 0) for new in result.new_nodes) == 4


def test_a_daemon_set_takes_its_device_from_each_new_node():
    assert bought(plan(workload("a", 1), b.daemon_set("probe", **using("a")))) == ["four"]


def test_pods_that_share_a_claim_share_one_node_and_its_devices():
    result = plan(
        claim("shared"), b.replicas("a", 3, **sharing("shared")), b.replicas("b", 2, **sharing("shared"))
    )
    assert (bought(result), left_out(result)) == (["one"], 0)


def test_only_devices_that_no_claim_holds_are_free():
    running = [
        node("n", FOUR),
        resource_slice("n", gpus(4, model="t4")),
        allocated(claim("c"), "n", "gpu-0", "gpu-2"),
    ]
    result = plan(running, workload("a", 3))
    assert (len(result.on_nodes["n"]), bought(result)) == (2, ["one"])


def test_a_running_pod_holds_devices_though_its_claim_shows_none_yet():
    running = [
        node("n", FOUR),
        resource_slice("n", gpus(4)),
        *b.replicas("old", 3, nodeName="n", **using("a")),
    ]
    result = plan(running, workload("a", 2))
    assert (len(result.on_nodes["n"]), bought(result)) == (1, ["one"])


def test_an_allocated_claim_ties_its_pods_to_its_node():
    running = [
        node("n", ONE),
        resource_slice("n", gpus(1)),
        allocated(claim("c"), "n", "gpu-0", pods=["first"]),
        b.pod("first", "14", nodeName="n", **sharing("c")),
    ]
    result = plan(running, b.replicas("a", 3, **sharing("c")))
    assert (len(result.on_nodes["n"]), bought(result), left_out(result)) == (2, [], 1)
    assert "its allocated resource claim ties it to an existing node" in refusal(result).message


def test_a_pods_own_claim_outranks_a_template_that_has_changed_since():
    pod, own = b.pod("p", **using("a")), claim("p-gpu", need(1, H100))
    pod["metadata"]["uid"] = "u"
    owner = {"kind": "Pod", "name": "p", "uid": "u", "controller": True}
    own["metadata"] |= {"annotations": {POD_CLAIM_NAME: "gpu"}, "ownerReferences": [owner]}
    assert bought(plan(template("a"), pod, own)) == ["big"]


@pytest.mark.parametrize("stage", ["created", "launched", "registered"])
def test_a_starting_node_is_counted_on_only_if_it_waits_for_the_driver(stage):
    manifests = workload("a", 4)
    coming = claims_for(plan(manifests), stage=stage)
    assert bought(plan(manifests, coming)) == ["four"]
    coming[0]["metadata"]["annotations"][REQUESTED_DRIVERS] = NVIDIA
    assert bought(plan(manifests, coming)) == []


def test_what_a_node_published_outranks_the_catalog():
    published = [node("n", ONE, unschedulable=True), resource_slice("n", gpus(1, model="h100"))]
    assert bought(plan(published, workload("a", 1, need(1, H100)))) == ["one"]


@pytest.mark.parametrize(
    ("manifests", "words"),
    [
        (workload("a", 1, need(1, "device.driver ==")), "`device.driver ==` does not compile"),
        (workload("a", 1, need(1, f"{A}.absent == 1")), "no node has published its devices yet"),
        (workload("a", 1, need(1, f"{A}.model == 'b200'")), f"matches `{A}.model == 'b200'`"),
        (workload("a", 1, need(5)), "the most that an allowed type has is 4 (four)"),
        (workload("a", 1, need(3), constraints=SAME_NUMA), f"with the same {NVIDIA}/numa"),
        (workload("a", 1, need(device_class="other")), "DeviceClass other does not exist"),
        (workload("a", 1, need(adminAccess=True)), "adminAccess"),
        (workload("a", 1, need(capacity={"requests": {"memory": "1Gi"}})), "consumable capacity"),
        (workload("a", 1, constraints=[{"distinctAttribute": "a/b"}]), "distinctAttribute"),
        (b.replicas("a", 1, **using("absent")), "ResourceClaimTemplate absent does not exist"),
        (b.replicas("a", 1, **sharing("absent")), "ResourceClaim absent does not exist"),
    ],
)
def test_a_claim_that_cannot_be_met_refuses_only_its_own_pods(manifests, words):
    result = plan(manifests, workload("sound", 1))
    assert (bought(result), refusal(result).rule) == (["one"], "resource-claims")
    assert words in refusal(result).message


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"consumesCounters": [{"counterSet": "a"}]}, "partitionable"),
        ({"allowMultipleAllocations": True}, "consumable"),
    ],
)
def test_devices_that_are_not_whole_are_refused_by_name(fields, words):
    assert words in refusal(plan(workload("a", 1), types=(gpu_type("g", gpus(2, more=fields), 1),))).message


def test_claims_can_be_ignored():
    result = plan(workload("a", 1), ignore_dra_requests="true")
    assert "IGNORE_DRA_REQUESTS" in refusal(result).message


def test_the_verifier_allocates_for_itself():
    snapshot, settings = (
        b.snapshot(b.pool(), device_class(), workload("a", 2), types=(ONE,)),
        parse_settings({}),
    )
    result = plan_provisioning(snapshot, b.NOW, settings)
    crowded = replace(result, new_nodes=(replace(result.new_nodes[0], pods=snapshot.unbound_pods),))
    scope, _ = prepare(snapshot, snapshot.unbound_pods, b.NOW, settings)
    assert [fault.message for fault in verify(scope, crowded)] == [
        "a new one in default: its pods claim devices that it does not have"
    ]


@pytest.mark.parametrize("seed", range(6))
def test_random_claims_pass_the_verifier_and_only_impossible_ones_are_refused(seed):
    rng = random.Random(seed)
    cases = [random_case(rng, f"n{number}") for number in range(3)]
    types = [
        gpu_type(f"g{number}", case[0]["spec"]["devices"], rng.uniform(1, 3))
        for number, case in enumerate(cases)
    ]
    manifests = [node("n0", types[0]), cases[0][0], *b.replicas("web", rng.choice([0, 20]))]
    for asked in (asked for _, claims in cases for asked in claims):
        name = asked["metadata"]["name"]
        manifests += [asked, template(name) | {"spec": {"spec": asked["spec"]}}]
        fields = rng.choice([using, using, sharing])(name)
        manifests += b.replicas(name, rng.randint(1, 5), rng.choice(["500m", "3"]), **fields)
    for group in plan(manifests, types=(b.S, *types)).unschedulable:
        entry = group.pods[0].spec.resource_claims[0]
        name = entry.resource_claim_name or entry.resource_claim_template_name
        asked = next(asked for _, claims in cases for asked in claims if asked["metadata"]["name"] == name)
        assert not any(picks_for(asked, own.devices, set()) for own in types), group.reason


def running_on_four(devices, fields, pods=1):
    """A node of the type `four` whose pods use one device."""
    manifests = clusters.node("n", FOUR, *["1"] * pods, **fields)
    held = allocated(claim("c"), "n", "gpu-0", pods=[f"n-{number}" for number in range(pods)])
    manifests[2]["metadata"]["uid"] = "u"
    owner = {"kind": "Pod", "name": "n-0", "uid": "u", "controller": True}
    held["metadata"] |= {"annotations": {POD_CLAIM_NAME: "gpu"}, "ownerReferences": [owner]}
    return [b.pool(), device_class(), template("a"), *manifests, resource_slice("n", devices), held]


@pytest.mark.parametrize("fields", [using("a"), sharing("c")])
def test_a_node_with_idle_devices_gives_way_to_a_smaller_one(fields):
    (move,) = clusters.plan(running_on_four(gpus(4, model="t4"), fields), types=TYPES).moves
    assert bought(move) == ["one"]


def test_a_node_whose_pod_has_a_partitionable_device_is_never_consolidated():
    partitions = gpus(4, model="t4", more={"consumesCounters": [{"counterSet": "a"}]})
    found = clusters.plan(running_on_four(partitions, using("a")), types=TYPES)
    assert not found.moves
    assert "partitionable" in found.stays["n"].message


def test_pods_that_share_a_claim_move_together_or_under_a_budget_not_at_all():
    manifests = running_on_four(gpus(4, model="t4"), sharing("c") | {"labels": {"app": "a"}}, pods=2)
    (move,) = clusters.plan(manifests, types=TYPES).moves
    assert bought(move) == ["one"]
    guarded = clusters.plan(manifests, b.pdb("a", maxUnavailable=1), types=TYPES)
    assert not guarded.moves
    assert "share the ResourceClaim default/c" in guarded.stays["n"].message
