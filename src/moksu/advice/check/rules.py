"""Every rule, and the run over them all."""

import re
from collections.abc import Collection, Iterable, Iterator

from moksu.advice.check import (
    availability_rules,
    budget_rules,
    cluster_rules,
    exposure_rules,
    placement_rules,
    pool_rules,
    protection_rules,
    resource_rules,
    terraform_rules,
    version_rules,
)
from moksu.advice.check.finding import SEVERITIES, CheckFinding, CheckRule, Fault
from moksu.advice.check.subject import Subject
from moksu.advice.check.terraform import TerraformBlock
from moksu.api.annotations import declare
from moksu.api.errors import InputError
from moksu.api.fields import lookup, shown, suggestion
from moksu.api.text import printable
from moksu.manifests.document import Document, Warn

IGNORE = declare(
    "moksu.sh/ignore-checks",
    "any object, its pod template, or its Namespace",
    "The rules of `moksu check` to silence, separated by commas, or `all`.",
)

_MODULES = {
    "Workloads": (
        budget_rules,
        availability_rules,
        exposure_rules,
        resource_rules,
        protection_rules,
        placement_rules,
    ),
    "Cluster": (cluster_rules,),
    "Pools": (pool_rules, version_rules),
    "Terraform": (terraform_rules,),
}
AREAS: dict[str, list[CheckRule]] = {
    area: [each for module in modules for each in vars(module).values() if isinstance(each, CheckRule)]
    for area, modules in _MODULES.items()
}
RULES = {each.name: each for rules in AREAS.values() for each in rules}

_ALL = "all"
_IN_COMMENT = re.compile(rf"(?:#|//)\s*{re.escape(IGNORE)}\s*[:=](.*)")


def run_checks(
    subject: Subject, ignore: Collection[str] = (), warn: Warn = lambda _: None
) -> list[CheckFinding]:
    """The gravest findings come first; within a severity they go by rule, then as in the inputs."""
    silenced = _Silenced(subject, warn)
    findings = [
        _finding(each, fault)
        for each in RULES.values()
        if each.name not in ignore
        for fault in each.find(subject)
        if not silenced.on(fault.where) & {each.name, _ALL}
    ]
    return in_order(findings)


def in_order(findings: Iterable[CheckFinding]) -> list[CheckFinding]:
    position = {name: index for index, name in enumerate(RULES)}
    return sorted(findings, key=lambda finding: (SEVERITIES.index(finding.severity), position[finding.rule]))


def rule_names(lists: Iterable[str]) -> set[str]:
    """Raises InputError for a name that no rule has."""
    names = {name for each in lists for name in _split(each)}
    for name in sorted(names - RULES.keys()):
        raise InputError(_no_such_rule(name))
    return names


def _split(text: str) -> Iterator[str]:
    return filter(None, re.split(r"""[\s,"']+""", text))


def _no_such_rule(name: str) -> str:
    return f"there is no rule named {shown(name)}{suggestion(name, RULES)}"


def _finding(rule: CheckRule, fault: Fault) -> CheckFinding:
    where = fault.where
    file, line = (where.file, where.line) if isinstance(where, TerraformBlock) else where.position(fault.path)
    return CheckFinding(
        rule=rule.name,
        severity=fault.severity or rule.severity,
        object=where.label if isinstance(where, TerraformBlock) else _label(where),
        message=fault.message,
        why=rule.why,
        file=file if line else None,
        line=line,
        change=fault.fix,
    )


def _label(document: Document) -> str:
    """Kinds that moksu has no type for do not know that they are namespaced."""
    untyped = document.kind in ("CronJob", "Rollout", "ReplicationController") and not document.namespace
    return f"{document.kind}/default/{document.name}" if untyped else document.label


class _Silenced:
    def __init__(self, subject: Subject, warn: Warn) -> None:
        self._namespaces = subject.snapshot.namespaces
        self._templates = {each.document.original: each.annotations for each in subject.pod_sets}
        self._warn = warn
        self._known: dict[Document | TerraformBlock, set[str]] = {}

    def on(self, where: Document | TerraformBlock) -> set[str]:
        if where not in self._known:
            self._known[where] = names = {name for text in self._texts(where) for name in _split(text)}
            for name in sorted(names - RULES.keys() - {_ALL}):
                self._warn(f"{printable(where.label)}: {IGNORE}: {_no_such_rule(name)}")
        return self._known[where]

    def _texts(self, where: Document | TerraformBlock) -> list[str]:
        if isinstance(where, TerraformBlock):
            return _IN_COMMENT.findall(where.text)
        parts = _label(where).split("/")
        namespace = self._namespaces.get(parts[1]) if len(parts) > 2 else None
        return [
            str(lookup(where.body, "metadata", "annotations", IGNORE) or ""),
            self._templates.get(where.original, {}).get(IGNORE, ""),
            namespace.annotations.get(IGNORE, "") if namespace else "",
        ]
