"""Busy cases: a cluster, and evenly spaced steps that scale its Deployments, roll them out and start Jobs.

A folder holds one as `cluster.json`, a Kubernetes `List`, and `timeline.json`, which is
`{"steps": [{"scale": {"web": 6}, "rollout": ["api"]}]}`.
"""

import copy
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import msgspec

from benchmarks import cases
from benchmarks.cases import Case, Manifest, Recipe
from moksu.api import labels
from moksu.providers.simulated.kubelet import READY_AFTER, RUN_FOR, STOP_AFTER

BOOT_SECONDS = 30

_STEPS = 60
_SWING = 0.3
_NOISE = 0.1
_RESCALED_SHARE = 0.15
_ROLLED_OUT_SHARE = 0.01


@dataclass(frozen=True)
class Batch:
    """A Job whose pods all run at once."""

    pods: int
    requests: dict[str, str]
    steps: int
    protected: bool = False


@dataclass(frozen=True)
class Step:
    scale: dict[str, int] = field(default_factory=dict)
    rollout: list[str] = field(default_factory=list)
    jobs: list[Batch] = field(default_factory=list)


@dataclass(frozen=True)
class Timeline:
    steps: list[Step]
    pod_start_seconds: float = 5
    pod_stop_seconds: float = 5


@dataclass(frozen=True)
class Shape:
    recipe: Recipe
    instance_types: tuple[str, ...] = ()
    jobs: bool = False
    pod_start_seconds: float = 5
    pod_stop_seconds: float = 5


SHAPES = {
    "default": Shape(Recipe(400, mean_replicas=12)),
    "small": Shape(Recipe(60, mean_replicas=5)),
    "large": Shape(Recipe(1500, mean_replicas=20)),
    "narrow": Shape(Recipe(400, mean_replicas=12), instance_types=("m6i.2xlarge", "m6i.4xlarge")),
    "spot": Shape(Recipe(400, mean_replicas=12, spot=True)),
    "jobs": Shape(Recipe(250, mean_replicas=12), jobs=True),
    "slow": Shape(Recipe(400, mean_replicas=12), pod_start_seconds=90, pod_stop_seconds=25),
}


@dataclass(frozen=True)
class BusyCase:
    name: str
    cluster: Case
    timeline: Timeline
    catalog: Path

    def at_start(self) -> Case:
        """The cluster, with pods that take time to start and to stop."""
        items = copy.deepcopy(self.cluster.items)
        for item in items:
            if item["kind"] in ("Deployment", "DaemonSet"):
                _annotate(item, self._pod_times())
        return Case(self.name, items)

    def changes(self, step_seconds: float) -> Iterator[list[Manifest]]:
        """For each step, the objects to apply."""
        deployments = {item["metadata"]["name"]: item for item in self.at_start().of_kind("Deployment")}
        for index, step in enumerate(self.timeline.steps):
            for name, replicas in step.scale.items():
                deployments[name]["spec"]["replicas"] = replicas
            for name in step.rollout:
                _annotate(deployments[name], {"example.com/release": str(index)})
            changed = [
                copy.deepcopy(deployments[name]) for name in dict.fromkeys([*step.scale, *step.rollout])
            ]
            jobs = [_job(f"job-{index}-{number}", batch) for number, batch in enumerate(step.jobs)]
            for job, batch in zip(jobs, step.jobs, strict=True):
                _annotate(job, self._pod_times() | {RUN_FOR: f"{batch.steps * step_seconds:f}s"})
            yield changed + jobs

    def demands(self) -> Iterator[Case]:
        """For each step, all that should run until the next, if no pod ever had to wait."""
        cluster = copy.deepcopy(self.cluster)
        deployments = {item["metadata"]["name"]: item for item in cluster.of_kind("Deployment")}
        jobs: list[tuple[int, Manifest]] = []
        for index, step in enumerate(self.timeline.steps):
            for name, replicas in step.scale.items():
                deployments[name]["spec"]["replicas"] = replicas
            for number, batch in enumerate(step.jobs):
                jobs.append((index + batch.steps, _job(f"job-{index}-{number}", batch)))
            yield Case(self.name, copy.deepcopy(cluster.items) + [job for end, job in jobs if end > index])

    def _pod_times(self) -> dict[str, str]:
        start, stop = self.timeline.pod_start_seconds, self.timeline.pod_stop_seconds
        return {READY_AFTER: f"{start:g}s", STOP_AFTER: f"{stop:g}s"}


