"""kube-scheduler's filters written out plainly, pod by pod, and a brute-force planner on top of them."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

from moksu.api import labels as keys
from moksu.api.core import tolerates
from moksu.api.quantity import fits, total


@dataclass(eq=False)
class Machine:
    name: str
    labels: dict
    taints: tuple
    room: dict
    price: float = 0.0
    attachments: float = math.inf
    out_of_reach: frozenset = frozenset()
    """The claims whose volumes are in other zones."""


def new_machine(snapshot, name, pool_name, choice, custom=None):
    template = snapshot.pools[pool_name].spec.template
    labels = {**choice.labels, **(template.metadata.labels or {}), **(custom or {})}
    labels |= {keys.NODE_POOL: pool_name, keys.HOSTNAME: name}
    machine = Machine(
        name, labels, template.spec.taints or (), choice.instance_type.allocatable, choice.price
    )
    return _with_volumes(snapshot, _less_daemons(snapshot, machine), choice.instance_type)


def existing_machines(snapshot):
    return [
        _with_volumes(
            snapshot,
            _less_daemons(snapshot, Machine(name, node.labels, node.spec.taints, node.allocatable)),
            snapshot.instance_type_of(node),
        )
        for name, node in snapshot.nodes.items()
    ]


def _with_volumes(snapshot, machine, instance_type):
    machine.attachments = (
        min(instance_type.volume_limits.values(), default=math.inf) if instance_type else math.inf
    )
    machine.out_of_reach = {
        claim.name
        for claim in snapshot.volume_claims.values()
        if (volume := snapshot.volumes.get(claim.spec.volume_name))
        and not volume.spec.node_affinity.required.matches(machine.labels, machine.name)
    }
    return machine


def _claims(*pods):
    return {volume.persistent_volume_claim.claim_name for pod in pods for volume in pod.spec.volumes}


def _less_daemons(snapshot, machine):
    specs = [each.spec.template.spec for each in snapshot.daemon_sets.values()]
    taken = total(spec.requests for spec in specs if selects(spec, machine) and tolerant(spec, machine))
    machine.room = {name: amount - taken.get(name, 0) for name, amount in machine.room.items()}
    return machine


def selects(spec, machine):
    required = spec.affinity.node_affinity.required
    by_affinity = required is None or required.matches(machine.labels, machine.name)
    return by_affinity and spec.node_selector.items() <= machine.labels.items()


def tolerant(spec, machine):
    return all(
        each.effect == "PreferNoSchedule" or tolerates(spec.tolerations, each) for each in machine.taints
    )


def _ports(pod):
    return {port.host_port for container in pod.spec.containers for port in container.ports}


def _matches(rule, pod):
    return rule.label_selector.matches(pod.labels)


def _share(key, one, other):
    return key in one.labels and one.labels[key] == other.labels.get(key)


def accepts(pod, machine, machines, placed):
    """`placed` holds pairs of a pod and its machine."""
    here = [other for other, where in placed if where is machine]
    return (
        selects(pod.spec, machine)
        and tolerant(pod.spec, machine)
        and fits(total(each.requests for each in (pod, *here)), machine.room)
        and not any(_ports(pod) & _ports(other) for other in here)
        and _claims(pod).isdisjoint(machine.out_of_reach)
        and len(_claims(pod, *here)) <= machine.attachments
        and _keeps_apart(pod, machine, placed)
        and _has_company(pod, machine, placed)
        and _keeps_skew(pod, machine, machines, placed)
    )


def _keeps_apart(pod, machine, placed):
    return not any(
        _matches(term, avoided) and _share(term.topology_key, machine, where)
        for other, where in placed
        for owner, avoided in ((pod, other), (other, pod))
        for term in owner.spec.affinity.pod_anti_affinity.required
    )


def _has_company(pod, machine, placed):
    terms = pod.spec.affinity.pod_affinity.required
    if not all(term.topology_key in machine.labels for term in terms):
        return False
    company = [where for other, where in placed if terms and all(_matches(term, other) for term in terms)]
    if not any(term.topology_key in where.labels for term in terms for where in company):
        return all(_matches(term, pod) for term in terms)
    return all(any(_share(term.topology_key, machine, where) for where in company) for term in terms)


def _keeps_skew(pod, machine, machines, placed):
    rules = [
        each for each in pod.spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"
    ]
    for rule in rules:
        key = rule.topology_key
        counted = [
            each
            for each in machines
            if all(other.topology_key in each.labels for other in rules)
            and (rule.node_affinity_policy == "Ignore" or selects(pod.spec, each))
            and (rule.node_taints_policy == "Ignore" or tolerant(pod.spec, each))
        ]
        if machine not in counted:
            return False
        counts = dict.fromkeys((each.labels[key] for each in counted), 0)
        for other, where in placed:
            if where in counted and _matches(rule, other):
                counts[where.labels[key]] += 1
        least = min(counts.values()) if len(counts) >= (rule.min_domains or 1) else 0
        if counts[machine.labels[key]] + _matches(rule, pod) - least > rule.max_skew:
            return False
    return True


def running(snapshot, machines):
    return [(pod, machine) for machine in machines for pod in snapshot.pods_by_node.get(machine.name, ())]


def find_order(wanted, machines, placed, early=()):
    """An order in which each wanted pair is accepted, or None.

    Pods for the `early` machines may go before the others exist. Each step says whether it did.
    """
    dead_ends = set()

    def extend(left, placed, before):
        if not left:
            return []
        state = (before, tuple(sorted((pod.workload, *_claims(pod), machine.name) for pod, machine in left)))
        if state in dead_ends:
            return None
        dead_ends.add(state)
        for pair in left:
            visible = early if before else machines
            if pair[1] in visible and accepts(*pair, visible, placed):
                rest = extend([each for each in left if each is not pair], [*placed, pair], before)
                if rest is not None:
                    return [(*pair, before), *rest]
        return extend(left, placed, False) if before else None

    order = extend(wanted, placed, False)
    return extend(wanted, placed, True) if order is None and early else order


def cheapest_fleet(snapshot, choices, pods, most_nodes):
    """The least that holds all the pods, trying every fleet of the one pool and every placement and order."""
    fleets = (each for size in range(most_nodes + 1) for each in combinations_with_replacement(choices, size))
    for fleet in sorted(fleets, key=lambda fleet: sum(choice.price for choice in fleet)):
        machines = existing_machines(snapshot)
        placed = running(snapshot, machines)
        machines += [
            new_machine(snapshot, f"new-{number}", "default", each) for number, each in enumerate(fleet)
        ]
        if _can_place(list(pods), machines, placed, set()):
            return sum(choice.price for choice in fleet)
    return math.inf


def _can_place(pods, machines, placed, seen):
    state = tuple(sorted((pod.workload, machine.name) for pod, machine in placed))
    if not pods or state in seen:
        return not pods
    seen.add(state)
    return any(
        accepts(pod, machine, machines, placed)
        and _can_place([each for each in pods if each is not pod], machines, [*placed, (pod, machine)], seen)
        for pod in {pod.workload: pod for pod in pods}.values()
        for machine in machines
    )


def steps_of(snapshot, result):
    """A plan's new machines, and an order for all its pods as `find_order` gives it."""
    old = existing_machines(snapshot)
    new = [
        new_machine(snapshot, f"new-{number}", each.pool, each.choice, each.labels)
        for number, each in enumerate(result.new_nodes)
    ]
    wanted = [(pod, machine) for machine in old for pod in result.on_nodes.get(machine.name, ())]
    wanted += [
        (pod, machine) for machine, each in zip(new, result.new_nodes, strict=True) for pod in each.pods
    ]
    return new, find_order(wanted, old + new, running(snapshot, old), early=old)
