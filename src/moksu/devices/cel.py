"""The CEL environment of device selectors, with Kubernetes' quantity and semantic version functions.

The library has no opaque values, so a quantity or a version travels as bytes: a tag, then a spelling that
equal values share, which makes `==` work. No attribute holds bytes, so nothing can be mistaken for one.
"""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
from semver import Version

from moksu.api.errors import InputError
from moksu.api.quantity import Quantity, parse_quantity

_QUANTITY, _VERSION = b"q", b"v"
_LOOSE_VERSION = re.compile(r"v?0*(\d+)(?:\.0*(\d+)(?:\.0*(\d+)(.*))?)?", re.ASCII)


def quantity(text: Quantity) -> bytes:
    try:
        return _from_fraction(parse_quantity(text))
    except InputError as error:
        raise ValueError(str(error)) from None


def version(text: str, normalize: bool = False) -> bytes:
    """Normalising drops a leading `v` and leading zeros, and fills in a missing minor or patch number."""
    if normalize and (loose := _LOOSE_VERSION.fullmatch(text)):
        text = f"{loose[1]}.{loose[2] or 0}.{loose[3] or 0}{loose[4] or ''}"
    return _VERSION + str(Version.parse(text).replace(build=None)).encode()


def _from_fraction(value: Fraction) -> bytes:
    return _QUANTITY + str(value).encode()


def _fraction(value: bytes | int) -> Fraction:
    if isinstance(value, int):
        return Fraction(value)
    if not value.startswith(_QUANTITY):
        raise ValueError("expected a quantity")
    return Fraction(value[1:].decode())


def _version(value: bytes) -> Version:
    if not value.startswith(_VERSION):
        raise ValueError("expected a semantic version")
    return Version.parse(value[1:].decode())


def _compare(left: bytes, right: bytes) -> int:
    if left.startswith(_VERSION):
        return _version(left).compare(_version(right))
    return _sign(_fraction(left) - _fraction(right))


def _sign(value: Fraction) -> int:
    return (value > 0) - (value < 0)


def _as_integer(value: bytes) -> int:
    if (exact := _fraction(value)).denominator != 1:
        raise ValueError("cannot convert value to integer")
    return int(exact)


def _parses(parse: Callable[..., bytes]) -> Callable[..., bool]:
    def check(*arguments: Any) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check


@cache
def environment() -> cel.Env:
    """Its evaluator gives up after 10,000 iterations of comprehensions."""
    boolean, integer, text, value = cel.Type.BOOL, cel.Type.INT, cel.Type.STRING, cel.Type.BYTES

    def declare(
        name: str, result: cel.Type, run: Callable[..., Any], *signatures: list[cel.Type]
    ) -> cel.FunctionDecl:
        overloads = [
            cel.Overload(f"{name}_{index}", result, parameters, is_member=parameters[0] == value, impl=run)
            for index, parameters in enumerate(signatures)
        ]
        return cel.FunctionDecl(name, overloads)

    one, two, with_integer = [value], [value, value], [value, integer]
    functions = [
        declare("quantity", value, quantity, [text]),
        declare("isQuantity", boolean, _parses(quantity), [text]),
        declare("semver", value, version, [text], [text, boolean]),
        declare("isSemver", boolean, _parses(version), [text], [text, boolean]),
        declare("compareTo", integer, _compare, two),
        declare("isGreaterThan", boolean, lambda left, right: _compare(left, right) > 0, two),
        declare("isLessThan", boolean, lambda left, right: _compare(left, right) < 0, two),
        declare("add", value, lambda a, b: _from_fraction(_fraction(a) + _fraction(b)), two, with_integer),
        declare("sub", value, lambda a, b: _from_fraction(_fraction(a) - _fraction(b)), two, with_integer),
        declare("sign", integer, lambda amount: _sign(_fraction(amount)), one),
        declare("isInteger", boolean, lambda amount: _fraction(amount).denominator == 1, one),
        declare("asInteger", integer, _as_integer, one),
        declare("asApproximateFloat", cel.Type.DOUBLE, lambda amount: float(_fraction(amount)), one),
        declare("major", integer, lambda number: _version(number).major, one),
        declare("minor", integer, lambda number: _version(number).minor, one),
        declare("patch", integer, lambda number: _version(number).patch, one),
    ]
    return cel.NewEnv(
        variables={"device": cel.Type.Map(text, cel.Type.DYN)},
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()],
        functions=functions,
    )
