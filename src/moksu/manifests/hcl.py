"""Terraform files: their syntax errors, and the manifests written inside them.

Nothing is evaluated. An expression stays in its manifest as the text `${expression}`.
"""

import os
import re
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from moksu.api.errors import InputError
from moksu.api.fields import FieldPath
from moksu.manifests.document import Document, Warn
from moksu.manifests.files import parse_documents
from moksu.manifests.limits import MAX_DEPTH, TOO_DEEP
from moksu.manifests.source import Source

SUFFIXES = (".tf", ".tofu")
MAX_BYTES = 2 * 2**20

_EXPRESSION = re.compile(r"\$?\$\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}")
_DIRECTIVE = re.compile(r"(?<!%)%\{~?\s*(?:if|for)\b")
_PLACEHOLDER = re.compile(r"moksuexpression(\d+)x")
_TEMPLATE_CALL = re.compile(r'templatefile\(\s*"((?:\$\{[^{}]*\}|[^"$\n])+)"')
_OBJECT_START = re.compile(r"""^["']?apiVersion["']?\s*:""", re.MULTILINE)
_HEREDOCS = ("heredoc_template", "heredoc_template_trim")
_LITERALS = ("int_lit", "float_lit", "literal_value")


@dataclass(frozen=True)
class TerraformSource(Source):
    """Text whose `${…}` Terraform fills in."""

    lines: Mapping[FieldPath, int] = field(default_factory=dict, compare=False)
    """For an object written in HCL, the line of each field."""

    def line(self, path: FieldPath = ()) -> int | None:
        if not self.lines:
            return super().line(path)
        return next(self.lines[path[:end]] for end in range(len(path), -1, -1) if path[:end] in self.lines)

    @property
    def may_hold_variables(self) -> bool:
        return True


class NeedsTerraformError(InputError):
    """A template whose shape depends on values that only Terraform knows."""


@contextmanager
def parsing(path: str, text: str) -> Iterator[None]:
    """Turns the parser's complaints into InputError."""
    from lark.exceptions import LarkError, UnexpectedInput  # most runs meet no Terraform

    try:
        yield
    except UnexpectedInput as error:
        line = min(error.line, text.count("\n") + 1) if error.line > 0 else text.count("\n") + 1
        raise InputError(f"{path}:{line}: not valid HCL: `terraform validate` says more") from None
    except (LarkError, RuntimeError) as error:
        raise InputError(f"{path}: not valid HCL: {str(error).splitlines()[-1]}") from None


def template_patterns(path: str, text: str) -> Iterator[str]:
    """The files that `templatefile` is called on, as absolute globs: an expression may be any part of a name."""
    for written in _TEMPLATE_CALL.findall(text):
        relative = _EXPRESSION.sub("*", re.sub(r"^\$\{path\.(module|root)\}/", "", written))
        if relative.strip("*/"):
            yield os.path.normpath(Path(os.path.realpath(path)).parent / relative)


def template_documents(name: str, text: str, warn: Warn, first_line: int = 1) -> list[Document]:
    """The objects in YAML that Terraform renders. Raises NeedsTerraformError if only it could tell them."""
    if not _OBJECT_START.search(text):
        return []
    if _DIRECTIVE.search(text):
        raise NeedsTerraformError
    expressions: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        """An expression may hold quotes, colons and braces, which YAML would misread."""
        expressions.append(" ".join(match[0].split()))
        return f"moksuexpression{len(expressions) - 1}x" + "\n" * match[0].count("\n")

    def restored(value: Any) -> Any:
        if isinstance(value, dict):
            return {restored(key): restored(child) for key, child in value.items()}
        if isinstance(value, list):
            return [restored(child) for child in value]
        if isinstance(value, str):
            return _PLACEHOLDER.sub(lambda match: by_number.get(match[1], match[0]), value)
        return value

    plain = "\n" * (first_line - 1) + _EXPRESSION.sub(set_aside, text)
    by_number = {str(number): expression for number, expression in enumerate(expressions)}
    try:
        documents = parse_documents(name, plain, warn, in_folder=True)
    except InputError:
        # An expression that starts a line may stand for whole fields.
        if re.search(r"^\s*moksuexpression", plain, re.MULTILINE):
            raise NeedsTerraformError from None
        raise
    return [
        replace(
            document,
            body=restored(document.body),
            source=TerraformSource(name, document.source.text, document.source.first_line),
        )
        for document in documents
    ]


