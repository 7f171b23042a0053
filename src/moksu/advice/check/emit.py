"""Writes the findings' fixes as a kustomize component. No file that exists is ever changed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from moksu.advice.check.finding import CheckFinding
from moksu.advice.check.fixes import snippet
from moksu.api.errors import InputError
from moksu.api.text import printable

KUSTOMIZATION = "kustomization.yaml"

_HEADER = """\
# Written by `moksu check`. To apply it, list this folder under `components:` in your kustomization.
# The entries that are commented out need your judgement: read the file, then switch it on.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component"""
_LONGEST_NAME = 180


@dataclass(frozen=True)
class Emitted:
    budgets: int
    patches: int
    for_review: int


def emit_fixes(findings: Iterable[CheckFinding], folder: Path) -> Emitted:
    files: dict[str, str] = {}
    budgets: dict[str, bool] = {}
    patches: dict[str, bool] = {}
    # Patches apply in order, and the hook's patch lengthens the grace period that this rule's would set.
    for finding in sorted(findings, key=lambda each: each.rule != "short-grace-period"):
        if (manifest := finding.change.manifest) is None:
            continue
        is_patch = finding.change.target is not None
        stem = re.sub(r"[^a-z0-9.-]+", "_", finding.object.lower())[:_LONGEST_NAME]
        stem = f"patches/{stem}_{finding.rule}" if is_patch else f"pdbs/{stem}"
        name = next(each for n in range(len(files) + 1) if (each := f"{stem}{n or ''}.yaml") not in files)
        comments = (f"{finding.rule}: {finding.object}: {finding.message}", finding.change.advice)
        files[name] = "".join(f"# {printable(each)}\n" for each in comments) + snippet(manifest) + "\n"
        (patches if is_patch else budgets)[name] = finding.change.safe
    if files:
        lines = [_HEADER, *_entries("resources", budgets, ""), *_entries("patches", patches, "path: ")]
        _write(folder, files | {KUSTOMIZATION: "\n".join(lines) + "\n"})
    return Emitted(len(budgets), len(patches), len(files) - sum(budgets.values()) - sum(patches.values()))


def _entries(key: str, names: dict[str, bool], prefix: str) -> list[str]:
    entries = [f"  {'' if safe else '# '}- {prefix}{name}" for name, safe in names.items()]
    return [f"{key}:", *entries] if entries else []


def _write(folder: Path, files: dict[str, str]) -> None:
    contents = {folder / name: text.encode() for name, text in files.items()}
    try:
        for path, content in contents.items():
            if path.exists() and path.read_bytes() != content:
                raise InputError(f"--emit-fixes would change {path}: name a new or empty folder")
        for path, content in contents.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as stream:
                    stream.write(content)
    except OSError as error:
        raise InputError(f"--emit-fixes cannot write {error.filename}: {error.strerror}") from None
