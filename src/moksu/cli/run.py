"""`moksu run`: the controller."""

import asyncio
import gc
import sys
from pathlib import Path

from moksu.api.settings import GROUPS, Settings
from moksu.cli.options import Context
from moksu.cli.settings import with_settings
from moksu.providers.registry import installed_providers, load_provider

# The planner runs in a thread; a short turn keeps watches and lease renewals flowing meanwhile.
_THREAD_TURN_SECONDS = 0.002

installed_providers()  # their settings become flags


@with_settings(*GROUPS)
def command(
    *,
    provider: str,
    catalog: Path | None = None,
    kubeconfig: Path | None = None,
    context: Context = None,
    settings: Settings,
) -> None:
    """Run the controller.

    Parameters
    ----------
    provider
        `aws`, or `simulated` for nodes that only pretend to run pods.
    catalog
        A catalog file of instance types and prices.
    kubeconfig
        By default: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    """
    from moksu.kube.logs import configure_logging

    configure_logging(settings.core.log_level, settings.core.log_output_paths)
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    asyncio.run(_run(provider, catalog, kubeconfig, context, settings))


async def _run(
    provider: str, catalog_path: Path | None, kubeconfig: Path | None, context: str | None, settings: Settings
) -> None:
    from moksu.catalog.file import load_catalog
    from moksu.controllers.process import ControllerProcess
    from moksu.kube.http import connect

    factory = load_provider(provider)
    catalog = load_catalog(catalog_path) if catalog_path else None
    transport = await connect(kubeconfig, context)
    gc.freeze()  # modules and the catalog live for ever, so no collection need visit them again
    try:
        await ControllerProcess(transport, settings, factory, catalog).run()
    finally:
        await transport.close()
