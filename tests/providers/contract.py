"""What the controllers rely on from every provider.

Subclass `ProviderContract` as `Test…`, and supply a fixture `rig` with:

- `provider`: running, with a ready class, and `node_class`: that class, typed;
- `await rig.create(manifest)`: stores a NodeClaim and returns it, typed;
- `await rig.restart()`: replaces `provider` with a new one that remembers nothing;
- `await rig.sell_out(type_name)`: that type has no capacity from now on, anywhere;
- `api` and `clock`: the in-memory API server that holds the class, and its clock;
- `factory`, `settings` and `catalog`: what `moksu run` would be given, and `await rig.stop()`.
"""

import asyncio
import dataclasses
import random
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from moksu.api import labels as keys
from moksu.api.class_kinds import kind_of
from moksu.api.model import to_json
from moksu.api.nodeclaim import NodeClassReference
from moksu.api.quantity import fits
from moksu.api.resources import NODE_POOLS, NODES, PODS
from moksu.controllers.manager import build_context, run_controllers
from moksu.providers.base import CloudError, InsufficientCapacity
from moksu.simulation.apiserver.transport import MemoryTransport
from tests import builders
from tests.builders import CLASS_REF, requirement
from tests.e2e.harness import eventually

ON_DEMAND = requirement(keys.CAPACITY_TYPE, "In", keys.ON_DEMAND)


def claim_manifest(name, *requirements, requests=None, pool="default", class_ref=CLASS_REF, **spec):
    class_label = NodeClassReference(**class_ref).label
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"name": name, "labels": {keys.NODE_POOL: pool, class_label: class_ref["name"]}},
        "spec": {
            "nodeClassRef": class_ref,
            "requirements": list(requirements),
            "resources": {"requests": requests or {"cpu": "100m"}},
            **spec,
        },
    }


def launched(claim, instance):
    """The claim as the lifecycle controller leaves it after a launch."""
    metadata = replace(
        claim.metadata,
        labels={**instance.labels, **claim.labels},
        annotations={**instance.annotations, **claim.annotations},
    )
    status = replace(claim.status, provider_id=instance.provider_id, image_id=instance.image_id)
    return replace(claim, metadata=metadata, status=status)


def on_demand_price(instance_type):
    prices = [
        each.price
        for each in instance_type.offerings
        if each.capacity_type == keys.ON_DEMAND and each.available
    ]
    return min(prices, default=None)


def cheap_and_dear(rig):
    """The cheapest type, and the next that costs more and has more CPU."""
    types = sorted(filter(on_demand_price, rig.provider.instance_types(rig.node_class)), key=on_demand_price)
    cheap = types[0]
    dearer = [each for each in types if on_demand_price(each) > on_demand_price(cheap)]
    return cheap, next(each for each in dearer if each.allocatable["cpu"] > cheap.allocatable["cpu"])


def class_ref(node_class):
    return to_json(kind_of(node_class).reference(node_class.name))


async def new_claim(rig, *types, name="claim", more=(), requests=None):
    names = [each.name for each in types or cheap_and_dear(rig)]
    wanted = [
        requirement(keys.INSTANCE_TYPE, "In", *names),
        ON_DEMAND,
    ]
    return await rig.create(
        claim_manifest(name, *wanted, *more, requests=requests, class_ref=class_ref(rig.node_class))
    )


async def listed_ids(rig):
    return sorted(instance.provider_id for instance in await rig.provider.list_instances())


async def wait_for_listing(rig, *instances):
    async def matches():
        return await listed_ids(rig) == sorted(instance.provider_id for instance in instances)

    await eventually(matches, "the listing to show exactly these instances")


async def wait_until_gone(rig, instance):
    async def is_gone():
        try:
            return await rig.provider.get(instance.provider_id) is None
        except CloudError:
            return False

    await eventually(is_gone, "the instance to go")


@asynccontextmanager
async def running_controllers(rig):
    settings = dataclasses.replace(
        rig.settings, core=dataclasses.replace(rig.settings.core, batch_idle_duration=0)
    )
    transport = MemoryTransport(rig.api, random.Random(0))
    context = await build_context(transport, rig.clock, settings, rig.factory, catalog=rig.catalog)
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(run_controllers(context))
        yield context.cache
        running.cancel()


