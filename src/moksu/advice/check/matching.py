"""Which pods a selector picks. An index by label keeps thousands of selectors from being quadratic."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from moksu.api.requirements import LabelSelector

T = TypeVar("T")

_EVERY = ("", "")


class SelectorIndex(Generic[T]):
    def __init__(self, entries: Iterable[tuple[str, Mapping[str, str], T]]) -> None:
        """Takes each item with its namespace and labels."""
        self._entries: dict[tuple[str, tuple[str, str]], list[tuple[Mapping[str, str], T]]] = defaultdict(
            list
        )
        for namespace, labels, item in entries:
            for label in (_EVERY, *labels.items()):
                self._entries[namespace, label].append((labels, item))

    def select(self, namespace: str, selector: LabelSelector | None) -> list[T]:
        if selector is None:
            return []
        labels = (_EVERY, *selector.match_labels.items())
        candidates = min((self._entries.get((namespace, label), []) for label in labels), key=len)
        return [item for own, item in candidates if selector.matches(own)]
