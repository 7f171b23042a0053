"""How near `moksu savings` comes to where the live controller settles, and how long it takes on a large cluster.

Each case runs on a real control plane under a budget of zero, and is halved. The command then reads the cluster, the
budget is lifted, and the controller runs until it is quiet. With --large, a generated dump is timed instead.
"""

import argparse
import asyncio
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import cases
from benchmarks.arena import open_arena
from benchmarks.cases import NODE_CLASS, Case, Manifest
from benchmarks.contenders import Moksu
from benchmarks.report import Report
from moksu.api import labels
from moksu.api.quantity import format_resources
from moksu.api.resources import NODE_POOLS
from moksu.catalog.file import load_catalog
from moksu.catalog.types import Catalog

_DEFAULT_CASES = {"web-50", "web-500", "web-500-wide", "services-600", "services-600-wide"}
_MAX_ERROR = 0.03
_MAX_SECONDS = 120
_TIMEOUT_SECONDS = 3600
_NODES, _SERVICES, _REPLICAS = 200, 500, 10
_BORN = "2026-01-01T00:00:00Z"


def predict(*flags: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "moksu", "savings", "-o", "json", *flags]
    found: dict[str, Any] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return dict(found["clusters"][0])


async def compare(case: Case, catalog: Path, quiet: float) -> tuple[list[str], list[str]]:
    async with open_arena(Moksu(), case, catalog) as arena:

        async def set_budgets(nodes: str) -> None:
            for pool in case.of_kind("NodePool"):
                patch = {"spec": {"disruption": {"budgets": [{"nodes": nodes}]}}}
                await arena.client.patch(NODE_POOLS, pool["metadata"]["name"], patch)

        async def come_to_rest(seconds: float) -> None:
            started = time.monotonic()
            await arena.until(
                lambda: arena.all_running() and time.monotonic() > max(started, arena.last_change) + seconds,
                _TIMEOUT_SECONDS,
            )

        await set_budgets("0")
        for stage in (case, case.scaled(0.5)):
            await arena.apply(stage)
            await come_to_rest(15)
        before, removed = arena.hourly_cost(), arena.pods_removed
        predicted = await asyncio.to_thread(predict, f"--kubeconfig={arena.plane.kubeconfig}")
        await set_budgets("10%")
        await come_to_rest(quiet)
        error = predicted["settledHourlyCost"] / arena.hourly_cost() - 1
        costs = (before, predicted["settledHourlyCost"], arena.hourly_cost())
        cells = [case.name, *(f"{cost:.3f}" for cost in costs), f"{error:+.1%}"]
        cells += [str(predicted["podsRestarted"]), str(arena.pods_removed - removed)]
        return cells, [f"off by more than {_MAX_ERROR:.0%}"] * (abs(error) > _MAX_ERROR)


def large_dump(catalog: Catalog, pools: list[Manifest], seed: int) -> Iterator[Manifest]:
    """Nodes that are about half full, with each service spread as kube-scheduler leaves it."""
    rng = random.Random(seed)
    instance_type = next(offered for offered in catalog.instance_types if offered.name == "m5.2xlarge")
    offerings = [
        offering for offering in instance_type.offerings if offering.capacity_type == labels.ON_DEMAND
    ]
    room = {
        "capacity": format_resources(instance_type.capacity),
        "allocatable": format_resources(instance_type.allocatable),
    }
    ready = [{"type": "Ready", "status": "True", "lastTransitionTime": _BORN}]
    yield from (NODE_CLASS, *pools)
    for index in range(_NODES):
        own = instance_type.node_labels(offerings[index % 3])
        own |= {labels.NODE_POOL: pools[0]["metadata"]["name"], labels.HOSTNAME: f"node-{index}"}
        metadata = {"name": f"node-{index}", "labels": own, "creationTimestamp": _BORN}
        yield {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": metadata,
            "status": room | {"conditions": ready},
        }
    for service in range(_SERVICES):
        app = f"service-{service}"
        requests = {
            "cpu": f"{rng.choice((50, 100, 100, 200, 350))}m",
            "memory": f"{rng.choice((128, 256, 512, 1024))}Mi",
        }
        if service % 5 == 0:
            spec = {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": int(service % 250 != 0)}
            yield {
                "apiVersion": "policy/v1",
                "kind": "PodDisruptionBudget",
                "metadata": {"name": app},
                "spec": spec,
            }
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
        for replica in range(_REPLICAS):
            node = f"node-{(service * _REPLICAS + replica) % _NODES}"
            yield {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": f"{app}-{replica}", "labels": {"app": app}, "ownerReferences": [owner]},
                "spec": {
                    "nodeName": node,
                    "containers": [{"name": "main", "resources": {"requests": requests}}],
                },
                "status": {"phase": "Running", "conditions": ready},
            }


def time_large(catalog: Path, seed: int) -> int:
    pools = cases.generate("services-600-wide", seed).of_kind("NodePool")
    items = list(large_dump(load_catalog(catalog), pools, seed))
    with tempfile.TemporaryDirectory() as folder:
        dump = Path(folder) / "large.json"
        dump.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        started = time.monotonic()
        found = predict("-f", str(dump), f"--catalog={catalog}")
    seconds, used = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    report = Report("Nodes", "Pods", "$/h before", "Settled $/h", "Restarts", "Seconds", "CPU seconds")
    cells = [str(found["currentNodes"]), str(found["pods"])]
    cells += [
        f"{found['currentHourlyCost']:.2f}",
        f"{found['settledHourlyCost']:.2f}",
        str(found["podsRestarted"]),
    ]
    cells += [f"{seconds:.0f}", f"{used.ru_utime + used.ru_stime:.0f}"]
    report.add(cells, [f"took over {_MAX_SECONDS} s"] * (seconds > _MAX_SECONDS))
    return report.finish()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    cases.add_arguments(parser)
    parser.add_argument(
        "--large", action="store_true", help=f"time {_NODES} nodes and {_SERVICES * _REPLICAS} pods"
    )
    parser.add_argument(
        "--quiet", type=float, default=300, help="real seconds without a change that end a run"
    )
    arguments = parser.parse_args()
    with cases.selected(arguments, lambda case: case.name in _DEFAULT_CASES) as (chosen, catalog):
        if arguments.large:
            return time_large(catalog, arguments.seed)
        report = Report(
            "Case", "$/h before", "Predicted $/h", "Live $/h", "Error", "Predicted restarts", "Live restarts"
        )
        for case in chosen:
            report.add(*asyncio.run(compare(case, catalog, arguments.quiet)))
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
