"""Finding the pods that a rule selects, without testing each pod against each rule."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from moksu.api.podspec import PodAffinityTerm, TopologySpreadConstraint
from moksu.api.requirements import LabelSelector, Requirement, satisfies
from moksu.planning.snapshot import Snapshot

_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class Labelled(Protocol):
    @property
    def namespace(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...


T = TypeVar("T", bound=Labelled)


@dataclass(frozen=True, slots=True)
class PodQuery:
    """A pod matches if it is in one of the namespaces and its labels meet all the requirements."""

    namespaces: frozenset[str]
    requirements: tuple[Requirement, ...]

    def matches(self, pod: Labelled) -> bool:
        return pod.namespace in self.namespaces and satisfies(pod.labels, self.requirements)


NO_PODS = PodQuery(frozenset(), ())


def spread_query(constraint: TopologySpreadConstraint, owner: Labelled) -> PodQuery:
    """kube-scheduler counts no pod for an absent selector, nor for an empty one."""
    if constraint.label_selector is None:
        return NO_PODS
    requirements = _requirements(constraint.label_selector) + _own(owner, constraint.match_label_keys, "In")
    return PodQuery(frozenset({owner.namespace}), requirements) if requirements else NO_PODS


def term_query(
    term: PodAffinityTerm, owner: Labelled, namespaces: Mapping[str, Mapping[str, str]]
) -> PodQuery:
    """`namespaces` gives the labels of every namespace."""
    if term.label_selector is None:
        return NO_PODS
    names = set(term.namespaces)
    if (selector := term.namespace_selector) is not None:
        names.update(name for name, labels in namespaces.items() if selector.matches(labels))
    elif not names:
        names.add(owner.namespace)
    by_key = _own(owner, term.match_label_keys, "In") + _own(owner, term.mismatch_label_keys, "NotIn")
    return PodQuery(frozenset(names), _requirements(term.label_selector) + by_key)


def all_of(queries: Sequence[PodQuery]) -> PodQuery:
    namespaces = frozenset.intersection(*(query.namespaces for query in queries))
    return PodQuery(
        namespaces,
        tuple(dict.fromkeys(requirement for query in queries for requirement in query.requirements)),
    )


def namespace_labels(snapshot: Snapshot, in_use: Iterable[str]) -> dict[str, Mapping[str, str]]:
    """Manifests often leave a Namespace out. Each has at least the label that holds its name."""
    declared = {name: namespace.labels for name, namespace in snapshot.namespaces.items()}
    return {name: {**declared.get(name, {}), _NAMESPACE_NAME: name} for name in (*declared, *in_use)}


def _requirements(selector: LabelSelector) -> tuple[Requirement, ...]:
    exact = sorted(selector.match_labels.items())
    return (
        *(Requirement(key=key, operator="In", values=(value,)) for key, value in exact),
        *selector.match_expressions,
    )


def _own(owner: Labelled, label_keys: Sequence[str], operator: str) -> tuple[Requirement, ...]:
    labels = owner.labels
    return tuple(
        Requirement(key=key, operator=operator, values=(labels[key],)) for key in label_keys if key in labels
    )


class PodIndex(Generic[T]):
    """Holds pods, or things that stand for pods with equal labels. Results keep their order."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = list(items)
        self._by_key: dict[str, dict[str, list[int]]] = {}

    def select(self, query: PodQuery) -> list[T]:
        if not query.namespaces:
            return []
        shortlists = [
            self._listed(requirement) for requirement in query.requirements if requirement.operator == "In"
        ]
        candidates = [self._items[index] for index in min(shortlists, key=len)] if shortlists else self._items
        return [item for item in candidates if query.matches(item)]

    def _listed(self, requirement: Requirement) -> list[int]:
        by_value = self._by_key.get(requirement.key)
        if by_value is None:
            by_value = defaultdict(list)
            for index, item in enumerate(self._items):
                if (value := item.labels.get(requirement.key)) is not None:
                    by_value[value].append(index)
            self._by_key[requirement.key] = by_value
        return sorted({index for value in requirement.values for index in by_value.get(value, ())})
