"""`moksu check`."""

import gc
import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from cyclopts import Parameter

from moksu.advice.check import Subject, run_checks
from moksu.advice.check import emit as fixes
from moksu.advice.check.files import read_files
from moksu.advice.check.finding import SEVERITIES
from moksu.advice.check.rules import rule_names
from moksu.advice.check.terraform import Block
from moksu.advice.snapshots import SnapshotBuilder
from moksu.api.settings import Settings
from moksu.api.text import count
from moksu.cli.check_report import findings_json, findings_sarif, print_findings
from moksu.cli.inputs import Inputs, read_inputs
from moksu.cli.options import CatalogFile, Files, Kubeconfig, Region, plain_console, warn
from moksu.cli.settings import PLANNING_GROUPS, with_settings


@contextmanager
def _uncollected() -> Iterator[None]:
    """Nearly all that a check makes lives to its end, and looking for garbage would double its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@with_settings(*PLANNING_GROUPS)
@_uncollected()
def command(
    *,
    files: Files = None,
    output: Annotated[
        Literal["table", "json", "sarif"], Parameter(name=("--output", "-o"), help="The form of the result.")
    ] = "table",
    fail_on: Annotated[
        Literal["error", "warning", "info", "never"],
        Parameter(help="Exit with status 1 if a finding is at least this grave."),
    ] = "error",
    ignore: Annotated[
        list[str] | None,
        Parameter(
            help="Rules to silence, separated by commas. Can be repeated.", negative=(), json_list=False
        ),
    ] = None,
    emit_fixes: Annotated[
        Path | None, Parameter(help="Write the missing PDBs and kustomize patches to this folder.")
    ] = None,
    verbose: Annotated[
        bool, Parameter(name=("--verbose", "-v"), help="Show every finding's fix in the table.", negative=())
    ] = False,
    catalog: CatalogFile = None,
    region: Region = None,
    kubeconfig: Kubeconfig = None,
    settings: Settings,
) -> int:
    """Check whether workloads and pools are ready for node replacement, in files or, without -f, in the cluster.

    Terraform files in the given folders are checked too. Nothing is changed.
    """
    ignored = rule_names(ignore or ())
    terraform: list[Block] = []
    if files:
        manifests, terraform = read_files(files, warn)
        objects = tuple(manifests.objects.values())
        inputs = Inputs(manifests, objects, False, time.time(), settings, catalog, region)
    else:
        inputs = read_inputs(None, settings, catalog=catalog, region=region, kubeconfig=kubeconfig)
    # Rules work from templates, so no pods are made for the workloads in files.
    builder = SnapshotBuilder(inputs.catalog, settings, warn, inputs.describe, inputs.bodies)
    subject = Subject(
        manifests=inputs.manifests,
        snapshot=builder.as_written(inputs.objects) if files else inputs.snapshot,
        now=inputs.now,
        settings=settings,
        from_cluster=inputs.from_cluster,
        terraform=terraform,
    )
    findings = run_checks(subject, ignored, warn)
    emitted = fixes.emit_fixes(findings, emit_fixes) if emit_fixes else None
    if output == "table":
        print_findings(plain_console(), findings, every_fix=verbose)
    else:
        report = findings_json(findings) if output == "json" else findings_sarif(findings)
        print(msgspec.json.format(json.dumps(report)))  # json's own indentation is ten times slower
    if emitted:
        print(
            f"Wrote {count(emitted.budgets, 'PDB')} and {emitted.patches} patches to {emit_fixes}; "
            f"{emitted.for_review} of them wait for your review in {fixes.KUSTOMIZATION}."
            if emitted.budgets or emitted.patches
            else "There are no fixes to write.",
            file=sys.stderr,
        )
    failing = () if fail_on == "never" else SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    return int(any(each.severity in failing for each in findings))
