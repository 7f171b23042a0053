"""What holds for every plan, on seeded random clusters, judged by rules written apart from the planner's."""

import math
import random
from collections import Counter
from dataclasses import replace

import pytest

from moksu.api import labels as keys
from moksu.api.settings import Settings, parse_settings
from moksu.catalog.types import Choice
from moksu.planning.binding import plan_bindings
from moksu.planning.model.spot_share import MAX_SPOT_SHARE
from moksu.planning.planner import plan_provisioning
from moksu.providers.base import launch_choices
from tests.builders import NOW, ZONES, instance_type, pool, replicas, snapshot, typed
from tests.planning import oracle
from tests.planning.helpers import apart, claim_for, claims_for, left_out, near
from tests.planning.random_cases import TYPES, random_case

SEEDS = range(150)


def planned(case, **options):
    cluster = snapshot(case.manifests, types=TYPES)
    return cluster, plan_provisioning(cluster, NOW, parse_settings(case.flags), **options)


def assert_spot_shares_hold(cluster, launched):
    """No old node is spot."""
    on_spot = Counter(
        pod.workload for new in launched if new.choice.offering.capacity_type == keys.SPOT for pod in new.pods
    )
    replicas = Counter(pod.workload for pod in cluster.unbound_pods)
    for pod in cluster.unbound_pods:
        percent = int(pod.annotations.get(MAX_SPOT_SHARE, "100%").removesuffix("%"))
        assert 100 * on_spot[pod.workload] <= percent * replicas[pod.workload]


def assert_min_values_hold(case, cluster, new, choices):
    for rule in cluster.pools[new.pool].spec.template.spec.requirements:
        if len({choice.labels.get(rule.key) for choice in choices}) < (rule.min_values or 0):
            assert new.min_values_relaxed
            has_terms = any(pod.spec.affinity.node_affinity.required for pod in cluster.unbound_pods)
            limited = cluster.pools[new.pool].spec.limits or case.flags.keys() & {
                "max_hourly_cost",
                "cluster_limits",
            }
            assert rule.key == keys.ZONE or "min_values_policy" in case.flags or limited or has_terms


