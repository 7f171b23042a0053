"""What a pod's spec asks of nodes and of other pods, as lists of requirements and terms."""

from collections.abc import Iterable, Iterator

from moksu.api.podspec import PodAffinityTerm, PodSpec
from moksu.api.requirements import Requirement
from moksu.api.text import listing


def selector_requirements(spec: PodSpec) -> tuple[Requirement, ...]:
    return tuple(
        Requirement(key=key, operator="In", values=(value,)) for key, value in spec.node_selector.items()
    )


def mentioned(spec: PodSpec) -> Iterator[Requirement]:
    """Every requirement that the pod makes of a node's labels, required or preferred."""
    affinity = spec.affinity.node_affinity
    terms = [preferred.preference for preferred in affinity.preferred]
    if affinity.required:
        terms += affinity.required.node_selector_terms
    if spec.node_selector:
        yield from selector_requirements(spec)
    for term in terms:
        yield from term.match_expressions


def describe(requirements: Iterable[Requirement]) -> str:
    def one(requirement: Requirement) -> str:
        key, values = requirement.key, requirement.values
        if requirement.operator == "In" and len(values) == 1:
            return f"{key}={values[0]}"
        return f"{key} {requirement.operator} {listing(values)}".rstrip()

    return " and ".join(map(one, requirements))


def affinity_terms(spec: PodSpec) -> Iterator[PodAffinityTerm]:
    for affinity in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity):
        yield from affinity.required
        yield from (weighted.pod_affinity_term for weighted in affinity.preferred)
