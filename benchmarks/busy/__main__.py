"""The bill, evictions and waiting of a cluster in daily use, live or on virtual time.

A CASE is a folder with cluster.json and timeline.json, or a generated shape with a seed, such as `small:3`.
Live, moksu and --peer run at the same time, each on its own control plane. The ideal is the mean cost of
fresh plans for each step's pods, with no spreading.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks import cases, flags
from benchmarks.busy import tally, timelines
from benchmarks.busy.playing import Outcome, play
from benchmarks.busy.timelines import BOOT_SECONDS, SHAPES, BusyCase
from benchmarks.busy.virtual import on_virtual_time
from benchmarks.ideal import ideal_costs
from benchmarks.report import Report

_MOKSU = "moksu"
_MAX_RATIO_BY_MINUTES = {20: 1.18, 60: 1.10, 240: 1.07}
_MAX_EVICTIONS_A_POD_A_DAY = {240: 4}
_MAX_ON_ONE_NODE = 0.01


@dataclass(frozen=True)
class Figures:
    ratio: float
    evictions: float
    evictions_a_pod_a_day: float
    waiting_seconds: float
    launches: float
    young_removals: float
    nodes: float
    cordoned: float
    on_one_node: float
    ideal: float

    def cells(self) -> list[str]:
        formats = (".3f", ",.0f", ".1f", ",.0f", ".0f", ".0f", ".1f", ".1f", ".1%", ".2f")
        return list(map(format, astuple(self), formats))


def figures_of(outcome: Outcome, ideals: Sequence[float]) -> Figures:
    return Figures(
        ratio=outcome.mean(tally.BILL) / fmean(ideals),
        evictions=outcome.total(tally.EVICTIONS),
        evictions_a_pod_a_day=outcome.total(tally.EVICTIONS) / outcome.total(tally.PODS) * 24 * 3600,
        waiting_seconds=outcome.total(tally.WAITING),
        launches=outcome.total(tally.LAUNCHES),
        young_removals=outcome.total(tally.YOUNG_REMOVALS),
        nodes=outcome.mean(tally.NODES),
        cordoned=outcome.mean(tally.CORDONED),
        on_one_node=outcome.mean(tally.ON_ONE_NODE),
        ideal=fmean(ideals),
    )


def misses(ours: Figures, peer: Figures | None, minutes: float) -> list[str]:
    most_ratio, most_evictions = _MAX_RATIO_BY_MINUTES.get(minutes), _MAX_EVICTIONS_A_POD_A_DAY.get(minutes)
    checks = {
        f"a bill over {most_ratio} × the ideal": most_ratio and ours.ratio > most_ratio,
        f"over {most_evictions} evictions a pod a day": most_evictions
        and ours.evictions_a_pod_a_day > most_evictions,
        f"over {_MAX_ON_ONE_NODE:.0%} of workloads on one node": ours.on_one_node > _MAX_ON_ONE_NODE,
        "a higher bill than the peer's": peer and ours.ratio > peer.ratio,
        "over half of the peer's evictions": peer and ours.evictions > peer.evictions / 2,
        "more waiting than the peer's": peer and ours.waiting_seconds > peer.waiting_seconds,
    }
    return [message for message, failed in checks.items() if failed]


def print_trace(title: str, outcome: Outcome, ideals: Sequence[float]) -> None:
    print(f"\n{title}\n")
    report = Report("Minute", "Pods", "Nodes", "Bill", "Ideal", "Evictions", "Waiting, s", "Launches")
    for index, (step, ideal) in enumerate(zip(outcome.steps, ideals, strict=True)):
        pods, nodes, bill = (
            step[name] / outcome.step_seconds for name in (tally.PODS, tally.NODES, tally.BILL)
        )
        totals = (f"{step[name]:.0f}" for name in (tally.EVICTIONS, tally.WAITING, tally.LAUNCHES))
        minute = index * outcome.step_seconds / 60
        report.add([f"{minute:.1f}", f"{pods:.0f}", f"{nodes:.1f}", f"{bill:.2f}", f"{ideal:.2f}", *totals])


def _outcomes(case: BusyCase, arguments: argparse.Namespace) -> dict[str, Outcome]:
    """By autoscaler."""
    changed = dict(arguments.set)

    def log_of(name: str) -> Path | None:
        return arguments.logs and arguments.logs / f"{case.name}-{name}.log"

    if arguments.virtual:
        story, settings = partial(play, case, arguments.minutes), flags.settings(changed)
        options = {"seed": arguments.seed, "log": log_of(_MOKSU)}
        return {_MOKSU: on_virtual_time(story, case.cluster, case.catalog, settings, **options)}

    # Virtual runs do without the second that these imports take.
    from benchmarks.busy.live import play_live
    from benchmarks.contenders import Moksu, Peer

    moksu = Moksu(*flags.command_line(changed), boot_seconds=BOOT_SECONDS, own_kubelet=False)
    contenders = [] if arguments.peer_only else [moksu]
    contenders += [Peer(arguments.peer, BOOT_SECONDS)] if arguments.peer else []
    # A process each, so that neither's start or watch delays the other's tally.
    with ProcessPoolExecutor(len(contenders), multiprocessing.get_context("spawn")) as pool:
        runs = {
            contender.name: pool.submit(play_live, contender, case, arguments.minutes, log_of(contender.name))
            for contender in contenders
        }
        return {name: run.result() for name, run in runs.items()}


def _cases(arguments: argparse.Namespace, bundled: Path) -> Iterator[BusyCase]:
    for name in arguments.names:
        shape, _, seed = name.partition(":")
        if shape in SHAPES and (seed or "0").isdigit():
            yield timelines.generate(shape, int(seed or 0), bundled)
        elif Path(name, "timeline.json").is_file():
            yield timelines.read(Path(name), (arguments.catalog or bundled).resolve())
        else:
            raise SystemExit(f"{name} is no folder with a timeline.json, and none of {', '.join(SHAPES)}")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks.busy", description=__doc__)
    parser.add_argument("names", nargs="*", default=["default"], metavar="CASE", help=", ".join(SHAPES))
    parser.add_argument("--catalog", type=Path, metavar="FILE", help="for the cases in folders")
    parser.add_argument("--minutes", type=float, default=20, help="how long the timeline takes")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--virtual", action="store_true", help="moksu alone, on virtual time")
    where.add_argument("--peer", type=Path, metavar="PATH", help="a Karpenter binary with the KWOK provider")
    parser.add_argument("--peer-only", action="store_true", help="leave moksu out")
    parser.add_argument("--seed", type=int, default=0, help="for the in-memory cluster's own chances")
    parser.add_argument("--trace", action="store_true", help="also print each step")
    parser.add_argument("--logs", type=Path, metavar="DIR", help="keep the autoscalers' logs here")
    flags.add_argument(parser)
    arguments = parser.parse_args()
    if arguments.peer_only and not arguments.peer:
        parser.error("--peer-only needs --peer")
    if arguments.logs:
        arguments.logs.mkdir(parents=True, exist_ok=True)
    return arguments


def main() -> int:
    arguments = _arguments()
    results: dict[str, list[Figures]] = {}
    traces = []
    with tempfile.TemporaryDirectory(prefix="moksu-bench-") as folder:
        chosen = list(_cases(arguments, cases.save_bundled_catalog(Path(folder))))
        report = Report(
            *("Case", "Autoscaler", "Bill ÷ ideal", "Evictions", "A pod a day", "Waiting, s", "Launches"),
            *("Removed under 15 min", "Nodes", "Cordoned", "One node", "Ideal, $/h"),
        )
        for case in chosen:
            ideals = ideal_costs(list(case.demands()), case.catalog)
            for name, outcome in _outcomes(case, arguments).items():
                results.setdefault(name, []).append(figures_of(outcome, ideals))
                report.add([case.name, name, *results[name][-1].cells()])
                traces.append((f"{case.name}, {name}", outcome, ideals))
    means = {
        name: Figures(*map(fmean, zip(*map(astuple, rows), strict=True))) for name, rows in results.items()
    }
    if len(chosen) > 1:
        for name, mean in means.items():
            report.add(["Mean", name, *mean.cells()])
    if ours := means.pop(_MOKSU, None):
        report.miss(_MOKSU, misses(ours, next(iter(means.values()), None), arguments.minutes))
    for trace in traces if arguments.trace else ():
        print_trace(*trace)
    if arguments.virtual:
        print(f"\n{time.process_time():.0f} s of CPU")
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
