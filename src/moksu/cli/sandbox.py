"""`moksu sandbox`: a real control plane with simulated nodes, until Ctrl-C."""

import os
import re
import shlex
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated, TextIO

from cyclopts import Parameter, validators

from moksu.api.crds import all_crds
from moksu.api.errors import InputError
from moksu.api.settings import GROUPS
from moksu.api.settings.fields import settings_of
from moksu.catalog.file import load_catalog
from moksu.cli.options import CatalogFile, Region
from moksu.cli.settings import PLANNING_GROUPS
from moksu.kube.logs import readable
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.sandbox.autoscaled import start_controller
from moksu.sandbox.control_plane import ControlPlane

_POLL_SECONDS = 0.2
_DASHBOARD_URL = re.compile(r"dashboard is at (\S+)")


def command(
    *run_flags: Annotated[str, Parameter(allow_leading_hyphen=True)],
    catalog: CatalogFile = None,
    region: Region = None,
    controller: bool = True,
    ui_port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 0,
) -> None:
    """Run a local control plane with simulated nodes until Ctrl-C.

    Parameters
    ----------
    run_flags
        Any other flag goes to `moksu run`, such as `--simulated-boot-delay=30s`.
    controller
        Run moksu in it. Turn this off to run your own.
    ui_port
        The dashboard's port. With 0, any free one.
    """
    flags = [*run_flags, *_catalog_flags(catalog, region)]
    prices = [f"--catalog={catalog}"] if catalog else [f"--region={region}"] if region else []
    dashboard_flags = [f"--port={ui_port}", *prices, *_planning_flags(run_flags)]
    if flags and not controller:
        raise InputError(f"{flags[0]} is for the controller, which --no-controller leaves out")
    plane = ControlPlane(all_crds())
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    print("Starting the control plane…", file=sys.stderr)
    with suppress(KeyboardInterrupt), plane:
        if controller:
            program, metrics_url = start_controller(plane, flags)
            url = _start_dashboard(plane, dashboard_flags)
            _print_directions(plane, url, f"Metrics are at {metrics_url}, and the controller's log follows.")
            with program.log.open() as log:
                _stay_up(plane, log)
        else:
            url = _start_dashboard(plane, dashboard_flags)
            _print_directions(plane, url, "Start the controller there too: moksu run --provider simulated")
            _stay_up(plane, None)
    print("The sandbox has stopped, and its files are gone.", file=sys.stderr)


def _catalog_flags(catalog: Path | None, region: str | None) -> list[str]:
    """Each is tried here, so that a mistake shows before anything starts."""
    if catalog:
        load_catalog(catalog)
        return [f"--catalog={catalog}"]
    return [f"--simulated-region={bundled_catalog(region).region}"] if region else []


def _planning_flags(run_flags: Sequence[str]) -> list[str]:
    """With their values, so that the dashboard plans as the controller does."""
    names = {each.name.replace("_", "-") for group in PLANNING_GROUPS for each in settings_of(GROUPS[group])}
    kept, wanted = [], False
    for word in run_flags:
        if word.startswith("--"):
            wanted = word[2:].partition("=")[0] in names
        kept += [word] if wanted else []
    return kept


def _start_dashboard(plane: ControlPlane, flags: Sequence[str]) -> str:
    """Returns its URL."""
    command = [sys.executable, "-m", "moksu", "ui", f"--kubeconfig={plane.kubeconfig}", *flags]
    program = plane.programs["moksu ui"] = plane.supervisor.spawn("dashboard", command, os.environ)
    plane.wait_for("the dashboard to start", lambda: bool(_DASHBOARD_URL.search(program.output())))
    return str(_DASHBOARD_URL.findall(program.output())[0])


def _print_directions(plane: ControlPlane, dashboard_url: str, about_controller: str) -> None:
    tools, example = plane.folder / "bin", plane.folder / "story.yaml"
    tools.mkdir()
    (tools / "kubectl").symlink_to(plane.binaries / "kubectl")
    example.write_text(files("moksu.sandbox").joinpath("story.yaml").read_text())
    print(
        f"The sandbox is running at {plane.server}. In another terminal:\n\n"
        f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}\n"
        f'  export PATH={shlex.quote(str(tools))}:"$PATH"\n'
        f"  kubectl apply -f {shlex.quote(str(example))}\n"
        "  kubectl scale deployment inflate --replicas=3\n"
        "  kubectl get nodeclaims,nodes,pods\n\n"
        f"The dashboard is at {dashboard_url}\n{about_controller}\nCtrl-C stops it all.\n",
        flush=True,
    )


def _stay_up(plane: ControlPlane, log: TextIO | None) -> None:
    """Relays the log, and raises if one of the programs dies."""
    unfinished = ""
    while True:
        *lines, unfinished = (unfinished + (log.read() if log else "")).split("\n")
        for line in lines:
            print(readable(line) if sys.stderr.isatty() else line, file=sys.stderr)
        plane.check_alive()
        time.sleep(_POLL_SECONDS)
