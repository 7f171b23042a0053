"""Whether a pool, class, overlay or buffer can be used: its CRD's rules, and those that no CRD can state.

The CRD's rules are applied again because files have met no API server, and a cluster's CRDs may be older.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from moksu.api import labels
from moksu.api.capacity import CapacityBuffer, NodeOverlay
from moksu.api.class_kinds import kind_of
from moksu.api.crds import DEFINITIONS, conformance
from moksu.api.crds.common import LABEL_VALUE, NAME_IN_WORDS, QUALIFIED_NAME
from moksu.api.duration import parse_duration, parse_duration_or_never
from moksu.api.fields import FieldPath, Problem, shown, suggestion
from moksu.api.model import to_json
from moksu.api.nodepool import NodePool
from moksu.api.requirements import Requirement
from moksu.api.value_problems import amount_problems, unreadable

_LONGEST_NAME = 63
_LONGEST_PREFIX = 253
_HIGHEST_PRICE = 1_000_000_000


def pool_problems(pool: NodePool) -> list[str]:
    return [str(problem) for problem in object_problems(pool)]


def object_problems(obj: Any) -> list[Problem]:
    """For any kind that has a CRD of ours."""
    schema = DEFINITIONS[type(obj).__name__].schema["properties"]["spec"]
    spec = to_json(obj.spec)
    if isinstance(obj, NodeOverlay):
        spec.setdefault("requirements", [])  # to_json leaves out an empty list
    return conformance.problems(spec, schema, ("spec",)) or list(problems_beyond_schema(obj))


def problems_beyond_schema(obj: object) -> Iterator[Problem]:
    if isinstance(obj, NodePool):
        yield from _pool(obj)
    elif isinstance(obj, NodeOverlay):
        yield from _requirements(("spec", "requirements"), obj.spec.requirements)
        yield from amount_problems(("spec", "capacity"), obj.spec.capacity)
        yield from _prices(obj)
    elif isinstance(obj, CapacityBuffer):
        yield from amount_problems(("spec", "limits"), obj.spec.limits)
    elif kind := kind_of(obj):
        yield from kind.problems(obj)


def is_label_key(key: str) -> bool:
    prefix, _, name = key.rpartition("/")
    short_enough = len(prefix) <= _LONGEST_PREFIX and len(name) <= _LONGEST_NAME
    return short_enough and bool(re.fullmatch(QUALIFIED_NAME, key))


def is_label_value(value: str) -> bool:
    return len(value) <= _LONGEST_NAME and bool(re.fullmatch(LABEL_VALUE, value))


def _pool(pool: NodePool) -> Iterator[Problem]:
    template, disruption = pool.spec.template, pool.spec.disruption
    spec, path = template.spec, ("spec", "template", "spec")
    if len(pool.name) > _LONGEST_NAME:
        yield Problem(
            ("metadata", "name"), f"becomes a label, so it can have at most {_LONGEST_NAME} characters"
        )
    for key in template.metadata.labels or {}:
        if not is_label_key(key):
            yield Problem(("spec", "template", "metadata", "labels", key), "is not a valid label key")
    yield from _requirements((*path, "requirements"), spec.requirements)
    yield from _taints(pool, path)
    yield from amount_problems(("spec", "limits"), pool.spec.limits)
    yield from unreadable((*path, "expireAfter"), parse_duration_or_never, spec.expire_after)
    yield from unreadable((*path, "terminationGracePeriod"), parse_duration, spec.termination_grace_period)
    after = ("spec", "disruption", "consolidateAfter")
    yield from unreadable(after, parse_duration_or_never, disruption.consolidate_after)


def _taints(pool: NodePool, path: FieldPath) -> Iterator[Problem]:
    spec = pool.spec.template.spec
    seen = set()
    for field, taints in (("taints", spec.taints), ("startupTaints", spec.startup_taints)):
        for index, taint in enumerate(taints or ()):
            if not is_label_key(taint.key):
                yield Problem((*path, field, index, "key"), "is too long for a taint's key")
            if taint.value and not is_label_key(taint.value):
                yield Problem((*path, field, index, "value"), "is too long for a taint's value")
            if (taint.key, taint.effect) in seen:
                yield Problem((*path, field, index), f"repeats the taint {taint.key}:{taint.effect}")
            seen.add((taint.key, taint.effect))


def _requirements(path: FieldPath, requirements: tuple[Requirement, ...]) -> Iterator[Problem]:
    for index, requirement in enumerate(requirements):
        if not is_label_key(requirement.key):
            yield Problem((*path, index, "key"), "is too long for a label key")
        for position, value in enumerate(requirement.values):
            if not is_label_value(value):
                message = f"{shown(value)} is not a label value: use up to {_LONGEST_NAME} {NAME_IN_WORDS}"
                yield Problem((*path, index, "values", position), message)
        if requirement.key == labels.CAPACITY_TYPE and requirement.operator == "In":
            known = set(requirement.values) & set(labels.CAPACITY_TYPES)
            if len(known) < (needed := requirement.min_values or 1):
                hint = "" if known else suggestion(requirement.values[0], labels.CAPACITY_TYPES)
                message = f"needs at least {needed} of {', '.join(labels.CAPACITY_TYPES)}{hint}"
                yield Problem((*path, index, "values"), message)


def _prices(overlay: NodeOverlay) -> Iterator[Problem]:
    """A price too large to add up would spoil the plan for every pool."""
    for field, text in (("price", overlay.spec.price), ("priceAdjustment", overlay.spec.price_adjustment)):
        with suppress(ValueError):  # the schema reports what is no number
            if text and float(text.removesuffix("%")) > _HIGHEST_PRICE:
                yield Problem(("spec", field), f"can be at most {_HIGHEST_PRICE:,}")
