"""Replica counts over time, from a CSV file as a spreadsheet or a script saved it.

The header is the first row that names a workload. What could be read in two ways is refused.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from moksu.api.errors import InputError
from moksu.api.fields import shown, suggestion
from moksu.simulation.scenario.format import MAX_REPLICAS, parse_span

MAX_BYTES = 8 * 2**20

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 20
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400}
_TIME_HEADINGS = ("time", "timestamp", "date", "at", *_UNITS)
_CLOCK = re.compile(
    r"([0-9]{1,4}):([0-5][0-9])(?::([0-5][0-9])(?:[.,]0+)?)?\s*(?:([ap])\.?m\.?)?", re.IGNORECASE
)
_DATE = re.compile(r"([0-9]{1,4})([-/.])([0-9]{1,2})\2([0-9]{1,4})(?:,?\s+(.+))?")
_NUMBER = re.compile(r"[0-9]{1,10}(?:[.,][0-9]{1,9})?")
_SCIENTIFIC = re.compile(r"[0-9](?:[.,][0-9]{1,9})?[eE]\+?0?[0-9]")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_MONTH = re.compile(rf"([0-9]{{1,2}})[- ]({'|'.join(_MONTHS)})[a-z]*[- ]", re.IGNORECASE)
_WHOLE = re.compile(r"\+?([0-9]{1,9})(?:[.,](?:0{1,2}|0{4,}))?")


class ReplicaSample(NamedTuple):
    seconds: float
    workload: str
    replicas: int


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _LineError(InputError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"{line}: {message}")
        self.line = line


def read_samples(name: str, text: str, workloads: Collection[str]) -> list[ReplicaSample]:
    """In order of time. `workloads` are the names that a column may have. An empty cell changes nothing."""
    try:
        delimiter, header, rows = _table(text, workloads)
        clock, columns = _columns(header, rows, workloads)
        moments = _moments(header.cells[clock].lower(), [_Row(row.line, [_cell(row, clock)]) for row in rows])
        samples = [
            ReplicaSample(moment, workload, _count(row.line, workload, _cell(row, index), delimiter))
            for moment, row in zip(moments, rows, strict=True)
            for index, workload in columns.items()
            if _cell(row, index)
        ]
    except _LineError as error:
        raise InputError(f"{name}:{error}") from None
    return sorted(samples)


def _table(text: str, workloads: Collection[str]) -> tuple[str, _Row, list[_Row]]:
    for delimiter in _DELIMITERS:
        rows = _rows(text, delimiter)
        for _, row in zip(range(_HEADER_WITHIN_ROWS), rows, strict=False):
            headings = [cell.lower() for cell in row.cells if cell]
            if len(headings) > 1 and any(each in workloads or each in _TIME_HEADINGS for each in headings):
                if body := [each for each in rows if each.cells != row.cells]:
                    return delimiter, row, body
                raise _LineError(row.line, "there are no rows under the header")
    example = ",".join(["time", *list(workloads)[:2]])
    raise _LineError(1, f"found no header: it names the time and then workloads, as in {example}")


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            stripped = [cell.strip().removeprefix("'") for cell in cells]
            if any(stripped) and not stripped[0].startswith("#"):
                yield _Row(reader.line_num, stripped)
    except csv.Error as error:
        raise _LineError(reader.line_num, str(error)) from None


def _columns(header: _Row, rows: list[_Row], workloads: Collection[str]) -> tuple[int, dict[int, str]]:
    """The index of the time column, and the workload of each other one."""
    named = {index: cell.lower() for index, cell in enumerate(header.cells) if cell}
    clock = next((index for index, cell in named.items() if cell not in workloads), None)
    if clock is None:
        raise _LineError(header.line, "no column holds the time: add one headed time")
    del named[clock]
    # A column of remarks is passed over. One of numbers is more likely a misspelt workload.
    remarks = [
        index
        for index, heading in named.items()
        if heading not in workloads and not any(_cell(row, index)[:1].isdigit() for row in rows)
    ]
    counts = {index: heading for index, heading in named.items() if index not in remarks} or named
    for index, workload in counts.items():
        if workload not in workloads:
            message = f"no workload is named {shown(header.cells[index])}{suggestion(workload, workloads)}"
            raise _LineError(header.line, message)
        if list(named.values()).count(workload) > 1:
            raise _LineError(header.line, f"{workload} has two columns")
    for row in rows:
        # Before the time there may be a column of row numbers.
        if stray := [
            cell for index, cell in enumerate(row.cells) if cell and index > clock and index not in named
        ]:
            raise _LineError(row.line, f"{shown(stray[0])} is in a column with no heading")
    return clock, counts


def _cell(row: _Row, index: int) -> str:
    return row.cells[index] if index < len(row.cells) else ""


def _count(line: int, workload: str, cell: str, delimiter: str) -> int:
    if _SCIENTIFIC.fullmatch(cell) and (number := Decimal(cell.replace(",", "."))) == int(number):
        cell = str(int(number))
    thousands = r"[.'’\s]" if delimiter == ";" else r"[,'’\s]"
    match = _WHOLE.fullmatch(re.sub(rf"(?<=[0-9]){thousands}(?=[0-9]{{3}}(?![0-9]))", "", cell))
    if match is None or int(match[1]) > MAX_REPLICAS:
        raise _LineError(line, f"{workload}: {shown(cell)} is not a whole number from 0 to {MAX_REPLICAS}")
    return int(match[1])


def _moments(heading: str, rows: list[_Row]) -> list[float]:
    """Seconds from the start. Dates count from the earliest one."""
    rows = [_Row(row.line, [_with_month_number(row.cells[0])]) for row in rows]
    if not _DATE.match(rows[0].cells[0]):
        return _each(rows, lambda cell: _offset(cell, _UNITS.get(heading)))
    readings, errors = [], []
    for day_first in (False, True):
        try:
            moments = _each(rows, lambda cell, day_first=day_first: _timestamp(cell, day_first))  # type: ignore[misc]
        except _LineError as error:
            errors.append(error)
        else:
            earliest = min(moments)
            readings.append([moment - earliest for moment in moments])
    if not readings:
        raise max(errors, key=lambda error: error.line)
    for row, one, other in zip(rows, readings[0], readings[-1], strict=True):
        if one != other:
            raise _LineError(
                row.line, f"{shown(row.cells[0])} may be day or month first: write it like 2026-01-31 09:00"
            )
    return readings[0]


def _with_month_number(cell: str) -> str:
    """`13 Jan 2026` as `13.1.2026`, which is always read day first."""
    match = _NAMED_MONTH.match(cell)
    return f"{match[1]}.{_MONTHS.index(match[2].lower()) + 1}.{cell[match.end() :]}" if match else cell


def _each(rows: list[_Row], parse: Callable[[str], float]) -> list[float]:
    lines: dict[float, int] = {}
    for line, (cell,) in rows:
        try:
            moment = parse(cell)
        except InputError as error:
            raise _LineError(line, str(error) if cell else "the time is missing") from None
        if moment in lines:
            raise _LineError(line, f"{shown(cell)} is the same time as on line {lines[moment]}")
        lines[moment] = line
    return list(lines)


def _offset(cell: str, unit: int | None) -> float:
    if (seconds := _clock(cell)) is not None:
        return seconds
    if _NUMBER.fullmatch(cell) and (number := float(cell.replace(",", "."))):
        if unit is None:
            raise InputError(
                f"{shown(cell)} has no unit: write it like 90m or 1:30, or head the column minutes"
            )
        return number * unit
    return 0.0 if _NUMBER.fullmatch(cell) else parse_span(cell)


def _clock(text: str) -> int | None:
    match = _CLOCK.fullmatch(text)
    if match is None:
        return None
    hours = int(match[1])
    if match[4]:
        hours = hours % 12 + (12 if match[4].lower() == "p" else 0)
    return hours * 3600 + int(match[2]) * 60 + int(match[3] or 0)


def _timestamp(cell: str, day_first: bool) -> float:
    with suppress(ValueError):
        moment = datetime.fromisoformat(cell)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    match = _DATE.fullmatch(cell)
    if match and (seconds := _clock(match[5] or "0:00")) is not None:
        first, second, third = int(match[1]), int(match[3]), int(match[4])
        year = third + 2000 if third < 100 else third
        if len(match[1]) == 4:
            year, month, day = first, second, third
        else:
            month, day = (second, first) if day_first or match[2] == "." else (first, second)
        with suppress(ValueError):
            return datetime(year, month, day, tzinfo=UTC).timestamp() + seconds
    raise InputError(f"{shown(cell)} is not a date and time: write it like 2026-01-31 09:00")
