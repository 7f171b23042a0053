"""A burst of pods that arrives over a minute, on virtual time: what is evicted, and what it costs in the end.

Exits 1 if a pod is evicted before all have run, or the cost at rest is too far above the best known.
"""

import argparse
import asyncio
import sys
from dataclasses import dataclass
from functools import partial
from itertools import product

from benchmarks import cases, flags
from benchmarks.busy.playing import Apply, until_ready
from benchmarks.busy.tally import BILL, EVICTIONS, LAUNCHES, Tally
from benchmarks.busy.virtual import on_virtual_time
from benchmarks.cases import Case
from benchmarks.ideal import ideal_costs
from benchmarks.report import Report, ratio

_DEFAULT_CASES = {"jobs-2k-wide", "batch-2k-wide"}
_ARRIVAL_SECONDS = 60
# With quick boots, the first nodes may be consolidated while pods still arrive.
_BOOT_SECONDS = (0, 30)
_QUIET_SECONDS = 1800
_LONGEST_SECONDS = 4 * 3600
_MAX_RATIO = 1.07


@dataclass(frozen=True)
class Moment:
    seconds: float
    hourly_cost: float
    evictions: float
    launches: float


async def play(case: Case, apply: Apply, tally: Tally) -> tuple[Moment, Moment]:
    """The moment when all pods ran, and that of the last change."""
    now = asyncio.get_running_loop().time

    def reading(seconds: float) -> Moment:
        totals = tally.totals()
        return Moment(seconds, tally.levels[BILL], totals[EVICTIONS], totals[LAUNCHES])

    await apply(case.of_kind("DaemonSet"))
    for deployment in case.of_kind("Deployment"):
        await apply([deployment])
        await asyncio.sleep(_ARRIVAL_SECONDS * deployment["spec"]["replicas"] / case.pods)
    await until_ready(tally, case.pods)
    all_ran = reading(now())
    while now() < min(tally.last_change + _QUIET_SECONDS, _LONGEST_SECONDS):
        await asyncio.sleep(60)
    return all_ran, reading(tally.last_change)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    cases.add_arguments(parser)
    flags.add_argument(parser)
    arguments = parser.parse_args()
    settings = flags.settings(dict(arguments.set))
    report = Report(
        *("Case", "All ran after (s)", "Evicted until then", "÷ best known then", "Last change after (s)"),
        *("Evicted in all", "Launches", "$/h at rest", "÷ best known"),
    )
    with cases.selected(arguments, lambda case: case.name in _DEFAULT_CASES) as (chosen, catalog):
        for case, boot in product(chosen, _BOOT_SECONDS):
            best = case.targets.get("bestKnown") or ideal_costs([case], catalog)[0]
            ran, rest = on_virtual_time(
                partial(play, case), case, catalog, settings, seed=arguments.seed, boot_seconds=boot
            )
            checks = {
                "pods were evicted before all had run": ran.evictions,
                f"costs over {_MAX_RATIO} × the best known": rest.hourly_cost > _MAX_RATIO * best,
            }
            cells = [
                f"{case.name}, {boot} s boots",
                f"{ran.seconds:.0f}",
                str(ran.evictions),
                ratio(ran.hourly_cost, best),
            ]
            cells += [f"{rest.seconds:.0f}", str(rest.evictions), str(rest.launches)]
            cells += [f"{rest.hourly_cost:.2f}", ratio(rest.hourly_cost, best)]
            report.add(cells, [message for message, failed in checks.items() if failed])
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
