"""The results of a scenario, as JSON and as the rows that the table and the page share."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from moksu.api.duration import format_duration
from moksu.api.model import Model
from moksu.catalog.types import HOURS_A_MONTH
from moksu.simulation.scenario.format import DAY
from moksu.simulation.scenario.loading import Scenario
from moksu.simulation.scenario.meter import Result

_MOST_SERVICES = 8


class Report(Model, omit_defaults=False):
    scenario: str
    description: str
    duration_seconds: float
    seed: int
    region: str
    estimated_prices: bool
    variants: list[Result]

    @property
    def caption(self) -> str:
        prices = "estimated prices" if self.estimated_prices else "the catalog's prices"
        return (
            f"{format_span(self.duration_seconds)} simulated in {self.region} at {prices}, seed {self.seed}"
        )


def report_of(scenario: Scenario, results: Sequence[Result]) -> Report:
    return Report(
        scenario=scenario.name,
        description=scenario.description,
        duration_seconds=scenario.seconds,
        seed=scenario.seed,
        region=scenario.catalog.region,
        estimated_prices=scenario.catalog.estimated,
        variants=list(results),
    )


def format_span(seconds: float) -> str:
    days, rest = divmod(seconds, DAY)
    if days < 2:
        return format_duration(seconds)
    return f"{days:.0f}d{format_duration(rest) if rest else ''}"


def rows(report: Report) -> list[tuple[str, list[str]]]:
    """Each measure, with its value for each variant."""
    first, hours = report.variants[0], report.duration_seconds / 3600
    measures: dict[str, Callable[[Result], str]] = {
        "Cost": lambda each: f"${each.cost:,.2f}",
        "  against the first": lambda each: (
            f"{each.cost / first.cost - 1:+.1%}" if each is not first and first.cost else ""
        ),
        "  a month at this rate": lambda each: f"${each.cost / hours * HOURS_A_MONTH:,.0f}",
        "CPU requested": lambda each: f"{each.cpu_utilisation:.1%}",
        "Memory requested": lambda each: f"{each.memory_utilisation:.1%}",
        "Pods created": lambda each: f"{each.wait_seconds.pods:,}",
        "  wait for a node, median": lambda each: _wait(each.wait_seconds.median),
        "  99th percentile": lambda each: _wait(each.wait_seconds.p99),
        "  longest": lambda each: _wait(each.wait_seconds.max),
        "  still waiting at the end": lambda each: f"{each.pending_at_end:,}",
        "Pods evicted": lambda each: f"{each.evictions:,}",
        "Pods lost with their node": lambda each: f"{each.pods_lost:,}",
        "Nodes, mean": lambda each: f"{each.mean_nodes:,.1f}",
        "  peak": lambda each: f"{each.peak_nodes:,}",
        "  on spot": lambda each: f"{each.spot_share:.0%}",
        "Nodes launched": lambda each: f"{each.nodes_launched:,}",
        "Nodes removed": lambda each: f"{each.nodes_removed:,}",
    }
    table = [(name, [show(each) for each in report.variants]) for name, show in measures.items()]
    for reason in sorted({reason for each in report.variants for reason in each.removals_by_reason}):
        table.append(
            (
                f"  {reason.lower()}",
                [f"{each.removals_by_reason.get(reason, 0):,}" for each in report.variants],
            )
        )
    return [row for row in (*table, *_availability_rows(report.variants)) if any(row[1])]


def _availability_rows(results: Sequence[Result]) -> Iterator[tuple[str, list[str]]]:
    yield "Minutes with no ready replica", [f"{sum(result.minutes_down.values()):,.1f}" for result in results]
    worst = Counter[str]()
    for result in results:
        worst |= Counter(result.minutes_down)
    for workload, _ in worst.most_common(_MOST_SERVICES):
        yield f"  {workload}", [f"{result.minutes_down.get(workload, 0):,.1f}" for result in results]


def _wait(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 60 else format_duration(seconds)
