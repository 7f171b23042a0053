"""A move is planned for the pod that will come back, and a pod is placed with kube-scheduler's default spreads."""

import pytest

from moksu.api import labels as keys
from moksu.api.errors import InputError
from moksu.api.settings import parse_settings
from moksu.planning.model.successors import successor_spec
from tests import builders as b
from tests.planning.disruption import clusters
from tests.planning.helpers import bought, node, plan, thing, zones


def running(cpu, *, generation=1, deferred_from=None, **fields):
    pod = b.pod(
        "web-1",
        cpu,
        nodeName="n",
        owner=("ReplicaSet", "web-abc"),
        labels={keys.POD_TEMPLATE_HASH: "abc"},
        **fields,
    )
    pod["metadata"] |= {"generation": generation, "resourceVersion": "1"}
    if deferred_from:
        pod["status"]["conditions"].append(
            {"type": "PodResizePending", "status": "True", "reason": "Deferred"}
        )
        pod["status"]["containerStatuses"] = [
            {"name": "main", "resources": {"requests": {"cpu": deferred_from}}}
        ]
    return pod


def replica_set(cpu, limit=None):
    manifest = b.deployment("web", 1, cpu) | {"kind": "ReplicaSet"}
    manifest["metadata"] |= {
        "name": "web-abc",
        "ownerReferences": [{"kind": "Deployment", "name": "web", "controller": True}],
    }
    if limit:
        manifest["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] = {"cpu": limit}
    return manifest


def autoscaler(cpu, *, mode="Recreate", name="web", **policy):
    spec = {
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "updatePolicy": {"updateMode": mode},
        "resourcePolicy": {"containerPolicies": [{"containerName": "*", **policy}]},
    }
    status = {
        "recommendation": {"containerRecommendations": [{"containerName": "main", "target": {"cpu": cpu}}]}
    }
    return thing(
        "autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "web", namespace="default", spec=spec, status=status
    )


LIMIT_RANGE = thing(
    "v1",
    "LimitRange",
    "most",
    namespace="default",
    spec={"limits": [{"type": "Container", "max": {"cpu": "2"}}]},
)


@pytest.mark.parametrize(
    ("pod", "others", "cpus"),
    [
        (running("1", generation=2), [replica_set("3")], 3),
        (running("3", generation=2), [replica_set("1")], 1),
        (running("3", generation=2), [], 3),
        (running("1"), [replica_set("3")], 1),
        (running("1", annotations={"vpaUpdates": "by an autoscaler that is gone"}), [replica_set("3")], 3),
        (running("3", generation=2, deferred_from="1"), [replica_set("1")], 3),
        (running("1"), [replica_set("2"), autoscaler("3")], 3),
        (running("1"), [autoscaler("3", mode="Initial")], 3),
        (running("1"), [autoscaler("3", mode="Off")], 1),
        (running("1"), [autoscaler("3", name="other")], 1),
        (running("1"), [autoscaler("3", maxAllowed={"cpu": "2"})], 2),
        (running("1"), [autoscaler("3", minAllowed={"cpu": "4"})], 4),
        (running("1"), [autoscaler("3"), LIMIT_RANGE], 2),
        (running("1"), [autoscaler("3", controlledResources=["memory"])], 1),
        (
            running("1", generation=2),
            [replica_set("1", limit="2"), autoscaler("3", controlledValues="RequestsOnly")],
            2,
        ),
        (running("1"), [autoscaler("2", startupBoost={"cpu": {"type": "Factor", "factor": 3}})], 6),
    ],
)
def test_the_size_of_the_pod_that_comes_back(pod, others, cpus):
    spec = successor_spec(b.typed(pod), b.snapshot(others))
    assert spec.requests == {"cpu": cpus * 1000, "memory": 128 << 20, "pods": 1}


def test_a_container_that_a_webhook_added_comes_back_too():
    pod = running("3", generation=2)
    pod["spec"]["containers"].append({"name": "proxy", "resources": {"requests": {"cpu": "500m"}}})
    assert successor_spec(b.typed(pod), b.snapshot(replica_set("1"))).requests["cpu"] == 1500


def test_a_recommendation_that_is_no_quantity_spoils_only_its_own_object():
    with pytest.raises(InputError, match="not a quantity"):
        b.typed(autoscaler("lots"))


@pytest.mark.parametrize(("recommended", "replacements"), [("1", [["s"]]), ("3", [["m"]]), ("6", [])])
def test_consolidation_buys_for_the_recommendation(recommended, replacements):
    found = clusters.plan(b.pool(), clusters.node("n", b.L), running("1"), autoscaler(recommended))
    assert [bought(move) for move in found.moves] == replacements


def test_room_that_a_deferred_resize_wants_is_given_to_no_other_pod():
    assert bought(plan(b.pool(), node("n"), running("4", generation=2, deferred_from="1"), b.pod("new"))) == [
        "s"
    ]


ZONAL = """
podTopologySpread:
  defaultConstraints:
  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}
"""


@pytest.mark.parametrize(
    ("selector", "fields", "zone_count"),
    [
        (b.deployment("web", 3), {}, 3),
        (
            thing("v1", "Service", "web", namespace="default", spec={"selector": {"app": "web"}}),
            {"owner": ("Job", "web")},
            3,
        ),
        (b.deployment("web", 3), {"owner": ("Job", "web")}, 1),
        (b.deployment("web", 3), {"topologySpreadConstraints": [b.spread("web", max_skew=3)]}, 1),
    ],
)
def test_default_spreads_apply_to_pods_that_have_a_selector_and_no_spread_of_their_own(
    selector, fields, zone_count
):
    result = plan(b.pool(), selector, b.replicas("web", 3, "100m", **fields), scheduler_config=ZONAL)
    assert len(zones(result)) == zone_count


@pytest.mark.parametrize(
    "text",
    [
        "[",
        "podTopologySpread: 1",
        ZONAL.replace("1", "0"),
        ZONAL.replace("maxSkew", "labelSelector: {}, maxSkew"),
    ],
)
def test_a_bad_scheduler_config_is_refused(text):
    with pytest.raises(InputError, match="SCHEDULER_CONFIG"):
        parse_settings({}, {"SCHEDULER_CONFIG": text})
