"""Who may surge, and which budgets a surge passes."""

import pytest

from moksu.api.settings import Settings
from moksu.planning.model.blockers import pod_blocker
from moksu.planning.model.pdbs import Pdbs
from moksu.planning.model.surge import surge_verdict
from tests import builders as b
from tests.planning.helpers import node

SURGE = {"moksu.sh/surge": "true"}


def only_replica(workload, *more, on_pool=None, on_pod=None):
    labels = {"app": "web", "pod-template-hash": "abc"}
    pod = b.pod("web-abc-1", labels=labels, annotations=on_pod, owner=("ReplicaSet", "web-abc"), nodeName="a")
    cluster = b.snapshot(b.pool(annotations=on_pool), node("a"), workload, pod, *more)
    return cluster.pods_by_node["a"][0], cluster


@pytest.mark.parametrize("none", [0, "0%"])
def test_a_deployment_that_allows_no_surge_gets_none(none):
    deployment = b.deployment("web", 1)
    deployment["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": none}}
    verdict = surge_verdict(*only_replica(deployment, on_pod=SURGE), b.NOW, Settings())
    assert verdict.refusal == "its Deployment's maxSurge is 0"


@pytest.mark.parametrize(("where", "passes"), [("on_pod", True), ("on_pool", False)])
def test_only_the_workloads_own_annotation_passes_a_budget_that_allows_nothing(where, passes):
    pod, cluster = only_replica(b.deployment("web", 1), b.pdb("web", maxUnavailable=0), **{where: SURGE})
    assert (pod_blocker([pod], Pdbs(cluster), cluster, b.NOW, Settings()) is None) is passes


def test_an_owner_that_cannot_surge_is_named():
    replica_set = b.deployment("web-abc", 1) | {"kind": "ReplicaSet"}
    rollout = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "name": "web", "controller": True}
    replica_set["metadata"]["ownerReferences"] = [rollout]
    pod = b.pod("web-abc-1", annotations=SURGE, owner=("ReplicaSet", "web-abc"), nodeName="a")
    cluster = b.snapshot(b.pool(), node("a"), replica_set, pod)
    verdict = surge_verdict(cluster.pods_by_node["a"][0], cluster, b.NOW, Settings())
    assert verdict.refusal == "it belongs to a Rollout, and only a Deployment can surge"
