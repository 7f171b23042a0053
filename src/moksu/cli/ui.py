"""`moksu ui`."""

import asyncio
from typing import Annotated

from cyclopts import Parameter, validators

from moksu.api.settings import Settings
from moksu.cli.boards import WatchedKubeconfig, show_board
from moksu.cli.options import CatalogFile, Context, Region, warn
from moksu.cli.settings import PLANNING_GROUPS, with_settings
from moksu.kube.location import is_loopback
from moksu.kube.logs import configure_logging
from moksu.ui.board import Board
from moksu.ui.guard import allowed_hosts
from moksu.ui.server import DEFAULT_PORT, serving

_EVERY_ADDRESS = ("", "0.0.0.0", "::")


@with_settings(*PLANNING_GROUPS)
def command(
    *,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = DEFAULT_PORT,
    address: str = "127.0.0.1",
    allowed_host: Annotated[list[str] | None, Parameter(negative=(), json_list=False)] = None,
    catalog: CatalogFile = None,
    region: Region = None,
    kubeconfig: WatchedKubeconfig = None,
    context: Context = None,
    settings: Settings,
) -> None:
    """Serve a live dashboard of nodes, pods and cost. It only reads the cluster.

    Parameters
    ----------
    port
        The port to listen on. With 0, any free one.
    address
        The address to listen on. The dashboard has no login, so whoever reaches it sees the cluster.
    allowed_host
        A host name to answer to, besides localhost and the address. Can be repeated.
    """
    host = "localhost" if address in _EVERY_ADDRESS else f"[{address}]" if ":" in address else address
    hosts = allowed_hosts(allowed_host or ()) | {host.lower()}
    configure_logging("info", "stderr")

    async def serve(board: Board) -> None:
        async with serving(board, address, port, hosts) as bound:
            if address in _EVERY_ADDRESS or not is_loopback(f"//{host}"):
                warn(f"the dashboard has no login: whoever can reach port {bound} sees the cluster")
            print(f"The dashboard is at http://{host}:{bound}/", flush=True)
            await asyncio.Event().wait()

    show_board(serve, settings, catalog=catalog, region=region, kubeconfig=kubeconfig, context=context)
