"""`moksu migrate`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter
from rich.console import Console

from moksu.advice.check import Subject, run_checks
from moksu.api.errors import InputError
from moksu.api.settings import Settings
from moksu.cli import migrate_report as report
from moksu.cli.check_report import print_findings
from moksu.cli.inputs import Inputs
from moksu.cli.migrate_execution import agreed, executor, say
from moksu.cli.migrate_inputs import read_choices, read_proposal, read_state
from moksu.cli.options import CatalogFile, Context, Files, Kubeconfig, Region, plain_console, print_json
from moksu.cli.settings import PLANNING_GROUPS, with_settings
from moksu.manifests.writer import to_yaml
from moksu.migration.forward import migrate
from moksu.migration.proposal import Proposal
from moksu.migration.rollback import roll_back
from moksu.migration.state import VERSION, State

command = App(name="migrate", help="Move from Cluster Autoscaler.", result_action="return_value")


def _switch(help: str) -> Parameter:
    return Parameter(help=help, negative=())


Keep = Annotated[
    list[str] | None,
    Parameter(
        help="A group to leave alone, in place of those that hold the controller and CoreDNS. Can be repeated.",
        negative=(),
        json_list=False,
    ),
]
Wide = Annotated[bool, _switch("Allow every instance type like the group's own, not just those.")]
Pools = Annotated[
    Path | None, Parameter(help="Your own NodePools and EC2NodeClasses, in place of the generated ones.")
]
ClusterName = Annotated[
    str,
    Parameter(help="By default, the one in the groups' tags.", env_var="CLUSTER_NAME", show_default=False),
]
Yes = Annotated[bool, _switch("Do not ask.")]
DryRun = Annotated[bool, _switch("Show the steps, and change nothing.")]
BatchSize = Annotated[int, Parameter(help="How many nodes are drained at a time.")]
Timeout = Annotated[
    str, Parameter(help="Pause, with exit status 1, when nothing has advanced for this long.")
]


@command.command(sort_key=0)
@with_settings(*PLANNING_GROUPS)
def plan(
    *,
    files: Files = None,
    write: Annotated[Path | None, Parameter(help="Save the pools and classes to this new file.")] = None,
    wide: Wide = False,
    keep: Keep = None,
    pools: Pools = None,
    aws: Annotated[
        bool | None, Parameter(help="Whether to read the groups from AWS. By default, only without `-f`.")
    ] = None,
    cluster_name: ClusterName = "",
    catalog: CatalogFile = None,
    region: Region = None,
    output: Annotated[
        Literal["table", "json", "yaml"],
        Parameter(
            name=("--output", "-o"), help="The form of the result; `yaml` is the pools and classes alone."
        ),
    ] = "table",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    settings: Settings,
) -> int:
    """Turn node groups into pools, prove that every pod has a place, and compare the bills.

    It reads the cluster and AWS, or a dump with -f, and changes neither. The exit status is 1 if the
    migration could not start.
    """
    choices = read_choices(keep, wide, cluster_name, pools)
    inputs, _, proposal = read_proposal(
        files, settings, choices, not files if aws is None else aws, catalog, region, kubeconfig, context
    )
    if write:
        _write_new(write, to_yaml(proposal.manifests))
    summary = report.proposal_json(proposal, inputs.catalog)
    if output == "json":
        print_json(summary)
    elif output == "yaml":
        print(to_yaml(proposal.manifests), end="")
        print("\n".join(report.problems(summary)), end="\n" * (not proposal.is_sound), file=sys.stderr)
    else:
        report.print_proposal(plain_console(), summary)
        if write:
            print(f"\nWrote {write}. Review it, then: moksu migrate run --pools {write}")
        elif not pools and proposal.manifests:
            print("\n--write FILE saves the pools and classes for review.")
    return 0 if proposal.is_sound else 1


@command.command(sort_key=1)
@with_settings(*PLANNING_GROUPS)
def run(
    *,
    yes: Yes = False,
    dry_run: DryRun = False,
    ignore_checks: Annotated[bool, _switch("Go ahead although `moksu check` finds errors.")] = False,
    batch_size: BatchSize = 2,
    timeout: Timeout = "20m",
    wide: Wide = False,
    keep: Keep = None,
    pools: Pools = None,
    cluster_name: ClusterName = "",
    catalog: CatalogFile = None,
    region: Region = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    settings: Settings,
) -> int:
    """Move every pod from the node groups to moksu's nodes, or resume a move that was interrupted.

    The controller must be running. The exit status is 1 if the migration refuses to start, or pauses.
    """
    execute = executor(settings, catalog, kubeconfig, batch_size, timeout, context)
    choices, state, proposal = (
        read_choices(keep, wide, cluster_name, pools),
        read_state(kubeconfig, context),
        None,
    )
    console = plain_console()
    if state and state.phase == "RollingBack":
        raise InputError("a rollback is in progress: finish it with `moksu migrate rollback`")
    if state and state.phase == "Moving":
        report.print_steps(
            console,
            "Resuming the migration, with the groups and pools that it began with:",
            report.forward_steps(state, batch_size),
        )
    else:
        inputs, account, proposal = read_proposal(
            None, settings, choices, True, catalog, region, kubeconfig, context
        )
        assert account is not None
        if state and state.phase == "Done" and not any(group.nodes for group in proposal.moving):
            console.print("The migration is complete, and no node is left to move.")
            return 0
        report.print_proposal(console, report.proposal_json(proposal, inputs.catalog))
        if reason := _reason_to_refuse(console, inputs, proposal, ignore_checks):
            say(f"Nothing was changed, since {reason}.")
            return 1
        state = State(
            version=VERSION, phase="Preparing", cluster_name=account.cluster_name, region=account.region
        )
        report.print_steps(console, "\nThe steps:", report.first_steps(proposal, state, batch_size))
    if dry_run:
        return 0
    if not (yes or agreed()) or not execute(state, partial(migrate, proposal=proposal), "run"):
        return 1
    console.print(
        "The migration is complete. The groups are empty, and `moksu migrate rollback` can refill them.\n"
        "Set Cluster Autoscaler's replicas and the groups' minimums to 0 wherever they are declared."
    )
    return 0


@command.command(sort_key=2)
@with_settings(*PLANNING_GROUPS)
def rollback(
    *,
    yes: Yes = False,
    dry_run: DryRun = False,
    batch_size: BatchSize = 2,
    timeout: Timeout = "20m",
    catalog: CatalogFile = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    settings: Settings,
) -> int:
    """Restore the node groups, their nodes and Cluster Autoscaler, from any point of a migration.

    The exit status is 1 if the rollback pauses. Running it again resumes it.
    """
    execute = executor(settings, catalog, kubeconfig, batch_size, timeout, context)
    console, state = plain_console(), read_state(kubeconfig, context)
    if state is None:
        console.print("This cluster has no migration to roll back.")
        return 0
    report.print_steps(console, "The steps:", report.backward_steps(state, batch_size))
    if dry_run:
        return 0
    if not (yes or agreed()) or not execute(state, roll_back, "rollback"):
        return 1
    console.print("The migration is rolled back.")
    return 0


def _reason_to_refuse(console: Console, inputs: Inputs, proposal: Proposal, ignore_checks: bool) -> str:
    if not proposal.moving:
        return "every group stays"
    if not proposal.is_sound:
        return "the plan does not hold"
    subject = Subject(
        manifests=inputs.manifests,
        snapshot=proposal.snapshot,
        now=inputs.now,
        settings=inputs.settings,
        from_cluster=True,
    )
    if errors := [each for each in run_checks(subject) if each.severity == "error"]:
        console.print()
        print_findings(console, errors)
    return (
        "`moksu check` finds errors: fix them, or pass --ignore-checks"
        if errors and not ignore_checks
        else ""
    )


def _write_new(path: Path, text: str) -> None:
    """The file is meant to be edited, so another run must not replace it."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"--write: {path} exists: remove it, or name another file") from None
    except OSError as error:
        raise InputError(f"--write: {path}: {error.strerror}") from None
