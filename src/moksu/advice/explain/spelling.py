"""The right spelling of a label value that a pod selects, which is a smaller change than dropping the selector."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from moksu.advice.explain.edits import Edit, on_specs
from moksu.api.fields import nearest
from moksu.api.nodepool import NodePool
from moksu.api.pod import Pod
from moksu.api.podspec import PodSpec
from moksu.api.requirements import NodeSelectorTerm, Requirement
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.model.pool_rules import pool_rules
from moksu.planning.plan import Refusal
from moksu.planning.snapshot import Snapshot

_PLACES = {"node-selector": "nodeSelector", "node-affinity": "required node affinity"}
_ALWAYS_REAL = ("amd64", "arm64")


def respellings(
    pod: Pod, spec: PodSpec, pool: NodePool, snapshot: Snapshot, refusal: Refusal
) -> Iterator[Edit]:
    """A value that some node could have is a choice and no slip, however near it is to another."""
    key = refusal.subject
    if refusal.rule not in _PLACES or not key:
        return
    real = {
        value for other in snapshot.pools.values() for value in _values(other, snapshot, key, allowed=False)
    }
    real.update(node.labels.get(key, "") for node in snapshot.nodes.values())
    real.update(_ALWAYS_REAL)
    offered = _values(pool, snapshot, key, allowed=True)
    for wrong in sorted(_selected_values(spec, key) - real):
        if right := nearest(wrong, offered):
            yield Edit(
                pod.workload,
                f"change {key}={wrong} to {right} in its {_PLACES[refusal.rule]}",
                on_specs(partial(_respelt, key=key, wrong=wrong, right=right)),
                corrects_spelling=True,
            )


def _values(pool: NodePool, snapshot: Snapshot, key: str, *, allowed: bool) -> list[str]:
    """Those that the pool's nodes can have; without `allowed`, also those that only its class offers."""
    rules, key = pool_rules(pool, snapshot.instance_types.get(pool.name, ())), canonical_key(key)
    offerings = rules.allowed if allowed else rules.allowed_by(())
    values = {instance_type.node_labels(offering).get(key) for instance_type, offering in offerings}
    values.add(rules.labels.get(key))
    for requirement in rules.open_labels.get(key, ()):
        values.update(requirement.values if requirement.operator == "In" else ())
    return sorted(filter(None, values))


def _is_about(requirement: Requirement, key: str) -> bool:
    return requirement.key == key and requirement.operator == "In"


def _selected_values(spec: PodSpec, key: str) -> set[str]:
    required = spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    expressions = (expression for term in terms for expression in term.match_expressions)
    values = {
        value for expression in expressions if _is_about(expression, key) for value in expression.values
    }
    return values | ({spec.node_selector[key]} if key in spec.node_selector else set())


def _respelt(spec: PodSpec, *, key: str, wrong: str, right: str) -> PodSpec:
    def in_expression(expression: Requirement) -> Requirement:
        values = tuple(right if value == wrong else value for value in expression.values)
        return replace(expression, values=values) if _is_about(expression, key) else expression

    def in_term(term: NodeSelectorTerm) -> NodeSelectorTerm:
        return replace(term, match_expressions=tuple(map(in_expression, term.match_expressions)))

    if spec.node_selector.get(key) == wrong:
        spec = replace(spec, node_selector=spec.node_selector | {key: right})
    affinity = spec.affinity.node_affinity
    if affinity.required is None:
        return spec
    required = replace(
        affinity.required, node_selector_terms=tuple(map(in_term, affinity.required.node_selector_terms))
    )
    return replace(spec, affinity=replace(spec.affinity, node_affinity=replace(affinity, required=required)))
