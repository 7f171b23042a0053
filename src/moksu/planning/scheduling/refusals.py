"""Why a pod cannot be placed: how each pool's instance types narrow, rule by rule, and the nearest miss."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from moksu.api import labels as keys
from moksu.api.core import untolerated
from moksu.api.quantity import CPU, MEMORY, PODS, amount_text
from moksu.api.requirements import NodeSelector, Requirement
from moksu.api.text import listing
from moksu.planning.capacity.limits import Limit
from moksu.planning.capacity.min_values import Minimum, stated_minimums
from moksu.planning.constraints.device_claims import CLAIMS_RULE, COUNTER
from moksu.planning.constraints.domain_counts import TopologyRule
from moksu.planning.constraints.pod_classes import PodClass, needs_alone
from moksu.planning.constraints.preferences import ClassVariant, variants_of
from moksu.planning.filters.host_ports import clash
from moksu.planning.filters.node_affinity import matching_selector
from moksu.planning.filters.volumes import ATTACHMENTS
from moksu.planning.model.bits import Bits, indexes, lowest, members, union
from moksu.planning.model.label_index import NAME_FIELD
from moksu.planning.model.limits import CLUSTER_LIMIT, DOLLARS, POOL_LIMIT
from moksu.planning.model.pool_rules import PoolRules, type_label
from moksu.planning.model.selectors import describe, selector_requirements
from moksu.planning.plan import Narrowing, Refusal, Step
from moksu.planning.scheduling.device_refusals import explain_devices, needs_text
from moksu.planning.scheduling.schedule import Schedule

Words = tuple[str, str]
"""What stopped the pod, and the smallest change that would get it past."""


@dataclass(frozen=True)
class _Filter:
    rule: str
    description: str
    offerings: Bits
    explain: Callable[[Bits], Words]
    """It is given the offerings that were left before this filter took the last of them."""
    subject: str = ""


def refusals_of(schedule: Schedule, pod_class: PodClass) -> tuple[Refusal, ...]:
    if pod_class.problem:
        return (Refusal(rule=pod_class.problem[0], message=pod_class.problem[1]),)
    if not schedule.scope.snapshot.pools:
        return (Refusal(rule="no-pool", message="there is no NodePool", fix="create a NodePool"),)
    return tuple(
        narrowing.refusal or _crowded_out(narrowing.pool)
        for narrowing in narrow(schedule, pod_class, count_types=False)
    )


def narrow(schedule: Schedule, pod_class: PodClass, *, count_types: bool = True) -> list[Narrowing]:
    """Narrows each pool for one more pod of the class, given what the schedule holds. Heavier pools come first."""
    pools = sorted(
        schedule.scope.snapshot.pools.values(), key=lambda pool: (-(pool.spec.weight or 0), pool.name)
    )
    *_, variant = variants_of(pod_class, schedule.topology)
    return [
        _Narrower(schedule, variant, schedule.table.pools[pool.name], count_types).run() for pool in pools
    ]


def pool_steps(pool: PoolRules) -> tuple[list[Step], Refusal | None]:
    """How the pool's own requirements narrow its class's types."""
    rule = "pool-requirements"
    steps = [Step(rule="node-class", description="offered by the node class", types=len(pool.types))]
    if not pool.types:
        return steps, Refusal(
            pool=pool.name, rule="node-class", message="its node class offers no instance type"
        )
    if not pool.allowed_by(()):
        message = "none of its node class's instance types has a price in any of its zones"
        return steps, Refusal(
            pool=pool.name, rule="node-class", message=message, fix="add prices to the catalog"
        )
    for count, requirement in enumerate(pool.requirements, 1):
        types = {instance_type for instance_type, _ in pool.allowed_by(pool.requirements[:count])}
        steps.append(Step(rule=rule, description=describe([requirement]), types=len(types)))
        if not types:
            key, before = requirement.key, pool.allowed_by(pool.requirements[: count - 1])
            values = {
                instance_type.node_labels(offering).get(key, type_label(instance_type, key))
                for instance_type, offering in before
            }
            message = (
                f"no instance type meets the pool's requirement {describe([requirement])}; {_offered(values)}"
            )
            return steps, Refusal(
                pool=pool.name, rule=rule, message=message, fix=f"loosen the pool's requirement on {key}"
            )
    for key in pool.open_labels:
        if not pool.values_of(key):
            message = f"the pool's requirements and labels leave no value for {key}"
            return steps, Refusal(pool=pool.name, rule=rule, message=message, fix=f"correct the pool's {key}")
    return steps, None


def _crowded_out(pool: str) -> Refusal:
    message = "a new node for it would break the topology rules of pods that were placed first"
    return Refusal(
        pool=pool, rule="topology-spread", message=message, fix="raise their maxSkew, or its priority"
    )


def _need_text(resource: str, amount: int) -> str:
    text = amount_text(resource, amount)
    if resource.startswith(ATTACHMENTS):
        return f"{text} volume attachments of {resource.removeprefix(ATTACHMENTS)}"
    return {CPU: f"{text} CPU{'s' * (amount != 1000)}", MEMORY: f"{text} of memory", PODS: "a pod slot"}.get(
        resource, f"{text} {resource}"
    )


class _Narrower:
    def __init__(self, schedule: Schedule, variant: ClassVariant, pool: PoolRules, count_types: bool) -> None:
        self._schedule = schedule
        self._scope = schedule.scope
        self._table = schedule.table
        self._variant = variant
        self._class = variant.pod_class
        self._pool = pool
        self._count_types = count_types
        self._offerings = self._table.of_pool(pool.name)
        """The offerings that have passed the filters so far."""

    def run(self) -> Narrowing:
        name, offerings = self._pool.name, self._offerings
        if idle := self._scope.pool_refusal(name):
            return Narrowing(pool=name, steps=(), refusal=Refusal(pool=name, rule="pool", message=idle))
        steps, refusal = pool_steps(self._pool) if self._count_types or not offerings else ([], None)
        for other_filter in self._filters() if offerings else ():
            if self._count_types:
                steps.append(
                    Step(
                        rule=other_filter.rule,
                        description=other_filter.description,
                        types=self._types(offerings & other_filter.offerings),
                    )
                )
            if not offerings & other_filter.offerings:
                message, fix = other_filter.explain(offerings)
                refusal = Refusal(
                    pool=name, rule=other_filter.rule, subject=other_filter.subject, message=message, fix=fix
                )
                break
            offerings = self._offerings = offerings & other_filter.offerings
        cheapest = None if refusal else self._table.offerings[lowest(offerings)].choice
        return Narrowing(pool=name, steps=tuple(steps), refusal=refusal, cheapest=cheapest)

    def _types(self, offerings: Bits) -> int:
        return len({self._table.offerings[offering].instance_type for offering in members(offerings)})

    def _filters(self) -> Iterator[_Filter]:
        spec, room = self._class.spec, self._scope.room
        groups = [
            (self._pool.taints_with(own), alike)
            for own, alike in self._table.by_type_taints.items()
            if alike & self._offerings
        ]
        present = tuple(dict.fromkeys(taint for taints, _ in groups for taint in taints))
        for taint in untolerated(present, spec.tolerations):
            spared = union(alike for taints, alike in groups if taint not in taints)
            words = (f"does not tolerate the taint {taint}", f"add a toleration for {taint}")
            yield _Filter("taints", f"tolerates {taint}", spared, _saying(words))
        for requirement in selector_requirements(spec):
            yield self._label_filter("node-selector", "its nodeSelector", requirement)
        if spec.affinity.node_affinity.required is not None:
            yield from self._selector_filters(
                "node-affinity", "its node affinity", spec.affinity.node_affinity.required
            )
        for selector in self._class.volumes.topology:
            yield from self._selector_filters("volumes", "its volume", selector)
        if devices := self._class.devices:
            for selector in devices.claims.topology:
                yield from self._selector_filters(CLAIMS_RULE, "its allocated resource claim", selector)
            if devices.demands:
                explain = partial(explain_devices, self._scope, devices.demands)
                yield _Filter(CLAIMS_RULE, f"has {needs_text(devices.demands)}", devices.offerings, explain)
        for daemon, offerings in room.running.items():
            if port := clash(self._class.ports, daemon.ports):
                words = (
                    f"needs host port {port}, which the DaemonSet {daemon.key} holds",
                    "use another host port",
                )
                yield _Filter("host-ports", f"host port {port} is free", ~offerings, _saying(words))
        if room.running:
            words = (
                "the DaemonSets' pods alone need more than any allowed type has",
                "allow larger types in the pool",
            )
            yield _Filter("daemon-sets", "holds its DaemonSet pods", room.for_daemons, _saying(words))
        for resource, amount in needs_alone(self._class).items():
            if not resource.startswith(COUNTER):
                yield self._resource_filter(resource, amount)
        yield _Filter("availability", "has capacity now", self._scope.launchable, self._unavailable)
        minimums = [
            minimum
            for minimum in stated_minimums(self._scope)
            if minimum.strict and minimum.pool == self._pool.name
        ]
        pinnable = self._pool.offering_keys
        yield from (
            self._minimum_filter(minimum, self._offerings) for minimum in minimums if minimum.key in pinnable
        )
        yield from self._topology_filters()
        for cap, left in self._schedule.limit_usage.left.items():
            if (cap.usage[indexes(self._table.of_pool(self._pool.name))] > 0).any():
                yield self._limit_filter(cap, left)
        yield from (
            self._minimum_filter(minimum, self._offerings)
            for minimum in minimums
            if minimum.key not in pinnable
        )

    def _label_filter(self, rule: str, source: str, requirement: Requirement) -> _Filter:
        def explain(offerings: Bits) -> Words:
            key, asked = requirement.key, describe([requirement])
            if key in (keys.HOSTNAME, NAME_FIELD):
                return (
                    f"{source} ties it to an existing node ({asked}), where it does not fit",
                    "make room on that node",
                )
            values = {value for value, own in self._table.domains(key).items() if own & offerings}
            if key in self._pool.open_labels:
                values = set(self._pool.values_of(key, requirement.values))
                if any(map(requirement.admits, values)):
                    message = (
                        f"{source} needs {asked}, in a combination of labels that this plan does not hold"
                    )
                    return message, "check that its rules agree, or let other pods be placed first"
            return (
                f"{source} needs {asked}; {_offered(values)}",
                f"let the pool provide {asked}, or change {source}",
            )

        offerings = self._table.matching([requirement])
        return _Filter(rule, f"{source}: {describe([requirement])}", offerings, explain, requirement.key)

    def _selector_filters(self, rule: str, source: str, selector: NodeSelector) -> Iterator[_Filter]:
        terms = [term.match_expressions + term.match_fields for term in selector.node_selector_terms]
        if len(terms) == 1 and terms[0]:
            yield from (self._label_filter(rule, source, requirement) for requirement in terms[0])
            return
        asked = (
            ", or ".join(describe(term) for term in terms if term) or "an empty term, which matches no node"
        )
        words = (
            f"{source} needs {asked}; no allowed type has that",
            f"let the pool provide one of them, or change {source}",
        )
        yield _Filter(rule, f"{source}: {asked}", matching_selector(self._table, selector), _saying(words))

    def _resource_filter(self, resource: str, amount: int) -> _Filter:
        room, need = self._scope.room, _need_text(resource, amount)

        def explain(offerings: Bits) -> Words:
            candidates, free = indexes(offerings), room.of(resource).amounts
            best = int(candidates[free[candidates].argmax()])
            name, most = self._table.offerings[best].instance_type.name, max(0, int(free[best]))
            if not room.allocatable(resource)[candidates].any():
                return f"needs {need}; no allowed type has any", f"allow a type with {resource} in the pool"
            others = offerings != self._table.of_pool(self._pool.name)
            which = "the largest type that meets its other needs" if others else "the largest allowed type"
            after = " after DaemonSets" if most < room.allocatable(resource)[best] else ""
            text = amount_text(resource, most)
            return (
                f"needs {need}; {which} has {text}{after} ({name})",
                f"request at most {text} {resource}, or allow larger types in the pool",
            )

        return _Filter(
            "resources", f"has room for {need}", room.of(resource).at_least(amount), explain, resource
        )

    def _unavailable(self, offerings: Bits) -> Words:
        names = dict.fromkeys(
            self._table.offerings[offering].instance_type.name for offering in members(offerings)
        )
        message = f"the cloud has no capacity now for the types that fit ({listing(names, 3)})"
        return message, "allow more types, zones or capacity types in the pool"

    def _topology_filters(self) -> Iterator[_Filter]:
        for condition in self._schedule.topology.class_rules[self._class].required:
            if condition.description:
                words = (
                    f"no new node meets its {condition.description}",
                    "change that rule, or where the DaemonSet runs",
                )
                yield _Filter(condition.name, condition.description, condition.offerings, _saying(words))
        for rule in self._variant.domain_rules:
            domains = self._table.domains(rule.counts.key).items()
            allowed = sum(offerings for value, offerings in domains if rule.allowance(value))
            yield _Filter(rule.name, rule.describe(), allowed, self._blocked_by(rule), rule.counts.key)
        for rule in self._variant.node_rules:
            fresh = rule.allowance(self._schedule.blank(0).number)
            words = (
                f"its {rule.describe()} needs a node that has such a pod, and none has room",
                "make it a preference, or add such pods",
            )
            yield _Filter(rule.name, rule.describe(), -1 if fresh else 0, _saying(words))

    def _blocked_by(self, rule: TopologyRule) -> Callable[[Bits], Words]:
        def explain(offerings: Bits) -> Words:
            key = rule.counts.key
            values = sorted(
                value for value, own in self._table.domains(key).items() if value and own & offerings
            )
            if not values:
                return (
                    f"its {rule.describe()} needs the label {key}, which the pool's nodes lack",
                    f"give the pool a {key} label or requirement",
                )
            return (
                f"its {rule.describe()} rules out {listing(values)}, where the pool could launch it",
                f"let the pool launch with another {key}, or loosen the rule",
            )

        return explain

    def _limit_filter(self, cap: Limit, left: float) -> _Filter:
        flag = "--max-hourly-cost" if cap.resource == DOLLARS else "--cluster-limits"
        owner, setting = ("pool", "the pool's limits") if cap.rule == POOL_LIMIT else ("cluster", flag)
        limit = f"the {owner}'s limit of {cap.format(cap.limit)} {cap.resource}"
        if cap.rule not in (POOL_LIMIT, CLUSTER_LIMIT):
            words = (
                f"the reservation {cap.resource} is used up",
                "allow on-demand or spot in the pool",
            )
            if cap.resource in self._table.node_groups:
                words = (f"the node group {cap.resource} is at its maximum size", "raise that size")
            return _Filter(cap.rule, f"within the {cap.rule}", cap.within(left), _saying(words))

        def explain(offerings: Bits) -> Words:
            least, used = float(cap.usage[indexes(offerings)].min()), cap.limit - left
            message = (
                f"{limit} is reached: {cap.format(used)} in use or planned, "
                f"and the smallest node that fits adds {cap.format(least)}"
            )
            return message, f"raise {setting} to {cap.format(used + least)} {cap.resource}"

        return _Filter(cap.rule, f"within {limit}", cap.within(left), explain, cap.resource)

    def _minimum_filter(self, minimum: Minimum, offerings: Bits) -> _Filter:
        found = len(minimum.first_values(self._table, offerings))
        message = f"minValues asks for {minimum.count} values of {minimum.key}, and what fits has {found}"
        words = (message, f"lower minValues to {found}, or set MIN_VALUES_POLICY=BestEffort")
        allowed = -1 if found >= minimum.count else 0
        return _Filter(
            "min-values",
            f"at least {minimum.count} values of {minimum.key}",
            allowed,
            _saying(words),
            minimum.key,
        )


def _saying(words: Words) -> Callable[[Bits], Words]:
    return lambda _: words


def _offered(values: set[str | None]) -> str:
    named = sorted(filter(None, values), key=lambda value: (len(value), value))
    return f"the pool offers {listing(named)}" if named else "the pool's nodes have no such label"
