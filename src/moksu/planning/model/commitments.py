"""Declared Reserved Instances and Savings Plans: on-demand capacity that is paid for whether used or not."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from moksu.api import labels as keys
from moksu.api.settings.planning import ANY_FAMILY, PlanningSettings

COMMITTED_SHARE = 1e-4
"""A covered node adds nothing to the bill. This sliver of its price still keeps the planner thrifty."""


@dataclass(frozen=True)
class Commitment:
    amount: float
    """The amount counts instances where a type is named, and otherwise on-demand dollars an hour."""
    breadth: int
    """The bill applies the narrowest commitment first, and so does the planner."""
    instance_type: str = ""
    zone: str = ""
    family: str = ""

    def covers(self, labels: Mapping[str, str]) -> bool:
        instance_type = labels.get(keys.INSTANCE_TYPE, "")
        return (
            labels.get(keys.CAPACITY_TYPE) == keys.ON_DEMAND
            and self.instance_type in ("", instance_type)
            and self.zone in ("", labels.get(keys.ZONE))
            and self.family in ("", labels.get(keys.INSTANCE_FAMILY, instance_type.partition(".")[0]))
        )

    def usage(self, price: float) -> float:
        return 1.0 if self.instance_type else price


def commitments_of(settings: PlanningSettings) -> tuple[Commitment, ...]:
    declared = [
        Commitment(
            reserved_instances.count,
            1 if reserved_instances.zone else 2,
            instance_type=reserved_instances.instance_type,
            zone=reserved_instances.zone,
        )
        for reserved_instances in settings.reserved_instances
    ] + [
        Commitment(savings_plan.hourly, 4)
        if savings_plan.family == ANY_FAMILY
        else Commitment(savings_plan.hourly, 3, family=savings_plan.family)
        for savings_plan in settings.savings_plans
    ]
    return tuple(sorted(declared, key=lambda commitment: commitment.breadth))


def apply_commitments(
    commitments: Iterable[Commitment], nodes: Iterable[tuple[Mapping[str, str], float]]
) -> tuple[list[float], dict[Commitment, float]]:
    """Takes nodes as labels and price, and returns what is left to pay of each, and what each commitment has left."""
    left = {commitment: commitment.amount for commitment in commitments}
    uncovered = []
    for labels, price in nodes:
        for commitment, amount in left.items():
            if amount > 0 and price > 0 and commitment.covers(labels):
                needed = commitment.usage(price)
                taken = min(amount, needed)
                left[commitment] -= taken
                price *= 1 - taken / needed
        uncovered.append(price)
    return uncovered, left
