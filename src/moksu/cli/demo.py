"""`moksu demo`: a short story on a real control plane, told as it happens."""

import time
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files

from rich.console import Console
from rich.table import Column, Table

from moksu.api.crds import all_crds
from moksu.catalog.types import HOURS_A_MONTH
from moksu.cli.options import ESTIMATE_NOTE, plain_console
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.sandbox.autoscaled import CONTROLLER, start_controller
from moksu.sandbox.control_plane import ControlPlane
from moksu.sandbox.errors import SandboxError
from moksu.sandbox.fleet import Fleet, FleetNode, read_fleet

_SHOP_PODS = 90
_POLL_SECONDS = 0.3
_STEP_TIMEOUT_SECONDS = 120
_STYLES = {"launched": "yellow", "ready": "green", "draining": "magenta", "removed": "dim"}


def command() -> None:
    """Play a short story on a local control plane with simulated nodes.

    It needs no cluster, cloud account or container runtime, and leaves nothing running.
    """
    console = plain_console()
    plane = ControlPlane(all_crds())
    console.print(
        "Starting etcd, kube-apiserver, kube-scheduler, kube-controller-manager and moksu on loopback…"
    )
    with plane:
        story = _Story(plane, console)
        start_controller(plane, [f"--simulated-region={story.catalog.region}", "--simulated-boot-delay=1s"])
        story.play()
    console.print(f"\nThe nodes were simulated. {ESTIMATE_NOTE}", style="dim")
    console.print("Next: `moksu sandbox` leaves such a cluster running for your own manifests.")


class _Story:
    def __init__(self, plane: ControlPlane, console: Console) -> None:
        self.catalog = bundled_catalog()
        self._plane = plane
        self._console = console
        self._fleet = Fleet({}, 0)

    def play(self) -> None:
        self._heading("1. Three pods are pending, so moksu buys the cheapest node that holds them.")
        self._apply("story.yaml")
        self._kubectl("scale", "deployment", "inflate", "--replicas=3")
        self._follow("3 pods are running", lambda fleet: fleet.ready_pods == 3)
        self._show_fleet()

        self._heading("2. The pods go. After consolidateAfter (5s), the empty node is drained and removed.")
        self._kubectl("scale", "deployment", "inflate", "--replicas=0")
        self._follow("No nodes are left", lambda fleet: not fleet.nodes)

        self._heading(
            f"3. {_SHOP_PODS} pods of three shapes arrive; some spread over zones, and some avoid each other."
        )
        self._apply("shop.yaml")
        self._follow(f"{_SHOP_PODS} pods are running", lambda fleet: fleet.ready_pods == _SHOP_PODS)
        self._show_fleet()

    def _heading(self, text: str) -> None:
        self._console.print(f"\n{text}", style="bold")

    def _apply(self, name: str) -> None:
        self._console.print(f"$ kubectl apply -f {name}", style="cyan")
        self._plane.kubectl("apply", "-f", "-", stdin=files("moksu.sandbox").joinpath(name).read_text())

    def _kubectl(self, *arguments: str) -> None:
        self._console.print(f"$ kubectl {' '.join(arguments)}", style="cyan")
        self._plane.kubectl(*arguments)

    def _follow(self, outcome: str, is_reached: Callable[[Fleet], bool]) -> None:
        started = time.monotonic()
        while True:
            fleet, elapsed = read_fleet(self._plane.admin, self.catalog), time.monotonic() - started
            self._report_changes(fleet, elapsed)
            if is_reached(fleet):
                self._console.print(f"{elapsed:6.1f}s  {outcome}.")
                return
            self._plane.check_alive()
            if elapsed > _STEP_TIMEOUT_SECONDS:
                log = self._plane.programs[CONTROLLER].output(last_lines=15)
                raise SandboxError(
                    f"gave up waiting until {outcome.lower()}. The controller's log ends:\n{log}"
                )
            time.sleep(_POLL_SECONDS)

    def _report_changes(self, fleet: Fleet, elapsed: float) -> None:
        before, cost = self._fleet.nodes, self._fleet.hourly_cost
        removed = [replace(node, state="removed") for name, node in before.items() if name not in fleet.nodes]
        for node in (*removed, *fleet.nodes.values()):
            if node.name not in before:
                cost += node.hourly_price
            elif node.state == "removed":
                cost -= node.hourly_price
            elif node.state == before[node.name].state:
                continue
            what = f"{node.state:9}{node.name}  {node.instance_type:13}{node.zone}"
            self._console.print(
                f"{elapsed:6.1f}s  {what}  total ${abs(cost):.4f}/h", style=_STYLES[node.state]
            )
        self._fleet = fleet

    def _show_fleet(self) -> None:
        fleet = self._fleet
        figures = (Column(title, justify="right") for title in ("PODS", "CPU", "MEMORY", "$/HOUR"))
        table = Table("NODE", "TYPE", "ZONE", *figures, box=None, pad_edge=False)
        for node in sorted(fleet.nodes.values(), key=lambda node: (node.zone, -node.hourly_price)):
            table.add_row(*_cells(node))
        self._console.print()
        self._console.print(table)
        monthly = fleet.hourly_cost * HOURS_A_MONTH
        self._console.print(f"Estimated cost: ${fleet.hourly_cost:,.4f} an hour, ${monthly:,.2f} a month.")


def _cells(node: FleetNode) -> list[str]:
    shares = (f"{share:.0%}" for share in (node.cpu_share, node.memory_share))
    return [node.name, node.instance_type, node.zone, str(node.pods), *shares, f"{node.hourly_price:.4f}"]
