"""What a case costs once every Deployment has been halved and consolidation has come to rest.

Each case first runs whole, and must be left alone. It runs on a real control plane under the default
budget, or with --virtual on the simulated one. With --peer, Karpenter plays it at the same time on a
control plane of its own. The best known cost is the one that `moksu plan` finds for the halved case,
unless --best gives it.
"""

import argparse
import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from benchmarks import cases, flags
from benchmarks.arena import open_arena
from benchmarks.cases import NODE_CLASS, Case
from benchmarks.contenders import Contender, Moksu, Peer
from benchmarks.live import best_known
from benchmarks.report import Report, ratio
from moksu.api.pod import Pod
from moksu.api.resources import NODES, PODS
from moksu.catalog.file import load_catalog
from moksu.simulation.cluster import SimulatedCluster, simulate

_DEFAULT_CASES = {"services-600", "services-600-wide", "web-500", "web-500-wide"}
_MAX_RATIO = 1.08
_MAX_SECONDS = 420
_MAX_RESTARTS_PER_POD = 0.6
_TIMEOUT_SECONDS = 900
_VIRTUAL_QUIET_SECONDS = 2 * 3600


class Stage(Protocol):
    """What the story needs of a cluster."""

    pods_removed: int
    last_change: float

    async def apply(self, case: Case) -> None: ...

    def hourly_cost(self) -> float: ...

    def all_running(self) -> bool: ...


@dataclass(frozen=True)
class Outcome:
    before: float
    evicted_before: int
    peak: float
    settled: float
    seconds: float
    restarts: int
    at_rest: bool


async def play(stage: Stage, case: Case, quiet: float, now: Callable[[], float]) -> Outcome:
    peak = 0.0

    async def come_to_rest(seconds: float) -> bool:
        nonlocal peak
        started = now()
        while not (stage.all_running() and now() > max(started, stage.last_change) + seconds):
            if now() > started + seconds + _TIMEOUT_SECONDS:
                return False
            peak = max(peak, stage.hourly_cost())
            await asyncio.sleep(1)
        return True

    await stage.apply(case)
    await come_to_rest(min(quiet / 2, 600))
    before, evicted_before, halved = stage.hourly_cost(), stage.pods_removed, case.scaled(0.5)
    halved_at = now()
    await stage.apply(halved)
    at_rest = await come_to_rest(quiet)
    restarts = stage.pods_removed - evicted_before - (case.pods - halved.pods)
    return Outcome(
        before, evicted_before, peak, stage.hourly_cost(), stage.last_change - halved_at, restarts, at_rest
    )


async def play_live(
    contenders: Sequence[Contender], case: Case, catalog: Path, quiet: float
) -> dict[str, Outcome]:
    """By autoscaler."""
    async with AsyncExitStack() as stack:
        arenas = [await stack.enter_async_context(open_arena(each, case, catalog)) for each in contenders]
        outcomes = await asyncio.gather(*(play(arena, case, quiet, time.monotonic) for arena in arenas))
    return {each.name: outcome for each, outcome in zip(contenders, outcomes, strict=True)}


class VirtualStage:
    def __init__(self, sim: SimulatedCluster) -> None:
        self.pods_removed = 0
        self.last_change = 0.0
        self.hourly_cost = sim.hourly_cost
        self._sim = sim
        self._wanted = self._running = 0
        sim.on_change(PODS, self._pod_changed)
        sim.on_change(NODES, lambda old, new: None if old and new else self._note_change())

    async def apply(self, case: Case) -> None:
        self._wanted = case.pods
        self._sim.apply(NODE_CLASS, case.items)

    def all_running(self) -> bool:
        return self._running == self._wanted

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        before, after = (
            bool(pod and pod.node_name and pod.active and not pod.is_daemon) for pod in (old, new)
        )
        self._running += after - before
        self.pods_removed += before > after
        if before != after:
            self._note_change()

    def _note_change(self) -> None:
        self.last_change = self._sim.elapsed


def play_virtual(case: Case, catalog: Path, changed: dict[str, str], seed: int) -> Outcome:
    def story(sim: SimulatedCluster) -> Awaitable[Outcome]:
        return play(VirtualStage(sim), case, _VIRTUAL_QUIET_SECONDS, lambda: sim.elapsed)

    return simulate(story, catalog=load_catalog(catalog), settings=flags.settings(changed), seed=seed)


def misses(outcome: Outcome, best: float, pods: int) -> list[str]:
    checks = {
        "pods were evicted before the halving": outcome.evicted_before,
        f"costs over {_MAX_RATIO} × the best known": outcome.settled > _MAX_RATIO * best,
        f"took over {_MAX_SECONDS} s to come to rest": outcome.seconds > _MAX_SECONDS or not outcome.at_rest,
        f"over {_MAX_RESTARTS_PER_POD} restarts a pod": outcome.restarts > _MAX_RESTARTS_PER_POD * pods,
    }
    return [message for message, failed in checks.items() if failed]


def cells(outcome: Outcome, best: float, pods: int) -> list[str]:
    return [
        f"{outcome.before:.2f}",
        str(outcome.evicted_before),
        f"{outcome.peak:.2f}",
        f"{outcome.settled:.2f}",
        ratio(outcome.settled, best),
        f"{outcome.seconds:.0f}" + ("" if outcome.at_rest else ", and not at rest"),
        str(outcome.restarts),
        f"{outcome.restarts / pods:.2f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    cases.add_arguments(parser)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--virtual", action="store_true", help="on virtual time, with two hours of quiet")
    where.add_argument("--peer", type=Path, metavar="PATH", help="a Karpenter binary with the KWOK provider")
    parser.add_argument(
        "--quiet", type=float, default=45, help="real seconds without a change that end a run"
    )
    parser.add_argument("--best", action="append", default=[], metavar="CASE=COST", help="of the halved case")
    flags.add_argument(parser)
    arguments = parser.parse_args()
    recorded = {name: float(cost) for name, _, cost in (each.partition("=") for each in arguments.best)}
    changed = dict(arguments.set)
    contenders: list[Contender] = [Moksu(*flags.command_line(changed))]
    contenders += [Peer(arguments.peer)] if arguments.peer else []
    report = Report(
        *("Case", "Autoscaler", "$/h before", "Evicted before", "Peak $/h", "Settled $/h", "÷ best known"),
        *("Last change after (s)", "Restarts", "Per pod"),
    )
    with cases.selected(arguments, lambda case: case.name in _DEFAULT_CASES) as (chosen, catalog):
        for case in chosen:
            halved = case.scaled(0.5)
            best = recorded.get(case.name) or best_known(halved, catalog)
            if arguments.virtual:
                outcomes = {Moksu.name: play_virtual(case, catalog, changed, arguments.seed)}
            else:
                outcomes = asyncio.run(play_live(contenders, case, catalog, arguments.quiet))
            for name, outcome in outcomes.items():
                missed = misses(outcome, best, halved.pods) if name == Moksu.name else []
                report.add([case.name, name, *cells(outcome, best, halved.pods)], missed)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
