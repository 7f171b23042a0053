"""What is wrong with one field's value."""

from collections.abc import Callable, Iterator
from typing import Any

from moksu.api.errors import InputError
from moksu.api.fields import FieldPath, Problem, shown
from moksu.api.quantity import Quantity, parse_quantity


def quantity_problems(path: FieldPath, quantity: Quantity) -> Iterator[Problem]:
    try:
        if parse_quantity(quantity) < 0:
            yield Problem(path, f"cannot be negative, as {shown(quantity)} is")
    except InputError as error:
        yield Problem(path, str(error))


def unreadable(path: FieldPath, parse: Callable[[str], Any], text: str | None) -> Iterator[Problem]:
    """The parser's complaint about a field, if the field is set."""
    try:
        if text is not None:
            parse(text)
    except InputError as error:
        yield Problem(path, str(error))


def amount_problems(path: FieldPath, amounts: dict[str, Any]) -> Iterator[Problem]:
    for name, quantity in amounts.items():
        yield from quantity_problems((*path, name), quantity)
