import pytest

from moksu.advice.explain import Explainer
from moksu.api import labels as keys
from moksu.api.resources import NODE_CLAIMS, NODE_POOLS, NODES
from moksu.planning.model.decisions import Cause, DisruptionPlan, Stay
from moksu.planning.model.pool_size import MIN_NODES
from tests.advice.explain.helpers import buffer, checked, explain, explain_live, explainer, owned, section
from tests.builders import NOW, L, S, deployment, instance_type, pdb, pod, pool, replicas, requirement
from tests.planning.helpers import B, deleting, node
from tests.simulation.harness import simulated

PINNED = {keys.DO_NOT_DISRUPT: "true"}


@simulated(spread_replicas="false")
async def test_a_node_shows_what_it_was_bought_for_and_what_else_would_have_done(sim):
    sim.apply(pool(disruption={"consolidateAfter": "Never"}), deployment("web", 2, "1500m"))
    await sim.until_ready(2)
    sim.scale("default/web", 1)
    await sim.advance(60)
    (bought,) = sim.nodes()
    facts = explain_live(sim, f"node/{bought.name}")["facts"]
    assert (facts["boughtFor"], facts["runs"]) == ({"default/web": 2}, {"default/web": 1})
    assert [each["instanceType"] for each in facts["considered"]["cheapest"]] == ["m", "l"]
    assert (facts["monthlyPrice"], facts["stay"]["cause"]) == (146, "policy")
    assert facts == explain_live(sim, f"nodeclaim/{sim.claims()[0].name}")["facts"]


@simulated
async def test_a_drain_names_the_pdb_and_the_annotation_that_hold_it(sim):
    sim.apply(pool(requirements=[requirement(keys.INSTANCE_TYPE, "In", "l")]), pdb("web", minAvailable=2))
    sim.apply(deployment("web", 2), deployment("batch", 1, annotations=PINNED), deployment("free", 1))
    await sim.until_ready(4)
    (old,) = sim.nodes()
    sim.delete(NODES, old.name)
    await sim.advance(60)
    result = explain_live(sim, f"node/{old.name}")
    drain = result["facts"]["drain"]
    assert (result["state"], drain["podsLeft"], drain["deadline"]) == ("draining", 3, None)
    assert [each["cause"] for each in drain["heldBy"]] == ["pod-annotation", "pdb", "pdb"]
    assert drain["heldBy"][1]["blocker"] == "PodDisruptionBudget/default/web"
    assert [row[:2] for row in section(result, "Pods still")["rows"]] == [
        ["default/batch", "1"],
        ["default/web", "2"],
    ]
    assert "for ever" in dict(section(result, "Drain")["rows"])["Deadline"]


@simulated
async def test_a_drain_with_a_grace_period_gives_its_deadline(sim):
    sim.apply(pool(template={"terminationGracePeriod": "1h"}), deployment("batch", 1, annotations=PINNED))
    await sim.until_ready(1)
    (claim,) = sim.claims()
    sim.delete(NODE_CLAIMS, claim.name)
    await sim.advance(600)
    assert (
        "(in 50m)" in dict(section(explain_live(sim, f"nodeclaim/{claim.name}"), "Drain")["rows"])["Deadline"]
    )


@simulated(simulated_boot_delay="2m")
async def test_drift_names_the_field_and_is_followed_to_the_replacement(sim):
    sim.apply(pool(labels={"team": "a"}, disruption={"budgets": [{"nodes": "0"}]}), deployment("web", 1))
    await sim.until_ready(1)
    (old,) = sim.claims()
    sim.patch(NODE_POOLS, "default", {"spec": {"template": {"metadata": {"labels": {"team": "b"}}}}})
    await sim.advance(60)
    facts = explain_live(sim, f"nodeclaim/{old.name}")["facts"]
    assert facts["drift"]["message"] == "label team is a on this node and b in the pool"
    assert facts["stay"]["cause"] == "budget"
    sim.patch(NODE_POOLS, "default", {"spec": {"disruption": {"budgets": [{"nodes": "1"}]}}})
    (new,) = await sim.until(lambda: [each for each in sim.claims() if each.name != old.name])
    await sim.advance(5)
    result = explain_live(sim, f"nodeclaim/{old.name}")
    assert (result["state"], result["facts"]["replacements"]) == ("leaving", [new.name])
    assert "(Drifted)" in result["headline"]
    assert explain_live(sim, f"nodeclaim/{new.name}")["facts"]["replaces"] == [old.name]


def test_a_blocked_node_names_every_blocker_and_what_it_costs_a_month():
    """Its pods need 2 of its 8 CPUs: $0.10 an hour of its $0.40."""
    pods = [*replicas("web", 1, nodeName="one"), pod("batch", nodeName="one", annotations=PINNED)]
    closed = pool(disruption={"budgets": [{"nodes": "0"}]})
    result = explain("node/one", closed, owned("one", L), pods, pdb("web", maxUnavailable=0))
    facts = result["facts"]
    assert (result["state"], facts["monthlyBlockedSaving"]) == ("blocked", 0)
    assert "default/batch" in result["headline"]
    assert "alone would save nothing" in result["headline"]
    assert "$219.00 a month" in explain("node/one", pool(), owned("one", L), pods)["headline"]
    assert [each["blocker"] for each in facts["keptBy"]] == [
        "Pod/default/batch",
        "PodDisruptionBudget/default/web",
        "NodePool/default",
    ]
    assert facts["ifRemoved"]["monthlySaving"] == 219


def test_a_budget_window_is_named_with_its_end():
    """NOW is 14:13 UTC."""
    budgets = [{"nodes": "0", "schedule": "0 9 * * *", "duration": "8h"}]
    stay = explain("node/one", pool(disruption={"budgets": budgets}), owned("one"))["facts"]["stay"]
    assert (stay["cause"], stay["until"]) == ("budget", "2026-09-21T17:00:00Z")


