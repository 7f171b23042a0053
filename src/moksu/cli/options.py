"""Flags and output habits that commands share."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from cyclopts import Parameter
from rich.console import Console

from moksu.api import relative_prices
from moksu.api.errors import InputError

Files = Annotated[
    list[str] | None,
    Parameter(
        name=("--filename", "-f"),
        help="A manifest file, a folder of them, or `-` for standard input. Can be repeated.",
        allow_leading_hyphen=True,
        negative=(),
        json_list=False,
    ),
]
CatalogFile = Annotated[
    Path | None,
    Parameter(
        name="--catalog", help="A file of instance types and prices, in place of the bundled estimates."
    ),
]
Region = Annotated[
    str | None,
    Parameter(help="The bundled catalog's region. By default that of the zones named, or else us-east-1."),
]
Kubeconfig = Annotated[
    Path | None, Parameter(help="The cluster to read without `-f`. By default, kubectl's.")
]
Context = Annotated[str | None, Parameter(help="The kubeconfig's context. By default, the current one.")]
Output = Annotated[
    Literal["table", "json"], Parameter(name=("--output", "-o"), help="The form of the result.")
]

ESTIMATE_NOTE = "Prices are estimates: `moksu catalog refresh` saves real ones for --catalog."

_UNWRAPPED = 10_000


def warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def write_page(path: Path, text: str, mode: str = "w") -> None:
    try:
        with path.open(mode, encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def showing_prices(relative: bool, output: str) -> Iterator[None]:
    """Around all that a command prints of its result."""
    if not relative:
        yield
        return
    with redirect_stdout(_LikeStdout()) as printed:
        yield
    text = relative_prices.without_dollars(printed.getvalue())
    noted = output != "json" and relative_prices.SIGN in text
    print(text, end=f"\n{relative_prices.NOTE}\n" if noted else "")


class _LikeStdout(io.StringIO):
    def __init__(self) -> None:
        super().__init__()
        self._is_terminal = sys.stdout.isatty()

    def isatty(self) -> bool:
        return self._is_terminal


def plain_console() -> Console:
    """Users' text is never read as markup, and output to a pipe or file is not wrapped."""
    width = None if sys.stdout.isatty() else _UNWRAPPED
    return Console(markup=False, highlight=False, emoji=False, width=width)


def print_json(report: object) -> None:
    """Prints only ASCII, so that it is valid JSON in any locale."""
    # json's own indentation is ten times slower.
    print(msgspec.json.format(json.dumps(report, default=msgspec.to_builtins)))
