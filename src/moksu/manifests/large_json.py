"""A JSON dump too large to hold, read one object at a time.

What is kept of each object is small: parts that no command reads are dropped, and equal parts are shared.
"""

import codecs
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from sys import intern
from typing import Any, BinaryIO

import msgspec

from moksu.api.errors import InputError
from moksu.api.fields import lookup
from moksu.api.model import Json
from moksu.api.text import too_large
from moksu.manifests.json_reader import decode_value
from moksu.manifests.limits import DUMP_ADVICE, MAX_DUMP_BYTES, MAX_DUMP_OBJECT_BYTES, MAX_DUMP_OBJECTS
from moksu.manifests.source import Source

_CONTENT = re.compile(r"[^\s\ufeff]")
_UNREAD_IN_METADATA = ("managedFields", "selfLink")
_UNREAD_IN_CONTAINER = ("env", "envFrom", "args", "command", "volumeMounts")
_UNREAD_VOLUMES = ("projected", "secret", "configMap", "downwardAPI")
_READ_IN_POD_STATUS = ("phase", "conditions", "nominatedNodeName", "startTime")
_READ_POD_CONDITIONS = ("Ready", "PodScheduled", "PodResizePending")
_READ_IN_CONTAINER_STATUS = ("name", "resources", "allocatedResources")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def is_json(head: bytes) -> bool:
    start = head[:4096].decode(json.detect_encoding(head), "ignore")
    return start.lstrip().startswith(("{", "["))


def read_large_json(name: str, head: bytes, rest: BinaryIO) -> Iterator[tuple[Any, Source, Json]]:
    """Each object, where it starts, and the other fields of the List that it was in."""
    text = _Text(name, head, rest)
    while opener := text.peek():
        source = Source(name, first_line=text.line)
        outer: Json = {}
        items: list[tuple[Any, Source]] | None = None
        if opener == "[":
            items = _items(text)
        for _ in text.members("{", "}") if items is None else ():
            key = str(text.value())
            text.expect(":")
            if key == "items" and text.peek() == "[":
                items = _items(text)
            else:
                outer[key] = text.value()
        for item, place in [(_slimmed(outer), source)] if items is None else items:
            text.count_object()
            yield item, place, {} if items is None else outer


def _items(text: "_Text") -> list[tuple[Any, Source]]:
    items = []
    for _ in text.members("[", "]"):
        source = Source(text.name, first_line=text.line)
        items.append((_slimmed(text.value()), source))
        if len(items) > MAX_DUMP_OBJECTS:
            raise _too_many(text.name)
    return items


def _too_many(name: str) -> InputError:
    return InputError(f"{name}: holds more than the limit of {MAX_DUMP_OBJECTS:,} objects{DUMP_ADVICE}")


class _Text:
    """A window on the stream that always reaches the end of the next object."""

    def __init__(self, name: str, head: bytes, rest: BinaryIO) -> None:
        self.name = name
        self.line = 1
        self._rest: BinaryIO | None = rest
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(head))()
        self._window, self._at, self._bytes, self._objects = "", 0, 0, 0
        self._append(head)

    def peek(self) -> str:
        """Skips white space. Empty at the end."""
        while True:
            while self._rest is not None and len(self._window) - self._at < MAX_DUMP_OBJECT_BYTES:
                self._append(self._rest.read(MAX_DUMP_OBJECT_BYTES))
            content = _CONTENT.search(self._window, self._at)
            self._move_to(content.start() if content else len(self._window))
            if self._rest is None or len(self._window) - self._at >= MAX_DUMP_OBJECT_BYTES:
                return content[0] if content else ""

    def expect(self, character: str) -> None:
        if (found := self.peek()) != character:
            problem = f"expected {character!r}" if found else "the file is cut short"
            raise InputError(f"{self.name}:{self.line}: invalid JSON: {problem}")
        self._at += 1

    def members(self, opener: str, closer: str) -> Iterator[None]:
        """Stops before each member of an object or array, which the caller must read."""
        self.expect(opener)
        first = True
        while self.peek() != closer:
            if not first:
                self.expect(",")
                self.peek()
            first = False
            yield
        self.expect(closer)

    def value(self) -> Any:
        self.peek()
        value, end = decode_value(self.name, self._window, self._at, self.line)
        self._move_to(end)
        return value

    def count_object(self) -> None:
        self._objects += 1
        if self._objects > MAX_DUMP_OBJECTS:
            raise _too_many(self.name)

    def _move_to(self, position: int) -> None:
        self.line += self._window.count("\n", self._at, position)
        self._at = position

    def _append(self, data: bytes) -> None:
        self._bytes += len(data)
        if self._bytes > MAX_DUMP_BYTES:
            raise too_large(self.name, MAX_DUMP_BYTES, DUMP_ADVICE)
        if not data:
            self._rest = None
        try:
            self._window, self._at = self._window[self._at :] + self._decoder.decode(data, not data), 0
        except UnicodeDecodeError:
            raise InputError(f"{self.name}: not UTF-8 or UTF-16 text: save the file as UTF-8") from None


def _slimmed(body: Any) -> Any:
    """Only an object that came out of an API server loses anything."""
    if not lookup(body, "metadata", "uid"):
        return body
    _drop(body["metadata"], _UNREAD_IN_METADATA)
    _drop(body["metadata"].get("annotations"), (_LAST_APPLIED,))
    _drop(body.get("status"), ("images",))
    if lookup(body, "metadata", "ownerReferences"):
        _slim_pod_spec(lookup(body, "spec", "template", "spec") or body.get("spec"))
    if lookup(body, "spec", "containers") and isinstance(body.get("status"), dict):
        body["status"] = _slim_pod_status(body["status"])
    return {
        intern(key): {intern(name): _shared(value) for name, value in part.items()}
        if isinstance(part, dict)
        else _shared(part)
        for key, part in body.items()
    }


def _slim_pod_spec(spec: Any) -> None:
    """These parts are most of a replica, and often differ from its twins'."""
    for container in _mappings(spec, "containers") + _mappings(spec, "initContainers"):
        _drop(container, _UNREAD_IN_CONTAINER)
    if volumes := _mappings(spec, "volumes"):
        spec["volumes"] = [volume for volume in volumes if volume.keys().isdisjoint(_UNREAD_VOLUMES)]


def _slim_pod_status(status: Json) -> Json:
    slim = {key: status[key] for key in _READ_IN_POD_STATUS if key in status}
    slim["conditions"] = [
        condition
        for condition in _mappings(status, "conditions")
        if condition.get("type") in _READ_POD_CONDITIONS
    ]
    for key in ("containerStatuses", "initContainerStatuses"):
        slim[key] = [
            {name: report[name] for name in _READ_IN_CONTAINER_STATUS if name in report}
            for report in _mappings(status, key)
        ]
    return slim


def _mappings(parent: Any, key: str) -> list[Json]:
    listed = lookup(parent, key)
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def _drop(mapping: Any, keys: tuple[str, ...]) -> None:
    for key in keys if isinstance(mapping, dict) else ():
        mapping.pop(key, None)


def _shared(value: Any) -> Any:
    if isinstance(value, dict | list):
        return _decoded(msgspec.json.encode(value))
    return intern(value) if isinstance(value, str) else value


@lru_cache(maxsize=16384)
def _decoded(encoded: bytes) -> Any:
    return msgspec.json.decode(encoded)  # unlike json, it shares the keys of all that it decodes
