"""What a case costs on a real control plane, at the moment when its last pod is running.

Exits 1 if moksu leaves a pod waiting, evicts one, or ends too far above the case's best known cost.
Where no cost is recorded, the one that `moksu plan` finds for all the pods by price alone stands in.
"""

import argparse
import asyncio
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from random import Random

import psutil

from benchmarks import cases, flags
from benchmarks.arena import Arena, open_arena
from benchmarks.cases import Case
from benchmarks.contenders import Contender, Moksu, Peer
from benchmarks.planner import plan_once
from benchmarks.report import Report, ratio

_MAX_RATIO = 1.07
_MAX_RATIO_WHEN_KILLED = 1.25
_DEFAULT_CASES = {
    "services-600",
    "services-600-wide",
    "jobs-2k-wide",
    "web-500",
    "web-500-wide",
    "batch-2k-wide",
}
# A DaemonSet pod whose room other pods have taken never starts.
_DAEMON_PATIENCE_SECONDS = 15
_SOLVE_SECONDS = "karpenter_scheduler_scheduling_duration_seconds_sum"


@dataclass(frozen=True)
class Outcome:
    hourly_cost: float
    nodes: int
    seconds: float
    solve_seconds: float
    pods_waiting: int
    daemons_waiting: int
    pods_evicted: int
    megabytes: float
    kills: int


async def play(contender: Contender, case: Case, catalog: Path, kills: int, timeout: float) -> Outcome:
    async with open_arena(contender, case, catalog) as arena:
        started = time.monotonic()
        applying = asyncio.create_task(arena.apply(case))
        killed = await _kill_along_the_way(arena, case, kills, timeout)
        await applying
        await arena.until(lambda: arena.running() == case.pods, timeout)
        seconds = time.monotonic() - started
        if await arena.until(arena.all_running, _DAEMON_PATIENCE_SECONDS):
            seconds = time.monotonic() - started
        return Outcome(
            hourly_cost=arena.hourly_cost(),
            nodes=len(arena.cache.nodes),
            seconds=seconds,
            pods_waiting=case.pods - arena.running(),
            daemons_waiting=arena.daemons_missing(),
            pods_evicted=arena.pods_removed,
            solve_seconds=arena.controller.metric(_SOLVE_SECONDS, controller="provisioner"),
            megabytes=psutil.Process(arena.controller.program.pid).memory_info().rss / 1e6,
            kills=killed,
        )


async def _kill_along_the_way(arena: Arena, case: Case, kills: int, timeout: float) -> int:
    """Each `kill -9` follows a little progress, so that they fall while claims, nodes and bindings are made."""
    random = Random(0)
    progress = 0

    def note_progress(*_: object) -> None:
        nonlocal progress
        progress += 1

    for store in (arena.cache.claims, arena.cache.nodes):
        store.subscribe(note_progress)
    for done in range(kills):
        goal, running = progress + random.randint(1, 8), arena.running()
        deadline = time.monotonic() + timeout
        while progress < goal and arena.running() == running and time.monotonic() < deadline:
            if arena.running() == case.pods:
                return done
            await asyncio.sleep(0.005)
        await asyncio.to_thread(arena.controller.program.restart)
        # What the dead process set in motion is not the new one's progress.
        await asyncio.sleep(0.3)
    return kills


def best_known(case: Case, catalog: Path) -> float:
    if recorded := case.targets.get("bestKnown"):
        return float(recorded)
    with tempfile.TemporaryDirectory() as folder:
        result = plan_once(case.save(Path(folder)), catalog, *flags.command_line(flags.PRICE_ALONE))
    return float(result.plan["hourlyCost"])


def misses(outcome: Outcome, best: float) -> list[str]:
    most = _MAX_RATIO_WHEN_KILLED if outcome.kills else _MAX_RATIO
    checks = {
        f"costs over {most} × the best known": outcome.hourly_cost > most * best,
        "pods are still waiting": outcome.pods_waiting or outcome.daemons_waiting,
        "pods were evicted": outcome.pods_evicted and not outcome.kills,
    }
    return [message for message, failed in checks.items() if failed]


def row(case: Case, contender: Contender, outcome: Outcome, best: float) -> list[str]:
    return [
        case.name,
        contender.name + (f", killed {outcome.kills} times" if outcome.kills else ""),
        f"{outcome.nodes:,}",
        f"{outcome.hourly_cost:,.2f}",
        ratio(outcome.hourly_cost, best),
        f"{outcome.seconds:.1f}",
        "" if outcome.kills else f"{outcome.solve_seconds:.2f}",
        str(outcome.pods_evicted),
        f"{outcome.pods_waiting} + {outcome.daemons_waiting}",
        f"{outcome.megabytes:.0f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    cases.add_arguments(parser)
    parser.add_argument("--peer", type=Path, metavar="PATH", help="a Karpenter binary with the KWOK provider")
    parser.add_argument(
        "--kills", type=int, default=8, help="how often to kill moksu in an extra run of the first case"
    )
    parser.add_argument("--timeout", type=float, default=240, help="seconds to wait for the pods of one run")
    parser.add_argument(
        "--flag", action="append", default=[], help="for `moksu run`, as --flag=--bind-pods=false"
    )
    arguments = parser.parse_args()
    moksu = Moksu(*arguments.flag)
    contenders: list[Contender] = [moksu, Peer(arguments.peer)] if arguments.peer else [moksu]
    report = Report(
        *("Case", "Autoscaler", "Nodes", "$/h", "÷ best known", "Seconds to all running"),
        *("Seconds solving", "Evicted", "Waiting pods + daemons", "MB"),
    )
    with cases.selected(arguments, lambda case: case.name in _DEFAULT_CASES) as (chosen, catalog):
        runs = [(case, contender, 0) for case in chosen for contender in contenders]
        runs += [(case, moksu, arguments.kills) for case in chosen[:1] if arguments.kills]
        for case, contender, kills in runs:
            best = best_known(case, catalog)
            outcome = asyncio.run(play(contender, case, catalog, kills, arguments.timeout))
            report.add(
                row(case, contender, outcome, best), misses(outcome, best) if contender is moksu else []
            )
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
