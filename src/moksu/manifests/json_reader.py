"""JSON text to plain values. Several values may follow one another, as jq prints them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from moksu.api.errors import InputError
from moksu.manifests import scalars
from moksu.manifests.limits import MAX_DEPTH, TOO_DEEP
from moksu.manifests.source import Source

_CONTENT = re.compile(r"\S")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
# NaN and Infinity stay text, which no numeric field accepts.
_DECODER = json.JSONDecoder(parse_float=scalars.parse_number, parse_constant=str)


class NotJson(InputError):
    """The text may still be YAML."""


def read_json(name: str, text: str) -> Iterator[tuple[Any, Source]]:
    end, line = 0, 1
    while content := _CONTENT.search(text, end):
        start = content.start()
        line += text.count("\n", end, start)
        value, end = decode_value(name, text, start, line)
        yield value, Source(name, text[start:end], line)
        line += text.count("\n", start, end)


def decode_value(name: str, text: str, start: int, line: int) -> tuple[Any, int]:
    """The value at `start`, which is on `line`, and where it ends."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        line += text.count("\n", start, error.pos)
        raise NotJson(f"{name}:{line}: invalid JSON: {error.msg} (column {error.colno})") from None
    except ValueError:
        raise InputError(f"{name}:{line}: holds a number with too many digits") from None
    except RecursionError:
        raise InputError(f"{name}:{line}: {TOO_DEEP}") from None
    if _deeper_than(value, MAX_DEPTH):
        raise InputError(f"{name}:{line}: {TOO_DEEP}")
    if _SURROGATE_ESCAPE.search(text, start, end):
        value = _without_lone_surrogates(value)
    return value, end


def _deeper_than(value: Any, limit: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            break
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
    return bool(level)


def _without_lone_surrogates(value: Any) -> Any:
    """Half a surrogate pair cannot be encoded again; kubectl replaces it too."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
