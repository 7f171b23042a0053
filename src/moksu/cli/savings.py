"""`moksu savings`."""

import gc
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from moksu.advice.snapshots import SnapshotBuilder
from moksu.api.errors import InputError, MoksuError
from moksu.api.settings import Settings
from moksu.api.text import printable
from moksu.cli.inputs import Inputs, read_inputs
from moksu.cli.options import (
    ESTIMATE_NOTE,
    CatalogFile,
    Files,
    Kubeconfig,
    Output,
    Region,
    plain_console,
    print_json,
    warn,
    write_page,
)
from moksu.cli.settings import PLANNING_GROUPS, with_settings
from moksu.migration.proposal import GroupSurvey
from moksu.savings.estimate import ClusterReading, estimate
from moksu.savings.page import render_savings
from moksu.savings.report import ClusterSavings
from moksu.savings.usage import POD_METRICS
from moksu.savings.wording import METHOD, Figures, doubts, headline, price_of_it, summary, tables
from moksu.simulation.restoring import moment_of

Contexts = Annotated[
    list[str] | None,
    Parameter(
        name="--context",
        help="A context of the kubeconfig. Can be repeated. By default, the current one.",
        negative=(),
        json_list=False,
    ),
]

_SECONDS_BETWEEN_LINES = 5
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


@with_settings(*PLANNING_GROUPS)
def command(
    *,
    files: Files = None,
    contexts: Contexts = None,
    catalog: CatalogFile = None,
    region: Region = None,
    output: Output = "table",
    html: Annotated[Path | None, Parameter(help="Also write the report to this file, as one page.")] = None,
    kubeconfig: Kubeconfig = None,
    settings: Settings,
) -> int:
    """Show what moksu would save on a cluster, and at what risk, from a dump or, without -f, from clusters.

    Nothing is changed. A cluster that cannot be read does not stop the others, and makes the exit status 2.
    """
    if html:
        write_page(html, "", mode="a")  # a bad path is better found before the work than after it
    clusters: list[ClusterSavings] = []
    failures: dict[str, str] = {}
    names: Sequence[str | None] = list(dict.fromkeys(contexts)) if contexts else [None]
    for context in names:
        try:
            inputs = read_inputs(
                files,
                settings,
                catalog=catalog,
                region=region,
                kubeconfig=kubeconfig,
                context=context,
                more_kinds=(POD_METRICS,),
            )
            reading = _reading(inputs, files)
            with _progress(reading.name) as progress, _fewer_collections():
                clusters.append(estimate(reading, warn, progress))
        except MoksuError as error:
            if files or len(names) == 1:
                raise
            failures[context or ""] = str(error)
            print(f"moksu: {context}: {error}", file=sys.stderr)
    if not clusters:
        raise InputError("none of the clusters could be read")
    # The page comes first, since whoever reads standard output may close it early.
    if html:
        write_page(html, render_savings(clusters, time.strftime("%Y-%m-%d")))
        print(f"wrote {html}", file=sys.stderr)
    if output == "json":
        errors = [{"name": name, "error": error} for name, error in failures.items()]
        print_json({"clusters": clusters, "errors": errors})
    else:
        _print(plain_console(), clusters)
    return 2 if failures else 0


def _reading(inputs: Inputs, files: Sequence[str] | None) -> ClusterReading:
    """A dump is played from the moment at which it was taken, or its pods would seem to have waited ever since."""
    snapshot = inputs.snapshot
    now = inputs.now if inputs.from_cluster else moment_of(snapshot) or inputs.now
    dump = "standard input" if not files or files[0] == "-" else Path(files[0]).absolute().stem
    return ClusterReading(
        name=inputs.cluster or dump,
        snapshot=snapshot,
        survey=GroupSurvey(objects=inputs.objects, manifests=inputs.manifests, account=None, now=now),
        builder=SnapshotBuilder(inputs.catalog, inputs.settings, documents=inputs.bodies),
        pod_metrics=[
            document.body for document in inputs.manifests.documents if document.kind == POD_METRICS.kind
        ],
    )


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """A whole cluster stays in memory, and the play leaves few cycles behind."""
    usual = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def _progress(name: str) -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal, and a line every few seconds anywhere else."""
    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("") as status:
            yield lambda doing: status.update(Text(printable(f"{name}: {doing}")))
        return
    due = 0.0

    def show(doing: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            print(printable(f"{name}: {doing}"), file=sys.stderr)

    yield show


def _print(console: Console, clusters: Sequence[ClusterSavings]) -> None:
    for cluster in clusters:
        console.print(printable(f"{cluster.name}: {headline(cluster)}"), style="bold")
        console.print(price_of_it(cluster))
        for doubt in doubts(cluster):
            console.print(doubt, style="yellow")
        for figures in tables(cluster):
            _print_figures(console, figures)
        console.print()
        for assumption in cluster.assumptions:
            console.print(printable(assumption))
        if cluster.assumptions:
            console.print()
    if len(clusters) > 1:
        _print_figures(console, summary(clusters))
        console.print()
    console.print(METHOD, style="dim")
    if any(cluster.prices_estimated for cluster in clusters):
        console.print(ESTIMATE_NOTE, style="dim")


def _print_figures(console: Console, figures: Figures) -> None:
    columns = (
        Column(title.upper(), justify="right" if index in figures.numeric else "left", overflow="fold")
        for index, title in enumerate(figures.columns)
    )
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in figures.rows:
        table.add_row(*map(printable, row))
    console.print(f"\n{figures.title}", style="bold")
    if figures.rows:
        console.print(table)
    for note in figures.notes:
        console.print(printable(note))
