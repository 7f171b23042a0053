"""The rules that concern one node at a time, and the limits."""

from collections import Counter
from collections.abc import Iterator, Sequence

from moksu.api import labels as keys
from moksu.api.quantity import parse_resources
from moksu.api.requirements import satisfies
from moksu.planning.capacity.limits import Holding, holdings_of
from moksu.planning.capacity.scope import Scope
from moksu.planning.filters.host_ports import clash
from moksu.planning.filters.volumes import attachment_resource
from moksu.planning.model.host_ports import HostPort, host_ports
from moksu.planning.model.limits import amount_of
from moksu.planning.model.node_labels import with_aliases
from moksu.planning.plan import NewNode, Plan
from moksu.planning.verifier.layout import Fault, Group, Layout, Site


def node_faults(layout: Layout) -> Iterator[Fault]:
    ports = {group: host_ports(group.spec) for group in layout.groups}
    suited: set[tuple[Site, Group | None]] = set()
    sound: set[tuple[object, ...]] = set()
    for number, groups in layout.groups_on.items():
        site = layout.site(number)
        # New nodes of one kind with the same pods are alike, but for the volumes that each pod names.
        likeness = (site, *groups.items())
        if likeness in sound:
            continue
        problems = [
            *_room_problems(layout, number),
            *_port_problems(layout, number, ports),
            *_volume_problems(layout, number),
        ]
        if site.choice and number >= layout.scope.fleet.size and (site, None) not in suited:
            pool = layout.scope.snapshot.pools[site.pool]
            if (
                satisfies(site.labels, pool.spec.template.spec.requirements)
                and site.choice.offering.available
            ):
                suited.add((site, None))
            else:
                problems.append("its pool does not allow it, or the cloud has none")
        for group in groups:
            if (site, group) in suited or site.suits(group.spec):
                suited.add((site, group))
            else:
                problems.append(f"its labels or taints do not suit {group.sample.workload}")
        if (
            not problems
            and number >= layout.scope.fleet.size
            and not any(each.spec.volumes for each in groups)
        ):
            sound.add(likeness)
        yield from (layout.fault(number, problem) for problem in problems)


def _room_problems(layout: Layout, number: int) -> Iterator[str]:
    site = layout.site(number)
    asked: Counter[str] = Counter()
    for group, count in layout.groups_on[number].items():
        for name, amount in group.spec.requests.items():
            asked[name] += amount * count
    taken = [daemon.requests for daemon in layout.coming_daemons(number)]
    if site.choice:
        allocatable = site.choice.instance_type.allocatable
    else:
        host = layout.scope.fleet.hosts[number]
        allocatable, taken = host.allocatable, [*taken, host.load.requests]
    for name, amount in asked.items():
        if amount + sum(each.get(name, 0) for each in taken) > allocatable.get(name, 0):
            yield f"its pods need more {name} than it has"


def _port_problems(layout: Layout, number: int, ports: dict[Group, tuple[HostPort, ...]]) -> Iterator[str]:
    wanted = [
        ports[group]
        for group, count in layout.groups_on[number].items()
        if ports[group]
        for _ in range(count)
    ]
    if not wanted:
        return
    taken = tuple(port for daemon in layout.coming_daemons(number) for port in daemon.ports)
    if not layout.site(number).choice:
        taken += layout.scope.fleet.hosts[number].load.ports
    for own in wanted:
        if port := clash(own, taken):
            yield f"two pods need host port {port}"
        taken += own


def _volume_problems(layout: Layout, number: int) -> Iterator[str]:
    if not any(group.spec.volumes for group in layout.groups_on[number]):
        return
    site, fleet = layout.site(number), layout.scope.fleet
    if site.choice:
        limits = {
            attachment_resource(driver): most
            for driver, most in site.choice.instance_type.volume_limits.items()
        }
        name = site.choice.instance_type.name
        limits |= {
            resource: seen[name] for resource, seen in fleet.seen_attach_limits.items() if name in seen
        }
    else:
        limits = fleet.attach_limits(fleet.hosts[number])
    before = frozenset() if site.choice else fleet.volumes(number)
    attached, labels = set(before), with_aliases(site.labels)
    for pod in layout.pods[number]:
        volumes = fleet.storage.volumes_of(pod)
        attached |= volumes.claims | {
            (resource, f"{pod.key}#{index}") for index, resource in enumerate(volumes.private)
        }
        if volumes.problem or not all(each.matches(labels, site.name) for each in volumes.topology):
            yield f"the volumes of {pod.key} cannot be used there"
    counts = Counter(resource for resource, _ in attached)
    for resource in sorted({resource for resource, _ in attached - before}):
        if counts[resource] > limits.get(resource, counts[resource]):
            yield f"its pods need more {resource} than it has"


def limit_faults(scope: Scope, plan: Plan) -> Iterator[Fault]:
    nodes, planning = list(enumerate(plan.new_nodes)), scope.settings.planning
    for name in dict.fromkeys(node.pool for node in plan.new_nodes):
        for resource, limit in parse_resources(scope.snapshot.pools[name].spec.limits).items():
            staying = [each for each in holdings_of(scope) if each.pool == name and not each.leaving]
            yield from _over(
                f"the limit of {name}",
                resource,
                limit,
                staying,
                [each for each in nodes if each[1].pool == name],
            )
    for resource, limit in planning.cluster_limits:
        yield from _over("the cluster's limit", resource, limit, holdings_of(scope), nodes)
    if planning.max_hourly_cost is not None:
        spent = sum(each.price for each in holdings_of(scope))
        for position, node in nodes:
            spent += max(choice.price for choice in node.choices)
            if spent > planning.max_hourly_cost + 1e-6:
                yield Fault("the cluster's hourly cost would pass its limit", position)
    taken: Counter[object] = Counter()
    for position, node in nodes:
        if (offering := node.choice.offering).remaining is not None:
            taken[
                key := offering.labels.get(keys.RESERVATION_ID) or (node.choice.instance_type.name, offering)
            ] += 1
            if taken[key] > offering.remaining:
                yield Fault("a reservation would be overdrawn", position)


def _over(
    what: str, resource: str, limit: int, existing: Sequence[Holding], nodes: Sequence[tuple[int, NewNode]]
) -> Iterator[Fault]:
    used = sum(amount_of(each.capacity, resource) for each in existing)
    largest: dict[int, int] = {}
    for position, node in nodes:
        if id(node.choices) not in largest:
            largest[id(node.choices)] = max(
                amount_of(each.instance_type.capacity, resource) for each in node.choices
            )
        used += largest[id(node.choices)]
        if largest[id(node.choices)] and used > limit:
            yield Fault(f"{what} on {resource} could be overshot", position)
