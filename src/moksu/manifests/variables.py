"""Variables and placeholders that were never filled in, as in a manifest copied from a walkthrough."""

import re
from collections.abc import Iterator
from typing import Any

from moksu.api.fields import FieldPath, Problem

_VARIABLE = re.compile(r"\$\{[A-Za-z_][^}\n]{0,200}\}|\$[A-Z][A-Z0-9_]{2,}|<<[A-Z][A-Z0-9_]*>>")
# Scripts expand their own variables when they run.
_SCRIPT_FIELDS = frozenset({"userData", "command", "args", "env", "annotations", "managedFields"})


def unexpanded(value: Any, path: FieldPath = ()) -> Iterator[Problem]:
    """Each field whose key or value holds a variable."""
    if isinstance(value, dict):
        for key, child in value.items():
            if "$" in key or "<" in key:
                yield from unexpanded(key, (*path, key))
            if key not in _SCRIPT_FIELDS:
                yield from unexpanded(child, (*path, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from unexpanded(child, (*path, index))
    elif isinstance(value, str) and (match := _VARIABLE.search(value)):
        yield Problem(path, f"{match[0]} is not expanded: put a value in its place")
