"""What consolidation leaves alone, and the return to spot or to a pool of higher weight."""

import pytest

from moksu.api import labels as keys
from moksu.providers.simulated.faults import Offerings
from tests import builders as b
from tests.controllers.disruption.watchers import (
    ALL_AT_ONCE,
    FROZEN,
    HOUR,
    assert_clean,
    changes_after,
    edit_pool,
    most_disrupted,
    names_of,
    only,
    start_on,
    types_of,
)
from tests.controllers.test_capacity import buffer
from tests.simulation.harness import evictions, simulated

WITH_SPOT = b.catalog(b.instance_type("s", 2, "8Gi", 0.10, spot=0.04))
EITHER = [b.requirement(keys.CAPACITY_TYPE, "In", keys.SPOT, keys.ON_DEMAND)]
NO_SPOT = (Offerings(capacity_type=keys.SPOT),)
RETURN = {"moksu.sh/return-after": "30m"}


def values_of(sim, key):
    return {claim.labels.get(key) for claim in sim.claims()}


@simulated(feature_gates="CapacityBuffer=true")
async def test_a_smaller_node_still_has_room_for_the_buffer(sim):
    sim.apply(
        buffer("spare", scalableRef={"apiGroup": "apps", "kind": "Deployment", "name": "web"}, replicas=3)
    )
    await start_on(sim, "l", b.deployment("web", 1))
    changed = changes_after(sim)
    await sim.settle()
    assert sim.hourly_cost() == pytest.approx(0.20)
    assert len(changed) == len(set(changed))
    sim.scale("web", 4)
    await sim.until_ready(4, timeout=1)


@pytest.mark.parametrize("reason", ["underutilized", "drifted"])
@simulated(feature_gates="CapacityBuffer=true", simulated_boot_delay="60s")
async def test_no_second_node_is_bought_for_the_buffer_that_a_replacement_will_hold(sim, reason):
    sim.apply(
        buffer("spare", scalableRef={"apiGroup": "apps", "kind": "Deployment", "name": "web"}, replicas=3)
    )
    await start_on(sim, "l", b.deployment("web", 1), disruption=FROZEN)
    await sim.advance(60)
    [old] = sim.claims()
    changed = changes_after(sim)
    edit_pool(sim, labels={"generation": "2"} if reason == "drifted" else None, **ALL_AT_ONCE)
    await sim.settle()
    assert set(changed) == {old.name, *names_of(sim.claims())}
    assert len(sim.logs(f"reason={reason} pool=")) == len(sim.claims())


@simulated(spread_replicas="false")
async def test_merging_stops_at_the_pools_minimum(sim):
    sim.apply(b.pool(requirements=only("m"), annotations={"moksu.sh/min-nodes": "2"}, disruption=ALL_AT_ONCE))
    sim.apply(b.deployment("filler", 4, "3"))
    await sim.until_ready(4)
    sim.apply(b.deployment("web", 4))
    await sim.until_ready(8)
    sim.scale("filler", 0)
    changed = changes_after(sim)
    await sim.settle()
    assert (len(sim.claims()), len(changed)) == (2, 2)


@simulated
async def test_a_pool_at_its_minimum_still_gets_smaller_nodes(sim):
    await start_on(sim, "l", b.deployment("web", 1), annotations={"moksu.sh/min-nodes": "1"})
    await sim.settle()
    assert types_of(sim) == ["s"]


@pytest.mark.parametrize("flags", [{"reserved_instances": "l=1"}, {"savings_plans": "compute=0.40"}], ids=str)
def test_a_node_that_is_paid_for_is_not_traded_for_a_smaller_one(flags):
    @simulated(**flags)
    async def scenario(sim):
        await start_on(sim, "l", b.deployment("web", 1))
        await sim.settle()
        assert types_of(sim) == ["l"]

    scenario()


@simulated(reserved_instances="l=1", spread_replicas="false")
async def test_pods_move_to_an_unused_reserved_instance(sim):
    await start_on(sim, "s", b.deployment("web", 3, "2"))
    await sim.settle()
    assert types_of(sim) == ["l"]


@simulated(max_hourly_cost="0.45")
async def test_a_replacement_never_overshoots_a_limit(sim):
    await start_on(sim, "l", b.deployment("web", 1))
    changed = changes_after(sim)
    await sim.settle()
    assert changed == []


@simulated
async def test_consolidation_buys_from_no_pool_of_lower_weight(sim):
    sim.apply(b.pool("first", requirements=only("l"), weight=10), b.pool("fallback"), b.deployment("web", 1))
    await sim.settle()
    assert types_of(sim) == ["l"]


