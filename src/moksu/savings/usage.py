"""How far pods' requests exceed what metrics-server says that they use."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from moksu.api.errors import InputError
from moksu.api.meta import Object
from moksu.api.model import Json, Model
from moksu.api.quantity import CPU, MEMORY, Quantity, Resources, parse_resources, total
from moksu.api.resources import untyped
from moksu.planning.snapshot import Snapshot

POD_METRICS = untyped("metrics.k8s.io/v1beta1", "PodMetrics", "pods", namespaced=True)

_MOST_WORKLOADS = 10
_GIB = 2**30
_GIB_AS_DEAR_AS_A_CPU = 8
"""Roughly, in the general-purpose types of each cloud. It only ranks workloads."""


class _Container(Model):
    usage: dict[str, Quantity] = {}


class _PodMetrics(Object):
    containers: tuple[_Container, ...] = ()


class Use(Model, omit_defaults=False):
    name: str
    cpu_requested: float
    cpu_used: float
    memory_requested_gib: float = msgspec.field(name="memoryRequestedGiB")
    memory_used_gib: float = msgspec.field(name="memoryUsedGiB")

    @property
    def excess(self) -> float:
        memory = max(self.memory_requested_gib - self.memory_used_gib, 0)
        return max(self.cpu_requested - self.cpu_used, 0) + memory / _GIB_AS_DEAR_AS_A_CPU


class RequestsAndUse(Model, omit_defaults=False):
    total: Use
    workloads: list[Use]
    """Those whose requests exceed their use the most."""


def usage_of(metrics: Iterable[Json], snapshot: Snapshot) -> RequestsAndUse | None:
    """Only pods that have a measurement count."""
    used: dict[str, Resources] = {}
    for body in metrics:
        try:
            measured = msgspec.convert(body, _PodMetrics)
            used[measured.key] = total(parse_resources(part.usage) for part in measured.containers)
        except (msgspec.ValidationError, InputError):
            continue
    by_workload: dict[str, list[tuple[Resources, Resources]]] = defaultdict(list)
    for pod in snapshot.pods():
        if pod.key in used:
            by_workload[pod.workload].append((pod.requests, used[pod.key]))
    if not by_workload:
        return None
    ranked = sorted((_use(*entry) for entry in by_workload.items()), key=lambda use: (-use.excess, use.name))
    everything = _use("all", [pair for pairs in by_workload.values() for pair in pairs])
    return RequestsAndUse(total=everything, workloads=[use for use in ranked[:_MOST_WORKLOADS] if use.excess])


def _use(name: str, pairs: list[tuple[Resources, Resources]]) -> Use:
    requested, used = total(pair[0] for pair in pairs), total(pair[1] for pair in pairs)
    return Use(
        name=name,
        cpu_requested=requested.get(CPU, 0) / 1000,
        cpu_used=used.get(CPU, 0) / 1000,
        memory_requested_gib=round(requested.get(MEMORY, 0) / _GIB, 3),
        memory_used_gib=round(used.get(MEMORY, 0) / _GIB, 3),
    )
