"""From MachineDeployments' offers to priced instance types."""

from collections.abc import Iterable, Sequence
from statistics import median

from msgspec.structs import replace

from moksu.api import labels as keys
from moksu.api.quantity import CPU, MEMORY, largest
from moksu.catalog.types import Catalog, InstanceType, Offering
from moksu.providers.cluster_api.offers import Offer

# In proportion to public clouds' rates, and of their size, so that the thresholds of consolidation still suit.
_CPU_PRICE = 0.03
_GIB_PRICE = 0.004
_GPU_PRICE = 1.0
_LONGEST_NAME = 63


def priced(offers: Sequence[Offer], catalog: Catalog | None) -> list[Offer]:
    """Takes all of a cluster's offers, since their prices are compared: one unknown makes them all relative."""
    listed = {listed.name: listed for listed in catalog.instance_types} if catalog else {}
    prices = [
        _listed_price(offer, listed.get(_stated_name(offer))) if offer.price is None else offer.price
        for offer in offers
    ]
    rates = [price / _size(offer) for offer, price in zip(offers, prices, strict=True) if price]
    rate = median(rates) if rates else 1.0
    return [
        replace(
            offer, price=round(rate * _size(offer), 6) if price is None else price, relative=None in prices
        )
        for offer, price in zip(offers, prices, strict=True)
    ]


def instance_types(offers: Iterable[Offer]) -> tuple[InstanceType, ...]:
    """Takes priced offers, oldest first, so that a new MachineDeployment renames no type.

    Those that state one instance type are that type in several zones. One that differs from them in anything
    else, or repeats a zone, is a type of its own, under its MachineDeployment's name.
    """
    by_name: dict[str, list[Offer]] = {}
    for offer in offers:
        for name in (_stated_name(offer), _own_name(offer), f"{_own_name(offer)[:-4]}-{len(by_name)}"):
            if all(_are_siblings(offer, other) for other in by_name.get(name, ())):
                by_name.setdefault(name, []).append(offer)
                break
    return tuple(_instance_type(name, siblings) for name, siblings in by_name.items())


def _instance_type(name: str, siblings: Sequence[Offer]) -> InstanceType:
    first = siblings[0]
    allocatable = {
        resource: min(offer.allocatable.get(resource, 0) for offer in siblings)
        for resource in first.allocatable
    }
    return InstanceType(
        name=name,
        labels={**_type_labels(first), keys.INSTANCE_TYPE: name},
        capacity=largest([first.capacity, allocatable]),
        allocatable=allocatable,
        offerings=tuple(
            Offering(
                offer.zone,
                offer.capacity_type,
                offer.price or 0.0,
                available=not offer.unavailable and offer.remaining != 0,
                remaining=offer.remaining,
                source=offer.deployment,
            )
            for offer in siblings
        ),
        volume_limits=first.volume_limits,
        relative_prices=first.relative,
        taints=first.taints,
    )


def _own_name(offer: Offer) -> str:
    return offer.deployment.partition("/")[2][:_LONGEST_NAME].rstrip("-.")


def _stated_name(offer: Offer) -> str:
    return offer.labels.get(keys.INSTANCE_TYPE) or _own_name(offer)


def _type_labels(offer: Offer) -> dict[str, str]:
    return {key: value for key, value in offer.labels.items() if key not in (keys.ZONE, keys.CAPACITY_TYPE)}


def _are_siblings(one: Offer, other: Offer) -> bool:
    def node(offer: Offer) -> object:
        return _type_labels(offer), offer.capacity, offer.taints, offer.volume_limits

    return node(one) == node(other) and (one.zone, one.capacity_type) != (other.zone, other.capacity_type)


def _listed_price(offer: Offer, listed: InstanceType | None) -> float | None:
    """In the offer's own zone, or else the dearest: failure domains seldom have a catalog's names."""
    if listed is None or listed.relative_prices:
        return None
    alike = [offering for offering in listed.offerings if offering.capacity_type == offer.capacity_type]
    in_zone = [offering for offering in alike if offering.zone == offer.zone]
    return max((offering.price for offering in in_zone or alike), default=None)


def _size(offer: Offer) -> float:
    capacity = offer.capacity
    gpus = sum(count for resource, count in capacity.items() if resource.endswith("/gpu"))
    return capacity[CPU] / 1000 * _CPU_PRICE + capacity[MEMORY] / 2**30 * _GIB_PRICE + gpus * _GPU_PRICE
