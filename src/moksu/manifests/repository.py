"""Folders as people keep them: manifests beside charts, kustomize patches and Terraform.

Every file ends up read, skipped for a stated reason, or in error. One file's error never stops the others.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path

from moksu.api.errors import InputError
from moksu.api.fields import lookup
from moksu.api.text import read_text
from moksu.manifests import hcl
from moksu.manifests.document import Document, Warn
from moksu.manifests.files import STANDARD_INPUT, parse_documents, read_documents
from moksu.manifests.limits import MAX_YAML_BYTES
from moksu.manifests.yaml_reader import read_yaml

_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
_TEMPLATE_SUFFIXES = (".tftpl", ".tpl", ".tmpl")
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml")
_PATCH_FIELDS = ("patches", "patchesStrategicMerge", "patchesJson6902")
_MEANT_AS_OBJECT = re.compile(r"apiVersion|^(?:kind|metadata|spec) *:", re.MULTILINE)
_POOL_KIND = re.compile(r"""kind["']? *[:=] *["']?(?:NodePool|Provisioner)\b""")
_TERRAFORM_WORKLOAD = re.compile(
    r'^resource +"(helm_release|kubernetes_(?:deployment|stateful_set|daemon_?set|job|cron_job|pod'
    r'|pod_disruption_budget|replication_controller)(?:_v1)?)" +"([^"\n]+)"',
    re.MULTILINE,
)


class SkipReason(StrEnum):
    CHART_TEMPLATE = "chart-template"
    KUSTOMIZE_PATCH = "kustomize-patch"
    RELEASE = "release"
    UNKNOWN_WORKLOAD = "unknown-workload"
    NEEDS_VALUES = "needs-values"
    REPLACED = "replaced"
    EXCLUDED = "excluded"
    NOT_KUBERNETES = "not-kubernetes"


@dataclass(frozen=True)
class Skipped:
    reason: SkipReason
    file: str
    line: int | None = None
    object: str | None = None

    @classmethod
    def of(cls, reason: SkipReason, document: Document) -> "Skipped":
        return cls(reason, *document.position(), document.original.label)


@dataclass
class Repository:
    by_path: list[list[Document]] = field(default_factory=list)
    """The objects under each path that was given, in order."""
    files: list[str] = field(default_factory=list)
    """Those that were read."""
    terraform: dict[str, str] = field(default_factory=dict)
    """The text of each Terraform file."""
    skipped: list[Skipped] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    has_unread_pools: bool = False
    """A file that could not be read seems to define a pool."""

    @property
    def documents(self) -> list[Document]:
        return [document for documents in self.by_path for document in documents]


def read_repository(
    paths: Sequence[str], excluded: Sequence[str], warn: Warn, *, whole: bool = False
) -> Repository:
    """`whole` is as for `read_documents`."""
    return _Reader(excluded, warn, whole).read(list(dict.fromkeys(paths)))


class _Reader:
    def __init__(self, excluded: Sequence[str], warn: Warn, whole: bool) -> None:
        self._whole = whole
        self._excluded = excluded
        self._unused = dict.fromkeys(excluded)
        self._warn = warn
        self._found = Repository()
        self._patches: set[str] = set()
        self._templates: set[str] = set()

    def read(self, paths: list[str]) -> Repository:
        """Kustomizations and Terraform come first, since they say what other files are."""
        seen: set[str] = set()
        listed: dict[str, list[str]] = {given: [] for given in paths}
        for given in paths:
            for path in self._files_under(given):
                if (real := os.path.realpath(path)) in seen:
                    continue
                seen.add(real)
                if Path(path).name in _KUSTOMIZATIONS:
                    self._patches.update(_patches_of(path))
                if self._is_excluded(path, given):
                    self._found.skipped.append(Skipped(SkipReason.EXCLUDED, path))
                elif not path.endswith(hcl.SUFFIXES) or self._note_terraform(path):
                    listed[given].append(path)
        for given, files in listed.items():
            documents = [document for path in files for document in self._read(path, named=path == given)]
            self._found.by_path.append(documents)
        for pattern in self._unused:
            self._warn(f"--exclude {pattern} matches no file")
        return self._found

    def _files_under(self, given: str) -> Iterator[str]:
        """Hidden folders, such as the modules downloaded into .terraform, are left out."""
        if given == STANDARD_INPUT or not os.path.isdir(given):  # noqa: PTH112 - Path.is_dir raises for an over-long name
            yield given
            return
        errors, suffixes, any_found = self._found.errors, (*_MANIFEST_SUFFIXES, *hcl.SUFFIXES), False
        for parent, folders, names in os.walk(
            given, onerror=lambda error: errors.append(f"cannot read {error.filename}: {error.strerror}")
        ):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(names):
                if name.lower().endswith((*suffixes, *_TEMPLATE_SUFFIXES)) and not name.startswith("."):
                    any_found = True
                    yield str(Path(parent, name))
        if not any_found:
            errors.append(f"{given} holds no file that ends in {', '.join(suffixes)}")

    def _is_excluded(self, path: str, given: str) -> bool:
        """A pattern names a file or folder at any depth under the given one, or by its own path."""
        if not self._excluded:
            return False
        inside = Path(path).name if path == given else os.path.relpath(path, given)
        matching = [
            pattern
            for pattern in self._excluded
            if fnmatchcase(f"/{inside}/", f"*/{pattern.removeprefix('**/').rstrip('/')}/*")
            or fnmatchcase(f"{os.path.abspath(path)}/", f"{os.path.abspath(pattern)}/*")  # noqa: PTH100
        ]
        for pattern in matching:
            self._unused.pop(pattern, None)
        return bool(matching)

    def _note_terraform(self, path: str) -> bool:
        try:
            text = self._found.terraform[path] = read_text(path, hcl.MAX_BYTES)
        except InputError as error:
            self._found.errors.append(str(error))
            return False
        self._templates.update(hcl.template_patterns(path, text))
        return True

    def _read(self, path: str, *, named: bool) -> list[Document]:
        found, text = self._found, ""
        try:
            if path in found.terraform:
                outcome: list[Document] | SkipReason = self._embedded(path, text := found.terraform[path])
            elif path == STANDARD_INPUT or not _is_small_file(path):
                outcome = read_documents([path], self._warn, whole=self._whole)
            elif os.path.realpath(path) in self._patches:
                outcome = SkipReason.KUSTOMIZE_PATCH
            elif not named and path.lower().endswith(_TEMPLATE_SUFFIXES) and not self._is_template(path):
                return []
            else:
                outcome = self._parse(path, text := read_text(path, MAX_YAML_BYTES), named=named)
        except InputError as error:
            found.errors.append(str(error))
            found.terraform.pop(path, None)
        else:
            if not isinstance(outcome, SkipReason):
                found.files.append(path)
                return outcome
            found.skipped.append(Skipped(outcome, path))
        found.has_unread_pools |= bool(_POOL_KIND.search(text))
        return []

    def _is_template(self, path: str) -> bool:
        real = os.path.realpath(path)
        return any(fnmatchcase(real, pattern) for pattern in self._templates)

    def _parse(self, path: str, text: str, *, named: bool) -> list[Document] | SkipReason:
        """A file that was named is taken at its word. In a folder, only what is meant as an object can be wrong."""
        if not named and "{{" in text and _is_in_chart(path):
            return SkipReason.CHART_TEMPLATE
        if ("${" in text or "%{" in text) and self._is_template(path):
            try:
                return hcl.template_documents(path, text, self._warn) or SkipReason.NOT_KUBERNETES
            except hcl.NeedsTerraformError:
                return SkipReason.NEEDS_VALUES
        if named:
            return parse_documents(path, text, self._warn)
        if not _MEANT_AS_OBJECT.search(text):
            return SkipReason.NOT_KUBERNETES
        warnings: list[str] = []
        if not (documents := parse_documents(path, text, warnings.append, in_folder=True)):
            return SkipReason.NOT_KUBERNETES
        for warning in warnings:
            self._warn(warning)
        return documents

    def _embedded(self, path: str, text: str) -> list[Document]:
        documents, unknown = hcl.embedded_documents(path, text, self._warn)
        self._found.skipped += [Skipped(SkipReason.NEEDS_VALUES, path, line) for line in unknown]
        self._found.has_unread_pools |= bool(unknown and _POOL_KIND.search(text))
        for match in _TERRAFORM_WORKLOAD.finditer(text):
            reason = SkipReason.RELEASE if match[1] == "helm_release" else SkipReason.NEEDS_VALUES
            line = text.count("\n", 0, match.start()) + 1
            self._found.skipped.append(Skipped(reason, path, line, f"{match[1]}/{match[2]}"))
        return documents


def _is_small_file(path: str) -> bool:
    """Anything else is a pipe or a dump, which is streamed, or a mistake, which the reader names."""
    try:
        return Path(path).is_file() and Path(path).stat().st_size <= MAX_YAML_BYTES
    except OSError:
        return False


def _is_in_chart(path: str) -> bool:
    folders = Path(os.path.realpath(path)).parents
    return any(folder.name == "templates" and (folder.parent / "Chart.yaml").is_file() for folder in folders)


def _patches_of(kustomization: str) -> Iterator[str]:
    """A patch looks like an object, and read as one it would replace the object that it is meant to amend."""
    folder = Path(kustomization).parent
    with suppress(InputError):  # it is reported when the file's turn comes
        for body, _ in read_yaml(kustomization, read_text(kustomization, MAX_YAML_BYTES), lambda _: None):
            for entries in (lookup(body, key) for key in _PATCH_FIELDS):
                for entry in entries if isinstance(entries, list) else ():
                    if isinstance(name := lookup(entry, "path") or entry, str) and name.isprintable():
                        yield os.path.realpath(folder / name)
            # `--emit-fixes` keeps its patches here, those that are commented out too.
            if lookup(body, "kind") == "Component":
                yield from map(os.path.realpath, folder.glob("patches/*.yaml"))
