"""Node selectors and node affinity. Required terms are alternatives of equal standing, so price picks one."""

from moksu.api.podspec import PodSpec
from moksu.api.requirements import NodeSelector, NodeSelectorTerm
from moksu.planning.model.bits import Bits, union
from moksu.planning.model.label_index import LabelIndex


def selected(labelled: LabelIndex, spec: PodSpec) -> Bits:
    result = labelled.all
    for key, value in spec.node_selector.items():
        result &= labelled.having(key, value)
    required = spec.affinity.node_affinity.required
    return result if required is None else result & matching_selector(labelled, required)


def matching_selector(labelled: LabelIndex, selector: NodeSelector) -> Bits:
    return union(matching_term(labelled, term) for term in selector.node_selector_terms)


def matching_term(labelled: LabelIndex, term: NodeSelectorTerm) -> Bits:
    """An empty term matches no node."""
    requirements = term.match_expressions + term.match_fields
    return labelled.matching(requirements) if requirements else 0
