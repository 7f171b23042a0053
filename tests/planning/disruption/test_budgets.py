"""How many nodes a pool's budgets let go. `NOW` is a Monday, at 14:13 UTC."""

import pytest

from moksu.planning.model.decisions import Cause
from tests import builders as b
from tests.planning.disruption.clusters import node, plan, removed

WINDOWS = "moksu.sh/disruption-windows"
ZONE = "moksu.sh/budget-time-zone"
ALL = [{"nodes": "100%"}]
AFTERNOON = {"nodes": "0", "schedule": "0 14 * * mon-fri", "duration": "2h"}


def plan_for_empty_nodes(budgets=ALL, annotations=None, *more):
    pool = b.pool(disruption={"budgets": budgets}, annotations=annotations)
    return plan(pool, *(node(f"n{index}", b.S) for index in range(11)), *more)


@pytest.mark.parametrize(
    ("budgets", "annotations", "going"),
    [
        ([{"nodes": "10%"}], {}, 2),
        ([{"nodes": "50%"}, {"nodes": "3"}], {}, 3),
        ([], {}, 11),
        ([{"nodes": "0", "reasons": ["Drifted", "Underutilized"]}], {}, 11),
        ([{"nodes": "0", "reasons": []}], {}, 11),
        ([AFTERNOON], {}, 0),
        ([AFTERNOON], {ZONE: "America/New_York"}, 11),
        ([{"nodes": "10%"}, {"nodes": "0", "schedule": "0 0 * * sat-sun", "duration": "24h"}], {}, 2),
        (ALL, {WINDOWS: "0 22 * * * for 6h"}, 0),
        (ALL, {WINDOWS: "0 22 * * * for 6h", ZONE: "Asia/Seoul"}, 11),
        (ALL, {WINDOWS: "0 22 * * * for 6h;\n0 14 * * mon for 1h\n"}, 11),
        (ALL, {WINDOWS: "0 22 * * * for 6h (Drifted, Underutilized)"}, 11),
        ([{"nodes": "1"}], {WINDOWS: "@daily for 23h"}, 1),
        (ALL, {"moksu.sh/nodes-per-hour": "4"}, 4),
        (ALL, {"moksu.sh/nodes-per-hour": "0"}, 0),
    ],
)
def test_the_tightest_active_limit_decides(budgets, annotations, going):
    found = plan_for_empty_nodes(budgets, annotations)
    assert len(removed(found)) == going
    assert [stay.cause for stay in found.stays.values()] == [Cause.BUDGET] * (11 - going)


def test_a_node_that_is_not_ready_uses_up_a_turn():
    found = plan_for_empty_nodes([{"nodes": "3"}], {}, node("sick", b.S, "2", ready=False))
    assert len(removed(found)) == 2


def test_a_closed_window_says_when_it_opens():
    found = plan_for_empty_nodes(ALL, {WINDOWS: "0 22 * * * for 6h"})
    assert found.stays["n0"].message.endswith("until 2026-09-21T22:00:00Z")
    assert found.next_look == found.stays["n0"].until


@pytest.mark.parametrize(
    ("budgets", "annotations", "named"),
    [
        ([{"nodes": "many"}], {}, "budgets[0]: 'many'"),
        ([*ALL, {"nodes": "5", "schedule": "@daily"}], {}, "budgets[1]: schedule and duration"),
        ([{"nodes": "5", "schedule": "0 0 * * weekend", "duration": "1h"}], {}, "weekend"),
        ([{"nodes": "0", "schedule": "0 0 30 2 *", "duration": "1h"}], {}, "0 0 30 2 *"),
        ([{"nodes": "0", "reasons": ["Idle"]}], {}, "Idle"),
        (ALL, {ZONE: "Berlin"}, "Berlin"),
        (ALL, {WINDOWS: ""}, WINDOWS),
        (ALL, {WINDOWS: "nights"}, "nights"),
        (ALL, {WINDOWS: "@daily for ever"}, "ever"),
        (ALL, {WINDOWS: "@daily for 1h (Idle)"}, "Idle"),
        (ALL, {"moksu.sh/disruption-window": "@daily for 1h"}, f"write {WINDOWS}"),
        (ALL, {"moksu.sh/nodes-per-hour": "-1"}, "nodes-per-hour"),
        (ALL, {"moksu.sh/min-saving": "nan"}, "min-saving"),
        (ALL, {"moksu.sh/expiry": "gentle"}, "gentle"),
        (ALL, {"moksu.sh/return-after": "soon"}, "soon"),
        (ALL, {"moksu.sh/surge": "maybe"}, "maybe"),
        (ALL, {"moksu.sh/min-nodes": "two"}, "two"),
    ],
)
def test_an_unreadable_setting_blocks_its_pool_and_no_other(budgets, annotations, named):
    found = plan_for_empty_nodes(budgets, annotations, b.pool("other"), node("other", b.S, pool="other"))
    assert removed(found) == ["other"]
    assert found.stays["n0"].cause is Cause.INVALID_SETTINGS
    assert named in found.stays["n0"].message
