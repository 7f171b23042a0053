"""A pod that cannot be placed learns, for each pool, the rule that stopped it and the nearest miss."""

from dataclasses import replace

import pytest

from moksu.api import labels as keys
from tests.builders import M, daemon_set, pod, pool, replicas, requirement
from tests.planning.helpers import A, bought, deleting, node_affinity, plan, refusal

TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("objects", "rule", "message", "fix"),
    [
        ([pod("p")], "no-pool", "there is no NodePool", "create a NodePool"),
        ([deleting(pool()), pod("p")], "pool", "being deleted", ""),
        (
            [pool(), pod("p", "900")],
            "resources",
            "needs 900 CPUs; the largest allowed type has 8 (l)",
            "at most 8 cpu",
        ),
        ([pool(), pod("p", "1", "33Gi")], "resources", "needs 33Gi of memory", "at most 32Gi memory"),
        (
            [pool(), daemon_set("d"), pod("p", "8")],
            "resources",
            "has 7.9 after DaemonSets (l)",
            "at most 7.9 cpu",
        ),
        ([pool(), daemon_set("d", "9"), pod("p")], "daemon-sets", "alone need more", "larger types"),
        (
            [pool(), pod("p", "3", nodeSelector={keys.INSTANCE_TYPE: "s"})],
            "resources",
            "the largest type that meets its other needs has 2 (s)",
            "at most 2 cpu",
        ),
        ([pool(template={"taints": [TAINT]}), pod("p")], "taints", "team=a:NoSchedule", "add a toleration"),
        ([pool(), pod("p", nodeSelector={keys.ARCH: "arm64"})], "node-selector", "amd64", "arm64"),
        (
            [pool(), pod("p", nodeSelector={keys.HOSTNAME: "gone"})],
            "node-selector",
            "existing node",
            "make room",
        ),
        (
            [pool(), pod("p", affinity=node_affinity([requirement(keys.ZONE, "In", "mars-1a")]))],
            "node-affinity",
            A,
            "mars-1a",
        ),
        (
            [pool(requirements=[requirement(keys.ARCH, "In", "arm64")]), pod("p")],
            "pool-requirements",
            "amd64",
            f"requirement on {keys.ARCH}",
        ),
        ([pool(limits={"cpu": "3"}), pod("p", "3")], "pool-limit", "limit of 3 cpu", "4"),
        ([pool(), pod("p", resourceClaims=[{"name": "gpu"}])], "resource-claims", "no DeviceClass", ""),
    ],
)
def test_a_refusal_names_its_rule_the_nearest_miss_and_a_fix(objects, rule, message, fix):
    why = refusal(plan(objects))
    assert why.rule == rule
    assert message in why.message
    assert fix in why.fix


def test_sold_out_types_are_named():
    sold_out = replace(M, offerings=tuple(replace(each, available=False) for each in M.offerings))
    why = refusal(plan(pool(), pod("p"), types=[sold_out]))
    assert (why.rule, why.message) == (
        "availability",
        "the cloud has no capacity now for the types that fit (m)",
    )


def test_each_pool_gives_its_own_reason_heaviest_first():
    small = pool("small", requirements=[requirement(keys.INSTANCE_TYPE, "In", "s")])
    tainted = pool("tainted", weight=5, template={"taints": [TAINT]})
    (group,) = plan(small, tainted, replicas("web", 3, "3")).unschedulable
    assert len(group.pods) == 3
    assert [(each.pool, each.rule) for each in group.refusals] == [
        ("tainted", "taints"),
        ("small", "resources"),
    ]
    assert group.reason.startswith("tainted: does not tolerate")
    assert ". To fix it, add a toleration for team=a:NoSchedule; or request at most 2 cpu" in group.advice


def test_a_pod_that_fits_nowhere_holds_up_no_other():
    assert bought(plan(pool(), pod("huge", "1e18"), pod("web"))) == ["s"]
