"""A repository often defines one object several times: for staging and for production, or in two examples.

Such definitions never run together, so they are sorted into variants, and each variant is checked by itself.
Folders stay whole where they can, so that a workload is judged with the budget and the pools beside it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from moksu.manifests.document import Document

# Older and Auto Mode kinds, with the kind that each is converted to.
_CONVERTED_KINDS = {"Provisioner": "NodePool", "AWSNodeTemplate": "EC2NodeClass", "NodeClass": "EC2NodeClass"}

Key = tuple[str, str, str]


@dataclass(frozen=True)
class ObjectVariant:
    documents: list[Document]
    """Its own, and those of other variants that contradict none of them, such as a shared base."""
    borrowed_files: frozenset[str]
    """The files that another variant reports on."""


@dataclass(eq=False)
class _Group:
    """Objects that can all exist at once."""

    documents: list[Document] = field(default_factory=list)
    definitions: dict[Key, Document] = field(default_factory=dict)

    def contradicts(self, other: "_Group") -> bool:
        return any(
            key in self.definitions and self.definitions[key].body != document.body
            for key, document in other.definitions.items()
        )

    def add(self, other: "_Group") -> None:
        self.documents += other.documents
        self.definitions |= other.definitions


def key_of(document: Document) -> Key:
    return _CONVERTED_KINDS.get(document.kind, document.kind), document.namespace, document.name


def variants_of(documents: Sequence[Document]) -> Iterator[ObjectVariant]:
    """The first variant has the definitions that come last, which are the ones that kubectl would leave."""
    files: dict[str, _Group] = defaultdict(_Group)
    for document in documents:
        file = files[document.source.name]
        file.documents.append(document)
        file.definitions[key_of(document)] = document
    groups = _largest_groups([(PurePath(name).parts, file) for name, file in files.items()])
    variants: list[_Group] = []
    for group in reversed(groups):
        home = next((variant for variant in variants if not variant.contradicts(group)), None)
        if home is None:
            variants.append(home := _Group())
        home.add(group)
    position = {document: index for index, document in enumerate(documents)}
    for variant in variants or [_Group()]:
        own = set(variant.documents)
        for group in reversed(groups):
            if group.documents[0] not in own and not variant.contradicts(group):
                variant.add(group)
        own_keys = set(map(key_of, own))
        kept = [
            document for document in variant.documents if document in own or key_of(document) not in own_keys
        ]
        borrowed = files.keys() - {document.source.name for document in own}
        yield ObjectVariant(sorted(kept, key=position.__getitem__), frozenset(borrowed))


def _largest_groups(files: list[tuple[tuple[str, ...], _Group]]) -> list[_Group]:
    """Each folder whose files agree is one group. Files come as the rest of their path, and their objects."""
    if whole := _merged([file for _, file in files]):
        return [whole]
    here, below = [], defaultdict(list)
    for parts, file in files:
        if len(parts) > 1:
            below[parts[0]].append((parts[1:], file))
        else:
            here.append(file)
    beside = [merged] if (merged := _merged(here)) else here
    return beside + [group for folder in below.values() for group in _largest_groups(folder)]


def _merged(groups: list[_Group]) -> _Group | None:
    merged = _Group()
    for group in groups:
        if merged.contradicts(group):
            return None
        merged.add(group)
    return merged if groups else None
