"""Whatever the optimiser hands back keeps the planner's constraints, as the packing problem words them."""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from moksu.planning.optimiser import optimise
from moksu.planning.optimiser.packing import Demand, NodeCap, PackedNode, PackingLimit, PackingProblem, Share
from tests.planning.optimiser.problems import cloud

ZONES = 3
EVERYWHERE = ZONES


def random_demand(random):
    count, per_node = random.randint(1, 10), random.choice((1, 2, 100, 100))
    style = random.choice(("plain", "pinned", "spread", "together"))
    if style in ("plain", "pinned"):
        return Demand(count, EVERYWHERE if style == "plain" else random.randrange(ZONES), per_node)
    if style == "together":
        shares = [Share(zone, 0, count, count * (zone == 2)) for zone in range(ZONES)]
        return Demand(count, EVERYWHERE, per_node, tuple(shares), together=True)
    least, most = count // ZONES, -(-count // ZONES)
    shares = [Share(zone, least, most, least + (zone < count % ZONES)) for zone in range(ZONES)]
    return Demand(count, EVERYWHERE, per_node, tuple(shares))


def random_source(random):
    """The incumbent gives each pod the cheapest node of its own."""
    kinds = cloud(random)
    order = np.argsort(kinds.price, kind="stable")
    room = kinds.room[order].astype(np.int64)
    masks = np.array([*(order % ZONES == zone for zone in range(ZONES)), order >= 0])
    demands = [random_demand(random) for _ in range(random.randint(2, 9))]
    requests = np.array([(random.choice((200, 900, 2500)), random.choice((256, 6000)), 1) for _ in demands])
    incumbent = []
    for index, demand in enumerate(demands):
        for mask, count in [(s.mask, s.planned) for s in demand.shares] or [(demand.mask, demand.count)]:
            offering = int((masks[mask] & (room >= requests[index]).all(axis=1)).argmax())
            incumbent += [PackedNode(offering, {index: 1})] * count
    pairs = [tuple(random.sample(range(len(demands)), 2)) for _ in range(4)]
    caps = tuple(NodeCap(pair, random.randint(1, 3)) for pair in pairs[: random.randint(0, 2)])
    cpus = kinds.usage[order, 0]
    budget = PackingLimit(cpus, sum(cpus[node.offering] for node in incumbent))
    conflicts = tuple(pairs[2 : random.randint(2, 4)])
    cost = kinds.price[order]
    return PackingProblem(
        cost, room, requests, masks, tuple(demands), caps, conflicts, (budget,), tuple(incumbent)
    )


def cost(source, nodes):
    return sum(source.cost[node.offering] for node in nodes)


def assert_keeps(source, nodes):
    for node in nodes:
        assert node.pods
        assert (
            sum(source.requests[d] * count for d, count in node.pods.items()) <= source.room[node.offering]
        ).all()
        for index, count in node.pods.items():
            assert 0 < count <= source.demands[index].per_node
            assert source.masks[source.demands[index].mask, node.offering]
        assert all(sum(node.pods.get(d, 0) for d in cap.demands) <= cap.most for cap in source.node_caps)
        assert not any(one in node.pods and other in node.pods for one, other in source.conflicts)
    for index, demand in enumerate(source.demands):
        assert sum(node.pods.get(index, 0) for node in nodes) == demand.count
        counts = [
            sum(node.pods.get(index, 0) for node in nodes if source.masks[share.mask, node.offering])
            for share in demand.shares
        ]
        assert all(share.least <= n <= share.most for share, n in zip(demand.shares, counts, strict=True))
        assert not demand.together or max(counts) == demand.count
    for budget in source.budgets:
        assert sum(budget.usage[node.offering] for node in nodes) <= budget.remaining + 1e-9


@pytest.mark.parametrize("seed", range(30))
def test_packings_keep_every_constraint_and_lie_between_the_bound_and_the_incumbent(seed):
    source = random_source(Random(seed))
    packing = optimise(source)
    assert_keeps(source, packing.nodes)
    assert 0 < packing.lower_bound <= cost(source, packing.nodes) <= cost(source, source.incumbent)


@pytest.mark.parametrize("seed", range(8))
def test_packings_for_any_order_keep_every_constraint(seed):
    source = random_source(Random(seed))
    assert_keeps(source, optimise(source, any_order=True).nodes)


@pytest.mark.parametrize("seed", range(8))
def test_a_budget_that_only_the_incumbent_is_known_to_keep_still_holds(seed):
    source = random_source(Random(seed))
    best = optimise(source, effort=2).nodes

    def as_packed(index, demand):
        def planned(share):
            return sum(node.pods.get(index, 0) for node in best if source.masks[share.mask, node.offering])

        return replace(
            demand, shares=tuple(replace(share, planned=planned(share)) for share in demand.shares)
        )

    demands = tuple(as_packed(index, demand) for index, demand in enumerate(source.demands))
    tight = replace(
        source, demands=demands, incumbent=best, budgets=(PackingLimit(source.cost, cost(source, best)),)
    )
    assert_keeps(tight, optimise(tight, effort=0.1).nodes)


def test_no_effort_gives_the_incumbent_with_its_bound():
    source = random_source(Random(0))
    packing = optimise(source, effort=0)
    assert packing.nodes == source.incumbent
    assert 0 < packing.lower_bound < cost(source, source.incumbent)


@pytest.mark.parametrize(("together", "expected"), [(True, {0: 4}), (False, {0: 3, 1: 1})])
def test_pods_lean_to_the_cheaper_zone_as_far_as_their_shares_allow(together, expected):
    least, most, planned = (0, 4, (0, 4)) if together else (1, 3, (1, 3))
    shares = tuple(Share(zone, least, most, planned[zone]) for zone in (1, 0))
    source = PackingProblem(
        cost=np.array([1.0, 2.0]),
        room=np.array([[1], [1]]),
        requests=np.array([[1]]),
        masks=np.array([[True, False], [False, True], [True, True]]),
        demands=(Demand(4, 2, 4, shares, together),),
        node_caps=(),
        conflicts=(),
        budgets=(),
        incumbent=tuple(PackedNode(zone, {0: 1}) for zone in (0, 1) for _ in range(planned[zone])),
    )
    assert Counter(node.offering for node in optimise(source).nodes) == expected
