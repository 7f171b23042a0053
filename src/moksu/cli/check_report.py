"""The findings of `moksu check` as a table, JSON or SARIF."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from rich.console import Console
from rich.text import Text

from moksu.advice.check.finding import SEVERITIES, CheckFinding
from moksu.advice.check.rules import RULES
from moksu.api.model import Json
from moksu.api.text import count, printable

_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold blue"}
_SARIF_LEVELS = {"error": "error", "warning": "warning", "info": "note"}
_WIDEST_COLUMN = 60
_WIDEST_PROSE = 100


def print_findings(
    console: Console, findings: Sequence[CheckFinding], *, every_fix: bool = False, partial: bool = False
) -> None:
    """One table a rule. Rows are written directly, since rich takes seconds over many thousands."""
    width = min(console.width, _WIDEST_PROSE)
    for (severity, name), group in groupby(findings, key=lambda each: (each.severity, each.rule)):
        rule, rows = RULES[name], list(group)
        console.print(Text.assemble((f"{severity.upper()} {name}", _STYLES[severity]), f": {rule.summary}"))
        why = textwrap.fill(rule.why, width, initial_indent="  ", subsequent_indent="  ")
        console.file.write("\n".join([why, "", *_rows(rows, every_fix), "", ""]))
    counts = Counter(each.severity for each in findings)
    totals = [f"{counts[each]} info" if each == "info" else count(counts[each], each) for each in SEVERITIES]
    nothing = "No findings in what could be read." if partial else "No findings."
    console.print(f"{', '.join(totals)}." if findings else nothing)


def _rows(findings: Sequence[CheckFinding], every_fix: bool) -> Iterator[str]:
    cells = [
        (printable(each.object), printable(f"{each.file}:{each.line}") if each.file else "")
        for each in findings
    ]
    widths = [min(max(len(row[column]) for row in cells), _WIDEST_COLUMN) for column in (0, 1)]
    for finding, row in zip(findings, cells, strict=True):
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width]
        yield "  " + "  ".join([*padded, printable(finding.message)])
        if every_fix:
            yield _fix(finding)
    if not every_fix:
        yield f"\n  Fix{f', for {cells[0][0]}' if len(findings) > 1 else ''}:"
        yield _fix(findings[0])


def _fix(finding: CheckFinding) -> str:
    return "\n".join(f"    {printable(line)}" for line in finding.fix.split("\n"))


def findings_json(findings: Sequence[CheckFinding]) -> Json:
    keys = ("rule", "severity", "object", "message", "why", "fix", "file", "line")
    return {"findings": [{key: getattr(each, key) for key in keys} for each in findings]}


def findings_sarif(findings: Sequence[CheckFinding], errors: Sequence[str] = ()) -> Json:
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.why},
            "help": {"text": f"{rule.remedy} {rule.details}".strip()},
            "defaultConfiguration": {"level": _SARIF_LEVELS[rule.severity]},
        }
        for rule in RULES.values()
    ]
    positions = {name: position for position, name in enumerate(RULES)}
    results = [
        {
            "ruleId": each.rule,
            "ruleIndex": positions[each.rule],
            "level": _SARIF_LEVELS[each.severity],
            "message": {"text": f"{each.object}: {each.message}"},
            "locations": [_location(each)],
            "properties": {"fix": each.fix},
        }
        for each in findings
    ]
    driver = {"name": "moksu", "version": version("moksu"), "rules": rules}
    invocation = {
        "executionSuccessful": not errors,
        "toolExecutionNotifications": [{"level": "error", "message": {"text": error}} for error in errors],
    }
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "invocations": [invocation], "results": results}],
    }


def _location(finding: CheckFinding) -> Json:
    location: Json = {"logicalLocations": [{"fullyQualifiedName": finding.object, "kind": "resource"}]}
    if finding.file:
        path = Path(finding.file)
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
        location["physicalLocation"] = {
            "artifactLocation": {"uri": uri},
            "region": {"startLine": finding.line},
        }
    return location
