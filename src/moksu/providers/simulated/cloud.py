"""The simulated cloud: its instances, its faults, and what happens to a machine once it is launched.

It knows nothing of the controller, so a simulation can keep it running while the controller is killed. It
also does the cloud controller manager's job of deleting the Node of an instance that is gone.
"""

import asyncio
import logging
import random
from collections.abc import Callable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from moksu.api import labels as keys
from moksu.api.annotations import declare
from moksu.api.core import ConfigMap, Node
from moksu.api.duration import parse_duration
from moksu.api.errors import InputError
from moksu.api.model import Json, to_json
from moksu.api.resources import CONFIG_MAPS, NODES
from moksu.kube.cache import Cache
from moksu.kube.client import Client
from moksu.kube.clock import Clock
from moksu.kube.errors import Conflict
from moksu.kube.queue import WorkQueue
from moksu.kube.reflector import Reflector
from moksu.kube.store import Index
from moksu.providers.simulated.drivers import publish_devices
from moksu.providers.simulated.faults import FAULTS_KEY, FAULTS_NAME, NAMESPACE, Faults, parse_faults
from moksu.providers.simulated.instances import (
    INSTANCE_LABEL,
    SimulatedInstance,
    instance_in,
    key_of,
    name_in,
)
from moksu.providers.simulated.kubelet import SimulatedKubelet, report_readiness

log = logging.getLogger(__name__)

INTERRUPTION = declare(
    "moksu.sh/simulated-interruption",
    "Node",
    "On a simulated node: a spot interruption with this much notice, such as `2m`.",
)
SPOT_NOTICE_SECONDS = 120.0
_LEAVE_TO_KWOK = {"kwok.x-k8s.io/node": "fake"}


