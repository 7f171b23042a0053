"""The smallest change: worked out by hand on types of 2, 4 and 8 CPUs at $0.05 a CPU."""

import pytest

from moksu.api import labels as keys
from moksu.api.hashing import pool_hash
from moksu.planning.model.spot_share import MAX_SPOT_SHARE
from tests.advice.explain.helpers import changes, checked, explain, explainer, owned, section
from tests.builders import (
    daemon_set,
    deployment,
    instance_type,
    pod,
    pod_spec,
    pool,
    replicas,
    requirement,
    spread,
    typed,
)
from tests.planning.helpers import A, B, apart, near, node_affinity
from tests.planning.random_cases import random_case

TAINT = {"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]}
SIZED = [instance_type(f"c{cpu}", cpu, "64Gi", cpu / 20, labels={"size": str(cpu)}) for cpu in (2, 4, 8, 16)]


def only(key, *values, **more):
    return pool(requirements=[requirement(key, "In", *values, **more)])


def test_a_request_is_lowered_to_exactly_what_is_left_after_daemon_sets():
    result = explain("pod/big", pool(), daemon_set("logs", "250m"), pod("big", 9))
    assert changes(result) == [["lower the pod's total cpu request to 7.75"]]
    (change,) = result["facts"]["changes"]
    assert ([each["instanceType"] for each in change["nodes"]], change["monthlyAddedCost"]) == (["l"], 292)


def test_a_request_counts_init_containers_limits_and_overhead():
    start = [{"name": "start", "resources": {"limits": {"memory": "40Gi"}}}]
    result = explain("pod/big", pool(), pod("big", initContainers=start, overhead={"memory": "1Gi"}))
    assert changes(result) == [["lower the pod's total memory request to 32Gi"]]


def test_both_the_pool_and_the_pod_are_offered_and_the_cheaper_comes_first():
    result = explain("pod/big", only(keys.INSTANCE_TYPE, "s"), pod("big", 3))
    assert changes(result) == [
        ["lower the pod's total cpu request to 2"],
        [f"add m to its requirement on {keys.INSTANCE_TYPE}"],
    ]


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        (("Lt", "5"), "change its requirement size Lt 5 to Lt 9"),
        (("NotIn", "8", "16"), "stop excluding 8 in its requirement on size"),
        (("In", "2"), "add 8 to its requirement on size"),
    ],
)
def test_only_the_requirement_in_the_way_is_widened_and_no_further_than_needed(stated, expected):
    requirements = [requirement(keys.ZONE, "In", B), requirement("size", *stated)]
    assert [expected] in changes(
        explain("pod/big", pool(requirements=requirements), pod("big", 7), types=SIZED)
    )


def test_two_requirements_that_each_exclude_the_type_are_both_widened():
    gpu = instance_type("g", 4, "16Gi", 1.0, labels={"size": "4"}, extra={"nvidia.com/gpu": 1})
    stated = [requirement(keys.INSTANCE_TYPE, "In", "c2"), requirement("size", "In", "2")]
    asking = pod("train", extra={"nvidia.com/gpu": 1})
    assert changes(explain("pod/train", pool(requirements=stated), asking, types=[*SIZED, gpu])) == [
        [f"add g to its requirement on {keys.INSTANCE_TYPE}", "add 4 to its requirement on size"]
    ]


def test_a_change_that_only_meets_the_next_refusal_is_carried_on_to_the_end():
    result = explain("pod/big", pool(template=TAINT, limits={"cpu": 4}), pod("big", 9))
    assert changes(result)[0] == [
        "add a toleration for team=ml:NoSchedule",
        "lower the pod's total cpu request to 4",
    ]


def test_the_pool_that_needs_the_fewest_edits_wins_over_the_heavier_one():
    heavy = pool("heavy", weight=9, template=TAINT, requirements=[requirement(keys.INSTANCE_TYPE, "In", "s")])
    result = explain(
        "pod/big",
        heavy,
        pool("plain", template={"taints": [{"key": "x", "effect": "NoSchedule"}]}),
        pod("big", 7),
    )
    assert changes(result) == [["add a toleration for x:NoSchedule"]]


@pytest.mark.parametrize(
    ("limits", "flags", "expected"),
    [
        ({"cpu": 4}, {}, "raise its cpu limit to 10"),
        ({"memory": "16Gi"}, {}, "raise its memory limit to 40Gi"),
        ({"nodes": 1}, {}, "raise its nodes limit to 2"),
        ({}, {"cluster_limits": "cpu=4,nodes=9"}, "raise cpu to 10 in --cluster-limits"),
        ({}, {"max_hourly_cost": "0.2"}, "raise --max-hourly-cost to 0.50"),
    ],
)
def test_a_limit_is_raised_just_enough_for_every_waiting_replica(limits, flags, expected):
    result = explain("deployment/web", pool(limits=limits), deployment("web", 5, 2), **flags)
    assert changes(result) == [[expected]]


def test_two_limits_are_raised_together():
    result = explain("pod/a", pool(limits={"cpu": 0, "memory": 0}), pod("a", 3))
    assert changes(result) == [["raise its cpu limit to 4", "raise its memory limit to 16Gi"]]


def test_a_change_may_not_take_another_pods_place():
    """With a toleration alone, the urgent pod would get the one node that the limit allows."""
    patient = pod("patient", 8, tolerations=[{"operator": "Exists"}])
    result = explain(
        "pod/urgent", pool(template=TAINT, limits={"nodes": 1}), patient, pod("urgent", 8, priority=9)
    )
    assert changes(result) == [["add a toleration for team=ml:NoSchedule", "raise its nodes limit to 2"]]


