"""Checks a finished plan against the plain rules, before anything is bought.

It shares the planner's reading of objects and nothing of its method: it uses only labels and sums. Each new
node is taken at its planned choice, and for limits at its largest.
"""

from moksu.planning.capacity.scope import Scope
from moksu.planning.plan import Plan
from moksu.planning.verifier.devices import device_faults
from moksu.planning.verifier.layout import Layout, PlanFault
from moksu.planning.verifier.nodes import limit_faults, node_faults
from moksu.planning.verifier.purchasing import min_values_faults, spot_share_faults
from moksu.planning.verifier.topology import topology_faults

__all__ = ["PlanFault", "verify"]


def verify(scope: Scope, plan: Plan) -> list[PlanFault]:
    layout = Layout(scope, plan)
    return [
        *node_faults(layout),
        *limit_faults(scope, plan),
        *topology_faults(layout),
        *device_faults(layout),
        *spot_share_faults(layout),
        *min_values_faults(layout),
    ]
