"""What users do to a cluster, and what goes wrong in it. Each act takes the Mischief that it is part of."""

import asyncio
import logging
import random
from collections import Counter

from moksu.api import labels as keys
from moksu.api.resources import CONFIG_MAPS, NODE_CLAIMS, NODE_POOLS, NODES, PDBS, resource_for
from moksu.providers.simulated.faults import Faults, Nodes, Offerings, Reservation
from moksu.simulation.link import ApiFaults
from tests import builders as build
from tests.faults.world import MIN_NODES, NODE_PROTECTIONS, protects_for_ever, random_buffer, random_overlay

log = logging.getLogger("moksu.faults")

_RESERVATIONS = (Reservation(id="cr-1", instance_type="c4", zone=build.ZONES[0], count=2),)


class Mischief:
    def __init__(self, sim, world, rng: random.Random):
        self.sim, self.world, self.rng = sim, world, rng
        self.api_faults = ApiFaults()
        self.over = False
        self.done = Counter()
        """How often each act was done, and each fault of the API struck."""
        # A run that mixes only some of the faults reaches states that the whole mix would trample.
        self.acts = [scale, scale, scale, *rng.sample(FAULTS, rng.randint(3, len(FAULTS)))]
        self.calm = Faults(
            pod_ready_seconds=rng.choice([0, 3, 20]),
            pod_stop_seconds=rng.choice([0, 2, 25]),
            gpu_delay_seconds=rng.choice([0, 15]),
            startup_taint_seconds=world.startup_taint_seconds,
            launch_dearest=rng.random() < 0.2,
            reservations=_RESERVATIONS if rng.random() < 0.2 else (),
        )
        sim.cloud.faults = self.calm

    async def run(self, seconds):
        while self.sim.elapsed < seconds:
            await self.sim.advance(self.rng.expovariate(1 / self.rng.choice([2, 20, 60])))
            act = self.rng.choice(self.acts)
            self.done[act.__name__] += 1
            log.info("mischief: %s %s", act.__name__, act(self) or "")

    async def keep_controllers_running(self):
        while True:
            if sum(process.alive for process in self.sim.processes) < self.world.replicas:
                link = self.sim.start_controller(elect=self.world.replicas > 1).link
                link.faults, link.faults_met = self.api_faults, self.done
            else:
                await self.sim.advance(self.rng.uniform(1, 20))

    def set_api_faults(self, faults):
        self.api_faults = faults
        for process in self.sim.processes:
            process.link.faults = faults

    def leader(self):
        return next((each for each in self.sim.processes if each.context), self.sim.controller)

    def pick(self, items):
        return self.rng.choice(items) if items else None

    def end_faults(self):
        sim = self.sim
        log.info("mischief: over")
        self.over = True
        self.set_api_faults(ApiFaults())
        for process in sim.processes:
            process.link.partitioned = False
            process.link.after_write = lambda method, path: None
        cleared = (
            "sold_out",
            "launch_errors",
            "dead_nodes",
            "never_join",
            "unready_pods_on",
            "throttled_share",
            "lost_answer_share",
            "never_join_share",
        )
        sim.set_faults(**{name: getattr(self.calm, name) for name in cleared})

    def lift_obstacles(self):
        """Takes away each thing that may rightly hold a pod or a drain back for ever."""
        sim = self.sim
        log.info("mischief: obstacles lifted")
        for manifest in self.world.pools:
            if sim.get(NODE_POOLS, manifest["metadata"]["name"]) is None:
                sim.apply(manifest)
        for pool in sim.objects(NODE_POOLS):
            if pool.spec.limits:
                sim.patch(NODE_POOLS, pool.name, {"spec": {"limits": None}})
            if pool.spec.template.spec.expire_after == "15m":
                sim.patch(NODE_POOLS, pool.name, {"spec": {"template": {"spec": {"expireAfter": "Never"}}}})
        for budget in sim.objects(PDBS):
            if not budget.spec.max_unavailable:
                sim.delete(PDBS, budget.key)
        for manifest in self.world.workloads:
            if protects_for_ever(manifest["spec"]["template"]["metadata"]["annotations"]):
                sim.scale(manifest["metadata"]["name"], 0, resource_of(manifest))


def resource_of(manifest):
    return resource_for(manifest["apiVersion"], manifest["kind"])


def scale(m):
    manifest, replicas = m.pick(m.world.workloads), m.rng.choice([0, 1, 1, 2, 4, 7, 14])
    m.sim.scale(manifest["metadata"]["name"], replicas, resource_of(manifest))
    return manifest["metadata"]["name"], replicas


def roll_out(m):
    manifest = m.pick(m.world.workloads)
    template = {"metadata": {"annotations": {"restarted": str(m.sim.elapsed)}}}
    return m.sim.patch(
        resource_of(manifest), manifest["metadata"]["name"], {"spec": {"template": template}}
    ).name


def edit_pool(m):
    if pool := m.pick(m.sim.objects(NODE_POOLS)):
        change = {"template": {"metadata": {"labels": {"edit": str(round(m.sim.elapsed))}}}}
        if pool.is_static and m.rng.random() < 0.6:
            change = {"replicas": m.rng.randint(0, 4)}
        m.sim.patch(NODE_POOLS, pool.name, {"spec": change})
        return pool.name, change
    return None


def edit_minimum(m):
    if pool := m.pick([each for each in m.sim.objects(NODE_POOLS) if not each.is_static]):
        least = m.rng.choice([None, "1", "3"])
        m.sim.patch(NODE_POOLS, pool.name, {"metadata": {"annotations": {MIN_NODES: least}}})
        return pool.name, least
    return None


