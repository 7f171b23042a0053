"""Changes to a pool, or to the cluster's limits, that might get pods past a refusal."""

import math
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from moksu.advice.explain.edits import (
    SETTINGS,
    Edit,
    EditScale,
    World,
    on_planning,
    on_pool,
    on_requirement,
    with_node_label,
    with_spec,
)
from moksu.api import labels
from moksu.api.nodepool import NodePool
from moksu.api.podspec import PodSpec
from moksu.api.quantity import CPU, EPHEMERAL_STORAGE, MEMORY, format_amount, parse_amount
from moksu.api.requirements import Requirement
from moksu.planning.inspection import CountedNode
from moksu.planning.model.limits import CLUSTER_LIMIT, DOLLARS, POOL_LIMIT, amount_of
from moksu.planning.model.node_labels import canonical_key
from moksu.planning.model.selectors import describe, mentioned
from moksu.planning.plan import NewNode, Refusal

_UNBOUNDED = 1 << 56
_CENTS = 100
_ABOUT_THE_POD_ALONE = ("taints", "host-ports", "pool", POOL_LIMIT, CLUSTER_LIMIT)
# Whoever wrote these meant them most, so they are the first that a search tries to keep.
_DEAREST = (labels.OS, labels.ARCH, labels.CAPACITY_TYPE, labels.ZONE)
_BOUND_OFFSETS = {"Gt": -1, "Gte": 0, "Lt": 1, "Lte": 0}


def pool_edits(
    world: World, existing: Sequence[CountedNode], spec: PodSpec, refusal: Refusal, waiting: int
) -> Iterator[tuple[Edit, ...]]:
    """Each is a set of edits to try together. No edit changes the `existing` nodes."""
    pool, key = world.snapshot.pools[refusal.pool], refusal.subject
    requirements = pool.spec.template.spec.requirements
    if refusal.rule in (POOL_LIMIT, CLUSTER_LIMIT):
        yield (_lift_limit(world, existing, refusal),)
    if refusal.rule == "pool" and pool.spec.replicas is not None:
        first = pool.spec.replicas + 1
        scale = EditScale(waiting, lambda index: _replicas(pool, first + index))
        yield (scale.drastic,)
    if refusal.rule == "min-values":
        for each in requirements:
            if each.min_values and canonical_key(each.key) == key:
                yield (_fewer_values(pool, each, each.min_values).drastic,)
    if refusal.rule in ("node-selector", "node-affinity") and _is_free_label(pool, key):
        wanted = (
            each for each in mentioned(spec) if each.key == key and each.operator == "In" and each.values
        )
        if first_wanted := next(wanted, None):
            yield (_label(pool, key, first_wanted.values[0]),)
    if requirements and refusal.rule not in _ABOUT_THE_POD_ALONE:
        ordered = sorted(requirements, key=lambda each: canonical_key(each.key) not in _DEAREST)
        yield tuple(_drop(pool, each) for each in ordered)


def _edit(pool: NodePool, description: str, apply: Callable[[World], World]) -> Edit:
    return Edit(f"NodePool/{pool.name}", description, apply)


def _is_free_label(pool: NodePool, key: str) -> bool:
    """Whether the pool could simply give its nodes the label. Kubernetes and Karpenter keep their own domains."""
    template, domain = pool.spec.template, key.rpartition("/")[0]
    taken = {*(template.metadata.labels or {}), *(each.key for each in template.spec.requirements)}
    reserved = domain.endswith(("kubernetes.io", "k8s.io", "karpenter.sh", "amazonaws.com", "k8s.aws"))
    return key not in ("", "metadata.name", *taken) and not reserved


def _label(pool: NodePool, key: str, value: str) -> Edit:
    change = on_pool(pool.name, lambda each: with_node_label(each, key, value))
    return _edit(pool, f"add the label {key}={value} to its template", change)


def _replicas(pool: NodePool, count: int) -> Edit:
    change = on_pool(pool.name, lambda each: with_spec(each, replicas=count))
    return _edit(pool, f"raise its replicas to {count}", change)


def _fewer_values(pool: NodePool, requirement: Requirement, stated: int) -> EditScale:
    def lowered(index: int) -> Edit:
        count = max(1, stated - 1 - index)
        change = on_requirement(pool.name, requirement, replace(requirement, min_values=count))
        return _edit(pool, f"lower minValues to {count} on {requirement.key}", change)

    return EditScale(max(1, stated - 1), lowered)


