import random
from itertools import combinations, permutations

from moksu.devices.counters import DeviceInventory, count_devices
from moksu.devices.slices import published_devices
from tests import builders as build
from tests.devices.builders import claim, gpus, need, node_devices
from tests.devices.test_allocation import demand, random_case


def admits(counting, pods, place):
    return (
        all(counting.usages[pod][place] for pod in pods)
        and counting.rivals.isdisjoint(combinations(sorted(pods), 2))
        and all(
            sum(counter.amounts.get(pod, 0) for pod in pods) <= counter.capacities[place]
            for counter in counting.counters
        )
    )


def test_pods_within_the_counters_get_devices_in_every_order():
    rng, admitted = random.Random(1), 0
    for _ in range(60):
        cases = [random_case(rng, "n") for _ in range(2)]
        inventories = [DeviceInventory(published_devices([build.typed(published)])) for published, _ in cases]
        demands = [(demand(manifest),) for _, claims in cases for manifest in claims]
        counting = count_devices(demands, inventories)
        for _ in range(30):
            pods, place = rng.choices(range(len(demands)), k=rng.randint(2, 3)), rng.randrange(2)
            if admits(counting, pods, place):
                admitted += 1
                for order in set(permutations(pods)):
                    left = inventories[place]
                    for pod in order:
                        left = left.after(demands[pod])
                        assert left is not None
    assert admitted > 50


def test_plain_gpus_are_one_counter_like_an_extended_resource():
    demands = [(demand(claim("c", need(count))),) for count in (1, 2, 8)]
    counting = count_devices(demands, [DeviceInventory(node_devices(gpus(count))) for count in (0, 1, 4, 8)])
    (counter,) = counting.counters
    assert (counter.amounts, counter.capacities) == ({0: 1, 1: 2, 2: 8}, {0: 0, 1: 1, 2: 4, 3: 8})
    assert not counting.rivals
