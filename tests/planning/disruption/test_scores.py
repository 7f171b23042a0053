"""Consolidation weighs scores, always saves real money, and reports only that."""

from dataclasses import replace

import pytest

from moksu.catalog.scores import OPTIMIZE_FOR
from tests import builders as b
from tests.planning.disruption.clusters import node, plan, removed

EAGER = {"consolidation_min_saving": "0", "consolidation_move_cost": "0%"}
BY_PERFORMANCE = {OPTIMIZE_FOR: "cpu-performance"}


def sized(name, price, cpu=4):
    labels = {"karpenter.k8s.aws/instance-generation": name[1]}
    return b.instance_type(f"{name}.x{cpu}", cpu, f"{4 * cpu}Gi", price, labels=labels)


def bought(found):
    return [new.choice.instance_type.name for move in found.moves for new in move.new_nodes]


@pytest.mark.parametrize(
    ("older_price", "within", "moves"), [(0.92, "10%", 0), (0.85, "10%", 1), (0.92, "0", 1)]
)
def test_no_move_goes_to_an_older_generation_for_less_than_the_margin(older_price, within, moves):
    running = sized("m6i", 1.0)
    types = (running, sized("m5a", older_price))

    assert (
        len(plan(b.pool(), node("a", running, "4"), types=types, prefer_newer_within=within, **EAGER).moves)
        == moves
    )


def test_a_newer_generation_alone_replaces_no_node():
    running = sized("m5a", 1.0)

    assert not plan(b.pool(), node("a", running, "4"), types=(running, sized("m6a", 1.005)), **EAGER).moves


def test_a_pool_that_buys_performance_neither_trades_down_nor_raises_its_bill():
    fast, slow, pool = sized("m7a", 0.232), sized("m5a", 0.172), b.pool(annotations=BY_PERFORMANCE)

    assert bought(plan(b.pool(), node("a", fast, "4"), types=(fast, slow))) == ["m5a.x4"]
    assert not plan(pool, node("a", fast, "4"), types=(fast, slow)).moves
    assert not plan(pool, node("a", slow, "4"), types=(fast, slow)).moves
    assert len(removed(plan(pool, node("a", slow, "2"), node("b", slow, "1"), types=(fast, slow)))) >= 1


def test_a_pool_that_buys_performance_shrinks_onto_fast_types_and_reports_real_dollars():
    types = (sized("m7a", 0.232), sized("m7a", 0.116, cpu=2), sized("m5a", 0.086, cpu=2))

    found = plan(b.pool(annotations=BY_PERFORMANCE), node("a", types[0], "2"), types=types)

    assert (bought(found), found.moves[0].saving) == (["m7a.x2"], pytest.approx(0.116))


def test_the_disks_that_both_nodes_have_do_not_hide_a_saving():
    running, cheaper = (
        replace(sized(name, price), disk_price=0.5) for name, price in (("m6i", 1.0), ("m6a", 0.8))
    )

    [move] = plan(b.pool(), node("a", running, "4"), types=(running, cheaper)).moves

    assert move.saving == pytest.approx(0.2)