def read(folder: Path, catalog: Path) -> BusyCase:
    cluster = Case(folder.name, json.loads((folder / "cluster.json").read_text())["items"])
    timeline = msgspec.json.decode((folder / "timeline.json").read_bytes(), type=Timeline)
    return BusyCase(folder.resolve().name, cluster, timeline, catalog)


def generate(shape_name: str, seed: int, catalog: Path) -> BusyCase:
    """Replica counts follow one swing with noise, and half of the Deployments have a PDB."""
    shape, name = SHAPES[shape_name], f"{shape_name}:{seed}"
    random = Random(name)
    cluster = cases.generate(shape_name, seed, shape.recipe)
    for pool in cluster.of_kind("NodePool"):
        pool["spec"]["disruption"] = {"consolidateAfter": "1m"}
        if shape.instance_types:
            rule = {"key": labels.INSTANCE_TYPE, "operator": "In", "values": list(shape.instance_types)}
            pool["spec"]["template"]["spec"]["requirements"].append(rule)
    usual = {item["metadata"]["name"]: item["spec"]["replicas"] for item in cluster.of_kind("Deployment")}
    cluster.items.extend(_budget(workload) for workload in usual if random.random() < 0.5)
    direction = random.choice((1, -1))
    steps = []
    for index in range(_STEPS):
        load = 1 + direction * _SWING * math.sin(2 * math.pi * index / _STEPS)
        rescaled = random.sample(list(usual), math.ceil(_RESCALED_SHARE * len(usual)))
        scale = {
            workload: max(1, round(usual[workload] * load * random.uniform(1 - _NOISE, 1 + _NOISE)))
            for workload in rescaled
        }
        rollout = [workload for workload in usual if random.random() < _ROLLED_OUT_SHARE]
        jobs = [_batch(random)] if shape.jobs and random.random() < 0.4 else []
        steps.append(Step(scale, rollout, jobs))
    return BusyCase(name, cluster, Timeline(steps, shape.pod_start_seconds, shape.pod_stop_seconds), catalog)


def _batch(random: Random) -> Batch:
    cpu = random.choice((1, 2, 4))
    requests = {"cpu": str(cpu), "memory": f"{cpu * random.choice((2, 4))}Gi"}
    return Batch(random.randint(2, 20), requests, random.randint(3, 12), protected=random.random() < 0.5)


def _job(name: str, batch: Batch) -> Manifest:
    container = {"name": "main", "image": "pause", "resources": {"requests": batch.requests}}
    template = {
        "metadata": {"annotations": {labels.DO_NOT_DISRUPT: "true"} if batch.protected else {}},
        "spec": {"containers": [container], "restartPolicy": "Never"},
    }
    spec = {
        "parallelism": batch.pods,
        "completions": batch.pods,
        "backoffLimit": 1000,
        "ttlSecondsAfterFinished": 0,
        "template": template,
    }
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def _budget(workload: str) -> Manifest:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": workload, "namespace": "default"},
        "spec": {"maxUnavailable": "25%", "selector": {"matchLabels": {"app": workload}}},
    }


def _annotate(workload: Manifest, annotations: dict[str, str]) -> None:
    metadata = workload["spec"]["template"]["metadata"]
    metadata["annotations"] = metadata.get("annotations", {}) | annotations
