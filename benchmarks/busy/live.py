"""One autoscaler on a real control plane, with a tally."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from benchmarks.arena import open_arena
from benchmarks.busy.playing import Outcome, play
from benchmarks.busy.tally import Tally
from benchmarks.busy.timelines import BusyCase
from benchmarks.cases import Manifest
from benchmarks.contenders import Contender
from moksu.api.meta import Condition, Object
from moksu.api.model import Model
from moksu.api.resources import PODS
from moksu.catalog.file import load_catalog
from moksu.kube.reflector import Reflector
from moksu.simulation.apiserver.pods import EVICTION_REASON

_LOG_LINES = 100_000


class _Status(Model):
    conditions: tuple[Condition, ...] = ()


class _PodConditions(Object):
    """The API server marks a pod that it evicts with a condition, which `Pod` does not keep."""

    status: _Status = _Status()

    @property
    def evicted(self) -> bool:
        return any(condition.reason == EVICTION_REASON for condition in self.status.conditions)


_POD_CONDITIONS = replace(PODS, type=_PodConditions, decode=msgspec.json.Decoder(_PodConditions).decode)


def play_live(contender: Contender, case: BusyCase, minutes: float, log: Path | None) -> Outcome:
    return asyncio.run(_play(contender, case, minutes, log))


async def _play(contender: Contender, case: BusyCase, minutes: float, log: Path | None) -> Outcome:
    tally = Tally(load_catalog(case.catalog))
    evicted: set[str] = set()

    def note_eviction(old: _PodConditions | None, new: _PodConditions | None) -> None:
        pod = new or old
        is_daemon = pod.controller and pod.controller.kind == "DaemonSet"
        if pod.evicted and not is_daemon and pod.uid not in evicted:
            evicted.add(pod.uid)
            tally.pod_evicted()

    async with open_arena(contender, case.cluster, case.catalog) as arena:

        async def apply(manifests: Sequence[Manifest]) -> None:
            arena.plane.check_alive()
            arena.controller.is_ready()
            for manifest in manifests:
                await asyncio.to_thread(arena.plane.admin.apply, manifest)

        conditions = Reflector(arena.client, _POD_CONDITIONS)
        conditions.store.subscribe(note_eviction)
        arena.cache.pods.subscribe(tally.pod_changed)
        arena.cache.nodes.subscribe(tally.node_changed)
        arena.cache.claims.subscribe(tally.claim_changed)
        watching = asyncio.create_task(conditions.run())
        try:
            return await play(case, minutes, apply, tally)
        finally:
            watching.cancel()
            if log:
                log.write_text(arena.controller.program.output(_LOG_LINES))
