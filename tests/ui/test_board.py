"""What the picture says about a cluster, and when the work for it is done."""

import asyncio
import threading

import pytest

from moksu.api import labels as keys
from moksu.api.resources import NODES
from moksu.planning.model.decisions import Move, Reason
from moksu.planning.model.records import MOVE, REPLACEMENT, MoveRecord, Replacement, encode
from moksu.ui import adviser
from moksu.ui.totals import History, totals_of
from moksu.ui.worker import Worker
from tests import builders as build
from tests.e2e.harness import eventually
from tests.ui.rig import AN_HOUR_AGO, Rig, claimed, event, node, pool, shop


@pytest.fixture
async def rig():
    async with Rig().running() as running:
        yield running


async def test_cost_is_shared_out_between_namespaces_and_waste(rig):
    rig.put(shop())

    picture = await rig.seen()

    assert (picture.totals.nodes, picture.totals.pods, picture.totals.pending) == (3, 3, 2)
    assert picture.totals.cost == pytest.approx(0.10 + 0.20 + 0.40)
    assert dict(picture.namespaces) == pytest.approx({"shop": 0.10, "default": 0.40 / 8})
    assert picture.totals.waste == pytest.approx(0.20 + 0.40 * 7 / 8)


async def test_the_planner_says_why_pods_wait_what_could_be_saved_and_what_blocks_it(rig):
    rig.put(shop())

    picture = await rig.seen()

    (waiting,), (move,), (blocker,) = picture.pending, picture.savings.moves, picture.savings.blockers
    assert (waiting.workload, waiting.count, waiting.state) == ("default/huge", 2, "blocked")
    assert "900" in waiting.reason
    assert (move.title, move.nodes, move.hourly) == ("Remove 1 node", ("idle",), pytest.approx(0.20))
    assert (blocker.title, blocker.nodes) == ("pod-annotation", ("pinned",))
    assert "default/report" in blocker.detail
    assert picture.savings.blocked == blocker.hourly == pytest.approx(0.40 - 0.10)


async def test_a_saving_that_only_waits_is_shown_and_a_blocker_that_costs_nothing_is_not(rig):
    patient = build.pool(disruption={"consolidateAfter": "3h", "budgets": [{"nodes": "100%"}]})
    pinned = build.pod("report", "2", annotations={keys.DO_NOT_DISRUPT: "true"}, nodeName="full")
    rig.put(build.node_class(), patient, claimed("idle"), claimed("full", build.S), pinned)

    savings = (await rig.seen()).savings

    assert (savings.moves, savings.blockers, savings.blocked) == ((), (), 0)
    assert (savings.settled.nodes, savings.settled.hourly) == (("idle",), pytest.approx(0.20))
    assert savings.settled.detail.startswith("idle waits")


