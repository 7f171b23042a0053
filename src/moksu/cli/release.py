"""`moksu release`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from moksu.cli.options import Context
from moksu.controllers.disruption.release import release_all
from moksu.kube.client import Client
from moksu.kube.http import connect


def command(
    *,
    dry_run: Annotated[
        bool, Parameter(help="List what would be cleared, and change nothing.", negative=())
    ] = False,
    kubeconfig: Annotated[Path | None, Parameter(help="The cluster. By default, kubectl's.")] = None,
    context: Context = None,
) -> int:
    """Clear moksu's holds and surges, and the taints of moves that it has not finished.

    Run it once the controller has stopped: before Karpenter takes over, or if moksu is down. Nodes
    that are already being deleted stay so. The exit status is 1 if something could not be cleared.
    """
    return asyncio.run(_release(kubeconfig, context, dry_run))


async def _release(kubeconfig: Path | None, context: str | None, dry_run: bool) -> int:
    transport = await connect(kubeconfig, context)
    found = failed = 0
    try:
        async for each in release_all(Client(transport), dry_run=dry_run):
            found += 1
            if each.error:
                failed += 1
                print(f"{each.object}: could not {each.action}: {each.error}", file=sys.stderr)
            else:
                print(f"{each.object}: {'would ' if dry_run else ''}{each.action}")
    finally:
        await transport.close()
    if not found:
        print("Nothing to release.")
    return 1 if failed else 0
