"""`moksu simulate`: a scenario on virtual time."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from moksu.api.settings import Settings
from moksu.api.text import printable
from moksu.catalog.file import load_catalog
from moksu.cli.inputs import Inputs, read_inputs
from moksu.cli.options import ESTIMATE_NOTE, CatalogFile, Output, plain_console, print_json, warn, write_page
from moksu.simulation.scenario.loading import load_scenario
from moksu.simulation.scenario.page import render_page
from moksu.simulation.scenario.playing import play
from moksu.simulation.scenario.real_start import LiveCluster
from moksu.simulation.scenario.report import Report, report_of, rows

_LINES_OF_PROGRESS = 4


def command(
    scenario: Path,
    /,
    *,
    output: Output = "table",
    html: Path | None = None,
    catalog: CatalogFile = None,
    seed: int | None = None,
    from_cluster: Annotated[bool, Parameter(negative=())] = False,
    kubeconfig: Path | None = None,
    context: str | None = None,
) -> None:
    """Play a scenario on virtual time and report cost, waiting and churn.

    Parameters
    ----------
    scenario
        A file with a Scenario object, and usually the pools and workloads too.
    html
        Also write the report to this file, as one page with charts.
    seed
        In place of the scenario's. The same seed gives the same result.
    from_cluster
        Start from the nodes and pods of a running cluster, which is only read.
    kubeconfig
        That cluster, which implies --from-cluster. By default, kubectl's.
    context
        The kubeconfig's context, which implies --from-cluster.
    """
    if from_cluster or kubeconfig or context:
        inputs = read_inputs(None, Settings(), catalog=catalog, kubeconfig=kubeconfig, context=context)
        loaded = load_scenario(scenario, warn, inputs.catalog, _live_cluster(inputs))
    else:
        loaded = load_scenario(scenario, warn, load_catalog(catalog) if catalog else None)
    if seed is not None:
        loaded = replace(loaded, seed=seed)
    if html:
        write_page(html, "", mode="a")  # a bad path is better found before the run than after it
    results = []
    for run in loaded.runs:
        with _progress(run.name) as show:
            results.append(play(loaded, run, warn, show))
    report = report_of(loaded, results)
    # The page comes first, since whoever reads standard output may close it early.
    if html:
        write_page(html, render_page(report))
        print(f"wrote {html}", file=sys.stderr)
    if output == "json":
        print_json(report)
    else:
        _print_table(report)


def _live_cluster(inputs: Inputs) -> LiveCluster:
    return LiveCluster(
        documents=inputs.manifests.documents,
        undocumented=[obj for obj in inputs.objects if inputs.document_of(obj) is None],
        controller_settings=inputs.published.settings if inputs.published else {},
        now=inputs.now,
    )


@contextmanager
def _progress(name: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and a few lines anywhere else."""
    console = Console(stderr=True)
    if console.is_terminal:
        with Progress(console=console, transient=True) as bar:
            task = bar.add_task(Text(name).markup, total=1)
            yield lambda share: bar.update(task, completed=share)
        return
    printed = 0

    def show(share: float) -> None:
        nonlocal printed
        if int(share * _LINES_OF_PROGRESS) > printed:
            printed += 1
            print(f"{name}: {share:.0%}", file=sys.stderr)

    yield show


def _print_table(report: Report) -> None:
    console = plain_console()
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
    for variant in report.variants:
        table.add_column(Text(variant.name), justify="right", overflow="fold")
    for name, values in rows(report):
        table.add_row(printable(name), *values)
    console.print(Text.assemble((report.scenario, "bold"), ": ", report.caption))
    if report.description:
        console.print(Text(report.description))
    console.print(table)
    if report.estimated_prices:
        console.print(ESTIMATE_NOTE)