async def test_each_stage_of_a_nodes_life_has_its_state(rig):
    ordered, _ = claimed("ordered")
    ordered["status"] = {}
    record = MoveRecord(id="m", reason=Reason.UNDERUTILIZED, started=0, nodes=1, launches=1, saving=0.1)
    leaving = claimed("leaving", annotations={MOVE: encode(record)})
    new = claimed("new", annotations={REPLACEMENT: encode(Replacement(move="m", reason=record.reason))})
    new[0]["status"]["conditions"] = []
    going = claimed("going")
    going[0]["metadata"]["deletionTimestamp"] = AN_HOUR_AGO
    scaled_down = node(
        "scaled-down", taints=[{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]
    )
    rig.put(
        ordered, leaving, new, going, scaled_down, node("ill", ready=False), node("off", unschedulable=True)
    )

    picture = await rig.seen()

    assert {card.name: card.state for card in picture.cards.values()} == {
        "ordered": "launching",
        "new": "starting",
        "leaving": "retiring",
        "going": "draining",
        "scaled-down": "draining",
        "ill": "not-ready",
        "off": "cordoned",
    }
    assert [(move.leaving, move.arriving, move.saving) for move in picture.moves] == [
        (("leaving",), ("new",), 0.1)
    ]


async def test_a_cluster_of_cluster_autoscalers_shows_its_groups_prices_and_words(rig):
    rig.answers["karpenter"] = (404, {})
    rig.put(
        node(
            "a",
            labels={"eks.amazonaws.com/nodegroup": "workers", "eks.amazonaws.com/capacityType": "ON_DEMAND"},
        ),
        node("b", build.instance_type("unheard-of", 1, "1Gi", 1.0)),
        build.pod("big", cpu="900"),
        event("Pod", "big", "NotTriggerScaleUp", "max node group size reached", source="cluster-autoscaler"),
        event("Pod", "big", "FailedScheduling", "0/2 nodes are available", source="default-scheduler"),
        event("Node", "c", "ScaleDown", "node removed by cluster autoscaler", source="cluster-autoscaler"),
    )

    picture = await rig.seen(
        lambda it: it.status.advised and it.timeline and it.timeline[0].title == "Scale down"
    )

    assert [(card.pool, card.price) for card in picture.cards.values()] == [("workers", 0.20), ("", None)]
    assert (picture.totals.unpriced, picture.savings, picture.status.notices) == (1, None, ())
    assert [(each.state, each.reason) for each in picture.pending] == [
        ("blocked", "max node group size reached")
    ]
    assert "workers" in str(await rig.board.adviser.explain(picture.cards["node/a"].subject))


async def test_real_use_comes_from_metrics_server(rig):
    usage = {"metadata": {"name": "a"}, "usage": {"cpu": "250000000n", "memory": "1024Ki"}}
    rig.answers["metrics.k8s.io"] = (200, {"items": [usage]})
    rig.put(node("a"), node("b"))

    picture = await rig.seen(lambda it: it.totals.cpu.used)

    assert [(card.cpu.used, card.memory.used) for card in picture.cards.values()] == [
        (250, 2**20),
        (None, None),
    ]


async def test_the_timeline_has_launches_and_removals_and_calls_an_unseen_saving_a_plan(rig):
    claims = (build.typed(claimed("old")[0]),)
    summary = Move(reason=Reason.UNDERUTILIZED, claims=claims, saving=1234.5).summary
    rig.put(node("a", build.S), node("b", build.S))
    await rig.seen()

    rig.put(
        event("NodePool", "default", "DisruptionDecided", f"Underutilized: {summary} (old)"),
        event("NodeClaim", "old", "DisruptionTerminating", "Disrupting NodeClaim: Underutilized"),
        event("NodeClaim", "old", "Unconsolidatable", "The node stays"),
    )
    rig.api.delete(NODES, "a")
    picture = await rig.seen(lambda it: {"decision", "removal"} <= {each.kind for each in it.timeline})

    assert {(each.title, each.hourly) for each in picture.timeline} == {
        ("Launched 2 nodes", 0.20),
        ("Decided to remove 1 node", None),
        ("Removed 1 node", -0.10),
    }
    assert picture.bill.hourly == pytest.approx(-0.10)
    assert any("planned to save $901,185.00 a month" in row.detail for row in picture.timeline)


async def test_planning_waits_for_a_viewer_and_a_change_and_stays_off_the_event_loop(rig, monkeypatch):
    threads, plan = [], adviser.plan_disruption
    monkeypatch.setattr(
        adviser, "plan_disruption", lambda *given: threads.append(threading.get_ident()) or plan(*given)
    )
    monkeypatch.setattr(adviser, "_SAVINGS_REST_SECONDS", 0.0)
    monkeypatch.setattr(adviser, "_REST_FACTOR", 0)
    rig.put(shop())
    await eventually(lambda: rig.board.picture.status.loaded)
    await asyncio.sleep(0.5)
    assert threads == []

    with rig.board.audience.watching():
        await rig.seen()
        await asyncio.sleep(0.5)
        assert len(threads) == 1
        rig.put(build.pod("report", "1", "4Gi", nodeName="pinned"))
        await rig.seen(lambda picture: not picture.savings.blockers)

    assert threading.get_ident() not in threads


async def test_a_failure_of_the_planner_is_shown_and_the_map_lives_on(rig, monkeypatch):
    monkeypatch.setattr(adviser, "plan_disruption", lambda *given: 1 / 0)
    rig.put(shop())

    picture = await rig.seen()

    assert picture.status.notices == ("Planning for savings failed: division by zero",)
    assert len(picture.cards) == 3


async def test_an_account_with_few_rights_sees_nodes_and_is_told_what_it_lacks(rig):
    rig.answers["poddisruptionbudgets"] = (403, {})
    rig.put(shop())

    picture = await rig.seen(lambda it: it.status.advised and len(it.cards) == 3)

    assert "PodDisruptionBudget" in picture.status.notices[0]
    assert picture.savings is None


async def test_a_node_that_cannot_be_read_spoils_no_other(rig):
    broken = node("broken")
    broken["status"]["allocatable"] = {"cpu": "plenty"}
    rig.put(pool(), broken, node("fine", labels={keys.CAPACITY_TYPE: "on-demand"}))

    picture = await rig.seen()

    assert [card.cpu.allocatable for card in picture.cards.values()] == [0, 4000]


def test_history_spans_a_day_in_a_bounded_number_of_samples():
    history, totals = History(), totals_of((), 0)

    for second in range(0, 3 * 86400, 10):
        history.record(second, totals)

    assert len(history.samples) <= 340
    assert 86400 <= history.samples[-1].time - history.samples[0].time < 1.1 * 86400


async def test_a_caller_that_gives_up_leaves_no_second_job_running():
    worker, started, release = Worker(), [], threading.Event()
    first = asyncio.create_task(worker.run(lambda: started.append(1) or release.wait()))
    await eventually(lambda: started)

    first.cancel()
    second = asyncio.create_task(worker.run(release.is_set))
    await asyncio.sleep(0.1)
    release.set()

    assert await second
