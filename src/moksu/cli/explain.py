"""`moksu explain`."""

from typing import Annotated, Literal

from cyclopts import Parameter
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table

from moksu.advice.explain import Explainer, Explanation
from moksu.advice.explain.explanation import Section
from moksu.advice.explain.pods import UNSCHEDULABLE
from moksu.advice.explain.targets import parse_query
from moksu.api.capacity import NodeOverlay
from moksu.api.settings import Settings
from moksu.api.text import printable
from moksu.cli.inputs import read_inputs
from moksu.cli.options import (
    ESTIMATE_NOTE,
    CatalogFile,
    Context,
    Files,
    Kubeconfig,
    Region,
    plain_console,
    print_json,
    showing_prices,
)
from moksu.cli.settings import PLANNING_GROUPS, with_settings

_STYLES = {"ok": "green", "info": "cyan", "warning": "yellow", "error": "red"}
_INDENT = 2


@with_settings(*PLANNING_GROUPS)
def command(
    target: Annotated[
        str,
        Parameter(
            name="OBJECT",
            help="`pod/NAME`, `node/NAME`, `nodeclaim/NAME`, `nodepool/NAME`, `capacitybuffer/NAME`, or a "
            "workload such as `deployment/NAME`. A namespace may go before the name: `pod/shop/web-0`.",
        ),
    ],
    name: Annotated[
        str, Parameter(name="NAME", show_default=False, help="The name, if OBJECT is only the kind.")
    ] = "",
    /,
    *,
    namespace: Annotated[
        str,
        Parameter(
            name=("--namespace", "-n"),
            show_default=False,
            help="By default, whichever has an object of that name.",
        ),
    ] = "",
    files: Files = None,
    catalog: CatalogFile = None,
    region: Region = None,
    output: Annotated[
        Literal["text", "table", "json"], Parameter(name=("--output", "-o"), help="The form of the result.")
    ] = "text",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    settings: Settings,
) -> int:
    """Say why a pod is pending, why a node stays, or what a pool allows, from files or the cluster.

    Nothing is changed. The exit status is 1 for a pod or workload that cannot be placed.
    """
    text = f"{target}/{name}" if name else target
    parse_query(text, namespace)  # a slip is reported before a whole cluster is read
    inputs = read_inputs(
        files, settings, catalog=catalog, region=region, kubeconfig=kubeconfig, context=context
    )
    overlays = [each for each in inputs.objects if isinstance(each, NodeOverlay)]
    explainer = Explainer(
        inputs.snapshot, inputs.now, inputs.settings, catalog=inputs.catalog, overlays=overlays
    )
    explanation = explainer.explain(text, namespace)
    prices = {"pricesEstimated": inputs.catalog.estimated, "pricesRelative": inputs.snapshot.relative_prices}
    with showing_prices(inputs.snapshot.relative_prices, output):
        if output == "json":
            print_json(explanation.to_json() | prices)
        else:
            _print(plain_console(), explanation, estimated=inputs.catalog.estimated)
    return 1 if explanation.verdict.state == UNSCHEDULABLE else 0


def _print(console: Console, explanation: Explanation, *, estimated: bool) -> None:
    with console.capture() as captured:
        console.print(printable(explanation.object), style="bold")
        console.print(printable(explanation.verdict.headline), style=_STYLES[explanation.verdict.tone])
        for section in explanation.shown:
            console.print(f"\n{printable(section.title)}", style="bold")
            if section.rows:
                console.print(Padding.indent(_table(section), _INDENT))
            for note in section.notes:
                console.print(Padding.indent(printable(note), _INDENT))
    text = "\n".join(line.rstrip() for line in captured.get().splitlines())
    print(text)
    if estimated and "$" in text:
        console.print(f"\n{ESTIMATE_NOTE}", style="dim")


def _table(section: Section) -> Table:
    """Columns that are empty throughout are left out."""
    used = [index for index in range(len(section.rows[0])) if any(row[index] for row in section.rows)]
    titles = [section.columns[index].upper() if section.columns else "" for index in used]
    columns = (Column(title, overflow="fold") for title in titles)
    table = Table(*columns, box=None, pad_edge=False, show_header=bool(section.columns), header_style="dim")
    for row in section.rows:
        table.add_row(*(printable(row[index]) for index in used))
    return table
