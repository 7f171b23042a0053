"""The verifier catches a plan that breaks a rule, and nothing that it rejects is bought."""

import pytest
from prometheus_client import REGISTRY

from moksu.api import labels as keys
from moksu.api.settings import parse_settings
from moksu.catalog.types import Choice
from moksu.planning import planner
from moksu.planning.model.spot_share import MAX_SPOT_SHARE
from moksu.planning.optimiser.packing import PackedNode, Packing
from moksu.planning.plan import NewNode, Plan
from moksu.planning.scheduling import improvement
from moksu.planning.verifier import PlanFault, verify
from tests.builders import (
    NOW,
    L,
    S,
    daemon_set,
    deployment,
    pod,
    pool,
    replicas,
    requirement,
    snapshot,
    spread,
)
from tests.planning.helpers import apart, bought, left_out, near, node, refusal
from tests.planning.rules.test_room import with_ports
from tests.planning.rules.test_volumes import bound, user
from tests.simulation.harness import simulated

TAINTED = pool(template={"taints": [{"key": "team", "effect": "NoSchedule"}]})
GUARD = [node("old"), pod("db", "4", nodeName="old", affinity=apart("web", keys.ZONE))]


def faults_with_all_pods_on_one_small_node(objects, flags):
    cluster = snapshot(*objects)
    choices = tuple(Choice(kind, kind.offerings[0]) for kind in (S, L))
    new = NewNode(pool="default", choices=choices, requirements=(), pods=cluster.unbound_pods, requests={})
    scope, _ = planner.prepare(cluster, cluster.unbound_pods, NOW, parse_settings(flags))
    return {each.message for each in verify(scope, Plan(new_nodes=(new,)))}


def test_a_sound_plan_passes():
    assert not faults_with_all_pods_on_one_small_node([pool(), replicas("web", 2)], {})


@pytest.mark.parametrize(
    ("objects", "flags", "fault"),
    [
        ([pool(), replicas("web", 3)], {}, "more cpu"),
        ([pool(), daemon_set("agent"), replicas("web", 2)], {}, "more cpu"),
        ([TAINTED, pod("web")], {}, "do not suit"),
        ([pool(), pod("web", nodeSelector={keys.ARCH: "arm64"})], {}, "do not suit"),
        ([pool(requirements=[requirement(keys.INSTANCE_TYPE, "In", "l")]), pod("web")], {}, "does not allow"),
        ([pool(), [with_ports(pod(name), {"hostPort": 80}) for name in "ab"]], {}, "host port"),
        ([pool(), bound("data", "test-1b"), user("db", "data")], {}, "volumes"),
        ([pool(), replicas("web", 2, affinity=apart("web"))], {}, "avoids"),
        ([pool(), GUARD, replicas("web", 1)], {}, "keeps default/web away"),
        ([pool(), replicas("web", 1, affinity=near("db"))], {}, "no pod to join"),
        (
            [pool(), replicas("web", 2, topologySpreadConstraints=[spread("web", minDomains=2)])],
            {},
            "maxSkew",
        ),
        ([pool(), replicas("web", 2, annotations={MAX_SPOT_SHARE: "50%"})], {}, "share of spot"),
        (
            [pool(requirements=[requirement(keys.INSTANCE_TYPE, "Exists", minValues=3)]), pod("web")],
            {},
            "minValues",
        ),
        ([pool(limits={"cpu": "4"}), pod("web")], {}, "overshot"),
        ([pool(), pod("web")], {"cluster_limits": "memory=8Gi"}, "overshot"),
        ([pool(), pod("web")], {"max_hourly_cost": "0.3"}, "hourly cost"),
    ],
)
def test_each_broken_rule_is_found(objects, flags, fault):
    (found,) = faults_with_all_pods_on_one_small_node(objects, flags)
    assert fault in found


@pytest.fixture
def reckless_optimiser(monkeypatch):
    """Puts every pod on the cheapest node, whatever its rules."""

    def optimise(problem, effort, **_):
        return Packing((PackedNode(0, {index: each.count for index, each in enumerate(problem.demands)}),))

    monkeypatch.setattr(improvement, "optimise", optimise)


def test_a_rejected_plan_falls_back_to_the_simple_one(reckless_optimiser):
    cluster = snapshot(pool(), replicas("web", 3, "100m", affinity=apart("web")))
    result = planner.plan_provisioning(cluster, NOW, parse_settings({}))
    assert bought(result) == ["s"] * 3
    assert "avoids" in result.verifier_failures[0]


def test_a_node_that_fails_in_the_simple_plan_too_is_not_bought(monkeypatch):
    monkeypatch.setattr(planner, "verify", lambda scope, plan: [PlanFault("too small", 0)])
    cluster = snapshot(pool(), replicas("web", 3, affinity=apart("web")))
    result = planner.plan_provisioning(cluster, NOW, parse_settings({}))
    assert (len(result.new_nodes), left_out(result), refusal(result).rule) == (2, 1, "verifier")


@simulated
async def test_the_controller_counts_a_fallback_and_still_runs_the_pods(sim, reckless_optimiser):
    before = REGISTRY.get_sample_value("moksu_plan_verifier_failures_total")
    sim.apply(pool(), deployment("web", 3, "100m", affinity=apart("web")))

    await sim.until_ready(3)

    assert REGISTRY.get_sample_value("moksu_plan_verifier_failures_total") == before + 1
    assert sim.logs("the verifier rejected a plan")
