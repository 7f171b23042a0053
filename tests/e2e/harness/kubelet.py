"""A kubelet in a thread of the test, for Nodes that the simulated provider did not launch."""

import asyncio
import threading
import time

from moksu.api.quantity import parse_resources
from moksu.kube.client import Client
from moksu.kube.clock import SystemClock
from moksu.kube.http import connect
from moksu.providers.simulated.instances import name_in
from moksu.providers.simulated.kubelet import run_kubelet
from moksu.providers.simulated.machine import SimulatedMachine


class BackgroundKubelet:
    """Keeps those Nodes Ready and runs their pods, whoever creates them."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._run())
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[asyncio.wait([self._task])]
        )

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self._loop.close()
        if not self._task.cancelled():
            self._task.result()

    def add_node(self, name, cpu=4, memory="16Gi", *, labels=None, taints=(), provider_id=""):
        """With no `provider_id`, the simulated provider accepts the node as a neighbour."""
        room = parse_resources({"cpu": cpu, "memory": memory, "pods": 110})
        machine = SimulatedMachine(
            name=name,
            provider_id=provider_id,
            capacity=room,
            allocatable=room,
            labels=labels or {},
            taints=taints,
        )
        return self._cluster.plane.admin.request("POST", "/api/v1/nodes", machine.node_manifest(time.time()))

    async def _run(self):
        transport = await connect(self._cluster.kubeconfig)
        try:
            await run_kubelet(Client(transport), SystemClock(), lambda node: not name_in(node.provider_id))
        finally:
            await transport.close()
