"""Why no offering has the devices that a pod claims."""

from collections.abc import Iterator, Sequence

from moksu.api.devices import NodeDevice
from moksu.catalog.types import InstanceType
from moksu.devices.allocator import allocate, selected
from moksu.devices.counters import Demands
from moksu.devices.demands import Need
from moksu.devices.selectors import DeviceProblem, accepts, shown
from moksu.planning.capacity.devices import inventories_of
from moksu.planning.capacity.scope import Scope
from moksu.planning.model.bits import Bits, members
from moksu.planning.model.resource_claims import unsupported_devices

_STATE_DEVICES = "allow a type that has such devices in the pool, or state the type's devices in the catalog"


def needs_text(demands: Demands) -> str:
    def text(need: Need) -> str:
        amount = "all devices" if need.count is None else f"{need.count} device{'s' * (need.count != 1)}"
        return f"{amount} of the class {need.device_class}"

    return " and ".join(" or else ".join(map(text, needs)) for demand in demands for needs in demand)


def explain_devices(scope: Scope, demands: Demands, offerings: Bits) -> tuple[str, str]:
    """The reason and the fix, where none of these offerings can meet the demands."""
    known, needed = inventories_of(scope.cluster).types, f"needs {needs_text(demands)}"
    rows = (scope.table.offerings[offering] for offering in members(offerings))
    pools_and_types = dict.fromkeys((row.pool.name, row.instance_type) for row in rows)
    by_type = {instance_type: known.of(pool, instance_type) for pool, instance_type in pools_and_types}
    by_type = {instance_type: devices for instance_type, devices in by_type.items() if devices}
    needs = [need for demand in demands for alternatives in demand for need in alternatives]
    elsewhere = unsupported_devices(scope.snapshot)
    of_types = [(found, found.device.unsupported) for devices in by_type.values() for found in devices]
    for found, kind in (*of_types, *elsewhere):
        if kind and any(_accepted(need.selectors, [found]) for need in needs):
            message = f"{needed}; moksu does not support those of {found.driver}, which are {kind}"
            return message, "run the pod on a static pool, or claim whole devices"
    if not by_type:
        return f"{needed}; no allowed type is known to have any", _STATE_DEVICES
    for instance_type, problem in _problems(demands, by_type):
        if known.was_seen(instance_type):
            return (
                f"{problem} ({instance_type.name})",
                "correct the selector, or test for the attribute with has()",
            )
        unseen = f"{problem} ({instance_type.name}, of which no node has published its devices yet)"
        return (
            unseen,
            "correct the selector, state the type's devices in the catalog, or run one node of the type",
        )
    return _shortfall(demands, by_type, needed), _STATE_DEVICES


def _problems(
    demands: Demands, by_type: dict[InstanceType, tuple[NodeDevice, ...]]
) -> Iterator[tuple[InstanceType, DeviceProblem]]:
    for instance_type, devices in by_type.items():
        try:
            allocate(demands, devices)
        except DeviceProblem as problem:
            yield instance_type, problem


def _shortfall(demands: Demands, by_type: dict[InstanceType, tuple[NodeDevice, ...]], needed: str) -> str:
    """Names the first request that no type can meet by itself."""
    for alternatives in (alternatives for demand in demands for alternatives in demand):
        most = {
            need: max((len(selected(need, own)), kind.name) for kind, own in by_type.items())
            for need in alternatives
        }
        if any(most[need][0] >= (need.count or 1) for need in alternatives):
            continue
        need = alternatives[0]
        matches, type_name = most[need]
        if matches:
            return f"{needed}; the most that an allowed type has is {matches} ({type_name})"
        for end, expression in enumerate(need.selectors, 1):
            if not any(_accepted(need.selectors[:end], own) for own in by_type.values()):
                return f"{needed}; no device of an allowed type matches {shown(expression)}"
    matched = {name for demand in demands for needs in demand for need in needs for _, name in need.matching}
    together = f"with the same {', '.join(sorted(matched))}" if matched else "free at once"
    return f"{needed}; no allowed type is known to have them all {together}"


def _accepted(selectors: Sequence[str], devices: Sequence[NodeDevice]) -> bool:
    try:
        return any(all(accepts(expression, device) for expression in selectors) for device in devices)
    except DeviceProblem:
        return False
