"""Chooses whole devices of one node for a pod's claims, as kube-scheduler does.

Requests are met in order, each by its first alternative and first devices that leave a way to meet the rest.
Devices go by their position in the node's list.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from moksu.api.core import NO_EXECUTE, NO_SCHEDULE, tolerates
from moksu.api.devices import DeviceAttribute, NodeDevice
from moksu.devices.demands import MAX_DEVICES, Demand, Need
from moksu.devices.selectors import DeviceProblem, accepts

_MAX_STEPS = 20_000
_UNKNOWN = DeviceAttribute()

_Values = Mapping[tuple[int, int], DeviceAttribute]
"""By claim and constraint, the value that the devices chosen so far share."""
_Choices = Iterator[tuple[tuple[int, ...], _Values]]


@dataclass(frozen=True)
class Pick:
    """How one request is met."""

    claim: int
    need: Need
    rank: int
    """The position of the alternative."""
    devices: tuple[int, ...]


def allocate(
    demands: Sequence[Demand], devices: Sequence[NodeDevice], taken: Set[int] = frozenset()
) -> tuple[Pick, ...] | None:
    """None if the devices that are not taken do not suffice. Raises DeviceProblem if a selector fails."""
    return _Search(demands, devices, taken).run()


def selected(need: Need, devices: Sequence[NodeDevice]) -> list[int]:
    """Those that the selectors accept, whether or not they can be had."""
    return [
        position
        for position, device in enumerate(devices)
        if all(accepts(expression, device) for expression in need.selectors)
    ]


def candidates(need: Need, devices: Sequence[NodeDevice], taken: Set[int]) -> list[int]:
    """Those that could serve the need. A request for all is met by nothing less than every match."""
    matches = selected(need, devices)
    if need.count is None:
        return matches
    return [position for position in matches if position not in taken and _is_usable(devices[position], need)]


def _is_usable(found: NodeDevice, need: Need) -> bool:
    return not found.device.unsupported and all(
        taint.effect not in (NO_SCHEDULE, NO_EXECUTE) or tolerates(need.tolerations, taint)
        for taint in found.device.taints
    )


class _Search:
    def __init__(self, demands: Sequence[Demand], devices: Sequence[NodeDevice], taken: Set[int]) -> None:
        self._devices = devices
        self._taken = taken
        self._requests = [(claim, needs) for claim, demand in enumerate(demands) for needs in demand]
        self._candidates = {
            need: candidates(need, devices, taken) for _, needs in self._requests for need in needs
        }
        self._steps = 0
        # Devices that no request or constraint tells apart are tried once, which keeps the search short.
        self._kinds = [
            tuple(
                position in usable and tuple(device.attribute(name) for _, name in need.matching)
                for need, usable in self._candidates.items()
            )
            for position, device in enumerate(devices)
        ]

    def run(self) -> tuple[Pick, ...] | None:
        return self._complete((), {})

    def _complete(self, picks: tuple[Pick, ...], values: _Values) -> tuple[Pick, ...] | None:
        if len(picks) == len(self._requests):
            return picks
        claim, needs = self._requests[len(picks)]
        used = {position for pick in picks for position in pick.devices}
        room = MAX_DEVICES - sum(len(pick.devices) for pick in picks if pick.claim == claim)
        for rank, need in enumerate(needs):
            if not 0 < (need.count or len(self._candidates[need])) <= room:
                continue
            if need.count is None:
                choices = self._all(claim, need, used, values)
            else:
                free = [position for position in self._candidates[need] if position not in used]
                choices = self._some(claim, need, free, need.count, values)
            for chosen, shared in choices:
                if complete := self._complete((*picks, Pick(claim, need, rank, chosen)), shared):
                    return complete
        return None

    def _all(self, claim: int, need: Need, used: Set[int], values: _Values) -> _Choices:
        for position in self._candidates[need]:
            if position in used or position in self._taken or not _is_usable(self._devices[position], need):
                return
            if (shared := self._with(claim, need, position, values)) is None:
                # kube-scheduler takes this for an error, and tries no other alternative.
                raise DeviceProblem(
                    f"the request {need.name} is for all devices, and they break its matchAttribute"
                )
            values = shared
        yield tuple(self._candidates[need]), values

    def _some(self, claim: int, need: Need, free: Sequence[int], count: int, values: _Values) -> _Choices:
        if not count:
            yield (), values
            return
        tried = set()
        for index, position in enumerate(free[: max(len(free) - count + 1, 0)]):
            if self._kinds[position] in tried:
                continue
            tried.add(self._kinds[position])
            if (shared := self._with(claim, need, position, values)) is not None:
                for rest, final in self._some(claim, need, free[index + 1 :], count - 1, shared):
                    yield (position, *rest), final

    def _with(self, claim: int, need: Need, position: int, values: _Values) -> _Values | None:
        """The shared values once the device is chosen, or None if it breaks a constraint."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise DeviceProblem(f"no allocation was found in {_MAX_STEPS:,} steps")
        shared = dict(values)
        for constraint, name in need.matching:
            value = self._devices[position].attribute(name)
            if value is None or value == _UNKNOWN or shared.setdefault((claim, constraint), value) != value:
                return None
        return shared
