"""Rules on NodePools and their classes."""

import math
from collections.abc import Iterator
from itertools import combinations

from moksu.advice.check.addons import is_controller
from moksu.advice.check.finding import Fault, rule
from moksu.advice.check.fixes import Fix, patch, snippet
from moksu.advice.check.pod_sets import PodSet
from moksu.advice.check.subject import Subject
from moksu.api import labels
from moksu.api.class_kinds.ec2 import EC2
from moksu.api.core import PREFER_NO_SCHEDULE
from moksu.api.nodeclass import EC2NodeClass
from moksu.api.nodepool import NodePool
from moksu.api.requirements import satisfies
from moksu.api.text import count, listing
from moksu.manifests.conversion import auto_mode
from moksu.manifests.document import Document
from moksu.planning.model.budgets import Usage, allowance_of, next_change
from moksu.planning.model.decisions import BUDGET_REASONS, Reason
from moksu.planning.model.policy import policy_of
from moksu.planning.model.pool_rules import PoolRules

_ENOUGH_SPOT_TYPES = 15
_SOAK_TIME = "moksu.sh/ami-soak-time"
_REQUIREMENTS = ("spec", "template", "spec", "requirements")
_YEAR = 366 * 86400.0
_MOST_CHANGES = 4000


@rule(
    "pool-without-limits",
    "warning",
    "A pool has no limits",
    why="A runaway autoscaler or a mistyped replica count buys nodes until the account's quota stops it.",
    remedy="Set `spec.limits`.",
    details="Static pools are left alone.",
)
def pool_without_limits(subject: Subject) -> Iterator[Fault]:
    for document, pool in subject.written(NodePool):
        if not pool.spec.limits and not pool.is_static:
            limits = {"limits": {"cpu": 1000, "memory": "4000Gi"}}
            fix = patch(
                document, ("spec",), limits, "Cap it well above its peak; these amounts are examples."
            )
            yield Fault(document, ("spec",), "has no limits", fix)


@rule(
    "pools-overlap",
    "warning",
    "Pools of equal weight offer the same nodes to the same pods",
    why="Nothing says which pool a pod belongs in, so it may get either one's class, limits and disruption rules.",
    remedy="Give one pool a higher weight, or separate them by taints or requirements.",
    details="Pools with different taints, or with no offering in common, do not overlap. Info where their labels "
    "differ, since a pod can then choose.",
)
def pools_overlap(subject: Subject) -> Iterator[Fault]:
    pools = [(document, pool) for document, pool in subject.written(NodePool) if not pool.is_static]
    rules = {pool.name: subject.placement.rules_of(pool.name) for _, pool in pools}
    offered = {
        name: {(t.name, o.zone, o.capacity_type) for t, o in each.allowed} for name, each in rules.items()
    }
    rivals: dict[Document, list[NodePool]] = {}
    for (_, first), (document, second) in combinations(pools, 2):
        if (
            (first.spec.weight or 0) == (second.spec.weight or 0)
            and _taints(first) == _taints(second)
            and not offered[first.name].isdisjoint(offered[second.name])
        ):
            rivals.setdefault(document, []).append(first)
    for document, pool in pools:
        if others := rivals.get(document):
            alike = [
                each for each in others if _own_labels(rules[each.name]) == _own_labels(rules[pool.name])
            ]
            names = listing(each.name for each in alike or others)
            who = "any pod" if alike else "a pod that selects neither's labels"
            message = f"has the same weight as NodePool {names}, and {who} can get the same node from either"
            weight = min((pool.spec.weight or 0) + 10, 100)
            fix = patch(document, ("spec",), {"weight": weight}, "Weight the pool that should come first.")
            yield Fault(document, ("spec", "weight"), message, fix, None if alike else "info")


def _taints(pool: NodePool) -> set[str]:
    return {str(each) for each in pool.spec.template.spec.taints or () if each.effect != PREFER_NO_SCHEDULE}


def _own_labels(rules: PoolRules) -> object:
    own = {
        key: value
        for key, value in rules.labels.items()
        if key != labels.NODE_POOL and not labels.is_class_label(key)
    }
    return own, rules.open_labels


@rule(
    "spot-few-types",
    "warning",
    "A pool allows spot on few instance types",
    why="With few types to choose from, spot is sold out more often, interrupted more often, and interrupted all "
    "at once.",
    remedy="Select by category, generation or size rather than by name.",
    details=f"Few is under {_ENOUGH_SPOT_TYPES}, of a catalog that has more. Info for a pool of accelerators, of "
    "which few types exist.",
)
def spot_few_types(subject: Subject) -> Iterator[Fault]:
    for document, pool in _spot_pools(subject):
        rules = subject.placement.rules_of(pool.name)
        types = {each.name: each for each, offering in rules.allowed if offering.capacity_type == labels.SPOT}
        possible = sum(any(o.capacity_type == labels.SPOT for o in each.offerings) for each in rules.types)
        if 0 < len(types) < min(_ENOUGH_SPOT_TYPES, possible):
            wider = [
                {"key": f"{labels.AWS_GROUP}/instance-category", "operator": "In", "values": ["c", "m", "r"]},
                {"key": f"{labels.AWS_GROUP}/instance-generation", "operator": "Gt", "values": ["4"]},
            ]
            fix = Fix(
                "In place of the narrow requirements, use ones like these.",
                code=snippet({"requirements": wider}),
            )
            if not _is_on_ec2(pool):
                fix = Fix("Loosen the pool's requirements.")
            special = all(
                any("gpu" in key or "accelerator" in key for key in t.labels) for t in types.values()
            )
            message = f"allows spot on only {count(len(types), 'instance type')}: {listing(sorted(types))}"
            yield Fault(document, _REQUIREMENTS, message, fix, "info" if special else None)


