from random import Random

import pytest

from moksu.api import labels as keys
from moksu.planning.disruption.target import choose_target
from moksu.planning.planner import plan_provisioning
from tests import builders as b
from tests.planning.optimiser.clusters import (
    ON_DEMAND,
    SETTINGS,
    TYPES,
    affinity,
    launched,
    node,
    random_workloads,
)

POOL = b.pool(requirements=[ON_DEMAND])


def prices(snapshot):
    return {name: snapshot.price_of(each) for name, each in snapshot.nodes.items()}


def choose(*manifests, pool=POOL, toll=0.001, only=None, closed=()):
    snapshot = b.snapshot(pool, *manifests, types=TYPES)
    keep = {
        name: price - toll * len(snapshot.pods_by_node.get(name, ()))
        for name, price in prices(snapshot).items()
    }
    return choose_target(
        snapshot, {name: keep[name] for name in only or keep}, b.NOW, SETTINGS, closed_nodes=closed
    )


def bought(plan):
    return sorted(each.choice.instance_type.name for each in plan.new_nodes)


def test_the_node_with_fewer_pods_is_emptied_into_the_other():
    removed, plan = choose(node("a", "c8", b.replicas("a", 5)), node("b", "c8", b.replicas("b", 3)))
    assert removed == ("b",)
    assert bought(plan) == []
    assert len(plan.on_nodes["a"]) == 3


def test_a_well_packed_node_stays_while_a_loose_one_shrinks():
    removed, plan = choose(node("full", "c8", b.replicas("a", 8)), node("loose", "c16", b.replicas("b", 4)))
    assert (removed, bought(plan)) == (("loose",), ["c4"])


def test_one_node_is_replaced_by_several():
    pods = b.replicas("a", 18)
    removed, plan = choose(node("large", "c32", pods))
    assert (removed, bought(plan)) == (("large",), ["c16", "c2"])


def test_nothing_moves_when_the_toll_outweighs_the_saving():
    assert choose(node("a", "c8", b.replicas("a", 4)), toll=0.05) is None


def test_other_nodes_take_pods_unless_they_are_closed():
    nodes = node("a", "c2", b.replicas("a", 2)), node("spare", "c8")
    assert list(choose(*nodes, only=["a"])[1].on_nodes) == ["spare"]
    assert choose(*nodes, only=["a"], closed=["spare"]) is None


def test_pods_that_must_stay_apart_keep_their_nodes():
    one, other = b.replicas("db", 2, "200m", **affinity("podAntiAffinity", "db", keys.HOSTNAME))
    assert choose(node("a", "c2", [one]), node("b", "c2", [other])) is None


def test_a_pod_that_could_go_nowhere_else_keeps_only_its_own_node():
    pinned = b.replicas("pinned", 1, nodeSelector={keys.HOSTNAME: "a"})
    removed, plan = choose(node("a", "c8", pinned), node("b", "c8", b.replicas("b", 5)))
    assert (removed, bought(plan)) == (("b",), [])


def test_a_replacement_must_fit_the_limit_beside_the_node_that_it_replaces():
    loose = node("a", "c16", b.replicas("a", 2))
    assert choose(loose, pool=b.pool(requirements=[ON_DEMAND], limits={"cpu": "17"})) is None
    assert bought(choose(loose, pool=b.pool(requirements=[ON_DEMAND], limits={"cpu": "18"}))[1]) == ["c2"]


def test_a_skewed_spread_is_evened_out_by_the_move():
    pods = b.replicas("web", 6, topologySpreadConstraints=[b.spread("web")])
    _, plan = choose(node("a", "c32", pods))
    assert sorted((each.choice.offering.zone, len(each.pods)) for each in plan.new_nodes) == [
        (zone, 2) for zone in b.ZONES
    ]


def test_an_empty_node_goes():
    assert choose(node("a", "c2"))[0] == ("a",)


@pytest.mark.parametrize("seed", range(5))
def test_a_halved_cluster_comes_near_the_cost_of_a_fresh_one(seed):
    workloads = random_workloads(Random(seed), 12, most=16)
    full = plan_provisioning(b.snapshot(POOL, *workloads, types=TYPES), b.NOW, SETTINGS)
    halved = [pod for pods in workloads for pod in pods[::2]]
    fresh = plan_provisioning(b.snapshot(POOL, halved, types=TYPES), b.NOW, SETTINGS)

    nodes = launched(full, halved)
    removed, plan = choose(*nodes, toll=0.0005)
    kept = [
        price for name, price in prices(b.snapshot(POOL, *nodes, types=TYPES)).items() if name not in removed
    ]
    assert not plan.verifier_failures
    assert sum(kept) + plan.hourly_cost < 1.08 * fresh.hourly_cost
