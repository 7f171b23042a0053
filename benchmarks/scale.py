"""The whole controller against a large cluster in another process: `python -m benchmarks.scale [NODES…]`.

Each size has as many workloads as nodes and 30 pods a node, and is measured in a fresh process.
"""

import asyncio
import gc
import json
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from msgspec import structs
from prometheus_client import REGISTRY

from moksu.api.nodepool import Budget
from moksu.api.settings import Settings
from moksu.controllers.manager import build_context, run_controllers
from moksu.kube.clock import SystemClock
from moksu.kube.http import connect
from moksu.planning.disruption.planner import plan_disruption
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.base import Instance

EVENTS_A_SECOND = 2000
CHURN_SECONDS = 10
TARGETS = {
    "sync, s": 30,
    "peak resident memory, MB": 500,
    "backlog after the events, s": 0.5,
    "share of a core during the events": 1,
    "plan for 100 new pods, s": 0.5,
    "consolidation search, s": 10,
    "longest stall of the event loop, s": 0.25,
}

_SOLVES = "karpenter_scheduler_scheduling_duration_seconds"


class StandingFleet:
    """A cloud in which every claimed instance exists and no launch ever ends."""

    name = "benchmark"
    repair_policies = ()

    def __init__(self, context):
        self._claims = context.cache.claims

    async def run(self):
        await asyncio.Event().wait()

    async def launch(self, claim):
        await asyncio.Event().wait()

    async def list_instances(self):
        return [
            Instance(provider_id=each.provider_id, launched_at=0)
            for each in self._claims.values()
            if each.provider_id
        ]

    def instance_types(self, node_class):
        return bundled_catalog().instance_types

    def class_problem(self, node_class):
        return None

    def drift_reason(self, claim):
        return None


class Stopwatch:
    """Times each phase, and the longest stall of the event loop within it."""

    def __init__(self):
        self.stall = 0.0
        self.phases = {}

    async def watch_loop(self):
        while True:
            before = time.monotonic()
            await asyncio.sleep(0.005)
            self.stall = max(self.stall, time.monotonic() - before - 0.005)

    async def time(self, name, work):
        wall, cpu, self.stall = time.monotonic(), time.process_time(), 0.0
        result = await work
        await asyncio.sleep(0.01)
        self.phases[name] = {
            "wall": time.monotonic() - wall,
            "cpu": time.process_time() - cpu,
            "stall": self.stall,
        }
        return result


async def _until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def _churn(context):
    query = {"rate": str(EVENTS_A_SECOND), "seconds": str(CHURN_SECONDS)}
    last = int((await context.client.transport.request("POST", "/churn", query=query)).body)
    sent = time.monotonic()
    await _until(lambda: context.cache.pods.version >= last)
    return time.monotonic() - sent


async def _plan(context):
    """The provisioner's own timing of its first plan."""

    def solves(part):
        return REGISTRY.get_sample_value(f"{_SOLVES}_{part}", {"controller": "provisioner"})

    count, seconds = solves("count"), solves("sum")
    await context.client.transport.request("POST", "/pending")
    await _until(lambda: solves("count") > count)
    return solves("sum") - seconds


async def _search(context):
    """As the controller searches. Under the default budget, in place of the one that holds the controller still."""
    snapshot = context.snapshot()
    pool = snapshot.pools["default"]
    disruption = structs.replace(pool.spec.disruption, budgets=(Budget(),))
    pool = structs.replace(pool, spec=structs.replace(pool.spec, disruption=disruption))
    snapshot = replace(snapshot, pools={pool.name: pool})
    return await context.clock.offload(
        lambda: plan_disruption(snapshot, context.clock.now(), context.settings, first_only=True)
    )


async def _measure(kubeconfig):
    async def provider(context):
        return StandingFleet(context)

    transport, watch = await connect(kubeconfig), Stopwatch()
    context = await build_context(transport, SystemClock(), Settings(), provider, catalog=bundled_catalog())
    # As `moksu run` does.
    sys.setswitchinterval(0.002)
    gc.freeze()
    async with asyncio.TaskGroup() as tasks:
        running = [tasks.create_task(watch.watch_loop()), tasks.create_task(run_controllers(context))]
        await watch.time("sync", context.cache.wait_until_synced())
        await watch.time("first pass", asyncio.sleep(CHURN_SECONDS))
        backlog = await watch.time("events", _churn(context))
        found = await watch.time("search", _search(context))
        plan_seconds = await watch.time("plan", _plan(context))
        for task in running:
            task.cancel()
    await transport.close()
    phases = watch.phases
    figures = (
        phases["sync"]["wall"],
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
        backlog,
        phases["events"]["cpu"] / phases["events"]["wall"],
        plan_seconds,
        phases["search"]["wall"],
        max(phase["stall"] for phase in phases.values()),
    )
    print(f"{len(context.cache.pods):,} pods; the search found {len(found.moves)} moves", file=sys.stderr)
    for name, phase in phases.items():
        print(
            f"  {name}: " + ", ".join(f"{key} {value:.2f} s" for key, value in phase.items()), file=sys.stderr
        )
    return dict(zip(TARGETS, figures, strict=True))


def measure(nodes):
    command = [sys.executable, "-m", "benchmarks.large_cluster", str(nodes)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server, tempfile.TemporaryDirectory() as folder:
        try:
            config = {
                "current-context": "large",
                "contexts": [{"name": "large", "context": {"cluster": "large", "user": "large"}}],
                "clusters": [
                    {
                        "name": "large",
                        "cluster": {"server": f"http://127.0.0.1:{int(server.stdout.readline())}"},
                    }
                ],
                "users": [{"name": "large", "user": {"token": "none"}}],
            }
            kubeconfig = Path(folder, "kubeconfig")
            kubeconfig.write_text(json.dumps(config))
            return asyncio.run(_measure(kubeconfig))
        finally:
            server.kill()


def main():
    sizes = [int(each) for each in sys.argv[1:]] or [500, 5000]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        results = list(fresh.map(measure, sizes))
    print(f"{'':38}" + "".join(f"{f'{size:,} nodes':>14}" for size in sizes) + f"{'target':>10}")
    for name, target in TARGETS.items():
        print(
            f"{name:38}" + "".join(f"{result[name]:14.2f}" for result in results) + f"{f'< {target:g}':>10}"
        )


if __name__ == "__main__":
    main()
