"""Workload controllers, disruption budgets and eviction."""

from moksu.api.labels import POD_TEMPLATE_HASH
from moksu.api.resources import DEPLOYMENTS, JOBS, PDBS, PODS, REPLICA_SETS, owner_reference
from tests import builders as build
from tests.simulation.contract.both import on_both, status_of


async def running_deployment(api, replicas):
    await api.add_node("a", "16")
    await api.add(build.deployment("web", replicas))
    await api.start(*await api.placed(replicas))
    await api.until(DEPLOYMENTS, lambda found: found[0].status.available_replicas == replicas)
    return await api.placed(replicas)


async def budget_shows(api, **wanted):
    def shown(budgets):
        return all(getattr(budgets[0].status, name, None) == value for name, value in wanted.items())

    await api.until(PDBS, shown)


@on_both
async def test_eviction_spends_the_budget(api):
    pods = await running_deployment(api, 3)
    await api.add(build.pdb("web", maxUnavailable="10%"))
    await budget_shows(api, expected_pods=3, desired_healthy=2, current_healthy=3, disruptions_allowed=1)
    await api.evict(pods[0])
    assert (await api.get(PODS, pods[0].key)).deleting
    assert await status_of(api.evict(pods[1])) == 429
    await api.evict(pods[0])
    await api.start(*await api.placed(3))
    await budget_shows(api, disruptions_allowed=1)
    await api.evict(pods[1])


@on_both
async def test_unhealthy_pods_and_overlapping_budgets(api):
    pods = await running_deployment(api, 3)
    await api.add(build.pdb("web", minAvailable=2))
    for pod in pods[:2]:
        await api.patch(
            PODS, pod.key, {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}, "status"
        )
    await budget_shows(api, current_healthy=1, disruptions_allowed=0)
    assert await status_of(api.evict(pods[0])) == 429
    await api.patch(PDBS, "default/web", {"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}})
    await api.evict(pods[0])
    await api.add(build.pdb("web", minAvailable=0) | {"metadata": {"name": "second", "namespace": "default"}})
    assert await status_of(api.evict(pods[2])) == 500


@on_both
async def test_a_replica_set_releases_and_adopts_by_label(api):
    (old,) = await running_deployment(api, 1)
    await api.add(build.pdb("web", minAvailable=1))
    (deployment,) = await api.list(DEPLOYMENTS)
    owners = (await api.get_raw(PODS, old.key))["metadata"]["ownerReferences"] + [owner_reference(deployment)]
    await api.patch(
        PODS, old.key, {"metadata": {"labels": {POD_TEMPLATE_HASH: None}, "ownerReferences": owners}}
    )
    await api.placed(2)
    assert [owner.kind for owner in (await api.get(PODS, old.key)).metadata.owner_references] == [
        "Deployment"
    ]
    await budget_shows(api, expected_pods=2, current_healthy=1, disruptions_allowed=0)
    await api.patch(PODS, old.key, {"metadata": {"labels": old.labels}})
    (kept,) = await api.placed(1)
    assert (kept.uid, kept.controller) == (old.uid, old.controller)


@on_both
async def test_scaling_down_takes_unready_then_cheap_pods(api):
    pods = await running_deployment(api, 2)
    cheap = {"controller.kubernetes.io/pod-deletion-cost": "-5"}
    await api.patch(PODS, pods[1].key, {"metadata": {"annotations": cheap}})
    for replicas in (3, 2, 1):
        await api.patch(DEPLOYMENTS, "default/web", {"spec": {"replicas": replicas}})
        left = await api.placed(replicas)
        assert {pod.uid for pod in pods[:replicas]} <= {pod.uid for pod in left}


@on_both
async def test_a_rollout_waits_for_new_pods_to_be_ready(api):
    await running_deployment(api, 4)
    template = {"metadata": {"labels": {"version": "2"}}}
    await api.patch(DEPLOYMENTS, "default/web", {"spec": {"template": template}})
    await api.until(REPLICA_SETS, lambda sets: sorted(each.spec.replicas for each in sets) == [2, 3])
    await api.start(*await api.placed(2, labels="version=2"))
    await api.until(REPLICA_SETS, lambda sets: sorted(each.spec.replicas for each in sets) == [1, 4])
    await api.start(*await api.placed(4, labels="version=2"))
    await api.placed(0, labels="!version")


@on_both
async def test_a_deletion_cost_must_be_a_32_bit_integer(api):
    pod = await api.add(build.pod("one"))
    for cost, status in (("-2147483648", None), ("2147483648", 422), ("+1", 422), ("low", 422)):
        patch = {"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}}
        assert await status_of(api.patch(PODS, pod.key, patch)) == status


@on_both
async def test_a_rollout_removes_old_pods_where_old_and_new_together_are_most_crowded(api):
    strategy = {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}
    for name, replicas in (("a", 3), ("b", 5)):
        await api.add_node(name, "3" if name == "a" else "8")
        if name == "a":
            await api.add(build.deployment("web", replicas))
        await api.patch(DEPLOYMENTS, "default/web", {"spec": {"replicas": replicas, "strategy": strategy}})
        await api.start(*await api.placed(replicas))
    await api.until(DEPLOYMENTS, lambda found: found[0].status.available_replicas == 5)
    await api.patch(
        DEPLOYMENTS, "default/web", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}
    )
    first, _ = await api.placed(2, labels="version=2")
    await api.start(first)
    assert sorted(pod.node_name for pod in await api.placed(4, labels="!version")) == ["a", "a", "a", "b"]


@on_both
async def test_scaling_in_the_middle_of_a_rollout_keeps_its_proportions(api):
    await running_deployment(api, 4)
    await api.patch(
        DEPLOYMENTS, "default/web", {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}
    )
    await api.until(REPLICA_SETS, lambda sets: sorted(each.spec.replicas for each in sets) == [2, 3])
    await api.patch(DEPLOYMENTS, "default/web", {"spec": {"replicas": 12}})
    await api.placed(9, labels="!version")
    await api.placed(6, labels="version=2")


@on_both
async def test_a_stateful_set_waits_for_a_namesake_to_go(api):
    await api.add_node("a")
    await api.add(build.deployment("db", 2) | {"kind": "StatefulSet"})
    (first,) = await api.placed(1)
    await api.start(first)
    assert [pod.name for pod in await api.placed(2)] == ["db-0", "db-1"]
    await api.evict(first)
    assert (await api.get(PODS, first.key)).uid == first.uid
    await api.delete(first, grace_seconds=0)
    await api.until(PODS, lambda pods: pods[0].name == "db-0" and pods[0].uid != first.uid)


@on_both
async def test_a_daemon_set_runs_on_a_cordoned_node_but_not_a_tainted_one(api):
    await api.add_node("cordoned", unschedulable=True)
    await api.add_node("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    await api.add(build.daemon_set("logs"))
    assert [pod.node_name for pod in await api.placed(1)] == ["cordoned"]


@on_both
async def test_a_job_runs_to_its_completions(api):
    await api.add_node("a")
    spec = {"parallelism": 2, "completions": 3, "template": {"spec": build.pod_spec(restartPolicy="Never")}}
    await api.create(JOBS, {"metadata": {"name": "batch", "namespace": "default"}, "spec": spec})
    for running in (2, 1):
        for pod in await api.placed(running):
            await api.patch(PODS, pod.key, {"status": {"phase": "Succeeded"}}, "status")
    await api.until(JOBS, lambda jobs: jobs[0].is_true("Complete"))
    assert len(await api.list(PODS)) == 3
