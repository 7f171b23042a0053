"""What a scrape of the state gauges costs at Kubernetes' limits: 5,000 nodes and 150,000 pods.

python -m benchmarks.metrics [--nodes N]
"""

import argparse
import asyncio
import gc
import sys
import time
from types import SimpleNamespace

import aiohttp
from msgspec.structs import replace

from benchmarks.large_cluster import REPLICAS, LargeCluster
from benchmarks.report import Report
from moksu.api import resources
from moksu.api.settings import parse_settings
from moksu.controllers.context import snapshot_of
from moksu.controllers.state_metrics import StateGauges
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import SystemClock
from moksu.kube.health import Health, serve_health
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.sandbox.processes import free_ports
from tests import builders


async def filled_cache(size):
    client = Client(LargeCluster(size).transport, qps=10**6, burst=10**6)
    cache = Cache(client, ())
    for kind in (resources.NODE_POOLS, resources.NODE_CLASSES, resources.NODE_CLAIMS, resources.NODES):
        cache.store(kind).relisted({each.key: each for each in await client.list(kind)}, 1)
    pods = {}
    for index in range(size):
        first = builders.typed(
            builders.replicas(f"app-{index}", 1, f"{index % 400 + 1}m", nodeName="node-0")[0]
        )
        for replica in range(REPLICAS):
            name = f"app-{index}-5d8f7c9b6d-{replica:05}"
            metadata = replace(first.metadata, name=name, uid=name)
            pod = replace(first, metadata=metadata, node_name=f"node-{(index + replica * 167) % size}")
            pods[pod.key] = pod
    cache.pods.relisted(pods, 1)
    return cache


async def scrape(gauges):
    """Over HTTP with gzip, as Prometheus asks. Returns the bytes, seconds, and the event loop's longest pause."""
    health, (port,) = Health(), free_ports(1)
    health.more_metrics = gauges.lines
    pauses = []

    async def watch_loop():
        while True:
            before = time.thread_time()
            await asyncio.sleep(0)
            pauses.append(time.thread_time() - before)

    async with (
        serve_health(health, health_port=port, metrics_port=port),
        aiohttp.ClientSession(auto_decompress=False) as http,
    ):
        watcher, started = asyncio.create_task(watch_loop()), time.process_time()
        async with http.get(f"http://127.0.0.1:{port}/metrics") as response:
            size = sum([len(chunk) async for chunk in response.content.iter_any()])
        watcher.cancel()
    return size, time.process_time() - started, max(pauses)


async def main(size):
    cache = await filled_cache(size)
    types = {"default": bundled_catalog().instance_types}
    snapshot_of(cache, types, {})
    gc.freeze()
    report = Report(
        "Series for each node and pod", "Series", "Gzipped MB", "CPU seconds", "Longest pause, ms"
    )
    for name, disabled in (("on", "false"), ("off", "true")):
        context = SimpleNamespace(
            cache=cache,
            clock=SystemClock(),
            settings=parse_settings({"disable_cluster_state_observability": disabled}),
            snapshot=lambda: snapshot_of(cache, types, {}),
        )
        gauges = StateGauges(context)
        sent, seconds, pause = await scrape(gauges)
        series = sum(1 for line in gauges.lines() if line[:1].isalpha())
        report.add([name, f"{series:,}", f"{sent / 1e6:.1f}", f"{seconds:.1f}", f"{pause * 1000:.0f}"])
    return report.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    sys.exit(asyncio.run(main(parser.parse_args().nodes)))