def join_if_absent(api, claim):
    """Plays kubelet, unless the provider's bed does, and the node controller, which lifts the not-ready taint."""
    joined = [record.view for record in api.table(NODES).records.values()]
    name = next((node.name for node in joined if node.provider_id == claim.provider_id), None)
    if name is None:
        name = "joined"
        api.create(NODES, {"metadata": {"name": name}, "spec": {"providerID": claim.provider_id}})
    status = {
        "capacity": claim.status.capacity,
        "allocatable": claim.status.allocatable,
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    api.patch(NODES, name, {"status": status}, "status")
    api.patch(NODES, name, {"spec": {"taints": None}})


class ProviderContract:
    async def test_types_keep_their_identity_while_nothing_changes(self, rig):
        types = rig.provider.instance_types(rig.node_class)

        assert rig.provider.class_problem(rig.node_class) is None
        assert types
        assert rig.provider.instance_types(rig.node_class) is types
        assert all(fits(each.allocatable, each.capacity) for each in types)

    async def test_a_launch_takes_the_cheapest_listed_type_and_describes_it(self, rig):
        cheap, dear = cheap_and_dear(rig)

        instance = await rig.provider.launch(await new_claim(rig, dear, cheap))

        assert instance.labels[keys.INSTANCE_TYPE] == cheap.name
        assert cheap.offering_of(instance.labels).capacity_type == keys.ON_DEMAND
        assert instance.allocatable == cheap.allocatable
        assert instance.image_id

    async def test_a_launch_honours_the_zone_and_the_requests(self, rig):
        cheap, dear = cheap_and_dear(rig)
        zone = [each.zone for each in dear.offerings if each.available][-1]
        too_much_for_cheap = {"cpu": f"{cheap.allocatable['cpu'] + 1}m"}
        claim = await new_claim(rig, more=[requirement(keys.ZONE, "In", zone)], requests=too_much_for_cheap)

        instance = await rig.provider.launch(claim)

        assert (instance.labels[keys.INSTANCE_TYPE], instance.labels[keys.ZONE]) == (dear.name, zone)

    async def test_a_claim_gets_one_instance_however_often_it_is_launched(self, rig):
        claim = await new_claim(rig)

        first = await rig.provider.launch(claim)
        again = await rig.provider.launch(claim)
        await rig.restart()
        after_restart = await rig.provider.launch(claim)

        assert first.provider_id == again.provider_id == after_restart.provider_id
        await wait_for_listing(rig, first)

    async def test_claims_launched_together_get_an_instance_each(self, rig):
        claims = [await new_claim(rig, name=f"claim-{index}") for index in range(3)]

        instances = await asyncio.gather(*map(rig.provider.launch, claims))

        assert len({instance.provider_id for instance in instances}) == 3
        await wait_for_listing(rig, *instances)

    async def test_a_new_instance_is_never_reported_gone(self, rig):
        instance = await rig.provider.launch(await new_claim(rig))

        try:
            found = await rig.provider.get(instance.provider_id)
        except CloudError:
            return  # "Not visible yet" is allowed; only None is not.
        assert found.provider_id == instance.provider_id

    async def test_termination_ends_only_that_claims_instance_and_can_be_repeated(self, rig):
        doomed, spared = await new_claim(rig, name="doomed"), await new_claim(rig, name="spared")
        instance, other = await rig.provider.launch(doomed), await rig.provider.launch(spared)

        await eventually(lambda: rig.provider.terminate(launched(doomed, instance)))

        assert await rig.provider.terminate(launched(doomed, instance))
        await wait_until_gone(rig, instance)
        await wait_for_listing(rig, other)

    async def test_termination_finds_an_instance_that_the_claim_never_recorded(self, rig):
        claim = await new_claim(rig)
        instance = await rig.provider.launch(claim)
        await wait_for_listing(rig, instance)
        await rig.restart()

        await eventually(lambda: rig.provider.terminate(claim))

        await wait_for_listing(rig)

    async def test_an_orphan_can_be_ended_from_the_listing(self, rig):
        await wait_for_listing(rig, await rig.provider.launch(await new_claim(rig)))
        [orphan] = await rig.provider.list_instances()

        await rig.provider.terminate_orphan(orphan)

        await wait_for_listing(rig)

    async def test_a_launch_falls_back_to_a_type_that_has_capacity(self, rig):
        cheap, dear = cheap_and_dear(rig)
        await rig.sell_out(cheap.name)

        instance = await rig.provider.launch(await new_claim(rig, cheap, dear))

        assert instance.labels[keys.INSTANCE_TYPE] == dear.name

    async def test_a_lack_of_capacity_starts_nothing_and_shows_in_the_offerings(self, rig):
        cheap, _ = cheap_and_dear(rig)
        await rig.sell_out(cheap.name)

        with pytest.raises(InsufficientCapacity):
            await rig.provider.launch(await new_claim(rig, cheap))

        [offered] = [each for each in rig.provider.instance_types(rig.node_class) if each.name == cheap.name]
        assert offered.offerings
        assert on_demand_price(offered) is None
        assert await listed_ids(rig) == []

    async def test_a_new_instance_has_not_drifted(self, rig):
        claim = await new_claim(rig)

        assert rig.provider.drift_reason(launched(claim, await rig.provider.launch(claim))) is None

    async def test_the_real_controllers_bring_a_pod_to_a_node(self, rig):
        cheap, _ = cheap_and_dear(rig)
        await rig.stop()
        reference = class_ref(rig.node_class)
        pool = builders.pool(
            requirements=[requirement(keys.INSTANCE_TYPE, "In", cheap.name), ON_DEMAND],
            template={"nodeClassRef": reference},
        )
        rig.api.create(NODE_POOLS, pool)
        pod = builders.pod("waiting", cpu="100m", memory="64Mi")
        rig.api.create(PODS, pod)
        rig.api.patch(PODS, "default/waiting", {"status": pod["status"]}, "status")

        async with running_controllers(rig) as cache:
            [claim] = await eventually(
                lambda: [claim for claim in cache.claims.values() if claim.provider_id]
            )
            join_if_absent(rig.api, claim)
            node_name = await eventually(lambda: cache.pods.get("default/waiting").node_name)
            node = cache.nodes.get(node_name)

        assert node.provider_id == claim.provider_id
        assert node.labels[keys.INSTANCE_TYPE] == cheap.name
        assert node.labels[NodeClassReference(**reference).label] == rig.node_class.name
