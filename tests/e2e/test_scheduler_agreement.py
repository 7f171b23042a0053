"""The planner against the real kube-scheduler, on seeded clusters that mix every kind of rule.

Each node offers a resource named after it. A pod that asks for that can go nowhere else, and yet its
affinities and spreads see the cluster as they would have.
"""

import copy
import os
import time

import pytest

from moksu.api.settings import parse_settings
from moksu.catalog.types import Choice
from moksu.planning.model.limits import CLUSTER_LIMIT, POOL_LIMIT
from moksu.planning.planner import plan_provisioning
from moksu.providers.simulated.machine import SimulatedMachine
from tests import builders as make
from tests.e2e.harness import condition, wait_until
from tests.e2e.harness.cluster import DELETE_AT_ONCE
from tests.planning import oracle
from tests.planning.random_cases import TYPES, random_case

SEEDS = int(os.environ.get("MOKSU_TEST_SEEDS", "40"))
BATCHES = 10


class Scheduler:
    def __init__(self, cluster):
        self._cluster = cluster
        self._request = cluster.plane.admin.request

    def add_nodes(self, machines):
        """Returns once the scheduler has seen them all, as a pod on the last one shows."""
        for each in machines:
            room = {**each.room, f"example.com/{each.name}": 1000}
            node = SimulatedMachine(
                name=each.name,
                provider_id="",
                capacity=room,
                allocatable=room,
                labels=each.labels,
                taints=each.taints,
            ).node_manifest(time.time())
            self._request("POST", "/api/v1/nodes", node)
            # The API server has added the not-ready taint.
            self._cluster.patch("Node", each.name, {"spec": {"taints": node["spec"]["taints"]}})
        for each in machines[-1:]:
            tolerations = [{"key": taint.key, "operator": "Exists"} for taint in each.taints]
            self.place(make.pod(f"probe-{each.name}", "0", "0", tolerations=tolerations), each.name)

    def create(self, manifest, node_name=""):
        pod = copy.deepcopy(manifest)
        pod["metadata"].pop("ownerReferences", None)
        del pod["status"]
        if node_name:
            for amounts in ("requests", "limits"):
                pod["spec"]["containers"][0]["resources"].setdefault(amounts, {})[
                    f"example.com/{node_name}"
                ] = 1
        return self._request("POST", "/api/v1/namespaces/default/pods", pod)["metadata"]["name"]

    def place(self, manifest, node_name):
        name = self.create(manifest, node_name)
        wait_until(lambda: self._cluster.get("Pod", name)["spec"].get("nodeName"), f"{name} on {node_name}")

    def refuses(self, manifest):
        name = self.create(manifest)
        verdict = wait_until(lambda: condition(self._cluster.get("Pod", name), "PodScheduled"))
        self._request("DELETE", f"/api/v1/namespaces/default/pods/{name}", DELETE_AT_ONCE)
        return verdict.get("reason") == "Unschedulable"

    def clear(self):
        self._request("DELETE", "/api/v1/namespaces/default/pods", DELETE_AT_ONCE)
        self._request("DELETE", "/api/v1/nodes", DELETE_AT_ONCE)


def carry_out(scheduler, cluster, result, manifests):
    old = oracle.existing_machines(cluster)
    scheduler.add_nodes(old)
    for pod, _ in oracle.running(cluster, old):
        scheduler.create(manifests[pod.name])
    new, order = oracle.steps_of(cluster, result)
    for early in (True, False):
        scheduler.add_nodes([] if early else new)
        for pod, machine, _ in (step for step in order if step[2] is early):
            scheduler.place(manifests[pod.name], machine.name)


def every_launch(cluster, pools):
    """One empty node of each sort that these pools could launch."""
    sorts = [
        (name, Choice(kind, offering), custom)
        for name in pools
        for kind in TYPES
        for offering in kind.offerings
        for custom in ({}, {"rack": "r1"}, {"rack": "r2"})
    ]
    machines = [oracle.new_machine(cluster, f"any-{number}", *sort) for number, sort in enumerate(sorts)]
    return [
        machine
        for machine, (name, _, custom) in zip(machines, sorts, strict=True)
        for rules in [cluster.pools[name].spec.template.spec.requirements]
        if all(rule.admits(machine.labels.get(rule.key)) for rule in rules)
        and all(any(rule.key == key for rule in rules) for key in custom)
    ]


def planned(seed):
    """The cluster, its plan, and the pods' manifests by name."""
    case = random_case(seed, purchasing=False)
    snapshot = make.snapshot(case.manifests, types=TYPES)
    manifests = {each["metadata"]["name"]: each for each in case.of_kind("Pod")}
    return snapshot, plan_provisioning(snapshot, make.NOW, parse_settings(case.flags)), manifests


def impossible_in(result):
    return [
        group.pods[0].name
        for group in result.unschedulable
        if not any(each.rule in (POOL_LIMIT, CLUSTER_LIMIT) for each in group.refusals)
    ]


def test_the_seeds_include_impossible_pods():
    assert sum(bool(impossible_in(planned(seed)[1])) for seed in range(SEEDS)) >= SEEDS // 8


@pytest.mark.parametrize("batch", range(BATCHES))
def test_the_scheduler_accepts_each_placement_and_refuses_what_the_planner_does(cluster, kubelet, batch):
    scheduler = Scheduler(cluster)
    for seed in range(batch, SEEDS, BATCHES):
        print("seed", seed)
        snapshot, result, manifests = planned(seed)

        carry_out(scheduler, snapshot, result, manifests)

        if impossible := impossible_in(result):
            scheduler.add_nodes(every_launch(snapshot, snapshot.pools))
            assert [name for name in impossible if not scheduler.refuses(manifests[name])] == []
        scheduler.clear()
