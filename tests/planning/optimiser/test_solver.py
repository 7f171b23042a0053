import math
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from moksu.planning.optimiser.bound import lower_bound
from moksu.planning.optimiser.diving import Dive
from moksu.planning.optimiser.problem import Bin, BinProblem, Kinds, demands_of
from moksu.planning.optimiser.robustness import stranded_share, survivable
from moksu.planning.optimiser.solver import solve
from tests.planning.optimiser.problems import (
    assert_valid,
    brute_force,
    item,
    kinds_of,
    left_out,
    one_bin_per_item,
    price,
    random_problem,
)


def kinds_used(bins):
    return sorted(one.kind for one in bins)


@pytest.mark.parametrize(("large_price", "expected"), [(3.9, [1]), (4.1, [0, 0, 0, 0])])
def test_one_large_bin_is_weighed_against_several_small_ones(large_price, expected):
    kinds = kinds_of((1000, 1.0), (4000, large_price))
    assert kinds_used(solve(BinProblem([item(kinds, 2000, 2)], kinds))) == expected


def test_shapes_are_mixed_to_match_the_demand():
    compute, memory, general = (80, 160, 1.0), (80, 640, 1.5), (80, 320, 1.3)
    kinds = kinds_of(compute, memory, general)
    problem = BinProblem([item(kinds, 160, 1, 2), item(kinds, 80, 1, 8)], kinds)
    assert kinds_used(solve(problem)) == [0, 0, 1]


@pytest.mark.parametrize("seed", range(40))
def test_tiny_problems_match_brute_force(seed):
    random = Random(seed)
    problem = random_problem(random, random.randint(1, 3), most=2)
    problem = replace(problem, items=[*problem.items, *random_problem(random, 1, most=1).items])
    bins = solve(problem)
    assert_valid(problem, bins)
    assert price(problem, bins) == pytest.approx(brute_force(problem))
    assert 0 < lower_bound(problem) <= price(problem, bins) + 1e-9


def test_the_dive_alone_comes_near_brute_force():
    ratios = []
    for seed in range(15):
        problem = random_problem(Random(seed), 3, most=2)
        bins = Dive(problem, np.random.default_rng(0), effort=1).run()
        assert_valid(problem, bins)
        ratios.append(price(problem, bins) / brute_force(problem))
    assert np.mean(ratios) < 1.05


@pytest.mark.parametrize("seed", range(12))
def test_every_rule_holds_and_the_bound_is_below_the_price(seed):
    random = Random(seed)
    problem = random_problem(random, random.randint(5, 25))
    bins = solve(problem)
    assert_valid(problem, bins)
    assert lower_bound(problem) <= price(problem, bins) + 1e-9


@pytest.mark.parametrize("masks", [0, 60])
def test_every_rule_holds_when_items_must_be_merged_or_batched(masks):
    problem = random_problem(Random(1), 300, masks=masks)
    assert_valid(problem, solve(problem, effort=0.5))


def test_a_thousand_distinct_sizes_pack_near_the_bound():
    problem = random_problem(Random(2), 1000, most=1, rules=False)
    bins = solve(problem)
    assert_valid(problem, bins)
    assert price(problem, bins) < 1.04 * lower_bound(problem)


def test_the_same_problem_gives_the_same_packing():
    assert solve(random_problem(Random(3), 20)) == solve(random_problem(Random(3), 20))


@pytest.mark.parametrize("seed", range(6))
def test_a_limit_is_never_passed_and_is_put_to_use(seed):
    problem = random_problem(Random(seed), 12)
    limit = sum(problem.kinds.usage[one.kind, 0] for one in solve(problem)) // 2
    problem = replace(problem, limits=np.array([limit]))
    bins = solve(problem)
    assert_valid(problem, bins, complete=False)
    assert sum(problem.kinds.usage[one.kind, 0] for one in bins) >= 0.9 * limit


def test_a_cheap_kind_is_used_up_to_its_supply():
    kinds = kinds_of((1000, 0.01), (1000, 1.0), supply=[2, math.inf])
    assert kinds_used(solve(BinProblem([item(kinds, 5, 1000)], kinds))) == [0, 0, 1, 1, 1]