def _is_on_ec2(pool: NodePool) -> bool:
    return EC2.matches(pool.spec.template.spec.node_class_ref)


def _spot_pools(subject: Subject) -> Iterator[tuple[Document, NodePool]]:
    """A pool that says nothing of capacity types allows them all."""
    for document, pool in subject.written(NodePool):
        stated = [
            each
            for each in subject.placement.rules_of(pool.name).requirements
            if each.key == labels.CAPACITY_TYPE
        ]
        if satisfies({labels.CAPACITY_TYPE: labels.SPOT}, stated):
            yield document, pool


@rule(
    "spot-without-queue",
    "warning",
    "A pool allows spot, and the controller has no interruption queue",
    why="The two-minute warning goes unheard, so the node vanishes with its pods still on it.",
    remedy="Set `settings.interruptionQueue` in the chart. The Terraform module makes the queue.",
    details="Info, once, where the controller is not among the inputs.",
)
def spot_without_queue(subject: Subject) -> Iterator[Fault]:
    controllers = list(filter(is_controller, subject.pod_sets))
    if any(map(_may_have_queue, controllers)):
        return
    fix = Fix("Set it in the chart's values.", code="settings:\n  interruptionQueue: QUEUE_NAME")
    for document, pool in _spot_pools(subject):
        if document.original.group == auto_mode.GROUP or auto_mode.is_auto_pool(document.original):
            continue
        if not _is_on_ec2(pool):
            continue
        if not controllers:
            message = (
                "allows spot, which needs an interruption queue; the controller is not here to be checked"
            )
            yield Fault(document, _REQUIREMENTS, message, fix, "info")
            return
        message = f"allows spot, and {controllers[0].document.label} has no interruption queue"
        yield Fault(document, _REQUIREMENTS, message, fix)


def _may_have_queue(controller: PodSet) -> bool:
    return any(
        process.env_from
        or any(str(word).startswith("--interruption-queue") for word in (*process.command, *process.args))
        or any(
            e.get("name") == "INTERRUPTION_QUEUE" and (e.get("value") or e.get("valueFrom"))
            for e in process.env
        )
        for process in controller.runtime.containers
    )


@rule(
    "latest-ami",
    "warning",
    "A node class follows the latest image, with no soak time",
    why="Each new image replaces every node on the day that it is published, untested.",
    remedy=f"Pin a version, or annotate the class with `{_SOAK_TIME}`.",
)
def latest_ami(subject: Subject) -> Iterator[Fault]:
    for document, node_class in subject.written(EC2NodeClass):
        soak = node_class.annotations.get(_SOAK_TIME, "")
        if any(digit in soak for digit in "123456789") or document.original.group == auto_mode.GROUP:
            continue
        for index, term in enumerate(node_class.spec.ami_selector_terms):
            if term.alias.endswith("@latest"):
                path, advice = ("metadata", "annotations"), "Take an image only once it is three days old."
                fix = patch(document, path, {_SOAK_TIME: "72h"}, advice, safe=True)
                where = ("spec", "amiSelectorTerms", index, "alias")
                yield Fault(document, where, f"follows {term.alias} with no soak time", fix)


@rule(
    "budget-never-allows",
    "warning",
    "A pool's disruption budgets never allow anything",
    why="The tightest active budget wins. Idle nodes are paid for, and drifted ones stay unpatched, for ever.",
    remedy="Give the zero budget a schedule that leaves a gap, or limit it to some reasons.",
    details="Schedules and disruption windows are followed for a year. Info where only some reasons are shut out.",
)
def budget_never_allows(subject: Subject) -> Iterator[Fault]:
    for document, pool in subject.written(NodePool):
        shut = [reason for reason in BUDGET_REASONS if _never_allowed(subject, pool, Reason(reason))]
        if not shut:
            continue
        cause = allowance_of(
            pool, Usage(total=1), Reason(shut[0]), subject.now, subject.settings
        ).stay.message
        everything = len(shut) == len(BUDGET_REASONS)
        what = "any disruption" if everything else f"{' or '.join(shut)} nodes to go"
        budgets = [{"nodes": "10%"}, {"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}]
        fix = patch(
            document, ("spec", "disruption"), {"budgets": budgets}, "For example, stop only in office hours."
        )
        if policy_of(pool, subject.settings).problems:
            fix = Fix("Correct the setting that cannot be read.")
        message = f"never allows {what}: {cause.partition(', until ')[0]}"
        yield Fault(document, ("spec", "disruption", "budgets"), message, fix, None if everything else "info")


def _never_allowed(subject: Subject, pool: NodePool, reason: Reason) -> bool:
    moment = subject.now
    for _ in range(_MOST_CHANGES):
        if allowance_of(pool, Usage(total=1), reason, moment, subject.settings).nodes:
            return False
        moment = next_change(pool, moment, subject.settings)
        if math.isinf(moment) or moment > subject.now + _YEAR:
            return True
    return False
