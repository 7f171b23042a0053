"""Whether a CEL selector accepts a device."""

import re
from functools import lru_cache
from typing import Any

from moksu.api.devices import DeviceAttribute, NodeDevice
from moksu.api.errors import MoksuError

MAX_LENGTH = 10 * 1024
"""Kubernetes' own limit."""
MAX_ADDITIONS = 6
_SHOWN_LENGTH = 200
_VERDICTS_KEPT = 200_000

_STRING = re.compile(
    r"""'''.*?'''|\"\"\".*?\"\"\"|[rR]'[^']*'|[rR]"[^"]*"|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|//[^\n]*""",
    re.S,
)
_BUILDS_STRINGS = re.compile(r"\.\s*(replace|join|format|quote)\s*\(")
_DOMAIN = re.compile(r"""(attributes|capacity)\s*\[\s*['"]([^'"]*)['"]\s*\]""")


class DeviceProblem(MoksuError):
    """Why a claim cannot be planned for. The message follows the name of a pod."""


_verdicts: dict[tuple[str, str, bytes], bool | str] = {}


def accepts(expression: str, device: NodeDevice) -> bool:
    """Raises DeviceProblem where kube-scheduler would meet an error, as on an attribute that is not there."""
    key = (expression, device.driver, device.device.digest)
    if (verdict := _verdicts.get(key)) is None:
        if len(_verdicts) >= _VERDICTS_KEPT:
            _verdicts.clear()
        verdict = _verdicts[key] = _evaluate(expression, device)
    if isinstance(verdict, str):
        raise DeviceProblem(
            f"the selector {shown(expression)} fails on a device of {device.driver}: {verdict}"
        )
    return verdict


def check_selector(expression: str) -> None:
    """Raises DeviceProblem if it does not compile."""
    if isinstance(program := _compiled(expression), str):
        raise DeviceProblem(f"the selector {shown(expression)} does not compile: {program}")


def shown(expression: str) -> str:
    text = " ".join(expression.split())
    return f"`{text[:_SHOWN_LENGTH]}{'…' if len(text) > _SHOWN_LENGTH else ''}`"


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    """The program, or why there is none.

    The library bounds iterations and depth, but not the size of values, so whatever can multiply that is bounded here.
    """
    from moksu.devices import cel  # only clusters with claims pay for loading it

    if len(expression) > MAX_LENGTH:
        return f"it is longer than {MAX_LENGTH} characters"
    code = _STRING.sub("", expression)
    if builder := _BUILDS_STRINGS.search(code):
        return f"moksu does not evaluate {builder[1]}(), whose cost has no bound"
    if code.count("+") > MAX_ADDITIONS:
        return f"moksu evaluates at most {MAX_ADDITIONS} uses of +"
    try:
        program = cel.environment().compile(expression)
    except UnicodeDecodeError:  # the library cuts its message in the middle of a character
        return "it has a syntax error beside a character that is not ASCII"
    except RuntimeError as error:
        return _reason(str(error))
    return program if program.return_type().name() in ("BOOL", "DYN") else "its result is not true or false"


def _evaluate(expression: str, device: NodeDevice) -> bool | str:
    if isinstance(program := _compiled(expression), str):
        return program
    try:
        variable = _variable(device)
        result = program.eval(data={"device": variable}).value()
        if not isinstance(result, bool):
            # In Kubernetes, looking up a domain that the device lacks gives an empty map, though `in` denies it.
            for field, domain in _DOMAIN.findall(expression):
                variable[field].setdefault(domain, {})
            result = program.eval(data={"device": variable}).value()
    except (RuntimeError, ValueError) as error:
        return _reason(str(error))
    return result if isinstance(result, bool) else _reason(str(result))


def _variable(found: NodeDevice) -> dict[str, Any]:
    from moksu.devices import cel

    def value_of(attribute: DeviceAttribute) -> object:
        if attribute.version is not None:
            return cel.version(attribute.version)
        values = (attribute.integer, attribute.boolean, attribute.string)
        return next((value for value in values if value is not None), None)

    def by_domain(values: dict[str, object]) -> dict[str, dict[str, object]]:
        domains: dict[str, dict[str, object]] = {}
        for qualified_name, value in values.items():
            domain, _, name = qualified_name.rpartition("/")
            if value is not None:
                domains.setdefault(domain or found.driver, {})[name] = value
        return domains

    device = found.device
    return {
        "driver": found.driver,
        "allowMultipleAllocations": device.allow_multiple_allocations,
        "attributes": by_domain({name: value_of(attribute) for name, attribute in device.attributes.items()}),
        "capacity": by_domain({name: cel.quantity(amount.value) for name, amount in device.capacity.items()}),
    }


def _reason(message: str) -> str:
    """The first line, without the library's status codes."""
    return re.sub(r"^(?:[A-Z_]+: )+(?:<input>:)?| \[[A-Z_]+\]$", "", message.partition("\n")[0])[
        :_SHOWN_LENGTH
    ]