class SimulatedCloud:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        clock: Clock,
        *,
        boot_delay: float = 0,
        kubelet: bool = True,
        leases: bool = True,
        seed: int = 0,
    ) -> None:
        """`cache` watches Pods and Nodes, and sees `client`'s writes."""
        self.boot_delay = boot_delay
        self.random = random.Random(seed)
        self._client = client
        self._cache = cache
        self._clock = clock
        self._faults = Faults()
        self._reflector = Reflector(client, CONFIG_MAPS, namespace=NAMESPACE)
        self._records = self._reflector.store
        self._by_reservation = Index(self._records, _reservation_of)
        self._kubelet = (
            SimulatedKubelet(client, cache, clock, runs=self._hosts, leases=leases) if kubelet else None
        )
        self._queue = WorkQueue("simulated-cloud", self._reconcile, workers=32)
        self._joined: set[str] = set()
        self._published: set[str] = set()
        self.listeners: list[Callable[[SimulatedInstance | None], None]] = []
        """Each is told of an instance that appears, changes or ends; or of None, when the faults change."""
        self.synced = self._reflector.synced
        self._records.subscribe(self._record_changed)

    @property
    def faults(self) -> Faults:
        return self._faults

    @faults.setter
    def faults(self, faults: Faults) -> None:
        self._faults = faults
        if self._kubelet:
            self._kubelet.faults = faults
        for instance in self.instances():
            self._queue.add(instance.name)
        for listener in self.listeners:
            listener(None)

    async def run(self, *, read_only: bool = False) -> None:
        """Call once."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._reflector.run())
            await self.synced.wait()
            await self._cache.wait_until_synced()
            if not read_only:
                self._queue.follow(self._cache.nodes, lambda node: filter(None, [name_in(node.provider_id)]))
                tasks.create_task(self._queue.run())
                if self._kubelet:
                    tasks.create_task(self._kubelet.run())

    def instances(self) -> Iterator[SimulatedInstance]:
        """As last watched or written."""
        return filter(None, map(instance_in, self._records.frozen().values()))

    def instance(self, name: str) -> SimulatedInstance | None:
        """As last watched or written."""
        return instance_in(self._records.get(key_of(name)))

    def reserved_in(self, reservation_id: str) -> int:
        return len(self._by_reservation.get(reservation_id))

    async def fetch(self, name: str) -> SimulatedInstance | None:
        return instance_in(await self._client.get(CONFIG_MAPS, key_of(name)))

    async def fetch_all(self) -> list[SimulatedInstance]:
        records = await self._client.list(CONFIG_MAPS, NAMESPACE, labels=INSTANCE_LABEL)
        return [instance for record in records if (instance := instance_in(record))]

    async def start(self, instance: SimulatedInstance) -> None:
        """Raises Conflict if one of that name exists."""
        self._records.observe(await self._client.create(CONFIG_MAPS, instance.manifest()))

    async def end(self, name: str) -> bool:
        """Ends the instance at once and without notice. False if there was none."""
        record = await self._client.get(CONFIG_MAPS, key_of(name))
        if record is None or INSTANCE_LABEL not in record.labels:
            return False
        await self._client.delete(record)
        return True

    async def interrupt(self, name: str, notice_seconds: float = SPOT_NOTICE_SECONDS) -> None:
        """Gives notice that the instance will end. A second notice changes nothing."""
        instance = self.instance(name)
        if instance and instance.ends_at is None:
            patch = replace(instance, ends_at=self._clock.now() + notice_seconds).manifest()
            self._records.observe(await self._client.patch(CONFIG_MAPS, key_of(name), patch))

    def _hosts(self, node: Node) -> bool:
        name = name_in(node.provider_id)
        return name is not None and self._records.get(key_of(name)) is not None

    def _record_changed(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        record = new or old
        if instance := instance_in(record):
            self._queue.add(instance.name)
            for listener in self.listeners:
                listener(instance)
        elif record and record.name == FAULTS_NAME:
            try:
                self.faults = parse_faults(new.data.get(FAULTS_KEY, "") if new else "")
                log.info("simulated faults changed", extra={"faults": to_json(self.faults)})
            except InputError as error:
                log.error("kept the old simulated faults", extra={"error": str(error)})

    async def _reconcile(self, name: str) -> float | None:
        instance, node, now = self.instance(name), self._cache.nodes.get(name), self._clock.now()
        if instance is None:
            self._joined.discard(name)
            self._published.discard(name)
            if node is not None and await self.fetch(name) is None:
                await report_readiness(self._client, node, now, alive=False)
                if not node.deleting:
                    await self._client.delete(node)
            return None
        if instance.ends_at is not None and now >= instance.ends_at:
            await self.end(name)
            return None
        next_steps = [instance.ends_at, instance.joins_at]
        if instance.joins_at is not None and now >= instance.joins_at:
            next_steps += await self._boot(instance, node, instance.joins_at, now)
        return min(
            (moment - now for moment in next_steps if moment is not None and moment > now), default=None
        )

    async def _boot(
        self, instance: SimulatedInstance, node: Node | None, joins_at: float, now: float
    ) -> list[float | None]:
        """Takes the steps that are due, and returns the moments of all."""
        devices_at = joins_at + self._faults.gpu_delay_seconds
        taint_seconds = self._faults.startup_taint_seconds
        untainted_at = None if taint_seconds is None else joins_at + taint_seconds
        if node is None:
            # Like a real kubelet, it registers once: a Node that someone deletes stays deleted.
            if instance.name not in self._joined:
                await self._join(instance, now, devices=now >= devices_at)
        else:
            if (
                now >= devices_at
                and not instance.machine.allocatable.keys() <= node.status.allocatable.keys()
            ):
                await self._client.patch(NODES, node.name, {"status": instance.machine.resources()}, "status")
            if now >= devices_at and node.name not in self._published:
                await publish_devices(self._client, node, instance.machine.devices)
                self._published.add(node.name)
            if untainted_at is not None and now >= untainted_at:
                await self._client.update(node, lambda latest: _without_startup_taints(latest, instance))
            await self._heed_interruption(node)
        self._joined.add(instance.name)
        return [devices_at, untainted_at]

    async def _join(self, instance: SimulatedInstance, now: float, *, devices: bool) -> None:
        manifest = instance.machine.node_manifest(now, ready=self._kubelet is not None, devices=devices)
        if self._kubelet is None:
            manifest["metadata"]["annotations"] |= _LEAVE_TO_KWOK
        with suppress(Conflict):
            await self._client.create(NODES, manifest)

    async def _heed_interruption(self, node: Node) -> None:
        if (notice := node.annotations.get(INTERRUPTION)) is not None:
            try:
                await self.interrupt(node.name, parse_duration(notice))
            except InputError as error:
                details = {"node": node.name, "annotation": INTERRUPTION, "error": str(error)}
                log.warning("ignored an annotation", extra=details)


def _without_startup_taints(node: Node, instance: SimulatedInstance) -> Json | None:
    """Only after registration, which would put them back."""
    kept = [taint for taint in node.spec.taints if not any(map(taint.same_as, instance.startup_taints))]
    if keys.REGISTERED not in node.labels or len(kept) == len(node.spec.taints):
        return None
    return {"spec": {"taints": to_json(kept)}}


def _reservation_of(record: ConfigMap) -> str | None:
    instance = instance_in(record)
    return instance.cloud_labels.get(keys.RESERVATION_ID) if instance else None
