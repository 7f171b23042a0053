"""`moksu plan` on the workload kinds that Kubernetes itself does not expand."""

import json
from collections import Counter

from tests.builders import deployment, node_class, pod_spec, pool, replicas


def manifest(api_version, kind, name, **spec):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def rollout(name, count):
    return manifest("argoproj.io/v1alpha1", "Rollout", name, **deployment(name, count)["spec"])


def planned(result):
    return sum((Counter(node["pods"]) for node in result.json["nodes"]), Counter())


def test_rollouts_and_the_minimums_of_autoscalers_are_planned(plan):
    hpa = manifest(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "web",
        scaleTargetRef={"kind": "Deployment", "name": "web"},
        minReplicas=5,
    )
    keda = manifest(
        "keda.sh/v1alpha1",
        "ScaledObject",
        "front",
        scaleTargetRef={"kind": "Rollout", "name": "front"},
        minReplicaCount=4,
    )
    result = plan(
        pool(), node_class(), deployment("web", 1), hpa, rollout("front", 2), keda, rollout("back", 3)
    )
    assert planned(result) == {"default/web": 5, "default/front": 4, "default/back": 3}
    assert result.err == ""


def test_a_rollout_takes_over_from_the_deployment_that_it_refers_to(plan):
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    referring = manifest("argoproj.io/v1alpha1", "Rollout", "front", replicas=3, workloadRef=reference)
    assert planned(plan(pool(), deployment("web", 1), referring)) == {"default/front": 3}
    assert "spec.workloadRef: is not among the inputs" in plan(pool(), referring).err


def test_a_dumped_rollout_is_not_counted_beside_its_pods(plan):
    dumped = rollout("front", 3)
    dumped["metadata"]["uid"] = "1"
    assert planned(plan(pool(), dumped, *replicas("front", 3))).total() == 3


def test_each_workload_that_is_left_out_is_named(plan):
    template = {"template": {"spec": pod_spec()}}
    result = plan(
        pool(),
        manifest("batch/v1", "CronJob", "nightly", schedule="0 2 * * *", jobTemplate={"spec": template}),
        manifest("apps.kruise.io/v1alpha1", "CloneSet", "clones", **template),
        manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "chart"),
        manifest("networking.k8s.io/v1", "Ingress", "door"),
    )
    named = [line.split(": ")[2] for line in result.err.splitlines() if "left out of the plan" in line]
    assert named == ["CronJob/nightly", "CloneSet/clones", "HelmRelease/chart"]


def test_what_catalog_list_prints_is_a_catalog(command, tmp_path):
    listing = command("catalog", "list", "m5.*", "--where", "capacity-type=on-demand", "-o", "json").out
    without_zones = {key: value for key, value in json.loads(listing).items() if key != "zones"}
    for text in (listing, json.dumps(without_zones)):
        (tmp_path / "m5.json").write_text(text)
        flags = ("--catalog", tmp_path / "m5.json", "-o", "json")
        result = command("plan", "-f", "-", *flags, stdin=[pool(), deployment("web", 1)])
        (node,) = json.loads(result.out)["nodes"]
        assert (node["instanceType"], node["capacityType"]) == ("m5.large", "on-demand")


def test_a_context_cannot_go_with_files(command):
    result = command("plan", "-f", "-", "--context", "prod", stdin=[pool()])
    assert (result.status, "--context" in result.err) == (2, True)
