"""A migration on virtual time: the real controllers and the real steps, with groups that live in memory."""

import asyncio
import itertools
from collections import Counter
from dataclasses import replace
from functools import partial

from moksu.advice.snapshots import SnapshotBuilder
from moksu.api import resources as kinds
from moksu.api.labels import DO_NOT_DISRUPT, EXCLUDE_FROM_LOAD_BALANCERS
from moksu.api.settings import parse_settings
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.manifests.document import Document
from moksu.manifests.loading import from_documents
from moksu.manifests.source import Source
from moksu.migration.forward import migrate
from moksu.migration.marks import MIGRATION
from moksu.migration.proposal import GroupSurvey, MigrationChoices, propose
from moksu.migration.rollback import roll_back
from moksu.migration.session import Surroundings, conduct
from moksu.migration.state import KEY, VERSION, State, decode_state
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.aws.groups.model import Account, AutoScalingGroup, Managed, Size
from moksu.providers.base import CloudError
from moksu.providers.simulated.kubelet import SimulatedKubelet
from moksu.simulation.apiserver.transport import MemoryTransport
from moksu.simulation.cluster import simulate
from tests.awsbed.bed import ZONES
from tests.migration import estate

BOOT_SECONDS = 40
SMALL = (estate.SYSTEM, replace(estate.GENERAL, count=2, minimum=2))
_FAMILIES = ("m5.", "m5d.", "c5.", "g4dn.")
_DUMPED = (kinds.NODES, kinds.PODS, kinds.DEPLOYMENTS, kinds.REPLICA_SETS, kinds.DAEMON_SETS, kinds.PDBS)
_WHOLE = bundled_catalog()
CATALOG = replace(
    _WHOLE, instance_types=tuple(t for t in _WHOLE.instance_types if t.name.startswith(_FAMILIES))
)


class Killed(BaseException):
    pass


def play(scenario, *manifests, groups=SMALL, **flags):
    """Runs `scenario(world)` once the manifests' pods are Ready on the groups' nodes."""

    async def main(sim):
        world = World(sim, groups, manifests)
        await world.start()
        return await scenario(world)

    return simulate(main, catalog=CATALOG, settings=parse_settings({"simulated_boot_delay": "30s", **flags}))


