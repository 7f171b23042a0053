"""`moksu teardown`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from moksu.api.class_kinds import NodeClassKind
from moksu.api.errors import InputError
from moksu.api.settings.fields import seconds
from moksu.cli.options import Context
from moksu.installation.teardown import find_remains, tear_down
from moksu.kube.client import Client
from moksu.kube.clock import SystemClock
from moksu.kube.http import connect
from moksu.providers.registry import load_provider


def command(
    *,
    yes: Annotated[bool, Parameter(negative=())] = False,
    provider: str = "aws",
    grace_period: str = "5m",
    timeout: str = "15m",
    lease: str = "kube-system/karpenter-leader-election",
    kubeconfig: Path | None = None,
    context: Context = None,
) -> int:
    """Remove every pool, node and node class, before an uninstall. The controller must be running.

    Parameters
    ----------
    yes
        Go ahead. Without it, only say what would be removed.
    provider
        Whose node classes and pools go. Those of other providers stay.
    grace_period
        How long disruption budgets and do-not-disrupt may hold a node up.
    timeout
        Exit with status 1 if anything is left after this long.
    lease
        The controller's Lease, as `NAMESPACE/NAME`. Nothing is removed while another autoscaler holds it.
    kubeconfig
        By default: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    """
    if lease.count("/") != 1 or "" in lease.split("/"):
        raise InputError(f"--lease: {lease!r} is not NAMESPACE/NAME")
    grace_seconds, timeout_seconds = (
        _duration("--grace-period", grace_period),
        _duration("--timeout", timeout),
    )
    kind = load_provider(provider).node_class
    return asyncio.run(_run(kubeconfig, context, yes, kind, lease, grace_seconds, timeout_seconds))


async def _run(
    kubeconfig: Path | None,
    context: str | None,
    yes: bool,
    kind: NodeClassKind,
    lease: str,
    grace_seconds: float,
    timeout: float,
) -> int:
    transport = await connect(kubeconfig, context)
    try:
        client = Client(transport)
        if not yes:
            print(f"With --yes, this removes from {transport.server} {await find_remains(client, kind)}.")
            return 0
        remains = await tear_down(
            client,
            SystemClock(),
            lease=lease,
            grace_seconds=grace_seconds,
            timeout=timeout,
            say=_say,
            kind=kind,
        )
    finally:
        await transport.close()
    if remains:
        _say(f"Still there: {remains}. Keep the controller and its role, run `moksu doctor`, and try again.")
        return 1
    print("No pool, node or node class is left.")
    return 0


def _duration(flag: str, text: str) -> float:
    try:
        return seconds(text)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
