"""Text in and out: users' files, however their editor or shell saved them, and small helpers for messages."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from moksu.api.errors import InputError


def read_text(path: Path | str, max_bytes: int) -> str:
    try:
        if Path(path).stat().st_size > max_bytes:
            raise too_large(str(path), max_bytes)
        with Path(path).open("rb") as stream:
            return read_stream(str(path), stream, max_bytes)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_stream(name: str, stream: BinaryIO, max_bytes: int) -> str:
    data = stream.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise too_large(name, max_bytes)
    return decode_text(name, data)


def decode_text(name: str, data: bytes) -> str:
    """UTF-8, -16 or -32, to text with plain newlines and no byte order marks."""
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(f"{name}:{line}: not UTF-8 or UTF-16 text: save the file as UTF-8") from None
    # Joining files leaves their marks in the middle.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def too_large(name: str, max_bytes: int, advice: str = "") -> InputError:
    return InputError(f"{name}: larger than the limit of {max_bytes // 2**20} MiB{advice}")


def printable(text: str) -> str:
    """With control characters escaped, so that a name or message cannot drive the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def count(amount: int, noun: str) -> str:
    return f"{amount} {noun}{'' if amount == 1 else 's'}"


def listing(values: Iterable[str], most: int = 6) -> str:
    """The first few, separated by commas."""
    items = list(values)
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
