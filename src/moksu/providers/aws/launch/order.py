"""What to ask EC2 for on a claim's behalf. Claims with equal orders share one CreateFleet call."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from moksu.api import labels
from moksu.api.core import UNREGISTERED, Taint
from moksu.api.nodeclaim import NodeClaim
from moksu.api.requirements import Requirement
from moksu.catalog.overlays import PRICE_APPLIED
from moksu.catalog.scores import generation_of, is_last_resort, is_on_request
from moksu.catalog.types import Choice, InstanceType
from moksu.providers.aws import names
from moksu.providers.aws.catalog.class_capacity import PARTITION, RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE
from moksu.providers.aws.catalog.ec2 import EFA
from moksu.providers.aws.classes.resolved import ResolvedClass
from moksu.providers.base import InsufficientCapacity
from moksu.providers.ranking import Ranking

T = TypeVar("T")

MAX_TYPES = 60
_BY_PRICE = Ranking()
_ENCLAVE_RESOURCE = "eks.amazonaws.com/nip-slots"
_KUBERNETES_DOMAINS = (".kubernetes.io", ".k8s.io")


@dataclass(frozen=True, kw_only=True)
class Order:
    resolved: ResolvedClass
    pool: str = ""
    choices: tuple[Choice, ...]
    """Of one capacity type, tenancy and partition; at most one for each type and zone."""
    node_labels: tuple[tuple[str, str], ...] = ()
    taints: tuple[Taint, ...] = (UNREGISTERED,)
    efa: bool = False
    enclave: bool = False
    prioritized: bool = False
    """Whether EC2 must follow the order of `choices`, rather than its own prices."""
    min_values_relaxed: bool = False

    @property
    def capacity_type(self) -> str:
        return self.choices[0].offering.capacity_type

    def label(self, key: str) -> str:
        """Of those that all choices share."""
        return self.choices[0].offering.labels.get(key, "")


def order_for(
    claim: NodeClaim, resolved: ResolvedClass, choices: Sequence[Choice], ranking: Ranking = _BY_PRICE
) -> Order:
    requests = claim.requests
    # A kubelet may not give itself labels in Kubernetes' own domains; registration adds those.
    own_labels = {
        key: value
        for key, value in claim.labels.items()
        if not ("/" in key and f".{key.partition('/')[0]}".endswith(_KUBERNETES_DOMAINS))
    }
    own_labels |= {labels.CAPACITY_TYPE: choices[0].offering.capacity_type, labels.DO_NOT_SYNC_TAINTS: "true"}
    taints = [*(claim.spec.taints or ()), *(claim.spec.startup_taints or ())]
    return Order(
        resolved=resolved,
        pool=claim.pool_name,
        choices=tuple(choices),
        node_labels=tuple(sorted(own_labels.items())),
        taints=(
            *(
                Taint(key=t.key, value=t.value, effect=t.effect)
                for t in taints
                if not t.same_as(UNREGISTERED)
            ),
            UNREGISTERED,
        ),
        efa=requests.get(EFA, 0) > 0,
        enclave=requests.get(_ENCLAVE_RESOURCE, 0) > 0,
        prioritized=_needs_priorities(claim, choices, ranking),
        min_values_relaxed=claim.annotations.get(labels.MIN_VALUES_RELAXED) == "true",
    )


def shortlist(
    claim: NodeClaim, choices: Sequence[Choice], ranking: Ranking = _BY_PRICE, shortages: int = 0
) -> list[Choice]:
    """From all that would do, those to offer EC2 in one attempt, best first. Each shortage widens the next."""
    floors = [requirement for requirement in claim.spec.requirements if requirement.min_values]
    _check_enough(choices, floors)
    choices = _prefer(choices, lambda choice: not is_on_request(choice.offering))
    if choices[0].offering.capacity_type == labels.RESERVED:
        return _reserved([choice for choice in choices if choice.offering.capacity_type == labels.RESERVED])
    # The planner has applied this rule to a claim that lists its types.
    if not floors and not any(
        wanted.key == labels.INSTANCE_TYPE and wanted.operator == "In" for wanted in claim.spec.requirements
    ):
        choices = _prefer(choices, lambda choice: not is_last_resort(choice.instance_type))
    choices = ranking.ordered(choices if floors else _without_dear_spot(choices, ranking))
    capacity_type = choices[0].offering.capacity_type
    choices = [choice for choice in choices if choice.offering.capacity_type == capacity_type]
    if capacity_type == labels.SPOT:
        required = _for_floors([choice.instance_type for choice in choices], floors)
        near = set(ranking.near_best(choices, shortages))
        choices = [choice for choice in choices if choice in near or choice.instance_type in required]
    types = list(dict.fromkeys(choice.instance_type for choice in choices))
    kept = _for_floors(types, floors)
    kept.update([listed for listed in types if listed not in kept][: max(MAX_TYPES - len(kept), 0)])
    return [choice for choice in choices if choice.instance_type in kept]


def in_one_place(choices: Sequence[Choice], resolved: ResolvedClass, turn: int) -> list[Choice]:
    """A launch template names one partition, and a cluster placement group has one zone."""
    group = resolved.placement_group
    if group and group.strategy == "cluster":
        return [each for each in choices if each.offering.zone == choices[0].offering.zone]
    if group and group.partitions:
        partitions = sorted({each.offering.labels[PARTITION] for each in choices})
        return [
            each for each in choices if each.offering.labels[PARTITION] == partitions[turn % len(partitions)]
        ]
    return list(choices)


def _check_enough(choices: Sequence[Choice], floors: Sequence[Requirement]) -> None:
    if not choices:
        raise InsufficientCapacity("none of the offerings that it allows is available")
    for floor in floors:
        if len({each.labels.get(floor.key) for each in choices}) < (floor.min_values or 0) and _is_typed(
            floor, choices
        ):
            raise InsufficientCapacity(f"fewer than {floor.min_values} values of {floor.key} are available")


def _is_typed(floor: Requirement, choices: Sequence[Choice]) -> bool:
    """A pool's own labels do not vary with what is launched."""
    return any(floor.key in each.instance_type.labels for each in choices)


