"""What `check` and `convert` read, and what they skipped."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter

from moksu.api.errors import InputError
from moksu.api.model import Json
from moksu.api.text import count, printable
from moksu.manifests.document import raise_all
from moksu.manifests.repository import Repository, Skipped, SkipReason

Exclude = Annotated[
    list[str] | None,
    Parameter(
        help="A file or folder to leave out, by name, path or glob. Can be repeated.",
        negative=(),
        json_list=False,
    ),
]

# What one skipped thing is called, and why it was skipped or how to have it read.
_WORDS = {
    SkipReason.CHART_TEMPLATE: ("chart template", "pipe in `helm template`"),
    SkipReason.KUSTOMIZE_PATCH: (
        "kustomize patch file",
        "patches are not applied, so pipe in `kubectl kustomize`",
    ),
    SkipReason.RELEASE: (
        "release",
        "their workloads are defined elsewhere, so render them or check the cluster",
    ),
    SkipReason.UNKNOWN_WORKLOAD: ("custom workload", "their pods are made by an operator"),
    SkipReason.NEEDS_VALUES: ("unrendered object", "what they become depends on Terraform or on variables"),
    SkipReason.REPLACED: ("object", "a later -f defines them again"),
    SkipReason.EXCLUDED: ("file", "--exclude"),
    SkipReason.NOT_KUBERNETES: ("file", "no Kubernetes objects in them"),
}
_MOST_NAMED = 4


def require_objects(found: Repository, paths: Sequence[str]) -> None:
    """Nothing at all is an error, since it usually means that the command before the pipe failed."""
    if not found.documents and not found.terraform:
        if found.skipped:
            print_reading(found, every_item=False)
        raise_all(found.errors)
        raise InputError(
            f"no objects in {', '.join('standard input' if path == '-' else path for path in paths)}"
        )


def print_reading(found: Repository, *, every_item: bool) -> None:
    print("\n".join(map(printable, _lines(found, every_item))), file=sys.stderr)


def reading_json(found: Repository) -> Json:
    kinds = Counter(document.kind for document in found.documents)
    return {
        "read": {"files": found.files, "kinds": dict(kinds.most_common())},
        "skipped": [asdict(skipped) for skipped in found.skipped],
        "errors": found.errors,
    }


def _lines(found: Repository, every_item: bool) -> Iterator[str]:
    kinds = Counter(document.kind for document in found.documents)
    read = f"Read {count(kinds.total(), 'object')} from {count(len(found.files), 'file')}"
    yield f"{read}: {_most_common(kinds)}." if kinds else f"{read}."
    for reason, (noun, why) in _WORDS.items():
        if not (items := [skipped for skipped in found.skipped if skipped.reason == reason]):
            continue
        kinds = Counter(skipped.object.partition("/")[0] for skipped in items if skipped.object)
        more = f" and {len(items) - 1} more" if len(items) > 1 else ""
        which = _most_common(kinds) if kinds.total() == len(items) else _place(items[0]) + more
        yield f"Skipped {count(len(items), noun)} ({which}): {why}."
        if every_item:
            yield from (f"  {_place(skipped)}  {skipped.object or ''}".rstrip() for skipped in items)


def _most_common(kinds: Counter[str]) -> str:
    named = kinds.most_common(_MOST_NAMED)
    others = kinds.total() - sum(number for _, number in named)
    return ", ".join(f"{number} {kind}" for kind, number in named) + (f" and {others} more" if others else "")


def _place(skipped: Skipped) -> str:
    return f"{skipped.file}:{skipped.line}" if skipped.line else skipped.file
