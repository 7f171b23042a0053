"""Which target consolidation chooses, and when it chooses none."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from moksu.api import labels as keys
from moksu.planning.model.decisions import Cause
from tests import builders as b
from tests.planning.disruption.clusters import node, plan, removed

ALL_AT_ONCE = {"budgets": [{"nodes": "100%"}]}


def test_three_nodes_become_two_where_no_one_node_would_do():
    wide = b.instance_type("wide", 6, "24Gi", 0.25)
    found = plan(
        b.pool(disruption=ALL_AT_ONCE), *(node(name, b.M, "2", "2") for name in "abc"), types=(b.M, wide)
    )
    [move] = found.moves
    assert [each.choice.instance_type.name for each in move.new_nodes] == ["wide", "wide"]
    assert move.saving == pytest.approx(0.10)


@pytest.mark.parametrize("zones", [(0, 0, 1), (0, 1, 0), (1, 0, 0)])
def test_a_node_is_not_replaced_with_its_like(zones):
    typed = (replace(b.M, offerings=b.M.offerings[zone:]) for zone in zones)
    nodes = (node(name, kind, "1") for name, kind in zip("abc", typed, strict=True))
    [move] = plan(b.pool(disruption=ALL_AT_ONCE), *nodes, types=(b.M,)).moves
    assert (len(move.claims), len(move.pods), move.new_nodes) == (1, 1, ())


@pytest.mark.parametrize(("discount", "moves"), [(0.02, 0), (0.05, 0), (0.08, 1)])
def test_restarting_every_pod_takes_a_saving_of_six_percent(discount, moves):
    cheaper = b.instance_type("cheaper", 4, "16Gi", 0.20 * (1 - discount))
    found = plan(b.pool(), *(node(name, b.M, "2", "2") for name in "abcd"), types=(b.M, cheaper))
    assert len(found.moves) == moves


@pytest.mark.parametrize(("flags", "moves"), [({}, 0), ({"consolidation_min_saving": "0.05"}, 1)])
def test_a_fleet_within_the_minimum_saving_of_the_best_is_left_alone(flags, moves):
    full = (node(f"full-{index}", b.L, "8") for index in range(12))
    found = plan(b.pool(), *full, node("half", b.M, "2"), **flags)
    assert len(found.moves) == moves
    assert moves or found.stays["half"].cause is Cause.SAVING_TOO_SMALL


@pytest.mark.parametrize(("policy", "moves"), [("WhenEmptyOrUnderutilized", 1), ("Balanced", 0)])
def test_balanced_wants_a_saving_in_proportion_to_the_pods_moved(policy, moves):
    cheaper = b.instance_type("cheaper", 4, "16Gi", 0.15)
    pool = b.pool(disruption={"consolidationPolicy": policy})
    assert len(plan(pool, node("a", b.M, "2", "2"), types=(b.M, cheaper)).moves) == moves


def test_a_replacement_may_become_only_types_that_still_save():
    dear = b.instance_type("dear", 2, "8Gi", 0.50)
    twin = b.instance_type("twin", 2, "8Gi", 0.11)
    [move] = plan(b.pool(), node("a", b.L, "1"), types=(b.S, twin, dear, b.L)).moves
    assert [each.instance_type.name for each in move.new_nodes[0].choices] == ["s", "twin"]


def test_a_node_of_unknown_price_stays():
    found = plan(
        b.pool(), node("a", replace(b.L, name="x", labels={keys.INSTANCE_TYPE: "x"}), "1"), now=b.NOW - 7000
    )
    assert found.stays["a"].cause is Cause.UNKNOWN_PRICE


def test_a_pod_under_two_pdbs_keeps_its_node():
    second = b.pdb("web", maxUnavailable=1)
    second["metadata"]["name"] = "second"
    found = plan(b.pool(), node("a", b.L, "1", labels={"app": "web"}), b.pdb("web", maxUnavailable=1), second)
    assert "several PDBs" in found.stays["a"].message
    assert found.blocked_savings["a"] == pytest.approx(0.35)


def test_room_that_a_pending_pod_needs_is_not_given_away():
    assert removed(plan(b.pool(), node("a", b.L, "1"), b.pod("waiting", "7"))) == []


@pytest.mark.parametrize("seed", range(20))
def test_every_node_is_accounted_for_and_every_move_saves_and_fits(seed):
    rng, nodes = random.Random(seed), {}
    for index in range(rng.randint(2, 12)):
        kind = rng.choice((b.S, b.M, b.L))
        cpus = [
            rng.choice(("250m", "500m", "1")) for _ in range(rng.randint(0, kind.allocatable["cpu"] // 1000))
        ]
        annotations = {keys.DO_NOT_DISRUPT: "true"} if rng.random() < 0.2 else None
        nodes[f"n{index}"] = node(f"n{index}", kind, *cpus, annotations=annotations)
    manifests = [b.pool(disruption=ALL_AT_ONCE), *nodes.values()]
    found, snapshot = plan(*manifests), b.snapshot(*manifests)

    assert sorted([*removed(found), *found.stays]) == sorted(nodes)
    for move in found.moves:
        assert move.saving > 0
        assert not any(pod.annotations for pod in move.pods)
        landing = [*(each.pods for each in move.new_nodes), *move.on_nodes.values()]
        assert Counter(pod.key for pods in landing for pod in pods) == Counter(pod.key for pod in move.pods)
        for name, pods in move.on_nodes.items():
            cpu = sum(pod.requests["cpu"] for pod in (*pods, *snapshot.pods_by_node.get(name, ())))
            assert name in found.stays
            assert cpu <= snapshot.nodes[name].allocatable["cpu"]
