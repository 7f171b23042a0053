"""Checks a finished plan against the plain rules, before anything is bought.

It shares the planner's reading of objects and nothing of its method: no masks, classes or tallies, only
labels and sums. Each new node is taken at its planned choice, and for limits at its largest.
"""

from moksu.planning.capacity.scope import Scope
from moksu.planning.plan import Plan
from moksu.planning.verifier.layout import Fault, Layout
from moksu.planning.verifier.nodes import limit_faults, node_faults
from moksu.planning.verifier.topology import topology_faults

__all__ = ["Fault", "verify"]


def verify(scope: Scope, plan: Plan) -> list[Fault]:
    layout = Layout(scope, plan)
    return [*node_faults(layout), *limit_faults(scope, plan), *topology_faults(layout)]
