"""An upgrade from 0.1.0, whose controller stopped with all of these under way, one in each pool.

- `gather` and `shrink`: a move of three nodes. Two have Karpenter's taint and one `moksu.sh/retiring`. A
  running node is cordoned for their pods, and a replacement is booting.
- `surge`: a node is draining. Its only replica is set aside, and the replacement is not Ready yet.
- `fresh`: a new node is cordoned, and the two pods that it was bought for are not bound yet.
- `idle`: nothing.
"""

import pytest

from moksu.api import resources
from moksu.api.settings import parse_settings
from moksu.controllers.disruption.release import release_all
from moksu.simulation.cluster import simulate
from tests import builders
from tests.released.restoring import restore, stored

BACKUP = stored("cluster")
REPLICAS = {"idle": 1, "single": 1, "large": 1, "web": 3, "new": 2}
HOLD, MOVE, SURGING = "moksu.sh/hold-until", "moksu.sh/move", "moksu.sh/surging"


def upgrade(scenario, down_for=0, **flags):
    async def main(sim):
        sim.set_faults(pod_ready_seconds=60)
        restore(sim.server, BACKUP["objects"])
        assert (
            len([node for node in sim.nodes() if node.spec.unschedulable and HOLD in node.annotations]) == 2
        )
        assert len([claim for claim in sim.claims() if MOVE in claim.annotations]) == 4
        assert len([pod for pod in sim.pods() if SURGING in pod.annotations]) == 1
        await sim.advance(down_for)
        await scenario(sim)

    settings = parse_settings({"simulated_boot_delay": "30s", **flags})
    simulate(main, catalog=builders.catalog(), settings=settings, start=BACKUP["now"], start_controller=False)


def cordoned(sim):
    return [node.name for node in sim.nodes() if node.spec.unschedulable or HOLD in node.annotations]


@pytest.mark.parametrize(
    ("down_for", "flags"),
    [(0, {}), (3600, {}), (0, {"bind_pods": "false"})],
    ids=["at once", "later", "unbound"],
)
def test_cordons_are_lifted_no_node_drifts_and_the_only_replica_stays_up(down_for, flags):
    async def scenario(sim):
        drifted, outages = set(), []

        def claim_changed(old, new):
            if new and new.is_true("Drifted"):
                drifted.add(new.name)

        def pod_changed(old, new):
            if not sim.ready_pods("app=single"):
                outages.append(sim.elapsed)

        sim.on_change(resources.NODE_CLAIMS, claim_changed)
        sim.on_change(resources.PODS, pod_changed)
        [untouched], old_cordons = sim.pods("app=idle"), set(cordoned(sim))

        sim.start_controller()

        await sim.until(lambda: old_cordons.isdisjoint(cordoned(sim)), 300, "the old cordons to be lifted")
        await sim.settle()
        assert (drifted, outages, cordoned(sim)) == (set(), [], [])
        assert {app: len(sim.ready_pods(f"app={app}")) for app in REPLICAS} == REPLICAS
        assert len(sim.pods()) == sum(REPLICAS.values())
        assert [pod.uid for pod in sim.pods("app=idle")] == [untouched.uid]
        assert [
            taint for node in sim.nodes() for taint in node.spec.taints if taint.effect == "NoSchedule"
        ] == []
        assert [claim.name for claim in sim.claims() if MOVE in claim.annotations or claim.deleting] == []
        assert len(list(sim.cloud.instances())) == len(sim.claims()) == len(sim.nodes())
        assert sim.hourly_cost() < 1, "the nodes that the old moves were replacing cost more than that"

    upgrade(scenario, down_for, **flags)


def test_release_clears_the_old_marks_with_no_controller():
    async def scenario(sim):
        assert [step async for step in release_all(sim.client) if step.error] == []

        assert cordoned(sim) == []
        assert [pod.name for pod in sim.pods() if SURGING in pod.annotations] == []
        assert [taint for node in sim.nodes() for taint in node.spec.taints if "moksu.sh" in taint.key] == []
        assert [
            claim.name for claim in sim.claims() if MOVE in claim.annotations and not claim.deleting
        ] == []

    upgrade(scenario)
