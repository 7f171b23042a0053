"""The `operator_` metrics: each kind's conditions, their changes, and how long deletions take."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache

from prometheus_client import REGISTRY, Counter, Histogram

from moksu.api import labels
from moksu.api.class_kinds import DEFAULT_KIND, NodeClassKind
from moksu.api.meta import Object
from moksu.kube.metrics import ScrapedGauge, label_text

_BUCKETS = tuple(0.5 * 2**power for power in range(15))
_CONDITION = ("type", "status", "reason")


class KindMetrics:
    def __init__(self, kind: str, *label_keys: str) -> None:
        """The objects' own labels of those keys go on every series."""
        self._names = {key: re.sub(r"[-./]", "_", key) for key in label_keys}
        prefix, own = f"operator_{kind.lower()}", tuple(self._names.values())
        self._count = ScrapedGauge(
            f"{prefix}_status_condition_count",
            f"1 for each condition of each {kind}.",
            ("name", *_CONDITION, *own),
        )
        self._age = ScrapedGauge(
            f"{prefix}_status_condition_current_status_seconds",
            "How long the condition has had its status.",
            ("name", *_CONDITION, *own),
        )
        self._deleting = ScrapedGauge(
            f"{prefix}_termination_current_time_seconds", "How long ago its deletion began.", ("name", *own)
        )
        self.transitions = Counter(
            f"{prefix}_status_condition_transitions_total", "Changes to this status.", (*_CONDITION, *own)
        )
        self.held = Histogram(
            f"{prefix}_status_condition_transition_seconds",
            "How long a condition had this status before it changed.",
            ("type", "status", *own),
            buckets=_BUCKETS,
        )
        self._deletions = Histogram(
            f"{prefix}_termination_duration_seconds",
            "From a deletion until the object is gone.",
            own,
            buckets=_BUCKETS,
        )

    def unregister(self) -> None:
        for metric in (self._count, self._age, self._deleting, self.transitions, self.held, self._deletions):
            REGISTRY.unregister(metric)

    def values_of(self, obj: Object) -> list[str]:
        return [obj.labels.get(key, "") for key in self._names]

    def deleted(self, obj: Object, seconds: float) -> None:
        (self._deletions.labels(*self.values_of(obj)) if self._names else self._deletions).observe(seconds)

    def lines(self, objects: Collection[Object], now: float) -> Iterator[str]:
        ages, deleting = [], []
        for obj in objects:
            own = label_text(
                [("name", obj.name), *zip(self._names.values(), self.values_of(obj), strict=True)]
            )
            for each in {condition.type: condition for condition in obj.conditions}.values():
                ages.append((f"{own},{_describe(each.type, each.status, each.reason)}", each.since or now))
            if obj.deleted_at is not None:
                deleting.append((own, round(now - obj.deleted_at, 3)))
            yield ""
        yield from self._count.lines((text, 1) for text, _ in ages)
        yield from self._age.lines((text, round(now - since, 3)) for text, since in ages)
        yield from self._deleting.lines(deleting)


@lru_cache(maxsize=1024)
def _describe(*values: str) -> str:
    return label_text(zip(_CONDITION, values, strict=True))


class ClassMetrics:
    """Those whose names or labels follow the kind of node class."""

    def __init__(self, kind: NodeClassKind) -> None:
        self.kind = kind
        self.classes = KindMetrics(kind.name)
        self.claims = KindMetrics("NodeClaim", kind.label, labels.NODE_POOL)
        self.nodes = KindMetrics("Node", kind.label, labels.NODE_POOL, labels.INITIALIZED)


POOLS = KindMetrics("NodePool")
_registered = ClassMetrics(DEFAULT_KIND)


def metrics_for(kind: NodeClassKind) -> ClassMetrics:
    """A metric has one set of labels in a process, so these replace those of any other kind."""
    global _registered
    if _registered.kind is not kind:
        for metrics in (_registered.classes, _registered.claims, _registered.nodes):
            metrics.unregister()
        _registered = ClassMetrics(kind)
    return _registered