@pytest.mark.parametrize(("annotations", "earliest"), [({}, 600), (RETURN, 1800)])
@simulated(catalog=WITH_SPOT)
async def test_pods_return_to_spot_within_the_budget(sim, annotations, earliest):
    sim.set_faults(sold_out=NO_SPOT)
    sim.apply(b.pool(requirements=EITHER, annotations=annotations), b.deployment("web", 3, "2"))
    await sim.until_ready(3)
    evicted, peak = evictions(sim), most_disrupted(sim)
    await sim.advance(600)
    sim.set_faults(sold_out=())
    await sim.advance(earliest - 610)
    assert (values_of(sim, keys.CAPACITY_TYPE), evicted) == ({keys.ON_DEMAND}, [])
    await sim.until(lambda: values_of(sim, keys.CAPACITY_TYPE) == {keys.SPOT}, 900)
    await sim.settle()
    assert (len(evicted), peak.value) == (3, 1)
    assert_clean(sim)


@simulated(catalog=WITH_SPOT)
async def test_spot_that_stays_sold_out_restarts_nothing_and_is_seldom_tried(sim):
    sim.set_faults(sold_out=NO_SPOT)
    sim.apply(b.pool(requirements=EITHER), b.deployment("web", 3, "2"))
    await sim.until_ready(3)
    await sim.advance(HOUR)
    evicted, changed = evictions(sim), changes_after(sim)
    await sim.advance(2 * HOUR)
    assert evicted == []
    assert len(set(changed)) <= 12


@simulated(catalog=WITH_SPOT)
async def test_spot_that_keeps_being_reclaimed_is_returned_to_only_so_often(sim):
    sim.apply(b.pool(requirements=EITHER, annotations=RETURN), b.deployment("web", 1, "2"))
    await sim.until_ready(1)
    returns = []
    for _ in range(2):
        sim.set_faults(sold_out=NO_SPOT)
        sim.interrupt(sim.nodes()[0].name, 120)
        await sim.until(lambda: values_of(sim, keys.CAPACITY_TYPE) == {keys.ON_DEMAND})
        sim.set_faults(sold_out=())
        await sim.until(lambda: values_of(sim, keys.CAPACITY_TYPE) == {keys.SPOT}, HOUR)
        returns.append(sim.elapsed)
    assert returns[1] - returns[0] >= 1800


@pytest.mark.parametrize(("annotations", "pool"), [({}, "fallback"), (RETURN, "first")])
@simulated
async def test_pods_return_to_a_dearer_pool_of_higher_weight_if_asked_and_stay_there(sim, annotations, pool):
    sim.set_faults(sold_out=(Offerings(instance_type="l"),))
    sim.apply(
        b.pool("first", requirements=only("l"), weight=10),
        b.pool("fallback", requirements=only("s"), annotations=annotations),
        b.deployment("web", 2, "2"),
    )
    await sim.until_ready(2)
    evicted = evictions(sim)
    sim.set_faults(sold_out=())
    await sim.settle(quiet=HOUR)
    assert values_of(sim, keys.NODE_POOL) == {pool}
    assert len(evicted) == (2 if annotations else 0)


SPOT_SIZES = b.catalog(
    b.instance_type("l", 8, "32Gi", 0.40, spot=0.16),
    *(b.instance_type(f"s{index}", 2, "8Gi", 0.10, spot=0.04 + index / 1000) for index in range(20)),
)


@pytest.mark.parametrize(
    ("gate", "cheaper", "replaced"), [(False, 20, False), (True, 14, False), (True, 20, True)]
)
def test_one_spot_node_replaces_another_only_with_the_gate_and_fifteen_cheaper_types(gate, cheaper, replaced):
    @simulated(catalog=SPOT_SIZES, feature_gates=f"SpotToSpotConsolidation={str(gate).lower()}")
    async def scenario(sim):
        spot = [b.requirement(keys.CAPACITY_TYPE, "In", keys.SPOT)]
        sim.apply(b.pool(requirements=spot + only("l")), b.deployment("web", 1))
        await sim.until_ready(1)
        edit_pool(sim, template={"requirements": spot + only("l", *(f"s{each}" for each in range(cheaper)))})
        await sim.settle()
        assert types_of(sim) == ["s0" if replaced else "l"]
        [offered] = [each for each in sim.claims()[0].spec.requirements if each.key == keys.INSTANCE_TYPE]
        assert len(offered.values) == (15 if replaced else 1)

    scenario()
