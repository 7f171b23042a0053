"""The optimiser as users meet it: behind the planner, with the verifier after it."""

from dataclasses import replace
from random import Random

import pytest

from moksu.api import labels as keys
from moksu.planning.optimiser.problem import BinProblem
from moksu.planning.planner import plan_provisioning
from tests import builders as b
from tests.planning.optimiser.clusters import ON_DEMAND, SETTINGS, TYPES, node, random_workloads
from tests.planning.optimiser.problems import brute_force, item, kinds_of


def random_snapshot(random):
    small = b.requirement(keys.INSTANCE_TYPE, "In", "c2", "m2", "m4", "r4")
    pools = random.choice(
        [
            [b.pool(requirements=[ON_DEMAND])],
            [b.pool(requirements=[b.requirement(keys.CAPACITY_TYPE, "Exists")])],
            [b.pool(limits={"cpu": str(random.randint(10, 80))})],
            [b.pool(), b.pool("preferred", weight=10, requirements=[small], limits={"cpu": "20"})],
        ]
    )
    nodes = [
        node(f"node-{n}", random.choice(("m4", "c8")), zone=random.choice(b.ZONES))
        for n in range(random.randint(0, 2))
    ]
    workloads = random_workloads(random, random.randint(1, 8))
    return b.snapshot(pools, b.daemon_set("agent"), *nodes, *workloads, types=TYPES)


def left_out(plan):
    return sum(len(each.pods) for each in plan.unschedulable)


def score(plan):
    """What the optimiser lowers: the price, with spot at what its launch is likely to cost."""
    return sum(node.score for node in plan.new_nodes)


@pytest.mark.parametrize("seed", range(40))
def test_every_plan_passes_the_verifier_and_never_loses_to_the_simple_path(seed):
    snapshot = random_snapshot(Random(seed))
    simple = plan_provisioning(snapshot, b.NOW, SETTINGS, optimise=False)
    best = plan_provisioning(snapshot, b.NOW, SETTINGS)
    assert best.verifier_failures == simple.verifier_failures == ()
    assert (left_out(best), score(best)) <= (left_out(simple), score(simple) + 1e-9)
    assert (best.lower_bound or 0) <= best.hourly_cost + 1e-9


def test_the_optimiser_saves_on_the_simple_path():
    snapshot = b.snapshot(b.pool(requirements=[ON_DEMAND]), *random_workloads(Random(0), 20), types=TYPES)
    simple = plan_provisioning(snapshot, b.NOW, SETTINGS, optimise=False)
    assert plan_provisioning(snapshot, b.NOW, SETTINGS).hourly_cost < 0.98 * simple.hourly_cost


@pytest.mark.parametrize("seed", range(15))
def test_tiny_plans_match_brute_force(seed):
    random = Random(seed)
    shapes = [(random.randint(1, 2), random.randint(300, 9000), random.randint(1, 40)) for _ in range(3)]
    pods = [b.replicas(f"w{n}", count, f"{cpu}m", f"{gib}Gi") for n, (count, cpu, gib) in enumerate(shapes)]
    plan = plan_provisioning(
        b.snapshot(b.pool(requirements=[ON_DEMAND]), *pods, types=TYPES), b.NOW, SETTINGS
    )

    kinds = kinds_of(
        *((t.allocatable["cpu"], t.allocatable["memory"] / 2**30, t.offerings[0].price) for t in TYPES)
    )
    assert plan.hourly_cost == pytest.approx(
        brute_force(BinProblem([item(kinds, *each) for each in shapes], kinds))
    )


def test_without_binding_the_fleet_keeps_room_to_spare():
    pods = [b.replicas("large", 6, "3"), b.replicas("small", 24, "250m")]
    snapshot = b.snapshot(b.pool(), *pods)
    unbound = replace(SETTINGS, planning=replace(SETTINGS.planning, bind_pods=False))
    tight, roomy = (plan_provisioning(snapshot, b.NOW, settings) for settings in (SETTINGS, unbound))
    assert not roomy.verifier_failures
    assert not roomy.unschedulable
    assert tight.hourly_cost < roomy.hourly_cost <= 1.5 * tight.hourly_cost
