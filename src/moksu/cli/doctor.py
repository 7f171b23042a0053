"""`moksu doctor`."""

import asyncio
from dataclasses import asdict
from pathlib import Path

from rich.text import Text

from moksu.cli.options import Context, Output, plain_console, print_json
from moksu.installation.doctor import examine
from moksu.installation.doctor.subject import find_subject
from moksu.kube.client import Client
from moksu.kube.http import connect
from moksu.providers.findings import Finding

_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "failed": "bold red"}


def command(
    *,
    provider: str | None = None,
    cluster_name: str | None = None,
    interruption_queue: str | None = None,
    region: str | None = None,
    kubeconfig: Path | None = None,
    context: Context = None,
    output: Output = "table",
) -> int:
    """Check an installation, and give the fix for each failure. Exits with status 1 if any check fails.

    Settings are read from the chart's Deployment, or else from the variables that `moksu run` reads.

    Parameters
    ----------
    provider
        By default: that of the chart's Deployment, else the one that most pools name.
    cluster_name
        The EKS cluster. Without one, AWS is not checked.
    interruption_queue
        The SQS queue of interruptions.
    region
        The cluster's AWS region.
    kubeconfig
        By default: `KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
    """
    given = {"cluster_name": cluster_name, "interruption_queue": interruption_queue}
    flags = {name: value for name, value in given.items() if value is not None}
    findings = asyncio.run(_examine(kubeconfig, context, flags, region or "", provider or ""))
    if output == "json":
        print_json({"checks": [{"check": name, **asdict(each)} for name, each in findings]})
    else:
        _print(findings)
    return int(any(each.status == "failed" for _, each in findings))


async def _examine(
    kubeconfig: Path | None, context: str | None, flags: dict[str, str], region: str, provider: str
) -> list[tuple[str, Finding]]:
    transport = await connect(kubeconfig, context)
    try:
        return [
            each async for each in examine(await find_subject(Client(transport), flags, region, provider))
        ]
    finally:
        await transport.close()


def _print(findings: list[tuple[str, Finding]]) -> None:
    console = plain_console()
    width = max(len(name) for name, _ in findings)
    for name, each in findings:
        # Lines are left for the terminal to wrap, so that a fix can be copied whole.
        status = (f"{each.status:<8}", _STYLES[each.status])
        console.print(Text.assemble(status, f"{name:<{width}}  {each.message}"), soft_wrap=True)
        if each.fix:
            console.print(Text(f"{'':<{width + 10}}fix: {each.fix}", "cyan"), soft_wrap=True)
