"""The allocator, held to the real scheduler's choices."""

import asyncio
import random

from moksu.api.resources import NODES, PODS, RESOURCE_CLAIMS
from moksu.devices.allocator import allocate
from moksu.devices.demands import demand_of
from moksu.devices.selectors import DeviceProblem
from moksu.devices.slices import published_devices
from tests import builders as build
from tests.devices.builders import ATTRIBUTES as A
from tests.devices.builders import (
    NVIDIA,
    claim,
    device,
    device_class,
    gpus,
    need,
    node_devices,
    resource_slice,
    sharing,
    template,
    using,
)
from tests.e2e.harness.cluster import condition
from tests.simulation.contract.both import READY, on_both

CASES = 20
CLASSES = {NVIDIA: build.typed(device_class())}
SELECTORS = [
    f"{A}.model == 'a'",
    f"{A}.model.upperAscii().matches('B|C')",
    f"device.capacity['{NVIDIA}'].memory.compareTo(quantity('20G')) >= 0",
    f"device.capacity['{NVIDIA}'].memory == quantity('16384Mi')",
    f"{A}.cuda.isGreaterThan(semver('8.0.0'))",
    f"cel.bind(gpu, {A}, gpu.?numa.orValue(0) == 0)",
    "!has(device.attributes['other.example.com'].model)",
]


def demand(manifest):
    return demand_of(build.typed(manifest).spec, CLASSES)


def picks_for(manifest, devices, taken):
    try:
        return allocate([demand(manifest)], devices, taken) or ()
    except DeviceProblem:
        return ()


async def ruled(api):
    """Each pod's PodScheduled condition, once all have one. It may report an error, which `api.placed` waits out."""
    for _ in range(300):
        pods = await api.list_raw(PODS)
        verdicts = {pod["metadata"]["name"]: condition(pod, "PodScheduled") for pod in pods}
        if all(verdicts.values()):
            return verdicts
        await asyncio.sleep(0.2)
    raise AssertionError(f"the scheduler has not tried every pod: {verdicts}")


def random_case(rng, name):
    def random_need():
        return need(rng.choice([1, 1, 1, 2, 2, 3, "All"]), *rng.sample(SELECTORS, rng.choice([0, 1, 1])))

    def random_claim(number):
        needs = [
            random_need() if rng.random() < 0.6 else [random_need(), random_need()]
            for _ in range(rng.randint(1, 2))
        ]
        constraint = {
            "matchAttribute": f"{NVIDIA}/{rng.choice(['numa', 'model'])}",
            "requests": rng.choice([[], ["r0"]]),
        }
        return claim(f"{name}-{number}", *needs, constraints=[constraint] if rng.random() < 0.5 else [])

    devices = [
        device(
            f"gpu-{number}",
            memory=rng.choice(["16Gi", "24Gi"]),
            model=rng.choice("aab"),
            cuda={"version": rng.choice(["7.5.0", "8.6.0", "10.0.0"])},
            **({"numa": rng.randint(0, 1)} if rng.random() < 0.9 else {}),
        )
        for number in range(rng.randint(4, 8))
    ]
    return resource_slice(name, devices), [random_claim(0), random_claim(1)]


@on_both
async def test_the_scheduler_chooses_the_devices_that_the_allocator_does(api):
    rng = random.Random(20)
    cases = {f"n{number}": random_case(rng, f"n{number}") for number in range(CASES)}
    await api.add(device_class())
    for published, claims in cases.values():
        for manifest in (published, *claims):
            await api.add(manifest)
    room = {"cpu": "4", "memory": "16Gi", "pods": "110"}
    for name in cases:
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name}}
        await api.create(
            NODES, {"metadata": metadata, "status": {"allocatable": room, "conditions": [READY]}}
        )
    taken = {name: set() for name in cases}
    outcomes = set()
    for turn in range(2):
        for name in cases:
            await api.add(
                build.pod(
                    f"{name}-{turn}",
                    nodeSelector={"kubernetes.io/hostname": name},
                    tolerations=[{"operator": "Exists"}],
                    **sharing(f"{name}-{turn}"),
                )
            )
        verdicts = await ruled(api)
        stored = {found.name: found for found in await api.list(RESOURCE_CLAIMS)}
        for name, (published, claims) in cases.items():
            devices = published_devices([build.typed(published)])
            picks = picks_for(claims[turn], devices, taken[name])
            allocation = stored[f"{name}-{turn}"].status.allocation
            theirs = (
                [(result.request, result.device) for result in allocation.devices.results]
                if allocation
                else []
            )
            ours = [(pick.need.name, f"gpu-{position}") for pick in picks for position in pick.devices]
            assert ours == theirs, verdicts[f"{name}-{turn}"]
            taken[name].update(position for pick in picks for position in pick.devices)
            outcomes.add(max((pick.rank for pick in picks), default=None))
    assert outcomes == {None, 0, 1}


@on_both
async def test_pods_wait_for_slices_and_for_the_devices_of_a_pod_that_ends(api):
    await api.add_node("a")
    for manifest in (device_class(), template("gpu"), build.deployment("train", 3, **using("gpu"))):
        await api.add(manifest)
    await api.add(resource_slice("a", gpus(1), parts=2))
    await api.until(PODS, lambda pods: len(pods) == 3)
    await api.add(resource_slice("a", [device("gpu-1")], part=1, parts=2))
    pods = await api.until(PODS, lambda pods: sum(bool(pod.node_name) for pod in pods) == 2)
    ended = next(pod for pod in pods if pod.node_name)
    await api.delete(ended, grace_seconds=0)
    await api.until(PODS, lambda pods: sum(bool(pod.node_name) for pod in pods if pod.uid != ended.uid) == 2)
    claims = await api.until(RESOURCE_CLAIMS, lambda claims: len(claims) == 3)
    assert sorted(name for found in claims for _, _, name in found.device_ids) == ["gpu-0", "gpu-1"]


def test_a_hopeless_claim_on_many_like_devices_is_answered_without_trying_every_subset():
    hopeless = claim("c", need(15), need(15), need(1, f"{A}.model == 'rare'"))
    assert allocate([demand(hopeless)], node_devices(gpus(64, model="a"))) is None


def test_a_tainted_device_goes_only_to_a_request_that_tolerates_it():
    devices = node_devices(gpus(1, more={"taints": [{"key": "ecc", "effect": "NoSchedule"}]}))
    assert allocate([demand(claim("c"))], devices) is None
    assert allocate([demand(claim("c", need(tolerations=[{"key": "ecc", "operator": "Exists"}])))], devices)


def test_only_the_latest_generation_of_a_pool_counts_and_only_when_complete():
    old, new = resource_slice("a", gpus(4)), resource_slice("a", gpus(1), generation=2, parts=2)
    rest = resource_slice("a", [device("gpu-1")], generation=2, part=1, parts=2)
    assert published_devices(map(build.typed, [old, new])) == ()
    assert len(published_devices(map(build.typed, [old, new, rest]))) == 2
