"""Narrows what replacements may become, so that a move still saves whatever the cloud picks for them."""

from collections.abc import Sequence
from dataclasses import replace

from moksu.api import labels as keys
from moksu.api.requirements import Requirement
from moksu.catalog.types import Choice, Offering
from moksu.planning.plan import NewNode

# The part of a saving that may be given up for a fallback type.
_FALLBACK_SHARE = 0.25


def narrow_all(nodes: Sequence[NewNode], margin: float, least_types: int = 1) -> tuple[NewNode, ...] | None:
    """Together the nodes may cost less than `margin` more than planned. None if too few types are that cheap."""
    cost = sum(node.price for node in nodes) or 1.0
    narrowed = [_narrow(node, margin * node.price / cost, least_types) for node in nodes]
    return None if None in narrowed else tuple(filter(None, narrowed))


def _narrow(node: NewNode, margin: float, least_types: int) -> NewNode | None:
    kind, preferred = node.choice.offering.capacity_type, node.price + margin * _FALLBACK_SHARE
    zones = sorted(
        {offering.zone for offering in _offerings(node, node.choice, kind) if offering.price <= preferred}
    )
    dearest = {
        choice: max(prices)
        for choice in node.choices
        if (
            prices := [
                offering.price for offering in _offerings(node, choice, kind) if offering.zone in zones
            ]
        )
    }
    kept = [node.choice]
    for choice in sorted(
        (choice for choice in dearest if choice is not node.choice), key=dearest.__getitem__
    ):
        wanting = len(kept) < least_types or not _is_varied(node, kept, zones)
        # With a least number of types, more would only invite the next spot-to-spot move.
        if (
            dearest[choice] < node.price + margin
            if wanting
            else least_types == 1 and dearest[choice] <= preferred
        ):
            kept.append(choice)
    if len(kept) < least_types or not _is_varied(node, kept, zones):
        return None
    values = {
        keys.INSTANCE_TYPE: [choice.instance_type.name for choice in kept],
        keys.CAPACITY_TYPE: [kind],
        **({keys.ZONE: zones} if all(zones) else {}),
    }
    return replace(node, choices=tuple(kept), requirements=_with_values(node.requirements, values))


def _offerings(node: NewNode, choice: Choice, kind: str) -> list[Offering]:
    zones = [requirement for requirement in node.requirements if requirement.key == keys.ZONE]
    return [
        offering
        for offering in choice.instance_type.offerings
        if offering.capacity_type == kind and all(requirement.admits(offering.zone) for requirement in zones)
    ]


def _is_varied(node: NewNode, choices: Sequence[Choice], zones: Sequence[str]) -> bool:
    """Whether `minValues` holds. The capacity type is pinned regardless, as Karpenter pins it."""
    for requirement in node.requirements:
        if requirement.min_values and requirement.key != keys.CAPACITY_TYPE:
            values = (
                zones
                if requirement.key == keys.ZONE
                else {choice.labels.get(requirement.key) for choice in choices}
            )
            if len(values) < requirement.min_values and values != {None}:
                return False
    return True


def _with_values(
    requirements: Sequence[Requirement], values: dict[str, list[str]]
) -> tuple[Requirement, ...]:
    least = {
        requirement.key: requirement.min_values
        for requirement in requirements
        if requirement.min_values and requirement.key != keys.CAPACITY_TYPE
    }
    listed = (
        Requirement(key=key, operator="In", values=tuple(allowed), min_values=least.get(key))
        for key, allowed in values.items()
    )
    return (*(requirement for requirement in requirements if requirement.key not in values), *listed)
