"""From flags to a live picture of a cluster, for `moksu ui` and `moksu top`."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from moksu.api.settings import Settings
from moksu.catalog.file import load_catalog
from moksu.cli.options import warn
from moksu.controllers.published import read_published
from moksu.kube.client import Client
from moksu.kube.http import connect
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.ui.board import Board

WatchedKubeconfig = Annotated[Path | None, Parameter(help="The kubeconfig file. By default, kubectl's.")]

_SWITCH_SECONDS = 0.001


def show_board(
    view: Callable[[Board], Awaitable[None]],
    settings: Settings,
    *,
    catalog: Path | None,
    region: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Keeps a board current until `view` returns, or until Ctrl-C or SIGTERM."""
    prices = load_catalog(catalog) if catalog else bundled_catalog(region) if region else None

    async def run() -> None:
        transport = await connect(kubeconfig, context)
        # An EKS context is an ARN that ends in the cluster's name. In a pod there is no context.
        name = (transport.context or os.environ.get("CLUSTER_NAME", "")).rpartition(":cluster/")[2]
        published = await read_published(Client(transport), time.time(), warn)
        board = Board(transport, settings, prices, name, published)
        tasks = [asyncio.create_task(board.run()), asyncio.ensure_future(view(board))]
        for stop in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop, tasks[1].cancel)
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            with suppress(asyncio.CancelledError):
                done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await transport.close()

    # While a plan is being made, the event loop waits this long for its turn after each system call.
    sys.setswitchinterval(_SWITCH_SECONDS)
    asyncio.run(run())
