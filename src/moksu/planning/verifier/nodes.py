"""The rules that concern one node at a time, and the limits."""

from collections import Counter
from collections.abc import Iterator, Sequence

from moksu.api.quantity import parse_resources
from moksu.api.requirements import satisfies
from moksu.planning.capacity.limits import CountedNode, counted_nodes_of
from moksu.planning.capacity.scope import Scope
from moksu.planning.filters.host_ports import clash
from moksu.planning.filters.volumes import attachment_resource
from moksu.planning.model.host_ports import HostPort, host_ports
from moksu.planning.model.limits import amount_of
from moksu.planning.model.node_labels import with_aliases
from moksu.planning.plan import NewNode, Plan
from moksu.planning.verifier.layout import Layout, NodeView, PlanFault, PlannedGroup


def node_faults(layout: Layout) -> Iterator[PlanFault]:
    ports = {group: host_ports(group.spec) for group in layout.groups}
    suited: set[tuple[NodeView, PlannedGroup | None]] = set()
    sound: set[tuple[object, ...]] = set()
    for number, groups in layout.groups_on.items():
        view = layout.view(number)
        # New nodes of one kind with the same pods are alike, but for the volumes that each pod names.
        likeness = (view, *groups.items())
        if likeness in sound:
            continue
        problems = [
            *_room_problems(layout, number),
            *_port_problems(layout, number, ports),
            *_volume_problems(layout, number),
        ]
        if view.choice and number >= layout.scope.cluster.size and (view, None) not in suited:
            pool = layout.scope.snapshot.pools[view.pool]
            if (
                satisfies(view.labels, pool.spec.template.spec.requirements)
                and view.choice.offering.available
            ):
                suited.add((view, None))
            else:
                problems.append("its pool does not allow it, or the cloud has none")
        for group in groups:
            if (view, group) in suited or view.suits(group.spec):
                suited.add((view, group))
            else:
                problems.append(f"its labels or taints do not suit {group.sample.workload}")
        if (
            not problems
            and number >= layout.scope.cluster.size
            and not any(group.spec.volumes for group in groups)
        ):
            sound.add(likeness)
        yield from (layout.fault(number, problem) for problem in problems)


def _room_problems(layout: Layout, number: int) -> Iterator[str]:
    view = layout.view(number)
    asked: Counter[str] = Counter()
    for group, count in layout.groups_on[number].items():
        for name, amount in group.spec.requests.items():
            asked[name] += amount * count
    taken = [daemon.requests for daemon in layout.coming_daemons(number)]
    if view.choice:
        allocatable = view.choice.instance_type.allocatable
    else:
        existing = layout.scope.cluster.nodes[number]
        allocatable, taken = existing.allocatable, [*taken, existing.usage.requests]
    for name, amount in asked.items():
        if amount + sum(requests.get(name, 0) for requests in taken) > allocatable.get(name, 0):
            yield f"its pods need more {name} than it has"


def _port_problems(
    layout: Layout, number: int, ports: dict[PlannedGroup, tuple[HostPort, ...]]
) -> Iterator[str]:
    wanted = [
        ports[group]
        for group, count in layout.groups_on[number].items()
        if ports[group]
        for _ in range(count)
    ]
    if not wanted:
        return
    taken = tuple(port for daemon in layout.coming_daemons(number) for port in daemon.ports)
    if not layout.view(number).choice:
        taken += layout.scope.cluster.nodes[number].usage.ports
    for own in wanted:
        if port := clash(own, taken):
            yield f"two pods need host port {port}"
        taken += own


def _volume_problems(layout: Layout, number: int) -> Iterator[str]:
    if not any(group.spec.volumes for group in layout.groups_on[number]):
        return
    view, cluster = layout.view(number), layout.scope.cluster
    if view.choice:
        limits = {
            attachment_resource(driver): most
            for driver, most in view.choice.instance_type.volume_limits.items()
        }
        name = view.choice.instance_type.name
        limits |= {
            resource: seen[name] for resource, seen in cluster.seen_attach_limits.items() if name in seen
        }
    else:
        limits = cluster.attach_limits(cluster.nodes[number])
    before = frozenset() if view.choice else cluster.volumes(number)
    attached, labels = set(before), with_aliases(view.labels)
    for pod in layout.pods[number]:
        volumes = cluster.storage.volumes_of(pod)
        attached |= volumes.claims | {
            (resource, f"{pod.key}#{index}") for index, resource in enumerate(volumes.private)
        }
        if volumes.problem or not all(
            node_selector.matches(labels, view.name) for node_selector in volumes.topology
        ):
            yield f"the volumes of {pod.key} cannot be used there"
    counts = Counter(resource for resource, _ in attached)
    for resource in sorted({resource for resource, _ in attached - before}):
        if counts[resource] > limits.get(resource, counts[resource]):
            yield f"its pods need more {resource} than it has"


def limit_faults(scope: Scope, plan: Plan) -> Iterator[PlanFault]:
    nodes, planning = list(enumerate(plan.new_nodes)), scope.settings.planning
    for name in dict.fromkeys(node.pool for node in plan.new_nodes):
        for resource, limit in parse_resources(scope.snapshot.pools[name].spec.limits).items():
            staying = [
                counted for counted in counted_nodes_of(scope) if counted.pool == name and not counted.leaving
            ]
            yield from _over(
                f"the limit of {name}",
                resource,
                limit,
                staying,
                [entry for entry in nodes if entry[1].pool == name],
            )
    for resource, limit in planning.cluster_limits:
        yield from _over("the cluster's limit", resource, limit, counted_nodes_of(scope), nodes)
    if planning.max_hourly_cost is not None:
        spent = sum(counted.price for counted in counted_nodes_of(scope))
        for position, node in nodes:
            spent += max(choice.price for choice in node.choices)
            if spent > planning.max_hourly_cost + 1e-6:
                yield PlanFault("the cluster's hourly cost would pass its limit", position)
    taken: Counter[object] = Counter()
    for position, node in nodes:
        if (offering := node.choice.offering).remaining is not None:
            taken[key := offering.reservation_id or (node.choice.instance_type.name, offering)] += 1
            if taken[key] > offering.remaining:
                yield PlanFault("a reservation would be overdrawn", position)


def _over(
    what: str,
    resource: str,
    limit: int,
    existing: Sequence[CountedNode],
    nodes: Sequence[tuple[int, NewNode]],
) -> Iterator[PlanFault]:
    used = sum(amount_of(counted.capacity, resource) for counted in existing)
    largest: dict[int, int] = {}
    for position, node in nodes:
        if id(node.choices) not in largest:
            largest[id(node.choices)] = max(
                amount_of(choice.instance_type.capacity, resource) for choice in node.choices
            )
        used += largest[id(node.choices)]
        if largest[id(node.choices)] and used > limit:
            yield PlanFault(f"{what} on {resource} could be overshot", position)
