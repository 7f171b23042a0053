"""DaemonSet pods that a busy kube-scheduler has not got to, on a node that is held."""

from dataclasses import replace

import pytest

from moksu.api.labels import ZONE
from moksu.api.settings import Settings
from moksu.api.timestamps import format_timestamp
from moksu.planning.binding import plan_bindings
from tests.builders import NOW, daemon_set, pod, pool, snapshot, spread, typed
from tests.planning.helpers import A, apart, claim_for, near
from tests.planning.test_bindings import EMPTY, made

RIVAL = pod("rival", 1)


def daemon(name="agent", cpu=1, *, age=10, tried=False, port=0, affinity=None, **spec):
    pinned = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["held"]}]}
    on_held = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pinned]}}
    affinity = {"nodeAffinity": on_held, **(affinity or {})}
    manifest = pod(name, cpu, labels={"app": name}, owner=("DaemonSet", name), affinity=affinity, **spec)
    manifest["metadata"]["creationTimestamp"] = format_timestamp(NOW - age)
    manifest["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": port}]
    return manifest if tried else manifest | {"status": {}}


def bindings(*manifests, planned=(), taints=(), waited=10):
    """`held` has 4 CPUs."""
    its_claim, held = claim_for(replace(EMPTY, pods=tuple(map(typed, planned))), "held", age=waited)
    held["spec"]["taints"] = list(taints)
    cluster = snapshot(pool(), daemon_set("agent"), its_claim, held, *planned, *manifests)
    return plan_bindings(cluster, NOW, Settings())


def bound(*manifests, **options):
    return [each.name for sequence in bindings(*manifests, **options).sequences for each, _ in sequence]


def test_late_pods_are_bound_before_the_hold_ends():
    logs = daemon("logs", port=81, volumes=[{"name": "logs", "hostPath": {"path": "/var/log"}}])

    assert bound(RIVAL, daemon(port=80), logs) == ["agent", "logs"]
    assert bindings(RIVAL, daemon(), waited=60).finished == ()


def test_they_are_left_to_the_scheduler_while_no_pod_could_take_their_room():
    assert bound(daemon()) == []


def test_they_go_first_since_planned_pods_may_keep_coming_until_the_hold_ends():
    assert bound(daemon(), planned=[pod("web", 3)]) == ["agent"]
    assert bound(daemon(nodeName="held"), planned=[pod("web", 3)]) == ["web"]


def test_another_node_stays_held_for_a_pod_that_waits_for_the_ones_put_off():
    db, web = pod("db", 1, labels={"app": "db"}), pod("web", 1, affinity=near("db", ZONE))
    other = claim_for(replace(EMPTY, pods=(typed(web),)), "other", age=60)

    found = bindings(daemon(), web, *other, planned=[db], waited=60)

    assert ([each.name for ((each, _),) in found.sequences], found.finished) == (["agent"], ())


def test_a_taint_must_be_tolerated():
    taints = [{"key": "new", "effect": "NoSchedule"}]

    assert bound(RIVAL, daemon(), taints=taints) == []
    assert bound(RIVAL, daemon(tolerations=[{"operator": "Exists"}]), taints=taints) == ["agent"]


DOUBTS = {
    "new": [daemon(age=1)],
    "refused": [daemon(tried=True)],
    "no room": [daemon(), pod("web", "3500m", nodeName="held")],
    "room for only one": [daemon(cpu=3), daemon("logs", 3, age=1)],
    "one port for two": [daemon(port=80), daemon("logs", port=80)],
    "a port in use": [daemon(port=80), daemon("logs", port=80, nodeName="held")],
    "a missing label": [daemon(nodeSelector={"team": "web"})],
    "another scheduler": [daemon(schedulerName="volcano")],
    "a volume": [
        daemon(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        made("data", A),
    ],
    "an affinity": [daemon(affinity=near("web"))],
    "an anti-affinity": [daemon(affinity=apart("web"))],
    "a spread": [daemon(topologySpreadConstraints=[spread("agent")])],
    "shunned": [daemon(), pod("web", 1, nodeName="held", affinity=apart("agent"))],
}


@pytest.mark.parametrize("manifests", DOUBTS.values(), ids=DOUBTS)
def test_a_pod_in_doubt_is_left_to_the_scheduler(manifests):
    assert bound(RIVAL, *manifests) == []