def edit_buffer_or_overlay(m):
    manifest = m.rng.choice([random_buffer, random_overlay])(m.rng)
    resource, name = resource_of(manifest), manifest["metadata"]["name"]
    if m.sim.get(resource, name) and m.rng.random() < 0.5:
        m.sim.delete(resource, name)
        return name, "deleted"
    m.sim.apply(manifest)
    return name, manifest["spec"]


def delete_or_restore_pool(m):
    manifest = m.pick(m.world.pools)
    name = manifest["metadata"]["name"]
    if m.sim.get(NODE_POOLS, name):
        m.sim.delete(NODE_POOLS, name)
        if m.rng.random() < 0.5:
            return name, "deleted"
    m.sim.apply(manifest)
    return name, "created"


def protect_node(m):
    if node := m.pick(m.sim.nodes()):
        return m.sim.patch(
            NODES, node.name, {"metadata": {"annotations": {m.pick(NODE_PROTECTIONS): "true"}}}
        ).name
    return None


def delete_node(m):
    if node := m.pick(m.sim.nodes()):
        if forced := m.rng.random() < 0.3:
            m.sim.patch(NODES, node.name, {"metadata": {"finalizers": None}})
        if m.sim.get(NODES, node.name):
            m.sim.delete(NODES, node.name)
        return node.name, f"{forced=}"
    return None


def delete_claim(m):
    if claim := m.pick(m.sim.claims()):
        if forced := m.rng.random() < 0.3:
            m.sim.patch(NODE_CLAIMS, claim.name, {"metadata": {"finalizers": None}})
        if m.sim.get(NODE_CLAIMS, claim.name):
            m.sim.delete(NODE_CLAIMS, claim.name)
        return claim.name, f"{forced=}"
    return None


def crash(m):
    m.leader().kill()


def crash_at_a_write(m):
    count, part = m.rng.randint(1, 12), m.rng.choice(["", "", "/nodeclaims", "/nodes", "/pods"])
    m.leader().kill_after_writes(count, part)
    return count, part


def crash_at_an_await(m):
    """Some turns of the loop after a claim, node or instance next changes, when the controller is busiest."""
    table = m.sim.server.table(m.rng.choice([NODE_CLAIMS, NODES, CONFIG_MAPS, CONFIG_MAPS]))
    turns, delay = m.rng.randint(0, 6), m.rng.choice([0, 0, m.rng.uniform(0, 0.05)])

    async def wait_and_kill():
        changed = asyncio.Event()
        table.listen(lambda old, new: changed.set())
        changed.clear()
        await changed.wait()
        await asyncio.sleep(delay)
        for _ in range(turns):
            await asyncio.sleep(0)
        if not m.over:
            log.info("mischief: killed at an await")
            m.leader().kill()

    m.sim.spawn(wait_and_kill())
    return table.resource.kind, turns, delay


def partition(m):
    """With two replicas, the leader is cut off for longer than its lease and then comes back."""
    link, seconds = m.leader().link, m.rng.uniform(5, 45)

    async def cut_off():
        link.partitioned = True
        await m.sim.advance(seconds)
        link.partitioned = False

    m.sim.spawn(cut_off())
    return round(seconds)


def flaky_api(m):
    kinds = ("throttled", "failed", "slow", "answer_lost", "watch_dropped", "watch_expired", "watch_stalled")
    chances = {kind: m.rng.choice([0, 0, 0.02, 0.1]) for kind in kinds}
    m.set_api_faults(ApiFaults(**chances, stall_seconds=10))
    return {kind: chance for kind, chance in chances.items() if chance}


def compact(m):
    m.sim.server.compact()


def flaky_cloud(m):
    shares = {
        name: m.rng.choice([0, 0, 0.3])
        for name in ("throttled_share", "lost_answer_share", "never_join_share")
    }
    refused = m.rng.choice([(), (), (Nodes(zone=m.pick(build.ZONES)),)])
    m.sim.set_faults(**shares, launch_errors=refused)
    return shares, refused


def shortage(m):
    choices = [
        Offerings(zone=m.pick(build.ZONES)),
        Offerings(capacity_type=keys.SPOT),
        Offerings(instance_type="c4"),
    ]
    sold_out = tuple(m.rng.sample([*choices, Offerings()], m.rng.choice([0, 1, 1, 2])))
    m.sim.set_faults(sold_out=sold_out)
    return sold_out


def interrupt(m):
    if instance := m.pick(list(m.sim.cloud.instances())):
        m.sim.interrupt(instance.name, m.rng.choice([0, 120]))
        return instance.name
    return None


def kill_kubelet(m):
    dead = tuple(Nodes(name=node.name) for node in m.sim.nodes() if m.rng.random() < 0.2)
    m.sim.set_faults(dead_nodes=dead)
    return [each.name for each in dead]


def new_image(m):
    """Some images do not boot, and on some no pod turns Ready."""
    image = str(int(m.sim.cloud.faults.image) + 1)
    flaw = m.rng.choice([None, None, None, "never_join", "unready_pods_on"])
    m.sim.set_faults(image=image, **({flaw: (Nodes(image=image),)} if flaw else {}))
    return image, flaw


FAULTS = [
    roll_out,
    edit_pool,
    edit_minimum,
    edit_buffer_or_overlay,
    delete_or_restore_pool,
    protect_node,
    delete_node,
    delete_claim,
    crash,
    crash_at_a_write,
    crash_at_an_await,
    partition,
    flaky_api,
    compact,
    flaky_cloud,
    shortage,
    interrupt,
    kill_kubelet,
    new_image,
]
