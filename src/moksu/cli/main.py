"""The `moksu` command. A subcommand's module is imported only when it runs, which keeps `--help` quick."""

import io
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from moksu.api.errors import MoksuError

COMMANDS = {
    "run": "Run the controller.",
    "plan": "Show what would be launched and removed, from files or the cluster.",
    "savings": "Show what moksu would save on a cluster, and at what risk.",
    "explain": "Say why a pod is pending, why a node stays, or what a pool allows.",
    "check": "Check whether workloads and pools are ready for node replacement.",
    "convert": "Convert older Karpenter and EKS Auto Mode manifests to v1.",
    "crds": "Print the custom resource definitions.",
    "demo": "Play a short story on a local control plane with simulated nodes.",
    "sandbox": "Run a local control plane with simulated nodes until Ctrl-C.",
    "simulate": "Play a scenario on virtual time and report cost, waiting and churn.",
    "ui": "Serve a live dashboard of nodes, pods and cost.",
    "top": "Show nodes and cost, live in the terminal.",
    "migrate": "Move from Cluster Autoscaler.",
    "catalog": "List instance types, or save real ones and their prices.",
    "doctor": "Check an installation, and give the fix for each failure.",
    "release": "Clear moksu's holds and surges, even with the controller dead.",
    "teardown": "Remove every pool, node and node class, before an uninstall.",
}

_NOT_IN_THE_IMAGE = ("cryptography", "hcl2", "lark", "rattler")
_USAGE_ERROR = 2
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def build_app() -> App:
    app = App(
        name="moksu",
        help="A Kubernetes node autoscaler: a drop-in replacement for Karpenter.",
        result_action="return_value",
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"moksu.cli.{name}:command", name=name, help=summary, sort_key=position)
    app.register_install_completion_command()
    return app


def run(arguments: Sequence[str]) -> int:
    try:
        status = build_app()(list(arguments), exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        return _USAGE_ERROR  # cyclopts has printed it
    except MoksuError as error:
        print(f"moksu: {error}", file=sys.stderr)
        return _USAGE_ERROR
    except ImportError as error:
        # cyclopts wraps the failure to import a command.
        missing = getattr(error.__cause__ or error, "name", None)
        if missing not in _NOT_IN_THE_IMAGE:
            raise
        print(
            f"moksu: this needs {missing}, which the image leaves out: install moksu with pip",
            file=sys.stderr,
        )
        return _USAGE_ERROR
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    return status if isinstance(status, int) else 0


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names come from users, and the locale may not be able to spell them.
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
