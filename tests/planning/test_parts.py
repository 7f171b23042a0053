"""Pools that share nothing are planned apart, and whatever ties pods together keeps them in one plan."""

from dataclasses import replace

import pytest

from moksu.api import labels as keys
from moksu.api.settings import parse_settings
from moksu.catalog.types import Offering
from moksu.planning.scheduling.parts import independent_parts
from tests.builders import S, pod, pool, replicas, snapshot, spread
from tests.planning.helpers import A, apart, bought, claims_for, left_out, node, plan, zones

TEAMS = "abcdef"
POOLS = [
    pool(
        team,
        labels={"team": team},
        template={"taints": [{"key": team, "effect": "NoSchedule"}]},
        limits={"cpu": 4},
    )
    for team in TEAMS
]


def of(team, name=None, count=1, **spec):
    own = {"nodeSelector": {"team": team}, "tolerations": [{"key": team, "operator": "Exists"}]}
    return replicas(name or team, count, "1500m", **own | spec)


def parts(*manifests, **flags):
    cluster = snapshot(POOLS, *manifests)
    found = independent_parts(cluster, list(cluster.unbound_pods), parse_settings(flags))
    return sorted("".join(part.pools) for part, _ in found)


def test_each_team_is_planned_with_its_own_pool_and_limit():
    pods = [member for team in TEAMS for member in of(team, count=3)]

    result = plan(POOLS, pods)

    assert parts(pods) == list(TEAMS)
    assert (result.hourly_cost, left_out(result)) == (pytest.approx(1.2), 6)
    assert bought(plan(POOLS, pods, claims_for(result, *POOLS, stage="created"))) == []


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"topologySpreadConstraints": [spread("a")]}, ["a", "b", "c"]),
        ({"topologySpreadConstraints": [spread("b")]}, ["ab", "c"]),
        ({"topologySpreadConstraints": [spread("a", nodeAffinityPolicy="Ignore")]}, [TEAMS]),
        ({"affinity": apart("b", keys.ZONE)}, ["ab", "c"]),
        (
            {"nodeSelector": {}, "tolerations": [{"key": team, "operator": "Exists"} for team in "ac"]},
            ["ac", "b"],
        ),
    ],
)
def test_a_rule_that_reaches_another_team_joins_their_parts(rules, expected):
    assert parts(of("a", **rules), of("b"), of("c")) == expected


def test_room_on_a_node_that_two_teams_can_use_is_given_once():
    anywhere = {"nodeSelector": {}}

    result = plan(POOLS, node("shared", S, pool=None), of("a", **anywhere), of("b", **anywhere))

    assert (len(result.on_nodes["shared"]), bought(result)) == (1, ["s"])


def test_a_limit_of_the_cluster_and_a_reservation_are_shared():
    assert bought(plan(POOLS, of("a"), of("b"), max_hourly_cost="0.15")) == ["s"]

    reserved = replace(S, offerings=(Offering(A, keys.RESERVED, 0.0, remaining=1),))
    assert zones(plan(POOLS, of("a"), of("b"), types=[reserved])) == {A: 1}


def test_a_pod_that_no_pool_suits_is_told_of_the_nearest():
    (group,) = plan(POOLS, of("a"), pod("lost", nodeSelector={"team": "e"})).unschedulable

    assert group.reason == "does not tolerate the taint e:NoSchedule"
