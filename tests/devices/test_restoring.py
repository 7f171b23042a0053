from moksu.api import labels as keys
from moksu.api.devices import POD_CLAIM_NAME
from moksu.api.resources import RESOURCE_CLAIMS
from moksu.simulation.cluster import simulate
from moksu.simulation.restoring import restore
from tests import builders as b
from tests.devices.builders import allocated, claim, device_class, gpus, resource_slice, template, using
from tests.devices.test_planning import FOUR, TYPES
from tests.planning.disruption import clusters


def half_used(name):
    manifests = clusters.node(name, FOUR, "1", "1", **using("a"))
    manifests[1]["metadata"]["labels"] |= {keys.REGISTERED: "true", keys.INITIALIZED: "true"}
    for number, pod in enumerate(manifests[2:]):
        uid = pod["metadata"]["uid"] = pod["metadata"]["name"]
        held = allocated(claim(f"{uid}-gpu"), name, f"gpu-{number}", pods=[uid])
        owner = {"kind": "Pod", "name": uid, "uid": uid, "controller": True}
        held["metadata"] |= {"annotations": {POD_CLAIM_NAME: "gpu"}, "ownerReferences": [owner]}
        manifests.append(held)
    return [*manifests, resource_slice(name, gpus(4, model="t4"))]


def test_restored_pods_keep_their_devices_and_are_consolidated():
    snapshot = b.snapshot(b.pool(), device_class(), template("a"), *map(half_used, "abcd"), types=TYPES)

    async def scenario(sim):
        restore(sim, snapshot, print)
        await sim.advance(1)
        assert [len(own.device_ids) for own in sim.objects(RESOURCE_CLAIMS)] == [1] * 8
        sim.start_controller()
        await sim.settle(120)
        held = {device for own in sim.objects(RESOURCE_CLAIMS) for device in own.device_ids}
        assert (len(sim.nodes()), len(sim.ready_pods()), len(held)) == (2, 8, 8)

    simulate(scenario, catalog=b.catalog(*TYPES), start_controller=False, start=b.NOW)