def test_a_well_used_node_has_no_cheaper_fleet():
    result = explain("node/one", pool(), owned("one"), replicas("web", 4, nodeName="one"))
    assert (result["state"], result["facts"]["stay"]["cause"]) == ("staying", "no-cheaper-fleet")
    assert result["facts"]["ifRemoved"]["hourlySaving"] == 0


def test_a_node_that_is_due_to_go_shows_its_move():
    result = explain("node/one", pool(), owned("one", L), replicas("web", 1, nodeName="one"))
    move = result["facts"]["move"]
    assert (result["state"], move["remove"], move["monthlySaving"]) == ("removable", ["one"], 219)


def test_a_node_that_a_large_search_did_not_reach_is_searched_alone():
    given = explainer(pool(), owned("one", L), replicas("web", 1, nodeName="one"))
    unsearched = DisruptionPlan(stays={"one-claim": Stay(Cause.NOT_SEARCHED, "others first")})
    situation = Explainer(given.snapshot, NOW, given.settings, disruption=unsearched)
    assert checked(situation.explain("node/one"))["state"] == "removable"


@pytest.mark.parametrize(
    ("objects", "flags", "cause"),
    [
        ([pool(annotations={MIN_NODES: "1"})], {}, "min-nodes"),
        ([pool(replicas=1)], {"feature_gates": "StaticCapacity=true"}, "policy"),
        ([pool(), *replicas("web", 1, nodeName="one")], {"reserved_instances": "s=1"}, "committed"),
        (
            [pool(), deployment("web", 0), buffer("spare", "web", 2)],
            {"feature_gates": "CapacityBuffer=true"},
            "no-room",
        ),
    ],
)
def test_capacity_features_keep_a_node_by_name(objects, flags, cause):
    facts = explain("node/one", objects, owned("one", S), **flags)["facts"]
    assert facts["stay"]["cause"] == cause
    assert facts["monthlyCommitted"] == (73 if cause == "committed" else 0)
    assert ("default/buffer:spare" in facts["runs"]) == (cause == "no-room")


def test_a_static_pool_that_was_scaled_down_gives_up_its_idlest_node():
    objects = (pool(replicas=1), owned("busy"), owned("idle"), replicas("web", 1, nodeName="busy"))
    situation = explainer(*objects, feature_gates="StaticCapacity=true")
    assert [situation.explain(name).verdict.state for name in ("busy", "idle")] == ["blocked", "removable"]
    assert situation.explain("nodepool/default").facts["dueToGo"] == {"Surplus": 1}


def test_a_claim_whose_node_has_gone():
    assert explain("nodeclaim/one-claim", pool(), owned("one")[1])["state"] == "missing"


class TestKarpentersNodes:
    def test_name_no_pods_but_still_list_their_types(self):
        listed = [requirement(keys.INSTANCE_TYPE, "In", "l", "m")]
        result = explain(
            "node/one", pool(), owned("one", requirements=listed), replicas("web", 4, nodeName="one")
        )
        assert result["facts"]["boughtFor"] is None
        assert [(row[0], row[-1]) for row in section(result, "What else")["rows"]] == [
            ("m", "launched"),
            ("l", ""),
        ]

    def test_get_the_drifted_field_that_their_condition_leaves_out(self):
        drifted = {
            "type": "Drifted",
            "status": "True",
            "reason": "RequirementsDrifted",
            "message": "RequirementsDrifted",
        }
        moved = pool(requirements=[requirement(keys.ZONE, "In", B)])
        assert (
            keys.ZONE
            in explain("node/one", moved, owned("one", conditions=[drifted]))["facts"]["drift"]["message"]
        )

    def test_are_seen_to_leave(self):
        reason = {"type": "DisruptionReason", "status": "True", "reason": "Underutilized"}
        result = explain("node/one", pool(), owned("one", conditions=[reason]))
        assert (result["state"], result["headline"]) == ("leaving", "It is being taken away (Underutilized).")

    def test_wait_for_their_volumes(self):
        volumes = {"type": "VolumesDetached", "status": "Unknown", "message": "Waiting for pv-1"}
        joined, claim = owned("one", conditions=[{"type": "Drained", "status": "True"}, volumes])
        assert "pv-1" in explain("node/one", pool(), joined, deleting(claim))["headline"]


class TestClusterAutoscalersNodes:
    @staticmethod
    def member(name, **spec):
        group = {"eks.amazonaws.com/nodegroup": "workers", "eks.amazonaws.com/capacityType": "SPOT"}
        manifest = node(name, pool=None, labels=group, **spec)
        del manifest["metadata"]["labels"][keys.CAPACITY_TYPE]
        return manifest

    def test_have_a_price_their_blockers_and_a_place_for_their_pods(self):
        guarded = pod(
            "db", nodeName="one", annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
        )
        types = [instance_type("m", 4, "16Gi", 0.2, spot=0.1)]
        result = explain("node/one", self.member("one"), self.member("two"), guarded, types=types)
        facts = result["facts"]
        assert (result["state"], facts["nodeGroup"], facts["monthlyPrice"]) == ("unmanaged", "workers", 73)
        assert "safe-to-evict" in result["headline"]
        assert (facts["ifRemoved"]["onNodes"], facts["ifRemoved"]["monthlySaving"]) == ({"two": 1}, 73)

    def test_show_its_verdict(self):
        taints = [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]
        assert (
            "Cluster Autoscaler is removing it"
            in explain("node/one", self.member("one", taints=taints))["headline"]
        )
