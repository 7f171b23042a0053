"""A spot market as uneven as EC2's. Its figures are made up, and the same on every run.

Discounts differ by family, size and zone. Each capacity pool has one of five depths, and a launch takes the
cheapest of the deepest pools on offer, which is how AWS describes `price-capacity-optimized`.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from moksu.api import labels as keys
from moksu.catalog.types import Choice, InstanceType

_DEPTHS = 5


def spot_share(instance_type: str, zone: str) -> float:
    """Of the on-demand price: from a quarter to three fifths."""
    family = instance_type.partition(".")[0]
    return 0.25 + 0.17 * _draw(family) + 0.08 * _draw(instance_type) + 0.10 * _draw(instance_type, zone)


def pool_depth(instance_type: str, zone: str) -> int:
    return int(_draw("depth", instance_type, zone) * _DEPTHS)


def with_uneven_spot(listed: InstanceType) -> InstanceType:
    on_demand = {
        (offering.zone, *offering.labels.items()): offering.price
        for offering in listed.offerings
        if offering.capacity_type == keys.ON_DEMAND
    }
    offerings = tuple(
        replace(offering, price=round(price * spot_share(listed.name, offering.zone), 5))
        if offering.capacity_type == keys.SPOT
        and (price := on_demand.get((offering.zone, *offering.labels.items())))
        else offering
        for offering in listed.offerings
    )
    return replace(listed, offerings=offerings)


def by_capacity(choices: Sequence[Choice]) -> list[Choice]:
    return sorted(
        choices,
        key=lambda choice: (-pool_depth(choice.instance_type.name, choice.offering.zone), choice.price),
    )


def _draw(*names: str) -> float:
    return int.from_bytes(hashlib.blake2b("/".join(names).encode(), digest_size=4).digest()) / 2**32