def order_of(cluster, result):
    return oracle.steps_of(cluster, result)[1]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_plan_passes_the_verifier_and_can_be_carried_out(seed):
    cluster, result = planned(random_case(seed))
    assert result.verifier_failures == ()
    assert order_of(cluster, result) is not None
    groups = [*result.on_nodes.values(), *(each.pods for each in (*result.new_nodes, *result.unschedulable))]
    assert sorted(pod.name for pods in groups for pod in pods) == sorted(
        pod.name for pod in cluster.unbound_pods
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_the_optimiser_never_loses_to_the_simple_path(seed):
    case = random_case(seed, most_replicas=12)
    case.flags.pop("bind_pods", None)
    case.flags["spread_replicas"] = "false"
    _, simple = planned(case, optimise=False)
    _, best = planned(case)
    assert best.verifier_failures == simple.verifier_failures == ()
    assert (left_out(best), best.hourly_cost) <= (left_out(simple), simple.hourly_cost + 1e-9)
    assert (best.lower_bound or 0) <= best.hourly_cost


@pytest.mark.parametrize("seed", SEEDS)
def test_whatever_the_cloud_picks_from_a_claim_keeps_every_rule_and_limit(seed):
    case, rng = random_case(seed), random.Random(seed)
    cluster, result = planned(case)
    offered = [
        launch_choices(typed(claim_for(each, "claim", stage="created")[0]), TYPES)
        for each in result.new_nodes
    ]
    for each, choices in zip(result.new_nodes, offered, strict=True):
        assert (choices[0].price, choices[0].offering.capacity_type) == (
            each.price,
            each.choice.offering.capacity_type,
        )
        assert_min_values_hold(case, cluster, each, choices)
    for pick in (rng.choice, rng.choice, lambda choices: choices[-1]):
        launched = [
            replace(each, choices=(pick(choices),))
            for each, choices in zip(result.new_nodes, offered, strict=True)
        ]
        assert order_of(cluster, replace(result, new_nodes=tuple(launched))) is not None
        assert_spot_shares_hold(cluster, launched)
        owned = [each for each in cluster.nodes.values() if keys.NODE_POOL in each.labels]
        spent = sum(map(cluster.price_of, owned)) + sum(each.price for each in launched)
        assert not launched or spent <= float(case.flags.get("max_hourly_cost", "inf")) + 1e-9
        for name in {each.pool for each in launched}:
            sizes = [each.capacity for each in owned if each.labels[keys.NODE_POOL] == name]
            sizes += [each.choice.instance_type.capacity for each in launched if each.pool == name]
            limits = cluster.pools[name].spec.limits
            assert sum(size["cpu"] for size in sizes) <= 1000 * float(limits.get("cpu", "inf"))
            assert len(sizes) <= float(limits.get("nodes", "inf"))


@pytest.mark.parametrize("stage", ["created", "launched", "held"])
@pytest.mark.parametrize("seed", SEEDS[:60])
def test_a_replan_buys_nothing_twice(seed, stage):
    case = random_case(seed, most_replicas=8)
    _, first = planned(case)
    if not first.unschedulable and not first.on_nodes:
        case.manifests += claims_for(first, *case.manifests, stage=stage)
        _, second = planned(case)
        assert (second.new_nodes, second.unschedulable, second.verifier_failures) == ((), (), ())


@pytest.mark.parametrize("seed", SEEDS)
def test_the_binder_carries_out_the_plan_in_an_order_that_the_scheduler_accepts(seed):
    case = random_case(seed, most_replicas=8)
    _, result = planned(case)
    cluster = snapshot(case.manifests, claims_for(result, *case.manifests), types=TYPES)
    sequences = plan_bindings(cluster, NOW, Settings()).sequences
    machines = {each.name: each for each in oracle.existing_machines(cluster)}
    placed = oracle.running(cluster, machines.values())
    for pod, name in (binding for sequence in reversed(sequences) for binding in sequence):
        assert oracle.accepts(pod, machines[name], list(machines.values()), placed)
        placed.append((pod, machines[name]))
    # A volume that is still to be made leaves its pod to kube-scheduler.
    if not result.on_nodes and all(claim.spec.volume_name for claim in cluster.volume_claims.values()):
        assert sum(map(len, sequences)) == sum(len(each.pods) for each in result.new_nodes)


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_the_order_of_the_input_does_not_matter(seed):
    case = random_case(seed, most_replicas=8)
    _, first = planned(case)
    random.Random(seed).shuffle(case.manifests)
    assert planned(case)[1] == first


def tiny_case(seed):
    rng = random.Random(seed)
    apps, manifests = ["a", "b", "c"], [pool()]
    for app, count in zip(apps, rng.choice([(1, 1, 2), (2, 2, 1), (1, 1, 1), (3, 1, 0)]), strict=True):
        other, key = rng.choice(apps), rng.choice([keys.ZONE, keys.HOSTNAME])
        rules = {"affinity": rng.choice([{}, near(other, key), apart(other, key)])}
        if rng.random() < 0.3:
            rules["nodeSelector"] = {keys.ZONE: rng.choice(ZONES[:2])}
        manifests += replicas(
            app, count, rng.choice(["500m", "1", "2", "3"]), rng.choice(["1Gi", "5Gi"]), **rules
        )
    sizes = (("s", 2, "8Gi"), ("c", 4, "8Gi"), ("l", 8, "32Gi"))
    types = [
        instance_type(*size, round(size[1] * rng.uniform(0.04, 0.06), 3), zones=ZONES[:2]) for size in sizes
    ]
    return snapshot(manifests, types=types), [
        Choice(each, offering) for each in types for offering in each.offerings
    ]


@pytest.mark.parametrize("seed", SEEDS[:80])
def test_tiny_cases_match_brute_force(seed):
    cluster, choices = tiny_case(seed)
    result = plan_provisioning(cluster, NOW, parse_settings({"spread_replicas": "false"}))
    least = oracle.cheapest_fleet(
        cluster, choices, cluster.unbound_pods, most_nodes=len(cluster.unbound_pods)
    )
    assert (math.inf if result.unschedulable else result.hourly_cost) == pytest.approx(least)