def test_a_limit_on_bins_forces_larger_ones():
    kinds = kinds_of((1000, 1.0), (4000, 5.0), usage=[[1], [1]])
    assert kinds_used(solve(BinProblem([item(kinds, 6, 1000)], kinds, np.array([3.0])))) == [0, 0, 1]


def test_an_item_that_fits_nowhere_does_not_stop_the_others():
    kinds = kinds_of((1000, 1.0))
    problem = BinProblem([item(kinds, 2, 5000), item(kinds, 3, 500), item(kinds, 1, 1, allowed=[])], kinds)
    bins = solve(problem)
    assert left_out(problem, bins) == [2, 0, 1]
    assert len(bins) == 2


def test_items_that_ask_for_nothing_take_one_bin():
    kinds = kinds_of((1000, 0, 2.0), (10, 0, 1.0))
    assert solve(BinProblem([item(kinds, 5000, 0, 0)], kinds)) == [Bin(1, {0: 5000})]


def test_no_items_need_no_bins():
    assert solve(BinProblem([], kinds_of((1000, 1.0)))) == []


def test_a_start_that_keeps_a_tight_limit_is_only_improved():
    problem = random_problem(Random(4), 15)
    start = solve(problem, effort=2)
    limit = sum(problem.kinds.usage[one.kind, 0] for one in start)
    problem = replace(problem, limits=np.array([limit]))
    bins = solve(problem, effort=0.1, start=start)
    assert_valid(problem, bins)
    assert price(problem, bins) <= price(problem, start) + 1e-9


def inhabited(problem, bins, toll):
    """The problem with the bins as they stand on offer too, each less a toll for every copy that it holds."""
    kinds, used = problem.kinds, [one.kind for one in bins]
    demands = demands_of(problem)
    taken = [sum(demands[index] * copies for index, copies in one.contents.items()) for one in bins]
    tolls = [toll * sum(one.contents.values()) for one in bins]
    extended = Kinds(
        np.vstack([kinds.room, kinds.room[used] - taken]),
        np.concatenate([kinds.price, kinds.price[used] - tolls]),
        np.concatenate([kinds.supply, np.ones(len(bins))]),
        np.vstack([kinds.usage, np.zeros((len(bins), 1))]),
    )
    items = [each.with_mask(np.concatenate([each.allowed, each.allowed[used]])) for each in problem.items]
    residents = {len(kinds) + index: one.contents for index, one in enumerate(bins)}
    return BinProblem(items, extended, problem.limits, residents)


@pytest.mark.parametrize("seed", range(8))
def test_wasteful_bins_are_replaced_and_every_rule_holds_beside_residents(seed):
    fresh = random_problem(Random(seed), 10)
    wasteful = one_bin_per_item(fresh)
    problem = inhabited(fresh, wasteful, toll=1e-4)
    bins = solve(problem)
    assert_valid(problem, bins)
    assert price(problem, bins) < 1.05 * price(fresh, solve(fresh))


@pytest.mark.parametrize("seed", range(4))
def test_bins_stay_when_moving_their_residents_costs_more_than_it_saves(seed):
    fresh = random_problem(Random(seed), 10)
    problem = inhabited(fresh, one_bin_per_item(fresh), toll=5.0)
    assert sorted(solve(problem), key=lambda one: one.kind) == [Bin(kind, {}) for kind in problem.residents]


def test_a_fleet_for_any_order_strands_nothing_where_the_tight_one_does():
    kinds = kinds_of((4000, 1.0), (8000, 2.0))
    problem = BinProblem([item(kinds, 6, 3000), item(kinds, 24, 250)], kinds)
    tight = solve(problem)
    roomy = survivable(problem, tight, effort=1)
    assert_valid(problem, roomy)
    assert stranded_share(problem, tight) > 0
    assert stranded_share(problem, roomy) == 0


def test_a_fleet_of_identical_items_needs_no_room_to_spare():
    kinds = kinds_of((4000, 1.0), (8000, 1.9))
    problem = BinProblem([item(kinds, 20, 1000)], kinds)
    tight = solve(problem)
    assert survivable(problem, tight, effort=1) == tight
