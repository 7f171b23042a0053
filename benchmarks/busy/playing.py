"""Plays a timeline on any cluster, by the clock of the running event loop."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from benchmarks.busy.tally import Tally
from benchmarks.busy.timelines import BusyCase
from benchmarks.cases import Manifest

Apply = Callable[[Sequence[Manifest]], Awaitable[None]]

_START_TIMEOUT_SECONDS = 900
_REST_SECONDS = 60


@dataclass(frozen=True)
class Outcome:
    step_seconds: float
    steps: list[Counter[str]]
    """What the tally's totals grew by in each step."""

    @property
    def seconds(self) -> float:
        return self.step_seconds * len(self.steps)

    def total(self, name: str) -> float:
        return sum(step[name] for step in self.steps)

    def mean(self, name: str) -> float:
        return self.total(name) / self.seconds


async def play(case: BusyCase, minutes: float, apply: Apply, tally: Tally) -> Outcome:
    """The cluster has its pools already. The clock starts a minute after all pods are ready."""
    now = asyncio.get_running_loop().time
    cluster = case.at_start()
    await apply([item for item in cluster.items if item["kind"] != "NodePool"])
    await until_ready(tally, cluster.pods)
    await asyncio.sleep(_REST_SECONDS)
    started, step_seconds = now(), minutes * 60 / len(case.timeline.steps)
    steps, before = [], tally.totals()
    for index, manifests in enumerate(case.changes(step_seconds), 1):
        await apply(manifests)
        await asyncio.sleep(started + index * step_seconds - now())
        after = tally.totals()
        steps.append(after - before)
        before = after
    return Outcome(step_seconds, steps)


async def until_ready(tally: Tally, pods: int) -> None:
    for _ in range(_START_TIMEOUT_SECONDS):
        if tally.ready_pods == pods:
            return
        await asyncio.sleep(1)
    raise TimeoutError(f"{tally.ready_pods} of {pods} pods were ready after {_START_TIMEOUT_SECONDS} s")
