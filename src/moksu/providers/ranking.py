"""Which of a claim's choices to ask a cloud for first, so that what is launched costs what was planned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from prometheus_client import Histogram

from moksu.api.nodeclaim import NodeClaim
from moksu.catalog.scores import Scoring, best_first, scoring_of
from moksu.catalog.types import Choice, InstanceType
from moksu.providers.base import ProviderContext

# For each attempt in turn: how far above the best score spot is offered, and the fewest types to offer.
_SPOT_BREADTHS = ((1.1, 15), (1.25, 30), (math.inf, 0))

_PRICE_RATIO = Histogram(
    "moksu_launched_over_planned_price_ratio",
    "The price of each launched instance over that of its claim's first choice.",
    ["capacity_type"],
    buckets=(0.99, 1.01, 1.05, 1.1, 1.25, 1.5, 2, 3, 5),
)


@dataclass(frozen=True)
class Ranking:
    scoring: Scoring = field(default_factory=Scoring)
    newer_within: float = 0.0
    guard_price: bool = True

    @classmethod
    def of(cls, claim: NodeClaim, context: ProviderContext) -> "Ranking":
        pool = context.cache.pools.get(claim.pool_name)
        planning = context.settings.planning
        return cls(scoring_of(pool), planning.prefer_newer_within, planning.guard_launch_price)

    def score(self, choice: Choice) -> float:
        return self.scoring.score(choice.instance_type, choice.offering)

    def ordered(self, choices: Sequence[Choice]) -> list[Choice]:
        """`launch_choices`, with the best first within each capacity type, as the planner ranks them."""
        by_capacity_type = groupby(choices, lambda choice: choice.offering.capacity_type)
        return [
            choice
            for _, alike in by_capacity_type
            for choice in best_first(list(alike), self.scoring, self.newer_within)
        ]

    def near_best(self, ordered: Sequence[Choice], shortages: int) -> list[Choice]:
        """The spot offerings to leave to a cloud that picks by capacity before price."""
        widest = len(_SPOT_BREADTHS) - 1
        factor, fewest_types = _SPOT_BREADTHS[min(shortages, widest) if self.guard_price else widest]
        scores = [self.score(choice) for choice in ordered]
        best_by_type: dict[InstanceType, float] = {}
        for choice, score in zip(ordered, scores, strict=True):
            best_by_type.setdefault(choice.instance_type, score)
        ceiling = max([max(min(scores), math.ulp(0)) * factor, *sorted(best_by_type.values())[:fewest_types]])
        return [choice for choice, score in zip(ordered, scores, strict=True) if score <= ceiling]


def record_launched_price(planned: Choice, launched: Choice) -> None:
    """A reservation's price is next to nothing, so no ratio to it means anything."""
    if planned.price > 0 and planned.offering.remaining is None:
        _PRICE_RATIO.labels(planned.offering.capacity_type).observe(launched.price / planned.price)