def _prefer(items: Sequence[T], wanted: Callable[[T], bool]) -> Sequence[T]:
    return [each for each in items if wanted(each)] or items


def _without_dear_spot(choices: Sequence[Choice], ranking: Ranking) -> Sequence[Choice]:
    on_demand = (
        ranking.score(choice) for choice in choices if choice.offering.capacity_type == labels.ON_DEMAND
    )
    ceiling = min(on_demand, default=math.inf)
    return [
        choice
        for choice in choices
        if choice.offering.capacity_type != labels.SPOT or ranking.score(choice) <= ceiling
    ]


def _for_floors(types: Sequence[InstanceType], floors: Sequence[Requirement]) -> set[InstanceType]:
    """The first types that give each `minValues` its count, which no cut may undo."""
    kept: set[InstanceType] = set()
    for floor in floors:
        first_by_value: dict[str | None, InstanceType] = {}
        for listed in types:
            first_by_value.setdefault(listed.labels.get(floor.key), listed)
        kept.update(list(first_by_value.values())[: floor.min_values])
    return kept


def _needs_priorities(claim: NodeClaim, choices: Sequence[Choice], ranking: Ranking) -> bool:
    """Whether EC2, which goes by its own prices, must be told the order. It knows them better than an estimate."""
    if PRICE_APPLIED in claim.annotations or ranking.scoring.by_performance:
        return True
    first = choices[0]
    if first.offering.capacity_type != labels.ON_DEMAND or first.instance_type.estimated_prices:
        return False
    return any(
        choice.price <= first.price
        and generation_of(choice.instance_type.labels) < generation_of(first.instance_type.labels)
        for choice in choices
    )


def _reserved(choices: Sequence[Choice]) -> list[Choice]:
    """A fleet takes one kind of reservation, one for each type and zone, and only one capacity block."""

    def kind(choice: Choice) -> tuple[bool, bool]:
        own = choice.offering.labels
        return own[RESERVATION_INTERRUPTIBLE] == "true", own[RESERVATION_TYPE] == names.CAPACITY_BLOCK

    def reservation(choice: Choice) -> str:
        return choice.offering.labels[labels.RESERVATION_ID]

    first = min(choices, key=lambda each: (each.price, kind(each)))
    if first.offering.labels[RESERVATION_TYPE] == names.CAPACITY_BLOCK:
        return [each for each in choices if reservation(each) == reservation(first)]
    alike = [each for each in choices if kind(each) == kind(first)]
    roomiest = {
        (each.instance_type.name, each.offering.zone): reservation(each)
        for each in sorted(alike, key=lambda each: each.offering.remaining or 0)
    }
    return [each for each in alike if reservation(each) in roomiest.values()]
