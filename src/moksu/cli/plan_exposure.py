"""The services that would go down with one node or one zone, for `moksu plan`."""

from rich.console import Console

from moksu.api import labels
from moksu.api.exposure import Exposure, Location, ReplicaCounter
from moksu.api.model import Json
from moksu.api.text import count, listing
from moksu.planning.plan import Plan
from moksu.planning.snapshot import Snapshot

_MOST_NAMES = 3


def planned_exposure(plan: Plan, snapshot: Snapshot) -> Exposure:
    """Running pods count where they are, and waiting ones where they are planned."""
    groups = [
        (Location(f"new node {index + 1}", node.choice.offering.zone), node.pods)
        for index, node in enumerate(plan.new_nodes)
    ]
    for name, pods in plan.on_nodes.items():
        groups.append((Location(name, snapshot.nodes[name].labels.get(labels.ZONE, "")), pods))
    for name, pods in plan.on_claims.items():
        claim = snapshot.claims[name]
        groups.append(
            (Location((snapshot.node_of(claim) or claim).name, claim.labels.get(labels.ZONE, "")), pods)
        )
    planned = {pod.key: location for location, pods in groups for pod in pods}
    counter = ReplicaCounter()
    for pod in snapshot.pods():
        if pod.key in planned:
            counter.add(pod, planned[pod.key])
        else:
            counter.add_running(pod, snapshot.nodes)
    return counter.exposure()


def exposure_json(exposure: Exposure) -> Json:
    return {
        "services": exposure.services,
        "onOneNode": [service.workload for service in exposure.on_one_node],
        "inOneZone": [service.workload for service in exposure.in_one_zone],
    }


def print_exposure(console: Console, exposure: Json, when: str) -> None:
    if not exposure["services"]:
        return
    parts = [
        f"{len(names):,} {where} ({listing(names, _MOST_NAMES)})" if names else f"none {where}"
        for where, names in (("on one node", exposure["onOneNode"]), ("in one zone", exposure["inOneZone"]))
    ]
    services = count(exposure["services"], "replicated service")
    console.print(f"{when}, {services}: {', '.join(parts)}.", soft_wrap=True)
