"""Replicas are spread without being asked, as far as that costs little."""

from collections import Counter

import pytest

from moksu.api import labels as keys
from moksu.api.settings import parse_settings
from moksu.planning.planner import plan_placement
from tests import builders as b
from tests.planning.helpers import PREFERRED, A, bought, listed, near, node, plan, term, zones

# Prices are proportional to size, so splitting a node costs nothing.
FOUR, EIGHT, SIXTEEN = (b.instance_type(f"c{cpus}", cpus, f"{4 * cpus}Gi", cpus / 20) for cpus in (4, 8, 16))
TYPES = (FOUR, EIGHT, SIXTEEN)
OFF = {"moksu.sh/spread-replicas": "false"}


def services(count, replicas=3, cpu="1", **spec):
    return [b.replicas(f"svc-{number}", replicas, cpu, **spec) for number in range(count)]


def fullest_node(result):
    return max(max(Counter(pod.workload for pod in new.pods).values()) for new in result.new_nodes)


def annotated(manifest, annotations):
    manifest["metadata"]["annotations"] = annotations
    return manifest


def test_each_service_gets_two_nodes_and_two_zones_at_no_cost():
    spread = plan(b.pool(), *services(16), types=(EIGHT,))
    packed = plan(b.pool(), *services(16), types=(EIGHT,), spread_replicas="false")
    assert spread.hourly_cost == pytest.approx(packed.hourly_cost)
    assert (fullest_node(spread), fullest_node(packed)) == (2, 3)
    assert all(len(zones(spread, f"svc-{number}")) > 1 for number in range(16))


def test_a_claim_lists_only_zones_that_keep_the_spread():
    result = plan(b.pool(), b.replicas("web", 2, "4"), types=TYPES)
    first, second = (listed(new, keys.ZONE) for new in result.new_nodes)
    assert first.isdisjoint(second)


def test_replicas_share_a_node_when_a_second_costs_too_much():
    pods = b.replicas("web", 3, "1")
    assert bought(plan(b.pool(), pods, types=TYPES)) == ["c4"]
    assert bought(plan(b.pool(), pods, types=TYPES, spread_max_cost="100%")) == ["c4", "c4"]


def test_one_costly_workload_does_not_end_the_spreading_of_the_others():
    dear = b.instance_type("dear", 64, "256Gi", 10.0)
    special = b.replicas("special", 2, "1", nodeSelector={keys.INSTANCE_TYPE: "dear"})
    result = plan(b.pool(), special, *services(40, cpu="2"), types=(EIGHT, dear))
    assert bought(result).count("dear") == 1
    for new in result.new_nodes:
        assert max(Counter(pod.workload for pod in new.pods).values()) <= 2


def test_a_pool_of_one_zone_is_still_spread_over_nodes():
    one_zone = b.pool(requirements=[{"key": keys.ZONE, "operator": "In", "values": [A]}])
    result = plan(one_zone, b.replicas("web", 8, "1"), types=TYPES)
    assert (bought(result), set(zones(result))) == (["c4", "c4"], {A})


@pytest.mark.parametrize("where", ["pool", "pods", "job", "affinity"])
def test_what_turns_it_off(where):
    pool, pods = (
        b.pool(),
        b.replicas("web", 8, "1", **({"affinity": near("web")} if where == "affinity" else {})),
    )
    for manifest in {"pool": [pool], "pods": pods}.get(where, ()):
        annotated(manifest, OFF)
    for pod in pods if where == "job" else ():
        pod["metadata"]["ownerReferences"][0]["kind"] = "Job"
    assert bought(plan(pool, pods, types=TYPES)) == ["c8"]


def test_an_annotation_that_cannot_be_read_is_reported():
    pods = [annotated(pod, {"moksu.sh/spread-replicas": "never"}) for pod in b.replicas("web", 8, "1")]
    result = plan(b.pool(), pods, types=TYPES)
    assert fullest_node(result) == 4
    assert "'never' is neither true nor false" in result.warnings[0][1]


def test_a_pool_can_cap_one_nodes_share():
    pool = annotated(b.pool(), {"moksu.sh/max-node-share": "15%"})
    result = plan(pool, *services(32, replicas=1), b.pod("large", "7"), types=TYPES)
    assert set(bought(result)) == {"c4", "c8"}
    assert bought(result).count("c8") == 1


def moved(nodes, **spec):
    """Plans a move of one replica from each mention of a node."""
    pods = b.replicas("web", len(nodes), "1", **spec)
    for pod, name in zip(pods, nodes, strict=True):
        pod["spec"]["nodeName"] = name
    cluster = b.snapshot(b.pool(), *(node(name, SIXTEEN) for name in set(nodes)), pods, types=TYPES)
    return plan_placement(cluster, cluster.pods(), b.NOW, parse_settings({}), without_nodes=set(nodes))


def test_a_move_concentrates_nothing_whatever_it_costs():
    assert bought(moved(["a", "b"])) == ["c4", "c4"]
    assert bought(moved(["a", "a"])) == ["c4"]


def test_a_moved_pod_keeps_only_the_preferences_that_it_enjoys():
    wish = {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term("web")}]}}
    assert bought(moved(["a", "a", "a"], affinity=wish)) == ["c4"]
    assert bought(moved(["a", "b", "c"], affinity=wish)) == ["c4", "c4", "c4"]


@pytest.mark.parametrize(
    ("twin_price", "flags", "types"),
    [
        (0.0505, {}, ["one", "twin"]),
        (0.06, {}, ["one", "one"]),
        (0.0505, {"spread_replicas": "false"}, ["one", "one"]),
    ],
)
def test_spot_replicas_in_one_zone_get_two_types_where_that_is_free(twin_price, flags, types):
    offered = [
        b.instance_type(name, 2, "8Gi", 0.1, spot=price, zones=b.ZONES[:1])
        for name, price in (("one", 0.05), ("twin", twin_price))
    ]

    result = plan(b.pool(), *b.replicas("web", 2, "2"), types=offered, **flags)

    assert bought(result) == types
    assert any(listed(node, keys.INSTANCE_TYPE) == {"twin"} for node in result.new_nodes) == ("twin" in types)
