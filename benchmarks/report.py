"""A Markdown table that is printed a row at a time, followed by the limits that were missed."""

from collections.abc import Sequence


class Report:
    def __init__(self, *columns: str) -> None:
        self._missed: list[str] = []
        _print_row(columns)
        _print_row(["---", *["--:"] * (len(columns) - 1)])

    def add(self, cells: Sequence[str], missed: Sequence[str] = ()) -> None:
        """The first cell names the row."""
        _print_row(cells)
        self.miss(cells[0], missed)

    def miss(self, name: str, missed: Sequence[str]) -> None:
        self._missed += [f"{name}: {miss}" for miss in missed]

    def finish(self) -> int:
        """Returns the exit code."""
        print()
        print("\n".join(f"Missed {miss}" for miss in self._missed) or "No limit was missed.")
        return int(bool(self._missed))


def ratio(value: float | None, base: float | None, digits: int = 3) -> str:
    """Empty where either is unknown."""
    return f"{value / base:.{digits}f}" if value and base else ""


def _print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
