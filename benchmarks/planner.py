"""The cost, time and memory of one plan, measured by running `moksu plan` on each case.

Exits 1 if a plan leaves pods out, fails the checker or misses one of its case's recorded limits. A case's
`maxCost` is for a second plan, by price alone: without spreading, and without preferring newer types.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import cases, flags
from benchmarks.cases import Case
from benchmarks.report import Report, ratio
from moksu.api import labels

_MAX_MEGABYTES = 400
_MAX_RATIO_WHEN_SPREAD = 1.04
_MAX_ON_ONE_NODE = 0.02
_MAX_IN_ONE_ZONE = 0.05
# In a small cluster, a second node for a workload costs more than spreading may.
_LEAST_PODS_TO_SPREAD = 500
_MAX_SLOWDOWN_AT_TEN_TIMES = 3
# Smaller cases take too little time to compare, and larger ones too long to multiply.
_SCALED_PODS = range(500, 2001)
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass(frozen=True)
class Result:
    plan: dict[str, Any]
    megabytes: float

    @property
    def seconds(self) -> float:
        return float(self.plan["solveSeconds"])


def plan_once(path: Path, catalog: Path, *settings: str) -> Result:
    command = [
        sys.executable,
        "-m",
        "moksu",
        "plan",
        "-f",
        str(path),
        "--catalog",
        str(catalog),
        "-o",
        "json",
    ]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen([*command, *settings], stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if not (text := output.read()):
            raise SystemExit(f"moksu plan failed on {path.stem}:\n{errors.read().decode()}")
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Result(json.loads(text), usage.ru_maxrss * bytes_per_unit / 1e6)


def fastest(path: Path, catalog: Path, runs: int) -> Result:
    return min((plan_once(path, catalog) for _ in range(runs)), key=lambda result: result.seconds)


def concentration(case: Case, result: Result) -> tuple[float, float]:
    """The shares of replicated workloads that are on one node, and in one zone. Those that ask for it are left out."""
    zones = defaultdict(list)
    for node in result.plan["nodes"]:
        for workload in node["pods"]:
            zones[workload].append(node["zone"])
    on_one_node, in_one_zone = [], []
    for deployment in case.of_kind("Deployment"):
        metadata, spec = deployment["metadata"], deployment["spec"]["template"]["spec"]
        its_zones = zones[f"{metadata.get('namespace', 'default')}/{metadata['name']}"]
        together = spec.get("affinity", {}).get("podAffinity", {}).get(_REQUIRED, ())
        pinned = {*spec.get("nodeSelector", {}), *(term["topologyKey"] for term in together)}
        if deployment["spec"]["replicas"] > 1 and labels.HOSTNAME not in pinned:
            on_one_node.append(len(its_zones) == 1)
            in_one_zone += [] if labels.ZONE in pinned else [len(set(its_zones)) == 1]
    return fmean(on_one_node or [0]), fmean(in_one_zone or [0])


def misses(case: Case, result: Result, by_price: Result) -> list[str]:
    plan, best = result.plan, case.targets.get("bestKnown")
    on_one_node, in_one_zone = concentration(case, result) if case.pods >= _LEAST_PODS_TO_SPREAD else (0, 0)
    limits = [
        ("cost", plan["hourlyCost"], best and best * _MAX_RATIO_WHEN_SPREAD),
        ("cost by price alone", by_price.plan["hourlyCost"], case.targets.get("maxCost")),
        ("share on one node", on_one_node, _MAX_ON_ONE_NODE),
        ("share in one zone", in_one_zone, _MAX_IN_ONE_ZONE),
        ("seconds", result.seconds, case.targets.get("maxSeconds")),
        ("megabytes", result.megabytes, _MAX_MEGABYTES),
        ("pods left out", case.pods - sum(sum(node["pods"].values()) for node in plan["nodes"]), 0),
    ]
    return [
        f"{name} {value:.4g} over {most:.4g}"
        for name, value, most in limits
        if most is not None and value > most
    ]


def check(checker: Path, path: Path, catalog: Path, result: Result) -> list[str]:
    saved = path.with_suffix(".plan")
    saved.write_text(json.dumps(result.plan))
    verdict = subprocess.run([checker, path, saved, catalog], capture_output=True, text=True)
    return [f"checker: {verdict.stdout}{verdict.stderr}".strip()] if verdict.returncode else []


def row(case: Case, result: Result, by_price: Result) -> list[str]:
    cost, recorded = result.plan["hourlyCost"], case.targets
    return [
        case.name,
        f"{case.pods:,}",
        f"{len(result.plan['nodes']):,}",
        f"{cost:,.2f}",
        ratio(cost, result.plan.get("lowerBound")),
        ratio(cost, recorded.get("bestKnown")),
        ratio(cost, recorded.get("karpenterCost")),
        *(f"{share:.1%}" for share in concentration(case, result)),
        f"{by_price.plan['hourlyCost']:,.2f}",
        f"{result.seconds:.3f}",
        ratio(recorded.get("karpenterSeconds"), result.seconds, digits=1),
        f"{result.megabytes:.0f}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    cases.add_arguments(parser)
    parser.add_argument("--runs", type=int, default=2, help="report the fastest of this many runs")
    parser.add_argument(
        "--checker", type=Path, help="a program to run as CHECKER CASE PLAN CATALOG on each plan"
    )
    arguments = parser.parse_args()
    report = Report(
        *("Case", "Pods", "Nodes", "$/h", "÷ bound", "÷ best known", "÷ Karpenter's"),
        *("One node", "One zone", "$/h by price alone"),
        *("Seconds", "Times faster", "Peak MB", "Seconds at 10 × pods"),
    )
    with cases.selected(arguments) as (chosen, catalog), tempfile.TemporaryDirectory() as folder:
        for case in chosen:
            path = case.save(Path(folder))
            result = fastest(path, catalog, arguments.runs)
            by_price = plan_once(path, catalog, *flags.command_line(flags.PRICE_ALONE))
            missed = misses(case, result, by_price)
            if arguments.checker:
                missed += check(arguments.checker.resolve(), path, catalog, result)
            scaling = ""
            if case.pods in _SCALED_PODS:
                larger = fastest(case.scaled(10).save(Path(folder)), catalog, arguments.runs)
                slowdown = larger.seconds / result.seconds
                scaling = f"{larger.seconds:.3f} ({slowdown:.1f} ×)"
                missed += ["too slow at ten times the pods"] * (slowdown >= _MAX_SLOWDOWN_AT_TEN_TIMES)
            report.add([*row(case, result, by_price), scaling], missed)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
