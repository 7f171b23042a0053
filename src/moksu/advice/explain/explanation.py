"""An explanation: plain text that a terminal or a page can lay out, and the same facts as data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from moksu.api.model import Json

Tone = Literal["ok", "info", "warning", "error"]


@dataclass(frozen=True)
class Verdict:
    state: str
    """Public: it appears in JSON."""
    tone: Tone
    headline: str


@dataclass(frozen=True)
class Section:
    """One with neither rows nor notes is not shown, but its facts are kept."""

    title: str
    columns: Sequence[str] = ()
    """Without any, each row is a label and its value."""
    rows: Sequence[Sequence[str]] = ()
    notes: Sequence[str] = ()
    facts: Json = field(default_factory=dict)

    def to_json(self) -> Json:
        return {
            "title": self.title,
            "columns": list(self.columns),
            "rows": [list(row) for row in self.rows],
            "notes": list(self.notes),
        }


@dataclass(frozen=True)
class Explanation:
    object: str
    """`Kind/namespace/name` or `Kind/name`."""
    verdict: Verdict
    sections: Sequence[Section] = ()

    @property
    def shown(self) -> list[Section]:
        return [each for each in self.sections if each.rows or each.notes]

    @property
    def facts(self) -> Json:
        return {key: value for each in self.sections for key, value in each.facts.items()}

    def to_json(self) -> Json:
        return {
            "object": self.object,
            "state": self.verdict.state,
            "tone": self.verdict.tone,
            "headline": self.verdict.headline,
            "sections": [section.to_json() for section in self.shown],
            "facts": self.facts,
        }