def embedded_documents(path: str, text: str, warn: Warn) -> tuple[list[Document], list[int]]:
    """The objects in heredocs and in HCL's own syntax, and the lines of those that only Terraform could tell."""
    if "apiVersion" not in text:
        return [], []
    import hcl2

    with parsing(path, text):
        pending = [hcl2.parses_to_tree(text)]
    documents, unknown = [], []
    while pending:
        tree = pending.pop()
        try:
            if tree.data in _HEREDOCS:
                documents += template_documents(path, _heredoc(tree), warn, tree.meta.line + 1)
            elif tree.data == "object" and {"apiVersion", "kind", "metadata"} <= _fields(tree, text).keys():
                documents.append(_document(path, tree, text))
            else:
                pending += reversed(_subtrees(tree))
        except NeedsTerraformError:
            unknown.append(tree.meta.line)
    return documents, unknown


def is_computed(document: Document, path: FieldPath) -> bool:
    """Whether Terraform decides this field: it, or something that holds it, is an expression."""
    if not isinstance(document.source, TerraformSource):
        return False
    value: Any = document.body
    for step in path:
        if "${" in str(step) or isinstance(value, str):
            return "${" in f"{step}{value}"
        try:
            value = value[step]
        except (KeyError, IndexError, TypeError):
            return False
    return isinstance(value, str) and "${" in value


def _document(path: str, tree: Any, text: str) -> Document:
    lines: dict[FieldPath, int] = {(): tree.meta.line}

    def value_of(node: Any, at: FieldPath) -> Any:
        if len(at) > MAX_DEPTH:
            raise InputError(f"{path}:{node.meta.line}: {TOO_DEEP}")
        node = _unwrapped(node)
        lines.setdefault(at, node.meta.line)
        if node.data == "object":
            return {key: value_of(child, (*at, key)) for key, child in _fields(node, text).items()}
        if node.data == "tuple":
            return [value_of(child, (*at, index)) for index, child in enumerate(_subtrees(node))]
        return _heredoc(node) if node.data in _HEREDOCS else _scalar(node, text)

    body = value_of(tree, ())
    if not all(isinstance(body[key], str) and "${" not in body[key] for key in ("apiVersion", "kind")):
        raise NeedsTerraformError
    return Document(body, TerraformSource(path, lines=lines))


def _subtrees(tree: Any) -> list[Any]:
    return [child for child in tree.children if getattr(child, "data", "") not in ("", "new_line_or_comment")]


def _unwrapped(tree: Any) -> Any:
    while tree.data in ("expr_term", "object_elem_key") and len(tree.children) == len(_subtrees(tree)) == 1:
        tree = tree.children[0]
    return tree


def _fields(tree: Any, text: str) -> dict[str, Any]:
    fields = {}
    for element in _subtrees(tree):
        key, value = map(_unwrapped, _subtrees(element))
        bare = key.data in ("identifier", "keyword", *_LITERALS)
        fields[_written(key, text) if bare else _scalar(key, text)] = value
    return fields


def _written(tree: Any, text: str) -> str:
    return text[tree.meta.start_pos : tree.meta.end_pos]


def _scalar(tree: Any, text: str) -> Any:
    """HCL writes numbers, truth values and plain strings as JSON does."""
    written = _written(tree, text)
    if tree.data in ("string", *_LITERALS):
        try:
            return msgspec.json.decode(written)
        except msgspec.DecodeError:
            if tree.data == "string":
                return written[1:-1]
    return f"${{{' '.join(written.split())}}}"


def _heredoc(tree: Any) -> str:
    body = "".join(tree.children[0].rstrip().splitlines(keepends=True)[1:-1])
    return textwrap.dedent(body)
