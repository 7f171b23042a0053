"""The real controllers on the in-memory cluster, with a tally."""

import gc
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

from benchmarks.busy.playing import Apply
from benchmarks.busy.tally import Tally
from benchmarks.busy.timelines import BOOT_SECONDS
from benchmarks.cases import NODE_CLASS, Case, Manifest
from moksu.api.pod import Pod
from moksu.api.resources import NODE_CLAIMS, NODES, PODS
from moksu.api.settings import Settings
from moksu.catalog.file import load_catalog
from moksu.simulation.cluster import SimulatedCluster, simulate

R = TypeVar("R")


def on_virtual_time(
    story: Callable[[Apply, Tally], Awaitable[R]],
    case: Case,
    catalog: Path,
    settings: Settings,
    *,
    seed: int = 0,
    boot_seconds: float = BOOT_SECONDS,
    log: Path | None = None,
) -> R:
    """The story starts with the case's pools applied. `log` gets the controller's last lines."""

    async def main(cluster: SimulatedCluster) -> R:
        async def apply(manifests: Sequence[Manifest]) -> None:
            cluster.apply(manifests)
            await cluster.advance(0)

        cluster.cloud.boot_delay = boot_seconds
        cluster.apply(NODE_CLASS, case.of_kind("NodePool"))
        gc.freeze()
        try:
            return await story(apply, _tally_of(cluster))
        finally:
            gc.unfreeze()
            if log:
                log.write_text("".join(f"{line}\n" for line in cluster.logs()))

    return simulate(main, catalog=load_catalog(catalog), settings=settings, seed=seed, events_kept=500)


def _tally_of(cluster: SimulatedCluster) -> Tally:
    tally = Tally(cluster.catalog)

    def pod_changed(old: Pod | None, new: Pod | None) -> None:
        tally.pod_changed(old, new)
        ended = old and old.active and old.node_name and not old.is_daemon and not (new and new.active)
        if ended and cluster.controller_is_writing:
            tally.pod_evicted()

    cluster.on_change(PODS, pod_changed)
    cluster.on_change(NODES, tally.node_changed)
    cluster.on_change(NODE_CLAIMS, tally.claim_changed)
    return tally
