"""The real kube-scheduler accepts each binding that moksu would make, in seeded clusters that are in flux.

No kubelet runs and no volume is ever made, so terminating, nominated and volume-waiting pods stay so. Each
cluster has nodes and labels of its own. moksu is told that every node is held for every pending pod.
"""

import os
import random
from collections import Counter
from dataclasses import replace

from moksu.api import labels as keys
from moksu.api.settings import Settings
from moksu.api.storage import SELECTED_NODE
from moksu.planning.binding import plan_bindings
from tests import builders as make
from tests.e2e.harness import wait_until
from tests.e2e.test_scheduler_agreement import Scheduler
from tests.planning import oracle
from tests.planning.helpers import apart, claim_for, near, thing
from tests.planning.rules.test_volumes import bound, claim, storage_class, user
from tests.planning.test_bindings import ALIAS, EMPTY

SEEDS = int(os.environ.get("MOKSU_TEST_SEEDS", "6"))
SIZE = {"resources": {"requests": {"storage": "1Gi"}}}


class World:
    def __init__(self, cluster, seed):
        self.cluster, self.scheduler = cluster, Scheduler(cluster)
        self.rng, self.name = random.Random(seed), f"world{seed}"
        self.apps = [f"{self.name}-{letter}" for letter in "abc"]
        self.nodes = [f"{self.name}-node{number}" for number in range(3)]
        self.exclusive, self.zonal = f"{self.name}-exclusive", f"{self.name}-zonal"
        self.states = Counter()

    def volumes(self):
        """Each as its claim and itself."""
        kinds = ((self.exclusive, keys.ZONE, "ReadWriteOncePod"), (self.zonal, ALIAS, "ReadWriteOnce"))
        for name, key, mode in kinds:
            its_claim, volume = bound(name, make.ZONES[0], key, accessModes=[mode], **SIZE)
            volume["spec"] |= {
                "accessModes": [mode],
                "capacity": {"storage": "1Gi"},
                "storageClassName": "gp3",
            }
            yield its_claim, volume

    def build(self):
        self.scheduler.add_nodes([self._machine(name) for name in self.nodes])
        if self.rng.random() < 0.6:
            self._terminate(user(f"{self.name}-last", self.exclusive, nodeName=self.nodes[0]))
        for name in self.nodes:
            self.rng.choice([self._run, self._stop, self._preempt, self._await_volume])(name)

    def pending_pods(self):
        rng, ours = self.rng, {"world": self.name}
        pods = [user(f"{name}-user", name, nodeSelector=ours) for name in (self.exclusive, self.zonal)]
        for app in self.apps:
            other, key = rng.choice(self.apps), rng.choice([keys.HOSTNAME, keys.ZONE, keys.ZONE, ALIAS])
            rules = [
                {},
                {"nodeSelector": ours | {ALIAS: make.ZONES[0]}},
                {"affinity": near(other, key)},
                {"affinity": apart(other, key)},
                {"topologySpreadConstraints": [make.spread(app, key)]},
            ]
            pods += make.replicas(
                app, 4, rng.choice(["500m", "1"]), **{"nodeSelector": ours} | rng.choice(rules)
            )
        return pods

    def bindings_for(self, pods):
        for_all = replace(EMPTY, pods=tuple(map(make.typed, pods)))
        objects = [make.pool(), *pods]
        for name in self.nodes:
            its_claim, held = claim_for(for_all, name)
            real = self.cluster.get("Node", name)
            held["metadata"]["labels"], held["status"] = real["metadata"]["labels"], real["status"]
            objects += [its_claim, held]
        for kind in ("Pod", "PersistentVolumeClaim", "PersistentVolume"):
            ours = (obj for obj in self.cluster.list(kind) if f"{self.name}-" in obj["metadata"]["name"])
            objects += [obj | {"apiVersion": "v1", "kind": kind} for obj in ours]
        return plan_bindings(make.snapshot(objects, storage_class()), make.NOW, Settings()).sequences

    def _machine(self, name):
        zone = self.rng.choice([make.ZONES[0], *make.ZONES[:2]])
        labels = {"world": self.name, keys.HOSTNAME: name, keys.ZONE: zone}
        labels |= {ALIAS: zone} if self.rng.random() < 0.5 else {}
        return oracle.Machine(name, labels, (), make.M.allocatable)

    def _labelled(self, name, cpu, **spec):
        return make.pod(name, cpu, labels={"app": self.rng.choice(self.apps)}, **spec)

    def _run(self, node_name):
        self.scheduler.create(self._labelled(f"{node_name}-running", 2, nodeName=node_name))

    def _stop(self, node_name):
        self._terminate(self._labelled(f"{node_name}-stopping", 2, nodeName=node_name))

    def _terminate(self, manifest):
        self.cluster.delete("Pod", self.scheduler.create(manifest))
        self.states["terminating"] += 1

    def _preempt(self, node_name):
        # Placing it shows that kube-scheduler has seen it.
        self.scheduler.place(self._labelled(f"{node_name}-victim", 2), node_name)
        high = self._labelled(f"{node_name}-high", 3, priorityClassName="high")
        high["spec"]["nodeSelector"] = {keys.HOSTNAME: node_name}
        self._wait_for(
            "Pod", self.scheduler.create(high), lambda found: found["status"].get("nominatedNodeName")
        )
        self.states["nominated"] += 1

    def _await_volume(self, node_name):
        name = f"{node_name}-waiting"
        self.cluster.apply(claim(name, accessModes=["ReadWriteOnce"], **SIZE))
        labels = {"app": self.rng.choice(self.apps)}
        self.scheduler.create(user(name, name, cpu=2, labels=labels, nodeSelector={keys.HOSTNAME: node_name}))
        self._wait_for(
            "PersistentVolumeClaim",
            name,
            lambda found: SELECTED_NODE in found["metadata"].get("annotations", {}),
        )
        self.states["waiting for a volume"] += 1

    def _wait_for(self, kind, name, holds):
        wait_until(lambda: holds(self.cluster.get(kind, name)), f"{kind} {name}")


def test_the_scheduler_accepts_every_binding(cluster):
    cluster.apply(storage_class(), thing("scheduling.k8s.io/v1", "PriorityClass", "high", value=1000))
    worlds, seen = [World(cluster, seed) for seed in range(SEEDS)], Counter()
    # All volumes come first: a claim that Kubernetes sees before its volume waits for a resync.
    claims, volumes = zip(*(pair for world in worlds for pair in world.volumes()), strict=True)
    cluster.apply(*volumes, *claims)
    wait_until(
        lambda: {found["status"]["phase"] for found in cluster.list("PersistentVolumeClaim")} == {"Bound"}
    )
    for world in worlds:
        world.build()
        pods = world.pending_pods()
        manifests = {manifest["metadata"]["name"]: manifest for manifest in pods}
        for sequence in world.bindings_for(pods):
            for pod, node_name in sequence:
                world.scheduler.place(manifests[pod.name], node_name)
                seen["bindings"] += 1
        seen += world.states
    assert seen["bindings"] > 3 * SEEDS
    assert seen.keys() == {"bindings", "terminating", "nominated", "waiting for a volume"}
