"""What plans buy: the share of old processors, and what spot launches cost over their plan.

Spot is sold on the simulated cloud's uneven market, whose figures are made up. Exits 1 if a case misses a limit.
"""

import argparse
import json
import sys
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from moksu.advice.snapshots import SnapshotBuilder
from moksu.api import labels
from moksu.api.meta import ObjectMeta
from moksu.api.nodeclaim import ClaimResources, NodeClaim, NodeClaimSpec
from moksu.api.quantity import format_resources
from moksu.api.resources import resource_for
from moksu.api.settings import parse_settings
from moksu.catalog.file import load_catalog
from moksu.catalog.scores import generation_of
from moksu.planning.planner import plan_provisioning
from moksu.providers.aws.launch.order import shortlist
from moksu.providers.base import launch_choices
from moksu.providers.ranking import Ranking
from moksu.providers.simulated.spot import by_capacity, with_uneven_spot

_MAX_LAUNCHED_OVER_PLANNED = 1.10


def planned(manifests, catalog, **flags):
    settings = parse_settings(flags)
    objects = [resource_for(item["apiVersion"], item["kind"]).from_json(item) for item in manifests]
    snapshot = SnapshotBuilder(catalog, settings).from_files(objects)
    return snapshot, plan_provisioning(snapshot, 0.0, settings)


def old_share(plan):
    old = (node for node in plan.new_nodes if generation_of(node.choice.instance_type.labels) <= 5)
    return sum(node.price for node in old) / plan.hourly_cost


def on_spot(manifests, catalog):
    """The same case with every pool on spot, and every type sold as spot."""

    def sold_as_spot(listed):
        on_demand = [offering for offering in listed.offerings if offering.capacity_type == labels.ON_DEMAND]
        spot = [replace(offering, capacity_type=labels.SPOT) for offering in on_demand]
        return with_uneven_spot(replace(listed, offerings=(*on_demand, *spot)))

    manifests = deepcopy(manifests)
    for spec in (item["spec"]["template"]["spec"] for item in manifests if item["kind"] == "NodePool"):
        kept = [wanted for wanted in spec["requirements"] if wanted["key"] != labels.CAPACITY_TYPE]
        spec["requirements"] = [
            *kept,
            {"key": labels.CAPACITY_TYPE, "operator": "In", "values": [labels.SPOT]},
        ]
    return manifests, replace(catalog, instance_types=tuple(map(sold_as_spot, catalog.instance_types)))


def launched_price(node, snapshot, ranking):
    spec = NodeClaimSpec(
        node_class_ref=snapshot.pools[node.pool].spec.template.spec.node_class_ref,
        requirements=node.requirements,
        resources=ClaimResources(requests=dict(format_resources(node.requests))),
    )
    claim = NodeClaim(metadata=ObjectMeta(), spec=spec)
    offered = shortlist(claim, launch_choices(claim, snapshot.instance_types[node.pool]), ranking)
    return by_capacity(offered)[0].price


def spot_costs(manifests, catalog, *, guarded):
    """Dollars an hour, as planned and as launched."""
    snapshot, plan = planned(*on_spot(manifests, catalog), guard_launch_price=str(guarded))
    ranking = Ranking(guard_price=guarded)
    return plan.hourly_cost, sum(launched_price(node, snapshot, ranking) for node in plan.new_nodes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path, help="JSON Lists of pools and workloads")
    parser.add_argument("--catalog", type=Path, required=True)
    arguments = parser.parse_args()
    catalog, missed = load_catalog(arguments.catalog), False
    for path in arguments.cases:
        manifests = json.loads(path.read_text())["items"]
        by_price, newer = (
            planned(manifests, catalog, prefer_newer_within="0%")[1],
            planned(manifests, catalog)[1],
        )
        print(
            f"{path.stem}: generation 5 or older is {old_share(newer):.1%} of ${newer.hourly_cost:.3f} an hour "
            f"({old_share(by_price):.1%} of ${by_price.hourly_cost:.3f} by price alone)"
        )
        for guarded in (True, False):
            plan, launched = spot_costs(manifests, catalog, guarded=guarded)
            print(f"  spot, guard {guarded}: ${launched:.3f} launched, {launched / plan:.3f} times its plan")
            missed |= guarded and launched / plan > _MAX_LAUNCHED_OVER_PLANNED
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
