"""kube-scheduler's queue: one pod at a time, and another try for the rest when the cluster changes.

It never preempts.
"""

import random
from typing import Any

from moksu.api.core import Node
from moksu.api.pod import Pod
from moksu.api.podspec import DEFAULT_SCHEDULER
from moksu.api.resources import DEVICE_KINDS, NODES, PODS, VOLUME_CLAIMS
from moksu.simulation.apiserver.pods import bind, with_condition
from moksu.simulation.apiserver.server import ApiServer
from moksu.simulation.apiserver.storage import Record
from moksu.simulation.kubernetes import volumes
from moksu.simulation.kubernetes.controller import Controller
from moksu.simulation.kubernetes.devices import Allocator
from moksu.simulation.kubernetes.filters import feasible_hosts
from moksu.simulation.kubernetes.occupancy import Host, Likeness, Occupancy, footprint, likeness
from moksu.simulation.kubernetes.scores import best_hosts

_NEW, _RETRY = "new", "retry"
_BACKOFF_SECONDS = 1.0


class Scheduler(Controller):
    def __init__(self, server: ApiServer, rng: random.Random, name: str = DEFAULT_SCHEDULER) -> None:
        super().__init__(server)
        self._name = name
        self._rng = rng
        self._cluster = Occupancy(server)
        self._devices = Allocator(server)
        self._queues: dict[str, dict[str, Record[Pod]]] = {_NEW: {}, _RETRY: {}}
        self._retry_booked = False
        server.table(PODS).listen(self._pod_changed)
        server.table(NODES).listen(self._node_changed)
        server.table(VOLUME_CLAIMS).listen(lambda old, new: self._book_retry())
        for resource in DEVICE_KINDS:
            server.table(resource).listen(self._devices_changed)

    def reconcile(self, key: str) -> None:
        if key == _RETRY:
            self._retry_booked = False
        hopeless: set[Likeness] = set()
        for record in sorted(self._queues[key].values(), key=lambda each: -(each.view.spec.priority or 0)):
            pod = record.view
            if self._devices.claims_of(pod) is None:
                continue
            if likeness(pod) not in hopeless and (hosts := self._hosts_for(pod)):
                node = self._rng.choice(best_hosts(self._cluster, pod, hosts)).node
                for claim in volumes.claim_keys(pod):
                    volumes.provision(self.server, claim, node)
                if pod.spec.resource_claims:
                    self._devices.reserve(pod, *self._devices.reservations(pod, [node]))
                bind(self.server, pod.key, node.name)
                continue
            hopeless.add(likeness(pod))
            if not pod.unschedulable:
                refused = with_condition(self.server, record, "PodScheduled", "False", "Unschedulable")
                self.server.patch(PODS, pod.key, refused, "status")

    def _hosts_for(self, pod: Pod) -> list[Host]:
        hosts = feasible_hosts(self._cluster, pod)
        for claim in volumes.claim_keys(pod):
            hosts = [host for host in hosts if volumes.is_reachable(self.server, claim, host.node)]
        if pod.spec.resource_claims:
            found = self._devices.reservations(pod, [host.node for host in hosts])
            names = {reservation.node.name for reservation in found}
            hosts = [host for host in hosts if host.node.name in names]
        return hosts

    def _pod_changed(self, old: Record[Pod] | None, new: Record[Pod] | None) -> None:
        if old is not None:
            for queue in self._queues.values():
                queue.pop(old.key, None)
        if new is not None and _awaits(new.view, self._name):
            self._queues[_RETRY if new.view.unschedulable else _NEW][new.key] = new
            if not new.view.unschedulable:
                self.add(_NEW)
        elif self._queues[_RETRY] and footprint(old) != footprint(new):
            self._book_retry()

    def _node_changed(self, old: Record[Node] | None, new: Record[Node] | None) -> None:
        self._book_retry()

    def _devices_changed(self, old: Record[Any] | None, new: Record[Any] | None) -> None:
        self.add(_NEW)
        self._book_retry()

    def _book_retry(self) -> None:
        if self._queues[_RETRY] and not self._retry_booked:
            self._retry_booked = True
            self.add_at(_RETRY, self.server.clock.now() + self._rng.uniform(0, _BACKOFF_SECONDS))


def _awaits(pod: Pod, scheduler_name: str) -> bool:
    ours = pod.spec.scheduler_name == scheduler_name and not pod.spec.scheduling_gates
    return not pod.node_name and ours and pod.active
