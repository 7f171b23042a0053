"""Turns the resource claims of a pass's pods into requests, and into the offerings and nodes that can meet them.

Everything after this packs devices as it does any resource. `device_rules` adds the two rules between pods.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from moksu.api.devices import requested_drivers
from moksu.api.pod import Pod
from moksu.devices.counters import Demands, DeviceInventory, count_devices
from moksu.planning.capacity.devices import inventories_of
from moksu.planning.capacity.offerings import OfferingTable
from moksu.planning.capacity.scope import Scope
from moksu.planning.filters.node_affinity import matching_selector
from moksu.planning.model.bits import Bits, from_array
from moksu.planning.model.label_index import LabelIndex
from moksu.planning.model.resource_claims import ClaimReader, PodClaims

if TYPE_CHECKING:
    from moksu.planning.constraints.pod_classes import PodClass

CLAIMS_RULE = "resource-claims"
COUNTER = "resource.k8s.io/devices-"
"""The start of the names of the resources that stand for devices. They mean nothing outside one pass."""
_IGNORED = "uses resource claims, and IGNORE_DRA_REQUESTS is set"


@dataclass(frozen=True, slots=True)
class ClassDevices:
    claims: PodClaims
    demands: Demands
    """What placing one pod allocates."""
    kind: int
    """Classes with equal demands share this number."""
    rivals: frozenset[int]
    """The kinds whose pods may not share a node with these."""
    allocates: tuple[str, ...]
    """The shared claims whose devices this class's only pod takes."""
    follows: tuple[str, ...]
    """The shared claims whose devices another pod of the pass takes."""
    offerings: Bits
    nodes: Bits
    preferred: tuple[tuple[Bits, Bits], ...]
    """The offerings and nodes that give the first alternatives, then those that give the next as well."""
    drivers: frozenset[str]

    def suiting(self, labelled: LabelIndex) -> Bits:
        result = self.offerings if isinstance(labelled, OfferingTable) else self.nodes
        for selector in self.claims.topology:
            result &= matching_selector(labelled, selector)
        return result


@dataclass(frozen=True)
class _Part:
    """Pods of one class whose claims are alike."""

    pod_class: "PodClass"
    claims: PodClaims
    allocates: tuple[str, ...]

    @property
    def demands(self) -> Demands:
        return self.claims.own + tuple(demand for key, demand in self.claims.shared if key in self.allocates)


def with_devices(classes: list["PodClass"], scope: Scope) -> list["PodClass"]:
    """Splits the classes that have claims, and gives the scope the resources that they then request."""
    claiming = [
        pod_class for pod_class in classes if pod_class.spec.resource_claims and not pod_class.problem
    ]
    if not claiming:
        return classes
    if scope.settings.planning.ignore_dra_requests:
        for pod_class in claiming:
            pod_class.problem = (CLAIMS_RULE, _IGNORED)
        return classes
    reader = ClaimReader(scope.snapshot, {pod.key for own in claiming for pod in own.pods if pod.node_name})
    allocated: set[str] = set()
    parts = {
        pod_class: list(_split(pod_class, reader, allocated))
        for pod_class in sorted(claiming, key=lambda pod_class: (pod_class.virtual, -pod_class.priority))
    }
    all_demands = list(dict.fromkeys(part.demands for own in parts.values() for part in own))
    places = _Places(scope, all_demands)
    for part in (part for own in parts.values() for part in own):
        if part.claims.problem:
            part.pod_class.problem = (CLAIMS_RULE, part.claims.problem)
        else:
            places.describe(part)
    return [
        result
        for pod_class in classes
        for result in ([part.pod_class for part in parts[pod_class]] if pod_class in parts else [pod_class])
    ]


def _split(pod_class: "PodClass", reader: ClaimReader, allocated: set[str]) -> Iterator[_Part]:
    alike: dict[tuple[PodClaims, tuple[str, ...]], list[Pod]] = defaultdict(list)
    for pod in pod_class.pods:
        claims = reader.claims_of(pod)
        allocates = tuple(key for key, _ in claims.shared if key not in allocated)
        allocated.update(allocates)
        alike[claims, allocates].append(pod)
    for (claims, allocates), pods in alike.items():
        yield _Part(replace(pod_class, pods=pods), claims, allocates)


class _Places:
    """The offerings and nodes of a pass, each as the number of its inventory."""

    def __init__(self, scope: Scope, all_demands: Sequence[Demands]) -> None:
        self._scope = scope
        self._kinds = {demands: kind for kind, demands in enumerate(all_demands)}
        inventories, numbers = inventories_of(scope.cluster), dict[DeviceInventory, int]()

        def numbered(own: Sequence[DeviceInventory]) -> NDArray[np.intp]:
            return np.array([numbers.setdefault(inventory, len(numbers)) for inventory in own], dtype=np.intp)

        self._of_offerings = numbered(inventories.of_offerings(scope.room))
        self._of_nodes = numbered(inventories.of_nodes)
        self._counting = count_devices(all_demands, list(numbers))
        for number, counter in enumerate(self._counting.counters):
            capacities = np.array([counter.capacities[place] for place in numbers.values()], dtype=np.int64)
            scope.add_resource(
                f"{COUNTER}{number}", capacities[self._of_offerings], capacities[self._of_nodes]
            )

    def describe(self, part: _Part) -> None:
        counting, kind = self._counting, self._kinds[part.demands]
        usages = counting.usages[kind]
        drivers = frozenset(driver for usage in usages if usage for driver in usage.drivers)
        ranks = sorted({usage.rank for usage in usages if usage})
        *preferred, (offerings, nodes) = [
            self._where([usage is not None and usage.rank <= rank for usage in usages])
            for rank in ranks or [0]
        ]
        part.pod_class.requests = part.pod_class.requests | {
            f"{COUNTER}{number}": amount
            for number, counter in enumerate(counting.counters)
            if (amount := counter.amounts.get(kind))
        }
        part.pod_class.devices = ClassDevices(
            claims=part.claims,
            demands=part.demands,
            kind=kind,
            rivals=frozenset(other for pair in counting.rivals if kind in pair for other in pair) - {kind},
            allocates=part.allocates,
            follows=tuple(key for key, _ in part.claims.shared if key not in part.allocates),
            offerings=offerings,
            nodes=nodes | self._unlaunched_for(drivers),
            preferred=tuple(preferred),
            drivers=drivers,
        )

    def _where(self, by_inventory: Sequence[bool]) -> tuple[Bits, Bits]:
        flags = np.array(by_inventory, dtype=np.bool_)
        return from_array(flags[self._of_offerings]), from_array(flags[self._of_nodes])

    def _unlaunched_for(self, drivers: frozenset[str]) -> Bits:
        """Such a claim has no inventory yet: it is judged by the offerings that it may become."""
        claims = ((index, self._scope.cluster.nodes[index].claim) for index in self._scope.options)
        return sum(1 << index for index, claim in claims if claim and drivers & requested_drivers(claim))
