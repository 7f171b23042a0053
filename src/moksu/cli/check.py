"""`moksu check`."""

import gc
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from moksu.advice.check import CheckFinding, Subject, run_checks
from moksu.advice.check import emit as fixes
from moksu.advice.check.baseline import new_findings, read_baseline
from moksu.advice.check.baseline import write_baseline as save_baseline
from moksu.advice.check.files import Reading, read_files
from moksu.advice.check.finding import SEVERITIES
from moksu.advice.check.rules import in_order, rule_names
from moksu.advice.snapshots import SnapshotBuilder
from moksu.api.settings import Settings
from moksu.api.text import count
from moksu.cli.check_report import findings_json, findings_sarif, print_findings
from moksu.cli.inputs import Inputs, read_inputs
from moksu.cli.options import CatalogFile, Context, Files, Kubeconfig, Region, plain_console, print_json, warn
from moksu.cli.repository_report import Exclude, print_reading, reading_json, require_objects
from moksu.cli.settings import PLANNING_GROUPS, with_settings
from moksu.manifests.document import Warn, raise_all
from moksu.manifests.loading import Manifests

_MOST_WARNINGS = 10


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
    exclude: Exclude = None,
    baseline: Annotated[
        Path | None, Parameter(help="Report only the findings that are not in this file.")
    ] = None,
    write_baseline: Annotated[
        Path | None, Parameter(help="Accept all present findings, and list them in this file.")
    ] = None,
    emit_fixes: Annotated[
        Path | None, Parameter(help="Write the missing PDBs and kustomize patches to this folder.")
    ] = None,
    verbose: Annotated[
        bool,
        Parameter(name=("--verbose", "-v"), help="Show every fix, warning and skipped item.", negative=()),
    ] = False,
    catalog: CatalogFile = None,
    region: Region = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    settings: Settings,
) -> int:
    """Check whether workloads and pools are ready for node replacement, in files or, without -f, in the cluster.

    Terraform files in the given folders are checked too. Nothing is changed.
    """
    ignored = rule_names(ignore or ())
    accepted = read_baseline(baseline) if baseline else []
    reading = None
    if files and not context:
        warnings: dict[str, None] = {}  # variants share objects, and so their warnings
        reading = read_files(files, exclude or (), warnings.setdefault)
        require_objects(reading.repository, files)
        everything = tuple(obj for manifests, _ in reading.variants for obj in manifests.objects.values())
        inputs = Inputs(Manifests((), {}), everything, False, time.time(), settings, catalog, region)
        by_variant = list(_check_files(reading, inputs, ignored, warnings.setdefault))
        _print_warnings(list(warnings), verbose=verbose)
    else:
        inputs = read_inputs(
            files, settings, catalog=catalog, region=region, kubeconfig=kubeconfig, context=context
        )
        subject = Subject(
            manifests=inputs.manifests,
            snapshot=inputs.snapshot,
            now=inputs.now,
            settings=inputs.settings,
            from_cluster=True,
        )
        by_variant = [run_checks(subject, ignored, warn)]
    found = in_order(finding for findings in by_variant for finding in findings)
    errors = reading.repository.errors if reading else []
    findings = [] if write_baseline and not errors else new_findings(found, accepted)
    if emit_fixes:
        _emit(by_variant, emit_fixes)
    _print(findings, reading, output, verbose=verbose)
    if baseline and not write_baseline:
        hidden = len(found) - len(findings)
        gone = f", and lists {len(accepted) - hidden} that are gone" if len(accepted) > hidden else ""
        print(f"The baseline hides {count(hidden, 'finding')}{gone}.", file=sys.stderr)
    raise_all(errors)
    if write_baseline:
        save_baseline(write_baseline, found)
        print(f"Wrote {count(len(found), 'finding')} to {write_baseline}.", file=sys.stderr)
    failing = () if fail_on == "never" else SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    return int(any(finding.severity in failing for finding in findings))


def _check_files(
    reading: Reading, inputs: Inputs, ignored: set[str], warn: Warn
) -> Iterator[list[CheckFinding]]:
    """The findings of each variant. Those on Terraform's own blocks come with the first that has their file."""
    seen: set[object] = set()
    for manifests, borrowed_files in reading.variants:
        own = replace(inputs, manifests=manifests, objects=tuple(manifests.objects.values()))
        # Rules work from templates, so no pods are made for the workloads in files.
        snapshot = SnapshotBuilder(
            inputs.catalog, inputs.settings, warn, own.describe, own.bodies
        ).as_written(own.objects)
        subject = Subject(
            manifests=manifests,
            snapshot=snapshot,
            now=inputs.now,
            settings=inputs.settings,
            from_cluster=False,
            terraform=reading.terraform,
            has_unread_workloads=reading.has_unread_workloads,
            has_unread_pools=reading.repository.has_unread_pools,
            node_group_definitions=reading.node_group_definitions,
        )
        found = [
            finding for finding in run_checks(subject, ignored, warn) if finding.file not in borrowed_files
        ]
        yield [finding for finding in found if _identity(finding) not in seen]
        seen.update(map(_identity, found))


def _print_warnings(warnings: list[str], *, verbose: bool) -> None:
    shown = warnings if verbose else warnings[:_MOST_WARNINGS]
    for warning in shown:
        warn(warning)
    if len(shown) < len(warnings):
        warn(f"and {len(warnings) - len(shown)} more, which --verbose shows")


def _identity(finding: CheckFinding) -> object:
    return finding.rule, finding.object, finding.file, finding.line


def _print(findings: list[CheckFinding], reading: Reading | None, output: str, *, verbose: bool) -> None:
    errors = reading.repository.errors if reading else []
    if output == "table":
        partial = reading is not None and reading.has_unread_workloads
        print_findings(plain_console(), findings, every_fix=verbose, partial=partial)
    else:
        account = reading_json(reading.repository) if reading else {}
        report = findings_json(findings) | account if output == "json" else findings_sarif(findings, errors)
        print_json(report)
    sys.stdout.flush()
    if reading:
        print_reading(reading.repository, every_item=verbose)
        if (variants := len(reading.variants)) > 1:
            print(
                f"Objects that are defined more than once were checked in {variants} separate variants.",
                file=sys.stderr,
            )


def _emit(by_variant: list[list[CheckFinding]], folder: Path) -> None:
    if any(by_variant[1:]):
        warn(
            "one component cannot fix several variants, so --emit-fixes covers the last: check each by itself"
        )
    emitted = fixes.emit_fixes(by_variant[0], folder)
    print(
        f"Wrote {count(emitted.budgets, 'PDB')} and {emitted.patches} patches to {folder}; "
        f"{emitted.for_review} of them wait for your review in {fixes.KUSTOMIZATION}."
        if emitted.budgets or emitted.patches
        else "There are no fixes to write.",
        file=sys.stderr,
    )
