"""Asks a person's consent, and wires a run or a rollback to the cluster and AWS."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

from moksu.advice.snapshots import SnapshotBuilder
from moksu.api.errors import InputError
from moksu.api.settings import Settings
from moksu.api.settings.fields import seconds
from moksu.api.text import printable
from moksu.catalog.file import load_catalog
from moksu.kube.clock import SystemClock
from moksu.migration.session import Paused, Session, Surroundings, conduct
from moksu.migration.state import State
from moksu.providers.aws.catalog.bundled import bundled_catalog

Work = Callable[[Session], Awaitable[None]]


def executor(
    settings: Settings,
    catalog_file: Path | None,
    kubeconfig: Path | None,
    batch_size: int,
    timeout: str,
    context: str | None = None,
) -> Callable[[State, Work, str], bool]:
    """Checks the flags now, before anything is shown or asked. The result says whether the work finished."""
    if batch_size < 1:
        raise InputError("--batch-size must be at least 1")
    try:
        patience = seconds(timeout)
    except InputError as error:
        raise InputError(f"--timeout: {error}") from None
    given = load_catalog(catalog_file) if catalog_file else None

    async def carry_out(state: State, work: Work) -> None:
        # Half a second of imports that a plan from files does not need.
        from moksu.kube.http import connect
        from moksu.providers.aws.gateway import Gateway
        from moksu.providers.aws.groups.scaling import AwsScaler

        builder = SnapshotBuilder(given or bundled_catalog(state.region), settings)
        transport = await connect(kubeconfig, context)
        surroundings = Surroundings(
            transport=transport,
            clock=SystemClock(),
            builder=builder,
            scaler=lambda fence: AwsScaler(Gateway(state.region, fence), state.cluster_name),
            say=say,
            batch_size=batch_size,
            timeout=patience,
        )
        try:
            await conduct(surroundings, state, work)
        finally:
            await transport.close()

    def execute(state: State, work: Work, verb: str) -> bool:
        again = f"`moksu migrate {verb}` resumes" + (
            ", and `moksu migrate rollback` goes back." if verb == "run" else "."
        )
        try:
            asyncio.run(carry_out(state, work))
        except Paused as pause:
            say(f"Paused: {pause}")
        except KeyboardInterrupt:
            say(f"Interrupted. {again}")
            raise
        else:
            return True
        say(again)
        return False

    return execute


def agreed() -> bool:
    sys.stdout.flush()
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() in ("y", "yes"):
        return True
    say("Nothing was changed. --yes goes ahead without asking.")
    return False


def say(message: str) -> None:
    sys.stdout.flush()
    print(printable(message), file=sys.stderr, flush=True)