def _drop(pool: NodePool, requirement: Requirement) -> Edit:
    def milder(nodes: Sequence[NewNode]) -> EditScale:
        key = canonical_key(requirement.key)
        values = {
            (node.choice.labels | dict(node.labels)).get(key) for node in nodes if node.pool == pool.name
        }
        options = _widened(
            requirement, sorted(each for each in values if each and not requirement.admits(each))
        )
        return EditScale(len(options), lambda index: _widen(pool, requirement, *options[index]))

    return Edit(
        f"NodePool/{pool.name}",
        f"remove its requirement {describe([requirement])}",
        on_requirement(pool.name, requirement, None),
        removes_rule=True,
        milder=milder,
    )


def _widened(requirement: Requirement, values: list[str]) -> list[tuple[Requirement, str]]:
    """Versions that admit the first of these values, the first two, and so on, each in words."""
    key, operator = requirement.key, requirement.operator
    if operator in _BOUND_OFFSETS:
        numbers = sorted((int(each) for each in values if each.isdecimal()), reverse=operator.startswith("G"))
        bounds = [
            replace(requirement, values=(str(max(0, each + _BOUND_OFFSETS[operator])),)) for each in numbers
        ]
        return [
            (each, f"change its requirement {describe([requirement])} to {operator} {each.values[0]}")
            for each in bounds
        ]
    options = []
    for added in (values[: index + 1] for index in range(len(values))):
        named = ", ".join(added)
        if operator == "In":
            wider = replace(requirement, values=(*requirement.values, *added))
            options.append((wider, f"add {named} to its requirement on {key}"))
        elif operator == "NotIn" and (
            left := tuple(each for each in requirement.values if each not in added)
        ):
            options.append(
                (replace(requirement, values=left), f"stop excluding {named} in its requirement on {key}")
            )
    return options


def _widen(pool: NodePool, old: Requirement, new: Requirement, description: str) -> Edit:
    return _edit(pool, description, on_requirement(pool.name, old, new))


def _lift_limit(world: World, existing: Sequence[CountedNode], refusal: Refusal) -> Edit:
    """Amounts are in steps: whole CPUs, gibibytes, cents."""
    resource, pool = refusal.subject, world.snapshot.pools[refusal.pool]
    planning, own = world.settings.planning, refusal.rule == POOL_LIMIT
    step = {CPU: 1000, MEMORY: 1 << 30, EPHEMERAL_STORAGE: 1 << 30}.get(resource, 1)

    def limit_to(steps: int) -> Edit:
        text = format_amount(resource, steps * step)
        if resource == DOLLARS:
            change = on_planning(max_hourly_cost=steps / _CENTS)
            return Edit(SETTINGS, f"raise --max-hourly-cost to {steps / _CENTS:.2f}", change)
        if not own:
            return Edit(
                SETTINGS,
                f"raise {resource} to {text} in --cluster-limits",
                _cluster_limit(resource, steps * step),
            )
        change = on_pool(pool.name, lambda each: with_spec(each, limits=each.spec.limits | {resource: text}))
        return _edit(pool, f"raise its {resource} limit to {text}", change)

    def milder(nodes: Sequence[NewNode]) -> EditScale:
        held = [(each.pool, each.capacity, each.price) for each in existing]
        held += [(node.pool, node.choice.instance_type.capacity, node.price) for node in nodes]
        if resource == DOLLARS:
            limit, needed = (planning.max_hourly_cost or 0) * _CENTS, sum(each[2] for each in held) * _CENTS
        else:
            limit = (
                parse_amount(resource, pool.spec.limits[resource])
                if own
                else dict(planning.cluster_limits)[resource]
            )
            needed = sum(
                amount_of(capacity, resource) for name, capacity, _ in held if name == pool.name or not own
            )
        # Twice what was used leaves room for a minValues, which charges a node as its largest choice.
        first, last = int(limit // step) + 1, 2 * math.ceil(needed / step)
        return EditScale(max(0, last - first + 1), lambda index: limit_to(first + index))

    lifted = limit_to(_UNBOUNDED // step)
    name = (
        "--max-hourly-cost"
        if resource == DOLLARS
        else f"its {resource} limit"
        if own
        else f"{resource} from --cluster-limits"
    )
    return Edit(lifted.object, f"remove {name}", lifted.apply, removes_rule=True, milder=milder)


def _cluster_limit(resource: str, amount: int) -> Callable[[World], World]:
    def apply(world: World) -> World:
        limits = dict(world.settings.planning.cluster_limits) | {resource: amount}
        return on_planning(cluster_limits=tuple(limits.items()))(world)

    return apply
