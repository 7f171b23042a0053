"""Rules, and what they find."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from moksu.advice.check.fixes import Fix
from moksu.advice.check.subject import Subject
from moksu.advice.check.terraform import TerraformBlock
from moksu.api.fields import FieldPath
from moksu.manifests.document import Document

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")


@dataclass(frozen=True)
class Fault:
    """What a rule reports."""

    where: Document | TerraformBlock
    path: FieldPath
    message: str
    fix: Fix
    severity: Severity | None = None
    """Milder than the rule's own, where the harm is less certain."""


@dataclass(frozen=True, eq=False)
class CheckRule:
    name: str
    severity: Severity
    summary: str
    why: str
    remedy: str
    details: str
    """When the rule is milder, or says nothing."""
    find: Callable[[Subject], Iterable[Fault]]


def rule(
    name: str, severity: Severity, summary: str, *, why: str, remedy: str, details: str = ""
) -> Callable[[Callable[[Subject], Iterable[Fault]]], CheckRule]:
    return lambda find: CheckRule(name, severity, summary, why, remedy, details, find)


@dataclass(frozen=True, kw_only=True)
class CheckFinding:
    rule: str
    severity: Severity
    object: str
    """`Kind/namespace/name`, or `Kind/name`."""
    message: str
    why: str
    file: str | None
    line: int | None
    change: Fix

    @property
    def fix(self) -> str:
        return self.change.text
