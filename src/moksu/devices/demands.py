"""What a claim asks for, with its device classes looked up. Equal demands compare equal, whatever their claims."""

from collections.abc import Mapping
from dataclasses import dataclass

from moksu.api.core import Toleration
from moksu.api.devices import (
    ALL,
    EXACT_COUNT,
    DeviceAlternative,
    DeviceClass,
    DeviceRequest,
    ResourceClaimSpec,
)
from moksu.devices.selectors import DeviceProblem, check_selector

MAX_DEVICES = 32
"""Kubernetes' limit on the devices of one claim, and on its requests."""


@dataclass(frozen=True)
class Need:
    """One way to meet a request."""

    name: str
    """`request`, or `request/alternative`."""
    device_class: str
    selectors: tuple[str, ...]
    """The class's, then the request's own."""
    count: int | None
    """None asks for all that match."""
    tolerations: tuple[Toleration, ...]
    matching: tuple[tuple[int, str], ...]
    """The `matchAttribute` constraints that apply, each with its position in the claim."""


Demand = tuple[tuple[Need, ...], ...]
"""For each request of one claim, its alternatives in order of priority."""


def demand_of(spec: ResourceClaimSpec, classes: Mapping[str, DeviceClass]) -> Demand:
    """Raises DeviceProblem, naming the field, for whatever moksu cannot plan for."""
    for constraint in spec.devices.constraints:
        if not constraint.match_attribute:
            kind = (
                "a distinctAttribute constraint" if constraint.distinct_attribute else "an unknown constraint"
            )
            raise DeviceProblem(f"moksu does not support {kind}")
    if len(spec.devices.requests) > MAX_DEVICES:
        raise DeviceProblem(f"Kubernetes allows a claim at most {MAX_DEVICES} requests")
    return tuple(_needs(request, spec, classes) for request in spec.devices.requests)


def _needs(
    request: DeviceRequest, spec: ResourceClaimSpec, classes: Mapping[str, DeviceClass]
) -> tuple[Need, ...]:
    named = [(f"{request.name}/{choice.name}", choice) for choice in request.first_available]
    if request.exactly is not None:
        named = [(request.name, request.exactly)]
    if not named:
        raise DeviceProblem(f"the request {request.name} has neither exactly nor firstAvailable")
    return tuple(
        Need(
            name=name,
            device_class=choice.device_class_name,
            selectors=_selectors(choice, classes),
            count=_count(choice),
            tolerations=choice.tolerations,
            matching=tuple(
                (position, constraint.match_attribute)
                for position, constraint in enumerate(spec.devices.constraints)
                if not constraint.requests or {request.name, name} & set(constraint.requests)
            ),
        )
        for name, choice in named
    )


def _count(choice: DeviceAlternative) -> int | None:
    if choice.admin_access:
        raise DeviceProblem("moksu does not support adminAccess")
    if choice.capacity is not None:
        raise DeviceProblem("moksu does not support requests for consumable capacity")
    if choice.allocation_mode == ALL:
        return None
    if choice.allocation_mode not in (EXACT_COUNT, ""):
        raise DeviceProblem(f"moksu does not support the allocationMode {choice.allocation_mode[:40]}")
    return choice.count or 1


def _selectors(choice: DeviceAlternative, classes: Mapping[str, DeviceClass]) -> tuple[str, ...]:
    device_class = classes.get(choice.device_class_name)
    if device_class is None:
        raise DeviceProblem(f"the DeviceClass {choice.device_class_name[:253]} does not exist")
    expressions = []
    for selector in (*device_class.spec.selectors, *choice.selectors):
        if selector.cel is None:
            raise DeviceProblem("moksu supports only CEL selectors")
        check_selector(selector.cel.expression)
        expressions.append(selector.cel.expression)
    return tuple(expressions)