def test_a_new_label_on_the_pool_says_that_it_would_replace_nodes():
    stated = pool()
    existing = owned("old")
    existing[1]["metadata"]["annotations"][keys.POOL_HASH] = pool_hash(typed(stated))
    result = explain("pod/a", stated, existing, pod("a", nodeSelector={"team": "ml"}))
    assert changes(result) == [
        ["remove team from its nodeSelector"],
        ["add the label team=ml to its template"],
    ]
    assert [each["driftedNodes"] for each in result["facts"]["changes"]] == [0, 1]


def test_one_key_is_taken_from_a_node_affinity_and_the_others_stay():
    affinity = node_affinity([requirement(keys.ZONE, "In", B), requirement(keys.ARCH, "In", "arm64")])
    result = explain("pod/a", pool(), pod("a", affinity=affinity))
    assert changes(result) == [[f"remove {keys.ARCH} from its required node affinity"]]
    assert result["facts"]["changes"][0]["nodes"][0]["zone"] == B


def test_a_spread_is_loosened_by_the_least_skew_or_given_another_zone():
    web = deployment("web", 3, topologySpreadConstraints=[spread("web", minDomains=2)])
    found = changes(explain("deployment/web", only(keys.ZONE, A), web))
    assert [f"raise maxSkew to 3 on its spread over {keys.ZONE}"] in found
    assert [f"add {B} to its requirement on {keys.ZONE}"] in found


@pytest.mark.parametrize(
    ("affinity", "expected"),
    [
        (apart("web", keys.ZONE), f"remove its required pod anti-affinity on {keys.ZONE}"),
        (near("absent"), "remove its required pod affinity"),
    ],
)
def test_a_pod_rule_that_nothing_can_meet_is_removed(affinity, expected):
    ((found,),) = changes(explain("deployment/web", pool(), deployment("web", 4, affinity=affinity)))
    assert found.startswith(expected)


def test_a_host_port_that_a_daemon_set_holds():
    containers = pod_spec("100m")["containers"]
    containers[0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    result = explain(
        "pod/a", pool(), daemon_set("proxy", containers=containers), pod("a", containers=containers)
    )
    assert changes(result) == [["remove its host ports"]]


def test_min_values_is_lowered_to_what_fits():
    result = explain("pod/a", only(keys.INSTANCE_TYPE, "s", "m", "l", minValues=3), pod("a", 3))
    assert [f"lower minValues to 2 on {keys.INSTANCE_TYPE}"] in changes(result)


def test_a_spot_share_is_raised_or_on_demand_allowed():
    web = deployment("web", 4, annotations={MAX_SPOT_SHARE: "50%"})
    types = [instance_type("s", 2, "8Gi", 0.10, spot=0.03)]
    result = explain("deployment/web", only(keys.CAPACITY_TYPE, keys.SPOT), web, types=types)
    assert changes(result) == [
        [f"set {MAX_SPOT_SHARE} to 100%"],
        [f"add on-demand to its requirement on {keys.CAPACITY_TYPE}"],
    ]
    assert result["facts"]["spotShare"] == {"value": "50%", "allowed": 2, "onSpot": 0}


def test_a_static_pool_gets_just_enough_replicas():
    result = explain(
        "deployment/web", pool(replicas=1), deployment("web", 6), feature_gates="StaticCapacity=true"
    )
    assert changes(result) == [["raise its replicas to 3"]]


def test_nothing_is_suggested_that_does_not_work():
    result = explain("pod/train", only(keys.ZONE, A), pod("train", extra={"nvidia.com/gpu": 1}))
    assert changes(result) == []
    assert section(result, "Smallest change")["notes"][0].startswith("None was found")


def test_a_search_changes_nothing_that_it_was_given():
    situation = explainer(pool(template=TAINT, limits={"cpu": 4}), replicas("web", 3, 9))
    before = repr(situation.snapshot)
    assert situation.explain("pod/web-0") == situation.explain("pod/web-0")
    assert repr(situation.snapshot) == before


@pytest.mark.parametrize("seed", range(12))
def test_every_object_of_a_random_case_is_explained_as_the_plan_has_it(seed):
    case = random_case(seed)
    situation = explainer(case.manifests, **case.flags)
    stuck = {each.key for group in situation.launches.unschedulable for each in group.pods}
    for each in {each.workload: each for each in situation.snapshot.pods()}.values():
        result = checked(situation.explain(f"pod/{each.key}"))
        assert (result["state"] == "unschedulable") == (each.key in stuck)
    for kind, names in (("node", situation.snapshot.nodes), ("nodepool", situation.snapshot.pools)):
        assert all(checked(situation.explain(f"{kind}/{name}"))["headline"] for name in names)


@pytest.mark.parametrize(
    ("selection", "first"),
    [
        ({"nodeSelector": {"team": "paymnets"}}, "change team=paymnets to payments in its nodeSelector"),
        (
            {"affinity": node_affinity([requirement(keys.CAPACITY_TYPE, "In", "ondemand")])},
            f"change {keys.CAPACITY_TYPE}=ondemand to on-demand in its required node affinity",
        ),
    ],
)
def test_a_misspelt_value_is_corrected_before_the_selector_is_dropped(selection, first):
    assert changes(explain("pod/web", pool(labels={"team": "payments"}), pod("web", **selection)))[0] == [
        first
    ]


def test_a_real_zone_that_the_pool_leaves_out_is_no_misspelling():
    result = explain("pod/web", only(keys.ZONE, A), pod("web", nodeSelector={keys.ZONE: B}))
    assert [edit for edits in changes(result) for edit in edits if edit.startswith("change")] == []
