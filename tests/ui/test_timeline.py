"""What the timeline says of the real controllers' work, on virtual time, against what the cloud billed."""

import pytest

from moksu.advice.explain import Explainer
from moksu.api.resources import EVENTS, NODE_CLAIMS
from moksu.api.settings import parse_settings
from moksu.planning.model.buffers import stand_in
from moksu.planning.model.planned_pods import count_workloads
from moksu.providers.simulated.faults import Nodes, Offerings
from moksu.ui.cards import Deck
from moksu.ui.launch_failures import LaunchFailures
from moksu.ui.prices import Prices
from moksu.ui.timeline import DecisionTimeline, is_of_interest
from tests.builders import catalog, deployment, pool, replicas, typed
from tests.simulation.harness import simulated

PRICES = Prices(by_name={kind.name: kind for kind in catalog().instance_types})


class Viewer:
    """Follows a simulated cluster as a board follows a real one."""

    def __init__(self, sim):
        self._sim, self._deck = sim, Deck()
        self.timeline, self.failures = DecisionTimeline(), LaunchFailures()
        for follower in (self.timeline, self.failures):
            for claim in sim.claims():
                follower.claim_changed(None, claim)
            for event in filter(is_of_interest, sim.events()):
                follower.event_changed(None, event)
            sim.on_change(NODE_CLAIMS, follower.claim_changed)
            sim.on_change(
                EVENTS,
                lambda old, new, to=follower: new and is_of_interest(new) and to.event_changed(old, new),
            )
        self.look()

    def look(self):
        entries = self._deck.update(self._sim.controller.context.snapshot(), PRICES, {})
        self.timeline.nodes_seen(entries, PRICES, self._sim.clock.now())

    async def watch_until(self, condition):
        await self._sim.until(lambda: self.look() or condition(), timeout=4 * 3600)

    def rows(self, *kinds):
        self.look()
        return [row for row in self.timeline.rows if row.kind in kinds]


async def oversized(sim):
    """One large node, whose one pod would fit a small one."""
    sim.apply(
        pool(disruption={"budgets": [{"nodes": "100%"}]}), deployment("web", 1), deployment("big", 1, 6)
    )
    await sim.until_ready(2)
    await sim.advance(10)
    sim.scale("big", 0)


@simulated(simulated_boot_delay="20s")
async def test_what_is_said_to_be_saved_is_what_the_bill_did_through_a_rollback_and_restarts(sim):
    await oversized(sim)
    before, viewer = sim.hourly_cost(), Viewer(sim)
    sim.set_faults(never_join=(Nodes(instance_type="s"),))
    await viewer.watch_until(lambda: sim.events("DisruptionCancelled"))
    sim.set_faults(never_join=())
    await viewer.watch_until(lambda: any("under way" in row.detail for row in viewer.rows("decision")))
    sim.restart_controller()
    await sim.advance(5)
    await viewer.watch_until(lambda: sim.hourly_cost() < before and len(sim.claims()) == 1)
    await sim.advance(5)

    real = sim.hourly_cost() - before
    moves = viewer.rows("decision", "cancelled")
    assert sum(row.hourly for row in moves) == viewer.timeline.bill.hourly == pytest.approx(real)
    first = moves[-1]
    assert (first.kind, first.hourly) == ("cancelled", 0)
    assert "given up, since" in viewer.timeline.explain(first.subject).verdict.headline

    later = Viewer(sim)
    assert later.timeline.bill.hourly == 0
    assert not any(row.hourly for row in later.rows("decision", "cancelled"))
    assert len(later.rows("cancelled")) == len(viewer.rows("cancelled"))


@simulated
async def test_a_launch_that_found_no_capacity_is_neither_a_launch_nor_a_removal(sim):
    sim.set_faults(sold_out=(Offerings(),))
    sim.apply(pool())
    await sim.advance(5)
    viewer = Viewer(sim)
    sim.apply(deployment("web", 1))
    await viewer.watch_until(lambda: viewer.rows("warning") and not sim.claims())

    assert viewer.rows("launch", "removal") == []
    assert "capacity" in viewer.failures.by_workload(sim.clock.now())["default/web"].message


@simulated(simulated_boot_delay="60s")
async def test_what_a_node_was_bought_for_outlasts_later_plans_and_the_node(sim):
    sim.apply(pool(), deployment("first", 2))
    await sim.advance(5)
    viewer = Viewer(sim)
    await viewer.watch_until(lambda: viewer.rows("launch"))
    sim.scale("first", 0)
    sim.apply(deployment("second", 1))
    await sim.until_ready(1, "app=second")

    [claim] = sim.claims()
    subject, snapshot = f"nodeclaim/{claim.name}", sim.controller.context.snapshot()
    facts = Explainer(snapshot, sim.clock.now(), parse_settings({})).explain(subject).facts
    assert (facts["boughtFor"], facts["runs"]) == ({"default/first": 2}, {"default/second": 1})
    sim.scale("second", 0)
    await viewer.watch_until(lambda: viewer.rows("removal"))
    [launch] = viewer.rows("launch")
    for asked in (launch.subject, subject):
        [row] = viewer.timeline.explain(asked).sections[0].rows
        assert (row[0], row[3]) == (claim.name, "default/first")


def test_room_for_pods_that_have_not_come_is_called_headroom():
    [pod] = map(typed, replicas("web", 1))
    assert count_workloads([pod, stand_in(pod, 0), stand_in(pod, 1)]) == {"default/web": 1, "headroom": 2}