class World:
    def __init__(self, sim, specs, manifests):
        self.sim = sim
        self.specs = {each.aws_name: each for each in specs}
        self.groups = {
            name: Size(
                minimum=s.minimum, maximum=s.maximum, desired=s.count, instances=frozenset(), rebalancing=True
            )
            for name, s in self.specs.items()
        }
        self.said = []
        self.terminated = []
        self.evictions = Counter()
        self.breaches = []
        self.writes_left = None
        """The process dies as this many more writes, to the cluster or the groups, have taken effect."""
        self._manifests = list(manifests)
        self._floors = estate.floors(self._manifests)
        self._numbers = itertools.count()
        self._nodes = {}
        self._task = None

    async def start(self):
        sim = self.sim
        await self._start_kubelet()
        sim.kill_controller()
        for name in self.groups:
            self._fill(name, after=0)
        await sim.advance(1)
        sim.apply(estate.addons(), self._manifests)
        await sim.until(self.all_ready, 1200, "the workloads")
        self.shapes_before = self.shapes()
        sim.start_controller()
        sim.on_change(kinds.PODS, self._pod_changed)

    async def adopt(self, shapes_before):
        """In place of `start`, for a cluster and groups that were restored in the middle of a migration."""
        await self._start_kubelet()
        self.shapes_before = shapes_before
        self._nodes = {node.provider_id.rpartition("/")[2]: node.name for node in self.old_nodes()}
        self._numbers = itertools.count(100)
        self.sim.start_controller()
        self.sim.on_change(kinds.PODS, self._pod_changed)

    async def _start_kubelet(self):
        sim = self.sim
        client = Client(MemoryTransport(sim.server, sim.random("kubelet"), "kubelet"), qps=10**6)
        cache = Cache(client, (kinds.PODS, kinds.NODES))
        sim.spawn(cache.run())
        await cache.wait_until_synced()
        is_ours = lambda node: node.provider_id.startswith("aws:")  # noqa: E731
        sim.spawn(SimulatedKubelet(client, cache, sim.clock, runs=is_ours, leases=False).run())

    # What a test does

    def propose(self, **choices):
        sim = self.sim
        bodies = [
            {"apiVersion": kind.api_version, "kind": kind.kind, **record.json}
            for kind in (*_DUMPED, kinds.NODE_POOLS, kinds.NODE_CLASSES)
            for record in sim.server.table(kind)
        ]
        manifests = from_documents([Document(body, Source("dump")) for body in bodies], lambda warning: None)
        account = Account("demo", "us-east-1", tuple(map(self._described, self.groups)))
        objects = tuple(manifests.objects.values())
        survey = GroupSurvey(objects=objects, manifests=manifests, account=account, now=sim.clock.now())
        return propose(survey, MigrationChoices(**choices), SnapshotBuilder(CATALOG, sim.settings))

    async def migrate(self, **options):
        resuming = self.state and self.state.phase == "Moving"
        await self._conduct(partial(migrate, proposal=None if resuming else self.propose()), **options)

    async def roll_back(self, **options):
        await self._conduct(roll_back, **options)

    async def killed_after(self, writes, work):
        """Whether the process died before `work` was done."""
        self.writes_left = writes
        try:
            await work()
        except Killed:
            return True
        finally:
            self.writes_left = None
        return False

    # What a test sees

    @property
    def state(self):
        stored = self.sim.get(kinds.CONFIG_MAPS, KEY)
        return decode_state(stored.data["state.json"]) if stored else None

    def all_ready(self):
        return all(
            each.status.ready_replicas == each.status.replicas == each.spec.replicas
            for each in self.sim.objects(kinds.DEPLOYMENTS)
        )

    def old_nodes(self):
        return [node for node in self.sim.nodes() if node.provider_id.startswith("aws:")]

    def shapes(self):
        return {
            self.specs[name].name: (size.minimum, size.desired, len(size.instances), size.rebalancing)
            for name, size in self.groups.items()
        }

    def autoscaler_replicas(self):
        return self.sim.get(kinds.DEPLOYMENTS, estate.AUTOSCALER).spec.replicas

    def assert_migrated(self):
        emptied = dict.fromkeys(self.shapes_before, (0, 0, 0, True)) | {
            "system": self.shapes_before["system"]
        }
        assert (self.shapes(), self.state.phase, self.autoscaler_replicas()) == (emptied, "Done", 0)
        assert [node.labels["role"] for node in self.old_nodes()] == ["system"]
        self._assert_whole()

    async def assert_restored(self):
        await self.sim.advance(30)
        assert (self.shapes(), self.state, self.autoscaler_replicas()) == (self.shapes_before, None, 1)
        assert (
            len(self.sim.nodes()) == len(self.old_nodes()) == sum(each.count for each in self.specs.values())
        )
        assert self.sim.objects(kinds.NODE_POOLS) == self.sim.objects(kinds.NODE_CLASSES) == []
        self._assert_whole()

    def _assert_whole(self):
        assert self.breaches == []
        assert self.all_ready()
        for node in self.sim.nodes():
            assert not node.spec.unschedulable
            assert not {DO_NOT_DISRUPT, MIGRATION, EXCLUDE_FROM_LOAD_BALANCERS} & {
                *node.annotations,
                *node.labels,
            }

    # The groups, as the migration's Scaler

    async def sizes(self, names):
        await asyncio.sleep(0.1)
        return {name: self.groups[name] for name in names if name in self.groups}

    async def resize(self, name, nodegroup, minimum, at_least=0):
        size = self.groups[name]
        self._change(name, minimum=minimum, desired=max(size.desired, minimum, at_least))
        self._fill(name, after=BOOT_SECONDS)
        self._wrote()

    async def set_rebalancing(self, name, allowed):
        self._change(name, rebalancing=allowed)
        self._wrote()

    async def terminate(self, instance_id):
        name, size = next(each for each in self.groups.items() if instance_id in each[1].instances)
        if size.desired <= size.minimum:
            raise CloudError("that would violate the minimum size")
        node = self._nodes[instance_id]
        left = [pod.key for pod in self.sim.pods() if pod.node_name == node and pod.movable and pod.ready]
        self.breaches += [f"{node} was ended under {left}"] if left or size.rebalancing else []
        self.terminated.append(node)
        self._change(name, desired=size.desired - 1, instances=size.instances - {instance_id})
        self._wrote()

    def _change(self, name, **changes):
        self.groups[name] = replace(self.groups[name], **changes)

    def _fill(self, name, after):
        async def boot(machine):
            await asyncio.sleep(after)
            self.sim.apply(machine.node_manifest(self.sim.clock.now()))

        while len(self.groups[name].instances) < self.groups[name].desired:
            number = next(self._numbers)
            machine = self.specs[name].machine(f"i-{number}", number)
            self._nodes[f"i-{number}"] = machine.name
            self._change(name, instances=self.groups[name].instances | {f"i-{number}"})
            self.sim.spawn(boot(machine))

    def _described(self, name):
        spec = self.specs[name]
        return AutoScalingGroup(
            name=name,
            size=self.groups[name],
            zones=ZONES,
            subnets=("subnet-1",),
            instance_types=spec.types,
            capacity_types=("spot",) if spec.spot else ("on-demand",),
            tags={"k8s.io/cluster-autoscaler/enabled": "", "k8s.io/cluster-autoscaler/demo": ""},
            template={
                "ImageId": "ami-1",
                "SecurityGroupIds": ["sg-1"],
                "IamInstanceProfile": {"Name": "node"},
            },
            managed=Managed(name=spec.name, role="node", ami_type="AL2023_x86_64") if spec.managed else None,
        )

    def _pod_changed(self, old, new):
        if old and old.active and old.node_name and not (new and new.active):
            app = old.labels.get("app")
            self.evictions[app] += 1
            ready = len([pod for pod in self.sim.ready_pods(f"app={app}") if pod.uid != old.uid])
            if ready < self._floors.get(app, 0):
                self.breaches.append(f"{app} fell to {ready} ready pods")

    # The process

    def _wrote(self):
        if self.writes_left is not None:
            self.writes_left -= 1
            if self.writes_left <= 0:
                self._task.cancel()
                raise asyncio.CancelledError

    async def _conduct(self, work, batch_size=2, timeout=600):
        sim = self.sim
        surroundings = Surroundings(
            transport=_Mortal(self),
            clock=sim.clock,
            builder=SnapshotBuilder(CATALOG, sim.settings),
            scaler=lambda fence: self,
            say=self.said.append,
            batch_size=batch_size,
            timeout=timeout,
        )
        fresh = State(version=VERSION, phase="Preparing", cluster_name="demo", region="us-east-1")
        task = self._task = asyncio.ensure_future(conduct(surroundings, fresh, work))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise Killed
        task.result()


class _Mortal(MemoryTransport):
    """Once the process is dead, nothing that it sends arrives: not even the release of its Lease."""

    def __init__(self, world):
        super().__init__(world.sim.server, world.sim.random("migrate"), "migrate")
        self._world = world

    async def request(self, method, path, **options):
        if self._world.writes_left is not None and self._world.writes_left <= 0:
            raise asyncio.CancelledError
        response = await super().request(method, path, **options)
        if method != "GET" and response.status < 300 and not ("/leases" in path or "/events" in path):
            self._world._wrote()
        return response
