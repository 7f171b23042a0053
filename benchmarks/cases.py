"""Benchmark cases: generated from a seed, or read from a folder.

A case is a Kubernetes `List` of NodePools, DaemonSets and Deployments, with no nodes yet.
`python -m benchmarks.cases DIR` saves the generated ones and their catalog.
"""

import argparse
import copy
import json
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from moksu.api import labels
from moksu.catalog.file import save_catalog
from moksu.providers.aws.catalog.bundled import bundled_catalog

Manifest = dict[str, Any]

REGION = "eu-west-1"
ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
GPU = "nvidia.com/gpu"
NODE_CLASS = {
    "apiVersion": "karpenter.k8s.aws/v1",
    "kind": "EC2NodeClass",
    "metadata": {"name": "default"},
    "spec": {
        "role": "node",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": [{"tags": {"benchmark": "*"}}],
        "securityGroupSelectorTerms": [{"tags": {"benchmark": "*"}}],
    },
}
_AWS = "karpenter.k8s.aws/instance-"


@dataclass(frozen=True)
class Case:
    name: str
    items: list[Manifest]
    # Recorded figures, such as `bestKnown` and `maxSeconds`, where the case comes with any.
    targets: dict[str, Any] = field(default_factory=dict)

    def of_kind(self, kind: str) -> list[Manifest]:
        return [item for item in self.items if item["kind"] == kind]

    @property
    def pods(self) -> int:
        return sum(item["spec"]["replicas"] for item in self.of_kind("Deployment"))

    def scaled(self, factor: float) -> "Case":
        """Every Deployment's replicas times the factor, rounded up."""
        items = copy.deepcopy(self.items)
        for item in items:
            if item["kind"] == "Deployment":
                item["spec"]["replicas"] = math.ceil(item["spec"]["replicas"] * factor)
        return Case(f"{self.name}-x{factor:g}", items)

    def save(self, folder: Path) -> Path:
        path = folder / f"{self.name}.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": self.items}))
        return path


@dataclass(frozen=True)
class Recipe:
    pods: int
    mean_replicas: int = 10
    # The share of workloads that have a rule on zones or hosts.
    ruled: float = 0.5
    # Sizes are spread out, as under a vertical autoscaler, rather than round.
    distinct: bool = False
    size: int = 1
    wide: bool = True
    spot: bool = False
    gpu_share: float = 0.0
    # Rules that name the workload before, and preferences, join those that a workload has about itself.
    tangled: bool = False
    # A limited pool of higher weight comes first.
    tiered: bool = False


RECIPES = {
    "services-10": Recipe(10, mean_replicas=3, wide=False),
    "services-100": Recipe(100, wide=False),
    "services-600": Recipe(600, wide=False),
    "services-600-wide": Recipe(600),
    "services-6k": Recipe(6000, wide=False),
    "services-20k-wide": Recipe(20_000),
    "jobs-2k-wide": Recipe(2000, ruled=0),
    "resized-3k-wide": Recipe(3000, distinct=True),
    "singletons-2k": Recipe(2000, mean_replicas=1, ruled=0, distinct=True, wide=False),
    "spot-2k-wide": Recipe(2000, spot=True),
    "ruled-4k-wide": Recipe(4000, mean_replicas=40, ruled=1),
    "tangled-1k-wide": Recipe(1000, tangled=True),
    "tiered-2k-wide": Recipe(2000, tiered=True),
    "training-3k": Recipe(3000, mean_replicas=30, ruled=0, distinct=True, size=8, gpu_share=0.5),
}


def generate(name: str, seed: int = 0, recipe: Recipe | None = None) -> Case:
    recipe, random = recipe or RECIPES[name], Random(f"{name}/{seed}")
    items = [*_pools(recipe), *_daemon_sets()]
    left = recipe.pods
    while left:
        # Most workloads are small and a few are large.
        drawn = (
            random.lognormvariate(math.log(recipe.mean_replicas) - 0.5, 1) if recipe.mean_replicas > 1 else 1
        )
        replicas = min(left, max(1, round(drawn)))
        previous = items[-1]["metadata"]["name"] if left < recipe.pods and recipe.tangled else ""
        items.append(_deployment(f"app-{len(items)}", previous, replicas, recipe, random))
        left -= replicas
    return Case(name, items)


def read(folder: Path) -> dict[str, Case]:
    """Each `*.json` List in the folder, smallest first, with its entry in a `targets.json` in or beside it."""
    recorded = [path for path in (folder / "targets.json", folder.parent / "targets.json") if path.is_file()]
    targets = json.loads(recorded[0].read_text()) if recorded else {}
    documents = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    cases = [
        Case(name, doc["items"], targets.get(name, {})) for name, doc in documents.items() if "items" in doc
    ]
    return {case.name: case for case in sorted(cases, key=lambda case: case.pods)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="CASE", help="run only these cases")
    parser.add_argument(
        "--cases", type=Path, metavar="DIR", help="a folder of cases instead of generated ones"
    )
    parser.add_argument("--catalog", type=Path, metavar="FILE", help="a catalog instead of the bundled one")
    parser.add_argument("--seed", type=int, default=0, help="for generated cases")


