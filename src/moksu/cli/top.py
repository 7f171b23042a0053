"""`moksu top`."""

import logging
import sys
from typing import Annotated

from cyclopts import Parameter

from moksu.api.settings import Settings
from moksu.cli.boards import WatchedKubeconfig, show_board
from moksu.cli.options import CatalogFile, Context, Region, plain_console
from moksu.cli.settings import PLANNING_GROUPS, with_settings
from moksu.ui.board import Board
from moksu.ui.terminal.choices import Choices, Sort
from moksu.ui.terminal.session import print_once, run_live


@with_settings(*PLANNING_GROUPS)
def command(
    *,
    sort: Sort = "cost",
    reverse: Annotated[bool, Parameter(negative=())] = False,
    filter: str = "",
    once: Annotated[bool, Parameter(negative=())] = False,
    catalog: CatalogFile = None,
    region: Region = None,
    kubeconfig: WatchedKubeconfig = None,
    context: Context = None,
    settings: Settings,
) -> None:
    """Show nodes and cost, live in the terminal. When piped, print them once as plain text.

    Parameters
    ----------
    sort
        The order of the nodes: figures from the largest, names from A, ages from the youngest.
    reverse
        Reverse the order.
    filter
        Show the nodes that match all these words: by name, pool, zone, type, state, label, workload or pod.
    once
        Print once and exit, also in a terminal.
    """
    choices, console = Choices(sort=sort, reverse=reverse, filter=filter), plain_console()
    live = sys.stdout.isatty() and sys.stdin.isatty() and not (once or console.is_dumb_terminal)
    # Whatever goes wrong is on the screen already, and a log line would tear it.
    logging.disable(logging.CRITICAL if live else logging.WARNING)

    async def view(board: Board) -> None:
        with board.audience.watching():
            await (run_live if live else print_once)(board, choices, console)

    show_board(view, settings, catalog=catalog, region=region, kubeconfig=kubeconfig, context=context)
