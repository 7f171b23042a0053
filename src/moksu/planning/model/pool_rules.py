"""What a pool's template means for its nodes: the offerings that it allows and the labels that it gives."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property

from msgspec.structs import replace

from moksu.api import labels as keys
from moksu.api.core import Taint
from moksu.api.nodepool import NodePool
from moksu.api.requirements import Requirement, satisfies
from moksu.catalog.types import InstanceType, Offering
from moksu.planning.model.node_labels import canonical_key


@dataclass(frozen=True, eq=False)
class PoolRules:
    name: str
    types: Sequence[InstanceType]
    """Every type that the node class offers."""
    labels: Mapping[str, str]
    """The labels that every node of the pool carries."""
    taints_with: Callable[[tuple[Taint, ...]], tuple[Taint, ...]]
    """All that a node keeps, given its instance type's own."""
    requirements: tuple[Requirement, ...]
    """The pool's requirements on labels that the instance decides."""
    offering_keys: frozenset[str]
    """The labels that differ between the offerings of one type."""
    open_labels: Mapping[str, tuple[Requirement, ...]]
    """Labels that the requirements name and no instance decides, so that moksu picks their value."""

    @cached_property
    def allowed(self) -> list[tuple[InstanceType, Offering]]:
        return self.allowed_by(self.requirements)

    def allowed_by(self, requirements: Sequence[Requirement]) -> list[tuple[InstanceType, Offering]]:
        types = self.types
        for requirement in requirements:
            if requirement.key not in self.offering_keys:
                admits = cache(requirement.admits)
                types = [
                    instance_type
                    for instance_type in types
                    if admits(type_label(instance_type, requirement.key))
                ]
        on_offering = [requirement for requirement in requirements if requirement.key in self.offering_keys]

        @cache
        def is_allowed(zone: str, capacity_type: str, *more: tuple[str, str]) -> bool:
            return satisfies({**dict(more), keys.ZONE: zone, keys.CAPACITY_TYPE: capacity_type}, on_offering)

        return [
            (instance_type, offering)
            for instance_type in types
            for offering in instance_type.offerings
            if is_allowed(offering.zone, offering.capacity_type, *offering.labels.items())
        ]

    def values_of(self, key: str, named_by_pods: Sequence[str] = ()) -> list[str | None]:
        """What an open label can be; None leaves it off."""
        requirements = self.open_labels[key]
        listed = [
            value
            for requirement in requirements
            if requirement.operator == "In"
            for value in requirement.values
        ]
        bounds = [value for requirement in requirements for value in requirement.values]
        invented = [None, *_neighbours(bounds), "0", *named_by_pods, *_neighbours(named_by_pods)]
        candidates: list[str | None] = [self.labels[key]] if key in self.labels else [*(listed or invented)]
        return [
            value
            for value in dict.fromkeys(candidates)
            if all(requirement.admits(value) for requirement in requirements)
        ]


def pool_rules(pool: NodePool, types: Sequence[InstanceType]) -> PoolRules:
    template = pool.spec.template
    own = template.metadata.labels or {}
    offering_keys = {keys.ZONE, keys.CAPACITY_TYPE}
    type_keys: set[str] = set()
    for instance_type in types:
        type_keys.update(instance_type.labels)
        for offering in instance_type.offerings:
            if offering.labels:
                offering_keys.update(offering.labels)

    def instance_decides(key: str) -> bool:
        return key in type_keys or key in offering_keys or keys.is_set_by_cloud(key)

    stated = [
        replace(requirement, key=canonical_key(requirement.key)) for requirement in template.spec.requirements
    ]
    fixed = [
        Requirement(key=canonical_key(key), operator="In", values=(value,)) for key, value in own.items()
    ]
    open_labels: dict[str, tuple[Requirement, ...]] = {}
    for requirement in stated:
        if not instance_decides(requirement.key):
            open_labels[requirement.key] = (*open_labels.get(requirement.key, ()), requirement)
    by_moksu = {
        keys.NODE_POOL: pool.name,
        template.spec.node_class_ref.label: pool.node_class_name,
        keys.REGISTERED: "true",
        keys.INITIALIZED: "true",
    }
    return PoolRules(
        name=pool.name,
        types=types,
        labels={**own, **by_moksu},
        taints_with=template.spec.taints_with,
        requirements=tuple(
            requirement for requirement in stated + fixed if instance_decides(requirement.key)
        ),
        offering_keys=frozenset(offering_keys),
        open_labels=open_labels,
    )


def type_label(instance_type: InstanceType, key: str) -> str | None:
    if key == keys.INSTANCE_TYPE:
        return instance_type.name
    return instance_type.labels.get(key, "linux" if key == keys.OS else None)


def _neighbours(values: Iterable[str]) -> Iterator[str]:
    """The whole numbers at and beside each bound, so that one of them meets any satisfiable comparison."""
    for value in values:
        with suppress(ValueError):
            bound = int(value)
            yield from (str(number) for number in (bound, bound + 1, bound - 1) if number >= 0)
