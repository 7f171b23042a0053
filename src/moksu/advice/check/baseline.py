"""Findings that a team has accepted for now, so that a check fails only on new ones.

An entry stands for one finding of a rule about an object. Lines and messages are not compared, and files only
tell namesakes apart, so editing or moving a manifest does not bring its findings back.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import msgspec

from moksu.advice.check.finding import SEVERITIES, CheckFinding, Severity
from moksu.api.errors import InputError
from moksu.api.text import read_text

_MAX_BYTES = 64 * 2**20


class BaselineEntry(msgspec.Struct, frozen=True):
    rule: str
    object: str
    severity: Severity = "error"
    file: str | None = None


class _Baseline(msgspec.Struct):
    findings: list[BaselineEntry]


def read_baseline(path: Path) -> list[BaselineEntry]:
    try:
        return msgspec.json.decode(read_text(path, _MAX_BYTES), type=_Baseline).findings
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a baseline, which `--write-baseline` makes: {error}") from None


def write_baseline(path: Path, findings: Sequence[CheckFinding]) -> None:
    """It replaces only an older baseline."""
    entries = [
        BaselineEntry(finding.rule, finding.object, finding.severity, finding.file) for finding in findings
    ]
    entries.sort(key=lambda entry: (entry.file or "", entry.object, entry.rule, entry.severity))
    try:
        if path.is_file() and path.stat().st_size:
            read_baseline(path)
        path.write_bytes(msgspec.json.format(msgspec.json.encode(_Baseline(entries))) + b"\n")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def new_findings(findings: Sequence[CheckFinding], baseline: Sequence[BaselineEntry]) -> list[CheckFinding]:
    """Those that the baseline lacks, or that have become graver."""
    unused: dict[tuple[str, str], list[BaselineEntry]] = defaultdict(list)
    for entry in sorted(baseline, key=lambda entry: SEVERITIES.index(entry.severity)):
        unused[entry.rule, entry.object].append(entry)

    def is_accepted(finding: CheckFinding, *, in_any_file: bool) -> bool:
        entries = unused[finding.rule, finding.object]
        for entry in entries:
            as_grave = SEVERITIES.index(entry.severity) <= SEVERITIES.index(finding.severity)
            if as_grave and (in_any_file or entry.file == finding.file):
                entries.remove(entry)
                return True
        return False

    elsewhere = [finding for finding in findings if not is_accepted(finding, in_any_file=False)]
    return [finding for finding in elsewhere if not is_accepted(finding, in_any_file=True)]
