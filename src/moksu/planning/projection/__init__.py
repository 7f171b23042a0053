"""Where disruption leads, and what each blocker costs, worked out by planning again and again."""

from moksu.planning.projection.blocker_costs import BlockerCost, BlockerCosts, blocker_costs
from moksu.planning.projection.rounds import Projection, project

__all__ = ["BlockerCost", "BlockerCosts", "Projection", "blocker_costs", "project"]
