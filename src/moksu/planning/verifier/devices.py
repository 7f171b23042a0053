"""Resource claims, checked by allocating them one pod after another rather than by the planner's sums."""

from collections.abc import Iterator, Sequence

from moksu.devices.counters import Demands, DeviceInventory
from moksu.devices.demands import Demand
from moksu.planning.capacity.devices import inventories_of
from moksu.planning.model.resource_claims import ClaimReader
from moksu.planning.verifier.layout import Layout, PlanFault


def device_faults(layout: Layout) -> Iterator[PlanFault]:
    if not any(group.spec.resource_claims for group in layout.groups):
        return
    claiming = {
        number: [pod for pod in pods if pod.spec.resource_claims] for number, pods in layout.pods.items()
    }
    moving = {pod.key for pods in claiming.values() for pod in pods if pod.node_name}
    # A pod that found no place is to be evicted all the same.
    moving.update(pod.key for group in layout.plan.unschedulable for pod in group.pods if pod.node_name)
    reader = ClaimReader(layout.scope.snapshot, moving)
    homes: dict[str, int] = {}
    sound: set[tuple[DeviceInventory, tuple[Demands, ...]]] = set()
    for number, pods in claiming.items():
        if not pods:
            continue
        view = layout.view(number)
        arrivals: list[Demands] = []
        for pod in pods:
            claims = reader.claims_of(pod)
            first: list[Demand] = [demand for key, demand in claims.shared if key not in homes]
            arrivals.append((*claims.own, *first))
            elsewhere = [key for key, _ in claims.shared if homes.setdefault(key, number) != number]
            reachable = all(selector.matches(view.labels, view.name) for selector in claims.topology)
            if claims.problem or elsewhere or not reachable:
                yield layout.fault(number, f"the resource claims of {pod.key} cannot be used there")
        inventory = _inventory(layout, number)
        if (likeness := (inventory, tuple(arrivals))) in sound:
            continue
        if _all_get_devices(inventory, arrivals) and _all_get_devices(inventory, arrivals[::-1]):
            sound.add(likeness)
        else:
            yield layout.fault(number, "its pods claim devices that it does not have")


def _inventory(layout: Layout, number: int) -> DeviceInventory:
    view, inventories = layout.view(number), inventories_of(layout.scope.cluster)
    if view.choice is None:
        return inventories.of_nodes[number]
    daemons = tuple(daemon for daemon in layout.coming_daemons(number) if daemon.spec.resource_claims)
    return inventories.of_type(view.pool, view.choice.instance_type, daemons)


def _all_get_devices(inventory: DeviceInventory, arrivals: Sequence[Demands]) -> bool:
    for demands in arrivals:
        if (left := inventory.after(demands)) is None:
            return False
        inventory = left
    return True
