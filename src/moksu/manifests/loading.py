"""The whole way from paths to typed objects."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from moksu.api.errors import InputError
from moksu.api.fields import FieldPath
from moksu.api.meta import Object
from moksu.manifests.conversion import to_v1
from moksu.manifests.decoding import decode
from moksu.manifests.document import Document, Warn, raise_all
from moksu.manifests.files import read_documents

_MOST_ERRORS = 100


@dataclass(frozen=True)
class Manifests:
    documents: tuple[Document, ...]
    """Of every kind, in order, with Karpenter's older forms converted."""
    objects: dict[Document, Object]
    """The typed object of each document whose kind matters."""


def load(paths: Iterable[str | Path], warn: Warn) -> Manifests:
    """Raises InputError with every mistake found."""
    return from_documents(read_some_documents(paths, warn), warn)


def read_some_documents(paths: Iterable[str | Path], warn: Warn, *, whole: bool = False) -> list[Document]:
    """Nothing at all is an error, since it usually means that the command before the pipe failed."""
    names = [str(path) for path in paths]
    documents = read_documents(names, warn, whole=whole)
    if not documents:
        raise InputError(
            f"no objects in {', '.join('standard input' if name == '-' else name for name in names)}"
        )
    return documents


def from_documents(documents: Iterable[Document], warn: Warn) -> Manifests:
    return decode_all(to_v1(latest_of_each(documents, warn), warn), warn)


def decode_all(documents: Iterable[Document], warn: Warn) -> Manifests:
    everything = tuple(documents)
    objects = {}
    errors: list[str] = []
    told: set[tuple[str, FieldPath, str]] = set()
    for document in everything:
        decoded = decode(document)
        errors += [document.describe(*problem) for problem in decoded.errors[:_MOST_ERRORS]]
        for problem in decoded.warnings if not decoded.errors else ():
            # A field of a newer Kubernetes is in every pod of a dump, and one warning says it all.
            if not document.stored or (document.kind, *problem) not in told:
                told.add((document.kind, *problem))
                warn(document.describe(*problem))
        if decoded.object is not None:
            objects[document] = decoded.object
    raise_all(errors)
    return Manifests(everything, objects)


def latest_of_each(documents: Iterable[Document], warn: Warn) -> list[Document]:
    """As with kubectl apply, a later definition replaces an earlier one. Generated names never clash."""
    latest: dict[object, Document] = {}
    for document in documents:
        metadata = document.body.get("metadata")
        named = isinstance(metadata, dict) and metadata.get("name")
        key = (document.group, document.label) if named else document
        earlier = latest.get(key)
        if earlier and earlier.body != document.body:
            warn(document.describe((), f"replaces the one at {earlier.place()}"))
        latest[key] = document
    return list(latest.values())
