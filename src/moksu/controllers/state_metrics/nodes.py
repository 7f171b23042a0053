"""The gauges of each node."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from moksu.api import labels
from moksu.api.class_kinds import DEFAULT_KIND, NodeClassKind
from moksu.api.core import Node
from moksu.api.quantity import CPU, Resources
from moksu.kube.metrics import ScrapedGauge, label_text
from moksu.planning.snapshot import Snapshot

_WELL_KNOWN = (
    *(labels.NODE_POOL, labels.CAPACITY_TYPE, labels.INSTANCE_TYPE, labels.ZONE),
    *(labels.REGION, labels.ARCH, labels.OS, labels.WINDOWS_BUILD),
)


def _label_names(kind: NodeClassKind) -> dict[str, str]:
    keys = (*_WELL_KNOWN, *kind.metric_labels)
    return {key: key.rpartition("/")[2].replace("-", "_").replace(".", "_") for key in keys}


_LABELS = ("node_name", "managed", *_label_names(DEFAULT_KIND).values())


@dataclass(frozen=True, slots=True)
class Load:
    node: Node
    managed: bool
    allocatable: Resources
    overhead: Resources
    requests: defaultdict[str, int]
    limits: defaultdict[str, int]
    daemon_requests: defaultdict[str, int]
    daemon_limits: defaultdict[str, int]


def _gauge(name: str, meaning: str) -> ScrapedGauge:
    return ScrapedGauge(f"karpenter_nodes_{name}", meaning, ("resource_type", *_LABELS))


_AMOUNTS: dict[ScrapedGauge, Callable[[Load], Mapping[str, int]]] = {
    _gauge("allocatable", "What a node offers to pods."): lambda load: load.allocatable,
    _gauge("system_overhead", "A node's capacity less its allocatable."): lambda load: load.overhead,
    _gauge("total_pod_requests", "What a node's pods request, DaemonSets included."): lambda load: (
        load.requests
    ),
    _gauge("total_pod_limits", "The limits of a node's pods, DaemonSets included."): lambda load: load.limits,
    _gauge("total_daemon_requests", "What a node's DaemonSet pods request."): lambda load: (
        load.daemon_requests
    ),
    _gauge("total_daemon_limits", "The limits of a node's DaemonSet pods."): lambda load: load.daemon_limits,
}
AGE = ScrapedGauge("karpenter_nodes_current_lifetime_seconds", "A node's age.", _LABELS)


def load_of(node: Node, snapshot: Snapshot) -> Load:
    allocatable = node.allocatable
    overhead = {name: amount - allocatable.get(name, 0) for name, amount in node.capacity.items()}
    managed = snapshot.claim_of(node) is not None
    load = Load(node, managed, allocatable, overhead, *(defaultdict(int) for _ in range(4)))
    for pod in snapshot.pods_on(node):
        _add(load.requests, pod.spec.requests)
        _add(load.limits, pod.spec.limits)
        if pod.is_daemon:
            _add(load.daemon_requests, pod.spec.requests)
            _add(load.daemon_limits, pod.spec.limits)
    return load


def _add(sums: defaultdict[str, int], amounts: Resources) -> None:
    for name, amount in amounts.items():
        sums[name] += amount


def lines(loads: Sequence[Load], now: float, kind: NodeClassKind) -> Iterator[str]:
    described, names = [], _label_names(kind)
    for load in loads:
        own = ((name, load.node.labels.get(key, "")) for key, name in names.items())
        identity = (("node_name", load.node.name), ("managed", str(load.managed).lower()))
        described.append((label_text((*identity, *own)), load))
        yield ""
    for gauge, amounts_of in _AMOUNTS.items():
        yield from gauge.lines(
            each for text, load in described for each in by_resource(text, amounts_of(load))
        )
    yield from AGE.lines((text, round(now - load.node.created_at, 3)) for text, load in described)


def by_resource(text: str, amounts: Mapping[str, int]) -> Iterator[tuple[str, float]]:
    """A series for each resource, with CPU in cores."""
    for name, amount in amounts.items():
        yield f"{text},{resource_label(name)}", amount / 1000 if name == CPU else amount


@lru_cache(maxsize=256)
def resource_label(name: str) -> str:
    return label_text([("resource_type", name.lower().replace("-", "_"))])