@contextmanager
def selected(
    arguments: argparse.Namespace, by_default: Callable[[Case], bool] = lambda case: True
) -> Iterator[tuple[Sequence[Case], Path]]:
    """The cases and the catalog file that `add_arguments`' flags ask for."""
    cases = (
        read(arguments.cases)
        if arguments.cases
        else {name: generate(name, arguments.seed) for name in RECIPES}
    )
    if not cases:
        raise SystemExit(f"{arguments.cases} holds no cases")
    if unknown := [name for name in arguments.names if name not in cases]:
        raise SystemExit(f"no case named {', '.join(unknown)}; there are {', '.join(cases)}")
    chosen = [cases[name] for name in arguments.names] or list(filter(by_default, cases.values()))
    with tempfile.TemporaryDirectory(prefix="moksu-bench-") as folder:
        yield chosen, (arguments.catalog or save_bundled_catalog(Path(folder))).resolve()


def save_bundled_catalog(folder: Path) -> Path:
    save_catalog(bundled_catalog(REGION), folder / "catalog.json")
    return folder / "catalog.json"


def _pools(recipe: Recipe) -> list[Manifest]:
    common = [_rule(labels.CAPACITY_TYPE, "on-demand", *["spot"] * recipe.spot), _rule(labels.ARCH, "amd64")]
    general = [_rule(_AWS + "category", "c", "m", "r"), _rule(_AWS + "generation", "4", operator="Gt")]
    if not recipe.wide:
        general.append(_rule(_AWS + "cpu", "4", "8", "16", "32"))
    pools = [_pool("general", requirements=common + general)]
    if recipe.tiered:
        first = _pool("first", requirements=[*common, *general, _rule(_AWS + "category", "m")])
        first["spec"] |= {"weight": 10, "limits": {"cpu": str(recipe.pods // 4)}}
        pools.append(first)
    if recipe.gpu_share:
        accelerated = [*common, _rule(_AWS + "gpu-manufacturer", "nvidia")]
        pools.append(_pool("gpu", requirements=accelerated, taints=[{"key": GPU, "effect": "NoSchedule"}]))
    return pools


def _rule(key: str, *values: str, operator: str = "In") -> Manifest:
    return {"key": key, "operator": operator, "values": list(values)}


def _pool(name: str, **spec: Any) -> Manifest:
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    template = {"spec": {"nodeClassRef": node_class, **spec}}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": name},
        "spec": {"template": template},
    }


def _daemon_sets() -> list[Manifest]:
    sizes = {"network": (25, 96), "proxy": (100, 64), "logs": (150, 256)}
    return [
        _workload(
            "DaemonSet",
            name,
            {"cpu": f"{cpu}m", "memory": f"{memory}Mi"},
            tolerations=[{"operator": "Exists"}],
        )
        for name, (cpu, memory) in sizes.items()
    ]


def _deployment(name: str, previous: str, replicas: int, recipe: Recipe, random: Random) -> Manifest:
    cpu = recipe.size * random.choices((50, 200, 400, 750, 1500, 3000), weights=(2, 4, 4, 3, 2, 1))[0]
    memory = cpu * random.choices((0.75, 1.5, 3, 6, 10), weights=(2, 3, 3, 2, 1))[0]
    if recipe.distinct:
        cpu, memory = round(cpu * random.uniform(0.6, 1.4)), memory * random.uniform(0.6, 1.4)
    requests = {"cpu": f"{cpu}m", "memory": f"{round(memory)}Mi"}
    spec = _placement_rules(name, previous, random) if random.random() < recipe.ruled else {}
    if random.random() < recipe.gpu_share:
        requests[GPU] = str(random.choices((1, 2, 4), weights=(8, 1, 1))[0])
        spec["tolerations"] = [{"key": GPU, "operator": "Exists"}]
    deployment = _workload("Deployment", name, requests, **spec)
    deployment["spec"]["replicas"] = replicas
    return deployment


def _placement_rules(name: str, previous: str, random: Random) -> Manifest:
    def term(key: str, app: str = name) -> Manifest:
        return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}

    def spread(key: str, max_skew: int, otherwise: str = "DoNotSchedule") -> Manifest:
        return {
            "topologySpreadConstraints": [{"maxSkew": max_skew, "whenUnsatisfiable": otherwise, **term(key)}]
        }

    def affinity(kind: str, key: str, app: str = name) -> Manifest:
        return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term(key, app)]}}}

    apart = affinity("podAntiAffinity", labels.HOSTNAME)
    weighted = [
        (5, spread(labels.ZONE, 1)),
        (1, spread(labels.ZONE, 1) | apart),
        (1, spread(labels.HOSTNAME, 3)),
        (1, apart),
        (1, affinity("podAffinity", labels.ZONE)),
        (1, {"nodeSelector": {labels.ZONE: random.choice(ZONES)}}),
    ]
    if previous:
        rather_apart = [{"weight": 1, "podAffinityTerm": term(labels.HOSTNAME)}]
        weighted += [
            (2, affinity("podAffinity", labels.ZONE, previous)),
            (1, affinity("podAffinity", labels.HOSTNAME, previous)),
            (2, affinity("podAntiAffinity", labels.HOSTNAME, previous)),
            (2, spread(labels.ZONE, 1, "ScheduleAnyway")),
            (
                2,
                {
                    "affinity": {
                        "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": rather_apart}
                    }
                },
            ),
        ]
    return random.choices([rules for _, rules in weighted], [weight for weight, _ in weighted])[0]


def _workload(kind: str, name: str, requests: dict[str, str], **spec: Any) -> Manifest:
    resources = {"requests": requests} | ({"limits": {GPU: requests[GPU]}} if GPU in requests else {})
    container = {"name": "main", "image": "pause", "resources": resources}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container], **spec}}
    body = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": body,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Save the generated cases and their catalog.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print(save_bundled_catalog(arguments.folder))
    for name in RECIPES:
        print(generate(name, arguments.seed).save(arguments.folder))


if __name__ == "__main__":
    main()
