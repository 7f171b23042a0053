"""What one of doctor's checks has to say."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "skipped", "warning", "failed"]
    message: str
    fix: str = ""


def ok(message: str) -> Finding:
    return Finding("ok", message)


def skipped(message: str, fix: str = "") -> Finding:
    """Nothing is known either way, usually since these credentials may not look."""
    return Finding("skipped", message, fix)


def warning(message: str, fix: str) -> Finding:
    return Finding("warning", message, fix)


def failed(message: str, fix: str) -> Finding:
    return Finding("failed", message, fix)
