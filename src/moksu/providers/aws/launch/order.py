"""What to ask EC2 for on a claim's behalf. Claims with equal orders share one CreateFleet call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from moksu.api import labels
from moksu.api.core import UNREGISTERED, Taint
from moksu.api.nodeclaim import NodeClaim
from moksu.api.requirements import Requirement
from moksu.catalog.overlays import PRICE_APPLIED
from moksu.catalog.types import Choice, InstanceType
from moksu.providers.aws import names
from moksu.providers.aws.catalog.class_capacity import PARTITION, RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE
from moksu.providers.aws.catalog.ec2 import EFA
from moksu.providers.aws.classes.resolved import ResolvedClass
from moksu.providers.base import InsufficientCapacity

T = TypeVar("T")

MAX_TYPES = 60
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
    by_overlay_price: bool = False
    min_values_relaxed: bool = False

    @property
    def capacity_type(self) -> str:
        return self.choices[0].offering.capacity_type

    def label(self, key: str) -> str:
        """Of those that all choices share."""
        return self.choices[0].offering.labels.get(key, "")


def order_for(claim: NodeClaim, resolved: ResolvedClass, choices: Sequence[Choice]) -> Order:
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
        by_overlay_price=PRICE_APPLIED in claim.annotations,
        min_values_relaxed=claim.annotations.get(labels.MIN_VALUES_RELAXED) == "true",
    )


def shortlist(claim: NodeClaim, choices: Sequence[Choice]) -> list[Choice]:
    """From all that would do, cheapest first within each capacity type, those to offer EC2 in one attempt."""
    floors = [requirement for requirement in claim.spec.requirements if requirement.min_values]
    _check_enough(choices, floors)
    choices = _prefer(choices, lambda each: each.offering.labels.get(names.TENANCY) != names.DEDICATED)
    if choices[0].offering.capacity_type == labels.RESERVED:
        return _reserved([each for each in choices if each.offering.capacity_type == labels.RESERVED])
    if not floors:
        choices = _without_dear_spot(_prefer(choices, lambda each: not _is_exotic(each.instance_type)))
    capacity_type = choices[0].offering.capacity_type
    choices = [each for each in choices if each.offering.capacity_type == capacity_type]
    kept = _cheapest_types(list(dict.fromkeys(each.instance_type for each in choices)), floors)
    return [each for each in choices if each.instance_type in kept]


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


def _is_exotic(instance_type: InstanceType) -> bool:
    """Metal boots slowly, and cheap spot accelerators are better left to those who need them."""
    own = instance_type.labels
    return ".metal" in instance_type.name or names.GPU_COUNT in own or names.ACCELERATOR_COUNT in own


def _without_dear_spot(choices: Sequence[Choice]) -> Sequence[Choice]:
    on_demand = next(
        (each.price for each in choices if each.offering.capacity_type == labels.ON_DEMAND), None
    )
    if on_demand is None:
        return choices
    return [each for each in choices if each.offering.capacity_type != labels.SPOT or each.price <= on_demand]


def _cheapest_types(types: Sequence[InstanceType], floors: Sequence[Requirement]) -> set[InstanceType]:
    """The cheapest that give each `minValues` its count come first, so that the cut cannot undo it."""
    kept: set[InstanceType] = set()
    for floor in floors:
        cheapest_by_value: dict[str | None, InstanceType] = {}
        for each in types:
            cheapest_by_value.setdefault(each.labels.get(floor.key), each)
        kept.update(list(cheapest_by_value.values())[: floor.min_values])
    for each in types:
        if len(kept) < MAX_TYPES:
            kept.add(each)
    return kept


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
