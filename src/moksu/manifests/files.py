"""Files, folders and standard input to documents, with Lists opened up."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from moksu.api.errors import InputError
from moksu.api.fields import FieldPath, nearest, shown
from moksu.api.text import decode_text, too_large
from moksu.manifests.document import Document, Warn
from moksu.manifests.json_reader import NotJson, read_json
from moksu.manifests.large_json import is_json, read_large_json
from moksu.manifests.limits import DUMP_ADVICE, MAX_DUMP_BYTES, MAX_JSON_BYTES, MAX_YAML_BYTES, YAML_ADVICE
from moksu.manifests.source import Source
from moksu.manifests.yaml_reader import read_yaml

STANDARD_INPUT = "-"
_SUFFIXES = (".yaml", ".yml", ".json")


def read_documents(paths: Iterable[str | Path], warn: Warn, *, whole: bool = False) -> list[Document]:
    """Every object, in order. A file that is reached twice is read once.

    The objects of a large dump lose the parts that no command reads. `whole` keeps them, under a lower limit.
    """
    documents: list[Document] = []
    seen: set[str] = set()
    for given in dict.fromkeys(map(str, paths)):
        if not given or "://" in given:
            raise InputError(f"cannot read {given!r}: -f takes a file, a folder, or - for standard input")
        if given == STANDARD_INPUT:
            documents += _read("<stdin>", sys.stdin.buffer, warn, whole=whole)
            continue
        in_folder = os.path.isdir(given)  # noqa: PTH112 - Path.is_dir raises for an over-long name
        for path in _files_in(Path(given)) if in_folder else [given]:
            if (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                documents += _read_file(path, warn, whole=whole, in_folder=in_folder)
    return documents


def _read_file(path: str, warn: Warn, *, whole: bool, in_folder: bool) -> list[Document]:
    try:
        if Path(path).stat().st_size > MAX_DUMP_BYTES:
            raise too_large(path, MAX_DUMP_BYTES, DUMP_ADVICE)
        with Path(path).open("rb") as stream:
            return _read(path, stream, warn, whole=whole, in_folder=in_folder)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _read(name: str, stream: BinaryIO, warn: Warn, *, whole: bool, in_folder: bool = False) -> list[Document]:
    data = stream.read(MAX_YAML_BYTES + 1)
    if len(data) > MAX_YAML_BYTES:
        if is_json(data) and not whole:
            return [
                document
                for value, source, outer in read_large_json(name, data, stream)
                if value is not None and (_may_be_object(value) or "kind" in outer or not in_folder)
                for document in _objects(value, source, (), _item_type(outer))
            ]
        data += stream.read(MAX_JSON_BYTES + 1 - len(data))
    if len(data) > MAX_JSON_BYTES:
        if is_json(data):
            raise too_large(name, MAX_JSON_BYTES, "; convert one kind or namespace at a time")
        raise too_large(name, MAX_YAML_BYTES, YAML_ADVICE)
    return parse_documents(name, decode_text(name, data), warn, in_folder=in_folder)


def parse_documents(name: str, text: str, warn: Warn, *, in_folder: bool = False) -> list[Document]:
    """In a folder, what is plainly no Kubernetes object, such as Helm values, is skipped with a warning."""
    documents: list[Document] = []
    for value, source in _values(name, text, warn):
        if in_folder and not _may_be_object(value):
            warn(f"{name}:{source.first_line}: skipped: not a Kubernetes object")
        else:
            documents += _objects(value, source, (), {})
    return documents


def _files_in(folder: Path) -> list[str]:
    if not (found := manifest_files(folder)):
        raise InputError(f"{folder} holds no file that ends in {', '.join(_SUFFIXES)}")
    return found


def manifest_files(folder: Path) -> list[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    found = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        wanted = (name for name in names if name.lower().endswith(_SUFFIXES) and not name.startswith("."))
        found += [str(Path(parent, name)) for name in sorted(wanted)]
    return found


def _values(name: str, text: str, warn: Warn) -> list[tuple[Any, Source]]:
    json_error = None
    if text[:4096].lstrip().startswith(("{", "[")):
        try:
            return list(read_json(name, text))
        except NotJson as error:
            json_error = error
    if len(text) > MAX_YAML_BYTES:
        raise json_error or too_large(name, MAX_YAML_BYTES, YAML_ADVICE)
    try:
        return list(read_yaml(name, text, warn))
    except InputError:
        if json_error and not name.endswith((".yaml", ".yml")) and not text.lstrip().startswith("{{"):
            raise json_error from None
        raise


def _may_be_object(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_may_be_object, value))
    # A Helm Chart.yaml has an apiVersion and nothing else of an object.
    return isinstance(value, dict) and len(value.keys() & {"apiVersion", "kind", "metadata", "spec"}) > 1


def _objects(value: Any, source: Source, path: FieldPath, inherited: dict[str, str]) -> Iterator[Document]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            if item is not None:
                yield from _objects(item, source, (*path, index), inherited)
        return
    if not isinstance(value, dict):
        raise InputError(f"{source.place(path)}: expected a Kubernetes object, not {shown(value)}")
    body = inherited | value if inherited else value
    for key in ("kind", "apiVersion"):
        if not isinstance(body.get(key), str) or not body[key]:
            near = nearest(key, body.keys() - {key})
            hint = f"; is {near!r} a misspelling?" if near else ""
            subject = "not a Kubernetes object" if key == "kind" else body["kind"]
            raise InputError(f"{source.place((*path, near or key))}: {subject}: {key} is missing{hint}")
    if not body["kind"].endswith("List") or (body["kind"] != "List" and "items" not in body):
        yield Document(body, source, path)
        return
    items = body.get("items")
    if not isinstance(items, list) and (items is not None or "items" not in body):
        raise InputError(f"{source.place((*path, 'items'))}: {body['kind']}: items must be a list")
    yield from _objects(items or [], source, (*path, "items"), _item_type(body))


def _item_type(listing: dict[str, Any]) -> dict[str, str]:
    """The items of a PodList, as the API server sends it, do not repeat their kind."""
    kind = str(listing.get("kind", "")).removesuffix("List")
    return {"apiVersion": listing.get("apiVersion", ""), "kind": kind} if kind else {}
